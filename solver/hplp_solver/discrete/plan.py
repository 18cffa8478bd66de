"""Exact inference: splits a question into parts, and finds the method that fits each."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain
from typing import NamedTuple

from hplp_solver.budget import Budget
from hplp_solver.discrete.bdd import Race
from hplp_solver.discrete.circuit import AND, INPUT, TRUE, Circuit
from hplp_solver.discrete.counting import Counter
from hplp_solver.discrete.elimination import Elimination
from hplp_solver.discrete.model import Weights, outcomes
from hplp_solver.discrete.modules import components, find_modules
from hplp_solver.discrete.orders import Order
from hplp_solver.discrete.recipes import TooWide
from hplp_solver.discrete.shapes import tiny_count
from hplp_solver.discrete.simplify import CircuitQuery, simplify
from hplp_solver.discrete.small import BddTable
from hplp_solver.discrete.worker import Worker
from hplp_solver.numerics.mass import ALL, ANY, NONE, Mass, total

ENTRIES_PER_NODE = 150  # What elimination fills while a round of BDDs spends one node of its cap.
QUICK_ENTRIES = 2_000_000  # Filling these takes as long as the largest BDD built in Python.
TINY_QUESTION, HUGE_QUESTION = 60, 40_000  # Gates; planning to eliminate pays off in between.
NARROW = 1e8  # Entries; elimination will do these in a later round.
WORK_PER_GATE = 40  # Of simplifying, ordering and counting.
NEARLY = 0.85  # Of the gates compiled.
WORTH_HALVING = 0.8


class Odds(NamedTuple):
    """The mass of the evidence where a query fails, and where it holds."""

    false: Mass
    true: Mass


class Subquestion:
    """A question that shares no variable with others, though it may use a module's."""

    def __init__(
        self, question: CircuitQuery, weights: Weights, worker: Worker, variable: int | None = None
    ) -> None:
        self.question, self.weights, self.worker = question, weights, worker
        self.variable = variable  # The one that stands for it, if it is a module.
        self.odds = [Odds(ANY, ANY)] * len(question.queries)
        self.count: Callable[[bool], list[Mass]] | None = None  # Once an exact method fits.
        self.work = 0  # The nodes or table entries that `count` goes through.
        self.final = False  # Whether the odds are those of exact methods throughout.
        self._tried_small = False

    @cached_property
    def _counter(self) -> Counter:
        return Counter(self.question, self.weights)

    @cached_property
    def _race(self) -> Race:
        return self._counter.race(self.worker)

    @cached_property
    def _elimination(self) -> Elimination | None:
        with suppress(TooWide):
            return Elimination(self.question, self.weights, self.worker.budget)
        return None

    def compile(self, capacity: int) -> None:
        """Looks for an exact method that costs no more than a BDD of `capacity` nodes."""
        small = self._small_bdd()
        gates = len(self.question.circuit.cone(self.question.roots))
        if gates <= TINY_QUESTION and self._take_bdd(small):
            return
        if gates >= HUGE_QUESTION and self._take_bdd(self._race.quick()):
            return
        if elimination := self._elimination:
            if elimination.search.entries > QUICK_ENTRIES and self._take_bdd(small):
                return
            with suppress(TooWide):
                plan = elimination.plan(ENTRIES_PER_NODE * capacity)
                self.count = partial(elimination.count, plan)
                self.work = int(elimination.search.entries)
                return
        self._take_bdd(chain(small, self._race.round(capacity)))

    def _small_bdd(self) -> Iterator[tuple[Order, BddTable]]:
        if not self._tried_small:
            self._tried_small = True
            yield from self._race.small()

    def _take_bdd(self, results: Iterator[tuple[Order, BddTable]]) -> bool:
        for order, table in results:
            self.count = partial(self._counter.count, order, table, self.worker.budget)
            self.work = len(table.levels)
            return True
        return False

    def halves(self) -> list[Subquestion]:
        """Parts with half of the queries each, if that makes one of them much smaller."""
        circuit, queries, evidence = self.question
        if len(queries) < 2 or self._is_narrow():
            return []
        queries = sorted(queries)
        middle = len(queries) // 2
        halves = [
            CircuitQuery(circuit, half, evidence) for half in (queries[:middle], queries[middle:])
        ]
        smallest = min(len(circuit.cone(half.roots)) for half in halves)
        if smallest > WORTH_HALVING * len(circuit.cone(self.question.roots)):
            return []
        return [Subquestion(half, self.weights, self.worker) for half in halves]

    def nearly_fits(self) -> bool:
        return self._race.progress > NEARLY or self._is_narrow()

    def _is_narrow(self) -> bool:
        return self._elimination is not None and self._elimination.search.entries < NARROW

    def tighten(self, index: int, odds: Odds) -> None:
        false, true = self.odds[index]
        self.odds[index] = Odds(false.meet(odds.false), true.meet(odds.true))
        if self.variable is not None:
            self.weights[self.variable] = self.odds[0]


