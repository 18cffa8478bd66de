"""Mistakes get a place, a cause and a fix, and nothing but an HplpError ever comes out."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hplp.languages.prolog import read
from hplp.languages.prolog.builtins import BUILTINS, library
from hplp.languages.prolog.engine import machine
from hplp.languages.prolog.engine.goals import GOALS
from hplp.languages.prolog.numbers.functions import FUNCTIONS
from hplp_solver.budget import Budget, Stopped
from hplp_solver.errors import HplpError, LimitError


def ground(text, *goals, seconds=10):
    return read(text, "f.pl").ground(goals or None, [], "either", Budget(seconds))


MISTAKES = [
    ("x ~ normal(0, 1)\nq.", "1:17", "full stop"),
    ("q :- a", "1:7", "no full stop"),
    ("q :- f(a.\nb.", "1:7", "never closed"),
    ("q :- f(a].", "1:9", "expected `)`"),
    ("q :- 'abc.\n", "1:6", "quotation"),
    ("q. /* note", "1:4", "comment"),
    ("q :- a,, b.", "1:8", "expected a term"),
    ("q :- 0 < x < 1.", "1:12", "two goals"),
    ("q :- x<-1.", "1:7", "space after"),
    ("q :- x \u2264 1.", "1:8", "U+2264"),
    ("q :- X is 1e99999.", "1:11", "digits"),
    ("0.5::rain.\nq :- rian.", "2:6", "did you mean rain"),
    ("e(1, 2). q :- e(1).", "1:15", "did you mean e/2"),
    ("temp ~ normal(0, 1). q :- tmep > 0.", "1:27", "did you mean temp"),
    ("x ~ flip(0.5). q :- x.", "1:21", "x ~= true"),
    ("x ~ uniform([a, b]). q :- x > 0.", "1:27", "can be a"),
    ("x ~ nromal(0, 1). q :- x > 0.", "1:1", "did you mean normal"),
    ("x ~ normal(0). q :- x > 0.", "1:1", "2 parameters"),
    ("x ~ {0.5: a, 0.6: b}. q :- x ~= a.", "1:1", "1.1"),
    ("x ~ normal(y, 1). y ~ normal(x, 1). q :- x > 0.", "1:19", "depends on itself"),
    ("l(pump) ~ flip(0.5). q :- l(pmup) ~= true.", "1:27", "did you mean l(pump)"),
    ("l(_) ~ flip(0.5). q :- I = 0, l(I + 1) ~= true.", "1:31", "J is 0 + 1"),
    ("l(_) ~ flip(0.5). q :- l(_) ~= true.", "1:24", "unbound"),
    ("l(_) ~ val(1).\nl(a) ~ val(2).", "2:1", "never used"),
    ("t ~ normal(0, 1). x ~ val(1) :- t > 0.\nx ~ val(2) :- t > 1. q :- x > 0.", "2:1", "hides"),
    ("0.5::s(1). 0.5::s(2). x ~ val(S) :- s(S). q :- x > 0.", "1:23", "two different"),
    ("x ~ {0.5: (x < 0, x > 1), 0.5: x > 2}. q :- x > 0.", "1:12", "empty"),
    ("x ~ normal(0, 1). q :- X is x, atom_length(X, _).", "1:32", "as a term"),
    ("x ~ normal(0, 1). 0.5::c(_). q :- X is max(x, 0), c(X).", "1:19", "continuous"),
    ("0.5::c. q :- c, \\+ b. b :- \\+ q.", "1:17", "q -> \\+ b -> q"),
    ("1.5::a.", "1:1", "between 0 and 1"),
    ("0.6::q; 0.6::b.", "1:1", "sum to 1.2"),
    ("0.5::a(_). q :- a(_).", "1:1", "unbound"),
    ("q :- X is 1 / 0, X > 0.", "1:6", "1/0 has no value"),
    ("q :- X is sqrt(-1), X > 0.", "1:6", "has no value"),
    ("q :- X > 0.", "1:6", "X is unbound"),
    ("q :- X is 9 ^ 387420489.", "1:6", "bits"),
    ("q :- X = f(X).", "1:6", "cyclic"),
    ("q :- sum_list(a, _).", "1:6", "needs a list"),
    ("q. x ~ flip(0.5). evidence(x, 3).", "1:19", "evidence(x ~= 3)"),
    ("q. n ~ poisson(1). factor((n ~= N, N > 0), 1).", "1:20", "finite"),
    ("q :- x != 0.", "1:7", "differs from"),
    ("q :- a and b.", "1:7", "write `,`"),
    ("q :- 1 => 0.", "1:6", ">="),
    ("q. # note", "1:4", "comments start with %"),
    ("0.3:q.", "1:1", "0.3::a"),
    ("q::0.3.", "1:1", "write 0.3::q"),
    ("0.3::x ~ val(1).", "1:8", "in the body"),
    ("q. 0.3::evidence(q).", "1:4", "cannot have a probability"),
    ("0.5::q. evidenec(q).", "1:9", "evidence(Goal)"),
    ("q. x ~ normal(0, 1). observe(x ~= 1).", "1:22", "evidence(Goal)"),
    ("rain ~ flip(0.5). q :- rian.", "1:24", "did you mean rain"),
    ("x ~ {a: 0.5, b: 0.5}. q :- x ~= a.", "1:1", "0.5: a"),
    ("x ~ [a, b]. q :- x ~= a.", "1:1", "uniform([a, b])"),
    ("x ~ bernoulli(0.5). q :- x ~= true.", "1:1", "did you mean flip"),
    ("m(3). x ~ normal(m, 1). q :- x > 0.", "1:7", "call m(V)"),
    ("q :- nan > 0.", "1:6", "does not support the function nan"),
    ("n ~ poisson(1e12). y(_) ~ flip(0.5). q :- y(n) ~= true.", "1:43", "values to try"),
    ("s(X):gaussian(X, 0, 1).", "1:1", "cplint"),
    ("q :- a, !. a.", "1:9", "cut"),
    ("total(sum<X>, a) :- p(X).", "1:1", "last argument"),
    ("values(m, [a, b]). :- set_sw(m, [1]). q :- msw(m, a).", "1:44", "does not fit"),
    ("?::q.", "1:1", "hplp decide"),
    (":- use_module('mine.py').", "1:1", "Python externs"),
    (":- sqlite_load('a.db').", "1:1", "SQLite"),
    ("s:a.", "1:1", "scopes"),
    ("t(0.5)::q.", "1:1", "hplp learn"),
    (":- consult(nowhere).", "1:1", "no file"),
    (":- consutl(a).", "1:1", "did you mean consult"),
]  # fmt: skip


@pytest.mark.filterwarnings("ignore:.*x is never a:hplp.ModelWarning")
@pytest.mark.parametrize(("text", "place", "words"), MISTAKES)
def test_mistake(text, place, words):
    with pytest.raises(HplpError) as raised:
        ground(text, "q")
    assert str(raised.value).startswith(f"f.pl:{place}:")
    assert words in raised.value.problem + raised.value.hint


@pytest.mark.parametrize(
    "text",
    [
        "p(N) :- M is N + 1, p(M). q :- p(0).",
        "p(X) :- p(f(X, X)). q :- p(_).",
        "n(0). n(s(X)) :- n(X). q :- n(X), X = a.",
        "x(T) ~ normal(x(S), 1) :- S is T - 1. q :- x(5) > 0.",
        "p(X) :- append(X, [a], Y), p(Y). q :- p([]).",
    ],
)
def test_runaway_recursion_is_stopped(monkeypatch, text):
    monkeypatch.setattr(machine, "MAX_DEPTH", 2000)
    with pytest.raises(LimitError, match="runaway"):
        ground(text, "q")


def test_deep_nesting_is_refused():
    with pytest.raises(LimitError, match="nest"):
        ground("a(" + "f(" * 200_000 + "x" + ")" * 200_001 + ".")


def test_a_program_survives_errors_and_timeouts():
    program = read("0.5::c(_). p(0). p(N) :- N > 0, M is N - 1, p(M), c(N). b :- p(9), no.", "f.pl")
    for _ in range(2):
        with pytest.raises(HplpError, match="no/0"):
            program.ground(["b"], [], "goal", Budget())
    with pytest.raises(Stopped):
        program.ground(["p(100000)"], [], "goal", Budget(0.01))
    [row] = program.ground(["p(20)"], [], "goal", Budget()).queries
    assert str(program.engine.graph.labels[row.node]) == "p(20)"


PRELUDE = "x ~ normal(0, 1). n ~ uniform([1, 2]). k ~ poisson(1). c(_) ~ flip(0.5). 0.5::a(1). "
TOKENS = r"""a q x n X Y _ 0 1 0.5 -1 1e3 'a' "s" 0'a ( ) [ ] { } , , . . | ; :- <- := :: ~ ~= : =
    \= \+ -> is < + - * / ** a( c( query( evidence( factor( normal( uniform( val( % /* ' \ inf"""
LEAVES = r"""X Y S N _ 0 1 -1 2 0.5 a x n k inf [] [1,2] [a|T] [X,Y] [S,N] [a-1] "s" f(X) a(X) c(n)
    true (x>0) 1:2 (1,2) 1+2 {1:a} 0.5:a [0.5:a,0.5:x] '12'"""


def calls(signatures):
    def arguments(signature):
        leaves = st.lists(
            st.sampled_from(LEAVES.split()), min_size=signature[1], max_size=signature[1]
        )
        name = signature[0].replace("\\", "\\\\")
        return leaves.map(lambda args: f"'{name}'({', '.join(args)})")

    return st.sampled_from(sorted(s for s in signatures if s[1] < 6)).flatmap(arguments)


LAWS = ["normal", "uniform", "val", "finite", "propfinite", "logfinite", "flip", "binomial"]
LAWS += ["gaussian", "dirichlet", "multinomial", "multivariate_normal", "indepGaussians"]
GOAL = st.one_of(
    calls(s for s in [*BUILTINS, *GOALS, *library.load()] if s[0][0] != "$"),
    calls(FUNCTIONS).map("X is {}".format),
    calls((name, arity) for name in LAWS for arity in (1, 2)).map("sample({}, Y)".format),
)
PROGRAMS = st.one_of(
    st.text(max_size=30),
    st.lists(st.sampled_from(TOKENS.split()), max_size=14).map(lambda t: " ".join(t) + "."),
    st.lists(GOAL, min_size=1, max_size=2).map(
        lambda goals: f"q(X, Y) :- S is x, N is n, {', '.join(goals)}. query(q(_, _))."
    ),
)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(PROGRAMS)
def test_any_text_grounds_or_is_a_mistake(text):
    with contextlib.suppress(HplpError, Stopped):
        problem = ground(PRELUDE + text, seconds=0.1)
        assert all(row.label for row in problem.queries)
