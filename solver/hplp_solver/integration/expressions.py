"""The value of one ground node on an array of cells, given its arguments' values."""

from __future__ import annotations

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from hplp_solver.conditioning.functions import Concave, LogRising, LogSum
from hplp_solver.distributions.tails import Tail
from hplp_solver.errors import LimitError
from hplp_solver.integration import tails
from hplp_solver.ir import operators
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import And, Apply, Cases, Const, Less, Node, Not, Number, Or, Sum
from hplp_solver.ir.ranges import enclose
from hplp_solver.ir.record import on_intervals
from hplp_solver.numerics import taylor
from hplp_solver.numerics.interval import Interval
from hplp_solver.numerics.taylor import Array, Taylor

MOST_CONSTANT = 1e290


class Truth(NamedTuple):
    """A condition holds on the whole cell where `sure`, and nowhere on it unless `possible`."""

    sure: Array
    possible: Array


def constant(node: Node) -> Any:
    """The value of a node that reads no slot."""
    if type(node) is Const and node.boolean:
        return Truth(np.bool_(node.value), np.bool_(node.value))
    value = enclose(node)
    return Taylor.over(value)


def as_float(number: Number) -> float:
    if number and not 1 / MOST_CONSTANT < max(number, -number) < MOST_CONSTANT:
        raise LimitError(
            "a constant in a constraint lies outside 1e-290 to 1e290", hint="change the units"
        )
    return float(number)


def value_of(node: Node, args: list[Any]) -> Any:
    match node:
        case Sum():
            terms = list(zip(map(as_float, node.weights), args, strict=True))
            return taylor.linear(terms, as_float(node.offset))
        case Less():
            left, right = args
            if node.strict:
                return Truth(left.hi < right.lo, left.lo < right.hi)
            return Truth(left.hi <= right.lo, left.lo <= right.hi)
        case Not():
            return Truth(~args[0].possible, ~args[0].sure)
        case And() | Or():
            join = np.logical_and if type(node) is And else np.logical_or
            return Truth(*(reduce(join, side) for side in zip(*args, strict=True)))
        case Cases():
            return _cases(args)
        case Apply():
            return _apply(node, args)
    return constant(node)


def _cases(args: list[Any]) -> Taylor:
    result = args[-1]
    for truth, value in reversed(list(zip(args[:-1:2], args[1::2], strict=True))):
        either = Taylor.flat(np.minimum(value.lo, result.lo), np.maximum(value.hi, result.hi))
        result = taylor.choose(truth.sure, value, taylor.choose(truth.possible, either, result))
    return result


def _apply(node: Apply, args: list[Taylor]) -> Taylor:
    operator = node.operator
    match operator:
        case operators.MUL:
            return _multiply(*args)
        case operators.DIV:
            return _multiply(args[0], _smooth(operators.power_by(-1), args[1]))
        case operators.MAX:
            return reduce(taylor.maximum, args)
        case operators.MIN:
            return -reduce(taylor.maximum, (-arg for arg in args))
        case operators.ABS:
            return _within(taylor.maximum(args[0], -args[0]), Interval(0.0, np.inf))
        case operators.POW if (exponent := number_of(node.args[1])) is not None:
            return _smooth(operators.power_by(exponent), args[0])
    if operator.has_slope:
        return _smooth(operator, args[0])
    if isinstance(operator, LogSum):
        return _log_sum(on_intervals(operator, *(arg.range for arg in args)), *args)
    if isinstance(operator, LogRising):
        return tails.log_rising(operator, *args)
    if isinstance(operator, Concave):
        return tails.concave(operator, args)
    if isinstance(operator, Tail) and operator.log and operator.family.kind == "continuous":
        return tails.log_tail(operator.family, operator.upper, *args)
    image = on_intervals(operator, *(arg.range for arg in args))
    if operator is operators.XLOGY:
        return _within(_multiply(args[0], _smooth(operators.LOG, args[1])), image, args[1].lo > 0)
    if operator is operators.POW:
        log = _multiply(args[1], _smooth(operators.LOG, args[0]))
        return _within(_smooth(operators.EXP, log), image, args[0].lo > 0)
    return Taylor.over(image)


def _log_sum(image: Interval, a: Taylor, b: Taylor) -> Taylor:
    """From the larger one, so that the error of the smaller counts only by its share."""
    first = a.hi >= b.hi
    larger, smaller = taylor.choose(first, a, b), taylor.choose(first, b, a)
    excess = _smooth(operators.SOFTPLUS, taylor.linear([(1.0, smaller), (-1.0, larger)]))
    return _within(taylor.linear([(1.0, larger), (1.0, excess)]), image).settled()


def _within(x: Taylor, image: Interval, valid: Array = np.True_) -> Taylor:
    """Both enclosures; where not `valid`, `image` alone."""
    both = Taylor(x.centre, x.slopes, x.radius, np.fmax(x.lo, image.lo), np.fmin(x.hi, image.hi))
    return both if valid.all() else taylor.choose(valid, both, Taylor.over(image))


def _multiply(a: Taylor, b: Taylor) -> Taylor:
    image = a.range * b.range
    return taylor.multiply(a, b, image.lo, image.hi).narrowed()


def _smooth(operator: operators.Operator, x: Taylor) -> Taylor:
    span = operator.clipped(x.range)  # The value matters only where x is in the domain.
    x = x if operator.total else x.within(span)
    first, last, image = (on_intervals(operator, part) for part in (span.lo, span.hi, span))
    slope, bend = operator.slope(span, image), operator.curvature(span, image)
    return taylor.chord(x, first, last, slope, bend, image)
