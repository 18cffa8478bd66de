"""BLOG's types, and how readily a value of one stands in for another."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Type:
    name: str
    parts: tuple[Type, ...] = ()  # What a set, array, map or tuple holds.
    declared: bool = False  # Whether a `type` statement made it.

    def __str__(self) -> str:
        known = [str(part) for part in self.parts if part != ANY]
        return f"{self.name}<{', '.join(known)}>" if known else self.name

    @property
    def element(self) -> Type:
        return self.parts[0] if self.parts else ANY


ANY = Type("null")  # The type of `null`, and of members that nothing pins down.
BOOLEAN = Type("Boolean")
INTEGER = Type("Integer")
REAL = Type("Real")
STRING = Type("String")
TIMESTEP = Type("Timestep")
MATRIX = Type("RealMatrix")
COUNTS = Type("Integer[]")  # A matrix whose entries are Integers.
SET = Type("Set", (ANY,))
ARRAY = Type("Array", (ANY,))  # Of anything but numbers.
MAP = Type("Map", (ANY, ANY))

BUILT_IN = {
    **{t.name: t for t in (BOOLEAN, INTEGER, REAL, STRING, TIMESTEP, MATRIX, SET, ARRAY, MAP)},
    "NaturalNum": INTEGER,
    "IntegerMatrix": COUNTS,
    "List": ARRAY,
}

# Overloads are chosen by least total cost. BLOG checks little, so its models rely on all of these.
_COSTS = {
    (INTEGER, REAL): 1,
    (COUNTS, MATRIX): 1,
    (INTEGER, TIMESTEP): 3,
    (TIMESTEP, INTEGER): 3,
    (TIMESTEP, REAL): 4,
    (MATRIX, COUNTS): 4,
    (BOOLEAN, INTEGER): 4,
    (BOOLEAN, REAL): 5,
    (INTEGER, BOOLEAN): 8,
    (REAL, INTEGER): 8,
    (REAL, MATRIX): 9,
    (INTEGER, MATRIX): 10,
    (MATRIX, REAL): 10,
    (Type("Array", (MATRIX,)), MATRIX): 10,
    (Type("Array", (COUNTS,)), MATRIX): 11,
}


def array_of(element: Type) -> Type:
    numeric = {INTEGER: COUNTS, REAL: MATRIX}
    return numeric.get(element) or Type("Array", (element,))


def set_of(element: Type) -> Type:
    return Type("Set", (element,))


def cost(found: Type, wanted: Type) -> int | None:
    """None where a value of type `found` cannot serve as `wanted`."""
    if found == wanted or ANY in (found, wanted):
        return 0
    if found.name == "Tuple" and wanted == ARRAY:  # A list of several types, declared as List.
        return 1
    if found.parts and found.name == wanted.name and len(found.parts) == len(wanted.parts):
        pairs = zip(found.parts, wanted.parts, strict=True)
        # Members are never converted, so only those that need no conversion pass.
        costs = [cost(*pair) for pair in pairs]
        return sum(c or 0 for c in costs) if all(c in (0, 1) for c in costs) else None
    return _COSTS.get((found, wanted))


def common(types: Iterable[Type]) -> Type | None:
    """The type among `types` that the others fit best."""
    kinds = [t for t in dict.fromkeys(types) if t != ANY] or [ANY]
    fits = {t: [cost(other, t) for other in kinds] for t in kinds}
    totals = {t: sum(c or 0 for c in costs) for t, costs in fits.items() if None not in costs}
    return min(totals, key=totals.__getitem__, default=None)
