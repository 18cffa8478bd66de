"""The risk of likely intervals, counted over the campaign. HPLP_SOAK sets how many programs."""

import math
import os
from collections import Counter

import campaign
import campaign_likely as likely
import numpy as np
import pytest

from hplp_solver.envelopes import bands, confidence, streams
from hplp_solver.envelopes.confidence import BatchTally, ConfidenceSequence
from hplp_solver.numerics.interval import Interval

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

PROGRAMS = max(int(os.environ.get("HPLP_SOAK", "0")) // 4, 80)
FIRST = int(os.environ.get("HPLP_SEED", "0"))


def tally(families, count):
    runs = (likely.run(name, seed) for name in families for seed in range(FIRST, FIRST + count))
    return sum(runs, Counter())


def test_likely_intervals_miss_no_more_often_than_their_risk():
    found = tally(campaign.FAMILIES, math.ceil(PROGRAMS / len(campaign.FAMILIES)))
    assert found["missed"] <= likely.RISK * found["programs"], found
    assert found["narrow"] >= 0.5 * found["programs"], found


def ever_misses(rng, risk, draw, mean, bound):
    """Looks after every batch, as a user who stops at the worst moment would."""
    sequence = ConfidenceSequence(risk)
    for _ in range(25):
        x = draw(rng, 200)
        with np.errstate(all="ignore"):
            sequence.add(
                {"only": BatchTally.of(Interval.point(x), len(x), (0.0, bound))}, aim=0.2 * mean
            )
            found = sequence.interval()
        if not found.lo <= mean <= found.hi:
            return True
    return False


STREAMS = [
    (lambda rng, n: 1.0 * (rng.random(n) < 0.03), 0.03, 1.0),
    (lambda rng, n: np.where(rng.random(n) < 0.001, 1000.0, rng.random(n)), 1.4995, 1000.0),
]


@pytest.mark.parametrize("stream", STREAMS, ids=["rare", "spiked"])
def test_a_sequence_holds_at_every_look(stream):
    rng = np.random.default_rng(1)
    assert np.mean([ever_misses(rng, 0.2, *stream) for _ in range(100)]) <= 0.2


def hasty(original):
    """The threshold of a single look with a normal approximation, and less."""

    def start(self, risk):
        original(self, risk)
        self._thresholds /= 10

    return start


def straight(original):
    """A function is taken for its tangent."""

    def curve(operator, x, anchor):
        band = original(operator, x, anchor)
        line = band.below if operator.bend == 1 else band.above
        return band._replace(below=line, above=line)

    return curve


def unshared(original):
    """A point that lies in several parts counts in full for each."""

    def weigh(self, inputs, owners, rng):
        return original(self, inputs, None, rng)

    return weigh


@pytest.mark.parametrize(
    ("owner", "attribute", "sabotage", "families"),
    [
        (confidence.ConfidenceSequence, "__init__", hasty, ["orders", "walks"]),
        (bands, "_curve", straight, ["regression"]),
        (streams.Integrand, "weigh", unshared, ["mechanisms"]),
    ],
    ids=lambda value: getattr(value, "__name__", "").rpartition(".")[2],
)
def test_the_count_catches(monkeypatch, owner, attribute, sabotage, families):
    monkeypatch.setattr(owner, attribute, sabotage(getattr(owner, attribute)))
    with pytest.raises(AssertionError, match=r"envelope|misses"):
        found = tally(families, 8)
        assert found["missed"] <= 2 * likely.RISK * found["programs"], "too many misses"
