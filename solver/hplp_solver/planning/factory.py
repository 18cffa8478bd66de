"""Makes plans, folding constants and sharing equal parts."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import reduce
from typing import Any, TypeVar

from hplp_solver.integration.plan import (
    Batch,
    Call,
    CompoundTail,
    Constant,
    Convolution,
    Frechet,
    Integral,
    Inversion,
    Meet,
    Mix,
    Output,
    Placeholder,
    Plan,
    Product,
    Range,
    Total,
    Weight,
)
from hplp_solver.ir.nodes import Slot
from hplp_solver.normal_form.forms import split
from hplp_solver.numerics.mass import ALL, NONE, UNIT, Mass

P = TypeVar("P", bound=Plan)
LEAST_BATCH = 8


class Plans:
    def __init__(self) -> None:
        self._plans: dict[tuple[type, tuple[Any, ...]], Any] = {}
        self.zero, self.one = self.constant(NONE), self.constant(ALL)

    def make(self, kind: type[P], *fields: Any) -> P:
        if (kind, fields) in self._plans:
            return self._plans[kind, fields]
        plan = self._plans[kind, fields] = kind(*fields)
        plan.id = len(self._plans)
        inner = plan.parts() + plan.functions()
        if isinstance(plan, Constant):
            plan.closed, plan.bounded = True, plan.mass.hi <= UNIT
        elif isinstance(plan, Placeholder):
            plan.closed, plan.bounded = False, plan.probability
        else:
            combines = kind in (Product, Total, Mix, Meet, Frechet)
            whole = kind in (Inversion, Output) or (isinstance(plan, Integral) and not plan.arity)
            plan.closed = whole or (combines and all(part.closed for part in inner))
            weighted = kind is Weight or (isinstance(plan, Total) and plan.weighted)
            exact = kind in (Range, Inversion, CompoundTail)
            plan.bounded = exact or (not weighted and all(part.bounded for part in inner))
        gridded = kind in (Convolution, CompoundTail) or (kind is Integral and not plan.closed)
        plan.tabulated = gridded or any(part.tabulated and not part.closed for part in inner)
        return plan

    def constant(self, mass: Mass) -> Plan:
        return self.make(Constant, mass)

    def _batched(self, plans: Iterable[Plan], conjunction: bool) -> list[Plan]:
        groups: dict[Hashable, list[Plan]] = defaultdict(list)
        for plan, copies in Counter(plans).items():
            key: Hashable = None
            if (
                type(plan) is Range
                and copies == 1
                and plan.law.values
                and not plan.law.discrete
                and len(plan.expressions()) == 1
            ):
                scale, primitive, _ = split(plan.expressions()[0])
                key = primitive, plan.law.family, plan.high is None, scale > 0
            groups[key] += [plan] * copies
        result = groups.pop(None, [])
        for key, group in groups.items():
            assert isinstance(key, tuple)
            result += (
                group
                if len(group) < LEAST_BATCH
                else [self.make(Batch, tuple(group), key[0], conjunction)]
            )
        return result

    def product(self, factors: Sequence[Plan]) -> Plan:
        powers: Counter[Plan] = Counter()
        for factor in factors if len(factors) < LEAST_BATCH else self._batched(factors, True):
            if type(factor) is Product and len(factor.factors) <= 4:  # Long ones stay shared.
                powers.update(dict(factor.factors))
            else:
                powers[factor] += 1
        if self.zero in powers:
            return self.zero
        constants = [plan for plan in powers if type(plan) is Constant]
        scale = reduce(Mass.times, (plan.mass.power(powers.pop(plan)) for plan in constants), ALL)
        if scale != ALL or not powers:
            powers[self.constant(scale)] = 1
        if powers.total() == 1:
            return next(iter(powers))
        return self.make(Product, tuple(sorted(powers.items(), key=lambda item: item[0].id)))

    def total(self, terms: Iterable[Plan], weighted: bool = False) -> Plan:
        """Unless `weighted`, the terms are the probabilities of events that exclude each other."""
        terms = list(terms)
        fixed = reduce(Mass.plus, (term.mass for term in terms if type(term) is Constant), NONE)
        rest = [term for term in terms if type(term) is not Constant]
        if fixed != NONE or not rest:
            rest.append(self.constant(fixed))
        return (
            rest[0]
            if len(rest) == 1
            else self.make(Total, tuple(sorted(rest, key=lambda plan: plan.id)), weighted)
        )

    def mix(self, chance: Plan, yes: Plan, no: Plan, rest: Plan | None = None) -> Plan:
        if yes is no or chance is self.one or rest is self.zero:
            return yes
        if chance is self.zero:
            return no
        if type(chance) is Constant and type(rest) is Constant and rest.mass.hi < chance.mass.hi:
            return self.mix(rest, no, yes)
        if no is self.zero:
            return self.product([chance, yes])
        if type(chance) is Constant and type(yes) is Constant and type(no) is Constant:
            return self.constant(chance.mass.mix(yes.mass, no.mass))
        return self.make(Mix, chance, yes, no, None if type(chance) is Constant else rest)

    def any_of(self, events: Sequence[Plan]) -> Plan:
        """For independent events. A balanced tree computes n equal ones in log n steps."""
        events = events if len(events) < LEAST_BATCH else self._batched(events, False)
        fixed: list[Plan] = [event for event in events if type(event) is Constant]
        level = sorted(
            (event for event in events if type(event) is not Constant), key=lambda plan: plan.id
        )
        if fixed:
            level.append(reduce(lambda a, b: self.mix(a, self.one, b), fixed))
        while len(level) > 1:
            pairs = zip(level[::2], level[1::2], strict=False)
            level = [self.mix(a, self.one, b) for a, b in pairs] + level[len(level) & ~1 :]
        return level[0]

    def call(self, function: Plan, arguments: Sequence[Any]) -> Plan:
        same_slots = all(type(x) is Slot and x.index == i for i, x in enumerate(arguments))
        if function.closed or (same_slots and type(function) in (Product, Total, Mix)):
            return function
        return self.make(Call, function, tuple(arguments))
