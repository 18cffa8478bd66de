"""Runs random programs, and holds every step of every run to the true answer."""

import functools
import math
import random
from collections import Counter
from collections.abc import Callable
from contextlib import closing, contextmanager
from itertools import islice
from typing import NamedTuple
from unittest import mock

import campaign_commands as commands
import campaign_event_trees as trees
import campaign_evidence as evidence
import campaign_fuzz as fuzz
import campaign_language as language
import campaign_large as large
import campaign_likelihoods as likelihoods
import campaign_logic as logic
import campaign_loops as loops
import campaign_means as means
import campaign_mixtures as mixtures
import campaign_questions as questions
import campaign_simulated as simulated
import campaign_single as single
import campaign_slices as dynamic
import campaign_sums as sums
import campaign_tables as tables
import campaign_unbounded as unbounded
import campaign_vectors as vectors
import campaign_wide as wide
import numpy as np
from campaign_cases import UNKNOWN, Unsound, holds

import hplp
from hplp.languages.source import Source
from hplp.questions.grounding import Grounder, Question
from hplp_solver.budget import Budget, Stopped
from hplp_solver.errors import EvidenceError, LimitError, UnsupportedError
from hplp_solver.integration import boxes
from hplp_solver.integration.evaluator import Evaluator
from hplp_solver.ir.problem import Tolerance
from hplp_solver.planning.rules import RULES
from hplp_solver.refinement import solve
from hplp_solver.refinement.options import SolverOptions


class Family(NamedTuple):
    generate: Callable
    percent: int  # Of all programs.
    converging: float  # The least share of its answers that must be within 1e-3.

    def converges(self, tally):
        """Answering [0, 1] is sound, but must not pass. Small samples get three deviations."""
        due = tally["answered"] * self.converging
        return tally["within 1e-3"] >= due - 3 * math.sqrt(due * (1 - self.converging))


FAMILIES = {
    family.generate.__name__: family
    for family in [
        Family(single.tails, 12, 0.95),
        Family(single.nonlinear, 9, 0.9),
        Family(logic.discrete, 10, 1),
        Family(logic.mixed, 13, 1),
        Family(logic.credal, 4, 1),
        Family(language.language, 4, 1),
        Family(sums.sums, 5, 0.4),
        Family(sums.identities, 2, 0.5),
        Family(sums.extremes, 4, 0.9),
        Family(sums.orders, 2, 0.4),
        Family(sums.walks, 1, 0.4),
        Family(sums.arrivals, 1, 0.3),
        Family(sums.contests, 1, 0.6),
        Family(sums.parts, 1, 0.4),
        Family(tables.losses, 1, 0.3),
        Family(tables.pairs, 1, 0),
        Family(evidence.gaussian, 5, 0.8),
        Family(evidence.conjugate, 3, 0.8),
        Family(evidence.compound, 3, 0.8),
        Family(evidence.tilted, 1, 0.4),
        Family(evidence.shared, 1, 0.9),
        Family(likelihoods.censored, 4, 0.5),
        Family(likelihoods.coins, 2, 0.7),
        Family(likelihoods.equations, 2, 0.7),
        Family(likelihoods.changes, 1, 0.5),
        Family(likelihoods.hierarchies, 2, 0.3),
        Family(mixtures.weighted, 3, 0.6),
        Family(mixtures.regression, 1, 0.5),
        Family(mixtures.guarded, 1, 0.2),
        Family(unbounded.recursion, 2, 0.4),
        Family(unbounded.counts, 2, 0.8),
        Family(loops.loops, 2, 0),
        Family(loops.paths, 1, 0.05),
        Family(loops.votes, 3, 0.7),
        Family(means.moments, 4, 0.7),
        Family(wide.mechanisms, 1, 0),
        Family(vectors.truncations, 3, 0.8),
        Family(vectors.vectors, 2, 0.5),
        *(Family(generate, 1, 0.3) for generate in (large.prolog, large.blog, large.pclp)),
        Family(large.open_psa, 1, 0.3),
        Family(large.networks, 2, 1),
        Family(trees.event_trees, 3, 0.9),
        Family(dynamic.slices, 2, 0.7),
        Family(large.assemblies, 1, 0.3),
        Family(large.crowds, 1, 0),
        Family(simulated.anything, 4, 0.7),
        Family(simulated.distorted, 1, 0.6),
    ]
}


