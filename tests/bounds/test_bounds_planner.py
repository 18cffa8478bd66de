"""Each rule of the planner, on a program whose answer is known and that needs the rule."""

import math

import pytest
from scipy import integrate, special, stats

import hplp
from hplp.languages import prolog
from hplp_solver import refinement as bounds
from hplp_solver.budget import Budget
from hplp_solver.ir.problem import Tolerance

SUM = "total(0, 0). total(N, T) :- N > 0, M is N - 1, total(M, S), part(N, P), T is S + P.\n"
TERMS = SUM + "part(I, P) :- P is x(I).\n"


def mean(function, law):
    return integrate.quad(
        lambda x: function(x) * law.pdf(x),
        *law.ppf([1e-15, 1 - 1e-15]),
        epsabs=1e-13,
        epsrel=1e-12,
        limit=200,
    )[0]


def irwin_hall(n, x):
    return sum(
        (-1) ** k * math.comb(n, k) * (x - k) ** n for k in range(int(x) + 1)
    ) / math.factorial(n)


def compound(weights, limit):
    """P(a sum of k unit exponentials > limit), mixed over k."""
    return sum(weight * special.gammaincc(k, limit) for k, weight in enumerate(weights) if k)


CASES = {
    "one shared variable": (
        "t ~ normal(20, 5). l(I) ~ normal(30 + I, 5). q :- between(1, 20, I), t > l(I).",
        1e-8,
        lambda: mean(
            lambda t: 1 - math.prod(special.ndtr((30 + i - t) / 5) for i in range(1, 21)),
            stats.norm(20, 5),
        ),
    ),
    "sum of uniforms": (
        TERMS + "x(_) ~ uniform(0, 1). q :- total(12, T), T < 5.",
        1e-6,
        lambda: irwin_hall(12, 5),
    ),
    "far tail of a sum": (
        TERMS + "x(_) ~ uniform(0, 1). q :- total(12, T), T > 11.75.",
        1e-20,
        lambda: irwin_hall(12, 0.25),
    ),
    "sum of unlike exponentials, as a maximum": (
        TERMS + "x(I) ~ exponential(I). q :- total(6, T), T < 2.",
        1e-6,
        lambda: (1 - math.exp(-2)) ** 6,
    ),
    "heavy tails": (
        TERMS + "x(_) ~ student_t(1, 0, 1). q :- total(2, T), T < 2.",
        1e-6,
        lambda: 0.75,
    ),
    "a share of a sum": (
        "a ~ gamma(2, 1). b ~ gamma(3, 1). c ~ gamma(4, 1). q :- a / (a + b + c) < 0.1.",
        1e-7,
        lambda: special.betainc(2, 7, 0.1),
    ),
    "squares of normals": (
        SUM + "x(_) ~ normal(0, 2). part(I, P) :- P is x(I) ** 2. q :- total(9, T), T < 30.",
        1e-11,
        lambda: special.gammainc(4.5, 3.75),
    ),
    "sum of counts": (
        TERMS + "x(I) ~ poisson(I). q :- total(9, T), T =< 40.",
        1e-11,
        lambda: special.pdtr(40, 45),
    ),
    "terms with point masses": (
        SUM + "0.3::hit(_). x(_) ~ exponential(1)."
        "l(I) ~ val(x(I)) :- hit(I). l(I) ~ val(0) :- \\+ hit(I)."
        "part(I, P) :- P is l(I). q :- total(8, T), T > 3.",
        1e-5,
        lambda: compound(stats.binom(8, 0.3).pmf(range(9)), 3),
    ),
    "a random number of terms": (
        TERMS + "n ~ poisson(3). x(_) ~ exponential(1). q :- n ~= N, total(N, T), T > 5.",
        1e-5,
        lambda: compound(stats.poisson(3).pmf(range(60)), 5),
    ),
    "product of lognormals": (
        "x(_) ~ lognormal(0, 1). q :- x(1) * x(2) * x(3) / x(4) < 3.",
        1e-12,
        lambda: special.ndtr(math.log(3) / 2),
    ),
    "ordered arrivals": (
        "x(_) ~ gumbel(0, 1). o(0). o(I) :- I > 0, J is I - 1, x(J) < x(I), o(J). q :- o(5).",
        1e-7,
        lambda: 1 / 720,
    ),
    "a walk that stays positive": (  # Sparre Andersen's theorem.
        TERMS + "x(_) ~ laplace(0, 1). low :- between(1, 12, N), total(N, T), T < 0. q :- \\+ low.",
        1e-5,
        lambda: math.comb(24, 12) / 4**12,
    ),
    "hierarchy": (
        "c ~ normal(0, 1). s(_) ~ normal(c, 1). u(_) ~ normal(3, 1)."
        "q :- between(1, 5, I), s(I) > u(I).",
        1e-8,
        lambda: mean(lambda c: 1 - special.ndtr((3 - c) / 2**0.5) ** 5, stats.norm()),
    ),
    "two forms over many normals": (
        TERMS + "x(_) ~ normal(0, 1). q :- total(10, A), total(20, B), A > 0, B > 0.",
        1e-8,
        lambda: 3 / 8,
    ),
    "an unknown mean and deviation": (
        "m ~ normal(0, 1). s ~ uniform(0, 2). y ~ normal(m, s). evidence(y ~= 1). q :- s < 1.",
        1e-7,
        lambda: (
            (
                ends := [
                    integrate.quad(lambda s: stats.norm(0, math.hypot(1, s)).pdf(1), 0, end)[0]
                    for end in (1, 2)
                ]
            )[0]
            / ends[1]
        ),
    ),
    "evidence below the smallest double": (
        "x ~ normal(0, 1). evidence(x > 50). q :- x > 50.01.",
        1e-8,
        lambda: math.exp(special.log_ndtr(-50.01) - special.log_ndtr(-50)),
    ),
    "a tautology": (
        "x ~ gamma(2, 1). y ~ normal(2, 1). z ~ beta(2, 2). q :- x > y ; y > z ; z > x.",
        1e-300,
        lambda: 1,
    ),
    "a tilted normal": ("x ~ normal(2, 2). factor(true, -2 * x). q :- x > -6.", 1e-12, lambda: 0.5),
}


