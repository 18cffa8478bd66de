"""Programs of up to 200 variables, in every language, on which several planner rules meet."""

import itertools
import math
import re
from collections import defaultdict
from fractions import Fraction

import campaign_evidence as evidence
import campaign_logic as logic
import campaign_single as single
import campaign_sums as sums
import campaign_vectors as vectors
import numpy as np
from campaign_cases import Case, chance, lines, real, show
from campaign_plants import Plant
from campaign_simulated import SURPRISE, Simulation, Twin
from campaign_writers import EFFORT, WRITERS, decimal


def plant_size(rng):
    return rng.choice([4, 8, 20, 20, 40, 40, 80, 200])


def _plant(rng, language):
    return WRITERS[language](Plant(rng, plant_size(rng), [language]), rng).case()


def prolog(rng):
    return _plant(rng, "pl")


def blog(rng):
    return _plant(rng, "blog")


def pclp(rng):
    return _plant(rng, "pclp")


def open_psa(rng):
    return _plant(rng, "xml")


# Small programs of other families, side by side

SMALL = [
    single.tails, single.nonlinear, logic.mixed, logic.discrete, sums.sums, sums.extremes,
    evidence.gaussian, evidence.conjugate, evidence.compound, vectors.truncations,
]  # fmt: skip
DEFINED = re.compile(r"(?:^|::|\. +)(?:\\\+ *)?([a-z]\w*)", re.MULTILINE)


def _renamed(case, suffix):
    names = set(DEFINED.findall(case.text)) - {"evidence", "factor", "query", "observation"}
    pattern = re.compile(rf"\b({'|'.join(names)})\b")
    return [pattern.sub(rf"\1_{suffix}", part) for part in (case.text, case.goal, *case.given)]


def assemblies(rng):
    """A vote among independent programs, each with its own evidence."""
    size, clauses, given, counts, error = rng.randint(4, 16), [], [], [1], 1e-29
    while len(counts) <= size:
        case = rng.choice(SMALL)(rng)
        if case.truth is None or case.mean or case.may_refuse:
            continue
        text, goal, *seen = _renamed(case, len(counts))
        clauses += [text, f"part({len(counts)}) :- {goal}."]
        given, error, p = given + seen, error + case.error, real(case.truth)
        counts = [a * p + b * (1 - p) for a, b in itertools.pairwise([0, *counts, 0])]
    k = min(max(counts.index(max(counts)) + rng.randint(0, 2), 1), size)
    goal = f"atleast({k}, [{', '.join(f'part({i + 1})' for i in range(size))}])"
    return Case(lines(clauses), goal, sum(counts[k:]), tuple(given), error, effort=EFFORT)


@np.errstate(all="ignore")
def crowds(rng):
    """Free combinations of 20 to 60 variables, against a simulation."""
    simulation, atoms = Simulation(rng), []
    for _ in range(4):
        simulation.fact()
    for _ in range(rng.randint(5, 15)):
        simulation.window = len(simulation.numbers) - rng.choice([0, 1, 4])
        for _ in range(4):
            simulation.variable()
        atoms.append(simulation.formula([simulation.comparison(), *simulation.facts[:1]], 1))
    if any(np.isnan(x.draws).all() for x in simulation.numbers):  # That would be a mistake.
        return crowds(rng)
    votes = sum(atom.draws.astype(int) for atom in atoms)
    k = max(int(np.quantile(votes, rng.choice([0.1, 0.5, 0.95]))), 1)
    goal = Twin(f"atleast({k}, [{', '.join(atom.text for atom in atoms)}])", votes >= k)
    seen = rng.choice(atoms)
    given = (seen.text,) if seen.draws.mean() > 0.2 and rng.random() < 0.4 else ()
    values = goal.draws[seen.draws] if given else goal.draws
    error = math.sqrt(2 * SURPRISE * values.var() / len(values)) + 3 * SURPRISE / len(values)
    return Case(lines(simulation.clauses), goal.text, values.mean(), given, error, effort=EFFORT)


# Bayesian networks

REACH = 3  # Parents are among this many variables before, so that a forward pass is exact.


