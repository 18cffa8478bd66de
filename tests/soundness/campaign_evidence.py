"""Random parameters, observed values and weights, against closed forms and quadrature."""

import math
from fractions import Fraction
from itertools import product

import numpy as np
from campaign_cases import Case, between, call, linear, lines, magnitude, mp, real, rounded, show
from campaign_laws import Continuous, Count, continuous


def _condition(mean, covariance, row, value):
    """A normal vector given row @ x = value, and the density of that."""
    pull, variance = covariance @ row, row @ covariance @ row
    density = mp.npdf(real(value - row @ mean), 0, mp.sqrt(real(variance)))
    mean = mean + pull * ((value - row @ mean) / variance)
    return mean, covariance - np.outer(pull, pull) / variance, density


def gaussian(rng):
    """Linear-Gaussian networks, some with a switch, in exact rational arithmetic."""
    size, switched = rng.randint(2, 5), rng.random() < 0.35
    names, reach = [f"x{i}" for i in range(size)], rng.choice([0.3, 0.3, 2.5])
    p = between(rng, 0.05, 0.95) if switched else Fraction(1)
    clauses = [f"{show(p)}::on."]
    models = [(np.zeros(size, object), np.zeros((size, size), object)) for _ in range(1 + switched)]
    for i, name in enumerate(names):
        row = np.zeros(size, object)
        for parent in rng.sample(range(i), min(i, rng.randint(0, 2))):
            row[parent] = rng.choice([1, 1, -1, between(rng, -2, 2)])
        laws = [(between(rng, -2, 2), magnitude(rng, -reach, reach)) for _ in range(2)]
        laws = laws[: 1 + (switched and rng.random() < 0.5)]
        for (offset, sd), body in zip(
            laws, [" :- on" * (len(laws) - 1), " :- \\+ on"], strict=False
        ):
            centre = " + ".join(
                [show(offset), *(f"{show(w)} * x{j}" for j, w in enumerate(row) if w)]
            )
            law = rng.choice([call("normal", centre, sd), call("gaussian", centre, sd * sd)])
            clauses.append(f"{name} ~ {law}{body}.")
        for (mean, noise), (offset, sd) in zip(models, laws * 2, strict=False):
            mean[i], noise[i] = row @ mean + offset, row @ noise
            noise[i, i] = sd
    states = [
        (m, noise @ noise.T, real(w)) for (m, noise), w in zip(models, [p, 1 - p], strict=False)
    ]

    def form():
        """A linear form that still varies, with its mean and deviation in the first state."""
        while True:
            row = np.zeros(size, object)
            for i in rng.sample(range(size), rng.randint(1, 2)):
                row[i] = rng.choice([1, 1, -1, between(rng, 0.5, 3)])
            if variance := row @ states[0][1] @ row:
                text = linear(row[row != 0], np.array(names)[row != 0])
                return row, text, row @ states[0][0], math.sqrt(variance)

    given = []
    for _ in range(rng.randint(0, size - 1)):
        row, text, centre, sd = form()
        value = rounded(centre + sd * rng.gauss(0, rng.choice([1, 1, 10])), 5)
        given.append(f"{text} =:= {show(value)}")
        conditioned = [(_condition(m, c, row, value), w) for m, c, w in states]
        states = [(m, c, w * density) for (m, c, density), w in conditioned]
    text, given, total = lines(clauses), tuple(given), sum(w for _, _, w in states)
    row, goal, centre, sd = form()
    if not switched and rng.random() < 0.6:  # Orthants of two and three dimensions.
        forms = [form() for _ in range(rng.randint(2, 3))]
        covariance, angles = states[0][1], 0
        for (i, a), (j, b) in product(enumerate(f[0] for f in forms), repeat=2):
            square = (a @ covariance @ b) ** 2 / ((a @ covariance @ a) * (b @ covariance @ b))
            angles += (i < j) * mp.sign(real(a @ covariance @ b)) * mp.asin(mp.sqrt(real(square)))
        truth = 0.5 ** len(forms) + angles / (2 ** (len(forms) - 1) * mp.pi)
        goal = ", ".join(f"{f[1]} > {show(f[2])}" for f in forms)
        return Case(text, goal, truth, given, error=1e-50)
    if rng.random() < 0.25:
        truth = sum(w * real(row @ m) for m, _, w in states) / total
        return Case(text, goal, truth, given, error=1e-50, mean=True)
    limit = rounded(centre + sd * rng.gauss(0, rng.choice([1, 6])), 5)
    truth = sum(
        w * mp.ncdf(real(row @ m - limit) / mp.sqrt(real(row @ c @ row))) for m, c, w in states
    )
    reaches = None if switched else 1e-6
    return Case(text, f"{goal} > {show(limit)}", truth / total, given, reaches=reaches)


