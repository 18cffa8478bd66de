"""Ten models that mix the planner's shapes, each as a program and as a direct simulation.

Each takes a size n and returns its text, whose query is `q`, and a function that simulates it.
"""

from collections.abc import Callable

import numpy as np

Simulation = Callable[[np.random.Generator, int], np.ndarray]  # NaN where the evidence fails.
Model = tuple[str, Simulation]

TOTAL = """
total(0, 0).
total(N, T) :- N > 0, M is N - 1, total(M, S), part(N, P), T is S + P.
"""


def standby(n: int) -> Model:
    """Reliability: cold spares with unlike Weibull lives must outlast an uncertain mission."""
    text = f"""life(I) ~ weibull(1.5 + (I mod 4) / 2, 10 + I mod 7).
        mission ~ gamma(400, {10.6 * n / 400}).
        part(I, L) :- L is life(I).
        q :- total({n}, T), T < mission. {TOTAL}"""

    def simulate(rng: np.random.Generator, size: int) -> np.ndarray:
        lives = sum((10 + i % 7) * rng.weibull(1.5 + i % 4 / 2, size) for i in range(1, n + 1))
        return lives < rng.gamma(400, 10.6 * n / 400, size)

    return text, simulate


def fleet(n: int) -> Model:
    """Reliability: two of n sites fail, each with two pumps, under local and shared stress."""
    text = f"""weather ~ gumbel(0, 2).
        stress(S) ~ normal(weather + 20 + S mod 3, 3).
        strength(_, _) ~ weibull(9, {34 + 2 * np.log(n):.1f}).
        0.002::flooded(_).
        down(S) :- flooded(S) ; stress(S) > strength(S, 1), stress(S) > strength(S, 2).
        many(0, _).
        many(K, S) :- K > 0, S > 0, R is S - 1, (many(K, R) ; down(S), J is K - 1, many(J, R)).
        q :- many(2, {n})."""

    def simulate(rng: np.random.Generator, size: int) -> np.ndarray:
        weather, scale, down = rng.gumbel(0, 2, size), round(34 + 2 * np.log(n), 1), 0
        for site in range(1, n + 1):
            strongest = scale * rng.weibull(9, (2, size)).max(axis=0)
            stressed = rng.normal(weather + 20 + site % 3, 3) > strongest
            down = down + (stressed | (rng.random(size) < 0.002))
        return down >= 2

    return text, simulate


