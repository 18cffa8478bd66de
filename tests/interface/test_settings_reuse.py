"""A model that reuses its grounding under other settings answers as a fresh one does."""

import random

import numpy as np
import pytest

import hplp
from hplp.languages.source import Source
from hplp_solver.discrete.plan import Decomposition
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.tape import Tape

X = "s(1). x ~ normal(0, 1). u ~ uniform(0, 1). "
VALUES = [0.5, 0.25, 0.75, 0, 1, 1.0, 2, -1, 3, 0.125]
REUSED = [
    X + "q :- s(S), x > 2 * S.",
    X + "q :- s(S), x ~= V, T is exp(S), V > T.",
    X + "q :- s(S), x > log(S).",
    X + "q :- s(S), x > 1 / S.",
    X + "q(I) :- between(1, 3, I), s(S), u * I > S.",
    X + "P::a(I) :- between(1, 3, I), s(P). q :- a(_). evidence(\\+ a(1)).",
    X + "P::q(a) ; 0.25::q(b) :- s(P).",
    X + "d ~ {P: a, 1 - P: b} :- s(P). q(V) :- d ~= V.",
    X + "y ~ normal(x, S) :- s(S). evidence(y ~= 1). q :- x > 0.",
    X + "y ~ normal(x, 1). evidence(y ~= S) :- s(S). q :- x > 0.",
    X + "y ~ lognormal(mean = S, sd = 1) :- s(S). q :- y > 1.",
    X + "y ~ truncated(exponential(1), S, 2) :- s(S). q :- y > 1.",
    X + "y ~ poisson(S) :- s(S). q :- y > 1.",
    X + "P::e(A, B) :- s(P), member(A-B, [1-2, 2-1, 2-3]). r(1). r(B) :- r(A), e(A, B). q :- r(3).",
    "fixed Real s = 1; random Real x ~ Gaussian(s, 2); fixed Real t = 2 * s; query x > t;",
    "fixed Real s = 1; random Real x ~ UniformChoice({0.5, 2.0});"
    " random Real y ~ case x in {s -> 1.0, 2.0 -> 2.0}; query y == 2.0;",
    "fixed Real s = 1; random Boolean a ~ if s > 0.2"
    " then BooleanDistrib(s / 4) else false; query a;",
]
REGROUND = [
    X + "q :- s(S), integer(S).",
    X + "q :- s(S), S == 1, x > 0.",
    X + "q :- s(S), S > 0.3, x > 0.",
    X + "q(S) :- s(S), x > 0.",
    X + "q :- call(s, S), x > S.",
    X + "q :- findall(S, s(S), [S]), x > S.",
    X + "0.5::a(_). q :- s(S), a(S), \\+ a(1).",
    X + "0.5::q :- (s(S) ; S = 1), x > S.",
    X + "y ~ binomial(S, 0.5) :- s(S). q(V) :- y ~= V.",
    X + "b :- s(S), x > S. q :- subquery(b, P), u < P.",
    X + "y ~ normal(M, 1) :- s(S), (u < S, M = 0 ; u > 0.5, M = 1). q :- y > 0.",
    "fixed Integer s = 1; random Integer n ~ UniformInt(0, s); query n > 0;",
]


def outcome(make, *question):
    try:
        return [(a.query, a.lower, a.upper) for a in make().query_all(*question, timeout=10)]
    except hplp.HplpError as error:
        return str(error)


@pytest.mark.parametrize("text", REUSED + REGROUND)
def test_other_settings_give_what_a_fresh_model_gives(text, monkeypatch):
    language = "blog" if text.startswith("fixed") else "pl"
    whole = text + {"blog": "", "pl": " query(q(_))." if "q(" in text else " query(q)."}[language]
    fresh = [outcome(lambda s=s: hplp.parse(whole, language, settings={"s": s})) for s in VALUES]
    model, reads, read = hplp.parse(whole, language), [], Source.read
    monkeypatch.setattr(Source, "read", lambda source: reads.append(1) or read(source))
    assert [outcome(lambda s=s: model.but(settings={"s": s})) for s in VALUES] == fresh
    assert (len(reads) < len(VALUES)) == (text in REUSED)


