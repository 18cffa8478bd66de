"""Models too large to enumerate, against closed forms and dynamic programming in fractions."""

import itertools
import math
import random
import subprocess
import sys
from collections import Counter
from fractions import Fraction

import psutil
import pytest
from propositional_oracle import choice, flip

from hplp_solver.budget import Budget, Stopped
from hplp_solver.discrete import inference, is_propositional, refine, worker
from hplp_solver.distributions import FAMILIES
from hplp_solver.errors import EvidenceError
from hplp_solver.ir import operators
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.problem import Tolerance

HALF = Fraction(1, 2)


def answer(graph, queries, evidence=None):
    given = evidence or graph.true
    return list(refine(graph, queries, given, Tolerance(relative=1e-9), Budget()))[-1]


def assert_tight(bounds, truth):
    assert bounds.lower <= truth <= bounds.upper <= bounds.lower * (1 + 2e-9)


def hidden_markov_model(graph, steps, states, rng):
    """Each step's state atoms, the evidence, and the smoothed chances of state 0."""
    shares = [[rng.randint(1, 9) for _ in range(states)] for _ in range(states)]
    moves = [[Fraction(share, sum(row)) for share in row] for row in shares]
    alarms = [Fraction(rng.randint(1, 9), 10**12) for _ in range(states)]
    span = range(states)
    layers, seen = [choice(graph, "start", moves[0])], []
    for t in range(steps):
        now = layers[-1]
        seen.append(
            graph.disjoin(graph.conjoin([now[i], flip(graph, (t, i), alarms[i])]) for i in span)
        )
        draws = [choice(graph, ("move", t, i), moves[i]) for i in span]
        layers.append(
            [graph.disjoin(graph.conjoin([now[i], draws[i][j]]) for i in span) for j in span]
        )
    forward, backward = [moves[0]], [[1] * states]
    for _ in range(steps):
        forward.append([sum(forward[-1][i] * alarms[i] * moves[i][j] for i in span) for j in span])
        backward.append(
            [sum(alarms[i] * moves[i][j] * backward[-1][j] for j in span) for i in span]
        )
    truths = [
        f[0] * b[0] / sum(f[i] * b[i] for i in span)
        for f, b in zip(forward, reversed(backward), strict=True)
    ]
    return layers, graph.conjoin(seen), truths


@pytest.mark.parametrize(("other", "states"), [("bdd", 12), ("elimination", 2)])
def test_every_marginal_of_a_chain_with_evidence_below_the_smallest_float(other, states, without):
    without(other, "relaxation")
    graph = Graph()
    layers, evidence, truths = hidden_markov_model(graph, 32, states, random.Random(1))
    results = answer(graph, [layer[0] for layer in layers], evidence)
    for bounds, truth in zip(results, truths, strict=True):
        assert_tight(bounds, truth)


@pytest.mark.parametrize("other", ["elimination", "bdd"])
@pytest.mark.parametrize("signs", [6, 40])  # Within a long double's range, and past it.
def test_a_hypothesis_that_falls_below_the_smallest_float_can_recover(other, signs, without):
    without(other, "modules", "relaxation")
    graph = Graph()
    cause = flip(graph, "cause", Fraction(1, 3))
    sides = [cause, graph.negate(cause)]
    rare = Fraction(1, 10**200)
    seen = [graph.disjoin([sides[i < signs], flip(graph, i, rare)]) for i in range(2 * signs)]
    [bounds] = answer(graph, [cause], graph.conjoin(seen))
    assert_tight(bounds, Fraction(1, 3))


def test_tiny_answers_and_the_complements_of_near_certainties():
    graph = Graph()
    tiny = flip(graph, "tiny", Fraction(1, 10**400))
    nearly = flip(graph, "nearly", 1 - Fraction(1, 10**100))
    first, second, third = answer(graph, [tiny, graph.negate(nearly), nearly])
    assert first[:2] == (0, 5e-324)
    assert_tight(second, Fraction(1, 10**100))
    assert third.lower < third.upper == 1


