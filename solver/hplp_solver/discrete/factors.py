"""Conditions on whole conditional tables, as one network in which each gate is a table too."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.discrete.model import is_propositional, masses_of
from hplp_solver.discrete.recipes import TooWide
from hplp_solver.ir.conditional_tables import ConditionalTable, ancestry, table_of
from hplp_solver.ir.nodes import And, Const, Equal, Node, Not, Or, Select, Var, postorder
from hplp_solver.numerics.products import SMALLEST_FLOAT_WEIGHT, Scaled, roundings_within

MOST_WEIGHT_ROUNDINGS = 1 << 12


class StateTest(NamedTuple):
    """A variable is in one of some states."""

    variable: int
    states: int  # As bits. A negative number has all the high ones.


class Factors:
    """Variables are numbered parents first. Making one raises `TooWide` on any other node."""

    def __init__(self, roots: Sequence[Node], budget: Budget) -> None:
        self.sizes: list[int] = []
        self.scopes: list[list[int]] = []  # A variable's parents, and then itself.
        self.tables: list[Scaled] = []
        self._numbers: dict[object, int] = {}
        self._budget = budget
        self._certain = self._add([], np.ones(1), 0)
        tests: dict[Node, StateTest] = {}
        nodes = postorder(roots, lambda node: type(node) in (And, Or, Not))
        subjects = (table_of(node.args[0]) for node in nodes if type(node) in (Equal, Select))
        for table in ancestry([table for table in dict.fromkeys(subjects) if table]):
            self._table(table)
        for node in nodes:
            if type(node) is Not:
                variable, states = tests[node.args[0]]
                tests[node] = StateTest(variable, ~states)
            elif type(node) in (And, Or):
                tests[node] = self._gate(type(node) is Or, [tests[arg] for arg in node.args])
            else:
                tests[node] = self._atom(node)
        self.tests = [tests[root] for root in roots]

    def _add(self, parents: list[int], values: np.ndarray, roundings: int) -> int:
        self._budget.check(5)
        self.sizes.append(values.shape[-1])
        self.scopes.append([*parents, len(self.scopes)])
        self.tables.append(Scaled(values, 0, roundings))
        return len(self.scopes) - 1

    def _table(self, table: ConditionalTable) -> None:
        parents = [self._numbers[parent] for parent in table.parents]
        self._numbers[table] = self._add(parents, table.rows[table.which], table.roundings)

    def _atom(self, node: Node) -> StateTest:
        if type(node) is Const:
            return StateTest(self._certain, int(node.value is True))
        if type(node) in (Equal, Select) and (table := table_of(node.args[0])):
            results = [arg.value for arg in node.args[1:] if type(arg) is Const]
            if len(results) < len(node.args) - 1:
                raise TooWide
            if type(node) is Equal:
                return StateTest(self._numbers[table], _bit(results[0], table.size))
            assert type(node) is Select
            default, pairs = results[-1], zip(node.keys, results, strict=False)
            others = sum(_bit(key.value, table.size) for key, result in pairs if result != default)
            return StateTest(self._numbers[table], ~others if default else others)
        if type(node) not in (Var, Equal) or not is_propositional([node]):
            raise TooWide
        variable = node if type(node) is Var else node.args[0]
        if variable not in self._numbers:
            self._numbers[variable] = self._choice(variable)
        value = 1 if type(node) is Var else node.args[1].value  # type: ignore[attr-defined]
        return StateTest(self._numbers[variable], _bit(value, self.sizes[self._numbers[variable]]))

    def _choice(self, variable: Node) -> int:
        """The width of an enclosed weight counts as so many more roundings."""
        masses = masses_of(variable)
        possible = [mass for mass in masses if mass.hi]
        if min(mass.lo for mass in possible) < SMALLEST_FLOAT_WEIGHT:
            raise TooWide
        if (roundings := roundings_within(possible)) > MOST_WEIGHT_ROUNDINGS:
            raise TooWide
        return self._add([], np.array([float(mass.lo) for mass in masses]), roundings)

    def _gate(self, either: bool, tests: list[StateTest]) -> StateTest:
        """A conjunction is a chain of tables with two parents; a disjunction is its dual."""
        flip = -either
        allowed: dict[int, int] = defaultdict(lambda: -1)
        for variable, states in tests:
            allowed[variable] &= states ^ flip
        result, *others = (StateTest(*pair) for pair in sorted(allowed.items()))
        for test in others:
            if (key := (result, test)) not in self._numbers:
                holds = np.outer(self.mask(result), self.mask(test))
                values = np.stack([~holds, holds], axis=-1).astype(float)
                self._numbers[key] = self._add([result.variable, test.variable], values, 0)
            result = StateTest(self._numbers[key], 0b10)
        return StateTest(result.variable, result.states ^ flip)

    def mask(self, test: StateTest) -> np.ndarray:
        return np.array([test.states >> i & 1 for i in range(self.sizes[test.variable])], bool)

    def observe(self, evidence: Sequence[StateTest]) -> dict[int, np.ndarray] | None:
        """Cuts out the states that the evidence and the tables' zeros rule out (arc consistency).

        Returns the states that are left of each variable that lost some; None if one lost all.
        """
        holders = defaultdict(list)
        for owner, scope in enumerate(self.scopes):
            for v in scope:
                holders[v].append(owner)
        left: dict[int, np.ndarray] = {}
        waiting: dict[int, None] = {}

        def restrict(v: int, mask: np.ndarray) -> None:
            left[v] = left.get(v, np.arange(len(mask)))[mask]
            self.sizes[v] = len(left[v])
            for owner in holders[v]:
                table = self.tables[owner]
                values = table.values.compress(mask, self.scopes[owner].index(v))
                self.tables[owner], waiting[owner] = table._replace(values=values), None

        masks = [self.mask(test) for test in evidence]
        for (v, _), mask in zip(evidence, masks, strict=True):
            restrict(v, mask[left.get(v, slice(None))])
        while waiting:
            self._budget.check(20)
            owner, _ = waiting.popitem()
            if not (positive := self.tables[owner].values > 0).any():
                return None
            scope = [] if positive.all() else self.scopes[owner]
            for axis, v in enumerate(scope):
                if self.sizes[v] > 1:
                    mask = np.asarray(positive.any((*range(axis), *range(axis + 1, len(scope)))))
                    if not mask.all():
                        restrict(v, mask)
        return left


def _bit(value: object, size: int) -> int:
    return 1 << value if type(value) is int and 0 <= value < size else 0
