"""The library's entry point: load a model, then ask it questions."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, cast

from hplp.languages.program import Reading
from hplp.languages.source import FilePath, Source, language_of, read_model
from hplp.output.progress import ProgressLine
from hplp.questions import bounding
from hplp.questions.answers import Answer, Answers, Distribution
from hplp.questions.grounding import (
    ANSWERS_KEPT,
    Evidence,
    Goals,
    Grounder,
    Question,
    Recent,
    T,
    only,
    question_of,
    texts_of,
)
from hplp.questions.jobs import DEFAULT_TIMEOUT, Limits, Options, job_for
from hplp_solver.budget import Budget, Stopped
from hplp_solver.errors import LimitError

if TYPE_CHECKING:
    from fractions import Fraction

    from matplotlib.figure import Figure

    from hplp.languages.extensions import Law
    from hplp.questions.assignments import Assignments
    from hplp.questions.bands import Band, Posterior
    from hplp.questions.explanations import Explanation
    from hplp.questions.learning import Learned
    from hplp.questions.rankings import CutSets, Importance
    from hplp.questions.sampling import Estimate, Estimates
    from hplp.questions.sweeps import Sweep
    from hplp.questions.templates import Templates
    from hplp.questions.tracking import Tracker
    from hplp_solver.sampling import Draws


class Additions(TypedDict, total=False):
    include: FilePath | Iterable[FilePath]  # Further files of the same model.
    facts: Mapping[str, Any]  # For each predicate, rows of values.
    settings: Mapping[str, Any]  # For each name, the value that replaces the program's own.
    distributions: Mapping[str, Law]
    functions: Mapping[str, Callable[..., Any]]
    at_means: bool  # Replaces each deviate of an Open-PSA file by its mean.


class SampleOptions(Limits, total=False):
    n: int
    seed: int | None
    ess: float  # Without `n`: the effective sample size to reach.
    method: str  # "auto", "lw", "rejection", "mh", "smc", "hmc" or "vi".
    filtering: bool
    progress: bool | Callable[[int, int], None]  # A bar, or a function of samples drawn and due.


def load(path: FilePath, **additions: Unpack[Additions]) -> Model:
    """Reads a .pl, .pclp, .blog, .dblog, .xml (Open-PSA) or .bif file."""
    return parse(read_model(path), file=os.fspath(path), **additions)


def parse(
    text: str | bytes,
    language: str | None = None,
    file: str = "<text>",
    **additions: Unpack[Additions],
) -> Model:
    """Reads a program in `language` (pl, pclp, blog, xml or bif); by default, as `file` ends."""
    return Model(Source(text, file, language or language_of(file)).adding(**additions))


def _one(goal: str, given: Evidence, reading: Reading) -> Question:
    if not isinstance(goal, str):
        raise TypeError(f"expected one string, not {goal!r}; query_all and sample_all take several")
    return question_of(goal, given, reading)


def _goal(goal: str | None, given: Evidence) -> Question:
    """One goal; by default, the program's own query."""
    return question_of(None, given, "goal") if goal is None else _one(goal, given, "goal")