def test_enclosed_and_irrational_parameters():
    graph = Graph()
    vague = flip(graph, "vague", graph.enclosed("inner", Fraction(1, 5), Fraction(3, 10)))
    root = flip(graph, "root", graph.apply(operators.SQRT, graph.const(HALF)))
    other = flip(graph, "other", HALF)
    mixed = graph.disjoin([graph.conjoin([vague, other]), graph.conjoin([root, other])])
    assert is_propositional([mixed])
    alone, irrational, together = answer(graph, [vague, root, mixed])
    assert 0.199 < alone.lower <= Fraction(1, 5) and Fraction(3, 10) <= alone.upper < 0.301
    assert Fraction(irrational.lower) ** 2 < HALF < Fraction(irrational.upper) ** 2
    low, high = ((1 - (1 - p) * (1 - math.sqrt(0.5))) / 2 for p in (0.2, 0.3))
    assert 0.3 < together.lower <= low and high <= together.upper < 0.5


def test_what_is_not_propositional():
    graph = Graph()
    bias = graph.variable("bias", FAMILIES["uniform"], [graph.const(0), graph.const(1)])
    for node in (
        flip(graph, "random", bias),
        flip(graph, "invalid", Fraction(3, 2)),
        choice(graph, "short", [HALF, Fraction(1, 4), Fraction(1, 8)])[0],
        graph.less(bias, graph.const(HALF)),
        graph.equal(bias, graph.const(0)),
        graph.const(3),
    ):
        assert not is_propositional([node])


def test_impossible_evidence_that_no_query_depends_on():
    graph = Graph()
    a, b, c = (flip(graph, name, HALF) for name in "abc")
    clauses = itertools.product([a, graph.negate(a)], [b, graph.negate(b)])
    with pytest.raises(EvidenceError):
        answer(graph, [c], graph.conjoin(map(graph.disjoin, clauses)))


@pytest.mark.parametrize("other", ["bdd", "elimination"])
def test_a_long_chain_without_two_failures_in_a_row(other, without):
    without(other, "relaxation")
    graph = Graph()
    count = 3000
    parts = [flip(graph, i, HALF) for i in range(count)]
    formula = graph.true
    for pair in itertools.pairwise(parts):
        formula = graph.conjoin([formula, graph.disjoin(pair)])
    fibonacci = [1, 2]
    while len(fibonacci) <= count:
        fibonacci.append(sum(fibonacci[-2:]))
    [bounds] = answer(graph, [formula])
    assert_tight(bounds, Fraction(fibonacci[count], 2**count))


def test_a_choice_among_many_values(without):
    graph = Graph()
    left, right = (choice(graph, name, [Fraction(1, 40)] * 40) for name in "lr")
    same = graph.disjoin(map(graph.conjoin, zip(left, right, strict=True)))
    for other in ("elimination", "bdd"):
        without(other, "modules", "relaxation")
        assert_tight(answer(graph, [same], graph.disjoin(left[:7]))[0], Fraction(1, 40))


@pytest.mark.parametrize("seed", range(12))
def test_tables_of_many_values_with_certain_and_impossible_rows(seed, without):
    without("bdd", "relaxation")
    graph, rng = Graph(), random.Random(seed)
    variables, tables = [], []
    for i in range(6):
        size, parents = rng.randint(2, 3), rng.sample(range(i), min(i, rng.randint(1, 2)))
        rules, table = [[] for _ in range(size)], {}
        for row in itertools.product(*(range(len(variables[p])) for p in parents)):
            shares = [rng.choice([0, 0, 1, 5]) for _ in range(size)]
            shares[rng.randrange(size)] += 1
            table[row] = [Fraction(share, sum(shares)) for share in shares]
            body = graph.conjoin(variables[p][v] for p, v in zip(parents, row, strict=True))
            for terms, atom in zip(rules, choice(graph, (i, row), table[row]), strict=True):
                terms.append(graph.conjoin([body, atom]))
        variables.append(list(map(graph.disjoin, rules)))
        tables.append((parents, table))
    joint = {
        world: math.prod(
            t[tuple(world[p] for p in ps)][v] for (ps, t), v in zip(tables, world, strict=True)
        )
        for world in itertools.product(*(range(len(atoms)) for atoms in variables))
    }
    seen = max(joint, key=joint.get)[4]
    given = {world: mass for world, mass in joint.items() if world[4] == seen}
    queries = [atoms[0] for atoms in variables]
    for i, bounds in enumerate(answer(graph, queries, variables[4][seen])):
        assert_tight(bounds, sum(m for w, m in given.items() if w[i] == 0) / sum(given.values()))


