"""Finds the atoms that annotated disjunctions with exclusive bodies define, as one variable.

In a Bayesian network written as rules, k atoms then have k + 1 joint states and not 2 ** k.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from hplp_solver.budget import Budget
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import And, Const, Equal, Node, Not, Or, Var, postorder

MOST_ROWS = 1000


def grouped(graph: Graph, roots: Sequence[Node], budget: Budget) -> list[Node]:
    """Equivalent nodes."""
    nodes = postorder(roots)
    rules: dict[Node, dict[Node, Const]] = {}  # For an atom, the head that it is of each choice.
    bodies: dict[Node, tuple[Node, ...]] = {}  # By choice.
    families: dict[frozenset[Node], list[Node]] = defaultdict(list)
    for node in nodes:
        if type(node) is Or and all(type(t) is And and _is_head(t.args[-1]) for t in node.args):
            heads = {term.args[-1].args[0]: term.args[-1].args[1] for term in node.args}
            same = all(
                bodies.setdefault(t.args[-1].args[0], t.args[:-1]) == t.args[:-1] for t in node.args
            )
            if same and len(heads) == len(node.args) <= MOST_ROWS:
                rules[node] = heads  # type: ignore[assignment]
                families[frozenset(heads)].append(node)
    if all(len(atoms) < 2 for atoms in families.values()):
        return list(roots)
    new: dict[Node, Node] = {}
    for node in nodes:
        if node in new:
            continue
        atoms = families[frozenset(rules[node])] if node in rules else []
        if len(atoms) > 1 and node is atoms[0]:
            budget.check(len(rules[node]) ** 2)
            choices = sorted(rules[node], key=lambda choice: choice.id)
            rows = [[new[part] for part in bodies[choice]] for choice in choices]
            picks = [
                {rules[a][choice]: graph.const(i) for i, a in enumerate(atoms)}
                for choice in choices
            ]
            if all(len(pick) == len(atoms) for pick in picks) and _exclusive(rows):
                values = map(graph.select, map(new.__getitem__, choices), picks)
                which = graph.cases(zip(map(graph.conjoin, rows), values, strict=True), graph.null)
                new |= {atom: graph.equal(which, graph.const(i)) for i, atom in enumerate(atoms)}
                continue
        new[node] = graph.rebuild(node, [new[arg] for arg in node.args])
    return [new[root] for root in roots]


def _is_head(node: Node) -> bool:
    return type(node) is Equal and type(node.args[0]) is Var and type(node.args[1]) is Const


def _exclusive(rows: list[list[Node]]) -> bool:
    """Whether each two conjunctions give something different values."""
    tests: list[dict[Node, object]] = []
    for row in rows:
        tests.append({})
        for part in (p for own in row for p in (own, *own.args * (type(own) is And))):
            tests[-1][part.args[0] if type(part) is Not else part] = type(part) is not Not
            if type(part) is Equal and type(part.args[1]) is Const:
                tests[-1][part.args[0]] = part.args[1]
    return all(
        any(other.get(subject, value) is not value for subject, value in own.items())
        for i, own in enumerate(tests)
        for other in tests[:i]
    )
