"""Grounds a model one timestep after another, for a filter."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

from hplp.languages import streams
from hplp.languages.blog import definitions, inputs
from hplp.languages.blog.checker import Checker
from hplp.languages.blog.core import Expr, Function
from hplp.languages.blog.declarations import Declarations
from hplp.languages.blog.definitions import Evidence
from hplp.languages.blog.instances import Instance
from hplp.languages.blog.lowering import BlogLowering
from hplp.languages.blog.overloads import convert
from hplp.languages.blog.parser import parse_goal
from hplp.languages.blog.program import BlogProgram
from hplp.languages.blog.syntax import Observation, Syntax
from hplp.languages.blog.types import BOOLEAN, TIMESTEP
from hplp.languages.data_evidence import DataEvidence
from hplp.languages.tables.frames import as_table
from hplp_solver.budget import Budget
from hplp_solver.errors import ModelError, Span, UnsupportedError
from hplp_solver.ir.nodes import Const, Node, Var
from hplp_solver.ir.problem import Problem

if TYPE_CHECKING:
    from hplp_solver.sampling.tracking.handover import Handover

Call = tuple[Function, tuple[Any, ...]]  # An instance, with plain values as its arguments.


def _place(function: Function) -> int | None:
    """Which argument is the time."""
    return function.parameters.index(TIMESTEP) if TIMESTEP in function.parameters else None


def _calls(root: Expr) -> Iterator[tuple[Function, Expr]]:
    """The timed functions in an expression, each with its time."""
    stack = [root]
    while stack:
        stack += (expression := stack.pop()).args
        if expression.form == "apply" and (place := _place(expression.detail)) is not None:
            yield expression.detail, expression.args[place]


def _lag(time: Expr) -> int:
    """How far back it lies; 1 where that is not evident."""
    name = time.detail.name if time.form == "builtin" else None
    if name == "prev":
        return 1 + _lag(time.args[0])
    if name == "-" and time.args[-1].form == "constant":
        return int(time.args[-1].detail) + _lag(time.args[0])
    return int(time.form != "variable")


def origin(program: BlogProgram) -> BlogSlice:
    declared = program.declared
    lags: defaultdict[Function, int] = defaultdict(int)
    for function in declared.bodies:
        if function.origins or (function.name.startswith("#") and function.parameters):
            problem = "a filter cannot follow objects that have origins"
            raise UnsupportedError(problem, function.span, "use Model.sample with filtering=True")
        for callee, time in _calls(function.body):
            lags[callee] = max(lags[callee], _lag(time))
    first = BlogSlice(program._checker, dict(lags), 0)
    series: defaultdict[Any, list[Evidence]] = defaultdict(list)
    for item in program._evidence:
        series[max(first.named(item), default=None)].append(item)
    first.timeless = first._evidence = series.pop(None, [])
    first.series = [series[time] for time in sorted(series)]
    return first


class _StepLowering(BlogLowering):
    """Stops at the timesteps before its own, and answers from what was carried over."""

    def __init__(self, declared: Declarations) -> None:
        super().__init__(declared)
        self.first: int | None = None
        self.last: int | None = None
        self.past: dict[Instance, Node] = {}
        self.fed: set[Function] = set()  # The fixed functions that steps have given rows.
        self.seen: dict[Instance, Any] = {}

    def definition(self, instance: Instance) -> Any:
        function, arguments = instance
        if (place := _place(function)) is not None and (function.random or function in self.fed):
            if instance in self.past:
                return self.past[instance]
            time = arguments[place].value if type(arguments[place]) is Const else None  # type: ignore[union-attr]
            if self.first is not None and (time is None or time < self.first):
                if time == self.first - 1 and any(i.function is function for i in self.past):
                    reason = "its arguments cannot be listed"
                    raise streams.unlisted(self._spell(instance), reason)
                raise streams.forgotten(self._spell(instance))
            if function.random and self.last is not None and time is not None and time > self.last:
                raise streams.too_early(self._spell(instance), self.last)
        value = self.seen[instance] = super().definition(instance)
        return value

    def of(self, call: Call) -> Instance:
        return Instance(call[0], tuple(map(self.graph.const, call[1])))


class BlogSlice(BlogProgram):
    _lowering: _StepLowering

    def __init__(self, checker: Checker, lags: dict[Function, int], time: int) -> None:
        super().__init__(checker, (), (), _StepLowering(checker.declared))
        self.lags, self.time = lags, time
        self.timeless: list[Evidence] | None = None  # Only the origin has it, and the `series`.
        self.series: list[list[Evidence]] = []
        self._facts: dict[Call, Any] = {}  # For this timestep and later ones.
        self._inputs: list[Evidence] = []  # The values of timeless DontCare functions.

    def stated(self) -> Iterable[Sequence[Any]]:
        return self.series

    def named(self, item: Evidence) -> list[int]:
        times = (time for side in item[1:] for _, time in _calls(side) if not time.free)
        run, ground = self._lowering.instances.run, self._lowering.ground
        nodes = [run(partial(ground, time)) for time in times]
        return [node.value for node in nodes if type(node) is Const and type(node.value) is int]

    def evidence(self, budget: Budget) -> Problem:
        self._lowering.last = self.time
        return self.ground([], (), "goal", budget)

    def ask(self, queries: Sequence[str], budget: Budget) -> Problem:
        self._lowering.last = None
        return self.ground(queries, (), "either", budget)

    def _parsed(self, text: str) -> Observation:
        return self._in_time(super()._parsed(text), self.time)

    def _note(self, item: Evidence) -> None:
        """A static variable must be ground alike in every step, so its value is not put in."""
        function = item.left.detail if item.left.form == "apply" else None
        if function and (_place(function) is not None or function.body.form == "input"):
            super()._note(item)
            if _place(function) is None and item not in self._inputs:
                self._inputs.append(item)

    def _in_time(self, goal: Observation, time: int | None) -> Observation:
        """Gives the calls that lack a timestep this one."""

        def fill(syntax: Syntax) -> Syntax:
            args = tuple(fill(arg) if isinstance(arg, Syntax) else arg for arg in syntax.args)
            if syntax.form in ("name", "call"):
                known = self.declared.functions.get(syntax.detail, ())
                longer = [f for f in known if len(f.parameters) == len(args) + 1]
                exact = any(len(f.parameters) == len(args) for f in known)
                if longer and not exact and (place := _place(longer[0])) is not None:
                    now = inputs.syntax_of(time, TIMESTEP, syntax.span, syntax.detail)
                    return replace(syntax, form="call", args=(*args[:place], now, *args[place:]))
            return replace(syntax, args=args)

        return Observation(goal.text, fill(goal.left), goal.right and fill(goal.right))

    def _read(self, given: Any, time: int | None) -> Evidence:
        if isinstance(given, Evidence):
            return given
        is_data = isinstance(given, DataEvidence)
        goal = self._in_time(parse_goal(given.name if is_data else given, "<given>"), time)
        if is_data:
            goal = inputs.with_value(self._checker, goal, given)
        if definitions.introduces_symbols(self._checker, goal):
            problem = "a step of a filter cannot name the members of a set"
            raise UnsupportedError(problem, goal.left.span, "name them in the model")
        return definitions.evidence(self._checker, goal)

    def following(
        self, given: Sequence[Any], facts: Any, handover: Handover, budget: Budget
    ) -> BlogSlice:
        upcoming = self.time + (self.timeless is None)
        named = [time for item in given for time in self.named(self._read(item, None))]
        new = BlogSlice(self._checker, self.lags, streams.time_of_step(named, upcoming, upcoming))
        earlier = self._inputs if self.timeless is None else self.timeless
        new._evidence = [*earlier, *(self._read(item, new.time) for item in given)]
        lowering = new._lowering
        new._facts = dict(new._rows_of(facts, upcoming))
        lowering.fed = self._lowering.fed | {function for function, _ in new._facts}
        if self.timeless is None:
            self._hand_over(lowering, handover, budget)
            later = {c: x for c, x in self._facts.items() if c[1][_place(c[0]) or 0] > self.time}
            new._facts = later | new._facts
        lowering.past |= {lowering.of(c): lowering.graph.const(x) for c, x in new._facts.items()}
        return new

    def _rows_of(self, facts: Any, earliest: int) -> Iterator[tuple[Call, Any]]:
        """A row holds a fixed function's arguments, with or without the timestep, and its value."""
        if facts and not hasattr(facts, "items"):
            raise TypeError('facts for a BLOG model are rows, as in {"wind": [3.5]}')
        for name, rows in (facts or {}).items():
            function = inputs.fixed_functions(self.declared, name, constant=False)[0]
            kinds, place = (*function.parameters, function.result), _place(function)
            if place is None:
                raise ModelError(f"{name} has no Timestep, so a step cannot give it rows")
            for row in as_table(rows).rows:
                if len(row) == len(kinds) - 1:
                    row = (*row[:place], self.time, *row[place:])
                if len(row) != len(kinds):
                    raise ModelError(f"a row for {name} needs its arguments, and then its value")
                *args, value = map(partial(self._constant, name, function.span), row, kinds)
                streams.time_of_step([args[place]], self.time, earliest)
                yield (function, tuple(args)), value

    def _constant(self, name: str, span: Span, cell: Any, kind: Any) -> Any:
        written = self._checker.check(inputs.syntax_of(cell, kind, span, name), {})
        return self._lowering.ground(convert(written, kind, f"a row for {name}")).value

    def _hand_over(self, new: _StepLowering, handover: Handover, budget: Budget) -> None:
        old = self._lowering
        old.last, new.first = self.time, self.time + 1
        handover.start(new.graph, _is_timed)
        for function, lag in self.lags.items():
            if not (function.random or function in new.fed):
                continue
            for call in self._instances(function, range(max(new.first - lag, 0), new.first)):
                try:
                    value = old.instances.run(partial(old.instance, *old.of(call)), budget)
                except (ModelError, UnsupportedError):  # It is missed only if it is needed.
                    continue
                name = old._spell(old.of(call))
                if not isinstance(value, Node):
                    problem = f"a filter cannot carry the collection {name}"
                    raise UnsupportedError(problem, function.span, "use a Boolean function")
                node = new.past[new.of(call)] = handover.carry(value, name)
                if shape := old.build.shape(value):
                    new.build.shapes[node] = shape
        static = (x for i, x in old.seen.items() if _place(i.function) is None)
        owned = (var for var in handover.drawn() if _owner(var))
        handover.keep([*owned, *(value for value in static if isinstance(value, Node))])

    def _instances(self, function: Function, times: range) -> Iterable[Call]:
        """All of them where the types list them; else those that have been asked for."""
        lowering, place, declared = self._lowering, _place(function) or 0, self.declared
        domains: list[Sequence[Any]] = []
        for kind in function.parameters[:place] + function.parameters[place + 1 :]:
            closed = kind.declared and not declared.numbers[kind]
            domains.append(
                range(declared.sizes[kind]) if closed else [False, True] * (kind == BOOLEAN)
            )
        others: Iterable[tuple[Any, ...]] = product(*domains)
        if not all(domains):
            seen: list[Any] = [
                i.arguments for i in (*lowering.past, *lowering.seen) if i.function is function
            ]
            plain = [[x.value for x in args] for args in seen if {*map(type, args)} == {Const}]
            others = dict.fromkeys((*args[:place], *args[place + 1 :]) for args in plain)
        return [(function, (*x[:place], time, *x[place:])) for x in others for time in times]


def _owner(var: Var) -> Function | None:
    first = var.tag[0] if type(var.tag) is tuple else None
    return first.function if isinstance(first, Instance) else None


def _is_timed(var: Var) -> bool:
    return (owner := _owner(var)) is not None and _place(owner) is not None