def _posterior_case(rng, text, given, law, name="t"):
    if rng.random() < 0.25 and law.mean() is not None:
        return Case(text, name, law.mean(), tuple(given), mean=True)
    limit = law.point(rng, far=rng.random() < 0.15)
    sign, truth = rng.choice([("<", law.cdf(limit)), (">", law.sf(limit))])
    return Case(text, f"{name} {sign} {show(limit)}", truth, tuple(given))


def conjugate(rng):
    """Priors whose posterior stays in their family."""
    a, b = (rng.choice([between(rng, 0.3, 4), magnitude(rng, -1, 2)]) for _ in range(2))
    size, k = rng.choice([1, 1, 2, 3, 12]), between(rng, 0.5, 3)
    whole = [rng.randint(0, 6) for _ in range(size)]
    reals = [magnitude(rng, -1, 1) for _ in range(size)]
    flips, n, total = [rng.random() < 0.4 for _ in range(size)], size, sum(whole)
    squares = sum((x - k) ** 2 for x in reals)

    def gamma(shape, rate):
        return Continuous("gamma", (a + shape,), scale=1 / (b + rate))

    def beta(yes, no):
        return Continuous("beta", (a + yes, b + no))

    def inverse(shape, scale):
        return Continuous("inverse_gamma", (a + shape,), scale=b + scale)

    prior, law, data, *update = rng.choice(
        [
            (beta, "flip(t)", [str(x).lower() for x in flips], sum(flips), n - sum(flips)),
            (beta, "binomial(6, t)", whole, total, 6 * n - total),
            (beta, "binomial(6, 1 - t)", whole, 6 * n - total, total),
            (beta, "geometric(t)", whole, n, total),
            (beta, call("negative_binomial", k, "t"), whole, n * k, total),
            (gamma, f"poisson({show(k)} * t)", whole, total, n * k),
            (gamma, "exponential(t)", reals, n, sum(reals)),
            (gamma, call("gamma", k, "1 / t"), reals, n * k, sum(reals)),
            (gamma, call("normal", k, "1 / sqrt(t)"), reals, Fraction(n, 2), squares / 2),
            (gamma, call("inverse_gamma", k, "t"), reals, n * k, sum(1 / x for x in reals)),
            (inverse, call("gaussian", k, "t"), reals, Fraction(n, 2), squares / 2),
            (inverse, call("laplace", k, "t"), reals, n, sum(abs(x - k) for x in reals)),
            (inverse, "weibull(1, t)", reals, n, sum(reals)),
            (inverse, "weibull(2, sqrt(t))", reals, n, sum(x * x for x in reals)),
        ]
    )
    given = [f"y({i}) ~= {x if isinstance(x, str) else show(x)}" for i, x in enumerate(data)]
    return _posterior_case(rng, f"t ~ {prior(0, 0)}.\ny(_) ~ {law}.", given, prior(*update))


def compound(rng):
    """Variables with random parameters whose marginal law is known."""
    a, b, c = (between(rng, 0.3, 5) for _ in range(3))
    s, p, n = magnitude(rng, -1, 1), between(rng, 0.1, 0.9), rng.randint(1, 9)
    text, law = rng.choice(
        [
            ((call("gamma", a, s), "poisson(t)"), Count("negative_binomial", (a, 1 / (1 + s)))),
            ((call("poisson", a), call("binomial", "t", p)), Count("poisson", (a * p,))),
            ((call("binomial", n, p), "binomial(t, 0.3)"), Count("binomial", (n, p * 3 / 10))),
            (("uniform(0, 1)", f"binomial({n}, t)"), Count("uniform_int", (0, Fraction(n)))),
            ((call("geometric", p), call("gamma", "t + 1", s)),
             Continuous("exponential", scale=s / p)),
            ((call("inverse_gamma", a, a * s * s), call("gaussian", b, "t")),
             Continuous("student_t", (2 * a,), b, s)),
            ((call("exponential", 1 / (2 * s * s)), call("normal", b, "sqrt(t)")),
             Continuous("laplace", (), b, s)),
            ((call("gamma", 2, s), "uniform(0, t)"), Continuous("exponential", scale=s)),
            ((call("gamma", 2, s), "uniform(-t, t)"), Continuous("laplace", scale=s)),
            ((call("gamma", 3, s), "triangular(0, 0, t)"), Continuous("exponential", scale=s)),
            ((call("beta", a, b), call("gamma", a + b, f"{show(s)} * t")),
             Continuous("gamma", (a,), scale=s)),
            ((call("normal", a, 3 * s / 10), call("lognormal", "t", 4 * s / 10)),
             Continuous("lognormal", (a, s / 2))),
            ((call("student_t", 1, a, s), call("student_t", 1, "t", c)),
             Continuous("student_t", (1,), a, s + c)),
            ((call("gumbel", a, s), call("gumbel", "-t", s)), Continuous("logistic", (), -a, s)),
            ((call("negative_binomial", a, p), call("gamma", f"t + {show(a)}", s)),
             Continuous("gamma", (a,), scale=s / p)),
        ]
    )  # fmt: skip
    text = "t ~ {}.\nx ~ {}.".format(*text)
    if isinstance(law, Count):
        k = law.point(rng, far=rng.random() < 0.2)
        sign, truth = rng.choice(
            [("=<", law.cdf(k)), (">", law.sf(k)), ("=:=", law.mass(k - 1, k))]
        )
        return Case(text, f"x {sign} {show(k)}", truth)
    return _posterior_case(rng, text, (), law, "x")


