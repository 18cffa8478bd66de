"""Sums discrete variables out of a weight by dynamic programming, and draws them back.

The pieces of the weight are taken in turn. A state is the value of every node that a later piece
still reads, and paths that reach the same state are added up. On a hidden Markov model this is
the forward algorithm, and drawing back is backward sampling.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from fractions import Fraction
from itertools import count
from typing import NamedTuple

from hplp_solver.budget import Budget
from hplp_solver.errors import UnsupportedError
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import And, Cases, Const, Node, Number, Or, Select, Sum, Var, postorder
from hplp_solver.ir.parts import flattened, states_of
from hplp_solver.ir.ranges import enclose
from hplp_solver.normal_form.structure import components
from hplp_solver.sampling.finite.coordinates import Coordinates
from hplp_solver.sampling.finite.logs import LOG_SUM

MOST_VALUES = 2000  # Of one variable.
MOST_STATES = 2000
MOST_WORK = 600_000  # Nodes evaluated, in all,
SUM_WORK = 4  # with the terms of a sum counted as several, for their exact arithmetic.
MOST_OPTIONS = 20_000  # Each is a row of the tape.
LEAST_GROWTH, MOST_GROWTH = 3000, 10  # New nodes, and as many more for each that a group has.
MOST_HEIGHT = 16  # Of what one step evaluates. Taller parts are cut, so that paths can merge.

Values = dict[Node, Node]
_numbers = count()  # Orders each link after all that lead to it.


class PathLink:
    """One more log weight on a path, from a choice of `value`, a merge of `options`, or a piece."""

    __slots__ = ("back", "depth", "log", "number", "options", "parent", "value", "variable")

    def __init__(self, parent: PathLink | None, log: Node) -> None:
        self.parent, self.log, self.number = parent, log, next(_numbers)
        self.depth: int = parent.depth + 1 if parent else 0
        self.back: PathLink | None = parent and parent.last_decision()
        self.variable: Var | None = None
        self.value: Node = log
        self.options: list[tuple[PathLink, Node]] = []  # Each path, with its weight since `parent`.

    def last_decision(self) -> PathLink | None:
        return self if self.variable or self.options else self.back


class Summed(NamedTuple):
    terms: list[Node]  # Log weights in which only the `kept` discrete variables occur.
    kept: set[Var]
    ends: list[tuple[PathLink, set[Node]]]  # The last link of each independent group of variables.


class _TooLarge(Exception):  # noqa: N818 - a signal to keep the variables, not a mistake
    pass


class _Undecided(Exception):  # noqa: N818 - a signal to branch, not a mistake
    pass


class Summer:
    """A piece is a condition or a log weight."""

    def __init__(self, coordinates: Coordinates, budget: Budget) -> None:
        self.coordinates, self.graph, self.budget = coordinates, coordinates.graph, budget
        self._zero = self.graph.const(0)
        self._work = self._options = 0
        self._splits: dict[Node, tuple[float, list[tuple[Number, Node]]]] = {}
        self._masses: dict[tuple[object, ...], Node] = {}
        self._open: dict[Node, int] = {}  # For the nodes above a summed variable: a bit for each.

    def __call__(
        self, pieces: Sequence[Node], summed: Collection[Var], prior: Callable[[Var], Node] | None
    ) -> Summed:
        """With `prior`, the variables of a group that is too large stay, and it weighs them."""
        found = Summed([], set(), [])
        pieces = list(map(self.coordinates.detached, pieces))
        self._mark(pieces, summed)
        found.terms.extend(self._weight(piece) for piece in pieces if piece not in self._open)
        groups = components([p for p in pieces if p in self._open], self._open.__getitem__)
        for group in groups:
            own = {node for node in self._cone(group) if node in summed}
            try:
                end = self._group(group)
            except _TooLarge:
                if prior is None:
                    raise UnsupportedError("too many choices decide its priors") from None
                self._retry(group, own, prior, found)  # type: ignore[arg-type]
                continue
            found.terms.append(self._since(end, None) if end else self.graph.null)
            found.ends.extend([(end, own)] if end else [])
        return found

    def _retry(
        self, group: list[Node], own: set[Var], prior: Callable[[Var], Node], into: Summed
    ) -> None:
        """Keeps the variables that several pieces share, and after that all of them."""
        once = twice = 0
        for piece in group:
            once, twice = once | self._open[piece], twice | (once & self._open[piece])
        kept = {var for var in own if self._bits[var] & twice} or own
        pieces = [*group, *map(prior, sorted(kept, key=lambda var: var.id))]
        inner = Summer(self.coordinates, self.budget)
        inner._work, inner._options = MOST_WORK // 2 + self._work // 2, self._options
        found = inner(pieces, own - kept, prior)
        into.terms.extend(found.terms)
        into.kept.update(kept, found.kept)
        into.ends.extend(found.ends)

    def _mark(self, pieces: Sequence[Node], summed: Collection[Var]) -> None:
        masks = self._open
        self._bits = {var: 1 << place for place, var in enumerate(summed)}
        for node in (
            postorder(pieces, lambda n: type(n) is not Var or n in summed) if summed else ()
        ):
            mask = self._bits.get(node, 0)  # type: ignore[call-overload]
            for arg in node.args if mask or type(node) is not Var else ():
                mask |= masks.get(arg, 0)
            if mask:
                masks[node] = mask

    def _cone(self, roots: Sequence[Node]) -> list[Node]:
        return [node for node in postorder(roots, self._open.__contains__) if node in self._open]

    def _weight(self, piece: Node) -> Node:
        graph = self.graph
        return graph.cases([(piece, self._zero)], graph.null) if piece.boolean else piece

    def _steps(self, group: list[Node]) -> Iterator[tuple[Node | None, list[Node]]]:
        """Each piece, or None for a cut, with the nodes whose values make the state after it."""
        cone = self._cone(group)
        uses = Counter(arg for node in cone for arg in node.args if arg in self._open)
        uses.update(group)
        newest: dict[Node, int] = {}
        for node in cone:  # Pieces that share a node should be neighbours.
            below = (newest.get(arg, 0) for arg in node.args)
            newest[node] = node.id if uses[node] > 1 else max(below, default=0)
        born: set[Node] = set()
        live: dict[Node, None] = {}

        def take(root: Node) -> None:
            fresh = postorder([root], lambda n: n in self._open and n not in born)
            fresh = [node for node in fresh if node in self._open and node not in born]
            born.update(fresh)
            live.update(dict.fromkeys(fresh))
            uses.subtract(arg for node in fresh for arg in node.args)

        def state() -> list[Node]:
            for node in [node for node in live if uses[node] <= 0]:
                del live[node]
            return list(live)

        for piece in sorted(group, key=newest.__getitem__):
            heights: dict[Node, int] = {}
            for node in postorder([piece], lambda n: n in self._open and n not in born):
                if node in self._open and node not in born:
                    below = (heights.get(arg, 0) for arg in node.args if arg not in born)
                    heights[node] = 1 + max(below, default=0)
                    if heights[node] >= MOST_HEIGHT and node is not piece:
                        take(node)
                        yield None, state()
            take(piece)
            uses[piece] -= 1
            yield piece, state()

    def _group(self, group: list[Node]) -> PathLink | None:
        """None if no path has any weight."""
        states = {(): PathLink(None, self._zero)}
        before: list[Node] = []
        most_nodes = len(self.graph) + LEAST_GROWTH + MOST_GROWTH * len(self._cone(group))
        for piece, after in self._steps(group):
            self.budget.check(len(states))
            if len(self.graph) > most_nodes:
                raise _TooLarge
            reached: defaultdict[tuple[Node, ...], list[PathLink]] = defaultdict(list)
            for key, link in states.items():
                paths: list[tuple[PathLink, Values]] = [(link, dict(zip(before, key, strict=True)))]
                while paths:
                    self._extend(paths, piece, after, reached)
                    if len(reached) > MOST_STATES or self._work > MOST_WORK:
                        raise _TooLarge
            states, before = {key: self._merged(links) for key, links in reached.items()}, after  # type: ignore[misc]
        return states.get(())

    def _extend(
        self,
        paths: list[tuple[PathLink, Values]],
        piece: Node | None,
        after: list[Node],
        reached: dict[tuple[Node, ...], list[PathLink]],
    ) -> None:
        """Takes one path to the end of the step, or to its next choice."""
        link, values = paths.pop()
        self._work += 1 + len(values) // 8
        try:
            log = self._weight(self._value(piece, values)) if piece else self._zero
            if log is not self.graph.null:
                key = tuple([self._value(node, values) for node in after])
                reached[key].append(link if log is self._zero else PathLink(link, log))
        except _Undecided as choice:
            var, parameters = choice.args
            for value, log in self._alternatives(var, parameters):
                child = PathLink(link, log)
                child.variable, child.value = var, value
                paths.append((child, {**values, var: value}))

    def _alternatives(self, var: Var, parameters: tuple[Node, ...]) -> Iterator[tuple[Node, Node]]:
        graph, signs = self.graph, self.coordinates.signs
        defined = graph.conjoin(map(signs.defined, parameters))
        if defined is not graph.true:
            yield graph.false if var.boolean else graph.null, self._weight(graph.negate(defined))
        states = states_of(var, MOST_VALUES) if defined is not graph.false else None
        for value in map(graph.const, states or ()):
            if (key := (var.family, value, parameters)) not in self._masses:
                mass = self.coordinates.log_mass(var.family, value, parameters)
                self._masses[key] = graph.cases([(defined, mass)], graph.null)
            if self._masses[key] is not graph.null:
                yield value, self._masses[key]

    def _value(self, node: Node, values: Values) -> Node:
        """Without summed variables. It looks only at the branches that the choices so far take."""
        if (found := values.get(node)) is not None:
            return found
        if node not in self._open:
            return node
        graph, value, kind = self.graph, self._value, type(node)
        self._work += 1
        if kind is And or kind is Or:
            decisive, parts = graph.false if kind is And else graph.true, []
            for arg in node.args:
                parts.append(part := value(arg, values))
                if part is decisive:
                    break
            found = graph.conjoin(parts) if kind is And else graph.disjoin(parts)
        elif type(node) is Cases:
            branches, otherwise = [], node.args[-1]
            for condition, branch in node.branches():
                if (holds := value(condition, values)) is graph.true:
                    otherwise = branch
                    break
                if holds is not graph.false:
                    branches.append((holds, value(branch, values)))
            found = graph.cases(branches, value(otherwise, values))
        elif type(node) is Select and type(key := value(node.args[0], values)) is Const:
            found = value(node.args[1 + node.keys.index(key) if key in node.keys else -1], values)
        else:
            args = tuple([value(arg, values) for arg in node.args])
            if kind is Var:
                raise _Undecided(node, tuple(map(self.coordinates.detached, args)))
            self._work += len(args) * (SUM_WORK if kind is Sum else 1) // 2
            found = graph.rebuild(node, args)
        values[node] = found
        return found

    def _merged(self, links: list[PathLink]) -> PathLink:
        if len(links) == 1:
            return links[0]
        self._options += len(links)
        if self._options > MOST_OPTIONS:
            raise _TooLarge
        common = links[0]
        for link in links[1:]:
            while link is not common:
                if link.depth < common.depth:
                    link, common = common, link
                link = link.parent  # type: ignore[assignment]
        logs = [self._since(link, common) for link in links]
        merge = PathLink(common, self._folded(self.graph.apply(LOG_SUM, *logs)))
        merge.options = list(zip(links, logs, strict=True))
        return merge

    def _folded(self, total: Node) -> Node:
        numbers = [number_of(arg) for arg in total.args]
        if None in numbers or not numbers:
            return total
        return self.graph.const(Fraction(LOG_SUM.array(*map(float, numbers))))  # type: ignore[arg-type]

    def _since(self, link: PathLink | None, start: PathLink | None) -> Node:
        """The log weight of a path after `start`, with its constants added up in floats."""
        counts: Counter[Node] = Counter()
        while link and link is not start:
            counts[link.log] += 1
            link = link.parent
        offset, terms = 0.0, []
        for log, times in counts.items():
            own, parts = self._splits.get(log) or self._split(log)
            offset += times * own
            terms += parts if times == 1 else [(times * weight, node) for weight, node in parts]
        return self.graph.linear(terms, Fraction(offset))

    def _split(self, log: Node) -> tuple[float, list[tuple[Number, Node]]]:
        terms, exact = flattened(log)
        offset, moving, signs = float(exact), [], self.coordinates.signs
        for weight, node in terms:
            fixed = (
                not signs.mask(node) and signs.defined(node) is self.graph.true and enclose(node)
            )
            if fixed and fixed.hi - fixed.lo < 1e-9:
                offset += float(weight) * float(fixed.lo + fixed.hi) / 2
            else:
                moving.append((weight, node))
        self._splits[log] = offset, moving
        return offset, moving
