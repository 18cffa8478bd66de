"""The arithmetic functions, on exact numbers and on nodes.

Here an int is a Prolog integer and a Fraction a Prolog float, so Python's rules for mixing them are
Prolog's. The only Python floats are the two infinities.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple

from hplp_solver.errors import LimitError
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Node

if TYPE_CHECKING:
    from hplp.languages.prolog.numbers.arithmetic import Calculator

HALF = Fraction(1, 2)


class Evaluable(NamedTuple):
    exact: Callable[..., Any] | None  # Returns None where the result may be irrational.
    symbolic: Callable[..., Node] | None  # Takes an Arithmetic, then nodes.
    quoting: Callable[..., Node] | None = None  # Takes the engine, the step and unevaluated terms.


def _bounded(bits: int) -> None:
    if bits > op.MAX_POWER_BITS:
        problem = f"this number has more than {op.MAX_POWER_BITS:,} bits"
        raise LimitError(problem, hint="work with its logarithm")


def _multiply(a: Any, b: Any) -> Any:
    product = a * b
    if type(product) is not float:
        _bounded(product.numerator.bit_length())
    return product


def _divide(a: Any, b: Any) -> Any:
    return Fraction(a, b) if type(a) is type(b) is int else a / b


def _quotient(a: Any, b: Any) -> Any:
    """Rounds toward zero, as standard Prolog does."""
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def _power(a: Any, b: Any) -> Any:
    if type(a) is type(b) is int and b >= 0:
        _bounded((abs(a).bit_length() - 1) * b)
        return a**b
    return None


def _shift(a: int, b: int) -> int:
    _bounded(a.bit_length() + b)
    return a << b if b >= 0 else a >> -b


def _factorial(n: int) -> int:
    _bounded(n * n.bit_length())
    return math.factorial(n)


def _round(x: Any) -> int:
    return math.floor(x + HALF) if x >= 0 else -math.floor(HALF - x)


def _applying(operator: op.Operator) -> Callable[..., Node]:
    return lambda ops, *args: ops.apply(operator, *args)


def _ceiling(ops: Calculator, x: Node) -> Node:
    return ops.graph.scale(-1, ops.apply(op.FLOOR, ops.graph.scale(-1, x)))


def _rounded(ops: Calculator, x: Node) -> Node:
    graph = ops.graph
    if ops.symbols.range(x)[0] >= 0:
        return ops.apply(op.FLOOR, graph.linear([(1, x)], HALF))
    size = ops.apply(op.FLOOR, graph.linear([(1, ops.apply(op.ABS, x))], HALF))
    return ops.apply(op.MUL, ops.apply(op.SIGN, x), size)


def _truncated(ops: Calculator, a: Node, b: Node) -> Node:
    return ops.apply(op.TRUNCATE, ops.apply(op.DIV, a, b))


def _atan2(ops: Calculator, y: Node, x: Node) -> Node:
    graph, zero, pi = ops.graph, ops.graph.const(0), ops.apply(op.PI)
    below = ops.symbols.less(y, zero, True)
    turn = graph.cases([(below, graph.scale(-1, pi))], pi)
    angle = ops.apply(op.ATAN, ops.apply(op.DIV, y, x))
    upright = graph.scale(HALF, ops.apply(op.MUL, ops.apply(op.SIGN, y), pi))
    left, right = ops.symbols.less(x, zero, True), ops.symbols.less(zero, x, True)
    result = graph.cases([(right, angle), (left, graph.add(angle, turn))], upright)
    return graph.needing([y, x], result)


def _reflected(ops: Calculator, x: Node, above: Node, below: Callable[[Node, Node], Node]) -> Node:
    """Euler's reflection: gamma(x) is pi / sin(pi x) / gamma(1 - x), with poles at whole x."""
    graph, pi = ops.graph, ops.apply(op.PI)
    positive = ops.symbols.less(graph.const(0), x, True)
    if positive is graph.true:
        return above
    ratio = ops.apply(op.DIV, pi, ops.apply(op.SIN, ops.apply(op.MUL, pi, x)))
    log = ops.apply(op.LGAMMA, graph.linear([(-1, x)], 1))
    between = ops.symbols.less(ops.apply(op.FLOOR, x), x, True)
    return graph.cases([(positive, above), (between, below(ratio, log))], graph.null)


def _gamma(ops: Calculator, x: Node) -> Node:
    above = ops.apply(op.EXP, ops.apply(op.LGAMMA, x))
    return _reflected(
        ops, x, above, lambda ratio, log: ops.apply(op.DIV, ratio, ops.apply(op.EXP, log))
    )


def _log_gamma(ops: Calculator, x: Node) -> Node:
    """Of the absolute value, as in C."""

    def below(ratio: Node, log: Node) -> Node:
        return ops.graph.subtract(ops.apply(op.LOG, ops.apply(op.ABS, ratio)), log)

    return _reflected(ops, x, ops.apply(op.LGAMMA, x), below)


