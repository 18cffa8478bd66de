"""Writes nodes in the program's own names, for notes and for `explain`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice

from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import (
    And,
    Apply,
    Cases,
    Const,
    Enclosed,
    Equal,
    Less,
    Node,
    Not,
    Number,
    Or,
    Slot,
    Sum,
    Var,
    by_id,
)
from hplp_solver.normal_form.forms import Combination, Forms, Terms, flattened
from hplp_solver.normal_form.structure import conjuncts

MOST_PARTS = 4
MOST_DEPTH = 4


def listed(texts: Iterable[str], count: int, separator: str = ", ", most: int = MOST_PARTS) -> str:
    """The first few of `count` texts."""
    rest = [f"... ({count} in all)"] if count > most else []
    return separator.join([*islice(texts, most), *rest])


def _number(value: Number) -> str:
    return f"{float(value):.6g}" if -1e300 < value < 1e300 else "a huge number"


class Wording:
    def __init__(self, forms: Forms, slots: Sequence[Node] = ()) -> None:
        self.forms, self.slots = forms, slots

    def __call__(self, node: Node, depth: int = 0) -> str:
        if depth > MOST_DEPTH:
            return "..."
        node = self.forms.aliases.get(node, node)
        if node.boolean:
            return self._condition(node, depth + 1)
        match node:
            case Const():
                return str(node.value) if (value := number_of(node)) is None else _number(value)
            case Enclosed():
                return _number(node.lower)
            case Var():
                return self.name(node)
            case Cases():
                when, then, *rest = (self(arg, depth + 1) for arg in node.args[:3])
                return f"({when} -> {then} ; {rest[0] if len(node.args) == 3 else '...'})"
            case Apply():
                args, name = (
                    [self._operand(arg, depth + 1) for arg in node.args],
                    node.operator.name,
                )
                if not name[0].isalpha():
                    return f" {name} ".join(args)
                return f"{name}({', '.join(args)})" if args else name
        return self._sum(*self._linear(node), depth + 1)

    def name(self, node: Node) -> str:
        """Of a variable, or of the combination that it stands for."""
        if type(node) is not Var:
            return self(node)
        if isinstance(node.name, Combination):
            return self._sum(self._linear(node.name.expression)[0], 0, 1)
        return f"noise({node.name})" if node.tag in self.forms.noises else str(node.name)

    def _condition(self, node: Node, depth: int) -> str:
        graph = self.forms.graph
        core = node.args[0] if type(node) is Not else node
        if type(core) is Less:
            return self._comparison(core, core is node, depth)
        if (depth > 1 or type(core) is Equal) and type(core) is not Var and core in graph.labels:
            return ("" if core is node else "\\+ ") + str(graph.labels[core])
        if type(core) not in (And, Or):
            return ("" if core is node else "\\+ ") + self._choice(core)
        conjunction = (type(core) is And) == (core is node)
        parts = conjuncts(self.forms, node if conjunction else graph.negate(node))[0]
        texts = (
            self._operand(part if conjunction else graph.negate(part), depth) for part in parts
        )
        return listed(texts, len(parts), ", " if conjunction else " ; ")

    def _choice(self, atom: Node) -> str:
        if type(atom) is Equal:
            return (
                f"{self.name(atom.args[0])} takes its option {(number_of(atom.args[1]) or 0) + 1}"
            )
        return self.name(atom) if type(atom) is Var else str(atom is self.forms.graph.true).lower()

    def _operand(self, node: Node, depth: int) -> str:
        text, core = self(node, depth), node.args[0] if type(node) is Not else node
        return f"({text})" if type(core) in (And, Or, Sum) and " " in text else text

    def _comparison(self, atom: Less, holds: bool, depth: int) -> str:
        """With every term on the side where it is positive."""
        terms, offset = self._linear(self.forms.graph.subtract(*atom.args))
        strict = atom.strict == holds or self.forms.smooth(atom.args[0])
        left = [(weight, node) for weight, node in terms if weight > 0]
        right = [(-weight, node) for weight, node in terms if weight < 0]
        if not left:
            left, right, offset, holds = right, left, -offset, not holds
        sign = ("<" if strict else "=<") if holds else (">" if strict else ">=")
        return f"{self._sum(left, 0, depth)} {sign} {self._sum(right, -offset, depth)}"

    def _sum(self, terms: Terms, offset: Number, depth: int) -> str:
        def term(weight: Number, node: Node) -> str:
            factor = "" if weight in (1, -1) else f"{_number(max(weight, -weight))} * "
            name = "t" if type(node) is Slot else self(node, depth)
            return f"{'+' if weight > 0 else '-'} {factor}{name}"

        if not terms:
            return _number(offset)
        text = listed((term(*part) for part in terms), len(terms), " ").removeprefix("+ ")
        return (
            f"{text} {'+' if offset > 0 else '-'} {_number(max(offset, -offset))}"
            if offset
            else text
        )

    def _linear(self, root: Node) -> tuple[Terms, Number]:
        """Puts back the means of normals, and what slots and merged variables stand for."""
        graph = self.forms.graph
        if self.slots:
            [root] = graph.substitute([root], {graph.slot(i): x for i, x in enumerate(self.slots)})
        terms, offset = flattened(root)
        weights = {term: weight for weight, term in terms}
        kept: Terms = []
        while weights:  # Newest first, so that what cancels is never expanded.
            term = max(weights, key=by_id)
            weight, inner = weights.pop(term), self.forms.centres.get(term)
            if type(term) is Var and isinstance(term.name, Combination):
                inner, weight = term.name.expression, -weight
            elif weight:
                kept.append((weight, term))
            if inner and weight:
                terms, own = flattened(inner)
                offset -= weight * own
                for share, node in terms:
                    weights[node] = weights.get(node, 0) - weight * share
        return kept[::-1], offset
