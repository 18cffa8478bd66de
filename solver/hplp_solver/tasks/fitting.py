"""Maximum likelihood from a few starts, and what to do about examples that cannot happen."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from hplp_solver.budget import Budget, Stopped
from hplp_solver.errors import EvidenceError
from hplp_solver.ir.graph import Graph
from hplp_solver.tasks.climbing import GAIN, Climber
from hplp_solver.tasks.examples import Example
from hplp_solver.tasks.likelihood import Likelihood
from hplp_solver.tasks.unknowns import SharedTotal, Space, Tunable, ranges

STARTS, STARTS_WORK = 6, 150_000  # Further starts are tried until this much work is done.
SAME, ENOUGH_REPEATS = 1e-4, 3  # Or until so many reach a log likelihood this near the best.
ROUNDS, ON_THE_EDGE = 12, 1e-8
OTHER_STARTS = "give starting values that suit the data, as in t(100)"


class Fit(NamedTuple):
    estimates: np.ndarray
    errors: np.ndarray  # NaN at the end of a range, and where the examples leave the value open.
    log_likelihood: float
    converged: bool = False
    opened: bool = False  # Whether some example needs a disjunction to choose none of its heads.
    ignored: Sequence[Example] = ()


def fit(
    graph: Graph,
    unknowns: Sequence[Tunable],
    simplexes: Sequence[SharedTotal],
    examples: Sequence[Example],
    lenient: bool,
    budget: Budget,
) -> Iterator[Fit]:
    """Ever likelier values. Ends at a local maximum, or raises `Stopped`.

    If `lenient`, examples that no probabilities could explain are left out, as ProbLog does.
    """
    subjects = {seen.subject for example in examples for seen in example.observations}
    unknowns, simplexes = ranges(graph, unknowns, simplexes, list(subjects))
    inputs, count = Space(unknowns, simplexes, ()).inputs, len(unknowns)
    likelihood, rng = Likelihood(graph, examples, inputs, budget), np.random.default_rng(0)

    def started(open_: set[int]) -> Climber:
        climber = Climber(likelihood, Space(unknowns, simplexes, open_))
        climber.restart(rng)
        return climber

    open_: set[int] = set()
    climber, ignored = started(open_), []
    if climber.loss == math.inf and lenient and not climber.space.numbers:
        wrong = _impossible(climber)
        if not wrong.all():
            likelihood.counts[wrong] = 0
            climber, ignored = started(open_), list(compress(examples, wrong))
    if climber.loss == math.inf:
        open_ = {i for i, own in enumerate(simplexes) if own.rest and len(own.members) > 1}
        if (climber := started(open_)).loss == math.inf:
            raise _mistake(climber, examples)
        for i in sorted(open_):
            if (closer := started(open_ - {i})).loss < math.inf:
                open_, climber = open_ - {i}, closer

    def report(errors: np.ndarray | None = None, converged: bool = False) -> Fit:
        values, chances = climber.space.values(climber.point)[:count], climber.space.chances
        errors = np.full(count, np.nan) if errors is None else errors
        edge = [i for i in chances if min(values[i], 1 - values[i]) < ON_THE_EDGE]
        values[edge], errors[edge] = values[edge].round(), np.nan
        return Fit(
            values,
            errors,
            0.0 - climber.loss * likelihood.counts.sum(),
            converged,
            bool(open_),
            ignored,
        )

    yield report()
    end = budget.work + STARTS_WORK
    repeats = 0  # Of the best maximum so far.
    for attempt in range(STARTS if any(own.start is None for own in unknowns) else 1):
        rival = started(open_) if attempt else climber
        try:
            rival.climb()
        finally:
            gain = (climber.loss - rival.loss) * likelihood.counts.sum()
            if rival.collapses() != climber.collapses():  # Such a peak is as high as it is useless.
                gain = -math.inf if rival.collapses() else math.inf
            climber, repeats = (rival, 1) if gain > SAME else (climber, repeats + (gain > -SAME))
            yield report()
        if (budget.work > end or repeats == ENOUGH_REPEATS) and not climber.collapses():
            break
    for _ in range(ROUNDS):
        before = climber.loss
        errors, done = climber.finish(count)
        yield report(errors, done)
        if done:
            return
        climber.climb()
        if (before - climber.loss) * likelihood.counts.sum() < GAIN:
            break
    raise Stopped("precision")


def _impossible(climber: Climber) -> np.ndarray:
    try:
        return ~np.isfinite(climber.likelihood(climber.space.values(climber.point)).logs)
    except FloatingPointError:
        problem = "at the starting values, a probability is outside [0, 1]"
        raise EvidenceError(problem, hint=OTHER_STARTS) from None


def _mistake(climber: Climber, examples: Sequence[Example]) -> EvidenceError:
    first, *others = list(compress(examples, _impossible(climber))) or examples
    problem = "this example has probability 0" + f", as have {len(others)} more" * bool(others)
    hint = "correct it, or let the model allow it" + f", or {OTHER_STARTS}" * bool(
        climber.space.numbers
    )
    return EvidenceError(problem, first.span, hint)
