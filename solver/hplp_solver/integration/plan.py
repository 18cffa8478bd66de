"""The hybrid probability tree, as a DAG of non-negative functions of numbered slots.

A plan that reads no slot is *closed*: it is a number. Expressions inside plans are ground nodes
over slots and constants alone.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from hplp_solver.distributions.family import Family
from hplp_solver.ir.nodes import Node, Number
from hplp_solver.numerics.interval import Interval
from hplp_solver.numerics.mass import Mass


@dataclass(eq=False, slots=True)
class SlotLaw:
    """A distribution. Its parameters may read slots."""

    family: Family
    parameters: tuple[Node, ...]
    support: Interval
    values: tuple[Interval, ...] | None  # Of the parameters, if they are fixed.
    log_density: Node | None = None  # Over slots (value, *parameters).
    merged: Merge | None = None

    @property
    def fixed(self) -> bool:
        return self.values is not None

    @property
    def discrete(self) -> bool:
        return self.family.kind == "count"


@dataclass(eq=False, slots=True)
class Merge:
    """The law of an expression whose variables occur nowhere else."""

    cdf: Plan  # Both over one slot.
    sf: Plan
    expression: Node
    laws: dict[Node, SlotLaw]  # Of the expression's variables.


@dataclass(eq=False, slots=True)
class Plan:
    id: int = field(init=False)  # Orders a plan after its parts.
    closed: bool = field(init=False)
    bounded: bool = field(init=False)  # A probability, so at most 1.
    tabulated: bool = field(init=False)  # Reads a table, other than through a closed plan.

    def parts(self) -> tuple[Plan, ...]:
        """The plans that are evaluated on the same slots."""
        return ()

    def expressions(self) -> tuple[Node, ...]:
        return ()

    def functions(self) -> tuple[Plan, ...]:
        """The plans that are evaluated on slots of their own."""
        return ()


def _law_functions(laws: Iterable[SlotLaw]) -> tuple[Plan, ...]:
    return tuple(plan for law in laws if law.merged for plan in (law.merged.cdf, law.merged.sf))


@dataclass(eq=False, slots=True)
class Constant(Plan):
    mass: Mass


@dataclass(eq=False, slots=True)
class Test(Plan):
    """1 where the formula holds, else 0."""

    formula: Node

    def expressions(self) -> tuple[Node, ...]:
        return (self.formula,)


@dataclass(eq=False, slots=True)
class Weight(Plan):
    log: Node

    def expressions(self) -> tuple[Node, ...]:
        return (self.log,)


@dataclass(eq=False, slots=True)
class Range(Plan):
    """The exact leaf P(low < X < high); None is no limit."""

    law: SlotLaw
    low: Node | None
    high: Node | None

    def expressions(self) -> tuple[Node, ...]:
        limits = tuple(limit for limit in (self.low, self.high) if limit)
        return limits if self.law.fixed else limits + self.law.parameters

    def functions(self) -> tuple[Plan, ...]:
        return _law_functions([self.law])


@dataclass(eq=False, slots=True)
class Batch(Plan):
    """That all, or any, of many independent one-sided leaves hold; they are evaluated together.

    They share a family and a side, and their limits are rising, or else falling, functions
    scale * `primitive` + offset.
    """

    leaves: tuple[Range, ...]
    primitive: Node
    conjunction: bool

    def expressions(self) -> tuple[Node, ...]:
        return (self.primitive,)


@dataclass(eq=False, slots=True)
class Count(Plan):
    """The mean of outcomes[total - first], clipped to their ends, for a total of independent steps.

    A step lists the mass of each number that it may add. If it lists only one, it else adds 0.
    """

    steps: tuple[tuple[tuple[int, Plan], ...], ...]
    first: int
    outcomes: tuple[Plan, ...]

    def parts(self) -> tuple[Plan, ...]:
        return (*(mass for step in self.steps for _, mass in step), *self.outcomes)


@dataclass(eq=False, slots=True)
class Product(Plan):
    factors: tuple[tuple[Plan, int], ...]  # With their powers: equal parts are computed once.

    def parts(self) -> tuple[Plan, ...]:
        return tuple(factor for factor, _ in self.factors)


@dataclass(eq=False, slots=True)
class Total(Plan):
    terms: tuple[Plan, ...]
    weighted: bool  # If so, it may exceed 1 although none of its terms does.

    def parts(self) -> tuple[Plan, ...]:
        return self.terms


@dataclass(eq=False, slots=True)
class Mix(Plan):
    """chance * yes + (1 - chance) * no. `rest` is 1 - chance, for accuracy where that is tiny."""

    chance: Plan
    yes: Plan
    no: Plan
    rest: Plan | None

    def parts(self) -> tuple[Plan, ...]:
        return (self.chance, self.yes, self.no) + ((self.rest,) if self.rest else ())


@dataclass(eq=False, slots=True)
class Meet(Plan):
    """Two enclosures of one quantity."""

    main: Plan
    other: Plan

    def parts(self) -> tuple[Plan, ...]:
        return (self.main, self.other)


@dataclass(eq=False, slots=True)
class Frechet(Plan):
    """Bounds on a conjunction or disjunction of events, however they depend on each other."""

    events: tuple[Plan, ...]
    conjunction: bool

    def parts(self) -> tuple[Plan, ...]:
        return self.events


@dataclass(eq=False, slots=True)
class Call(Plan):
    function: Plan
    arguments: tuple[Node, ...]

    def expressions(self) -> tuple[Node, ...]:
        return self.arguments

    def functions(self) -> tuple[Plan, ...]:
        return (self.function,)


@dataclass(eq=False, slots=True)
class Integral(Plan):
    """The mean of `body`, whose slots are `arity` arguments and then one variable for each law.

    With no argument it is split into boxes. With one, or with `whole`, it is tabulated. Otherwise
    it is summed over a grid for each cell of its caller.
    """

    arity: int
    laws: tuple[SlotLaw, ...]
    body: Plan
    log_size: float = math.inf  # At least the log of an unbounded body's root mean square.
    whole: tuple[bool, ...] = ()  # For each argument: whether callers only pass whole numbers.

    def functions(self) -> tuple[Plan, ...]:
        return (self.body, *_law_functions(self.laws))


@dataclass(eq=False, slots=True)
class Convolution(Plan):
    """t -> the mean of weight(X) * kernel(t + X). Both read slot 1, with slot 0 at 0.

    If X is a count, callers only pass whole numbers.
    """

    law: SlotLaw
    weight: Plan
    kernel: Plan

    def functions(self) -> tuple[Plan, ...]:
        return (self.weight, self.kernel, *_law_functions([self.law]))


Atoms = tuple[tuple[Number, Mass], ...]  # Point masses, in rising order from one at 0.


class CompoundTerm(NamedTuple):
    """The tails of `law` leave out the point masses, and so add up to `rest`."""

    law: SlotLaw
    atoms: Atoms
    rest: Mass


@dataclass(eq=False, slots=True)
class CompoundTail(Plan):
    """A tail of a sum of independent terms, given that some is off its atoms, with mass `rest`."""

    terms: tuple[tuple[CompoundTerm, int], ...]  # Each with its number of copies.
    rest: Mass
    upper: bool

    def functions(self) -> tuple[Plan, ...]:
        return _law_functions(term.law for term, _ in self.terms)


@dataclass(eq=False, slots=True)
class Stacked(Plan):
    """The values of several plans, along a new first array axis."""

    rows: tuple[Plan, ...]

    def parts(self) -> tuple[Plan, ...]:
        return self.rows


@dataclass(eq=False, slots=True)
class Output(Plan):
    """One row of a closed integral of a `Stacked` body. `guide` integrates the sum of the rows."""

    stack: Integral
    guide: Integral
    index: int

    def functions(self) -> tuple[Plan, ...]:
        return self.stack.functions()


@dataclass(eq=False, slots=True)
class Inversion(Plan):
    """The probability that a few linear forms in independent variables lie in one of some boxes."""

    laws: tuple[SlotLaw, ...]
    columns: tuple[tuple[Number, ...], ...]  # For each law, its variable's weight in each form.
    copies: tuple[int, ...]  # For each law, how many such variables there are.
    limits: tuple[tuple[Number, ...], ...]  # For each form, the points that divide its range.
    boxes: tuple[tuple[int, ...], ...]  # For each box, which of those parts each form lies in.

    def functions(self) -> tuple[Plan, ...]:
        return _law_functions(self.laws)


@dataclass(eq=False, slots=True)
class Placeholder(Plan):
    """A function that is filled in later, so that one plan serves many links of a chain."""

    probability: bool


def below(roots: Iterable[Plan], children: Callable[[Plan], Iterable[Plan]]) -> list[Plan]:
    """The plans reached from `roots`, each after its children."""
    seen = set(roots)
    stack = list(seen)
    while stack:
        fresh = [child for child in children(stack.pop()) if child not in seen]
        seen.update(fresh)
        stack.extend(fresh)
    return sorted(seen, key=attrgetter("id"))


def is_table(plan: Plan) -> bool:
    if type(plan) is Integral:
        return plan.arity == 1 or bool(plan.whole)
    return type(plan) in (Convolution, CompoundTail)


def inner_plans(plan: Plan) -> tuple[Plan, ...]:
    return plan.parts() + plan.functions()
