"""Compiles a formula over basic events to one BDD for each of its modules."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from hplp_solver.budget import Budget, Stopped
from hplp_solver.discrete.bdd import FIRST_CAPACITY, HOPELESS, Race, capacities, most_nodes
from hplp_solver.discrete.circuit import Circuit, lower
from hplp_solver.discrete.diagrams import Diagram, without_complements
from hplp_solver.discrete.modules import find_modules
from hplp_solver.discrete.simplify import CircuitQuery, simplify
from hplp_solver.discrete.small import BddTable
from hplp_solver.discrete.worker import Worker
from hplp_solver.ir.nodes import Node, Not

LARGE_ATTEMPT = 1 << 22  # Nodes.


class ModuleDiagram(NamedTuple):
    """Variables are numbered as the events, and then as the modules.

    Every module but the top one is false where no event occurs.
    """

    diagram: Diagram
    monotone: bool


def fault_tree(formula: Node, events: Sequence[Node], budget: Budget) -> CircuitQuery:
    """The formula as a simplified circuit, whose variables are numbered as the events."""
    circuit = Circuit()
    literals = {
        event.args[0] if type(event) is Not else event: circuit.input(i, 1) ^ (type(event) is Not)
        for i, event in enumerate(events)
    }
    roots = lower(circuit, [formula], literals.__contains__, literals.__getitem__, budget)
    return simplify(CircuitQuery(circuit, roots, []), budget)


def _is_coherent(circuit: Circuit, root: int, negated: Container[int]) -> bool:
    """Whether the root uses just the variables in `negated` under negation."""
    inputs = circuit.inputs
    literals = (a for a in literals_under(circuit, root) if a >> 1 in inputs)
    return all(a & 1 == (inputs[a >> 1][0] in negated) for a in literals)


def module_diagrams(
    tree: CircuitQuery, events: int, budget: Budget
) -> Iterator[list[ModuleDiagram]]:
    """Ends with each module after those that it uses, and the whole tree last.

    Before that it yields an empty list whenever it seems that they may never fit.
    """
    question, modules = find_modules(tree, events, budget)
    circuit = question.circuit
    negated: set[int] = set()  # Modules whose diagram is that of their negation.
    diagrams = []
    with closing(Worker(budget)) as worker:
        for variable, literal in [*(m[:2] for m in modules), (None, question.queries[0])]:
            race = Race(
                circuit, [literal], lambda _: 1, lambda v, _: [(0, v not in negated)], worker
            )
            found = next(race.small(), None)
            for capacity in () if found else capacities(most_nodes(budget), budget):
                if found := next(race.round(capacity), None):
                    break
                stalled = capacity > FIRST_CAPACITY and race.progress < HOPELESS
                if stalled or capacity >= LARGE_ATTEMPT:
                    yield []
            if not found:
                yield []
                raise Stopped("memory")
            order, table = found
            root = table.roots[0]
            if variable is not None and _holds_of_nothing(table, root):
                negated.add(variable)
                root, literal = root ^ 1, literal ^ 1
            plain = without_complements(table, root, order)
            diagrams.append(ModuleDiagram(plain, _is_coherent(circuit, literal, negated)))
    yield diagrams


def _holds_of_nothing(table: BddTable, edge: int) -> bool:
    while edge > 1:
        edge = int(table.low[edge >> 1]) ^ edge & 1
    return bool(edge)


def literals_under(circuit: Circuit, root: int) -> set[int]:
    """Each gate with the signs that it has once negations are pushed down to the inputs."""
    seen, stack = {root}, [root]
    while stack:
        literal = stack.pop()
        fresh = {arg ^ literal & 1 for arg in circuit.args[literal >> 1]} - seen
        seen |= fresh
        stack += fresh
    return seen
