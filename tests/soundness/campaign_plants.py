"""Plants of up to 200 variables, in no particular language, whose parts share a load and a mode.

Given those two, each part has a closed form in SciPy. So the truth is a sum over the modes and a
quadrature over the load. Numbers and conditions are tuples, such as ("<", ("+", "x1", 2), "load").
"""

import functools
import itertools
import math
from fractions import Fraction

import numpy as np
from campaign_cases import between, rounded
from scipy import special, stats

SCORES = np.linspace(-8, 8, 3201)  # Of the load, as a standard normal.
COARSER = [slice(start, None, step) for step in (2, 3) for start in range(step)]
HALF = Fraction(1, 2)

# SciPy's family and arguments, from the parameters of a .pl file.
SCIPY = {
    "normal": lambda m, s: (stats.norm, m, s),
    "uniform": lambda a, b: (stats.uniform, a, b - a),
    "gamma": lambda k, scale: (stats.gamma, k, 0, scale),
    "lognormal": lambda m, s: (stats.lognorm, s, 0, math.exp(m)),
    "beta": lambda a, b: (stats.beta, a, b),
    "weibull": lambda k, scale: (stats.weibull_min, k, 0, scale),
    "gumbel": lambda m, s: (stats.gumbel_r, m, s),
    "logistic": lambda m, s: (stats.logistic, m, s),
}
LOADS = [
    ("normal", 2, HALF), ("uniform", 1, 3), ("gamma", 8, HALF / 2), ("lognormal", HALF, HALF / 2),
    ("weibull", 3, 2), ("gumbel", 2, HALF / 2), ("truncated", ("normal", 2, 1), 1, 4),
]  # fmt: skip
LAWS = {"pclp": {"normal"}, "xml": {"normal", "uniform", "gamma", "lognormal", "beta"}}
POSITIVE = {"uniform", "gamma", "lognormal", "weibull", "truncated"}


def scipy(function, law, x):
    """`function` is cdf, ppf or isf, or pdf for a law that is not truncated."""
    if law[0] != "truncated":
        family, *arguments = SCIPY[law[0]](*map(float, law[1:]))
        return getattr(family, function)(x, *arguments)
    low, high = scipy("cdf", law[1], np.array(law[2:], float))
    if function == "cdf":
        return np.clip((scipy("cdf", law[1], x) - low) / (high - low), 0, 1)
    return scipy("ppf", law[1], low + (x if function == "ppf" else 1 - x) * (high - low))


@functools.cache
def _grid(law):
    tail = special.ndtr(-np.abs(SCORES))
    return np.where(SCORES < 0, scipy("ppf", law, tail), scipy("isf", law, tail))


def _at_least(k, chances):
    counts = [1.0] + [0.0] * k  # The last stands for k or more.
    for p in chances:
        moved = [stay * (1 - p) + below * p for below, stay in itertools.pairwise([0, *counts])]
        counts = [*moved[:-1], counts[-1] + counts[-2] * p]
    return counts[-1]


