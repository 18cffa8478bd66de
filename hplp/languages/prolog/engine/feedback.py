"""Makes one answer of those that a predicate chooses among by testing its own earlier result.

A policy such as "reorder if last week's stock is low" would otherwise have an answer for each
history. As one number for each step it is a chain, which the planner can cut into links.
"""

from __future__ import annotations

from collections.abc import Iterable

from hplp.languages.prolog.engine.exclusion import are_exclusive, chosen, common
from hplp.languages.prolog.engine.tables import ANSWERS, Condition, Table, TabledAnswer
from hplp.languages.prolog.numbers.symbols import Symbols
from hplp.languages.prolog.terms import NUMERIC, Symbolic
from hplp.languages.prolog.unification import Key
from hplp_solver.ir.nodes import Node, Sum
from hplp_solver.ir.parts import conjuncts

MOST_WAYS = 32  # Each pair of them is compared.
TEST_DEPTH = 6  # How far under a guard to look for the earlier result.

Way = tuple[Condition, Key]


def join_answers(symbols: Symbols, table: Table) -> None:
    """For a table outside any cycle, once it has all its proofs."""
    answers = table.answers
    if table.mode != ANSWERS or table.cutoff or table.deferred or len(answers) > MOST_WAYS:
        return
    places = {i for a in answers for i, term in enumerate(a.args or ()) if type(term) is Symbolic}
    if not (places := {i for i in places if table.key[i] is None}) or not table.flat:
        return
    earlier: set[Node] = symbols.graph.memo.setdefault((join_answers, table.predicate), set())
    groups: dict[Key, list[TabledAnswer]] = {}
    for answer in answers:
        rest = tuple(term for i, term in enumerate(answer.args or ()) if i not in places)
        groups.setdefault(rest, []).append(answer)
    for group in groups.values():
        if len(group) > 1 and (way := _joined(symbols, group, sorted(places), earlier)):
            group[0].proofs, group[0].args = [way[0]], way[1]
            answers[:] = [answer for answer in answers if answer not in group[1:]]
    for term in (answer.args[i] for answer in answers if answer.args for i in places):
        if type(term) is Symbolic:
            node = term.node  # A sum of one term is opened by the next sum that reads it.
            earlier.add(node.args[0] if type(node) is Sum and len(node.args) == 1 else node)


def _joined(
    symbols: Symbols, answers: list[TabledAnswer], places: list[int], earlier: set[Node]
) -> Way | None:
    graph = symbols.graph
    ways = [(proof, answer.args or ()) for answer in answers for proof in answer.proofs]
    if len(ways) > MOST_WAYS or any(answer.certain for answer in answers):
        return None
    shared = common([proof for proof, _ in ways])
    tests = [[x for x in proof if x not in shared] for proof, _ in ways]
    guards = list(map(graph.conjoin, tests))
    terms = [args[i] for _, args in ways for i in places]
    if (
        not _reads(guards, earlier)
        or any(type(t) not in NUMERIC or symbols.non_numbers(symbols.node(t)) for t in terms)
        or not are_exclusive(
            graph, ([*own, *conjuncts(graph, graph.conjoin(own))] for own in tests)
        )
    ):
        return None
    joint = list(ways[0][1])
    for i in places:
        options = [([g], symbols.node(args[i])) for g, (_, args) in zip(guards, ways, strict=True)]
        joint[i] = symbols.term(chosen(graph, options))
    return (*shared, graph.disjoin(guards)), tuple(joint)


def _reads(guards: Iterable[Node], numbers: set[Node]) -> bool:
    level = set(guards)
    for _ in range(TEST_DEPTH):
        level = {arg for node in level for arg in node.args}
        if not level.isdisjoint(numbers):
            return True
    return False
