"""Picks the method, and the form of it, that suits a problem.

A finite model is read as a density (`finite/`). One with parts that are ground on demand, matrices
or Python code is run forwards, particle by particle.
"""

from __future__ import annotations

import math
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np

from hplp_solver.budget import Budget, Stopped
from hplp_solver.distributions.scalar import Scalar
from hplp_solver.errors import EvidenceError, HplpError, ModelError, UnsupportedError
from hplp_solver.ir.nodes import Apply, Cases, Less, Lookup, Node, Or, Select, Sum, Var, postorder
from hplp_solver.ir.problem import Problem
from hplp_solver.sampling.chains import Chains
from hplp_solver.sampling.filters import LONG_LIFE, Filters, asks_of_the_end, static_parameters
from hplp_solver.sampling.method import TRIAL_SIZE, Method, Settings
from hplp_solver.sampling.plan import SamplingPlan, first_plan
from hplp_solver.sampling.traits import Traits, has_density, may_underflow, reached
from hplp_solver.sampling.weighting import Weighting

if TYPE_CHECKING:
    from hplp_solver.sampling.finite.choice import FinitePosterior

PILOT, LONG_PILOT, LEAST_PILOT_ESS = 4096, 100_000, 20
GOOD_EFFICIENCY = 0.1  # Of likelihood weighting, above which nothing else is tried,
FAIR_EFFICIENCY = 0.005  # and above which it beats the methods that have no gradients to use.
PILOT_WORK = 300_000
VERY_RARE = 1e-3
MOST_GIBBS = 32  # Variables, in a model that has only discrete ones.
MANY_OBSERVATIONS = 32
LONG_SERIES = 400  # In steps. Beyond this, a filter answers for its end.


def start(problem: Problem, settings: Settings, budget: Budget) -> Method:
    with np.errstate(all="ignore"):
        return _Chooser(problem, settings, budget).method()


def _is_unbounded(node: Node) -> bool:
    count = type(node) is Var and node.family.kind == "count" and isinstance(node.family, Scalar)
    return count and node.family.support(*node.args)[1] is None  # type: ignore[attr-defined]


def _has_rare_threshold(run: Method) -> bool:
    """Whether the evidence or a mean hangs on a comparison that always went one way."""
    sides = (side for place in run.suspects if type(place) is Less for side in place.args)
    return any(run.survey.traits[side].continuous for side in sides)


