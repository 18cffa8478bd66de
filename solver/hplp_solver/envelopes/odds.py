"""Probabilities from envelopes: a / (a + b), with a = P(q, e) and b = P(not q, e)."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from hplp_solver.conditioning.undecided import Bracket
from hplp_solver.envelopes.envelope import Envelope
from hplp_solver.envelopes.integrals import SampledIntegral, Tools
from hplp_solver.envelopes.model import Standard, WeightedEvent
from hplp_solver.envelopes.ratios import Indicator, Ratio
from hplp_solver.normal_form.forms import Task
from hplp_solver.numerics.interval import INF, TINY, Interval, outward

FEW_ROWS = 3  # Without evidence, so few gain more from samples of their own than from sharing.
RARE = 0.02
LIKELY = 0.6  # Above 1/2, so that noise alone does not start a second integral.
MANY_SAMPLES = 25_000  # For one standard error.
# Of a quotient's relative width, what the evidence's integral aims at, and may not pass.
WHOLE_SHARE, WHOLE_LAG = 0.3, 0.4
UNIT = Interval(0.0, 1.0)


@dataclass
class SampledQuery:
    query: Bracket
    shared: Ratio
    # By whether the query holds.
    envelopes: dict[bool, Envelope] = field(default_factory=dict)
    integrals: dict[bool, SampledIntegral] = field(default_factory=dict)


class SampledOdds:
    """Rows share the samples of the evidence, but one that is rare among those gets its own."""

    def __init__(self, model: Standard, tools: Tools, risk: float) -> None:
        self.model, self.tools = model, tools
        forms, evidence = model.forms, model.evidence
        self._given = not evidence.decided or evidence.sure != Task(forms.graph.true, forms.zero)
        self._sharing = self._given or len(model.queries) > FEW_ROWS
        # Each row may use an integral for either truth value, and the shared samples.
        self._risk = risk / (len(model.queries) * (2 + self._sharing) + self._sharing)
        self._rows = [SampledQuery(query, Ratio(self._risk, 0.5)) for query in model.queries]
        self._whole: SampledIntegral | None = None

    def _side(self, row: SampledQuery, holds: bool) -> WeightedEvent:
        forms, (sure, possible) = self.model.forms, row.query
        negated = Bracket(forms.graph.negate(possible), forms.graph.negate(sure))
        return self.model.evidence.also(forms, row.query if holds else negated)

    def _envelope(self, row: SampledQuery, holds: bool) -> Envelope:
        if holds not in row.envelopes:
            row.envelopes[holds] = self.tools.envelope(
                self.model.forms, self._side(row, holds), True
            )
        return row.envelopes[holds]

    def _log_mass(self, row: SampledQuery, holds: bool) -> Interval:
        if holds not in row.envelopes:
            return Interval(-INF, min(self.model.evidence.ceiling))
        log_mass = row.envelopes[holds].log_mass
        return log_mass if self._side(row, holds).decided else Interval(-INF, log_mass.hi)

    def certain(self, index: int) -> Interval:
        a, b = (self._log_mass(self._rows[index], holds) for holds in (True, False))
        if not self._given:
            return outward.exp(a).meet(1 - outward.exp(b)).meet(UNIT)
        if max(a.lo, b.lo) == -INF:  # The evidence may be impossible.
            return UNIT
        return outward.sigmoid(a - b)

    def tighten(self, index: int) -> bool:
        """One round on a row's certain bounds. Says whether there was anything to do."""
        row = self._rows[index]
        a = self._envelope(row, True)
        sides = [a]
        if self._given or a.log_guess > math.log(0.5) or (a.exhausted and a.log_mass.hi > -1):
            sides.append(self._envelope(row, False))
        if live := [side for side in sides if not side.exhausted]:
            min(live, key=_effort).refine()
        return bool(live)

    def likely(self, index: int) -> Interval:
        row = self._rows[index]
        whole = self._whole.interval() if self._whole and self._given else Interval(1.0, 1.0)
        found = row.shared.narrow(whole).meet(UNIT)
        for holds, own in row.integrals.items():
            if whole.lo > 0:
                unit = self._whole.log_unit if self._whole and self._given else 0.0
                share = own.interval() * outward.exp(Interval.point(own.log_unit) - unit) / whole
                found = found.meet(share if holds else 1 - share)
        return found

    def guess(self, index: int) -> float:
        row = self._rows[index]
        for holds, own in reversed(row.integrals.items()):
            share = self._share(own)
            return share if holds else 1 - share
        return min(max(row.shared.guess, 0.0), 1.0)

    def _share(self, own: SampledIntegral) -> float:
        whole = self._whole if self._given else None
        log = own.log_unit - (whole.log_unit + math.log(whole.seen.estimate) if whole else 0.0)
        return min(float(own.seen.estimate * np.exp(log)), 1.0)

    def undecided(self, index: int) -> float:
        row = self._rows[index]
        own = (own.seen.undecided * self._share(own) for own in row.integrals.values())
        return max([row.shared.undecided, *own])

    def sample(self, index: int, aims: list[float]) -> bool:
        """One round towards these half-widths, for a row above all. Says whether it can go on."""
        row, aim, chance = self._rows[index], aims[index], self.guess(index)
        if self._sharing and not row.integrals and not _is_too_rare(row.shared, aim):
            return self._sample_whole(aim / math.sqrt(chance * (1 - chance) + aim), aims)
        own = self._rarer_side(row, chance)
        precision = aim / max(self._share(own), TINY)
        if not (self._given and self._whole):
            own.advance(precision)
        elif _spread(self._whole) > WHOLE_LAG * max(precision, min(_spread(own), 0.5)):
            return self._sample_whole(WHOLE_SHARE * precision, aims)
        else:
            own.advance((1 - WHOLE_SHARE) * precision)
        return not own.exhausted

    def _rarer_side(self, row: SampledQuery, chance: float) -> SampledIntegral:
        """The query's integral, or its negation's from when the query shows itself to be likely."""
        limit = LIKELY if row.integrals else 0.5 if self._sharing else INF
        holds = False not in row.integrals and chance <= limit
        if holds not in row.integrals:
            envelope, side = self._envelope(row, holds), self._side(row, holds)
            row.integrals[holds] = SampledIntegral(envelope, side, [], self._risk, self.tools)
        return row.integrals[holds]

    def _sample_whole(self, precision: float, aims: list[float]) -> bool:
        if self._whole is None:
            model = self.model
            envelope = self.tools.envelope(model.forms, model.evidence, False)
            observed = [node for query in model.queries for node in query]
            self._whole = SampledIntegral(
                envelope, model.evidence, observed, self._risk, self.tools
            )
        open_ = [index for index, aim in enumerate(aims) if aim < INF]
        statistics = [
            Indicator(2 * i, 2 * i + 1, min(max(self._rows[i].shared.guess, 0.0), 1.0))
            for i in open_
        ]
        batches = self._whole.advance(precision, statistics)
        for place, (index, statistic) in enumerate(zip(open_, statistics, strict=True), 1):
            self._rows[index].shared.guess = statistic.shift
            self._rows[index].shared.add(self._whole, batches, place, 0, aims[index])
        return not self._whole.exhausted


def _effort(envelope: Envelope) -> float:
    """Its work so far, which counts for more once its bounds are close."""
    return envelope.work / min(max(envelope.log_mass.hi - envelope.log_mass.lo, TINY), 1)


def _is_too_rare(shared: Ratio, aim: float) -> bool:
    """Whether the shared samples would need too long to reach this half-width."""
    rarity = max(min(shared.guess, 1 - shared.guess), 0.0)
    return shared.known and rarity < RARE and rarity + aim >= aim * aim * MANY_SAMPLES


def _spread(integral: SampledIntegral) -> float:
    """Its interval's half-width, relative to it."""
    found = integral.interval()
    return float(min((found.hi - found.lo) / (found.hi + found.lo + TINY), 1.0))