class Decomposition:
    def __init__(self, question: CircuitQuery, weights: Weights, worker: Worker) -> None:
        self.weights, self.worker, budget = list(weights), worker, worker.budget
        budget.check(WORK_PER_GATE * len(question.circuit.args))
        question, modules = find_modules(simplify(question, budget), len(weights), budget)
        self.weights += [(ANY, ANY)] * len(modules)
        circuit = question.circuit
        self.modules: list[Subquestion] = []  # Each after those that it uses.
        for variable, literal, read_once in modules:
            budget.check()
            part = Subquestion(CircuitQuery(circuit, [literal], []), self.weights, worker, variable)
            if read_once:
                part.count = partial(_read_once, circuit, literal, self.weights, budget)
            else:
                part.count = tiny_count(circuit, literal, self.weights)
            self.modules.append(part)
        self.tops = [self._top(component) for component in components(question, budget)]
        self._queries = question.queries

    def _top(self, question: CircuitQuery) -> Subquestion:
        circuit, queries, evidence = question
        self.worker.budget.check()
        if not queries:  # It only remains to show that this evidence is possible.
            question = CircuitQuery(circuit, queries := evidence[:1], evidence)
        part = Subquestion(question, self.weights, self.worker)
        gate = queries[0] >> 1
        if {*queries, *evidence} == {queries[0]} and (not gate or circuit.kinds[gate] == INPUT):
            part.count = partial(_lone_literal, question, self.weights)
        return part

    @property
    def parts(self) -> list[Subquestion]:
        return self.modules + self.tops

    def open_parts(self) -> list[Subquestion]:
        return [part for part in self.parts if part.count is None]

    def compile(self, capacity: int) -> Iterator[None]:
        """Tries each open part, and yields after it."""
        pending = self.open_parts()[::-1]
        while pending:
            part = pending.pop()
            part.compile(capacity)
            # A part is halved at its first failure or never, so no bounds are lost.
            if part.count is None and (halves := part.halves()):
                self.tops.remove(part)
                self.tops += halves
                pending += reversed(halves)
            yield

    def evaluate(self, precise: Callable[[Subquestion], bool] | None = None) -> None:
        """Updates the odds; with `precise`, counts again in decimals the parts that it picks."""
        exact = True
        for part in self.parts:
            if part.count is None:
                exact = exact and part.variable is None
            elif precise or not part.final:
                self.worker.budget.check()
                masses = part.count(precise is not None and precise(part))
                for index, odds in enumerate(zip(masses[::2], masses[1::2], strict=True)):
                    part.tighten(index, Odds(*odds))
                part.final = exact

    def odds(self) -> list[Odds]:
        """For each query, up to a factor from the evidence that is independent of it."""
        odds = {
            query: odds
            for top in self.tops
            for query, odds in zip(top.question.queries, top.odds, strict=True)
        }
        return [odds[query] for query in self._queries]


def _sides(circuit: Circuit, literal: int, weights: Weights) -> list[Mass]:
    """The masses with which a constant or an input is false and true."""
    if literal <= TRUE:
        true, false = NONE, ALL
    else:
        variable, value = circuit.inputs[literal >> 1]
        true, false = outcomes(weights[variable], [value])
    return [true, false] if literal & 1 else [false, true]


def _lone_literal(question: CircuitQuery, weights: Weights, precise: bool) -> list[Mass]:
    false, true = _sides(question.circuit, question.queries[0], weights)
    return [NONE if question.evidence else false, true]


def _read_once(
    circuit: Circuit, literal: int, weights: Weights, budget: Budget, precise: bool
) -> list[Mass]:
    sides: dict[int, tuple[Mass, Mass]] = {}  # The masses of false and true, until they are read.

    def read(literal: int) -> Sequence[Mass]:
        if literal >> 1 not in sides:
            return _sides(circuit, literal, weights)
        return sides.pop(literal >> 1)[:: -1 if literal & 1 else 1]

    for gate in circuit.cone([literal]):
        if gate not in circuit.inputs:
            budget.check()
            dual = circuit.kinds[gate] != AND
            fails, holds = read(circuit.args[gate][0] ^ dual)
            for arg in circuit.args[gate][1:]:
                false, true = read(arg ^ dual)
                fails, holds = total([fails, holds.times(false)]), holds.times(true)
            sides[gate] = (holds, fails) if dual else (fails, holds)
    return list(read(literal))
