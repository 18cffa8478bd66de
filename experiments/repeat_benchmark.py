"""Times a question that is asked again: as it was, under a new setting, or with new observations.

Prints the median CPU milliseconds of 100 such questions, on each of some small models.
"""

import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import hplp

DIAGNOSIS = (Path(__file__).parents[1] / "programs/diagnosis.pl").read_text(encoding="utf-8")
ALARM = "P::q :- p(P). p(0.1). 0.2::e. 0.9::a :- q. 0.3::a :- e. 0.8::y(_) :- a. 0.1::y(_)."
LIVES = "life(I) ~ weibull(1.5, 3 * I). p(1). q :- p(H), between(1, 3, I), life(I) < H."
# Each has the goal q. These have a setting p,
SETTINGS = {
    "discrete": ALARM + " evidence(y(1)).",
    "three lives": LIVES,
    "load and strength": "l ~ lognormal(1, 0.3). r ~ normal(30, 3). p(1). q :- p(W), l > r * W.",
    "diagnosis.pl": DIAGNOSIS + " q :- fails(9). evidence(fails(0)).",
}
# and these are observed through y(I), with values that a function of a number makes.
OBSERVED: dict[str, tuple[str, Callable[[int], object]]] = {
    "discrete": (ALARM, lambda n: n % 2 == 1),
    "normal mean": ("m ~ normal(0, 3). y(_) ~ normal(m, 1). q :- m > 1.", lambda n: n / 50),
    "Poisson rate": ("r ~ gamma(2, 0.5). y(_) ~ poisson(r). q :- r > 1.", lambda n: n % 4),
    "Weibull scale": ("s ~ uniform(1, 4). y(_) ~ weibull(2, s). q :- s > 2.", lambda n: 1 + n / 50),
}


def median_time(ask: Callable[[int], object]) -> float:
    times = []
    for number in range(100):
        start = time.process_time()
        ask(number)
        times.append(time.process_time() - start)
    return 1000 * statistics.median(times)


def set_to(model: hplp.Model, number: int) -> object:
    return model.but(settings={"p": (number + 1) / 1000}).query("q")


def observed(model: hplp.Model, value: Callable[[int], object], number: int) -> object:
    return model.query("q", {f"y({i})": value(number >> i) for i in range(7)})


if __name__ == "__main__":
    for name, text in SETTINGS.items():
        ask = partial(set_to, hplp.parse(text))
        print(f"{name:20}{median_time(ask):6.2f} new setting{median_time(ask):8.2f} again")
    for name, (text, value) in OBSERVED.items():
        ask = partial(observed, hplp.parse(text), value)
        print(f"{name:20}{median_time(ask):6.2f} new values {median_time(ask):8.2f} again")
