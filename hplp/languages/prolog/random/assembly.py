"""Joins the laws that a name's declarations give into one value, and checks that they agree."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from fractions import Fraction
from itertools import groupby
from typing import NamedTuple

from hplp.languages.prolog.checks import hidden
from hplp.languages.prolog.database import Clause, all_plain
from hplp.languages.prolog.engine.exclusion import chosen, common
from hplp.languages.prolog.engine.machine import Engine
from hplp.languages.prolog.engine.tables import AnswerTable
from hplp.languages.prolog.random.names import undeclared
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import Real, Term, occurrences
from hplp.languages.prolog.unification import import_key, subsumes, unify
from hplp_solver.distributions import Family
from hplp_solver.distributions.terms import check_parameters
from hplp_solver.errors import ModelError, Span
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import And, Const, Equal, Less, Node, Not, Sum

FEW_TESTS = 200  # To look at in a condition, which may hold the whole history of a chain.


class RandomValue(NamedTuple):
    node: Node
    exists: Node  # Where it has a value, and the grounding of that value is complete.
    floats: frozenset[int] = frozenset()  # Whole values that the program writes as 4.0.

    def term(self, engine: Engine, constant: Node) -> Term:
        term = engine.symbols.term(constant)
        return Real(Fraction(term)) if type(term) is int and term in self.floats else term


class GroundLaw(NamedTuple):
    """A distribution with its parameters. Without a family, its one value is certain."""

    tag: Hashable  # The clause, or the call that draws from it.
    family: Family | None
    parameters: tuple[Node, ...]
    values: tuple[Node, ...] | None  # What the indexes of a categorical variable stand for.
    exists: Node  # Where its parameters do.
    floats: frozenset[int]
    unpack: Callable[[Engine, Node], Node] | None = None  # Gives a vector its value as a term.

    def variable(self, engine: Engine, name: Term, span: Span | None, guard: Node) -> Node:
        graph, weights, values = engine.graph, self.parameters, self.values
        if self.family is None:
            assert values is not None
            return values[0]
        if (self.family, weights) not in (checked := engine.memo.setdefault(GroundLaw, set())):
            check_parameters(graph, self.family, weights, span)
            checked.add((self.family, weights))
        if values is not None:
            kept = [pair for pair in zip(weights, values, strict=True) if number_of(pair[0]) != 0]
            weights, values = zip(*kept, strict=True)
        node = graph.variable(name, self.family, weights, self.tag, span, guard)
        exists = graph.conjoin([self.exists, *map(graph.defined, weights)])
        if values is not None:
            node = graph.pick(node, values)
        elif self.unpack:
            node = self.unpack(engine, node)
        return node if exists is graph.defined(node) else graph.cases([(exists, node)], graph.null)


def assemble(engine: Engine, table: AnswerTable) -> RandomValue:
    """The value of the name whose declarations `table` holds: the first that applies wins."""
    graph, name = engine.graph, table.predicate.atom(table.key)
    if not table.rows and table.gap is None and not _matches_a_head(table):
        raise undeclared(table.predicate, name)
    laws = [(args[-1], node or graph.true) for args, node in table.rows or ()]
    branches: list[tuple[Node, Node]] = []
    earlier: list[tuple[Clause, Node]] = []
    for clause, group in groupby(sorted(laws, key=lambda p: p[0].tag.order), lambda p: p[0].tag):
        options = list(group)
        unclaimed = graph.negate(graph.disjoin([holds for _, holds in earlier]))
        conditions = [condition for _, condition in options]
        if len(options) > 1:
            _check_conflict(engine, name, clause, conditions, unclaimed)
        holds = graph.disjoin(conditions)
        if earlier and table.gap is None and _may_be_hidden(engine, clause):
            _check_hidden(engine, table, clause, holds, earlier)
        for law, condition in options:
            guard = graph.conjoin([unclaimed, condition])
            if guard is graph.false:
                continue
            try:
                node = law.variable(engine, name, clause.statement.span(), guard)
            except ModelError:
                if _can_hold(engine, guard) is not False:
                    raise
            else:
                branches.append((condition, node))
        earlier.append((clause, holds))
    node = _first_of(graph, branches)
    if type(node) is not Const:
        graph.labels.setdefault(node, name)
    exists = graph.conjoin([graph.defined(node), graph.negate(table.gap or graph.false)])
    return RandomValue(node, exists, frozenset().union(*(law.floats for law, _ in laws)))


def _first_of(graph: Graph, branches: list[tuple[Node, Node]]) -> Node:
    """Where thresholds choose the branch, what they all need besides stays outside the choice.

    In a chain that is the existence of the last state, which would bring in its whole history.
    The terms that sums share stay outside too, so that the chain is a running sum.
    """
    if len(branches) < 2:
        return graph.cases(branches, graph.null)
    needs = [when.args if type(when) is And else (when,) for when, _ in branches]
    shared, values = common(needs), [value for _, value in branches]
    tests = [[x for x in own if x not in shared and x is not graph.true] for own in needs]
    atoms = (x.args[0] if type(x) is Not else x for own in tests for x in own)
    sums = all(type(value) is Sum for value in values)
    if not (shared or sums) or any(type(atom) is not Less for atom in atoms):
        return graph.cases(branches, graph.null)
    guards = list(map(graph.conjoin, tests))
    if sums:
        choice = chosen(graph, [([g], value) for g, value in zip(guards, values, strict=True)])
    else:
        choice = graph.cases(zip(guards[:-1], values[:-1], strict=True), values[-1])
    return graph.cases([(graph.conjoin([*shared, graph.disjoin(guards)]), choice)], graph.null)


def _matches_a_head(table: AnswerTable) -> bool:
    for clause in table.predicate.candidates(table.key):
        frame: list[Term] = []
        pairs = zip(import_key(clause.head, frame), import_key(table.key, frame), strict=True)
        if all(arg is None or unify(term, arg, frame, []) for term, arg in pairs):
            return True
    return False


def _can_hold(engine: Engine, condition: Node) -> bool | None:
    if type(condition) is Const:
        return condition is engine.graph.true
    from hplp_solver.regions import satisfiable  # Most programs never need it.

    return satisfiable(engine.graph, condition, engine.budget)


def may_overlap(engine: Engine, conditions: list[Node], within: Node) -> bool | None:
    """False if two of the conditions hold together with probability 0. None is undecided."""
    if len(conditions) < 2 or _are_exclusive(conditions):
        return False
    from hplp_solver.regions import negligible

    graph, overlaps = engine.graph, []
    before: Node = graph.false
    for condition in conditions:
        overlaps.append(graph.conjoin([before, condition]))
        before = graph.disjoin([before, condition])
    clash = graph.conjoin([within, graph.disjoin(overlaps)])
    verdict = _can_hold(engine, clash)
    return False if verdict is False or negligible(graph, clash, engine.budget) else verdict


def _check_conflict(
    engine: Engine, name: Term, clause: Clause, conditions: list[Node], unclaimed: Node
) -> None:
    if (verdict := may_overlap(engine, conditions, unclaimed)) is not False:
        gives = "gives" if verdict else "may give"
        raise ModelError(
            f"this clause {gives} {brief(name)} two different distributions in the same world",
            clause.statement.span(),
            "make its body hold in one way only, as once/1 does, or add its variables to the name",
        )


def _may_be_hidden(engine: Engine, clause: Clause) -> bool:
    """A clause may be hidden for some of its names; it is a mistake only if it is for all."""
    if (key := (_may_be_hidden, clause)) not in engine.memo:
        engine.memo[key] = not _depends_on_name(clause)
    return engine.memo[key]


def _check_hidden(
    engine: Engine,
    table: AnswerTable,
    clause: Clause,
    holds: Node,
    earlier: list[tuple[Clause, Node]],
) -> None:
    if not all_plain(clause.head):
        general = table.predicate.atom(clause.head)
        earlier = [
            (other, node)
            for other, node in earlier
            if subsumes(table.predicate.atom(other.head), general, {})
            and not _depends_on_name(other)
        ]
    rivals = [(other, node) for other, node in earlier if not _are_exclusive([node, holds])]
    graph = engine.graph
    left = graph.conjoin([holds, graph.negate(graph.disjoin([node for _, node in rivals]))])
    if rivals and _can_hold(engine, left) is False and _can_hold(engine, holds):
        raise hidden(table.predicate, rivals[0][0], clause)


def _depends_on_name(clause: Clause) -> bool:
    return not set(occurrences(*clause.head)).isdisjoint(occurrences(clause.body))


def _are_exclusive(conditions: list[Node]) -> bool:
    """Whether tests of the same things against different values evidently keep them apart."""
    groups = [[_tests(condition, FEW_TESTS + 4 * len(conditions)) for condition in conditions]]
    while groups:
        group = groups.pop()
        for subject in group[0]:
            parts: dict[object, list[dict[Node, object]]] = {}
            for tests in group:
                parts.setdefault(tests.get(subject), []).append(tests)
            if len(parts) > 1 and None not in parts:
                groups += (part for part in parts.values() if len(part) > 1)
                break
        else:
            return False
    return True


def _tests(condition: Node, most: int) -> dict[Node, object]:
    """The values that a conjunction fixes, as far as a short look shows."""
    found: dict[Node, object] = {}
    queue = [condition]
    for node in queue:
        if type(node) is Not:
            found[node.args[0]] = False
            continue
        found[node] = True
        if type(node) is Equal and type(node.args[1]) is Const:
            found[node.args[0]] = node.args[1]
        elif type(node) is And and len(queue) < most:
            queue += node.args
    return found
