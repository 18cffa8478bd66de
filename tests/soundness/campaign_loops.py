"""Recursions that return numbers, and votes, each in many spellings."""

import math
from fractions import Fraction
from itertools import product

import numpy as np
from campaign_cases import Case, between, lines, mp, real, show

# Each adds up x(0), x(1), ... until stop(I) holds. DRAW is x(I)'s law.
SUMS = [
    "s(I, 0) :- stop(I).\ns(I, T) :- \\+ stop(I), J is I + 1, s(J, U), T is U + SIGN * x(I).",
    "s(I, T) :- (stop(I) -> T = 0 ; J is I + 1, s(J, U), T is SIGN * x(I) + U).",
    "s(I, T) :- a(I, 0, T).\na(I, A, A) :- stop(I).\n"
    "a(I, A, T) :- \\+ stop(I), J is I + 1, B is A + SIGN * x(I), a(J, B, T).",
    "s(I, T) :- a(I, 0, T).\na(I, A, A) :- stop(I).\n"
    "a(I, A, T) :- \\+ stop(I), side(I), J is I + 1, B is A + SIGN * x(I), a(J, B, T).\n"
    "a(I, A, T) :- \\+ stop(I), \\+ side(I), J is I + 1, B is A + SIGN * y(I), a(J, B, T).",
    "s(I, 0) :- stop(I).\ns(I, T) :- \\+ stop(I), more(I, T).\n"
    "more(I, T) :- J is I - 1, s(J, U), T is U + SIGN * x(I).",
    "s(_, T) :- f(T).\nf(T) :- sample(uniform(0, 1), V),\n"
    "  (V < STOP -> T = 0 ; sample(DRAW, X), f(U), T is U + SIGN * X).",
    "s(I, T) :- m(I, odd, _, T).\nm(I, P, P, 0) :- stop(I).\nother(odd, even). other(even, odd).\n"
    "m(I, P, E, T) :- \\+ stop(I), J is I + 1, other(P, Q), m(J, Q, E, U), T is U + SIGN * x(I).",
]


def loops(rng):
    """A geometric number of exponentials adds up to an exponential, unless there are none."""
    p, rate, t = between(rng, 0.5, 0.9), between(rng, 0.5, 2), between(rng, 0.1, 3)
    sign, sd, draw = rng.choice([1, -1]), between(rng, 0.3, 1), f"exponential({show(rate)})"
    loop = rng.choice(SUMS).replace("SIGN", show(sign))
    text = lines(
        f"{show(p)}::stop(_).\n0.3::side(_).\nx(_) ~ {draw}.\ny(_) ~ {draw}.",
        loop.replace("STOP", show(p)).replace("DRAW", draw),
        f"total ~ val(V) :- s(0, T), V is {show(sign)} * T.",
        f"seen ~ normal(total, {show(sd)}).",
    )
    decay, some = real(p * rate), real(1 - p)

    def above(x):
        return some * mp.exp(-decay * real(x))

    def likely(lo):
        """The density of seen = t, with the total above lo."""
        centre, spread = real(t) - decay * real(sd) ** 2, real(sd)
        tilt = mp.exp(-decay * real(t) + (decay * spread) ** 2 / 2)
        return some * decay * tilt * mp.ncdf((centre - real(lo)) / spread)

    evidence = real(p) * mp.npdf(real(t), 0, real(sd)) + likely(0)
    goal, given, truth, mean = rng.choice(
        [
            (f"total > {show(t)}", (), above(t), False),
            (f"\\+ total > {show(t)}", (), 1 - above(t), False),
            (f"s(0, T), abs(T) < {show(t)}", (), 1 - above(t), False),
            (f"exp(total) > 1, total < {show(t)}", (), some - above(t), False),
            (f"total > {show(t + 1)}", (f"total > {show(t)}",), mp.exp(-decay), False),
            ("total > 0.5", (f"seen ~= {show(t)}",), likely(Fraction(1, 2)) / evidence, False),
            ("total", (), some / decay, True),
            ("total * total", (), 2 * some / decay**2, True),
            ("total", (f"total > {show(t)}",), real(t) + 1 / decay, True),
        ]
    )
    return Case(text, goal, truth, given, mean=mean)


