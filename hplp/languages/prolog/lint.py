"""Finds the slips that Prolog answers without a word: a misspelt constant simply fails.

What can only be a slip is an error. What a closed world may well mean is a warning.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import cached_property
from itertools import combinations, islice, takewhile

from hplp.languages.doubts import doubt
from hplp.languages.prolog.database import ASKING, Clause, Declaration
from hplp.languages.prolog.domains import SHORTEST_WORD, Domains, Place, folded, table_of
from hplp.languages.prolog.random.declared import ANYTHING, CONTINUOUS, NUMBER, Declared
from hplp.languages.prolog.syntax.source import Statement
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.tabular import CONTROL
from hplp.languages.prolog.terms import (
    CONS,
    Compound,
    Real,
    Structure,
    Term,
    Text,
    Variable,
    goals_in,
    has_functor,
    indicator,
    occurrences,
    operands,
    signature,
    subterms,
)
from hplp_solver.errors import EvidenceError, ModelError, Span

MOST_RULES = 2000  # Longer programs are generated, and have no typing slips.
MOST_COMPARED = 2000  # Candidates for a "did you mean".
MOST_DOUBTS = 10  # More would not be read.
MOST_SINGLETONS = 30
MOST_SHOWN = 8
ALIKE = 0.75  # difflib's ratio for one wrong letter in four.
LARGEST_LOG = 50  # No one means a median of e ** 50.
_TESTS = frozenset((name, 2) for name in ("~=", "=", "\\=", "==", "\\=="))
_TRUTHS = ("true", "false")
_GOALS = CONTROL | {("atleast", 2): (1,), (CONS, 2): (0, 1)}
_GOALS |= dict.fromkeys(ASKING, (0,))


class Linter:
    def __init__(self, declared: Declared) -> None:
        self.declared, self.database = declared, declared.database
        self.domains = Domains(declared)
        self._joined: set[tuple[Place, Place]] = set()
        self._doubts = 0

    def check_program(self) -> None:
        for clause, goals in islice(self._rules(), MOST_RULES):
            self._check(goals, clause.statement)
            if clause.body != "true":
                self._check_singletons(goals, clause.statement)
                if self.database.tables:
                    self._check_joins(clause)
            if isinstance(clause.origin, Declaration):
                _check_law(clause.origin.distribution, clause.statement)
            if self._doubts >= MOST_DOUBTS:
                break

    def check_goal(self, statement: Statement) -> None:
        self._check([*goals_in([statement.term], _GOALS)], statement)

    def check_observed(self, statement: Statement) -> None:
        """A value that came as data, and that its variable never has."""
        goal = statement.term
        if has_functor(goal, "~=", 2) and (error := self._impossible(statement, *goal.args)):
            raise EvidenceError(error.problem, hint=error.hint)

    def _doubt(self, problem: str, span: Span | None, hint: str) -> None:
        self._doubts += 1
        doubt(problem, span, hint)

    def _rules(self) -> Iterator[tuple[Clause, list[Term]]]:
        for predicate in (*self.database.relations.values(), *self.database.variables.values()):
            asks = (predicate.name, predicate.arity) in ASKING
            for clause in predicate.clauses if asks or not predicate.extensional else ():
                if clause.statement.source and not (clause.library or clause.position):
                    yield clause, [*goals_in([*clause.head[:asks], clause.body], _GOALS)]

    def _check(self, goals: list[Term], statement: Statement) -> None:
        enough = self._doubts + MOST_DOUBTS
        for goal in takewhile(lambda _: self._doubts < enough, goals):
            if signature(goal) in _TESTS:
                self._check_test(statement, *goal.args)
                self._check_test(statement, *reversed(goal.args))
            for place, arg in self.domains.places(goal):
                if type(arg) in (str, Text, Compound) and not self.declared.within(arg):
                    self._check_argument(place, arg, statement)

    # Values of random variables

    def _check_test(self, statement: Statement, name: Term, value: Term) -> None:
        if self.declared.is_name(name):
            if error := self._impossible(statement, name, value):
                if self._is_slip(name, value):
                    raise error
                self._doubt(error.problem, error.span, error.hint)
        elif signature(name) in self.database.relations and value in _TRUTHS:
            if not self.declared.is_listed(name):
                problem = f"{brief(name)} is a goal, not a random variable with the value {value}"
                hint = f"write {brief(name)} where it holds, and \\+ {brief(name)} where not"
                raise ModelError(problem, statement.span(name), hint)
        elif type(name) is str and type(value) in (str, int, Real):
            if self.declared.is_name(value) or name in self.domains.stated:
                return
            names = [other for other, arity in self.database.variables if not arity]
            if meant := _closest(name, names):
                problem = f"there is no random variable called {brief(name)}"
                raise ModelError(problem, statement.span(name), f"did you mean {brief(meant)}?")

    def _impossible(self, statement: Statement, name: Term, value: Term) -> ModelError | None:
        """Says so if no declaration of the variable has this atom or this kind of constant."""
        declared = self.declared
        if type(value) not in (str, Text, int, Real) or declared.is_name(value):
            return None
        number = declared.arithmetic.function(signature(value))  # As pi is.
        if declared.may_equal(name, value) or (number and declared.may_equal(name, 0)):
            return None
        atoms = self._atoms(name)
        shown = [*map(brief, atoms[:MOST_SHOWN]), *["..."] * (len(atoms) > MOST_SHOWN)]
        shown += ["numbers"] * bool(declared.shapes(name) & {NUMBER, CONTINUOUS, ANYTHING})
        hint = f"its values are {', '.join(shown)}" if shown else ""
        if meant := _closest(_spelling(value), atoms):
            hint = f"did you mean {brief(meant)}?"
        return ModelError(f"{brief(name)} is never {brief(value)}", statement.span(value), hint)

    def _atoms(self, name: Term) -> list[str]:
        shapes = self.declared.shapes(name)
        return sorted(shape[0] for shape in shapes if type(shape) is tuple and not shape[1])

    def _is_slip(self, name: Term, value: Term) -> bool:
        atoms = self._atoms(name)
        if set(atoms) == set(_TRUTHS) and value in (0, 1, "yes", "no"):
            return True
        return value not in self.domains.stated and bool(_closest(_spelling(value), atoms))

    # Arguments of goals

    def _check_argument(self, place: Place, arg: Term, statement: Statement) -> None:
        domain = self.domains.at(place)
        if not domain or arg == "":
            return
        if arg in domain:
            if type(arg) is str and table_of(domain[arg]):
                self._check_column(place, arg)
            return
        text, what = _spelling(arg), indicator(*place[0])
        problem, span = f"{what} never holds for {brief(arg)}", statement.span(arg)
        if others := self._spelt(place, text):
            raise ModelError(problem, span, f"it is spelt {brief(others[0])} there")
        if type(arg) is not str:
            return
        first = next(iter(domain.values()))
        if (table := table_of(first)) and table.header and arg in table.columns:
            raise table.lost_row(arg)
        is_setting = place[0][1] == 1 == len(domain)
        if not is_setting and arg not in self.domains.stated:
            meant = _closest(arg, (term for term in domain if type(term) is str))
            hint = f"did you mean {brief(meant)}?" if meant else "no fact or head has that name"
            self._doubt(problem, span, hint)

    def _check_column(self, place: Place, name: str) -> None:
        """The rows that say Failed would drop out of a goal that asks for failed."""
        domain = self.domains.at(place) or {}
        for other in self.domains.spellings(place, name):
            if table_of(domain[other]) and other not in self._written:
                problem = f"this row has {brief(other)}, but the program asks for {brief(name)}"
                raise ModelError(problem, domain[other].statement.span(), "spell it in one way")

    @cached_property
    def _written(self) -> set[Term]:
        terms = (c.statement.term for c in self.database.clauses() if not table_of(c))
        return {term for term in subterms(terms, bool) if type(term) is str}

    def _check_joins(self, clause: Clause) -> None:
        """A row that names a part in another spelling than the facts that it is joined with."""
        uses: dict[Term, set[Place]] = {}
        for goal in operands(clause.body, ","):
            for place, arg in self.domains.places(goal):
                if type(arg) is Variable:
                    uses.setdefault(arg, set()).add(place)
        for pair in (pair for places in uses.values() for pair in combinations(sorted(places), 2)):
            if pair not in self._joined:
                self._joined.add(pair)
                self._check_join(*pair)
                self._check_join(*reversed(pair))

    def _check_join(self, place: Place, other: Place) -> None:
        here, there = self.domains.at(place), self.domains.at(other)
        if not (here and there):
            return
        for name, row in here.items():
            is_missed = type(name) is str and name not in there and table_of(row)
            if is_missed and (others := self.domains.spellings(other, name)):
                what = indicator(*other[0])
                problem = f"this row has {brief(name)}, but {what} has {brief(others[0])}"
                raise ModelError(problem, row.statement.span(), "spell it in one way")

    # Variables

    def _check_singletons(self, goals: list[Term], statement: Statement) -> None:
        """A variable that occurs once is common. It is suspect if it looks like another name."""
        names = [v.name for v in occurrences(statement.term) if v.name[:1] != "_"]
        lone = [name for name, count in Counter(names).items() if count == 1]
        if not 0 < len(lone) <= MOST_SINGLETONS:
            return
        for goal in goals:
            for place, arg in self.domains.places(goal):
                inside = occurrences(arg)
                if len(inside) == 1 and inside[0].name in lone:
                    text = _spelling(arg)
                    if len(text) >= SHORTEST_WORD and (others := self._spelt(place, text)):
                        problem = f"{inside[0].name} starts with a capital, so it matches anything"
                        hint = f"write {brief(others[0])}, or _ if that is meant"
                        return self._doubt(problem, statement.span(goal), hint)
        for name in lone:
            stem = name.rstrip("0123456789")
            others = [n for n in lone if n.rstrip("0123456789") != stem]
            others += [n for n in names if n not in lone and not n.startswith(stem)]
            others = [n for n in others if _is_slip_of(name, n)]
            if others:
                problem = f"the variable {name} occurs only once, so it matches anything"
                hint = f"did you mean {others[0]}? If not, write _{name}"
                return self._doubt(problem, statement.span(name), hint)

    def _spelt(self, place: Place, text: str) -> list[str]:
        is_there = text in (self.domains.at(place) or ())
        return [text] if is_there else self.domains.spellings(place, text)


def _spelling(term: Term) -> str:
    """As it was typed: v-101 is read as a difference, and "pump" as a string."""
    if has_functor(term, "-", 2) and not isinstance(term.args[1], Structure) and term.depth < 9:
        return "-".join(map(_spelling, term.args))
    if type(term) is Variable:
        return term.name
    return term.value if type(term) is Text else term if type(term) is str else brief(term)


def _closest(name: str, known: Iterable[str]) -> str | None:
    """Numbered names, such as pump1 and pump2, are no misspellings of each other."""

    def unnumbered(text: str) -> str:
        return re.sub(r"\d+|_.$", "", text)

    spellings = {other.casefold(): other for other in islice(known, MOST_COMPARED)}
    if (same := spellings.get(name.casefold())) is not None:
        return same
    rivals = [other for other in spellings if unnumbered(other) != unnumbered(name.casefold())]
    close = get_close_matches(name.casefold(), rivals, 1, ALIKE)
    return spellings[close[0]] if close else None


def _is_slip_of(name: str, other: str) -> bool:
    """Whether a letter or two were dropped, added or swapped, as in Prt for Part."""
    short, long = sorted((folded(name), folded(other)), key=len)
    if len(short) < SHORTEST_WORD or len(long) - len(short) > 2 or short[0] != long[0]:
        return False
    letters = iter(long)
    return sorted(short) == sorted(long) or all(letter in letters for letter in short)


def _check_law(law: Term, statement: Statement) -> None:
    mu = law.args[0] if has_functor(law, "lognormal", 2) else None
    if (mu.value if type(mu) is Real else mu if type(mu) is int else 0) >= LARGEST_LOG:
        mean, sd = map(brief, law.args)
        problem = f"{brief(law)} takes logarithms, so its median is exp({mean})"
        doubt(problem, statement.span(law), f"write lognormal(mean = {mean}, sd = {sd})")
