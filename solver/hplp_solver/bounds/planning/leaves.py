"""Exact leaves: conditions on one variable, and formulas over independent groups of atoms."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from hplp_solver import discrete
from hplp_solver import operators as op
from hplp_solver.bounds.forms import Forms, Task, terms_of
from hplp_solver.bounds.plan import Plan
from hplp_solver.bounds.planning.structure import (
    CONNECTIVES,
    atoms_of,
    components,
    is_threshold,
    union,
)
from hplp_solver.nodes import Equal, Less, Node, Not, Number, postorder
from hplp_solver.trampoline import Steps

if TYPE_CHECKING:
    from hplp_solver.bounds.planning.planner import Planner

MOST_RANGES = 2000
MOST_NODES = 200_000

Limits = tuple[Node | None, Node | None]


def _ladders(forms: Forms, atoms: Sequence[Node]) -> list[list[Node]]:
    """Atoms that differ only in their limit, sorted so that each implies the next."""
    ladders: dict[Node, list[Node]] = defaultdict(list)
    for atom in atoms:
        ladders[atom.args[0]].append(atom)

    def rung(atom: Node) -> tuple[Number, bool]:
        return terms_of(atom.args[1])[1], type(atom) is Less and not atom.strict

    return [sorted(ladder, key=rung) for ladder in ladders.values()]


def ranges(forms: Forms, formula: Node) -> list[tuple[Node, Limits]] | None:
    """Disjoint ranges of the one free variable that make up a formula over its thresholds.

    Each comes with what it needs of the context. None if there are too many.
    """
    graph, found = forms.graph, []
    stack: list[tuple[Node, dict[Node, Node], dict[Node, Node]]] = [(formula, {}, {})]
    for _ in range(4 * MOST_RANGES):
        if not stack:
            return found
        formula, lows, highs = stack.pop()
        if not forms.free(formula):
            low = forms.apply(op.MAX, *lows.values()) if lows else None
            found += (
                []
                if formula is graph.false
                else [(formula, (low, forms.apply(op.MIN, *highs.values()) if highs else None))]
            )
            continue
        ladder = _ladders(forms, [atom for atom in atoms_of([formula]) if forms.free(atom)])[0]
        middle = len(ladder) // 2
        primitive, limit = ladder[middle].args
        threshold = forms.sum([(1, limit), *((-w, node) for w, node in terms_of(primitive)[0][1:])])
        task = Task(formula, forms.zero)
        above = forms.substitute(task, dict.fromkeys(ladder[: middle + 1], graph.false)).formula
        under = forms.substitute(task, dict.fromkeys(ladder[middle:], graph.true)).formula
        stack += [
            (above, lows | {primitive: threshold}, highs),
            (under, lows, highs | {primitive: threshold}),
        ]
    return None


def independent_groups(forms: Forms, formula: Node, modules: set[Node]) -> list[list[Node]]:
    """The formula's atoms and modules, grouped by the variables that they share."""
    root = formula.args[0] if type(formula) is Not else formula

    def opened(node: Node) -> bool:
        inner = node is root or (node not in modules and bool(forms.free(node)))
        return type(node) is Not or (type(node) in CONNECTIVES and inner)

    return components(
        [node for node in postorder([formula], opened) if not opened(node)], forms.free
    )


def is_simple(forms: Forms, group: Sequence[Node]) -> bool:
    """Whether the group is the values of one choice or the thresholds of one variable."""
    single = union(map(forms.free, group)).bit_count() == 1
    return single and all(type(atom) is Equal or is_threshold(forms, atom) for atom in group)


def _with_exclusions(forms: Forms, formula: Node, groups: list[list[Node]]) -> Node:
    """Spells out what atoms on one variable imply of each other, which keeps the diagram small."""
    graph, meanings = forms.graph, {}
    for group in groups:
        if len(group) > 1 and is_simple(forms, group):
            ladders = _ladders(forms, group)
            group[:] = [atom for ladder in ladders for atom in ladder]
            for ladder in ladders:
                earlier: Node = graph.false
                for atom in ladder:
                    so_far = graph.disjoin([earlier, atom])
                    meanings[atom] = (
                        so_far
                        if type(atom) is Less
                        else graph.conjoin([graph.negate(earlier), atom])
                    )
                    earlier = so_far
    return graph.substitute([formula], meanings)[0] if meanings else formula


def compiled(planner: Planner, formula: Node, groups: list[list[Node]]) -> Steps[Plan | None]:
    """Compiles to a decision diagram; the way through each group is then a smaller task."""
    forms, plans, graph = planner.forms, planner.plans, planner.forms.graph
    diagram = discrete.diagram(
        _with_exclusions(forms, formula, groups), groups, planner.budget, MOST_NODES
    )
    if diagram is None:
        return None
    group_of = {atom: index for index, group in enumerate(groups) for atom in group}
    owners = [-1, -1, *(group_of[atom] for atom, _, _ in diagram.nodes)]
    entries = {diagram.root}
    for index, (_, yes, no) in enumerate(diagram.nodes, 2):
        entries.update(child for child in (yes, no) if owners[child] != owners[index])
    values: dict[int, Plan] = {0: plans.zero, 1: plans.one}
    exits: dict[int, dict[int, Node]] = {}  # Where each node's group can be left, and on what.
    for index, (atom, yes, no) in enumerate(diagram.nodes, 2):
        planner.budget.check()
        ways: dict[int, list[Node]] = defaultdict(list)
        for literal, child in ((atom, yes), (graph.negate(atom), no)):
            onward = exits[child] if owners[child] == owners[index] else {child: graph.true}
            for target, condition in onward.items():
                ways[target].append(forms.conjoin([literal, condition]))
        exits[index] = {target: forms.disjoin(conditions) for target, conditions in ways.items()}
        if index not in entries:
            continue
        if len(ways) == 2:
            (first, condition), (second, _) = exits[index].items()
            values[index] = yield planner.either(condition, values[first], values[second])
        else:
            terms = []
            for target, condition in exits[index].items():
                if values[target] is not plans.zero:
                    terms.append(plans.product([(yield planner.event(condition)), values[target]]))
            values[index] = plans.total(terms)
    return values[diagram.root]
