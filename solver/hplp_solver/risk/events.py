"""Reads a goal as a formula over basic events, and finds which of them are independent."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from hplp_solver import refinement
from hplp_solver.budget import Budget
from hplp_solver.conditioning.unfold import Unfolding
from hplp_solver.discrete.model import CONNECTIVES
from hplp_solver.errors import UnsupportedError
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import Const, CredalVar, Node, Not, Var, postorder
from hplp_solver.ir.parts import conjuncts, is_lazy, linked
from hplp_solver.ir.problem import Bounds, Problem, Row, Tolerance
from hplp_solver.ir.ranges import enclose
from hplp_solver.numerics.interval import Interval
from hplp_solver.risk.selections import opened, spelt_out

UNFOLDING_LEVELS = 8  # The last follows calls some hundreds deep.


def is_connective(node: Node) -> bool:
    return type(node) in CONNECTIVES


def atoms_under(roots: Iterable[Node]) -> list[Node]:
    nodes = postorder(roots, is_connective)
    return [node for node in nodes if not is_connective(node) and type(node) is not Const]


def linked_groups(nodes: Sequence[Node], fixed: Iterable[Node] = ()) -> list[list[Node]]:
    """No two groups share a random variable, other than those that are `fixed`."""
    groups = defaultdict(list)
    for node, leader in zip(nodes, linked(nodes, fixed), strict=True):
        groups[leader].append(node)
    return list(groups.values())


def unfolded(graph: Graph, rows: Sequence[Row], budget: Budget) -> list[Node]:
    """With every part that is ground on demand expanded."""
    nodes = [row.node for row in rows]
    for level in range(UNFOLDING_LEVELS):
        if not any(map(is_lazy, postorder(nodes))):
            return nodes
        nodes = Unfolding(graph, level, budget)([row.node for row in rows])
    raise UnsupportedError(
        f"{rows[0].label} depends on unboundedly many events, or on a cycle of definitions",
        rows[0].span,
        "bound the count or the recursion that it depends on",
    )


def rewritten(graph: Graph, root: Node, expand: Callable[[Node], Node], budget: Budget) -> Node:
    """Replaces each atom by `expand(atom)`, until that changes none."""
    while True:
        budget.check()
        images = {atom: expand(atom) for atom in atoms_under([root])}
        if all(atom is image for atom, image in images.items()):
            return root
        [root] = graph.substitute([root], images)


def _unnegated(root: Node) -> set[Node]:
    """The nodes that some path from the root reaches through an even number of negations."""
    seen = {(root, False)}
    stack = list(seen)
    while stack:
        node, negated = stack.pop()
        for arg in node.args if is_connective(node) else ():
            if (step := (arg, negated ^ (type(node) is Not))) not in seen:
                seen.add(step)
                stack.append(step)
    return {node for node, negated in seen if not negated}


class Events:
    """The basic events of the problem's one query: flips, outcomes of choices, and tests.

    Those that the evidence settles are left out. `nodes[i]` is `atoms[i]`, or its negation if
    the goal uses a test only negated. Cut sets ask for `failures`: then a likely flip that is only
    negated is reversed too, and the last value of a choice becomes an event.
    """

    def __init__(self, problem: Problem, budget: Budget, failures: bool = False) -> None:
        self.problem, self.budget = problem, budget
        graph = self.graph = problem.graph
        [goal] = unfolded(graph, problem.queries, budget)
        observed = [
            *dict.fromkeys(x for row in problem.evidence for x in conjuncts(graph, row.node))
        ]
        settled = dict.fromkeys(observed, graph.true)
        settled |= {node.args[0]: graph.false for node in observed if type(node) is Not}
        self.formula = rewritten(
            graph, goal, lambda atom: settled.get(atom) or opened(graph, atom, budget), budget
        )
        positive = _unnegated(self.formula)
        gates = postorder([self.formula], is_connective) if failures else []
        if images := spelt_out(graph, gates, positive):
            [self.formula] = graph.substitute([self.formula], images)
            positive = _unnegated(self.formula)
        self.atoms = atoms_under([self.formula])

        def reverses(atom: Node) -> bool:
            return type(atom) is not Var or (failures and enclose(atom.args[0]).lo > 0.5)

        self.nodes = [
            a if a in positive or not reverses(a) else graph.negate(a) for a in self.atoms
        ]
        given = [*observed, *(row.node for row in problem.log_weights)]
        leaders = linked([*self.atoms, *given])
        self.groups = leaders[: len(self.atoms)]  # Events of two groups are independent.
        self._observed = set(leaders[len(self.atoms) :])
        self.credal = any(type(leader) is CredalVar for leader in leaders[:1])

    @cached_property
    def sizes(self) -> Counter[Node]:
        """How many events each group has."""
        return Counter(self.groups)

    @property
    def independent(self) -> bool:
        return len(self.sizes) == len(self.nodes) and not self.credal

    def probabilities(
        self, conditions: Sequence[Node], tolerance: Tolerance, given: Sequence[Node] = ()
    ) -> Iterator[list[Bounds]]:
        """Ever tighter bounds on each condition, given the evidence and `given`."""
        problem, goal = self.problem, self.problem.queries[0]
        rows = tuple(goal._replace(node=node) for node in conditions)
        evidence = (*problem.evidence, *(goal._replace(node=node) for node in given))
        part = replace(problem, queries=rows, evidence=evidence)
        return refinement.refine(part, tolerance, self.budget)

    def marginals(self, tolerance: Tolerance) -> Iterator[Interval]:
        """Ever tighter arrays, with a row for each event: P(it fails to occur), P(it occurs)."""
        ends = np.empty((2, len(self.nodes), 2))
        asked = []
        for i, (atom, group) in enumerate(zip(self.atoms, self.groups, strict=True)):
            plain = type(atom) is Var and group not in self._observed
            if plain and (sides := _fixed_sides(atom.args[0])):
                for side, mass in enumerate(sides[:: 1 if self.nodes[i] is atom else -1]):
                    ends[:, i, side] = mass.lo, mass.hi
            else:
                asked.append(i)
        if not asked and not self._observed:
            yield Interval(*ends)
            return
        # With no event to ask about, the solver still shows that the evidence is possible.
        nodes = [node for i in asked for node in (self.graph.negate(self.nodes[i]), self.nodes[i])]
        for *rows, possible in self.probabilities([*nodes, self.graph.true], tolerance):
            if possible.lower > 0:
                ends = ends.copy()
                ends[:, asked] = np.array([row[:2] for row in rows]).T.reshape(2, -1, 2)
                yield Interval(*ends)


def _fixed_sides(probability: Node) -> tuple[Interval, Interval] | None:
    """The masses of false and true, for a flip whose probability is surely a valid constant."""
    if (number := number_of(probability)) is not None:
        return Interval.exact(1 - number), Interval.exact(number)
    if any(type(node) in (Var, CredalVar) for node in postorder([probability])):
        return None
    mass = enclose(probability)
    return (1 - mass, mass) if mass.lo > 0 and mass.hi < 1 else None
