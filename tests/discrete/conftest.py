import pytest

from hplp_solver.budget import Budget
from hplp_solver.discrete import diagrams, inference, small, worker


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
