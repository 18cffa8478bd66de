"""Finds the modes of a posterior by Newton's method, also those that no draw would come near.

An alternative that the prior seldom favours, such as a narrow branch of a mixture or the far side
of a threshold, becomes an aim: a bonus that leads one search into it.
"""

from __future__ import annotations

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from hplp_solver.ir import operators as op
from hplp_solver.ir.nodes import And, Apply, Less, Node, Or, postorder
from hplp_solver.ir.tape import Tape
from hplp_solver.sampling.finite.logs import LOG_SUM
from hplp_solver.sampling.finite.mixture import Component
from hplp_solver.sampling.finite.target import Target

MOST_STARTS, MOST_AIMS = 24, 200
START_WORK, AIM_WORK = 2e4, 3e8  # Searches times the axes squared, and cubed.
SELDOM = 0.1  # An alternative that fewer draws favour is aimed at.
FAVOURED = -3.0  # The log of its share of the weight, at a draw that favours it.
STIFFNESS, DEPTH = 1e4, Fraction(1, 50)  # Of constraints during a search, in their own scale.
MOST_STEPS, MOST_ROUNDS = 40, 5
STEP_SIZES = np.append([2, 1, 0.5], 0.2 ** np.arange(1, 10))
SETTLED = 1e-3  # A step that gains less ends a search.
DIFFERENCE = 1e-4  # In standard deviations.
LEAST_CURVATURE = 0.02  # Relative to the prior's.
FAR_BELOW = 40.0  # The log of how much less mass a mode may seem to have, and still matter.
MOST_MODES = 128
MISSED = (
    "The evidence has more rare thresholds than could be searched, so the samples may miss a "
    "likely explanation. Use `hplp query`."
)


class Mode(NamedTuple):
    component: Component
    log_mass: float


