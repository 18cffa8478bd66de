"""Asks whether something that no sample has seen could change an answer.

A small run pretends that it has happened: a comparison that always went one way goes the other,
comparisons hold together, or a narrow density is hit. What n samples miss has a probability of up
to about 1 / n, so that run's weights and values, over n, tell how far the answer could move.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hplp_solver.budget import Budget, Stopped
from hplp_solver.errors import HplpError
from hplp_solver.ir.nodes import And, Const, Less, Lookup, Node, Not, Pending, Var, postorder
from hplp_solver.ir.problem import Problem
from hplp_solver.ir.ranges import enclose
from hplp_solver.regions import satisfiable
from hplp_solver.sampling.columns import Oversized
from hplp_solver.sampling.estimates import LEAST_ESS, Estimate
from hplp_solver.sampling.filters import Filters
from hplp_solver.sampling.method import Method, Settings
from hplp_solver.sampling.rare import TOTAL_SHARE, Tails, has_tails
from hplp_solver.sampling.traits import has_density, reached
from hplp_solver.sampling.weighting import Weighting
from hplp_solver.sampling.world import Context

PROBE_SIZE, PROBE_WORK = 2048, 3e6
LEAST_TRIES = 8  # Particles of a trial that must have reached a place for it to count.
MOST_ERRORS = 3.0  # Standard errors by which the answer may move.
MOST_CAUSES = 2  # Variables of a comparison, if proposing their tails is to reach its other side.
LEAST_PROPOSALS = 2000  # Samples in which all the variables of one comparison are in their tails.
MOST_STEERED = 2_000_000  # Samples of a run that proposes tails, if nothing says how many.
UNSEEN = (
    "No sample may have reached a rare case of {}, which could move {} by up to {:.2g}. "
    "Use `hplp {}`."
)


class Doubted(NamedTuple):
    rows: list[Estimate]  # With warnings, and standard errors that allow for what is unseen.
    tails: Tails | None = None  # What another run should propose to see it.


def doubted(
    problem: Problem,
    run: Method,
    rows: list[Estimate],
    estimates: Callable[[Method], list[Estimate]],
    budget: Budget,
) -> Doubted:
    means = [row.node for row in problem.queries if not row.node.boolean]
    roots = [*(row.node for row in (*problem.evidence, *problem.log_weights)), *means]
    if means and run.replay:
        rows = _replayed(run, rows, budget)
    if not roots or run.has_searched:
        return Doubted(rows)
    survey = getattr(run, "survey", None)
    if not (survey or any(type(node) in (Less, Lookup, Pending) for node in postorder(roots))):
        return Doubted(rows)
    name = run.name if isinstance(run, Filters | Weighting) else "lw"
    settings = Settings(name, PROBE_SIZE, run.settings.seed, filtering=False, keep=False)
    kind = Filters if name == "smc" else Weighting
    # A pretended world need not make sense, so its errors are not the model's.
    ignored = suppress(Stopped, HplpError, Oversized, MemoryError)
    with ignored, budget.allowing(PROBE_WORK), np.errstate(all="ignore"):
        if survey and not _suspects(roots, survey):
            return Doubted(rows)
        plain = kind(problem, settings._replace(tails=run.settings.tails), budget)
        if not (places := _suspects(roots, plain.survey)):
            return Doubted(rows)
        evidence, before = rows[0].log_evidence, rows
        if evidence is None and (problem.evidence or problem.log_weights):
            first = estimates(plain)[0]
            if first.ess < LEAST_ESS:  # The weights say nothing, but the prior shows what means do.
                plain = kind(replace(problem, evidence=(), log_weights=()), settings, budget)
                before = estimates(plain)
            evidence = first.log_evidence
        lucky = kind(plain.problem, settings._replace(pretended=frozenset(places)), budget)
        names = _names(places, plain.survey)
        found = [
            _widened(row, old, new, evidence, len(places), run.independent, names)
            for row, old, new in zip(rows, before, estimates(lucky), strict=True)
        ]
        tails = _tails(places, plain.survey, run.settings.n) if found != rows else None
        return Doubted(found, tails)
    return Doubted(rows)


def _replayed(run: Method, rows: list[Estimate], budget: Budget) -> list[Estimate]:
    """Chains cross a threshold that only a mean depends on no more often than it occurs."""
    assert run.replay
    survey, means = run.replay
    roots = [row.node for row in run.problem.queries if not row.node.boolean]
    with suppress(Stopped, HplpError), budget.allowing(PROBE_WORK):
        if places := _suspects(roots, survey):
            shifts = np.subtract(means(frozenset(places), budget), means(frozenset(), budget))
            return [
                _warned(row, float(abs(shift)) * len(places) / row.ess, _names(places, survey))
                for row, shift in zip(rows, shifts, strict=True)
            ]
    return rows


def _suspects(roots: Sequence[Node], survey: Context) -> list[Node]:
    sightings = survey.sightings.items()
    found = [
        place
        for place, (no, yes) in sightings
        if (not yes and no >= LEAST_TRIES)
        or (type(place) is Less and not no and yes >= LEAST_TRIES)
    ]
    if not found:
        return []
    if survey.tails:  # Proposals that have crossed one instance of a threshold reach them all.
        crossed = {_form(x, survey) for x, n in sightings if min(n) and _is_reachable(x, survey)}
        found = [place for place in found if _form(place, survey) not in crossed]
    under = reached(roots, survey.expansions)
    return [place for place in found if place in under and _may_happen(place, survey)]


def _form(place: Node, survey: Context) -> Hashable:
    return *map(type, (place, *place.args)), frozenset(x.span for x in _causes(place, survey))


def _may_happen(place: Node, survey: Context) -> bool:
    if type(place) is And:  # As a narrow band, or two thresholds at once.
        parts = [part.args[0] if type(part) is Not else part for part in place.args]
        tests = [x for x in parts if type(x) is Less and not survey.traits[x].lazy]
        if survey.traits[place].lazy or sum(bool(_causes(x, survey)) for x in tests) < 2:
            return False
        return satisfiable(survey.graph, place, survey.budget) is not False
    if type(place) is Var or survey.traits[place].lazy:
        return bool(_causes(place, survey))
    left, right = map(enclose, place.args)
    return left.hi > right.lo and right.hi > left.lo and bool(_causes(place, survey))


def _causes(place: Node, survey: Context) -> list[Var]:
    """The continuous variables that a comparison or an observed density depends on."""
    under = reached(place.args, survey.expansions)
    return [node for node in under if type(node) is Var and has_density(node)]


def _is_reachable(place: Node, survey: Context) -> bool:
    causes = _causes(place, survey)
    fixed = all(has_tails(var) and all(type(x) is Const for x in var.args) for var in causes)
    return type(place) is not Var and fixed and len(causes) <= MOST_CAUSES


def _tails(places: Sequence[Node], survey: Context, samples: int) -> Tails | None:
    """All instances of a declaration count, since a recursion goes deeper than the trial did."""
    reachable = [place for place in places if _is_reachable(place, survey)]
    spans = frozenset(var.span for place in reachable for var in _causes(place, survey))
    drawn = {var for place in survey.sightings for var in _causes(place, survey)}
    count = sum(survey.draws[var] for var in drawn if var.span in spans) / max(
        survey.draws.values()
    )
    count, causes = max(count, 1.0), max((len(_causes(x, survey)) for x in reachable), default=0)
    proposals = min(samples, MOST_STEERED) * count * (TOTAL_SHARE / count) ** causes
    return Tails(spans, count) if spans and proposals >= LEAST_PROPOSALS else None


def _names(places: Sequence[Node], survey: Context) -> str:
    names = sorted({str(var.name) for place in places[:3] for var in _causes(place, survey)})
    return ", ".join(names[:3]) + " and others" * (len(names) > 3 or len(places) > 3)


def _widened(
    row: Estimate,
    before: Estimate,
    lucky: Estimate,
    log_evidence: float | None,
    places: int,
    independent: bool,
    names: str,
) -> Estimate:
    if not (row.n and lucky.n):
        return row
    weighed = lucky.log_evidence is not None and log_evidence is not None
    gain = lucky.log_evidence - log_evidence if weighed else 0.0  # type: ignore[operator]
    # Each particle pretends about one of the places.
    log_odds = gain + math.log(places / (row.n if independent else row.ess))
    shift = _distance(before, lucky) * math.exp(-np.logaddexp(0, -log_odds))
    return _warned(row, shift, names)


def _warned(row: Estimate, shift: float, names: str) -> Estimate:
    if not shift > MOST_ERRORS * (row.stderr or 0.0):
        return row
    warning = UNSEEN.format(names, row.query, shift, "query" if row.mean is None else "expect")
    return replace(row, stderr=shift, warnings=(*row.warnings, warning))


def _distance(one: Estimate, other: Estimate) -> float:
    if one.estimate is not None and other.estimate is not None:
        return abs(one.estimate - other.estimate)
    if one.mean is not None and np.shape(one.mean) == np.shape(other.mean or 0.0):
        return float(np.max(np.abs(np.subtract(one.mean, other.mean or 0.0))))
    first, second = one.distribution or {}, other.distribution or {}
    return max((abs(first.get(x, 0) - second.get(x, 0)) for x in {*first, *second}), default=0.0)
