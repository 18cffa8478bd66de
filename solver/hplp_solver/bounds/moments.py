"""Upper bounds on the moments of an expression under the prior, for bounding its tails."""

from __future__ import annotations

import math
from typing import NamedTuple

from hplp_solver import operators as op
from hplp_solver.bounds.density import Observed, greatest
from hplp_solver.bounds.facts import is_normal, variance_of
from hplp_solver.bounds.forms import Forms, flattened
from hplp_solver.bounds.merged import stands_for
from hplp_solver.distributions import GAMMA, POISSON
from hplp_solver.graph import number_of
from hplp_solver.interval import Interval, outward
from hplp_solver.nodes import Apply, Cases, Node, Number, Sum, Var
from hplp_solver.ranges import enclose
from hplp_solver.trampoline import Steps, run

SLACK = 1 + 1e-9  # Far more than the rounding of any one step.
MOST_ORDER = 1 << 16
MOST_MARKOV_ORDER = 1024


def norm(forms: Forms, root: Node, order: int) -> float:
    """At least E[|root| ** order] ** (1 / order), by the inequalities of Minkowski and Hoelder."""
    known: dict[tuple[Node, int], float] = {}

    def visit(node: Node, order: int) -> Steps[float]:
        if (node, order) not in known:
            largest = max(map(abs, forms.range(node)))
            found = (
                (yield step(node, order)) * SLACK
                if order <= MOST_ORDER and forms.mask(node)
                else math.inf
            )
            known[node, order] = found if found < largest else largest
        return known[node, order]

    def step(node: Node, order: int) -> Steps[float]:
        operator = node.operator if type(node) is Apply else None
        if type(node) is Var:
            if node.family in (POISSON, GAMMA) and forms.mask(node.args[0]):
                # Given a mean or shape a, the norm of either is at most a + order, times any scale.
                scale = max(forms.range(node.args[1])) if node.family is GAMMA else 1
                return ((yield visit(node.args[0], order)) + order) * scale
            if meaning := stands_for(node):
                return (yield visit(meaning, order))
            return node.family.norm(order, *map(enclose, node.args))
        if type(node) in (Sum, Cases) or operator in (
            op.MIN,
            op.MAX,
            op.ABS,
            op.FLOOR,
            op.TRUNCATE,
        ):
            total = abs(float(node.offset)) if type(node) is Sum else float(operator is op.FLOOR)
            for index, arg in enumerate(node.args):
                weight = abs(float(node.weights[index])) if type(node) is Sum else 1
                total += 0 if arg.boolean else weight * (yield visit(arg, order))
            return total
        if operator is op.MUL:
            order *= 2 if forms.free(node.args[0]) & forms.free(node.args[1]) else 1
            return (yield visit(node.args[0], order)) * (yield visit(node.args[1], order))
        if operator is op.POW and (exponent := number_of(node.args[1]) or 0) > 0:
            return _exp(
                float(exponent)
                * math.log((yield visit(node.args[0], math.ceil(order * exponent))) + 1e-300)
            )
        if operator is op.POW and exponent < 0 and (grain := forms.grain(node.args[0])):
            return _exp(
                float(exponent) * math.log(grain)
            )  # Where it is defined, the base is not 0.
        if operator is op.EXP:
            terms, offset = flattened(node.args[0])
            normal = sum(
                weight * weight * variance_of(term) for weight, term in terms if is_normal(term)
            )
            rest = forms.range(
                forms.sum((term for term in terms if not is_normal(term[1])), offset)
            )[1]
            return _exp(rest + order * float(normal) / 2)
        return math.inf

    return run(visit(root, order))


def _exp(x: float) -> float:
    return math.exp(x) + 1e-300 if x < 700 else math.inf


def log_root_mean_square(forms: Forms, weight: Node) -> float:
    """At least log(E[exp(weight) ** 2]) / 2, if the weight is unbounded; else infinite."""
    terms, offset = flattened(weight)
    total = Interval.exact(offset)
    unbounded: list[tuple[Number, Node]] = []  # Powers and bases, in the weight's envelope.
    for count, term in terms:
        if math.isfinite(most := greatest(scaled := forms.sum([(count, term)]))):
            total += most
        elif count > 0 and (envelope := _envelope(term)):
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
    power: int


def _envelope(term: Node) -> _Envelope | None:
    """An upper bound on an observed density."""
    if type(term) is not Apply or not isinstance(term.operator, Observed):
        return None
    family, data = term.operator.family, term.operator.data
    values = list(map(Interval.exact, data)) if data else [enclose(term.args[0])]
    total = Interval.point(0.0)
    for value in values:
        if (steepness := family.steepness(value)) is None or not math.isfinite(steepness.hi):
            return None
        total += float(outward.log(steepness).hi)
    return _Envelope(total, term.args[0 if data else 1], len(values))


def reach(forms: Forms, node: Node, log_excess: float, power: int) -> float:
    """A limit u at which max(|node| - u, 0) has a `power`-norm of at most exp(log_excess).

    By Markov's inequality, that is at most norm * (norm / u) ** (order - 1), for the norm of
    `power` times that order. The limit is infinite if none can be proved.
    """
    best, order = math.inf, 2
    while order <= MOST_MARKOV_ORDER and math.isfinite(
        size := norm(forms, node, power * order) + 1e-300
    ):
        limit = _exp(math.log(size) + max(math.log(size) - log_excess, 0) / (order - 1)) * SLACK
        if limit > 1.5 * best:
            break
        best, order = min(best, limit), 2 * order
    return best