FUNCTIONS: dict[tuple[str, int], Evaluable] = {
    ("+", 2): Evaluable(operator.add, lambda ops, a, b: ops.graph.add(a, b)),
    ("-", 2): Evaluable(operator.sub, lambda ops, a, b: ops.graph.subtract(a, b)),
    ("-", 1): Evaluable(operator.neg, lambda ops, a: ops.graph.scale(-1, a)),
    ("+", 1): Evaluable(operator.pos, lambda ops, a: a),
    ("*", 2): Evaluable(_multiply, _applying(op.MUL)),
    ("/", 2): Evaluable(_divide, _applying(op.DIV)),
    ("**", 2): Evaluable(_power, _applying(op.POW)),
    ("//", 2): Evaluable(_quotient, _truncated),
    ("mod", 2): Evaluable(operator.mod, _applying(op.MOD)),
    ("div", 2): Evaluable(
        operator.floordiv, lambda ops, a, b: ops.apply(op.FLOOR, ops.apply(op.DIV, a, b))
    ),
    ("rem", 2): Evaluable(
        lambda a, b: a - b * _quotient(a, b),
        lambda ops, a, b: ops.graph.subtract(a, ops.apply(op.MUL, b, _truncated(ops, a, b))),
    ),
    ("min", 2): Evaluable(min, _applying(op.MIN)),
    ("max", 2): Evaluable(max, _applying(op.MAX)),
    ("abs", 1): Evaluable(abs, _applying(op.ABS)),
    ("sign", 1): Evaluable(lambda x: type(x)((x > 0) - (x < 0)), _applying(op.SIGN)),
    ("floor", 1): Evaluable(math.floor, _applying(op.FLOOR)),
    ("ceiling", 1): Evaluable(math.ceil, _ceiling),
    ("truncate", 1): Evaluable(math.trunc, _applying(op.TRUNCATE)),
    ("round", 1): Evaluable(_round, _rounded),
    ("float", 1): Evaluable(Fraction, lambda ops, x: x),
    ("atan2", 2): Evaluable(None, _atan2),
    ("pi", 0): Evaluable(None, _applying(op.PI)),
    ("inf", 0): Evaluable(lambda: math.inf, None),
    ("epsilon", 0): Evaluable(lambda: Fraction(1, 2**52), None),
    ("/\\", 2): Evaluable(operator.and_, None),
    ("\\/", 2): Evaluable(operator.or_, None),
    ("xor", 2): Evaluable(operator.xor, None),
    ("\\", 1): Evaluable(operator.invert, None),
    ("<<", 2): Evaluable(lambda a, b: _shift(operator.index(a), operator.index(b)), None),
    (">>", 2): Evaluable(lambda a, b: _shift(operator.index(a), -operator.index(b)), None),
    ("gcd", 2): Evaluable(math.gcd, None),
    ("factorial", 1): Evaluable(lambda n: _factorial(operator.index(n)), None),
}
for _name, _operator in op.SPELLINGS.items():
    FUNCTIONS[_name, 1] = Evaluable(None, _applying(_operator))
for _alias, _name, _arity in [
    ("^", "**", 2), ("pow", "**", 2), ("rdiv", "/", 2), ("atan", "atan2", 2),
    ("#", "xor", 2), ("><", "xor", 2), ("integer", "truncate", 1), ("ceil", "ceiling", 1),
    ("trunc", "truncate", 1), ("infinite", "inf", 0),
]:  # fmt: skip
    FUNCTIONS[_alias, _arity] = FUNCTIONS[_name, _arity]


def _derived(name: str, arity: int, formula: Callable[..., Any]) -> None:
    """`formula` takes a function that applies any other function by name, then the arguments."""
    FUNCTIONS[name, arity] = Evaluable(None, lambda ops, *args: ops.node(formula(ops.call, *args)))


FUNCTIONS["exp", 2] = Evaluable(None, _applying(op.POW))
FUNCTIONS["gamma", 1] = Evaluable(
    lambda x: Fraction(_factorial(int(x) - 1)) if x > 0 and x == int(x) else None,
    _gamma,
)
FUNCTIONS["lgamma", 1] = Evaluable(None, _log_gamma)
_derived("e", 0, lambda f: f("exp", 1))
_derived("log", 2, lambda f, base, x: f("/", f("log", x), f("log", base)))
_derived("log2", 1, lambda f, x: _logarithm(f, 2, x))
_derived("log10", 1, lambda f, x: _logarithm(f, 10, x))
_derived("asin", 1, lambda f, x: f("atan2", x, f("sqrt", f("-", 1, f("**", x, 2)))))
_derived("acos", 1, lambda f, x: f("atan2", f("sqrt", f("-", 1, f("**", x, 2))), x))
_derived("sinh", 1, lambda f, x: f("/", f("-", f("exp", x), f("exp", f("-", x))), 2))
_derived("cosh", 1, lambda f, x: f("/", f("+", f("exp", x), f("exp", f("-", x))), 2))
_derived("tanh", 1, lambda f, x: f("-", f("*", 2, f("sigmoid", f("*", 2, x))), 1))
_derived("asinh", 1, lambda f, x: f("log", f("+", x, f("sqrt", f("+", f("**", x, 2), 1)))))
_derived("acosh", 1, lambda f, x: f("log", f("+", x, f("sqrt", f("-", f("**", x, 2), 1)))))
_derived("atanh", 1, lambda f, x: f("/", f("log", f("/", f("+", 1, x), f("-", 1, x))), 2))
_derived("float_integer_part", 1, lambda f, x: f("truncate", x))
_derived("float_fractional_part", 1, lambda f, x: f("-", x, f("truncate", x)))


def _logarithm(call: Callable[..., Any], base: int, x: Node) -> Any:
    """Exact at the powers of the base, where floor(log2(8)) could not be decided otherwise."""
    value = number_of(x)
    if value is not None and value > 0:
        power = round(math.log(value.numerator, base) - math.log(value.denominator, base))
        if Fraction(base) ** power == value:
            return power
    return call("log", base, x)
