"""Upper bounds on the moments of an expression under the prior, for bounding its tails."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from hplp_solver.conditioning.density import Observed
from hplp_solver.conditioning.sums import Stack
from hplp_solver.distributions import GAMMA, POISSON
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Apply, Cases, Node, Number, Sum, Var, postorder
from hplp_solver.ir.parts import flattened
from hplp_solver.ir.ranges import enclose
from hplp_solver.normal_form.facts import is_normal, variance_of
from hplp_solver.normal_form.forms import Forms
from hplp_solver.normal_form.formulas import in_normal_form
from hplp_solver.numerics.interval import Interval, outward
from hplp_solver.numerics.rounding import inflated, underflow
from hplp_solver.numerics.sums import bounded_sum
from hplp_solver.planning.merged import stands_for
from hplp_solver.trampoline import Steps, run

MOST_ORDER = 1 << 16
MOST_MARKOV_ORDER = 1024
LOG_ORDER = Fraction(1, 4)  # So low that nearly every positive law has this moment, both ways.
NO_LARGER_THAN_THEIR_PARTS = (op.MIN, op.MAX, op.ABS, op.FLOOR, op.TRUNCATE)


class _Norms:
    """Upper bounds on E[|node| ** order] ** (1 / order), by Minkowski's and Hoelder's inequalities.

    An order below 0 asks for that norm of 1 / node.
    """

    def __init__(self, forms: Forms) -> None:
        self.forms = forms
        self._known: dict[tuple[Node, Number], float] = {}

    def of(self, node: Node, order: Number) -> Steps[float]:
        if (node, order) not in self._known:
            lo, hi = self.forms.range(node)
            least = max(lo, -hi, float(self.forms.grain(node) or 0))  # 1 / 0 has no value.
            largest = max(-lo, hi) if order > 0 else inflated(1 / least) if least > 0 else math.inf
            found = math.inf
            if -MOST_ORDER <= order <= MOST_ORDER and self.forms.mask(node):
                found = inflated((yield self._step(node, order))) + underflow()
            self._known[node, order] = found if found < largest else largest
        return self._known[node, order]

    def _step(self, node: Node, order: Number) -> Steps[float]:
        forms, operator = self.forms, node.operator if type(node) is Apply else None
        if type(node) is Var:
            return (yield self._of_variable(node, order))
        if operator is op.MUL:
            order *= 2 if forms.free(node.args[0]) & forms.free(node.args[1]) else 1
            return (yield self.of(node.args[0], order)) * (yield self.of(node.args[1], order))
        if operator is op.POW and (exponent := number_of(node.args[1])):
            return _power((yield self.of(node.args[0], order * exponent)), max(exponent, -exponent))
        if operator is op.EXP:
            terms, offset = flattened(forms.sum([(1 if order > 0 else -1, node.args[0])]))
            normal = sum(w * w * variance_of(term) for w, term in terms if is_normal(term))
            rest = forms.sum((term for term in terms if not is_normal(term[1])), offset)
            return _exp(forms.range(rest)[1] + inflated(abs(float(order)) * float(normal) / 2))
        if operator is op.LOG and order > 0:  # |log y| <= (y ** t + y ** -t) / t for all t > 0.
            t = LOG_ORDER / order
            sides = (
                (yield self.of(node.args[0], LOG_ORDER)),
                (yield self.of(node.args[0], -LOG_ORDER)),
            )
            return sum(_power(side, t) for side in sides) / float(t)
        if operator and operator.growth and order > 0:
            return (yield self.of(in_normal_form(forms, operator.growth, node.args[0]), order))
        if type(node) in (Sum, Cases) or operator in NO_LARGER_THAN_THEIR_PARTS:
            return (yield (self._of_parts if order > 0 else self._of_inverse)(node, order))
        return math.inf

    def _of_variable(self, node: Var, order: Number) -> Steps[float]:
        if meaning := stands_for(node):
            return (yield self.of(meaning, order))
        parameters = list(map(enclose, node.args))
        if order < 0:
            log = node.family.log_inverse_moment(-Fraction(order), *parameters)
            return _exp(float((log / -order).hi)) if log else math.inf
        order = math.ceil(order)
        if node.family in (POISSON, GAMMA) and self.forms.mask(node.args[0]):
            # Given a mean or shape a, the norm of either is at most a + order, times any scale.
            scale = max(self.forms.range(node.args[1])) if node.family is GAMMA else 1
            return ((yield self.of(node.args[0], order)) + order) * scale
        return node.family.norm(order, *parameters)

    def _of_parts(self, node: Node, order: Number) -> Steps[float]:
        floors = type(node) is Apply and node.operator is op.FLOOR
        total = abs(float(node.offset)) if type(node) is Sum else float(floors)
        for index, arg in enumerate(node.args):
            weight = abs(float(node.weights[index])) if type(node) is Sum else 1
            total += 0 if arg.boolean else weight * (yield self.of(arg, max(order, 1)))
        return total

    def _of_inverse(self, node: Node, order: Number) -> Steps[float]:
        """A sum of parts that are not negative is at least each of them."""
        terms, offset = flattened(node)
        best = math.inf
        positive = all(weight > 0 and self.forms.is_positive(term) for weight, term in terms)
        for weight, term in terms if type(node) is Sum and positive and offset >= 0 else ():
            best = min(best, (yield self.of(term, order)) / weight)
        return best


def norm(forms: Forms, root: Node, order: int) -> float:
    """At least E[|root| ** order] ** (1 / order)."""
    try:
        return run(_Norms(forms).of(root, order))
    except OverflowError:
        return math.inf


def _power(x: float, exponent: Number) -> float:
    return _exp(float(exponent) * math.log(x + 1e-300))


def _exp(x: float) -> float:
    return math.exp(x) + 1e-300 if x < 700 else math.inf


def log_root_mean_square(forms: Forms, weight: Node) -> float:
    """At least log(E[exp(weight) ** 2]) / 2, if the weight is unbounded; else infinite."""
    terms, offset = flattened(weight)
    total = Interval.exact(offset)
    unbounded: list[tuple[Number, Node]] = []  # Powers and bases, in the weight's envelope.
    for count, term in terms:
        if math.isfinite(most := forms.range(scaled := forms.sum([(count, term)]))[1]):
            total += most
        elif count > 0 and (envelope := _envelope(forms, term)):
            total += envelope.log_scale * Interval.exact(count)
            unbounded.append((count * envelope.power, envelope.base))
        else:
            unbounded.append((1, forms.apply(op.EXP, scaled)))
    order = math.ceil(2 * sum(power for power, _ in unbounded))  # For Hoelder's inequality.
    for power, base in unbounded:
        if not math.isfinite(size := norm(forms, base, order) + 1e-300):
            return math.inf
        total += outward.log(Interval.point(size)) * Interval.exact(power)
    return float(total.hi) if unbounded else math.inf


class _Envelope(NamedTuple):
    """exp(log_scale) * base ** power."""

    log_scale: Interval
    base: Node
    power: Number


def _envelope(forms: Forms, term: Node) -> _Envelope | None:
    """An upper bound on an observed density, or on a stack of them."""
    operator = term.operator if type(term) is Apply else None
    rows = operator.rows if isinstance(operator, Stack) else None
    law = operator.law if isinstance(operator, Stack) else operator
    if not isinstance(law, Observed):
        return None
    value, base, counts = enclose(term.args[0]), term.args[-1 if rows else 1], Interval.point([1.0])
    if rows:
        if not set(rows.slots).isdisjoint(postorder(rows.nodes[1:2])):
            return None
        value = enclose(rows.nodes[0], dict(zip(rows.slots, rows.columns, strict=True)))
        [base] = forms.replace(rows.nodes[1:2], dict(zip(rows.shared, term.args, strict=True)))
        counts = rows.counts
    steepness = law.family.steepness(value)
    if steepness is None or not np.isfinite(steepness.hi).all():
        return None
    logs = outward.log(Interval.point(steepness.hi))
    return _Envelope(bounded_sum(counts * logs), base, rows.size if rows else 1)


def reach(forms: Forms, node: Node, log_excess: float, power: int) -> float:
    """A limit u at which max(|node| - u, 0) has a `power`-norm of at most exp(log_excess).

    By Markov's inequality, that is at most norm * (norm / u) ** (order - 1), for the norm of
    `power` times that order. The limit is infinite if none can be proved.
    """
    best, order = math.inf, 2
    while order <= MOST_MARKOV_ORDER and math.isfinite(
        size := norm(forms, node, power * order) + 1e-300
    ):
        limit = inflated(_exp(math.log(size) + max(math.log(size) - log_excess, 0) / (order - 1)))
        if limit > 1.5 * best:
            break
        best, order = min(best, limit), 2 * order
    return best
