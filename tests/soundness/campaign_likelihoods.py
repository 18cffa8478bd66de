"""Data of every kind on one unknown, observed equations, change points and hierarchies.

The oracles are SciPy's densities and tails, summed by Gauss-Legendre rules.
"""

from fractions import Fraction

import numpy as np
from campaign_cases import Case, between, lines, rounded, show
from scipy import special, stats

ERROR = 1e-7
NODES, WEIGHTS = special.roots_legendre(24)

# Each lies within (0, 1), so that it can be any parameter. The last items are its ends.
PRIORS = [
    ("uniform(0, 1)", stats.uniform(), 0, 1),
    ("uniform(0.2, 0.9)", stats.uniform(0.2, 0.7), 0.2, 0.9),
    ("beta(3, 2)", stats.beta(3, 2), 0, 1),
]
POSITIVE_PRIORS = [
    ("exponential(2)", stats.expon(0, 0.5), 0, 30),
    ("gamma(3, 0.25)", stats.gamma(3, 0, 0.25), 0, 20),
    ("inverse_gamma(9, 5)", stats.invgamma(9, 0, 5), 0, 60),
    ("lognormal(-0.5, 0.4)", stats.lognorm(0.4, 0, np.exp(-0.5)), 0, 20),
]
# Laws of a value, given the unknown t and a covariate c.
LAWS = {
    "normal(t * C, 0.5)": lambda t, c: stats.norm(t * c, 0.5),
    "normal(C, t)": lambda t, c: stats.norm(c, t),
    "gaussian(C, 1 / t)": lambda t, c: stats.norm(c, t**-0.5),
    "normal(exp(-t * C), t / 2)": lambda t, c: stats.norm(np.exp(-t * c), t / 2),
    "lognormal(t * C, 0.7)": lambda t, c: stats.lognorm(0.7, 0, np.exp(t * c)),
    "lognormal(C, t)": lambda t, c: stats.lognorm(t, 0, np.exp(c)),
    "exponential(t * C)": lambda t, c: stats.expon(0, 1 / (t * c)),
    "exponential(C / t)": lambda t, c: stats.expon(0, t / c),
    "weibull(1.5, t * C)": lambda t, c: stats.weibull_min(1.5, 0, t * c),
    "weibull(2, t)": lambda t, c: stats.weibull_min(2, 0, t),
    "weibull(1 + t, C)": lambda t, c: stats.weibull_min(1 + t, 0, c),
    "gamma(2.5, C / t)": lambda t, c: stats.gamma(2.5, 0, c / t),
    "gamma(1 + t, C)": lambda t, c: stats.gamma(1 + t, 0, c),
    "inverse_gamma(3, t * C)": lambda t, c: stats.invgamma(3, 0, t * c),
    "gumbel(t, C)": lambda t, c: stats.gumbel_r(t, c),
    "gumbel(C, t)": lambda t, c: stats.gumbel_r(c, t),
    "logistic(t * C, 0.5)": lambda t, c: stats.logistic(t * c, 0.5),
    "laplace(C, t)": lambda t, c: stats.laplace(c, t),
    "student_t(4, t, C)": lambda t, c: stats.t(4, t, c),
    "beta(1 + t, 1 + C)": lambda t, c: stats.beta(1 + t, 1 + c),
    "poisson(3 * t * C)": lambda t, c: stats.poisson(3 * t * c),
    "poisson(exp(C - t))": lambda t, c: stats.poisson(np.exp(c - t)),
    "binomial(5, 1 / (1 + t * C))": lambda t, c: stats.binom(5, 1 / (1 + t * c)),
}
CHANCE_LAWS = {
    "binomial(6, t)": lambda t, c: stats.binom(6, t),
    "geometric(t)": lambda t, c: stats.geom(t, -1),
    "negative_binomial(3, 1 - t)": lambda t, c: stats.nbinom(3, 1 - t),
}
LINKS = {
    "1 / (1 + exp(C - 2 * t))": lambda t, c: special.expit(2 * t - c),
    "exp(t * C) / (3 + exp(t * C))": lambda t, c: special.expit(t * c - np.log(3)),
    "1 - sigmoid(t - C)": lambda t, c: special.expit(c - t),
    "normal_cdf(t * C - 1)": lambda t, c: special.ndtr(t * c - 1),
    "(1 - erf(t - C)) / 2": lambda t, c: special.erfc(t - c) / 2,
    "1 - exp(-t * C)": lambda t, c: -np.expm1(-t * c),
    "t / (t + C)": lambda t, c: t / (t + c),
    "min(1, t * C)": lambda t, c: np.minimum(1, t * c),
}