def _on_any_program(question, means=False):
    @functools.wraps(question)
    def check(rng):
        while True:
            case = rng.choice(list(FAMILIES.values())).generate(rng)
            known = case.truth not in (None, UNKNOWN) and not isinstance(case.truth, tuple)
            if known and (means or not case.mean):
                break
        try:
            return question(case, rng)
        except (UnsupportedError, LimitError) as error:
            assert not error.problem.startswith(" "), f"a name is missing in: {error}\n{case}"
            return ["refused"]
        except BaseException as error:
            error.add_note("" if isinstance(error, Unsound) else str(case))
            raise

    return check


# These make a model and check a command on it, and return a word for each thing that came of it.
CHECKS = {
    family.generate.__name__: family
    for family in [
        Family(commands.rewritten, 2, 0.9),
        Family(commands.spread, 1, 0),
        Family(commands.quantiles, 2, 0.8),
        Family(commands.importance, 1, 0.3),
        Family(commands.cuts, 1, 0.8),
        Family(commands.chances, 1, 0.3),
        Family(commands.learned, 1, 0.8),
        Family(commands.settings, 1, 0.3),
        Family(dynamic.filtered, 2, 0.7),
        Family(_on_any_program(questions.sampled, means=True), 3, 0.4),
        Family(_on_any_program(questions.split), 3, 0.3),
        Family(_on_any_program(questions.ranked), 1, 0.3),
        Family(_on_any_program(questions.chosen), 1, 0.3),
        Family(_on_any_program(questions.explained, means=True), 1, 0),
        Family(_on_any_program(fuzz.mutated, means=True), 3, 0),
        *(Family(reader, 5, 0) for reader in fuzz.READERS),
    ]
}
TOLERANCES = (1e-4, 1e-7, 1e-9, 1e-12)
ALLOWANCE, OVERDRAFT, CHECK_COST = 40_000, 25, 100  # Work is cells times steps on them.
LONG_RUN = 8  # A few programs get this many times the allowance.
MOST_STEPS = 40
WIDTHS = ("1e-3", "1e-6", "1e-9")
SMALLEST = 1e-280  # Below this, no relative width is due.


@contextmanager
def metered(allowance):
    """Ends a run by the work that it has done, so that no result depends on the clock.

    Gives a function that says whether another round, about ten times the last, is affordable.
    """
    spent, evaluate, check = 0, Evaluator.evaluate, Budget.check

    def counting_evaluate(self, root, slots):
        nonlocal spent
        spent += len(self.schedule(root).steps) * (np.size(slots[-1].lo) if slots else 0)
        return evaluate(self, root, slots)

    def counting_check(self, work=0):
        nonlocal spent
        spent += CHECK_COST
        if spent > OVERDRAFT * allowance:
            raise Stopped("timeout")
        check(self, work)

    with (
        mock.patch.object(Evaluator, "evaluate", counting_evaluate),
        mock.patch.object(Budget, "check", counting_check),
    ):
        yield lambda: spent < allowance


@contextmanager
def coarse_start(rng):
    """Few cells and short lattices, on which remainder terms and tails are most of a bound.

    It may also bring forward what only long runs reach: FFTs, and boxes that are not stored.
    """
    start, resolution, tail = Evaluator.__init__, rng.choice([24, 37, 96]), rng.choice([0.1, 1e-3])

    def coarse(self, budget):
        start(self, budget)
        self.resolution, self.tail = resolution, tail

    with (
        mock.patch.object(Evaluator, "__init__", coarse),
        mock.patch.object(boxes, "FIRST_BOXES", (1, rng.randint(2, 9), 16, 27)),
        mock.patch.object(boxes, "STORED_ENDS", rng.choice([64, boxes.STORED_ENDS])),
        mock.patch("hplp_solver.numerics.sums.DIRECT_PRODUCTS", rng.choice([0, 1 << 20])),
    ):
        yield


def _solver_steps(case, tolerance, **options):
    """Below the library, where rules can be switched and the steps of a mean can be seen."""
    budget = Budget()
    question = Question((case.goal,), case.given, "either" if case.mean else "goal")
    try:
        problem = Grounder(Source(case.text, "<text>", case.language)).ground(question, budget)
        run = solve.means if case.mean else solve.probabilities
        for rows in run(problem, Tolerance(relative=tolerance), SolverOptions(budget, **options)):
            yield from rows
    except Stopped:
        return


def _library_steps(case, tolerance):
    if case.mean:
        return _solver_steps(case, tolerance)
    model = hplp.parse(case.text, case.language)
    steps = model.refine(case.goal, case.given, rel_eps=tolerance, timeout=None)
    return (step for step in steps if step.status != "running" or step.upper - step.lower < 1)


