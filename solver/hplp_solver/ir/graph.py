"""The factory that makes, simplifies and interns the nodes of a ground model."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from fractions import Fraction
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from hplp_solver.errors import ModelError, Span
from hplp_solver.ir import operators
from hplp_solver.ir.nodes import (
    NULL,
    And,
    Apply,
    Cases,
    Const,
    CredalSet,
    CredalVar,
    Enclosed,
    Equal,
    Fixpoint,
    Hole,
    Less,
    Lookup,
    Loop,
    Node,
    Not,
    Number,
    Or,
    Outline,
    Param,
    Pending,
    Select,
    Slot,
    Sum,
    Var,
    is_number,
    postorder,
)
from hplp_solver.ir.operators import Operator

if TYPE_CHECKING:
    from hplp_solver.distributions.family import Family

N = TypeVar("N", bound=Node)


def _whole(number: Number) -> Number:
    return number.numerator if number.denominator == 1 else number


def number_of(node: Node) -> Number | None:
    """The node's value, if it is a numeric constant."""
    return node.value if type(node) is Const and is_number(node.value) else None


class Graph:
    def __init__(self) -> None:
        self._nodes: dict[tuple[Any, ...], Any] = {}
        self._made: list[Node] = []
        self._defined: dict[Node, Node] = {}
        self.labels: dict[Node, object] = {}  # What the program calls a node, for `explain`.
        self.memo: dict[Hashable, Any] = {}  # What analyses remember, each under its own key.
        self.has_matrices = False  # Whether a variable or an operator takes or gives one.
        self.has_params = self.has_deferred = False
        self.true = self.const(True)
        self.false = self.const(False)
        self.null = self.const(NULL)

    def __len__(self) -> int:
        return len(self._nodes)

    def __contains__(self, node: Node) -> bool:
        return node.id <= len(self._made) and self._made[node.id - 1] is node

    def _make(
        self,
        kind: type[N],
        args: tuple[Node, ...],
        boolean: bool,
        key: Hashable = None,
        **fields: Any,
    ) -> N:
        """Interns by kind, args and key; `fields` outside the key keep their first value."""
        node = self._nodes.get((kind, args, key))
        if node is None:
            node = self._nodes[kind, args, key] = kind()
            node.id, node.args, node.boolean = len(self._nodes), args, boolean
            self._made.append(node)
            for name, value in fields.items():
                setattr(node, name, value)
        return node

    # Leaves

    def const(self, value: Hashable) -> Const:
        if type(value) is Fraction:
            value = _whole(value)
        boolean = type(value) is bool  # Part of the key, since Python has True == 1.
        return self._make(Const, (), boolean, (boolean, value), value=value)

    def enclosed(self, token: Hashable, lower: Number, upper: Number) -> Node:
        if lower == upper:
            return self.const(lower)
        return self._make(Enclosed, (), False, (token, lower, upper), lower=lower, upper=upper)

    def param(self, name: Hashable) -> Param:
        self.has_params = True
        return self._make(Param, (), False, name, name=name)

    def variable(
        self,
        name: Hashable,
        family: Family,
        parameters: Iterable[Node],
        tag: Hashable = None,
        span: Span | None = None,
        guard: Node | None = None,
    ) -> Node:
        """The same name, tag and law give the same variable.

        Where a parameter is NULL the variable is NULL too, or false if it is a condition.
        """
        args = tuple(parameters)
        boolean = family.kind == "boolean"
        self.has_matrices |= family.kind == "vector"
        if self.null in args:
            return self.false if boolean else self.null
        if boolean and (certain := number_of(args[0])) in (0, 1):
            return self.const(certain == 1)
        return self._make(
            Var, args, boolean, (name, tag, family),
            family=family, name=name, tag=tag, span=span, guard=guard,
        )  # fmt: skip

    def credal(self, name: Hashable, owner: CredalSet) -> CredalVar:
        return self._make(CredalVar, (), False, (name, owner), name=name, owner=owner)

    def slot(self, index: int) -> Slot:
        return self._make(Slot, (), False, index, index=index)

    # Arithmetic

    def linear(self, terms: Iterable[tuple[Number, Node]], offset: Number = 0) -> Node:
        """offset + the sum of weight * node. A term of weight 0 vanishes even where it is NULL."""
        merged: dict[Node, Number] = {}
        for weight, node in terms:
            if type(node) is Const:
                if node is self.null:
                    return node
                offset += weight * self._number(node)
                continue
            if type(node) is Sum and len(node.args) == 1:
                offset += weight * node.offset
                weight, node = weight * node.weights[0], node.args[0]
            merged[node] = merged[node] + weight if node in merged else weight
        args = tuple(node for node, weight in merged.items() if weight)
        if not args:
            return self.const(offset)
        weights, offset = tuple(_whole(merged[node]) for node in args), _whole(offset)
        if weights == (1,) and not offset:
            return args[0]
        return self._make(Sum, args, False, (weights, offset), weights=weights, offset=offset)

    def add(self, *terms: Node) -> Node:
        return self.linear((1, term) for term in terms)

    def subtract(self, left: Node, right: Node) -> Node:
        return self.linear([(1, left), (-1, right)])

    def scale(self, weight: Number, node: Node) -> Node:
        return self.linear([(weight, node)])

    def multiply(self, left: Node, right: Node) -> Node:
        return self.apply(operators.MUL, left, right)

    def divide(self, left: Node, right: Node) -> Node:
        return self.apply(operators.DIV, left, right)

    def floor(self, node: Node) -> Node:
        return self.apply(operators.FLOOR, node)

    def ceiling(self, node: Node) -> Node:
        return self.scale(-1, self.floor(self.scale(-1, node)))

    def last_whole_below(self, limit: Node, strict: bool) -> Node:
        return self.linear([(1, self.ceiling(limit))], -1) if strict else self.floor(limit)

    def apply(self, operator: Operator, *args: Node) -> Node:
        """Folds constants where the result is rational; sqrt(2) stays a node."""
        if self.null in args:
            return self.false if operator.boolean else self.null
        constants = [arg for arg in args if type(arg) is Const]
        values = [self._number(c) if operator.numeric else c.value for c in constants]
        if len(values) == len(args):
            if operator.domain and not operator.domain.contains(values):  # type: ignore[arg-type]
                return self.null
            result = operator.exact(*values) if operator.exact else None
            if result is not None:
                return self.const(result)
        elif operator is operators.MUL and constants:
            return self.scale(self._number(constants[0]), args[args[0] is constants[0]])
        elif operator is operators.DIV and (divisor := number_of(args[1])) is not None:
            return self.scale(1 / Fraction(divisor), args[0]) if divisor else self.null
        self.has_matrices |= not operator.numeric
        return self._make(Apply, args, operator.boolean, operator, operator=operator)

    def candidates(self, node: Node) -> tuple[Node, ...]:
        """The values among which a maximum, minimum or absolute value picks; else nothing."""
        if type(node) is not Apply or not node.operator.extreme:
            return ()
        if node.operator is operators.ABS:
            return node.args[0], self.scale(-1, node.args[0])
        return node.args

    @staticmethod
    def _number(node: Const) -> Number:
        if not is_number(node.value):
            shown = str(node.value).lower() if node.boolean else node.value
            raise ModelError(
                f"arithmetic needs a number, but got {shown}", hint="compare it with ~="
            )
        return node.value

    # Conditions

    def less(self, left: Node, right: Node, strict: bool = True) -> Node:
        if left is self.null or right is self.null:
            return self.false
        values = [self._number(side) for side in (left, right) if type(side) is Const]
        if len(values) == 2:
            return self.const(values[0] < values[1] if strict else values[0] <= values[1])
        return self._make(Less, (left, right), True, strict, strict=strict)

    def equal(self, left: Node, right: Node) -> Node:
        if left is right:
            return self.true
        if type(left) is Const or (type(right) is not Const and right.id < left.id):
            left, right = right, left
        if type(right) is Const:
            if type(left) is Const:
                return self.false
            if left.boolean:
                return {self.true: left, self.false: self.negate(left)}.get(right, self.false)
            if type(left) is Select and all(type(arg) is Const for arg in left.args[1:]):
                key, *values, default = left.args
                rest = default is right  # Then list the keys that give another value.
                table = zip(left.keys, values, strict=True)
                hit = self.disjoin([self.equal(key, k) for k, v in table if (v is right) != rest])
                return self.negate(hit) if rest else hit
        return self._make(Equal, (left, right), True)

    def negate(self, node: Node) -> Node:
        if type(node) is Not:
            return node.args[0]
        if type(node) is Const:
            return self.false if node is self.true else self.true
        return self._make(Not, (node,), True)

    def conjoin(self, parts: Iterable[Node]) -> Node:
        return self._connect(And, parts, self.true, self.false)

    def disjoin(self, parts: Iterable[Node]) -> Node:
        return self._connect(Or, parts, self.false, self.true)

    def _connect(self, kind: type[Node], parts: Iterable[Node], unit: Node, zero: Node) -> Node:
        kept = dict.fromkeys(parts)
        kept.pop(unit, None)
        if len(kept) < 2:
            return next(iter(kept), unit)
        if zero in kept:
            return zero
        for part in kept:
            if type(part) is Not and part.args[0] in kept:
                return zero
        return self._make(kind, tuple(kept), True)

    def defined(self, root: Node) -> Node:
        """The condition that `root` is not NULL; plain true wherever that is evident."""
        known = self._defined
        if root in known:
            return known[root]
        for node in postorder([root], lambda n: n not in known and not n.boolean):
            if node not in known:
                known[node] = self._defined_given_arguments(node)
        return known[root]

    def needing(self, operands: Iterable[Node], result: Node) -> Node:
        """`result`, but NULL wherever an operand is, even one that cancelled as in 0 * sqrt(x)."""
        if result is self.null:
            return result
        kept = {result, *result.args} if type(result) is Sum else {result}
        lost = (x for x in operands if not (x in kept or (type(x) is Sum and kept >= set(x.args))))
        return self.cases([(self.conjoin(map(self.defined, lost)), result)], self.null)

    def mark_total(self, node: Node) -> None:
        """Records that an operation's arguments stay within its domain, as ranges can show."""
        self._defined[node] = self.conjoin([self.defined(arg) for arg in node.args])

    def _defined_given_arguments(self, node: Node) -> Node:
        if node.boolean:
            return self.true
        if type(node) in (Const, Enclosed, Param, CredalVar):
            return self.const(node is not self.null)
        parts = [self._defined[arg] for arg in node.args]
        total = type(node) is Apply and node.operator.total
        if total or type(node) in (Var, Sum):
            return self.conjoin(parts)
        if type(node) is Cases:
            conditions = node.args[:-1:2]
            return self.cases(zip(conditions, parts[1::2], strict=True), parts[-1])
        if type(node) is Select:
            return self.select(
                node.args[0], dict(zip(node.keys, parts[1:], strict=False)), parts[-1]
            )
        return self.negate(self.equal(node, self.null))

    # Selection

    def cases(self, branches: Iterable[tuple[Node, Node]], default: Node) -> Node:
        kept: dict[Node, Node] = {}
        for condition, value in branches:
            if condition is self.true or (type(condition) is Not and condition.args[0] in kept):
                default = value
                break
            if condition is not self.false:
                kept.setdefault(condition, value)
        while kept and next(reversed(kept.values())) is default:
            kept.popitem()
        if not kept:
            return default
        if len(kept) == 1 and type(default) is Const and default.boolean:
            [(condition, value)] = kept.items()
            if value.boolean:
                if default is self.false:
                    return self.conjoin([condition, value])
                return self.disjoin([self.negate(condition), value])
        args = (*(part for branch in kept.items() for part in branch), default)
        return self._make(Cases, args, default.boolean and all(v.boolean for v in kept.values()))

    def select(self, key: Node, table: Mapping[Const, Node], default: Node | None = None) -> Node:
        default = default or self.null
        if type(key) is Const:
            return table.get(key, default)
        kept = {k: value for k, value in table.items() if value is not default}
        if not kept:
            return default
        boolean = default.boolean and all(value.boolean for value in kept.values())
        keys = tuple(kept)
        return self._make(Select, (key, *kept.values(), default), boolean, keys, keys=keys)

    def pick(self, index: Node, values: Sequence[Node]) -> Node:
        """values[index], for an index that is always in range, as a categorical variable is."""
        table = {self.const(i): value for i, value in enumerate(values)}
        return self.select(index, table, values[-1] if self.defined(index) is self.true else None)

    # Parts that are ground on demand. A token names the function, for interning.

    def lookup(
        self, token: Hashable, key: Node, branch: Callable[[Const], Node], boolean: bool = False
    ) -> Node:
        if type(key) is Const:
            return branch(key)
        return self._make(Lookup, (key,), boolean, token, token=token, branch=cache(branch))

    def pending(self, token: Hashable, when: Node, known: Node, expand: Callable[[], Node]) -> Node:
        """A condition if `known` is one. With `when` true, this is a plain lazy node."""
        if when is self.false:
            return known
        args = (when, known)
        fields = {"token": token, "expand": cache(expand), "outline": None}
        return self._make(Pending, args, known.boolean, token, **fields)

    def deferred(
        self, token: Hashable, outline: Outline, boolean: bool, expand: Callable[[], Node]
    ) -> Node:
        """A lazy condition, or a lazy value that is a number within `outline` where it matters."""
        args = (self.true, self.false if boolean else self.null)
        node = self._make(
            Pending, args, boolean, token, token=token, expand=expand, outline=outline
        )
        self._defined[node], self.has_deferred = self.true, True
        return node

    # Cycles

    def hole(self, index: int) -> Hole:
        return self._make(Hole, (), True, index, index=index)

    def fixpoint(self, equations: Sequence[Node]) -> list[Node]:
        """The least solution of hole(i) = equations[i]."""
        system = self._make(Fixpoint, tuple(equations), False)
        return [self._loop(system, index) for index in range(len(equations))]

    def _loop(self, system: Node, index: int) -> Node:
        if type(system.args[index]) is Const:
            return system.args[index]
        return self._make(Loop, (system,), True, index, index=index)

    # Rewriting

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        """The same operation on other arguments, simplified again."""
        if tuple(args) == node.args:
            return node
        match node:
            case And():
                return self.conjoin(args)
            case Or():
                return self.disjoin(args)
            case Not():
                return self.negate(args[0])
            case Sum():
                total = self.linear(zip(node.weights, args, strict=True), node.offset)
                return total if len(total.args) == len(args) > 1 else self.needing(args, total)
            case Less():
                return self.less(args[0], args[1], node.strict)
            case Equal():
                return self.equal(args[0], args[1])
            case Apply():
                result = self.apply(node.operator, *args)
                return self.needing(args, result) if type(result) is Const else result
            case Var():
                return self.variable(node.name, node.family, args, node.tag, node.span, node.guard)
            case Cases():
                return self.cases(zip(args[:-1:2], args[1::2], strict=True), args[-1])
            case Select():
                return self.select(args[0], dict(zip(node.keys, args[1:], strict=False)), args[-1])
            case Lookup():
                return self.lookup(node.token, args[0], node.branch, node.boolean)
            case Pending():
                return self.pending(node.token, args[0], args[1], node.expand)
            case Loop():
                return self._loop(args[0], node.index)
        return self._make(Fixpoint, tuple(args), False)

    def substitute(self, roots: Sequence[Node], replacements: Mapping[Node, Node]) -> list[Node]:
        """Replaces nodes under `roots`. It does not reach into parts that are ground on demand."""
        new = dict(replacements)
        for node in postorder(roots, lambda n: n not in replacements):
            if node not in new:
                new[node] = self.rebuild(node, [new[arg] for arg in node.args])
        return [new[root] for root in roots]
