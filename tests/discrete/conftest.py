import pytest

from hplp_solver.budget import Budget
from hplp_solver.discrete import bdd, diagrams, inference, plan, small, worker
from hplp_solver.discrete.recipes import TooWide


@pytest.fixture
def without():
    """Switches some of the methods off, until it is called again."""

    def refuse(*_):
        raise TooWide

    changes = {
        "modules": [
            (plan, "simplify", lambda question, _: question),
            (plan, "find_modules", lambda question, *_: (question, [])),
        ],
        "elimination": [(plan, "Elimination", refuse)],
        "bdd": [
            (plan, "tiny_count", lambda *_: None),
            *((bdd.Race, name, lambda *_: iter(())) for name in ("quick", "small", "round")),
        ],
        "relaxation": [(inference, "Relaxation", lambda _: pytest.fail("no exact method fits"))],
    }

    def switch_off(*methods):
        patches.undo()
        for method in methods:
            for change in changes[method]:
                patches.setattr(*change)

    with pytest.MonkeyPatch.context() as patches:
        yield switch_off


@pytest.fixture
def only_oxidd(monkeypatch):
    """Sends every BDD to one child process, which outlives the calls to save its start-up."""

    def refuse(*_):
        raise small.Full

    monkeypatch.setattr(small.SmallManager, "export", refuse)
    shared = worker.Worker(Budget())
    monkeypatch.setattr(shared, "close", lambda: None)
    for module in (diagrams, inference):
        monkeypatch.setattr(module, "Worker", lambda _: shared)
    yield
    worker.Worker.close(shared)
