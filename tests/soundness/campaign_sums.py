"""Sums, products, extremes and chains of several variables, with answers in closed form."""

import math
from collections import Counter
from fractions import Fraction
from functools import reduce

import numpy as np
from campaign_cases import Case, between, call, linear, lines, magnitude, mp, real, rounded, show
from campaign_laws import SYMMETRIC, Continuous, Count, beta_below, continuous, count, gamma_above


def _declared(laws):
    names = [f"x{i}" for i in range(len(laws))]
    return names, lines(f"{name} ~ {law}." for name, law in zip(names, laws, strict=True))


def _scales(rng, size):
    """Alike, unlike, or orders of magnitude apart."""
    unit, reach = rng.choice([1, 1, magnitude(rng, -6, 6)]), rng.choice([0, 0.5, 0.5, 3])
    return [unit * magnitude(rng, -reach, reach) for _ in range(size)]


def _uniforms(rng):
    """Inclusion and exclusion over the corners of the box; a triangle is two uniforms."""
    laws, widths = [], []
    for scale in _scales(rng, rng.randint(2, 6)):
        triangle = rng.random() < 0.25
        shapes = (Fraction(1, 2),) * triangle
        laws.append(Continuous("triangular" if triangle else "uniform", shapes, 0, scale))
        widths += [scale / 2] * 2 if triangle else [scale]
    corners = Counter({Fraction(0): 1})
    for width in widths:
        corners.subtract({corner + width: sign for corner, sign in corners.items()})
    volume = math.factorial(len(widths)) * math.prod(widths)

    def cdf(t):
        return sum(sign * max(t - c, 0) ** len(widths) for c, sign in corners.items()) / volume

    return laws, [1] * len(laws), lambda t: (cdf(t), 1 - cdf(t))


def _exponentials(rng):
    """Partial fractions of the transform; a Laplace variable is a difference of two."""
    laws, weights, means = [], [], []
    for scale in dict.fromkeys(_scales(rng, 4)[: rng.randint(1, 4)] + _scales(rng, 1)):
        two_sided, sign = rng.random() < 0.3, rng.choice([1, 1, -1])
        laws.append(Continuous("laplace" if two_sided else "exponential", scale=scale))
        weights.append(sign)
        means += [scale, -scale] if two_sided else [sign * scale]

    def both(t):
        with mp.workdps(150):
            tail = mp.fsum(
                real(math.prod(a / (a - b) for b in means if b != a)) * mp.exp(real(-t / a))
                for a in means
                if (a > 0) == (t >= 0)
            )
            return (1 - tail, tail) if t >= 0 else (tail, 1 - tail)

    return laws, weights, both


def _closed_under_sums(rng):
    size, kind = rng.randint(2, 6), rng.choice(["gamma"] * 3 + ["normal", "cauchy", "levy"])
    scales, weights = _scales(rng, size), [1] * size
    if kind == "gamma":  # Shapes below 1 have unbounded densities.
        shapes = [rng.choice([magnitude(rng, -1, 2), between(rng, 0.5, 3)]) for _ in scales]
        laws = [Continuous("gamma", (a,), scale=s) for a, s in zip(shapes, scales, strict=True)]
        weights = [scales[0] / scale for scale in scales]
        total = Continuous("gamma", (sum(shapes),), scale=scales[0])
    elif kind == "normal":
        laws = [Continuous("normal", (), between(rng, -2, 2) * s, s) for s in scales]
        sd = mp.sqrt(real(sum(s * s for s in scales)))
        mean = sum(law.loc for law in laws)
        return laws, weights, lambda t: tuple(mp.ncdf(s * real(t - mean) / sd) for s in (1, -1))
    elif kind == "cauchy":
        laws = [Continuous("student_t", (1,), scale=s) for s in scales]
        total = Continuous("student_t", (1,), scale=sum(scales))
    else:
        laws = [Continuous("inverse_gamma", (Fraction(1, 2),), scale=s * s) for s in scales]
        total = Continuous("inverse_gamma", (Fraction(1, 2),), scale=sum(scales) ** 2)
    return laws, weights, lambda t: (total.cdf(t), total.sf(t))