class _Chooser:
    def __init__(self, problem: Problem, settings: Settings, budget: Budget) -> None:
        self.problem, self.settings, self.budget = problem, settings, budget
        self.evidence = [row.node for row in (*problem.evidence, *problem.log_weights)]
        self._refusal: HplpError | None = None

    def method(self) -> Method:
        name, settings = self.settings.method, self.settings
        if name == "mh" and self._plan.ground and self._lw.trial.is_cut_off:
            raise UnsupportedError(
                "the method mh must run every sample to its end, but some stay in a loop too long",
                hint="leave out the method, and those are cut off and reported as undecided",
            )
        if settings.forwards or settings.filtering or name == "rejection":
            return self._forwards(name)
        try:
            return self._preferred(name, settings)
        except (ModelError, UnsupportedError):
            # A density solves more observations, and no exponential in it rounds to 0.
            if not (self.posterior and self.posterior.feasible):
                raise
            return self.posterior.method(settings)

    def _preferred(self, name: str, settings: Settings) -> Method:
        if name in ("auto", "lw"):
            return self._automatic() if name == "auto" else self._weighting()
        if name == "smc" and self._is_series():
            run = self._forwards(name)
            if not (_has_rare_threshold(run) and self.posterior):
                return run
        wanted = name in ("hmc", "vi")
        if self.posterior and (wanted or (self.posterior.feasible and self._suits_gibbs)):
            return self.posterior.method(settings)
        if wanted:
            assert self._refusal
            if not isinstance(self._refusal, UnsupportedError):
                raise self._refusal
            raise UnsupportedError(
                f"the method {name} needs a density with gradients, but {self._refusal.problem}",
                self._refusal.span,
                "leave out the method, and one is chosen that suits the model",
            )
        return self._forwards(name)

    def _forwards(self, name: str, n: int | None = None) -> Method:
        settings = self.settings._replace(method=name, forwards=True)
        if n := n or settings.enough:
            settings = settings._replace(n=n, ess=None, enough=None)
        kind = {"mh": Chains, "smc": Filters}.get(name, Weighting)
        problem = self._without_underflow if kind is Weighting else self.problem
        return kind(problem, settings, self.budget)

    @cached_property
    def _lw(self) -> Weighting:
        return cast(Weighting, self._forwards("lw"))

    @cached_property
    def _nodes(self) -> list[Node]:
        return postorder(self.problem.roots())

    @cached_property
    def _underflows(self) -> bool:
        return any(type(node) is Var and may_underflow(node) for node in self._nodes)

    @cached_property
    def _without_underflow(self) -> Problem:
        """With logarithms in the place of tiny variables, unless evidence may fix one."""
        problem, traits = self.problem, Traits.of(self.problem.graph)
        if not self._underflows or self._plan.ground:
            return problem
        if any(traits[node].dense[True] for node in self.evidence):
            return problem
        from hplp_solver.sampling.finite.coordinates import Coordinates

        return problem.rewritten(Coordinates(problem.graph, only_tiny=True)(problem.roots()))

    @cached_property
    def posterior(self) -> FinitePosterior | None:
        from hplp_solver.sampling.finite.choice import FinitePosterior

        try:
            return FinitePosterior(self.problem, self.settings, self.budget)
        except EvidenceError:
            raise
        except HplpError as error:  # Even a mistake may lie in a case that no world reaches.
            self._refusal = error
            return None

    @cached_property
    def _plan(self) -> SamplingPlan:
        return first_plan(self.problem, pushing=True)

    def _is_series(self) -> bool:
        plan = self._plan
        return len(plan.steps) >= LONG_LIFE and not static_parameters(plan, plan.births)

    @cached_property
    def _observes_densities(self) -> bool:
        traits = Traits.of(self.problem.graph)
        return bool(self.problem.log_weights) or any(traits[x].dense[True] for x in self.evidence)

    def _may_hide_weight(self) -> bool:
        """Whether draws from the prior could miss much of the answer, where a density would not."""
        if self.settings.doubted:
            return True
        if any(type(node) is Lookup and _is_unbounded(node.args[0]) for node in self._nodes):
            return False
        if _has_rare_threshold(self._lw):
            return True
        if self._underflows and self._without_underflow is self.problem:
            return True
        survey = self._lw.survey
        traits, under = survey.traits, reached(self.evidence, survey.expansions)
        if sum(survey.rare[var].least < VERY_RARE for var in survey.rare.keys() & under) > 1:
            return True  # Several may be needed at once.
        # A choice between densities, one of which may be narrow in a continuous variable.
        observed = dict(self._plan.clamps.values())
        free = [node for node in under if type(node) is Var and node not in observed]
        chooses = any(type(n) in (Cases, Select, Or) for n in under) or not all(
            map(has_density, free)
        )
        readers = (n for n in under if type(n) in (Var, Sum, Apply))
        hidden = any(traits[arg].continuous for n in readers for arg in n.args)
        return chooses and hidden and self._observes_densities

    def _misses_little(self) -> bool:
        """Where no weight exceeds 1 and the evidence is common, what is rare matters little."""
        goals = all(row.node.boolean for row in self.problem.queries)
        if not (goals and self.evidence) or self._observes_densities or self._underflows:
            return False
        evidence = self._lw.trial.log_evidence()
        return evidence is not None and evidence >= math.log(GOOD_EFFICIENCY)

    def _weighting(self) -> Method:
        posterior = not self._misses_little() and self._may_hide_weight() and self.posterior
        if not (posterior and posterior.feasible and posterior.has_gradients_or_is_exact):
            return self._lw
        hidden = self._underflows or posterior.is_hidden_from(self._lw.settings.n)
        return posterior.method(self.settings) if hidden else self._lw

    @cached_property
    def _efficiency(self) -> float:
        """The least share of a small run of `lw` that is effective, over the queries."""
        trial = self._lw.resized(TRIAL_SIZE).pilot(self.budget)
        if trial >= 2 * LEAST_PILOT_ESS and not self._observes_densities:  # No weight is large.
            return trial / TRIAL_SIZE
        return self._lw.resized(PILOT).pilot(self.budget) / PILOT

    def _filters(self) -> Method | None:
        """For the last states of a series."""
        if not (self._is_series() and asks_of_the_end(self._plan)):
            return None
        run = self._forwards("smc")
        return None if _has_rare_threshold(run) else run

    def _automatic(self) -> Method:
        if len(self.evidence) > LONG_SERIES and (filters := self._filters()):
            return filters
        efficiency = None
        if len(self.evidence) < MANY_OBSERVATIONS:
            # Pushing evidence back through a network of rules can take far longer than summing.
            with suppress(Stopped), self.budget.allowing(PILOT_WORK if self.evidence else math.inf):
                efficiency = self._efficiency
            self.budget.check()
            good = GOOD_EFFICIENCY if self._observes_densities else FAIR_EFFICIENCY
            if efficiency and efficiency >= good and not self._may_hide_weight():
                return self._lw
        posterior = self.posterior if self.posterior and self.posterior.feasible else None
        if posterior and posterior.has_gradients_or_is_exact:
            long = len(self.evidence) > MANY_OBSERVATIONS and not posterior.fits_closely
            return (long and self._filters()) or posterior.method(self.settings)
        overran = efficiency is None and len(self.evidence) < MANY_OBSERVATIONS
        if posterior and overran:
            return posterior.method(self.settings)
        return self._without_gradients(posterior)

    def _without_gradients(self, posterior: FinitePosterior | None) -> Method:
        if self._efficiency >= FAIR_EFFICIENCY:
            return self._lw
        filtering = len(self.evidence) > 1 and (not posterior or self._is_series())
        if filtering and self._forwards("smc", PILOT).pilot(self.budget) >= FAIR_EFFICIENCY * PILOT:
            return self._forwards("smc")
        if posterior and self._suits_gibbs:
            return posterior.method(self.settings)
        if self._lw.trial.is_cut_off:
            return self._lw
        # Chains that run the model again at each step cost thousands of particles a sample.
        size = self._lw.resized(LONG_PILOT).pilot(self.budget)
        if posterior and size < LEAST_PILOT_ESS:
            return posterior.method(self.settings)
        return self._forwards("mh") if 0 < size < LEAST_PILOT_ESS else self._lw

    @property
    def _suits_gibbs(self) -> bool:
        """Not for a large discrete model, most of whose variables one world never reads."""
        target = self.posterior.target if self.posterior else None
        return bool(target and (target.size or len(target.kept) <= MOST_GIBBS))
