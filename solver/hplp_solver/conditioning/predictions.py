"""Integrates out of a query the variables that no evidence reads, where that has a closed form.

After collapsing, those include the posteriors. Each result has the same probability as its query
under any weight on the variables in `evidence`, but not the same joint law with other queries.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from hplp_solver.budget import Budget
from hplp_solver.conditioning.conjugate import Collapse
from hplp_solver.conditioning.expansion import CONSTANT, Expansion, monomial
from hplp_solver.conditioning.signs import Signs
from hplp_solver.conditioning.spelling import Speller
from hplp_solver.conditioning.summation import Summation
from hplp_solver.conditioning.thresholds import opened
from hplp_solver.distributions import BETA, FLIP, GAMMA, GAUSSIAN, NORMAL
from hplp_solver.distributions.terms import Terms
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Less, Node, Number, Var, postorder
from hplp_solver.normal_form.structure import atoms_of, shared_bits, union

MOST_VARIABLES = 128  # In one comparison or choice.
LEAST_LOG, MOST_LOG = 600, 1e-3  # Beyond these, a chance or its complement would lose digits.

# By the name of a family: (ops, *parameters) -> its mean, for valid parameters.
MEANS: dict[str, Callable[..., Any]] = {
    "gaussian": lambda ops, mean, variance: mean,
    "uniform": lambda ops, lo, hi: (lo + hi) / 2,
    "triangular": lambda ops, lo, mode, hi: (lo + mode + hi) / 3,
    "beta": lambda ops, a, b: 1 / (1 + b / a),
    "exponential": lambda ops, rate: 1 / rate,
    "gamma": lambda ops, shape, scale: shape * scale,
    "inverse_gamma": lambda ops, shape, scale: scale / (shape - 1),
    "weibull": lambda ops, shape, scale: scale * ops.exp(ops.lgamma(1 + 1 / shape)),
    "lognormal": lambda ops, mu, sigma: ops.exp(mu + ops.square(sigma) / 2),
    "laplace": lambda ops, location, scale: location,
    "logistic": lambda ops, location, scale: location,
    "student_t": lambda ops, df, location, scale: location,
    "poisson": lambda ops, mean: mean,
    "binomial": lambda ops, n, p: n * p,
    "geometric": lambda ops, p: 1 / p - 1,
    "negative_binomial": lambda ops, r, p: r * (1 / p - 1),
}


def predicted(speller: Speller, query: Node, evidence: int, budget: Budget) -> Node:
    signs = speller.signs
    if not query.boolean or not signs.mask(query) & signs.continuous & ~evidence:
        return query
    query = _merged_normals(signs, _averaged_chances(signs, query, evidence), evidence)
    query = _merged_shares(signs, query, evidence, budget)
    return query if signs.mask(query) & evidence else _as_evidence(speller, query, budget)


def _averaged_chances(signs: Signs, query: Node, evidence: int) -> Node:
    """A choice's law is linear in its chances, so what they alone read can give way to its mean."""
    graph, ops = signs.graph, Terms(signs.graph)
    variables = [n for n in postorder([query], lambda n: type(n) is not Var) if type(n) is Var]
    shared = evidence | shared_bits(map(signs.mask, variables))
    changes: dict[Node, Node] = {}
    for choice in variables:
        private = signs.mask(choice) & signs.continuous & ~shared
        if (
            not signs.bits[choice] & signs.choices & ~shared
            or not 0 < private.bit_count() <= MOST_VARIABLES
        ):
            continue
        chances = list(choice.args)
        for z in sorted(signs.variables_in(private), key=lambda z: -z.id):
            bounded = all(map(math.isfinite, signs.range(z))) and z.family.name in MEANS
            expand = _expansion(signs, z)
            if bounded and all(expand(x).keys() <= {CONSTANT, monomial(z)} for x in chances):
                mean = MEANS[z.family.name](ops, *map(ops.wrap, z.args))
                chances = graph.substitute(chances, {z: ops.node(mean)})
        if choice.family.kind != "vector" and all(
            signs.defined(x) is graph.true for x in choice.args
        ):
            changes[choice] = graph.rebuild(choice, chances)
    return graph.substitute([query], changes)[0] if changes else query


def _as_evidence(speller: Speller, query: Node, budget: Budget) -> Node:
    """A prediction that is conjugate, such as two more rolls of a die, is a marginal likelihood."""
    graph, signs = speller.graph, speller.signs
    if not signs.mask(query) & signs.dependent or signs.mask(query).bit_count() > MOST_VARIABLES:
        return query
    conditions, terms = Summation(speller, budget, thorough=True)([query], [], [])
    if not terms or graph.conjoin(conditions) is not graph.true:
        return query
    log = graph.add(*Collapse(speller, budget, bounded=False)(terms, [graph.true])[0])
    if signs.mask(log) or log is graph.null or not -LEAST_LOG < signs.range(log)[0] < -MOST_LOG:
        return query
    return graph.variable("a prediction", FLIP, [graph.apply(op.EXP, log)], query)


