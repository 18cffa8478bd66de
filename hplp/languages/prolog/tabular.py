"""Fits the facts of tables to the program that reads them: whole numbers, blanks and names."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from fractions import Fraction
from functools import cached_property

from hplp.languages.prolog.data import TableRows, is_blank
from hplp.languages.prolog.database import (
    ASKING,
    Choice,
    Clause,
    Database,
    Predicate,
    Signature,
    is_plain,
    nearest,
)
from hplp.languages.prolog.headers import check_header, word
from hplp.languages.prolog.syntax.source import Statement
from hplp.languages.prolog.terms import (
    Real,
    Structure,
    Term,
    Variable,
    compound,
    joined,
    make,
    occurrences,
    operands,
    signature,
    subterms,
    variables,
)
from hplp.languages.prolog.unification import Key
from hplp_solver.errors import ModelError

FILLED = "$filled"  # $filled(X) holds, and is an error if X is a blank cell.
_MATCHING = frozenset({"=", "\\=", "==", "\\==", "~=", "member", "memberchk"})
_CALLING = frozenset(
    {"call", "apply", "maplist", "foldl", "include", "exclude", "partition", "=.."}
)
# The places of the arguments that are goals.
CONTROL: dict[Signature | None, tuple[int, ...]] = {
    **{(name, 2): (0, 1) for name in (",", ";", "->", "*->", "forall")},
    **{(name, 1): (0,) for name in ("\\+", "not", "call", "once")},
    **{(name, 3): (1,) for name in ("findall", "all", "all_or_none", "aggregate_all")},
}


def fit_tables(database: Database) -> dict[str, ModelError]:
    """Returns, for each table given from outside that no clause reads, the error that says so."""
    tables = {
        found: predicate
        for found, predicate in database.relations.items()
        if any(map(_is_row, predicate.clauses))
    }
    if not tables:
        return {}
    program = _Program(database)
    for found, predicate in tables.items():
        if found in ASKING:
            _check_filled(predicate)
        _check_order(predicate, program)
        _check_headers(predicate, program)
        database.relations[found] = _fitted(predicate, program)
    database.tables = set(tables)
    _guard_blanks(database, program)
    return _unread(database, tables, program)


def _is_row(clause: Clause) -> bool:
    return isinstance(clause.statement.source, TableRows)


class _Program:
    """What the written clauses say about the tables."""

    def __init__(self, database: Database) -> None:
        self._relations = database.relations
        self.clauses = [clause for clause in database.clauses() if not _is_row(clause)]
        self._stated = [*dict.fromkeys(clause.statement.term for clause in self.clauses)]
        terms = [term for clause in self.clauses for term in (*clause.head, clause.body)]
        terms += (directive.term for directive in database.directives)
        self.mentioned = set(filter(None, map(signature, subterms(terms, bool))))

    def constants_beside(self, place: tuple[str, int, int]) -> set[Term]:
        """The constants that shared variables can bring to an argument of a predicate."""
        return {constant for node in self._linked(place) for constant in self._flows[1][node]}

    def cells_beside(self, place: tuple[str, int, int]) -> set[Term]:
        """Likewise, the cells of other tables."""
        others = (n for n in self._linked(place) if type(n) is tuple and len(n) == 3 and n != place)
        rows = ((c, i) for name, arity, i in others for c in self._relations[name, arity].clauses)
        return {row.head[i] for row, i in rows if _is_row(row)}

    def variables_at(self, place: tuple[str, int, int]) -> set[str]:
        return {node[1].name for node in self._flows[0][place] if type(node) is tuple}

    def _linked(self, place: tuple[str, int, int]) -> list[Hashable]:
        reached: list[Hashable] = [place]
        seen = set(reached)
        for node in reached:
            reached += (new := self._flows[0][node] - seen)
            seen |= new
        return reached

    @cached_property
    def _flows(self) -> tuple[dict[Hashable, set[Hashable]], dict[Hashable, set[Term]]]:
        links: dict[Hashable, set[Hashable]] = defaultdict(set)
        constants: dict[Hashable, set[Term]] = defaultdict(set)
        for number, stated in enumerate(self._stated):
            for place, term in self._arguments(stated):
                if type(term) is Variable:
                    links[place].add((number, term))
                    links[number, term].add(place)
                else:
                    constants[place].add(term)
        return links, constants

    def _arguments(self, stated: Term) -> Iterator[tuple[Hashable, Term]]:
        for goal in subterms([stated], bool):
            if not isinstance(goal, Structure):
                continue
            if signature(goal) in self._relations:
                yield from (((goal.name, len(goal.args), i), a) for i, a in enumerate(goal.args))
            elif goal.name in _MATCHING:
                yield from ((id(goal), term) for term in subterms(goal.args, bool))


def _check_filled(predicate: Predicate) -> None:
    """Every cell of a row of evidence is used."""
    for row in predicate.clauses:
        if isinstance(source := row.statement.source, TableRows):
            for blank in filter(is_blank, subterms(row.head, bool)):
                raise source.blanks[blank].error(source.name)


def _check_headers(predicate: Predicate, program: _Program) -> None:
    rows = list(filter(_is_row, predicate.clauses))
    source = rows[0].statement.source
    assert isinstance(source, TableRows)
    if source.header and all(type(cell) is str or is_blank(cell) for cell in rows[0].head):
        places = [(predicate.name, predicate.arity, i) for i in range(predicate.arity)]
        used = [program.constants_beside(place) | program.cells_beside(place) for place in places]
        check_header(source, rows, used, list(map(program.variables_at, places)))


def _check_order(predicate: Predicate, program: _Program) -> None:
    """Columns count by position, but variables named after them can show that they were moved."""
    source = next(filter(_is_row, predicate.clauses)).statement.source
    assert isinstance(source, TableRows)
    columns = source.columns[-predicate.arity :]
    places = {word(name): i for i, name in enumerate(columns) if len(name) > 1}
    named = [
        (clause.statement.span(goal), arg.name, i, places[word(arg.name)])
        for clause in program.clauses
        for goal in subterms([clause.body], bool)
        if isinstance(goal, Structure) and signature(goal) == (predicate.name, predicate.arity)
        for i, arg in enumerate(goal.args)
        if type(arg) is Variable and word(arg.name) in places
    ]
    if named and all(here != there for *_, here, there in named):
        span, name, here, _ = named[0]
        problem = f"{name} stands where the table {predicate.name} has its column {columns[here]}"
        hint = f"its columns are {', '.join(columns)}: put them in order, or rename the variable"
        raise ModelError(problem, span, hint)


def _fitted(predicate: Predicate, program: _Program) -> Predicate:
    """Floats that are all whole become integers, unless the program has floats in their place.

    A blank is the empty atom where the program looks for that.
    """
    rows = list(filter(_is_row, predicate.clauses))
    table = _TablePredicate(predicate.name, predicate.arity)
    changes: dict[int, dict[Term, Term]] = defaultdict(dict)
    for i in range(predicate.arity):
        cells = {row.head[i] for row in rows}
        floats, blanks = [c for c in cells if type(c) is Real], list(filter(is_blank, cells))
        place = predicate.name, predicate.arity, i
        if floats and all(cell.value.denominator == 1 for cell in floats):
            kinds = set(map(type, program.constants_beside(place)))
            if int in kinds or Real not in kinds:
                changes[i] |= {cell: cell.value.numerator for cell in floats}
        if blanks and "" in program.constants_beside(place):
            changes[i] |= dict.fromkeys(blanks, "")
    for clause in rows if changes else ():
        clause.head = tuple([changes[i].get(c, c) for i, c in enumerate(clause.head)])
        if isinstance(clause.origin, Choice):
            clause.origin.heads = (compound(predicate.name, clause.head),)
    table.clauses, table.extensional = predicate.clauses, predicate.extensional
    return table


class _TablePredicate(Predicate):
    """A lookup that would miss a row only for its spelling, or for a blank, is not a plain no."""

    @cached_property
    def cells(self) -> list[set[Term]]:
        return [{clause.head[i] for clause in self.clauses} for i in range(self.arity)]

    @cached_property
    def blanks(self) -> dict[int, list[Clause]]:
        places = [i for i, cells in enumerate(self.cells) if any(map(is_blank, cells))]
        return {i: [c for c in self.clauses if is_blank(c.head[i])] for i in places}

    @cached_property
    def _padded(self) -> list[dict[int, str]]:
        return [
            {int(c): c for c in cells if type(c) is str and c[:1] == "0" and c.isdecimal()}
            for cells in self.cells
        ]

    def candidates(self, key: Key, skip: tuple[int, ...] = ()) -> list[Clause]:
        key = tuple(self._spelled(i, term) for i, term in enumerate(key))
        for i, rows in self.blanks.items():
            for row in rows if _is_constant(key[i]) else ():
                asked = (j for j, term in enumerate(key) if is_plain(term) and j not in skip)
                if all(is_blank(row.head[j]) or row.head[j] == key[j] for j in asked):
                    raise _blank_error(row, i)
        return super().candidates(key, skip)

    def _spelled(self, i: int, term: Term) -> Term:
        """The number as the column has it: 2 for 2.0, or the reverse."""
        if type(term) not in (int, Real) or term in self.cells[i]:
            return term
        if type(term) is int and term in self._padded[i]:
            name = self._padded[i][term]
            problem = f"{self} is asked for the number {term}, but its table has the name '{name}'"
            raise ModelError(problem, hint=f"write '{name}', or drop the zeros from the table")
        if type(term) is int:
            other: Term = Real(Fraction(term))
        else:
            other = term.value.numerator if term.value.denominator == 1 else term
        return other if self.extensional and other in self.cells[i] else term


def _is_constant(term: Term) -> bool:
    return term is not None and type(term) is not Variable


def _blank_error(row: Clause, place: int) -> ModelError:
    source = row.statement.source
    assert isinstance(source, TableRows)
    return source.blanks[row.head[place]].error(source.name)


class _Filled(Predicate):
    def __init__(self, blanks: dict[Term, tuple[Clause, int]]) -> None:
        super().__init__(FILLED, 1)
        self._blanks = blanks
        self.add(Clause((Variable("Cell"),), "true", Statement(FILLED)))

    def candidates(self, key: Key, skip: tuple[int, ...] = ()) -> list[Clause]:
        if key[0] in self._blanks:
            raise _blank_error(*self._blanks[key[0]])
        return self.clauses


def _guard_blanks(database: Database, program: _Program) -> None:
    """Checks each variable that may hold a blank, just before each use of it."""
    tables = {s: p.blanks for s, p in database.relations.items() if isinstance(p, _TablePredicate)}
    cells = {
        row.head[i]: (row, i) for blanks in tables.values() for i in blanks for row in blanks[i]
    }
    if not cells:
        return
    database.relations[FILLED, 1] = _Filled(cells)
    for clause in program.clauses:
        clause.body = guarded_goal(database, clause.body, clause.statement.term)


def guarded_goal(database: Database, goal: Term, whole: Term) -> Term:
    """`goal` stands in the clause `whole`, whose other parts use its variables afterwards."""
    if (FILLED, 1) not in database.relations:
        return goal
    uses, risky = occurrences(whole), set()
    for call in subterms([goal], bool):
        table = database.relations.get(signature(call) or ("", 0))
        if isinstance(table, _TablePredicate):
            risky |= {call.args[i] for i in table.blanks if uses.count(call.args[i]) > 1}
    if not risky:
        return goal
    outside = {v for v in risky if uses.count(v) > occurrences(goal).count(v)}
    return joined([_guarded(goal, risky), *_checks(uses, outside)])


def _checks(used: Iterable[Variable], risky: set[Variable]) -> list[Term]:
    return [make(FILLED, variable) for variable in dict.fromkeys(used) if variable in risky]


def _guarded(goal: Term, risky: set[Variable]) -> Term:
    if signature(goal) == (",", 2):
        parts = operands(goal, ",")
        return joined([step for part in parts for step in operands(_guarded(part, risky), ",")])
    if (inner := CONTROL.get(signature(goal))) is None:
        return joined([*_checks(variables(goal), risky), goal])
    collected = _checks(variables(goal.args[0]), risky) if len(goal.args) == 3 else []
    args = (
        joined([_guarded(arg, risky), *collected]) if i in inner else arg
        for i, arg in enumerate(goal.args)
    )
    return compound(goal.name, tuple(args), goal.at)


def _unread(
    database: Database, tables: dict[Signature, Predicate], program: _Program
) -> dict[str, ModelError]:
    errors = {}
    calls_names = any(name in _CALLING for name, _ in program.mentioned)
    for (name, arity), predicate in tables.items():
        if (name, arity) in program.mentioned | ASKING or name.startswith("$"):
            continue
        if calls_names and any(name == other and n < arity for other, n in program.mentioned):
            continue
        statement = next(filter(_is_row, predicate.clauses)).statement
        others = [s for s in (*database.relations, *program.mentioned) if s not in tables and s[1]]
        if rivals := sorted(n for other, n in others if other == name):
            problem = f"this table gives {predicate}, but the program has {name}/{rivals[0]}"
            hint = "a fact has an argument for each column, an index column included"
            raise ModelError(problem, statement.span(), hint)
        if getattr(statement.source, "given", False):
            hint = nearest(name, arity, others) or "call it in a clause or a goal, or leave it out"
            errors[name] = ModelError(f"nothing reads the table {predicate}", hint=hint)
    return errors
