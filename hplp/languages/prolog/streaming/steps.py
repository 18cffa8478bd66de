"""One step of a filter: a fresh engine on the same clauses, which knows only the recent past."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any

from hplp.languages import streams
from hplp.languages.data_evidence import DataEvidence
from hplp.languages.prolog.data_evidence import observed_goal
from hplp.languages.prolog.database import ASKING, Choice, Clause, Database, Predicate, Signature
from hplp.languages.prolog.engine import horizon
from hplp.languages.prolog.program import PrologProgram
from hplp.languages.prolog.rows import TermQuestion
from hplp.languages.prolog.streaming import inputs
from hplp.languages.prolog.streaming.past import Carrier, PastPredicate, Timed, Window, respelled
from hplp.languages.prolog.streaming.timing import Positions, timing_of
from hplp.languages.prolog.syntax.source import Statement
from hplp.languages.prolog.syntax.writer import write
from hplp.languages.prolog.terms import Term, Variable, parts, signature, subterms
from hplp_solver.budget import Budget
from hplp_solver.errors import ModelError
from hplp_solver.ir.nodes import Var
from hplp_solver.ir.problem import Problem

if TYPE_CHECKING:
    from hplp_solver.sampling.tracking.handover import Handover


class Layout:
    """What all steps share, until one of them brings facts for a further predicate."""

    def __init__(
        self, base: PrologProgram, seeds: Positions | None, fed: frozenset[Signature] = frozenset()
    ) -> None:
        self.base, self.seeds, self.fed = base, seeds, fed
        database = base.engine.database
        self.timing = timing_of(database, fed, seeds)
        self.constants = database.constants  # Worked out now, so that the copies share it.
        self.database = copy(database)
        own = {("factor", 2)} if ("factor", 2) in database.relations else set()
        asking = ASKING - own if own and base._is_ordinary_factor() else ASKING
        self.database.relations = {s: p for s, p in database.relations.items() if s not in asking}
        self.database.variables, self.database.directives = dict(database.variables), []
        for found in fed:
            self.database.relation(*found)
        for table in self.database.relations, self.database.variables:
            for found, predicate in table.items():
                is_data = predicate.extensional and not any(c.origin for c in predicate.clauses)
                if found in self.timing.positions and (found in fed or not is_data):
                    table[found] = Timed(predicate, self.timing.positions[found])
        origins = dict.fromkeys(clause.origin for clause in database.clauses())
        self.choices = [origin for origin in origins if isinstance(origin, Choice)]
        self.static_choices = [c for c in self.choices if not self.has_time(*c.heads)]

    def has_time(self, *terms: Term) -> bool:
        return any(signature(term) in self.timing.positions for term in terms)

    def is_timed(self, var: Var) -> bool:
        tag = var.tag
        is_choice = type(tag) is tuple and isinstance(tag[0], Choice)
        return self.has_time(*tag[0].heads) if is_choice else self.has_time(var.name)  # type: ignore[index]

    def fitting(self, goals: list[Term], facts: list[Statement], first: bool) -> Layout:
        """With the predicates of these facts. If no recursion shows the time, evidence does."""
        database, seeds, fed = self.base.engine.database, self.seeds, set(self.fed)
        if first and not self.timing.positions:
            seeds = _last_arguments(database, goals)
        for fact in facts:
            if fed.isdisjoint(spellings := inputs.spellings(fact.term)):
                fed.update([s for s in spellings if database.mentions(s)][:1])
        return (
            self
            if (seeds, fed) == (self.seeds, self.fed)
            else Layout(self.base, seeds, frozenset(fed))
        )


def _last_arguments(database: Database, goals: list[Term]) -> Positions:
    """Of the first observed name that is declared for any last argument."""
    for part in subterms(goals, bool):
        name, arity = signature(part) or ("", 0)
        for found in (name, arity), (name, arity + 1):
            predicate = database.variables.get(found) or database.relations.get(found)
            if (
                predicate
                and found[1]
                and any(type(c.head[-1]) is Variable for c in predicate.clauses)
            ):
                return {found: found[1] - 1}
    return {}


def origin(program: PrologProgram, timed: Sequence[str]) -> PrologSlice:
    """The program before its first step. In each of the `timed` names, `T` marks the time."""
    database, seeds = program.engine.database, {}
    for text in timed:
        term = (statement := inputs.parsed(text, "<timed>", database)).term
        found = signature(term)
        if found not in database.variables.keys() | database.relations.keys() or not found[1]:
            raise ModelError(f"the program has no {text}", statement.span())
        if Variable("T") not in term.args:
            raise ModelError(f"{text} has no argument T", statement.span(), "write x(_, T)")
        seeds[found] = term.args.index(Variable("T"))
    layout = Layout(program, seeds or None)
    first = PrologSlice(layout, layout.timing.start)
    first.begin()
    return first


class PrologSlice(PrologProgram):
    def __init__(self, layout: Layout, time: int) -> None:
        database = copy(layout.database)
        database.relations = dict(database.relations)
        super().__init__(database, layout.base.extensions)
        self.layout, self.time = layout, time
        self.engine.labels = layout.base.engine.labels
        self.engine.declared = layout.base.engine.declared.renewed()
        self.window = Window(last=time)
        self._spaces: dict[Predicate | Choice, Any] = {}
        self._given: dict[str, Statement] = {}
        self._series: dict[int, list[Clause]] = {}  # The program's own evidence, by slice.
        self._timeless: list[Clause] | None = None  # The rest of it. Only the origin has this.

    def begin(self) -> None:
        """Makes this the origin, and sorts the program's own evidence."""
        base = self.layout.base
        series: defaultdict[Any, list[Clause]] = defaultdict(list)

        def stated(attempt: horizon.Attempt) -> list[Any]:
            return [pair for n in (1, 2) for pair in base._stated("evidence", n, attempt)]

        clauses = [Clause(head, "true", statement) for head, statement in horizon.first(stated)]
        fitted = self.layout.fitting([clause.head[0] for clause in clauses], [], first=True)
        for clause in clauses:
            series[max(fitted.timing.named(clause.head[0]), default=None)].append(clause)
        self._timeless = series.pop(None, [])
        self._series = dict(sorted(series.items()))
        self._start_from_scratch(self._timeless)

    def _start_from_scratch(self, timeless: list[Clause]) -> None:
        own, base = self.engine.database, self.layout.base.engine.database
        self._observe(timeless)
        own.directives = base.directives
        own.relations |= {s: p for s, p in base.relations.items() if s == ("factor", 2)}

    def _observe(self, clauses: Iterable[Clause]) -> None:
        for clause in clauses:
            self.engine.database.relation("evidence", len(clause.head)).add(copy(clause))

    def _activate(self, budget: Budget, looking_ahead: bool = False) -> None:
        """Predicates hold their tables, and are shared with the other steps."""
        database, self.engine.budget = self.engine.database, budget
        self.window.last = None if looking_ahead else self.time
        for predicate in (*database.relations.values(), *database.variables.values()):
            predicate.spaces = self._spaces.setdefault(predicate, ({}, {}, {}))
            predicate.tables = predicate.spaces[0]
            if type(predicate) is Timed:
                predicate.window = self.window
        for choice in self.layout.choices:
            choice.chosen = self._spaces.setdefault(choice, {})

    def stated(self) -> Iterable[Sequence[Any]]:
        return self._series.values()

    def evidence(self, budget: Budget) -> Problem:
        self._activate(budget)
        return self.ground([], list(self._given), "goal", budget)

    def ask(self, queries: Sequence[str], budget: Budget) -> Problem:
        self._activate(budget, looking_ahead=True)
        return self.ground(queries, (), "either", budget)

    def _typed(self, text: str, file: str) -> TermQuestion:
        database, timing = self.engine.database, self.layout.timing
        statement = (file == "<given>" and self._given[text]) or inputs.parsed(text, file, database)
        term = inputs.in_time(statement.term, self.time, database, timing)
        if isinstance(text, DataEvidence):
            statement = observed_goal(DataEvidence(write(term), text.value), database)
            return self._question(statement.term, statement)
        return TermQuestion(self.engine, term, statement, " ".join(text.split()).removesuffix("."))

    def following(
        self, given: Sequence[Any], facts: Any, handover: Handover, budget: Budget
    ) -> PrologSlice:
        database, first = self.layout.base.engine.database, self._timeless is not None
        own = [item for item in given if isinstance(item, Clause)]
        typed = {t: inputs.parsed(t, "<given>", database) for t in given if isinstance(t, str)}
        rows = inputs.read_facts(facts, database)
        rows += [typed.pop(t) for t in list(typed) if inputs.is_action(typed[t].term, database)]
        goals = [*(s.term for s in typed.values()), *(clause.head[0] for clause in own)]
        layout = self.layout.fitting(goals, rows, first)
        timing, upcoming = layout.timing, self.time + (not first or bool(database.sliced))
        named = [time for goal in goals for time in timing.named(goal)]
        named = named or sorted(time for row in rows for time in timing.named(row.term))[:1]
        earliest = min([self.time, *named]) if first else upcoming
        time = streams.time_of_step(named, upcoming, earliest)
        new = PrologSlice(layout, time)
        new._given = typed
        new._observe(own)
        if self._timeless is not None:
            new._start_from_scratch(self._timeless)
        else:
            self._hand_over(new, handover, budget)
        new._feed(rows)
        return new

    def _feed(self, rows: list[Statement]) -> None:
        database, timing, window = self.engine.database, self.layout.timing, self.window
        for row in rows:
            fact = inputs.in_time(row.term, self.time, database, timing)
            predicate, time = database.relations.get(signature(fact) or ("", 0)), timing.time(fact)
            if type(predicate) is not Timed or type(time) is not int:
                raise inputs.timeless(row, timing)
            if window.first is not None:
                streams.time_of_step([time], self.time, window.first)
            key = predicate.inner, time
            window.facts[key] = [*window.facts.get(key, ()), Clause(parts(fact)[1], "true", row)]

    def _hand_over(self, new: PrologSlice, handover: Handover, budget: Budget) -> None:
        self._activate(budget)
        layout, old, window = new.layout, self.engine.database, new.window
        handover.start(new.engine.graph, layout.is_timed, partial(respelled, self.engine))
        carrier = Carrier(self.engine, handover)
        window.first = self.time + 1
        window.facts = {key: f for key, f in self.window.facts.items() if key[1] > self.time}
        for kind in "relations", "variables":
            for found, lag in layout.timing.lags.items():
                timed, source = getattr(new.engine.database, kind).get(found), getattr(old, kind)
                if type(timed) is Timed and found in source:
                    for time in range(self.time + 1 - lag, self.time + 1):
                        exists = time >= min(layout.timing.start, 0)
                        record = (
                            carrier.record(source[found], timed, time)
                            if exists
                            else PastPredicate()
                        )
                        window.records[timed.inner, time] = record
        handover.keep(carrier.static_roots(layout.static_choices))
        new._activate(budget)
        carrier.install()
