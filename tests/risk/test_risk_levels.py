"""Quantiles and solved settings, against closed forms."""

import math
from statistics import NormalDist

import pytest

import hplp

Z = NormalDist().inv_cdf
NUMBERS = """
x ~ normal(0, 1).  die ~ uniform([1, 2, 3, 4, 5, 6]).  calls ~ poisson(2).
fee ~ finite([0.3: 0.1, 0.7: 0.25]).  sky ~ finite([0.5: sun, 0.5: rain]).
0.5::ordered.  wait ~ exponential(2) :- ordered.
"""
BEAM = """
width(3).  spares(1).  load ~ normal(100, 10).
breaks :- width(W), load > 20 * W.
bends :- width(W), load < 20 * W.
0.1::dead(_).
all_dead :- spares(N), forall(between(1, N, I), dead(I)).
"""


@pytest.mark.parametrize(
    ("expression", "given", "level", "truth"),
    [
        ("x", [], 1e-12, Z(1e-12)),
        ("x", [], 0.999999999, -Z(1e-9)),
        ("x", [], 0.5, 0),
        ("exp(5 * x)", [], 0.01, math.exp(5 * Z(0.01))),
        ("x", ["x > 1"], 0.5, -Z(NormalDist().cdf(-1) / 2)),
        ("wait", [], 0.75, math.log(2)),
        ("max(x, 0)", [], 0.6, Z(0.6)),
    ],
)
def test_quantiles_of_continuous_values(expression, given, level, truth):
    [found] = hplp.parse(NUMBERS).quantile(expression, level, given)
    assert found.status == "converged" and found.lower <= truth <= found.upper
    assert found.upper - found.lower <= 2.01e-3 * (abs(truth) or 0.2)


@pytest.mark.parametrize(
    ("expression", "level", "truth"),
    [
        ("die", 0.1, 1),
        ("die", 0.7, 5),
        ("calls", 0.999, 8),
        ("fee", 0.9, 0.25),
        ("max(x, 0)", 0.3, 0),
    ],
)
def test_a_quantile_at_a_point_mass_is_exact(expression, level, truth):
    [found] = hplp.parse(NUMBERS).quantile(expression, level)
    assert (found.lower, found.upper, found.status) == (truth, truth, "converged")


@pytest.mark.parametrize(
    ("program", "level", "truth"),
    [
        ("x ~ uniform(1:6).", 0.5, 3),
        ("x ~ uniform(1:8). evidence(x > 4).", 0.75, 7),
        ("x ~ binomial(5, 0.5).", 0.5, 2),
        ("x ~ geometric(0.1).", 0.19, 1),
        ("0.1::f. x ~ gamma(2, 3) :- f. x ~ val(0) :- \\+ f.", 0.9, 0),
    ],
)
def test_a_level_that_a_step_reaches_exactly(program, level, truth):
    [found] = hplp.parse(program).quantile("x", level)
    assert (found.lower, found.upper, found.status) == (truth, truth, "converged")


def test_a_step_that_falls_short_by_less_than_rounding_is_no_tie():
    model = hplp.parse("0.49999999999999999999::low. x ~ val(1) :- low. x ~ val(2) :- \\+ low.")
    [found] = model.quantile("x", 0.5)
    assert found.upper == 2


@pytest.mark.parametrize(
    ("expression", "given", "error", "words"),
    [
        ("sky", [], hplp.ModelError, "not a number"),
        ("3", ["x > 2", "x < 1"], hplp.EvidenceError, "impossible"),
    ],
)
def test_what_has_no_quantiles(expression, given, error, words):
    with pytest.raises(error, match=words):
        hplp.parse(NUMBERS).quantile(expression, 0.5, given)


@pytest.mark.parametrize(("goal", "sign"), [("breaks", -1), ("bends", 1)])
@pytest.mark.parametrize("target", [1e-9, 0.9])
def test_a_setting_is_bracketed_whether_the_probability_rises_or_falls(goal, sign, target):
    found = hplp.parse(BEAM).solve(goal, "width", (0, 50), target, rel_eps=1e-5)
    truth = (100 + sign * 10 * Z(target)) / 20
    assert found.status == "converged" and found.lower <= truth <= found.upper
    assert found.upper - found.lower <= 2e-5 * truth


def test_a_count_is_solved_to_adjacent_values():
    model = hplp.parse(BEAM)
    found = model.solve("all_dead", "spares", (1, 30), 3e-5, whole=True)
    assert (found.lower, found.upper, found.status) == (4, 5, "converged")
    with pytest.raises(hplp.ModelError, match="--whole"):
        model.solve("all_dead", "spares", (1, 30), 3e-5)


def test_a_range_that_misses_the_target_is_refused():
    with pytest.raises(hplp.ModelError, match="which is above 1e-06"):
        hplp.parse(BEAM).solve("breaks", "width", (1, 2), 1e-6)


def test_the_design_point_of_a_linear_margin():
    model = hplp.parse(
        "load ~ normal(10, 3). strength ~ normal(30, 4). wind ~ normal(0, 1).\n"
        "fails :- load > strength ; wind > 6."
    )
    point = model.importance("fails").design_point
    assert point.distance == pytest.approx(4, rel=1e-2)
    assert [c.name for c in point.coordinates] == ["strength", "load", "wind"]
    assert [c.value for c in point.coordinates] == pytest.approx([17.2, 17.2, 0], rel=1e-2)
    assert [c.share for c in point.coordinates] == pytest.approx([0.64, 0.36, 0], rel=1e-2)


@pytest.mark.parametrize("order", [1, -1])
def test_the_design_point_takes_the_declaration_that_applies(order):
    rules = ["s ~ normal(40, 5) :- low. ", "s ~ normal(60, 5) :- \\+ low. "][::order]
    model = hplp.parse("0.3::low. load ~ normal(20, 5). " + "".join(rules))
    point = model.importance("load > s").design_point
    assert [c.value for c in point.coordinates] == pytest.approx([30, 30], rel=1e-2)


def test_an_outcome_is_named_after_its_head():
    text = "0.1::a; 0.2::b. 0.3::d. 0.4::e. a :- d, e. f :- a ; b. f :- \\+ a, \\+ b, d."
    assert {event.query for event in hplp.parse(text).importance("f")} == {"a", "b", "d", "e"}


def test_a_likely_quantile_lies_within_the_certain_bounds():
    text = "x(I) ~ normal(0, 1) :- between(1, 6, I)."
    squares = " + ".join(f"(x({i}) + x({i % 6 + 1}) * 1e-9) ** 2" for i in range(1, 7))
    [found] = hplp.parse(text).quantile(squares, 0.5, rel_eps=0.1, risk=1e-6, seed=1)
    lower, upper = found.narrowest
    assert found.status == "converged" and upper - lower <= 0.2 * lower
    assert found.lower <= lower <= 5.34812 <= upper <= found.upper  # Chi-squared's median.
