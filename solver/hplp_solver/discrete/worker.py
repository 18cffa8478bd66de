"""Runs OxiDD in a child process, because nothing can interrupt a call into it.

A thread would not do: it would go on using a core after a timeout, and can crash Python's exit.
"""

from __future__ import annotations

import marshal
import math
import os
import sys
from contextlib import ExitStack, suppress
from typing import Any, BinaryIO

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.discrete import compiler
from hplp_solver.discrete.compiler import POLL_SECONDS, BddJob
from hplp_solver.discrete.small import BddTable

BYTES_PER_NODE = 110  # In OxiDD's store, unique table, cache and export.
WORK_PER_GATE, NODES_PER_WORK = 20, 2
IDLE_MEGABYTES = 25  # What the child takes before its first node.

# An operation that outgrows its cache redoes its work exponentially often, and only a clock can
# tell. The attempt then starts again with a larger cache, which changes neither outcome nor work.
SMALLEST_CACHE, LARGEST_CACHE, CACHE_GROWTH = 1 << 18, 1 << 24, 8
SECONDS_PER_ENTRY, BYTES_PER_ENTRY = 3e-6, 20


class Worker:
    """Starts its process when first needed, and ends it in `close`."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self._resources = ExitStack()
        self._process: Any = None
        self._cache = SMALLEST_CACHE

    @property
    def running(self) -> bool:
        return self._process is not None

    def close(self) -> None:
        self._resources.close()
        self._process = None

    def _start(self) -> None:
        import subprocess
        import tempfile
        from concurrent.futures import ThreadPoolExecutor

        enter, pipe = self._resources.enter_context, subprocess.PIPE
        self._path = os.path.join(enter(tempfile.TemporaryDirectory(prefix="hplp-")), "bdd")
        self._talker = enter(ThreadPoolExecutor(1))
        enter(suppress(BrokenPipeError))  # From flushing what a killed child did not read.
        command = [sys.executable, "-P", compiler.__file__]
        self._process = enter(subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe))
        self._resources.callback(self._process.kill)
        marshal.dump(list(map(str, sys.path)), self._process.stdin)

    def compile(self, job: BddJob, capacity: int) -> BddTable | float:
        """The BDDs or, if they need more than `capacity` nodes at a time, the share done."""
        from concurrent.futures import wait

        if not self.running:
            self._start()
        process = self._process
        cache = max(capacity // 2, self._cache)
        room = min(LARGEST_CACHE, self.budget.megabytes_left() * 2**20 / BYTES_PER_ENTRY / 2)
        larger = int(min(CACHE_GROWTH * cache, room))
        seconds = SECONDS_PER_ENTRY * cache if larger >= 2 * cache else math.inf
        request = marshal.dumps((tuple(job), capacity, cache, seconds, self._path))

        def talk() -> bytes:
            with suppress(OSError):  # The child has died, and the empty answer says so.
                marshal.dump(request, process.stdin)
                process.stdin.flush()
            return process.stdout.readline()

        answer = self._talker.submit(talk)
        while not wait([answer], POLL_SECONDS).done:
            self.budget.check()
        outcome, progress = answer.result().split() or (b"died", 0)
        if outcome == b"done":
            with open(self._path, "rb") as file:
                table = _read_dddmp(file, job.levels, self.budget)
            self.budget.check(WORK_PER_GATE * len(job.gates) + len(table.levels))
            return table
        if outcome == b"failed" or (outcome == b"died" and process.wait() == 1):
            process.kill()
            raise RuntimeError(f"OxiDD failed: {process.stderr.read().decode(errors='replace')}")
        if outcome != b"full":  # It is still at work, or the system killed it for its size.
            self.close()
        if outcome == b"slow":
            self._cache = larger
            return self.compile(job, capacity)
        self.budget.check(WORK_PER_GATE * len(job.gates) + capacity // NODES_PER_WORK)
        return float(progress)


def _read_dddmp(file: BinaryIO, depth: int, budget: Budget) -> BddTable:
    """Its nodes count from 1, which is true; a negative number is a complemented edge."""
    header = {}
    while (words := file.readline().split())[0] != b".nodes":
        header[words[0]] = words[1:]
    file.readline()
    chunks = [np.array([-1, 1, 1], np.int32)]
    while text := file.read(1 << 21) + file.readline():
        budget.check()
        if text := text.partition(b".end")[0].strip():
            chunks.append(np.fromstring(text, np.int32, sep=" ").reshape(-1, 4)[:, 1:].ravel())
    support, high, low = np.concatenate(chunks).reshape(-1, 3).T
    levels = np.array([*map(int, header.get(b".permids", [])), depth], np.int32)[support]
    if (np.diff(levels) > 0).any():
        raise RuntimeError("OxiDD did not export its nodes level by level")

    def edges(numbers: np.ndarray) -> np.ndarray:
        rows = np.abs(numbers) - 1
        return 2 * rows + ((numbers < 0) ^ (rows == 0))

    roots = edges(np.array([*map(int, header[b".rootids"])])).tolist()
    return BddTable(levels, edges(high), edges(low), roots)
