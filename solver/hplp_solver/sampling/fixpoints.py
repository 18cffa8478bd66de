"""Least fixpoints for many particles at once, with one bit a particle."""

from collections import defaultdict, deque
from collections.abc import Mapping
from functools import reduce
from operator import and_, or_

import numpy as np

from hplp_solver.ir.nodes import And, Hole, Node, Or, postorder
from hplp_solver.sampling.columns import Column, spread


class Equations:
    """A Fixpoint's gates, which depend on its holes, and its inputs, which do not."""

    def __init__(self, system: Node) -> None:
        self.system = system
        self.gates: dict[Node, None] = {}
        self.users: defaultdict[Node, list[Node]] = defaultdict(list)
        for node in postorder(system.args, lambda n: type(n) in (And, Or)):
            if type(node) is Hole or any(arg in self.gates for arg in node.args):
                self.gates[node] = None
                for arg in self._args(node):
                    self.users[arg].append(node)
        self.inputs: list[Node] = []  # In the order written, whatever their numbers.
        seen, stack = set(), list(reversed(system.args))
        while stack:
            if (node := stack.pop()) not in seen:
                seen.add(node)
                if node in self.gates:
                    stack += reversed(node.args)
                else:
                    self.inputs.append(node)

    def _args(self, gate: Node) -> tuple[Node, ...]:
        return (self.system.args[gate.index],) if type(gate) is Hole else gate.args

    def solve(self, size: int, inputs: Mapping[Node, Column]) -> Column:
        """A row of unknowns for each particle."""
        bits = dict.fromkeys(self.gates, 0)
        for node, column in inputs.items():
            bits[node] = int.from_bytes(np.packbits(spread(column, size)).tobytes())
        queue, queued = deque(self.gates), set(self.gates)
        while queue:
            queued.remove(gate := queue.popleft())
            new = reduce(
                and_ if type(gate) is And else or_, map(bits.__getitem__, self._args(gate))
            )
            if new != bits[gate]:
                bits[gate] = new
                stale = [user for user in self.users[gate] if user not in queued]
                queue += stale
                queued.update(stale)
        packed = b"".join(bits[arg].to_bytes(-(-size // 8)) for arg in self.system.args)
        table = np.frombuffer(packed, np.uint8).reshape(len(self.system.args), -1)
        return np.unpackbits(table, axis=1, count=size).view(bool).T
