"""Chains and long sums, against closed forms and dynamic programs."""

import math
import random
from collections import defaultdict
from fractions import Fraction

import numpy as np
import pytest
from scipy import integrate, linalg, special, stats

import hplp
from hplp.languages import prolog
from hplp_solver.budget import Budget, Stopped
from hplp_solver.distributions import GAMMA, UNIFORM
from hplp_solver.integration import smoothing
from hplp_solver.integration.evaluator import Evaluator
from hplp_solver.integration.grids import Axis, Grid
from hplp_solver.integration.placement import Spread
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.problem import Tolerance
from hplp_solver.normal_form.forms import Forms, Task
from hplp_solver.numerics import semiring, taylor
from hplp_solver.numerics.taylor import Taylor
from hplp_solver.planning.planner import Planner
from hplp_solver.planning.rules import RULES, new_planner
from hplp_solver.refinement import solve
from hplp_solver.refinement.options import SolverOptions
from hplp_solver.trampoline import run

TOTAL = "total(0, 0). total(N, T) :- N > 0, M is N - 1, total(M, S), T is S + x(N).\n"
ONLY = {name: RULES - ({"chain", "fourier", "rank"} - {name}) for name in ("chain", "fourier")}


def bounds(text, eps, rules=RULES, work=3_000_000):
    """The last bounds on q that so much work gives. They are within all the earlier ones."""
    budget, last = Budget(), None
    problem = prolog.read(text, "model.pl").ground(["q"], [], "goal", budget)
    try:
        with budget.allowing(work):
            for rows in solve.probabilities(
                problem, Tolerance(eps), SolverOptions(budget, rules=rules)
            ):
                [last] = rows
    except Stopped:
        pass
    return last


def assert_encloses(found, truth, eps):
    assert found.lower - 1e-13 <= truth <= found.upper + 1e-13
    assert found.upper - found.lower <= 2 * eps


def stays_positive(n):
    """Sparre Andersen's theorem, for any symmetric steps with a density."""
    return math.comb(2 * n, n) / 4**n


def irwin_hall(n, x):
    terms = ((-1) ** k * math.comb(n, k) * (x - k) ** n for k in range(int(x) + 1))
    return float(sum(terms) / math.factorial(n))


NEVER_LOW = "low :- between(1, {0}, N), total(N, T), T < 0. q :- \\+ low."
CHAINS = {
    "a walk": ("x(_) ~ uniform(-1, 1)." + TOTAL + NEVER_LOW.format(60), stays_positive(60)),
    "a walk written forwards": (
        "x(_) ~ normal(0, 3). go(20, _). q :- go(0, 0)."
        "go(N, S) :- N < 20, M is N + 1, T is S + x(M), T > 0, go(M, T).",
        stays_positive(20),
    ),
    "steps of two variables": (
        "a(_) ~ exponential(1). b(_) ~ exponential(1). x(N) ~ val(a(N) - b(N))."
        + TOTAL
        + NEVER_LOW.format(10),
        stays_positive(10),
    ),
    "an empty queue": (  # Lindley's recursion is the maximum of a walk.
        "x(_) ~ logistic(0, 1). wait(0, 0). q :- wait(15, W), W =< 0."
        "wait(N, W) :- N > 0, M is N - 1, wait(M, V), W is max(0, V + x(N)).",
        stays_positive(15),
    ),
    "a count of the times above 0": (  # The discrete arcsine law.
        "x(_) ~ laplace(0, 1). above(0, 0). q :- above(6, 2)." + TOTAL + "above(N, K) :- N > 0,"
        "M is N - 1, total(N, T), (T > 0, J is K - 1, above(M, J) ; T =< 0, above(M, K)).",
        stays_positive(2) * stays_positive(4),
    ),
    "a start that is random too": (
        "x(_) ~ normal(0, 1). c ~ normal(0, 1)." + TOTAL + "evidence(c < 0). q :- \\+ low."
        "low :- between(1, 11, N), total(N, T), T < c.",
        2 * stays_positive(12),
    ),
    "a weight on every link": (  # Tilting a normal step by exp(-x) takes 1 off its mean.
        "x(_) ~ normal(1, 1). factor(true, -x(N)) :- between(1, 8, N)."
        + TOTAL
        + NEVER_LOW.format(8),
        stays_positive(8),
    ),
    "a product": (
        "x(_) ~ lognormal(0, 1). q :- \\+ low. low :- between(1, 12, N), price(N, P), P < 5."
        "price(0, 5). price(N, P) :- N > 0, M is N - 1, price(M, Q), P is Q * x(N).",
        stays_positive(12),
    ),
    "falling order": (
        "x(_) ~ gamma(2, 1). up :- between(1, 5, I), J is I + 1, x(I) < x(J). q :- \\+ up.",
        1 / 720,
    ),
}


