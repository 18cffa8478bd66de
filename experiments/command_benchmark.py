"""Times every command and its library method on a small and a large generated model.

Times are processor seconds. A command's include its start-up; a method's include reading the model,
but not the imports. The large model is ten times the small one, so a ratio near 10 is linear.
"""

import contextlib
import io
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from random import Random
from typing import NamedTuple

from network_instances import fault_tree, network
from problog_instances import chance, hmm
from timing import HPLP, Row, Section, Settings, figure, run

import hplp

HEADING = ("Commands", "small: command, method", "large: command, method", "method's growth")
LIMIT = 15  # Seconds.


def plant(rng: Random, lines: int) -> str:
    """Lines of two pumps and a valve, which wear out. Neighbours share a power supply."""
    parts = (
        f"life({kind}, {i}) ~ weibull({rng.uniform(1, 3):.2f}, {rng.randrange(50_000, 400_000)})."
        for i in range(lines)
        for kind in ("duty", "spare", "valve")
    )
    return f"""{" ".join(parts)}
        hours(1000). 0.001::unpowered(_).
        down(K, I) :- hours(H), life(K, I) < H.
        lost(I) :- down(valve, I).
        lost(I) :- (down(duty, I) ; unpowered(I)), J is I + 1, (down(spare, I) ; unpowered(J)).
        stops :- between(0, {lines - 1}, I), lost(I).
        query(stops)."""


def claims(rng: Random, count: int) -> str:
    """The sum of losses that may each occur."""
    risks = (
        f"{chance(rng, 0.05, 0.3)}::hit({i}). size({i}) ~ gamma({rng.uniform(1, 4):.2f}, 2)."
        for i in range(count)
    )
    return f"""{" ".join(risks)}
        loss(I) ~ val(size(I)) :- hit(I).
        loss(I) ~ val(0) :- \\+ hit(I).
        total ~ val({" + ".join(f"loss({i})" for i in range(count))})."""


def readings(rng: Random, count: int) -> str:
    """Measurements of one quantity, with unknown noise."""
    rows = (f"evidence(y({i}) ~= {rng.gauss(3, 2):.2f})." for i in range(count))
    return f"m ~ normal(0, 10). s ~ uniform(0.5, 5). y(_) ~ normal(m, s). {' '.join(rows)}"


def repairs(rng: Random, count: int) -> str:
    """Which machines of a line to overhaul, where two neighbours that fail stop it."""
    machines = (
        f"?::overhaul({i}). {chance(rng, 0.1, 0.5)}::worn({i}). utility(stop({i}), -40)."
        f" utility(overhaul({i}), -{rng.randint(2, 9)})."
        for i in range(count)
    )
    return f"""{" ".join(machines)}
        fails(I) :- worn(I), \\+ overhaul(I).
        stop(I) :- fails(I), J is (I + 1) mod {count}, fails(J)."""


def symptoms(rng: Random, count: int) -> tuple[str, list[dict[str, bool]]]:
    """Four causes of six signs, and examples in which a third of the values are missing."""
    links = {(cause, sign): rng.uniform(0.3, 0.9) for sign in range(6) for cause in range(4)}
    links = {(c, s): p for (c, s), p in links.items() if (s - c) % 4 < 2}
    rules = [f"t(_)::c{c}." for c in range(4)] + [f"t(_)::s{s} :- c{c}." for c, s in links]
    examples = []
    for _ in range(count):
        world = {f"c{c}": rng.random() < 0.4 for c in range(4)} | {f"s{s}": False for s in range(6)}
        for (c, s), p in links.items():
            world[f"s{s}"] |= world[f"c{c}"] and rng.random() < p
        examples.append({name: value for name, value in world.items() if rng.random() < 2 / 3})
    return "\n".join(rules), examples


def write_examples(rng: Random, count: int, path: Path) -> str:
    """Writes them as ProbLog's evidence file, and returns the program."""
    program, examples = symptoms(rng, count)
    blocks = (
        "".join(f"evidence({name}, {str(value).lower()}).\n" for name, value in example.items())
        for example in examples
    )
    path.write_text("-----\n".join(blocks), encoding="utf-8")
    return program


