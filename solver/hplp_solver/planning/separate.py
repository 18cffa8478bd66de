"""Writes the mean over x of a plan in (t, x) as a sum of convolutions, where that is possible."""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction
from typing import Literal, NamedTuple

from hplp_solver.integration.plan import Convolution, Mix, Plan, Product, SlotLaw, Total, below
from hplp_solver.ir.nodes import Node, Slot, Sum, postorder
from hplp_solver.normal_form.forms import Forms
from hplp_solver.planning.factory import Plans

MOST_TERMS = 24

# What something reads: nothing, t, x, only t + (this number) * x, or t and x in some other way.
Reads = Literal["nothing", "t", "x", "both"] | Fraction


class SeparableTerm(NamedTuple):
    outer: Plan  # Of t.
    weight: Plan  # Of x.
    kernel: Plan  # Of t + slope * x.
    slope: Fraction | None


def _join(parts: Iterable[Reads]) -> Reads:
    distinct = set(parts) - {"nothing"}
    return "nothing" if not distinct else distinct.pop() if len(distinct) == 1 else "both"


def _reads(forms: Forms, plans: list[Plan]) -> dict[Plan | Node, Reads]:
    t, x = forms.graph.slot(0), forms.graph.slot(1)
    reads: dict[Plan | Node, Reads] = {}
    for node in postorder(e for plan in plans if not plan.closed for e in plan.expressions()):
        if type(node) is Slot:
            reads[node] = "t" if node is t else "x"
        elif type(node) is Sum and t in node.args and x in node.args:
            weights = dict(zip(node.args, node.weights, strict=True))
            slope = Fraction(weights.pop(x)) / weights.pop(t)
            reads[node] = _join([slope, *(reads[arg] for arg in weights)])
        else:
            reads[node] = _join(reads[arg] for arg in node.args)
    for plan in plans:
        reads[plan] = (
            "nothing" if plan.closed else _join(reads[p] for p in plan.parts() + plan.expressions())
        )
    return reads


def separate(forms: Forms, plans: Plans, law: SlotLaw, body: Plan) -> Plan | None:
    order = below([body], lambda plan: () if plan.closed else plan.parts())
    reads, one = _reads(forms, order), plans.one
    expanded: dict[Plan, list[SeparableTerm]] = {}

    def terms(plan: Plan) -> list[SeparableTerm]:
        kind = reads.get(plan)
        if kind == "both":
            return expanded[plan]
        return [] if plan is plans.zero else [single(plan, kind or "nothing")]

    def single(plan: Plan, kind: Reads) -> SeparableTerm:
        if isinstance(kind, Fraction):
            return SeparableTerm(one, one, plan, kind)
        return (
            SeparableTerm(one, plan, one, None)
            if kind == "x"
            else SeparableTerm(plan, one, one, None)
        )

    def times(left: list[SeparableTerm], right: list[SeparableTerm]) -> list[SeparableTerm] | None:
        pairs = [(a, b) for a in left for b in right]
        if len(pairs) > MOST_TERMS or any(
            a.slope and b.slope and a.slope != b.slope for a, b in pairs
        ):
            return None
        return [
            SeparableTerm(
                plans.product([a.outer, b.outer]),
                plans.product([a.weight, b.weight]),
                plans.product([a.kernel, b.kernel]),
                a.slope or b.slope,
            )
            for a, b in pairs
        ]

    for plan in (plan for plan in order if reads[plan] == "both"):
        result: list[SeparableTerm] | None = None
        if type(plan) is Total:
            result = [term for part in plan.terms for term in terms(part)]
        elif type(plan) is Product:
            result = terms(one)
            for factor, power in plan.factors:
                for _ in range(power):
                    result = None if result is None else times(result, terms(factor))
        elif type(plan) is Mix and (kind := reads[plan.chance]) != "both":
            rest = (
                plan.rest
                if plan.rest and reads[plan.rest] == kind
                else plans.mix(plan.chance, plans.zero, one)
            )
            yes, no = (
                times(terms(plan.chance), terms(plan.yes)),
                times([single(rest, kind)], terms(plan.no)),
            )
            result = None if yes is None or no is None else yes + no
        if result is None or len(result) > MOST_TERMS:
            return None
        expanded[plan] = result
    parts = []
    for outer, weight, kernel, slope in terms(body):
        if weight is not one or kernel is not one:
            if law.discrete and slope not in (None, 1, -1):
                return None  # Its table would be read between whole numbers.
            t = forms.graph.scale(1 / slope, forms.graph.slot(0)) if slope else forms.zero
            outer = plans.product(
                [outer, plans.call(plans.make(Convolution, law, weight, kernel), [t])]
            )
        parts.append(outer)
    return plans.total(parts, weighted=not body.bounded)
