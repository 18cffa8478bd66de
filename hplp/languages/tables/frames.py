"""Values and rows from Python, NumPy and pandas, as Python's own."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from hplp.languages.tables import Blank, Table


def plain_value(value: Any) -> Any:
    """NumPy's scalars and arrays as Python's own numbers and lists."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", str(value))  # As the program's text is.
    if getattr(value, "dtype", None) in ("float16", "float32"):  # Their 0.1 is one tenth too.
        value = value.astype(str).astype(float)
    return value.tolist() if hasattr(value, "tolist") else value


def plain_copy(value: Any) -> Any:
    """At every depth, so that its `repr` omits nothing and the caller's later changes miss it."""
    value = plain_value(value)
    return type(value)(map(plain_copy, value)) if type(value) in (list, tuple, set) else value


def is_missing(value: Any) -> bool:
    """NaN, or pandas's NA or NaT."""
    return type(value).__name__ in ("NAType", "NaTType") or (
        isinstance(value, float) and value != value
    )


def as_table(data: Any) -> Table:
    """From a file's path, a data frame, an array or any iterable. A bare value is a row of one."""
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        from hplp.languages.tables.files import read_table

        return read_table(data)
    if isinstance(data, Mapping) or not isinstance(data, Iterable):
        raise TypeError(f"facts take rows of values, not {data!r:.80}")
    is_frame = hasattr(data, "itertuples")
    columns = tuple(map(str, getattr(data, "columns", ()))) if is_frame else ()
    if is_frame:  # By column, since each has a type of its own.
        data = zip(*(plain_value(column) for _, column in data.items()), strict=True)  # type: ignore[attr-defined]

    def cell(value: Any, place: int, number: int) -> Any:
        value = plain_copy(value)
        if is_missing(value) or (is_frame and value is None):
            return Blank(columns[place] if columns else str(place + 1), number)
        return value

    rows = [
        tuple(cell(value, place, number) for place, value in enumerate(_cells(row)))
        for number, row in enumerate(map(plain_value, data), 1)
    ]
    return Table(columns, rows, [None] * len(rows))


def _cells(row: Any) -> Iterable[Any]:
    if isinstance(row, Mapping):  # As csv.DictReader and to_dict("records") give them.
        return row.values()
    return row if isinstance(row, Iterable) and not isinstance(row, str) else (row,)
