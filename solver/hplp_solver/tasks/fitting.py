"""Maximum likelihood by L-BFGS from a few starts, finished by Newton's method."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from hplp_solver.budget import Budget, Stopped
from hplp_solver.errors import EvidenceError
from hplp_solver.ir.graph import Graph
from hplp_solver.numerics.interval import quiet
from hplp_solver.tasks.examples import Example
from hplp_solver.tasks.likelihood import Likelihood
from hplp_solver.tasks.unknowns import SharedTotal, Space, Tunable, ranges

STARTS, STARTS_WORK = 6, 150_000  # Further starts are tried until this much work is done.
SAME, ENOUGH_REPEATS = 1e-4, 3  # Or until so many reach a log likelihood this near the best.
ITERATIONS, ROUNDS, HALVINGS = 400, 12, 20
GAIN = 1e-7  # In log likelihood. An estimate is then within 0.0005 standard errors of the top.
STEP = 1e-5  # Of the differences for the Hessian.
MOST_CENTRAL = 40  # Coordinates, for central differences.
FLAT = 1e-6  # An eigenvalue of the Hessian, with its diagonal scaled to 1.
NO_CURVATURE, ON_THE_EDGE = 1e-9, 1e-8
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
    unknowns, simplexes = ranges(unknowns, simplexes, list(subjects))
    inputs, count = Space(unknowns, simplexes, ()).inputs, len(unknowns)
    likelihood, rng = Likelihood(graph, examples, inputs, budget), np.random.default_rng(0)

    def started(open_: set[int]) -> _Climber:
        climber = _Climber(likelihood, Space(unknowns, simplexes, open_))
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
            climber, repeats = (rival, 1) if gain > SAME else (climber, repeats + (gain > -SAME))
            yield report()
        if budget.work > end or repeats == ENOUGH_REPEATS:
            break
    for _ in range(ROUNDS):
        errors, done = climber.finish(count)
        yield report(errors, done)
        if done:
            return
        climber.climb()
    raise Stopped("precision")


def _impossible(climber: _Climber) -> np.ndarray:
    try:
        return ~np.isfinite(climber.likelihood(climber.space.values(climber.point)).logs)
    except FloatingPointError:
        problem = "at the starting values, a probability is outside [0, 1]"
        raise EvidenceError(problem, hint=OTHER_STARTS) from None


def _mistake(climber: _Climber, examples: Sequence[Example]) -> EvidenceError:
    first, *others = list(compress(examples, _impossible(climber))) or examples
    problem = "this example has probability 0" + f", as have {len(others)} more" * bool(others)
    hint = "correct it, or let the model allow it" + f", or {OTHER_STARTS}" * bool(
        climber.space.numbers
    )
    return EvidenceError(problem, first.span, hint)


class _Climber:
    """Holds the best point that it has seen. The loss is minus the mean log likelihood."""

    def __init__(self, likelihood: Likelihood, space: Space) -> None:
        self.likelihood, self.space, self.loss = likelihood, space, math.inf
        self.point, self.slopes, self.scale = np.zeros((3, space.size))

    @quiet
    def at(self, point: np.ndarray, keep: bool = True) -> tuple[float, np.ndarray]:
        counts = self.likelihood.counts
        try:
            logs, slopes = self.likelihood(self.space.values(point))
        except FloatingPointError:
            return math.inf, np.zeros(len(point))
        loss, slopes = (
            -(np.where(counts > 0, logs, 0) @ counts) / counts.sum(),
            self.space.pull(point, -slopes / counts.sum()),
        )
        if not np.isfinite(loss + slopes.sum()):
            return math.inf, np.zeros(len(point))
        if keep and loss < self.loss:
            self.point, self.loss, self.slopes = point.copy(), loss, slopes
        return loss, slopes

    def restart(self, rng: np.random.Generator) -> None:
        """A number with no start gets the best of some figures of the data."""
        space, data = self.space, self.likelihood.data or [np.ones(1)]
        self.point = point = space.start(rng)
        wide = max(float(np.abs(row).max()) for row in data) or 1.0
        for width in (1.0, wide, 1 / wide) if len(space.unstarted) else (1.0,):
            point[space.unstarted] = math.log(width) * space.positive[space.unstarted]
            self.at(point)
        for i in space.unstarted:
            row = data[rng.integers(len(data))]
            drawn, size = rng.choice(row), float(np.abs(row).mean()) or 1.0
            guesses = (
                [size, 1 / size, 1, row.std()] if space.positive[i] else [drawn, math.log(size)]
            )
            for guess in space.coordinates(np.array(guesses), space.positive[i]):
                self.at(np.where(np.arange(space.size) == i, guess, self.point))
        self.point[space.unstarted] += rng.normal(0, 0.01, len(space.unstarted))  # Off any saddle.
        self.loss = math.inf
        self.at(self.point)
        self.scale = np.ones(space.size)
        sizes = np.maximum(np.abs(self.point[: len(space.numbers)]) / 10, 1)
        self.scale[: len(space.numbers)] = np.where(space.positive, 1, sizes)

    def climb(self) -> None:
        origin, wall = self.point, self.loss + abs(self.loss) + 1

        def objective(step: np.ndarray) -> tuple[float, np.ndarray]:
            loss, slopes = self.at(origin + step * self.scale)
            # Its line search cannot back away from an infinity.
            return (loss, slopes * self.scale) if loss < wall else (wall, np.zeros(len(step)))

        if len(origin) and self.loss < math.inf:
            options = {"maxiter": ITERATIONS, "maxcor": 30, "ftol": 1e-14, "gtol": 1e-9}
            minimize(objective, np.zeros(len(origin)), jac=True, method="L-BFGS-B", options=options)

    def _hessian(self) -> np.ndarray:
        steps, central = np.diag(STEP * self.scale), len(self.point) <= MOST_CENTRAL
        rows = np.empty(steps.shape)
        for i, step in enumerate(steps if central else steps / 10):
            behind = self.at(self.point - step, False)[1] if central else self.slopes
            rows[i] = (self.at(self.point + step, False)[1] - behind) / (step[i] * (1 + central))
        return (rows + rows.T) / 2

    def finish(self, count: int) -> tuple[np.ndarray, bool]:
        """The first `count` inputs' standard errors, and whether no step of Newton's would gain."""
        hessian, total = self._hessian(), self.likelihood.counts.sum()
        diagonal = np.abs(hessian.diagonal())
        curved = diagonal * self.scale**2 > NO_CURVATURE
        scale = np.where(curved, np.where(curved, diagonal, 1) ** -0.5, self.scale)
        curvatures, axes = np.linalg.eigh(hessian * np.outer(scale, scale))
        rising, axes = curvatures > FLAT, axes * scale[:, None]
        spread = axes[:, rising] / np.sqrt(curvatures[rising])
        jacobian = np.array(
            [self.space.pull(self.point, unit) for unit in np.eye(count, len(self.space.inputs))]
        )
        errors = np.linalg.norm(jacobian @ spread, axis=1) / math.sqrt(total)
        loose = np.linalg.norm(jacobian @ axes[:, ~rising], axis=1)
        errors[loose >= math.sqrt(FLAT) * np.linalg.norm(jacobian @ axes, axis=1)] = np.nan
        origin, before, pull = self.point, self.loss, self.slopes @ spread
        steps = [-spread @ pull]
        if curvatures.min(initial=0) < -math.sqrt(FLAT):  # A saddle.
            steps += [axes[:, 0], -axes[:, 0]]
        for step in steps:
            for halving in range(HALVINGS):
                if self.at(origin + step / 2**halving)[0] <= before:
                    break
        self.scale = scale
        return errors, max(pull @ pull / 2, before - self.loss) * total < GAIN
