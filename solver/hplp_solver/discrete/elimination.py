"""Answers a question by variable elimination on the network that its circuit describes."""

from __future__ import annotations

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.discrete.junction import OrderSearch, Slices
from hplp_solver.discrete.model import Weights, outcomes
from hplp_solver.discrete.network import Network
from hplp_solver.discrete.simplify import CircuitQuery
from hplp_solver.numerics.mass import Mass
from hplp_solver.numerics.products import Scaled, evaluate


class Elimination:
    """Making one raises `TooWide` if the circuit is no network with small tables."""

    def __init__(self, question: CircuitQuery, weights: Weights, budget: Budget) -> None:
        self.weights, self.budget = weights, budget
        self.network = Network(
            question, lambda v: sum(bool(mass.hi) for mass in weights[v]), budget
        )
        variables = self.network.variables
        sizes = [len(variable.recipe.patterns) for variable in variables]
        scopes = [
            [v for v in (*variable.parents, index) if sizes[v] > 1]
            for index, variable in enumerate(variables)
        ]
        self.search = OrderSearch(sizes, scopes, budget)
        self.queries = [self.network.states_where(query) for query in question.queries]

    def plan(self, most_entries: float) -> Slices:
        return self.search.plan({v for v, _ in self.queries}, most_entries)

    def count(self, plan: Slices, precise: bool) -> list[Mass]:
        """For each query, the mass of the evidence without it and with it."""

        def polynomials(masses: np.ndarray) -> list[Scaled]:
            total, marginals = plan.run(self._tables(masses))
            results = []
            for v, truths in self.queries:
                sides = np.array([[not truth for truth in truths], truths], int)
                marginal = marginals.get(v, total).reshape([1, -1])
                results.append(marginal.times(Scaled(sides.astype(masses.dtype))).sum([1]))
            return results

        noises = [noise for variable in self.network.variables for noise in variable.noises]
        masses = [outcomes(self.weights[source], values) for source, values in noises]
        return evaluate(polynomials, masses, precise)

    def _tables(self, masses: np.ndarray) -> list[Scaled]:
        tables, one, end = [], np.ones(1, masses.dtype), 0
        for variable in self.network.variables:
            self.budget.check(10)
            start, end = end, end + sum(len(values) + 1 for _, values in variable.noises)
            table = variable.recipe.table(np.concatenate((masses[start:end], one)))
            tables.append(table._replace(values=table.values.squeeze()))
        return tables