def test_queries_that_are_easy_alone_and_hard_together(without):
    without("relaxation")
    graph, rng = Graph(), random.Random(0)
    p = Fraction(1, 10)
    parts = [flip(graph, i, p) for i in range(80)]
    queries = []
    for _ in range(6):
        rng.shuffle(parts)
        queries.append(graph.disjoin(map(graph.conjoin, zip(parts[:40], parts[40:], strict=True))))
    for bounds in answer(graph, queries):
        assert_tight(bounds, 1 - (1 - p * p) ** 40)


def reachable_in_a_clique(graph, size, p):
    """That node 0 is joined to the last, and the chance of it by counting connected graphs."""

    def edge(i, j):
        return flip(graph, (min(i, j), max(i, j)), p)

    equations = [
        graph.disjoin(graph.conjoin([edge(i, j), graph.hole(j)]) for j in range(size) if j != i)
        for i in range(size - 1)
    ]
    connected = Counter()

    def component(k, n):
        return math.comb(n - 1, k - 1) * connected[k] * (1 - p) ** (k * (n - k))

    for n in range(1, size + 1):
        connected[n] = 1 - sum(component(k, n) for k in range(1, n))
    truth = sum(component(k, size) * (k - 1) / (size - 1) for k in range(1, size + 1))
    return graph.fixpoint([*equations, graph.true])[0], truth


def test_a_cyclic_graph_exactly():
    graph = Graph()
    query, truth = reachable_in_a_clique(graph, 7, Fraction(3, 10))
    assert_tight(answer(graph, [query])[0], truth)


def test_a_graph_too_dense_for_the_memory_still_gets_useful_bounds(monkeypatch):
    monkeypatch.setattr(inference, "most_nodes", lambda _: 4800)
    graph = Graph()
    query, truth = reachable_in_a_clique(graph, 12, Fraction(1, 2))
    last = (0, 1)
    with pytest.raises(Stopped, match="memory"):
        for [bounds] in refine(graph, [query], graph.true, Tolerance(), Budget()):
            assert last[0] <= bounds.lower <= truth <= bounds.upper <= last[1]
            last = bounds
    assert last.lower > 0.9 and last.upper < 1


def test_slow_operations_change_neither_the_bounds_nor_the_work(without, monkeypatch):
    def run():
        graph, budget = Graph(), Budget()
        query, _ = reachable_in_a_clique(graph, 9, HALF)
        return list(refine(graph, [query], graph.true, Tolerance(1e-9), budget)), budget.work

    without("elimination")
    usual = run()
    monkeypatch.setattr(worker, "SECONDS_PER_ENTRY", -1)
    monkeypatch.setattr(worker, "LARGEST_CACHE", 1 << 20)
    assert run() == usual


def test_a_deadline_stops_the_work_and_leaves_no_process():
    graph = Graph()
    query, _ = reachable_in_a_clique(graph, 30, HALF)
    before = set(psutil.Process().children())
    with pytest.raises(Stopped, match="timeout"):
        list(refine(graph, [query], graph.true, Tolerance(), Budget(seconds=0.6)))
    assert set(psutil.Process().children()) <= before


def test_a_tiny_question_loads_no_heavy_library():
    script = """
import sys
from fractions import Fraction
from hplp_solver.budget import Budget
from hplp_solver.discrete import refine
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.problem import Tolerance

class Flip:
    kind = "boolean"

g = Graph()
a, b, c = (g.variable(name, Flip, [g.const(Fraction(1, 2))]) for name in "abc")
two = g.disjoin([g.conjoin([a, b]), g.conjoin([b, c]), g.conjoin([a, c])])
print(list(refine(g, [two], a, Tolerance(), Budget()))[-1][0][:2])
print({"oxidd", "scipy"} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["(0.75, 0.75)", "set()"], done.stderr
