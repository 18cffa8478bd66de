"""Counts of many events. Given the variables that they share, the events are independent."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from hplp_solver.integration.plan import Constant, Count, Integral, Plan, Total
from hplp_solver.ir.nodes import Less, Node, Slot, Sum, Var, postorder
from hplp_solver.ir.parts import flattened
from hplp_solver.ir.tallies import Tally, Votes, at_least
from hplp_solver.normal_form.forms import Task, terms_of
from hplp_solver.normal_form.structure import components, conjuncts, union
from hplp_solver.planning.branch import on_choice
from hplp_solver.planning.case import Case
from hplp_solver.trampoline import Steps, each

FEW_VOTES = 4  # So few are simplest as logic.
SHARED_BY = 4  # A variable is shared if more than one in this many events depend on it.
MOST_AXES, MOST_CHOICES = 4, 8  # Of shared variables.


class VoteGroup(NamedTuple):
    """Events that share variables, with the parts of the task that depend on those."""

    votes: Votes
    side: Task


def count(case: Case) -> Steps[Plan | None]:
    if not case.forms.has_tallies or not (found := _outermost(case)):
        return None
    node, tally = found
    if len(tally.votes) > FEW_VOTES:
        shared = _shared(case, tally)
        choices = [
            variable for variable in shared if case.forms.bits[variable] & case.forms.choices
        ]
        if shared and len(choices) <= MOST_CHOICES and len(shared) - len(choices) <= MOST_AXES:
            return (yield on_choice(case, choices[0]) if choices else _integrated(case, shared))
        rest, groups = _groups(case, node, tally)
        if len(groups) > 1 or (groups and rest.votes):
            return (yield _counted(case, node, tally, rest, groups))
    return (yield case.planner.plan(_as_logic(case, node, tally)))


def _outermost(case: Case) -> tuple[Node, Tally] | None:
    forms, task = case.forms, case.task
    roots = [task.formula, *(term for _, term in flattened(task.weight)[0])]
    for node in reversed(postorder(roots, forms.free)):  # type: ignore[arg-type]
        wide = type(node) is Sum and len(node.args) > 1 and forms.free(node)
        if wide and (tally := Tally.of(forms.graph, node)):
            return node, tally
    return None


def _shared(case: Case, tally: Tally) -> list[Var]:
    """The variables that many events depend on, and whose own parameters are given."""
    forms = case.forms
    masks = (forms.free(event) & ~forms.dependent for _, event in tally.votes)
    uses = Counter(variable for mask in masks for variable in forms.variables_in(mask))
    least = max(len(tally.votes) // SHARED_BY, FEW_VOTES - 1)
    return [variable for variable, number in uses.most_common() if number > least]


def _integrated(case: Case, shared: Sequence[Var]) -> Steps[Plan]:
    """Over shared variables, which get the slots after those of the context."""
    planner, forms = case.planner, case.forms
    arity = 1 + max((n.index for n in postorder(case.task) if type(n) is Slot), default=-1)
    slots = [forms.graph.slot(index) for index in range(arity + len(shared))]
    task = forms.substitute(case.task, dict(zip(shared, slots[arity:], strict=True)))
    body = yield planner.within((*planner.names[:arity], *shared), planner.plan(task))
    integral = yield planner.integral(arity, shared, body, case.task.weight)
    return planner.plans.call(integral, slots[:arity])


def _groups(case: Case, node: Node, tally: Tally) -> tuple[VoteGroup, list[VoteGroup]]:
    """What stays with the uses of the count, and the groups that are independent of all else."""
    forms, task = case.forms, case.task
    parts = [*((1, c) for c in conjuncts(forms, task.formula)[0]), *flattened(task.weight)[0]]
    users = {node}
    for inner in postorder(part for _, part in parts):
        users.update([] if users.isdisjoint(inner.args) else [inner])
    others = (arg for user in users if user is not node for arg in user.args if arg not in users)
    own = (forms.bits[user] for user in users if type(user) is Var)
    masks = [union([*map(forms.free, others), *own])]  # What is used beside the count.
    sides = [part for part in parts if part[1] not in users and forms.free(part[1])]
    masks += [forms.free(part) for _, part in (*tally.votes, *sides)]
    first_side, groups = 1 + len(tally.votes), []
    for linked in sorted(components(range(len(masks)), masks.__getitem__), key=min):
        terms = [sides[index - first_side] for index in linked if index >= first_side]
        if not linked[0]:
            terms += [part for part in parts if part[1] in users or not forms.free(part[1])]
        offset = 0 if linked[0] else flattened(task.weight)[1]
        side = Task(
            forms.conjoin(part for _, part in terms if part.boolean),
            forms.sum((term for term in terms if not term[1].boolean), offset),
        )
        groups.append(VoteGroup([tally.votes[i - 1] for i in linked if 0 < i < first_side], side))
    return groups[0], groups[1:]


def _total(case: Case, votes: Votes) -> Node:
    graph, forms = case.forms.graph, case.forms
    return forms.sum((w, graph.cases([(event, graph.const(1))], forms.zero)) for w, event in votes)


def _counted(
    case: Case, node: Node, tally: Tally, rest: VoteGroup, groups: Sequence[VoteGroup]
) -> Steps[Plan]:
    planner, forms, plans = case.planner, case.forms, case.planner.plans
    remaining = _total(case, rest.votes)
    tasks = []
    for votes in range(1 + sum(weight for group in groups for weight, _ in group.votes)):
        planner.charge()
        value = forms.sum([(tally.unit, remaining)], tally.offset + tally.unit * votes)
        tasks.append(forms.substitute(rest.side, {node: value}))
    # The outcome is the same for all totals up to `first`, and for all from `last` on.
    changes = [index for index in range(1, len(tasks)) if tasks[index] != tasks[index - 1]] or [1]
    first, last = changes[0] - 1, changes[-1]
    outcomes = yield each(map(planner.plan, tasks[first : last + 1]))
    steps = yield each(_step(case, group, last) for group in groups)
    plan: Plan = plans.make(Count, tuple(steps), first, tuple(outcomes))
    if not case.plain:
        plan = plans.make(Total, (plan,), True)  # Its parts may be at most 1 although it is not.
    parts = [*outcomes, *(part for step in steps for _, part in step)]
    if all(type(part) is Constant for part in parts):
        return planner.leaf(plan)
    return plans.make(Integral, 0, (), plan) if all(part.closed for part in parts) else plan


def _step(case: Case, group: VoteGroup, enough: int) -> Steps[tuple[tuple[int, Plan], ...]]:
    """The mass of each number of votes that a group can give, up to `enough`."""
    planner, forms, graph = case.planner, case.forms, case.forms.graph
    if len(group.votes) == 1 and group.side == (graph.true, forms.zero):
        [(weight, event)] = group.votes
        return ((weight, (yield planner.event(event))),)
    sums = {0}
    for weight, _ in group.votes:
        sums |= {min(votes + weight, enough) for votes in sums}
    total, values = _total(case, group.votes), sorted(sums)
    unders = [*(forms.less(total, graph.const(votes)) for votes in values), graph.true]
    masses = []
    for votes, under, up_to in zip(values, unders, unders[1:], strict=False):
        formula = forms.conjoin([group.side.formula, graph.negate(under), up_to])
        masses.append((votes, (yield planner.plan(Task(formula, group.side.weight)))))
    return (*masses, (0, planner.plans.zero)) if len(masses) == 1 else tuple(masses)


def _as_logic(case: Case, node: Node, tally: Tally) -> Task:
    """For events that share too much: a comparison becomes gates, and any other use a choice."""
    forms, graph = case.forms, case.forms.graph

    def reaches(votes: int) -> Node:
        return at_least(graph, votes, tally.votes, case.planner.budget)

    atoms = [n for n in postorder(case.task) if type(n) is Less and n.args[0] is node]
    if atoms:
        needs = (tally.needed(terms_of(atom.args[1])[1], not atom.strict) for atom in atoms)
        logic = map(graph.negate, map(reaches, needs))
        return forms.substitute(case.task, dict(zip(atoms, logic, strict=True)))
    reached = [reaches(votes) for votes in range(tally.total + 2)]
    options = [
        (forms.conjoin([here, graph.negate(more)]), graph.const(tally.offset + tally.unit * votes))
        for votes, (here, more) in enumerate(pairwise(reached))
    ]
    return forms.substitute(case.task, {node: graph.cases(options[:-1], options[-1][1])})
