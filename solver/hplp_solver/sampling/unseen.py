"""Asks whether something that no sample has seen could change an answer.

A suspect is a condition that always went one way, a product that was always 0, or a narrow density
that was never hit. However many rare things it takes, n samples may miss what has a chance of
1 / n. A small run gives each suspect that chance, which shows how far the answer could move.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hplp_solver.budget import Budget, Stopped
from hplp_solver.errors import HplpError
from hplp_solver.ir.nodes import Apply, Const, Equal, Less, Node, Sum, Var, postorder
from hplp_solver.ir.parts import is_lazy
from hplp_solver.ir.problem import Problem, Row
from hplp_solver.ir.ranges import enclose
from hplp_solver.numerics.interval import Interval
from hplp_solver.sampling.choice import start
from hplp_solver.sampling.columns import Oversized
from hplp_solver.sampling.estimates import LEAST_ESS, SampledRow, summarise
from hplp_solver.sampling.filters import Filters
from hplp_solver.sampling.method import Method, Settings, sensitive
from hplp_solver.sampling.outcomes import Outcome
from hplp_solver.sampling.rare import Tails, has_tails
from hplp_solver.sampling.tally import SampleTally
from hplp_solver.sampling.traits import Traits, has_density, reached
from hplp_solver.sampling.weighting import Weighting
from hplp_solver.sampling.world import ChunkContext

PROBE_SIZE, ASKING_SIZE = 2048, 8192
PROOF_WORK = 1e6  # For showing that suspects cannot happen.
MOST_ERRORS = 3.0  # Standard errors by which the answer may move.
MOST_CAUSES = 2  # Variables of a comparison, if proposing their tails is to reach its other side.
UNSEEN = (
    "No sample may have reached a rare case of {}, which could move {} by up to {:.2g}. "
    "Use `hplp {}`."
)
UNCHECKED = (
    "The run ended before it had checked for rare cases that no sample reached, so the estimate "
    "may be far off. Allow more time."
)


class Doubted(NamedTuple):
    rows: list[SampledRow]  # With warnings, and standard errors that allow for what is unseen.
    tails: Tails | None = None  # What another run should propose to see it.


def doubted(problem: Problem, run: Method, rows: list[SampledRow], budget: Budget) -> Doubted:
    try:
        # A pretended world need not make sense, so its errors are not the model's.
        with suppress(HplpError, Oversized, MemoryError), np.errstate(all="ignore"):
            forwards = isinstance(run, Filters | Weighting)
            chance = 1 / min(row.n if forwards or run.independent else row.ess for row in rows)
            found = _probed(run, run.suspects_left(), rows, chance, budget)
            if forwards or not _has_tests(problem, run.has_searched):
                return found
            return _probed_forwards(problem, run, rows := found.rows, chance, budget)
    except Stopped:
        rows = [replace(row, warnings=(*row.warnings, UNCHECKED)) for row in rows]
    return Doubted(rows)


def _has_tests(problem: Problem, searched: bool) -> bool:
    nodes, traits = postorder(sensitive(problem)), Traits.of(problem.graph)
    if not searched:
        return any(type(node) is Less or is_lazy(node) for node in nodes)
    sides = (side for node in nodes if type(node) is Less for side in node.args)
    return any(traits[x].continuous for x in sides) and any(_is_step(x, traits) for x in nodes)


def _is_step(node: Node, traits: Traits) -> bool:
    """A test of a count, say of thresholds that are crossed. No slope leads a search there."""
    computed = type(node) in (Less, Equal) and any(type(x) in (Sum, Apply) for x in node.args)
    return computed and not any(traits[side].continuous for side in node.args)


def _probed_forwards(
    problem: Problem, run: Method, rows: list[SampledRow], chance: float, budget: Budget
) -> Doubted:
    """Likelihood weighting stands in for a method that does not show what its evidence met."""
    settings = Settings("lw", PROBE_SIZE, run.settings.seed)
    other = Weighting(problem, settings, budget)
    if other.pilot(budget) < LEAST_ESS and rows[0].log_evidence is None:
        # The weights say nothing, but the prior shows what means do.
        other = Weighting(replace(problem, evidence=(), log_weights=()), settings, budget)
        other.pilot(budget)
    places = other.suspects_left()
    if not run.settings.forwards:  # It has summed over what is discrete.
        places = [place for place in places if _causes(place, other.survey)]
    if run.has_searched:
        places = [place for place in places if _is_step(place, other.survey.traits)]
    found = _probed(other, places, rows, chance, budget)
    if found.rows == rows or not (tests := [place for place in places if place.boolean]):
        return found
    # The method may well have reached what the stand-in has not.
    asking = replace(problem, queries=tuple(Row("", test) for test in tests))
    again = start(asking, run.settings._replace(n=ASKING_SIZE, ess=None, keep=False), budget)
    for test, row in zip(tests, again.estimates(again.outcome(budget)), strict=True):
        if row.n and row.estimate != bool(other.survey.sightings[test][True]):
            places.remove(test)
    return _probed(other, places, rows, chance, budget)


def _probed(
    run: Method, places: list[Node], rows: list[SampledRow], chance: float, budget: Budget
) -> Doubted:
    if not (places and (places := _plausible(places, run)) and _may_matter(run, rows, chance)):
        return Doubted(rows)
    found = _widened(run, places, rows, chance, budget)
    if found != rows and (possible := _possible(places, run, budget)) != places:
        places = possible
        found = _widened(run, places, rows, chance, budget) if places else rows
    return Doubted(found, _tails(places, run.survey) if found != rows else None)


def _may_matter(run: Method, rows: list[SampledRow], chance: float) -> bool:
    """Where no weight exceeds 1, a probability moves by at most the chance over the evidence's."""
    problem = run.problem
    if problem.log_weights or not problem.evidence or run.trial.densities:
        return True
    return any(
        row.mean is not None
        or row.log_evidence is None
        or chance > MOST_ERRORS * (row.stderr or 0.0) * math.exp(row.log_evidence)
        for row in rows
    )


