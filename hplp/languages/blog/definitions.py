"""Checks the bodies of functions and number statements, and evidence."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from hplp.languages.blog import functions, types
from hplp.languages.blog.checker import Checker, Scope
from hplp.languages.blog.core import Expr, Function
from hplp.languages.blog.overloads import convert, unify
from hplp.languages.blog.syntax import Observation, Syntax
from hplp.languages.blog.types import ANY, BOOLEAN, COUNTS, INTEGER, MATRIX, REAL, Type
from hplp_solver.errors import LimitError, ModelError

MAX_SYMBOLS = 500


class Evidence(NamedTuple):
    text: str
    left: Expr
    right: Expr


def define_all(checker: Checker) -> None:
    bodies = checker.declared.bodies
    for function, body in bodies.items():
        if body and function.result in (INTEGER, REAL) and _draws_matrix(checker, body):
            function.result = MATRIX  # BLOG never compares a distribution with the declared type.
    # A bare `Set` learns its members' type from its body, which those who use it need to know.
    for function in sorted(bodies, key=lambda f: ANY not in f.result.parts):
        body = bodies[function]
        if body is None:
            raise ModelError(
                f"{function.name} has no definition",
                function.span,
                "write `= expression`, or pass its rows as facts",
            )
        _define(checker, function, body)


def _draws_matrix(checker: Checker, body: Syntax) -> bool:
    if body.form != "call" or body.detail in checker.declared.functions:
        return False
    return any(
        b.draws and b.result in (MATRIX, COUNTS) for b in checker.library.get(body.detail, ())
    )


def _define(checker: Checker, function: Function, body: Syntax) -> None:
    scope = dict(zip(function.variables, function.parameters, strict=True))
    if body.form == "call" and body.detail in ("TabularInterp", "ListInterp"):
        function.body = _table(checker, function, body)
        return
    leaves: list[Expr] = []

    def finish(ends: Sequence[Syntax]) -> tuple[Type, list[Expr]]:
        return function.result, [tail(end) for end in ends]

    def tail(syntax: Syntax) -> Expr:
        if syntax.form in ("if", "case"):
            default = 0 if function.name.startswith("#") else None
            return checker.branches(syntax, scope, finish, default)
        if function.random and _is_input(checker, syntax):
            checker.has_inputs = True
            leaves.append(Expr("input", function.result, syntax.span))
            return leaves[-1]
        leaf = checker.check(syntax, scope, may_draw=function.random)
        leaves.append(leaf)
        if _is_draw(leaf) and leaf.type == INTEGER and function.result.declared:
            return leaf  # It stands for the object of that number.
        return convert(leaf, function.result, f"the value of {function.name}")

    function.body = tail(body)
    function.draws = any(map(_is_draw, leaves))
    function.total = function.result == BOOLEAN and all(map(_is_total, leaves))
    if function.result == BOOLEAN or function.result.declared:
        function.numbered = all(_is_draw(leaf) and leaf.type == INTEGER for leaf in leaves)
    if ANY in function.result.parts:
        found = unify(leaves, f"each value of {function.name}")[0]
        function.result = function.result if found == ANY else found


def _is_input(checker: Checker, syntax: Syntax) -> bool:
    return (
        syntax.form == "name" and syntax.detail == "DontCare" and not _is_known(checker, "DontCare")
    )


def _is_draw(leaf: Expr) -> bool:
    return leaf.form == "builtin" and leaf.detail.draws


def _is_total(leaf: Expr) -> bool:
    """Whether a Boolean is evidently never null."""
    if leaf.form == "builtin":
        return leaf.detail.result in (BOOLEAN, INTEGER)
    return leaf.form in ("logic", "compare") or (leaf.form == "constant" and leaf.type != ANY)


def _table(checker: Checker, function: Function, body: Syntax) -> Expr:
    arity, listed = len(function.parameters), body.detail == "ListInterp"
    first, *cells = body.args
    kinds = function.parameters if listed else (*function.parameters, function.result)
    if first.form != "literal" or first.detail != (arity, INTEGER):
        raise ModelError(
            f"{body.detail} must start with the number of arguments, {arity}", first.span
        )
    if not kinds or len(cells) % len(kinds):
        raise ModelError(f"{body.detail} needs {len(kinds)} entries for each row", body.span)
    if listed and function.result != BOOLEAN:
        raise ModelError("ListInterp defines a Boolean function", body.span, "use TabularInterp")
    if any(kind.parts for kind in function.parameters):
        raise ModelError(f"the arguments of {body.detail} cannot be collections", body.span)
    checked = tuple(
        convert(checker.check(cell, {}), kinds[i % len(kinds)], "this entry")
        for i, cell in enumerate(cells)
    )
    function.total = listed
    return Expr("table", function.result, body.span, checked, listed)


def introduces_symbols(checker: Checker, observation: Observation) -> bool:
    right = observation.right
    if observation.left.form != "comprehension" or right is None or right.form != "set":
        return False
    new = [m.form == "name" and not _is_known(checker, m.detail) for m in right.args]
    if any(new) and not all(new):
        raise ModelError(
            "evidence that names the members of a set needs a new name for each",
            right.args[new.index(False)].span,
            "rename it, or declare the others too",
        )
    return all(new)


def _is_known(checker: Checker, name: str) -> bool:
    return checker.declared.is_declared(name) or name in checker.symbols


def evidence(checker: Checker, observation: Observation) -> Evidence:
    text, left, right = observation
    scope: Scope = {}
    if right is None:
        true = Expr("constant", BOOLEAN, left.span, (), True)
        return Evidence(text, checker.condition(left, scope), true)
    if not introduces_symbols(checker, observation):
        sides = [checker.check(left, scope), checker.check(right, scope)]
        if sides[0].type in (BOOLEAN, REAL) and types.cost(sides[1].type, sides[0].type):
            sides[1] = convert(sides[1], sides[0].type, "the observed value")
        return Evidence(text, *unify(sides, "the observed value")[1])
    bag = checker.check(left, scope)
    names = tuple(member.detail for member in right.args)
    if len(names) > MAX_SYMBOLS:
        problem = f"evidence names more than {MAX_SYMBOLS} members of one set"
        raise LimitError(problem, right.span, "observe the size, and declare distinct objects")
    for position, member in enumerate(right.args):
        if member.detail in checker.symbols:
            raise ModelError(f"{member.detail} is named twice", member.span, "rename one")
        symbol = Function(member.detail, member.span, (), bag.type.element, random=True)
        symbol.body = Expr("symbol", symbol.result, member.span, (bag,), (names, position))
        checker.symbols[symbol.name] = symbol
    size = Expr("builtin", INTEGER, left.span, (bag,), functions.SIZE)
    return Evidence(text, size, Expr("constant", INTEGER, right.span, (), len(names)))
