"""Eliminates credal variables from a condition, leaving one on choices and ordinary variables.

Sets go one at a time. The quantifier moves as far down as it can; there a condition that is
monotone in the set keeps its shape, and any other is tried at finitely many test points
(virtual substitution, after Loos and Weispfenning).
"""

from __future__ import annotations

import heapq
from collections.abc import Generator
from fractions import Fraction
from typing import NamedTuple

from hplp_solver.budget import Budget
from hplp_solver.credal.constraints import Constraints, Inequality
from hplp_solver.errors import ModelError, UnsupportedError
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import (
    And,
    CredalSet,
    CredalVar,
    Fixpoint,
    Node,
    Not,
    Number,
    Or,
    postorder,
)
from hplp_solver.ir.parts import Terms, conjuncts
from hplp_solver.regions import negligible
from hplp_solver.trampoline import each, memoised

# "For some values": of a set's variables within its regions, or of one variable among all reals.
Scope = CredalSet | CredalVar
Goal = tuple[Scope | None, Node]  # None stands for every set.
Steps = Generator[Goal, Node, Node]
POSITIVE, NEGATIVE, BOTH = 1, 2, 3


class End(NamedTuple):
    value: Number
    open: bool


Box = dict[tuple[Node, bool], End]  # By variable, and whether the end is its upper one.


class Region(NamedTuple):
    chosen: Node
    condition: Node
    box: Box | None  # If the region is one.


