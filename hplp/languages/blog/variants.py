"""Checks the two forms that build on another distribution: named parameters and `Truncated`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from hplp.languages.blog import laws
from hplp.languages.blog.calls import BuiltinCall
from hplp.languages.blog.core import Expr
from hplp.languages.blog.overloads import convert
from hplp.languages.blog.syntax import Syntax
from hplp.languages.blog.types import INTEGER, REAL
from hplp_solver.distributions import FAMILIES
from hplp_solver.errors import ModelError
from hplp_solver.ir.nodes import Node, Var

Check = Callable[..., Expr]  # Checks a piece of syntax in the current scope.


def named(syntax: Syntax, check: Check) -> Expr:
    title, names = syntax.detail
    if title not in laws.FAMILY_NAMES:
        hint = f"leave the names out; they suit {', '.join(laws.FAMILY_NAMES)}"
        raise ModelError(f"{title} takes no named parameters", syntax.span, hint)
    family = FAMILIES[laws.FAMILY_NAMES[title]]

    def lower(call: BuiltinCall, *values: Node) -> Node:
        from hplp_solver.distributions.named import positional  # Few programs need it.

        parameters = positional(call.graph, family, list(zip(names, values, strict=True)))
        return laws.draw(call, family, *parameters)

    args = tuple(convert(check(arg), REAL, "a parameter") for arg in syntax.args)
    kind = INTEGER if family.kind == "count" else REAL
    return Expr(
        "builtin", kind, syntax.span, args, laws.law(title, (REAL,) * len(args), kind, lower)
    )


def truncated(syntax: Syntax, check: Check) -> Expr:
    hint = "write Truncated(Gaussian(0, 1), 0, inf)"
    if len(syntax.args) != 3:
        raise ModelError("Truncated takes a distribution and two ends", syntax.span, hint)
    base = check(syntax.args[0], may_draw=True)
    problem = "Truncated needs a distribution over numbers"
    if base.form != "builtin" or not base.detail.draws or base.type not in (REAL, INTEGER):
        raise ModelError(problem, base.span, hint)
    cuts = [not _is_infinite(end, sign) for end, sign in zip(syntax.args[1:], "-+", strict=True)]
    ends = [check(end) for end, cut in zip(syntax.args[1:], cuts, strict=True) if cut]

    def lower(call: BuiltinCall, *values: Node) -> Node:
        from hplp_solver.distributions.truncated import truncate  # Few programs need it.

        whole = base.detail.lower(call, *values[: len(base.args)])
        if whole is call.graph.null:
            return whole
        if type(whole) is not Var:
            raise ModelError(f"Truncated cannot take {base.detail.name} here", base.span, hint)
        limits = iter(values[len(base.args) :])
        lo, hi = (next(limits) if cut else None for cut in cuts)
        family, parameters = truncate(call.graph, whole.family, whole.args, lo, hi)
        return laws.draw(call, family, *parameters)

    args: Sequence[Expr] = (*base.args, *(convert(end, REAL, "an end") for end in ends))
    builtin = laws.law("Truncated", tuple(arg.type for arg in args), base.type, lower)
    return Expr("builtin", base.type, syntax.span, tuple(args), builtin)


def _is_infinite(end: Syntax, sign: str) -> bool:
    if end.form == "call" and end.detail == sign and len(end.args) == 1:
        return _is_infinite(end.args[0], "+")
    return sign == "+" and end.form == "name" and end.detail == "inf"
