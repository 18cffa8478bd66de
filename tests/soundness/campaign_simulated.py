"""Programs of any shape, each written twice at once: as text, and as a NumPy simulation.

The simulation is a blunt oracle. These programs get their sharp test from a second run under
other planner rules, whose bounds must meet the first run's.
"""

import math
import re
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from campaign_cases import UNKNOWN, Case, between, call, lines, show
from campaign_laws import STANDARD
from campaign_single import COMPARISONS

DRAWS = 20_000
SURPRISE = 25  # A correct bound misses the simulation's range once in e ** SURPRISE programs.


class Twin(NamedTuple):
    text: str
    draws: object  # NaN where a number is undefined.


def _constant(x):
    return Twin(show(x), np.full(DRAWS, float(x)))


def _defined(x):
    return np.where(np.isfinite(x), x, np.nan)


FUNCTIONS = [
    *[("({} + {})", np.add), ("({} - {})", np.subtract)] * 4,
    *[("({} - 2 * {})", lambda a, b: a - 2 * b)] * 3,
    *[("max({}, {})", np.maximum), ("min({}, {})", np.minimum), ("({} * {})", np.multiply)] * 2,
    ("({} / {})", lambda a, b: _defined(a / b)),
    ("max({}, 0.5)", lambda a, _: np.maximum(a, 0.5)),
    ("(0 * {} + {})", lambda a, b: 0 * a + b),
    ("abs({})", lambda a, _: np.abs(a)),
    ("sqrt({})", lambda a, _: np.sqrt(a)),
    ("log({})", lambda a, _: _defined(np.log(a))),
    ("exp(max(min({}, 3), -3))", lambda a, _: np.exp(np.clip(a, -3, 3))),
    ("sin({})", lambda a, _: np.sin(a)),
    ("floor({})", lambda a, _: np.floor(a)),
    ("({} ** 2)", lambda a, _: a * a),
    ("({} ** 3)", lambda a, _: a * a * a),
]  # fmt: skip


