"""Families of random models whose posteriors are known by closed form, recursion or quadrature.

Each takes a random generator, and gives a program, a query and its true value.
"""

import itertools
import math

import numpy as np
from scipy.special import betaln, expit, gammaln, log_ndtr, logsumexp, ndtr

FAMILIES = {}


def family(function):
    FAMILIES[function.__name__] = function
    return function


def log_normal(x, mean, sd):
    return -(((x - mean) / sd) ** 2) / 2 - np.log(sd * math.sqrt(2 * math.pi))


def average(values, logs):
    return float(np.average(np.broadcast_to(values, logs.shape), weights=np.exp(logs - logs.max())))


def seen(name, values):
    return " ".join(f"evidence({name}({i}) ~= {str(x).lower()})." for i, x in enumerate(values))


def facts(name, values):
    return " ".join(f"{name}({i}, {x})." for i, x in enumerate(values))


@family
def schools(rng, groups=8):
    """A funnel where the errors are large, and none where they are small."""
    errors = (rng.choice([0.3, 3, 12]) * rng.uniform(0.7, 1.5, groups)).round(2)
    ys = rng.normal(4, np.hypot(errors, 3)).round(2)
    tau, mu = np.linspace(0.005, 40, 4000)[:, None], np.linspace(-25, 30, 1101)
    logs = log_normal(mu, 0, 5) - np.log1p((tau / 5) ** 2)
    variances = errors**2 + tau**2
    a, b, c = ((ys**k / variances).sum(axis=1, keepdims=True) for k in (0, 1, 2))
    logs = logs - (a * mu**2 - 2 * b * mu + c + np.log(variances).sum(axis=1, keepdims=True)) / 2
    text = """mu ~ normal(0, 5). tau ~ truncated(student_t(1, 0, 5), 0, 40).
        theta(_) ~ normal(mu, tau). y(J) ~ normal(theta(J), S) :- error(J, S)."""
    return f"{text} {facts('error', errors)} {seen('y', ys)}", "tau", average(tau, logs)


@family
def logistic(rng, rows=40):
    xs = rng.normal(1, 1, rows).round(2)
    ys = rng.random(rows) < expit(1.5 * xs - 1)
    a, b = np.linspace(-10, 6, 201)[:, None], np.linspace(-4, 14, 201)
    logs = log_normal(a, 0, 3) + log_normal(b, 0, 3)
    for x, y in zip(xs, ys, strict=True):
        logs = logs - np.logaddexp(0, (a + b * x) * (-1 if y else 1))
    text = "a ~ normal(0, 3). b ~ normal(0, 3). y(I) ~ flip(sigmoid(a + b * X)) :- x(I, X)."
    return f"{text} {facts('x', xs)} {seen('y', ys)}", "b", average(b, logs)


@family
def regimes(rng, steps=30):
    """A hidden Markov model with an unknown mean."""
    ys = (2 * (np.cumsum(rng.random(steps) < 0.15) % 2) + rng.normal(size=steps)).round(2)
    mean, moves = np.linspace(-8, 10, 1801), np.array([[0.9, 0.1], [0.1, 0.9]])
    alpha, logs = np.full((2, len(mean)), 0.5), log_normal(mean, 1, 2)
    for t, y in enumerate(ys):
        alpha = (moves @ alpha if t else alpha) * np.exp(log_normal(y, np.outer([0, 1], mean), 1))
        logs, alpha = logs + np.log(alpha.sum(axis=0)), alpha / alpha.sum(axis=0)
    text = """m ~ normal(1, 2). s(0) ~ {0.5: low, 0.5: high}.
        s(T) ~ {0.9: low, 0.1: high} :- T > 0, S is T - 1, s(S) ~= low.
        s(T) ~ {0.1: low, 0.9: high} :- T > 0, S is T - 1, s(S) ~= high.
        y(T) ~ normal(0, 1) :- s(T) ~= low. y(T) ~ normal(m, 1) :- s(T) ~= high."""
    return f"{text} {seen('y', ys)}", f"s({steps - 1}) ~= high", average(alpha[1], logs)


@family
def ordered(rng):
    count = int(rng.integers(4, 11))
    evidence = " ".join(f"evidence(x({i}) < x({i + 1}))." for i in range(1, count))
    return f"x(_) ~ exponential(1). {evidence}", "x(2)", 1 / count + 1 / (count - 1)


@family
def population(rng):
    """An unbounded count, which cannot be summed out."""
    mean = int(rng.choice([20, 300]))
    ks = rng.binomial(rng.poisson(mean), 0.4, 6)
    n = np.arange(ks.max(), 4 * mean + 50)
    logs = n * math.log(mean) - gammaln(n + 1) + betaln(4 + ks.sum(), 6 + 6 * n - ks.sum())
    logs += sum(gammaln(n + 1) - gammaln(n - k + 1) for k in ks)
    text = f"n ~ poisson({mean}). p ~ beta(4, 6). k(_) ~ binomial(n, p)."
    return f"{text} {seen('k', ks)}", "n", average(n, logs)


