"""Updates the discrete variables that could not be summed out."""

from __future__ import annotations

import numpy as np

from hplp_solver.ir.nodes import Node, postorder
from hplp_solver.ir.parts import flattened
from hplp_solver.ir.tape import Tape
from hplp_solver.sampling.finite.target import Target


class Gibbs:
    """Variables that share no term of the weight have one colour, and are updated together."""

    def __init__(self, target: Target) -> None:
        self._target, graph, kept = target, target.graph, set(target.kept)
        terms = [(root, pair) for root in (0, 1) for pair in flattened(target.roots[root])[0]]
        under: dict[Node, frozenset[Node]] = {}
        inputs = {*target.inputs, target.form.stiffness}
        for node in postorder([term for _, (_, term) in terms], lambda n: n not in inputs):
            parts = () if node in inputs else (under[arg] for arg in node.args)
            under[node] = frozenset({node} & kept).union(*parts)
        terms = [(root, pair) for root, pair in terms if under[pair[1]]]
        self._tape: Tape = target.compile([graph.scale(*pair) for _, pair in terms])
        self._joint = np.array([[root] for root, _ in terms], bool).reshape(-1, 1)
        mentions: dict[Node, set[int]] = {var: set() for var in target.kept}
        for place, (_, (_, term)) in enumerate(terms):
            for var in under[term]:
                mentions[var].add(place)
        self._colours: list[tuple[list[int], dict[int, int]]] = []  # Rows, and each term's owner.
        for row, var in enumerate(target.kept, target.size):
            free = (colour for colour in self._colours if mentions[var].isdisjoint(colour[1]))
            if (colour := next(free, None)) is None:
                self._colours.append(colour := ([], {}))
            colour[1].update(dict.fromkeys(mentions[var], len(colour[0])))
            colour[0].append(row)

    def sweep(self, points: np.ndarray, heat: float, rng: np.random.Generator) -> np.ndarray:
        powers = np.where(self._joint, heat, 1 - heat)
        logs = self._tape(points)
        for rows, owners in self._colours:
            self._target.budget.check(self._tape.size * points.shape[1] // 200)
            old, terms, owner = points[rows], list(owners), np.array(list(owners.values()), int)
            for row in rows:
                points[row] = self._proposal(row, points[row], rng)
            new, gains = self._tape(points), np.zeros(old.shape)
            np.add.at(gains, owner, powers[terms] * (new[terms] - logs[terms]))
            moved = -rng.standard_exponential(old.shape) < gains
            points[rows] = np.where(moved, points[rows], old)
            logs[terms] = np.where(moved[owner], new[terms], logs[terms])
        return points

    def _proposal(self, row: int, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        var = self._target.kept[row - self._target.size]
        if var.family.kind != "count":
            return rng.integers(2 if var.boolean else len(var.args), size=len(values))
        # The prior's spread is the longest step, and the posterior's may be any fraction of it.
        longest = np.ptp(self._target.survey[row]) / 2 + 1
        steps = np.ceil(
            np.abs(rng.standard_normal(len(values))) * longest ** rng.random(len(values))
        )
        return values + steps * rng.choice([-1, 1], len(values))
