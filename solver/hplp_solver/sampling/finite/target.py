"""The posterior of a finite model as a log density on points, with its gradient.

Points are the columns of an array. Its rows are the real coordinates, then the discrete variables
that could not be summed out, then each looseness, and last the stiffness of the constraints.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.conditioning.weighted import WeightedModel
from hplp_solver.distributions.scalar import Scalar
from hplp_solver.errors import UnsupportedError
from hplp_solver.ir.nodes import Apply, Cases, Node, Var, postorder
from hplp_solver.ir.parts import conjuncts, flattened, options, states_of, support_limits
from hplp_solver.ir.problem import Problem
from hplp_solver.ir.tape import Tape
from hplp_solver.sampling.columns import spread
from hplp_solver.sampling.finite.coordinates import Coordinates, Unbounded
from hplp_solver.sampling.finite.lowering import HARD, IMPOSSIBLE, TapeForm
from hplp_solver.sampling.finite.summing import MOST_VALUES, Summer
from hplp_solver.sampling.rare import Rarity
from hplp_solver.sampling.world import ChunkContext, World

SURVEY = 256  # Draws from the prior that show what is rare, and the scale of things.
MOST_FLOATS = 1 << 22  # In the points of one batch.


class Particles(NamedTuple):
    points: np.ndarray
    prior: np.ndarray  # Log densities, -inf where there is none.
    joint: np.ndarray

    @staticmethod
    def join(groups: Sequence[Particles]) -> Particles:
        return Particles(*(np.concatenate(part, axis=-1) for part in zip(*groups, strict=True)))

    def take(self, places: np.ndarray) -> Particles:
        return Particles(*(part[..., places] for part in self))

    def where(self, mask: np.ndarray, others: Particles) -> Particles:
        return Particles(*(np.where(mask, a, b) for a, b in zip(self, others, strict=True)))

    def tempered(self, heat: float) -> np.ndarray:
        return self.joint if heat == 1 else (1 - heat) * self.prior + heat * self.joint

    @property
    def possible(self) -> np.ndarray:
        return self.joint > IMPOSSIBLE


class Target:
    def __init__(
        self, problem: Problem, model: WeightedModel, rng: np.random.Generator, budget: Budget
    ) -> None:
        self.graph = graph = model.graph
        self.budget, self.log_scale = budget, model.log_scale
        self.is_observed = bool(problem.evidence or problem.log_weights)
        self.coordinates = coordinates = Coordinates(
            graph, set(postorder([model.condition, *model.terms]))
        )
        self.signs = signs = coordinates.signs
        condition, *queries = coordinates([model.condition, *model.queries])
        self.problem = Problem(graph, problem.queries).rewritten(queries)
        pieces = [*conjuncts(graph, condition), *map(coordinates.term, model.terms)]
        thresholds = self._rare_thresholds(queries, rng)
        variables = [n for n in postorder([*pieces, *thresholds]) if type(n) is Var]
        self._sum_out(pieces, variables)
        self.survey = self.draw(rng, SURVEY)
        self.form = TapeForm(signs, self.inputs, self.survey[:-1])
        self.thresholds = self.form(thresholds)
        self.roots = self.form([self._flat(terms) for terms in (self.priors, self.joints)])
        self.tape = self.compile(self.roots)
        self.batch = max(MOST_FLOATS // (len(self.inputs) + 1), SURVEY)

    def _rare_thresholds(self, queries: Sequence[Node], rng: np.random.Generator) -> list[Node]:
        """The conditions on continuous variables that switch a numeric query, yet never occur."""
        signs = self.signs
        found: dict[Node, None] = {}
        for node in postorder([q for q in queries if not q.boolean], lambda n: not n.boolean):
            if type(node) is Cases or (type(node) is Apply and node.operator.extreme):
                tests = (
                    node.args[:-1:2] if type(node) is Cases else options(self.graph, node)[0][:1]
                )
                for test in postorder(tests, lambda n: n.boolean and type(n) is not Var):
                    variables = list(signs.variables_in(signs.mask(test))) if test.boolean else []
                    if variables and all(map(_is_coordinate, variables)):
                        found[test] = None
        world = self._world(rng, SURVEY)
        seen = {test: world.value(test, world.memo.everyone) for test in found}
        return [self.graph.negate(t) if x[0] else t for t, x in seen.items() if x.min() == x.max()]

    def _sum_out(self, pieces: list[Node], variables: list[Var]) -> None:
        coordinates = self.coordinates
        loose = {z: coordinates.looseness[z] for z in variables if z in coordinates.looseness}
        settings = {looseness for looseness, _ in loose.values()}
        variables = [var for var in variables if var not in settings]
        self.reals = [var for var in variables if var.family.kind == "continuous"]
        coordinates.detach(self.reals)
        summed = {var: None for var in variables if states_of(var, MOST_VALUES)}
        kept = {var for var in variables if var.family.kind != "continuous" and var not in summed}
        priors = [*map(coordinates.log_prior, self.reals), *map(self._log_mass, _ordered(kept))]
        joint = Summer(coordinates, self.budget)([*priors, *pieces], summed, self._log_mass)
        priors += map(self._log_mass, _ordered(joint.kept))
        summed = {var: None for var in summed if var not in joint.kept}
        self.priors = Summer(coordinates, self.budget)(priors, summed, None).terms
        self.joints, self.kept = joint.terms, _ordered(kept | joint.kept)
        asked = set(postorder(self.problem.query_nodes()))
        self.ends = [end for end, own in joint.ends if own & asked]
        self.loose = np.array([i for i, z in enumerate(self.reals) if z in loose], int)
        self.log_scales = [coordinates.detached(loose[self.reals[i]][1]) for i in self.loose]
        self.variables = [*self.reals, *self.kept, *(loose[self.reals[i]][0] for i in self.loose)]
        self.inputs = list(map(coordinates.detached, self.variables))  # As tapes know them.
        self.size = len(self.reals)
        self.looseness = slice(len(self.inputs) - len(self.loose), len(self.inputs))

    def _log_mass(self, var: Var) -> Node:
        if self.signs.defined(var) is not self.graph.true or any(
            self.signs.defined(arg) is not self.graph.true for arg in var.args
        ):
            raise UnsupportedError(f"{var.name} exists only in some worlds", var.span)
        graph, mass = self.graph, self.coordinates.log_mass(var.family, var, var.args)
        if var.family.kind != "count":
            return mass
        limits = support_limits(graph, var.family, var, var.args)  # A Gibbs step may overshoot.
        inside = [graph.less(low, high, False) for low, high in limits]
        return graph.cases([(graph.conjoin(inside), mass)], graph.null)

    def _flat(self, terms: Sequence[Node]) -> Node:
        total = self.graph.add(*terms)
        return total if total is self.graph.null else self.graph.linear(*flattened(total))

    def compile(self, lowered: Sequence[Node]) -> Tape:
        return Tape(lowered, [*self.inputs, self.form.stiffness])

    def _world(self, rng: np.random.Generator, size: int) -> World:
        world = World(ChunkContext(self.graph, rng, self.budget, False, Rarity()), size, "adaptive")
        world.memo.given = {w: np.ones(1) for w, _ in self.coordinates.looseness.values()}
        return world

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Points from the prior, with every looseness 1."""
        points, world = np.ones((len(self.inputs) + 1, count)), self._world(rng, count)
        points[-1] = HARD
        for row, var in zip(points, [*self.reals, *self.kept], strict=False):
            row[:] = spread(world.symbols.numbers(world.value(var, world.memo.everyone)), count)
        absent = np.isnan(points)
        points[absent] = rng.standard_normal(np.count_nonzero(absent))
        return points

    def at(self, points: np.ndarray) -> Particles:
        self.budget.check(self.tape.size * points.shape[1] // 200)
        return Particles(points, *_finite(self.tape(points)))

    def slopes(self, points: np.ndarray, heat: float = 1.0) -> tuple[Particles, np.ndarray]:
        """With the gradient of the tempered log density."""
        self.budget.check(self.tape.size * points.shape[1] // 80)
        logs, slopes = self.tape.gradient(points, np.array([[1 - heat], [heat]]))
        slopes = slopes[: self.size]
        return Particles(points, *_finite(logs)), np.where(np.isfinite(slopes), slopes, 0.0)

    @cached_property
    def scales(self) -> Tape | None:
        """The log of the scale of each variable that has a looseness; None if it needs a choice."""
        inputs = set(self.inputs)
        under = postorder(self.log_scales, lambda node: node not in inputs)
        if not self.log_scales or any(type(n) is Var and n not in inputs for n in under):
            return None
        return self.compile(self.form(self.log_scales))

    def loosened(self, points: np.ndarray, looseness: np.ndarray | float) -> np.ndarray:
        """The same values of the variables, in coordinates of another looseness."""
        assert self.scales
        change = (points[self.looseness] - looseness) * np.nan_to_num(self.scales(points))
        points = points.copy()
        points[self.loose] *= np.exp(change)
        points[self.looseness] = looseness
        return points


def _finite(logs: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(logs), logs, -np.inf)


def _is_coordinate(var: Var) -> bool:
    return var.family.kind == "continuous" and isinstance(var.family, Scalar | Unbounded)


def _ordered(variables: set[Var]) -> list[Var]:
    return sorted(variables, key=lambda var: var.id)
