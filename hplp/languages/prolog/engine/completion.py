"""Turns the proofs of finished tables into nodes: one fixpoint for each cycle of ground atoms."""

from __future__ import annotations

from collections.abc import Iterator

from hplp.languages.prolog.engine.horizon import Attempt
from hplp.languages.prolog.engine.tables import (
    ANSWERS,
    AnswerTable,
    Condition,
    Denial,
    TabledAnswer,
)
from hplp.languages.prolog.syntax.writer import brief
from hplp_solver.budget import Budget
from hplp_solver.errors import ModelError
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Node


def complete(graph: Graph, budget: Budget, attempt: Attempt, tables: list[AnswerTable]) -> None:
    if len(tables) == 1 and not tables[0].consumers:
        table = tables[0]
        if table.uncertain or table.cutoff:
            for answer in _parts(table):
                if not answer.certain:
                    proofs = [p[0] if len(p) == 1 else graph.conjoin(p) for p in answer.proofs]
                    answer.node = proofs[0] if len(proofs) == 1 else graph.disjoin(proofs)
    else:
        _link(tables)
        if any(table.deferred for table in tables):
            for table in tables:
                table.deferred = True
        for component in _components([answer for table in tables for answer in _parts(table)]):
            budget.check()
            _solve(graph, component)
    for table in tables:
        _publish(graph, attempt, table)


def refutations(graph: Graph, proofs: list[Condition]) -> Iterator[Node]:
    """The negation of each proof that waits on no cycle."""
    for proof in proofs:
        if all(isinstance(part, Node) for part in proof):
            yield graph.negate(graph.conjoin(proof))


def _parts(table: AnswerTable) -> list[TabledAnswer]:
    if table.some is None and table.cutoff is None:
        return table.answers
    return [*table.answers, *filter(None, (table.some, table.cutoff))]


def _link(tables: list[AnswerTable]) -> None:
    """Writes down what could not be known while the cycle was open."""
    if any(table.cutoff for table in tables):
        for table in tables:
            table.cutoff = table.cutoff or TabledAnswer(table, None)
        for table in tables:
            for consumer in table.consumers or ():
                consumer.table.cut((*consumer.state[1], table.cutoff))
    for table in tables:
        if table.some:
            table.some.proofs = [(answer,) for answer in table.answers]


def _needs(answer: TabledAnswer) -> Iterator[TabledAnswer]:
    for proof in () if answer.certain else answer.proofs:
        for part in proof:
            if type(part) is TabledAnswer:
                yield part
            elif type(part) is Denial:
                yield part.answer
                if part.answer.table.cutoff:
                    yield part.answer.table.cutoff


def _components(answers: list[TabledAnswer]) -> Iterator[list[TabledAnswer]]:
    """Tarjan's algorithm. Each component comes after those that it needs, which are then solved."""
    low: dict[TabledAnswer, int] = {}
    trail: list[TabledAnswer] = []
    for root in answers:
        if root in low:
            continue
        low[root] = 0
        trail.append(root)
        stack = [(root, 0, _needs(root))]
        while stack:
            answer, place, needs = stack[-1]
            for other in needs:
                if other not in low:
                    low[other] = len(trail)
                    stack.append((other, len(trail), _needs(other)))
                    trail.append(other)
                    break
                if other.node is None:
                    low[answer] = min(low[answer], low[other])
            else:
                stack.pop()
                if low[answer] == place:
                    yield trail[place:]
                    del trail[place:]
                else:
                    low[stack[-1][0]] = min(low[stack[-1][0]], low[answer])


def _solve(graph: Graph, component: list[TabledAnswer]) -> None:
    alone = len(component) == 1  # An atom cannot support itself.
    holes = {a: graph.false if alone else graph.hole(i) for i, a in enumerate(component)}

    def node(part: Node | TabledAnswer | Denial, owner: TabledAnswer) -> Node:
        if isinstance(part, TabledAnswer):
            return part.node or holes[part]
        if isinstance(part, Denial):
            denied = [a.node for a in (part.answer, part.answer.table.cutoff) if a]
            if None in denied:
                raise _negative_loop(owner, part)
            return graph.negate(graph.disjoin(filter(None, denied)))
        return part

    equations = [
        graph.true
        if answer.certain
        else graph.disjoin([graph.conjoin([node(p, answer) for p in ps]) for ps in answer.proofs])
        for answer in component
    ]
    for answer, solved in zip(
        component, equations if alone else graph.fixpoint(equations), strict=True
    ):
        answer.node = solved


def _negative_loop(owner: TabledAnswer, denial: Denial) -> ModelError:
    routes = {denial.answer: denial.answer}
    queue = [denial.answer]
    for answer in queue:
        for other in _needs(answer):
            if other.node is None and other not in routes:
                routes[other] = answer
                queue.append(other)
    loop = [owner]
    while routes.get(loop[-1], denial.answer) is not denial.answer:
        loop.append(routes[loop[-1]])
    names = [
        brief(answer.table.predicate.atom(answer.args))
        for answer in reversed(loop)
        if answer.args is not None and answer.table.predicate.kind == "relation"
    ] or ["this goal"]
    shown = names if len(names) < 12 else [*names[:8], "...", names[-1]]
    return ModelError(
        f"a cycle runs through negation: {names[-1]} -> \\+ {' -> '.join(shown)}",
        denial.step.span(),
        "no atom may depend on its own negation; add a time or order argument to break the loop",
    )


def _publish(graph: Graph, attempt: Attempt, table: AnswerTable) -> None:
    predicate = table.predicate
    rows: list = []
    for answer in table.answers:
        node = answer.node
        if answer.certain or node is graph.true:
            rows.append((answer.args, None))
        elif node is not graph.false:
            rows.append((answer.args, node))
            if predicate.kind == "relation" and node and node not in graph.labels:
                graph.labels[node] = predicate.atom(answer.args or ())
    if table.cutoff and (gap := table.cutoff.node):
        if table.ground and rows and table.mode == ANSWERS and predicate.kind != "variable":
            gap = graph.conjoin([gap, graph.negate(rows[0][1] or graph.true)])
        if gap is not graph.false:
            table.gap, table.attempt = gap, attempt
            attempt.charge(len(rows), sum(len(answer.proofs) for answer in table.answers))
    if table.deferred:
        table.attempt = attempt
    table.rows, table.final = rows, table.attempt is None and not table.fresh
    table.consumers = table.found = table.parent = table.frame = table.lows = None
    table.answers.clear()
