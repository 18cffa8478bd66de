"""Reads a problem as a density, surveys it, and picks among the methods for densities."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from hplp_solver.budget import Budget, Stopped
from hplp_solver.conditioning.density import Observed
from hplp_solver.conditioning.signs import Signs
from hplp_solver.conditioning.weighted import WeightedModel, weighted_model
from hplp_solver.distributions.scalar import Scalar
from hplp_solver.distributions.scalarise import scalarised
from hplp_solver.errors import LimitError, UnsupportedError
from hplp_solver.ir.nodes import Apply, Loop, Node, Var, postorder
from hplp_solver.ir.problem import Problem, Row
from hplp_solver.sampling.finite.coordinates import conditions_of_validity
from hplp_solver.sampling.finite.methods import Ensemble, ImportanceSampler, Moving, Tempering
from hplp_solver.sampling.finite.mixture import (
    LEAST_PILOT,
    Component,
    fitted,
    log_total,
    tail_index,
)
from hplp_solver.sampling.finite.modes import MISSED, Search
from hplp_solver.sampling.finite.target import Target
from hplp_solver.sampling.method import TRIAL_SIZE, UNSETTLED, Method, Settings, generator
from hplp_solver.sampling.weighting import Weighting

CONDITIONING_WORK, WORK_PER_NODE = 1e6, 100
MOST_AXES = 400  # For a search for modes,
MOST_NESTED_AXES = 100  # and for one in a hierarchical model, where it seldom gives a close fit.
GOOD_EFFICIENCY, LONG_PILOT = 0.2, 1 << 15  # A proposal that is less efficient gets a longer pilot.
LEAST_PILOT_ESS = 400  # With less, chains do better than importance sampling.
SAFE_EFFICIENCY = 0.5  # Below this, the weights must have a light tail.
LIGHT_TAIL, HEAVY_TAIL = 0.4, 0.7
LEAST_TRUSTED = 0.005
UNTRUSTED_SAMPLES = 100_000
LEAST_HITS = 1000  # The effective size that plain likelihood weighting must reach.
UNTRUSTED = (
    "The variational approximation fits too poorly to be corrected by its weights, so the "
    "estimate cannot be trusted. Use the method hmc or smc."
)


def _finite_model(problem: Problem, budget: Budget) -> WeightedModel:
    try:
        with budget.allowing(CONDITIONING_WORK + WORK_PER_NODE * len(problem.graph)):
            opened = scalarised(problem) if problem.graph.has_matrices else problem
            _check_numeric(row.node for row in (*opened.evidence, *opened.log_weights))
            model = weighted_model(opened, budget, collapse=False)
    except (Stopped, LimitError):
        budget.check()
        raise UnsupportedError("it has too many cases to write out") from None
    if not model.is_finite():
        raise UnsupportedError("its recursion or its number of objects has no bound")
    if model.most_excess:
        raise UnsupportedError("an observed value may come from a point mass or from a density")
    _check_numeric([model.condition, *model.terms])
    return model


def _check_numeric(roots: Iterable[Node]) -> None:
    for node in postorder(roots):
        family = node.family if type(node) is Var else None
        if type(node) is Apply and isinstance(node.operator, Observed):
            family = node.operator.family
        if family and not isinstance(family, Scalar):
            span = node.span if type(node) is Var else None
            raise UnsupportedError(f"the law {family.name} has none", span)
        if type(node) is Loop:
            raise UnsupportedError("its evidence depends on a cyclic definition")


def _check_parameters(
    problem: Problem, model: WeightedModel, settings: Settings, budget: Budget
) -> None:
    """A density takes invalid parameters for a weight of 0, but a run forwards reports them."""
    signs = Signs(problem.graph)
    if doubtful := [var for var in model.declared if conditions_of_validity(var, var.args, signs)]:
        settings = settings._replace(method="lw", n=TRIAL_SIZE, ess=None)
        try:
            Weighting(problem, settings, budget)
        except UnsupportedError:
            rows = tuple(Row(str(var.name), var) for var in doubtful)
            Weighting(Problem(problem.graph, rows), settings, budget)


class FinitePosterior:
    """Raises UnsupportedError if the problem has no such density."""

    def __init__(self, problem: Problem, settings: Settings, budget: Budget) -> None:
        self.budget, model, rng = (
            budget,
            _finite_model(problem, budget),
            generator(settings.seed, 1),
        )
        _check_parameters(problem, model, settings, budget)
        self.target = target = Target(problem, model, rng, budget)
        self.warnings: set[str] = set()
        self._searched = not target.size
        try:
            self.mixture, self.pilot = fitted(target, self._modes(), rng)
            if LEAST_TRUSTED < self.pilot.efficiency < GOOD_EFFICIENCY:  # Too few to judge by.
                self.pilot = self.mixture.pilot(rng, LONG_PILOT)
        except Stopped:  # One batch from the prior is still an answer, with its warnings.
            target.budget = Budget()
            self.mixture, self.pilot = fitted(target, [], rng)
            self.warnings.add(UNSETTLED)

    def _modes(self) -> list[Component]:
        target = self.target
        if target.kept or not 0 < target.size <= (
            MOST_NESTED_AXES if len(target.loose) else MOST_AXES
        ):
            return []
        search = Search(target)
        self.warnings |= search.warnings
        self._searched = MISSED not in search.warnings
        return search.modes()

    @cached_property
    def feasible(self) -> bool:
        """Whether some point meets the evidence, or a soft constraint can lead to one."""
        particles = self.pilot.particles
        soft = self.target.form.conditions or self.target.kept
        return bool(particles.possible.any() or (soft and (particles.joint > -np.inf).any()))

    @property
    def has_gradients_or_is_exact(self) -> bool:
        return bool(self.target.size or not self.target.kept)

    def is_hidden_from(self, samples: int) -> bool:
        """Whether likelihood weighting would need more samples than these, or some luck."""
        target, pilot = self.target, self.pilot
        if target.thresholds or not target.inputs:
            return True
        gains = (pilot.particles.joint - pilot.particles.prior)[pilot.log_weights > -np.inf]
        logs = pilot.log_weights[pilot.log_weights > -np.inf]
        if not len(logs):
            return False
        mean, square = (log_total(x) - np.log(len(pilot.log_weights)) for x in (logs, logs + gains))
        return bool(samples * np.exp(2 * mean - square) < LEAST_HITS)

    @cached_property
    def _tail(self) -> float:
        safe = self.pilot.efficiency >= SAFE_EFFICIENCY
        return 0.0 if safe else tail_index(self.pilot.log_weights)

    @property
    def fits_closely(self) -> bool:
        size = self.pilot.efficiency * len(self.pilot.log_weights)
        return size >= LEAST_PILOT_ESS and self._tail < LIGHT_TAIL

    def method(self, settings: Settings) -> Method:
        if UNSETTLED in self.warnings:
            settings = settings._replace(method="lw", most=LEAST_PILOT)
        name = settings.method
        run: ImportanceSampler | Moving
        if name == "auto" and self.fits_closely:
            name = "vi" if self.mixture.components else "lw"
        elif name == "auto":
            return self._chains_or_islands(settings)
        settings = settings._replace(method=name)
        if name in ("lw", "vi"):
            trusted = self.pilot.efficiency >= LEAST_TRUSTED and self._tail < HEAVY_TAIL
            if name == "lw" and settings.enough:
                settings = settings._replace(n=settings.enough, ess=None)
            elif not trusted:
                settings = settings._replace(enough=UNTRUSTED_SAMPLES)
            run = ImportanceSampler(self.mixture, self.pilot, settings, self.target.budget)
            run.warnings |= {UNTRUSTED} if name == "vi" and not trusted else set()
        else:
            kind = Tempering if name == "smc" else Ensemble
            run = kind(self.mixture, self.pilot, settings, self.budget)
        run.warnings |= self.warnings
        run.has_searched = self._searched
        return run

    def _chains_or_islands(self, settings: Settings) -> Method:
        run = self.method(settings._replace(method="hmc"))
        assert isinstance(run, Ensemble)
        return self.method(settings._replace(method="smc")) if run.is_stuck(self.budget) else run
