"""The conditional probability table of a variable whose heads are defined by noisy rules."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from functools import reduce
from operator import and_
from typing import NamedTuple

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.numerics.products import Scaled

MOST_TRANSITIONS = 1 << 18  # In the making of one table.
MOST_ENTRIES = 1 << 22

Test = tuple[int, int, bool]  # The position of a parent or noise, of its head or atom, and a truth.
Move = tuple[int, int]  # The position of a mass, and the heads that it makes true, as bits.
NO_NOISE = -1  # The position of the mass 1.


class TooWide(Exception):  # noqa: N818 - a signal to use another method
    """Elimination would need tables that are too large."""


class RuleShape(NamedTuple):
    """A variable's rules, free of names and weights. A pattern has a bit for each true head."""

    parents: tuple[tuple[int, ...], ...]  # The pattern of each state.
    noises: tuple[tuple[int, bool], ...]  # How many atoms, and whether there are other values.
    rules: tuple[tuple[int, tuple[Test, ...], Test | None], ...]  # Head, body and noise.
    true: int  # The heads that the evidence makes true,
    false: int  # and false.
    # Where one parent is a parent of another: their positions, and the states that go together.
    ties: tuple[tuple[int, int, frozenset[tuple[int, int]]], ...]


class TableRecipe(NamedTuple):
    """Each step draws one more noise, in every configuration of the parents at once."""

    patterns: tuple[int, ...]
    shape: tuple[int, ...]  # The number of states of each parent, then of the variable.
    steps: list[tuple[np.ndarray, np.ndarray, np.ndarray, int]]  # Sources, masses, targets, size.
    roundings: int
    pairs: list[
        frozenset[tuple[int, int]]
    ]  # For each parent, its states beside ours that can occur.

    def table(self, masses: np.ndarray) -> Scaled:
        """`masses` has those of each noise's atoms and other values, and then 1."""
        values = np.ones(math.prod(self.shape[:-1]), masses.dtype)
        for sources, chosen, targets, size in self.steps:
            terms = values[sources] * masses[chosen]
            values = np.zeros(size, masses.dtype)
            np.add.at(values, targets, terms)
        return Scaled(values.reshape(self.shape), 0, self.roundings)


def recipe(shape: RuleShape, budget: Budget) -> TableRecipe:
    sizes = tuple(map(len, shape.parents))
    allowed = MOST_TRANSITIONS - math.prod(sizes)
    if allowed < 0:
        raise TooWide
    draws = _draws(shape, budget)
    depth = max(map(len, draws))
    # In a configuration that cannot occur, rules might fire together and make needless states.
    states = {
        (configuration, 0): configuration
        for configuration, parents in enumerate(itertools.product(*map(range, sizes)))
        if all((parents[i], parents[j]) in pairs for i, j, pairs in shape.ties)
    }
    steps = []
    for step in range(depth):
        transitions = []
        for (configuration, pattern), source in states.items():
            budget.check()
            needed = shape.true if step == depth - 1 else 0
            moves = draws[configuration][step : step + 1] or [[(NO_NOISE, 0)]]
            if (allowed := allowed - len(moves[0])) < 0:
                raise TooWide
            for mass, fired in moves[0]:
                if not fired & shape.false and (pattern | fired) & needed == needed:
                    transitions.append((source, mass, (configuration, pattern | fired)))
        if step < depth - 1:
            states = {s: i for i, s in enumerate(dict.fromkeys(t[2] for t in transitions))}
            size = len(states)
        else:  # Where the evidence leaves no state, keep one of mass 0.
            patterns = {p: i for i, p in enumerate(sorted({t[2][1] for t in transitions} or [0]))}
            states = {s: s[0] * len(patterns) + patterns[s[1]] for _, _, s in transitions}
            if (size := len(draws) * len(patterns)) > MOST_ENTRIES:
                raise TooWide
        rows = [(source, mass, states[target]) for source, mass, target in transitions]
        sources, masses, targets = np.array(rows, np.intp).reshape(-1, 3).T
        steps.append((sources, masses, targets, size))
    roundings = sum(int(np.bincount(targets).max(initial=0)) for _, _, targets, _ in steps)
    dimensions = (*sizes, len(patterns))
    *above, own = (axis.tolist() for axis in np.unravel_index(steps[-1][2], dimensions))
    pairs = [frozenset(zip(axis, own, strict=True)) for axis in above]
    return TableRecipe(tuple(patterns), dimensions, steps, roundings, pairs)


def _draws(shape: RuleShape, budget: Budget) -> list[list[list[Move]]]:
    """For each configuration of the parents, the moves of each noise that matters in it."""
    everything = (1 << len(shape.rules)) - 1
    passes = [[everything] * len(patterns) for patterns in shape.parents]  # Rules, as bits.
    for rule, (_, body, _) in enumerate(shape.rules):
        budget.check()
        for parent, bit, truth in body:
            for state, pattern in enumerate(shape.parents[parent]):
                if pattern >> bit & 1 != truth:
                    passes[parent][state] ^= passes[parent][state] & 1 << rule
    offsets = [0, *itertools.accumulate(atoms + 1 for atoms, _ in shape.noises)]

    def moves(active: int) -> list[list[Move]]:
        certain = 0
        fired: dict[int, dict[int, int]] = defaultdict(lambda: defaultdict(int))
        while active:
            rule = active.bit_length() - 1
            active ^= 1 << rule
            head, _, chance = shape.rules[rule]
            if chance is None:
                certain |= 1 << head
                continue
            noise, atom, truth = chance
            for value in [atom] if truth else {*range(shape.noises[noise][0] + 1)} - {atom}:
                fired[noise][value] |= 1 << head
        return [
            [(offsets[noise] + v, heads[v] | certain) for v in range(sum(shape.noises[noise]))]
            for noise, heads in fired.items()
        ] or [[(NO_NOISE, certain)]]

    draws = []
    known: dict[int, list[list[Move]]] = {}
    for configuration in itertools.product(*passes):
        budget.check()
        active = reduce(and_, configuration, everything)
        draws.append(known.get(active) or known.setdefault(active, moves(active)))
    return draws