@pytest.mark.parametrize(("text", "eps", "truth"), CASES.values(), ids=CASES)
def test_the_bounds_converge_on_the_known_answer(text, eps, truth):
    answer, value = hplp.parse(text).query("q", eps=eps), truth()
    assert answer.status == "converged"
    assert answer.lower <= value * (1 + 1e-12) and value * (1 - 1e-12) <= answer.upper


def outline(text):
    """The kinds of step in a plan, without regard to their order or names."""
    problem = prolog.read(text, "model.pl").ground(["q"], [], "goal", Budget())
    shapes = {}

    def shape(step):
        if step not in shapes:
            shapes[step] = hash((step.kind, *sorted(map(shape, step.children))))
        return shapes[step]

    return shape(bounds.explain(problem, Tolerance(1.0), Budget())[0])


LAWS = "x(I) ~ weibull(2, I). t ~ gamma(3, 1).\n"
SPELLINGS = {
    "a sum": [
        "q :- x(1) + x(2) + x(3) + x(4) > 9.",
        "q :- x(3) + x(1) + (x(4) + x(2)) > 9.",
        "q :- 9 - x(1) - x(2) - x(3) - x(4) < 0.",
        "q :- 2 * x(1) + 2 * x(2) > 18 - 2 * (x(3) + x(4)).",
        TERMS + "q :- total(4, T), T > 9.",
        "front(A) :- A is x(1) + x(2). long(A) :- A + x(3) + x(4) > 9. q :- front(A), long(A).",
    ],
    "a shared load": [
        "q :- t > x(1) ; t > x(2) ; t > x(3).",
        "q :- between(1, 3, I), x(I) - t < 0.",
        "holds :- x(3) >= t, x(2) >= t, x(1) >= t. q :- \\+ holds.",
        "f(I) :- t > x(I). f(I) :- I > 1, J is I - 1, f(J). q :- f(3).",
    ],
    "a walk": [
        "q :- x(1) > 3 ; x(1) + x(2) > 4 ; x(1) + x(2) + x(3) > 5 ; x(1) + x(2) + x(3) + x(4) > 6.",
        TERMS + "q :- between(1, 4, N), total(N, T), T > N + 2.",
    ],
}


@pytest.mark.parametrize("programs", SPELLINGS.values(), ids=SPELLINGS)
def test_the_same_model_written_another_way_gets_the_same_plan(programs):
    assert len({outline(LAWS + program) for program in programs}) == 1


def test_other_models_get_other_plans():
    assert len({outline(LAWS + programs[0]) for programs in SPELLINGS.values()}) == len(SPELLINGS)


def test_dense_constraints_get_relaxed_bounds_and_name_what_is_hard():
    forms = [" + ".join(f"{(i * j) % 7 + 1} * x({i})" for i in range(1, 8)) for j in range(1, 5)]
    model = hplp.parse(f"x(_) ~ uniform(0, 1). q :- {', '.join(f + ' < 20' for f in forms)}.")
    answer = next(a for a in model.refine("q") if "integral" in a.note)
    assert 0.7 < answer.lower < answer.upper < 0.99
    assert "x(1)" in answer.note and "comparisons" in answer.note


def test_a_long_chain_needs_no_deep_recursion():
    text = "t ~ normal(0, 1). l(I) ~ normal(9 + I / 1000, 1). "
    text += "f(I) :- t > l(I). f(I) :- I < 1200, J is I + 1, f(J)."
    assert hplp.parse(text).query("f(1)").status == "converged"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("s ~ normal(1, 1). x ~ normal(0, s). q :- x > 0.", "must be positive"),
        ("x ~ normal(0, 1). evidence(x + exp(x) ~= 2). q :- x > 0.", "cannot be solved"),
        ("n ~ poisson(2). x(I) ~ normal(I, 1). evidence(x(n) ~= 0). q :- n ~= 1.", "unboundedly"),
        (
            "x ~ normal(0, 1). y ~ gamma(2, 1). evidence((x > y, y > x + 1)). q :- x > 0.",
            "impossible",
        ),
    ],
)
def test_what_has_no_answer_says_why(text, words):
    with pytest.raises(hplp.HplpError, match=words):
        hplp.parse(text).query("q", risk=0)


def test_a_mean_that_does_not_exist_has_no_finite_bound():
    answer = hplp.parse("x ~ student_t(1, 0, 1).").expect("x")
    assert (answer.lower, answer.upper) == (-math.inf, math.inf)
    assert "no finite bound" in answer.note


def test_a_tolerance_below_rounding_stops_and_says_so():
    answer = hplp.parse("x ~ normal(0, 1).").query("x > 1", eps=1e-30)
    assert answer.status == "precision"
    assert answer.lower <= special.ndtr(-1) <= answer.upper


def test_a_limit_of_the_solver_points_to_the_query():
    model = hplp.parse("x ~ gamma(2, 1). y ~ weibull(2, 1).")
    with pytest.raises(hplp.HplpError, match=r":1:1: a constant in a constraint"):
        model.query("x + y > 1e305", risk=0)