@pytest.mark.parametrize(("text", "truth"), CHAINS.values(), ids=CHAINS)
def test_chains_converge_on_the_known_answer(text, truth):
    assert_encloses(bounds(text, 2e-4), truth, 2e-4)


@pytest.mark.parametrize(("text", "truth"), CHAINS.values(), ids=CHAINS)
def test_chains_hold_on_coarse_lattices(text, truth, monkeypatch):
    """Remainders and left-out tails are then most of the gap."""
    start = Evaluator.__init__

    def coarse(self, budget):
        start(self, budget)
        self.resolution, self.tail = 60, 0.03

    monkeypatch.setattr(Evaluator, "__init__", coarse)
    assert_encloses(bounds(text, 0.5), truth, 0.5)


def test_like_links_are_planned_once(monkeypatch):
    def tasks(length):
        seen, note = set(), Planner.note
        with monkeypatch.context() as patch:
            patch.setattr(Planner, "note", lambda *args: seen.add(args[-1]) or note(*args))
            text = f"x(_) ~ normal(1, 2). q :- between(1, {length}, N), total(N, T), T > 30."
            bounds(text + TOTAL, 1.0)
        return len(seen)

    assert tasks(80) == tasks(20)


def test_unlike_sums_of_losses_do_not_share_a_plan():
    text = """0.5::hit(_, _). size(R, _) ~ exponential(R). total(_, 0, 0).
        loss(R, N) ~ val(size(R, N)) :- hit(R, N). loss(R, N) ~ val(0) :- \\+ hit(R, N).
        total(R, N, T) :- N > 0, M is N - 1, total(R, M, S), T is S + loss(R, N).
        q :- total(1, 6, A), A > 2, total(3, 6, B), B > 2."""
    hits = np.arange(1, 7)
    tails = [stats.binom.pmf(hits, 6, 0.5) @ special.gammaincc(hits, 2 * rate) for rate in (1, 3)]
    assert_encloses(bounds(text, 1e-3), math.prod(tails), 1e-3)


@pytest.mark.parametrize("seed", range(12))
def test_chains_of_counts_are_exact(seed):
    """States of one or two counts, with random dynamics and a random test at each step."""
    rng = random.Random(seed)
    steps, chance, limit = rng.randint(5, 8), rng.choice([0.3, 0.55]), rng.randint(0, 4)
    first = rng.choice(["U + X - 1", "max(0, U + X - 2)", "U + 2 * X - 3", "min(U, 3) - X + 1"])
    second = rng.choice(["0", "0", "V + U", "max(V, U)"])
    relation = rng.choice([">", ">="])
    text = f"""x(_) ~ binomial(3, {chance}). 0.8::seen(_). state(0, 0, 0).
        state(N, A, B) :- N > 0, M is N - 1, state(M, U, V), X is x(N), A is {first}, B is {second}.
        q :- between(1, {steps}, N), state(N, A, B), A + B {relation} {limit} + N / 2, seen(N)."""
    unseen = {(0, 0): 1.0}
    for n in range(1, steps + 1):
        before, unseen = unseen, defaultdict(float)
        for (u, v), mass in before.items():
            for x in range(4):
                a, b = (eval(rule, {"U": u, "V": v, "X": x}) for rule in (first, second))
                over = eval(f"{a + b} {relation} {limit + n / 2}")
                own = math.comb(3, x) * chance**x * (1 - chance) ** (3 - x)
                unseen[a, b] += mass * own * (0.2 if over else 1)
    assert_encloses(bounds(text, 1e-9), 1 - sum(unseen.values()), 1e-9)


def test_a_stock_runs_out_in_a_given_week():
    text = """sold(_) ~ poisson(40). q :- empty(1, 780, 20).
        empty(Week, Left, Week) :- sold(Week) >= Left.
        empty(Week, Left, End) :-
            sold(Week) < Left, Rest is Left - sold(Week), Next is Week + 1,
            empty(Next, Rest, End)."""
    truth = special.pdtr(779, 19 * 40) - special.pdtr(779, 20 * 40)
    assert_encloses(bounds(text, 1e-8), truth, 1e-8)


def test_a_count_drawn_from_the_one_before():
    text = "k(0) ~ poisson(9). k(N) ~ binomial(k(M), 0.8) :- N > 0, M is N - 1. q :- k(5) > 3."
    assert_encloses(bounds(text, 1e-6), special.pdtrc(3, 9 * 0.8**5), 1e-6)


