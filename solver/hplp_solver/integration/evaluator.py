"""Evaluates a plan on an array of cells, one whole-array step for each node."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.integration import batches, expressions, laws, placement, stacks, tallies
from hplp_solver.integration.lookup import Tabulated
from hplp_solver.integration.plan import (
    Batch,
    Call,
    Constant,
    Count,
    Integral,
    Meet,
    Mix,
    Plan,
    Product,
    Range,
    SlotLaw,
    Stacked,
    Test,
    Total,
    Weight,
    is_table,
)
from hplp_solver.ir.nodes import Apply, Less, Node, Slot
from hplp_solver.numerics import semiring, taylor
from hplp_solver.numerics.interval import TINY
from hplp_solver.numerics.mass import Mass
from hplp_solver.numerics.taylor import Array, Taylor
from hplp_solver.trampoline import Steps, run

CHUNK = 8192  # Cells at once: enough to hide NumPy's overhead, few enough to stay in cache.
LEAST_CHUNK = 64
NEARLY_SURE = 0.999  # Past it, a chance has fewer digits than its complement.
ENDLESS_MOVE = 1e30  # What an infinite axis counts for, in sharing out blame.
STEP_WORK, CELLS_PER_WORK = 40, 20  # What one step costs: a fixed part, and a part for its cells.
LIVE_FLOATS = 1 << 23
MOST_NESTED_GRIDS = 28  # NumPy broadcasts at most 32 axes, and no run would finish so many.
LOG_SPACE_POWER = 8  # From here on, p ** a * (1 - p) ** b is tighter as a sum of logarithms.

Item = Plan | Node


class Schedule(NamedTuple):
    steps: list[tuple[Item, tuple[Item, ...], list[Item]]]  # With its inputs, and what then dies.
    constants: dict[Item, Any]
    closed: list[Plan]
    peak: int  # The most values alive at once.


def _inputs(item: Item) -> tuple[Item, ...]:
    if isinstance(item, Node):
        return item.args
    if type(item) is Product and not item.closed:
        return tuple(part.log if type(part) is Weight else part for part in item.parts())
    return () if item.closed else item.parts() + item.expressions()


def _schedule(root: Item) -> Schedule:
    """Depth first, which keeps few values alive."""
    order: dict[Item, tuple[Item, ...]] = {}
    constants: dict[Item, Any] = {}
    closed: list[Plan] = []
    done: set[Item] = set()
    stack: list[tuple[Item, bool]] = [(root, False)]
    while stack:
        item, ready = stack.pop()
        if item in done:
            continue
        inputs = _inputs(item)
        if not ready:
            stack.append((item, True))
            stack.extend((part, False) for part in sorted(inputs, key=lambda part: part.id))
            continue
        done.add(item)
        if isinstance(item, Plan) and item.closed:
            closed.append(item)
        elif (
            isinstance(item, Node)
            and type(item) is not Slot
            and all(x in constants for x in inputs)
        ):
            args = [constants[x] for x in inputs]
            constants[item] = (
                expressions.value_of(item, args) if item.boolean else expressions.constant(item)
            )
        else:
            order[item] = inputs
    last_use = {part: item for item, inputs in order.items() for part in inputs if part in order}
    dying: dict[Item, list[Item]] = {item: [] for item in order}
    for part, item in last_use.items():
        dying[item].append(part)
    peak = np.cumsum([1, *(1 - len(dead) for dead in dying.values())]).max()
    return Schedule(
        [(item, order[item], dying[item]) for item in order], constants, closed, int(peak)
    )


class Evaluator:
    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.deep = False  # Whether to follow probabilities below the smallest double.
        self.direct = False  # Whether to forgo the FFT, whose absolute error swamps far tails.
        self.resolution = 384  # Cells in a lattice.
        self.tail = 1e-6  # The mass that a lattice may leave out.
        self.masses: dict[Plan, Mass] = {}  # Of closed plans.
        self.tables: dict[Plan, Tabulated] = {}
        self.measures: dict[Hashable, Any] = {}  # The latest that a convolution could share.
        self.blame: dict[int, Array] | None = None  # If asked for: how much each axis unsettles.
        self.spreads = placement.Spreads()
        self._schedules: dict[Item, Schedule] = {}
        self._rows: dict[Plan, batches.LeafRows] = {}
        self._constants: dict[Mass, Taylor] = {}

    def forget(self) -> None:
        """Drops what is quicker to work out again than to send to a worker."""
        self._schedules, self._constants, self.measures = {}, {}, {}

    def median(self, law: SlotLaw) -> float:
        return self.spreads.shape(law).median

    def schedule(self, root: Item) -> Schedule:
        if root not in self._schedules:
            self._schedules[root] = _schedule(root)
        return self._schedules[root]

    def chunk(self, plan: Plan, axes: int) -> int:
        """How many cells to evaluate at once."""
        arrays = self.schedule(plan).peak * (6 + min(axes, 4)) + 8 * axes
        return int(np.clip(LIVE_FLOATS // arrays, LEAST_CHUNK, CHUNK))

    def evaluate(self, root: Item, slots: Sequence[Taylor]) -> Taylor:
        schedule = self.schedule(root)
        values = dict(schedule.constants)
        cells = np.broadcast(slots[0].lo, slots[-1].lo).size if slots else 0
        work = STEP_WORK + cells // CELLS_PER_WORK
        for plan in schedule.closed:
            values[plan] = self._constant(
                plan.mass if type(plan) is Constant else self.masses[plan]
            )
        for item, inputs, dying in schedule.steps:
            self.budget.check(work)
            args = [values[part] for part in inputs]
            if type(item) is Slot:
                values[item] = slots[item.index]
            elif type(item) is Apply and isinstance(item.operator, stacks.KINDS):
                values[item] = stacks.value_of(self.evaluate, item.operator, args)
            elif isinstance(item, Node):
                values[item] = value = expressions.value_of(item, args)
                if self.blame is not None and type(item) is Less:
                    self._charge(args[0], value.possible & ~value.sure)
            else:
                values[item] = self._step(item, args, slots)
            for part in dying:
                del values[part]
        return values[root]

    def _constant(self, mass: Mass) -> Taylor:
        if mass not in self._constants:
            lo, hi, exponent = mass.floats()
            self._constants[mass] = Taylor.flat(lo, hi, np.int64(exponent) if exponent else None)
        return self._constants[mass]

    def _step(self, plan: Plan, args: list[Any], slots: Sequence[Taylor]) -> Taylor:
        match plan:
            case Test():
                return Taylor.flat(args[0].sure, args[0].possible)
            case Weight():
                return self._product([(plan, 1)], args)
            case Range():
                return self._range(plan, args)
            case Batch():
                if plan not in self._rows:
                    self._rows[plan] = batches.rows_of(plan)
                result = batches.evaluate(self, plan, self._rows[plan], args[0])
                self._charge(args[0], result.hi - result.lo)
                return result
            case Count():
                return tallies.evaluate(plan, args, self.deep, self.budget)
            case Product():
                return self._product(plan.factors, args)
            case Stacked():
                return semiring.stacked(args, np.shape(slots[0].lo))
            case Total():
                return reduce(semiring.plus, args)
            case Mix():
                return self._mix(*args)
            case Meet():
                return semiring.meet(*args)
            case Call():
                result = self.evaluate(plan.function, args)
                if self.blame is not None and is_table(plan.function):
                    for arg in args:
                        self._charge(arg, result.hi - result.lo)
                return result
        if is_table(plan):
            return self.tables[plan].at(*slots)
        assert type(plan) is Integral
        return run(self.over_grid(plan, slots))

    def _range(self, plan: Range, args: list[Taylor]) -> Taylor:
        if plan.low and plan.high:
            result = laws.between(self, plan.law, args[0], args[1], args[2:])
        else:
            result = laws.tail(self, plan.law, args[0], plan.high is None, args[1:])
        if self.blame is not None:
            for arg in args:
                self._charge(arg, result.hi - result.lo)
        return result

    def _product(self, factors: Sequence[tuple[Plan, int]], args: list[Taylor]) -> Taylor:
        """A weight comes as a logarithm. Many factors join it there, where slopes cancel."""
        logs: list[tuple[float, Taylor]] = []
        many: list[tuple[float, Taylor]] = []
        rest: list[Taylor] = []
        crowded = len(factors) > LOG_SPACE_POWER and any(type(p) is Weight for p, _ in factors)
        for (plan, power), x in zip(factors, args, strict=True):
            if type(plan) is Weight:
                self._charge(x, np.fmin(x.hi - x.lo, 1.0))
                logs.append((float(power), x))
            elif power >= LOG_SPACE_POWER or (crowded and x.slopes):
                many.append((float(power), x))
            else:
                rest += [x] * power
        if terms := logs + [(power, semiring.log(x)) for power, x in many]:
            alone = len(terms) == terms[0][0] == 1
            joint = semiring.exp(terms[0][1] if alone else taylor.linear(terms))
            joint.hi = np.where(reduce(np.minimum, (x.hi for _, x in many), 1.0) > 0, joint.hi, 0.0)
            rest.append(joint if self.deep or logs else semiring.plain(joint))
        return reduce(lambda a, b: semiring.times(a, b, self.deep), rest)

    @staticmethod
    def _mix(chance: Taylor, yes: Taylor, no: Taylor, rest: Taylor | None = None) -> Taylor:
        if rest is not None:
            likely = semiring.plain(chance).lo > NEARLY_SURE
            chance = taylor.choose(likely, rest, chance)
            yes, no = taylor.choose(likely, no, yes), taylor.choose(likely, yes, no)
        return semiring.mix(chance, yes, no)

    def _charge(self, cause: Taylor, amount: Array) -> None:
        """Shares `amount` among the axes that move `cause`. An infinite axis has slope 0."""
        if self.blame is not None and cause.slopes:
            infinite = ~np.isfinite(cause.radius)
            moves = {
                i: np.where(infinite & (s == 0), ENDLESS_MOVE, np.abs(s))
                for i, s in cause.slopes.items()
            }
            total = sum(moves.values()) + TINY
            for axis, move in moves.items():
                self.blame[axis] = self.blame.get(axis, 0.0) + amount * move / total

    def on_cells(self, plan: Integral, args: Sequence[Taylor], lo: Array, hi: Array) -> Taylor:
        """Each cell's part of an integral; lo[i] and hi[i] are its ends along variable i."""
        first = 1 + max((axis for arg in args for axis in arg.slopes), default=-1)
        slots = list(args)
        slots += [laws.coordinate(law, first + i, lo[i], hi[i]) for i, law in enumerate(plan.laws)]
        value, drifts, masses = self.evaluate(plan.body, slots), {}, []
        for i, law in enumerate(plan.laws):
            if law.fixed:
                measure = laws.measure(self, law, lo[i], hi[i])
                masses.append(measure.mass)
            else:
                parameters = [self.evaluate(parameter, slots) for parameter in law.parameters]
                x = slots[len(args) + i]
                measure = laws.conditional_measure(self, law, x, lo[i], hi[i], parameters)
                value = semiring.times(value, measure.mass, self.deep)
            drifts[first + i] = measure.drift
        value = taylor.averaged(value, drifts)
        value = reduce(lambda a, b: semiring.times(a, b, self.deep), masses, value).settled()
        return _capped(value, plan.log_size, masses) if np.isfinite(plan.log_size) else value

    def over_grid(self, plan: Integral, args: Sequence[Taylor]) -> Steps[Taylor]:
        """An inner integral, summed over one grid along a new first array axis."""
        args = args[: plan.arity]
        shape = np.broadcast_shapes(*(np.shape(arg.lo) for arg in args))
        if len(shape) >= MOST_NESTED_GRIDS:
            return Taylor.flat(np.zeros(shape), np.full(shape, 1.0 if plan.bounded else np.inf))
        lo, hi = self.spreads.grid(plan, self.resolution // placement.GRID_RATIO, self.tail)
        step = max(2 * CHUNK // int(np.prod(shape)), 1)
        total, blame, self.blame = semiring.ZERO, self.blame, None
        for start in range(0, lo.shape[1], step):
            block = (slice(None), slice(start, start + step), *(None for _ in shape))
            full = (lo[block].shape[1], *shape)
            parts = self.on_cells(plan, args, lo[block], hi[block])
            parts = parts.map(partial(np.broadcast_to, shape=full))
            total = semiring.plus(total, semiring.summed(parts))
            yield
        self.blame = blame
        if plan.bounded and total.exponent is None:
            total.hi = np.minimum(total.hi, 1.0)
        for arg in args:
            self._charge(arg, total.hi - total.lo)
        return total.narrowed().settled()


def _capped(part: Taylor, log_size: float, masses: Sequence[Taylor]) -> Taylor:
    """Cauchy and Schwarz: a cell holds at most the root mean square times the root of its mass."""
    logs = [(0.5, semiring.log(Taylor.flat(mass.hi, mass.hi, mass.exponent))) for mass in masses]
    log = taylor.linear([(1.0, Taylor.flat(log_size, log_size)), *logs]).hi
    cap = semiring.exp(Taylor.flat(log, log))
    return taylor.choose(semiring.log(part).hi <= log, part, Taylor.flat(0.0, cap.hi, cap.exponent))
