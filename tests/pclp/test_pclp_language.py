import itertools
from fractions import Fraction
from statistics import NormalDist

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hplp

COINS = "~c(_) ~ flip(0.5).\n"
PHI = NormalDist().cdf


def model(text, **additions):
    return hplp.parse(text, file="m.pclp", **additions)


def check(text, truth, goal="q", given=()):
    answer = model(text).query(goal, given=given, eps=1e-9, timeout=20)
    assert answer.status == "converged"
    assert answer.lower - 1e-14 <= truth <= answer.upper + 1e-14


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("/* a /* nested */ comment */ ~a ~ flip(1/4). // more\nq() <- ~a() = true.", 0.25),
        ('~s ~ {1.0: red, 2.0: "b//c", 1.0: "r\\101d"}. q <- ~s = red.', 0.5),
        ('p(1). p("true"). p(#2). q <- p(1.0). q <- p(true). q <- p(2). q <- p("1").', 0),
        ("q <- 0x10 + -6 = 10, 1/3 + 1/6 = 0.5, a /= b.", 1),
        (
            "~f(1) ~ flip(0.1). ~f(_) ~ flip(0.2). ~f(2) ~ flip(0.3)."
            "q <- ~f(1) = true, ~f(2) = true.",
            0.06,
        ),
        (
            "~f(_, _) ~ flip(0.1). ~f(X, X) ~ flip(0.5). q <- ~f(a, a) = true, ~f(a, b) = true.",
            0.05,
        ),
        ("~s(_) ~ {0.2: a, 0.8: b}. q <- ~s(1) = ~s(2).", 0.68),
        (COINS + "q <- ~c(1) /= ~c(2), ~c(1) = false.", 0.25),
        ("~x ~ norm(1.0, 2.0). q <- Y > 4.0, Y = X + 1.0, ~x = X.", PHI(-1)),
        ("~x ~ norm(0.0, 1.0). q <- ~x = 0.5.", 0),
        ("~x ~ norm(0.0, 1.0). v(X) <- X = ~x + ~x. q <- v(Y), Y < 2.0.", PHI(1)),
        (COINS + "q <- r, ~c(1) = true. r <- q. r <- r.", 0),
        (COINS + "all(3). all(I) <- all(I + 1), ~c(I) = true, I < 3. q <- all(0).", 0.125),
        (COINS + "n(0). n(N) <- n(M), N = M + 1, N < 3. q <- n(X), ~c(X) = true.", 0.875),
        (
            COINS + "big(X) <- X > 1, ~c(X) = true. d(1). d(2). e(X) <- d(X). q <- big(X), e(X).",
            0.5,
        ),
        ("a(1, Y) <- Y > 1. b(X, 2) <- X < 2. q <- a(X, Y), b(X, Y).", 1),
        (COINS + "p(3). d(1). d(2). e(X) <- d(X). q <- p(X + 1), e(X), ~c(X) = true.", 0.5),
        (COINS + "any(_). same(X, X). d(1). q <- any(X), same(X, Y), ~c(X) = true, d(Y).", 0.5),
        ("same(X, X). q <- same(#1, #2).", 0),
        (
            "f(0, 0). f(1, 1). f(N, F) <- F = A + B, f(N + -1, A), f(N + -2, B), N > 1."
            "q <- f(30, 832040).",
            1,
        ),
        ("q. unused <- missing, ~nothing = 1.", 1),
        ("q <- missing(1), 1 > 2. q <- ~nothing = 1, 1 > 2.", 0),
        ("~x ~ uniformObjects(10). q <- ~x = #10.", 0),
        ("~x ~ uniformObjects(10). ~y ~ uniformOtherObject(~x). q <- ~x = ~y.", 0),
        ("~g ~ {0.5: a, 0.5: b}. ~f(_) ~ flip(0.2). ~f(a) ~ flip(0.6). q <- ~f(~g) = true.", 0.4),
        (COINS + "~o(_) ~ uniformObjects(4). q <- ~c(~o(1)) = true, ~c(~o(2)) = false.", 3 / 16),
        (
            "~o ~ uniformObjects(2). ~f(#0) ~ flip(0.2). ~f(#1) ~ flip(0.4). q <- ~f(~o) = true.",
            0.3,
        ),
        (
            "~o ~ uniformObjects(4). ~h(_) ~ norm(0.0, 1.0). q <- ~h(~o) > 0.0, ~h(#1) > 0.0.",
            5 / 16,
        ),
    ],
)
def test_meaning(text, truth):
    check(text, truth)


@pytest.mark.parametrize(
    "body", list(itertools.permutations(["~c(Y) = true", "knows(X, Y)", "happy(Y)"]))
)
def test_order_of_goals_does_not_matter(body):
    text = "knows(a, b). knows(b, a). knows(b, c). happy(c).\n"
    check(f"{COINS}{text}happy(X) <- {', '.join(body)}.", 0.25, "happy(a)")


def test_a_million_objects():
    n = 10**6
    text = f"~o(_) ~ uniformObjects({n}). q <- ~o(1) = ~o(2), ~o(2) = ~o(3), ~o(3) /= #7."
    answer = model(text).query("q", rel_eps=1e-9)
    assert answer.lower <= Fraction(n - 1, n**3) <= answer.upper < 1.001 / n**2


