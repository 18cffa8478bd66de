"""Resolves the names in an expression and works out its type."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from hplp.languages.blog import algebra, functions, ranges, types, variants
from hplp.languages.blog.core import Builtin, Expr, Function
from hplp.languages.blog.declarations import Declarations, unknown
from hplp.languages.blog.overloads import convert, is_numbered, resolve, unify
from hplp.languages.blog.syntax import Name, Syntax
from hplp.languages.blog.types import ANY, BOOLEAN, COUNTS, INTEGER, MATRIX, REAL, Type
from hplp_solver.errors import ModelError, Span
from hplp_solver.ir.nodes import NULL

Scope = Mapping[str, Type]


class Checker:
    def __init__(self, declared: Declarations, library: Mapping[str, list[Builtin]]) -> None:
        self.declared, self.library = declared, library
        self.symbols: dict[str, Function] = {}  # The names that evidence introduces.
        self.has_inputs = False  # Whether some variable is DontCare.

    def check(self, syntax: Syntax, scope: Scope, may_draw: bool = False) -> Expr:
        expression: Expr = getattr(self, f"_{syntax.form}")(syntax, scope)
        if not may_draw and expression.form == "builtin" and expression.detail.draws:
            raise ModelError(
                f"the distribution {expression.detail.name} cannot be used as a value",
                syntax.span,
                f"name it first: `random {expression.type} x ~ {expression.detail.name}(...);`",
            )
        return expression

    def condition(self, syntax: Syntax, scope: Scope) -> Expr:
        return convert(self.check(syntax, scope), BOOLEAN, "a condition")

    def _all(self, parts: Sequence[Syntax], scope: Scope) -> list[Expr]:
        return [self.check(part, scope) for part in parts]

    # Names and calls

    def _literal(self, syntax: Syntax, scope: Scope) -> Expr:
        value, kind = syntax.detail
        return Expr("constant", kind, syntax.span, (), value)

    def _name(self, syntax: Syntax, scope: Scope) -> Expr:
        name, span = syntax.detail, syntax.span
        if name in scope:
            return Expr("variable", scope[name], span, (), name)
        if objects := self.declared.objects.get(name):
            if objects.length not in (None, 1):
                raise ModelError(f"{name} is an array of objects", span, f"pick one: {name}[0]")
            return Expr("constant", objects.type, span, (), objects.first)
        return self._call(syntax, scope)

    def _call(self, syntax: Syntax, scope: Scope) -> Expr:
        name = Name(syntax.detail, syntax.span)
        if not self._candidates(name.text):
            if name.text == "Truncated":
                return variants.truncated(syntax, partial(self.check, scope=scope))
            declared = self.declared
            known = [*scope, *declared.objects, *declared.functions, *self.symbols, *self.library]
            what = "function" if syntax.args else "name"
            raise unknown(what, name, known, "declare it with distinct, fixed or random")
        return self.call(name, self._all(syntax.args, scope))

    def _named(self, syntax: Syntax, scope: Scope) -> Expr:
        return variants.named(syntax, partial(self.check, scope=scope))

    def _candidates(self, name: str) -> list[Function | Builtin]:
        symbol = [self.symbols[name]] if name in self.symbols else []
        return [*symbol, *self.declared.functions.get(name, ()), *self.library.get(name, ())]

    def call(self, name: Name, arguments: Sequence[Expr]) -> Expr:
        chosen, kind, args = resolve(name, self._candidates(name.text), arguments)
        if isinstance(chosen, Function):
            return Expr("apply", kind, name.span, args, chosen)
        if chosen.draws:
            _note_numbers(args)
        if chosen.name in ("min", "max") and args and args[0].form == "set":
            args[0].detail = False  # Duplicates change nothing, so spare the comparisons.
        return Expr("builtin", kind, name.span, args, chosen)

    def _index(self, syntax: Syntax, scope: Scope) -> Expr:
        written, index = syntax.args[0], self.check(syntax.args[1], scope)
        if written.form == "name" and written.detail not in scope:
            objects = self.declared.objects.get(written.detail)
            if objects and objects.length is not None:
                lower = partial(functions.distinct_object, objects.first, objects.length)
                element = Builtin(objects.name, (INTEGER,), objects.type, lower)
                args = (convert(index, INTEGER, "an index"),)
                return Expr("builtin", objects.type, syntax.span, args, element)
        array = self.check(written, scope)
        if array.type.name == "Tuple":
            return _part(array, index)
        row = written.form == "index" and array.detail.lower is algebra.flat_entry
        return self.call(Name("[]", syntax.span), [*(array.args if row else [array]), index])

    # Operators

    def _chain(self, syntax: Syntax, scope: Scope) -> Expr:
        first, *rest = self._all(syntax.args, scope)
        steps: list[Expr] = []
        kind = first.type
        for operator, operand in zip(syntax.detail, rest, strict=True):
            # Stands for the result so far, so that a long chain stays flat.
            so_far = Expr("previous", kind, first.span) if steps else first
            steps.append(self.call(operator, [so_far, operand]))
            kind = steps[-1].type
        return Expr("chain", kind, syntax.span, tuple(steps)) if steps[1:] else steps[0]

    def _logic(self, syntax: Syntax, scope: Scope) -> Expr:
        operands = tuple(self.condition(operand, scope) for operand in syntax.args)
        return Expr("logic", BOOLEAN, syntax.span, operands, [sign.text for sign in syntax.detail])

    def _compare(self, syntax: Syntax, scope: Scope) -> Expr:
        sides = self._all(syntax.args, scope)
        if syntax.detail in ("==", "!="):
            _note_null_test(sides)
            sides = unify(sides, "the other side of this equality")[1]
        elif not all(side.type.declared and side.type == sides[0].type for side in sides):
            _note_numbers(sides)
            sides = [convert(side, REAL, f"each side of {syntax.detail}") for side in sides]
        return Expr("compare", BOOLEAN, syntax.span, tuple(sides), syntax.detail)

    # Branches

    def _if(self, syntax: Syntax, scope: Scope) -> Expr:
        def finish(ends: Sequence[Syntax]) -> tuple[Type, list[Expr]]:
            return unify(self._all(ends, scope), "each branch")

        return self.branches(syntax, scope, finish)

    _case = _if

    def branches(
        self,
        syntax: Syntax,
        scope: Scope,
        finish: Callable[[Sequence[Syntax]], tuple[Type, list[Expr]]],
        default: Any = None,
    ) -> Expr:
        """An `if` or `case`, whose ends `finish` checks. Its last arg is for when none applies."""
        args = syntax.args
        if syntax.form == "if":
            heads = []
            tests = [self.condition(test, scope) for test in args[:-1:2]]
            kind, ends = finish(args[1::2] + args[-1:] * (len(args) % 2))
        else:
            subject, *tests = self._keys([args[0], *args[1::2]], scope)
            heads = [subject]
            kind, ends = finish(args[2::2])
        if default is None:
            default = False if kind == BOOLEAN else NULL
        otherwise = Expr("constant", kind, syntax.span, (), default)
        pairs = [part for pair in zip(tests, ends, strict=False) for part in pair]
        last = ends[-1] if len(ends) > len(tests) else otherwise
        return Expr(syntax.form, kind, syntax.span, (*heads, *pairs, last), default)

    def _keys(self, written: Sequence[Syntax], scope: Scope) -> list[Expr]:
        """A case's subject and keys; `[a, b]` here is several values, whatever their types."""
        if not all(key.form == "array" for key in written):
            return unify(self._all(written, scope), "each key")[1]
        for key in written:
            if len(key.args) != len(written[0].args):
                raise ModelError(f"this key needs {len(written[0].args)} parts", key.span)
        parts = zip(*(key.args for key in written), strict=True)
        columns = [unify(self._all(column, scope), "each key")[1] for column in parts]
        return [_tuple([c[i] for c in columns], key.span) for i, key in enumerate(written)]

    # Collections

    def _map(self, syntax: Syntax, scope: Scope) -> Expr:
        key, keys = unify(self._all(syntax.args[::2], scope), "each key")
        value, values = unify(self._all(syntax.args[1::2], scope), "each value")
        pairs = tuple(_tuple(pair, syntax.span) for pair in zip(keys, values, strict=True))
        return Expr("tuple", Type(types.MAP.name, (key, value)), syntax.span, pairs)

    def _set(self, syntax: Syntax, scope: Scope) -> Expr:
        kind, members = unify(self._all(syntax.args, scope), "each member")
        return Expr("set", types.set_of(kind), syntax.span, tuple(members), True)

    def _array(self, syntax: Syntax, scope: Scope) -> Expr:
        span, lengths = syntax.span, syntax.detail
        entries = self._all(syntax.args, scope)
        if len(lengths) == 1 and _is_mixed(entries):
            return _tuple(entries, span)
        kind, entries = unify(entries, "each entry")
        if kind in (INTEGER, REAL) or not entries:
            if len(set(lengths)) > 1:
                raise ModelError("the rows of this matrix differ in length", span)
            kind = types.array_of(kind if entries else REAL)
            literal = Builtin("[...]", (), kind, partial(algebra.assemble, len(lengths)))
            return Expr("builtin", kind, span, tuple(entries), literal)
        if kind in (MATRIX, COUNTS):
            if all(entry.form == "array" and len(entry.detail) == 1 for entry in syntax.args):
                lengths = (1,) * len(entries) if len(lengths) == 1 else lengths  # [[1, 2], [3, 4]]
            if len(lengths) > 1:
                blocks = iter(entries)
                rows = [[next(blocks) for _ in range(length)] for length in lengths]
                joined = tuple(Expr("builtin", kind, span, tuple(r), algebra.HSTACK) for r in rows)
                return Expr("builtin", kind, span, joined, algebra.VSTACK)
        return Expr("tuple", types.array_of(kind), span, tuple(entries))

    def _comprehension(self, syntax: Syntax, scope: Scope) -> Expr:
        variables, inner = self._binders(syntax, scope)
        heads = self._all(syntax.args[1:], inner)
        member = _tuple(heads, syntax.span) if heads[1:] else heads[0]
        return ranges.comprehension(variables, [self.condition(syntax.args[0], inner)], member)

    def _exists(self, syntax: Syntax, scope: Scope) -> Expr:
        variables, inner = self._binders(syntax, scope)
        return ranges.exists(variables, [self.condition(syntax.args[0], inner)])

    def _forall(self, syntax: Syntax, scope: Scope) -> Expr:
        variables, inner = self._binders(syntax, scope)
        return ranges.forall(variables, self.condition(syntax.args[0], inner))

    def _binders(self, syntax: Syntax, scope: Scope) -> tuple[list[ranges.BoundVariable], Scope]:
        variables, inner = [], dict(scope)
        for binder in syntax.detail:
            kind, source = self.declared.type(binder.type), None
            if binder.source:
                source = convert(self.check(binder.source, inner), types.set_of(kind), "the range")
            variables.append(ranges.BoundVariable(binder.name, kind, source))
            inner[binder.name.text] = kind
        return variables, inner


