"""Random propositional programs, and what they mean, by listing their worlds."""

from collections import defaultdict
from fractions import Fraction
from itertools import product
from math import prod


class Program:
    """Facts, annotated disjunctions and decisions, under rules that may form positive cycles."""

    def __init__(self, rng, decisions=0, cyclic=False):
        self.choices = []  # Each a list of (atom or None, probability).
        for i in range(rng.randint(3, 5)):
            cuts = sorted(rng.sample(range(1, 20), 1 + (rng.random() < 0.3)))
            weights = [Fraction(b - a, 20) for a, b in zip([0, *cuts], [*cuts, 20], strict=True)]
            heads = [f"c{i}{'ab'[j]}" for j in range(len(cuts))]
            self.choices.append(list(zip([*heads, None], weights, strict=True)))
        self.decisions = [
            [f"d{i}a", f"d{i}b", f"d{i}c"] if rng.random() < 0.25 else [f"d{i}", None]
            for i in range(decisions)
        ]
        self.facts = [atom for choice in self.choices for atom, _ in choice if atom]
        self.acts = [atom for decision in self.decisions for atom in decision if atom]
        self.heads, self.rules = [f"h{i}" for i in range(4)], []
        for i, head in enumerate(self.heads):
            for _ in range(rng.randint(1, 3)):
                body = [(a, rng.random() < 0.7) for a in rng.sample(self.facts + self.acts, 2)]
                others = self.heads if cyclic else self.heads[:i]
                if others and rng.random() < 0.6:
                    body[0] = rng.choice(others), cyclic or rng.random() < 0.7
                self.rules.append((head, body))

    def text(self):
        lines = ["; ".join(f"{float(p)}::{a}" for a, p in c if a) for c in self.choices]
        lines += ["; ".join(f"?::{a}" for a in decision if a) for decision in self.decisions]
        lines += [f"{head} :- {', '.join(map(literal, body))}" for head, body in self.rules]
        return "".join(f"{line}.\n" for line in lines)

    def worlds(self, evidence=(), acts=()):
        """The true atoms and the probability of each world in which the evidence holds."""
        for picks in product(*self.choices):
            true = {atom for atom, _ in picks} | set(acts)
            for head in self.heads * len(self.heads):
                if any(h == head and holds(body, true) for h, body in self.rules):
                    true.add(head)
            if holds(evidence, true):
                yield true, prod(p for _, p in picks)

    def joint(self, atoms, evidence):
        masses = defaultdict(Fraction)
        for true, p in self.worlds(evidence):
            masses[tuple(atom in true for atom in atoms)] += p
        return {values: mass / sum(masses.values()) for values, mass in masses.items()}

    def strategies(self, utilities, evidence):
        """The expected utility of each set of acts under which the evidence can hold."""
        found = {}
        for acts in product(*self.decisions):
            if worlds := list(self.worlds(evidence, acts)):
                gains = (
                    p * u for true, p in worlds for goal, u in utilities if holds([goal], true)
                )
                found[frozenset(acts) - {None}] = sum(gains) / sum(p for _, p in worlds)
        return found


def holds(literals, true):
    return all((atom in true) == sign for atom, sign in literals)


def literal(pair):
    return pair[0] if pair[1] else f"\\+ {pair[0]}"
