"""Problems that the discrete engine takes as they are, with no preparation and no planner.

Independent thresholds, such as `life(P) < 8760`, become flips for it. The planner would find each
tail by itself, whereas here a family's tails are one array operation.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from fractions import Fraction

import numpy as np

from hplp_solver import discrete
from hplp_solver.budget import Budget, Stopped
from hplp_solver.discrete.model import CONNECTIVES, constant_range, is_propositional
from hplp_solver.distributions import FAMILIES, FLIP
from hplp_solver.distributions.family import Family
from hplp_solver.errors import EvidenceError
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Less, Node, Var, postorder
from hplp_solver.ir.problem import Bounds, Problem, Tolerance
from hplp_solver.numerics.interval import Interval, outward, quiet

LEAST_TAIL = 1e-100  # The planner follows smaller ones, and their products, in logarithms.
THRESHOLD_WORK = 30

# Bounds on the chance that an atom has this truth value: the rarer, which keeps its digits.
Chance = tuple[bool, Fraction, Fraction]


def exactly(
    graph: Graph, queries: list[Node], evidence: Node, tolerance: Tolerance, budget: Budget
) -> Iterator[list[Bounds]]:
    rows: list[Bounds] = []
    for rows in discrete.refine(graph, queries, evidence, tolerance, budget):
        yield rows
    if not all(map(tolerance.met, rows)):
        raise Stopped("precision")


def located(error: EvidenceError, problem: Problem) -> EvidenceError:
    span = next((row.span for row in problem.evidence if row.span), None)
    return EvidenceError(error.problem, error.span or span, error.hint)


def refine(problem: Problem, tolerance: Tolerance, budget: Budget) -> Iterator[list[Bounds]]:
    events = problem.query_nodes(), problem.condition()
    try:
        yield from exactly(problem.graph, *events, tolerance, budget)
    except EvidenceError as error:
        raise located(error, problem) from None


def over_flips(problem: Problem, budget: Budget) -> Problem | None:
    """The problem as a propositional one, if it is that but for its thresholds."""
    nodes = postorder(problem.roots(), lambda node: type(node) in CONNECTIVES)
    atoms = [node for node in nodes if type(node) is Less]
    others = (node for node in nodes if type(node) is not Less and type(node) not in CONNECTIVES)
    if problem.log_weights or not is_propositional(others):
        return None
    if (families := _by_family(atoms)) is None:
        return None
    chances: dict[Node, Chance] = {}
    for family, members in families.items():
        budget.check(THRESHOLD_WORK * len(members))
        if (tails := _smaller_tails(family, list(members.values()))) is None:
            return None
        for atom, (under, lower, upper) in zip(members, tails, strict=True):
            chances[atom] = under == (type(atom.args[0]) is Var), Fraction(lower), Fraction(upper)
    return with_flips(problem, chances) if chances else problem


def with_flips(problem: Problem, chances: Mapping[Node, Chance]) -> Problem:
    """A flip in the place of each of some independent atoms."""
    graph, flips = problem.graph, {}
    for atom, (truth, lower, upper) in chances.items():
        flip = graph.variable("an event", FLIP, [graph.enclosed((atom, truth), lower, upper)], atom)
        flips[atom] = flip if truth else graph.negate(flip)
    return problem.rewritten(graph.substitute(problem.roots(), flips))


def _by_family(atoms: list[Less]) -> dict[Family, dict[Node, list[tuple[float, float]]]] | None:
    """For each comparison, bounds on its limit and parameters. Each must have its own variable."""
    families: dict[Family, dict[Node, list[tuple[float, float]]]] = defaultdict(dict)
    seen: set[Node] = set()
    for atom in atoms:
        variable, limit = atom.args if type(atom.args[0]) is Var else atom.args[::-1]
        if type(variable) is not Var or variable in seen:
            return None
        family, ranges = variable.family, map(constant_range, (limit, *variable.args))
        ends = [(Interval.of(r[0]).lo, Interval.of(r[1]).hi) for r in ranges if r]
        built_in = family.kind == "continuous" and FAMILIES.get(family.name) is family
        if not built_in or len(ends) <= len(variable.args):
            return None
        seen.add(variable)
        families[family][atom] = ends
    return families


@quiet
def _smaller_tails(
    family: Family, rows: list[list[tuple[float, float]]]
) -> list[tuple[bool, float, float]] | None:
    """Whether it is the lower tail, and its bounds."""
    limit, *parameters = (Interval(*ends) for ends in np.array(rows).transpose(1, 2, 0))
    for value, strict, _ in family.requirements(outward, *parameters):
        if not np.all(value.lo > 0 if strict else value.lo >= 0):
            return None
    below, above = family.cdf(limit, *parameters), family.sf(limit, *parameters)
    tails = Interval.where(under := below.hi <= above.hi, below, above)
    if not np.all((tails.lo > LEAST_TAIL) | (tails.hi == 0)):
        return None
    return list(zip(under.tolist(), tails.lo.tolist(), tails.hi.tolist(), strict=True))
