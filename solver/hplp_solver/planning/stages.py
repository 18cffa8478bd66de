"""Finds where a task can be cut so that few numbers, its state, pass from one side to the other."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from hplp_solver.ir.nodes import Node, Number, Sum, Var, by_id, postorder
from hplp_solver.normal_form.facts import CONTEXT
from hplp_solver.normal_form.forms import Forms
from hplp_solver.planning.context import Row, echelon

MOST_RANK = 6  # Once this many numbers pass at once, the search ends.
MOST_FLAT_STAGES = 300  # Flattening takes time quadratic in them.
HUB_USES = 5
MOST_NODES = 2000  # In one stage.


@dataclass
class Stage:
    """A few variables, with the nodes that have a value once they and all earlier ones have."""

    nodes: list[Node] = field(default_factory=list)
    roots: list[Node] = field(default_factory=list)
    state: dict[Node, Row] | None = None  # What it needs of earlier stages, if that is small.
    nonlinear: bool = False  # Whether it has a root, or does more than add to earlier stages.
    rough: bool = False  # Whether it adds a term with point masses, which cannot be merged.
    moving: bool = False  # Whether it changes what is passed on.


class Staging:
    """An order of the variables under some roots that are linked to each other."""

    def __init__(
        self, forms: Forms, roots: Sequence[Node], start: Node | None, abreast: bool
    ) -> None:
        """`abreast` takes waiting nodes first, so that no strand of a chain runs ahead."""
        self.forms, self.abreast = forms, abreast
        nodes = [n for n in postorder(roots, forms.is_random) if forms.is_random(n)]
        self.stages: list[Stage] = []
        self.stage_of: dict[Node, int] = {}
        self._order(nodes, start or self._first_variable(nodes))
        self.last = max(self.stages[-1].nodes, key=lambda node: (type(node) is Var, node.id))
        # Sums that share variables are flattened, and only then compare with those that do not.
        self.flat = abreast and len(self.stages) <= MOST_FLAT_STAGES
        for root in roots:
            stage = self.stages[self.stage_of[root]]
            stage.roots.append(root)
            stage.nonlinear = True

    def _first_variable(self, nodes: list[Node]) -> Node:
        """One that is shared all along, or else one of the smallest combination."""
        uses = Counter(arg for node in nodes for arg in node.args if type(arg) is Var)
        for hub, count in uses.most_common(1):
            if count >= HUB_USES:
                return hub
        smallest = self.forms.free(min(nodes, key=self._size_if_joining))
        return min(self.forms.variables_in(smallest), key=by_id)

    def _size_if_joining(self, node: Node) -> tuple[bool, int]:
        size = self.forms.free(node).bit_count()
        return size < 2, size

    def _order(self, nodes: list[Node], start: Node) -> None:
        """Greedily completes the neighbouring node that lacks the fewest variables.

        A sum is completed one term at a time.
        """
        free, stage_of = self.forms.free, self.stage_of
        parents: dict[Node, list[Node]] = defaultdict(list)
        missing = dict.fromkeys(nodes, 0)
        for node in nodes:
            for arg in dict.fromkeys(node.args):
                if arg in missing:
                    parents[arg].append(node)
                    missing[node] += 1
        terms: dict[Node, Iterator[Node]] = {}
        heap, placed = [(0, (0, 0), start.id, start)], 0
        while heap:
            node = part = heapq.heappop(heap)[-1]
            if node in stage_of:
                continue
            if type(node) is Sum:
                rest = terms.setdefault(node, iter(sorted(node.args, key=by_id)))
                part = next(arg for arg in rest if arg in missing and arg not in stage_of)
                heapq.heappush(heap, (0, (0, 0), node.id, node))
            earlier, placed = placed, placed | free(part)
            stage = Stage(rough=type(node) in (Sum, Var) and not self.forms.smooth(part))
            found = postorder([part], lambda n: n in missing and n not in stage_of)
            ready = [n for n in found if n in missing and n not in stage_of]
            touched: list[Node] = []
            while ready:
                if (done := ready.pop()) not in stage_of:
                    stage_of[done] = len(self.stages)
                    stage.nodes.append(done)
                    for parent in parents[done]:
                        missing[parent] -= 1
                        complete = not missing[parent] and type(parent) is not Var
                        (ready if complete else touched).append(parent)
            for parent in touched:
                if parent not in stage_of and parent not in terms:
                    lacking = free(parent) & ~placed  # Of two alike, the older variable is next.
                    size = lacking.bit_count(), lacking.bit_length()
                    heapq.heappush(heap, (self.abreast * len(self.stages), size, parent.id, parent))
            stage.nonlinear = any(type(n) is not Sum and free(n) & earlier for n in stage.nodes)
            self.stages.append(stage)

    def is_local(self, node: Node, first: int) -> bool:
        """Whether a link that starts at stage `first` works the node out for itself.

        Conditions are always worked out again, from the numbers that they compare.
        """
        earlier = self.stage_of.get(node, first) < first or self.forms.mask(node) == CONTEXT
        return not first or not earlier or node.boolean or (self.flat and type(node) is Sum)

    def find_states(self, most: int) -> bool:
        """Backwards, keeps a basis of the linear forms that later stages need of earlier ones.

        Says whether it stayed small. Only states of up to `most` numbers are recorded.
        """
        forms, rows, pinned = self.forms, list[Row](), len(self.stages)
        for index in range(len(self.stages) - 1, 0, -1):
            stage, before = self.stages[index], self.stages[index - 1]
            own = set(stage.nodes)
            if len(own) > MOST_NODES:
                return False
            stage.moving = any(row.keys() & own for row in rows)
            for node in _worked_out(own):
                if type(node) is not Sum and (node in own or node.boolean):
                    rows += [{arg: 1} for arg in node.args if not arg.boolean and forms.mask(arg)]
                if type(node) is Var and node.family.kind in ("boolean", "index"):
                    pinned = min(pinned, self.stage_of[node])  # No slot can hold a choice.
            rows = [row for row in rows if self._in_earlier_nodes(row, own)]
            if len(rows) > 1 and len(rows := list(echelon(rows, MOST_RANK).values())) > MOST_RANK:
                return False
            if len(rows) <= most and pinned >= index and (before.nonlinear or before.rough):
                stage.state = echelon(map(dict, rows))
        return True

    def _in_earlier_nodes(self, row: Row, own: set[Node]) -> Row:
        """Drops from a row what one stage supplies, in place."""
        while common := row.keys() & own or self._sums_to_flatten(row):
            weight = row.pop(node := max(common, key=by_id))
            for share, arg in (
                zip(node.weights, node.args, strict=True) if type(node) is Sum else ()
            ):
                row[arg] = row.get(arg, 0) + weight * share
                if not row[arg] or not self.forms.mask(arg):
                    del row[arg]
        return row

    def _sums_to_flatten(self, row: Row) -> set[Node]:
        return {node for node in row if type(node) is Sum} if self.flat else set()

    def newest_weight(self, row: Row) -> Number:
        """In a linear form, that of the term that was added last."""
        weight: Number = 1
        while True:
            node = max(row, key=lambda term: self.stage_of.get(term, -1))
            weight *= row[node]
            if type(node) is not Sum:
                return weight
            row = dict(zip(node.args, node.weights, strict=True))


def _worked_out(own: set[Node]) -> list[Node]:
    return postorder(own, lambda node: node.boolean or (node in own and type(node) is not Sum))
