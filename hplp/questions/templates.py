"""Grounds a question once for all values of the settings that do not decide its structure."""

from __future__ import annotations

import math
import threading
from collections.abc import Hashable, Mapping
from fractions import Fraction
from importlib import import_module
from typing import Any

from hplp.languages.source import FRONT_ENDS, Source, language_of
from hplp.questions.answers import Answers
from hplp.questions.grounding import ANSWERS_KEPT, PROBLEMS_KEPT, Question, Recent
from hplp_solver.budget import Budget, Relay, Stopped
from hplp_solver.discrete.kept import KeptPlans
from hplp_solver.distributions.terms import check_parameters
from hplp_solver.errors import HplpError
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Const, Node, Number, Var
from hplp_solver.ir.params import ProblemTemplate
from hplp_solver.ir.problem import ROUTES, Problem
from hplp_solver.regions import UNDECIDED_FOR_PARAMS

PROGRAMS_KEPT, TEMPLATES_KEPT = 32, 64
MOST_SLOWDOWN, FREE_WORK = 4, 20_000  # Of grounding with `Param` nodes, beside grounding afresh.
WITH_PARAMS = ("prolog", "blog")  # The front ends that have a module `params`.


def _number(value: Any) -> Number | None:
    if type(value) is float and math.isfinite(value):
        return Fraction(str(value))  # 0.1 means one tenth, as it does in a program.
    return value if type(value) in (int, Fraction) else None


class OpenProgram:
    """A program in which those of `names` that can be are `Param` nodes."""

    def __init__(self, source: Source, names: frozenset[str], costs: Recent[int]) -> None:
        self._costs = costs
        self._program = source.read()
        front_end = import_module(f"hplp.languages.{FRONT_ENDS[source.language]}.params")
        self.names: frozenset[str] = front_end.open_settings(self._program, names)
        self.answers = Recent[Answers](ANSWERS_KEPT)
        self._templates = Recent[ProblemTemplate | None](TEMPLATES_KEPT)
        self._lock = threading.Lock()

    def ground(
        self, question: Question, settings: Mapping[str, Any], budget: Budget
    ) -> Problem | None:
        """None wherever grounding afresh might give something else, an error for one."""
        with self._lock:
            if question not in self._templates:
                if (cost := self._costs.get(question)) is None:
                    return None
                self._templates[question] = self._template(question, cost, budget)
            if (template := self._templates[question]) is None:
                return None
            values: dict[Hashable, Any] = {name: _number(settings[name]) for name in self.names}
            budget.check()
            try:
                problem, new = template.bind(values)
                return problem if _is_faithful(template, problem, new) else None
            except HplpError:
                return None

    def _template(self, question: Question, cost: int, budget: Budget) -> ProblemTemplate | None:
        texts = (*(question.queries or ()), *question.given)
        if any(f"{name}(" in text for name in self.names for text in texts):
            return None
        relay = Relay().follow(budget)
        try:  # Without values fewer branches are ruled out, which must not cost the user's time.
            with relay.allowing(MOST_SLOWDOWN * cost + FREE_WORK):
                problem = self._program.ground(*question, relay)
        except (HplpError, Stopped):
            budget.check()
            return None
        template, memo = ProblemTemplate(problem), problem.graph.memo
        undecided = UNDECIDED_FOR_PARAMS in memo or "chance" in memo
        return template if template.copyable and not undecided else None


def _is_faithful(template: ProblemTemplate, problem: Problem, new: dict[Node, Node]) -> bool:
    """Not where the values make a row certain, a value undefined or a choice impossible.

    A front end would then leave rows out or report a mistake. Invalid parameters raise.
    """
    graph, checked = problem.graph, set()
    for node in template.varying:
        if (copy := new[node]) is graph.null:
            return False
        if type(node) is Var and (law := (node.family, *map(new.get, node.args))) not in checked:
            checked.add(law)
            check_parameters(graph, node.family, copy.args)
            moved = (new[arg] for arg in node.args if arg in template.varying)
            if node.family.kind == "index" and 0 in map(number_of, moved):
                return False
    rows = template.problem.queries + template.problem.evidence
    return not any(row.node in template.varying and type(new[row.node]) is Const for row in rows)


class Templates:
    """Shared by models that differ in their settings alone."""

    def __init__(self, share_routes: bool = True) -> None:
        self.costs = Recent[int](PROBLEMS_KEPT)  # The work of each latest grounding afresh.
        self._plans = KeptPlans()
        self._routes: dict[int, Any] | None = {} if share_routes else None
        self._first: Mapping[str, Any] | None = None
        self._varied: frozenset[str] = frozenset()
        self._structural: frozenset[str] = frozenset()
        self._programs = Recent[OpenProgram](PROGRAMS_KEPT)
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type[Templates], tuple[()]]:
        return Templates, ()

    def share_plans(self, problem: Problem) -> None:
        problem.graph.memo[KeptPlans] = self._plans
        if self._routes is not None:
            problem.graph.memo[ROUTES] = self._routes

    def program_for(self, source: Source) -> OpenProgram | None:
        """A setting becomes a `Param` once it has been seen with two values."""
        languages = {source.language, *(language_of(file) for _, file in source.included)}
        if any(FRONT_ENDS.get(language) not in WITH_PARAMS for language in languages):
            return None
        with self._lock:
            settings = source.settings
            first = self._first = {**settings, **(self._first or {})}
            numbers = {name for name, value in settings.items() if _number(value) is not None}
            self._varied |= {name for name in numbers if repr(first[name]) != repr(settings[name])}
            while names := (self._varied & numbers) - self._structural:
                key = names, repr(sorted(pair for pair in settings.items() if pair[0] not in names))
                program = self._programs.get(key) or OpenProgram(source, names, self.costs)
                if program.names == names:
                    return self._programs.setdefault(key, program)
                self._structural |= names - program.names
            return None
