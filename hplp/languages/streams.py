"""What a front end offers to a filter: the program, one time slice after another."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from hplp_solver.budget import Budget
from hplp_solver.errors import ModelError, UnsupportedError
from hplp_solver.ir.problem import Problem

if TYPE_CHECKING:
    from hplp_solver.sampling.tracking.handover import Handover


class Slice(Protocol):
    """A program that is ground for one step, in a graph of its own."""

    time: int

    def stated(self) -> Iterable[Sequence[Any]]:
        """The program's own evidence, slice by slice, as `given` for the steps after the origin."""

    def evidence(self, budget: Budget) -> Problem: ...

    def ask(self, queries: Sequence[str], budget: Budget) -> Problem: ...

    def following(
        self, given: Sequence[Any], facts: Any, handover: Handover, budget: Budget
    ) -> Slice:
        """The next one. This one stays usable. The origin hands nothing over."""


def time_of_step(named: Iterable[int], upcoming: int, earliest: int) -> int:
    """The latest slice that a step names, or else the next one."""
    time = max(named, default=upcoming)
    if time < earliest:
        hint = f"each step takes a later slice than the one before; the next is {upcoming}"
        raise ModelError(f"this step is about slice {time}, which the filter has passed", hint=hint)
    return time


def forgotten(name: str) -> UnsupportedError:
    return UnsupportedError(
        f"the filter no longer has {name}",
        hint="it keeps the newest slice, and what that depends on in the ones just before; "
        "copy the value from slice to slice, or use Model.sample",
    )


def unlisted(name: str, reason: str) -> UnsupportedError:
    return UnsupportedError(
        f"the filter has not carried {name} over from its slice, because {reason}",
        hint="let the model list the instances, or mention this one in the first step",
    )


def too_early(name: str, time: int) -> UnsupportedError:
    return UnsupportedError(
        f"the step for slice {time} depends on the later {name}",
        hint="a filter needs a model that runs forwards in time; use Model.sample",
    )
