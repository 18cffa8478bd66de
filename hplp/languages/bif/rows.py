"""Reads the rows of a conditional probability table."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from hplp.languages.bif.blocks import Block, states_in
from hplp_solver.errors import LimitError
from hplp_solver.numerics.rounding import inflated

SLACK = inflated(1e-6)  # A row whose total is this near to 1 is scaled to it.
SMALLEST = 1e-300
MOST_ROWS = 1 << 26
NUMBER = re.compile(r"\+?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d{1,9})?|-0\.?0*")
TINY = re.compile(r"-0*[1-9]\d\d")  # An exponent that might leave the range of floats.

States = tuple[str, ...]


class DistinctRows(NamedTuple):
    texts: list[str]  # Of the distinct rows.
    values: np.ndarray
    which: np.ndarray

    def exact(self, row: int) -> list[Fraction]:
        numbers = [Fraction(n) if float(n) else Fraction() for n in _numbers(self.texts[row])]
        total = sum(numbers)
        return numbers if total == 1 else [number / total for number in numbers]


def _numbers(text: str) -> list[str]:
    return text.replace(",", " ").split()


@lru_cache(maxsize=256)
def _usual_labels(parents: tuple[States, ...]) -> dict[str, int]:
    return {f"({', '.join(states)}": i for i, states in enumerate(product(*parents))}


def read_rows(block: Block, size: int, parents: tuple[States, ...]) -> DistinctRows:
    shape = tuple(map(len, parents))
    if (count := math.prod(shape)) > MOST_ROWS:
        span = block.file.span(block.offset)
        raise LimitError(f"the table of {block.names[0]} has more than {MOST_ROWS:,} rows", span)
    *entries, rest = block.body.split(";")
    entries += [rest] if rest.strip() else []
    usual = _usual_labels(parents) if parents and count <= len(entries) else {}
    distinct: dict[str, int] = {}
    which, default = [-1] * count, -1

    def at(number: int) -> int:
        return sum(len(e) + 1 for e in entries[: number + 1]) - len(entries[number].lstrip()) - 1

    for number, entry in enumerate(entries):
        label, _, text = entry.partition(")")
        if (row := usual.get(label.lstrip())) is not None:
            found = [(row, text)]
        elif label.lstrip().startswith("(") and ")" in entry:
            found = [(_row_of(block, states_in(label.lstrip()[1:]), parents, at, number), text)]
        elif (word := [*_numbers(entry), ""])[0].lower() == "table":
            if len(numbers := word[1:-1]) != size * count:
                problem = f"this table needs {size * count} numbers, but has {len(numbers)}"
                raise block.wrong(problem, at=at(number))
            found = [(row, " ".join(numbers[row::count])) for row in range(count)]
        elif word[0].lower() == "default":
            found, default = [], distinct.setdefault(entry.lstrip()[7:], len(distinct))
        elif word[0]:
            raise block.file.expected("(states), table or default", block.body_offset + at(number))
        else:
            continue
        for row, text in found:
            if which[row] >= 0:
                raise block.wrong("this row is given twice", at=at(number))
            which[row] = distinct.setdefault(text, len(distinct))
    numbered = np.array(which).reshape(shape)
    if -1 in which:
        if default < 0:
            missing = zip(parents, np.argwhere(numbered < 0)[0], strict=True)
            label = ", ".join(states[i] for states, i in missing)
            raise block.wrong(f"{block.names[0]} has no row for ({label})", "add it, or a default")
        numbered[numbered < 0] = default
    return DistinctRows(list(distinct), _values(block, list(distinct), size), numbered)


def _row_of(
    block: Block, label: list[str], parents: Sequence[States], at: Callable[[int], int], number: int
) -> int:
    if len(label) != len(parents):
        problem = f"this row names {len(label)} states, but there are {len(parents)} parents"
        raise block.wrong(problem, at=at(number))
    row = 0
    for name, state, states in zip(block.names[1:], label, parents, strict=True):
        if state not in states:
            hint = f"its states are {', '.join(states)}"
            raise block.wrong(f"{name} has no state {state}", hint, at(number))
        row = row * len(states) + states.index(state)
    return row


def _values(block: Block, texts: list[str], size: int) -> np.ndarray:
    joined = ";".join(texts)
    cells = [row.split() for row in joined.replace(",", " ").split(";")]
    try:
        values = np.array(cells, float)
        totals = values.sum(axis=1, keepdims=True)
        sound = values.shape[1] == size and abs(totals - 1).max() <= SLACK and values.min() >= 0
    except ValueError:
        sound = False
    if not sound or "_" in joined or "0" * 200 in joined or ("-" in joined and TINY.search(joined)):
        for text, row in zip(texts, cells, strict=True):
            _check(block, text, row, size)
    return values / totals


def _check(block: Block, text: str, row: list[str], size: int) -> None:
    at = max(block.body.find(text.strip()), 0)
    for number in row:
        if not NUMBER.fullmatch(number):
            hint = "write a number between 0 and 1, and end each row with ;"
            raise block.wrong(f"{number:.30} is not a probability", hint, at)
        if float(number) < SMALLEST and Decimal(number):
            raise block.wrong(f"a probability below {SMALLEST} is too small", "write 0", at)
    if len(row) != size:
        problem = f"{block.names[0]} has {size} states, but this row has {len(row)} numbers"
        raise block.wrong(problem, at=at)
    if not abs((total := sum(map(float, row))) - 1) <= SLACK:
        hint = "a row may miss 1 by at most 1e-6"
        if "table" in block.body and len(block.names) > 1:
            hint = "a table lists the first state in every row, then the second, and so on"
        raise block.wrong(f"a row of {block.names[0]} sums to {total:.9g}, not to 1", hint, at)