def _unlike_gammas(rng):
    """A gamma of a larger scale is one of the least scale with a negative binomial more shape."""
    unit, k, mixture = magnitude(rng, -3, 3), np.arange(1500), np.ones(1)
    shapes = [rng.choice([magnitude(rng, -0.7, 0), between(rng, 1, 3)]) for _ in range(4)]
    ratios = [1, *rng.sample([Fraction(3, 2), 2, 3, 4], rng.randint(2, 3))]
    laws = [Continuous("gamma", (a,), scale=unit * r) for a, r in zip(shapes, ratios, strict=False)]
    for a, ratio in zip(map(float, shapes[1:]), map(float, ratios[1:]), strict=False):
        steps = np.append(ratio**-a, (a + k[:-1]) / k[1:] * (1 - 1 / ratio))
        mixture = np.convolve(mixture, np.cumprod(steps))[: len(k)]
    shape = float(sum(shapes[: len(laws)]))
    log_gammas = np.array([math.lgamma(shape + n + 1) for n in k])

    def both(t):
        if (z := float(t / unit)) <= 0:
            return 0, 1
        terms = np.exp((shape + k) * math.log(z) - z - log_gammas)
        above = float(gamma_above(real(z), real(shape))) + np.append(0, np.cumsum(terms)[:-1])
        return mixture @ np.cumsum(terms[::-1])[::-1], mixture @ above

    return laws, [1] * len(laws), both


def _with_jumps(rng):
    """Adds a count to another sum, which makes a mixture of its shifted copies."""
    laws, weights, both = rng.choice([_uniforms, _exponentials, _closed_under_sums])(rng)
    n, p, step = rng.randint(1, 3), between(rng, 0.05, 0.95), laws[0].scale * between(rng, 0.5, 3)

    def mixture(t):
        parts = [
            (math.comb(n, k) * p**k * (1 - p) ** (n - k), both(t - k * step)) for k in range(n + 1)
        ]
        return tuple(sum(real(w) * real(tails[side]) for w, tails in parts) for side in (0, 1))

    return [*laws, Count("binomial", (n, p))], [*weights, step], mixture


def _tail_case(rng, text, total, limits, both, **options):
    """A tail, a band, or one tail given another."""
    a, b = sorted(limits)
    (under_a, over_a), (under_b, over_b) = (map(real, both(t)) for t in (a, b))
    band = under_b - under_a if under_a < 0.5 else over_a - over_b
    low, high = f"{total} < {show(a)}", f"{total} > {show(b)}"
    goal, given, part, whole = rng.choice(
        [
            *[(low, (), under_a, 1), (high, (), over_b, 1)] * 2,
            (f"\\+ {low}, \\+ {high}", (), band, 1),
            (high, (f"\\+ {low}",), over_b, over_a),
            (low, (f"\\+ {high}",), under_a, under_b),
        ]
    )
    return Case(text, goal, part / whole if whole else None, given, **options)


def sums(rng):
    kind = rng.choice([_uniforms, _exponentials, _closed_under_sums, _unlike_gammas, _with_jumps])
    laws, weights, both = kind(rng)
    names, text = _declared(laws)
    stretch = rng.choice([1, 1, 1, magnitude(rng, -2, 1)])
    limits = [
        rounded(stretch * sum(w * law.point(rng) for w, law in zip(weights, laws, strict=True)))
        for _ in range(2)
    ]
    error = 1e-11 if kind is _unlike_gammas else 0  # That oracle works in doubles.
    return _tail_case(rng, text, linear(weights, names), limits, both, error=error)


def identities(rng):
    """Nonlinear combinations whose law is known."""
    a, b, c = (between(rng, 0.3, 4) for _ in range(3))
    s, size = magnitude(rng, -2, 2), rng.randint(2, 4)
    normal, unit, names = (
        Continuous("normal"),
        Continuous("uniform"),
        [f"x{i}" for i in range(size)],
    )
    gammas = [Continuous("gamma", (shape,), scale=s) for shape in (a, b, c)]
    half = Fraction(1, 2)
    laws, text, law = rng.choice(
        [
            ([normal] * size, " + ".join(f"{x} ** 2" for x in names),
             Continuous("gamma", (Fraction(size, 2),), scale=2)),
            ([normal] * 2, "sqrt(x0 * x0 + x1 * x1)",
             Continuous("weibull", (2,), scale=mp.sqrt(2))),
            ([normal] * 2, "x0 / x1", Continuous("student_t", (1,))),
            ([normal] * 4, "x0 * x1 + x2 * x3", Continuous("laplace")),
            ([unit] * size, f"-log({' * '.join(names)})", Continuous("gamma", (size,))),
            ([unit] * size, f"-({' + '.join(f'log({x})' for x in names)})",
             Continuous("gamma", (size,))),
            ([unit] * 2, "sqrt(-2 * log(x0)) * cos(2 * pi * x1)", normal),
            ([unit] * 2, "x0 + x1 - floor(x0 + x1)", unit),
            (gammas[:2], "x0 / (x0 + x1)", Continuous("beta", (a, b))),
            (gammas, "(x0 + x1) / (x0 + x1 + x2)", Continuous("beta", (a + b, c))),
            ([Continuous("beta", (a, b)), Continuous("beta", (a + b, c))], "x0 * x1",
             Continuous("beta", (a, b + c))),
            ([Continuous("beta", (a, b)), Continuous("gamma", (a + b,), scale=s), gammas[2]],
             "x0 * x1 + x2", Continuous("gamma", (a + c,), scale=s)),
            ([Continuous("lognormal", (a, 3 * half)), Continuous("lognormal", (b, 2))], "x0 / x1",
             Continuous("lognormal", (a - b, 5 * half))),
            ([Continuous("gumbel", (), a, s), Continuous("gumbel", (), b, s)], "x0 - x1",
             Continuous("logistic", (), a - b, s)),
            ([normal, Continuous("gamma", (a,), scale=1 / a)], "x0 / sqrt(x1)",
             Continuous("student_t", (2 * a,))),
            ([normal, Continuous("exponential", scale=2)], "x0 * sqrt(x1)", Continuous("laplace")),
            ([Continuous("exponential")] * 5, "min(x0, x1) + min(x2, x3) + x4 / 2",
             Continuous("gamma", (3,), scale=half)),
            ([Continuous("exponential")] * 3, "max(x0, x1) - min(x0, x1) + x2",
             Continuous("gamma", (2,))),
            ([Continuous("laplace")] * size, " + ".join(f"abs({x})" for x in names),
             Continuous("gamma", (size,))),
            ([Continuous("weibull", (a,))] * size, " + ".join(f"{x} ** {show(a)}" for x in names),
             Continuous("gamma", (size,))),
        ]
    )  # fmt: skip
    limits = [rounded(law.point(rng, far=rng.random() < 0.15)) for _ in range(2)]

    def both(t):
        return law.cdf(real(t)), law.sf(real(t))

    return _tail_case(rng, _declared(laws)[1], f"({text})", limits, both)


