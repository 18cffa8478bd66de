"""A particle filter that takes evidence as it arrives."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from typing import Any

from hplp.languages.program import ReadsTables
from hplp.languages.source import FRONT_ENDS, Source
from hplp.languages.streams import Slice
from hplp.questions.grounding import Evidence, Goals, only, question_of, texts_of
from hplp.questions.jobs import DEFAULT_TIMEOUT
from hplp.questions.sampling import Estimate, Estimates, for_python
from hplp_solver.budget import Budget, Stopped
from hplp_solver.errors import LimitError, UnsupportedError
from hplp_solver.sampling.tracking.particles import ParticleSet, evaluating


class Tracker:
    """Made by `Model.filter`. A call that raises leaves it as it was. Threads take turns on it."""

    def __init__(
        self, source: Source, n: int, seed: int | None, timed: Goals, timeout: float | None
    ) -> None:
        if not isinstance(n, Integral) or n < 2:
            raise ValueError(f"n must be a whole number, 2 or more, but got {n!r}")
        if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
            raise ValueError(f"the seed must be a whole number, 0 or more, but got {seed!r}")
        self.seed = int.from_bytes(os.urandom(4)) if seed is None else int(seed)
        self._timeout: float | None = timeout
        self._lock: threading.RLock = threading.RLock()
        self._slice: Slice = _origin(source, texts_of(timed))
        self._particles: ParticleSet = ParticleSet.blank(int(n), self.seed)
        # The first step starts from no particles again, since the origin hands nothing over.
        self._blank: ParticleSet | None = self._particles
        with self._working() as budget:
            step = self._particles.step(budget)
            self._particles = step.observe(self._slice.evidence(budget), budget)
        for stated in self._slice.stated():
            self._step(stated, None)

    def __repr__(self) -> str:
        return f"<hplp.Tracker at slice {self.time}>"

    @property
    def time(self) -> int:
        """The newest slice."""
        return self._slice.time

    @property
    def log_evidence(self) -> float:
        """An estimate of the log probability, or density, of all the evidence so far."""
        return self._particles.log_evidence

    def step(self, given: Evidence = (), facts: Any = None) -> None:
        """Moves to the latest slice that `given` names, or else to the next, and observes it."""
        self._step(question_of(None, given, "goal").given, facts)

    def _step(self, given: Sequence[Any], facts: Any) -> None:
        with self._working() as budget:
            step = (self._blank or self._particles).step(budget)
            following = self._slice.following(given, facts, step.handover, budget)
            particles = step.observe(following.evidence(budget), budget)
            self._slice, self._particles, self._blank = following, particles, None

    def sample(self, goal: str) -> Estimate:
        """A probability, distribution or mean given the evidence so far, with its error."""
        if not isinstance(goal, str):
            raise TypeError(f"expected one string, not {goal!r}; sample_all takes several")
        return only(self.sample_all(goal), question_of(goal, (), "either"))

    def sample_all(self, goals: str | Iterable[str]) -> Estimates:
        """A row for each instance of each goal, from the same particles."""
        with self._working() as budget:
            problem = self._slice.ask(texts_of(goals), budget)
            return Estimates(map(for_python, self._particles.estimates(problem, budget)))

    @contextmanager
    def _working(self) -> Iterator[Budget]:
        try:
            with self._lock, evaluating():
                yield Budget(self._timeout)
        except Stopped as stop:
            if stop.reason == "interrupted":
                raise KeyboardInterrupt from None
            problem = f"the filter stopped early ({stop.reason}), and is as it was before"
            raise LimitError(problem, hint="raise its timeout, or use fewer particles") from None


def _origin(source: Source, timed: Sequence[str]) -> Slice:
    program = source.read()
    if isinstance(program, ReadsTables):
        program.ground((), (), "goal", Budget(DEFAULT_TIMEOUT))  # It says which table is unread.
    if FRONT_ENDS.get(source.language) == "blog":
        from hplp.languages.blog import streaming

        if timed:
            raise TypeError("`timed` is for .pl models; in BLOG, the Timestep is the time")
        return streaming.origin(program)  # type: ignore[arg-type]
    from hplp.languages.prolog import PrologProgram
    from hplp.languages.prolog.streaming import steps

    if type(program) is not PrologProgram:
        raise UnsupportedError("a filter needs a .pl, .blog or .dblog model with time in it")
    return steps.origin(program, timed)
