"""Turns equalities on continuous variables in the evidence into substitutions and densities.

Each such equality has an infinitesimal probability, so an alternative in the evidence counts only
if no other needs fewer of them. The solver tries the fewest first.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction

from hplp_solver import regions
from hplp_solver.budget import Budget
from hplp_solver.conditioning.density import observation
from hplp_solver.conditioning.disintegration import Delta, Disintegration, Disintegrator
from hplp_solver.conditioning.signs import Signs
from hplp_solver.distributions import CATEGORICAL
from hplp_solver.distributions.scalar import POSITIVE, Scalar
from hplp_solver.errors import HplpError, LimitError, UnsupportedError
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Apply, Const, Equal, Node, Pending, Sum, Var, postorder
from hplp_solver.ir.parts import conjuncts
from hplp_solver.ir.problem import Row
from hplp_solver.ir.ranges import enclose
from hplp_solver.numerics.interval import Interval
from hplp_solver.trampoline import Steps, run


class Observations:
    def __init__(
        self, signs: Signs, evidence: Sequence[Row], others: Sequence[Node], budget: Budget
    ) -> None:
        graph = self.graph = signs.graph
        self.signs, self.budget = signs, budget
        self.log_scale = 0.0  # The constant that the weights leave out.
        self.conditions: list[Node] = []
        self.weights: list[Node] = []  # Logarithms; NULL where the weight is 0.
        self.excess: list[Node] = []  # Their sum counts the densities beyond the fewest.
        self.most_excess = 0
        self.open_ended: Row | None = None  # Observes a density, and also a part not yet ground.
        self.others = list(others)
        self._poles: list[tuple[int, Var]] = []  # Infinite densities, with their own excess.
        self._at_poles: list[Node] = []  # Where each of them is observed.
        self._finder = Disintegrator(signs, budget)
        self._replacing: set[Node] = set()
        waiting = list(evidence)
        while waiting:
            waiting = self._round(
                [row._replace(node=part) for row in waiting for part in conjuncts(graph, row.node)]
            )

    def _round(self, rows: list[Row]) -> list[Row]:
        """Takes the observations that fix different variables; returns the others."""
        graph, waiting, alone = self.graph, [], False
        self._finder.survey(row.node for row in rows)
        fixed: dict[Node, list[tuple[Node, Node]]] = {}
        refusal: HplpError | None = None
        units: dict[tuple[Node, Node], list[tuple[Node, bool]]] = defaultdict(list)
        given = {row.node.args[0] for row in rows if _gives_a_value(row.node)}
        for row in {row.node: row for row in rows}.values():
            try:
                found = self._finder.of_evidence(row.node)
            except (UnsupportedError, LimitError) as error:
                refusal = refusal or type(error)(error.problem, row.span, error.hint)
                waiting.append(row)  # The others' values may yet make it linear.
                continue
            deltas = [delta for needed in found.conditions for delta in needed]
            if not given.isdisjoint(postorder((d.slope for d in deltas), _is_arithmetic)):
                waiting.append(row)  # Its slope may be observed to be 0.
                continue
            _check_units(row, found, units)
            ordered = all(map(self._finder.is_ordered, deltas))
            if deltas and any(
                type(node) is Pending
                for node in postorder(
                    [found.conditions.get(frozenset(), graph.true)], lambda n: type(n) is not Var
                )
            ):
                self.open_ended = row
            if not deltas:
                self.conditions.append(found.conditions.get(frozenset(), graph.false))
            elif (
                alone or (fixed and not ordered) or any(delta.variable in fixed for delta in deltas)
            ):
                waiting.append(row)
            else:
                alone = not ordered
                fixed |= self._take(row.node, found)
                if type(row.node) is Equal and type(row.node.args[1]) is Const:
                    fixed.setdefault(row.node.args[0], [(graph.true, row.node.args[1])])
        if not fixed:
            if refusal:
                raise refusal
            return []
        new: dict[Node, Node] = {}
        for nodes in (self.conditions, self.weights, self.excess, self.others, self._at_poles):
            nodes[:] = [run(self._replaced(node, fixed, new)) for node in nodes]
        return [row._replace(node=run(self._replaced(row.node, fixed, new))) for row in waiting]

    def _replaced(
        self, node: Node, fixed: dict[Node, list[tuple[Node, Node]]], new: dict[Node, Node]
    ) -> Steps[Node]:
        if node not in new:
            if node in self._replacing:
                raise UnsupportedError(
                    "the equations of this evidence define their variables by each other",
                    hint="solve each of them for the same variable",
                )
            self._replacing.add(node)
            branches, args = [], []
            for when, value in fixed.get(node, ()):
                branches.append(
                    (
                        (yield self._replaced(when, fixed, new)),
                        (yield self._replaced(value, fixed, new)),
                    )
                )
            for arg in node.args:
                args.append((yield self._replaced(arg, fixed, new)) if arg.args else arg)
            new[node] = self.graph.cases(branches, self.graph.rebuild(node, args))
            self._replacing.remove(node)
        return new[node]

    def _take(self, condition: Node, found: Disintegration) -> dict[Node, list[tuple[Node, Node]]]:
        graph, sets = self.graph, list(found.conditions)
        selectors = needs = (
            list(found.conditions.values()) if found.exclusive else self._counted_once(found)
        )
        oldest = min(delta.variable.id for needed in sets for delta in needed)
        if len(sets) == 1:
            selectors = [graph.true]
        elif not found.exclusive or any(self._finder.newest_in(need) >= oldest for need in needs):
            # An alternative's values decide if it holds, so a fair choice picks the one to try.
            choice = graph.variable(
                "the alternative by which the evidence holds",
                CATEGORICAL,
                [graph.const(Fraction(1, len(sets)))] * len(sets),
                condition,
            )
            self.log_scale += math.log(len(sets))
            selectors = [graph.equal(choice, graph.const(index)) for index in range(len(sets))]
        self.conditions.append(
            graph.disjoin(map(graph.conjoin, zip(selectors, needs, strict=True)))
        )
        fixed: dict[Node, list[tuple[Node, Node]]] = defaultdict(list)
        weights = []
        for selector, needed in zip(selectors, sets, strict=True):
            logs = []
            for variable, value, slope in sorted(needed, key=lambda delta: delta.variable.id):
                fixed[variable].append((selector, value))
                logs.append(graph.apply(observation(graph, variable.family), value, *variable.args))
                for scale in self._doubtful_scales(variable):
                    valid = graph.less(graph.const(0), scale)
                    self.conditions.append(graph.disjoin([graph.negate(selector), valid]))
                if len(sets) == 1 and (size := number_of(slope)):
                    self.log_scale -= math.log(size.numerator) - math.log(size.denominator)
                else:
                    logs.append(graph.scale(-1, graph.apply(op.LOG, slope)))
            weights.append((selector, graph.add(*logs)))
        self.weights += logs if len(sets) == 1 else [graph.cases(weights[:-1], weights[-1][1])]
        fewest = min(map(len, sets))
        self.most_excess += max(map(len, sets)) - fewest
        extra = [
            (selector, graph.const(len(needed) - fewest))
            for selector, needed in zip(selectors, sets, strict=True)
        ]
        self.excess.append(graph.cases(extra, graph.const(0)))
        for selector, needed in zip(selectors, sets, strict=True):
            for delta in filter(_is_pole, needed):
                self._poles.append((len(needed) - fewest, delta.variable))
                self._at_poles.append(selector)
        return fixed

    def _doubtful_scales(self, variable: Var) -> list[Node]:
        """Parameters that may be negative but must not be. There it has no value to observe."""
        if not isinstance(family := variable.family, Scalar):
            return []
        pairs = zip(variable.args, family.domains, strict=True)
        return [arg for arg, own in pairs if own is POSITIVE and not self.signs.nonnegative(arg)]

    def _counted_once(self, found: Disintegration) -> list[Node]:
        """What each alternative needs. A world where several hold belongs to the densest.

        Such worlds matter if two observe the same value, or other evidence observes the rest.
        """
        graph, needs = self.graph, dict(found.conditions)
        taken: Node = graph.false

        def sparseness(needed: frozenset[Delta]) -> tuple[int, float]:
            return len(needed), math.prod(self.signs.range(delta.slope)[0] for delta in needed)

        for needed in sorted(needs, key=sparseness):
            deltas = sorted(needed, key=lambda delta: delta.variable.id)
            holds = graph.conjoin(
                [needs[needed], *(graph.equal(d.variable, d.value) for d in deltas)]
            )
            needs[needed] = graph.conjoin([needs[needed], graph.negate(taken)])
            taken = graph.disjoin([taken, holds])
        return list(needs.values())

    def check_densities(self, excess: int) -> None:
        """Refuses an infinite density, unless no world that counts observes it."""
        graph = self.graph
        for (extra, variable), where in zip(self._poles, self._at_poles, strict=True):
            if extra <= excess and not regions.negligible(
                graph, graph.conjoin([where, *self.conditions]), self.budget
            ):
                raise UnsupportedError(
                    f"the evidence observes {variable.name} where its density can be infinite",
                    variable.span,
                    "observe a small range around that value",
                )


def _gives_a_value(node: Node) -> bool:
    if type(node) is not Equal or number_of(node.args[1]) is None:
        return False
    return type(node.args[0]) is Var and node.args[0].family.kind == "continuous"


def _is_arithmetic(node: Node) -> bool:
    return type(node) in (Sum, Apply)


def _check_units(
    row: Row, found: Disintegration, earlier: dict[tuple[Node, Node], list[tuple[Node, bool]]]
) -> None:
    """A slope weighs one alternative against others, so with two of them the order would decide."""
    deltas, several = set().union(*found.conditions), len(found.conditions) > 1
    for variable, value, slope in deltas:
        if type(slope) is not Const:  # Within one piece, only constant slopes can be ranked.
            earlier[variable, value].append((slope, several))
    for variable, value, slope in deltas:
        if any(slope != own and (several or other) for own, other in earlier[variable, value]):
            raise UnsupportedError(
                f"two pieces of evidence observe the same value of {variable.name} on different "
                "scales, which leaves the weight of their alternatives ambiguous",
                row.span,
                "write the equation in the same way in both",
            )
    for variable, value, slope in deltas:
        earlier[variable, value].append((slope, several))


def _is_pole(delta: Delta) -> bool:
    """Whether the value is a fixed end of the support, at which the density may be infinite."""
    family, args, value = delta.variable.family, delta.variable.args, number_of(delta.value)
    if value is None or not any(type(e) is int and e == value for e in family.support(*args)):
        return False
    moderate = [enclose(arg).clip(1e-30, 1e30) for arg in args]  # Only a shape makes a pole.
    return bool(family.log_density_range(Interval.exact(value), *moderate).hi == math.inf)
