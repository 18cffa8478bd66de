"""A hidden variable that weights the worlds and also moves or stretches a hard event."""

import math
from fractions import Fraction

from campaign_cases import Case, between, call, lines, magnitude, mp, real, show
from campaign_laws import Continuous
from mpmath.calculus.quadrature import GaussLegendre

NODES = GaussLegendre(mp).calc_nodes(5, 80)  # 48 points, for analytic integrands on [-1, 1].


def _hidden(rng, continuous=False):
    """Clauses for h, from 0 up, and its values with their masses."""
    p, q, size = between(rng, 0.1, 0.9), between(rng, 0.1, 0.9), rng.randint(1, 4)
    kinds = [
        (f"h ~ {call('binomial', size, p)}.",
         [(k, math.comb(size, k) * p**k * (1 - p) ** (size - k)) for k in range(size + 1)]),
        (f"h ~ {call('poisson', p)}.", [(k, p**k / math.factorial(k)) for k in range(26)]),
        (f"h ~ uniform_int(0, {size}).", [(k, 1) for k in range(size + 1)]),
        (f"h ~ {{{show(p)}: 0.5, {show(1 - p)}: 2}}.", [(Fraction(1, 2), p), (2, 1 - p)]),
        (f"{show(p)}::a. {show(q)}::b. h ~ val(0) :- a. h ~ val(1) :- b. h ~ val(3).",
         [(0, p), (1, (1 - p) * q), (3, (1 - p) * (1 - q))]),
    ]  # fmt: skip
    if continuous:
        kinds += [("h ~ beta(2, 1).", [((x + 1) / 2, w * (x + 1)) for x, w in NODES])] * 3
    text, masses = rng.choice(kinds)
    return text, [(real(h), real(mass)) for h, mass in masses]


def _weight(rng):
    """Clauses, evidence, and the weight that they give each value of h. It may well exceed 1."""
    a, sd, y = between(rng, -1, 1), magnitude(rng, -1.2, 0), between(rng, 0, 0.3)
    ra, rs, ry = map(real, (a, sd, y))
    return rng.choice(
        [
            (f"factor(true, {show(a)} * min(h, 5)).", (), lambda h: mp.exp(ra * min(h, 5))),
            (f"factor(true, {show(a)} - h / 4).", (), lambda h: mp.exp(-h / 4)),
            (f"factor(h > 1, {show(a)} + 1 / h).", (),
             lambda h: mp.exp(ra + 1 / h) if h > 1 else 1),
            (f"o ~ normal(h / 10, {show(sd)}).", (f"o ~= {show(y)}",),
             lambda h: mp.npdf(ry, h / 10, rs)),
            ("o ~ exponential(h + 1).", (f"o ~= {show(y + sd)}",),
             lambda h: (h + 1) * mp.exp(-(h + 1) * (ry + rs))),
            ("o ~ poisson(h + 0.5).", ("o ~= 2",), lambda h: (h + 0.5) ** 2 * mp.exp(-h)),
            ("factor(true, 2 * log(h)).", (), lambda h: h * h),
            ("", (), lambda h: 1),
        ]
    )  # fmt: skip


def _laplace_pair_below(t):
    tail = (2 + abs(t)) * mp.exp(-abs(t)) / 4
    return 1 - tail if t > 0 else tail


def weighted(rng):
    (hidden, masses), (weigh, given, weight) = _hidden(rng), _weight(rng)
    law, total, below = rng.choice(
        [
            ("laplace(0, {})", "x(1) + x(2)", _laplace_pair_below),
            ("laplace(0, {})", "x(1)", Continuous("laplace").cdf),
            ("gumbel(0, {})", "x(1) - x(2)", Continuous("logistic").cdf),
            ("weibull(1, {})", "x(1) + x(2) + x(3)", Continuous("gamma", (3,)).cdf),
            ("normal(0, {})", "abs(x(1) + x(2))", lambda t: max(mp.erf(t / 2), 0)),
        ]
    )
    t = between(rng, 0.2, 5)
    scale, shift, standard = rng.choice(
        [
            ("1", "h * h", lambda h: real(t) + h * h),
            ("1", "h", lambda h: real(t) + h),
            ("1", "0 - sqrt(h)", lambda h: real(t) - mp.sqrt(h)),
            ("h + 1", "0", lambda h: real(t) / (h + 1)),
        ]
    )
    event = f"{total} < {show(t)} + {shift}"
    rows = [(h, mass * weight(h), below(standard(h))) for h, mass in masses]
    holds = sum(mass * chance for _, mass, chance in rows)
    text = lines(hidden, weigh, f"x(_) ~ {law.format(scale)}.")
    if rng.random() < 0.6 or not holds:
        return Case(text, event, holds / sum(mass for _, mass, _ in rows), given, error=1e-20)
    mean = rng.random() < 0.3
    truth = sum(mass * chance * (h if mean else h < 1) for h, mass, chance in rows) / holds
    return Case(text, "h" if mean else "h < 1", truth, (*given, event), error=1e-18, mean=mean)


