"""What holds with probability 1 in a ground model, as far as ranges and structure show it."""

from __future__ import annotations

from collections.abc import Sequence

from hplp_solver.ir import operators as op
from hplp_solver.ir.domains import ArgumentTest
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Apply, Cases, Const, Equal, Node, Select, Sum, Var, postorder
from hplp_solver.ir.parts import branches_of, with_branches
from hplp_solver.normal_form.facts import Facts


class Signs(Facts):
    """Its answers leave out worlds of probability 0, such as a gamma variable being 0."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph = graph
        self._positive: dict[Node, bool] = {}
        self._defined: dict[Node, Node] = {}

    def nonnegative(self, node: Node) -> bool:
        return self.range(node)[0] >= 0

    def nonzero(self, node: Node) -> bool:
        return self.smooth(node) or self.positive(node) or self.positive(self.graph.scale(-1, node))

    def varies(self, node: Node) -> bool:
        """With a continuous variable, other than by comparing it."""
        return bool(self.mask(node) & self.continuous) and any(
            type(part) is Var and not part.boolean and self.mask(part) & self.continuous
            for part in postorder([node], lambda n: not n.boolean and type(n) is not Var)
        )

    def positive(self, root: Node) -> bool:
        """Wherever it is a number."""
        known = self._positive
        if root not in known:
            if self.is_positive(root):
                known[root] = True
            for node in postorder([root], lambda n: n not in known and _is_arithmetic(n)):
                if node not in known:
                    known[node] = not node.boolean and (
                        self.is_positive(node) or self._positive_given_arguments(node)
                    )
        return known[root]

    def _positive_given_arguments(self, node: Node) -> bool:
        known = self._positive
        if type(node) is Sum:
            rising = node.offset >= 0 and min(node.weights) > 0
            return (
                rising and all(map(self.nonnegative, node.args)) and any(map(known.get, node.args))
            )
        if type(node) is not Apply:
            values = [value for value in branches_of(node) if value is not self.graph.null]
            return bool(values) and all(map(known.get, values))
        if node.operator in (op.MUL, op.DIV):
            return all(map(known.get, node.args))
        if node.operator in (op.POW, op.SQRT):
            return known[node.args[0]]
        return node.operator.total and bool(node.operator.monotone) and node.operator.image[0] == 0

    def defined(self, root: Node) -> Node:
        """The condition that `root` is not NULL. It is true more often than `Graph.defined`."""
        known = self._defined
        if root not in known:
            for node in postorder([root], lambda n: n not in known and not n.boolean):
                if node not in known:
                    known[node] = self._defined_given_arguments(node)
        return known[root]

    def _defined_given_arguments(self, node: Node) -> Node:
        graph = self.graph
        if node.boolean or not node.args:
            return graph.defined(node)
        parts = [self._defined[arg] for arg in node.args]
        if branches := branches_of(node):
            return with_branches(graph, node, map(self._defined.__getitem__, branches))
        if type(node) in (Var, Sum) or (type(node) is Apply and self.within_domain(node)):
            return graph.conjoin(parts)
        if type(node) is Apply and node.operator.domain and node.operator.numeric:
            clauses = node.operator.domain.clauses
            tests = (graph.disjoin(self._test(node, need) for need in own) for own in clauses)
            return graph.conjoin([*parts, *tests])
        return graph.defined(node)

    def _test(self, node: Apply, need: ArgumentTest) -> Node:
        graph, x = self.graph, node.args[need.position]
        if need.relation == "whole":
            return graph.less(x, graph.apply(op.FLOOR, x), strict=False)
        low, high = (x, graph.const(need.limit))[:: 1 if "<" in need.relation else -1]
        return graph.less(low, high, strict="=" not in need.relation)

    def settled(self, roots: Sequence[Node]) -> list[Node]:
        """Without the tests of whether a function has a value, where it almost surely has."""
        graph, nodes = self.graph, postorder(roots)

        def is_test(node: Node) -> bool:
            return (
                type(node) is Equal and node.args[1] is graph.null and type(node.args[0]) is Apply
            )

        if not any(map(is_test, nodes)):
            return list(roots)
        new: dict[Node, Node] = {}
        for node in nodes:
            own = graph.rebuild(node, [new[arg] for arg in node.args])
            new[node] = (
                graph.false if is_test(own) and self.defined(own.args[0]) is graph.true else own
            )
        return [new[root] for root in roots]

    def within_domain(self, node: Apply) -> bool:
        domain = node.operator.domain
        return domain is not None and all(
            any(self._meets(node.args[need.position], need) for need in clause)
            or (len(clause) == 2 and self._differs(node.args[clause[0].position], *clause))
            for clause in domain.clauses
        )

    def _meets(self, argument: Node, need: ArgumentTest) -> bool:
        if type(argument) is Const or need.verdicts(*self.range(argument))[0]:
            return need.verdicts(*self.range(argument))[0]
        sign = 1 if need.relation in (">", ">=") else -1
        margin = self.graph.linear([(sign, argument)], -sign * need.limit)
        return need.relation != "whole" and self.positive(margin)

    def _differs(self, argument: Node, below: ArgumentTest, above: ArgumentTest) -> bool:
        """Whether the two ask only that the argument miss one value, and it has no point mass."""
        same = below._replace(relation=">") == above and below.relation == "<"
        return same and self.smooth(argument)


def _is_arithmetic(node: Node) -> bool:
    return type(node) in (Sum, Apply, Cases, Select) and not node.boolean
