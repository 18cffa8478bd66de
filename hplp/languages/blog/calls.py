"""What a built-in function or distribution is given, besides its arguments."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass

from hplp.languages.blog.builder import Builder
from hplp.languages.blog.core import Expr
from hplp.languages.blog.sets import Sets
from hplp.languages.blog.universe import Universe
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Node


@dataclass(slots=True)
class BuiltinCall:
    graph: Graph
    build: Builder
    sets: Sets
    universe: Universe
    expression: Expr
    # For a distribution: the variable that it defines, and where its branch is taken.
    owner: Hashable
    spell: Callable[[], str]
    guard: Node