def regression(rng):
    """Readings of a normal variable, whose slopes and variances depend on the hidden one."""
    hidden, masses = _hidden(rng, continuous=True)
    forms = [("1", lambda h: 1), ("0.25", lambda h: 0.25), ("(h + 1)", lambda h: h + 1),
             ("(1 / (h + 2))", lambda h: 1 / (h + 2))]  # fmt: skip
    (spread, prior), centre = rng.choice(forms), between(rng, -1, 1)
    clauses, given = [hidden, f"z ~ gaussian({show(centre)}, {spread})."], []
    rows = [(h, mass, real(centre), real(prior(h))) for h, mass in masses]
    for i in range(rng.randint(1, 3)):
        (slope, a), (noise, v), (offset, b) = (rng.choice(forms) for _ in range(3))
        clauses.append(f"y{i}(_) ~ gaussian({slope} * z + {offset}, {noise}).")
        for copy in range(rng.choice([1, 1, 2])):
            y = between(rng, -1, 3)
            given.append(f"y{i}({copy}) ~= {show(y)}")
            for index, (h, mass, mean, variance) in enumerate(rows):
                total, miss = a(h) ** 2 * variance + v(h), real(y) - a(h) * mean - b(h)
                mass *= mp.exp(-miss * miss / (2 * total)) / mp.sqrt(total)
                gain = a(h) * variance / total
                rows[index] = h, mass, mean + gain * miss, variance * (1 - gain * a(h))
    t = between(rng, -1, 1)
    goal, value = rng.choice(
        [
            (f"z > {show(t)}", lambda h, m, v: mp.ncdf((m - real(t)) / mp.sqrt(v))),
            ("z > h", lambda h, m, v: mp.ncdf((m - h) / mp.sqrt(v))),
            ("z", lambda h, m, v: m),
            ("h", lambda h, m, v: h),
        ]
    )
    truth = sum(mass * value(h, m, v) for h, mass, m, v in rows) / sum(row[1] for row in rows)
    return Case(lines(clauses), goal, truth, tuple(given), error=1e-15, mean=len(goal) == 1)


def guarded(rng):
    """The parameter is valid only where the clause applies. Each law has its P(x > 0) there."""
    lo, hi, n = between(rng, 0.05, 2), between(rng, 1, 2), rng.randint(1, 5)
    law, positive = rng.choice(
        [
            ("poisson(s)", mp.exp(-1)),
            (f"binomial({n}, s)", Fraction(n, n + 1)),
            (f"binomial(floor({n} * s), 0.5)", 1 - (2 - Fraction(2, 2**n)) / n),
            ("geometric(s)", Fraction(1, 2)),
            (f"negative_binomial({n}, s)", Fraction(n, n + 1)),
            ("negative_binomial(s, 0.5)", 1 - 1 / mp.log(4)),
            (f"uniform_int(0, floor({n} * s))", 1 - mp.harmonic(n) / n),
            ("triangular(-s, 0, 3 * s)", Fraction(3, 4)),
            ("triangular(-1, s, 1)", 1 - mp.log(2) / 2),
            (f"uniform(-s, {n} * s)", Fraction(n, n + 1)),
            ("student_t(s, 0, s)", Fraction(1, 2)),
            ("{s: 1, 1 - s: 0}", Fraction(1, 2)),
        ]
    )
    text = lines(
        f"s ~ {call('uniform', -lo, hi)}.\ne ~ uniform(1, 2).", f"x ~ {law} :- s > 0, s < 1."
    )
    event, applies = rng.choice(["x > 0", "x * e + x > 0", "x * e * e - x / 2 > 0"]), 1 / (lo + hi)
    holds = real(applies) * real(positive)
    goal, given, truth = rng.choice(
        [
            (event, (), holds),
            (f"\\+ {event}", (), 1 - holds),
            ("s < 0", (f"\\+ {event}",), real(lo * applies) / (1 - holds)),
        ]
    )
    return Case(text, goal, truth, given)
