"""A model's values as the keys of a Python dict."""

from collections.abc import Hashable, Sequence

from hplp_solver.ir.nodes import is_number


def distinct_keys(values: Sequence[Hashable]) -> list[Hashable]:
    """Python takes True for 1, so beside numbers the truth values become "true" and "false"."""
    mixed = any(is_number(value) or isinstance(value, float) for value in values)
    return [str(value).lower() if mixed and type(value) is bool else value for value in values]
