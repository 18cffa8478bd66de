"""Chains: cuts a task into links between which a state of one or two numbers passes.

The logic over the constraints is compiled to a decision diagram in the order of the links, so a
node of it is all that a link needs to know of the earlier constraints.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from hplp_solver import discrete
from hplp_solver.integration.plan import Plan
from hplp_solver.ir.nodes import Const, Node, postorder
from hplp_solver.ir.parts import flattened
from hplp_solver.normal_form.facts import CONTEXT
from hplp_solver.normal_form.forms import Forms, Task
from hplp_solver.normal_form.structure import CONNECTIVES, atoms_of, components, union
from hplp_solver.planning import compiling
from hplp_solver.planning.case import Case
from hplp_solver.planning.continuation import is_continuation
from hplp_solver.planning.cost import CELLS, MOST_AXES, TABLE, Ceiling, Offer, direct_cost
from hplp_solver.planning.links import FALSE, TRUE, Chain, Link
from hplp_solver.planning.relax import EASY, with_relaxation
from hplp_solver.planning.stages import Staging
from hplp_solver.trampoline import Steps

LEAST_LINKS = 4  # Shorter chains are planned as well one variable at a time.
MOST_STATE = 2
MOST_NODES = 50_000  # Of the decision diagram.
LIKE_LINKS = 0.8  # A link costs less than a merged variable does, since like ones are planned once.
ROUGH_TERM = 3  # But a sum is better halved than cut at each of its terms.
COUNT_CELLS = 30  # What one more count multiplies the first link by.
PAIR_OF_COUNTS, PAIR_OF_REALS = 10, CELLS**2 / 30  # Tables of two numbers, beside those of one.


def offer(case: Case, ceiling: Ceiling) -> Offer | None:
    forms, weights = case.forms, flattened(case.task.weight)[0]
    if (
        not case.sites
        or "tables" not in case.planner.switches
        or (case.free & ~forms.choices).bit_count() < LEAST_LINKS
        or any(is_continuation(term) for _, term in weights)
    ):
        return None
    atoms = [atom for atom in atoms_of([case.task.formula]) if type(atom) is not Const]
    groups = components([*atoms, *(term for _, term in weights)], forms.free)
    main = max(groups, key=lambda group: union(map(forms.free, group)).bit_count())
    if LIKE_LINKS * TABLE * union(map(forms.free, main)).bit_count() >= ceiling():
        return None
    cuttings = [found for found in _cuttings(forms, main) if _cost(found[1]) < ceiling()]
    if not cuttings:
        return None
    staging, links = min(cuttings, key=lambda found: _cost(found[1]))
    _place_others(case, links, [group for group in groups if group is not main])
    if not _route(case, links) or (cost := _cost(links)) >= ceiling():
        return None
    return Offer(cost, _planned(case, staging, links))


def _planned(case: Case, staging: Staging, links: list[Link]) -> Steps[Plan]:
    plan = yield Chain(case, staging).plan(links)
    slow = any(link.cost >= CELLS * TABLE for link in links)
    atoms = (case.of(Task(atom, case.forms.zero)) for atom in atoms_of([case.task.formula]))
    helps = slow and all(direct_cost(atom) < EASY for atom in atoms)  # Or each is a chain too.
    return (yield with_relaxation(case, plan)) if helps else plan


def _cost(links: Sequence[Link]) -> float:
    return sum(link.cost * max(link.continuations, 1) for link in links)


def _cuttings(forms: Forms, roots: list[Node]) -> Iterator[tuple[Staging, list[Link]]]:
    """A search that starts inside a chain ends at one of its ends, so the last starts there."""
    start = None
    for attempt in range(3):
        staging = Staging(forms, roots, start, abreast=attempt > 0)
        if sum(stage.nonlinear or stage.rough for stage in staging.stages) < LEAST_LINKS - 1:
            return
        if staging.find_states(MOST_STATE):
            for most in range(1, MOST_STATE + 1):
                if len(links := _cut(staging, most)) >= LEAST_LINKS:
                    yield staging, links
                    if all(link.cost < CELLS * TABLE for link in links) and most == 1:
                        return
        start = staging.last if attempt else None


def _cut(staging: Staging, most: int) -> list[Link]:
    """Cuts wherever the state has at most so many numbers, and has changed since the last cut."""
    links = [Link(0, {})]
    for index, stage in enumerate(staging.stages):
        if stage.state and len(stage.state) <= most:
            ages = (staging.stage_of.get(node, 0) for row in stage.state.values() for node in row)
            if max(ages) >= links[-1].first:
                links.append(Link(index, stage.state))
        links[-1].stages.append(stage)
        links[-1].roots += stage.roots
    for link in links:
        link.cost = _link_cost(staging.forms, link)
    return links


def _link_cost(forms: Forms, link: Link) -> float:
    """A table for each variable, and an axis for each step that no cut could set apart."""
    variables = [node for stage in link.stages for node in stage.nodes if node in forms.bits]
    counts = not any(forms.bits[variable] & forms.continuous for variable in variables)
    cells = COUNT_CELLS if counts and not link.state else CELLS
    rough = sum(stage.rough and not stage.nonlinear for stage in link.stages)
    steps = sum(stage.moving and stage.nonlinear for stage in link.stages)
    steps -= len(link.state) > 1 and not counts  # Two real numbers can each take a step apart.
    cost = float(
        TABLE
        * (LIKE_LINKS * len(variables) + ROUGH_TERM * rough)
        * cells ** min(max(steps - 1, 0), MOST_AXES)
    )
    if len(link.state) > 1:
        whole = all(forms.grain(node) for row in link.state.values() for node in row)
        cost *= PAIR_OF_COUNTS if whole else PAIR_OF_REALS
    return cost


def _place_others(case: Case, links: list[Link], groups: list[list[Node]]) -> None:
    """Roots that share no variable with the chain join the link that the logic has them beside."""
    place = {root: index for index, link in enumerate(links) for root in link.roots}
    gates = [node for node in postorder([case.task.formula], _is_gate) if _is_gate(node)]
    for gate in gates if groups else ():
        known = [arg for arg in gate.args if arg in place]
        beside = [place[arg] for arg in known if _is_literal(arg)]
        if known:
            place[gate] = max(beside) if beside else min(place[arg] for arg in known)
    for gate in reversed(gates) if groups else ():
        for arg in gate.args:
            place.setdefault(arg, place.get(gate, 0))
    for group in groups:
        given = union(map(case.forms.mask, group)) & CONTEXT  # Only the first link can read it.
        links[0 if given else min(place.get(root, 0) for root in group)].roots += group


def _is_gate(node: Node) -> bool:
    return type(node) in CONNECTIVES


def _is_literal(node: Node) -> bool:
    return not _is_gate(node) or (len(node.args) == 1 and not _is_gate(node.args[0]))


def _route(case: Case, links: list[Link]) -> bool:
    """Finds the ways through each link, unless the decision diagram is too large."""
    planner, true = case.planner, case.forms.graph.true
    groups = [[root for root in link.roots if root.boolean] for link in links]
    entries, passages = {TRUE: None}, {}
    if case.task.formula is not true:
        order = [atom for group in groups for atom in group]
        if not (
            diagram := discrete.diagram(case.task.formula, [order], planner.budget, MOST_NODES)
        ):
            return False
        found = compiling.passages(planner, diagram, groups)
        entries = {diagram.root: None}
        passages = {(index, group): exits for index, group, exits in found}
    weighted = [index for index, link in enumerate(links) if len(link.roots) > len(groups[index])]
    for index, link in enumerate(links):
        link.weighted = index < max(weighted, default=0)
        for entry in entries:
            exits = passages.get((entry, index), {entry: true})
            link.ways[entry] = {target: when for target, when in exits.items() if target != FALSE}
        targets = [t for exits in link.ways.values() for t in exits if link.continues(t)]
        entries, link.continuations = dict.fromkeys(targets), len(targets)
    return True
