"""Hands batches of boxes to workers."""

from __future__ import annotations

import copy
import io
import pickle
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from hplp_solver.budget import Budget, keep_memory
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
Corners = tuple[Array, Array]

NAMES = {id(family): name for name, family in FAMILIES.items()}  # They are compared by identity.


class _Packer(pickle.Pickler):
    def persistent_id(self, value: Any) -> str | None:
        # Variables only help to place cells, which is done by now; their names need not pickle.
        return "" if type(value) is Var else NAMES.get(id(value))


class _Unpacker(pickle.Unpickler):
    def persistent_load(self, name: str) -> Any:
        return FAMILIES.get(name)


def _packed(evaluator: Evaluator, plan: Integral) -> bytes | None:
    """None if the plan cannot travel."""
    plans = below([plan], inner_plans)
    nodes = postorder(node for part in plans for node in part.expressions())
    portable = copy.copy(evaluator)
    portable.budget, portable.masses = (
        Budget(),
        {part: evaluator.masses[part] for part in plans if part.closed},
    )
    portable.forget()
    stream = io.BytesIO()
    try:
        _Packer(stream).dump((nodes, plans, portable))  # Parts first, so pickle never goes deep.
    except (pickle.PicklingError, AttributeError, RecursionError):
        return None
    return stream.getvalue()


def _in_worker(share: tuple[bytes, float, Job, Corners]) -> tuple[Any, int]:
    packed, seconds, job, corners = share
    keep_memory()
    _, plans, evaluator = _Unpacker(io.BytesIO(packed)).load()
    evaluator.budget = Budget(seconds)
    with np.errstate(all="ignore"):
        return run(job(evaluator, plans[-1], *corners)), evaluator.budget.work


class Pipeline:
    """Runs a job on a stream of shares of boxes. Workers go on while their results are in use."""

    def __init__(self, workers: Workers, plan: Integral, job: Job, shares: Iterator[Corners]):
        self._plan, self._packed, self._seconds = plan, b"", 0.0
        self._count = workers.count
        work = ((self._packed, self._seconds, job, corners) for corners in shares)
        self._results = workers.stream(_in_worker, work)

    def take(self, evaluator: Evaluator) -> list[Any]:
        """The results of the next few shares, or none if the plan cannot travel.

        Shares that were sent earlier used what was known then, which still holds.
        """
        if not (packed := _packed(evaluator, self._plan)):
            return []
        self._packed, self._seconds = packed, evaluator.budget.seconds_left()
        found = list(islice(self._results, SHARES_PER_WORKER * self._count))
        evaluator.budget.check(sum(work for _, work in found) // self._count)
        return [result for result, _ in found]


def shared_out(
    workers: Workers | None,
    job: Job,
    evaluator: Evaluator,
    plan: Integral,
    lo: Array,
    hi: Array,
    least: int,
) -> Steps[list[Any]]:
    """The job's results on consecutive shares of the boxes. Fewer than `least` stay here."""
    found: list[Any] = []
    # A long round must not keep the workers waiting, so it goes in slices until they are ready.
    while workers and not workers.ready(*MODULES) and lo.shape[1] > 2 * CHUNK:
        found.append((yield job(evaluator, plan, lo[:, :CHUNK], hi[:, :CHUNK])))
        lo, hi = lo[:, CHUNK:], hi[:, CHUNK:]
    count = SHARES_PER_WORKER * workers.count if workers else 0
    if workers and workers.ready(*MODULES) and lo.shape[1] >= max(2 * count, least):
        shares = zip(*(np.array_split(corner, count, axis=1) for corner in (lo, hi)), strict=True)
        if results := Pipeline(workers, plan, job, shares).take(evaluator):
            return [*found, *results]
    return [*found, (yield job(evaluator, plan, lo, hi))]
