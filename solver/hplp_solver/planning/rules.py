"""The planner's rules, in three groups.

Exact simplifications never hurt, and the first that applies is taken. Strategies then bid against
the estimated cost of integrating the task as it stands. If none wins, that is what is done.
"""

from __future__ import annotations

from collections.abc import Callable

from hplp_solver.budget import Budget
from hplp_solver.integration.plan import Plan
from hplp_solver.normal_form.forms import Forms, Task
from hplp_solver.planning import (
    branch,
    chain,
    compiling,
    compound,
    fourier,
    independence,
    integrate,
    invert,
    leaves,
    merge,
    rank,
    votes,
)
from hplp_solver.planning.case import Case
from hplp_solver.planning.planner import Planner, Rule
from hplp_solver.planning.routes import Router, Strategy
from hplp_solver.trampoline import Steps


def _rewriting(rewrite: Callable[[Case], Task]) -> Rule:
    """From a function that gives a simpler task of the same value, or the task itself."""

    def rule(case: Case) -> Steps[Plan | None]:
        task = rewrite(case)
        return None if task == case.task else (yield case.planner.plan(task))

    return rule


def _on_sites(rewrite: Callable[[Case], Task]) -> Rule:
    """For a rewriting that is of use only where something has to be integrated."""
    return _rewriting(lambda case: rewrite(case) if case.sites else case.task)


# What has a name can be switched off by it: answers stay valid, and only converge more slowly.
SIMPLIFICATIONS: list[tuple[str | None, Rule]] = [
    (None, independence.factorise),
    (None, leaves.given),
    (None, _rewriting(independence.propagate)),
    (None, independence.alternatives),
    ("compound", _rewriting(compound.compound)),
    ("count", votes.count),
    ("compile", _rewriting(compiling.discretise)),
    (None, compiling.propositional),
    (None, _rewriting(lambda case: invert.invert(case.forms, case.task))),
    (None, leaves.thresholds),
    ("compile", compiling.diagram),
    ("merge", _on_sites(merge.take_logs)),
    (None, branch.committed),
]
STRATEGIES: list[tuple[str | None, Strategy]] = [
    ("fourier", fourier.offer),
    ("chain", chain.offer),
    ("rank", rank.offer),
    (None, branch.offer),
]
DIRECT: list[tuple[str | None, Rule]] = [
    ("merge", _rewriting(lambda case: merge.merged_case(case).task)),
    ("paths", _on_sites(invert.distribute_extremes)),
    (None, integrate.eliminate),
]
RULES = frozenset(
    {
        "tables",
        "branch",
        "posteriors",
        "routes",
        *(name for name, _ in (*SIMPLIFICATIONS, *STRATEGIES, *DIRECT) if name),
    }
)


def new_planner(
    forms: Forms, budget: Budget, tail: float, switches: frozenset[str]
) -> tuple[Planner, Router]:
    strategies = [own for switch, own in STRATEGIES if not switch or switch in switches]
    router = Router(forms, strategies, remembers="routes" in switches)
    order = [*SIMPLIFICATIONS, (None, router.cheapest), *DIRECT]
    rules = [rule for switch, rule in order if not switch or switch in switches]
    return Planner(forms, budget, tail, rules, switches), router