def wear(n: int) -> Model:
    """Reliability: gamma wear fails at a limit, given that it passed a halfway inspection."""
    text = f"""step(_) ~ gamma(2, 0.5).
        part(I, S) :- S is step(I).
        gauge ~ normal(0, 0.5).
        evidence(passed).
        passed :- total({n // 2}, T), T + gauge < {n // 2}.
        q :- total({n}, T), T > {n + n**0.5 / 2:.1f}. {TOTAL}"""

    def simulate(rng: np.random.Generator, size: int) -> np.ndarray:
        half = rng.gamma(2 * (n // 2), 0.5, size)
        worn = half + rng.gamma(2 * (n - n // 2), 0.5, size) > round(n + n**0.5 / 2, 1)
        return np.where(half + rng.normal(0, 0.5, size) < n // 2, worn, np.nan)

    return text, simulate


def stages(n: int) -> Model:
    """Scheduling: each stage waits for a two-step task and a delivery, and may need rework."""
    text = f"""design(_) ~ triangular(1, 2, 5). make(I) ~ lognormal(1 + (I mod 3) / 10, 0.3).
        delivery(_) ~ gamma(5, 1). fix(_) ~ exponential(0.5). 0.2::rework(_).
        extra(I) ~ val(fix(I)) :- rework(I).
        extra(I) ~ val(0) :- \\+ rework(I).
        part(I, T) :- T is max(design(I) + make(I), delivery(I)) + extra(I).
        q :- total({n}, T), T > {7.1 * n + 2 * n**0.5:.1f}. {TOTAL}"""

    def simulate(rng: np.random.Generator, size: int) -> np.ndarray:
        total = 0.0
        for i in range(1, n + 1):
            own = rng.triangular(1, 2, 5, size) + rng.lognormal(1 + i % 3 / 10, 0.3, size)
            extra = rng.exponential(2, size) * (rng.random(size) < 0.2)
            total = total + np.maximum(own, rng.gamma(5, 1, size)) + extra
        return total > round(7.1 * n + 2 * n**0.5, 1)

    return text, simulate


def clinic(n: int) -> Model:
    """Scheduling: Lindley's recursion for the wait of the last of n booked patients."""
    text = f"""visit(_) ~ gamma(4, 2.25).
        wait(0, 0).
        wait(I, W) :- I > 0, J is I - 1, wait(J, V), W is max(0, V + visit(I) - 10).
        q :- wait({n}, W), W > 15."""

    def simulate(rng: np.random.Generator, size: int) -> np.ndarray:
        wait = np.zeros(size)
        for _ in range(n):
            wait = np.maximum(0, wait + rng.gamma(4, 2.25, size) - 10)
        return wait > 15

    return text, simulate


def milestones(n: int) -> Model:
    """Scheduling: a project misses one of its milestones, one after every second task."""
    text = f"""task(I) ~ lognormal(1.5, 0.2 + (I mod 2) / 5).
        part(I, T) :- T is task(I).
        q :- between(1, {n // 2}, K), I is 2 * K, total(I, T), T > 5 * I + 4. {TOTAL}"""

    def simulate(rng: np.random.Generator, size: int) -> np.ndarray:
        total, late = np.zeros(size), np.zeros(size, bool)
        for i in range(1, n + 1):
            total += rng.lognormal(1.5, 0.2 + i % 2 / 5, size)
            late |= (total > 5 * i + 4) & (i % 2 == 0)
        return late

    return text, simulate


def housing(n: int) -> Model:
    """Tolerances: spacers from one batch must leave a gap within limits in their housing."""
    text = f"""batch ~ normal(0, 0.002).
        spacer(I) ~ uniform(4.98, 5.02) :- I mod 2 =:= 0.
        spacer(I) ~ triangular(4.97, 5, 5.03) :- I mod 2 =:= 1.
        case ~ normal({5 * n + 0.02 * n**0.5:.3f}, 0.01).
        part(I, P) :- P is spacer(I) + batch.
        q :- total({n}, T), Gap is case - T, (Gap < 0 ; Gap > {0.05 * n**0.5:.3f}). {TOTAL}"""

    def simulate(rng: np.random.Generator, size: int) -> np.ndarray:
        gap = rng.normal(round(5 * n + 0.02 * n**0.5, 3), 0.01, size)
        gap -= n * rng.normal(0, 0.002, size)
        for i in range(1, n + 1):
            gap -= rng.triangular(4.97, 5, 5.03, size) if i % 2 else rng.uniform(4.98, 5.02, size)
        return (gap < 0) | (gap > round(0.05 * n**0.5, 3))

    return text, simulate


def bolt_holes(n: int) -> Model:
    """Tolerances: every hole's radial error must be within the clearance of one bolt size."""
    text = f"""dx(_) ~ normal(0, 0.03). dy(_) ~ laplace(0, 0.02).
        clearance ~ uniform(0.11, 0.15).
        q :- between(1, {n}, I), sqrt(dx(I) ** 2 + dy(I) ** 2) > clearance + 0.0001 * I."""

    def simulate(rng: np.random.Generator, size: int) -> np.ndarray:
        clearance, jams = rng.uniform(0.11, 0.15, size), np.zeros(size, bool)
        for i in range(1, n + 1):
            error = np.hypot(rng.normal(0, 0.03, size), rng.laplace(0, 0.02, size))
            jams |= error > clearance + 0.0001 * i
        return jams

    return text, simulate


def ladder(n: int) -> Model:
    """Ranking: each player met the next; is the first better than the second?"""
    text = f"""skill(I) ~ normal(-2 * I, 1).
        form(P, _) ~ normal(skill(P), 1).
        lost :- between(1, {n - 1}, I), J is I + 1, form(I, I) < form(J, I).
        evidence(lost, false).
        q :- skill(1) > skill(2) + 1."""

    def simulate(rng: np.random.Generator, size: int) -> np.ndarray:
        # The far end of the ladder has no bearing on the top, within the simulation's error.
        skill = rng.normal(-2 * np.arange(1, min(n, 12) + 1)[:, None], 1, (min(n, 12), size))
        won = (rng.normal(skill[:-1], 1) > rng.normal(skill[1:], 1)).all(axis=0)
        return np.where(won, skill[0] > skill[1] + 1, np.nan)

    return text, simulate


def podium(n: int) -> Model:
    """Ranking: the favourite finishes in the first three of a race on a wet or dry track."""
    text = f"""0.3::wet.
        time(I) ~ gumbel(100 + I / 2, 2) :- \\+ wet.
        time(I) ~ gumbel(103 + I / 4, 3) :- wet.
        ahead(0, _).
        ahead(K, I) :- K > 0, I > 0, J is I - 1,
            (ahead(K, J) ; time(I) < time(0), L is K - 1, ahead(L, J)).
        q :- \\+ ahead(3, {n})."""

    def simulate(rng: np.random.Generator, size: int) -> np.ndarray:
        wet = rng.random(size) < 0.3

        def time(i: int) -> np.ndarray:
            return rng.gumbel(np.where(wet, 103 + i / 4, 100 + i / 2), np.where(wet, 3, 2))

        own = time(0)
        return sum(time(i) < own for i in range(1, n + 1)) < 3

    return text, simulate


MODELS = [standby, fleet, wear, stages, clinic, milestones, housing, bolt_holes, ladder, podium]