@family
def selection(rng, count=14):
    """Coins that every observation depends on, too many to sum out."""
    xs = rng.normal(size=(12, count)).round(1)
    ys = (xs @ (rng.random(count) < 0.3) + rng.normal(0, 1.5, 12)).round(2)
    on = np.array(list(itertools.product([0, 1], repeat=count)))
    logs = on.sum(axis=1) * math.log(3 / 7) + log_normal(ys, on @ xs.T, 1.5).sum(axis=1)
    sums = [" + ".join(f"({x}) * on({j})" for j, x in enumerate(row)) for row in xs]
    text = " ".join(f"y({i}) ~ normal({total}, 1.5)." for i, total in enumerate(sums))
    return f"on(_) ~ {{0.7: 0, 0.3: 1}}. {text} {seen('y', ys)}", "on(0)", average(on[:, 0], logs)


@family
def several_faults(rng, count=30):
    """Three rare faults at once, of which the query is the least clear."""
    p = 10.0 ** -int(rng.integers(4, 9))
    ys = rng.normal(size=count).round(2)
    ys[:3] = round(5 - math.log(p) / 10, 2), 10, 11
    text = f"""{p:.1e}::fault(_). y(I) ~ normal(10, 1) :- fault(I).
        y(I) ~ normal(0, 1) :- \\+ fault(I).
        all :- fault(0), fault(1), fault(2)."""
    chances = expit(math.log(p / (1 - p)) + 10 * ys[:3] - 50)
    return f"{text} {seen('y', ys)}", "all", chances.prod()


@family
def seen_threshold(rng):
    """A rare threshold that only a reading tells of."""
    limit = round(rng.uniform(4, 6.5), 1)
    p = ndtr(-limit)
    y = round(5 - math.log(p) / 10, 2)
    text = f"""a ~ normal(0, 0.6). b ~ normal(0, 0.8). hot :- a + b > {limit}.
        y ~ normal(10, 1) :- hot. y ~ normal(0, 1) :- \\+ hot. evidence(y ~= {y})."""
    return text, "hot", expit(math.log(p / (1 - p)) + 10 * y - 50)


@family
def either_threshold(rng):
    limit = round(rng.uniform(4, 6), 1)
    p, other = ndtr(-limit), round(-float(log_ndtr(-limit)), 1)
    q = math.exp(-other)
    text = f"""x ~ lognormal(0, 1). y ~ exponential(1). z ~ normal(0, 1).
        big :- x > exp({limit}). evidence((big ; y > {other} ; z * z > 100))."""
    return text, "big", p / (p + q - p * q)


@family
def rare_loss(rng):
    causes = [
        ("k ~ poisson(1e-7). hit :- k > 0.", -math.expm1(-1e-7)),
        ("x ~ normal(0, 1). hit :- x > 5.2.", ndtr(-5.2)),
        ("k ~ {1e-7: a, 0.4999999: b, 0.5: c}. hit :- k ~= a.", 1e-7),
        ("k ~ binomial(10, 0.99999999). hit :- k < 10.", 1 - (1 - 1e-8) ** 10),
    ]
    text, p = causes[rng.integers(len(causes))]
    losses = r"loss ~ normal(1e9, 1e8) :- hit. loss ~ normal(10, 1) :- \+ hit."
    return f"{text} {losses}", "loss", 1e9 * p + 10 * (1 - p)


@family
def sudden_jump(rng, steps=40):
    """A drifting level, and a failure whose evidence builds up over the last steps."""
    p, ys = 1e-8, np.zeros(steps)
    ys[-8:] = round(rng.uniform(2.8, 3.0), 2)
    times = np.arange(steps)
    covariance = 0.01 * (1 + np.minimum.outer(times, times)) + np.eye(steps)
    gaps = ys - 3 * (times >= np.arange(steps + 1)[:, None])
    logs = -np.einsum("ij,ij->i", gaps, np.linalg.solve(covariance, gaps.T).T) / 2
    logs[:-1] += math.log(p)
    text = rf"""{p}::breaks(_). dead(T) :- breaks(T). dead(T) :- T > 0, S is T - 1, dead(S).
        x(0) ~ normal(0, 0.1). x(T) ~ normal(x(S), 0.1) :- T > 0, S is T - 1.
        y(T) ~ normal(x(T) + 3, 1) :- dead(T). y(T) ~ normal(x(T), 1) :- \+ dead(T)."""
    return f"{text} {seen('y', ys)}", f"dead({steps - 1})", 1 - math.exp(logs[-1] - logsumexp(logs))


