"""The solver shares its effort by work, so the clock changes nothing but where a run stops."""

import itertools
import time

import pytest

from hplp.languages import prolog
from hplp_solver.budget import Budget, Stopped
from hplp_solver.ir.problem import Bounds, Tolerance
from hplp_solver.planning import planner
from hplp_solver.refinement import solve
from hplp_solver.refinement.options import SolverOptions
from hplp_solver.trampoline import SLICE

WALK = """
x(I) ~ laplace(0, 1 + I / 100).
total(0, 0). total(N, T) :- N > 0, M is N - 1, total(M, S), T is S + x(N).
q :- between(1, {}, N), total(N, T), T > 3.
"""
PROGRAMS = {
    "tables, and boxes beside them": "x(I) ~ student_t(I, 0, 1). q :- x(1) + x(2) + x(3) < 2.",
    "many axes": "x(_) ~ normal(0, 1). q :- x(1) * x(2) + x(3) * x(4) > x(1) * x(3) + x(2) * x(5).",
    "Z3": "x ~ gamma(2, 1). y ~ normal(2, 1). z ~ beta(2, 2). q :- x > y ; y > z ; z > x.",
    "a subquery": "x ~ gamma(2, 1). y ~ normal(2, 1). P::q :- subquery(x > y, P).",
    "a chain": WALK.format(40),
}


def trace(text, budget, most_work):
    """The work done and the bounds, at each yield."""
    problem = prolog.read(text, "model.pl").ground(["q"], [], "goal", budget)
    seen = []
    try:
        for [bounds] in solve.probabilities(
            problem, Tolerance(), SolverOptions(budget, pausing=True)
        ):
            seen.append((budget.work, bounds))
            if budget.work > most_work:
                break
    except Stopped:
        pass
    return seen


@pytest.mark.parametrize("text", PROGRAMS.values(), ids=PROGRAMS)
def test_a_longer_run_on_a_slower_machine_continues_a_shorter_one(text, monkeypatch):
    short = trace(text, Budget(), 150_000)
    monkeypatch.setattr(time, "monotonic", itertools.count().__next__)  # A second at each look.
    long = trace(text, Budget(1e6), 300_000)
    assert short and long[: len(short)] == short
    for (_, before), (_, after) in itertools.pairwise(long):
        assert before.lower <= after.lower <= after.upper <= before.upper


def test_the_solver_pauses_regularly_even_while_planning():
    seen = trace(WALK.format(150), Budget(), 8 * SLICE)
    assert seen[0][1] == Bounds(0.0, 1.0)
    assert max(b - a for (a, _), (b, _) in itertools.pairwise(seen)) < 3 * SLICE


def test_a_planner_that_gives_up_leaves_plain_boxes(monkeypatch):
    monkeypatch.setattr(planner, "MOST_WORK", 0)
    monkeypatch.setattr(planner, "MOST_WORK_PER_VARIABLE", 0)
    _, bounds = trace("x(_) ~ uniform(0, 1). q :- x(1) + x(2) < 0.5.", Budget(), SLICE)[-1]
    assert 0.12 < bounds.lower <= 0.125 <= bounds.upper < 0.13


def test_an_allowance_of_work_ends_with_its_block():
    budget = Budget()
    with pytest.raises(Stopped), budget.allowing(10):
        budget.check(11)
    budget.check(100)
    assert budget.work == 111
