import itertools
import math
import random
from fractions import Fraction
from statistics import NormalDist

import pytest
from world_oracle import grid, random_condition, value

import hplp
from hplp_solver import credal
from hplp_solver.budget import Budget
from hplp_solver.credal.quantifiers import Quantifiers
from hplp_solver.distributions import FAMILIES
from hplp_solver.errors import EvidenceError, ModelError, UnsupportedError
from hplp_solver.ir import operators
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import CredalSet, Var, postorder
from hplp_solver.ir.problem import Bounds, Problem, Row, Tolerance


def credal_set(g, names, weights, regions):
    choice = g.variable(names, FAMILIES["categorical"], [g.const(Fraction(w)) for w in weights])
    owner = CredalSet(choice)
    variables = [g.credal(name, owner) for name in names]
    owner.regions = tuple(regions(*variables))
    return variables


def interval(g, x, low, high, strict=(False, False)):
    return g.conjoin([g.less(g.const(low), x, strict[0]), g.less(x, g.const(high), strict[1])])


def steps(g, name):
    weights = ["0.7", "0.2", "0.1"]
    return credal_set(g, (name,), weights, lambda x: [interval(g, x, i, i + 1) for i in range(3)])[
        0
    ]


def enumerate_choices(problem, tolerance, budget):
    """An ordinary solver for problems whose variables are all categorical."""
    variables = [
        n for n in postorder(r.node for r in problem.queries + problem.evidence) if type(n) is Var
    ]
    total, masses = 0, [0] * len(problem.queries)
    for picks in itertools.product(*(range(len(v.args)) for v in variables)):
        world = dict(zip(variables, picks, strict=True))
        if all(value(row.node, world) for row in problem.evidence):
            weight = math.prod(v.args[i].value for v, i in world.items())
            total += weight
            masses = [
                m + weight * value(r.node, world)
                for m, r in zip(masses, problem.queries, strict=True)
            ]
    if not total:
        raise EvidenceError("impossible")
    yield [Bounds(Fraction(m, total), Fraction(m, total)) for m in masses]


def answer(g, query, *evidence):
    problem = Problem(g, (Row("q", query),), tuple(Row("e", e) for e in evidence))
    *_, [bounds] = credal.refine(problem, Tolerance(1e-9), Budget(), enumerate_choices)
    assert bounds.inner == (bounds.lower, bounds.upper)
    return bounds.inner


def random_sets(g, rng):
    def some_interval(x):
        low = rng.randrange(2)
        return interval(g, x, low, rng.randint(low + 1, 2), [rng.random() < 0.5 for _ in "lh"])

    if rng.random() < 0.5:
        return [
            credal_set(g, (name,), ["0.3", "0.7"], lambda x: [some_interval(x), some_interval(x)])[
                0
            ]
            for name in "xy"
        ]

    def regions(x, y):
        wedge = [interval(g, x, 0, 2), interval(g, y, 0, 2), g.less(x, y, rng.random() < 0.5)]
        return [g.conjoin(wedge), g.conjoin([some_interval(x), some_interval(y)])]

    return credal_set(g, ("x", "y"), ["0.3", "0.7"], regions)


def points(x, y, choices):
    for u, v in itertools.product(grid(0, 2), repeat=2):
        world = {x: u, y: v, **choices}
        if all(value(z.owner.regions[choices[z.owner.choice]], world) for z in (x, y)):
            yield world


def choices_of(x, y):
    variables = list(dict.fromkeys([x.owner.choice, y.owner.choice]))
    return [
        dict(zip(variables, p, strict=True))
        for p in itertools.product((0, 1), repeat=len(variables))
    ]


