"""The built-in laws of unavailability, as ground expressions.

Each is a sum of products of probabilities, so that nothing cancels when it is enclosed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from hplp_solver.distributions.terms import Term
from hplp_solver.errors import LimitError, ModelError, UnsupportedError
from hplp_solver.ir import operators
from hplp_solver.ir.graph import number_of

MOST_TESTS = 10**9

Matrix = Sequence[Sequence[Term | int]]  # Row i: where state i leads. Working, failed, in repair.


def where_below(left: Term, right: Term, then: Term, otherwise: Term) -> Term:
    """`then` where left <= right."""
    graph = left.ops.graph
    test = graph.less(left.node, right.node, strict=False)
    return Term(left.ops, graph.cases([(test, then.node)], otherwise.node))


def exponential(rate: Term, time: Term) -> Term:
    return -rate.ops.apply(operators.EXPM1, -rate * time)


def glm(on_demand: Term, rate: Term, repair: Term, time: Term) -> Term:
    total = rate + repair
    if number_of(total.node) == 0:
        return on_demand
    return on_demand * rate.ops.exp(-total * time) + rate / total * exponential(total, time)


def weibull(scale: Term, shape: Term, shift: Term, time: Term) -> Term:
    ops = scale.ops
    age = ops.apply(operators.MAX, time - shift, 0)
    if number_of(age.node) == 0:
        return age
    return exponential(ops.power(age / scale, shape), ops.constant(1))


def instant_repair(rate: Term, interval: Term, first: Term, time: Term) -> Term:
    """At the very time of a test, the test has not yet happened."""
    tests = -rate.ops.apply(operators.FLOOR, (first - time) / interval)
    age = where_below(time, first, time, time - first - (tests - 1) * interval)
    return exponential(rate, age)


def instant_test(rate: Term, repair: Term, interval: Term, first: Term, time: Term) -> Term:
    zero, one = map(rate.ops.constant, (0, 1))
    return periodic_test(rate, zero, repair, interval, first, zero, zero, one, one, zero, time)


def periodic_test(
    rate: Term,
    rate_in_test: Term,
    repair: Term,
    interval: Term,
    first: Term,
    broken_by_test: Term,
    duration: Term,
    available_in_test: Term,
    detection: Term,
    bad_restart: Term,
    time: Term,
) -> Term:
    """A Markov chain that alternates between a test and the rest of an interval."""
    ops = rate.ops
    elapsed, period, length = (number_of(x.node) for x in (time - first, interval, duration))
    if elapsed is None or period is None or length is None:
        problem = "random or irrational times in <periodic-test> with repair are not supported"
        raise UnsupportedError(problem, hint="give the times as numbers, or use --at-means")
    if length > period:
        raise ModelError("in <periodic-test>, a test lasts longer than the time between tests")
    if elapsed <= 0:
        return exponential(rate, time)

    def repairs(span: Term) -> list[Term]:
        lasting, waiting = ops.exp(-rate * span), ops.exp(-repair * span)
        if rate.node is repair.node:
            back = repair * span * lasting
        else:
            back = repair / (repair - rate) * (lasting - waiting)
        back = (1 - bad_restart) * back
        return [back, exponential(repair, span) - back, waiting]

    def test(span: Term) -> Matrix:
        fails = broken_by_test + (1 - broken_by_test) * exponential(rate_in_test, span)
        survives = (1 - broken_by_test) * ops.exp(-rate_in_test * span)
        working = [survives, fails * (1 - detection), fails * detection]
        return [working, [0, 1 - detection, detection], repairs(span)]

    def wait(span: Term) -> Matrix:
        return [[ops.exp(-rate * span), exponential(rate, span), 0], [0, 1, 0], repairs(span)]

    cycles, rest = divmod(elapsed, period)
    if cycles > MOST_TESTS:
        problem = f"this <periodic-test> has more than {MOST_TESTS:,} tests"
        raise LimitError(problem, hint="check the time between tests, which is in hours")
    state = _times(wait(first)[:1], _times(test(duration), wait(interval - duration)), cycles)
    if rest > length:
        [[_, failed, in_repair]] = _times(_times(state, test(duration)), wait(rest - duration))
        return ops.constant(0) + failed + in_repair
    last = test(ops.constant(rest))
    [[_, failed, in_repair]] = _times(state, last)
    return (1 - available_in_test) * state[0][0] * last[0][0] + failed + in_repair


def _times(rows: Matrix, step: Matrix, count: int = 1) -> Matrix:
    """rows * step ** count, by repeated squaring."""
    if count == 1:
        columns = list(zip(*step, strict=True))
        return [[sum(x * y for x, y in zip(r, c, strict=True)) for c in columns] for r in rows]
    if count % 2:
        rows = _times(rows, step)
    return _times(rows, _times(step, step), count // 2) if count else rows


# For each law and number of arguments: its formula, and each argument's name and domain.
RATE, REPAIR = ("rate of failure", "0 or more"), ("rate of repair", "0 or more")
TIME, FIRST = ("time", "0 or more"), ("time of the first test", "0 or more")
INTERVAL, UNIT = ("time between tests", "positive"), "between 0 and 1"
LAWS: dict[str, dict[int, tuple[Callable[..., Term], list[tuple[str, str]]]]] = {
    "exponential": {2: (exponential, [RATE, TIME])},
    "GLM": {4: (glm, [("probability of failure on demand", UNIT), RATE, REPAIR, TIME])},
    "Weibull": {
        4: (weibull, [("scale", "positive"), ("shape", "positive"), ("shift", "0 or more"), TIME])
    },
    "periodic-test": {
        4: (instant_repair, [RATE, INTERVAL, FIRST, TIME]),
        5: (instant_test, [RATE, REPAIR, INTERVAL, FIRST, TIME]),
        11: (
            periodic_test,
            [
                *(RATE, ("rate of failure in a test", "0 or more"), REPAIR, INTERVAL, FIRST),
                ("probability that a test breaks it", UNIT),
                ("duration of a test", "0 or more"),
                ("availability in a test", UNIT),
                ("probability of detection", UNIT),
                ("probability of a bad restart", UNIT),
                TIME,
            ],
        ),
    },
}