def test_a_long_walk_between_objects():
    text = "~o(I) ~ uniformOtherObject(~o(I + -1)). ~o(0) ~ uniformObjects(3)."
    check(text, (1 + 2 * (-0.5) ** 20) / 3, "~o(20) = ~o(0)")


def test_goals_and_evidence_from_outside():
    check(COINS + "q <- ~c(1) = true. q <- ~c(2) = true. evidence q.", 2 / 3, "~c(1) = true")
    check(COINS + "q <- ~c(1) = true, ~c(2) = true.", 0.5, given=["~c(2) /= false"])


def test_a_setting_replaces_a_fact():
    text = COINS + "n(1). all(0). all(I) <- I > 0, ~c(I) = true, all(I + -1). q <- n(N), all(N)."
    answer = model(text, settings={"n": 3}).query("q")
    assert answer.lower <= 0.125 <= answer.upper < 0.126


def test_an_endless_recursion_still_gets_bounds():
    text = "p(I) <- ~c(I) = true, ~d(I) = true. p(I) <- p(I + 1), ~c(I) = false."
    check(f"{COINS}~d(_) ~ flip(0.3). {text}", 0.3, "p(1)")


def test_facts_from_python():
    text = COINS + "q <- part(P, W), W > 0.5, ~c(P) = true."
    answer = model(text, facts={"part": [("a", 0.7), ("b", 0.1), ("c", 1.0)]}).query("q")
    assert answer.lower <= 0.75 <= answer.upper < 0.76


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("q :- p.", "1:3: syntax error"),
        ("q <- p", "1:7: syntax error: expected `.`"),
        ("q.\n/* /* */", "2:1: this comment never ends"),
        ("p(X + 1).", "1:1: a head takes constants and variables"),
        ("~a ~ flip(1.5). q <- ~a = true.", "1:6: the parameters of flip"),
        ("~a ~ normal(0.0, 1.0).", "did you mean norm"),
        ("~x ~ norm(0.0, 1.0).\nq <- ~x > 1.", "2:6: type error: cannot order Real and Integer"),
        ("q <- a < b.", "1:6: type error"),
        ("q <- 1 + 1.0 = 2.", "type error: cannot add"),
        ("same(X, X). q <- same(1, a).", "1:1: type error"),
        ("~a ~ flip(0.5). ~b ~ uniformOtherObject(~a). q <- ~b = #1.", "needs an Object"),
        ("~a ~ uniformOtherObject(~a). q <- ~a = #1.", "defined in terms of itself"),
        ("works. q <- wroks.", "1:13: undefined predicate wroks/0"),
        ("q <- ~a = true.", "1:6: undefined random function ~a/0"),
        ("~f(1) ~ flip(0.5). q <- ~f(2) = true.", "no definition of ~f(2)"),
        ("p(X) <- X > 1.\nq <- p(Y).", "1:9: X > 1 has an unbound variable"),
        ("p(3). q <- p(X + 1).", "X + 1 has an unbound variable"),
        ("~a ~ flip(0.5). p(_). q <- p(~a).", "1:28: a random function cannot be an argument"),
    ],
)
def test_mistakes(text, message):
    with pytest.raises(hplp.HplpError) as caught:
        model(text).query("q")
    assert message in str(caught.value)


WORDS = r"""q p(X) p(1) ~c(X) ~o ~o(~o) X _ 1 1/0 -2.5 #1 true a "\1114112" "\ = /= < + , . <- ( )
    ~ { } : /* */ // flip norm uniformObjects(2) uniformOtherObject(~o) query é p(1). q<-"""
PIECES = st.sampled_from([*WORDS.split(), "~o ~ uniformObjects(3).", "\n", "\0"])


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(PIECES, max_size=12).map(" ".join) | st.text(max_size=20))
def test_any_text_gives_an_answer_or_our_own_error(text):
    try:
        answer = model(COINS + text).query("q", timeout=2)
    except hplp.HplpError as error:
        assert error.span is not None
    else:
        assert 0 <= answer.lower <= answer.upper <= 1


def test_a_mistake_that_no_query_reaches_is_none():
    text = """
        ~a ~ flip(0.25). ~b ~ flip(1.5). ~c ~ {0.0: x}. ~d(P) ~ uniformOtherObject(~a(Q)).
        q <- ~a = true.
    """
    assert model(text).query("q").estimate == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("goal", "rows"),
    [
        ("~c", {"~c = red": 0.25, '~c = "light blue"': 0.75}),
        ("X = ~o", {"~o = #0": 0.5, "~o = #1": 0.5}),
        ("f(_)", {"f(1)": 0.25, "f(2)": 0.25}),
    ],
)
def test_an_open_question_has_a_row_for_each_answer(goal, rows):
    text = '~c ~ {1: red, 3: "light blue"}. ~o ~ uniformObjects(2). e(1). e(2).'
    found = hplp.parse(f"{text} f(X) <- e(X), ~c = red.", "pclp").query_all([goal])
    assert {str(row).partition("  ")[0]: row.estimate for row in found} == pytest.approx(rows)
