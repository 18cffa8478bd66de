"""A batch of particles: possible worlds, each filled in only as far as someone has asked."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.errors import LimitError, ModelError
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import And, Apply, Const, Equal, Less, Node, Or, Var
from hplp_solver.ir.ranges import enclose
from hplp_solver.sampling import rules
from hplp_solver.sampling.arithmetic import is_clipped
from hplp_solver.sampling.columns import (
    SMALL_BATCH,
    Column,
    Oversized,
    Rows,
    SymbolCodes,
    spread,
    take,
)
from hplp_solver.sampling.cutoff import Cutoff
from hplp_solver.sampling.laws import ParticleLaw
from hplp_solver.sampling.memo import Memo, narrow, where
from hplp_solver.sampling.rare import Boosted, Rarity, Tails, has_tails, rare_values
from hplp_solver.sampling.scheduler import NodeScheduler, Steps
from hplp_solver.sampling.traits import TINY_SHAPES, Traits, has_density

# How far evaluation may go beyond what each particle needs, where nothing is ground on demand.
# "adaptive": wherever that is faster. "steady": only through And and Or, so that the variables of
# a particle do not depend on the other particles. "strict": not at all.
Eagerness = Literal["adaptive", "steady", "strict"]

WATCHED = (Less, Equal, And, Or, Apply)
CALL_COST = 1500  # Evaluating a node at all costs as much as doing so for this many more particles.
NEAR = 3.0  # The log of how far below its usual height a density may be and still be hit.
NARROW = 4.0  # The log of how much more the draws spread than a narrow density does.
LEAST_TRIES = 2  # Particles that must have reached a condition for it to be a suspect.
TALL = 16
MOST = 0.8, 0.3  # If this share of the particles needs a value, or a condition, all get it.
NODE_WORK = 50  # What evaluating a node for a small batch is charged.
SPARE_BYTES = 2000  # The most that a particle spends on lasting values that it has not asked for.


class Conflict(Exception):  # noqa: N818 - a signal to plan differently, not a mistake
    """A run cannot go on as planned. The kinds:

    "drawn": evidence fixes `node`, which has been drawn already. "freed": `node` is needed again.
    "hidden": an alternative that is ground on demand observes a density.
    "eager": evaluating more than was needed has led to an error.
    """

    def __init__(self, kind: str, node: Node | None = None) -> None:
        super().__init__(kind)
        self.kind, self.node = kind, node
        self.step = self.part = self.drawn_at = 0  # Where in the plan, once that is known.


class RareValues(NamedTuple):
    number: int
    least: float  # The probability of the rarest.
    step: int


class ChunkContext:
    """What the worlds of one chunk share."""

    def __init__(
        self, graph: Graph, rng: np.random.Generator, budget: Budget, trial: bool, rarity: Rarity
    ) -> None:
        self.graph, self.rng, self.budget, self.trial = graph, rng, budget, trial
        self.rarity = rarity
        self.underflowed = False  # Whether a draw has been rounded to an end of its support.
        # How often a condition failed and held, or a narrow density was missed and hit.
        self.sightings: dict[Node, tuple[int, int]] = {}
        self.suspects: Collection[Node] = ()  # After the trial, only these are watched.
        self.draws: Counter[Var] = Counter()  # In a trial.
        self.patience, self.whole = math.inf, False  # See `cutoff`.
        self.tails: Tails | None = None
        self.pretended: Mapping[Node, int] = {}  # Numbered places that go the other way by chance.
        self.chance = 0.0
        self.rare: dict[Var, RareValues] = {}  # Those that a trial has come across.
        self.traits = Traits.of(graph)
        self.symbols = SymbolCodes()
        self.constants: dict[Node, Column] = {}
        self.expansions: dict[Node, dict[Node, None]] = {}  # The branches that particles reached.
        self.warnings: set[str] = set()
        self.peak = 0.0  # The most bytes that a particle has taken up in a trial.

    @cached_property
    def side_rng(self) -> np.random.Generator:
        """For probes, which leave the particles' own draws as they are."""
        return np.random.default_rng(0)

    def sight(self, node: Node, holds: Column) -> None:
        (no, yes), count = self.sightings.get(node, (0, 0)), int(np.count_nonzero(holds))
        self.sightings[node] = no + len(holds) - count, yes + count

    def one_sided(self) -> list[Node]:
        """Conditions that always went one way, numbers that were always 0, and missed densities."""
        return [
            place
            for place, (no, yes) in self.sightings.items()
            if no + yes >= LEAST_TRIES and not (yes and (no or not place.boolean))
            if not self.traits[place].dense[True]
        ]


