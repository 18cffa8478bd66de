"""The design point: the likeliest values of the continuous variables at which a goal holds.

It is found by local searches in floats, so it is an estimate and enters no bound.
"""

from __future__ import annotations

import math
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hplp_solver.budget import Budget, Stopped
from hplp_solver.envelopes.coordinates import Axes
from hplp_solver.envelopes.model import standard_model
from hplp_solver.envelopes.modes import find_mode
from hplp_solver.envelopes.parts import REST, Part, alternatives, solved
from hplp_solver.errors import LimitError, UnsupportedError
from hplp_solver.ir.nodes import Cases, Node, Select, Var, postorder
from hplp_solver.ir.problem import Problem
from hplp_solver.ir.tape import Tape
from hplp_solver.numerics.interval import quiet

MOST_WORK = 2_000_000
WORK_PER_VARIABLE = 1000  # Of tabulating its quantiles.
MOST_ALTERNATIVES = 64  # Ways for the goal to hold, each of which gets a search.
OUTSIDE = 1e-2  # A search that ends this many standard deviations outside the goal has failed.
AT_THE_ORIGIN = 0.05  # Standard deviations. Nearer than this, directions mean nothing.


class Coordinate(NamedTuple):
    name: str
    value: float
    share: float  # Of the squared distance: the square of FORM's sensitivity factor.


class DesignPoint(NamedTuple):
    distance: float  # In standard normal space; without evidence, the reliability index.
    coordinates: list[Coordinate]  # The largest share first.


@quiet
def design_point(problem: Problem, variables: list[Var], budget: Budget) -> DesignPoint | None:
    """Of the problem's one query. None if no search reaches it within a fixed amount of work."""
    # NumPy raises a ValueError for a parameter that is invalid at the point, or rounds to 0.
    with suppress(Stopped, UnsupportedError, LimitError, ValueError), budget.allowing(MOST_WORK):
        return _search(problem, variables, budget)
    budget.check()
    return None


def _search(problem: Problem, variables: list[Var], budget: Budget) -> DesignPoint | None:
    budget.check(WORK_PER_VARIABLE * len(variables))
    [goal] = problem.queries
    subjects: dict[str, Node] = {str(variable.name): variable for variable in variables}
    labels = problem.graph.labels
    for node in postorder([goal.node]):  # Of several declarations, the one that applies counts.
        if type(node) in (Cases, Select) and node in labels and str(labels[node]) in subjects:
            subjects[str(labels[node])] = node
    rows = goal, *(goal._replace(node=node) for node in subjects.values())
    model = standard_model(replace(problem, queries=rows), 0, budget, means=False)
    forms, (evidence, weight) = model.forms, model.evidence.sure
    formula = solved(forms, forms.conjoin([evidence, model.queries[0].sure]))
    best: tuple[float, Part, np.ndarray] | None = None
    for alternative in alternatives(forms, formula, MOST_ALTERNATIVES):
        part = Part(forms, alternative, weight)
        mode = find_mode(part, budget)
        reached = (mode.distances > -OUTSIDE).all() and part.values(mode.point[:, None])[REST, 0]
        if reached and (best is None or mode.log_mass > best[0]):
            best = mode.log_mass, part, mode.point
    if best is None:
        return None
    _, part, point = best
    squares: dict[str, float] = defaultdict(float)
    found: dict[Node, float] = {}
    for axis, x in zip(part.axes.variables, point.tolist(), strict=True):
        assert type(axis) is Var
        squares[str(axis.name)] += x * x
        # The axis of a choice ends at the very edge of its outcome, so it is moved inside.
        found[axis] = x + math.copysign(OUTSIDE, x) * (str(axis.name) not in subjects)
    axes = Axes(forms, model.values[1:])
    whole = np.array([found.get(axis, 0.0) for axis in axes.variables]).reshape(-1, 1)
    tape = Tape(model.values[1:], axes.variables)
    values = tape(axes.values(whole), np.random.default_rng(0))[:, 0].tolist()
    own = {name: x for name, x in zip(subjects, values, strict=True) if not math.isnan(x)}
    total = sum(squares[name] for name in own)
    scale = 1 / total if total > AT_THE_ORIGIN**2 else 0.0
    distance = math.hypot(*point)
    coordinates = [Coordinate(n, x, squares[n] * scale) for n, x in own.items()]
    coordinates.sort(key=lambda coordinate: -round(coordinate.share, 6))
    return DesignPoint(distance if distance > AT_THE_ORIGIN else 0.0, coordinates)
