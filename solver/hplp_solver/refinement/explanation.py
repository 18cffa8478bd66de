"""The plan as steps in the program's own names, with where the remaining gap sits."""

from __future__ import annotations

import contextlib
from collections import Counter
from dataclasses import dataclass, field

from hplp_solver import credal
from hplp_solver.budget import Budget, Stopped
from hplp_solver.conditioning.stages import Prepared
from hplp_solver.errors import UnsupportedError
from hplp_solver.integration.plan import (
    Batch,
    Call,
    CompoundTail,
    Constant,
    Convolution,
    Count,
    Frechet,
    Integral,
    Inversion,
    Meet,
    Mix,
    Output,
    Plan,
    Product,
    Range,
    Test,
    Total,
    below,
    is_table,
)
from hplp_solver.ir.parts import flattened
from hplp_solver.ir.problem import Bounds, Problem, Tolerance
from hplp_solver.normal_form.forms import Combination
from hplp_solver.numerics.mass import UP, float_down, float_up
from hplp_solver.planning.rules import RULES
from hplp_solver.refinement import probability, solve
from hplp_solver.refinement.options import SolverOptions
from hplp_solver.refinement.scheduler import Amounts
from hplp_solver.refinement.session import PlanSession
from hplp_solver.refinement.wording import Wording, listed

UNNAMED = {Constant: "the parts that need no integral", Range: "one range of the variable"}


@dataclass(eq=False)
class PlanStep:
    kind: str
    text: str
    lower: float | None = None  # Only steps that depend on no outer variable have bounds.
    upper: float | None = None
    share: float | None = None  # Of the gap that is left in integrals.
    children: list[PlanStep] = field(default_factory=list)


def _kind(plan: Plan) -> str:
    if type(plan) is Integral:
        return "table" if is_table(plan) else "split" if len(plan.laws) > 3 else "integrate"
    if type(plan) is Batch:
        return "product" if plan.conjunction else "any"
    if type(plan) is Mix:
        return "any" if type(plan.yes) is Constant and plan.yes.mass.lo == 1 else "branch"
    kinds = {
        Constant: "exact",
        Range: "exact",
        Test: "test",
        Product: "product",
        Total: "sum",
        Convolution: "convolve",
        CompoundTail: "convolve",
        Count: "count",
        Inversion: "invert",
        Output: "integrate",
        Meet: "tightest",
        Frechet: "relax",
    }
    return kinds.get(type(plan), "weight")


class _Teller:
    def __init__(self, session: PlanSession, shares: Amounts) -> None:
        self.session, total = session, sum(shares.values())
        self.shares = {
            plan: float(UP.divide(share, total))
            for plan, share in shares.items()
            if share.is_finite()
        }
        self.steps: dict[Plan, PlanStep] = {}

    def tell(self, root: Plan) -> PlanStep:
        for plan in below([root], lambda plan: plan.parts() + plan.functions()):
            if plan not in self.steps:
                self.steps[plan] = (
                    self.steps[plan.function] if type(plan) is Call else self._step(plan)
                )
        return self.steps[root]

    def _text(self, plan: Plan) -> str:
        planner, forms = self.session.planner, self.session.forms
        if plan not in planner.origins:
            return UNNAMED.get(type(plan), "")
        (formula, weight), names = planner.origins[plan]
        wording = Wording(forms, names)
        texts = [] if formula is forms.graph.true else [wording(formula)]
        weights = flattened(weight)[0]
        texts += (
            [f"weighted by {listed((wording(term) for _, term in weights), len(weights), most=2)}"]
            if weights
            else []
        )
        merged = [
            v for v in forms.variables_in(forms.free(formula)) if isinstance(v.name, Combination)
        ]
        text = ", ".join(texts) + (
            f"  [merged: {listed(map(wording.name, merged), len(merged), '; ', 2)}]"
            if merged
            else ""
        )
        axes = planner.axes.get(plan, ())
        return f"over {listed(map(wording.name, axes), len(axes))}: {text}" if axes else text

    def _parts(self, plan: Plan) -> Counter[Plan]:
        """With how often each counts. Nested alternatives are listed as one."""
        if type(plan) is Product:
            return Counter(dict(plan.factors))
        if type(plan) is Output:
            return Counter([plan.stack.body.parts()[plan.index]])
        if type(plan) is Batch:
            return Counter(plan.leaves)
        if type(plan) is not Mix:
            return Counter(plan.parts() + plan.functions())
        if _kind(plan) != "any":
            return Counter(plan.parts()[:3])
        parts: Counter[Plan] = Counter()
        for part in (plan.chance, plan.no):
            nested = _kind(part) == "any" and part not in self.session.planner.origins
            parts += self._parts(part) if nested else Counter([part])
        return parts

    def _step(self, plan: Plan) -> PlanStep:
        step = PlanStep(_kind(plan), self._text(plan), share=self.shares.get(plan))
        if plan.closed:
            mass = self.session.scheduler.masses[plan]
            step.lower, step.upper = float_down(mass.lo), float_up(mass.hi)
        for part, copies in self._parts(plan).items():
            if part is not self.session.planner.plans.one:
                child = self.steps.get(part) or self._step(part)
                repeated = PlanStep(
                    "repeat", f"{copies} equal parts, computed once", children=[child]
                )
                step.children.append(child if copies == 1 else repeated)
        return step


def explain(
    problem: Problem, tolerance: Tolerance, budget: Budget, method: str = "auto"
) -> list[PlanStep]:
    """One root for each query, as refinement leaves it. Running out of budget only ends that."""
    if credal.has_credal(problem.roots()):
        raise UnsupportedError(
            "`explain` cannot show credal variables", hint="`hplp query` bounds them"
        )
    # Only a race checks remembered routes.
    options, planned = SolverOptions(budget, method, rules=RULES - {"routes"}), []

    def stage(prepared: Prepared, level: int, cautious: bool) -> probability.Rounds:
        session = PlanSession(prepared, level, options)
        planned.append((session, (yield from probability.plan_odds(session))))
        return (yield from probability.hybrid(*planned[-1], tolerance, cautious))

    rows = [Bounds(0.0, 1.0)] * len(problem.queries)
    with contextlib.suppress(Stopped):
        for found in solve.deepening(problem, options, stage, Bounds(0.0, 1.0)):
            rows = found
    roots = [
        PlanStep("query", row.label, bounds.lower, bounds.upper)
        for row, bounds in zip(problem.queries, rows, strict=True)
    ]
    for session, odds in planned[-1:]:
        for root, own in zip(roots, odds, strict=True):
            teller = _Teller(
                session, session.scheduler.shares(own.weights(session.scheduler.masses))
            )
            titles = (
                ("the query and the evidence", "the evidence without the query")
                if own.b
                else ("the query",)
            )
            for title, (sure, possible) in zip(titles, filter(None, own), strict=True):
                rails = (
                    {sure: title}
                    if sure is possible
                    else {sure: f"{title}, surely", possible: f"{title}, possibly"}
                )
                for plan, text in rails.items():
                    step = teller.tell(plan)
                    root.children.append(
                        PlanStep("mass", text, step.lower, step.upper, None, [step])
                        if own.b or len(rails) > 1
                        else step
                    )
    return roots
