"""Small programs at the edges of the language's meaning, with answers worked out by hand."""

from fractions import Fraction
from itertools import islice

import pytest
from campaign_commands import allowing

import hplp

NORMALS = "x ~ normal(0, 1). y ~ normal(0, 1). z ~ normal(0, 1). 0.5::f.\n"
COUNTS = NORMALS + "n ~ binomial(1, 0.5). m ~ binomial(1, 0.5)."
RACE = """
0.4::stop(_). 0.15::hit(_).
wins(I) :- hit(I).
wins(I) :- \\+ stop(I), J is I + 1, wins(J).
"""
SHIFTED = "0.5::f. s ~ val(1) :- f. s ~ exponential(1) :- \\+ f. y ~ normal(s, 1)."
POLE = "0.5::f. x ~ gamma(0.5, 1) :- f. x ~ {} :- \\+ f."
ROUNDED = """
0.05::f(_). n ~ binomial(2, 0.05). v(_) ~ {0.25: 0, 0.75: 1}. a ~ {0.7: -1, 0.3: -1.5}.
goal :- \\+ (floor(a * n) mod 2 + abs(a) < v(1) + n -> n ~= K, f(K) ; n ~= K, v(0) ~= K).
"""


@pytest.mark.parametrize(
    ("text", "goal", "given", "truth"),
    [
        # Evidence on a recursion without end.
        (RACE, "stop(0)", ["\\+ wins(0)"], "0.49"),
        # Alternatives that observe the same value count its density once.
        (NORMALS, "f", ["x ~= 1 ; f, 3 * x =:= 3"], "1/2"),
        (NORMALS, "f", ["x + y =:= 1 ; f, 1 - y =:= x"], "1/2"),
        (COUNTS, "n =:= m", ["x =:= n ; x =:= m"], "1/3"),
        (NORMALS, "z > x", ["z =:= x ; z =:= max(x, y)"], "1/3"),
        (NORMALS, "f", ["x ~= 1 ; f, y ~= 1", "x ~= 1", "y ~= 1"], "1/2"),
        # A variable stays the same one in each case of a choice among its parameters.
        (SHIFTED, "f", ["y ~= 2", "\\+ y + s =:= 3"], "0"),
        # One observation makes another linear, in either order.
        (NORMALS, "x > 0", ["x * y =:= 1", "y ~= 2"], "1"),
        # An infinite density does no harm in worlds that do not count.
        (POLE.format("val(0)"), "f", ["x ~= 0"], "0"),
        (POLE.format("exponential(1)"), "f", ["x ~= 0", "\\+ f"], "0"),
        # The logarithm of a weight of 0 rules a world out.
        ("p ~ uniform([0, 0.5]). factor(true, log(p)).", "p > 0", [], "1"),
        ("p ~ uniform([0, 1]). k ~ uniform([0, 2]). factor(true, k * log(p)).", "p > 0", [], "2/3"),
        # Only exact arithmetic can round a count that lands on a step.
        (ROUNDED, "goal", [], "229751/320000"),
        # A term that cancels still needs a value.
        (NORMALS, "0 * sqrt(x) + 0 * log(y) >= 0", [], "1/4"),
        (NORMALS, "sqrt(x) - sqrt(x) >= 0", [], "1/2"),
        (COUNTS, "n * sqrt(x) >= 0", ["n ~= 0"], "1/2"),
        (COUNTS, "n * sqrt(x) - sqrt(x) >= 0", ["n ~= 1"], "1/2"),
    ],
)
def test_answer(text, goal, given, truth):
    answer = hplp.parse(text).query(goal, given, eps=1e-9, timeout=None)
    assert answer.status == "converged"
    assert answer.lower <= Fraction(truth) <= answer.upper


@pytest.mark.parametrize("method", ["auto", "tree"])
@pytest.mark.parametrize(
    "law",
    [
        "poisson(s) :- s > 0",
        "binomial(3, s) :- s > 0",
        "triangular(-s, 0, s) :- s > 0",
        "uniform_int(0, floor(3 * s)) :- s > 0",
        "poisson(sqrt(s) ** 2)",
    ],
)
def test_parameters_may_be_invalid_where_the_variable_has_no_value(law, method):
    model = hplp.parse(f"s ~ uniform(-1, 1). e ~ uniform(1, 2). x ~ {law}.")
    for answer in islice(model.refine("\\+ x * e + x > 0.3", method=method, timeout=None), 3):
        assert answer.lower <= answer.upper
        assert answer.upper > 0.5  # It holds wherever x has no value.


