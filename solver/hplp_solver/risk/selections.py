"""Opens up conditions that hide events: those on a selection, and those on a count of events."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence

from hplp_solver.budget import Budget
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import (
    Cases,
    Const,
    Equal,
    Less,
    Node,
    Not,
    Or,
    Select,
    Sum,
    Var,
    postorder,
)
from hplp_solver.ir.parts import branches_of, by_cases, difference_of, flattened
from hplp_solver.ir.tallies import Tally, at_least

MOST_SELECTIONS = 3  # In one test. Each multiplies the number of tests that it becomes.


def opened(graph: Graph, atom: Node, budget: Budget) -> Node:
    """The same condition in terms of the events within it, or else the atom itself."""
    if type(atom) in (Cases, Select):
        return by_cases(graph, atom, branches_of(atom))
    if type(atom) is Equal:
        left, right = atom.args
        if left.boolean and right.boolean:
            neither = graph.conjoin([graph.negate(left), graph.negate(right)])
            return graph.disjoin([graph.conjoin([left, right]), neither])
        if type(right) in (Cases, Select) and left.boolean:
            left, right = right, left
        if type(left) in (Cases, Select) and (type(right) is Const or right.boolean):
            return by_cases(graph, left, (graph.equal(x, right) for x in branches_of(left)))
    if type(atom) is not Less and type(atom) is not Equal:
        return atom
    if formula := as_vote(graph, atom, budget):
        return formula
    # A selection that the program does not name, as in life(chosen), would have no name to show.
    nodes = postorder(
        atom.args, lambda n: n not in graph.labels and not n.boolean and type(n) is not Var
    )
    nameless = [n for n in nodes if type(n) in (Cases, Select) and n not in graph.labels]
    if not 0 < len(nameless) <= MOST_SELECTIONS:
        return atom
    # With other parameters, a variable would no longer be the one that other events test.
    variables = (node for node in postorder([atom]) if type(node) is Var)
    return split_on(graph, atom, nameless[-1], variables)


def split_on(graph: Graph, atom: Node, selection: Node, kept: Iterable[Node] = ()) -> Node:
    """The atom for each value of a selection within it. The nodes in `kept` are not entered."""
    same = {node: node for node in kept}
    cases = (graph.substitute([atom], same | {selection: x})[0] for x in branches_of(selection))
    return by_cases(graph, selection, cases)


def as_vote(graph: Graph, atom: Node, budget: Budget, fixed: Container[Node] = ()) -> Node | None:
    """A formula for a test on a weighted count of conditions, if the atom is one."""
    if not difference_of(graph, atom):
        return None
    if any(node in fixed for node in postorder(atom.args, lambda n: type(n) is Sum)):
        return None
    if not (tally := Tally.of_terms(graph, *flattened(graph.subtract(*atom.args[::-1])))):
        return None

    def above_zero(strict: bool) -> Node:
        return at_least(graph, tally.needed(0, strict), tally.votes, budget)

    if type(atom) is Less:
        return above_zero(atom.strict)
    return graph.conjoin([above_zero(False), graph.negate(above_zero(True))])


def _outcome(node: Node) -> Node | None:
    """The finite choice of which this condition is one outcome."""
    index = node.args[0] if type(node) is Equal and type(node.args[1]) is Const else None
    return index if type(index) is Var and index.family.kind == "index" else None


def spelt_out(graph: Graph, nodes: Sequence[Node], positive: Container[Node]) -> dict[Node, Node]:
    """Turns "none of these outcomes" into "one of the others", where those are `positive` too.

    Otherwise a choice's last value, which is written so, would vanish from cut sets.
    """
    images: dict[Node, Node] = {}
    for node in nodes:
        if type(node) is Not:
            barred = node.args[0].args if type(node.args[0]) is Or else node.args
            index, *more = set(map(_outcome, barred))
            if index and not more and any(outcome in positive for outcome in barred):
                outcomes = (graph.equal(index, graph.const(i)) for i in range(len(index.args)))
                images[node] = graph.disjoin(o for o in outcomes if o not in barred)
    return images
