"""A problem as the envelopes need it: its weighted model, spelled out and standardised."""

from __future__ import annotations

from dataclasses import dataclass, replace

from hplp_solver.budget import Budget
from hplp_solver.conditioning.density import Observed
from hplp_solver.conditioning.signs import Signs
from hplp_solver.conditioning.spelling import Speller
from hplp_solver.conditioning.stages import lowered, unrolled
from hplp_solver.conditioning.tails import LogMass
from hplp_solver.conditioning.undecided import Bracket
from hplp_solver.conditioning.weighted import WeightedModel, weighted_model
from hplp_solver.envelopes.ceilings import Ceiling, ceiling_of
from hplp_solver.envelopes.coordinates import standardised
from hplp_solver.errors import UnsupportedError
from hplp_solver.ir.nodes import Apply, Fixpoint, Node, postorder
from hplp_solver.ir.problem import Problem
from hplp_solver.normal_form.forms import Forms, Task
from hplp_solver.normal_form.structure import free_in, independent_tasks, union
from hplp_solver.numerics.interval import INF
from hplp_solver.planning.moments import norm

MOST_UNROLLED = 20_000  # Nodes.


@dataclass(frozen=True)
class WeightedEvent:
    sure: Task
    possible: Task
    ceiling: Ceiling

    def also(self, forms: Forms, condition: Bracket) -> WeightedEvent:
        sure, possible = (
            task._replace(formula=forms.conjoin([task.formula, own]))
            for task, own in zip((self.sure, self.possible), condition, strict=True)
        )
        return replace(self, sure=sure, possible=possible)

    @property
    def decided(self) -> bool:
        return self.sure == self.possible


@dataclass(frozen=True)
class Standard:
    forms: Forms
    evidence: WeightedEvent  # What bears on the queries.
    apart: WeightedEvent | None  # The rest, which cancels once it is shown to be possible.
    queries: list[Bracket]
    values: list[Node]


def _spelled(forms: Forms, weight: Node) -> Node:
    spell = Speller(Signs(forms.graph))
    laws = [
        n
        for n in postorder([weight])
        if type(n) is Apply and isinstance(n.operator, Observed | LogMass)
    ]
    formulas: dict[Node, Node] = {node: spell.formula(node) for node in laws}
    if forms.graph.null in formulas.values():
        raise UnsupportedError("a density is 0 wherever it is observed")
    return forms.graph.substitute([weight], formulas)[0]


def standard_model(problem: Problem, level: int, budget: Budget, means: bool) -> Standard:
    """With as much summed out as leaves provable bounds on the weight and on any mean's tails."""
    models = []
    for thorough, absorb in ((True, True), (True, False), (False, True)):
        weighted = weighted_model(problem, budget, level=level, thorough=thorough, absorb=absorb)
        models.append(model := _standard(weighted, budget))
        tails = (norm(model.forms, value, 2) for value in model.values if means)
        if not weighted.terms or max(model.evidence.ceiling.greatest, *tails, 0) < INF:
            return model
    return models[0]


def _standard(model: WeightedModel, budget: Budget) -> Standard:
    prepared = lowered(model, budget)
    forms = prepared.forms
    cycles = (node for node in postorder(prepared.roots()) if type(node) is Fixpoint)
    if sum(len(cycle.args) * len(postorder([cycle])) for cycle in cycles) > MOST_UNROLLED:
        raise UnsupportedError("the model's cycles are too large to unroll")
    prepared = prepared.rewritten(unrolled(forms.graph, prepared.roots(), budget))
    sure, possible, far = prepared.sure, prepared.possible, None
    if sure == possible and not model.most_excess:
        mask = union(map(forms.free, [*prepared.values, *(n for q in prepared.queries for n in q)]))
        sides: tuple[list[Task], list[Task]] = [], []
        for piece in independent_tasks(forms, sure):
            sides[not free_in(forms, piece) & mask].append(piece)
        sure, far = (
            Task(forms.conjoin(p.formula for p in side), forms.sum((1, p.weight) for p in side))
            for side in sides
        )
        possible = sure

    def evidence(sure: Task, possible: Task) -> WeightedEvent:
        nodes = [
            node
            for formula, weight in (sure, possible)
            for node in (formula, _spelled(forms, weight))
        ]
        nodes = standardised(forms, nodes)
        return WeightedEvent(Task(*nodes[:2]), Task(*nodes[2:]), ceiling_of(forms, possible.weight))

    asked = prepared.rewritten([forms.zero] * 4 + standardised(forms, prepared.roots()[4:]))
    apart = evidence(far, far) if far and far != (forms.graph.true, forms.zero) else None
    return Standard(forms, evidence(sure, possible), apart, asked.queries, asked.values)
