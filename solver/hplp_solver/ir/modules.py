"""Finds the independent parts of a DAG over integers: node ids, or the gates of a circuit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from hplp_solver.ir.nodes import Node, postorder

Below = Mapping[int, Sequence[int]]  # The children of each vertex, which comes after them.


def below_nodes(nodes: Iterable[Node], counts: Callable[[Node], object]) -> Below:
    """The DAG of the nodes that count, for `nodes` in postorder."""
    return {node.id: [arg.id for arg in node.args if counts(arg)] for node in nodes if counts(node)}


class Visits(NamedTuple):
    """Dutuit and Rauzy's dates of a depth-first search."""

    entered: dict[int, int]
    left: dict[int, int]
    spans: dict[int, tuple[int, int]]  # The first and last visit to a vertex or anything under it.


def visits(below: Below, roots: Iterable[int]) -> Visits:
    entered: dict[int, int] = {}
    left: dict[int, int] = {}
    latest: dict[int, int] = {}
    stack, time = list(roots), 0
    while stack:
        vertex = stack.pop()
        time += 1
        if vertex < 0:
            left[~vertex] = latest[~vertex] = time
        elif vertex in entered:
            latest[vertex] = time
        else:
            entered[vertex] = time
            stack.append(~vertex)
            stack += below[vertex]
    spans: dict[int, tuple[int, int]] = {}
    for vertex, children in below.items():
        first, last = entered[vertex], latest[vertex]
        for child in children:
            child_first, child_last = spans[child]
            if child_first < first:
                first = child_first
            if child_last > last:
                last = child_last
        spans[vertex] = first, last
    return Visits(entered, left, spans)


def modules(roots: Sequence[Node], counts: Callable[[Node], object]) -> set[Node]:
    """The nodes through which alone everything that counts under them is reached."""
    roots = list(filter(counts, roots))
    nodes = list(filter(counts, postorder(roots, lambda node: bool(counts(node)))))
    below = below_nodes(nodes, counts)
    entered, left, spans = visits(below, (root.id for root in roots))
    return {
        node
        for node in nodes
        if all(
            entered[node.id] < spans[i][0] and spans[i][1] < left[node.id] for i in below[node.id]
        )
    }


def leaders(below: Below, roots: Iterable[int]) -> dict[int, int]:
    """For each vertex, the first of the roots that it is connected with."""
    neighbours: dict[int, list[int]] = defaultdict(list)
    for vertex, children in below.items():
        neighbours[vertex] += children
        for child in children:
            neighbours[child].append(vertex)
    leader: dict[int, int] = {}
    for root in roots:
        stack = [] if root in leader else [leader.setdefault(root, root)]
        while stack:
            for vertex in neighbours[stack.pop()]:
                if vertex not in leader:
                    leader[vertex] = root
                    stack.append(vertex)
    return leader
