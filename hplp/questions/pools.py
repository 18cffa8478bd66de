"""Where parallel work goes: the caller's executor, local processes or a Dask cluster."""

from __future__ import annotations

import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from hplp.languages.doubts import ModelWarning
from hplp_solver.budget import Budget
from hplp_solver.errors import HplpError
from hplp_solver.workers import Workers

if TYPE_CHECKING:
    from concurrent.futures import Executor
    from multiprocessing.connection import Connection

    from distributed import Client

CONNECT_SECONDS = 5
MOST_WINDOWS_JOBS = 61  # ProcessPoolExecutor refuses more there.
CLUSTER_JOBS = 16  # Assumed until `jobs` says otherwise: counting would cost a connection.


@contextmanager
def workers_for(
    budget: Budget, jobs: int | None, executor: Executor | None = None, cluster: str | None = None
) -> Iterator[Workers | None]:
    """Nothing starts until there is enough work, and what did start ends with the block."""
    with ExitStack() as cleanup:
        if executor is not None:
            yield Workers(lambda: executor, jobs or os.cpu_count() or 1, budget)
        elif cluster is not None:
            dask = _Cluster(cluster, cleanup)
            yield Workers(dask.executor, jobs or CLUSTER_JOBS, budget, alive=dask.alive)
        elif jobs is not None and jobs > 1:
            jobs = min(jobs, MOST_WINDOWS_JOBS) if sys.platform == "win32" else jobs
            yield Workers(partial(_processes, jobs, cleanup), jobs, budget, cold=True)
        else:
            yield None


def _processes(jobs: int, cleanup: ExitStack) -> Executor:
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    context = multiprocessing.get_context("spawn")  # Forking is unsafe beside other threads.
    lifeline, held = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(jobs, context, _serve_while, (lifeline,))
    cleanup.callback(lifeline.close)
    cleanup.callback(pool.shutdown, cancel_futures=True)
    cleanup.callback(held.close)
    return pool


def _serve_while(lifeline: Connection) -> None:
    """Ends this worker, even in mid-task, once its parent closes the line or dies."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on.
    warnings.simplefilter("ignore", ModelWarning)  # The parent has read the same model.
    threading.Thread(target=watch, daemon=True).start()


class _Cluster:
    def __init__(self, address: str, cleanup: ExitStack) -> None:
        self._address, self._cleanup = address, cleanup
        self._client: Client

    def executor(self) -> Executor:
        from distributed import Client

        try:
            self._client = Client(self._address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            hint = "give the address that `dask scheduler` prints, such as tcp://127.0.0.1:8786"
            raise HplpError(f"no Dask scheduler answers at {self._address}", hint=hint) from error
        self._cleanup.callback(self._client.close)
        return self._client.get_executor(pure=False)

    def alive(self) -> bool:
        try:
            return self._client.status == "running" and bool(self._client.nthreads())
        except OSError:
            return False