def extremes(rng):
    """Maxima and minima of unlike laws, nested at random."""
    extreme = rng.random() < 0.3
    laws = [rng.choice([continuous] * 3 + [count])(rng, extreme) for _ in range(rng.randint(2, 5))]
    names, text = _declared(laws)
    ways = [rng.choice(["min", "max"]) for _ in laws[1:]]
    total = reduce(lambda a, b: call(b[0], a, b[1]), zip(ways, names[1:], strict=True), names[0])

    def both(t):
        under, over = laws[0].cdf(t), laws[0].sf(t)
        for way, law in zip(ways, laws[1:], strict=True):
            if way == "max":
                under, over = under * law.cdf(t), over + under * law.sf(t)
            else:
                under, over = under + over * law.cdf(t), over * law.sf(t)
        return under, over

    limits = [rng.choice(laws).point(rng) + Fraction(1, 10**7) for _ in range(2)]
    return _tail_case(rng, text, total, limits, both, error=1e-45)


def orders(rng):
    """Independent copies of any quantity without point masses come in every order alike."""
    laws = [continuous(rng, rng.random() < 0.15) for _ in range(2)]
    copy = rng.choice(
        ["x({0})"] * 4
        + ["x({0}) + y({0})", "x({0}) - 3 * y({0})", "max(x({0}), y({0}))", "abs(x({0}))"]
        + ["x({0}) * y({0})", "x({0}) + max(y({0}), 1)", "x({0}) + floor(y({0}))"]
    )
    size = rng.randint(2, 5 if copy == "x({0})" else 3)
    v = [copy.format(i) for i in range(size)]
    rising = [f"{v[i]} < {v[i + 1]}" for i in range(size - 1)]
    zigzag = [f"{v[i]} {'<>'[i % 2]} {v[i + 1]}" for i in range(size - 1)]
    top = [f"{v[0]} > {other}" for other in v[1:]]
    ways = math.factorial(size)
    goal, given, truth = rng.choice(
        [
            (rising, (), Fraction(1, ways)),
            (zigzag, (), Fraction([1, 1, 1, 2, 5, 16][size], ways)),
            (top, (), Fraction(1, size)),
            (rising[-1:], rising[:-1], Fraction(1, size)),
            (top[-1:], top[:-1], Fraction(size - 1, size)),
        ]
    )
    text = f"x(_) ~ {laws[0]}.\ny(_) ~ {laws[1]}."
    return Case(text, ", ".join(goal), truth, tuple(given))


def walks(rng):
    """Sparre Andersen: for symmetric steps, the chance of staying positive is the same."""
    size, kind = rng.randint(2, 6), rng.random()
    if kind < 0.5:
        law, step = continuous(rng, rng.random() < 0.2, [*SYMMETRIC, "uniform"]), "x(I)"
        law.loc = -law.scale / 2 if law.name == "uniform" else 0
    elif kind < 0.7:
        law, step = Continuous("beta", (magnitude(rng, -0.7, 1),) * 2), "x(I) - 0.5"
    else:
        law, step, size = continuous(rng), "x(I) - y(I)", min(size, 3)
    text = lines(
        f"x(_) ~ {law}.\ny(_) ~ {law}.\nup(0, 0).",
        f"up(I, S) :- I > 0, J is I - 1, up(J, R), S is R + {step}, S > 0.",
    )
    stays = Fraction(math.comb(2 * size, size), 4**size)
    if rng.random() < 0.3:
        given, truth = (f"up({size - 1}, _)",), Fraction(2 * size - 1, 2 * size)
        return Case(text, f"up({size}, _)", truth, given)
    return Case(text, f"up({size}, _)", stays)


