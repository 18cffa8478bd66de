"""Boolean circuits over plain integers, the form in which every discrete method works.

A literal is twice a gate's number, plus one if negated. Gate 0 is false. Gates come after their
arguments, except within a cycle, whose gates are adjacent, unnegated and as false as possible.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from hplp_solver.budget import Budget
from hplp_solver.ir.nodes import And, Const, Fixpoint, Hole, Loop, Node, Not, Or, postorder

FALSE, TRUE = 0, 1
OR, AND, INPUT = 0, 1, 2  # A gate's kind is also the literal that leaves it unchanged.


class Circuit:
    def __init__(self) -> None:
        self.kinds = [OR]
        self.args: list[tuple[int, ...]] = [()]
        self.cycle: dict[int, int] = {}  # From each gate of a cycle to its first gate.
        self.inputs: dict[int, tuple[int, int]] = {}  # From a gate to its variable and value.
        self._known: dict[tuple[int, tuple[int, ...]], int] = {}

    def append(self, kind: int, args: tuple[int, ...] = ()) -> int:
        self.kinds.append(kind)
        self.args.append(args)
        return 2 * len(self.args) - 2

    def input(self, variable: int, value: int) -> int:
        """The literal that says that `variable` has `value`."""
        key = INPUT, (variable, value)
        if key not in self._known:
            self.inputs[len(self.args)] = variable, value
            self._known[key] = self.append(INPUT)
        return self._known[key]

    def gate(self, kind: int, literals: Iterable[int]) -> int:
        kept = dict.fromkeys(literals)
        kept.pop(kind, None)
        if len(kept) < 2:
            return next(iter(kept), kind)
        if kind ^ 1 in kept:
            return kind ^ 1
        for literal in kept:
            if literal ^ 1 in kept:
                return kind ^ 1
        key = kind, tuple(sorted(kept))
        known = self._known.get(key)
        if known is None:
            known = self._known[key] = self.append(kind, tuple(kept))
        return known

    def fixpoint(self, count: int, equations: Callable[[list[int]], Sequence[int]]) -> list[int]:
        """The least literals x with x = equations(x)."""
        first = len(self.args)
        unknowns = [self.append(OR) for _ in range(count)]
        for gate, equation in enumerate(equations(unknowns), first):
            self.args[gate] = (equation,)
        self.cycle.update(dict.fromkeys(range(first, len(self.args)), first))
        return unknowns

    def copy_cycle(self, old: Circuit, cycle: list[int], read: Callable[[int], int]) -> list[int]:
        """The literals of a copy of a cycle; `read` translates its arguments from outside."""
        first = len(self.args)
        inner = {2 * gate: 2 * copy for copy, gate in enumerate(cycle, first)}
        for gate in cycle:
            kind = old.kinds[gate]
            args = dict.fromkeys(inner.get(a) or read(a) for a in old.args[gate])
            args.pop(kind, None)
            if not args or kind ^ 1 in args:
                args = {kind ^ bool(args): None}
            self.cycle[self.append(kind, tuple(args)) >> 1] = first
        return list(inner.values())

    def cone(self, roots: Iterable[int]) -> list[int]:
        """The gates that the literals `roots` depend on, in order."""
        args = self.args
        seen = {root >> 1 for root in roots}
        stack = list(seen)
        while stack:
            for literal in args[stack.pop()]:
                if literal >> 1 not in seen:
                    seen.add(literal >> 1)
                    stack.append(literal >> 1)
        return sorted(seen)

    def stages(self, gates: Iterable[int]) -> list[int | list[int]]:
        """The same gates, with those of each cycle gathered in a list."""
        stages: list[int | list[int]] = []
        cycles: dict[int, list[int]] = {}
        for gate in gates:
            first = self.cycle.get(gate)
            if first is None:
                stages.append(gate)
            elif first in cycles:
                cycles[first].append(gate)
            else:
                stages.append(cycles.setdefault(first, [gate]))
        return stages


def lower(
    circuit: Circuit,
    roots: Sequence[Node],
    is_atom: Callable[[Node], bool],
    atom: Callable[[Node], int],
    budget: Budget,
) -> list[int]:
    """Adds the formulas `roots` to the circuit; `atom` gives the literal of each of their atoms."""
    literals: dict[Node, int] = {}
    solutions: dict[Node, list[int]] = {}
    holed: set[Node] = set()  # Systems share these nodes, but each has its own unknowns.

    def connect(node: Node) -> int:
        return circuit.gate(AND if type(node) is And else OR, [literals[a] for a in node.args])

    def solve(system: Node) -> list[int]:
        def equations(unknowns: list[int]) -> list[int]:
            for node in postorder(system.args, holed.__contains__):
                if node in holed:
                    literals[node] = unknowns[node.index] if type(node) is Hole else connect(node)
            return [literals[equation] for equation in system.args]

        return circuit.fixpoint(len(system.args), equations)

    for node in postorder(roots, lambda node: not is_atom(node)):
        budget.check()
        if is_atom(node):
            literals[node] = atom(node)
        elif type(node) is And or type(node) is Or:
            if holed and not holed.isdisjoint(node.args):
                holed.add(node)
            else:
                literals[node] = connect(node)
        elif type(node) is Not:
            literals[node] = literals[node.args[0]] ^ 1
        elif type(node) is Hole:
            holed.add(node)
        elif type(node) is Fixpoint:
            solutions[node] = solve(node)
        elif type(node) is Loop:
            literals[node] = solutions[node.args[0]][node.index]
        elif type(node) is Const:
            literals[node] = TRUE if node.value is True else FALSE
        else:
            raise TypeError(f"a {type(node).__name__} node is neither a connective nor an atom")
    return [literals[root] for root in roots]
