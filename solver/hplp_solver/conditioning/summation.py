"""Sums variables that occur only in the evidence into the log weight.

An observed coin becomes a log probability, a censored value a log tail, and the unseen component
of a mixture a log of a sum. The evidence is split into small groups that share no such variable,
and each group is expanded by cases.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import groupby, pairwise
from typing import NamedTuple

from hplp_solver.budget import Budget
from hplp_solver.conditioning.density import at_most, greatest, observation
from hplp_solver.conditioning.functions import LOG_SUM
from hplp_solver.conditioning.spelling import Speller
from hplp_solver.conditioning.tails import log_mass
from hplp_solver.conditioning.thresholds import opened
from hplp_solver.distributions.family import Family
from hplp_solver.distributions.terms import factored_total
from hplp_solver.ir import operators as op
from hplp_solver.ir.nodes import (
    Const,
    Equal,
    Less,
    Loop,
    Node,
    Not,
    Number,
    Pending,
    Select,
    Var,
    postorder,
)
from hplp_solver.ir.parts import conjuncts, difference_of, options, support_of
from hplp_solver.normal_form.forms import ratio
from hplp_solver.normal_form.structure import components, union

MOST_MENTIONS = 4  # A variable in more pieces of evidence than this is a parameter of the model.
MOST_VARIABLES = 32  # In one group.
FEW_VARIABLES = 6  # The extremes of more are left to the planner's decision diagrams.
MOST_CASES = 200  # That one group is expanded into.
REPEATED = 4  # With fewer tails on a parameter, the planner's closed forms are the better way.
REPEATED_SUMS = 12  # Likewise for mixtures.


class GuardedLog(NamedTuple):
    """exp(log) where `condition` holds, and 0 elsewhere."""

    condition: Node
    log: Node


class _GiveUp(Exception):  # noqa: N818 - a signal to leave a group as it is
    pass


def _mentioned(masks: Iterable[int], times: int) -> int:
    """The bits that at least this many masks have."""
    reached = [-1, *[0] * times]
    for mask in masks:
        for count in range(times, 0, -1):
            reached[count] |= reached[count - 1] & mask
    return reached[times]


class Summation:
    """Unless `thorough`, it leaves what the planner does better: constants, and what is rare."""

    def __init__(self, speller: Speller, budget: Budget, thorough: bool) -> None:
        self.speller, self.signs, self.graph = speller, speller.signs, speller.graph
        self.budget, self.thorough = budget, thorough
        self.zero = self.graph.const(0)
        self._cases = 0  # Of the group at hand.
        self._repeated = False  # Whether it is one of many on the same parameters.
        self._common = 0  # Such parameters.

    def __call__(
        self, conditions: Sequence[Node], terms: Sequence[Node], kept: Sequence[Node]
    ) -> tuple[list[Node], list[Node]]:
        """Other conditions and log terms, under which the nodes in `kept` have the same law."""
        graph, mask = self.graph, self.signs.mask
        pieces = [*conjuncts(graph, graph.conjoin(conditions)), *terms]
        if not (private := self._private(pieces, kept)):
            return list(conditions), list(terms)
        found: list[Node] = []
        for group in components(pieces, lambda piece: mask(piece) & private):
            self.budget.check()
            found += self._group(group, union(map(mask, group)), private)
        return [n for n in found if n.boolean], [n for n in found if not n.boolean]

    def _private(self, pieces: Sequence[Node], kept: Sequence[Node]) -> int:
        """The variables that may be summed out."""
        signs = self.signs
        masks = list(map(signs.mask, pieces))
        if not union(masks) & signs.continuous:
            return 0
        blocked = union(map(signs.mask, kept)) | _mentioned(masks, MOST_MENTIONS + 1)
        unknown: set[Node] = set()
        random = 0  # The variables whose parameters vary continuously.
        for node in postorder(pieces):
            if type(node) in (Pending, Loop) or not unknown.isdisjoint(node.args):
                unknown.add(node)
                blocked |= signs.mask(node)
            elif type(node) is Var:
                parents = union(map(signs.mask, node.args))
                blocked |= parents if node.family.kind != "vector" else signs.mask(node)
                random |= signs.bits[node] if parents & signs.continuous else 0
        weighted = union(m for m, piece in zip(masks, pieces, strict=True) if not piece.boolean)
        blocked |= weighted & ~signs.choices
        if not self.thorough:
            common = _mentioned(masks, REPEATED) & signs.continuous
            repeated = union(mask for mask in masks if mask & common)
            self._common = _mentioned(masks, REPEATED_SUMS)
            blocked |= (signs.choices & ~random & ~weighted) | (~signs.choices & ~repeated)
        return union(masks) & ~blocked

    def _group(self, pieces: list[Node], variables: int, private: int) -> list[Node]:
        graph, signs = self.graph, self.signs
        shared = variables & ~private & signs.continuous
        if not shared or not 0 < (variables & private).bit_count() <= MOST_VARIABLES:
            return pieces
        condition = graph.conjoin(piece for piece in pieces if piece.boolean)
        if self.thorough or (variables & private).bit_count() <= FEW_VARIABLES:
            condition = opened(graph, condition, self.budget)
        log = graph.add(*(piece for piece in pieces if not piece.boolean))
        self._cases, self._repeated = 0, not shared & ~self._common
        try:
            factor = self._summed(GuardedLog(condition, log), private)
        except _GiveUp:
            return pieces
        useful = signs.mask(factor.log) & signs.continuous or factor.log is self.zero
        return [node for node in factor if node is not self.zero] if useful else pieces

    def _summed(self, factor: GuardedLog, private: int) -> GuardedLog:
        graph, signs = self.graph, self.signs
        if factor.condition is graph.false or factor.log is graph.null:
            return GuardedLog(graph.false, self.zero)
        if not (private := private & union(map(signs.mask, factor))):
            return factor
        self._cases += 1
        if self._cases > MOST_CASES:
            raise _GiveUp
        if cases := self._shared_cases(factor.condition, private):
            return self._either([(when, self._given(factor, own, private)) for when, own in cases])
        variable = max(signs.variables_in(private & signs.choices or private), key=lambda v: v.id)
        rest = private & ~signs.bits[variable]
        if signs.bits[variable] & signs.choices:
            parts = self._over_values(factor, variable, private)
        elif (found := self._over_intervals(factor, variable, private)) is None:
            return self._summed(factor, rest)
        else:
            parts = found
        total = self._total(parts)
        defined = graph.conjoin(map(signs.defined, variable.args))
        if defined is graph.true:
            return total
        absent: dict[Node, Node] = {variable: graph.false if variable.boolean else graph.null}
        otherwise = self._given(factor, absent, private)
        return self._either([(defined, total), (graph.negate(defined), otherwise)])

    def _changed(self, factor: GuardedLog, change: Mapping[Node, Node], private: int) -> GuardedLog:
        graph, mask, new = self.graph, self.signs.mask, dict(change)

        def opened(node: Node) -> bool:
            return bool(mask(node) & private) and type(node) is not Var and node not in change

        for node in postorder(factor, opened):
            if opened(node):
                new[node] = graph.rebuild(node, [new.get(arg, arg) for arg in node.args])
        return GuardedLog(*(new.get(node, node) for node in factor))

    def _given(self, factor: GuardedLog, change: Mapping[Node, Node], private: int) -> GuardedLog:
        return self._summed(self._changed(factor, change, private), private)

    def _shared_cases(self, condition: Node, private: int) -> list[tuple[Node, dict[Node, Node]]]:
        """Cases that settle a part of the condition in which no private variable occurs."""
        graph, mask = self.graph, self.signs.mask
        inner = postorder([condition], lambda n: bool(mask(n) & private) and type(n) is not Var)
        for node in reversed(inner):
            if not mask(node) & private or type(node) is Var:
                continue
            if type(node) is Select and not mask(node.args[0]) & private:
                return [(when, {node: value}) for when, value in options(graph, node)]
            for arg in node.args:
                if arg.boolean and type(arg) is not Const and not mask(arg) & private:
                    test = arg.args[0] if type(arg) is Not else arg
                    return [self._assuming(test, holds) for holds in (True, False)]
        return []

    def _assuming(self, test: Node, holds: bool) -> tuple[Node, dict[Node, Node]]:
        """The condition that `test` has this value, and the nodes that it settles."""
        graph, opposite = self.graph, self.graph.negate(test)
        settled: dict[Node, Node] = {test: graph.const(holds), opposite: graph.const(not holds)}
        if type(test) is Less and all(self.signs.defined(x) is graph.true for x in test.args):
            left, right = test.args
            settled[graph.less(right, left, not test.strict)] = settled[opposite]
        return test if holds else opposite, settled

    def _either(self, parts: list[tuple[Node, GuardedLog]]) -> GuardedLog:
        """For conditions that exclude each other."""
        graph = self.graph
        logs = [(when, part.log) for when, part in parts if part.condition is not graph.false]
        holds = [graph.conjoin([when, part.condition]) for when, part in parts]
        if len({part.condition for _, part in parts}) == 1:
            holds = [parts[0][1].condition]
        return GuardedLog(
            graph.disjoin(holds), graph.cases(logs[:-1], logs[-1][1] if logs else self.zero)
        )

    def _total(self, parts: list[tuple[GuardedLog, GuardedLog]]) -> GuardedLog:
        """The sum of the products of each pair."""
        graph = self.graph
        products = [
            GuardedLog(graph.conjoin([a.condition, b.condition]), graph.add(a.log, b.log))
            for a, b in parts
        ]
        products = [
            p for p in products if p.condition is not graph.false and p.log is not graph.null
        ]
        if len(products) <= 1:
            return products[0] if products else GuardedLog(graph.false, self.zero)
        if not (self.thorough or self._repeated):
            raise _GiveUp
        total = GuardedLog(graph.false, self.zero)
        for condition, log in products:
            most, log = greatest(log), self.speller(log)
            holds = graph.conjoin([condition, self.signs.defined(log)])
            if not self.thorough and math.isfinite(most) and not math.isfinite(greatest(log)):
                log = at_most(graph, log, most)  # Spelled out, a density has lost its bound.
            both = self._log_sum(total.log, log)
            log = graph.cases([(total.condition, graph.cases([(holds, both)], total.log))], log)
            total = GuardedLog(graph.disjoin([total.condition, holds]), log)
        return total

    def _log_sum(self, a: Node, b: Node) -> Node:
        graph = self.graph
        if self.thorough:  # In ordinary operators.
            return graph.add(a, graph.apply(op.SOFTPLUS, graph.subtract(b, a)))
        return graph.apply(LOG_SUM, a, b)

    def _over_values(
        self, factor: GuardedLog, choice: Var, private: int
    ) -> list[tuple[GuardedLog, GuardedLog]]:
        graph, ops = self.graph, self.speller.ops
        weights: dict[Node, Node] = {graph.const(i): arg for i, arg in enumerate(choice.args)}
        if choice.boolean:
            weights = {graph.true: choice.args[0], graph.false: (1 - ops.wrap(choice.args[0])).node}
        seen = [
            p for p in conjuncts(graph, factor.condition) if type(p) is Equal and choice in p.args
        ]
        known = [test.args[1] for test in seen if test.args[1] in weights]
        if not known and len(weights) > MOST_CASES:
            raise _GiveUp
        chances: dict[GuardedLog, list[Node]] = defaultdict(list)
        for value in known[:1] or weights:
            chances[self._changed(factor, {choice: value}, private)].append(weights[value])
        parts = []
        for rest, own in chances.items():
            if (part := self._summed(rest, private)).condition is not graph.false:
                log = self.zero if len(own) == len(weights) else self._log_chance(own)
                parts.append((GuardedLog(graph.true, log), part))
        return parts

    def _log_chance(self, weights: list[Node]) -> Node:
        ops = self.speller.ops
        chance = factored_total(self.graph, weights) if len(weights) > 1 else weights[0]
        log = ops.log(ops.wrap(chance)).node
        evident = self.thorough or math.isfinite(greatest(log))  # log a - log(a + b) is not.
        return log if evident else self.graph.apply(op.MIN, log, self.zero)

    def _over_intervals(
        self, factor: GuardedLog, variable: Var, private: int
    ) -> list[tuple[GuardedLog, GuardedLog]] | None:
        """None unless the variable is only compared with limits that lie in a fixed order."""
        graph, signs = self.graph, self.signs
        if not self._is_regular(variable) or not (found := self._limits(factor, variable)):
            return None
        origin, tests = found
        points = sorted(
            {point for own in tests.values() for point in own[:2]} - {-math.inf, math.inf}
        )
        edges = [-math.inf, *points, math.inf]
        rests = []
        for low, high in pairwise(edges):
            truths = {test: graph.const(a <= low and high <= b) for test, (a, b) in tests.items()}
            rests.append((low, high, self._changed(factor, truths, private)))
        parts = []
        private &= ~signs.mask(origin)
        for rest, run in groupby(rests, key=lambda region: region[2]):
            regions = list(run)
            if (part := self._summed(rest, private)).condition is not graph.false:
                parts.append((self._mass(variable, origin, regions[0][0], regions[-1][1]), part))
        return parts

    def _is_regular(self, variable: Var) -> bool:
        """Whether it has tails, and parameters that are valid and not degenerate."""
        family, ops = variable.family, self.speller.ops
        needs = family.requirements(ops, *map(ops.wrap, variable.args))
        valid = all(self.signs.positive(ops.node(need.value)) for need in needs)
        whole = all(type(variable.args[position]) is Const for position in family.whole)
        return valid and whole and type(family).cdf is not Family.cdf

    def _limits(
        self, factor: GuardedLog, variable: Var
    ) -> tuple[Node, dict[Node, tuple[Number | float, Number | float]]] | None:
        """An origin, and for each test the interval (a, b] of variable - origin where it holds."""
        graph, signs = self.graph, self.signs
        bit, count = signs.bits[variable], variable.family.kind == "count"
        inner = postorder(
            [factor.condition], lambda n: bool(signs.mask(n) & bit) and type(n) not in (Less, Equal)
        )
        if variable in inner:
            return None
        origins, tests = set(), {}
        for test in (n for n in inner if type(n) in (Less, Equal) and signs.mask(n) & bit):
            terms, offset = difference_of(graph, test) or ([], 0)
            slope = sum(weight for weight, node in terms if node is variable)
            if not slope or (type(test) is Equal and not count):
                return None
            origins.add(graph.linear((ratio(-w, slope), n) for w, n in terms if n is not variable))
            tests[test] = _interval(test, ratio(-offset, slope), slope > 0, count)
        origin = origins.pop()
        known = graph.conjoin(signs.defined(side) for test in tests for side in test.args)
        shifted = signs.mask(origin) & bit or (count and origin is not self.zero)
        return (
            None if origins or shifted or known is not signs.defined(variable) else (origin, tests)
        )

    def _mass(
        self, variable: Var, origin: Node, a: Number | float, b: Number | float
    ) -> GuardedLog:
        """That variable - origin lies in (a, b]."""
        graph, family, count = self.graph, variable.family, variable.family.kind == "count"
        least, most = support_of(graph, family, variable.args)
        least = least and graph.linear([(1, least)], -count)
        low, high = (
            None if isinstance(end, float) else graph.linear([(1, origin)], end) for end in (a, b)
        )
        overlaps = [graph.less(x, y) for x, y in ((low, most), (least, high)) if x and y]
        if (possible := graph.conjoin(overlaps)) is graph.false:
            return GuardedLog(possible, self.zero)
        if low and least and graph.less(low, least, strict=False) is graph.true:
            low = None
        if count and high and high is graph.linear([(1, low or least or graph.null)], 1):
            return GuardedLog(
                possible, graph.apply(observation(graph, family), high, *variable.args)
            )
        if high and most and graph.less(most, high, strict=False) is graph.true:
            high = None
        whole = low is None and high is None
        return GuardedLog(
            possible, self.zero if whole else log_mass(graph, family, low, high, variable.args)
        )


def _interval(
    test: Node, limit: Number, rising: bool, count: bool
) -> tuple[Number | float, Number | float]:
    """Where a test holds whose left side minus its right is 0 at `limit`."""
    if type(test) is not Less:
        return (limit - 1, limit) if Fraction(limit).denominator == 1 else (0, 0)
    if count:
        limit = math.ceil(limit) - 1 if test.strict == rising else math.floor(limit)
    return (-math.inf, limit) if rising else (limit, math.inf)
