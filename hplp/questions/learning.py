"""Learned parameters: what the library hands back, and the run that finds them."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING, Any

from hplp.languages.input_files import FilePath, read_text
from hplp.languages.source import Source, language_of
from hplp.output.tables import TextTable
from hplp.questions.answers import Status
from hplp.questions.jobs import Job
from hplp.questions.rankings import Ranked, to_the_end
from hplp_solver.errors import LimitError, ModelError, UnsupportedError

if TYPE_CHECKING:
    from hplp.languages.prolog import PrologProgram
    from hplp.languages.prolog.tunables import Tuned
    from hplp_solver.budget import Budget
    from hplp_solver.ir.graph import Graph
    from hplp_solver.ir.problem import Problem
    from hplp_solver.tasks.examples import Example
    from hplp_solver.tasks.unknowns import SharedTotal

TABLES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
DIGITS, PLACES_SHOWN = 8, 5
IGNORED = (
    "warning: as in ProbLog, {} of {} examples are left out, since the program rules them out "
    "(several learned heads sum to 1; add one for `none`): {}"
)
LOCAL = "this is a local maximum of the likelihood; other starting values may find a higher one"
UNFINISHED = (
    "this was not shown to be a maximum; there is none if a spread can shrink to 0, "
    "and none is shown where a formula for a parameter reaches the end of its range"
)
NO_ERROR = (
    "a value with no standard error is at the end of its range, or the examples leave it open"
)
OPENED = "some example has none of a disjunction's heads, so these sum to less than 1"


@dataclass(frozen=True)
class Parameter:
    """`stderr` is from the curvature of the likelihood. It is an estimate, and no bound."""

    query: str
    estimate: float
    stderr: float | None
    status: Status

    def as_dict(self) -> dict[str, Any]:
        return dict(vars(self))


@dataclass(frozen=True, repr=False)
class Learned(Ranked[Any]):
    """A `Parameter` for each `t(...)`, in the order written."""

    note: str = "the run ended while the examples were being read and compiled"
    log_likelihood: float | None = None
    examples: int = 0
    ignored: int = 0  # The examples of an evidence file that the program rules out.
    remarks: tuple[str, ...] = ()
    writer: Callable[[], str] | None = field(default=None, compare=False)

    def program(self) -> str:
        """The program's text, with the estimates in place."""
        if self.writer is None:
            raise LimitError("the run stopped before it had any estimate", hint="raise the timeout")
        return self.writer()

    def save(self, path: FilePath) -> None:
        text = self.program()
        with open(path, "w", encoding="utf-8") as stream:
            stream.write(text)

    def table(self) -> TextTable:
        rows = [
            [row.query, f"{row.estimate:.6g}", "-" if row.stderr is None else f"{row.stderr:.2g}"]
            for row in self.rows
        ]
        return TextTable(["parameter", "estimate", "stderr"], rows)

    def caption(self) -> str:
        if self.log_likelihood is None:
            return "no estimate yet"
        examples = f"{self.examples:,} example{'s' * (self.examples != 1)}"
        ignored = f", without {self.ignored:,} that cannot happen" * bool(self.ignored)
        return f"log likelihood {self.log_likelihood:.10g} on {examples}{ignored}"

    def summary(self) -> dict[str, Any]:
        return {
            "log_likelihood": self.log_likelihood,
            "examples": self.examples,
            "ignored": self.ignored,
        } | super().summary()

    def records(self) -> list[dict[str, Any]]:
        return [row.as_dict() for row in self.rows]


def learn(source: Source, examples: Any, given: tuple[str, ...], job: Job) -> Iterator[Learned]:
    return to_the_end(Learned("parameters"), _steps(source, examples, given, job.budget))


def _steps(source: Source, data: Any, given: tuple[str, ...], budget: Budget) -> Iterator[Learned]:
    from hplp.languages.prolog.tunables import open_tunables
    from hplp.questions.rules import rules_of
    from hplp_solver.tasks.fitting import fit
    from hplp_solver.tasks.unknowns import Tunable

    whole = source.read()
    program = rules_of(whole, "parameters to learn")
    if not (found := open_tunables(program.engine)):
        hint = "mark each number to learn, as in t(_)::rain or size ~ normal(t(10), t(2))"
        raise ModelError("the program has nothing to learn", hint=hint)
    problem = whole.ground((), given, "goal", budget)
    examples, graph = _examples(program, problem, data, budget), problem.graph
    every = (t.key(i, own) for t in found for own in t.instances for i in range(len(t.sites)))
    keys = list(dict.fromkeys(every))
    if not keys:
        raise ModelError("no example depends on a parameter", found[0].clause.statement.span())
    sites = [tuned.sites[i] for tuned, i, _ in keys]
    unknowns = [
        Tunable(graph.param(key), None if site.start is None else float(site.start), site.positive)
        for key, site in zip(keys, sites, strict=True)
    ]
    labels = [tuned.label(i, instance) for tuned, i, instance in keys]
    simplexes = [simplex for tuned in found for simplex in _simplexes(graph, tuned)]
    count = sum(example.times for example in examples)
    for step in fit(graph, unknowns, simplexes, examples, _is_evidence_file(data), budget):
        status: Status = "converged" if step.converged else "running"
        estimates = step.estimates.tolist()
        errors = [None if math.isnan(error) else error for error in step.errors.tolist()]
        rows = [Parameter(*row, status) for row in zip(labels, estimates, errors, strict=True)]
        remarks = [LOCAL] + [NO_ERROR] * (None in errors) if step.converged else []
        remarks += [OPENED] * step.opened
        if ignored := sum(example.times for example in step.ignored):
            places = ", ".join(repr(example.span) for example in step.ignored[:PLACES_SHOWN])
            remarks.append(IGNORED.format(ignored, count, places))
        writer = partial(_text, source, found, simplexes, dict(zip(keys, estimates, strict=True)))
        yield Learned(
            "parameters", rows, "running", UNFINISHED, float(step.log_likelihood),
            count - ignored, ignored, tuple(remarks), writer,
        )  # fmt: skip


