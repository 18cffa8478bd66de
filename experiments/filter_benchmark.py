"""A step of `Model.filter` beside a hand-written NumPy particle filter, over a long stream.

Run it as `python experiments/filter_benchmark.py [STEPS]`. Times are CPU milliseconds a step.
"""

import gc
import sys
import time
from collections.abc import Callable

import numpy as np
import psutil

import hplp

MODELS = {
    "DC": """
        pos:0 ~ gaussian(0, 1).
        pos:t+1 ~ gaussian(M, 0.25) := pos:t ~= X, M is 0.9 * X.
        gps:t+1 ~ gaussian(X, 1) := pos:t+1 ~= X.""",
    "time argument": """
        pos(0) ~ normal(0, 1).
        pos(T) ~ normal(0.9 * pos(S), 0.5) :- T > 0, S is T - 1.
        gps(T) ~ normal(pos(T), 1).""",
    "BLOG": """
        random Real pos(Timestep t) ~
          if t == @0 then Gaussian(0, 1) else Gaussian(0.9 * pos(prev(t)), 0.25);
        random Real gps(Timestep t) ~ Gaussian(pos(t), 1);""",
    "DC, learning the noise": """
        noise ~ gamma(2, 0.5).
        pos:0 ~ normal(0, 1).
        pos:t+1 ~ normal(0.9 * pos:t, 0.5).
        gps:t+1 ~ normal(pos:t+1, noise).""",
}
Step = Callable[[float], None]


class ByHand:
    def __init__(self, n: int) -> None:
        self.rng = np.random.Generator(np.random.SFC64(1))
        self.pos, self.logs = self.rng.normal(size=n), np.zeros(n)

    def step(self, reading: float) -> None:
        n = len(self.pos)
        self.pos = 0.9 * self.pos + self.rng.normal(0, 0.5, n)
        self.logs -= (reading - self.pos) ** 2 / 2
        weights = np.exp(self.logs - self.logs.max())
        weights /= weights.sum()
        if np.square(weights).sum() * n > 2:
            picks = weights.cumsum().searchsorted((self.rng.random() + np.arange(n)) / n)
            self.pos, self.logs = self.pos[np.minimum(picks, n - 1)], np.zeros(n)


def by_hplp(name: str, n: int) -> Step:
    tracker = hplp.parse(MODELS[name], "blog" if name == "BLOG" else "pl").filter(n, seed=1)
    return lambda reading: tracker.step({"gps": reading})


def stream(steps: int) -> list[float]:
    rng, pos, readings = np.random.default_rng(0), 0.0, []
    for _ in range(steps):
        pos = 0.9 * pos + rng.normal(0, 0.5)
        readings.append(round(pos + rng.normal(), 3))
    return readings


def milliseconds(step: Step, readings: list[float]) -> float:
    start = time.process_time()
    for reading in readings:
        step(reading)
    return 1000 * (time.process_time() - start) / len(readings)


def megabytes() -> float:
    gc.collect()
    return psutil.Process().memory_info().rss / 2**20


def main(steps: int) -> None:
    readings, sizes = stream(steps), (1_000, 10_000, 100_000, 1_000_000)
    print(f"{'particles':24}", *(f"{n:>10,}" for n in sizes))
    for name in "NumPy by hand", *MODELS:
        filters = (by_hplp(name, n) if name in MODELS else ByHand(n).step for n in sizes)
        counts = (min(200, 30_000_000 // n) for n in sizes)
        times = (milliseconds(f, readings[:k]) for f, k in zip(filters, counts, strict=True))
        print(f"{name:24}", *(f"{t:10.2f}" for t in times))
    print(f"\nThe first and last tenth of {steps:,} steps, with 10,000 particles")
    tenth = steps // 10
    for name in MODELS:
        step = by_hplp(name, 10_000)
        early = milliseconds(step, readings[:tenth]), megabytes()
        milliseconds(step, readings[tenth:-tenth])
        late = milliseconds(step, readings[-tenth:]), megabytes()
        print(f"{name:24}", *(f"{t:6.2f} ms {size:6.1f} MB" for t, size in (early, late)))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5000)