def tilted(rng):
    """Factors that turn one law into another."""
    a, b, k = (between(rng, 0.5, 4) for _ in range(3))
    s, m = magnitude(rng, -1, 1), between(rng, -3, 3)
    prior, weight, law = rng.choice(
        [
            (call("normal", a, s), f"{show(m)} * t", Continuous("normal", (), a + m * s * s, s)),
            (call("normal", 0, 3 * s), f"-((t - {show(m)}) ** 2) / {show(32 * s * s)}",
             Continuous("normal", (), m * 9 / 25, s * 12 / 5)),
            (call("gamma", a, s), f"{show(k)} * log(t) - {show(b)} * t",
             Continuous("gamma", (a + k,), scale=1 / (1 / s + b))),
            (call("beta", a, b), f"{show(k)} * log(1 - t)", Continuous("beta", (a, b + k))),
            ("uniform(0, 1)", f"{show(a - 1)} * log(t) + {show(b - 1)} * log(1 - t)",
             Continuous("beta", (a, b))),
            (call("laplace", m, s), f"-abs(t - {show(m)}) * {show(k)}",
             Continuous("laplace", (), m, 1 / (1 / s + k))),
            (call("poisson", a), f"-t * log({show(1 + k)})", Count("poisson", (a / (1 + k),))),
            (call("poisson", a), f"t * log({show(1 + k)})", Count("poisson", (a * (1 + k),))),
        ]
    )  # fmt: skip
    text = f"t ~ {prior}.\nfactor(true, {weight})."
    if isinstance(law, Count):
        limit = law.point(rng)
        return Case(text, f"t > {show(limit)}", law.sf(limit))
    return _posterior_case(rng, text, (), law)


def shared(rng):
    """Parts that fail when one shared load passes their limits, by quadrature over the load."""
    names = ["normal", "laplace", "logistic", "gumbel", "exponential", "uniform", "triangular"]
    load, *limits = (continuous(rng, names=names) for _ in range(rng.randint(2, 4)))
    noise, reading = continuous(rng, names=names[:4]), load.point(rng)
    observed, cut = rng.random() < 0.5, load.point(rng)
    text = lines(f"t ~ {load}.\ne ~ {noise}.", (f"x{i} ~ {law}." for i, law in enumerate(limits)))
    given = [f"t > x{i}" for i in range(1, len(limits))] + [f"t + e =:= {show(reading)}"] * observed

    def weight(t):
        others = mp.fprod(law.cdf(t) for law in limits[1:])
        return load.density(t) * others * (noise.density(real(reading) - t) if observed else 1)

    kinks = {cut, reading - noise.loc}
    for law in (load, *limits):
        kinks |= {law.loc, law.loc + law.scale * sum(law.shapes), *law.ends()}
    with mp.workdps(18):
        points = sorted(map(real, kinks))
        points = [points[0] - 150, points[0] - 8, *points, points[-1] + 8, points[-1] + 150]
        known = {}

        def integral(function, points):
            return mp.quad(function, points, error=True, method="gauss-legendre", maxdegree=4)

        whole, e1 = integral(lambda t: known.setdefault(t, weight(t)), points)
        part, e2 = integral(
            lambda t: (known[t] if t in known else weight(t)) * limits[0].cdf(t),
            [x for x in points if x >= real(cut)],
        )
    if whole < 1e-6:
        return shared(rng)
    error = (100 * (e1 + e2) + 1e-11) / whole  # mpmath's own estimate can be too hopeful.
    goal = f"t > x0, t > {show(cut)}"
    return Case(text, goal, part / whole, tuple(given), error=error)
