"""Candidate orders of a circuit's variables for its BDD, from the top level down."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from hplp_solver.discrete.circuit import Circuit


def orders(circuit: Circuit, roots: Sequence[int]) -> Iterator[list[int]]:
    seen = []
    for order in _candidates(circuit, roots):
        if order not in seen:
            seen.append(order)
            yield order


def _candidates(circuit: Circuit, roots: Sequence[int]) -> Iterator[list[int]]:
    depth: dict[int, int] = {}
    for gate in circuit.cone(roots):
        depth[gate] = 1 + max([depth.get(a >> 1, 0) for a in circuit.args[gate]], default=0)
    for key in (lambda a: -depth[a >> 1]), None, (lambda a: depth[a >> 1]):
        order = depth_first(circuit, roots, key)
        yield order[::-1]
        yield order


def depth_first(
    circuit: Circuit, roots: Sequence[int], key: Callable[[int], float] | None
) -> list[int]:
    """Variables as a walk meets them that takes each gate's arguments in the order of `key`."""
    order: dict[int, None] = {}
    seen = set()
    stack = list(reversed(roots))
    while stack:
        gate = stack.pop() >> 1
        if gate not in seen:
            seen.add(gate)
            if gate in circuit.inputs:
                order[circuit.inputs[gate][0]] = None
            args = circuit.args[gate]
            stack += reversed(sorted(args, key=key) if key else args)
    return list(order)
