"""Sorts a large formula's atoms into independent groups, and bounds each group's joint law.

Atoms that share variables form a group. Those in it that differ only in variables of their own are
exchangeable and form a class, so the joint law is a small table over the classes' counts.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import reduce
from itertools import product

import numpy as np

from hplp_solver import discrete
from hplp_solver.budget import Budget
from hplp_solver.conditioning.signs import Signs
from hplp_solver.discrete.model import CONNECTIVES
from hplp_solver.distributions import FLIP
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Const, Equal, Node, Var, postorder
from hplp_solver.ir.parts import linked
from hplp_solver.ir.problem import Bounds, Problem
from hplp_solver.numerics.interval import Interval

LEAST_ATOMS = 12
MOST_ENTRIES = 600  # In one group's table.
ATOM_WORK = 20


def anonymous(graph: Graph, root: Node, shared: Collection[Node] = ()) -> Node:
    """Numbers the variables in place of their names, so that like formulas become one."""
    new: dict[Node, Node] = {node: node for node in shared}
    for index, node in enumerate(postorder([root], lambda n: n not in shared)):
        if node not in shared:
            args = [new[arg] for arg in node.args]
            if type(node) is Var:
                new[node] = graph.variable("a part", node.family, args, index)
            else:
                new[node] = graph.rebuild(node, args)
    return new[root]


def _variables(root: Node) -> set[Node]:
    return {node for node in postorder([root]) if type(node) is Var}


class Group:
    def __init__(self, graph: Graph, atoms: Sequence[Node], budget: Budget) -> None:
        self.graph, self.budget = graph, budget
        users = Counter(variable for atom in atoms for variable in _variables(atom))
        self.shared = {variable for variable, count in users.items() if count > 1}
        classes = defaultdict(list)
        for atom in atoms:
            budget.check(ATOM_WORK)
            classes[anonymous(graph, atom, self.shared)].append(atom)
        self.classes = list(classes.values())
        self.shape = [len(atoms) + 1 for atoms in self.classes]

    def outcomes(self) -> list[Node]:
        """For each entry of the table, an event as likely as one outcome with those counts."""
        return list(map(self._outcome, product(*map(range, self.shape))))

    def _outcome(self, counts: Sequence[int]) -> Node:
        graph, literals, factors = self.graph, [], []
        for atoms, count in zip(self.classes, counts, strict=True):
            self.budget.check(ATOM_WORK * len(atoms))
            first = atoms[0]
            if type(first) is Var and first.family is FLIP and self._is_tied(first):
                for chance, power in (
                    (first.args[0], count),
                    (graph.linear([(-1, first.args[0])], 1), len(atoms) - count),
                ):
                    factors += [graph.apply(op.POW, chance, graph.const(power))] if power else []
            else:
                literals += [*atoms[:count], *map(graph.negate, atoms[count:])]
        if factors:  # One flip stands for many, which spares the planner an axis for each.
            literals.append(graph.variable("all", FLIP, [reduce(graph.multiply, factors)]))
        return anonymous(graph, graph.conjoin(literals))

    def _is_tied(self, flip: Var) -> bool:
        """Whether nothing reads it, and its chance is always a number, set by shared variables."""
        return (
            flip not in self.shared
            and _variables(flip.args[0]) <= self.shared
            and Signs(self.graph).defined(flip.args[0]) is self.graph.true
        )

    def table(self, entries: Sequence[Bounds]) -> Interval:
        """From bounds on `outcomes`. One near 1 is better known as what the others leave."""
        table = Interval(*np.array([entry[:2] for entry in entries]).T.copy())
        rows = ([math.comb(size - 1, k) for k in range(size)] for size in self.shape)
        parts = [table[i] * Interval.exact(math.prod(r)) for i, r in enumerate(product(*rows))]
        for index, others in (0, parts[1:]), (-1, parts[:-1]):
            entry = table[index].meet(1 - sum(others, Interval.exact(0)))
            table.lo[index], table.hi[index] = entry.lo, entry.hi
        return table.map(lambda end: end.reshape(self.shape))


def _may_observe_a_density(atoms: Sequence[Node]) -> bool:
    equalities = [node for node in postorder(atoms) if type(node) is Equal]
    compared = postorder(equalities, lambda node: type(node) is not Var)
    return any(
        type(node) is Var and node.family.kind in ("continuous", "vector") for node in compared
    )


def groups_of(problem: Problem, budget: Budget) -> list[Group] | None:
    """None unless there are many atoms, in several groups, each with a small table."""
    roots = problem.roots()
    if problem.log_weights or discrete.is_propositional(roots):
        return None
    nodes = postorder(roots, lambda node: type(node) in CONNECTIVES)
    atoms = [node for node in nodes if type(node) not in CONNECTIVES and type(node) is not Const]
    if len(atoms) < LEAST_ATOMS:
        return None
    members = defaultdict(list)
    for atom, leader in zip(atoms, linked(atoms), strict=True):
        members[leader].append(atom)
    sizes = list(map(len, members.values()))
    if len(sizes) < 2 or max(sizes) >= MOST_ENTRIES or _may_observe_a_density(atoms):
        return None
    groups = [Group(problem.graph, group, budget) for group in members.values()]
    return groups if all(math.prod(group.shape) <= MOST_ENTRIES for group in groups) else None