def _grid(*cuts):
    """Points and weights from the first cut to the last, denser towards both."""
    lo, hi = cuts[0], cuts[-1]
    steps = 0.5 ** np.arange(1, 26)
    edges = np.unique(
        [*cuts, *np.linspace(lo, hi, 41), *(lo + (hi - lo) * steps), *(hi - (hi - lo) * steps)]
    )
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (1 + NODES)).ravel(), (half * WEIGHTS).ravel()


def _asked(rng, text, given, prior, log_likelihood, kinks=()):
    _, law, lo, hi = prior
    limit = between(rng, 0.4, 0.8)
    t, weights = _grid(lo, float(limit), *(x for x in kinks if lo < x < hi), hi)
    with np.errstate(all="ignore"):
        logs = law.logpdf(t) + log_likelihood(t)
    weights = weights * np.exp(np.nan_to_num(logs - np.nanmax(logs), nan=-np.inf))
    mean = rng.random() < 0.25
    truth = weights @ (t if mean else t > limit) / weights.sum()
    goal = "t" if mean else f"t > {show(limit)}"
    return Case(lines(f"t ~ {prior[0]}.", text), goal, truth, tuple(given), error=ERROR, mean=mean)


def _record(rng, name, law):
    """Evidence on a draw from `law`, and its log likelihood as a function of the law."""
    count = hasattr(law, "pmf")
    x = law.ppf(rng.uniform(0.1, 0.9))
    x = int(x) if count else rounded(x)
    a, b = (x - 1, x + 1) if count else (x, x + Fraction(1, 4))
    low, high, point = float(a), float(b), float(x)

    def mass(own):
        right = own.sf(low) < 0.5
        return np.log(np.where(right, own.sf(low) - own.sf(high), own.cdf(high) - own.cdf(low)))

    exact = f"{name} ~= {show(x)}", lambda own: (own.logpmf if count else own.logpdf)(point)
    return rng.choice(
        [
            exact,
            exact,
            (f"{name} >= {show(x)}", lambda own: own.logsf(point - count)),
            (f"2 * {name} + 1 =< {show(2 * x + 1)}", lambda own: own.logcdf(point)),
            (f"\\+ {name} > {show(x)}", lambda own: own.logcdf(point)),
            (f"{name} > {show(a)}, {name} =< {show(b)}", mass),
        ]
    )


def censored(rng):
    """Values that are seen exactly, or only above, below or between limits."""
    prior = rng.choice(PRIORS + POSITIVE_PRIORS)
    text, law = rng.choice(list((LAWS | CHANCE_LAWS if prior in PRIORS else LAWS).items()))
    loads = [between(rng, 0.5, 2) for _ in range(rng.choice([1, 2, 12]))]
    rows = [(i, rng.choice(loads)) for i in range(rng.choice([2, 5, 9, 30]))]
    records = [_record(rng, f"x({i}, {show(c)})", law(0.6, float(c))) for i, c in rows]

    def log_likelihood(t):
        return sum(own(law(t, float(c))) for (_, own), (_, c) in zip(records, rows, strict=True))

    clause = f"x(_, C) ~ {text} :- C > 0."
    return _asked(rng, clause, [goal for goal, _ in records], prior, log_likelihood)


