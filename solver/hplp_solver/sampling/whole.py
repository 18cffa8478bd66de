"""Large whole numbers: exact in 64-bit integers, and refused where rounding them could matter."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from hplp_solver.errors import LimitError
from hplp_solver.ir import operators as op
from hplp_solver.ir.operators import Operator

EXACT = 2.0**53  # Doubles hold every whole number up to this,
LARGE = 2.0**48  # but from here on, neighbours are as close as rounding errors.
MOST_INTEGER = 2.0**62
NEAR = 1e-14
PERIODIC = (op.MOD, op.SIN, op.COS, op.TAN)
ON_INTEGERS = {op.MUL: np.multiply, op.POW: np.power, op.MOD: np.mod, op.ABS: np.abs}
ON_INTEGERS |= {op.MIN: np.minimum, op.MAX: np.maximum}


def too_large() -> LimitError:
    return LimitError(
        "a sample depends on the last digits of a whole number that is too large to keep them",
        hint="work with smaller numbers, or use `hplp query`, which is exact",
    )


def is_large(column: np.ndarray) -> bool:
    if column.ndim > 1 or column.dtype.kind not in "if" or column.itemsize < 8:
        return False
    return bool(np.fmax.reduce(column) >= LARGE or np.fmin.reduce(column) <= -LARGE)


def repaired(operator: Operator, args: Sequence[np.ndarray], rounded: np.ndarray) -> np.ndarray:
    """An operator's result on discrete values, given what it is in floating point."""
    if not any(map(is_large, (rounded, *args))):
        return rounded
    integers = [_integers(arg) for arg in args]
    if all(x is not None for x in integers) and np.abs(rounded).max() < MOST_INTEGER:
        first, *others = (x for x in integers if x is not None)
        if operator in (op.FLOOR, op.TRUNCATE):
            return first
        if operator in ON_INTEGERS and not (operator is op.POW and others[0].min() < 0):
            for other in others:
                first = ON_INTEGERS[operator](first, other)
            return first if others else ON_INTEGERS[operator](first)
    if operator is op.DIV:
        check_shrunk(np.abs(args[0] * 1.0), rounded)
    elif operator in PERIODIC and any((np.abs(arg * 1.0) >= EXACT).any() for arg in args):
        raise too_large()
    return rounded


def _integers(column: np.ndarray) -> np.ndarray | None:
    exact = column.dtype.kind in "bi" or (
        column.dtype == float and ((column == np.rint(column)) & (np.abs(column) < EXACT)).all()
    )
    return column.astype(np.int64) if exact else None


def check_shrunk(operand: np.ndarray, result: np.ndarray) -> None:
    """Refuses a result that looks exact, though it comes from a number that was rounded."""
    size = np.abs(result)
    looks_whole = (size < EXACT) & (np.abs(size - np.rint(size)) < NEAR * size)
    if (looks_whole & (operand >= EXACT)).any():
        raise too_large()


def check_ties(left: np.ndarray, right: np.ndarray) -> None:
    """Refuses to compare computed numbers that are large and about equal, unless as integers."""
    kinds = left.dtype.kind + right.dtype.kind
    if kinds in ("if", "fi", "ff") and is_large(right) and is_large(left):
        size = np.abs(right * 1.0)
        if ((size >= LARGE) & (np.abs(left * 1.0 - right) < NEAR * size)).any():
            raise too_large()