def _row(rng, size):
    row = [Fraction(rng.choice([0, 1, 1, 2, 4]), 20) for _ in range(size - 1)]
    row[:1] = [chance(rng, 0.2) / 2] * bool(row)
    return rng.sample([*row, 1 - sum(row)], size)


class Network:
    def __init__(self, rng, size):
        self.sizes = [rng.choice([1, 2, 2, 2, 2, 3, 3, 4]) for _ in range(size)]
        self.parents, self.rows = [], []
        for i, size in enumerate(self.sizes):
            before = range(max(i - REACH, 0), i)
            self.parents.append(rng.sample(before, rng.randint(0, len(before))))
            states = itertools.product(*(range(self.sizes[j]) for j in self.parents[i]))
            self.rows.append({key: _row(rng, size) for key in states})
        some = rng.sample(range(len(self.sizes)), rng.randint(1, min(len(self.sizes), 8)))
        self.asked, *self.seen = ((i, rng.randrange(self.sizes[i])) for i in some)

    def probability(self, fixed):
        worlds, fixed = {(): 1}, dict(fixed)
        for i, (parents, rows) in enumerate(zip(self.parents, self.rows, strict=True)):
            after = defaultdict(int)
            for last, weight in worlds.items():
                for state, p in enumerate(rows[tuple(last[j - i] for j in parents)]):
                    if p and fixed.get(i, state) == state:
                        after[(*last, state)[-REACH:]] += weight * real(p)
            worlds = after
        return sum(worlds.values())

    def _bif(self, rng, i):
        states = ", ".join(f"s{k}" for k in range(self.sizes[i]))
        yield f"variable v{i} {{ type discrete [ {self.sizes[i]} ] {{ {states} }}; }}"
        rows = list(self.rows[i].items())
        if self.parents[i] and rng.random() < 0.7:
            rng.shuffle(rows)
            labels = [f"({', '.join(f's{k}' for k in key)})" for key, _ in rows]
            labels[0] = rng.choice([labels[0], "default"])
            entries = zip(labels, (row for _, row in rows), strict=True)
        else:
            entries = [("table", [row[k] for k in range(self.sizes[i]) for _, row in rows])]
        body = " ".join(f"{label} {', '.join(map(decimal, row))};" for label, row in entries)
        parents = " | " * bool(self.parents[i]) + ", ".join(f"v{j}" for j in self.parents[i])
        yield f"probability ( v{i}{parents} ) {{ {body} }}"

    def _pl(self, _, i):
        for key, row in self.rows[i].items():
            body = ", ".join(f"v{j}(s{k})" for j, k in zip(self.parents[i], key, strict=True))
            heads = "; ".join(f"{show(p)}::v{i}(s{k})" for k, p in enumerate(row))
            yield f"{heads} :- {body or 'true'}."

    def _blog(self, _, i):
        def law(key):
            if len(key) == len(self.parents[i]):
                weights = (f"s{k} -> {decimal(p)}" for k, p in enumerate(self.rows[i][key]))
                return f"Categorical({{{', '.join(weights)}}})"
            j = self.parents[i][len(key)]
            cases = (f"s{k} -> {law((*key, k))}" for k in range(self.sizes[j]))
            return f"case v{j} in {{{', '.join(cases)}}}"

        yield f"random State v{i} ~ {law(())};"
        yield from ["type State; distinct State s0, s1, s2, s3;"] * (i == 0)

    def case(self, rng, language):
        write = getattr(self, f"_{language}")
        parts = [part for i in range(len(self.sizes)) for part in write(rng, i)]
        rng.shuffle(parts)
        test = {"bif": "v{} = s{}", "pl": "v{}(s{})", "blog": "v{} == s{}"}[language]
        goal, *given = (test.format(*pair) for pair in (self.asked, *self.seen))
        whole = self.probability(self.seen)
        truth = self.probability([self.asked, *self.seen]) / whole if whole else None
        return Case(lines(parts), goal, truth, tuple(given), language=language, effort=100)


def networks(rng):
    return Network(rng, plant_size(rng)).case(rng, rng.choice(["bif", "bif", "pl", "blog"]))