def coins(rng):
    """Outcomes of a random probability: as flips, facts, labels, or one of two causes."""
    prior, (text, link) = rng.choice(PRIORS + POSITIVE_PRIORS), rng.choice(list(LINKS.items()))
    rows = [(i, between(rng, 0.5, 2), rng.random() < 0.5) for i in range(rng.choice([1, 4, 20]))]
    clauses, leak = rng.choice(
        [
            (f"c(_, C) ~ flip({text}). y(I, C) :- c(I, C) ~= true.", 0),
            (f"P::y(_, C) :- P is {text}.", 0),
            (
                f"c(_, C) ~ finite([Q: a, Q: b, P: c]) :- P is {text}, Q is (1 - P) / 2."
                f" y(I, C) :- c(I, C) ~= c.",
                0,
            ),
            (f"P::y(_, C) :- P is {text}. 0.2::y(_, _).", 0.2),
        ]
    )
    given = [("" if seen else "\\+ ") + f"y({i}, {show(c)})" for i, c, seen in rows]

    def log_likelihood(t):
        chances = [(leak + (1 - leak) * link(t, float(c)), seen) for _, c, seen in rows]
        return sum(np.log(p if seen else 1 - p) for p, seen in chances)

    return _asked(rng, clauses, given, prior, log_likelihood, [1 / float(c) for _, c, _ in rows])


def equations(rng):
    """A function of x ~ normal(t, 1) is observed. Each entry has its roots and slopes."""
    y = between(rng, 0.55, 0.95)
    v, root = float(y), np.sqrt(float(y))
    text, solve = rng.choice(
        [
            ("exp(2 * x)", lambda t: [(np.log(v) / 2, 2 * v)]),
            ("log(x + t)", lambda t: [(np.exp(v) - t, np.exp(-v))]),
            ("sqrt(x * t)", lambda t: [(v * v / t, t / (2 * v))]),
            ("x * t + x", lambda t: [(v / (t + 1), t + 1)]),
            ("t / x", lambda t: [(t / v, v * v / t)]),
            ("x / (x + t)", lambda t: [(v * t / (1 - v), (1 - v) ** 2 / t)]),
            ("x * x", lambda t: [(root, 2 * root), (-root, 2 * root)]),
            ("(t * x) ** 2", lambda t: [(s * root / t, 2 * root * t) for s in (1, -1)]),
            ("1 + x * x * x", lambda t: [(np.cbrt(v - 1), 3 * np.cbrt(v - 1) ** 2)]),
            ("(1 + t) ** x", lambda t: [(np.log(v) / np.log1p(t), v * np.log1p(t))]),
            ("t * abs(x)", lambda t: [(v / t, t), (-v / t, t)]),
            ("sigmoid(x / t)", lambda t: [(t * special.logit(v), v * (1 - v) / t)]),
            ("max(x, 2 * x)", lambda t: [(v / 2, 2)]),
            ("min(t * x, 5)", lambda t: [(v / t, t)]),
        ]
    )

    def log_likelihood(t):
        return np.log(sum(stats.norm.pdf(x, t) / slope for x, slope in solve(t)))

    return _asked(rng, "x ~ normal(t, 1).", [f"{text} =:= {show(y)}"], PRIORS[1], log_likelihood)


