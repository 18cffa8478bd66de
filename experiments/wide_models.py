"""Ten models of 5 to 100 coupled variables, each written once for hplp and for OpenTURNS.

A model fails where its margin is negative. Margins use only syntax that both tools read.
"""

import math
import random
from typing import NamedTuple


class Wide(NamedTuple):
    laws: dict[str, tuple]  # By variable: the family and its parameters, as hplp writes them.
    margins: list[str]  # The model fails if any is negative.

    def program(self) -> str:
        laws = (f"{x} ~ {law[0]}({', '.join(map(repr, law[1:]))})." for x, law in self.laws.items())
        return "\n".join([*laws, *(f"fails :- {margin} < 0." for margin in self.margins)])


def lognormal(mean: float, cov: float) -> tuple:
    sigma = math.sqrt(math.log1p(cov * cov))
    return "lognormal", round(math.log(mean) - sigma * sigma / 2, 6), round(sigma, 6)


def shaft() -> Wide:
    """Bending and torsion of a round shaft, by von Mises."""
    laws = {
        "strength": lognormal(400, 0.08),
        "d": ("uniform", 39.5, 40.5),
        "force": ("gumbel", 2600, 300),
        "arm": ("normal", 300, 6),
        "torque": ("normal", 900_000, 120_000),
    }
    return Wide(laws, ["strength - 10.186 / d ^ 3 * sqrt((force * arm) ^ 2 + 0.75 * torque ^ 2)"])


def concrete_beam() -> Wide:
    laws = {
        "area": ("normal", 1260, 40),
        "fy": lognormal(500, 0.06),
        "fc": lognormal(35, 0.15),
        "depth": ("normal", 550, 12),
        "width": ("normal", 300, 8),
        "dead": ("normal", 100, 10),
        "live": ("gumbel", 55, 12),
        "bias": lognormal(1, 0.05),
    }
    moment = "area * fy * (depth - 0.59 * area * fy / (fc * width)) / 1000000"
    return Wide(laws, [f"bias * {moment} - dead - live"])


def crack() -> Wide:
    """Cycles for a crack to grow to its critical size, by Paris's law with an exponent of 3."""
    laws = {
        "start": ("exponential", 5),
        "c": lognormal(2e-13, 0.35),
        "stress": ("weibull", 9, 42),
        "shape": ("normal", 1.12, 0.04),
        "toughness": lognormal(2200, 0.12),
        "peak": ("gumbel", 160, 14),
    }
    critical = "sqrt(3.1416) * shape * peak / toughness"
    life = f"2 * (1 / sqrt(start + 0.05) - {critical}) / (c * (shape * stress) ^ 3 * 5.568)"
    return Wide(laws, [f"{life} - 1500000"])


def slope() -> Wide:
    """Eight slices of a slip circle, each with its own cohesion and friction."""
    laws = {"water": ("beta", 2, 5), "unit": ("normal", 19, 1)}
    holding, driving = [], 0.0
    for i in range(8):
        laws |= {f"c{i}": lognormal(18, 0.3), f"phi{i}": ("normal", 0.5, 0.05)}
        angle, area = 0.1 * i + 0.05, 14 - (i - 3.5) ** 2
        normal = f"(unit * {area * math.cos(angle):.3f} - water * {4 * area:.3f})"
        holding.append(f"c{i} * {2 / math.cos(angle):.3f} + {normal} * tan(phi{i})")
        driving += area * math.sin(angle)
    return Wide(laws, [f"{' + '.join(holding)} - unit * {1.3 * driving:.3f}"])


def linkage() -> Wide:
    """The reach of twelve links, whose lengths and angles have flat tolerances."""
    laws, terms = {}, []
    for i in range(12):
        laws |= {f"l{i}": ("uniform", 19.9, 20.1), f"a{i}": ("triangular", -0.02, 0, 0.02)}
        terms.append(f"l{i} * cos({0.1 * i:.1f} + a{i})")
    nominal = sum(20 * math.cos(0.1 * i) for i in range(12))
    return Wide(laws, [f"{nominal + 1.5:.3f} - ({' + '.join(terms)})"])


def frame() -> Wide:
    """Twenty collapse mechanisms over twenty hinges and four loads."""
    rng = random.Random(1)
    laws = {f"m{i}": lognormal(100, 0.12) for i in range(20)}
    laws |= {f"p{i}": ("gumbel", 40, 7) for i in range(4)}
    margins = []
    for _ in range(20):
        hinges = " + ".join(f"{rng.choice([1, 2])} * m{i}" for i in rng.sample(range(20), 5))
        margins.append(hinges + "".join(f" - 2.5 * p{i}" for i in rng.sample(range(4), 2)))
    return Wide(laws, margins)


def project() -> Wide:
    """Thirty tasks in ten stages, with three routes of its own through them."""
    rng = random.Random(2)
    laws = {f"t{i}": ("triangular", 6 + i % 5, 9 + i % 5, 18 + i % 7) for i in range(30)}
    routes = [[3 * stage + rng.randrange(3) for stage in range(10)] for _ in range(12)]
    return Wide(laws, [f"165 - ({' + '.join(f't{i}' for i in route)})" for route in routes])


def portfolio() -> Wide:
    """Forty lognormal losses with three common factors."""
    rng = random.Random(3)
    laws = {f"{kind}{i}": ("normal", 0, 1) for kind, n in (("f", 3), ("e", 40)) for i in range(n)}
    losses = (f"exp({rng.uniform(0.1, 0.3):.2f} * f{i % 3} + 0.25 * e{i})" for i in range(40))
    return Wide(laws, [f"68 - ({' + '.join(losses)})"])


def bridge() -> Wide:
    """The deflection of a girder of thirty segments, each with its own stiffness and load."""
    laws, terms = {"modulus": lognormal(1, 0.06)}, []
    for i in range(30):
        laws |= {f"k{i}": lognormal(1, 0.1), f"w{i}": ("gumbel", 1, 0.2)}
        terms.append(f"{min(i + 0.5, 29.5 - i) / 225:.5f} * w{i} / k{i}")
    return Wide(laws, [f"1.55 * modulus - ({' + '.join(terms)})"])


def paraboloid() -> Wide:
    """One direction of failure, bent by 99 others."""
    laws = {f"u{i}": ("normal", 0, 1) for i in range(100)}
    return Wide(laws, [f"5 - u0 - 0.01 * ({' + '.join(f'u{i} ^ 2' for i in range(1, 100))})"])


MODELS = [
    shaft,
    crack,
    concrete_beam,
    slope,
    linkage,
    frame,
    project,
    portfolio,
    bridge,
    paraboloid,
]
