"""The plan as steps in the program's own names, with where the remaining gap sits."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field
from decimal import Decimal

from hplp_solver import credal
from hplp_solver.bounds import probability, solve
from hplp_solver.bounds.forms import flattened
from hplp_solver.bounds.mass import UP, float_down, float_up
from hplp_solver.bounds.plan import (
    Batch,
    Call,
    Constant,
    Convolution,
    Frechet,
    Integral,
    Law,
    Meet,
    Mix,
    Plan,
    Product,
    Range,
    Test,
    Total,
    below,
)
from hplp_solver.bounds.planning.merge import Combination
from hplp_solver.bounds.prepare.stages import Prepared
from hplp_solver.bounds.session import Options, Session
from hplp_solver.bounds.wording import Wording, listed
from hplp_solver.budget import Budget, Stopped
from hplp_solver.errors import UnsupportedError
from hplp_solver.problem import Bounds, Problem, Tolerance


@dataclass(eq=False)
class Step:
    kind: str
    text: str
    lower: float | None = None  # Only steps that depend on no outer variable have bounds.
    upper: float | None = None
    share: float | None = None  # Of the gap that is left in integrals.
    children: list[Step] = field(default_factory=list)


def _kind(plan: Plan) -> str:
    if type(plan) is Integral:
        return "table" if plan.arity == 1 else "split" if len(plan.laws) > 3 else "integrate"
    if type(plan) is Mix:
        return "any" if type(plan.yes) is Constant and plan.yes.mass.lo == 1 else "branch"
    kinds = {
        Constant: "exact",
        Range: "exact",
        Test: "test",
        Product: "product",
        Total: "sum",
        Convolution: "convolve",
        Meet: "tightest",
        Frechet: "relax",
    }
    return kinds.get(type(plan), "weight")


class _Teller:
    def __init__(self, session: Session, shares: dict[Plan, Decimal]) -> None:
        self.session, total = session, sum(shares.values())
        self.shares = {
            plan: float(UP.divide(share, total))
            for plan, share in shares.items()
            if share.is_finite()
        }
        self.steps: dict[Plan, Step] = {}
        self.merges: dict[Law, Step] = {}

    def tell(self, root: Plan) -> Step:
        for plan in below([root], lambda plan: plan.parts() + plan.functions()):
            if plan not in self.steps:
                self.steps[plan] = (
                    self.steps[plan.function] if type(plan) is Call else self._step(plan)
                )
        return self.steps[root]

    def _text(self, plan: Plan) -> str:
        planner, forms = self.session.planner, self.session.forms
        if plan not in planner.origins:
            return ""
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

    def _step(self, plan: Plan) -> Step:
        step = Step(_kind(plan), self._text(plan), share=self.shares.get(plan))
        if plan.closed:
            mass = self.session.ledger.masses[plan]
            step.lower, step.upper = float_down(mass.lo), float_up(mass.hi)
        powers = dict(plan.factors) if type(plan) is Product else {}
        parts = plan.parts()[:3] if type(plan) is Mix else plan.parts() + plan.functions()
        if type(plan) is Batch:
            step.kind, parts = "product" if plan.conjunction else "any", plan.leaves
            self.steps |= {leaf: self._step(leaf) for leaf in parts}
        for part in dict.fromkeys(parts):
            child = self.steps[part]
            if type(part) is Constant and part.mass.lo == 1:
                continue
            if (copies := powers.get(part) or parts.count(part)) > 1:
                child = Step("repeat", f"{copies} equal parts, computed once", children=[child])
            step.children += (
                child.children if child.kind == step.kind == "any" and not child.text else [child]
            )
        return step


def explain(
    problem: Problem, tolerance: Tolerance, budget: Budget, method: str = "auto"
) -> list[Step]:
    """One root for each query, as refinement leaves it. Running out of budget only ends that."""
    if credal.has_credal(row.node for row in problem.queries + problem.evidence):
        raise UnsupportedError(
            "`explain` cannot show credal variables", hint="`hplp query` bounds them"
        )
    options, planned = Options(budget, method), []

    def stage(prepared: Prepared, level: int, cautious: bool) -> probability.Rounds:
        session = Session(prepared, level, options)
        planned.append((session, probability.plan_odds(session)))
        return (yield from probability.hybrid(*planned[-1], tolerance, cautious))

    rows = [Bounds(0.0, 1.0)] * len(problem.queries)
    with contextlib.suppress(Stopped):
        for found in solve.deepening(problem, options, stage, Bounds(0.0, 1.0), set()):
            rows = found
    roots = [
        Step("query", row.label, bounds.lower, bounds.upper)
        for row, bounds in zip(problem.queries, rows, strict=True)
    ]
    for session, odds in planned[-1:]:
        for root, own in zip(roots, odds, strict=True):
            teller = _Teller(session, session.ledger.shares(own.weights(session.ledger.masses)))
            titles = (
                ("the query and the evidence", "the evidence without the query")
                if own.b
                else ("the query",)
            )
            for title, (sure, possible) in zip(titles, own, strict=False):  # type: ignore[misc]
                rails = (
                    {sure: title}
                    if sure is possible
                    else {sure: f"{title}, surely", possible: f"{title}, possibly"}
                )
                for plan, text in rails.items():
                    step = teller.tell(plan)
                    root.children.append(
                        Step("mass", text, step.lower, step.upper, None, [step])
                        if own.b or len(rails) > 1
                        else step
                    )
    return roots
