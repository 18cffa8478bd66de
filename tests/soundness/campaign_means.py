"""Expectations with a closed form, some of them infinite."""

from fractions import Fraction

from campaign_cases import Case, between, call, linear, lines, magnitude, mp, real, show
from campaign_laws import INF, Continuous, continuous, count, gamma_above


def _any_law(rng):
    while (
        law := rng.choice([continuous, continuous, count])(rng, rng.random() < 0.3)
    ).mean() is None:
        pass
    return law


def moments(rng):
    x, y = _any_law(rng), _any_law(rng)
    both, mx, my = f"x ~ {x}.\ny ~ {y}.", real(x.mean()), real(y.mean())
    a, k, m, p = (
        between(rng, 0.3, 4),
        between(rng, 0.5, 3),
        between(rng, -2, 2),
        between(rng, 0.1, 0.9),
    )
    s, z, n = magnitude(rng, -3, 3), between(rng, -3, 8), rng.randint(2, 4)
    normal, gamma = f"x ~ {call('normal', m, s)}.", f"x ~ {call('gamma', a, s)}."
    ra, rk, rm, rs, rz = map(real, (a, k, m, s, z))
    copies = [f"x({i})" for i in range(n)]
    greatest = copies[0]
    for other in copies[1:]:
        greatest = f"max({greatest}, {other})"
    heavy = Continuous("inverse_gamma", (between(rng, 0.3, 3),), scale=s)
    text, goal, given, truth = rng.choice(
        [
            *[(both, "x", (), mx)] * 4,
            (both, linear([m, k], "xy"), (), rm * mx + rk * my),
            (both, "x * y", (), mx * my),
            (both, "max(x, y) + min(x, y)", (), mx + my),
            (lines(f"{show(p)}::f.", f"x ~ {x} :- f.", f"x ~ {y} :- \\+ f."), "x", (),
             real(p) * mx + real(1 - p) * my),
            (lines(f"{show(p)}::f.", f"x ~ {x} :- f.", f"y ~ {y}."), "x + y", (), mx + my),
            (normal, "x * x", (), rm**2 + rs**2),
            (normal, "x ** 3", (), rm**3 + 3 * rm * rs**2),
            (normal, f"abs(x - {show(m)})", (), rs * mp.sqrt(2 / mp.pi)),
            (normal, f"exp({show(p / s)} * (x - {show(m)}))", (), mp.exp(real(p * p) / 2)),
            (normal, f"cos(x / {show(s)})", (), mp.cos(rm / rs) * mp.exp(-0.5)),
            (normal, "x", (f"x > {show(m + z * s)}",), rm + rs * mp.npdf(rz) / mp.ncdf(-rz)),
            (normal, f"max(x - {show(m + z * s)}, 0)", (), rs * (mp.npdf(rz) - rz * mp.ncdf(-rz))),
            (gamma, f"x ** {show(k)}", (), rs**rk * mp.rf(ra, rk)),
            (gamma, "log(x)", (), mp.digamma(ra) + mp.log(rs)),
            (gamma, "1 / x", (), 1 / (rs * (ra - 1)) if a > 1 else INF),
            (gamma, f"exp(-x / {show(s)})", (), 2**-ra),
            (gamma, "x", (f"x > {show(10 * k * s)}",),
             rs * ra * gamma_above(10 * rk, ra + 1) / gamma_above(10 * rk, ra)),
            (f"x ~ {call('exponential', k)}.", "floor(x)", (), 1 / mp.expm1(rk)),
            (f"x ~ {call('poisson', a)}.", "1 / (x + 1)", (), -mp.expm1(-ra) / ra),
            (f"x ~ {call('geometric', p)}.", "x", (f"x >= {9 * n}",), 9 * n + (1 - p) / p),
            (f"x(_) ~ {call('exponential', s)}.", greatest, (), mp.harmonic(n) / rs),
            (f"x(_) ~ {call('gamma', a, s)}.", "x(0)", (f"x(0) + x(1) =:= {show(k * s)}",),
             k * s / 2),
            ("x(_) ~ uniform(0, 1).", "x(0)", (f"x(0) >= {greatest}",), Fraction(n, n + 1)),
            (f"x ~ {heavy}.", "x", (), heavy.mean() or INF),
        ]
    )  # fmt: skip
    return Case(text, goal, truth, given, error=1e-40, mean=True)
