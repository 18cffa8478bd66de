"""The planner's rules, in the order tried. A rule gives a plan, or None if it does not apply."""

from __future__ import annotations

from collections.abc import Callable

from hplp_solver.integration.plan import Plan
from hplp_solver.normal_form.forms import Task
from hplp_solver.planning import (
    branch,
    compiling,
    independence,
    integrate,
    invert,
    leaves,
    merge,
    rank,
)
from hplp_solver.planning.case import Case
from hplp_solver.trampoline import Steps

Rule = Callable[[Case], Steps[Plan | None]]


def _rewriting(rewrite: Callable[[Case], Task]) -> Rule:
    """From a function that gives a simpler task of the same value, or the task itself."""

    def rule(case: Case) -> Steps[Plan | None]:
        task = rewrite(case)
        return None if task == case.task else (yield case.planner.plan(task))

    return rule


def _on_sites(rewrite: Callable[[Case], Task]) -> Rule:
    """For a rewriting that is of use only where something has to be integrated."""
    return _rewriting(lambda case: rewrite(case) if case.sites else case.task)


# A rule with a name can be switched off by it.
ORDER: list[tuple[str | None, Rule]] = [
    (None, independence.factorise),
    (None, leaves.given),
    (None, _rewriting(independence.propagate)),
    (None, independence.alternatives),
    (None, branch.on_only_choice),
    (None, branch.on_population),
    ("compile", _rewriting(compiling.discretise)),
    (None, compiling.propositional),
    (None, _rewriting(lambda case: invert.invert(case.forms, case.task))),
    (None, branch.on_few_weights),
    (None, leaves.thresholds),
    ("compile", compiling.diagram),
    (None, branch.on_switching_count),
    (None, branch.on_normal_mixture),
    ("merge", _on_sites(merge.inline_sums)),
    ("merge", _on_sites(merge.take_logs)),
    ("merge", _on_sites(merge.merge)),
    ("paths", _on_sites(invert.distribute_extremes)),
    ("rank", rank.reduce_rank),
    (None, branch.on_context),
    ("branch", branch.to_save_dimensions),
    (None, branch.without_sites),
    (None, integrate.eliminate),
]
