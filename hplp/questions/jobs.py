"""The options of a run: when to stop, and what to work with."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from numbers import Integral, Real
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from hplp.questions.pools import workers_for
from hplp_solver.budget import Budget
from hplp_solver.errors import LimitError
from hplp_solver.ir.problem import CERTAIN, Bounds, Confidence, Tolerance
from hplp_solver.workers import Workers

if TYPE_CHECKING:
    from concurrent.futures import Executor

DEFAULT_TIMEOUT = 60.0
DEFAULT_RISK = 1e-9
BOUNDING_METHODS = ("auto", "tree")


class Limits(TypedDict, total=False):
    timeout: float | None  # Seconds; None for no limit.
    max_memory: float | None  # Megabytes that the whole process may hold.
    jobs: int | None
    executor: Executor | None
    cluster: str | None


class Options(Limits, total=False):
    eps: float | None
    rel_eps: float | None
    below: float | Fraction | None
    above: float | Fraction | None
    method: str
    risk: float | None  # Lets a likely interval of this risk end the run; 0 forbids sampling.
    seed: int | None


class Claim(NamedTuple):
    """That the answer is strictly below and above these; for a credal one, every answer is."""

    below: Fraction | None
    above: Fraction | None

    def verdict(self, bounds: Bounds) -> bool | None:
        least_at_most, greatest_at_least = bounds.inner or (bounds.upper, bounds.lower)
        below = math.inf if self.below is None else self.below
        above = -math.inf if self.above is None else self.above
        if float(greatest_at_least) >= below or float(least_at_most) <= above:
            return False
        low_enough = self.below is None or float(bounds.upper) < below
        high_enough = self.above is None or float(bounds.lower) > above
        return (low_enough and high_enough) or None


@dataclass(frozen=True)
class Job:
    budget: Budget
    tolerance: Tolerance | None = None  # None is each kind of query's default.
    claim: Claim | None = None  # Replaces the tolerance.
    method: str = "auto"
    workers: Workers | None = None
    confidence: Confidence = CERTAIN


def budget_for(limits: Limits) -> Budget:
    return Budget(limits.get("timeout", DEFAULT_TIMEOUT), limits.get("max_memory"))


@contextmanager
def job_for(options: Options, budget: Budget | None = None) -> Iterator[Job]:
    """Checks the options. Workers that the job starts end with the block."""
    _check(options)
    eps, rel_eps = options.get("eps"), options.get("rel_eps")
    risk, seed = options.get("risk"), options.get("seed")
    ends = [options.get("below"), options.get("above")]
    job = Job(
        budget or budget_for(options),
        None if eps is None and rel_eps is None else Tolerance(eps or 0.0, rel_eps or 0.0),
        # Through text, so that 0.1 is one tenth, as it is in a program.
        None
        if ends == [None] * 2
        else Claim(*(x if x is None else Fraction(str(x)) for x in ends)),
        options.get("method", "auto"),
        confidence=Confidence(
            DEFAULT_RISK if risk is None else float(risk),
            int.from_bytes(os.urandom(4)) if seed is None else int(seed),
            decides=bool(risk),
        ),
    )
    where = options.get("jobs"), options.get("executor"), options.get("cluster")
    with workers_for(job.budget, *where) as workers, within_floats():
        yield replace(job, workers=workers)


@contextmanager
def within_floats() -> Iterator[None]:
    """A program's numbers are exact, so some are too large for the methods that use floats."""
    try:
        yield
    except OverflowError as error:
        raise LimitError("a number is beyond 1e308", hint="rescale it") from error


def _check(options: Options) -> None:
    for name, value in options.items():
        if name not in Options.__optional_keys__:
            known = ", ".join(sorted(Options.__optional_keys__))
            raise TypeError(f"unknown option {name!r}; the options are {known}")
        amount = name in ("eps", "rel_eps", "timeout", "max_memory", "jobs")
        if amount and value is not None and not (isinstance(value, Real) and float(value) >= 0):
            raise ValueError(f"{name} must be a number, 0 or more, but got {value!r}")
    if (risk := options.get("risk")) is not None and not (isinstance(risk, Real) and 0 <= risk < 1):
        raise ValueError(f"risk must be a probability below 1, but got {risk!r}")
    if (seed := options.get("seed")) is not None and not (isinstance(seed, Integral) and seed >= 0):
        raise ValueError(f"the seed must be a whole number, 0 or more, but got {seed!r}")
    if options.get("method", "auto") not in BOUNDING_METHODS:
        raise ValueError(f"method must be one of {', '.join(BOUNDING_METHODS)}")