def arrivals(rng):
    """Partial sums of exponentials are a Poisson process, so deadlines are counts."""
    size, rate = rng.randint(2, 5), magnitude(rng, -3, 3)
    deadlines = sorted(between(rng, 0.2, size + 1) / rate for _ in range(size))
    late = [rng.random() < 0.4 for _ in deadlines]
    sums = [" + ".join(f"x({i})" for i in range(k + 1)) for k in range(size)]
    counts, start = [mp.one] + [mp.zero] * size, 0  # The last stands for `size` or more.
    for k, deadline in enumerate(deadlines):
        mean, start = real(rate * (deadline - start)), deadline
        new = [
            mp.exp(-mean) * sum(counts[n - j] * mean**j / math.factorial(j) for j in range(n + 1))
            for n in range(size)
        ]
        rest = counts[size] + sum(
            counts[i] * (1 - gamma_above(mean, mp.mpf(size - i))) for i in range(size) if mean
        )
        counts = [mass * ((n <= k) == late[k]) for n, mass in enumerate([*new, rest])]
    goal = ", ".join(
        f"{total} {'<>'[after]} {show(deadline)}"
        for total, after, deadline in zip(sums, late, deadlines, strict=True)
    )
    return Case(f"x(_) ~ {call('exponential', rate)}.", goal, sum(counts))


def contests(rng):
    """One sum of gammas against another, also given their total, which says nothing of it."""
    sides = [[between(rng, 0.3, 4) for _ in range(rng.randint(1, 3))] for _ in range(2)]
    scale, ratio = magnitude(rng, -3, 3), magnitude(rng, -1.5, 1.5)
    names, text = _declared([Continuous("gamma", (a,), scale=scale) for a in sides[0] + sides[1]])
    left, right = " + ".join(names[: len(sides[0])]), " + ".join(names[len(sides[0]) :])
    total = show(scale * between(rng, 0.5, 9))
    given = rng.choice([(), (), *[(f"{left} + {right} {sign} {total}",) for sign in ("<", "=:=")]])
    truth = beta_below(real(ratio / (1 + ratio)), *(real(sum(side)) for side in sides))
    return Case(text, f"{left} < {show(ratio)} * ({right})", truth, given)


def parts(rng):
    """Many unlike parts under one load, where a race of exponentials gives the answer."""
    size, rate = rng.choice([3, 9, 12, 30]), magnitude(rng, -2, 2)
    rates = [magnitude(rng, -1, 1) for _ in range(size)]
    slopes = [rng.choice([1, 1, between(rng, 0.1, 3)]) for _ in range(size)]
    offsets = [rng.choice([0, between(rng, 0, 1) / size]) for _ in range(size)]
    flaws = [rng.choice([0, 0, 0, magnitude(rng, -6, -1)]) for _ in range(size)]
    clauses, shape = [], rng.choice([1, 1, 2, Fraction(1, 2)])
    for i, (own, slope, offset) in enumerate(zip(rates, slopes, offsets, strict=True)):
        law = rng.choice([call("exponential", own), call("gamma", 1, 1 / own)][: 1 + (size < 10)])
        clauses.append(f"x({i}) ~ {law}.")
        clauses.append(
            f"fails({i}) :- {show(slope)} * t ** {show(shape)} + {show(offset)} > x({i})."
        )
        clauses += [f"{show(flaws[i])}::fails({i})."] * bool(flaws[i])

    def survive(some):
        hazard = sum(rates[i] * slopes[i] for i in some)
        start = mp.exp(-real(sum(rates[i] * offsets[i] for i in some)))
        return start * real(math.prod(1 - flaws[i] for i in some) * rate / (rate + hazard))

    load = f"t ~ {call('weibull', shape, f'{show(rate)} ** {show(-1 / Fraction(shape))}')}."
    text, none, first = lines(load, clauses, "any :- fails(_)."), survive(range(size)), survive([0])
    goal, given, truth = rng.choice(
        [
            ("any", (), 1 - none),
            ("\\+ any", (), none),
            ("fails(0)", ("any",), (1 - first) / (1 - none)),
            ("any", ("\\+ fails(0)",), 1 - none / first),
        ]
    )
    return Case(text, goal, truth, given)
