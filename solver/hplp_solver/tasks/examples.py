"""Conditions a model on examples, once for each way in which continuous values are observed.

Observed numbers become parameters, so that one formula serves all the examples of its pattern.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.conditioning.unfold import Unfolding
from hplp_solver.conditioning.weighted import weighted_model
from hplp_solver.distributions.terms import invalid
from hplp_solver.errors import Span, UnsupportedError
from hplp_solver.ir.conditional_tables import table_of
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import Apply, Const, Node, Number, Pending, is_number, postorder
from hplp_solver.ir.parts import branches_of, by_cases, conjuncts, is_lazy
from hplp_solver.ir.problem import Problem, Row
from hplp_solver.risk.thresholds import discretised, unlisted

DATUM = object()  # In a pattern, any number.


class Measurement(NamedTuple):
    subject: Node
    relation: str  # One of =, <, >, =< and >=.
    value: Hashable


class Example(NamedTuple):
    observations: tuple[Measurement, ...]
    times: int = 1
    span: Span | None = None


class ObservedPattern(NamedTuple):
    """What the examples at `places` observe of some continuous variables."""

    roots: list[Node]  # Conditions and log weights.
    data: list[Node]  # The parameters that stand for the observed numbers,
    values: np.ndarray  # and their values, by parameter and place.
    places: list[int]


def holds(graph: Graph, subject: Node, relation: str, value: Node) -> Node:
    if relation == "=":
        return graph.equal(subject, value)
    sides = (subject, value) if "<" in relation else (value, subject)
    return graph.less(*sides, strict="=" not in relation)


def unfolded(graph: Graph, examples: list[Example], budget: Budget) -> list[Example]:
    """With the parts that are ground on demand expanded."""
    subjects = list(dict.fromkeys(seen.subject for e in examples for seen in e.observations))
    if not any(is_lazy(node) and not table_of(node) for node in postorder(subjects)):
        return examples
    new = dict(zip(subjects, Unfolding(graph, 1, budget)(subjects), strict=True))
    if any(type(node) is Pending for node in postorder(new.values())):
        hint = "bound the recursion or the count that the examples depend on"
        raise UnsupportedError("learn needs a finite grounding", hint=hint)
    return [
        e._replace(observations=tuple(o._replace(subject=new[o.subject]) for o in e.observations))
        for e in examples
    ]


def _constants(graph: Graph, root: Node) -> set[Number | None]:
    """The numbers that it evidently takes with some probability."""
    nodes = [root]
    for node in nodes:
        nodes += branches_of(node) or graph.candidates(node)
    return set(map(number_of, nodes)) - {None}


def _measured(graph: Graph, subject: Node, value: Node) -> Node:
    """That it has this value. One that stands for data is none of the subject's `_constants`."""
    if branches := branches_of(subject):
        return by_cases(graph, subject, (_measured(graph, x, value) for x in branches))
    if type(subject) is Apply and (own := graph.candidates(subject)):  # As of competing risks.
        relation = "=<" if subject.operator.extreme > 0 else ">="
        within = [holds(graph, x, relation, value) for x in own]
        return graph.disjoin(
            graph.conjoin([_measured(graph, x, value), *within[:i], *within[i + 1 :]])
            for i, x in enumerate(own)
        )
    differs = type(subject) is Const and type(value) is not Const
    return graph.false if differs else graph.equal(subject, value)


