"""Refuses the powers that BLOG's grammar and mathematics read differently."""

from __future__ import annotations

from collections.abc import Container

from hplp.languages.blog.syntax import Syntax
from hplp_solver.errors import ParseError


def check_powers(chain: Syntax, bracketed: Container[Syntax]) -> None:
    """BLOG works through `*`, `/`, `%` and `^` from the left, after any minus sign."""
    signs = [operator.text for operator in chain.detail]
    for place in (i for i, sign in enumerate(signs) if sign == "^"):
        first, exponent = chain.args[0], chain.args[place + 1]
        odd = exponent.form == "literal" and str(exponent.detail[0]) in tuple("13579")
        negated = first.form == "call" and first.detail == "-" and first not in bracketed
        if not place and (odd or not negated):
            continue
        base, power = _written(chain.args[place]), _written(exponent)
        if place:
            before = _run(chain, place)
            blog = f"({_run(chain, place + 1)}) ^ {power}"
            usual = f"{before} {signs[place - 1]} ({base} ^ {power})"
        else:
            blog, usual = f"({base}) ^ {power}", f"-({_written(first.args[0])} ^ {power})"
        raise ParseError(
            f"BLOG reads this as {blog}, and mathematics as {usual}",
            chain.detail[place].span,
            "write the one that you mean, with its brackets",
        )


def _run(chain: Syntax, count: int) -> str:
    """The first `count` operands of a chain, with their operators."""
    steps = zip(chain.detail, chain.args[1:count], strict=False)
    return _written(chain.args[0]) + "".join(f" {s.text} {_written(x)}" for s, x in steps)


def _written(syntax: Syntax) -> str:
    match syntax.form:
        case "literal" if hasattr(value := syntax.detail[0], "denominator"):
            return str(value if type(value) is int else float(value))
        case "name":
            return syntax.detail
        case "call" if syntax.detail in ("-", "+", "!", "@"):
            return syntax.detail + _written(syntax.args[0])
        case "call":
            return f"{syntax.detail}({', '.join(map(_written, syntax.args))})"
        case "index":
            return "{}[{}]".format(*map(_written, syntax.args))
        case "chain":
            return f"({_run(syntax, len(syntax.args))})"
    return "(...)"
