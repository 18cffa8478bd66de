"""Climbs to a local maximum of the likelihood by L-BFGS, and finishes by Newton's method.

The likelihood may have corners, as in a Laplace's location, and walls, as at a uniform's ends.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.optimize import minimize

from hplp_solver.numerics.interval import quiet
from hplp_solver.tasks.likelihood import Likelihood
from hplp_solver.tasks.unknowns import Space

ITERATIONS, HALVINGS, BISECTIONS, PROBES = 400, 20, 41, 12
AT_THE_WALL = 1e-11  # Of a number's size.
GAIN = 1e-7  # In log likelihood. An estimate is then within 0.0005 standard errors of the top.
STEP = 1e-5  # Of the differences for the Hessian.
MOST_CENTRAL = 40  # Coordinates, for central differences.
MOST_CREEPING = 12  # Coordinates, for a search without gradients.
FLAT = 1e-6  # An eigenvalue of the Hessian, with its diagonal scaled to 1.
NO_CURVATURE = 1e-9
STEEP = 1e-2  # A slope of the log likelihood that L-BFGS leaves only at a corner or a wall.
FALL = 2  # Of the log likelihood, two standard errors from its top.
ROUGH = 8  # Times by which the curvature at a smooth top may differ from that over such a fall.
LEAST_LOG = -600  # A positive number below this has only been stopped by underflow.


class Climber:
    """Holds the best point that it has seen. The loss is minus the mean log likelihood."""

    def __init__(self, likelihood: Likelihood, space: Space) -> None:
        self.likelihood, self.space, self.loss = likelihood, space, math.inf
        self.point, self.slopes = np.zeros((2, space.size))
        self.scale, self._axes = np.ones(space.size), np.eye(space.size)
        self._total = likelihood.counts.sum()
        self._walls = np.zeros(space.size)  # A tiny step through the wall that each is held at.

    @quiet
    def at(self, point: np.ndarray, keep: bool = True) -> tuple[float, np.ndarray]:
        counts = self.likelihood.counts
        try:
            logs, slopes = self.likelihood(self.space.values(point))
        except FloatingPointError:
            return math.inf, np.zeros(len(point))
        loss = -(np.where(counts > 0, logs, 0) @ counts) / self._total
        slopes = self.space.pull(point, -slopes / self._total)
        if not np.isfinite(loss + slopes.sum()):
            return math.inf, np.zeros(len(point))
        if keep and loss < self.loss:
            self.point, self.loss, self.slopes = point.copy(), loss, slopes
        return loss, slopes

    def restart(self, rng: np.random.Generator) -> None:
        """A number with no start gets the best of some figures of the data."""
        space, data = self.space, self.likelihood.data or [np.ones(1)]
        self.point = point = space.start(rng)
        wide, own = 2 * max(float(np.abs(row).max()) for row in data) or 1.0, space.unstarted
        for width in (1.0, wide, 1 / wide) if len(own) else (1.0,):
            point[own] = np.where(space.positive[own], math.log(width), space.ends[own] * wide)
            self.at(point)
        for i in own:
            row = data[rng.integers(len(data))]
            drawn, size = rng.choice(row), float(np.abs(row).mean()) or 1.0
            guesses = (
                [size, 1 / size, 1, row.std()] if space.positive[i] else [drawn, math.log(size)]
            )
            if end := space.ends[i]:
                guesses += [end * (end * row).max() for row in data]
            for guess in space.coordinates(np.array(guesses), space.positive[i]):
                self.at(np.where(self._axes[i], guess, self.point))
        move = np.zeros(space.size)
        move[own] = rng.normal(0, 0.01, len(own)) * (space.ends[own] == 0)  # Off any saddle.
        if not self._is_barred(move):
            self.loss = math.inf
            self.at(self.point + move)
        sizes = np.maximum(np.abs(self.point[: len(space.numbers)]) / 10, 1)
        self.scale[: len(space.numbers)] = np.where(space.positive, 1, sizes)

    def climb(self) -> None:
        origin, wall = self.point, self.loss + abs(self.loss) + 1
        scale = self.scale * (self._walls == 0)

        def objective(step: np.ndarray) -> tuple[float, np.ndarray]:
            loss, slopes = self.at(origin + step * scale)
            # Its line search cannot back away from an infinity.
            return (loss, slopes * scale) if loss < wall else (wall, np.zeros(len(step)))

        if len(origin) and self.loss < math.inf:
            options = {"maxiter": ITERATIONS, "maxcor": 30, "ftol": 1e-14, "gtol": 1e-9}
            minimize(objective, np.zeros(len(origin)), jac=True, method="L-BFGS-B", options=options)

    @quiet
    def _creep(self) -> None:
        """Nelder and Mead's simplex slides along a slanting wall, at which the gradient points."""
        options = {"fatol": GAIN / self._total, "xatol": math.inf}
        minimize(lambda x: self.at(x)[0], self.point, method="Nelder-Mead", options=options)

    def collapses(self) -> bool:
        """Whether a spread still shrinks after a climb, as around one value in a mixture."""
        slopes = self.slopes[: len(self.space.numbers)] * self._total
        return bool((slopes[self.space.positive] > 0.5).any())

    def _bisect(self, i: int) -> float:
        """Goes along one axis to where its slope turns. Returns a step through any wall there."""
        step = abs(self.point[i]) + self.scale[i]
        for halving in range(BISECTIONS):
            down = -math.copysign(step, self.slopes[i])
            through = down * AT_THE_WALL
            if halving % HALVINGS == 0 and self._is_barred(through * self._axes[i]):
                return through
            self.at(self.point + down / 2**halving * self._axes[i])
        return 0

    def _is_barred(self, move: np.ndarray) -> bool:
        return self.at(self.point + move, keep=False)[0] == math.inf

    def _gives_way(self, i: int) -> bool:
        """Whether its wall is aslant, so that moving the others would make room."""
        steps = STEP * self.scale * np.linspace(1, 2, len(self.scale))
        for sign in 1, -1:
            moves = np.where(self._walls == 0, sign, -np.sign(self._walls)) * steps
            moves[i] = self._walls[i]
            if not self._is_barred(moves):
                return True
        return False

    def _curvatures(self, i: int, step: float, central: bool = True) -> np.ndarray:
        """A row of the Hessian. It is NaN if a wall is in the way."""
        move = step * self._axes[i]
        ahead, slopes = self.at(self.point + move, keep=False)
        behind, before = self.at(self.point - move, False) if central else (0, self.slopes)
        return (slopes - before) / (step * (1 + central) if ahead + behind < math.inf else math.nan)

    def _reach(self, i: int, step: float) -> float:
        """How far along an axis the log likelihood has a `FALL` on both sides, if it does."""
        for _ in range(PROBES):
            ends = (self.at(self.point + s * step * self._axes[i], False)[0] for s in (1, -1))
            fall = max((min(ends) - self.loss) * self._total / FALL, 1 / ROUGH**2)
            step /= min(math.sqrt(fall), ROUGH)
            if 1 / 2 < fall < 2:
                return step
        return math.nan

    def _hessian(self) -> tuple[np.ndarray, bool]:
        """And whether it was measured over the top's whole width, since the top is not smooth."""
        central, rough = len(self.point) <= MOST_CENTRAL, False
        rows, free = np.zeros(self._axes.shape), self._walls == 0
        for i in np.flatnonzero(free).tolist():
            rows[i] = self._curvatures(i, STEP * self.scale[i] / (1 if central else 10), central)
            if i < len(self.space.numbers):
                curved = rows[i, i] * self.scale[i] ** 2 > NO_CURVATURE
                width = rows[i, i] ** -0.5 if curved else self.scale[i]
                width *= math.sqrt(2 * FALL / self._total)
                reach = self._reach(i, width)
                if reach > 0 and not (curved and 1 / ROUGH < (reach / width) ** 2 < ROUGH):
                    wide = self._curvatures(i, reach)
                    rows[i], rough = (wide, True) if wide[i] > 0 else (rows[i], rough)
        return (rows + rows.T) / 2 * np.outer(free, free), rough

    def finish(self, count: int) -> tuple[np.ndarray, bool]:
        """The first `count` inputs' standard errors, and whether no step of Newton's would gain."""
        numbers, total, before = range(len(self.space.numbers)), self._total, self.loss
        for i in numbers:
            steep = abs(self.slopes[i]) * self.scale[i] * total > STEEP
            self._walls[i] = self._bisect(i) if steep else 0
        hessian, rough = self._hessian()
        stuck = np.isnan(hessian).any() or any(
            self._gives_way(i) for i in numbers if self._walls[i]
        )
        if stuck and len(self.point) <= MOST_CREEPING:
            self._creep()
        if stuck or (self.point[numbers][self.space.positive] < LEAST_LOG).any():
            self._walls[:] = 0
            return np.full(count, np.nan), False
        diagonal = np.abs(hessian.diagonal())
        curved = diagonal * self.scale**2 > NO_CURVATURE * (not rough)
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
        origin, least, pull = self.point, self.loss, self.slopes @ spread
        steps = [-spread @ pull]
        if curvatures.min(initial=0) < -math.sqrt(FLAT):  # A saddle.
            steps += [axes[:, 0], -axes[:, 0]]
        for step in steps:
            for halving in range(HALVINGS):
                if self.at(origin + step * (self._walls == 0) / 2**halving)[0] <= least:
                    break
        self.scale = scale
        promised = 0 if rough else pull @ pull / 2  # At a corner the slope promises nothing.
        return errors, max(promised, before - self.loss) * total < GAIN
