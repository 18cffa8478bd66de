"""Writes nodes in the program's own names, for notes and for `explain`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

from hplp_solver.ir import operators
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
    postorder,
)
from hplp_solver.ir.parts import flattened
from hplp_solver.normal_form.forms import Combination, Forms, Terms
from hplp_solver.normal_form.structure import conjuncts

MOST_PARTS = 4
MOST_DEPTH = 4
MOST_NAMES = 10


def listed(texts: Iterable[str], count: int, separator: str = ", ", most: int = MOST_PARTS) -> str:
    """The first few of `count` texts."""
    rest = [f"... ({count} in all)"] if count > most else []
    return separator.join([*islice(texts, most), *rest])


def _number(value: Number) -> str:
    return f"{float(value):.6g}" if -1e300 < value < 1e300 else "a huge number"


def _bracketed(text: str) -> str:
    """As an operand: in brackets, unless it is one name, call or positive number."""
    outer, count = re.sub(r"'[^']*'", "", text), 1
    while count:
        outer, count = re.subn(r"\([^()]*\)", "", outer)
    return f"({text})" if " " in outer or outer.startswith("-") else text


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
                return self._applied(node, depth + 1)
        return self._sum(*self._linear(node), depth + 1)

    def name(self, node: Node) -> str:
        """Of a variable, or of the combination that it stands for."""
        if type(node) is not Var:
            return self(node)
        if isinstance(node.name, Combination):
            return self._sum(self._linear(node.name.expression)[0], 0, 1)
        return f"noise({node.name})" if node.tag in self.forms.noises else str(node.name)

    def gap_note(self, axes: Sequence[Node], atoms: Sequence[Node]) -> str:
        """Names a slow integral: its variables, their lines, and any short constraints."""
        variables = self._declared([*axes, *atoms])
        if not variables:
            return "most of the gap is in an integral over a table"
        names = list(dict.fromkeys(str(variable.name) for variable in variables))
        if len(names) > MOST_NAMES:  # Then count the instances of each name.
            counts = Counter(name.partition("(")[0] for name in names)
            names = [f"{n:,} instances of {name}" if n > 1 else name for name, n in counts.items()]
        text = (
            f"most of the gap is in an integral over {listed(names, len(names), most=MOST_NAMES)}"
        )
        spans = [variable.span for variable in variables if variable.span]
        for file in dict.fromkeys(span.file for span in spans):
            lines = sorted({span.line for span in spans if span.file == file})
            numbers = listed(map(str, lines), len(lines), most=MOST_NAMES)
            text += f" ({file}, line{'s' * (len(lines) > 1)} {numbers})"
        constraints = [self(atom) for atom in atoms[:MOST_PARTS]]
        if len(atoms) <= MOST_PARTS and not any("..." in part for part in constraints):
            return f"{text}, where {'; '.join(constraints)}" if atoms else text
        return f"{text}, tied by {len(atoms):,} comparison{'s' * (len(atoms) > 1)}"

    def _declared(self, roots: Sequence[Node]) -> list[Var]:
        """The program's own variables, also those that a merged one stands for."""
        found: set[Var] = set()
        pending = list(roots)
        while pending:
            new = {node for node in postorder(pending) if type(node) is Var} - found
            found |= new
            pending = [v.name.expression for v in new if isinstance(v.name, Combination)]
        return sorted((v for v in found if not isinstance(v.name, Combination)), key=by_id)

    def _applied(self, node: Apply, depth: int) -> str:
        name = node.operator.name
        if name[0].isalpha():
            return f"{name}({', '.join(self(x, depth) for x in node.args)})" if node.args else name
        if node.operator not in (operators.MUL, operators.POW):
            return f" {name} ".join(_bracketed(self(arg, depth)) for arg in node.args)
        above, below = [], []
        factors: list[Node] = [node]
        while factors:  # A product is flat, with its negative powers under the line.
            factor = factors.pop()
            operator = factor.operator if type(factor) is Apply else None
            if operator is operators.MUL:
                factors += reversed(factor.args)
            elif operator is operators.POW:
                base, power = (_bracketed(self(arg, depth)) for arg in factor.args)
                if (number := number_of(factor.args[1]) or 0) < 0:
                    below.append(base if number == -1 else f"{base} ** {_number(-number)}")
                else:
                    above.append(f"{base} ** {power}")
            else:
                above.append(_bracketed(self(factor, depth)))
        return " / ".join([listed(above, len(above), " * ", MOST_NAMES) or "1", *below])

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
            if factor and name.startswith("1 / "):
                factor, name = factor.removesuffix(" * "), name.removeprefix("1")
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
