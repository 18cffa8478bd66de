"""Spells log densities and log masses out in ordinary operators."""

from __future__ import annotations

from hplp_solver.conditioning.density import Observed
from hplp_solver.conditioning.logarithms import LogTerms
from hplp_solver.conditioning.signs import Signs
from hplp_solver.conditioning.tails import LogMass, mass_formula
from hplp_solver.ir import operators as op
from hplp_solver.ir.nodes import Apply, Cases, Node, Select, Sum, postorder
from hplp_solver.ir.parts import branches_of, support_limits, with_branches


class Speller:
    def __init__(self, signs: Signs) -> None:
        self.graph, self.signs, self.ops = signs.graph, signs, LogTerms(signs)
        self._spelled: dict[Node, Node] = {}

    def __call__(self, root: Node) -> Node:
        """An equal log weight, which is NULL in the same worlds, up to probability 0."""
        known = self._spelled

        def combines(node: Node) -> bool:
            return type(node) in (Sum, Cases, Select) and not node.boolean and node not in known

        for node in postorder([root], combines):
            if combines(node) and (branches := branches_of(node)):
                known[node] = with_branches(self.graph, node, map(known.__getitem__, branches))
            elif combines(node):
                known[node] = self.graph.rebuild(node, [known[arg] for arg in node.args])
            elif node not in known:
                known[node] = self._term(node)
        return known[root]

    def formula(self, node: Apply) -> Node:
        """Of a log density or log mass, where its arguments are numbers within the support."""
        operator, args = node.operator, list(map(self.ops.wrap, node.args))
        if isinstance(operator, LogMass):
            return mass_formula(self.ops, operator, args).node
        assert isinstance(operator, Observed)
        return self.ops.node(operator.family.log_density(self.ops, *args))

    def _term(self, node: Node) -> Node:
        graph = self.graph
        if type(node) is not Apply:
            return node
        needs = [self.signs.defined(arg) for arg in node.args]
        if node.operator is op.LOG:
            value = self.ops.log(self.ops.wrap(node.args[0])).node
        elif isinstance(node.operator, Observed | LogMass):
            value = self.formula(node)
        else:
            return node
        if isinstance(node.operator, Observed):
            limits = support_limits(graph, node.operator.family, node.args[0], node.args[1:])
            needs += [
                graph.less(a, b, strict=False)
                for a, b in limits
                if not self.signs.nonnegative(graph.subtract(b, a))
            ]
        return graph.cases([(graph.conjoin(needs), value)], graph.null)
