"""The solver's plan for a query, as text, a picture or records."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hplp.languages.source import FilePath
from hplp.output.drawings import as_dot, as_svg, as_text
from hplp.output.outlines import outline
from hplp.questions.answers import Answer, Answers, Ending
from hplp.questions.bounding import DEFAULT_TOLERANCE, unanswered
from hplp.questions.grounding import Grounder, Question
from hplp.questions.jobs import Job
from hplp_solver import refinement as solver
from hplp_solver.budget import Stopped
from hplp_solver.ir.problem import Bounds

if TYPE_CHECKING:
    from hplp_solver.refinement.explanation import PlanStep


@dataclass(frozen=True)
class Explanation:
    """`roots` holds the whole plan of each answer; text and pictures show its outline."""

    answers: Answers
    roots: Sequence[PlanStep] = ()

    def __str__(self) -> str:
        return as_text(outline(self.roots)) if self.roots else str(self.answers)

    __repr__ = __str__

    def svg(self) -> str:
        return as_svg(outline(self.roots))

    _repr_svg_ = svg

    def dot(self) -> str:
        return as_dot(outline(self.roots))

    def save(self, path: FilePath) -> None:
        """As .svg, as Graphviz .dot, or else as text."""
        suffix = os.path.splitext(path)[1].lower()
        with open(path, "w", encoding="utf-8") as stream:
            print({".svg": self.svg, ".dot": self.dot}.get(suffix, self.__str__)(), file=stream)

    def records(self) -> list[dict[str, Any]]:
        """Every step once, roots first, with its children as places in this list."""
        steps = list(self.roots)
        places = {id(step): place for place, step in enumerate(steps)}
        for step in steps:
            for child in step.children:
                if id(child) not in places:
                    places[id(child)] = len(steps)
                    steps.append(child)
        return [
            {name: getattr(step, name) for name in ("kind", "text", "lower", "upper", "share")}
            | {"children": [places[id(child)] for child in step.children]}
            for step in steps
        ]


def explain(grounder: Grounder, question: Question, job: Job) -> Explanation:
    tolerance = job.tolerance or DEFAULT_TOLERANCE
    with Ending() as ending:
        problem = grounder.ground(question, job.budget)
        roots = solver.explain(problem, tolerance, job.budget)
    if ending.status != "converged":
        return Explanation(unanswered(question, ending.status, means=False))
    with Ending() as ending:
        job.budget.check()
        raise Stopped("precision")  # Short of a limit, nothing else leaves a row unfinished.
    answers = Answers()
    for root in roots:
        bounds = Bounds(root.lower or 0.0, 1.0 if root.upper is None else root.upper)
        status = "converged" if tolerance.met(bounds) else ending.status
        answers.append(Answer(root.text, *bounds[:2], status))
    return Explanation(answers, roots)
