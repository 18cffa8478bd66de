"""Hands batches of boxes to workers."""

from __future__ import annotations

import copy
import io
import pickle
from functools import partial
from typing import Any

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.distributions import FAMILIES
from hplp_solver.integration.boxes import dive
from hplp_solver.integration.evaluator import Evaluator
from hplp_solver.integration.plan import Integral, below
from hplp_solver.ir import operators
from hplp_solver.ir.nodes import Var, postorder
from hplp_solver.numerics.taylor import Array
from hplp_solver.trampoline import Steps, run
from hplp_solver.workers import Workers

SHARES_PER_WORKER = 2

# These are compared by identity, so they travel by name.
SHARED: dict[str, Any] = {**vars(operators), **FAMILIES}
NAMES = {
    id(value): name
    for name, value in SHARED.items()
    if name in FAMILIES or type(value) is operators.Operator
}


class _Packer(pickle.Pickler):
    def persistent_id(self, value: Any) -> str | None:
        # Variables only help to place cells, which is done by now; their names need not pickle.
        return "" if type(value) is Var else NAMES.get(id(value))


class _Unpacker(pickle.Unpickler):
    def persistent_load(self, name: str) -> Any:
        return SHARED.get(name)


def _packed(evaluator: Evaluator, plan: Integral) -> bytes:
    plans = below([plan], lambda part: part.parts() + part.functions())
    nodes = postorder(node for part in plans for node in part.expressions())
    portable = copy.copy(evaluator)
    portable.budget, portable.masses = (
        Budget(),
        {part: evaluator.masses[part] for part in plans if part.closed},
    )
    portable.forget()
    stream = io.BytesIO()
    _Packer(stream).dump((nodes, plans, portable))  # Parts first, so that pickle never goes deep.
    return stream.getvalue()


def _dive(
    packed: bytes, seconds: float, grain: float, unit: int, corners: tuple[Array, Array]
) -> tuple[Array, int]:
    _, plans, evaluator = _Unpacker(io.BytesIO(packed)).load()
    evaluator.budget = Budget(seconds)
    with np.errstate(all="ignore"):
        return run(dive(evaluator, plans[-1], *corners, grain, unit)), evaluator.budget.work


def dive_on(
    workers: Workers | None,
    evaluator: Evaluator,
    plan: Integral,
    lo: Array,
    hi: Array,
    grain: float,
    unit: int,
) -> Steps[Array]:
    if (
        workers is None
        or workers.patience_left() > 0
        or lo.shape[1] < 2 * SHARES_PER_WORKER * workers.count
    ):
        return (yield dive(evaluator, plan, lo, hi, grain, unit))
    shares = (
        np.array_split(corner, SHARES_PER_WORKER * workers.count, axis=1) for corner in (lo, hi)
    )
    job = partial(_dive, _packed(evaluator, plan), evaluator.budget.seconds_left(), grain, unit)
    totals, works = zip(*workers.map(job, zip(*shares, strict=True)), strict=True)
    evaluator.budget.check(sum(works) // workers.count)
    return np.hstack(totals)
