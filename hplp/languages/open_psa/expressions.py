"""The stochastic layer: parameters and expressions, as ground nodes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import mul, sub, truediv

from hplp.languages.hints import suggestion
from hplp.languages.named import Outside
from hplp.languages.open_psa.definitions import Definition, Definitions, undefined
from hplp.languages.open_psa.deviates import DEVIATES, deviate
from hplp.languages.open_psa.document import Element
from hplp.languages.open_psa.laws import LAWS, UNIT, where_below
from hplp_solver.distributions.terms import Term, Terms
from hplp_solver.errors import HplpError
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Apply, Node, Number, Sum, postorder
from hplp_solver.ir.ranges import enclose
from hplp_solver.numerics.interval import Interval
from hplp_solver.trampoline import Steps, each, run


def _applying(operator: op.Operator) -> Callable[..., Term]:
    return lambda *args: args[0].ops.apply(operator, *args)


def _extreme(operator: op.Operator) -> Callable[..., Term]:
    return lambda *args: _applying(operator)(*args) if len(args) > 1 else args[0]


def _arcsine(x: Term) -> Term:
    return 2 * x.ops.apply(op.ATAN, x / (1 + x.ops.sqrt(1 - x * x)))


def _remainder(x: Term, y: Term) -> Term:
    """Of the whole parts, with the dividend's sign, as in C."""
    x, y = (side.ops.apply(op.TRUNCATE, side) for side in (x, y))
    return x - y * x.ops.apply(op.TRUNCATE, x / y)


UNARY: dict[str, Callable[[Term], Term]] = {
    **{f.name: _applying(f) for f in (op.ABS, op.ATAN, op.COS, op.EXP, op.FLOOR, op.LOG)},
    **{f.name: _applying(f) for f in (op.SIN, op.SQRT, op.TAN)},
    "neg": lambda x: -x,
    "ceil": lambda x: -x.ops.apply(op.FLOOR, -x),
    "log10": lambda x: x.ops.log(x) / x.ops.log(10),
    "asin": _arcsine,
    "acos": lambda x: x.ops.pi / 2 - _arcsine(x),
    "sinh": lambda x: (x.ops.exp(x) - x.ops.exp(-x)) / 2,
    "cosh": lambda x: (x.ops.exp(x) + x.ops.exp(-x)) / 2,
    "tanh": lambda x: 1 - 2 / (x.ops.exp(2 * x) + 1),
}
BINARY: dict[str, Callable[..., Term]] = {"pow": _applying(op.POW), "mod": _remainder}
VARIADIC: dict[str, Callable[..., Term]] = {
    "add": lambda first, *rest: sum(rest, first),
    "mean": lambda first, *rest: sum(rest, first) / (1 + len(rest)),
    "sub": lambda *args: reduce(sub, args),
    "mul": lambda *args: reduce(mul, args),
    "div": lambda *args: reduce(truediv, args),
    "min": _extreme(op.MIN),
    "max": _extreme(op.MAX),
}
COMPARISONS = ("lt", "gt", "leq", "geq", "eq", "df")
OTHERS = ("float", "int", "bool", "parameter", "system-mission-time", "pi", "ite", "switch")
OPERATIONS = {*UNARY, *BINARY, *VARIADIC, *COMPARISONS, *LAWS, *DEVIATES, "and", "or", "not"}
OPERATIONS |= {"ite", "switch"}


