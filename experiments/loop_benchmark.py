"""Times `sample` on endless recursions, beside the same loops written by hand in NumPy.

The programs restate benchmarks of GuBPI (Beutner, Ong and Zaiser, PLDI 2022).
Usage: python experiments/loop_benchmark.py [SAMPLES]
"""

import sys
import time

import numpy as np

import hplp

STEP = "step(_) ~ uniform(0, 1).\n"
GROWING = """0.5::stops(_).
walk(I, 0) :- stops(I).
walk(I, T) :- \\+ stops(I), J is I + 1, walk(J, U), T is U + I * step(I).
reading ~ normal(T, 1) :- walk(1, T).
evidence(reading ~= 3).
goal :- walk(1, T), T > 0.7, T < 0.8."""
BIASED = """p ~ uniform(0, 1).
0.5::stops(_).
P::right(_) :- P is p.
walk(I, 0) :- stops(I).
walk(I, T) :- \\+ stops(I), J is I + 1, walk(J, U),
    (right(I) -> T is U + step(I) ; T is U - step(I)).
reading ~ normal(T, 1) :- walk(0, T).
evidence(reading ~= 1).
goal :- p > 0.5, p < 0.6."""
BOX = """walk(_, X, 0) :- abs(X) >= 0.8.
walk(I, X, T) :- abs(X) < 0.8, J is I + 1,
    (step(I) =< 0.5 -> Y is X - step(I) ; Y is X + step(I)), walk(J, Y, U), T is U + step(I).
goal :- walk(0, 0, T), T > 1.5, T < 1.6."""
PEDESTRIAN = """start ~ uniform(0, 3).
0.5::left(_).
walk(_, X, 0) :- X =< 0.
walk(I, X, D) :- X > 0, J is I + 1, (left(I) -> Y is X - step(I) ; Y is X + step(I)),
    walk(J, Y, E), D is E + step(I).
reading ~ normal(D, 0.1) :- S is start, walk(0, S, D).
evidence(reading ~= 1.1).
goal :- start > 0.5, start < 0.6."""


def share(holds, weights):
    return weights[holds].sum() / weights.sum()


def growing(rng, n):
    total, live, level = np.zeros(n), np.arange(n), 0
    while len(live := live[rng.random(len(live)) < 0.5]):
        level += 1
        total[live] += level * rng.random(len(live))
    return share((total > 0.7) & (total < 0.8), np.exp(-0.5 * (total - 3) ** 2))


def biased(rng, n):
    p, total, live = rng.random(n), np.zeros(n), np.arange(n)
    while len(live := live[rng.random(len(live)) < 0.5]):
        step = rng.random(len(live))
        total[live] += np.where(rng.random(len(live)) < p[live], step, -step)
    return share((p > 0.5) & (p < 0.6), np.exp(-0.5 * (total - 1) ** 2))


def box(rng, n):
    total, live, x = np.zeros(n), np.arange(n), np.zeros(n)
    while len(live):
        step = rng.random(len(live))
        total[live] += step
        x += np.where(step <= 0.5, -step, step)
        inside = np.abs(x) < 0.8
        live, x = live[inside], x[inside]
    return np.mean((total > 1.5) & (total < 1.6))


def pedestrian(rng, n):
    """Like hplp, it drops a walk once its weight is 0 in floating point."""
    start = 3 * rng.random(n)
    total, live, x = np.zeros(n), np.arange(n), start.copy()
    while len(live):
        step = rng.random(len(live))
        total[live] += step
        x += np.where(rng.random(len(live)) < 0.5, -step, step)
        going = (x > 0) & (total[live] < 5)
        live, x = live[going], x[going]
    return share((start > 0.5) & (start < 0.6), np.exp(-50 * (total - 1.1) ** 2))


def timed(function, *args, **options):
    """The result, and the least CPU time of three runs."""
    times = []
    for _ in range(3):
        start = time.process_time()
        result = function(*args, **options)
        times.append(time.process_time() - start)
    return result, min(times)


def main(n):
    hplp.parse(STEP).sample("step(0) > 0.5", n=100)  # Imports are not timed.
    print(f"{'program':12} {'hplp':>8} {'seconds':>8} {'NumPy':>8} {'seconds':>8} {'ratio':>6}")
    for text, by_hand in (GROWING, growing), (BIASED, biased), (BOX, box), (PEDESTRIAN, pedestrian):
        ours, own = timed(hplp.parse(STEP + text).sample, "goal", n=n, seed=1, timeout=None)
        theirs, other = timed(by_hand, np.random.default_rng(1), n)
        figures = f"{ours.estimate:8.4f} {own:8.2f} {theirs:8.4f} {other:8.2f} {own / other:6.1f}"
        print(f"{by_hand.__name__:12} {figures}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2_000_000)
