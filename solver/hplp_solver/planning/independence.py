"""Parts that share no variable multiply."""

from __future__ import annotations

from hplp_solver.integration.plan import Plan
from hplp_solver.ir.nodes import Equal, Node, Not, postorder
from hplp_solver.ir.parts import flattened
from hplp_solver.normal_form.forms import Task
from hplp_solver.normal_form.structure import components, conjuncts, independent_tasks
from hplp_solver.planning.case import Case
from hplp_solver.trampoline import Steps


def factorise(case: Case) -> Steps[Plan | None]:
    plans, graph, task = case.planner.plans, case.forms.graph, case.task
    if task.formula is graph.false:
        return plans.zero
    parts = independent_tasks(case.forms, task)
    offset = graph.const(flattened(task.weight)[1])
    if offset is not case.forms.zero:
        parts.append(Task(graph.true, offset))
    if len(parts) < 2:
        return None
    factors = []
    for part in parts:
        factors.append((yield case.planner.plan(part)))
        if factors[-1] is plans.zero:
            break
    return plans.product(factors)


def alternatives(case: Case) -> Steps[Plan | None]:
    """A disjunction of independent events."""
    forms, negate = case.forms, case.forms.graph.negate
    if not case.plain:
        return None
    groups = components(conjuncts(forms, negate(case.task.formula))[0], forms.free)
    if len(groups) < 2:
        return None
    events = []
    for group in groups:
        events.append((yield case.planner.event(negate(forms.conjoin(group)))))
    return case.planner.plans.any_of(events)


def propagate(case: Case) -> Task:
    """Simplifies each conjunct, and the weight, by the other conjuncts."""
    forms, graph, task = case.forms, case.forms.graph, case.task
    parts, truths = conjuncts(forms, task.formula)
    if task.formula is graph.true or (len(parts) == 1 and case.plain):
        return task
    known: dict[Node, Node] = {}
    for truth in truths:
        core, value = (truth.args[0], graph.false) if type(truth) is Not else (truth, graph.true)
        if known.setdefault(core, value) is not value:
            return Task(graph.false, forms.zero)
    settling = {part.args[0]: part for part in parts if type(part) is Equal}
    known |= {variable: part.args[1] for variable, part in settling.items()}
    cores = [part.args[0] if type(part) is Not else part for part in parts]
    new = dict(known)
    for node in postorder(
        [task.weight, *(arg for core in cores for arg in core.args)], lambda n: n not in known
    ):
        if node not in new:
            new[node] = forms.rebuild(node, [new[arg] for arg in node.args])

    def simplified(part: Node, core: Node) -> Node:
        if type(part) is Equal and settling[part.args[0]] is part:
            return part
        simpler = forms.rebuild(core, [new[arg] for arg in core.args])
        return simpler if core is part else graph.negate(simpler)

    simpler = list(map(simplified, parts, cores))
    if simpler == parts and new[task.weight] is task.weight:
        return task
    return Task(forms.conjoin(simpler), new[task.weight])
