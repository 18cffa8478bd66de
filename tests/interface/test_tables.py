"""Tables as spreadsheets and pandas give them, and how programs read them."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import hplp
from hplp.languages.tables.files import read_table

CLEAN = "tag,rate,vital\nfan,0.25,true\nKühler,1250.5,false\n"
ROWS = [("fan", Fraction(1, 4), True), ("Kühler", Fraction(2501, 2), False)]


@pytest.fixture
def chance(write):
    """The probability of `q` in a program, given the table `t`."""

    def ask(program, table, goal="q", language="pl"):
        rows = write(table, "t.csv") if isinstance(table, str) else table
        return hplp.parse(program, language, facts={"t": rows}).query(goal, eps=1e-9).estimate

    return ask


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("ü", "u\u0308").replace("\n", "\r"),
        "tag;rate;vital\nfan;0,25;WAHR\nKühler;1.250,5;FALSCH\n",
        'tag,rate,vital\n"fan" , 25%,TRUE\nKühler,"1,250.5",False',
        "Rates, March\n\n" + CLEAN,
        "Rates,,\n,,\n" + CLEAN + ",,\n,,\n",
        "Part,Figures,\n" + CLEAN,
        "# Exported: 2024, by hand\n" + CLEAN,
        "Plant:,North,\n" + CLEAN,
        "Rates,Plant A\n\n" + CLEAN,
        "sep=|\n" + CLEAN.replace(",", "|"),
        "".join(f",{line},\n" for line in CLEAN.splitlines()),
    ],
)
def test_a_saved_table_reads_as_the_clean_one(write, saved):
    table = read_table(write(saved, "t.csv"))
    assert (table.columns, table.rows) == (("tag", "rate", "vital"), ROWS)


def test_a_code_page_is_not_assumed_in_silence(write):
    with pytest.warns(hplp.ModelWarning, match="t.csv:3:1: .*Windows-1252, with 'Kühler'"):
        assert read_table(write(CLEAN.encode("cp1252"), "t.csv")).rows == ROWS
    with pytest.warns(hplp.ModelWarning, match="'Èerpadlo'"):
        read_table(write("tag,rate\nČerpadlo,0.5".encode("cp1250"), "t.csv"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,0.5\nb,0.25", "t.csv:1:1: the first line must name"),
        ("fan,east\npump,east", "'east' looks like a value"),
        ("a,b\nb,c", "'b' looks like a value"),
        ("P-101,x\nP-102,y", "'P-101' looks like a value"),
        ('name\n"a\nb\n', "t.csv:2:1: a quote is never closed"),
        ('id,bay\n"a,x\nb,y\n"c,z', "t.csv:2:1: a quote is never closed"),
        ('id,bay\n"a,x\nb,y\nc",z', "t.csv:2:1: a quote is never closed"),
        ('name,n\na,"1,200"', "t.csv:2:1: '1,200' could be a number"),
        ("name;n\na;1.200", "t.csv:2:1: '1.200' could be a number"),
        ("name,p\na,0.5\nb,0,25", "t.csv:3:1: this row has 3 cells"),
        ("name,p\na,0.5\nb,low", "t.csv:3:1: the column p holds numbers, but 'low'"),
        ("name,n\na,5\nb,(7)", "t.csv:3:1: the column n holds numbers, but '(7)'"),
        ("item,p\n1.1,a\n1.10,b", "1.1 and 1.10 are one number"),
        ("name,n\na,1\nb,2\nTotal,3", "t.csv:4:1: this row is a total"),
        ("name,n\na,1\nb,2\n,\nSource: us,", "t.csv:5:1: this row looks like a note"),
        ("name,n\n,(h)\na,1", "t.csv:2:1: this row has text"),
        ("name,n\na,1\nname,n\nb,3", "t.csv:3:1: this row repeats the header"),
        ("Plant,North\n\nid,bay\na,x\nb,y", "a title or the header"),
        ("id,p\nポンプ,1".encode("shift_jis"), "save it as CSV UTF-8"),
        (CLEAN.encode("utf-16")[:-1], "save it as CSV UTF-8"),
        (CLEAN.replace("\n", "\r").encode("cp1252"), "save it as CSV UTF-8"),
        (CLEAN.encode() + "\ncafé,1,true".encode("cp1252"), "save it as CSV UTF-8"),
        (CLEAN.encode("mac_roman"), "save it as CSV UTF-8"),
        ("id,p\ngłówny,1".encode("cp1250"), "save it as CSV UTF-8"),
        (b"PK\3\4", "workbook"),
        ("имя, вес\n насос,1\n клапан,2".encode("cp1251"), "save it as CSV UTF-8"),
        ("", "empty"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(write, text, message):
    with pytest.raises(hplp.ParseError) as caught:
        read_table(write(text, "t.csv"))
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        (",bay\na,x\nb,y", [("a", "x"), ("b", "y")]),
        ("id,p\nÖlpumpe,4\nΔp,7\nλ,2\n", [("Ölpumpe", 4), ("Δp", 7), ("λ", 2)]),
        ("p\n0,5\n2\n", [(Fraction(1, 2),), (2,)]),
        ("id;p\na;1,125", [("a", Fraction(9, 8))]),
        ("n;p\n1.200;0,5", [(1200, Fraction(1, 2))]),
        ('id,note\nNA,"two\nlines, here"', [("NA", "two\nlines, here")]),
    ],
)
def test_rows_that_need_their_context(write, text, rows):
    assert read_table(write(text, "t.csv")).rows == rows


def test_identifiers_stay_distinct(chance):
    program = "0.5::f(X) :- t(X). q :- f(_)."
    assert chance(program, "id\n007\n7\n") == pytest.approx(0.75)
    with pytest.raises(hplp.ModelError, match="has the name '007'"):
        chance("q :- t(7).", "id\n007\n")


GAPS = "tag,kind,p\na,fixed,0.25\nb,other,\n"


@pytest.mark.parametrize(
    "program",
    [
        "P::q :- t(_, fixed, P).",
        "P::q :- t(_, Kind, P), Kind = fixed.",
        "0.25::q :- t(_, Kind, P), (Kind = fixed -> P < 1 ; fail).",
        "P::q :- t(_, _, P), P \\= ''.",
        "P::q :- findall(X, (t(_, K, X), K = fixed), [P]).",
    ],
)
def test_a_blank_that_is_not_needed_is_no_mistake(chance, program):
    assert chance(program, GAPS) == pytest.approx(0.25)
    frame = pd.DataFrame({"tag": ["a", "b"], "kind": ["fixed", "other"], "p": [0.25, np.nan]})
    assert chance(program, frame) == pytest.approx(0.25)


@pytest.mark.parametrize(
    "program",
    [
        "P::q :- t(_, _, P).",
        "q :- t(b, _, 0.5).",
        "q :- t(b, _, P), P \\= 0.5.",
        "q :- \\+ (t(b, _, P), P = 0.5).",
        "q :- findall(P, t(_, _, P), Ps), member(0.5, Ps).",
        "p(X, P) :- t(X, _, P). q :- p(b, P), P == 1.",
    ],
)
def test_a_blank_that_is_needed_is_named(chance, program):
    with pytest.raises(hplp.ModelError, match=r"t.csv:3:1: the column p of t is blank"):
        chance(program, GAPS)


def test_a_typed_goal_needs_its_values_too(chance):
    assert chance("", GAPS, "t(_, K, P), K = fixed, P = 0.25") == 1
    with pytest.raises(hplp.ModelError, match="is blank"):
        chance("", GAPS, "t(b, _, P), P = 0.25")


def test_whole_floats_are_what_the_program_has(chance):
    chain = "0.5::h(_). c(0). c(N) :- N > 0, h(N), M is N - 1, c(M). "
    assert chance(chain + "q :- t(N, _), c(N).", np.array([[2, 0.5]])) == pytest.approx(0.25)
    assert chance("level(2.0). q :- t(N, _), level(N).", np.array([[2, 0.5]])) == 1
    assert chance("q :- t(2, _).", np.array([[2, 0.5], [2.5, 1]])) == 1
    model = hplp.parse(chain + "n(1). q :- n(N), c(N).", settings={"n": np.float64(3)})
    assert model.query("q").estimate == pytest.approx(0.125)


def test_a_table_that_nothing_reads_is_a_mistake(chance):
    with pytest.raises(hplp.ModelError, match="nothing reads the table t/1"):
        chance("tt(a). q :- tt(b).", [("b",)])
    with pytest.raises(hplp.ModelError, match="gives t/2, but the program has t/1"):
        chance("t(a). q :- t(b).", [(0, "b")])
    with pytest.raises(hplp.ModelError, match="nothing reads the table t/1"):
        chance("tt(a). q <- tt(b).", [("b",)], language="pclp")
    assert chance("other.", [("b",)], goal="t(b)") == 1
    assert chance("q :- call(t, b).", [("b",)]) == 1


def test_moved_columns_are_noticed(chance, cli, write):
    with pytest.raises(hplp.ModelError, match="Id stands where the table t has its column bay"):
        chance("q :- t(Id, _), Id = fan.", "bay,id\neast,fan\n")
    first, second = write("id,bay\nfan,east\n", "1.csv"), write("bay,id\nwest,pump\n", "2.csv")
    facts = "--facts", f"t={first}", "--facts", f"t={second}"
    assert cli("query", write(""), "t(pump, west)", *facts, "--json").rows[0]["lower"] == 1


PUMPS = "type P; distinct P A, B; fixed Real t(P p); random Real x(P p) ~ UniformReal(0, t(p));"


@pytest.mark.parametrize("table", ["pump,top\nA,4\n", "pump,top\nA,4\nB,\n"])
def test_a_blog_table_must_have_the_rows_that_are_needed(chance, table):
    assert chance(PUMPS, table, "x(A) > 1", "blog") == pytest.approx(0.75)
    assert chance(PUMPS, table, "t(B) == null", "blog") == 1
    with pytest.raises(hplp.ModelError, match=r"no value for t\(B\)"):
        chance(PUMPS, table, "x(B) > 1", "blog")


@pytest.mark.parametrize(
    ("rows", "message"),
    [([("A", 1), ("A", 2)], "different values"), ([("A", "1 + 1")], "got the text")],
)
def test_a_blog_table_is_data(chance, rows, message):
    with pytest.raises(hplp.ModelError, match=message):
        chance(PUMPS, rows, "x(A) > 1", "blog")
