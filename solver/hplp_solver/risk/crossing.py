"""Brackets the point at which a probability, known only through bounds, crosses a target.

Each end of the bracket is proved to lie on its side. Midpoints of bounds only choose where to
look next: by the secant method on a probit scale, with bisection as its safeguard.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from statistics import NormalDist

from hplp_solver.budget import Stopped
from hplp_solver.ir.problem import CERTAIN, Bounds, Confidence, Tolerance

Probe = Callable[[float, Tolerance, Confidence], Iterator[Bounds]]  # Ever tighter, at a point.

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

    If `inclusive`, it may equal the target at `right`. With `whole`, only integers are tried.
    If the confidence decides, likely intervals move the ends too, and `certain` lags behind.
    """

    def __init__(
        self,
        probe: Probe,
        target: Fraction,
        ends: tuple[float, float],
        rising: bool,
        inclusive: bool = False,
        whole: bool = False,
        confidence: Confidence = CERTAIN,
    ) -> None:
        self._probe, self._target = probe, target
        self.rising, self._inclusive, self._whole = rising, inclusive, whole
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
        if self._inclusive and (lower >= self._target if self.rising else upper <= self._target):
            return 1
        sign = (lower > self._target) - (upper < self._target)
        return sign if self.rising else -sign

    def decide(self, x: float, distance: float | None = None, probe: Probe | None = None) -> int:
        """The side of x, by a probe that is sharp enough if x is `distance` from the target."""
        target = float(self._target)
        close = SHARPNESS * distance if distance else BLIND_SHARPNESS * min(target, 1 - target)
        close = max(min(close, self._undecided.get(x, 1) / RETRY_SHARPENING), FINEST * target)
        bounds, hopeless = Bounds(0.0, 1.0), close <= FINEST * target
        self._probes += 1  # The shares 1 / (n (n + 1)) of the risk add up to 1.
        confidence = self._confidence.part(self._probes, self._probes * (self._probes + 1))
        try:
            for certain in (probe or self._probe)(x, Tolerance(absolute=close), confidence):
                bounds, self.note = confidence.judged(certain), certain.note
                if (side := self.side(certain)) and (side < 0 or probe is None):
                    self.certain[side > 0] = x
                offset = abs((bounds.lower + bounds.upper) / 2 - target)
                if self.side(bounds) and bounds.halfwidth() <= ESTIMATE_SHARPNESS * offset:
                    break
        except Stopped as stop:
            if stop.reason != "precision" and not self.side(bounds):
                raise  # A side that is known is kept, and the next probe stops.
            hopeless = True
        self.estimates[x] = (bounds.lower + bounds.upper) / 2
        if not (side := self.side(bounds)):
            self._undecided[x] = min(close, bounds.halfwidth())
            if hopeless or (bounds.inner and bounds.inner[0] <= target <= bounds.inner[1]):
                self._stuck.add(x)
        return side

    def settle(self, x: float) -> int:
        """The side of x, however sharp a probe that takes; 0 if none can tell."""
        while not (side := self.decide(x)) and x not in self._stuck:
            pass
        return side

    def visit(self, x: float, distance: float | None = None) -> None:
        if self.left <= x <= self.right and (side := self.decide(x, distance)):
            self.left, self.right = (self.left, x) if side > 0 else (x, self.right)

    def step(self, tolerance: Tolerance) -> bool:
        """Tries one more point. False if none can narrow the bracket."""
        stuck = sorted(x for x in self._stuck if self.left < x < self.right)
        x, distance = (self._beside(stuck, tolerance), None) if stuck else self._aim(tolerance)
        if x is None or x in self._stuck:
            return False
        self.visit(x, distance)
        return True

    def _aim(self, tolerance: Tolerance) -> tuple[float | None, float | None]:
        """Just past the estimated crossing, on the side where the bracket is wider."""
        left, right = self.left, self.right
        self._widths.append(right - left)
        widths = self._widths[-STALLED_STEPS - 1 :]
        stalled = len(widths) > STALLED_STEPS and widths[-1] > widths[0] / 2
        if not stalled and (secant := self._secant()):
            root, slope = secant
            near, far = sorted([left - root, right - root], key=abs)
            reach = min(abs(far), abs(root)) if left >= 0 or right <= 0 else abs(far)
            reach = (reach if math.isfinite(far) else APPROACH * abs(near)) / APPROACH
            offset = math.copysign(max(reach, MARGIN * tolerance.allowed(abs(root))), far)
            if (x := self._inside(root + offset, abs(offset), left, right)) is not None:
                return x, abs(slope * (x - root))
        return self._middle(left, right), None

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
