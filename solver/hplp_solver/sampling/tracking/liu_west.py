"""Liu and West's kernel, which spreads static parameters out again after resampling.

It shrinks them towards their mean and adds noise that restores their covariance. Here the mean is
a regression on the rest of the state, so that their covariance with the state is kept as well.
"""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from hplp_solver.ir.nodes import Var
from hplp_solver.sampling import columns
from hplp_solver.sampling.columns import Column
from hplp_solver.sampling.tracking.handover import Held, Support

BANDWIDTH = 0.2  # The noise, in standard deviations of the parameter given the state.
SHRINKAGE = (1 - BANDWIDTH**2) ** 0.5
SETTLED = 4  # A state that is handed on unchanged this often counts as a parameter.
FEW_LEVELS = 8  # A finite state with no more values than this gets a regressor for each.
PARTICLES_PER_REGRESSOR = 10
RIDGE = 1e-9


def moved(
    held: dict[Var, Held], islands: int, confined: bool, rng: np.random.Generator
) -> dict[Var, Held]:
    """The parameters' new values. If `confined`, none leaves the range that its island spans."""
    varying = {v: h for v, h in held.items() if len(h.column) > 1 and columns.is_regular(h.column)}
    free = {
        var: unbounded
        for var, (column, age, support) in varying.items()
        if support and age >= SETTLED and np.isfinite(unbounded := _free(column, support)).all()
    }
    if not free:
        return {}
    old = _by_island([x.reshape(len(x), -1).T for x in free.values()], islands)
    residuals = old - old.mean(axis=2, keepdims=True)
    if states := [_regressors(var, h.column) for var, h in varying.items() if var not in free]:
        known = _by_island(states, islands)[:, : old.shape[2] // PARTICLES_PER_REGRESSOR]
        residuals -= _fitted(residuals, known)
    variances, axes = np.linalg.eigh(residuals @ residuals.transpose(0, 2, 1) / old.shape[2])
    root = axes * np.sqrt(np.maximum(variances, 0))[:, None, :]
    new = old - (1 - SHRINKAGE) * residuals + BANDWIDTH * root @ rng.standard_normal(old.shape)
    if confined:
        inside = (new >= old.min(axis=2, keepdims=True)) & (new <= old.max(axis=2, keepdims=True))
        new = np.where(inside.all(axis=1, keepdims=True), new, old)
    rows, result = new.transpose(1, 0, 2).reshape(new.shape[1], -1), {}
    for var, x in free.items():
        own, rows = rows[: x[0].size], rows[x[0].size :]
        support = held[var].support
        assert support
        result[var] = held[var]._replace(column=_bounded(own.T.reshape(x.shape), support))
    return result


def _by_island(blocks: list[np.ndarray], islands: int) -> np.ndarray:
    """From rows of all particles' values to an array of island, row and particle."""
    rows = np.concatenate(blocks, dtype=float)
    return np.ascontiguousarray(rows.reshape(len(rows), islands, -1).transpose(1, 0, 2))


def _regressors(var: Var, column: Column) -> np.ndarray:
    if var.family.kind == "index" and len(var.args) <= FEW_LEVELS:
        return column == np.arange(1, len(var.args))[:, None]
    return np.nan_to_num(column.real.reshape(len(column), -1).T * 1.0, posinf=0, neginf=0)


def _fitted(targets: np.ndarray, known: np.ndarray) -> np.ndarray:
    known = known - known.mean(axis=2, keepdims=True)
    known /= np.maximum(np.linalg.norm(known, axis=2, keepdims=True), np.finfo(float).tiny)
    gram = known @ known.transpose(0, 2, 1) + RIDGE * np.eye(known.shape[1])
    return np.linalg.solve(gram, known @ targets.transpose(0, 2, 1)).transpose(0, 2, 1) @ known


def _free(x: Column, support: Support) -> Column:
    """Maps the support onto the whole line."""
    low, high = support
    if np.isinf(low) and np.isinf(high):
        return x
    if np.isinf(low):
        return -np.log(high - x)
    return np.log(x - low if np.isinf(high) else (x - low) / (high - x))


def _bounded(z: Column, support: Support) -> Column:
    low, high = support
    if np.isinf(low):
        return z if np.isinf(high) else high - np.exp(-z)
    return low + (np.exp(z) if np.isinf(high) else (high - low) * expit(z))