def changes(rng):
    """Data whose law changes at an unknown time, with an unknown parameter on each side."""
    size = rng.randint(3, 12)
    time, times = rng.choice(
        [
            (f"uniform_int(0, {size})", stats.randint(0, size + 1)),
            ("poisson(3)", stats.poisson(3)),
            (f"uniform(0.5, {size})", stats.uniform(0.5, size - 0.5)),
        ]
    )
    text = rng.choice(["poisson(3 * t * C)", "exponential(t * C)", "normal(t * C, 0.5)"])
    prior, law, lo, hi = rng.choice(
        POSITIVE_PRIORS[:2] + [("normal(1, 2)", stats.norm(1, 2), -15, 15)] * 3 * ("normal" in text)
    )
    data = [LAWS[text](0.4 + i / size, 1).ppf(rng.random()) for i in range(size)]
    data = [int(x) if "poisson" in text else rounded(x) for x in data]
    t, weights = _grid(lo, hi)
    own, weights = LAWS[text](t, 1), weights * law.pdf(t)
    each = np.array([(own.pmf if "poisson" in text else own.pdf)(float(x)) for x in data])
    # With k early values, the change lies in (k - 1, k].
    chances = np.diff([0, *times.cdf(np.arange(size)), 1])
    early = [each[:k].prod(axis=0) * weights for k in range(size + 1)]
    late = [each[k:].prod(axis=0) * weights for k in range(size + 1)]
    rest = chances * np.sum(late, axis=1)
    masses, limit, mean = rest * np.sum(early, axis=1), rng.randint(1, size - 1), rng.random() < 0.3
    clauses = [
        f"x(T) ~ {text.replace('t *', name + ' *').replace('C', '1')} :- T {test} s."
        for name, test in (("a", "<"), ("b", ">="))
    ]
    program = lines(f"s ~ {time}. a ~ {prior}. b ~ {prior}.", clauses)
    given = tuple(f"x({i}) ~= {show(x)}" for i, x in enumerate(data))
    truth = (rest @ (early @ t) if mean else masses[: limit + 1].sum()) / masses.sum()
    return Case(program, "a" if mean else f"s =< {limit}", truth, given, error=ERROR, mean=mean)


def hierarchies(rng):
    """Normal groups or a walk with one unknown scale, against their joint covariance."""
    prior, size = rng.choice([PRIORS[1], *POSITIVE_PRIORS[1:]]), rng.randint(1, 5)
    inner, outer = rng.choice([("t", "0.8"), ("0.8", "t"), ("2 * t", "t")])
    walk, slope = rng.random() < 0.4, rng.choice([1, 1, -2])
    parent = "z(J) :- J is I - 1" if walk else "z(0)"
    mean, _, body = parent.partition(" :- ")
    text = lines(
        "z(0) ~ normal(1, 2).",
        f"z(I) ~ normal({mean}, {inner}) :- I > 0{', ' * walk}{body}.",
        f"y(I, _) ~ normal({slope} * z(I) + 1, {outer}).",
    )
    rows = [
        (i, j, between(rng, -2, 3))
        for i in range(1, size + 1)
        for j in range(rng.choice([1, 1, 4]))
    ]
    groups, data = np.array([(i, float(x)) for i, _, x in rows]).T
    shared = np.minimum.outer(groups, groups) if walk else np.equal.outer(groups, groups)
    t, weights = _grid(max(prior[2], 1e-3), prior[3])
    a, b = (
        {"t": t, "2 * t": 2 * t, "0.8": 0.8 + 0 * t}[x][:, None, None] ** 2 for x in (inner, outer)
    )
    covariance, residual = slope**2 * (4 + a * shared) + b * np.eye(len(rows)), data - 1 - slope
    inverse = np.linalg.inv(covariance)
    logs = (
        prior[1].logpdf(t) - (np.linalg.slogdet(covariance)[1] + inverse @ residual @ residual) / 2
    )
    weights = weights * np.exp(logs - logs.max())
    pull = slope * (4 + a[:, 0] * (walk | (groups == 1)))  # The covariance of z(1) with the data.
    centre = 1 + (pull * (inverse @ residual)).sum(axis=1)
    # As a sum of precisions, since a difference of variances cancels where the noise is tiny.
    gain = pull / (4 + a[:, 0])
    rest = np.linalg.inv(covariance - gain[:, :, None] * pull[:, None, :])
    spread = (1 / (4 + a[:, 0, 0]) + np.einsum("ni,nij,nj->n", gain, rest, gain)) ** -0.5
    wants_mean, given = rng.random() < 0.4, tuple(f"y({i}, {j}) ~= {show(x)}" for i, j, x in rows)
    truth = weights @ (centre if wants_mean else special.ndtr(centre / spread)) / weights.sum()
    goal = "z(1)" if wants_mean else "z(1) > 0"
    return Case(lines(f"t ~ {prior[0]}.", text), goal, truth, given, error=1e-6, mean=wants_mean)