def markov(rng: Random, steps: int) -> str:
    return "\n".join(hmm(rng, steps))


class Task(NamedTuple):
    model: Callable[[Random, int], str]
    size: int
    arguments: list[str]  # The command, and what follows the file.
    method: Callable[..., object]  # Of the model and a timeout.
    suffix: str = "pl"
    typed: str = ""


def tasks(folder: Path) -> dict[str, Task]:
    examples, picture, model = folder / "examples.ev", folder / "band.png", hplp.Model
    hours, levels = {"hours": range(500, 10_001, 500)}, ["0.5", "0.95"]
    questions = [f"lost({i})" for i in range(20)]

    def tree(rng: Random, events: int) -> str:
        return fault_tree(rng.randrange(100), events, 4)

    def bayesian(rng: Random, variables: int) -> str:
        return network(rng.randrange(100), variables, 3, 6)

    def shell(loaded: hplp.Model, timeout: float) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            loaded.shell(questions, timeout=timeout)

    return {
        "query": Task(plant, 100, ["query"], model.query_all),
        "query, HMM": Task(markov, 200, ["query"], model.query_all),
        "query, BIF": Task(bayesian, 200, ["query"], model.query_all, "bif"),
        "query --sweep": Task(
            plant,
            20,
            ["query", "--sweep", "hours=500:10000:500"],
            partial(model.sweep, goals=None, values=hours),
        ),
        "expect": Task(
            readings,
            100,
            ["expect", "m", "--eps", "0.01"],
            partial(model.expect, expression="m", eps=0.01),
        ),
        "sample": Task(
            plant, 100, ["sample", "-n", "100000"], partial(model.sample_all, n=100_000)
        ),
        "sample, evidence": Task(readings, 300, ["sample", "m"], partial(model.sample, goal="m")),
        "explain": Task(plant, 100, ["explain"], model.explain),
        "plot": Task(
            claims,
            3,
            ["plot", "total", "-o", str(picture)],
            partial(model.plot, expression="total"),
        ),
        "cuts": Task(tree, 100, ["cuts"], model.cuts, "xml"),
        "importance": Task(plant, 100, ["importance"], model.importance),
        "quantile": Task(
            claims,
            3,
            ["quantile", "total", *levels, "--eps", "0.01"],
            partial(model.quantile, expression="total", levels=[0.5, 0.95], eps=0.01),
        ),
        "solve": Task(
            plant,
            20,
            ["solve", "--for", "hours=1:100000", "--target", "0.1"],
            partial(model.solve, goal=None, setting="hours", between=(1, 100_000), target=0.1),
        ),
        "mpe": Task(markov, 50, ["mpe"], model.mpe),
        "map": Task(markov, 50, ["map"], model.map),
        "decide": Task(repairs, 20, ["decide"], model.decide),
        "learn": Task(
            partial(write_examples, path=examples),
            1000,
            ["learn", str(examples)],
            partial(model.learn, examples=examples),
        ),
        "shell": Task(plant, 100, ["shell"], shell, typed="\n".join(questions)),
    }


def rows(settings: Settings) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for name, task in tasks(Path(folder)).items():
            cells, seconds, path = [], [], Path(folder, f"model.{task.suffix}")
            for size in task.size, 10 * task.size:
                path.write_text(task.model(Random(settings.seed), size), encoding="utf-8")
                command, *rest = task.arguments
                whole = run([*HPLP, command, path, *rest, "--timeout", LIMIT], typed=task.typed)
                start = time.process_time()
                if whole.output is not None:
                    task.method(hplp.load(path), timeout=LIMIT)
                    seconds.append(time.process_time() - start)
                method = "" if whole.output is None else f", {figure(seconds[-1])} s"
                cells.append(f"{whole}{method}")
            growth = figure(seconds[1] / seconds[0]) if len(seconds) == 2 else ""
            yield Row(f"{name}, size {task.size}", *cells, growth)


SECTION = Section(HEADING, rows)
