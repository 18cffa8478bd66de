"""What a run is given, and what it learns of its own prospects."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hplp_solver.budget import Budget
    from hplp_solver.workers import Workers


@dataclass
class Outlook:
    """For whoever shares the work with the planner."""

    planned: bool = False
    # Of the integral that last held the largest share of a gap:
    several_axes: bool = False
    too_many_axes: bool = False


@dataclass(frozen=True)
class SolverOptions:
    budget: Budget
    method: str = "auto"
    workers: Workers | None = None
    rules: frozenset[str] | None = None  # The planner's rules that are switched on; by default all.
    check_parameters: bool = True
    pausing: bool = False  # Whether to repeat the latest bounds after each slice of work.
    outlook: Outlook = field(default_factory=Outlook)