class Plant:
    """`languages` are those that it must be possible to write it in.

    `shared_load` and `facts` are the shares of parts that depend on the load and that are facts.
    """

    def __init__(self, rng, size, languages=(), shared_load=None, facts=0):
        self.rng, self.plain = rng, "pclp" in languages
        self.names = {*SCIPY, "truncated"}.intersection(*filter(None, map(LAWS.get, languages)))
        load = rng.choice([law for law in LOADS if law[0] in self.names])
        modes = rng.choice([[HALF] * 2, [Fraction(n, 10) for n in (7, 2, 1)]])
        self.laws = {"load": load, "mode": ("choice", *modes)}
        self.load, self.mode = _grid(load), np.arange(len(modes))[:, None]
        self.weights = np.array(modes, float)[:, None] * stats.norm.pdf(SCORES)
        self.coupling = rng.choice([0, 0.3, 1, 1]) if shared_load is None else shared_load
        self.chances = {}  # Of each part, given the mode and the load.
        self.groups = {}  # Each common-cause group's total, beta factor and members.
        self.rarity = rng.choice([0.3, 0.3, 0.05, 0.001])
        kinds = [self._fact, self._threshold, self._sum]
        if not self.plain:
            kinds += [self._extreme, self._chain, self._gammas]
            kinds += [self._wear, self._product] * (load[0] in POSITIVE)
        self.kinds = rng.sample(kinds, rng.randint(1, min(4, len(kinds))))
        self.facts = facts
        self.shared = [self._part() for _ in range(rng.choice([0, 0, 1, 2, 3]))]
        parts = self._group() if rng.random() < 0.3 and facts < 1 else []
        while len(self.laws) < size or not parts:
            parts.append(self._part())
        self.given, self.readings = None, {}
        if rng.random() < 0.3:
            self._read()
        if rng.random() < 0.3:
            seen = self._tree([*rng.sample(parts, 1), self._part()])
            self.given = seen if self.integral(self.chance(seen))[0] > 1e-3 else None
        self.goal = self._tree(parts)

    # Parts

    def _variable(self, law):
        self.laws[name := f"x{len(self.laws) - 1}"] = law
        return name

    def _law(self, names=None):
        rng = self.rng
        name = rng.choice(sorted(names or self.names))
        if name == "truncated":
            inner = self._law(SCIPY)
            ends = scipy("ppf", inner, [rng.uniform(0.01, 0.4), rng.uniform(0.6, 0.99)])
            return name, inner, *map(rounded, ends)
        first, second = between(rng, 1, 3), between(rng, 0.3, 1)
        if name == "lognormal":
            return name, first - 2, second
        return name, first, first + second if name in ("uniform", "beta") else second

    def _part(self):
        if self.rng.random() < self.facts:
            wears = self.laws["load"][0] in POSITIVE and self.rng.random() < 0.5
            test, chance = self._wear() if wears else self._fact()
        elif self.rng.random() < 0.06:
            k = self.rng.randrange(len(self.mode))
            test, chance = self.rng.choice(self.kinds)()
            test, chance = ("and", ("is", "mode", k), test), chance * (self.mode == k)
        else:
            test, chance = self.rng.choice(self.kinds)()
        self.chances[test] = chance
        return test

    def _below(self, number, cdf, low_value):
        """The number, shifted so that the low value meets a typical load, is below the load."""
        if self.rng.random() >= self.coupling:
            return ("<", number, limit := rounded(low_value)), cdf(float(limit))
        shift = rounded(2 - low_value)
        return ("<", ("+", number, shift), "load"), cdf(self.load - float(shift))

    def _level(self):
        return self.rarity * self.rng.uniform(0.3, 2)

    def _fact(self):
        p = rounded(self._level(), 2)
        return ("fact", self._variable(("flip", p))), float(p)

    def _wear(self):
        rate = rounded(self._level() / 2, 2)
        law = "flip", ("wear", rate, "load")
        return ("fact", self._variable(law)), -np.expm1(-float(rate) * self.load)

    def _threshold(self):
        laws = [self._law() for _ in self.mode] if self.rng.random() < 0.25 else [self._law()]
        name = self._variable(("switch", *laws) if laws[1:] else laws[0])

        def cdf(x):
            return np.array([np.atleast_1d(scipy("cdf", law, x)) for law in laws])

        return self._below(name, cdf, scipy("ppf", laws[0], self._level()))

    def _total(self, laws, total):
        number = "+", *map(self._variable, laws)
        cdf = functools.partial(scipy, "cdf", total)
        return self._below(number, cdf, scipy("ppf", total, self._level()))

    def _sum(self):
        laws = [self._law(["normal"]) for _ in range(self.rng.randint(2, 6))]
        deviation = math.hypot(*(law[2] for law in laws))
        return self._total(laws, ("normal", sum(law[1] for law in laws), deviation))

    def _gammas(self):
        shapes = [between(self.rng, 1, 3) for _ in range(self.rng.randint(2, 4))]
        return self._total([("gamma", k, HALF) for k in shapes], ("gamma", sum(shapes), HALF))

    def _extreme(self):
        laws = [self._law() for _ in range(self.rng.randint(2, 4))]
        kind, needed = self.rng.choice([("min", 1), ("max", len(laws))])
        low = {"min": min, "max": max}[kind](scipy("ppf", law, self._level()) for law in laws)
        number = kind, *map(self._variable, laws)
        return self._below(
            number, lambda x: _at_least(needed, [scipy("cdf", law, x) for law in laws]), low
        )

    def _chain(self):
        name, steps = "load", self.rng.randint(1, 4)
        for _ in range(steps):
            name = self._variable(("normal", name, HALF))
        spread = math.sqrt(steps) / 2
        limit = rounded(2 - spread * special.ndtri(self._level()))
        return ("<", limit, name), special.ndtr((self.load - float(limit)) / spread)

    def _product(self):
        laws = [self._law(["lognormal"]) for _ in range(self.rng.randint(2, 3))]
        total = "lognormal", sum(law[1] for law in laws), math.hypot(*(law[2] for law in laws))
        factor = rounded(2 / scipy("ppf", total, self._level()))
        test = "<", ("*", factor, *map(self._variable, laws)), "load"
        return test, scipy("cdf", total, self.load / float(factor))

    def _group(self):
        """Members that fail alone or, by the beta-factor model, all together."""
        total, beta = rounded(self._level(), 2), between(self.rng, 0.05, 0.3)
        common, *alone = (
            ("fact", self._variable(("flip", total * share)))
            for share in [beta, *[1 - beta] * self.rng.randint(2, 4)]
        )
        self.chances |= {fact: float(self.laws[fact[1]][1]) for fact in (common, *alone)}
        members = [("or", own, common) for own in alone]
        self.groups[common[1]] = total, beta, members
        return list(members)

    def _read(self):
        for _ in range(1 if self.plain else self.rng.choice([1, 2, 8])):
            value = between(self.rng, 1.5, 3)
            if self.plain:
                self.readings["+", "load", self._variable(("normal", 0, 1))] = value
            else:
                self.readings[self._variable(("normal", "load", 1))] = value
            self.weights = self.weights * stats.norm.pdf(self.load, float(value))

    # Gates

    def _tree(self, parts):
        """Each part is used once, but for the shared ones. Gates keep clear of 0 and 1."""
        rng = self.rng
        parts = parts + [p for p in self.shared for _ in range(rng.randint(0, 3))]
        rng.shuffle(parts)
        typical = {part: self._typical(part) for part in parts}
        while len(parts) > 1:
            width = rng.choice([2, 2, 3, 4, 6, 30])
            inputs, parts = parts[:width], parts[width:]
            if rng.random() < 0.1:
                typical["not", inputs[0]] = 1 - typical[inputs[0]]
                inputs[0] = "not", inputs[0]
            chances = [typical[part] for part in inputs]
            k = min(int(sum(chances) + rng.choice([0.7, 1, 1, 2])) or 1, len(inputs))
            gate = ("or",) if k == 1 else ("and",) if k == len(inputs) else ("atleast", k)
            if len(inputs) == 2 and rng.random() < 0.1:
                gate = ("xor",)
            typical[*gate, *inputs] = _at_least(k, chances)
            parts.append((*gate, *inputs))
        return parts[0]

    def _typical(self, part):
        return float((self.given_parts(part, {}) * self.weights).sum() / self.weights.sum())

    # The truth

    def given_parts(self, formula, fixed):
        if formula in self.chances:
            return fixed.get(formula, self.chances[formula])
        kind, *inputs = formula
        k = inputs.pop(0) if kind == "atleast" else 1
        chances = [self.given_parts(part, fixed) for part in inputs]
        if kind == "xor":
            return chances[0] * (1 - chances[1]) + chances[1] * (1 - chances[0])
        if kind == "not":
            return 1 - chances[0]
        return math.prod(chances) if kind == "and" else _at_least(k, chances)

    def _parts(self, formula):
        if formula in self.chances:
            return [formula]
        return [part for x in formula[1:] if isinstance(x, tuple) for part in self._parts(x)]

    def chance(self, *formulas):
        """That all hold, for each mode and load. Parts that are used twice are split on."""
        formula = "and", *filter(None, formulas)
        parts = self._parts(formula)
        twice = [part for part in dict.fromkeys(parts) if parts.count(part) > 1]
        total = np.zeros_like(self.weights)
        for truths in itertools.product((0.0, 1.0), repeat=len(twice)):
            fixed = dict(zip(twice, truths, strict=True))
            weight = math.prod(
                self.chances[p] if t else 1 - self.chances[p] for p, t in fixed.items()
            )
            total += weight * self.given_parts(formula, fixed)
        return total

    def integral(self, values, given=1):
        """The posterior mean and its error, from how far coarser grids differ."""
        top, bottom = ((self.weights * x).sum(axis=0) for x in (values, given))
        mean, *others = (top[s].sum() / bottom[s].sum() for s in [slice(None), *COARSER])
        return mean, 2 * max(abs(mean - other) for other in others) + 1e-11

    def probability(self, *formulas, given=()):
        seen = self.given, *given
        return self.integral(self.chance(*formulas, *seen), self.chance(*seen))