@pytest.mark.parametrize("seed", range(60))
def test_possibly_agrees_with_a_search_of_the_regions(seed):
    g, rng = Graph(), random.Random(seed)
    x, y = random_sets(g, rng)
    t = g.variable("t", FAMILIES["poisson"], [g.const(1)])
    a = g.variable("a", FAMILIES["flip"], [g.const(Fraction(1, 2))])
    formula = random_condition(g, rng, [x, y, x, y, t], [a], size=4)
    possibly = Quantifiers(g, Budget()).possibly(formula)
    assert not credal.has_credal([possibly])
    for choices, count, heads in itertools.product(choices_of(x, y), (0, 1), (False, True)):
        world = {**choices, t: count, a: heads}
        assert value(possibly, world) == any(value(formula, w) for w in points(x, y, world))


@pytest.mark.parametrize("seed", range(40))
def test_conditional_ends_agree_with_the_extreme_distributions(seed):
    g, rng = Graph(), random.Random(seed)
    x, y = random_sets(g, rng)
    always = [g.less(x, y), g.less(y, g.const(1))]
    query, evidence = (random_condition(g, rng, [x, y], always, size=2) for _ in "qe")
    options = []
    for choices in choices_of(x, y):
        weight = math.prod(v.args[i].value for v, i in choices.items())
        outcomes = {(value(query, w), value(evidence, w)) for w in points(x, y, choices)}
        options.append([(weight * q * e, weight * e) for q, e in outcomes])
    sums = (
        [sum(column) for column in zip(*pick, strict=True)] for pick in itertools.product(*options)
    )
    ratios = [both / given for both, given in sums if given]
    if ratios:
        assert answer(g, query, evidence) == (min(ratios), max(ratios))
    else:
        with pytest.raises(EvidenceError):
            answer(g, query, evidence)


def test_weighted_sum():
    g = Graph()
    total = g.linear([(1, steps(g, "x")), (Fraction(1, 4), steps(g, "y"))])
    assert answer(g, g.less(total, g.const(Fraction(11, 8)))) == (
        Fraction("0.49"),
        Fraction("0.88"),
    )


def test_large_structures_stay_small():
    g = Graph()
    xs = [steps(g, i) for i in range(30)]
    at_least = [g.true] + [g.false] * 10
    for x in xs:
        works = interval(g, x, Fraction(1, 2), 2)
        at_least[1:] = [
            g.disjoin([g.conjoin([works, a]), b]) for a, b in itertools.pairwise(at_least)
        ]
    quantifiers = Quantifiers(g, Budget())
    for formula in (at_least[-1], g.less(g.add(*xs), g.const(30))):
        assert len(postorder([quantifiers.surely(formula), quantifiers.possibly(formula)])) < 10_000


def test_nonlinear_use_is_refused():
    g = Graph()
    with pytest.raises(UnsupportedError, match="x occurs in the nonlinear operation exp"):
        answer(g, g.less(g.apply(operators.EXP, steps(g, "x")), g.const(2)))


def test_a_region_that_can_be_empty_is_an_error():
    g = Graph()
    t = g.variable("t", FAMILIES["normal"], [g.const(0), g.const(1)])
    zero = g.const(0)
    [x] = credal_set(g, ("x",), [1], lambda x: [g.conjoin([g.less(t, x), g.less(x, zero)])])
    with pytest.raises(ModelError, match="region 1 of x may be empty"):
        answer(g, g.less(x, t))


def test_ordinary_variables_mix_in():
    model = hplp.parse("x ~ {0.7: (0 =< x, x =< 1), 0.3: (1 =< x, x =< 2)}. n ~ normal(0, 1).")
    cdf = NormalDist().cdf
    found = model.query("n < x", eps=1e-9)
    assert found.lower == pytest.approx(0.7 * cdf(0) + 0.3 * cdf(1), abs=3e-9)
    assert found.upper == pytest.approx(0.7 * cdf(1) + 0.3 * cdf(2), abs=3e-9)
    found = model.query("n < x", given=["n ~= 1.5"], eps=1e-9)
    assert (found.lower, found.upper) == pytest.approx((0, 0.3), abs=3e-9)
