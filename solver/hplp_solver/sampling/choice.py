"""Picks the method, and the form of it, that suits a problem."""

from __future__ import annotations

from hplp_solver.budget import Budget
from hplp_solver.ir.problem import Problem
from hplp_solver.sampling.chains import Chains
from hplp_solver.sampling.filters import Filters
from hplp_solver.sampling.method import Method, Settings
from hplp_solver.sampling.weighting import Weighting

ON_DEMAND: dict[str, type[Method]] = {
    "lw": Weighting,
    "rejection": Weighting,
    "mh": Chains,
    "smc": Filters,
}


def start(problem: Problem, settings: Settings, budget: Budget) -> Method:
    if settings.enough:
        settings = settings._replace(n=settings.enough, ess=None, enough=None)
    if settings.method == "auto":
        settings = settings._replace(method="lw")
    return ON_DEMAND[settings.method](problem, settings, budget)
