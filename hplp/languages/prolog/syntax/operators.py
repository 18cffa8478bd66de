"""Prolog's operators, with those of ProbLog and of distributional clauses."""

from typing import NamedTuple


class Infix(NamedTuple):
    """An operator's priority, and the highest priority that each operand may have."""

    priority: int
    left: int
    right: int


_INFIX = [
    (1200, "xfx", ":- <- := -->"),
    (1100, "xfy", "; |"),
    (1050, "xfy", "-> *->"),
    (1000, "xfy", ","),
    (990, "xfx", ":: ~"),
    (950, "xfy", ":"),
    (700, "xfx", r"= \= == \== @< @> @=< @>= =@= \=@= =.. is =:= =\= < > =< <= >= ~= => as"),
    (500, "yfx", r"+ - /\ \/ xor # ><"),
    (400, "yfx", "* / // mod rem div rdiv << >>"),
    (200, "xfy", "** ^"),
]
INFIX = {
    name: Infix(priority, priority - (kind[0] == "x"), priority - (kind[2] == "x"))
    for priority, kind, names in _INFIX
    for name in names.split()
}
PREFIX = {":-": 1200, "?-": 1200, "\\+": 900, "not": 900, "-": 200, "+": 200, "\\": 200}
# Operators only at the start of a directive, so that `table` can be an ordinary atom.
DECLARATIONS = dict.fromkeys(
    ["dynamic", "discontiguous", "multifile", "table", "initialization"], 1150
)
NECKS = frozenset({":-", "<-", ":="})
NEGATIONS = frozenset({("\\+", 1), ("not", 1)})
EQUALITIES = ("=", "\\=", "==", "\\==")
COMPARISONS = frozenset({"<", ">", "=<", "<=", ">=", "=:=", "=\\="})


def is_declared(name: str, priority: int, kind: str) -> bool:
    """Whether `op(priority, kind, name)` says what is so already."""
    if kind == "fy":
        return PREFIX.get(name) == priority
    return any((p, k) == (priority, kind) and name in names.split() for p, k, names in _INFIX)
