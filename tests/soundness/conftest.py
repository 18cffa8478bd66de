"""Prints what the campaign ran, by family, at the end of a soak."""

import os
from collections import Counter

import pytest

TALLIES = pytest.StashKey[dict]()
COLUMNS = [
    "programs", "answered", "impossible", "refused", "within 1e-3", "within 1e-6", "within 1e-9",
    "run twice", "failed",
]  # fmt: skip


@pytest.fixture
def tallies(request):
    return request.config.stash.setdefault(TALLIES, {})


def pytest_terminal_summary(terminalreporter, config):
    tallies = config.stash.get(TALLIES, {})
    if tallies and os.environ.get("HPLP_SOAK"):
        terminalreporter.section("soundness campaign")
        rows = {"family": dict(zip(COLUMNS, COLUMNS, strict=True)), **tallies}
        for name, row in (rows | {"all": sum(tallies.values(), Counter())}).items():
            terminalreporter.line(f"{name:<11}" + "".join(f"{row[c]:>12}" for c in COLUMNS))
