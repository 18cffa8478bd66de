"""Turns comprehensions and quantifiers into loops, narrowed by what their conditions say.

Infinite types need this: `{b for Blip b : Time(b) == t}` visits only the blips of time t.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from hplp.languages.blog import functions
from hplp.languages.blog.core import Bound, Expr, VariableRange
from hplp.languages.blog.syntax import Name
from hplp.languages.blog.types import BOOLEAN, INTEGER, TIMESTEP, Type, set_of

_MIRRORED = {"==": "==", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_COUNTABLE = (INTEGER, TIMESTEP)


class BoundVariable(NamedTuple):
    name: Name
    type: Type
    source: Expr | None


def comprehension(
    variables: Sequence[BoundVariable], conditions: Sequence[Expr], member: Expr
) -> Expr:
    tests = [test for condition in conditions for test in _conjuncts(condition)]
    loops = []
    for i, variable in enumerate(variables):
        unbound = {later.name.text for later in variables[i:]}
        bounds, limits = [], []
        for test in [] if variable.source else list(tests):
            if found := _bound(test, variable, unbound):
                bound, limit = found
                if bound.origin and bound.operator == "==" and bound in bounds:
                    continue
                if bound.origin:
                    bound.origin.narrowed = True
                bounds.append(bound)
                limits.append(limit)
                if bound.origin is None or bound.operator == "==":  # The loop enforces it.
                    tests.remove(test)
        loops.append((variable, tuple(bounds), limits))
    kind, span = set_of(member.type), member.span
    condition = Expr("logic", BOOLEAN, span, tuple(tests), ["&"] * (len(tests) - 1))
    body = Expr("keep", kind, span, (condition, member))
    for (name, domain, source), used, limits in reversed(loops):
        form, args = ("over", [source]) if source else ("each", limits)
        body = Expr(form, kind, name.span, (body, *args), VariableRange(name.text, domain, used))
    return body


def exists(variables: Sequence[BoundVariable], conditions: Sequence[Expr]) -> Expr:
    span = conditions[0].span
    witnesses = comprehension(variables, conditions, Expr("constant", BOOLEAN, span, (), True))
    return Expr("builtin", BOOLEAN, span, (witnesses,), functions.NONEMPTY)


def forall(variables: Sequence[BoundVariable], claim: Expr) -> Expr:
    if claim.form == "logic" and claim.detail == ["=>"]:
        return _negated(exists(variables, [claim.args[0], _negated(claim.args[1])]))
    return _negated(exists(variables, [_negated(claim)]))


def _negated(claim: Expr) -> Expr:
    return Expr("builtin", BOOLEAN, claim.span, (claim,), functions.NOT)


def _conjuncts(condition: Expr) -> list[Expr]:
    if condition.form == "logic" and set(condition.detail) == {"&"}:
        return [test for part in condition.args for test in _conjuncts(part)]
    return [] if condition.form == "constant" and condition.detail is True else [condition]


def _bound(test: Expr, variable: BoundVariable, unbound: set[str]) -> tuple[Bound, Expr] | None:
    if test.form != "compare" or test.detail not in _MIRRORED:
        return None
    left, right = test.args
    for subject, sign, limit in (left, test.detail, right), (right, _MIRRORED[test.detail], left):
        origin = subject.detail if subject.form == "apply" and subject.detail.origin else None
        inner = subject.args[0] if origin else subject
        if inner.form != "variable" or inner.detail != variable.name.text or limit.free & unbound:
            continue
        counted = subject.type in _COUNTABLE and limit.type in _COUNTABLE
        if counted or (origin and sign == "=="):
            return Bound(origin, sign), limit
    return None