def paths(rng):
    """Loops whose steps decide when they end, or which way they go."""
    p, t, q = between(rng, 0.5, 0.9), between(rng, 0.2, 1), between(rng, 0.1, 0.9)
    text = lines(
        f"{show(p)}::stop(_).\n{show(q)}::up(_).\nu(_) ~ uniform(0, 1).\nz(_) ~ normal(1, 1).",
        "n(I, I) :- stop(I).\nn(I, N) :- \\+ stop(I), J is I + 1, n(J, N).",
        "fill(_, X, X) :- X > 1.",
        "fill(I, X, S) :- X =< 1, J is I + 1, Y is X + u(I), fill(J, Y, S).",
        "big(I, T) :- u(I) < 0.5, T is u(I).",
        "big(I, T) :- u(I) >= 0.5, J is I + 1, big(J, U), T is U + u(I).",
        "w(I, X, X) :- stop(I).",
        "w(I, X, E) :- \\+ stop(I), J is I + 1,",
        "  (up(I) -> Y is X + z(I) ; Y is X - z(I)), w(J, Y, E).",
        "count ~ val(N) :- n(0, N).",
    )

    def walk():
        for n in range(1, 70):
            for k in range(n + 1):
                chance = p * (1 - p) ** n * math.comb(n, k) * q**k * (1 - q) ** (n - k)
                yield float(chance) * math.erfc((t - (2 * k - n)) / math.sqrt(2 * n)) / 2

    overshoot = mp.e * real(t) - mp.expm1(real(t))  # Its density is e - exp(t).
    small = t / 2 + Fraction(1, 2)  # One step below a half, after at most one above it.
    goal, given, truth, mean = rng.choice(
        [
            ("count", (), lambda: (1 - p) / p, True),
            ("count", ("count > 3",), lambda: 4 + (1 - p) / p, True),
            ("count", ("\\+ stop(6)",), lambda: (1 - p) / p + (1 - p) ** 6, True),
            (f"fill(0, 0, S), S < 1 + {show(t)}", (), lambda: overshoot, False),
            (f"big(0, T), T < {show(small)}", (), lambda: Fraction(1, 2) + t * t / 8, False),
            (f"w(0, 0, E), E > {show(t)}", (), lambda: math.fsum(walk()), False),
        ]
    )  # fmt: skip
    return Case(text, goal, truth(), given, error=1e-14, mean=mean)


def votes(rng):
    """Given a uniform load, each part fails with a chance that is linear in it."""
    n, cause = rng.choice([3, 6, 11, 14]), between(rng, 0.1, 0.5)
    slopes = [between(rng, 0.05, 0.9) for _ in range(n)]
    sizes, k = [rng.randint(1, 3) for _ in range(n)], rng.randint(0, n)
    loaded = [rng.random() < 0.5 or i < n // 2 for i in range(n)] if rng.random() < 0.7 else [0] * n
    chained = n < 12 and rng.random() < 0.3  # Each part also takes the next one down.
    text = lines(
        f"load ~ uniform(0, 1).\nu(_) ~ uniform(0, 1).\n{show(cause)}::flood.",
        (
            f"own({i}) :- u({i}) < {show(a)} * load." if loaded[i] else f"{show(a)}::own({i})."
            for i, a in enumerate(slopes)
        ),
        (f"size({i}, {size})." for i, size in enumerate(sizes)),
        "down(I) :- size(I, _), own(I).\ndown(I) :- size(I, _), I mod 2 =:= 0, flood.",
        "down(I) :- size(I, _), I > 0, J is I - 1, own(J)." if chained else "",
        f"parts([{', '.join(f'down({i})' for i in range(n))}]).",
    )
    goal, weights, holds = rng.choice(
        [
            (f"parts(L), atleast({k}, L)", [1] * n, lambda x: x >= k),
            (f"aggregate_all(count, down(_), N), N < {k}", [1] * n, lambda x: x < k),
            (f"aggregate_all(count, down(_), {k})", [1] * n, lambda x: x == k),
            ("aggregate_all(count, down(_), N), N mod 2 =:= 1", [1] * n, lambda x: x % 2),
            (f"all(I, down(I), L), length(L, N), N > {k}", [1] * n, lambda x: x > k),
            (f"aggregate_all(sum(S), (size(I, S), down(I)), N), N > {k}", sizes, lambda x: x > k),
            (
                "aggregate_all(max(S), (size(I, S), down(I)), N), N > 2",
                [int(size > 2) for size in sizes],
                bool,
            ),
        ]
    )
    seen = rng.choice([None, None, 0, n - 1])
    part = whole = 0
    for flood in (True, False):
        # By the total and the last part's own failure: a polynomial in the load.
        states = {(0, False): np.array([cause if flood else 1 - cause] + [0] * n, object)}
        for i in range(n):
            after = {}
            for ((total, last), chance), own in product(states.items(), (True, False)):
                fails = slopes[i] * (np.roll(chance, 1) if loaded[i] else chance)
                down = own or (flood and i % 2 == 0) or (chained and last)
                if down or i != seen:
                    state = total + weights[i] * down, own
                    after[state] = after.get(state, 0) + (fails if own else chance - fails)
            states = after
        for (total, _), chance in states.items():
            mass = sum(Fraction(c) / (power + 1) for power, c in enumerate(chance))
            part, whole = part + mass * bool(holds(total)), whole + mass
    given = () if seen is None else (f"down({seen})",)
    return Case(lines(text, f"goal :- {goal}."), "goal", part / whole, given)