@pytest.mark.parametrize("law", ["geometric(s)", "negative_binomial(1, s)", "binomial(1, 1 - s)"])
def test_a_relaxation_keeps_a_count_with_the_test_that_guards_it(law):
    """In each, x is 0 with probability s, which the formula for its mass takes past 1."""
    model = hplp.parse(f"s ~ uniform(-0.9, 1.6). e ~ uniform(1, 2). x ~ {law} :- s > 0, s < 1.")
    with allowing(200_000):
        answer = model.query("s < 1", "\\+ x * e * e - x / 2 > 0", risk=0)
    assert 0.5 < answer.lower <= 0.7 <= answer.upper


@pytest.mark.parametrize(
    ("law", "truth"), [("gamma(1e-320, 1)", 1), ("gamma(1e-400, 1)", 1), ("exponential(1e-999)", 0)]
)
def test_no_box_is_lost_where_a_law_has_no_quantiles_in_floats(law, truth):
    model = hplp.parse(f"x ~ {law}. y(_) ~ gamma(2, 1).")
    with allowing(50_000):
        answer = model.query("x < y(1) + x * y(2) / (1 + x)", risk=0)
    assert answer.lower - 1e-300 <= truth <= answer.upper


def test_a_likelihood_counts_at_unbounded_scales():
    """The posterior is inverse_gamma(8.6, 1.6)."""
    model = hplp.parse("t ~ inverse_gamma(7.6, 0.24). y ~ laplace(1.6, t).")
    answer = model.query("t > 0.49952", "y ~= 0.24", timeout=None)
    assert answer.lower <= 0.00895911867 <= answer.upper


def test_the_sampler_also_rules_out_a_weight_of_zero():
    model = hplp.parse("n ~ binomial(2, 0.5). factor(true, log(n)).")
    assert model.sample("n > 0", n=1000, seed=1).estimate == pytest.approx(1)


def test_weighted_branches_may_add_up_to_more_than_one():
    model = hplp.parse("n ~ binomial(3, 0.5). factor(true, 0.4 * n). x(_) ~ laplace(0, 1).")
    answer = model.query("x(1) + x(2) < 1 + n * n", timeout=None)
    assert answer.lower <= 0.93790299664 <= answer.upper


@pytest.mark.parametrize(
    ("text", "given", "words"),
    [
        (POLE.format("exponential(1)"), "x ~= 0", "density can be infinite"),
        ("0.5::f. x ~ beta(2, 0.5) :- f. x ~ beta(3, 1).", "x ~= 1", "density can be infinite"),
        (NORMALS, "x =:= y ; x =:= exp(y)", "define their variables by each other"),
        (NORMALS + "evidence((x ~= 1 ; y ~= 1)).", "f, 2 * x =:= 2 ; y ~= 1", "different scales"),
    ],
)
def test_refusal(text, given, words):
    with pytest.raises(hplp.HplpError, match=words):
        hplp.parse(text).query("f", given, timeout=None)


BIF = "variable v { type discrete [ 1 ] { a }; } probability ( v ) { table %s; }"
EVENT = """<opsa-mef><define-gate name="g"><event name="e"/></define-gate>
<define-basic-event name="e">%s</define-basic-event></opsa-mef>"""
TESTED = "".join(f'<float value="{x}"/>' for x in (0.1, 0.2, 1e-299, 1, 5))
DAMAGED = {
    "long name": ("bif", f"probability ( {'v' * 10**5} ) {{ }}", r"no variable v+\.\.\.v+\n"),
    "open comments": ("bif", "/* " * 10**5, r"1:1: expected network.* found '/\*'"),
    "open properties": ("bif", "property x " * 10**5, "1:1: expected network"),
    "digits in a row": ("bif", BIF % ("1" * 10**5 + "x"), "is not a probability"),
    "digits in a value": ("xml", f'<float value="{"1" * 10**5}x"/>', "is not a number"),
    "endless tests": ("xml", f"<periodic-test>{TESTED}</periodic-test>", "more than 1,000,000,000"),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_file_gets_a_short_message(name):
    language, text, words = DAMAGED[name]
    text = EVENT % text if language == "xml" else text
    with pytest.raises(hplp.HplpError, match=words) as caught:
        hplp.parse(text, language).query_all()
    assert caught.value.span and len(str(caught.value)) < 1000


def test_a_coefficient_that_no_float_holds_is_refused():
    with pytest.raises(hplp.LimitError, match="beyond 1e308"):
        hplp.parse("x ~ normal(0, 1).").sample("1e999 * x", n=10, method="lw")
