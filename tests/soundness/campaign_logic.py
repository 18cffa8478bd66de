"""Logic programs whose worlds can be listed, with every world's model found by iteration.

A continuous variable is listed by the cells between its limits. An observed value is one more
outcome, of infinitesimal weight: only the worlds with the fewest of those count.
"""

from fractions import Fraction
from functools import reduce
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from campaign_cases import Case, between, chance, lines, mp, real, show
from campaign_laws import INF, continuous, count
from campaign_single import COMPARISONS


class Literal(NamedTuple):
    text: str
    holds: object  # From the columns of all worlds to a column of truth values.


def _negated(literal):
    return Literal(f"\\+ ({literal.text})", lambda world: ~literal.holds(world))


def _joined(sign, parts):
    join = np.logical_and if sign == "," else np.logical_or
    text = f"{sign} ".join(part.text for part in parts)
    return Literal(f"({text})", lambda world: reduce(join, (part.holds(world) for part in parts)))


def _atom(name):
    return Literal(name, lambda world: world[name].astype(bool))


class Program:
    def __init__(self, rng, number):
        self.rng, self.number = rng, number
        self.clauses, self.literals, self.observations = [], [], []
        self.choices = {}  # For each, its outcomes: a value, a weight, and whether a density.
        self.strata = []  # Each is a list of rules: a name and a body.

    def size(self):
        return np.prod([len(outcomes) for outcomes in self.choices.values()])

    def choice(self, weights):
        name = f"choice{len(self.choices)}"
        self.choices[name] = [(i, self.number(w), 0) for i, w in enumerate(weights)]
        return name

    def literal(self):
        literal = self.rng.choice(self.literals)
        return _negated(literal) if self.rng.random() < 0.3 else literal

    def formula(self, extra=()):
        parts = [self.literal() for _ in range(self.rng.randint(not extra, 2))]
        return _joined(self.rng.choice(",;"), [*parts, *extra])

    def fact(self):
        p = self.rng.choice([Fraction(0), Fraction(1), *[chance(self.rng)] * 20])
        name = self.choice([1 - p, p])
        self.clauses.append(f"{show(p)}::{name}.")
        self.literals.append(_atom(name))

    def stratum(self):
        """Rules, some of them annotated disjunctions, that may use each other positively."""
        rng, rules = self.rng, []
        heads = [f"p{len(self.strata)}{letter}" for letter in "abc"[: rng.randint(1, 3)]]
        for head in heads + rng.choices(heads, k=rng.randint(0, 3)):
            parts = [self.literal() for _ in range(rng.randint(1, 2))]
            body = _joined(",", parts + [_atom(rng.choice(heads))] * (rng.random() < 0.4))
            if rng.random() < 0.7 or self.size() > 100:
                self.clauses.append(f"{head} :- {body.text}.")
                rules.append((head, body.holds))
                continue
            own = [head, *(other for other in heads if other != head)][: rng.randint(1, 2)]
            weights = [chance(rng)]
            weights += [(1 - weights[0]) * rng.choice([1, Fraction(1, 2)])] * (len(own) - 1)
            name = self.choice([*weights, 1 - sum(weights)])
            annotated = "; ".join(f"{show(w)}::{h}" for w, h in zip(weights, own, strict=True))
            self.clauses.append(f"{annotated} :- {body.text}.")
            rules += [
                (h, lambda world, i=i, n=name, b=body: (world[n] == i) & b.holds(world))
                for i, h in enumerate(own)
            ]
        self.strata.append(rules)
        self.literals += [_atom(head) for head in heads] * 2

    def _component(self, limits, observed):
        """A distribution's text, and the choice that lists its values."""
        rng, name, kind = self.rng, f"choice{len(self.choices)}", self.rng.random()
        if kind < 0.3:
            values, p = rng.sample([*limits, Fraction(7)], 2), chance(rng)
            self.choices[name] = [(values[0], real(p), 0), (values[1], real(1 - p), 0)]
            return f"{{{show(p)}: {show(values[0])}, {show(1 - p)}: {show(values[1])}}}", name
        if kind < 0.45:  # Cut at each limit and just below it.
            law, step = count(rng), Fraction(1, 1000)
            cuts = sorted({*limits, *(limit - step for limit in limits)})
            self.choices[name] = [(cuts[-1] + 1, law.sf(cuts[-1]), 0)] + [
                (hi, mass, 0) for lo, hi in pairwise([-INF, *cuts]) if (mass := law.mass(lo, hi))
            ]
            return str(law), name
        while observed in (law := continuous(rng)).ends():
            pass
        self.choices[name] = [
            (limits[-1] + 1 if hi == INF else hi - Fraction(1, 1000), law.mass(lo, hi), 0)
            for lo, hi in pairwise([-INF, *limits, INF])
        ] + [(observed, law.density(observed), 1)]
        return str(law), name

    def variable(self):
        """Its clauses may leave it undefined, or mix point masses with densities."""
        rng, name = self.rng, f"x{len(self.choices)}"
        limits = sorted(Fraction(k, 2) for k in rng.sample(range(-2, 5), rng.randint(1, 2)))
        observed, guard = rng.choice(limits), self.rng.choice(self.literals[:2])
        guards = rng.choice([[None], [guard], [guard, _negated(guard)], [guard, None]])
        parts = []
        for when in guards:
            text, choice = self._component(limits, observed)
            self.clauses.append(f"{name} ~ {text}{f' :- {when.text}' if when else ''}.")
            parts.append((when, choice))

        def test(compare, limit):
            def holds(world):
                result = np.False_
                for when, choice in reversed(parts):
                    own = compare(world[choice], float(limit))
                    result = np.where(when.holds(world), own, result) if when else own
                return result

            return holds

        for limit in limits:
            sign = rng.choice(list(COMPARISONS))
            literal = Literal(f"{name} {sign} {show(limit)}", test(COMPARISONS[sign], limit))
            self.literals += [literal] * 2
        self.observations.append(Literal(f"{name} ~= {show(observed)}", test(np.equal, observed)))

    def worlds(self):
        """Columns of values, the weights, and how many densities each weight has."""
        outcomes = self.choices.values()
        table = np.array(list(product(*([float(o[0]) for o in own] for own in outcomes))))
        world = dict(zip(self.choices, table.T, strict=True))
        for rules in self.strata:
            world |= {head: np.zeros(len(table), bool) for head, _ in rules}
            for _ in range(len(rules)):
                for head, body in rules:
                    world[head] = world[head] | body(world)
        weights = reduce(np.multiply.outer, (np.array([o[1] for o in own]) for own in outcomes))
        orders = reduce(np.add.outer, (np.array([o[2] for o in own]) for own in outcomes))
        return world, weights.ravel(), orders.ravel()

    def case(self, given, factors=(), **options):
        goal, (world, weights, orders) = self.formula(), self.worlds()
        kept = weights != 0
        for literal in given:
            kept &= literal.holds(world)
        for literal, log in factors:
            self.clauses.append(f"factor({literal.text}, {show(log)}).")
            where = literal.holds(world) & kept
            weights[where] = weights[where] * mp.exp(real(log))
        truth = None
        if kept.any():
            kept &= orders == orders[kept].min()
            truth = sum(weights[kept & goal.holds(world)]) / sum(weights[kept])
        return Case(lines(self.clauses), goal.text, truth, tuple(g.text for g in given), **options)


