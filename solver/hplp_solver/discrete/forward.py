"""The forward-backward algorithm, for a long and narrow model over finite choices.

A state holds the live values. Steps that are alike share one transition matrix, whose rows are
worked out as their states are reached, and a run of them is multiplied out by repeated squaring.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial, reduce
from itertools import pairwise

from hplp_solver.budget import Budget, Stopped
from hplp_solver.discrete.frontier import Instruction, NoChainError, listing
from hplp_solver.discrete.model import masses_of
from hplp_solver.errors import ModelError
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import And, Const, Node, Var
from hplp_solver.ir.problem import Bounds
from hplp_solver.numerics.mass import ALL, NONE, Mass

MOST_STATES = 2_000
# What it may spend on transitions, which is about what the general methods would need.
FIRST_WORK, WORK_PER_INSTRUCTION = 50_000, 200
WORK_PER_EVALUATION, WORK_PER_PRODUCT = 20, 2
NEIGHBOURHOOD = 1024  # Instructions, among which the narrowest places are the ends of steps.
WORTH_SQUARING = 16  # Uses of each distinct pair of steps.

State = tuple[Node | None, ...]  # Constants, and None for a variable that is not drawn yet.
Message = dict[State, Mass]
Transition = Callable[[State], Message]


def posteriors(
    graph: Graph, queries: Sequence[Node], evidence: Iterable[Node], budget: Budget
) -> list[Bounds] | None:
    """None if the model is of another kind, or its evidence is not shown to be possible."""
    conditions = [part for e in evidence for part in (e.args if type(e) is And else [e])]
    try:
        instructions, sequence, widths, asked = listing(graph, queries, conditions, budget)
        allowed = FIRST_WORK + WORK_PER_INSTRUCTION * len(sequence)
        distinct = dict(zip(sequence, widths, strict=True))
        # Each distinct instruction meets about two states for each live value.
        if 2 * WORK_PER_EVALUATION * sum(distinct.values()) > allowed:
            return None
        with budget.allowing(allowed):
            chain = _Chain(graph, instructions, budget)
            odds = chain.odds(sequence, widths, sorted(asked))
    except (NoChainError, ModelError, Stopped):
        budget.check()
        return None
    if not all(true.lo or false.lo for true, false in odds.values()):
        return None
    shares = {asked[place]: true.share(false) for place, (true, false) in odds.items()}
    return [Bounds(*shares[query].probability()) for query in queries]


class _Chain:
    def __init__(self, graph: Graph, instructions: list[Instruction], budget: Budget) -> None:
        self.graph, self.instructions, self.budget = graph, instructions, budget
        self.single = [cache(partial(self._execute, own, graph.true)) for own in instructions]
        self.step = cache(lambda numbers: self.product(*map(self.single.__getitem__, numbers)))
        self.product = cache(lambda *factors: cache(partial(self._through, factors)))
        self.laws: dict[tuple[bool, tuple[Node, ...]], list[tuple[Node, Mass]]] = {}

    def odds(
        self, sequence: list[int], widths: list[int], asked: list[int]
    ) -> dict[int, tuple[Mass, Mass]]:
        """For the query at each place, the mass of the evidence where it holds and where not."""
        path: list[tuple[int, list[Transition], Message]] = []
        message: Message = {(self.graph.true,): ALL}
        for before, place in pairwise([-1, *asked, len(sequence)]):
            stretch = slice(before + 1, place)
            moves = [(-1, [step]) for step in self._steps(sequence[stretch], widths[stretch])]
            if place < len(sequence):
                own = self.instructions[sequence[place]]
                fails = cache(partial(self._execute, own, self.graph.false))
                moves.append((place, [self.single[sequence[place]], fails]))
            for at, ways in moves:
                if path or at >= 0:
                    path.append((at, ways, message))
                message = self._forward(message, *ways)
        odds, later = {}, dict.fromkeys(message, ALL)
        for at, ways, message in reversed(path):
            parts = [{state: self._dot(way(state), later) for state in message} for way in ways]
            if at >= 0:
                odds[at] = self._dot(message, parts[0]), self._dot(message, parts[1])
            later = {state: reduce(Mass.plus, (part[state] for part in parts)) for state in message}
        return odds

    def _steps(self, sequence: list[int], widths: list[int]) -> Sequence[Transition]:
        cuts = [0]
        for start in range(0, len(widths), NEIGHBOURHOOD):
            least = min(near := widths[start : start + NEIGHBOURHOOD])
            cuts += [i for i, width in enumerate(near, start + 1) if width == least]
        ends = pairwise([*cuts, len(sequence)])
        steps = [self.step(tuple(sequence[start:end])) for start, end in ends if start < end]
        while pairs := list(zip(steps[::2], steps[1::2], strict=False)):
            if len(set(pairs)) * WORTH_SQUARING > len(pairs):
                break
            steps = [self.product(*pair) for pair in pairs] + steps[2 * len(pairs) :]
        return steps

    def _through(self, factors: Sequence[Transition], state: State) -> Message:
        return reduce(self._forward, factors[1:], factors[0](state))

    def _forward(self, message: Message, *ways: Transition) -> Message:
        after: Message = {}
        for way in ways:
            for state, mass in message.items():
                row = way(state)
                self.budget.work += WORK_PER_PRODUCT * len(row)
                for new, chance in row.items():
                    part = mass if chance is ALL else mass.times(chance)
                    after[new] = after[new].plus(part) if new in after else part
        self.budget.check()
        if len(after) > MOST_STATES:
            raise NoChainError
        return after

    def _dot(self, row: Message, later: Message) -> Mass:
        self.budget.check(WORK_PER_PRODUCT * len(row))
        return reduce(Mass.plus, (mass.times(later[state]) for state, mass in row.items()), NONE)

    def _execute(self, instruction: Instruction, observed: Node, state: State) -> Message:
        """Draws only the variables that the expression turns out to depend on."""
        expression, places, dropped, is_observed = instruction
        padded = [*state, *[None] * (max(places.values()) + 1 - len(state))]
        known = {source: value for source, at in places.items() if (value := padded[at])}
        row: Message = {}
        stack = [(expression, known, padded, ALL)]
        while stack:
            self.budget.check(WORK_PER_EVALUATION)
            node, known, values, mass = stack.pop()
            [node] = self.graph.substitute([node], known)
            if type(node) is not Const:
                variable = _first_variable(node)
                for value, chance in self._law(variable):
                    drawn = values[:]
                    drawn[places[variable]] = value
                    stack.append((node, {variable: value}, drawn, mass.times(chance)))
            elif node is observed or not is_observed:
                for place in dropped:
                    del values[place]
                new = tuple(values) if is_observed else (*values, node)
                row[new] = row[new].plus(mass) if new in row else mass
        return row

    def _law(self, variable: Node) -> list[tuple[Node, Mass]]:
        graph = self.graph
        if (law := (variable.boolean, variable.args)) not in self.laws:
            self.laws[law] = [
                (graph.const(bool(value) if variable.boolean else value), mass)
                for value, mass in enumerate(masses_of(variable))
                if mass.hi
            ]
        return self.laws[law]


def _first_variable(node: Node) -> Node:
    while type(node) is not Var:
        if not (open_args := [arg for arg in node.args if type(arg) is not Const]):
            raise NoChainError  # Such as an irrational number.
        node = open_args[0]
    return node
