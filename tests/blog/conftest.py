import pytest

import hplp


@pytest.fixture
def blog():
    return lambda text, **additions: hplp.parse(text, file="model.blog", **additions)


@pytest.fixture
def sampled(blog):
    """Estimates for a program's own queries."""
    return lambda text, n=40_000, **options: blog(text).sample_all(n=n, seed=1, **options)
