"""What is known of a node in normal form: what it depends on, its range, and its ties."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator
from fractions import Fraction
from functools import reduce
from operator import or_

from hplp_solver.distributions import GAUSSIAN
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Apply, Cases, Const, Node, Number, Slot, Sum, Var, postorder
from hplp_solver.ir.ranges import enclose
from hplp_solver.normal_form.masks import (
    SHORT,
    SHORT_BITS,
    Bits,
    Packed,
    disjoint_union,
    pack,
    places,
    unpack,
)
from hplp_solver.numerics.interval import Interval

CONTEXT = 1  # The bit of a mask that says "reads a slot"; each variable has one of the others.


def is_normal(node: Node) -> bool:
    """Normal variables have mean 0 and a rational variance, their second argument."""
    return type(node) is Var and node.family is GAUSSIAN


def variance_of(normal: Node) -> Number:
    return number_of(normal.args[1]) or 0


def _gcd(numbers: list[Number]) -> Number:
    bottom = math.lcm(*(number.denominator for number in numbers))
    return Fraction(math.gcd(*(int(number * bottom) for number in numbers)), bottom)


class Facts:
    """A mask is a set of variables, one a bit."""

    def __init__(self) -> None:
        self.variables: list[Var] = []  # Bit i + 1 of a mask stands for variables[i].
        self.bits = Bits()
        self.continuous = self.counts = self.choices = self.normals = 0  # Masks by kind.
        self.dependent = 0  # The variables whose parameters have free variables.
        self.ranges: dict[Node, Interval] = {}
        self.kinked: set[Node] = set()  # Extremes and absolute values, and sums that have one.
        self.effort = 0  # Counts look-ups, which every pass over a formula makes in proportion.
        self._masks: dict[Node, Packed] = {}
        self._unbounded: set[Node] = set()
        self._switching: set[Node] = set()  # Has a Cases in it.
        self._smooth: dict[Node, bool] = {}
        self._grains: dict[Node, Number | None] = {}

    def packed(self, root: Node) -> Packed:
        """Its mask, in a form whose cost does not grow with the model. It is false if empty."""
        masks = self._masks
        self.effort += 1
        if (known := masks.get(root)) is not None:
            return known
        shallow = all(map(masks.__contains__, root.args))
        for node in [root] if shallow else postorder([root], lambda n: n not in masks):
            if node not in masks:
                self._admit(node)
        return masks[root]

    def mask(self, root: Node) -> int:
        if type(known := self._masks.get(root)) is int:
            self.effort += 1
            return known
        return unpack(self.packed(root))

    def _admit(self, node: Node) -> None:
        kind = type(node)
        parts: list[Packed] = [CONTEXT] if kind is Slot else [self._masks[x] for x in node.args]
        if type(node) is Var:
            self.variables.append(node)
            place = self.bits.places[node] = len(self.variables)
            bit = 1 << place
            if any(type(part) is not int or part > CONTEXT for part in parts):
                self.dependent |= bit
            if node.family.kind == "continuous":
                self.continuous |= bit
                self.normals |= bit if is_normal(node) else 0
            elif node.family.kind == "count":
                self.counts |= bit
            else:
                self.choices |= bit
            parts.append(bit if bit < SHORT else (place + 1, place))
        self._masks[node] = self._disjoint_union(parts) or pack(reduce(or_, map(unpack, parts), 0))
        if (type(node) is Apply and node.operator.extreme) or (
            kind is Sum and not self.kinked.isdisjoint(node.args)
        ):
            self.kinked.add(node)
        if (
            kind is Slot
            or is_normal(node)
            or (kind is Sum and not self._unbounded.isdisjoint(node.args))
        ):
            self._unbounded.add(node)
        if kind is Cases or (not node.boolean and not self._switching.isdisjoint(node.args)):
            self._switching.add(node)

    def free(self, node: Node) -> int:
        return mask ^ CONTEXT if (mask := self.mask(node)) & CONTEXT else mask

    def is_random(self, node: Node) -> bool:
        """Whether it has a free variable, without the cost of unpacking them."""
        known = self._masks.get(node)
        self.effort += 1
        return (self.packed(node) if known is None else known) not in (0, CONTEXT)

    def shared(self, nodes: Collection[Node]) -> int:
        """The free variables that more than one of the nodes has."""
        seen = shared = 0
        if not self._disjoint_union(map(self.packed, nodes)):
            for mask in map(self.free, nodes):
                shared |= seen & mask
                seen |= mask
        return shared

    def _disjoint_union(self, masks: Iterable[Packed]) -> Packed | None:
        return disjoint_union(masks) if len(self.variables) >= SHORT_BITS else None

    def variables_in(self, mask: int) -> Iterator[Var]:
        return (self.variables[place - 1] for place in places(mask) if place)

    def switches(self, node: Node) -> bool:
        self.packed(node)
        return node in self._switching

    def range(self, node: Node) -> tuple[float, float]:
        self.packed(node)
        if node in self._unbounded:
            return -math.inf, math.inf
        extent = enclose(node, self.ranges)
        return float(extent.lo), float(extent.hi)

    def is_positive(self, node: Node) -> bool:
        """With probability 1."""
        return (lo := self.range(node)[0]) > 0 or (lo == 0 and self.smooth(node))

    def smooth(self, root: Node) -> bool:
        """Whether, in every context, the node provably takes no value with positive probability."""
        known = self._smooth
        if root not in known:
            shallow = all(map(known.__contains__, root.args))
            for node in (
                [root] if shallow else postorder([root], lambda n: n not in known and not n.boolean)
            ):
                if node not in known:
                    known[node] = not node.boolean and self._smooth_given_arguments(node)
        return known[root]

    def _smooth_given_arguments(self, node: Node) -> bool:
        smooth = [self._smooth[arg] for arg in node.args]
        if type(node) is Var:
            return node.family.kind == "continuous"
        if type(node) is Cases:
            return all(smooth[1::2]) and smooth[-1]
        if type(node) is Apply and node.operator is op.POW:
            return smooth[0] and type(node.args[1]) is Const
        if type(node) is Apply and node.operator.keeps_density:
            return all(smooth)
        if type(node) is Sum or (type(node) is Apply and node.operator is op.MUL):
            shared = self.shared(node.args)
            if not any(
                ok and not (shared and self.free(arg) & shared)
                for arg, ok in zip(node.args, smooth, strict=True)
            ):
                return False
            ranges = (self.range(arg) for arg, ok in zip(node.args, smooth, strict=True) if not ok)
            return type(node) is Sum or all(lo > 0 or hi < 0 for lo, hi in ranges)
        return False

    def grain(self, root: Node) -> Number | None:
        """A number of which every value of the node is a whole multiple, if one is evident."""
        known = self._grains
        for node in postorder([root], lambda n: n not in known and not n.boolean):
            if node not in known:
                known[node] = None if node.boolean else self._grain_given_arguments(node)
        return known[root]

    def _grain_given_arguments(self, node: Node) -> Number | None:
        operator = node.operator if type(node) is Apply else None
        if (value := number_of(node)) is not None:
            return _gcd([value])
        if (type(node) is Var and node.family.kind == "count") or (operator and operator.integer):
            return 1
        numbers = [arg for arg in node.args if not arg.boolean]
        grains = [grain for arg in numbers if (grain := self._grains[arg]) is not None]
        if len(grains) < len(numbers):
            return None
        if type(node) is Sum:
            return _gcd([node.offset, *(w * g for w, g in zip(node.weights, grains, strict=True))])
        if type(node) is Cases or (operator and operator.extreme) or operator is op.MOD:
            return _gcd(grains)
        if operator is op.MUL:
            return grains[0] * grains[1]
        if operator is op.POW and number_of(node.args[1]) in (2, 3, 4):
            return grains[0] ** int(grains[1])
        return None