class World:
    def __init__(self, context: ChunkContext, size: int, eagerness: Eagerness) -> None:
        self.context, self.size, self.eagerness = context, size, eagerness
        self.graph, self.traits, self.symbols = context.graph, context.traits, context.symbols
        self.expansions = context.expansions
        self.memo = Memo(size)
        self.log_weights: Column = np.zeros(1)
        self.densities: Column = np.zeros(1, np.int32)  # Among the factors of each weight.
        self.favour: Column | None = None  # The log of how much a rare value was over-proposed.
        self.deaths = 0  # Changes whenever a weight becomes 0.
        self.shortcuts: Mapping[Node, Callable[[], Node]] = {}  # In place of `Pending.expand`.
        self.pretending: Column = np.zeros(1, bool)  # See `unseen`.
        self._tickets: Column | None = None
        self.cutoff: Cutoff | None = None
        # While evidence is weighed: the particles that sit it out, with their weights so far.
        self.benched: list[tuple[Rows, Column, Column]] | None = None
        self.step = 0
        self.drawn_at: dict[Node, int] = {}
        self.pins: dict[Node, list[Column]] = {}  # The constants that evidence has fixed nodes at.
        self.compared: set[Node] | None = None  # If a set, it collects the sides of equalities.
        self.users: Counter[Node] = Counter()  # For nodes that may be freed: who still needs them.
        self.uses: Callable[[Node], Iterable[Node]] = lambda node: ()
        self.scratch: list[Node] = []  # Values that nobody holds, which can be computed again.
        self.busy: Counter[Node] = Counter()  # Nodes under evaluation.
        self.forgetful = False  # Whether to free even what could not be computed again.
        self.freed: set[Node] = set()
        self._retired: set[Node] = set()
        self._spent: dict[Node, tuple[int, int]] = {}
        self._spare = SPARE_BYTES * size
        self._stores = 0

    # Evaluation

    def value(self, node: Node, rows: Rows) -> Column:
        known = self.recall(node, rows)
        return self.run(lambda: _ask(node, rows)) if known is None else known

    def run(self, steps: Callable[[], Steps]) -> Any:
        try:
            return NodeScheduler(self).run(steps())
        except ModelError:
            if self.eagerness == "strict":
                raise
            if self.eagerness == "steady":
                raise Conflict("eager") from None
        # The fault may lie where no particle needs to go. Keeping the draws avoids a bias.
        self.eagerness = "strict"
        return NodeScheduler(self).run(steps())

    def recall(self, node: Node, rows: Rows) -> Column | None:
        if (full := self.memo.full.get(node)) is not None:
            return take(full, rows)
        if type(node) is Const:
            constants = self.context.constants
            if node not in constants:
                constants[node] = self.symbols.column(node.value)
            return constants[node]
        return self.memo.given.get(node)

    def enter(
        self, node: Node, rows: Callable[[], Rows], ground: Callable[[], Node], expected: float = 0
    ) -> Node:
        """Grounds the branch of `node` that these particles take, or cuts them off."""
        self.context.budget.check()
        branch = self.cutoff.enter(node, rows, ground, expected) if self.cutoff else ground()
        if branch is None:
            if self.context.whole:
                raise LimitError("a sample stays in a loop too long")
            self.bench(rows())
            return self.graph.false if node.boolean else self.graph.null
        self.expansions.setdefault(node, {})[branch] = None
        return branch

    def bench(self, rows: Rows) -> None:
        if self.benched is not None and len(rows := self.living(rows)):
            totals = (take(x, rows).copy() for x in (self.log_weights, self.densities))
            self.benched.append((rows, *totals))  # type: ignore[arg-type]
            self.kill(rows)

    def may_widen(self, node: Node) -> bool:
        return self.eagerness == "adaptive" and not self.traits[node].lazy

    def wanted(self, node: Node, rows: Rows) -> Rows:
        """The rows to evaluate: those missing, or all once piecemeal work has cost as much."""
        self.context.budget.check(NODE_WORK)
        if node in self.freed:
            raise Conflict("freed", node)
        missing = self.memo.missing(node, rows)
        if len(missing) and len(rows) < self.size and self.may_widen(node) and self._spare > 0:
            visits, spent = self._spent.get(node, (0, 0))
            spent += CALL_COST * (rules.CHEAP_NODES if node.boolean else 1) + len(rows) * (
                3 if visits else 1
            )
            self._spent[node] = visits + 1, spent
            # Widening a tall node widens all that is under it, so it must be asked for again.
            worthwhile = spent >= self.size and (visits or self.traits[node].height <= TALL)
            if worthwhile or len(rows) > MOST[node.boolean] * self.size:
                self._spare -= 0 if node in self.users else 8 * (self.size - len(rows))
                rows = self.memo.everyone
                missing = self.memo.missing(node, rows)
        if len(rows) == self.size > len(missing) > MOST[True] * self.size:
            redone = type(node) is not Var and node not in self.pins and self.may_widen(node)
            if redone:  # Costs less than singling out the others, all the way down.
                self.memo.drop(node)
                return rows
        return missing

    def stop_widening(self) -> None:
        """From now on, draws nothing for particles that have not asked, where it may be forced."""
        self._spare = 0

    def compute(self, node: Node, rows: Rows) -> Steps:
        steps = rules.RULES[type(node)](self, node, rows)
        context = self.context
        watched = type(node) in WATCHED and (context.trial or node in context.suspects)
        return self._watched(node, rows, steps) if watched else steps

    def _watched(self, node: Node, rows: Rows, steps: Steps) -> Steps:
        """A number counts as true where it is not 0."""
        values = yield from steps
        if values.ndim == 1 and values.dtype.kind in "bif":
            self.context.sight(node, spread(values, len(rows)))
        if node not in self.context.pretended:
            return values
        if node.boolean:
            return values ^ self._pretend(node, rows)
        most = float(enclose(node).hi)
        return np.where(self._pretend(node, rows), most if most < math.inf else 1, values)

    def _pretend(self, place: Node, rows: Rows) -> Column:
        """Where it goes the other way. Half the particles have the ticket of one place."""
        context, count = self.context, 2 * len(self.context.pretended)
        if self._tickets is None:
            self._tickets = context.side_rng.integers(count, size=self.size)
        picked = take(self._tickets, rows) == context.pretended[place]
        self.pretending = spread(self.pretending, self.size)
        if len(new := where(rows, picked & ~self.pretending[rows])):
            self._proposed(new, -np.log([count * context.chance]))
            self.pretending[new] = True
        return picked

    def log_density(self, law: ParticleLaw, value: Column, rows: Rows) -> Column:
        """Of an observed value. A trial notes where it lies amid the draws, yet none comes near."""
        logs, var, context = law.log_density(value), law.var, self.context
        if self.cutoff and self.cutoff.refused and has_density(var):
            peak = np.max(law.log_density(law.draw(context.side_rng))) / law.dimension(value)
            self.cutoff.peak = max(self.cutoff.peak, float(peak))
            self.cutoff.peaked.add(var)
        watched = context.trial or var in context.suspects
        if not (watched and len(logs) > 1 and law.regular and has_tails(var)):
            return logs
        usual = law.log_density(draws := law.draw(context.side_rng))
        if var in context.pretended:
            return np.where(self._pretend(var, rows), usual, logs)
        is_narrow = (
            usual.max() + np.log(np.ptp(np.sort(draws)[[law.size // 4, 3 * law.size // 4]]))
            > NARROW
        )
        if is_narrow and value.dtype.kind in "if" and draws.min() < value[0] < draws.max():
            context.sight(var, logs > usual.max() - NEAR)
        return logs

    def sample(self, var: Var, law: ParticleLaw, rows: Rows) -> Column:
        """Draws from the law, or from a proposal that favours its rare values."""
        context, rarity = self.context, self.context.rarity
        if context.trial:
            context.draws[var] += len(rows)
        if context.tails and type(self) is World and context.tails.applies(law):
            values, logs = context.tails.moved(law, self.draw(var, law, rows), context.rng)
            self._proposed(rows, -logs)
            return values
        boosting = var in rarity.variables
        if not (boosting or context.trial) or not (found := rare_values(law, rarity.limit)):
            return self.draw(var, law, rows)
        if context.trial and var not in context.rare:
            least = min(float(np.min(x.probability, where=x.rare, initial=1)) for x in found)
            context.rare[var] = RareValues(len(found), least, self.step)
        if not boosting or len(found) * rarity.share >= 1:
            return self.draw(var, law, rows)
        values = self.draw(var, proposal := Boosted(law, found, rarity.share), rows)
        places = proposal.changed()
        self._proposed(narrow(rows, places), proposal.log_ratio(values, places))
        return values

    def _proposed(self, rows: Rows, ratios: Column) -> None:
        self.weigh(rows, -ratios)
        if self.favour is not None:
            self.favour = spread(self.favour, self.size)
            self.favour[rows] = np.maximum(self.favour[rows], ratios)

    def reject(self, rows: Rows) -> bool:
        """Whether invalid parameters in these rows are the sampler's doing, and no mistake."""
        if pretended := bool(take(self.pretending, rows).all()):
            self.kill(rows)
        return pretended or bool(self.cutoff and self.cutoff.cut[rows].all())

    def draw(self, var: Var, law: ParticleLaw, rows: Rows) -> Column:
        self.drawn_at.setdefault(var, self.step)
        values = law.draw(self.context.rng)
        if var.family in TINY_SHAPES and not self.context.underflowed:
            self.context.underflowed = bool(is_clipped(values).any())
        return values

    def worth_keeping(self, node: Node, rows: Rows) -> bool:
        """Not for some particles' values that have just gone to their only user."""
        return len(rows) == self.size or type(node) is Var or self.users.get(node) != 1

    def store(self, node: Node, rows: Rows, values: Column) -> None:
        self.memo.add(node, rows, values)
        self._stores += 1
        if self._stores > 16 + (len(self.memo.full) + len(self.memo.partial)) // 2:
            self.measure()
        if node not in self.users:
            self.scratch += [node] * (type(node) is not Var)
        elif self.memo.complete(node):
            self.retire(node)

    def measure(self) -> None:
        self._stores = 0
        if self.context.trial:
            self.context.peak = max(self.context.peak, self.memo.nbytes() / self.size)
        elif self.size > SMALL_BATCH:
            Oversized.check(self.size, self.memo.nbytes())

    # Weights

    def weigh(self, rows: Rows, log_weights: Column, densities: int = 0) -> None:
        self.log_weights = self._increased(self.log_weights, rows, log_weights)
        if densities:
            self.densities = self._increased(self.densities, rows, np.array([densities], np.int32))
        if log_weights.min() == -np.inf:
            self.deaths += 1

    def _increased(self, totals: Column, rows: Rows, amounts: Column) -> Column:
        if len(rows) == self.size:
            return totals + amounts
        if len(totals) < self.size:
            totals = totals.repeat(self.size)
        np.add.at(totals, rows, amounts[0] if len(amounts) == 1 else amounts)
        return totals

    def kill(self, rows: Rows) -> None:
        if len(rows):
            self.weigh(rows, np.array([-np.inf]))

    def living(self, rows: Rows) -> Rows:
        return where(rows, take(self.log_weights, rows) > -np.inf) if self.deaths else rows

    def select(self, parents: np.ndarray) -> None:
        """Makes particle i a copy of the living particle parents[i]."""
        self.measure()
        self.memo, self.size, self.deaths = self.memo.descendants(parents), len(parents), 0
        self.log_weights, self.densities, self.pretending = (
            column if len(column) == 1 else column.take(parents)
            for column in (self.log_weights, self.densities, self.pretending)
        )
        if self.favour is not None and len(self.favour) > 1:
            self.favour = self.favour.take(parents)
        self._tickets = None  # Copies of one particle go on to pretend different things.
        if self.cutoff:
            self.cutoff.select(parents)

    # Freeing

    def retire(self, node: Node) -> None:
        """Notes that a node will not look at its arguments again."""
        if node not in self._retired:
            self._retired.add(node)
            self.release(self.uses(node))

    def release(self, nodes: Iterable[Node]) -> None:
        users, stack = self.users, list(nodes)
        while stack:
            if (node := stack.pop()) in users:
                users[node] -= 1
                if not users[node]:
                    self.free(node)
                    if node not in self._retired:
                        self._retired.add(node)
                        stack += self.uses(node)

    def free(self, node: Node) -> None:
        if self.forgetful:
            self.freed.add(node)
        if (self.forgetful or not (type(node) is Var or node in self.pins)) and not self.busy[node]:
            self.memo.drop(node)


def _ask(node: Node, rows: Rows) -> Steps:
    return (yield node, rows)
