import pytest

import hplp


@pytest.fixture
def answers():
    """The probability of each row that is not 0, by its label."""

    def ask(text, *goals, given=(), eps=1e-8):
        model = hplp.parse(text) if isinstance(text, str) else text
        rows = model.query_all(goals or None, given=given, eps=eps, timeout=20)
        assert {row.status for row in rows} == {"converged"}
        return {row.query: row.estimate for row in rows if row.upper > 1e-12}

    return ask
