"""Common-cause groups: each set of members that can fail together is an independent event."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import combinations

from hplp.languages.open_psa.definitions import section
from hplp.languages.open_psa.document import Element
from hplp.languages.open_psa.expressions import Expressions
from hplp.languages.open_psa.laws import UNIT
from hplp_solver.distributions import FLIP
from hplp_solver.distributions.terms import Term
from hplp_solver.errors import LimitError
from hplp_solver.ir.nodes import Node
from hplp_solver.ir.ranges import enclose

MODELS = ("beta-factor", "MGL", "alpha-factor", "phi-factor")
MOST_EVENTS = 200_000
PHI_SLACK = 1e-4


def member_events(group: Element, path: str, expressions: Expressions) -> dict[Element, Node]:
    """For each member, the condition that some event fails it."""
    graph, members = expressions.ops.graph, section(group, "members").children
    if len(members) < 2:
        raise group.wrong("a common-cause group needs 2 or more members")
    [total] = section(group, "distribution").parts(1)
    probability = expressions.value(total, path, group["name"], UNIT)
    shares = _shares(group, len(members), _factors(group, len(members), path, expressions))
    if sum(math.comb(len(members), size) for size in shares) > MOST_EVENTS:
        problem = f"this group has more than {MOST_EVENTS:,} sets of members that fail together"
        raise LimitError(problem, group.span, "give fewer levels, or use the beta-factor model")
    causes: dict[Element, list[Node]] = {member: [] for member in members}
    for size, share in shares.items():
        weight = (share * probability).node
        for failing in combinations(members, size):
            name = f"[{' '.join(member['name'] for member in failing)}]"
            event = graph.variable(name, FLIP, [weight], group, group.span)
            for member in failing:
                causes[member].append(event)
    return {member: graph.disjoin(events) for member, events in causes.items()}


def _factors(group: Element, size: int, path: str, expressions: Expressions) -> list[Term]:
    """In the order of their levels. A factor without a level follows the one before it."""
    if (model := group["model"]) not in MODELS:
        raise group.wrong(f"{model} is no common-cause model", f"use {', '.join(MODELS)}")
    bare = any(part.tag == "factor" for part in group.children)
    factors = [section(group, "factor")] if bare else section(group, "factors").parts()
    first = {"beta-factor": size, "MGL": 2}.get(model, 1)
    found: dict[int, Term] = {}
    level = first - 1
    for factor in factors:
        level = factor.count("level") if "level" in factor.attributes else level + 1
        if model == "beta-factor" and len(factors) == 1:
            level = size
        if level in found or not first <= level <= size:
            hint = f"give each level from {first} to at most {size} once"
            raise factor.wrong(f"this {model} group cannot have a factor at level {level}", hint)
        owner = f"factor {level} of {group['name']}"
        found[level] = expressions.value(factor.parts(1)[0], path, owner, UNIT)
    if missing := set(range(first, max(found))) - set(found):
        raise group.wrong(f"{group['name']} has no factor at level {min(missing)}")
    return [found[level] for level in sorted(found)]


def _shares(group: Element, size: int, factors: Sequence[Term]) -> dict[int, Term]:
    """For each number of members, what part of a member's probability one such event has."""
    model, ops = group["model"], factors[0].ops
    if model == "beta-factor":
        return {1: 1 - factors[0], size: factors[0]}
    if model == "phi-factor":
        total = enclose(sum(factors, ops.constant(0)).node)
        if total.hi < 1 - PHI_SLACK or total.lo > 1 + PHI_SLACK:
            raise group.wrong(f"the phi factors must sum to 1, not {float(total.hi):g}")
        return dict(enumerate(factors, 1))
    if model == "MGL":
        parts, reaching = [], ops.constant(1)
        for factor in factors:
            parts.append(reaching * (1 - factor))
            reaching *= factor
        parts.append(reaching)
    else:  # The alpha factors of tests that are not staggered.
        weighted = [level * factor for level, factor in enumerate(factors, 1)]
        parts = [weight / sum(weighted) for weight in weighted]
        if parts[0].node is ops.graph.null:
            raise group.wrong("the alpha factors are all 0")
    return {others + 1: part / math.comb(size - 1, others) for others, part in enumerate(parts)}
