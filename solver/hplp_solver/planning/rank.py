"""Rotates normal variables so that k linear forms over them need at most k coordinates."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction

from hplp_solver.ir.nodes import Cases, Node, Number, Sum, postorder
from hplp_solver.ir.parts import flattened
from hplp_solver.normal_form.facts import is_normal, variance_of
from hplp_solver.normal_form.forms import Combination, Task, terms_of
from hplp_solver.planning.case import Case
from hplp_solver.planning.cost import Ceiling, Offer, direct_cost
from hplp_solver.planning.merge import merged_case

MOST_COORDINATES = 3  # With more, a rotation would only hide the chains and trees among them.
ORDERS_TRIED = 8
FAVOUR = 0.5  # With as many axes as before, a rotation still lines constraints up with them.

Vector = dict[Node, Number]


def _dot(a: Vector, b: Vector) -> Fraction:
    return Fraction(
        sum(weight * b[node] * variance_of(node) for node, weight in a.items() if node in b)
    )


def _extend(basis: list[Vector], vector: Vector) -> set[int]:
    """Gram-Schmidt: adds the vector's own direction, if any. Returns the coordinates it uses."""
    rest, used = dict(vector), set()
    for index, axis in enumerate(basis):
        if share := _dot(vector, axis) / _dot(axis, axis):
            used.add(index)
            for node, weight in axis.items():
                rest[node] = rest.get(node, 0) - share * weight
    if rest := {node: weight for node, weight in rest.items() if weight}:
        used.add(len(basis))
        basis.append(rest)
    return used


def _cost(uses: Sequence[set], sharp: Sequence[bool]) -> tuple[int, int]:
    """Coordinates that several forms share; then those in forms with no noise of their own."""
    counts = Counter(coordinate for used in uses for coordinate in used)
    slanted = sum(len(used) for used, bare in zip(uses, sharp, strict=True) if bare)
    return sum(count > 1 for count in counts.values()), slanted


def offer(case: Case, ceiling: Ceiling) -> Offer | None:
    if not case.sites or not (rotated := _rotated(merged_case(case))):
        return None
    cost = FAVOUR * direct_cost(case.of(rotated))
    return Offer(cost, case.planner.plan(rotated)) if cost < ceiling() else None


def _rotated(case: Case) -> Task | None:
    forms, task = case.forms, case.task

    def linear_in_normals(node: Node) -> bool:
        return (type(node) is Sum or is_normal(node)) and bool(forms.mask(node) & forms.normals)

    roots = [task.formula, *(term for _, term in terms_of(task.weight)[0])]
    nodes = postorder(roots, lambda n: bool(forms.mask(n) & forms.normals))
    found = [arg for node in nodes if type(node) is not Sum for arg in node.args] + roots
    tops = [node for node in dict.fromkeys(found) if linear_in_normals(node)]
    shared = forms.shared(tops)
    if (shared & forms.normals).bit_count() < 2 or any(type(node) is Cases for node in nodes):
        return None
    vectors, sharp = [], []
    basis: list[Vector] = []
    for top in tops:
        if vector := {
            n: w for w, n in flattened(top)[0] if is_normal(n) and forms.free(n) & shared
        }:
            _extend(basis, vector)
            if len(basis) > MOST_COORDINATES + 1:
                return None
            vectors.append(vector)
            sharp.append(not forms.free(top) & ~shared)
    best, chosen = _cost([set(vector) for vector in vectors], sharp), None
    order = sorted(range(len(vectors)), key=lambda index: not sharp[index])
    for last in order[::-1][:ORDERS_TRIED]:  # The last form's own direction is private noise.
        basis = []
        uses = {
            index: _extend(basis, vectors[index])
            for index in [*(i for i in order if i != last), last]
        }
        cost = _cost([uses[index] for index in range(len(vectors))], sharp)
        if cost < best and cost[0] <= MOST_COORDINATES:
            best, chosen = cost, basis
    if chosen is None:
        return None
    projections: dict[Node, list[tuple[Number, Node]]] = {
        node: [] for vector in vectors for node in vector
    }
    for axis in chosen:
        size = _dot(axis, axis)
        coordinate = forms.normal(
            Combination(forms.sum((w, n) for n, w in axis.items())), size, "rotated"
        )
        for node, weight in axis.items():
            projections[node].append((weight * variance_of(node) / size, coordinate))
    rotated = {node: forms.sum(terms) for node, terms in projections.items()}
    return forms.substitute(task, rotated)
