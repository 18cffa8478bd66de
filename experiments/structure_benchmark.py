"""Times the ten structured models at two sizes, and checks each against its simulation.

python experiments/structure_benchmark.py [MODEL ...]
"""

import sys
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from structure_models import MODELS

import hplp

SIZES = (10, 100)
EPS, TIMEOUT, DRAWS = 1e-4, 20, 200_000


class Row(NamedTuple):
    model: str
    size: int
    seconds: float  # Parsing, grounding and solving, through the library.
    halfwidth: float
    status: str
    agrees: bool  # The simulation is within five standard errors of the bounds.


def rows(names: Sequence[str] = ()) -> Iterator[Row]:
    hplp.parse("x ~ gamma(2, 1). y ~ normal(0, 1).").query("x > y")  # Loads the libraries.
    for model in (model for model in MODELS if not names or model.__name__ in names):
        for size in SIZES:
            text, simulate = model(size)
            start = time.perf_counter()
            answer = hplp.parse(text).query("q", eps=EPS, timeout=TIMEOUT)
            seconds = time.perf_counter() - start
            draws = np.asarray(simulate(np.random.default_rng(1), DRAWS), float)
            draws = draws[~np.isnan(draws)]
            slack = 5 * (draws.std() + 0.01) / len(draws) ** 0.5
            agrees = bool(answer.lower - slack <= draws.mean() <= answer.upper + slack)
            halfwidth = (answer.upper - answer.lower) / 2
            yield Row(model.__name__, size, seconds, halfwidth, answer.status, agrees)


if __name__ == "__main__":
    for row in rows(sys.argv[1:]):
        verdict = "agrees" if row.agrees else "DISAGREES"
        figures = f"{row.size:4}{row.seconds:7.2f} s  ±{row.halfwidth:.1e}"
        print(f"{row.model:11}{figures}  {row.status}, {verdict}")
