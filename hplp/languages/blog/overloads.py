"""Finds the function that a call means, and converts values between types."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from hplp.languages.blog import algebra, functions, laws, types
from hplp.languages.blog.core import Builtin, Expr, Function
from hplp.languages.blog.syntax import Name
from hplp.languages.blog.types import ANY, BOOLEAN, INTEGER, REAL, Type
from hplp_solver.errors import ModelError

if TYPE_CHECKING:
    from hplp.languages.extensions import Extensions

_CONVERSIONS = functions.CONVERSIONS | algebra.CONVERSIONS


def library(extensions: Extensions | None) -> dict[str, list[Builtin]]:
    """The overloads of every built-in name. An extension replaces a built-in of its name."""
    table = defaultdict(list)
    for builtin in (*functions.FUNCTIONS, *algebra.FUNCTIONS, *laws.LAWS):
        table[builtin.name].append(builtin)
    for name, family in extensions.distributions.items() if extensions else ():
        table[name] = [laws.of_family(name, family)]
    for name, operator in extensions.functions.items() if extensions else ():
        result = BOOLEAN if operator.boolean else INTEGER if operator.integer else REAL
        lower = functions.applying(operator)
        table[name] = [Builtin(name, (REAL,) * n, result, lower, repeats=n > 0) for n in (0, 1)]
    return dict(table)


def cost(expression: Expr, wanted: Type) -> int | None:
    found = types.cost(expression.type, wanted)
    return types.cost(INTEGER, wanted) if found is None and is_numbered(expression) else found


def is_numbered(expression: Expr) -> bool:
    return expression.form == "apply" and expression.detail.numbered


def convert(expression: Expr, wanted: Type, role: str) -> Expr:
    if cost(expression, wanted) is None:
        raise ModelError(
            f"{role} must be {a(wanted)}, but this is {a(expression.type)}", expression.span
        )
    if lower := _CONVERSIONS.get((expression.type, wanted)):
        conversion = Builtin("conversion", (expression.type,), wanted, lower)
        return Expr("builtin", wanted, expression.span, (expression,), conversion)
    return expression


def unify(expressions: Sequence[Expr], role: str) -> tuple[Type, list[Expr]]:
    """Converts them all to one type."""
    kind = types.common(expression.type for expression in expressions)
    kind = kind or types.common(INTEGER if is_numbered(e) else e.type for e in expressions)
    kind = kind or next(e.type for e in expressions if e.type != ANY)
    return kind, [convert(expression, kind, role) for expression in expressions]


def resolve(
    name: Name, candidates: Sequence[Function | Builtin], arguments: Sequence[Expr]
) -> tuple[Function | Builtin, Type, tuple[Expr, ...]]:
    """The first of the candidates that fit best, its result type and the converted arguments."""
    fits = [
        (sum(c or 0 for c in costs), order)
        for order, candidate in enumerate(candidates)
        if (wanted := _wanted(candidate, len(arguments))) is not None
        and None not in (costs := list(map(cost, arguments, wanted)))
    ]
    if not fits:
        raise _mismatch(name, candidates, arguments)
    chosen = candidates[min(fits)[1]]
    pairs = zip(arguments, _wanted(chosen, len(arguments)) or (), strict=True)
    converted = tuple(convert(argument, wanted, "an argument") for argument, wanted in pairs)
    if isinstance(chosen, Function):
        for argument, plain in zip(converted, chosen.parameters, strict=True):
            if ANY in plain.parts and any(part.parts for part in argument.type.parts):
                hint = f"declare the parameter as {argument.type}"
                raise ModelError(f"a plain {plain} cannot hold collections", argument.span, hint)
    result = chosen.result
    if not isinstance(result, Type):
        result = result(*(argument.type for argument in converted))
    return chosen, result, converted


def _wanted(candidate: Function | Builtin, count: int) -> tuple[Type, ...] | None:
    listed = candidate.parameters
    if candidate.repeats and count > len(listed):
        return listed + listed[-1:] * (count - len(listed))
    return listed if len(listed) == count else None


def _mismatch(
    name: Name, candidates: Sequence[Function | Builtin], arguments: Sequence[Expr]
) -> ModelError:
    def listing(kinds: Sequence[Type]) -> str:
        return f"({', '.join(map(str, kinds))})"

    alike = [c for c in candidates if _wanted(c, len(arguments)) is not None]
    span = name.span
    if len(alike) == 1:
        pairs = zip(arguments, _wanted(alike[0], len(arguments)) or (), strict=True)
        span = next(argument.span for argument, wanted in pairs if cost(argument, wanted) is None)
    forms = " or ".join(listing(candidate.parameters) for candidate in alike or candidates)
    title = "indexing" if name.text == "[]" else name.text
    found = listing([argument.type for argument in arguments]) if arguments else "no arguments"
    return ModelError(f"{title} cannot take {found}", span, f"it takes {forms}")


def a(kind: Type) -> str:
    return f"an {kind}" if kind.name[0] in "AEIOU" else f"a {kind}"
