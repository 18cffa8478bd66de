"""Grounds checked expressions into nodes of the ground model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from hplp.languages.blog.builder import EAGER, Builder
from hplp.languages.blog.calls import BuiltinCall
from hplp.languages.blog.core import Expr, Function
from hplp.languages.blog.declarations import Declarations
from hplp.languages.blog.instances import Instance, Instances
from hplp.languages.blog.sets import Sets
from hplp.languages.blog.types import ANY, BOOLEAN, COUNTS, MATRIX, REAL, SET, Type
from hplp.languages.blog.universe import Universe
from hplp.languages.blog.values import Single, Value
from hplp_solver.distributions import UNIFORM_INT
from hplp_solver.errors import HplpError, ModelError
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Apply, Const, Node, Sum, postorder

_UNCOUNTABLE = (REAL, MATRIX, COUNTS)


class Scope(NamedTuple):
    variables: Mapping[str, Any]
    owner: Instance | None  # Whose body this is.
    guard: Node  # Where this branch of the body is taken.
    previous: Any = None  # The result so far, in a chain of operators.

    def bind(self, name: str, value: Value) -> Scope:
        return self._replace(variables={**self.variables, name: value})


class BlogLowering:
    def __init__(self, declared: Declarations) -> None:
        self.graph = Graph()
        self.instances = Instances(self._compute, self._spell)
        closed = {t: n for t, n in declared.sizes.items() if not declared.numbers[t]}
        self.build = Builder(self.graph, self.instances, closed)
        self.sets = Sets(self.build)
        self.universe = Universe(declared, self.sets, self.instance)
        # Given the evidence, whatever uses one of these may as well use its observed value.
        self.observed: dict[Instance, Node] = {}
        self._loops: dict[tuple[Any, ...], Value] = {}
        self._tables: dict[Expr, dict[tuple[Any, ...], Any]] = {}
        self._applied: defaultdict[tuple[Function, bool], list[Instance]] = defaultdict(list)
        self._forms = {name[4:]: getattr(self, name) for name in dir(self) if name[:4] == "_on_"}

    def ground(self, expression: Expr) -> Any:
        """The value of an expression that has no free variables."""
        return self.value(expression, Scope({}, None, self.graph.true))

    def value(self, expression: Expr, scope: Scope) -> Any:
        try:
            value = self._forms[expression.form](expression, scope)
        except HplpError as error:
            if error.span:
                raise
            raise type(error)(error.problem, expression.span, error.hint) from None
        if not (isinstance(value, Node) or expression.type.parts):
            hint = "declare what its set or array holds, as in Set<Set<Person>>"
            raise ModelError("this is a collection, not one value", expression.span, hint)
        return value

    def _values(self, expression: Expr, scope: Scope) -> list[Any]:
        return [self.value(arg, scope) for arg in expression.args]

    def _where(self, condition: Node, expression: Expr, scope: Scope) -> Any:
        """The value of an expression that matters only where a condition holds."""
        if scope.owner and scope.owner.function.draws:
            scope = scope._replace(guard=self.graph.conjoin([scope.guard, condition]))
        kind = ANY if expression.type == BOOLEAN else expression.type
        return self.build.guarded(partial(self.value, expression, scope), kind, condition)

    # Functions

    def _on_apply(self, expression: Expr, scope: Scope) -> Any:
        function, graph, build = expression.detail, self.graph, self.build
        arguments = self._values(expression, scope)
        if function.origin:
            origin = partial(self.universe.origin, function)
            return build.spread_all(arguments, origin, _loose(function.result))
        if graph.null in arguments:
            return graph.null
        split = [self._splits(function, *pair) for pair in enumerate(arguments)]
        keys = [argument for argument, by_value in zip(arguments, split, strict=True) if by_value]

        def branch(*values: Node) -> Any:
            known = dict(zip(keys, values, strict=True))
            return self.instance(function, tuple(known.get(x, x) for x in arguments))

        result = build.spread_all(keys, branch, _kind(function)) if keys else branch()
        # A call on null is null, which needs saying unless the result sees to that itself.
        unsafe = arguments if function.total else [x for x in arguments if x not in keys]
        unsafe = [
            x for x in unsafe if build.defined(x) is not graph.true and not _spoils(x, result)
        ]
        return build.choose([(graph.conjoin(map(build.defined, unsafe)), result)], graph.null)

    def _splits(self, function: Function, position: int, argument: Value) -> bool:
        """Whether a call branches on a random argument's value, rather than passing it in."""
        if type(argument) is Const or not isinstance(argument, Node):
            return False
        if function.body.form == "table":
            return True
        values = self.build.supports.of(argument)
        if function.parameters[position] in _UNCOUNTABLE:
            return bool(values) and function.draws
        few = values is not None and len(values) <= EAGER
        return few or function.random or self.instances.is_open(function)

    def instance(self, function: Function, arguments: tuple[Value, ...]) -> Any:
        instance = Instance(function, arguments)
        return self.observed.get(instance) or self.definition(instance)

    def definition(self, instance: Instance) -> Any:
        value = self.instances.value(instance)
        if value is None:
            work = partial(self.definition, instance)
            return self.build.later(work, _kind(instance.function), instance)
        return value

    def _compute(self, instance: Instance) -> Value:
        function, arguments = instance
        variables = dict(zip(function.variables, arguments, strict=True))
        value = self.value(function.body, Scope(variables, instance, self.graph.true))
        if function.total:
            value = self.build.truth(value)
        if function.draws and any(t in _UNCOUNTABLE or t.parts for t in function.parameters):
            value = self._remembered(instance, value)
        if function.random and isinstance(value, Node) and value.args:
            self.graph.labels.setdefault(value, self._spell(instance))
        return value

    def _remembered(self, instance: Instance, fresh: Value) -> Value:
        """An earlier instance's value where the arguments turn out the same, else `fresh`."""
        function, arguments = instance
        random = any(type(argument) is not Const for argument in arguments)
        rivals = self._applied[function, True] + (self._applied[function, False] if random else [])
        same = [(self.sets.equal(arguments, rival.arguments), rival) for rival in rivals]
        value = self.build.choose([(c, self.instance(*rival)) for c, rival in same], fresh)
        self._applied[function, random].append(instance)
        return value

    def _spell(self, instance: Instance | None) -> str:
        if instance is None or not instance.arguments:
            return instance.function.name if instance else ""
        shown = (
            self.universe.spell(x.value, kind) if type(x) is Const else "..."
            for x, kind in zip(instance.arguments, instance.function.parameters, strict=True)
        )
        return f"{instance.function.name}({', '.join(shown)})"

    def _on_builtin(self, expression: Expr, scope: Scope) -> Any:
        spell = partial(self._spell, scope.owner)
        tools = self.graph, self.build, self.sets, self.universe
        call = BuiltinCall(*tools, expression, scope.owner, spell, scope.guard)
        return expression.detail.lower(call, *self._values(expression, scope))

    def _on_table(self, expression: Expr, scope: Scope) -> Any:
        arity, listed = len(scope.variables), expression.detail
        if expression not in self._tables:
            cells, width = self._values(expression, scope), arity + (not listed)
            rows = [cells[i : i + width] for i in range(0, len(cells), width)]
            if any(type(key) is not Const for row in rows for key in row[:arity]):
                raise ModelError("the keys of a table must be plain constants")
            true = self.graph.true
            self._tables[expression] = {tuple(r[:arity]): true if listed else r[-1] for r in rows}
        value = self._tables[expression].get(tuple(scope.variables.values()))
        if value is not None or listed:
            return value or self.graph.false
        assert scope.owner
        function = scope.owner.function
        if function.needs_rows and not function.may_be_null:
            problem = f"the table of {function.name} has no value for {self._spell(scope.owner)}"
            hint = f"add it, or test for it with {function.name}(...) == null"
            raise ModelError(problem, hint=hint)
        return self.graph.null

    def _on_input(self, expression: Expr, scope: Scope) -> Node:
        if scope.owner not in self.observed:
            name = self._spell(scope.owner)
            problem = f"{name} is DontCare, so it has no value unless it is observed"
            raise ModelError(problem, hint=f"add `obs {name} = ...;`, or give it a distribution")
        return self.observed[scope.owner]

    # Leaves and operators

    def _on_constant(self, expression: Expr, scope: Scope) -> Node:
        return self.graph.const(expression.detail)

    def _on_variable(self, expression: Expr, scope: Scope) -> Any:
        return scope.variables[expression.detail]

    def _on_previous(self, expression: Expr, scope: Scope) -> Any:
        return scope.previous

    def _on_chain(self, expression: Expr, scope: Scope) -> Any:
        for step in expression.args:
            scope = scope._replace(previous=self.value(step, scope))
        return scope.previous

    def _on_compare(self, expression: Expr, scope: Scope) -> Node:
        (left, right), sign = self._values(expression, scope), expression.detail
        if sign in ("==", "!="):
            same = self.sets.equal(left, right)
            return same if sign == "==" else self.graph.negate(same)
        if sign[0] == ">":
            left, right = right, left
        return self.build.less(left, right, strict=len(sign) == 1)

    def _on_logic(self, expression: Expr, scope: Scope) -> Node:
        graph = self.graph
        if not expression.args:
            return graph.true
        result = self.build.truth(self.value(expression.args[0], scope))
        steps = zip(expression.detail, expression.args[1:], strict=True)
        for sign, run in groupby(steps, key=lambda step: step[0]):
            operands = [operand for _, operand in run]
            if sign == "=>":
                for operand in operands:
                    result = self._connect("|", graph.negate(result), [operand], scope)
            else:
                result = self._connect(sign, result, operands, scope)
        return result

    def _connect(self, sign: str, first: Node, operands: Iterable[Expr], scope: Scope) -> Node:
        """Stops early, since a later operand may be well founded only if the earlier allow."""
        graph = self.graph
        settled = graph.false if sign == "&" else graph.true
        parts, certain = [first], type(first) is Const
        for operand in operands:
            if parts[-1] is settled:
                break
            work = partial(self._condition, operand, scope)
            parts.append(work() if certain else self.build.guarded(work, BOOLEAN))
            certain = certain and type(parts[-1]) is Const
        return graph.conjoin(parts) if sign == "&" else graph.disjoin(parts)

    def _condition(self, expression: Expr, scope: Scope) -> Node:
        return self.build.truth(self.value(expression, scope))

    # Branches

    def _on_if(self, expression: Expr, scope: Scope) -> Any:
        graph, build, args = self.graph, self.build, expression.args
        branches = []
        left: Node = graph.true  # Where no branch is taken yet.
        for test, end in zip(args[:-1:2], args[1::2], strict=True):
            value = self._where(left, test, scope)
            holds = build.truth(value)
            if (taken := graph.conjoin([left, holds])) is not graph.false:
                branches.append((holds, self._where(taken, end, scope)))
            fails = build.truth(value, False)
            if not value.boolean:  # A null condition takes neither branch.
                branches.append(
                    (graph.negate(build.defined(value)), graph.const(expression.detail))
                )
            left = graph.conjoin([left, fails])
            if left is graph.false:
                return build.choose(branches, branches[-1][1])
        return build.choose(branches, self._where(left, args[-1], scope))

    def _on_case(self, expression: Expr, scope: Scope) -> Any:
        graph, build, args = self.graph, self.build, expression.args
        subject = self.value(args[0], scope)
        keys = [self.value(key, scope) for key in args[1:-1:2]]
        possible = build.supports.of(subject) if isinstance(subject, Node) else None
        branches = {}
        for key, end in zip(keys, args[2::2], strict=True):
            if key in branches:  # The first of equal keys counts, be they constants or not.
                continue
            if possible is None or type(key) is not Const or key.value in possible:
                hit = self.sets.equal(subject, key)
                if hit is not graph.false:
                    branches[key] = hit, self._where(hit, end, scope)
        default = self.value(args[-1], scope)
        values = {key: value for key, (_, value) in branches.items()}
        plain = all(type(key) is Const and isinstance(v, Node) for key, v in values.items())
        if plain and isinstance(subject, Node):
            return build.select(subject, values, default)
        return build.choose(branches.values(), default)

    # Collections

    def _on_tuple(self, expression: Expr, scope: Scope) -> Value:
        return tuple(self._values(expression, scope))

    def _on_set(self, expression: Expr, scope: Scope) -> Value:
        return self.sets.listed(self._values(expression, scope), expression.detail)

    def _on_keep(self, expression: Expr, scope: Scope) -> Value:
        test, member = expression.args
        holds = self._condition(test, scope)
        if holds is self.graph.false:
            return self.sets.union([])
        return self.sets.union([(holds, Single(self._where(holds, member, scope)))])

    def _on_each(self, expression: Expr, scope: Scope) -> Value:
        key = expression, *(scope.variables[name] for name in sorted(expression.free))
        if key not in self._loops:
            body, name = expression.args[0], expression.detail.variable
            bag = self._range(expression, scope)
            filtered = body.form != "keep" or body.args[0].args
            inner = body if filtered else body.args[1]

            def visit(member: Value) -> Value:
                return self.value(inner, scope.bind(name, member))

            self._loops[key] = self.sets.bind(bag, visit) if filtered else self.sets.map(bag, visit)
        return self._loops[key]

    _on_over = _on_each

    def _range(self, expression: Expr, scope: Scope) -> Value:
        _, kind, bounds = expression.detail
        limits = [self.value(limit, scope) for limit in expression.args[1:]]
        if expression.form == "over":
            return limits[0]
        if not kind.declared:
            signs = [bound.operator for bound in bounds]
            return self.universe.values(kind, list(zip(signs, limits, strict=True)))

        def narrowed(limits: Sequence[Any]) -> Value:
            by_origin = defaultdict(list)
            for i, (bound, limit) in enumerate(zip(bounds, limits, strict=True)):
                if bound.operator == "==" and type(limit) is not Const:
                    fix: Callable[[Node], Value] = partial(_replacing, narrowed, limits, i)
                    return self.build.spread(limit, fix, SET)
                by_origin[bound.origin].append((bound.operator, limit))
            return self.universe.objects(kind, by_origin)

        return narrowed(limits) if bounds else self.universe.values(kind)

    def _on_symbol(self, expression: Expr, scope: Scope) -> Any:
        """A member drawn without replacement."""
        graph, build = self.graph, self.build
        names, position = expression.detail

        def rank(i: int) -> Node:
            ends = build.zero, graph.const(len(names) - 1 - i)
            if ends[0] is ends[1]:
                return build.zero
            return graph.variable(names[i], UNIFORM_INT, ends, expression.args[0], expression.span)

        index = build.unranked(rank, position, graph.const(len(names)))
        bag = self.value(expression.args[0], scope)
        right_size = build.equal(self.sets.size(bag), graph.const(len(names)))
        kind = expression.type
        member = build.guarded(lambda: self.sets.member(bag, index, kind), kind)
        return build.choose([(right_size, member)], graph.null)


def _replacing(use: Callable[[list[Any]], Value], items: Sequence[Any], i: int, item: Any) -> Value:
    return use([*items[:i], item, *items[i + 1 :]])


def _loose(kind: Type) -> Type:
    """The kind to build a value of this type with, if a Boolean may be null."""
    return ANY if kind == BOOLEAN else kind


def _kind(function: Function) -> Type:
    return BOOLEAN if function.total else _loose(function.result)


def _spoils(argument: Value, result: Value) -> bool:
    """Whether the result is evidently null wherever the argument is."""

    def strict(node: Node) -> bool:
        return type(node) in (Sum, Apply) and not node.boolean

    return isinstance(result, Node) and argument in postorder([result], strict)