TWO_SETTINGS = [
    "y(I) ~ weibull(1.5, S) :- a(A), S is A * I. P::k :- b(P). q :- b(B), y(5) < B, k.",
    "y(_) ~ normal(0, 1). z ~ gamma(2, 1). q :- a(A), b(B), (y(5) > A, y(5) < B ; A * z < B).",
    "m ~ normal(A, 2) :- a(A). y(_) ~ normal(m, B) :- b(B). q :- m > 1.",
    "r ~ gamma(A, B) :- a(A), b(B). y(_) ~ poisson(r). q :- r > 1.",
]


@pytest.mark.parametrize("rules", TWO_SETTINGS)
def test_a_reused_grounding_answers_as_a_fresh_one_does(rules):
    """The values change signs, leave supports and swap thresholds, and some come twice."""
    text, rng = "a(1). b(1). " + rules, random.Random(rules)
    model = hplp.parse(text)
    for _ in range(10):
        settings = {name: rng.choice([-1, 0, 1, 1, rng.randint(1, 300) / 100]) for name in "ab"}
        given = {"y(1)": rng.choice([1, 2])}
        reused = outcome(lambda s=settings: model.but(settings=s), "q", given)
        assert reused == outcome(lambda s=settings: hplp.parse(text, settings=s), "q", given)
        given = {f"y({rng.randint(1, 3)})": rng.randint(1, 9)}
        assert outcome(lambda: model, "q", given) == outcome(lambda: hplp.parse(text), "q", given)


def test_arrays_that_print_alike_are_told_apart():
    """NumPy prints neither the middle of a long array, nor more than eight digits."""
    model = hplp.parse("p(1). rows([]). P::q :- p(A), rows([L]), sum_list(L, S), P is A * S.")
    for middle in (0.25, 0.5):
        for p in (0.25, 0.5, 1):
            settings = {"p": p, "rows": [np.pad([middle], 500)]}
            assert model.but(settings=settings).query("q").lower == p * middle
    model = hplp.parse("x ~ finite([0.5:[[0.1]], 0.5:[[0.1000000001]]]). q :- x ~= [[0.1]].")
    assert [model.query("q", {"x": [np.array([x])]}).upper for x in (0.1, 0.1000000001)] == [1, 0]


def test_a_list_that_changes_later_does_not_change_a_model():
    model, values = hplp.parse("p(1). xs([]). P::q :- p(A), xs([B]), P is A * B."), [0.5]
    *_, last = (model.but(settings={"p": p, "xs": values}) for p in (0.25, 0.5))
    values[0] = 1
    assert last.query("q").lower == 0.25


def test_a_sweep_reuses_the_grounding_beside_a_setting_that_decides_it():
    text = "n(2). p(0.1). P::a(I) :- n(N), between(1, N, I), p(P). q :- a(_)."
    points = hplp.parse(text).sweep("q", {"n": [1, 2, 3], "p": [0.1, 0.2, 0.3]})
    for settings, [answer] in points:
        assert answer.lower == pytest.approx(1 - (1 - settings["p"]) ** settings["n"])


def test_a_sweep_compiles_a_circuit_once_for_each_pattern_of_certain_events(monkeypatch):
    text = """p(0.1). P::e(A, B) :- p(P), between(1, 4, A), between(1, 4, B), A < B. 0.5::e(1, 4).
        r(1). r(B) :- r(A), e(A, B). evidence(r(2))."""
    values = [0.1, 0.2, 1, 0.3, 1e-200, 0.4]
    fresh = [hplp.parse(text, settings={"p": p}).query("r(4)") for p in values]
    made, make = [], Decomposition.__init__
    monkeypatch.setattr(Decomposition, "__init__", lambda *args: made.append(1) or make(*args))
    assert [answer for _, [answer] in hplp.parse(text).sweep("r(4)", {"p": values})] == fresh
    assert len(made) == 2


def test_a_tape_differentiates_by_a_param():
    graph = Graph()
    k = graph.param("k")
    tape = Tape([graph.multiply(k, k)], [k])
    assert [part.item() for part in tape.gradient(np.array([[3.0]]), np.ones(1))] == [9, 6]
