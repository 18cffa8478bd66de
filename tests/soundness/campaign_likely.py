"""Runs the envelopes alone on the campaign's programs, and counts their likely misses.

Their certain bounds must hold at every step, and no weight may pass its envelope.
"""

import random
from collections import Counter
from contextlib import ExitStack
from unittest import mock

from campaign import Unsound, holds, program
from campaign_cases import UNKNOWN

from hplp.languages.source import Source
from hplp.questions.grounding import Grounder, Question
from hplp_solver.budget import Budget, Stopped
from hplp_solver.distributions.scalarise import scalarised
from hplp_solver.distributions.terms import Terms
from hplp_solver.envelopes import envelope, integrals
from hplp_solver.envelopes.estimator import Estimator
from hplp_solver.envelopes.pricing import Experience
from hplp_solver.envelopes.streams import COVER, EXCESS, PRIOR
from hplp_solver.errors import HplpError
from hplp_solver.ir.problem import Bounds, Confidence, Problem, Tolerance

RISK = 0.05
ROUNDS, WORK = 40, 120_000


def _only(names):
    """Rules streams out, so that small programs reach those that only wide ones would choose."""
    allowed = Experience.is_within_reach
    return mock.patch.object(
        Experience,
        "is_within_reach",
        lambda self, streams, name: name in names and allowed(self, streams, name),
    )


def _steps(case, seed, rng):
    budget = Budget()
    question = Question((case.goal,), case.given, "either" if case.mean else "goal")
    problem = Grounder(Source(case.text, "<text>", "pl")).ground(question, budget)
    problem = scalarised(problem) if problem.graph.has_matrices else problem
    if len(problem.queries) != 1:
        return
    [row] = problem.queries
    row = row._replace(node=Terms(problem.graph).wrap(row.node).node) if case.mean else row
    problem = Problem(problem.graph, (row,), problem.evidence, problem.log_weights)
    tolerance = Tolerance(relative=rng.choice([0.1, 0.03]))
    with budget.allowing(20 * WORK):
        estimator = Estimator(problem, case.mean, Confidence(RISK, seed), budget, None)
        for _ in range(ROUNDS):
            likely = estimator.likely[0].meet(estimator.certain[0])
            known = Bounds(float(likely.lo), float(likely.hi))
            if budget.work > WORK or (known.halfwidth() < 1e300 and tolerance.met(known)):
                return
            if rng.random() < 0.25 and estimator.can_tighten([0]):
                estimator.tighten([0])
            elif estimator.can_sample([0]):
                estimator.sample([0], [known], tolerance)
            yield estimator.certain[0], estimator.likely[0]


def run(name, seed):
    case, rng, found = program(name, seed), random.Random(f"likely {name} {seed}"), Counter()
    if case.truth in (None, UNKNOWN) or isinstance(case.truth, tuple) or case.language != "pl":
        return found
    with ExitStack() as stack:
        if names := rng.choice([None, {COVER}, {EXCESS}, {COVER, EXCESS, PRIOR}]):
            stack.enter_context(_only(names))
            stack.enter_context(mock.patch.object(integrals, "CHEAP", 0))
        if rng.random() < 0.4:  # Grids, too, serve only wide models unless they are made to.
            stack.enter_context(mock.patch.multiple(envelope, LEAST_GRID_AXES=1, LOOSE=1e-9))
        try:
            for certain, likely in _steps(case, seed, rng):
                if not holds(certain.lo, case.truth, certain.hi, case.error):
                    raise Unsound(f"the envelope gives {certain} for\n{case}")
                found["missed"] |= not holds(likely.lo, case.truth, likely.hi, case.error)
                found["narrow"] = int(likely.hi - likely.lo < 0.5 * abs(float(case.truth)))
                found["programs"] = 1
        except (HplpError, Stopped):
            found["refused"] = 1
        except Exception as error:
            error.add_note(f"campaign_likely.run({name!r}, {seed})\n{case}")
            raise
    return found