class Quantifiers:
    def __init__(self, graph: Graph, budget: Budget) -> None:
        self.graph, self.budget = graph, budget
        self.constraints = Constraints(graph, budget)
        self._regions: dict[CredalSet, list[Region]] = {}
        self._members: dict[CredalSet, list[CredalVar]] = {}
        self._joint: list[int] = []  # The variables of each set that has several.
        self._memo: dict[Goal, Node] = {}

    def surely(self, formula: Node) -> Node:
        return self.graph.negate(self.possibly(self.graph.negate(formula)))

    def possibly(self, formula: Node) -> Node:
        formula = self.constraints.linearise(formula)
        variables = self.constraints.variables(formula)
        for variable in variables:
            if variable not in self._members.setdefault(variable.owner, []):
                self._members[variable.owner].append(variable)
        for owner in dict.fromkeys(variable.owner for variable in variables):
            if owner not in self._regions:
                self._read(owner)
        several = (members for members in self._members.values() if len(members) > 1)
        self._joint = [sum(map(self.constraints.mask, members)) for members in several]
        return self._some(None, formula)

    def _some(self, scope: Scope | None, formula: Node) -> Node:
        return memoised(self._step, (scope, formula), self._memo, self.budget)

    def _read(self, owner: CredalSet) -> None:
        graph, constraints, members = self.graph, self.constraints, self._members[owner]
        regions = []
        for index, written in enumerate(owner.regions):
            chosen = graph.equal(owner.choice, graph.const(index))
            for variable in constraints.variables(graph.conjoin([chosen, written])):
                if variable.owner is not owner:
                    raise UnsupportedError(
                        f"a region mentions {variable.name}, which belongs to another credal set",
                        owner.span,
                        "define both variables together, as in (x, y) ~ {...}",
                    )
                if variable not in members:
                    members.append(variable)
            condition = constraints.linearise(written)
            regions.append(Region(chosen, condition, self._box(condition)))
        self._regions[owner] = regions
        for index, region in enumerate(regions, 1):
            inhabited = region.condition
            for variable in members:
                inhabited = self._some(variable, inhabited)
            empty = graph.conjoin([region.chosen, graph.negate(inhabited)])
            if not negligible(graph, empty, self.budget):
                raise ModelError(
                    f"region {index} of {members[0].name} may be empty",
                    owner.span,
                    "every region needs a point in it, whatever the other variables are",
                )
        for x in members:
            lows, highs = ([(r.box or {}).get((x, up)) for r in regions] for up in (False, True))
            if regions and None not in lows and None not in highs:
                values = [end.value for end in lows + highs if end]
                constraints.hulls[x] = min(values), max(values)

    def _box(self, condition: Node) -> Box | None:
        box: Box = {}
        for literal in conjuncts(self.graph, condition):
            atom = literal.args[0] if type(literal) is Not else literal
            known = self.constraints.inequalities.get(atom)
            if not known or len(known.terms) > 1 or not self.constraints.mask(atom):
                return None
            [variable], upper = known.terms, atom is literal
            if (variable, upper) in box:
                return None
            box[variable, upper] = End(-known.offset, known.strict == upper)
        return box

    def _bound(self, scope: Scope) -> list[CredalVar]:
        return [scope] if isinstance(scope, CredalVar) else self._members[scope]

    def _step(self, goal: Goal) -> Steps:
        graph, (scope, formula) = self.graph, goal
        bits = sum(map(self.constraints.mask, self._bound(scope))) if scope else -1
        if not self.constraints.mask(formula) & bits:
            return formula
        negated = type(formula) is Not
        inner = formula.args[0] if negated else formula
        if type(inner) in (And, Or):
            # The negation stays outside, so that the result has the shape of the formula.
            flip = graph.negate if negated else lambda node: node
            join = graph.conjoin if type(inner) is And else graph.disjoin
            parts = list(inner.args)
            if (type(inner) is And) != negated:
                parts = [join(group) for group in self._unrelated(parts, bits)]
            if len(parts) > 1:
                parts = yield from each((scope, flip(part)) for part in parts)
                return flip(join(map(flip, parts)))
        if scope is None:
            first = self.constraints.first_variable(formula)
            return (yield None, (yield first.owner, formula))
        return (yield from self._eliminate(scope, formula, bits))

    def _unrelated(self, conditions: list[Node], bits: int) -> list[list[Node]]:
        """Groups of the conditions, no two of which have a quantified set in common."""
        groups: dict[int, list[Node]] = {}
        free, used = [], 0
        for condition in conditions:
            mask, group = self.constraints.mask(condition) & bits, [condition]
            if not mask:
                free.append(group)
                continue
            for joint in self._joint:
                mask |= joint if mask & joint else 0
            for other in [other for other in groups if other & mask] if mask & used else ():
                mask, group = mask | other, groups.pop(other) + group
            groups[mask], used = group, used | mask
        return [*free, *groups.values()]

    def _eliminate(self, scope: Scope, formula: Node, bits: int) -> Steps:
        graph, inner = self.graph, formula.args[0] if type(formula) is Not else formula
        if inner in self.constraints.inequalities and isinstance(scope, CredalSet):
            return (yield from self._by_region(scope, formula))
        signs = self._signs(formula, bits)
        atoms = [node for node in signs if node in self.constraints.inequalities]
        if isinstance(scope, CredalSet) and self._monotone(scope, atoms, signs):
            extremes = {}
            for atom in atoms:
                extremes[atom] = yield from self._extreme(scope, atom, signs[atom])
            return self._replace(formula, bits, extremes)
        gate = self._gate(inner, bits)
        if gate and signs[gate] != BOTH:
            extreme = yield from self._extreme(scope, gate, signs[gate])
            return self._replace(formula, bits, {gate: extreme})
        if gate:
            can_hold, can_fail = yield from each([(scope, gate), (scope, graph.negate(gate))])
            return graph.disjoin(
                graph.conjoin([can, self._replace(formula, bits, {gate: value})])
                for can, value in ((can_hold, graph.true), (can_fail, graph.false))
            )
        if isinstance(scope, CredalSet):
            return (yield from self._by_region(scope, formula))
        return self._by_test_points(scope, formula, {atom: signs[atom] for atom in atoms})

    def _extreme(self, scope: Scope, node: Node, sign: int) -> Steps:
        """The truth value that `node` can take which does most for the formula around it."""
        if sign == POSITIVE:
            return (yield scope, node)
        return self.graph.negate((yield scope, self.graph.negate(node)))

    def _below(self, formula: Node, bits: int, stop: dict[Node, Node] | None = None) -> list[Node]:
        """The conditions in `formula` that depend on the variables, each after its parts."""
        mask, leaves = self.constraints.mask, self.constraints.inequalities
        stop = stop or {}
        nodes = postorder(
            [formula], lambda n: n not in leaves and n not in stop and bool(mask(n) & bits)
        )
        return [node for node in nodes if mask(node) & bits]

    def _replace(self, formula: Node, bits: int, new: dict[Node, Node]) -> Node:
        for node in self._below(formula, bits, new):
            if node not in new:
                new[node] = self.graph.rebuild(node, [new.get(arg, arg) for arg in node.args])
        return new[formula]

    def _signs(self, formula: Node, bits: int) -> dict[Node, int]:
        """Whether each condition occurs under an even number of negations, an odd one, or both."""
        signs = dict.fromkeys(reversed(self._below(formula, bits)), 0)
        signs[formula] = POSITIVE
        for node in signs:
            sign = signs[node]
            if type(node) is Not and sign != BOTH:
                sign = BOTH - sign
            for arg in node.args:
                if arg in signs:
                    signs[arg] |= sign
        return signs

    def _monotone(self, scope: Scope, atoms: list[Node], signs: dict[Node, int]) -> bool:
        """Whether the formula wants one linear form of the variables small, in all its atoms."""
        directions = set()
        for atom in atoms:
            if signs[atom] == BOTH:
                return False
            weights = [
                self.constraints.inequalities[atom].terms.get(x, 0) for x in self._bound(scope)
            ]
            scale = sum(max(weight, -weight) for weight in weights) * (
                1 if signs[atom] == POSITIVE else -1
            )
            directions.add(tuple(Fraction(weight, scale) for weight in weights))
        return len(directions) == 1

    def _gate(self, formula: Node, bits: int) -> Node | None:
        """The lowest condition beneath `formula` through which alone the variables reach it."""
        gate, seen, heap = None, {formula}, [(-formula.id, formula)]
        cyclic = False
        while heap:
            _, node = heapq.heappop(heap)
            atom = node in self.constraints.inequalities
            cyclic |= type(node) is Fixpoint  # Parts of its equations mean nothing on their own.
            if (
                not heap
                and node is not formula
                and type(node) is not Fixpoint
                and (atom or not cyclic)
            ):
                gate = node
            if atom:
                return gate
            for arg in node.args:
                if arg not in seen and self.constraints.mask(arg) & bits:
                    seen.add(arg)
                    heapq.heappush(heap, (-arg.id, arg))
        return gate

    def _by_region(self, owner: CredalSet, formula: Node) -> Steps:
        graph, results = self.graph, []
        atom = formula.args[0] if type(formula) is Not else formula
        known = self.constraints.inequalities.get(atom)
        for region in self._regions[owner]:
            if known and region.box is not None:
                result = self._at_corner(
                    owner, known if atom is formula else known.negated(), region.box
                )
            else:
                result = graph.conjoin([region.condition, formula])
                for variable in self._members[owner]:
                    result = yield variable, result
            results.append(result)
        if len(set(results)) == 1:
            return results[0]
        pairs = zip(self._regions[owner], results, strict=True)
        return graph.disjoin(graph.conjoin([region.chosen, result]) for region, result in pairs)

    def _at_corner(self, owner: CredalSet, inequality: Inequality, box: Box) -> Node:
        """Whether the inequality holds where its left side is least within the box."""
        terms, offset, strict = dict(inequality.terms), inequality.offset, inequality.strict
        for variable in self._members[owner]:
            if weight := terms.pop(variable, 0):
                end = box.get((variable, weight < 0))
                if end is None:
                    return self.graph.true
                offset, strict = offset + weight * end.value, strict or end.open
        return self.constraints.make(Inequality(terms, offset, strict), decide=True)

    def _by_test_points(self, x: CredalVar, formula: Node, signs: dict[Node, int]) -> Node:
        """Where a formula holds at all, it holds at or just past a point where a literal starts."""
        graph, constraints = self.graph, self.constraints
        bits = constraints.mask(x)
        atoms = {atom: constraints.inequalities[atom] for atom in signs}
        literals = [atoms[atom] for atom, sign in signs.items() if sign & POSITIVE]
        literals += [atoms[atom].negated() for atom, sign in signs.items() if sign & NEGATIVE]
        lower = [literal for literal in literals if literal.terms[x] < 0]
        upper = [literal for literal in literals if literal.terms[x] > 0]
        starts, direction = (lower, 1) if len(lower) <= len(upper) else (upper, -1)
        far: dict[Node, Node] = {
            a: graph.const(i.terms[x] * direction > 0) for a, i in atoms.items()
        }
        options = [self._replace(formula, bits, far)]
        for start in starts:
            self.budget.check()
            new = {}
            for atom, (terms, offset, strict) in atoms.items():
                ratio = Fraction(terms[x], start.terms[x])
                moved: Terms = {
                    n: terms.get(n, 0) - ratio * start.terms.get(n, 0) for n in terms | start.terms
                }
                if start.strict:
                    strict = terms[x] * direction > 0
                new[atom] = constraints.make(
                    Inequality(moved, offset - ratio * start.offset, strict)
                )
            defined = map(graph.defined, start.terms)
            options.append(graph.conjoin([*defined, self._replace(formula, bits, new)]))
        return graph.disjoin(options)