def patterns(
    graph: Graph, examples: Sequence[Example], budget: Budget
) -> tuple[list[Node], list[ObservedPattern]]:
    """The subjects that depend on finite choices alone, and the patterns of all the others."""
    subjects = dict.fromkeys(seen.subject for e in examples for seen in e.observations)
    variables = {subject: set(unlisted(graph, [subject])) for subject in subjects}
    constants = {s: _constants(graph, s) for s in subjects if variables[s]}
    splits: dict[tuple[Node, ...], list[list[int]]] = {}
    found: dict[tuple[Measurement, ...], dict[int, list[Number]]] = defaultdict(dict)
    for place, example in enumerate(examples if constants else ()):
        budget.check(5)
        seen = [own for own in example.observations if own.subject in constants]
        if (key := tuple(own.subject for own in seen)) not in splits:
            splits[key] = _connected([variables[subject] for subject in key])
        for group in splits[key]:
            shape, numbers = [], []
            for subject, relation, value in map(seen.__getitem__, group):
                if is_number(value) and not (constants[subject] and value in constants[subject]):
                    numbers.append(value)
                    value = DATUM
                shape.append(Measurement(subject, relation, value))
            found[tuple(shape)][place] = numbers
    observed = []
    waiting = list(found.items())
    for pattern, rows in waiting:
        if conditioned := _conditioned(graph, pattern, examples[min(rows)].span, budget):
            values = np.array(list(rows.values()), float).T
            observed.append(ObservedPattern(*conditioned, values, list(rows)))
            continue
        exact: dict[tuple[Measurement, ...], dict[int, list[Number]]] = defaultdict(dict)
        for place, numbers in rows.items():
            left = iter(numbers)
            own = (s._replace(value=next(left)) if s.value is DATUM else s for s in pattern)
            exact[tuple(own)][place] = []
        waiting += exact.items()
    return [subject for subject in subjects if subject not in constants], observed


def _connected(sets: Sequence[set]) -> list[list[int]]:
    groups: list[tuple[list[int], set]] = []
    for i, own in enumerate(sets):
        met = [group for group in groups if not group[1].isdisjoint(own)]
        groups = [group for group in groups if group[1].isdisjoint(own)]
        members = sorted(j for group in met for j in group[0])
        groups.append(([*members, i], own.union(*(group[1] for group in met))))
    return [members for members, _ in groups]


def _only_where_valid(graph: Graph, roots: list[Node]) -> list[Node]:
    """A tail's formula would go on, where a formula for a parameter leaves its range."""
    new: dict[Node, Node] = {}
    for law in unlisted(graph, roots):
        if any(arg.args for arg in law.args):
            wrong = graph.disjoin(test for test, _ in invalid(graph, law.family, law.args))
            new[law] = graph.cases([(wrong, graph.null)], law)
    return graph.substitute(roots, new)


def _conditioned(
    graph: Graph, shape: tuple[Measurement, ...], span: Span | None, budget: Budget
) -> tuple[list[Node], list[Node]] | None:
    """The roots and data of a pattern, or None if it depends on the data which have densities."""
    values: list[Node] = [
        graph.param((shape, i)) if seen.value is DATUM else graph.const(seen.value)
        for i, seen in enumerate(shape)
    ]
    pairs = list(zip(shape, values, strict=True))
    data = [node for seen, node in pairs if seen.value is DATUM]
    known = {s: node for (s, relation, _), node in pairs if relation == "=" and not s.boolean}
    rows = []
    for (subject, relation, value), node in pairs:
        own = graph.rebuild(subject, graph.substitute(subject.args, known))
        measured = relation == "=" and (value is DATUM or is_number(value))
        test = _measured(graph, own, node) if measured else holds(graph, own, relation, node)
        rows.append(Row("an example", test, span))
    problem = Problem(graph, (), tuple(rows))
    model = weighted_model(problem, budget, collapse=False, thorough=False).spelled_out()
    if model.most_excess and data:
        return None
    roots = _only_where_valid(graph, [model.condition, *model.terms])
    condition, *terms = discretised(graph, roots, budget, ties=False)
    if left := unlisted(graph, [condition, *terms]):
        raise UnsupportedError(
            f"learn cannot integrate out {left[0].name}, which this example does not measure",
            span or left[0].span,
            "an unmeasured number may be compared with limits, but no other may depend on it; "
            "or give the parameters priors, and use `hplp sample`",
        )
    if model.log_scale and math.isfinite(model.log_scale):
        terms.append(graph.const(Fraction(model.log_scale)))
    return [*conjuncts(graph, condition), *terms], data