def _plausible(places: list[Node], run: Method) -> list[Node]:
    survey = run.survey
    if survey.tails:  # Proposals that have crossed one instance of a threshold reach them all.
        crossed = {x for x, counts in survey.sightings.items() if min(counts)} | run.crossed
        forms = {_form(x, survey) for x in crossed if _is_reachable(x, survey)}
        places = [x for x in places if type(x) in (Less, Var) and _form(x, survey) not in forms]
    overlaps = partial(_overlaps, {})  # The tests of a loop share their history.
    return [x for x in places if type(x) is not Less or survey.traits[x].lazy or overlaps(x)]


def _overlaps(ranges: dict[Node, Interval], test: Node) -> bool:
    left, right = (enclose(side, ranges) for side in test.args)
    return left.hi >= right.lo and right.hi >= left.lo


def _possible(places: list[Node], run: Method, budget: Budget) -> list[Node]:
    """Leaves out conditions that logic and the evidence allow only one way."""
    from hplp_solver.regions import satisfiable

    survey, impossible = run.survey, set()
    graph, traits = survey.graph, survey.traits
    parts = [part.node for step in run.plan.steps for part in step if not part.factor]
    given = [part for part in parts if not (traits[part].lazy or traits[part].dense[True])]
    with suppress(Stopped), budget.allowing(PROOF_WORK):
        for place in places:
            if place.boolean and not traits[place].lazy:
                unseen = graph.negate(place) if survey.sightings[place][True] else place
                if satisfiable(graph, graph.conjoin([unseen, *given]), budget) is False:
                    impossible.add(place)
    return [place for place in places if place not in impossible]


def _form(place: Node, survey: ChunkContext) -> Hashable:
    return *map(type, (place, *place.args)), frozenset(x.span for x in _causes(place, survey))


def _causes(place: Node, survey: ChunkContext) -> list[Var]:
    """The continuous variables that a condition or an observed density depends on."""
    under = reached(place.args, survey.expansions)
    return [node for node in under if type(node) is Var and has_density(node)]


def _is_reachable(place: Node, survey: ChunkContext) -> bool:
    causes = _causes(place, survey) if type(place) is Less else []
    fixed = all(has_tails(var) and all(type(x) is Const for x in var.args) for var in causes)
    return fixed and 0 < len(causes) <= MOST_CAUSES


def _tails(places: Sequence[Node], survey: ChunkContext) -> Tails | None:
    """All instances of a declaration count, since a recursion goes deeper than the trial did."""
    if not (causes := [_causes(x, survey) for x in places if _is_reachable(x, survey)]):
        return None
    spans = frozenset(var.span for variables in causes for var in variables)
    draws = sum(number for var, number in survey.draws.items() if var.span in spans)
    count = max(draws / max(survey.draws.values(), default=1), 1.0)
    return Tails(spans, count, max(map(len, causes)))


def _widened(
    run: Method, places: list[Node], rows: list[SampledRow], chance: float, budget: Budget
) -> list[SampledRow]:
    probe, found = run.probe(places, chance, PROBE_SIZE, budget), []
    for query, row in enumerate(rows):
        shift = 0.0
        if lucky := probe.tallies.get((query, True)):
            odds = np.exp(_log_odds(run, probe, lucky, probe.tallies.get((query, False)), row))
            if row.mean is None:  # All that is unseen together has the chance of one suspect.
                odds = max(odds - 2 * chance * len(places), odds / len(places))
            node, blank = run.problem.queries[query].node, SampledRow("", row.status, 0, 0.0)
            shift = _distance(row, summarise(blank, node, [lucky], None, True)) / (1 + 1 / odds)
        if shift > MOST_ERRORS * (row.stderr or 0.0):
            command = "query" if row.mean is None else "expect"
            warning = UNSEEN.format(_names(places, run.survey), row.query, shift, command)
            row = replace(row, stderr=float(shift), warnings=(*row.warnings, warning))
        found.append(row)
    return found


def _log_odds(
    run: Method, probe: Outcome, lucky: SampleTally, plain: SampleTally | None, row: SampledRow
) -> float:
    """Of the particles that have pretended, against the others."""
    if plain and plain.densities != lucky.densities:
        return math.copysign(math.inf, plain.densities - lucky.densities)
    total = lucky.scale + math.log(lucky.sums[0])
    if row.log_evidence is not None and (run.problem.evidence or run.problem.log_weights):
        return total - math.log(probe.n) - row.log_evidence
    return total - plain.scale - math.log(plain.sums[0]) if plain else math.inf


def _names(places: Sequence[Node], survey: ChunkContext) -> str:
    under = reached((arg for place in places for arg in place.args), survey.expansions)
    found = [node for node in under if type(node) is Var]
    names = sorted({str(var.name) for var in [*filter(has_density, found)] or found})
    return ", ".join(names[:3]) + " and others" * (len(names) > 3)


def _distance(one: SampledRow, other: SampledRow) -> float:
    if one.estimate is not None and other.estimate is not None:
        return abs(one.estimate - other.estimate)
    if one.mean is not None and np.shape(one.mean) == np.shape(other.mean or 0.0):
        return float(np.max(np.abs(np.subtract(one.mean, other.mean or 0.0))))
    first, second = one.distribution or {}, other.distribution or {}
    return max((abs(first.get(x, 0) - second.get(x, 0)) for x in {*first, *second}), default=0.0)
