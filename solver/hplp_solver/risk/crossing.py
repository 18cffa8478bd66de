"""Brackets the point at which a probability, known only through bounds, crosses a target.

Each end of the bracket is proved to lie on its side. Midpoints of bounds only choose where to
look next: by the secant method on a probit scale, with bisection as its safeguard.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from statistics import NormalDist

from hplp_solver.budget import Stopped
from hplp_solver.ir.problem import CERTAIN, Bounds, Confidence, Tolerance

# Ever tighter bounds at each of some points. Where a probability is proved to be the target, it may
# give `TIE`.
Probe = Callable[[Sequence[float], Tolerance, Confidence], Iterator[list[Bounds]]]
TIE = Bounds(0.0, 1.0, note="exactly the target")

APPROACH = 20  # Each step aims to bring one end this many times closer.
MARGIN = 0.85  # Of the allowed half-width, so that two steps around the estimate meet it.
SHARPNESS = 0.3  # A probe's half-width, as a share of its expected distance from the target.
ESTIMATE_SHARPNESS = 0.1  # The same, at which a decided probe stops early.
BLIND_SHARPNESS = 0.05  # As a share of the target, where no distance can be predicted.
RETRY_SHARPENING = 30
FINEST = 1e-15  # Of the target; rounding hides any smaller distance.
STALLED_STEPS = 3  # After so many that did not halve the bracket, it is bisected.
STRIDE = 8  # The factor of a step towards 0 or infinity.
NORMAL = NormalDist()


class Crossing:
    """The probability is below `target` at one of `left` and `right`, and above it at the other.

    If `monotone`, it may equal the target at `right`, and a probe gets several points at once.
    With `whole`, only integers are tried.
    If the confidence decides, likely intervals move the ends too, and `certain` lags behind.
    """

    def __init__(
        self,
        probe: Probe,
        target: Fraction,
        ends: tuple[float, float],
        rising: bool,
        monotone: bool = False,
        whole: bool = False,
        confidence: Confidence = CERTAIN,
    ) -> None:
        self._probe, self._target = probe, target
        self.rising, self._monotone, self._whole = rising, monotone, whole
        self.left, self.right = ends
        self.certain = [-math.inf, math.inf]  # The latest points that bounds put on each side.
        self._confidence, self._probes = confidence if confidence.decides else CERTAIN, 0
        self.note = ""  # What kept the latest undecided probe's bounds apart.
        self.estimates: dict[float, float] = {}  # Of the probability at each point tried.
        self._undecided: dict[float, float] = {}  # The tolerance that did not decide each point.
        self._stuck: set[float] = set()  # No tolerance will.
        self._widths: list[float] = []

    def side(self, bounds: Bounds) -> int:
        """-1 if the crossing is to the right of a point with these bounds, 1 if not, else 0."""
        lower, upper = float(bounds.lower), float(bounds.upper)
        reached = lower >= self._target if self.rising else upper <= self._target
        if self._monotone and (reached or bounds is TIE):
            return 1
        sign = (lower > self._target) - (upper < self._target)
        return sign if self.rising else -sign

    def decide(
        self, points: Sequence[float], distance: float | None = None, probe: Probe | None = None
    ) -> list[int]:
        """Their sides, by a probe that is sharp enough at `distance` from the target."""
        target = float(self._target)
        close = SHARPNESS * distance if distance else BLIND_SHARPNESS * min(target, 1 - target)
        close = min(close, *(self._undecided.get(x, 1) / RETRY_SHARPENING for x in points))
        close, hopeless = max(close, FINEST * target), close <= FINEST * target
        rows = [Bounds(0.0, 1.0)] * len(points)
        self._probes += 1  # The shares 1 / (n (n + 1)) of the risk add up to 1.
        confidence = self._confidence.part(self._probes, self._probes * (self._probes + 1))
        try:
            for step in (probe or self._probe)(points, Tolerance(absolute=close), confidence):
                rows = list(map(confidence.judged, step))
                for x, side in zip(points, map(self.side, step), strict=True):
                    if side < 0 or (side > 0 and probe is None):
                        self.certain[side > 0] = (min if side > 0 else max)(
                            self.certain[side > 0], x
                        )
                self.note = next((row.note for row in step if row.note and row is not TIE), "")
                if all(map(self._is_sharp, rows)):
                    break
        except Stopped as stop:
            if stop.reason != "precision" and not any(map(self.side, rows)):
                raise  # Sides that are known are kept, and the next probe stops.
            hopeless = True
        for x, bounds in zip(points, rows, strict=True):
            self.estimates[x] = target if bounds is TIE else (bounds.lower + bounds.upper) / 2
            if not self.side(bounds):
                self._undecided[x] = min(close, bounds.halfwidth())
                if hopeless or (bounds.inner and bounds.inner[0] <= target <= bounds.inner[1]):
                    self._stuck.add(x)
        return list(map(self.side, rows))

    def _is_sharp(self, bounds: Bounds) -> bool:
        offset = abs((bounds.lower + bounds.upper) / 2 - float(self._target))
        narrow = bounds is TIE or bounds.halfwidth() <= ESTIMATE_SHARPNESS * offset
        return narrow and bool(self.side(bounds))

    def settle(self, x: float) -> int:
        """The side of x, however sharp a probe that takes; 0 if none can tell."""
        while not (side := self.decide([x])[0]) and x not in self._stuck:
            pass
        return side

    def visit(self, points: Sequence[float], distance: float | None = None) -> None:
        if points := [x for x in dict.fromkeys(points) if self.left <= x <= self.right]:
            for x, side in zip(points, self.decide(points, distance), strict=True):
                if side and self.left <= x <= self.right:
                    self.left, self.right = (self.left, x) if side > 0 else (x, self.right)

    def step(self, tolerance: Tolerance) -> bool:
        """Tries one more probe. False if none can narrow the bracket."""
        stuck = sorted(x for x in self._stuck if self.left < x < self.right)
        aims = {self._beside(stuck, tolerance): 0.0} if stuck else self._aim(tolerance)
        if not (points := [x for x in aims if x is not None and x not in self._stuck]):
            return False
        self.visit(points, min(aims.values()))
        return True

    def _aim(self, tolerance: Tolerance) -> dict[float | None, float]:
        """Points just past the estimated crossing, each with its distance from the target."""
        left, right = self.left, self.right
        self._widths.append(right - left)
        widths = self._widths[-STALLED_STEPS - 1 :]
        stalled = len(widths) > STALLED_STEPS and widths[-1] > widths[0] / 2
        aims: dict[float | None, float] = {}
        if not stalled and (secant := self._secant()):
            root, slope = secant
            near, far = sorted([left - root, right - root], key=abs)
            reach = min(abs(far), abs(root)) if left >= 0 or right <= 0 else abs(far)
            reach = (reach if math.isfinite(far) else APPROACH * abs(near)) / APPROACH
            offset = math.copysign(max(reach, MARGIN * tolerance.allowed(abs(root))), far)
            for own in (offset, -offset) if self._monotone else (offset,):
                if (x := self._inside(root + own, abs(own), left, right)) is not None:
                    aims[x] = abs(slope * (x - root))
        return aims or {self._middle(left, right): 0.0}

    def _secant(self) -> tuple[float, float] | None:
        """The crossing and the slope there, from the two points that came nearest the target."""
        goal = NORMAL.inv_cdf(float(self._target))
        points = [(x, NORMAL.inv_cdf(p) - goal) for x, p in self.estimates.items() if 0 < p < 1]
        if len(points) < 2:
            return None
        (a, height), (b, other) = sorted(points, key=lambda point: abs(point[1]))[:2]
        if height == other:
            return None
        share = height / (height - other)
        if a * b > 0 and self.left * self.right >= 0 and abs(share * math.log(b / a)) < STRIDE:
            root = a * (b / a) ** share
            slope = (other - height) / (math.log(b / a) * root)
        else:
            root, slope = a + share * (b - a), (other - height) / (b - a)
        return (root, slope * NORMAL.pdf(goal)) if self.left < root < self.right else None

    def _beside(self, stuck: list[float], tolerance: Tolerance) -> float | None:
        """Closes in on a stretch where the probability cannot be told from the target."""
        gaps = (stuck[0], self.left), (stuck[-1], self.right)
        for start, end in sorted(gaps, key=lambda gap: -abs(gap[1] - gap[0])):
            allowed = MARGIN * tolerance.allowed(abs(start))
            if abs(end - start) > allowed / MARGIN:
                ends = min(start, end), max(start, end)
                x = None
                if len(stuck) == 1 and math.isfinite(end):
                    offset = max(allowed, abs(end - start) / APPROACH)
                    x = self._inside(start + math.copysign(offset, end - start), offset, *ends)
                if x is not None or (x := self._middle(*ends)) is not None:
                    return x
        return None

    def _middle(self, left: float, right: float) -> float | None:
        if left < 0 < right and max(-left, right) > STRIDE * min(-left, right):
            x = 0.0
        elif right <= 0 and left < 0:
            mirrored = self._middle(0.0 - right, -left)
            return None if mirrored is None else -mirrored
        elif math.isinf(right):
            x = 0.0 if left < 0 else max(left * STRIDE, left * left, 1.0)
        elif left >= 0 and right > STRIDE * left:
            x = math.sqrt(left) * math.sqrt(right) or right / STRIDE
        else:
            x = left / 2 + right / 2
        return self._inside(x, min(x - left, right - x), left, right)

    def _inside(self, x: float, room: float, left: float, right: float) -> float | None:
        """A short decimal or an integer near x, if there is one strictly between the ends."""
        if not math.isfinite(x):
            return None
        if self._whole:
            x = float(min(max(round(x), left + 1), right - 1))
        elif 0 < room < math.inf:
            x = round(x, 2 - math.floor(math.log10(room)))
        return x if left < x < right else None
