"""Finds the few numbers through which a task depends on its context."""

from __future__ import annotations

import math
from collections.abc import Container, Iterable
from fractions import Fraction

from hplp_solver.ir.nodes import Less, Node, Number, Slot, Sum, by_id, postorder
from hplp_solver.ir.parts import flattened
from hplp_solver.normal_form.facts import CONTEXT
from hplp_solver.normal_form.forms import Forms, Task, ratio, terms_of
from hplp_solver.normal_form.structure import atoms_of

MOST_OPAQUE = 8

Row = dict[Node, Number]


def context_rows(
    forms: Forms, roots: Iterable[Node], opaque: bool, opened: Container[Node] = ()
) -> list[Row]:
    """The linear forms in which the context occurs.

    They are forms over slots or, if `opaque`, over the outermost nonlinear functions of slots
    that are not `opened`.
    """

    def coordinate(node: Node) -> bool:
        if opaque and forms.mask(node) == CONTEXT and node not in opened:
            return not node.boolean and type(node) is not Sum
        return type(node) is Slot

    roots = list(roots)
    found: list[Row] = [{root: 1} for root in roots if coordinate(root)]
    for node in postorder(roots, lambda n: bool(forms.mask(n) & CONTEXT) and not coordinate(n)):
        if coordinate(node) or not forms.mask(node) & CONTEXT:
            continue
        if type(node) is Sum:
            found.append(
                {arg: w for w, arg in zip(node.weights, node.args, strict=True) if coordinate(arg)}
            )
        else:
            found += [{arg: 1} for arg in node.args if coordinate(arg)]
    return list(map(dict, dict.fromkeys(tuple(row.items()) for row in found if row)))


def echelon(rows: Iterable[Row], most: float = math.inf) -> dict[Node, Row]:
    """A reduced basis by pivot, each with weight 1. It stops once there are more than `most`."""
    basis: dict[Node, Row] = {}
    for row in rows:
        for pivot, other in basis.items():
            row = eliminated(row, pivot, other)
        if row:
            pivot = min(row, key=by_id)
            if (lead := row[pivot]) != 1:
                row = {node: ratio(weight, lead) for node, weight in row.items()}
            basis = {own: eliminated(other, pivot, row) for own, other in basis.items()}
            basis[pivot] = row
            if len(basis) > most:
                break
    return basis


def eliminated(row: Row, pivot: Node, other: Row) -> Row:
    if not (share := row.get(pivot)):
        return row
    result = {node: row.get(node, 0) - share * other.get(node, 0) for node in row | other}
    return {node: weight for node, weight in result.items() if weight}


def context_basis(forms: Forms, roots: Iterable[Node]) -> dict[Node, Row]:
    roots = list(roots)
    opaque = echelon(context_rows(forms, roots, True), MOST_OPAQUE)
    if len(opaque) <= 1:
        return opaque
    plain = echelon(context_rows(forms, roots, False))
    return opaque if len(opaque) < min(len(plain), MOST_OPAQUE) else plain


def abstract(forms: Forms, task: Task) -> tuple[list[Node], Task]:
    """Arguments, and the task as a function of them alone, in slots 0, 1, ...

    Tasks that differ only in how their context is made up then become equal.
    """
    basis = context_basis(forms, [task.formula, *(term for _, term in terms_of(task.weight)[0])])
    replacements = {node: forms.zero for row in basis.values() for node in row}
    arguments = []
    for index, pivot in enumerate(sorted(basis, key=by_id)):
        shift = origin(forms, [task.formula], pivot) if len(basis) == 1 else 0
        arguments.append(forms.sum(((w, node) for node, w in basis[pivot].items()), -shift))
        replacements[pivot] = forms.sum([(1, forms.graph.slot(index))], shift)
    return arguments, forms.substitute(task, replacements)


def origin(forms: Forms, formulas: Iterable[Node], pivot: Node) -> Number:
    """The origin that gives the first constraint a limit of 0, so that shifted copies are equal."""
    for atom in atoms_of(formulas):
        if type(atom) is Less and forms.mask(atom) & CONTEXT:
            weights = {node: weight for weight, node in flattened(atom.args[0])[0]}
            return Fraction(flattened(atom.args[1])[1]) / weights[pivot] if pivot in weights else 0
    return 0