def _is_evidence_file(data: Any) -> bool:
    return isinstance(data, str | os.PathLike) and not os.fspath(data).lower().endswith(TABLES)


def _examples(program: PrologProgram, problem: Problem, data: Any, budget: Budget) -> list[Example]:
    """Like ones are merged. The program's own evidence holds in each."""
    from hplp.languages.prolog.examples import ExampleReader
    from hplp.languages.tables.files import read_table
    from hplp.languages.tables.frames import as_table
    from hplp_solver.tasks.examples import Example, Measurement, unfolded

    if problem.log_weights:
        hint = "state what was seen as evidence"
        raise UnsupportedError("learn cannot weigh factors", problem.log_weights[0].span, hint)
    reader, found = ExampleReader(program.engine), [Example(())]
    if _is_evidence_file(data):
        found = reader.evidence_file(read_text(data), os.fspath(data))
    elif isinstance(data, str | os.PathLike):
        found = reader.table(read_table(data, censored=True))
    elif isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
        names = tuple(dict.fromkeys(name for row in data for name in row))
        rows = as_table([[row.get(name) for name in names] for row in data])
        found = reader.table(replace(rows, columns=names))
    elif data is not None:
        found = reader.table(as_table(data))
    common = tuple(Measurement(row.node, "=", True) for row in problem.evidence)
    merged: dict[tuple[Measurement, ...], Example] = {}
    for observations, _, span in found:
        own = merged.get(observations) or Example(observations + common, 0, span)
        merged[observations] = Example(own.observations, own.times + 1, own.span)
    if not any(example.observations for example in merged.values()):
        raise ModelError(
            "there is no example to learn from", hint="give a table or an evidence file"
        )
    return unfolded(problem.graph, list(merged.values()), budget)


def _simplexes(graph: Graph, tuned: Tuned) -> Iterator[SharedTotal]:
    from hplp.languages.prolog.database import Choice
    from hplp.languages.prolog.tunables import number_in
    from hplp_solver.tasks.unknowns import SharedTotal

    places = {id(site.term): i for i, site in enumerate(tuned.sites)}
    own = [places[id(weight)] for weight in tuned.weights if id(weight) in places]
    fixed = [number_in(weight) for weight in tuned.weights if id(weight) not in places]
    total, span = 1 - sum(filter(None, fixed), Fraction(0)), tuned.clause.statement.span()
    starts = [tuned.sites[i].start or 0 for i in own]
    if total < 0 or not all(0 <= start <= 1 for start in starts):
        raise ModelError("probabilities, and their starting values, lie between 0 and 1", span)
    is_choice = isinstance(tuned.clause.origin, Choice)
    if own and not is_choice and (None in fixed or len(own) == 1):
        hint = "write t(_) for two or more of them, and numbers for the others"
        raise ModelError("these weights must sum to 1, whatever is learned", span, hint)
    for instance in tuned.instances if own else ():
        members: list[Any] = [graph.param(tuned.key(i, instance)) for i in own]
        if None in fixed:
            yield from (SharedTotal([member], Fraction(1), None) for member in members)
        else:
            rest = graph.linear(((-1, member) for member in members), total)
            yield SharedTotal(members, total, rest if is_choice else None)


def _text(
    source: Source, found: list[Tuned], simplexes: Sequence[SharedTotal], estimates: dict
) -> str:
    from hplp.languages.prolog.tunables import filled_in

    values = {key: Fraction(f"{value:.{DIGITS}g}") for key, value in estimates.items()}
    for members, total, _ in simplexes:  # Rounding must leave a sum of 1 as it is.
        keys = [member.name for member in members]  # type: ignore[attr-defined]
        values |= {key: round(values[key], DIGITS + 5) for key in keys}
        if abs(excess := sum(map(values.__getitem__, keys)) - total) < 10 ** (3 - DIGITS):
            values[max(keys, key=values.__getitem__)] -= excess
    texts = {file: text for text, file in ((source.text, source.file), *source.included)}
    for own in dict.fromkeys(tuned.clause.statement.source for tuned in found):
        if own is None or own.file not in texts:
            hint = "give that file with --include, or paste it in"
            raise UnsupportedError("cannot write the parameters of a consulted file", hint=hint)
        texts[own.file] = filled_in(own, found, values)
    return "\n".join(str(text) for file, text in texts.items() if language_of(file) == "pl")
