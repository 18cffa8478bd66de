"""What every language's front end offers to `Model`."""

import re
from collections.abc import Sequence
from typing import Literal, Protocol

from hplp_solver.budget import Budget
from hplp_solver.errors import ModelError
from hplp_solver.ir.problem import Problem

# How to read a query's text: as a goal, as an expression, or as whichever of the two it is.
# "number" is like "either", but a goal with one numeric variable stands for that variable.
# "sampled" is like "either" too. Both ground loops over whole numbers one step at a time.
Reading = Literal["goal", "value", "either", "number", "sampled"]


class Program(Protocol):
    def ground(
        self, queries: Sequence[str] | None, given: Sequence[str], reading: Reading, budget: Budget
    ) -> Problem:
        """Grounds `queries`, or the program's own if None, with its evidence and `given`.

        A goal with free variables gives a row for each instance. Every call uses the same graph
        and tables, so that nothing is ground twice, and leaves them usable if it raises.
        """


class ReadsTables:
    """A program with tables that no clause reads. That is a mistake unless a goal reads them."""

    def __init__(self, program: Program, unread: dict[str, ModelError]) -> None:
        self.program, self._unread = program, unread

    def ground(
        self, queries: Sequence[str] | None, given: Sequence[str], reading: Reading, budget: Budget
    ) -> Problem:
        goals = " ".join([*(queries or ()), *given])
        for name, error in list(self._unread.items()):
            if not re.search(rf"(?<!\w){re.escape(name)}(?!\w)", goals):
                raise error.with_traceback(None)
            del self._unread[name]
        return self.program.ground(queries, given, reading, budget)
