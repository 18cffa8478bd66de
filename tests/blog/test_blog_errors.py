"""Mistakes end in an HplpError that points at them."""

import contextlib
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hplp
from hplp.languages.blog import read
from hplp_solver.budget import Budget, Stopped
from hplp_solver.errors import HplpError

PROGRAMS = sorted((Path(__file__).parents[2] / "programs").glob("*blog"))


def ground(text, seconds=None):
    return read(text, "model.blog").ground(None, [], "either", Budget(seconds))


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("random Real x ~ Gausian(0, 1);", "1:17", "did you mean Gaussian?"),
        ("type Ball;\nrandom Bal b ~ null;", "2:8", "did you mean Ball?"),
        ("fixed Real speed = 1;\nfixed Real unused = sped;", "2:21", "did you mean speed?"),
        ("type A; type B; origin A src(B); #B(scr = a) ~ 1;", "1:37", "did you mean src?"),
        ("type T; distinct T a;\nrandom Real x ~ Gaussian(a, 1);", "2:26", "(Real, Real)"),
        ("random Real x ~ Gaussian(0);", "1:17", "it takes (Real, Real)"),
        ("type T; distinct T a; random Real x ~ 1; obs x = a;", "1:50", "must be a Real"),
        ('query if "s" then 1;', "1:10", "must be a Boolean"),
        ("query Gaussian(0, 1);", "1:7", "cannot be used as a value"),
        ("fixed Real x = Beta(1, 1);", "1:16", "cannot be used as a value"),
        ("random Real x ~ Gaussian(0, -1); query x;", "1:17", "variance must be positive"),
        ("random Real x ~ Gamma(1, 0); query x;", "1:17", "rate"),
        ("random Real x ~ y; random Real y ~ x + 1; query x;", "1:13", "x -> y -> x"),
        ("type T; distinct T a[2]; query a[2];", "1:32", "outside an array of length 2"),
        ("type T; distinct T a, a;", "1:23", "declared twice"),
        ("query [1, 2] * [1, 2];", "1:14", "1x2 by a 1x2"),
        ("query [1, 2; 3];", "1:7", "differ in length"),
        ("random RealMatrix x ~ Dirichlet([1; 1]); obs x = [1; 0; 0];", "1:50", "3x1"),
        ('query loadRealMatrix("absent.txt");', "1:7", "no file absent.txt"),
        ("query size({i for Integer i : i > 0});", "1:27", "bound it"),
        ("type B; origin Timestep t(B); #B(t = s) ~ 1; query #B;", "1:53", "infinite"),
        ("type T\nquery 1;", "2:1", "expected `;`"),
        ("obsy(3) = 1;", "1:1", "expected a statement"),
        ("query " + "(" * 5000 + "1;", "1", "nested more than 50"),
        ("query 1 < 2 < 3;", "1:13", "do not chain"),
        ("query 1; /* open", "1:10", "comment never ends"),
        ('query "open;', "1:7", "string never ends"),
        ("query 1e999999999;", "1:7", "too large"),
        ("query 9 ^ 387420489;", "1:9", "bits"),
        ("query zeros(100000, 100000);", "1:7", "entries"),
        ("query " + "-" * 5000 + "1;", "1:4957", "nested more than 50"),
    ],
)
def test_message(text, place, words):
    with pytest.raises(HplpError) as caught:
        ground(text)
    assert str(caught.value).startswith(f"model.blog:{place}:")
    assert words in str(caught.value)


def test_a_program_stays_usable_after_an_error_or_a_timeout():
    text = "fixed Integer f(Integer n) = if n < 2 then [1][1 - n] else f(n - 1);"
    program = read(text, "model.blog")
    with pytest.raises(HplpError):
        program.ground(["f(0)"], [], "either", Budget())
    with pytest.raises(Stopped):
        program.ground(["f(100000)"], [], "either", Budget(0.01))
    assert program.ground(["f(99)"], [], "either", Budget()).queries[0].node.value == 1


def tokens(path):
    return re.findall(r"\w+\.?\d*|[=!<>]=|->|\S", re.sub("//.*", "", path.read_text()))


@st.composite
def mutants(draw):
    words = tokens(draw(st.sampled_from(PROGRAMS)))
    for _ in range(draw(st.integers(1, 3))):
        i = draw(st.integers(0, len(words) - 1))
        alike = [w for w in words if w[0].isalnum() == words[i][0].isalnum()]
        words[i] = draw(st.sampled_from([*alike, "null", "0", "{}", "[]", " ", '"s"', "-1"]))
    return " ".join(words)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(mutants() | st.text(max_size=30))
def test_only_hplp_errors_come_out(text):
    with contextlib.suppress(HplpError, Stopped):
        assert ground(text, seconds=0.2).graph


def test_a_bracketed_run_of_else_if_is_not_nesting():
    tests = "".join(f"if k == {i} then {i} else (" for i in range(200))
    text = f"""random Integer k ~ UniformInt(0, 3);
        query ({tests}-1{")" * 200}) == 2;
        query (if k == 0 then 0 else (if k == 1 then 5 else 7) - 2 * k) == 3;"""
    answers = hplp.parse(text, language="blog").query_all(eps=1e-9)
    assert [answer.estimate for answer in answers] == pytest.approx([0.25, 0.5])
