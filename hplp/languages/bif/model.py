"""A Bayesian network, whose variables become one node each."""

from __future__ import annotations

import graphlib
import re
from collections.abc import Collection, Iterable
from typing import Any

from hplp.languages.bif.blocks import Block, File, blocks
from hplp.languages.bif.rows import DistinctRows, read_rows
from hplp.languages.hints import suggestion
from hplp.languages.named import NamedPart, Outside
from hplp_solver.budget import Budget
from hplp_solver.distributions import CATEGORICAL
from hplp_solver.errors import ModelError, Span
from hplp_solver.ir.conditional_tables import ConditionalTable, table_node
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Node

INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


class BayesianNetwork:
    def __init__(self, files: Iterable[tuple[str, str]], _at_means: bool) -> None:
        variables: dict[str, Block] = {}
        laws: dict[str, Block] = {}
        self.names: dict[str, NamedPart] = {}
        for block in (block for file in files for block in blocks(File(*file))):
            name, (kind, known) = block.names[0], ("table", laws)
            if block.states:
                kind, known = "variable", variables
                whole = all(map(INTEGER.fullmatch, block.states))
                states = list(map(int, block.states)) if whole else block.states
                self.names[name] = NamedPart(False, block.file.span(block.offset), states)
            if known.setdefault(name, block) is not block:
                raise block.wrong(f"the {kind} {name} is defined twice")
        self.tables: dict[str, ConditionalTable] = {}
        alike: dict[object, DistinctRows] = {}  # A dynamic network's slices repeat their tables.
        for name in _parents_first(variables, laws):
            law, span = laws[name], Span(*self.names[name].place)
            own, *above = (tuple(variables[other].states or ()) for other in law.names)
            key = law.body, len(own), tuple(above)
            rows = alike[key] = alike.get(key) or read_rows(law, *key[1:])
            parents = [self.tables[parent] for parent in law.names[1:]]
            roundings = len(own) + 2  # Reading a number, adding up its row, and dividing.
            self.tables[name] = ConditionalTable(
                name, span, parents, rows.values, roundings, rows.which, rows.exact, own
            )

    def set(self, name: str, value: Any) -> bool:
        if name in self.names:
            hint = f'to observe it, write --given "{name} = {value}"'
            raise ModelError(f"cannot set {name}: it is a random variable", hint=hint)
        return False

    def settable(self) -> list[str]:
        return []

    def nodes(self, graph: Graph, outside: Outside) -> NetworkNodes:
        return NetworkNodes(self, graph)


class NetworkNodes:
    def __init__(self, network: BayesianNetwork, graph: Graph) -> None:
        self.network, self.graph = network, graph

    def node(self, name: str, budget: Budget, alone: bool) -> Node:
        graph, states = self.graph, self.network.names[name].states
        index = table_node(graph, self.network.tables[name], CATEGORICAL)
        values = {graph.const(i): graph.const(state) for i, state in enumerate(states)}
        return graph.select(index, values, graph.const(states[-1]))

    def queries(self, observed: Collection[str], budget: Budget) -> list[str]:
        names = list(self.network.names)
        return [name for name in names if name not in observed] or names


def _parents_first(variables: dict[str, Block], laws: dict[str, Block]) -> list[str]:
    for law in laws.values():
        for name in law.names:
            if name not in variables:
                raise law.wrong(f"there is no variable {name}", suggestion(name, variables))
        if len(set(law.names)) < len(law.names):
            raise law.wrong("this table names a variable twice")
    for name, variable in variables.items():
        if name not in laws:
            hint = f"add probability ( {name} ) {{ table ...; }}"
            raise variable.wrong(f"{name} has no table of probabilities", hint)
    try:
        parents = {name: law.names[1:] for name, law in laws.items()}
        return list(graphlib.TopologicalSorter(parents).static_order())
    except graphlib.CycleError as error:
        cycle = error.args[1]
        problem = f"{cycle[0]} depends on itself: a cycle {' -> '.join(cycle[:20])}"
        raise laws[cycle[0]].wrong(problem) from None
