"""A model's values as Python's, and as text."""

from collections.abc import Hashable
from fractions import Fraction

from hplp_solver.ir.nodes import NULL


def python_value(value: Hashable) -> Hashable:
    """A model's value as a bool, int, float, str or NULL."""
    if isinstance(value, Fraction):
        return float(value)
    return value if value is NULL or isinstance(value, int | float) else str(value)


def value_text(value: Hashable) -> str:
    return str(value).lower() if isinstance(value, bool) else str(python_value(value))
