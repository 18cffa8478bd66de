"""How cut sets, importance, assignments and learned parameters are printed."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, cast

from hplp.cli.reports import Report
from hplp.cli.session import Session
from hplp.cli.terminal import MOST_LINES
from hplp.output.tables import printable
from hplp.questions.answers import Answers
from hplp.questions.rankings import Ranked
from hplp_solver.budget import Reason


@dataclass(frozen=True)
class RankingReport(Report):
    """It has a status of its own, since a run may stop before it has any row."""

    ranked: Ranked[Any] = field(kw_only=True)

    @staticmethod
    def of(ranked: Ranked[Any]) -> RankingReport:
        return RankingReport(Answers(ranked), draw=getattr(ranked, "save", None), ranked=ranked)

    def cut_short(self, reason: Reason) -> Report:
        return self.of(self.ranked.ended(reason))

    def progress(self, elapsed: float) -> list[str]:
        return [*str(self.ranked).splitlines()[:MOST_LINES], super().progress(elapsed)[-1]]

    def document(self) -> dict[str, Any]:
        return super().document() | self.ranked.summary()

    def records(self) -> list[dict[str, Any]]:
        return self.ranked.records()

    def text(self, arguments: Namespace) -> str:
        return str(self.ranked)

    def stops(self) -> list[Reason]:
        return [] if self.ranked.status == "converged" else [cast(Reason, self.ranked.status)]

    def remarks(self) -> list[str]:
        notes = [self.ranked.note] if self.stops() and self.ranked.note else []
        return [printable(remark) for remark in (*notes, *getattr(self.ranked, "remarks", ()))]


def publish(session: Session, steps: Iterable[Ranked[Any]]) -> None:
    for ranked in steps:
        session.report = RankingReport.of(ranked)
