"""Formulas over independent groups of atoms are compiled once, to a decision diagram."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from hplp_solver import discrete
from hplp_solver.discrete.diagrams import Diagram
from hplp_solver.distributions import FLIP
from hplp_solver.integration.plan import Constant, Plan
from hplp_solver.ir.nodes import Equal, Less, Node, Not, Var, postorder
from hplp_solver.ir.problem import Tolerance
from hplp_solver.normal_form.facts import CONTEXT
from hplp_solver.normal_form.forms import Forms, Task
from hplp_solver.normal_form.structure import (
    CONNECTIVES,
    atoms_of,
    components,
    is_threshold,
    ladders_of,
    union,
)
from hplp_solver.numerics.mass import NONE, Mass
from hplp_solver.planning.case import Case
from hplp_solver.planning.merged import MERGED
from hplp_solver.planning.planner import Planner
from hplp_solver.trampoline import Steps, run

MOST_NODES = 200_000
LARGEST_GROUP = 6
NODE_WORK = 40
MANY_CHOICES = 24
MANY_THRESHOLDS = 64
EXACT = Tolerance(relative=1e-12)


def discretise(case: Case) -> Task:
    """Among many constant thresholds, each is a flip: below it, given that it is above the last."""
    forms, graph = case.forms, case.forms.graph
    if case.free.bit_count() < MANY_CHOICES or case.free & forms.dependent:
        return case.task
    if not case.plain or forms.mask(case.task.formula) & CONTEXT:
        return case.task
    atoms = [atom for atom in atoms_of([case.task.formula]) if type(atom) is Less]
    if len(atoms) < MANY_THRESHOLDS or any(
        type(atom.args[0]) is not Var or atom.args[0].family is MERGED for atom in atoms
    ):
        return case.task
    meanings: dict[Node, Node] = {}
    for ladder in ladders_of(atoms):
        passed: Node = graph.false
        stopped = passed
        for atom in ladder:
            above = graph.negate(passed)
            under = _mass(case, forms.conjoin([above, atom]))
            over, reached = _mass(case, graph.negate(atom)), _mass(case, above)
            rare = min(
                under, over, key=lambda mass: mass.hi
            )  # Its complement then loses no digits.
            chance = graph.enclosed(atom, *(rare.over(reached) if reached.hi else NONE).fractions())
            flip = graph.variable("a threshold", FLIP, [chance], (passed, atom))
            stopped = graph.disjoin([stopped, flip if rare is under else graph.negate(flip)])
            meanings[atom], passed = stopped, atom
    return forms.substitute(case.task, meanings)


def _mass(case: Case, threshold: Node) -> Mass:
    plan = run(case.planner.event(threshold))
    assert type(plan) is Constant
    return plan.mass


def propositional(case: Case) -> Steps[Plan | None]:
    """A large discrete part goes to the engine for propositional models."""
    forms, formula, planner = case.forms, case.task.formula, case.planner
    mask = forms.mask(formula)
    large = case.plain and not mask & ~forms.choices and mask.bit_count() >= MANY_CHOICES
    if not large or not discrete.is_propositional([formula]):
        return None
    for rows in discrete.refine(forms.graph, [formula], forms.graph.true, EXACT, planner.budget):
        [bounds] = rows
        yield
    if 0 < bounds.upper < 1e-280:  # Its answers are doubles, and this one underflows.
        return (yield from diagram(case))
    return planner.plans.constant(Mass.between(bounds.lower, bounds.upper))


def diagram(case: Case) -> Steps[Plan | None]:
    if not case.plain:
        return None
    groups = _independent_groups(case.forms, case.task.formula, case.modules)
    sizes = [len(group) for group in groups if len(group) > 1 and not _is_simple(case.forms, group)]
    # Each path through a dependent group needs its own integral, so other rules get large ones.
    if len(groups) < 2 or (
        case.sites and max(sizes, default=0) > (2 if len(sizes) == 1 else LARGEST_GROUP)
    ):
        return None
    return (yield from _compiled(case.planner, case.task.formula, groups))


def _independent_groups(forms: Forms, formula: Node, modules: set[Node]) -> list[list[Node]]:
    """The formula's atoms and modules, grouped by the variables that they share."""
    root = formula.args[0] if type(formula) is Not else formula

    def opened(node: Node) -> bool:
        inner = node is root or (node not in modules and forms.is_random(node))
        return type(node) is Not or (type(node) in CONNECTIVES and inner)

    return components(
        [node for node in postorder([formula], opened) if not opened(node)], forms.free
    )


def _is_simple(forms: Forms, group: Sequence[Node]) -> bool:
    """Whether the group is the values of one choice or the thresholds of one variable."""
    single = union(map(forms.free, group)).bit_count() == 1
    return single and all(type(atom) is Equal or is_threshold(forms, atom) for atom in group)


def _with_exclusions(forms: Forms, formula: Node, groups: list[list[Node]]) -> Node:
    """Spells out what atoms on one variable imply of each other, which keeps the diagram small."""
    graph, meanings = forms.graph, {}
    for group in groups:
        if len(group) > 1 and _is_simple(forms, group):
            ladders = ladders_of(group)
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


def _compiled(planner: Planner, formula: Node, groups: list[list[Node]]) -> Steps[Plan | None]:
    """Compiles to a decision diagram; the path through each group is then a smaller task."""
    forms, plans = planner.forms, planner.plans
    diagram = discrete.diagram(
        _with_exclusions(forms, formula, groups), groups, planner.budget, MOST_NODES
    )
    if diagram is None:
        return None
    values: dict[int, Plan] = {0: plans.zero, 1: plans.one}
    for index, _, exits in passages(planner, diagram, groups):
        if len(exits) == 2:
            (first, condition), (second, _) = exits.items()
            values[index] = yield planner.either(condition, values[first], values[second])
        else:
            terms = []
            for target, condition in exits.items():
                if values[target] is not plans.zero:
                    terms.append(plans.product([(yield planner.event(condition)), values[target]]))
            values[index] = plans.total(terms)
    return values[diagram.root]


def passages(
    planner: Planner, diagram: Diagram, groups: Sequence[Sequence[Node]]
) -> Iterator[tuple[int, int, dict[int, Node]]]:
    """From the bottom up, each node at which a group is entered: its index, its group's, and the
    nodes at which the group can then be left, each with the condition for that."""
    forms, graph = planner.forms, planner.forms.graph
    group_of = {atom: index for index, group in enumerate(groups) for atom in group}
    owners = [-1, -1, *(group_of[atom] for atom, _, _ in diagram.nodes)]
    entries = {diagram.root}
    for index, (_, yes, no) in enumerate(diagram.nodes, 2):
        entries.update(child for child in (yes, no) if owners[child] != owners[index])
    exits: dict[int, dict[int, Node]] = {}
    for index, (atom, yes, no) in enumerate(diagram.nodes, 2):
        planner.budget.check(NODE_WORK)
        paths: dict[int, list[Node]] = defaultdict(list)
        for literal, child in ((atom, yes), (graph.negate(atom), no)):
            onward = exits[child] if owners[child] == owners[index] else {child: graph.true}
            for target, condition in onward.items():
                paths[target].append(forms.conjoin([literal, condition]))
        exits[index] = {target: forms.disjoin(conditions) for target, conditions in paths.items()}
        if index in entries:
            yield index, owners[index], exits[index]
