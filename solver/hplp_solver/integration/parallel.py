"""Hands batches of boxes to workers."""

from __future__ import annotations

import contextlib
import copy
import io
import pickle
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.distributions import FAMILIES
from hplp_solver.integration.evaluator import CHUNK, Evaluator
from hplp_solver.integration.plan import Integral, below, inner_plans
from hplp_solver.ir.nodes import Var, postorder
from hplp_solver.numerics.taylor import Array
from hplp_solver.trampoline import Steps, run
from hplp_solver.workers import Workers

SHARES_PER_WORKER = 2
MODULES = ("hplp_solver.integration.boxes", "scipy.special")  # What a worker will need.

Job = Callable[[Evaluator, Integral, Array, Array], Steps[Any]]  # On boxes, by their corners.

NAMES = {id(family): name for name, family in FAMILIES.items()}  # They are compared by identity.


class _Packer(pickle.Pickler):
    def persistent_id(self, value: Any) -> str | None:
        # Variables only help to place cells, which is done by now; their names need not pickle.
        return "" if type(value) is Var else NAMES.get(id(value))


class _Unpacker(pickle.Unpickler):
    def persistent_load(self, name: str) -> Any:
        return FAMILIES.get(name)


def _packed(evaluator: Evaluator, plan: Integral) -> bytes:
    plans = below([plan], inner_plans)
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


def _in_worker(
    packed: bytes, seconds: float, job: Job, corners: tuple[Array, Array]
) -> tuple[Any, int]:
    _, plans, evaluator = _Unpacker(io.BytesIO(packed)).load()
    evaluator.budget = Budget(seconds)
    with np.errstate(all="ignore"):
        return run(job(evaluator, plans[-1], *corners)), evaluator.budget.work


def shared_out(
    workers: Workers | None,
    job: Job,
    evaluator: Evaluator,
    plan: Integral,
    lo: Array,
    hi: Array,
    least: int = 0,
) -> Steps[list[Any]]:
    """The job's results on consecutive shares of the boxes. Fewer than `least` stay here."""
    found: list[Any] = []
    # A long round must not keep the workers waiting, so it goes in slices until they are ready.
    while workers and not workers.ready(*MODULES) and least and lo.shape[1] > 2 * CHUNK:
        found.append((yield job(evaluator, plan, lo[:, :CHUNK], hi[:, :CHUNK])))
        lo, hi = lo[:, CHUNK:], hi[:, CHUNK:]
    count = SHARES_PER_WORKER * workers.count if workers else 0
    packed = None
    if workers and workers.ready(*MODULES) and lo.shape[1] >= max(2 * count, least):
        with contextlib.suppress(pickle.PicklingError, AttributeError, RecursionError):
            packed = _packed(evaluator, plan)  # What cannot travel is done here.
    if not workers or not packed:
        return [*found, (yield job(evaluator, plan, lo, hi))]
    shares = zip(*(np.array_split(corner, count, axis=1) for corner in (lo, hi)), strict=True)
    remote = partial(_in_worker, packed, evaluator.budget.seconds_left(), job)
    results, works = zip(*workers.map(remote, shares), strict=True)
    evaluator.budget.check(sum(works) // workers.count)
    return [*found, *results]
