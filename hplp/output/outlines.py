"""Cuts the solver's plan down to an outline that a person can read."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from hplp.output.digits import interval_text
from hplp.output.tables import shortened

if TYPE_CHECKING:
    from hplp_solver.refinement.explanation import PlanStep

MOST_STEPS = 120
MOST_CHILDREN = 8
MOST_DEPTH = 16
LONGEST_TEXT = 100
SMALLEST_SHARE = 0.005
STEP_PRECISION = 1e-5  # Only the answer needs all its digits.


class OutlineEntry(NamedTuple):
    """A step of the outline, or a stand-in for steps that are left out or shown elsewhere."""

    depth: int
    parent: int | None  # The place of a line in the outline.
    kind: str
    text: str
    bounds: str = ""
    share: float = 0.0
    same_as: int | None = None

    def gap(self) -> str:
        return f"{self.share:.0%} of the gap" if self.share >= SMALLEST_SHARE else ""


def _share(step: PlanStep) -> float:
    return step.share or 0.0


def _largest_shares(roots: Sequence[PlanStep]) -> dict[int, float]:
    """By each step's id, the largest share of the gap at or under it."""
    largest: dict[int, float] = {}
    stack = [(root, False) for root in roots]
    while stack:
        step, opened = stack.pop()
        if opened:
            largest[id(step)] = max([_share(step), *(largest[id(c)] for c in step.children)])
        elif id(step) not in largest:
            stack += [(step, True), *((child, False) for child in step.children)]
    return largest


def _expanded(roots: Sequence[PlanStep]) -> dict[int, list[PlanStep]]:
    """The children to show, by the id of their parent: most gap first, then shallowest."""
    shown: dict[int, list[PlanStep]] = {}
    largest = _largest_shares(roots)
    queue = [(-1.0, 0, place, root) for place, root in enumerate(roots)]
    count = len(queue)
    while queue and count < MOST_STEPS + len(roots):
        _, depth, _, step = heapq.heappop(queue)
        if id(step) in shown or depth == MOST_DEPTH:
            continue
        widest = heapq.nlargest(MOST_CHILDREN, map(id, step.children), key=largest.__getitem__)
        shown[id(step)] = [c for c in step.children if id(c) in widest][:MOST_CHILDREN]
        for child in shown[id(step)]:
            count += 1
            heapq.heappush(queue, (-largest[id(child)], depth + 1, count, child))
    return shown


def outline(roots: Sequence[PlanStep]) -> list[OutlineEntry]:
    shown = _expanded(roots)
    lines: list[OutlineEntry] = []
    places: dict[int, int] = {}

    def add(step: PlanStep, depth: int, parent: int | None) -> None:
        text = shortened(step.text, LONGEST_TEXT)
        if id(step) in places:
            lines.append(OutlineEntry(depth, parent, step.kind, text, same_as=places[id(step)]))
            return
        place = places[id(step)] = len(lines)
        bounds = ""
        if step.lower is not None and step.upper is not None:
            width = max(step.upper - step.lower, STEP_PRECISION * step.upper * bool(depth))
            bounds = interval_text(step.lower, step.upper, width)
        lines.append(
            OutlineEntry(depth, parent, step.kind, text, bounds, _share(step) if depth else 0.0)
        )
        children = shown.get(id(step), []) if depth < MOST_DEPTH else []
        for child in children:
            add(child, depth + 1, place)
        if hidden := len(step.children) - len(children):
            share = sum(map(_share, step.children)) - sum(map(_share, children))
            text = f"{hidden:,} more step{'s' * (hidden > 1)}"
            lines.append(OutlineEntry(depth + 1, place, "...", text, share=share))

    for root in roots:
        add(root, 0, None)
    return lines
