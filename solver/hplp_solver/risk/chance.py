"""The probability of a goal given the values of some variables, as a formula in those values.

Given them, the goal's events fall into independent groups. Each group's outcomes get a formula of
their own, and the goal's BDD combines those.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial

from hplp_solver.budget import Budget
from hplp_solver.discrete import Diagram, diagram
from hplp_solver.errors import LimitError, ModelError, UnsupportedError
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import Cases, Const, Enclosed, Node, Select, Sum, Var, postorder
from hplp_solver.ir.parts import conjuncts
from hplp_solver.ir.problem import Problem, Row
from hplp_solver.ir.ranges import enclose
from hplp_solver.numerics.interval import Interval
from hplp_solver.risk.events import is_connective, linked_groups, rewritten, unfolded
from hplp_solver.risk.outcomes import JointOutcome, Outcomes
from hplp_solver.risk.selections import as_vote, split_on
from hplp_solver.risk.thresholds import discretised
from hplp_solver.trampoline import Steps, run

MOST_NODES = 200_000
EXACT_BITS = 256  # A constant with a longer denominator gives way to an enclosure.


def chance(graph: Graph, goal: Row, listed: Sequence[Node], budget: Budget) -> Node:
    formula, *values = unfolded(graph, [goal, *(goal._replace(node=n) for n in listed)], budget)
    known = _determined(graph, values)
    outcomes = Outcomes(graph, known, goal, budget)
    formula = rewritten(graph, formula, lambda atom: _lifted(outcomes, atom), budget)
    # By name, since lifting copies variables.
    summed: set[Hashable] = {(v.name, v.tag) for v in outcomes.unknowns([formula])}
    for node in postorder(values):
        if type(node) is Var and node not in known and (node.name, node.tag) in summed:
            raise UnsupportedError(
                f"chance cannot sum out {node.name}, since a listed variable depends on it too",
                goal.span,
                "list it as well",
            )
    numbers = [v for v in outcomes.unknowns([formula]) if v.family.kind in ("continuous", "count")]
    [formula] = discretised(graph, [formula], budget, numbers)
    result = run(_factored(outcomes, formula))
    if result.args:
        graph.memo.setdefault("chance", {})[result] = partial(_check_one, goal, summed, known)
    return result


def _factored(outcomes: Outcomes, formula: Node) -> Steps[Node]:
    """A product over the parts that share no variable, listed or not, where there are several.

    Each listed variable then occurs in one factor, which lets the solver integrate them apart.
    """
    graph, known = outcomes.graph, outcomes.known
    outcomes.budget.check()
    if not is_connective(formula) or any(map(is_connective, known)):
        return _by_diagram(outcomes, formula)
    if outcomes.is_fixed([formula]):
        return graph.add(*(p for p, [holds] in outcomes.of([formula]) if holds))
    for node in formula, graph.negate(formula):
        if len(groups := linked_groups(conjuncts(graph, node))) > 1:
            product: Node = graph.const(1)
            for group in groups:
                factor = yield _factored(outcomes, graph.conjoin(group))
                product = _sum_of_products(graph, [(product, factor)])
            return product if node is formula else graph.linear([(-1, product)], 1)
    return _by_diagram(outcomes, formula)


def _by_diagram(outcomes: Outcomes, formula: Node) -> Node:
    known, goal = outcomes.known, outcomes.goal

    def is_opened(node: Node) -> bool:
        return is_connective(node) and node not in known

    atoms = [
        a for a in postorder([formula], is_opened) if type(a) is not Const and not is_opened(a)
    ]
    blocks = linked_groups(atoms, known)
    if (found := diagram(formula, blocks, outcomes.budget, MOST_NODES)) is None:
        problem = f"the formula for the chance of {goal.label} has over {MOST_NODES:,} terms"
        raise LimitError(problem, goal.span, "ask for the chance of a part of it")
    return _combined(outcomes.graph, found, blocks, outcomes)


def _determined(graph: Graph, values: Sequence[Node]) -> set[Node]:
    """The listed nodes, and the variables that they merely rescale or relabel."""
    known = set(values)
    for node in values:
        if type(node) is Sum and len(node.args) == 1:
            known.add(node.args[0])
        elif type(node) is Select and type(index := node.args[0]) is Var:
            table = dict(zip(node.keys, node.args[1:], strict=False))
            results = {table.get(graph.const(i), node.args[-1]) for i in range(len(index.args))}
            constants = sum(type(result) is Const for result in results)
            if index.family.kind == "index" and constants == len(index.args):
                known.add(index)
    return known


def _lifted(outcomes: Outcomes, atom: Node) -> Node:
    """Splits an event on the last selection within it, so that each part has a plain law."""
    graph, known = outcomes.graph, outcomes.known
    if atom not in known and (formula := as_vote(graph, atom, outcomes.budget, known)):
        return formula
    for node in reversed(postorder([atom], lambda n: n not in known)):
        if type(node) in (Cases, Select) and node not in known and outcomes.unknowns([node]):
            return split_on(graph, atom, node, known)
    return atom


def _combined(graph: Graph, found: Diagram, blocks: list[list[Node]], outcomes: Outcomes) -> Node:
    """Each node at which the BDD enters a group is the mean of those at which it leaves."""
    places = {atom: (b, i) for b, block in enumerate(blocks) for i, atom in enumerate(block)}
    cells: dict[int, list[JointOutcome]] = {}

    def exits(index: int) -> dict[int, list[Node]]:
        block, _ = places[found.nodes[index - 2][0]]
        if block not in cells:
            cells[block] = outcomes.of(blocks[block])
        reached = defaultdict(list)
        for probability, truths in cells[block]:
            at = index
            while at > 1 and (place := places[found.nodes[at - 2][0]])[0] == block:
                _, high, low = found.nodes[at - 2]
                at = high if truths[place[1]] else low
            reached[at].append(probability)
        return reached

    entries: dict[int, dict[int, list[Node]]] = {found.root: {}}
    for index in range(found.root, 1, -1):
        if index in entries:
            outcomes.budget.check()
            entries[index] = exits(index)
            entries.update((after, {}) for after in entries[index] if after not in entries)
    values: dict[int, Node] = {0: graph.const(0), 1: graph.const(1)}
    for index in sorted(entries.keys() - values.keys()):
        outcomes.budget.check()
        terms = [(p, values[after]) for after, parts in entries[index].items() for p in parts]
        values[index] = _sum_of_products(graph, terms)
    return values[found.root]


def _sum_of_products(graph: Graph, terms: list[tuple[Node, Node]]) -> Node:
    """What depends on no listed variable stays one small node."""
    factors = [factor for term in terms for factor in term]
    exact = all(
        (number := number_of(f)) is not None and number.denominator.bit_length() < EXACT_BITS
        for f in factors
    )
    if exact or any(type(factor) not in (Const, Enclosed) for factor in factors):
        return graph.add(*(graph.multiply(*term) for term in terms))
    total = sum((enclose(a) * enclose(b) for a, b in terms), Interval.exact(0)).clip(0.0, 1.0)
    return graph.enclosed(tuple(terms), Fraction(float(total.lo)), Fraction(float(total.hi)))


def check_evidence(problem: Problem) -> None:
    """A chance is not conditioned on the evidence, which is wrong if that tells of its events."""
    checks = problem.graph.memo.get("chance", {})
    for node in postorder(row.node for row in problem.queries):
        if node in checks:
            checks[node](problem)


def _check_one(goal: Row, summed: set[Hashable], known: set[Node], problem: Problem) -> None:
    for row in (*problem.evidence, *problem.log_weights):
        for node in postorder([row.node], lambda n: n not in known):
            if type(node) is Var and (node.name, node.tag) in summed:
                raise UnsupportedError(
                    f"the evidence bears on {node.name}, which the chance of {goal.label} sums out",
                    row.span,
                    f"list {node.name} among the variables whose values are given",
                )


def as_chance(problem: Problem, budget: Budget) -> Problem:
    """Turns the queries "goal, variables..." into the goal's chance given those variables.

    With none listed, they are the uncertain parameters of the goal's events.
    """
    graph, (goal, *listed) = problem.graph, problem.queries
    values = [row.node for row in listed] or _parameters(graph, goal, budget)
    label = f"chance({goal.label}, [{', '.join(row.label for row in listed)}])"
    node = chance(graph, goal, values, budget)
    row = Row(label if listed else f"chance({goal.label})", node, goal.span)
    check_evidence(problem := replace(problem, queries=(row,)))
    return problem


def _parameters(graph: Graph, goal: Row, budget: Budget) -> list[Node]:
    """Every continuous variable that the law of another variable depends on, and its parents."""
    nodes = postorder(unfolded(graph, [goal], budget))
    arguments = postorder(arg for node in nodes if type(node) is Var for arg in node.args)
    found = [n for n in arguments if type(n) is Var and n.family.kind == "continuous"]
    if not found:
        raise ModelError(
            f"{goal.label} is a goal, and none of its events has an uncertain parameter",
            goal.span,
            "name the uncertain variables with --over (over=), or ask for its probability",
        )
    return [node for node in postorder(found) if type(node) is Var]
