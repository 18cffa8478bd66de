"""Names basic events as the program spells them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from hplp_solver.ir.conditional_tables import ConditionalTable
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import Cases, Const, CredalVar, Equal, Node, Not, Select, Var
from hplp_solver.normal_form.forms import Forms
from hplp_solver.refinement.wording import Wording


class _SourceWording(Wording):
    """For nodes as the front end made them, where a variable may be a selection among others."""

    def __call__(self, node: Node, depth: int = 0) -> str:
        if type(node) in (Cases, Select) and node in self.forms.graph.labels:
            return str(self.forms.graph.labels[node])
        if type(node) is CredalVar:
            return str(node.name)
        return super().__call__(node, depth)


def _core(event: Node) -> Node:
    return event.args[0] if type(event) is Not else event


def _is_index(node: Node, name: object) -> bool:
    return type(node) is Var and node.family.kind == "index" and str(node.name) == str(name)


def _choices(graph: Graph) -> dict[Node, Select]:
    """For the index of each finite distribution, the node that picks its value."""
    found = {}
    for named in graph.labels:
        for node in named.args if type(named) is Cases else (named,):
            if type(node) is Select and _is_index(index := node.args[0], graph.labels[named]):
                found[index] = node
    return found


def _table_row(variable: Var, state: int) -> str | None:
    """For the draw from one row of a conditional table, with the first parents that pick it."""
    match variable.tag:
        case (ConditionalTable() as table, int() as row) if table.states:
            places = np.argwhere(table.which == row)
            parents = zip(table.parents, places[0].tolist(), strict=True)
            where = " and ".join(f"{parent.name} = {parent.states[i]}" for parent, i in parents)
            where = f" if {where}{' or alike' * (len(places) > 1)}" if where else ""
            return f"{table.name} = {table.states[state]}{where}"
    return None


def _head(variable: Var, state: int) -> str | None:
    """For the choice of an annotated disjunction, whose last state may be that of no head."""
    heads = str(variable.name).split(" ; ")
    if len(heads) < 2 or len(variable.args) - len(heads) not in (0, 1):
        return None
    return heads[state] if state < len(heads) else f"none of ({variable.name})"


def event_names(graph: Graph, events: Sequence[Node]) -> list[str]:
    """Events that would share a name get the line of their clause, and then a number."""
    wording = _SourceWording(Forms(graph))
    choices = _choices(graph) if any(type(_core(event)) is Equal for event in events) else {}

    def name(event: Node) -> str:
        core = _core(event)
        sign = "" if core is event else "\\+ "
        if type(core) is not Equal:
            text = wording(event)
            return f"{sign}{graph.labels[core]}" if "..." in text and core in graph.labels else text
        subject, value = core.args
        if (choice := choices.get(subject)) and type(value) is Const:
            value = dict(zip(choice.keys, choice.args[1:], strict=False)).get(
                value, choice.args[-1]
            )
        elif type(subject) is Var and subject.family.kind == "index":
            state = int(number_of(value) or 0)
            own = _table_row(subject, state) or _head(subject, state)
            return sign + own if own else wording(event)
        return f"{sign}{wording(subject)} ~= {wording(value)}"

    def place(event: Node) -> str:
        core = _core(event)
        spans = (node.span for node in (core, *core.args) if type(node) is Var and node.span)
        return next((f" (line {span.line})" for span in spans), "")

    names = list(map(name, events))
    uses = Counter(names)
    names = [text + place(e) * (uses[text] > 1) for text, e in zip(names, events, strict=True)]
    uses, seen = Counter(names), Counter[str]()
    for i, text in enumerate(names):
        if uses[text] > 1:
            seen[text] += 1
            names[i] = f"{text} #{seen[text]}"
    return names
