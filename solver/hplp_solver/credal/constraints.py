"""Rewrites conditions so that credal variables occur only in linear inequalities."""

from __future__ import annotations

from collections.abc import Generator
from fractions import Fraction
from typing import NamedTuple

from hplp_solver.budget import Budget
from hplp_solver.errors import UnsupportedError
from hplp_solver.ir import operators
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import (
    And,
    Apply,
    Cases,
    Const,
    CredalVar,
    Equal,
    Fixpoint,
    Less,
    Loop,
    Node,
    Not,
    Number,
    Or,
    Select,
    Sum,
    Var,
    by_id,
    postorder,
)
from hplp_solver.ir.parts import Terms, branches_of, by_cases, linear_form
from hplp_solver.trampoline import each, memoised

NUMERIC = (Sum, Apply, Cases, Select, CredalVar)
Steps = Generator[Node, Node, Node]


class Inequality(NamedTuple):
    """offset + sum(weight * term) < 0, or <= 0 if not `strict`."""

    terms: Terms
    offset: Number
    strict: bool

    def negated(self) -> Inequality:
        return Inequality({n: -w for n, w in self.terms.items()}, -self.offset, not self.strict)


class Constraints:
    """Makes inequalities in one form each, so that equal ones are the same node.

    They assume that no term is NULL: `linearise` puts that condition beside each one.
    """

    def __init__(self, graph: Graph, budget: Budget) -> None:
        self.graph, self.budget = graph, budget
        self.inequalities: dict[Node, Inequality] = {}
        self.hulls: dict[Node, tuple[Number, Number]] = {}  # Of variables with bounded regions.
        self._variables: list[CredalVar] = []  # By bit.
        self._masks: dict[Node, int] = {}
        self._linear: dict[Node, Node] = {}

    def mask(self, root: Node) -> int:
        """The credal variables under `root`, one bit for each."""
        masks = self._masks
        if root not in masks:
            for node in postorder([root], lambda n: n not in masks):
                if node in masks:
                    continue
                masks[node] = 0
                for arg in node.args:
                    masks[node] |= masks[arg]
                if type(node) is CredalVar:
                    masks[node] = 1 << len(self._variables)
                    self._variables.append(node)
        return masks[root]

    def variables(self, root: Node) -> list[CredalVar]:
        mask, found = self.mask(root), []
        while mask:
            found.append(self._variables[mask.bit_length() - 1])
            mask ^= 1 << mask.bit_length() - 1
        return found[::-1]

    def first_variable(self, root: Node) -> CredalVar:
        mask = self.mask(root)
        return self._variables[(mask & -mask).bit_length() - 1]

    def make(self, inequality: Inequality, decide: bool = False) -> Node:
        """With `decide`, one that holds or fails throughout its variables' hulls is a constant."""
        graph, (terms, offset, strict) = self.graph, inequality
        nodes = sorted((node for node, weight in terms.items() if weight), key=by_id)
        if not nodes:
            return graph.const(offset < 0 if strict else offset <= 0)
        if decide and all(node in self.hulls for node in nodes):
            low = offset + sum(terms[n] * self.hulls[n][terms[n] < 0] for n in nodes)
            high = offset + sum(terms[n] * self.hulls[n][terms[n] > 0] for n in nodes)
            if high < 0 or (high == 0 and not strict):
                return graph.true
            if low > 0 or (low == 0 and strict):
                return graph.false
        lead = terms[nodes[0]]
        if lead != 1:
            scale = Fraction(1, lead)
            terms, offset = {n: terms[n] * scale for n in nodes}, offset * scale
        scaled = Inequality({n: terms[n] for n in nodes}, offset, strict == (lead > 0))
        total = graph.linear((weight, node) for node, weight in scaled.terms.items())
        atom = graph.less(total, graph.const(-offset), scaled.strict)
        self.inequalities[atom] = scaled
        return atom if lead > 0 else graph.negate(atom)

    def linearise(self, formula: Node) -> Node:
        """The same condition, with only And, Or, Not and cycles above its credal inequalities."""
        return memoised(self._rewrite, formula, self._linear, self.budget)

    def _rewrite(self, node: Node) -> Steps:
        graph = self.graph
        if not self.mask(node):
            return node
        if type(node) in (And, Or, Not, Loop, Fixpoint):
            return graph.rebuild(node, (yield from each(node.args)))
        if type(node) is Less:
            return (yield from self._rewrite_less(node))
        if type(node) is Equal:
            return (yield self._open_equal(*node.args))
        if type(node) is Cases or type(node) is Select:
            return (yield by_cases(graph, node, branches_of(node)))
        raise self._unsupported(node)

    def _rewrite_less(self, node: Less) -> Steps:
        graph = self.graph
        terms, offset = linear_form([(1, node.args[0]), (-1, node.args[1])])
        compound = next((n for n in terms if type(n) is not CredalVar and self.mask(n)), None)
        if compound is None:
            defined = map(graph.defined, terms)
            return graph.conjoin([*defined, self.make(Inequality(terms, offset, node.strict))])
        weight = terms.pop(compound)
        rest = graph.linear(((w, n) for n, w in terms.items()), offset)
        defined = map(graph.defined, (n for n, w in terms.items() if not w))

        def with_value(value: Node) -> Node:
            total = graph.linear([(weight, value), (1, rest)])
            return graph.conjoin(
                [graph.defined(value), graph.less(total, graph.const(0), node.strict)]
            )

        operator = compound.operator if type(compound) is Apply else None
        args = compound.args
        if type(compound) is Cases or type(compound) is Select:
            opened = by_cases(graph, compound, map(with_value, branches_of(compound)))
        elif operator and (values := graph.candidates(compound)):
            every = operator.extreme * weight > 0
            joined = (graph.conjoin if every else graph.disjoin)(map(with_value, values))
            opened = graph.conjoin([*map(graph.defined, args), joined])
        elif operator is operators.MUL and (factor := next(filter(branches_of, args), None)):
            other = args[args[0] is factor]
            products = (with_value(graph.multiply(value, other)) for value in branches_of(factor))
            opened = graph.conjoin([graph.defined(other), by_cases(graph, factor, products)])
        else:
            raise self._unsupported(compound)
        return (yield graph.conjoin([*defined, opened]))

    def _open_equal(self, left: Node, right: Node) -> Node:
        graph = self.graph
        for a, b in ((left, right), (right, left)):
            if branches_of(a):
                return by_cases(graph, a, (graph.equal(value, b) for value in branches_of(a)))
        for a, b in ((left, right), (right, left)):
            if a.boolean:
                yes, no = graph.equal(b, graph.true), graph.equal(b, graph.false)
                return graph.disjoin(
                    [graph.conjoin([a, yes]), graph.conjoin([graph.negate(a), no])]
                )
        for side in (left, right):
            for node in postorder([side], lambda n: not n.boolean):
                partial = type(node) is Apply and not node.operator.total
                if self.mask(node) and not node.boolean and (partial or type(node) not in NUMERIC):
                    raise self._unsupported(node)
        neither = graph.conjoin([graph.negate(graph.defined(side)) for side in (left, right)])
        if type(right) is Const and number_of(right) is None:
            return neither
        tie = [graph.less(left, right, strict=False), graph.less(right, left, strict=False)]
        return graph.disjoin([graph.conjoin(tie), neither])

    def _unsupported(self, node: Node) -> UnsupportedError:
        variable = self.first_variable(node)
        use = "a part of the program that is ground on demand"
        if type(node) is Apply:
            use = f"the nonlinear operation {node.operator.name}"
        elif type(node) is Var:
            use = f"a parameter of {node.name}"
        return UnsupportedError(
            f"the credal variable {variable.name} occurs in {use}",
            variable.owner.span,
            "credal variables can be added, scaled, compared, and passed to min, max and abs",
        )
