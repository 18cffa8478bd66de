"""Runs a command in a thread, while this one enforces its limits and shows its progress.

The work polls its budget and normally stops by itself. If it does not, say inside a native call
or the parser, it is abandoned and its latest report is printed: every report is valid.
"""

from __future__ import annotations

import signal
import sys
import threading
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from hplp.cli import CLAIM_FAILS, INTERNAL_ERROR, INTERRUPTED, MISTAKE, STOPPED_EARLY
from hplp.cli.session import CommandSession
from hplp.cli.terminal import LiveLines
from hplp_solver.budget import Reason, Stopped
from hplp_solver.errors import HplpError

if TYPE_CHECKING:
    from hplp.cli.reports import Report

POLL_SECONDS = 0.04
INTERIM_SECONDS = 3
GRACE_SECONDS = {"timeout": 0.4, "interrupted": 0.4, "memory": 0.15}
SUMMING_SECONDS = 5  # Only thousands of queries take this long.
STACK_BYTES = 200 * 2**20  # Only reserved. Decision diagrams recurse once a variable.
WHY = {
    "timeout": "the time ran out; raise --timeout or ask for less",
    "memory": "the memory ran out; raise --max-memory or ask for less",
    "precision": "more time would not help; floating-point precision or the method is at its limit",
    "interrupted": "interrupted",
}


def supervise(arguments: Namespace) -> int:
    session = CommandSession(arguments)
    with session.resources:
        with _noting_signals() as signals:
            usual = threading.stack_size(STACK_BYTES)
            threading.Thread(target=session.work, daemon=True).start()
            threading.stack_size(usual)
            reason = _watch(session, signals)
        report, error = session.report, session.error
        if isinstance(error, Stopped | MemoryError):
            reason = reason or (error.reason if isinstance(error, Stopped) else "memory")
        elif error is not None:
            return _explain_failure(error)
        if report is None:
            print(f"hplp: stopped before starting: {WHY[reason or 'timeout']}", file=sys.stderr)
            return INTERRUPTED if reason == "interrupted" else STOPPED_EARLY
        try:
            return _conclude(report.cut_short(reason) if reason else report, arguments, reason)
        except HplpError as failure:
            return _explain_failure(failure)


@contextmanager
def _noting_signals() -> Iterator[list[int]]:
    """The first Ctrl-C is only noted, since an exception could strike inside a lock or a write.

    A second one ends the command at once.
    """
    signals: list[int] = []

    def note(number: int, _: object) -> None:
        signals.append(number)
        if len(signals) > 1:
            raise KeyboardInterrupt

    watched = [
        number
        for number in (signal.SIGINT, signal.SIGTERM)
        if signal.getsignal(number) is signal.default_int_handler
        and threading.current_thread() is threading.main_thread()
    ]
    for number in watched:
        signal.signal(number, note)
    try:
        yield signals
    finally:
        for number in watched:
            signal.signal(number, signal.default_int_handler)


def _watch(session: CommandSession, signals: list[int]) -> Reason | None:
    """Waits for the work to end, or for a limit and a short grace. Returns the limit."""
    reason: Reason | None = None
    with LiveLines(sys.stderr) as live:
        untold = not live.enabled  # Off a terminal, a stalled run says once what it knows.
        while not (reason or session.done.wait(POLL_SECONDS)):
            reason = "interrupted" if signals else _limit_reached(session)
            if live.wanted(elapsed := time.monotonic() - session.started) and session.report:
                live.show(session.report.progress(elapsed))
            elif (
                untold and elapsed > INTERIM_SECONDS and session.report and session.report.is_wide()
            ):
                untold = False
                for line in session.report.progress(elapsed):
                    print(f"hplp: so far: {line}", file=sys.stderr, flush=True)
        if reason:
            session.budget.stop(reason)
            session.done.wait(SUMMING_SECONDS if session.sampling else GRACE_SECONDS[reason])
            while session.report is None and not session.done.wait(POLL_SECONDS):
                pass  # Only imports come before the first report.
    return "interrupted" if signals else reason


def _limit_reached(session: CommandSession) -> Reason | None:
    budget = session.budget
    if budget.seconds_left() < 0:
        return "timeout"
    if budget.megabytes is None:
        return None
    import psutil

    left = budget.megabytes_left()
    for worker in psutil.Process().children() if session.arguments.jobs else ():
        try:
            left -= worker.memory_info().rss / 2**20
        except psutil.Error:
            continue  # It has just ended.
    return "memory" if left < 0 else None


def _conclude(report: Report, arguments: Namespace, reason: Reason | None) -> int:
    report.print(arguments)
    sys.stdout.flush()
    stops = report.stops()
    for remark in (*(f"stopped early: {WHY[stop]}" for stop in stops), *report.remarks()):
        print(f"hplp: {remark}", file=sys.stderr)
    report.save(arguments)
    if reason == "interrupted":
        return INTERRUPTED
    return CLAIM_FAILS if report.refuted() else STOPPED_EARLY if stops else 0


def _explain_failure(error: BaseException) -> int:
    if isinstance(error, HplpError):
        print(error if error.span else f"hplp: {error}", file=sys.stderr)
        return MISTAKE
    import traceback

    traceback.print_exception(error)
    print("hplp: this is a fault in hplp, not in your program; please report it", file=sys.stderr)
    return INTERNAL_ERROR
