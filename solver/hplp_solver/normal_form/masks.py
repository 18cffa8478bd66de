"""Sets of variables as the bits of an integer, and a compact way to keep them.

A mask takes a bit for every variable up to its last, so n masks could take n ** 2 / 16 bytes. Those
that are kept are therefore packed. Nearly all are a few runs of neighbouring variables.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from hplp_solver.ir.nodes import Node

SHORT_BITS = 2048  # Below this, a mask is as small as its runs would be, and quicker.
SHORT = 1 << SHORT_BITS
MOST_RUNS = 8

Packed = int | tuple[int, ...]  # A mask, or where its runs end and start, from the top down.


def _edges(mask: int) -> tuple[int, ...] | None:
    edges, places = mask ^ (mask << 1), list[int]()
    while edges and len(places) < 2 * MOST_RUNS:
        places.append(edges.bit_length() - 1)
        edges ^= 1 << places[-1]
    return None if edges else tuple(places)


def pack(mask: int) -> Packed:
    return mask if mask < SHORT else _edges(mask) or mask


def disjoint_union(masks: Iterable[Packed]) -> Packed | None:
    """From their runs alone. None if they share a bit, or are quicker to join as integers."""
    parts = [mask for mask in masks if mask]
    if all(type(mask) is int for mask in parts):
        return None
    runs: list[tuple[int, int]] = []
    for mask in parts:
        if (edges := _edges(mask) if isinstance(mask, int) else mask) is None:
            return None
        runs += zip(edges[::2], edges[1::2], strict=True)
    joined: list[int] = []
    for end, start in sorted(runs, reverse=True):
        if not joined or end < joined[-1]:
            joined += end, start
        elif end == joined[-1]:
            joined[-1] = start
        else:
            return None
    return tuple(joined) if len(joined) <= 2 * MOST_RUNS else None


def unpack(packed: Packed) -> int:
    if isinstance(packed, int):
        return packed
    mask = 0
    for end, start in zip(packed[-2::-2], packed[::-2], strict=True):
        run = ((1 << (end - start)) - 1) << start
        mask = run | mask if mask else run
    return mask


def places(mask: int) -> Iterator[int]:
    """Of its bits, from the lowest up."""
    if mask.bit_count() > MOST_RUNS:
        yield from (digit.start() for digit in re.finditer("1", bin(mask)[:1:-1]))
        return
    found = []
    while mask:
        found.append(mask.bit_length() - 1)
        mask ^= 1 << found[-1]
    yield from reversed(found)


class Bits:
    """The mask of each single variable."""

    def __init__(self) -> None:
        self.places: dict[Node, int] = {}

    def __contains__(self, node: Node) -> bool:
        return node in self.places

    def __getitem__(self, variable: Node) -> int:
        return 1 << self.places[variable]

    def get(self, node: Node, default: int = 0) -> int:
        return 1 << self.places[node] if node in self.places else default
