"""The names that a program declares: types, distinct objects, functions and number statements."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hplp.languages.blog import syntax, types
from hplp.languages.blog.core import Function
from hplp.languages.blog.syntax import Name, Syntax, TypeName
from hplp.languages.blog.types import Type
from hplp.languages.hints import suggestion
from hplp_solver.errors import LimitError, ModelError

MAX_PARAMETERS = 30


class DistinctObjects(NamedTuple):
    """One distinct object, or an array of them."""

    name: str
    type: Type
    first: int
    length: int | None


def unknown(what: str, name: Name, known: Iterable[str], hint: str) -> ModelError:
    hint = suggestion(name.text, known) or hint
    return ModelError(f"unknown {what} {name.text}", name.span, hint)


class Declarations:
    """Statements may come in any order."""

    def __init__(self, statements: Sequence[syntax.Statement]) -> None:
        self.types = dict(types.BUILT_IN)
        self.sizes: defaultdict[Type, int] = defaultdict(int)  # How many distinct objects.
        self.objects: dict[str, DistinctObjects] = {}
        self.functions: defaultdict[str, list[Function]] = defaultdict(list)
        self.numbers: defaultdict[Type, list[Function]] = defaultdict(list)
        self.bodies: dict[Function, Syntax | None] = {}
        self._in_order: defaultdict[Type, list[DistinctObjects]] = defaultdict(list)
        steps = {
            syntax.TypeDeclaration: self._add_types,
            syntax.Distinct: self._add_objects,
            syntax.Origin: self._add_origin,
            syntax.FunctionDefinition: self._add_definition,
            syntax.NumberStatement: self._add_number,
        }
        for form, add in steps.items():
            for statement in statements:
                if type(statement) is form:
                    add(statement)  # type: ignore[operator]

    def type(self, written: TypeName) -> Type:
        name = written.name
        if name.text not in self.types:
            raise unknown("type", name, self.types, f"declare it with `type {name.text};`")
        kind = self.types[name.text]
        if written.parts:
            if len(written.parts) != len(kind.parts):
                raise ModelError(f"{kind} takes {len(kind.parts)} types in <>", name.span)
            kind = Type(kind.name, tuple(map(self.type, written.parts)))
            kind = types.array_of(kind.element) if kind.name == types.ARRAY.name else kind
        if written.dimensions:
            kind = types.array_of(kind)
        for _ in range(1, written.dimensions):
            kind = kind if kind in (types.MATRIX, types.COUNTS) else types.array_of(kind)
        return kind

    def object_name(self, kind: Type, number: int) -> str | None:
        if not 0 <= number < self.sizes[kind]:
            return None
        groups = self._in_order[kind]
        group = groups[bisect_right(groups, number, key=lambda objects: objects.first) - 1]
        return group.name if group.length in (None, 1) else f"{group.name}[{number - group.first}]"

    def is_declared(self, name: str) -> bool:
        """As a constant, that is, without arguments."""
        return name in self.objects or any(not f.parameters for f in self.functions.get(name, ()))

    def add(self, function: Function) -> None:
        twin = any(f.parameters == function.parameters for f in self.functions[function.name])
        if twin or (not function.parameters and function.name in self.objects):
            raise _twice(Name(function.name, function.span))
        self.functions[function.name].append(function)

    def _add_types(self, statement: syntax.TypeDeclaration) -> None:
        for name in statement.names:
            if name.text in types.BUILT_IN.keys() - {"Set", "Array", "List", "Map"}:
                raise ModelError(
                    f"{name.text} is a built-in type", name.span, "choose another name"
                )
            self.types[name.text] = Type(name.text, declared=True)

    def _own_type(self, written: TypeName) -> Type:
        kind = self.type(written)
        if not kind.declared:
            problem = f"{kind} is built in, so it cannot be given objects"
            raise ModelError(problem, written.name.span, "declare a type of your own")
        return kind

    def _add_objects(self, statement: syntax.Distinct) -> None:
        kind = self._own_type(statement.type)
        for name, length in statement.objects:
            if name.text in self.objects:
                raise _twice(name)
            group = self.objects[name.text] = DistinctObjects(
                name.text, kind, self.sizes[kind], length
            )
            self._in_order[kind].append(group)
            self.sizes[kind] += 1 if length is None else length

    def _add_origin(self, statement: syntax.Origin) -> None:
        kind, result = self._own_type(statement.type), self.type(statement.result)
        if result.parts:
            raise ModelError(f"an origin cannot be a {result}", statement.name.span)
        self.add(Function(*statement.name, (kind,), result, origin=True))

    def _add_definition(self, statement: syntax.FunctionDefinition) -> None:
        parameters = tuple(self.type(binder.type) for binder in statement.parameters)
        variables = _variables([binder.name for binder in statement.parameters])
        result = self.type(statement.result)
        function = Function(*statement.name, parameters, result, variables, statement.random)
        self.add(function)
        self.bodies[function] = statement.body

    def _add_number(self, statement: syntax.NumberStatement) -> None:
        kind = self._own_type(TypeName(statement.type, (), 0))
        origins = tuple(self._origin(name, kind) for name, _ in statement.origins)
        _variables([name for name, _ in statement.origins])
        if any(set(other.origins) == set(origins) for other in self.numbers[kind]):
            problem = f"{kind} already has a number statement with these origins"
            raise ModelError(problem, statement.type.span, "keep one of the two")
        function = Function(
            f"#{kind}",
            statement.type.span,
            tuple(origin.result for origin in origins),
            types.INTEGER,
            _variables([variable for _, variable in statement.origins]),
            random=True,
            origins=origins,
        )
        self.numbers[kind].append(function)
        self.bodies[function] = statement.body

    def _origin(self, name: Name, kind: Type) -> Function:
        for function in self.functions.get(name.text, ()):
            if function.origin and function.parameters == (kind,):
                return function
        everything = (f for functions in self.functions.values() for f in functions)
        known = [f.name for f in everything if f.origin and f.parameters == (kind,)]
        raise unknown("origin function", name, known, f"declare `origin Type {name.text}({kind});`")


def _variables(names: Sequence[Name]) -> tuple[str, ...]:
    if len(names) > MAX_PARAMETERS:
        problem = f"a function has more than {MAX_PARAMETERS} parameters"
        raise LimitError(problem, names[0].span, "pass an array")
    texts = tuple(name.text for name in names)
    for i, name in enumerate(names):
        if name.text in texts[:i]:
            raise _twice(name)
    return texts


def _twice(name: Name) -> ModelError:
    return ModelError(f"{name.text} is declared twice", name.span, "rename or remove one")