@family
def narrow_branch(rng):
    width, y = 10.0 ** -int(rng.integers(2, 6)), round(rng.uniform(1, 50), 1)
    text = rf"""0.3::linked. x ~ lognormal(0, 3). y ~ student_t(4, x, {width}) :- linked.
        y ~ exponential(0.01) :- \+ linked. evidence(y ~= {y})."""
    odds = math.log(3 / 7) + log_normal(math.log(y), 0, 3) - math.log(y * 0.01) + 0.01 * y
    return text, "linked", expit(odds)


@family
def two_roots(rng):
    centre, x = round(rng.uniform(0.1, 0.4), 2), np.linspace(-4, 4, 80_001)
    logs = log_normal(x, centre, 1) + log_normal(4, x * x, 0.05)
    text = f"x ~ normal({centre}, 1). y ~ normal(x * x, 0.05). evidence(y ~= 4)."
    return text, "x > 0", average(x > 0, logs)


@family
def tanks(rng, count=10):
    """The data cut the posterior off where it is highest."""
    ys = rng.uniform(0, 100, count).round(1) + 0.1
    text = "top ~ uniform(0, 1000). y(_) ~ uniform(0, top)."
    mass, moment = ((ys.max() ** -k - 1000.0**-k) / k for k in (count - 1, count - 2))
    return f"{text} {seen('y', ys.round(1))}", "top", moment / mass


@family
def thin_slab(rng):
    total = round(rng.uniform(1, 7), 1)
    text = (
        f"x(_) ~ normal(0, 1). evidence((x(1) + x(2) > {total}, x(1) + x(2) < {total} + 0.0001))."
    )
    return text, "x(1)", (total + 0.00005) / 2


@family
def maybe_effect(rng, count=20):
    """A variable that exists only in some worlds, with invalid parameters in the others."""
    ks = rng.poisson(1.5, count)
    total = ks.sum()
    logs = [gammaln(a + total) - gammaln(a) - (a + total) * math.log(1 + count) for a in (1, 2)]
    text = r"""k ~ uniform([0, 1, 2]). rate ~ gamma(k, 1) :- k > 0.
        y(_) ~ poisson(rate) :- k > 0. y(_) ~ poisson(1) :- k =:= 0."""
    return f"{text} {seen('y', ks)}", "k", average(np.arange(3), np.array([-count, *logs]))


@family
def vague_precision(rng, count=6):
    ys = rng.normal(0, 3, count).round(2)
    text = "t ~ gamma(0.001, 1000). y(_) ~ normal(0, 1 / sqrt(t))."
    return f"{text} {seen('y', ys)}", "t", (0.001 + count / 2) / (0.001 + ys @ ys / 2)


@family
def vague_log_scale(rng, count=5):
    ys, a = rng.weibull(2, count).round(2) + 0.01, np.linspace(-4, 6, 4001)
    logs = log_normal(a, 0, 1000) - 2 * count * a - (ys.round(2) ** 2).sum() * np.exp(-2 * a)
    text = "a ~ normal(0, 1000). y(_) ~ weibull(2, exp(a))."
    return f"{text} {seen('y', ys.round(2))}", "a", average(a, logs)


@family
def outliers(rng, count=12):
    """Heavy tails make a mode at each cluster."""
    ys = np.r_[rng.normal(-4, 0.3, count // 2), rng.normal(4, 0.3, count // 2)].round(2)
    m = np.linspace(-30, 30, 30_001)
    logs = log_normal(m, 0, 10) - np.log1p(((ys[:, None] - m) / 0.5) ** 2).sum(axis=0)
    text = "m ~ normal(0, 10). y(_) ~ student_t(1, m, 0.5)."
    return f"{text} {seen('y', ys)}", "m", average(m, logs)


@family
def tracking(rng, steps=60):
    ys, mean, variance = np.cumsum(rng.normal(size=steps)).round(2), 0, 0
    for y in ys:
        variance += 1
        mean, variance = (mean + variance * y) / (variance + 1), variance / (variance + 1)
    text = (
        "x(0) ~ normal(0, 1). x(T) ~ normal(x(S), 1) :- T > 0, S is T - 1. y(T) ~ normal(x(T), 1)."
    )
    return f"{text} {seen('y', ys)}", f"x({steps - 1})", mean


@family
def endless_fault(rng):
    """A rare fault under a recursion with no bound, which only runs forwards."""
    p, y = 1e-6, round(rng.uniform(6.2, 6.5), 2)
    text = rf"""0.5::more(_). {p}::bad(_). fault(N) :- bad(N).
        fault(N) :- more(N), M is N + 1, fault(M).
        y ~ normal(10, 1) :- fault(0). y ~ normal(0, 1) :- \+ fault(0). evidence(y ~= {y})."""
    chance = 2 * p / (1 + p)
    return text, "fault(0)", expit(math.log(chance / (1 - chance)) + 10 * y - 50)