def _note_numbers(operands: Sequence[Expr]) -> None:
    """A row that a table lacks would make both `x > 1` and `x <= 1` false."""
    for operand in operands:
        if operand.form == "apply" and operand.type in (INTEGER, REAL, MATRIX):
            operand.detail.needs_rows = True
        elif operand.form in ("builtin", "chain"):
            _note_numbers(operand.args)


def _note_null_test(sides: Sequence[Expr]) -> None:
    for side, other in (sides, sides[::-1]):
        if side.form == "apply" and other.form == "constant" and other.detail is NULL:
            side.detail.may_be_null = True


def _is_mixed(entries: Sequence[Expr]) -> bool:
    """Whether no one type fits them."""
    kinds = [entry.type for entry in entries]
    as_numbers = [INTEGER if is_numbered(entry) else entry.type for entry in entries]
    return not (types.common(kinds) or types.common(as_numbers))


def _part(mixed: Expr, index: Expr) -> Expr:
    kinds = mixed.type.parts
    if index.form != "constant" or index.type != INTEGER or index.detail >= len(kinds):
        problem = f"a list of several types takes a fixed index from 0 to {len(kinds) - 1}"
        raise ModelError(problem, index.span)
    kind = kinds[index.detail]
    item = Builtin("[]", (mixed.type, INTEGER), kind, functions.item)
    return Expr("builtin", kind, mixed.span, (mixed, index), item)


def _tuple(parts: Sequence[Expr], span: Span) -> Expr:
    return Expr("tuple", Type("Tuple", tuple(p.type for p in parts) or (ANY,)), span, tuple(parts))