class Search:
    """Each column of `seeds` weighs the roots (prior, joint, aims...) for one search."""

    def __init__(self, target: Target) -> None:
        self.target, self.size = target, target.size
        self.warnings: set[str] = set()
        low, high = np.quantile(target.survey[: self.size], [0.16, 0.84], axis=1)
        self._spreads = np.clip((high - low) / 2, 1e-100, 1e100)
        self._aims, self._asked = self._rare_alternatives(), len(target.thresholds)
        target.form.measure(target.thresholds)
        self._aims += [self._towards(condition, True) for condition in target.thresholds]
        self._tape: Tape = target.compile(target.roots + self._aims) if self._aims else target.tape

    def _towards(self, condition: Node, wanted: bool) -> Node:
        form, graph = self.target.form, self.target.graph
        violation = form.violation(condition, wanted, DEPTH)
        return graph.scale(-1, graph.multiply(form.stiffness, violation))

    def _rare_conditions(self, most: int) -> list[Node]:
        target = self.target
        wanted = [
            (node, side)
            for node, side in target.form.conditions
            if type(node) is Less or type(node) is (And if side else Or)
        ]
        if not (tests := [node for node, _ in wanted]):
            return []
        target.form.measure(tests)
        shares = target.compile(tests)(target.survey).mean(axis=1)
        rare = [
            ((share > 0, type(node) is not Less), node, side)
            for (node, side), true in zip(wanted, shares, strict=True)
            if (share := true if side else 1 - true) < SELDOM
        ]
        rare.sort(key=lambda aim: aim[0])  # Comparisons that no draw has met come first.
        if len(rare) > most and not any(rare[most][0]):
            self.warnings.add(MISSED)
        return [self._towards(node, side) for _, node, side in rare[:most]]

    def _rare_alternatives(self) -> list[Node]:
        target, graph = self.target, self.target.graph
        most = int(np.clip(AIM_WORK / self.size**3, 1, MOST_AIMS))
        aims, values = self._rare_conditions(most), target.tape.forward(target.survey)
        branches: list[tuple[float, Node]] = []
        inputs = set(target.inputs)
        for node in postorder(target.roots[1:], lambda n: n not in inputs):
            moves = type(node) is Apply and target.signs.mask(node) & target.signs.continuous
            if moves and type(node) is Apply and node.operator in (LOG_SUM, op.SOFTPLUS):
                zero = [graph.const(0)] * (node.operator is op.SOFTPLUS)
                for arg in (*node.args, *zero):
                    own = 0 if arg in zero else values[target.tape.row(arg)]
                    logs = np.nan_to_num(own - values[target.tape.row(node)], nan=-np.inf)
                    if (logs > FAVOURED).mean() < SELDOM and np.ptp(logs) > 0:
                        branches.append((-logs.max(), graph.subtract(arg, node)))
        branches.sort(key=lambda pair: pair[0])
        return (aims + [aim for _, aim in branches[: 2 * MOST_STARTS]])[:most]

    def modes(self) -> list[Component]:
        target, count = self.target, len(self._aims)
        starts = target.survey[:, : int(np.clip(START_WORK / self.size**2, 2, MOST_STARTS))].copy()
        best = np.nan_to_num(target.tape(target.survey)[1], nan=-np.inf).argmax()
        starts[:, 0] = target.survey[:, best]
        starts[: self.size, -1] = np.median(target.survey[: self.size], axis=1)
        found = self._climb(starts, np.zeros((count, starts.shape[1])), [])
        for _ in range(MOST_ROUNDS if count else 0):  # Several rare alternatives may be needed.
            before = found[0].log_mass if found else -np.inf
            starts = target.survey[:, -1:].repeat(count, axis=1)
            if found:
                starts[: self.size] = found[0].component.centre[:, None]
            found = self._climb(starts, np.eye(count), found)
            if not found or found[0].log_mass < before + 1:
                break
        return [mode.component for mode in found]

    def _climb(self, points: np.ndarray, aims: np.ndarray, known: list[Mode]) -> list[Mode]:
        """The distinct modes, heaviest first, with those that these searches reach."""
        points[-1], size = STIFFNESS, self.size
        seeds = np.vstack([np.zeros(points.shape[1]), np.ones(points.shape[1]), aims])
        scales = np.tile(self._spreads, (points.shape[1], 1))
        active = np.arange(points.shape[1])
        for _ in range(MOST_STEPS):
            own = seeds[:, active]
            if (lost := self._heights(points[:, active], own) == -np.inf).any():
                own[:2, lost] = [[1], [0]]  # The prior and the aim lead it to some weight.
            slopes, roots = self._curvatures(points[:, active], own, scales[active])
            steps = (roots @ (roots.mT @ slopes[:, :, None]))[:, :, 0]
            scales[active] = np.linalg.norm(roots, axis=2)
            lengths = np.append(STEP_SIZES, 0)
            trials = points[:, active].repeat(len(lengths), axis=1)
            trials[:size] += (steps.T[:, :, None] * lengths).reshape(size, -1)
            heights = self._heights(trials, own.repeat(len(lengths), axis=1))
            heights = heights.reshape(len(active), -1)
            picks = heights.argmax(axis=1)
            moving = heights.max(axis=1) > heights[:, -1] + SETTLED
            active, picks = active[moving], (picks + len(lengths) * np.arange(len(picks)))[moving]
            points[:, active] = trials[:, picks]
            if not len(active):
                break
        heights = self._heights(points, seeds)
        points[-1] = 0  # The constraints cut the posterior off, but do not narrow it.
        _, roots = self._curvatures(points, seeds, scales)
        masses = heights + np.linalg.slogdet(roots)[1]
        asked = aims[len(aims) - self._asked :].sum(axis=0)
        found = [
            Mode(Component(points[:size, i].copy(), roots[i], bool(asked[i])), float(masses[i]))
            for i in np.isfinite(masses).nonzero()[0]
        ]
        return _distinct([*known, *found])

    def _heights(self, points: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        heights = np.where(seeds > 0, self._tape(points), 0).sum(axis=0)
        return np.where(np.isfinite(heights), heights, -np.inf)

    def _curvatures(
        self, points: np.ndarray, seeds: np.ndarray, scales: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each point, its gradient and a root of the covariance that its Hessian stands for."""
        size, count = self.size, points.shape[1]
        self.target.budget.check(self._tape.size * count * size // 80)
        gaps = DIFFERENCE * scales + 1e-12 * np.abs(points[:size].T)
        nearby = points[:, :, None].repeat(size + 1, axis=2)
        nearby[np.arange(size), :, np.arange(size)] += gaps.T
        slopes = self._tape.gradient(nearby.reshape(len(points), -1), seeds.repeat(size + 1, 1))[1]
        slopes = np.nan_to_num(slopes[:size]).clip(-1e100, 1e100).reshape(size, count, -1)
        slopes = slopes.transpose(1, 0, 2)
        bends = (slopes[:, :, -1:] - slopes[:, :, :-1]) / gaps[:, None, :]
        floor = LEAST_CURVATURE / self._spreads**2
        units = (np.abs(bends.diagonal(axis1=1, axis2=2)) + floor) ** -0.5
        bends = (bends + bends.mT) / 2 * units[:, :, None] * units[:, None, :]
        sizes, axes = np.linalg.eigh(bends)
        least = np.einsum("sij,si->sj", axes * axes, floor * units * units)
        sizes = np.maximum(np.abs(sizes), np.maximum(least, 1e-14))
        return slopes[:, :, -1], units[:, :, None] * axes / np.sqrt(sizes)[:, None, :]


def _distinct(modes: list[Mode]) -> list[Mode]:
    kept: list[tuple[Mode, np.ndarray]] = []
    modes = sorted(modes, key=lambda mode: -mode.log_mass)
    for mode in modes:
        centre, root, wanted = mode.component
        if not wanted and (mode.log_mass < modes[0].log_mass - FAR_BELOW or len(kept) > MOST_MODES):
            continue
        inverse = np.linalg.inv(root)
        for other, own in kept:
            gap = centre - other.component.centre
            if max(np.linalg.norm(inverse @ gap), np.linalg.norm(own @ gap)) < 1 and (
                np.abs(np.log(np.linalg.svd(own @ root, compute_uv=False))).max() < 1
            ):
                break
        else:
            kept.append((mode, inverse))
    return [mode for mode, _ in kept]