def follow(case, steps, allowance, label):
    """Checks the first steps of a run. Returns the last, or the name of an allowed error."""
    last = None
    try:
        with closing(steps), metered(allowance * case.effort) as affordable:
            for step in islice(steps, MOST_STEPS):
                ranges = [(step.lower, step.upper)]
                truths = [case.truth]
                if isinstance(case.truth, tuple):
                    inner = step.inner or (step.upper, step.lower)
                    ranges, truths = [(step.lower, inner[0]), (inner[1], step.upper)], case.truth
                sound = all(
                    truth in (None, UNKNOWN) or holds(lower, truth, upper, case.error)
                    for truth, (lower, upper) in zip(truths, ranges, strict=True)
                )
                if not sound or not step.lower <= step.upper:
                    raise Unsound(f"{label} gives {ranges} for\n{case}")
                if last and not last.lower <= step.lower <= step.upper <= last.upper:
                    raise Unsound(f"{label} widens from {last} to {step} for\n{case}")
                last = step
                if not affordable():
                    break
    except AssertionError as error:
        if "contradict" in str(error):  # The solver saw two of its own bounds cross.
            raise Unsound(f"{label} gives {error} for\n{case}") from error
        raise
    except EvidenceError as error:
        if case.truth not in (None, UNKNOWN):
            raise Unsound(f"{label} calls possible evidence impossible in\n{case}") from error
        return "impossible"
    except hplp.HplpError as error:
        excused = case.may_refuse and isinstance(error, UnsupportedError | LimitError)
        if not excused and case.truth is not UNKNOWN:
            raise
        return "refused"
    return last


def _second_opinion(case, rng, tolerance):
    """The same program with a rule switched off, by plain boxes, or from a coarse start."""
    way = rng.choice([*["coarse"] * 5, "tree", "tree", "no rules", *sorted(RULES)])
    if way == "coarse":
        with coarse_start(rng):
            return way, follow(case, _solver_steps(case, tolerance), ALLOWANCE / 2, way)
    rules = frozenset() if way == "no rules" else RULES - {way}
    steps = _solver_steps(case, tolerance, method="tree" if way == "tree" else "auto", rules=rules)
    label = f"without {way}" if way in RULES else way
    return label, follow(case, steps, ALLOWANCE / 2, label)


def _width(step):
    """Relative to the answer; for a credal one, the error of its worse end."""
    if step.inner:
        return max(step.inner[0] - step.lower, step.upper - step.inner[1])
    size = max(abs(step.lower), abs(step.upper))
    return 0 if size < SMALLEST else (step.upper - step.lower) / size


def _check(case, rng):
    """Yields a word for each thing that came of one program."""
    tolerance = min(rng.choice(TOLERANCES), (case.reaches or 1) / 4)
    allowance = ALLOWANCE * (LONG_RUN if rng.random() < 0.04 or case.reaches else 1)
    last = follow(case, _library_steps(case, tolerance), allowance, "the library")
    if isinstance(last, str):
        yield last
        return
    if case.truth is None:
        assert getattr(last, "status", "") != "converged", "impossible evidence is accepted"
        return
    width = _width(last) if last else 1
    if case.reaches and getattr(last, "status", "") != "precision":  # Doubles may be too coarse.
        assert width <= case.reaches, f"too wide: {last}"
    yield "answered"
    yield from (f"within {limit}" for limit in WIDTHS if width <= float(limit))
    if not isinstance(case.truth, tuple):
        label, other = _second_opinion(case, rng, tolerance)
        if last and other and not isinstance(other, str):
            if other.lower > last.upper or other.upper < last.lower:
                raise Unsound(f"{label} gives {other}, against {last}, for\n{case}")
            yield "run twice"


def program(name, seed):
    return FAMILIES[name].generate(random.Random(f"{name} {seed}"))


def run(name, seed):
    """Checks one program, and counts what came of it."""
    if name in CHECKS:
        return Counter({"programs", *CHECKS[name].generate(random.Random(f"{name} {seed}"))})
    case = program(name, seed)
    try:
        return Counter(["programs", *_check(case, random.Random(f"run {name} {seed}"))])
    except Exception as error:
        error.add_note(f"campaign.run({name!r}, {seed})")
        if not isinstance(error, Unsound):
            error.add_note(str(case))
        raise