def test_a_position_and_its_velocity():
    text = """a(_) ~ normal(0, 1). state(0, 0, 0).
        state(N, X, V) :- N > 0, M is N - 1, state(M, Y, W), V is W + a(N), X is Y + V.
        q :- between(1, 7, N), state(N, X, _), X > 12."""
    assert_encloses(bounds(text, 5e-3), 0.1555, 5e-3)  # By the method of Genz.


def test_an_order_statistic_is_not_taken_for_a_chain():
    model = hplp.parse("""y(_) ~ uniform(0, 1).
        s ~ val(T) :- findall(X, (between(1, 7, I), X is y(I)), L), sort(0, @>=, L, [_, T|_]).""")
    assert_encloses(model.expect("s", eps=1e-4, risk=0), 6 / 8, 1e-4)


def test_two_queues_in_tandem():
    text = """a(_) ~ exponential(1). b(_) ~ exponential(2). leave(0, 0, 0).
        leave(I, A, B) :- I > 0, J is I - 1, leave(J, C, D), A is C + a(I), B is max(D, A) + b(I).
        q :- leave(7, _, B), B > 9."""
    jobs = [(first, second) for first in range(8) for second in range(first + 1)]
    rates = np.zeros((len(jobs), len(jobs)))  # Between the counts of jobs that each has done.
    for index, (first, second) in enumerate(jobs):
        for after, rate in ((first + 1, second), 1), ((first, second + 1), 2):
            if after in jobs:
                rates[index, [index, jobs.index(after)]] += -rate, rate
    truth = 1 - linalg.expm(9 * rates)[0, -1]
    assert_encloses(bounds(text, 0.01), truth, 0.01)


@pytest.mark.parametrize("cells", [6, 48])
@pytest.mark.parametrize(
    ("family", "parameters", "law"),
    [(UNIFORM, (-1, 2), stats.uniform(-1, 3)), (GAMMA, (Fraction(1, 2), 1), stats.gamma(0.5))],
)
def test_a_smoothed_table_encloses_its_mean_at_any_point(family, parameters, law, cells):
    """Of 1(-1 < w < 1) exp(-(w - u) ** 2), at w = t + X, where u and t are correlated."""
    forms, rng = Forms(graph := Graph()), np.random.default_rng(0)
    (planner, _), u, w = new_planner(forms, Budget(), 1e-9, RULES), graph.slot(0), graph.slot(1)
    inside = forms.conjoin([forms.less(graph.const(-1), w), forms.less(w, graph.const(1))])
    kernel = run(planner.plan(Task(inside, graph.scale(-1, forms.power(forms.subtract(w, u), 2)))))
    own = run(planner.law(graph.variable("x", family, map(graph.const, parameters))))
    points = np.array([[1, 0], [0.7, 0.5]]) @ rng.normal(size=(2, 256))
    with np.errstate(all="ignore"):
        domain = [Spread(row, -9, 9) for row in points]
        table = run(smoothing.tabulate(Evaluator(Budget()), own, kernel, domain, cells))
        found = semiring.plain(table.at(*(Taylor.flat(row, row) for row in points)))
    (nodes, weights), (a, t) = np.polynomial.legendre.leggauss(60), points[:, :, None]
    low, high = law.cdf(-1 - t), law.cdf(1 - t)
    x = law.ppf(low + (high - low) * (nodes + 1) / 2)
    truth = (np.exp(-((t + x - a) ** 2)) * (high - low)) @ weights / 2
    assert np.all((found.lo <= truth + 1e-9) & (truth <= found.hi + 1e-9))
    assert cells < 48 or np.median(found.hi - found.lo) < 0.02