def discrete(rng):
    program = Program(rng, Fraction)
    for _ in range(rng.randint(2, 5)):
        program.fact()
    for _ in range(rng.randint(1, 3)):
        program.stratum()
    return program.case([program.formula() for _ in range(rng.randint(0, 2))], reaches=1e-9)


def mixed(rng):
    program = Program(rng, real)
    for _ in range(2):
        p = chance(rng)
        name = program.choice([1 - p, p])
        program.clauses.append(f"{show(p)}::{name}.")
        program.literals.append(_atom(name))
    for _ in range(rng.randint(1, 3)):
        if program.size() < 50:
            program.variable()
    observing = rng.random() < 0.6
    if observing and rng.random() < 0.3:
        program.literals += program.observations
    for _ in range(rng.randint(0, 2)):
        program.stratum()
    given = [program.formula() for _ in range(rng.randint(0, 1))]
    seen = program.observations
    if observing:
        some = [
            _joined(";", [rng.choice([x, _joined(",", [program.literal(), x])]) for x in seen])
            for _ in range(2)
        ]
        given += rng.choice(
            [seen, seen[:1], [program.formula(seen[:1])], some[:1], some, some + seen]
        )
    program.literals += seen
    logs = [between(rng, -3, 3) * rng.choice([1, 1, 100]) for _ in range(rng.choice([0, 0, 1, 2]))]
    factors = [(program.formula(), log) for log in logs]
    return program.case(given, factors, reaches=1e-6, may_refuse=observing)


def credal(rng):
    """Regions are ranges, so a few points in each stand for all of its values."""
    names, clauses, regions = ["u", "v", "w"][: rng.randint(1, 3)], [], []
    for name in names:
        p, own, texts = between(rng, 0.05, 0.95), [], []
        for weight in (p, 1 - p):
            lo, hi = sorted(rng.sample(range(4), 2))
            signs = rng.choices(["<", "=<"], k=2)
            points = np.arange(8 * lo + (signs[0] == "<"), 8 * hi + (signs[1] == "=<")) / 8
            own.append((weight, points))
            texts.append(f"{show(weight)}: ({lo} {signs[0]} {name}, {name} {signs[1]} {hi})")
        clauses.append(f"{name} ~ {{{', '.join(texts)}}}.")
        regions.append(own)
    p = between(rng, 0.05, 0.95)
    regions.append([(p, [1]), (1 - p, [0])])

    def comparison():
        """Differences of two variables keep every corner on the grid of eighths."""
        a, b, limit = rng.choice(names), rng.choice([*names, "0"]), rng.randint(-1, 2)
        sign = rng.choice(list(COMPARISONS))
        return Literal(
            f"{a} - {b} {sign} {show(limit)}",
            lambda world: COMPARISONS[sign](world[a] - world.get(b, 0), limit),
        )

    program = Program(rng, Fraction)
    program.literals = [comparison() for _ in range(4)] + [_atom("f")]
    goal, given = program.formula(), [program.formula() for _ in range(rng.randint(0, 1))]
    sure, possible = [Fraction(0)] * 2, [Fraction(0)] * 2  # Of the goal, then of its negation.
    for chosen in product(*regions):
        weight = np.prod([w for w, _ in chosen])
        world = dict(zip([*names, "f"], np.meshgrid(*(x for _, x in chosen)), strict=True))
        holds, seen = goal.holds(world), given[0].holds(world) if given else True
        for side, where in enumerate([holds & seen, ~holds & seen]):
            sure[side] += weight * bool(where.all())
            possible[side] += weight * bool(where.any())

    def least(side):
        return sure[side] / (sure[side] + possible[1 - side]) if possible[1 - side] else 1

    truth = (least(0), 1 - least(1)) if any(possible) else None
    text = lines(clauses, f"{show(p)}::f.")
    return Case(text, goal.text, truth, tuple(g.text for g in given), reaches=1e-6)
