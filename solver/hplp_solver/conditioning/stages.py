"""Runs the stages that take a problem to conditions and weights in normal form."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from hplp_solver.budget import Budget
from hplp_solver.conditioning.coins import as_coins
from hplp_solver.conditioning.lower import Lowering
from hplp_solver.conditioning.stacks import stacked
from hplp_solver.conditioning.undecided import Bracket, Brackets
from hplp_solver.conditioning.weighted import WeightedModel, weighted_model
from hplp_solver.distributions.norms import growth
from hplp_solver.errors import UnsupportedError
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Apply, Fixpoint, Hole, Loop, Node, Sum, Var, postorder
from hplp_solver.ir.parts import states_of
from hplp_solver.ir.problem import Problem
from hplp_solver.normal_form.forms import Forms, Task, Terms

FEW_VALUES = 32


@dataclass
class Prepared:
    """A problem at one depth of unfolding, with one number of densities in its evidence."""

    forms: Forms
    sure: Task  # The evidence where nothing is undecided.
    possible: Task  # An upper bound on it everywhere.
    queries: list[Bracket]  # For a value: where it surely is a number, and where it possibly is.
    values: list[Node]  # For a value, that number; 0 if the query is a condition.
    most_excess: int = 0
    variables: list[Var] = field(default_factory=list)  # As the front end made them.
    # For a value, given an order: a bound on its norm under the prior, undecided parts included.
    norms: Sequence[Callable[[int], float]] = ()

    def roots(self) -> list[Node]:
        return [
            *self.sure,
            *self.possible,
            *self.values,
            *(node for query in self.queries for node in query),
        ]

    def rewritten(self, roots: list[Node]) -> Prepared:
        """With these nodes in the places of `roots()`."""
        values, rest = roots[4 : 4 + len(self.values)], roots[4 + len(self.values) :]
        queries = list(map(Bracket, rest[::2], rest[1::2]))
        return replace(
            self, sure=Task(*roots[:2]), possible=Task(*roots[2:4]), values=values, queries=queries
        )

    @property
    def undecided(self) -> bool:
        return self.sure != self.possible or any(
            sure is not possible for sure, possible in self.queries
        )


def prepare(
    problem: Problem, level: int, excess: int, budget: Budget, closed_forms: bool = True
) -> Prepared:
    model = weighted_model(
        problem, budget, level=level, excess=excess, collapse=closed_forms, thorough=False
    )
    prepared = lowered(model, budget)
    sure, possible = (
        task._replace(weight=stacked(prepared.forms, task.weight))
        for task in (prepared.sure, prepared.possible)
    )
    return replace(prepared, sure=sure, possible=possible)


def lowered(model: WeightedModel, budget: Budget) -> Prepared:
    """In normal form. A weight that is constant in every case becomes a condition on coins."""
    graph, brackets = model.graph, Brackets(model.graph, model.roots())
    forms = Forms(graph)
    # A weight is one formula in a count that it reads, but would be a coin for each listed value.
    read = postorder(model.terms, lambda node: type(node) in (Sum, Apply))
    counts = {node for node in read if type(node) is Var and not states_of(node, FEW_VALUES)}
    lowering = Lowering(forms, budget, counts)
    queries: list[Bracket] = []
    values: list[Node] = []
    for node in model.queries:
        sure, possible = brackets.of(node)
        if node.boolean:
            queries.append(Bracket(lowering.condition(sure), lowering.condition(possible)))
            values.append(forms.zero)
        else:
            (defined, value), doubt = lowering.number(sure), lowering.condition(possible)
            queries.append(
                Bracket(
                    graph.conjoin([defined, graph.negate(doubt)]), graph.disjoin([defined, doubt])
                )
            )
            values.append(value)
    norms = [partial(_norm, model, node) for node in model.queries]
    tasks = _weighted(lowering, model, brackets)
    return Prepared(forms, *tasks, queries, values, model.most_excess, list(model.declared), norms)


def _norm(model: WeightedModel, value: Node, order: int) -> float:
    """Unexpanded calls may read variables that conditioning has replaced."""
    changed = {variable.span for variable in set(model.declared).difference(model.variables())}
    return growth(value, order, {}, changed).size


def _weighted(lowering: Lowering, model: WeightedModel, brackets: Brackets) -> tuple[Task, Task]:
    forms, graph = lowering.forms, lowering.graph
    sure, possible = ([lowering.condition(end)] for end in brackets.of(model.condition))
    lower: Terms = []
    upper: Terms = []
    for index, weight in enumerate(model.terms):
        known, doubt = brackets.of(weight)
        options, doubt = lowering.options(known), lowering.condition(doubt)
        positive, log = lowering.number(known)
        if doubt is not graph.false:
            lower.append((1, log))
            _, ceiling = lowering.number(_ceiling(brackets, weight))
            upper.append((1, graph.cases([(doubt, ceiling)], log)))
        elif any(forms.mask(value) for _, value in options):
            lower.append((1, log))
            upper.append((1, log))
        else:
            positive = as_coins(forms, options, (weight, index))
        sure.append(graph.conjoin([positive, graph.negate(doubt)]))
        possible.append(graph.disjoin([positive, doubt]))
    return Task(graph.conjoin(sure), forms.sum(lower)), Task(
        graph.conjoin(possible), forms.sum(upper)
    )


def _ceiling(brackets: Brackets, weight: Node) -> Node:
    if (most := brackets.limits.of(weight).high) is None:
        raise UnsupportedError(
            "a weight or density depends on an unbounded part of the model, and has no upper bound",
            hint="bound the count or the recursion, or use `hplp sample`",
        )
    return most


def unrolled(graph: Graph, roots: Sequence[Node], budget: Budget) -> list[Node]:
    """Without cycles: n unknowns settle within n sweeps, in every world."""
    new: dict[Node, Node] = {}
    solutions: dict[Node, list[Node]] = {}
    nodes = postorder(roots)
    if not any(type(node) is Loop for node in nodes):
        return list(roots)
    for node in nodes:
        if type(node) is Fixpoint:
            solutions[node] = _solved(graph, [new[arg] for arg in node.args], budget)
        elif type(node) is Loop:
            new[node] = solutions[node.args[0]][node.index]
        else:
            new[node] = graph.rebuild(node, [new[arg] for arg in node.args])
    return [new[root] for root in roots]


def _solved(graph: Graph, equations: list[Node], budget: Budget) -> list[Node]:
    open_: set[Node] = set()
    for node in postorder(equations):
        open_.update([node] if type(node) is Hole or not open_.isdisjoint(node.args) else [])
    steps = [
        [n for n in postorder([equation], open_.__contains__) if n in open_]
        for equation in equations
    ]
    values: list[Node] = [graph.false] * len(equations)
    for _ in equations:
        budget.check()
        for index, equation in enumerate(equations):
            new: dict[Node, Node] = {}
            for node in steps[index]:
                new[node] = (
                    values[node.index]
                    if type(node) is Hole
                    else graph.rebuild(node, [new.get(arg, arg) for arg in node.args])
                )
            values[index] = new.get(equation, equation)
    return values