@pytest.mark.parametrize("whole", [(False, False), (True, False), (True, True)])
def test_a_grid_encloses_its_function_on_any_cells(whole):
    rng, axes = np.random.default_rng(1), [Axis.covering(-4, 5, 24, own) for own in whole]

    def model(x, y):
        return taylor.multiply(x, y, *((product := x.range * y.range).lo, product.hi))

    def cells(index, lo, hi):
        return Taylor.flat(lo, hi) if whole[index] else Taylor.axis(index, lo, hi)

    with np.errstate(all="ignore"):
        (a, b), (c, d) = (axis.cells() for axis in axes)
        values = model(cells(0, a[:, None], b[:, None]), cells(1, c, d)).settled()
        values.slopes = {i: values.slopes.get(i, 0.0) for i in range(2)}
        grid = Grid(axes, values.map(lambda x: np.broadcast_to(x, (len(a), len(c)))), 0)
        lo, widths = rng.uniform(-5, 5, (2, 5000)), rng.exponential(0.4, (2, 5000))
        lo, widths = (np.where(np.array(whole)[:, None], x.round(), x) for x in (lo, widths))
        found = grid.at(*(cells(i, lo[i], lo[i] + widths[i]) for i in range(2)))
    corner = rng.choice([-1, 1], (2, 5000))
    truth = np.prod(lo + widths * (corner + 1) / 2, axis=0)
    plane = found.centre + sum(slope * corner[i] for i, slope in found.slopes.items())
    assert np.all((found.lo <= truth) & (truth <= found.hi) & ~(abs(plane - truth) > found.radius))
    assert np.median(found.radius) < 0.6


def lines(rows, limits):
    sums = (" + ".join(f"({w}) * x({i})" for i, w in enumerate(row)) for row in rows)
    return [f"{total} < {limit}" for total, limit in zip(sums, limits, strict=True)]


@pytest.mark.parametrize("seed", range(6))
def test_linear_constraints_that_share_many_terms(seed):
    """An orthant of two or three normal sums has a closed form, which the series must find."""
    rng = np.random.default_rng(seed)
    rows = rng.integers(-9, 10, (2 + seed % 2, 20))
    units = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    angles = np.arcsin((units @ units.T)[np.triu_indices(len(rows), 1)]).sum()
    truth = (1 + 2 * angles / np.pi) / 2 ** len(rows)
    text = f"x(_) ~ normal(0, 2). q :- {', '.join(lines(rows, [0] * len(rows)))}."
    assert_encloses(bounds(text, 1e-6, ONLY["fourier"]), truth, 1e-6)


def overlapping(a, b):
    """P(S + A < a or S + B < b), for sums of 6, 5 and 7 unit exponentials."""

    def neither(s):
        tails = special.gammaincc([5, 7], np.maximum([a - s, b - s], 0))
        return stats.gamma.pdf(s, 6) * tails.prod()

    return 1 - integrate.quad(neither, 0, 80, points=[a, b], epsabs=1e-13)[0]


SUMS = {
    "between two limits": (
        "x(_) ~ uniform(0, 1). q :- total(30, T), T > 14, T < 17." + TOTAL,
        irwin_hall(30, Fraction(17)) - irwin_hall(30, Fraction(14)),
    ),
    "unlike terms, as a maximum": (
        "x(I) ~ exponential(I). q :- total(25, T), T < 4." + TOTAL,
        (1 - math.exp(-4)) ** 25,
    ),
    "unbounded densities": (
        "x(I) ~ gamma(0.5 + (I mod 3) / 10, 2). q :- total(12, T), T < 13." + TOTAL,
        special.gammainc(7.2, 6.5),
    ),
    "terms that are tabulated": (  # The least of two exponentials is one of twice the rate.
        "y(_, _) ~ exponential(0.5). z(_) ~ exponential(1). q :- total(16, T), T < 15."
        "x(I) ~ val(min(y(I, 1), y(I, 2))) :- I < 3. x(I) ~ val(z(I)) :- I >= 3." + TOTAL,
        special.gammainc(16, 15),
    ),
    "a union of two": (
        "x(_) ~ exponential(1). q :- "
        + " ; ".join(lines([[1] * 11 + [0] * 7, [1] * 6 + [0] * 5 + [1] * 7], [9, 12]))
        + ".",
        overlapping(9, 12),
    ),
}


@pytest.mark.parametrize(("text", "truth"), SUMS.values(), ids=SUMS)
def test_long_sums_by_their_series(text, truth, monkeypatch):
    monkeypatch.setattr("hplp_solver.planning.fourier.TERM", 1e-9)  # It then beats closed forms.
    monkeypatch.setattr("hplp_solver.planning.routes.direct_cost", lambda case: 1e6)
    assert_encloses(bounds(text, 1e-6, ONLY["fourier"] - {"branch"}), truth, 1e-6)


def test_a_union_is_never_above_the_sum_of_its_parts():
    parts = [f"x({i}) * x({(i + 1) % 6}) > 9, x({i}) > 3" for i in range(6)]
    law = "x(_) ~ normal(0, 1). "
    one = bounds(f"{law} q :- {parts[0]}.", 1e-8)
    union = bounds(f"{law} q :- {' ; '.join(parts)}.", 1e-8, work=800_000)
    assert 0.9 * one.lower <= union.lower and union.upper <= 6.6 * one.upper
