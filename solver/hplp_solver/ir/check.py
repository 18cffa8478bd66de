"""Checks what `nodes` promises of a ground model. The tests run it on every model they make."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import (
    And,
    Apply,
    Cases,
    Const,
    Enclosed,
    Equal,
    Fixpoint,
    Hole,
    Less,
    Loop,
    Node,
    Not,
    Or,
    Pending,
    Select,
    Slot,
    Sum,
    Var,
    is_number,
    postorder,
)
from hplp_solver.ir.problem import Problem

Rules = Iterator[tuple[object, str]]  # Each is something that must be true, and what it says.


class MalformedError(AssertionError):
    """A pass has made a node that breaks a rule. It is a fault in hplp, never in the program."""


def enforce(roots: Iterable[Node], rules: Callable[[Node], Rules], done: set[Node]) -> None:
    """Checks the nodes under `roots` that are not `done`, and adds them to it."""
    for node in postorder(roots, lambda n: n not in done):
        if node not in done:
            for holds, rule in rules(node):
                if not holds:
                    args = ", ".join(f"{type(arg).__name__} {arg.id}" for arg in node.args[:8])
                    raise MalformedError(f"{type(node).__name__} {node.id} ({args}): {rule}")
            done.add(node)


def check_ground(problem: Problem) -> None:
    graph, rows = problem.graph, problem.queries + problem.evidence + problem.log_weights
    done, unsolved = graph.memo.setdefault(check_ground, (set(), set()))

    def rules(node: Node) -> Rules:
        yield from node_rules(graph, node)
        yield type(node) is not Slot, "only the planner makes slots"
        if type(node) is Hole or (type(node) is not Fixpoint and unsolved & set(node.args)):
            unsolved.add(node)
            yield type(node) in (Hole, And, Or), "holes occur only under And and Or"

    enforce((row.node for row in rows), rules, done)
    for row in rows:
        if row.node in unsolved:
            raise MalformedError(f"{row.label} has a hole outside its fixpoint")
    if not all(row.node.boolean for row in problem.evidence):
        raise MalformedError("evidence must be a condition")


def node_rules(graph: Graph, node: Node) -> Rules:
    args, conditions = node.args, all(arg.boolean for arg in node.args)
    yield node in graph, "a node belongs to the graph of those above it"
    yield all(arg.id < node.id for arg in args), "a node comes after its arguments"
    match node:
        case Const():
            yield type(node.value) is not float, "a constant is exact"
        case Enclosed():
            yield node.lower < node.upper, "an enclosure has two ends, in order"
        case Var():
            family = node.family
            yield family.kind == "index" or len(args) == len(family.parameters), "its law's arity"
            yield node.boolean == (family.kind == "boolean"), "only a flip is a condition"
            yield node.guard is None or node.guard.boolean, "a guard is a condition"
        case Sum():
            yield len(node.weights) == len(args) == len(set(args)) > 0, "a weight for each term"
            yield all(map(is_number, (node.offset, *node.weights))), "weights are exact"
            yield all(node.weights) and Const not in map(type, args), "a sum is simplified"
        case Apply():
            yield node.boolean == node.operator.boolean, "it has its operator's type"
            yield not node.operator.has_slope or len(args) == 1, "its operator's arity"
            yield not node.operator.numeric or _numeric(args), "arithmetic takes numbers"
        case Less():
            yield len(args) == 2 and _numeric(args), "a comparison takes two numbers"
        case Equal():
            yield len(args) == 2 and type(args[0]) is not Const, "a constant stands second"
        case And() | Or():
            yield len(args) > 1 and conditions, "a connective joins conditions"
        case Not():
            yield len(args) == 1 and conditions, "only a condition is negated"
        case Cases():
            yield len(args) % 2 and all(x.boolean for x in args[:-1:2]), "conditions and values"
            yield node.boolean == all(x.boolean for x in (*args[1::2], args[-1])), "its type"
        case Select():
            yield len(set(node.keys)) == len(args) - 2, "a value for each key, and a default"
            yield all(key in graph for key in node.keys), "its keys belong to its graph"
        case Pending():
            yield args[0].boolean and node.boolean == args[1].boolean, "a condition and a value"
        case Fixpoint():
            yield conditions, "equations are conditions"
        case Loop():
            yield type(args[0]) is Fixpoint and node.index < len(args[0].args), "an unknown"


def _numeric(args: Iterable[Node]) -> bool:
    return all(type(arg) is not Const or number_of(arg) is not None for arg in args)