class Simulation:
    def __init__(self, rng):
        self.rng, self.generator = rng, np.random.default_rng(rng.getrandbits(32))
        self.clauses, self.numbers, self.facts = [], [], []
        self.window = 0  # Only the numbers from this one on are used.

    def recent(self):
        return self.numbers[max(self.window, 0) :]

    def _law(self, positive=None):
        """`positive` is a number that the clause's body keeps between 0 and 5."""
        rng, g, earlier = self.rng, self.generator, self.recent()
        loc = _constant(between(rng, -2, 2))
        scale, shape = (_constant(between(rng, 0.8, 2.5)) for _ in range(2))
        if earlier and rng.random() < 0.3:
            loc = rng.choice(earlier)
        if earlier and rng.random() < 0.15:
            x = rng.choice(earlier)
            size = Twin(f"min(abs({x.text}), 3) + 1", np.minimum(np.abs(x.draws), 3) + 1)
            scale, shape = rng.choice([(size, shape), (scale, size)])
        if positive:
            size = Twin(positive.text, np.clip(positive.draws, 1e-6, 5))
            larger = Twin(f"{size.text} + 0.8", size.draws + 0.8)
            scale, shape = rng.choice([(size, shape), (scale, larger), (size, larger)])
        counts = ["poisson", "binomial", "uniform_int"] * (3 if positive else 1)
        name = rng.choice([*STANDARD, *["normal"] * 3, *counts, "finite", "finite"])
        m, s, a = (np.nan_to_num(x.draws, nan=1) for x in (loc, scale, shape))
        end = Twin(f"{loc.text} + {scale.text}", loc.draws + scale.draws)
        fifth, whole = (
            Twin(text.format(scale.text), scale.draws) for text in ("({}) / 5", "floor({})")
        )
        p = between(rng, 0.1, 0.9)
        parameters, draw = {
            "gaussian": ((loc, scale), lambda: g.normal(m, np.sqrt(s))),
            "student_t": ((shape, loc, scale), lambda: m + s * g.standard_t(a)),
            "exponential": ((scale,), lambda: g.exponential(1 / s)),
            "gamma": ((shape, scale), lambda: g.gamma(a, s)),
            "inverse_gamma": ((shape, scale), lambda: s / g.gamma(a)),
            "weibull": ((shape, scale), lambda: s * g.weibull(a)),
            "lognormal": ((_constant(0), _constant(p)), lambda: g.lognormal(0, float(p), DRAWS)),
            "uniform": ((loc, end), lambda: m + s * g.random(DRAWS)),
            "triangular": ((loc, loc, end), lambda: m + s * g.triangular(0, 0, 1, DRAWS)),
            "beta": ((shape, _constant(p + 1)), lambda: g.beta(a, float(p + 1))),
            "poisson": ((scale,), lambda: g.poisson(s)),
            "binomial": ((_constant(3), fifth), lambda: g.binomial(3, s / 5)),
            "uniform_int": ((_constant(0), whole), lambda: g.integers(s.astype(int) + 1)),
            "finite": ((), lambda: g.choice([-1, 0.5, 2], DRAWS)),
        }.get(name, ((loc, scale), lambda: m + s * STANDARD[name].draw(g, DRAWS)))
        text = call(name, *(x.text for x in parameters)) if parameters else "uniform([-1, 0.5, 2])"
        return Twin(text, draw() + 0.0 * sum(x.draws for x in parameters))

    def fact(self):
        name, p = f"f{len(self.facts)}", between(self.rng, 0.1, 0.9)
        self.clauses.append(f"{show(p)}::{name}.")
        self.facts.append(Twin(name, self.generator.random(DRAWS) < p))

    def variable(self):
        name, law, kind = f"x{len(self.numbers)}", self._law(), self.rng.random()
        if kind < 0.65:
            self.clauses.append(f"{name} ~ {law.text}.")
            draws = law.draws
        else:
            when = self.rng.choice(self.facts)
            if self.recent() and kind < 0.87:
                x = self.rng.choice(self.recent())
                when = Twin(f"({x.text} > 0, {x.text} < 5)", (x.draws > 0) & (x.draws < 5))
                law = self._law(positive=x)
            self.clauses.append(f"{name} ~ {law.text} :- {when.text}.")
            draws = np.where(when.draws, law.draws, np.nan)
            if self.rng.random() < 0.8:
                other = self._law()
                self.clauses.append(f"{name} ~ {other.text} :- \\+ {when.text}.")
                draws = np.where(when.draws, draws, other.draws)
        self.numbers.append(Twin(name, draws))

    def expression(self, depth):
        if not depth or self.rng.random() < 0.25:
            return self.rng.choice(self.recent())
        (template, function), a, b = (
            self.rng.choice(FUNCTIONS),
            *(self.expression(depth - 1) for _ in range(2)),
        )
        draws = function(a.draws, b.draws)
        never = np.isnan(draws).all()  # As log(x - x), which the language calls a mistake.
        return a if never else Twin(template.format(a.text, b.text), draws)

    def comparison(self):
        while True:
            side, sign = self.expression(self.rng.randint(0, 2)), self.rng.choice(list(COMPARISONS))
            typical = np.nan_to_num(side.draws[0])
            limit = Fraction(round(2 * min(max(typical, -20), 20)), 2)
            near = np.abs(side.draws - float(limit)) < 1e-9
            if not (near & (side.draws != float(limit))).any():  # Rounding would decide this tie.
                holds = COMPARISONS[sign](side.draws, float(limit))
                return Twin(f"{side.text} {sign} {show(limit)}", holds)

    def weigh(self, atoms, given):
        """Adds a noisy reading or a factor; returns the draws that rejection keeps."""
        rng, x, name = self.rng, self.expression(1), f"reading{len(self.clauses)}"
        value, uniform = between(rng, -1, 2), self.generator.random(DRAWS)
        if rng.random() < 0.3:
            when = self.formula(atoms, 0)
            self.clauses.append(f"factor({when.text}, {show(value)}).")
            return np.log(uniform) < float(value) * when.draws - max(float(value), 0)
        z = np.abs(x.draws - float(value))
        law, likelihood = rng.choice(
            [
                (f"normal({x.text}, 1)", np.exp(-z * z / 2)),
                (f"laplace({x.text}, 1)", np.exp(-z)),
                (f"student_t(1, {x.text}, 1)", 1 / (1 + z * z)),
                (f"uniform({x.text} - 1.01, {x.text} + 1.01)", z < 1.01),
            ]
        )
        self.clauses.append(f"{name} ~ {law}.")
        given.append(f"{name} ~= {show(value)}")
        return uniform < likelihood

    def formula(self, atoms, depth):
        if not depth or self.rng.random() < 0.2:
            atom = self.rng.choice(atoms)
            return Twin(f"\\+ {atom.text}", ~atom.draws) if self.rng.random() < 0.3 else atom
        a, b = (self.formula(atoms, depth - 1) for _ in range(2))
        if self.rng.random() < 0.5:
            return Twin(f"({a.text}, {b.text})", a.draws & b.draws)
        return Twin(f"({a.text} ; {b.text})", a.draws | b.draws)


@np.errstate(all="ignore")
def anything(rng):
    simulation = Simulation(rng)
    for _ in range(2):
        simulation.fact()
    for _ in range(rng.randint(2, 4)):
        simulation.variable()
    atoms = [simulation.comparison() for _ in range(rng.randint(1, 3))]
    atoms += simulation.facts[: rng.randint(0, 1)]
    goal, given = simulation.formula(atoms, rng.randint(0, 2)), simulation.formula(atoms, 1)
    kept, given = (given.draws, [given.text]) if rng.random() < 0.4 else (np.ones(DRAWS, bool), [])
    for _ in range(rng.choice([0, 0, 0, 1, 1, 2])):
        kept = kept & simulation.weigh(atoms, given)
    text, mean = lines(simulation.clauses), rng.random() < 0.15
    if mean:
        x = simulation.expression(1)
        goal = Twin(f"max(0, min({x.text}, 1))", np.clip(x.draws, 0, 1))
    values = goal.draws[kept & ~np.isnan(goal.draws)]
    if len(values) < 1000:
        return anything(rng)
    error = math.sqrt(2 * SURPRISE * values.var() / len(values)) + 3 * SURPRISE / len(values)
    return Case(text, goal.text, values.mean(), tuple(given), error=error, mean=mean)


def distorted(rng):
    """Has some of its decimals moved far away. Only the second run can tell if it is wrong."""
    case, power = anything(rng), rng.choice([3, 8, 15, 40, 160, 300])

    def moved(number):
        return f"{number[0]}e{rng.randint(-power, power)}" if rng.random() < 0.25 else number[0]

    text, goal, *given = (
        re.sub(r"\b\d+\.\d+\b(?!::)", moved, part) for part in (case.text, case.goal, *case.given)
    )
    return Case(text, goal, UNKNOWN, tuple(given), mean=case.mean)
