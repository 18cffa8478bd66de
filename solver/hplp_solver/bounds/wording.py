"""Writes nodes in the program's own names, for notes and for `explain`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from hplp_solver.bounds.forms import Forms, flattened
from hplp_solver.bounds.planning.merge import Combination
from hplp_solver.graph import number_of
from hplp_solver.nodes import (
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

MOST_PARTS = 4
MOST_DEPTH = 4


def listed(texts: Iterable[str], count: int, separator: str = ", ", most: int = MOST_PARTS) -> str:
    shown = [text for text, _ in zip(texts, range(most), strict=False)]
    return separator.join(shown + ([f"... ({count} in all)"] if count > most else []))


def _number(value: Number) -> str:
    return f"{float(value):.6g}" if abs(value) < 1e300 else "a huge number"


class Wording:
    def __init__(self, forms: Forms, slots: Sequence[Node] = ()) -> None:
        self.forms, self.slots = forms, slots

    def __call__(self, node: Node, depth: int = 0) -> str:
        if depth > MOST_DEPTH:
            return "..."
        if node.boolean and (label := self.forms.graph.labels.get(node)) is not None:
            return str(label)
        depth += 1
        match node:
            case Const():
                return (
                    _number(value)
                    if (value := number_of(node)) is not None
                    else str(node.value).lower()
                )
            case Enclosed():
                return _number(node.lower)
            case Less():
                return self._comparison(node, "<" if node.strict else "=<", depth)
            case Not():
                inner = node.args[0]
                if type(inner) is Less:
                    return self._comparison(
                        inner,
                        ">" if self.forms.smooth(inner.args[0]) or not inner.strict else ">=",
                        depth,
                    )
                return "\\+ " + self._operand(inner, depth - 1)
            case And() | Or():
                parts = (self._operand(arg, depth) for arg in node.args)
                return listed(parts, len(node.args), ", " if type(node) is And else " ; ")
            case Equal():
                return f"{self(node.args[0], depth)} takes option {self(node.args[1])}"
            case Cases():
                return f"({self(node.args[0], depth)} -> {self(node.args[1], depth)} ; {self(node.args[-1], depth) if len(node.args) == 3 else '...'})"
            case Apply():
                args, name = [self._operand(arg, depth) for arg in node.args], node.operator.name
                return (
                    f" {name} ".join(args)
                    if not name[0].isalpha()
                    else f"{name}({', '.join(args)})"
                    if args
                    else name
                )
        text, offset = self._linear(node, depth)
        return text + (f" {'-+'[offset > 0]} {_number(abs(offset))}" if offset else "")

    def _operand(self, node: Node, depth: int) -> str:
        text = self(node, depth)
        return f"({text})" if type(node) in (And, Or, Sum) and " " in text else text

    def _comparison(self, atom: Less, sign: str, depth: int) -> str:
        text, offset = self._linear(atom.args[0], depth)
        return f"{text} {sign} {_number((number_of(atom.args[1]) or 0) - offset)}"

    def _linear(self, root: Node, depth: int) -> tuple[str, Number]:
        """Puts back the means of normal variables and what slots and merged variables stand for."""
        graph, kept = self.forms.graph, []
        if self.slots:
            [root] = graph.substitute([root], {graph.slot(i): x for i, x in enumerate(self.slots)})
        terms, offset = flattened(root)
        weights = {term: weight for weight, term in terms}
        while weights:  # Newest first, so that what cancels is never expanded.
            term = max(weights, key=by_id)
            weight, inner = weights.pop(term), self.forms.centres.get(term)
            if type(term) is Var and isinstance(term.name, Combination):
                inner, weight = term.name.expression, -weight
            elif weight:
                kept.insert(0, (weight, term))
            if inner and weight:
                terms, own = flattened(inner)
                offset -= weight * own
                for share, node in terms:
                    weights[node] = weights.get(node, 0) - weight * share
        texts = (
            f"{'-+'[w > 0]} {'' if abs(w) == 1 else _number(abs(w)) + ' * '}{self._term(n, depth)}"
            for w, n in kept
        )
        return listed(texts, len(kept), " ").removeprefix("+ ") or "0", offset

    def _term(self, node: Node, depth: int) -> str:
        return (
            self.name(node)
            if type(node) is Var
            else "t"
            if type(node) is Slot
            else self(node, depth)
        )

    def name(self, variable: Node) -> str:
        if type(variable) is not Var:
            return self(variable)
        if isinstance(variable.name, Combination):
            return self._linear(variable.name.expression, 1)[0]
        return (
            f"noise({variable.name})" if variable.tag in self.forms.noises else str(variable.name)
        )
