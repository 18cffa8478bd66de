"""The table of commands. A module here imports the engine only once its command runs."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

from hplp.cli.session import CommandSession


class Synopsis(NamedTuple):
    module: str  # It holds the `Command`, under the command's name in capitals.
    summary: str
    example: str  # Its arguments.


COMMANDS = {
    "query": Synopsis(
        "bounds", "bound the probability of goals", "programs/pumps.pl valve_stuck --given no_flow"
    ),
    "expect": Synopsis("bounds", "bound the mean of expressions", 'programs/pumps.pl "life(a)"'),
    "sample": Synopsis(
        "sample",
        "estimate probabilities, distributions and means by sampling",
        "programs/growth.pl rate --seed 1",
    ),
    "explain": Synopsis(
        "bounds",
        "show how a query is solved, and where its remaining gap sits",
        "programs/pumps.pl",
    ),
    "plot": Synopsis(
        "bounds",
        "draw a guaranteed band around the distribution of an expression",
        "programs/pumps.pl rate -o rate.png",
    ),
    "cuts": Synopsis(
        "risk",
        "count a goal's minimal cut sets, and list the likeliest",
        "programs/pumps.pl no_flow",
    ),
    "importance": Synopsis(
        "risk",
        "rank the events by their importance to a goal",
        "programs/pumps.pl no_flow --by raw",
    ),
    "quantile": Synopsis(
        "risk", "bound the quantiles of an expression", "programs/pumps.pl no_flow 0.05 0.95"
    ),
    "solve": Synopsis(
        "risk",
        "find the setting at which a goal has a given probability",
        "programs/pumps.pl --for hours=100:20000 --target 0.01",
    ),
    "mpe": Synopsis(
        "tasks", "find the most probable explanation of the evidence", "programs/burglar_alarm.pl"
    ),
    "map": Synopsis(
        "tasks",
        "find the likeliest joint values of some goals or variables",
        'programs/pumps.pl valve_stuck "down(a)" --given no_flow',
    ),
    "decide": Synopsis(
        "tasks", "find the decisions with the highest expected utility", "choices.pl --top 3"
    ),
    "learn": Synopsis(
        "tasks",
        "fit probabilities and distributions' parameters to examples",
        "model.pl examples.csv -o fitted.pl",
    ),
    "shell": Synopsis(
        "shell", "ask questions, observe and add clauses at a prompt", "programs/pumps.pl"
    ),
}


class Command(NamedTuple):
    declare: Callable[[ArgumentParser], None]  # Adds what follows FILE and the common options.
    run: Callable[[CommandSession], None]  # Publishes a report whenever it knows more.
    mistake: Callable[[Namespace], str | None] = lambda _: None  # In how options are combined.
    interactive: bool = False  # It needs no FILE, runs unsupervised, and exits by itself.


def find(name: str) -> Command:
    return getattr(import_module(f"{__name__}.{COMMANDS[name].module}"), name.upper())
