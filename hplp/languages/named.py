"""Formats that only name events and variables, and have no goals or rules of their own."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from hplp_solver.budget import Budget
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Node


class NamedPart(NamedTuple):
    is_event: bool  # Or else it has a value.
    place: tuple[str, int, int, str]  # The fields of a Span.
    states: Sequence[str | int] = ()  # The values that it can take, if the model lists them.


class Outside:
    """What a program that includes the model says about its names. This one says nothing."""

    def condition(self, name: str) -> Node | None:
        return None

    def value(self, name: str) -> Node | None:
        return None


class Nodes(Protocol):
    def node(self, name: str, budget: Budget, alone: bool) -> Node:
        """`alone` says that only its own probability will be asked, with no evidence."""

    def queries(self, observed: Collection[str], budget: Budget) -> list[str]:
        """The names to ask about if the user gives none."""


class NamedModel(Protocol):
    @property
    def names(self) -> Mapping[str, NamedPart]: ...

    def set(self, name: str, value: Any) -> bool:
        """Takes a setting, if the name is one of its own."""

    def settable(self) -> list[str]: ...

    def nodes(self, graph: Graph, outside: Outside) -> Nodes:
        """Builds each part of the model in `graph` when it is first asked for."""
