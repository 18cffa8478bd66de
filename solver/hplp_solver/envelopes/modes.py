"""The likeliest point of a part: its design point, or its posterior mode. It only steers."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.envelopes.parts import MARGINS, WEIGHT, Part

MOST_STEPS = 60
LONGEST_STEP = 6.0
STEP_SIZES = 0.5 ** np.arange(20)
DIFFERENCE = 1e-3
LEAST_CURVATURE = 0.2  # The prior's is 1.
MOST_CURVED_AXES = 300
SETTLED = 1e-3  # A step this short, in standard deviations, ends the search.
ACTIVE_SET_ROUNDS = 8


class Peak(NamedTuple):
    point: np.ndarray
    precision: np.ndarray | None  # Of the normal that fits there; None if it is the prior's.
    centre: np.ndarray  # Of that normal, which constraints may keep the point from.
    normals: np.ndarray  # A unit vector across each constraint.
    distances: np.ndarray  # From the point to each constraint, in standard deviations.
    multipliers: np.ndarray  # Lagrange's, of the margins.
    log_mass: float  # A rough guess at the part's integral.


def nonnegative_minimum(curvature: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """About where x' curvature x / 2 + slope' x is least for x >= 0, for a stack of problems."""
    eye = np.eye(slope.shape[-1])
    curvature = curvature * (1 + 1e-6 * eye) + 1e-30 * eye
    if len(eye) == 1:
        return np.maximum(-slope / curvature[..., 0], 0.0)
    free = slope < 0
    for _ in range(ACTIVE_SET_ROUNDS):
        matrix = np.where(free[..., None] & free[..., None, :], curvature, eye)
        x = np.linalg.solve(matrix, (-slope * free)[..., None])
        before, free = free, np.where(free, x[..., 0] > 0, (curvature @ x)[..., 0] + slope < 0)
        if (before == free).all():
            break
    return np.maximum(x[..., 0], 0.0)


def find_mode(part: Part, budget: Budget) -> Peak:
    """Sequential quadratic programming, which for one constraint is Hasofer and Lind's method."""
    size, count = len(part.axes), part.count
    curved = part.weighted and 0 < size <= MOST_CURVED_AXES
    offsets = np.hstack(
        [np.zeros((size, count + 2)), DIFFERENCE * np.eye(size)[:, : size * curved]]
    )
    seeds = np.eye(count + 2, offsets.shape[1])
    seeds[WEIGHT, count + 2 :] = 1
    point = 0.01 * np.random.default_rng(0).standard_normal(size)  # Off any axis of symmetry.
    precision = covariance = None
    for _ in range(MOST_STEPS):
        budget.check(part.tape.cost(offsets.shape[1] * 3 + len(STEP_SIZES)) + 300)
        values, slopes = part.gradients(point[:, None] + offsets, seeds)
        pull = slopes[:, WEIGHT] - point
        if curved:
            bends = (slopes[:, count + 2 :] - slopes[:, [WEIGHT]]) / DIFFERENCE
            sizes, directions = np.linalg.eigh(
                np.eye(size) - np.clip(bends + bends.T, -1e30, 1e30) / 2
            )
            sizes = np.maximum(np.abs(sizes), LEAST_CURVATURE)
            precision, covariance = ((directions * s) @ directions.T for s in (sizes, 1 / sizes))
        normals = slopes[:, 2 : count + 2]
        moves = normals if covariance is None else covariance @ normals
        scales = np.sqrt(np.maximum((normals * moves).sum(axis=0), 1e-100))
        normals, moves = normals / scales, moves / scales
        distances = np.clip(np.nan_to_num(values[MARGINS, 0] / scales), -1e3, 1e3)
        step = free_step = pull if covariance is None else covariance @ pull
        forces = np.zeros(0)
        if count:
            forces = nonnegative_minimum(normals.T @ moves, distances + step @ normals)
            step = step + moves @ forces
        if (step @ (step if precision is None else precision @ step)) < SETTLED**2:
            break
        step = step * min(1.0, LONGEST_STEP / np.linalg.norm(step))
        trials = point[:, None] + step[:, None] * [*STEP_SIZES, 0]
        found = part.values(trials)
        shortfall = np.maximum(-found[MARGINS] / scales[:, None], 0).sum(axis=0)
        merit = (trials * trials).sum(axis=0) / 2 - found[WEIGHT]
        merit = np.nan_to_num(merit + (1 + 2 * forces.max(initial=0)) * shortfall, nan=np.inf)
        if (best := int(merit.argmin())) == len(STEP_SIZES):
            break
        point = trials[:, best]
    log_mass = np.nan_to_num(values[WEIGHT, 0], neginf=0.0) - point @ point / 2
    log_mass -= np.log1p(math.sqrt(2 * math.pi) * forces).sum()
    if precision is not None:
        log_mass -= np.linalg.slogdet(precision)[1] / 2
    multipliers = np.nan_to_num(forces / scales, posinf=0.0)
    lengths = np.maximum(np.linalg.norm(normals, axis=0), 1e-300)
    return Peak(
        point,
        precision,
        point + free_step,
        normals / lengths,
        distances,
        multipliers,
        float(log_mass),
    )