class Model:
    """A program that remembers what it has ground and answered. Threads take turns on it."""

    def __init__(self, source: Source, templates: Templates | None = None) -> None:
        self._grounder = Grounder(source, templates)
        self._lock = threading.RLock()
        # Models that share a program with `Param` nodes share their answers too.
        shared = self._grounder.open
        self._settled = shared.answers if shared else Recent[Answers](ANSWERS_KEPT)
        self._settings = repr(source.settings)

    def __repr__(self) -> str:
        return f"<hplp.Model {self._grounder.source.file}>"

    def __reduce__(self) -> tuple[type[Model], tuple[Source]]:
        return Model, (self._grounder.source,)

    def but(self, **additions: Unpack[Additions]) -> Model:
        """A new model with more files, or with these settings and predicates' rows replaced."""
        from hplp.questions.templates import Templates

        grounder, source = self._grounder, self._grounder.source.adding(**additions)
        if additions.keys() != {"settings"}:
            return Model(source)
        grounder.templates = grounder.templates or Templates()
        return Model(source, grounder.templates)

    # Bounds

    def query(self, goal: str, given: Evidence = (), **options: Unpack[Options]) -> Answer:
        """Bounds on the probability of `goal`. They hold even if its `status` is a timeout."""
        question = _one(goal, given, "goal")
        return self._single(self._remembered(bounding.narrow, question, options), question)

    def query_all(
        self, goals: Goals | None = None, given: Evidence = (), **options: Unpack[Options]
    ) -> Answers:
        """A row for each instance of each goal; by default, of the program's own queries."""
        return self._remembered(bounding.narrow, question_of(goals, given, "either"), options)

    def expect(self, expression: str, given: Evidence = (), **options: Unpack[Options]) -> Answer:
        """Bounds on the mean of `expression`. An end is infinite if no finite one is proved."""
        question = _one(expression, given, "number")
        return only(self._remembered(bounding.narrow, question, options, True), question)

    def refine(
        self, goal: str, given: Evidence = (), **options: Unpack[Options]
    ) -> Iterator[Answer]:
        """Ever tighter bounds, until the caller, a tolerance, the time or the precision ends it."""
        question = _one(goal, given, "goal")
        with job_for({"eps": 0.0, **options}) as job:
            steps = bounding.narrow(self._grounder, question, job)
            before = None
            while True:
                with self._lock:  # Not held while the caller runs, who may ask other things.
                    self._grounder.relay.follow(job.budget)
                    answers = next(steps, None)
                if answers is None:
                    return
                if (answer := self._single(answers, question)) != before:
                    yield (before := answer)

    def distribution(
        self, expression: str, given: Evidence = (), **options: Unpack[Options]
    ) -> Distribution:
        """Bounds on the probability of each value of a discrete `expression`."""
        question = _one(expression, given, "number")
        return Distribution(self._remembered(bounding.narrow, question, options, False, True))

    def cdf(self, expression: str, given: Evidence = (), **options: Unpack[Options]) -> Band:
        """A band that contains the distribution function of `expression`."""
        return cast("Band", self._posterior(expression, given, options, bars=False))

    def plot(self, expression: str, given: Evidence = (), **options: Unpack[Options]) -> Figure:
        """Guaranteed bars for a discrete `expression`, or else the band around its CDF."""
        return self._posterior(expression, given, options, bars=True).figure()

    def explain(
        self, goals: Goals | None = None, given: Evidence = (), **options: Unpack[Options]
    ) -> Explanation:
        """How the bounds were found, and where the remaining gap sits."""
        from hplp.questions.explanations import explain

        with self._lock, job_for(options) as job:
            return explain(self._grounder, question_of(goals, given, "goal"), job)

    def sweep(
        self,
        goals: Goals | None,
        values: Mapping[str, Iterable[Any]],
        given: Evidence = (),
        *,
        expect: bool = False,
        **options: Unpack[Options],
    ) -> Sweep:
        """Answers for every combination of the settings in `values`, each with its own timeout."""
        from hplp.questions.sweeps import Sweep, grid, sweep

        question = question_of(goals, given, "number" if expect else "either")
        task = partial(bounding.settle, question=question, means=expect)
        seconds = options.get("timeout", DEFAULT_TIMEOUT)
        with job_for(options, Budget(None, options.get("max_memory"))) as job:
            return Sweep(sweep(self._grounder.source, grid(values), task, job, seconds))

    def _last(
        self, steps: Callable[..., Iterator[T]], question: Question, options: Options, *more: Any
    ) -> T:
        with self._lock, job_for(options) as job:
            return bounding.last(steps(self._grounder, question, job, *more))

    def _remembered(
        self,
        steps: Callable[..., Iterator[Answers]],
        question: Question,
        options: Options,
        *more: Any,
    ) -> Answers:
        """As `_last`. Answers that have converged are kept, whatever the limits were."""
        with self._lock, job_for(options) as job:
            asked = job.tolerance, job.claim, job.method, options.get("risk"), options.get("seed")
            key = steps, question, more, asked, self._settings
            if (answers := self._settled.get(key)) is None:
                answers = bounding.last(steps(self._grounder, question, job, *more))
                if all(answer.status == "converged" for answer in answers):
                    self._settled[key] = answers
            return Answers(answers)

    def _posterior(
        self, expression: str, given: Evidence, options: Options, bars: bool
    ) -> Posterior:
        from hplp.questions.bands import posteriors

        try:
            return self._last(posteriors, _one(expression, given, "number"), options, bars)
        except Stopped as stop:
            problem = f"grounding {expression} stopped early ({stop.reason})"
            raise LimitError(problem, hint="raise timeout or max_memory") from None

    @staticmethod
    def _single(answers: Answers, question: Question) -> Answer:
        """A goal with no instance that can hold has probability 0."""
        return only(
            answers or [Answer("".join(question.queries or ()), 0, 0, "converged")], question
        )

    # Risk analysis

    def cuts(
        self,
        goal: str | None = None,
        given: Evidence = (),
        top: int = 20,
        **options: Unpack[Options],
    ) -> CutSets:
        """The `top` likeliest minimal cut sets of `goal`, and the `count` of all of them."""
        from hplp.questions.rankings import cuts

        return self._last(cuts, _goal(goal, given), options, top)

    def importance(
        self,
        goal: str | None = None,
        given: Evidence = (),
        top: int = 20,
        by: str = "criticality",
        **options: Unpack[Options],
    ) -> Importance:
        """The `top` events that matter most to `goal`, each with five measures."""
        from hplp.questions.rankings import importance

        return self._last(importance, _goal(goal, given), options, top, by)

    def quantile(
        self,
        expression: str,
        levels: float | Iterable[float],
        given: Evidence = (),
        over: Goals = (),
        **options: Unpack[Options],
    ) -> Answers:
        """Bounds on each quantile. A goal stands for its chance given the variables `over`."""
        from hplp.questions.inverses import probability_levels, quantiles

        question = question_of([expression, *texts_of(over)], given, "number")
        return self._remembered(quantiles, question, options, tuple(probability_levels(levels)))

    def solve(
        self,
        goal: str | None,
        setting: str,
        between: tuple[float, float],
        target: float | Fraction,
        given: Evidence = (),
        whole: bool = False,
        **options: Unpack[Options],
    ) -> Answer:
        """A range of `setting` at whose ends the probability lies on either side of `target`."""
        from hplp.questions.inverses import Unknown, probability_levels, solutions

        unknown, [level] = Unknown(setting, *between, whole).checked(), probability_levels([target])
        with job_for(options) as job:
            source = self._grounder.source
            return bounding.last(solutions(source, _goal(goal, given), job, unknown, level))

    # Explanations, decisions and learning

    def mpe(
        self,
        goals: Goals | None = None,
        given: Evidence = (),
        top: int = 1,
        **options: Unpack[Options],
    ) -> Assignments:
        """The likeliest values of all choices that the evidence and `goals` depend on."""
        from hplp.questions.assignments import likeliest

        return self._last(likeliest, question_of(goals, given, "either"), options, top, True)

    def map(
        self,
        goals: Goals | None = None,
        given: Evidence = (),
        top: int = 1,
        **options: Unpack[Options],
    ) -> Assignments:
        """The likeliest joint values of `goals`, with everything else summed out."""
        from hplp.questions.assignments import likeliest

        return self._last(likeliest, question_of(goals, given, "either"), options, top, False)

    def decide(self, given: Evidence = (), top: int = 1, **options: Unpack[Options]) -> Assignments:
        """The values of the `?::` decisions that have the highest expected utility."""
        from hplp.questions.assignments import decide

        observed = question_of(None, given, "goal").given
        with job_for(options) as job:
            return bounding.last(decide(self._grounder.source, observed, job, top))

    def learn(
        self, examples: Any = None, given: Evidence = (), **limits: Unpack[Limits]
    ) -> Learned:
        """Fits each `t(...)` to a file of examples, a data frame or a list of dicts."""
        from hplp.questions.learning import learn

        observed = question_of(None, given, "goal").given
        with job_for(cast(Options, limits)) as job:
            return bounding.last(learn(self._grounder.source, examples, observed, job))

    def shell(
        self,
        commands: Iterable[str] | None = None,
        given: Evidence = (),
        **options: Unpack[Options],
    ) -> None:
        """Runs `commands`, or else a prompt, on a copy of the model, and prints the answers."""
        from hplp.questions.shell import Shell

        lines = commands.splitlines() if isinstance(commands, str) else commands
        Shell(self._grounder.source, question_of(None, given, "goal").given, options).run(lines)

    # Samples

    def sample(self, goal: str, given: Evidence = (), **options: Unpack[SampleOptions]) -> Estimate:
        """A sampled probability, distribution or mean, with its standard error."""
        question = _one(goal, given, "either")
        return only(self._sample(question, options), question)

    def sample_all(
        self, goals: Goals | None = None, given: Evidence = (), **options: Unpack[SampleOptions]
    ) -> Estimates:
        """Estimates from one set of samples; by default, of the program's own queries."""
        return self._sample(question_of(goals, given, "either"), options)

    def draws(
        self,
        goals: Goals | None = None,
        given: Evidence = (),
        size: int | None = None,
        **options: Unpack[SampleOptions],
    ) -> Draws:
        """The weighted samples of each goal or expression, or else `size` unweighted ones."""
        from hplp_solver.sampling import Draws

        chunks: list[Draws] = []
        estimates = self._sample(question_of(goals, given, "either"), options, chunks.append, size)
        if not chunks:
            raise LimitError("no sample was drawn within the limits", hint="raise the timeout")
        for text in estimates.warnings():  # Draws have no other way to tell.
            warnings.warn(text, stacklevel=2)
        draws = Draws.join(chunks)
        return draws if size is None else draws.resample(size, options.get("seed"))

    def filter(
        self,
        n: int = 10_000,
        seed: int | None = None,
        timed: Goals = (),
        timeout: float | None = DEFAULT_TIMEOUT,
    ) -> Tracker:
        """A filter of `n` particles that has taken in the program's own evidence, and takes more.

        In `timed` names such as "x(_, T)", T marks the time. `timeout` limits each call.
        """
        from hplp.questions.tracking import Tracker

        return Tracker(self._grounder.source, n, seed, timed, timeout)

    def _sample(
        self,
        question: Question,
        options: SampleOptions,
        keep: Callable[[Draws], None] | None = None,
        size: int | None = None,
    ) -> Estimates:
        from hplp.questions.sampling import Sampling, estimate

        limits: dict[str, Any] = dict(options)
        sampling = Sampling(**{name: limits.pop(name) for name in Sampling._fields & limits.keys()})
        progress = limits.pop("progress", None) or None
        if unknown := limits.keys() - Limits.__optional_keys__:
            raise TypeError(f"sampling has no option {min(unknown)!r}")
        with self._lock, job_for(cast(Options, limits)) as job, ProgressLine() as line:
            report = line if progress is True else progress
            estimates = estimate(
                self._grounder, question, job, sampling.for_size(size), keep, report
            )
        if any(row.status == "interrupted" for row in estimates):
            raise KeyboardInterrupt  # Ctrl-C must reach the caller's own loops.
        return estimates