def _merged_shares(signs: Signs, query: Node, evidence: int, budget: Budget) -> Node:
    """Linear forms in a Dirichlet's entries have the signs of those forms in independent gammas.

    The entries come as a stick that is broken at beta shares, each within what is left.
    """
    graph, free = signs.graph, signs.variables_in(signs.mask(query) & ~evidence & ~signs.dependent)
    laws = {z: [number_of(arg) or 0 for arg in z.args] for z in free if z.family is BETA}
    if not 1 < len(laws) <= MOST_VARIABLES or not all(min(law) > 0 for law in laws.values()):
        return query
    bits, formula = union(signs.bits[z] for z in laws), opened(graph, query, budget)
    reading = [atom for atom in atoms_of([formula]) if signs.mask(atom) & bits]
    atoms = [x for x in reading if type(x) is Less and not signs.mask(x) & ~bits]
    sides = (side for atom in atoms for side in atom.args)
    if len(atoms) < len(reading) or any(signs.defined(x) is not graph.true for x in sides):
        return query
    rests, left = [graph.subtract(*atom.args) for atom in atoms], max(map(sum, laws.values()))
    shapes: dict[tuple[Node, ...], Number] = defaultdict(int)  # By an entry's coefficients.
    for z in sorted(laws, key=lambda z: -sum(laws[z])):
        lines = map(_expansion(signs, z), rests)
        if sum(laws[z]) != left or any(line.keys() - {CONSTANT, monomial(z)} for line in lines):
            return query
        taken, rests = (graph.substitute(rests, {z: graph.const(end)}) for end in (1, 0))
        shapes[tuple(taken)] += laws[z][0]
        left = laws[z][1]
    shapes[tuple(rests)] += left
    shapes.pop((zero := graph.const(0),) * len(atoms), None)
    if any(number_of(x) is None for row in shapes for x in row):
        return query
    name, sizes = "a sum of shares", list(map(graph.const, shapes.values()))
    if len(sizes) == 2:
        parts = [share := graph.variable(name, BETA, sizes, query), graph.linear([(-1, share)], 1)]
    else:
        one = graph.const(1)
        parts = [graph.variable(name, GAMMA, [k, one], (query, i)) for i, k in enumerate(sizes)]
    changes: dict[Node, Node] = {}
    for i, atom in enumerate(atoms):
        total = graph.add(*map(graph.multiply, (row[i] for row in shapes), parts))
        changes[atom] = graph.less(total, zero, atom.strict)
    return graph.substitute([formula], changes)[0]


def _merged_normals(signs: Signs, query: Node, evidence: int) -> Node:
    """Normals that one comparison alone reads, as in a contrast, add up at any variances."""
    atoms = atoms_of([query])
    shared = evidence | shared_bits(map(signs.mask, atoms))
    changes: dict[Node, Node] = {
        atom: new
        for atom in atoms
        if type(atom) is Less and (new := _merged(signs, atom, signs.mask(atom) & ~shared))
    }
    return signs.graph.substitute([query], changes)[0] if changes else query


def _merged(signs: Signs, atom: Less, private: int) -> Node | None:
    graph, ops = signs.graph, Terms(signs.graph)
    if not 1 < private.bit_count() <= MOST_VARIABLES or any(
        signs.defined(side) is not graph.true for side in atom.args
    ):
        return None
    mean = graph.subtract(*atom.args)
    variance, taken = ops.constant(0), 0
    for z in sorted(signs.variables_in(private), key=lambda z: -z.id):
        if z.family not in (NORMAL, GAUSSIAN) or signs.mask(variance.node) & signs.bits[z]:
            continue
        line = _expansion(signs, z)(mean)
        if line.keys() - {CONSTANT} == {monomial(z)} and signs.positive(z.args[1]):
            slope, spread = ops.wrap(line[monomial(z)]), ops.wrap(z.args[1])
            variance += ops.square(slope) * (spread if z.family is GAUSSIAN else ops.square(spread))
            mean = graph.add(
                graph.multiply(slope.node, z.args[0]), line.get(CONSTANT, graph.const(0))
            )
            taken += 1
    # The planner merges those of fixed variance itself, and is best left the switches.
    if taken < 2 or not signs.mask(variance.node) or signs.mask(variance.node) & ~signs.continuous:
        return None
    total = graph.variable("a sum of normals", GAUSSIAN, [mean, variance.node], atom)
    return graph.less(total, graph.const(0), atom.strict) if signs.positive(variance.node) else None


def _expansion(signs: Signs, z: Var) -> Expansion:
    return Expansion(signs, lambda part: bool(signs.mask(part) & signs.bits[z]))