@dataclass
class Expressions:
    """Evaluates expressions. With `at_means` it also checks them, as then they are constants."""

    definitions: Definitions
    ops: Terms
    settings: Mapping[Definition, Number]
    mission_time: Number
    outside: Outside
    at_means: bool
    # In an event tree: each functional event's state so far, and under "" the initiating event.
    states: Mapping[str, str] | None = None
    known: dict[Definition, Term] = field(default_factory=dict)
    checker: Expressions | None = None

    def __post_init__(self) -> None:
        self._open: set[Definition] = set()
        self.is_random = False  # Whether it has met a deviate.
        if not self.at_means:
            self.checker = replace(self, at_means=True, known={})

    def on_path(self, states: Mapping[str, str]) -> Expressions:
        return replace(self, states=states, known={})

    def value(self, element: Element, path: str, owner: str, domain: str = "") -> Term:
        """`owner` is what the expression defines. Deviates are cut off at 0 and 1 for UNIT."""
        checker = self.checker or self
        checker._open.clear()
        term = run(checker._value(element, path, owner, direct=False))
        checker._check(element, term, f"the value of {owner}", domain)
        if checker is self or not checker.is_random:
            return term
        self._open.clear()
        term = run(self._value(element, path, owner, direct=False))
        if domain == UNIT:
            low, high = _ends(term.node)
            term = self.ops.apply(op.MAX, term, 0) if low < 0 else term
            term = self.ops.minimum(term, 1) if high > 1 else term
        return term

    def parameter(self, definition: Definition) -> Term:
        use = Element("parameter", {"name": definition.name}, definition.element.place)
        return self.value(use, "", definition.name)

    def _check(self, element: Element, term: Term, what: str, domain: str) -> None:
        if not self.at_means:
            return
        if term.node is self.ops.graph.null or not (ends := _ends(term.node))[0] <= ends[1]:
            hint = "look for a division by 0, or a root or logarithm of a negative number"
            raise element.wrong(f"{what} is not a number", hint)
        low, high = ends
        too_low = high <= 0 if domain == "positive" else high < 0
        if domain and (too_low or (domain == UNIT and low > 1)):
            raise element.wrong(f"{what} must be {domain}, but is {float(high):g}")

    def _value(self, element: Element, path: str, owner: str, direct: bool) -> Steps[Term]:
        ops, tag = self.ops, element.tag
        if tag in OPERATIONS:
            args = yield from each(self._value(x, path, owner, False) for x in _operands(element))
            try:
                name = owner if direct else f"{tag} of {owner}"
                return self._operate(element, args, name)
            except HplpError as error:
                raise type(error)(error.problem, error.span or element.span, error.hint) from None
        if tag == "parameter":
            return (yield from self._parameter(element, path))
        if tag in ("float", "int"):
            return ops.constant(element.number())
        if tag in ("bool", "constant"):
            return ops.constant(int(element.truth()))
        if tag in ("system-mission-time", "mission-time"):
            _check_unit(element, "the mission time", "hours")
            return ops.constant(self.mission_time)
        if tag == "pi":
            return ops.pi
        if tag in ("test-initiating-event", "test-functional-event"):
            if self.states is None:
                raise element.wrong(f"<{tag}> has a value only in an event tree's instructions")
            if tag == "test-initiating-event":
                return ops.constant(int(self.states[""] == element["name"]))
            return ops.constant(int(self.states.get(element["name"]) == element["state"]))
        if tag == "extern-function":
            raise element.unsupported("external functions", "write out the formula")
        raise element.wrong(
            f"<{tag}> is not an expression", suggestion(tag, [*OPERATIONS, *OTHERS])
        )

    def _parameter(self, use: Element, path: str) -> Steps[Term]:
        scopes = self.definitions.parameters
        found = scopes.find(name := use["name"], path)
        if supplied := self.outside.value(found.name if found else name):
            return Term(self.ops, supplied)
        if found is None:
            raise use.wrong(f"the parameter {name} is not defined", undefined(name, scopes.by_name))
        _check_unit(use, name, found.element.attributes.get("unit"))
        if found in self.settings:
            return self.ops.constant(self.settings[found])
        if found not in self.known:
            if found in self._open:
                raise use.wrong(f"the parameter {name} depends on itself")
            self._open.add(found)
            [expression] = found.element.parts(1)
            self.known[found] = yield self._value(expression, found.path, found.name, direct=True)
        return self.known[found]

    def _operate(self, element: Element, args: list[Term], name: str) -> Term:
        tag, ops, graph = element.tag, self.ops, self.ops.graph
        if tag in DEVIATES:
            self.is_random = True
            return deviate(element, args, name, self.at_means)
        if tag in LAWS:
            parts = element.parts(*LAWS[tag])
            law, domains = LAWS[tag][len(args)]
            for part, arg, (what, domain) in zip(parts, args, domains, strict=True):
                self._check(part, arg, f"in <{tag}>, the {what}", domain)
            return law(*args)
        if tag in VARIADIC:
            return VARIADIC[tag](*args)
        if tag in ("and", "or"):
            connect = graph.conjoin if tag == "and" else graph.disjoin
            return ops.wrap(connect(map(self._holds, args)))
        if tag != "switch":
            element.parts(3 if tag == "ite" else 1 if tag in UNARY or tag == "not" else 2)
        if tag in ("ite", "switch"):
            branches = zip(map(self._holds, args[:-1:2]), (x.node for x in args[1::2]), strict=True)
            return Term(ops, graph.cases(branches, args[-1].node))
        if tag in COMPARISONS:
            return self._compare(tag, *args)
        if tag == "not":
            return ops.wrap(graph.negate(self._holds(args[0])))
        return UNARY[tag](*args) if tag in UNARY else BINARY[tag](*args)

    def _compare(self, tag: str, left: Term, right: Term) -> Term:
        ops = self.ops
        if tag in ("eq", "df"):
            same = ops.wrap(ops.graph.equal(left.node, right.node))
            return same if tag == "eq" else 1 - same
        if tag in ("lt", "geq"):
            left, right = right, left
        holds = int(tag in ("leq", "geq"))
        return where_below(left, right, ops.constant(holds), ops.constant(1 - holds))

    def _holds(self, term: Term) -> Node:
        graph = self.ops.graph
        return graph.negate(graph.equal(term.node, graph.const(0)))


def _operands(element: Element) -> list[Element]:
    """With the pairs of a switch's cases and of a histogram's bins laid out flat."""
    parts = element.parts()
    if element.tag not in ("switch", "histogram"):
        return parts
    last = element.tag == "switch"
    tag, single, pairs = ("case", parts[-1], parts[:-1]) if last else ("bin", parts[0], parts[1:])
    if any(pair.tag != tag for pair in pairs) or not (pairs or last):
        shape = "each <case> and then a default" if last else "its lower end and then each <bin>"
        raise element.wrong(f"<{element.tag}> takes {shape}")
    if last:
        return [*(part for pair in pairs for part in pair.parts(2)), single]
    return [single, *(part for pair in pairs for part in pair.parts(2)[::-1])]


def _ends(node: Node) -> tuple[float | Number, float | Number]:
    """The node's range, which is empty if it is no number."""
    if (number := number_of(node)) is not None:
        return (number, number) if -1e300 < number < 1e300 else (math.inf, -math.inf)
    ranges: dict[Node, Interval] = {}
    extent = enclose(node, ranges)
    for part in postorder([node], lambda part: type(part) in (Apply, Sum)):
        if type(part) is Apply and not part.operator.total:
            box = [(float(ranges[arg].lo), float(ranges[arg].hi)) for arg in part.args]
            if part.operator.domain and part.operator.domain.decide(box) is False:
                return math.inf, -math.inf
    return float(extent.lo), float(extent.hi)


def _check_unit(use: Element, name: str, unit: str | None) -> None:
    if unit and use.attributes.get("unit", unit) != unit:
        problem = f"{name} is in {unit}, but is used as if in {use['unit']}"
        raise use.wrong(problem, "units are never converted: use the same one throughout")
