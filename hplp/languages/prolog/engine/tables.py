"""The record of one call: its answers, and the conditions under which they hold."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from hplp.languages.prolog.engine.horizon import Attempt
from hplp.languages.prolog.unification import Frame, Key
from hplp_solver.errors import Span
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Node

if TYPE_CHECKING:
    from hplp.languages.prolog.database import Clause, Predicate

# What a table's rows are: its distinct answers; its proofs in Prolog's order, as findall needs; or
# as many of those as it takes to tell which answer comes first in each world.
ANSWERS, PROOFS, ORDER = range(3)
CALLS_PER_LEVEL = 6  # Of a recursion, as far as anything looks.

T = TypeVar("T")
# A conjunction of Nodes and, within a cycle, of the Answers and Denials that have no node yet.
Condition = tuple[Any, ...]
State = tuple[Frame, Condition]  # Steps share frames, so they copy one before they bind in it.
Rows = Sequence[tuple[Key, Any]]  # Answers, each with its condition or None.
Task = Generator["AnswerTable", None, T]  # It yields each table that it needs evaluated first.


class CallSite(Protocol):
    """The place in a clause's body from which a call is made."""

    clause: Clause

    def span(self) -> Span | None: ...


@dataclass(eq=False, slots=True)
class TabledAnswer:
    table: AnswerTable
    args: Key | None
    proofs: list[Condition] = field(default_factory=list)
    certain: bool = False
    node: Node | None = None  # Known once the table is complete.


class Denial(NamedTuple):
    answer: TabledAnswer
    step: CallSite


@dataclass(eq=False, slots=True)
class Consumer:
    """A call that waits for the answers of a table in its own cycle."""

    table: AnswerTable
    step: CallSite
    state: State
    # Takes new answers to states. None if it needs only to know where the table was cut off.
    bind: Callable[[State, AnswerTable, Rows, list[State]], None] | None
    callee: AnswerTable
    seen: int = 0
    scheduled: bool = False


@dataclass(eq=False, slots=True, repr=False)
class AnswerTable:
    predicate: Predicate
    key: Key
    mode: int
    ground: bool

    # While it is evaluated.
    found: dict[Key | None, TabledAnswer] | None = None
    answers: list[TabledAnswer] = field(default_factory=list)
    consumers: list[Consumer] | None = None
    step: CallSite | None = None  # The step that is running.
    index: int = 0  # Its place among the unfinished tables.
    low: int = 0  # The earliest of those that it needs.
    done: bool = False  # Further proofs would change nothing.
    uncertain: bool = False
    some: TabledAnswer | None = None  # Stands for "it has an answer".
    cutoff: TabledAnswer | None = None  # Becomes `gap`.

    # How it was reached.
    parent: AnswerTable | None = None
    site: CallSite | None = None
    frame: Frame | None = None
    depth: int = 0  # In calls. One that holds on to a large new term counts as several.
    doubt: int = 0  # How many calls on the way here were made under an uncertain condition.
    spent: int = 0  # How many of them may belong to an endless recursion.
    lows: list[float] | None = None  # Each argument's least size along the recursion.
    fresh: bool = False  # It draws anew on every call, so it is never reused.
    path: int | None = None

    # Once it is complete. A row's node is None where the answer is certain.
    rows: list[tuple[Key, Node | None]] | None = None
    flat: bool = True  # Its answers' arguments are ground or None.
    deferred: bool = False  # Its rows rest on deferred calls, so they serve one attempt only.
    final: bool = False  # Every later call may use it.
    # A row's node implies that its answer holds, and where `gap` is false the rows are exact.
    gap: Node | None = None
    attempt: Attempt | None = None
    value: Any = None  # What a step has worked out from the rows.

    def add(self, args: Key, condition: Condition) -> bool:
        """Records a proof, and tells whether its answer is new."""
        answer = None
        if self.answers and self.mode == ANSWERS:
            if self.found is None:  # Most tables never have a second proof to look up.
                self.found = {known.args: known for known in self.answers}
            answer = self.found.get(args)
        elif self.answers and self.mode == ORDER and self.answers[-1].args == args:
            answer = self.answers[-1]
        new = answer is None
        if answer is None:
            answer = TabledAnswer(self, args)
            self.answers.append(answer)
            if self.found is not None:
                self.found[args] = answer
        if condition:
            answer.proofs.append(condition)
            self.uncertain = True
        else:
            answer.certain = True
            self.done = (self.ground and self.mode == ANSWERS) or self.predicate.first_only
        return new

    def cut(self, condition: Condition) -> None:
        """Records that answers may be missing where `condition` holds."""
        if self.cutoff is None:
            self.cutoff = TabledAnswer(self, None)
        self.cutoff.proofs.append(condition)

    def draws(self) -> None:
        """Marks its callers too at once, or a recursive call would share their open tables."""
        table: AnswerTable | None = self
        while table and not table.fresh:
            table.fresh = True
            table = None if table.predicate.draws_once else table.parent

    def is_nested(self, levels: int) -> bool:
        """Whether so many of the nearest calls that led here are to its own predicate."""
        above = self.parent
        for _ in range(CALLS_PER_LEVEL * levels):
            if above is None or not levels:
                break
            levels -= above.predicate is self.predicate
            above = above.parent
        return not levels

    def holds(self, graph: Graph) -> Node:
        """Where it has an answer, once it is complete."""
        return graph.disjoin([node or graph.true for _, node in self.rows or ()])

    def any_answer(self) -> TabledAnswer:
        if self.some is None:
            self.some = TabledAnswer(self, None)
        return self.some


def disjoined(graph: Graph, pairs: Iterable[tuple[T, Node | None]]) -> dict[T, Node]:
    """Each key once, with the condition that one of its own holds."""
    ways: dict[T, list[Node]] = {}
    for key, node in pairs:
        ways.setdefault(key, []).append(node or graph.true)
    return {key: graph.disjoin(nodes) for key, nodes in ways.items()}
