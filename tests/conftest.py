"""Every model that a test grounds, and every task that it plans, passes the checkers."""

import gc

import pytest

from hplp.cli.tuning import tune

tune()  # As the command does, and before NumPy is imported.


def pytest_collection_finish():
    gc.freeze()  # Else each full collection visits every module and test.


@pytest.fixture(autouse=True)
def checked(monkeypatch):
    from hplp.questions.grounding import Grounder
    from hplp_solver.ir.check import check_ground
    from hplp_solver.normal_form.check import check_task
    from hplp_solver.planning.planner import Planner

    ground, plan = Grounder.ground, Planner.plan

    def checked_ground(self, *args, **options):
        problem = ground(self, *args, **options)
        check_ground(problem)
        return problem

    def checked_plan(self, task, *args, **options):
        check_task(self.forms, task)
        return plan(self, task, *args, **options)

    monkeypatch.setattr(Grounder, "ground", checked_ground)
    monkeypatch.setattr(Planner, "plan", checked_plan)
