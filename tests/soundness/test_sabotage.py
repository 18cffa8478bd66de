"""The campaign can fail: each of these removes one safeguard, and must be caught."""

import campaign
import numpy as np
import pytest

from hplp_solver.integration.lookup import Polyline
from hplp_solver.integration.placement import Spreads
from hplp_solver.ir.graph import Graph
from hplp_solver.numerics import taylor
from hplp_solver.numerics.interval import Interval

MOST_PROGRAMS = 40


def no_outward_rounding(original):
    """Intervals that only rounding and pads have widened become their midpoints."""

    def start(self, lo, hi):
        with np.errstate(all="ignore"):
            thin, middle = np.abs(hi - lo) < 1e-12 * np.abs(lo), 0.5 * lo + 0.5 * hi
        original(self, np.where(thin, middle, lo)[()], np.where(thin, middle, hi)[()])

    return start


def no_infinite_cells(original):
    def edges(*arguments):
        points = original(*arguments)
        return points[np.isfinite(points)] if len(points) > 4 else points

    return edges


def no_undecided_rest(_):
    return lambda self, token, when, known, expand: known


def no_curvature(original):
    """A function is taken for its chord."""

    def chord(x, at_lo, at_hi, slope, bend, image):
        secant = (at_hi.lo - at_lo.lo) / (x.hi - x.lo)
        return original(x, at_lo, at_hi, Interval(secant, secant), bend, image)

    return chord


def no_drift(original):
    """Mass is taken to be spread evenly over each cell."""
    return lambda value, drifts: original(value, dict.fromkeys(drifts, Interval(0.0, 0.0)))


def no_lattice_error(original):
    def start(self, first, step, values, radius, *rest):
        original(self, first, step, values, radius / 1000, *rest)

    return start


@pytest.mark.parametrize(
    ("owner", "attribute", "sabotage", "family"),
    [
        (Interval, "__init__", no_outward_rounding, "tails"),
        (Spreads, "edges", no_infinite_cells, "compound"),
        (Graph, "pending", no_undecided_rest, "recursion"),
        (taylor, "chord", no_curvature, "conjugate"),
        (taylor, "averaged", no_drift, "compound"),
        (Polyline, "__init__", no_lattice_error, "walks"),
    ],
    ids=lambda value: getattr(value, "__name__", "").rpartition(".")[2],
)
def test_the_campaign_catches(monkeypatch, owner, attribute, sabotage, family):
    monkeypatch.setattr(owner, attribute, sabotage(getattr(owner, attribute)))
    with pytest.raises(AssertionError, match=r" gives |bounds contradict each other"):
        for seed in range(MOST_PROGRAMS):
            campaign.run(family, seed)
