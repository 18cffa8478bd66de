"""Conditioning: from a problem with evidence to a weighted model, which every method reads."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

from hplp_solver.budget import Budget
from hplp_solver.conditioning import gaussian
from hplp_solver.conditioning.conjugate import Collapse
from hplp_solver.conditioning.normals import Normals
from hplp_solver.conditioning.observe import Observations
from hplp_solver.conditioning.piecewise import folded
from hplp_solver.conditioning.predictions import predicted
from hplp_solver.conditioning.signs import Signs
from hplp_solver.conditioning.spelling import Speller
from hplp_solver.conditioning.summation import Summation
from hplp_solver.conditioning.unfold import Unfolding
from hplp_solver.errors import UnsupportedError
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Loop, Node, Pending, Var, postorder
from hplp_solver.ir.parts import flattened
from hplp_solver.ir.problem import Problem
from hplp_solver.normal_form.structure import union

OPEN_ENDED_LEVELS = 2


@dataclass(frozen=True)
class WeightedModel:
    """Draw the free variables from their own laws, and weigh each world.

    The weight is exp(sum(terms)) where `condition` holds and no term is NULL, and else 0. Under
    it, `queries` have the law that the problem's queries have given the evidence.
    """

    graph: Graph
    queries: tuple[Node, ...]
    condition: Node
    terms: tuple[Node, ...]
    # The mean weight times exp(log_scale) is the evidence's probability or density.
    log_scale: float = 0.0  # In floats: no bound depends on it.
    most_excess: int = 0  # If above 0, and the mean weight is 0, try the next `excess`.
    declared: tuple[Var, ...] = ()  # The front end's variables, whose parameters must be valid.

    def roots(self) -> list[Node]:
        return [*self.queries, self.condition, *self.terms]

    def variables(self) -> list[Var]:
        """The free variables, each after those that its parameters depend on."""
        return [node for node in postorder(self.roots()) if type(node) is Var]

    def is_finite(self) -> bool:
        """Whether no part of the model is left unexpanded. If one is, only bounds may use it."""
        return not any(type(node) is Pending for node in postorder(self.roots()))

    def spelled_out(self) -> WeightedModel:
        """With its log densities and log masses as a flat sum of terms in ordinary operators."""
        graph, spell = self.graph, Speller(Signs(self.graph))
        total = graph.add(*map(spell, self.terms))
        if total is graph.null:
            return replace(self, condition=graph.false, terms=())
        terms, offset = flattened(total)
        nodes = [graph.scale(*term) for term in terms] + [graph.const(offset)] * bool(offset)
        return replace(self, terms=tuple(nodes))


def weighted_model(
    problem: Problem,
    budget: Budget,
    *,
    level: int = 0,
    excess: int = 0,
    collapse: bool = True,
    thorough: bool = True,
    absorb: bool = True,
) -> WeightedModel:
    """Unfolds to `level`, and keeps the worlds that observe `excess` densities beyond the fewest.

    With `collapse`, conjugate variables are replaced by their posteriors. Unless `thorough`, the
    model is for the planner: what that does better on is not summed into the weight, weights keep
    evident upper bounds, and each query keeps its own law but not their joint one.
    Unless `absorb`, normal variables whose posterior has a random variance stay as they are.
    """
    graph, count = problem.graph, len(problem.queries)
    unfolding = Unfolding(graph, level, budget)
    nodes = unfolding(
        [row.node for row in problem.queries + problem.log_weights + problem.evidence]
    )
    split = count + len(problem.log_weights)
    rows = [
        row._replace(node=node) for row, node in zip(problem.evidence, nodes[split:], strict=True)
    ]
    signs = Signs(graph)
    seen = Observations(signs, rows, nodes[:split], budget)
    if seen.open_ended and level >= OPEN_ENDED_LEVELS:
        raise UnsupportedError(
            "this observes one of unboundedly many continuous variables, "
            "and nothing bounds the density of the rest",
            seen.open_ended.span,
            "bound the count or the recursion, or use `hplp sample`",
        )
    if seen.most_excess:
        seen.conditions.append(graph.equal(graph.add(*seen.excess), graph.const(excess)))
    seen.check_densities(excess)
    condition, *rest = signs.settled([graph.conjoin(seen.conditions), *seen.others, *seen.weights])
    queries, terms, log_scale = rest[:count], rest[count:], seen.log_scale
    speller, conditions = Speller(signs), [condition]
    if collapse or thorough:
        conditions, terms = Summation(speller, budget, thorough)(conditions, terms, queries)
    others = [graph.conjoin(conditions), *queries]
    if terms and collapse:
        terms, others, own = gaussian.condition(graph, terms, others, budget)
        log_scale += own
    if terms and not any(type(node) in (Pending, Loop) for node in postorder(terms)):
        table = Collapse(speller, budget, bounded=not thorough)
        normals = partial(Normals(signs, budget, bounded=not thorough), absorb=absorb)
        if collapse:
            terms, others = table(terms, others)
            terms, others = (
                normals(terms, others) if thorough else folded(signs, terms, others, normals)
            )
        elif problem.log_weights:
            table(terms, others)  # Raises if the posterior is improper.
    if collapse and not thorough:
        evidence = union(map(signs.mask, [others[0], *terms]))
        others[1:] = [predicted(speller, query, evidence, budget) for query in others[1:]]
    return WeightedModel(
        graph,
        tuple(others[1:]),
        others[0],
        tuple(terms),
        log_scale,
        seen.most_excess,
        tuple(unfolding.variables),
    )
