"""Translates DC's dynamic programs into clauses whose last argument is the time slice.

The parser reads `pos(A):t+1` as `'pos:'(A, t+1)`, and the writer prints it back. Here `t` and
`t+1` become variables, and a body starts by working out the one from the other.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterable, Sequence
from itertools import groupby

from hplp.languages.prolog.database import Clause, Database, Declaration, Predicate, Signature
from hplp.languages.prolog.syntax.operators import INFIX, NECKS, PREFIX
from hplp.languages.prolog.syntax.parser import parse_program
from hplp.languages.prolog.syntax.source import Statement
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import (
    SLICED,
    Structure,
    Term,
    Variable,
    compound,
    has_functor,
    in_slice,
    is_callable,
    is_sliced,
    joined,
    make,
    operands,
    parts,
    rewrite,
    signature,
    subterms,
    unsliced,
)
from hplp.languages.tokens import SourceText
from hplp_solver.errors import HplpError, ModelError, UnsupportedError

NOW, NEXT = Variable("t#"), Variable("t+1#")  # They print as `t` and `t+1`.
INPUTS = frozenset({"action", "observation"})
_WRAPPERS = {"prior": 0, "current": "t", "next": make("+", "t", 1)}
_DYNAMIC = re.compile(r":[\s(]*(t\b|0[\s)]*~)|dcpf")  # Spares other programs a search.


def names_in(
    statements: Sequence[Statement], known: frozenset[str] = frozenset()
) -> frozenset[str]:
    """Adds the functors that stand before a slice; none unless the program is dynamic."""
    text = "".join(source.text for source in {s.source for s in statements} if source)
    if not (known or _DYNAMIC.search(text)):
        return known
    found, dynamic, wrapped = set(known), bool(known), "dcpf" in text
    for statement in statements:
        for head, declares in _heads(statement.term):
            if wrapped and _is_wrapper(head):
                name, time = head.args[0], _WRAPPERS[head.name]
            elif has_functor(head, ":", 2) and is_callable(head.args[0]):
                name, time = head.args
            else:
                continue
            # `a:1` and `a:P` alone may be the heads of annotated disjunctions.
            certain = offset_of(time) is not None or (declares and type(time) is int)
            dynamic |= certain
            if certain or declares or type(time) is int:
                found.add(parts(name)[0])
    if not dynamic:
        return known
    colons = (t for t in subterms((s.term for s in statements), bool) if has_functor(t, ":", 2))
    used = (_beside(t.args[0], -1) for t in colons if _beside(t.args[1], 0) == "t")
    return frozenset(found | INPUTS | {parts(name)[0] for name in used if is_callable(name)})


def _beside(term: Term, side: int) -> Term:
    """The first or last operand, which is what stood next to a colon that bound loosely."""
    while isinstance(term, Structure) and term.name in (INFIX if term.args[1:] else PREFIX):
        term = term.args[side]
    return term


def _heads(clause: Term) -> list[tuple[Term, bool]]:
    """Each head, and whether it names a random variable."""
    head = _head_and_body(clause)[0]
    if has_functor(head, "~", 2):
        return [(head.args[0], True)]
    return [(h.args[1] if has_functor(h, "::", 2) else h, False) for h in operands(head, ";")]


def _head_and_body(clause: Term) -> tuple[Term, Term]:
    is_rule = isinstance(clause, Structure) and clause.name in NECKS and len(clause.args) == 2
    return clause.args if is_rule else (clause, "true")


def _is_wrapper(term: Term) -> bool:
    one = isinstance(term, Structure) and term.name in _WRAPPERS and len(term.args) == 1
    return one and is_callable(term.args[0])


def offset_of(time: Term) -> int | None:
    """k for `t+k`, and so on."""
    if time == "t":
        return 0
    if signature(time) in (("+", 2), ("-", 2)) and time.args[0] == "t":
        steps = time.args[1]
        return None if type(steps) is not int else steps if time.name == "+" else -steps
    return None


def unwrapped(term: Term, names: Container[str]) -> Term:
    """With `x:t` for `current(x)`, `x:t+1` for `next(x)` and `x:0` for `prior(x)`."""

    def replace(part: Term) -> Term | None:
        if _is_wrapper(part) and parts(part.args[0])[0] in names:
            return in_slice(part.args[0], _WRAPPERS[part.name], part.at)
        return None

    return rewrite(term, replace)


def with_names(
    goal: Term, replace: Callable[[Term], Term | None], known: Container[object]
) -> Term:
    """Replaces what stands where a goal or a variable's name can, but not inside a `known` one."""

    def visit(part: Term) -> Term | None:
        if has_functor(part, "~=", 2):
            return compound("~=", (rewrite(part.args[0], visit), part.args[1]), part.at)
        if not is_callable(part):
            return part
        return replace(part) or (part if is_sliced(part) or signature(part) in known else None)

    return rewrite(goal, visit)


def translate(statements: Iterable[Statement], names: frozenset[str]) -> list[Statement]:
    """Reads their sources again, now that it is known where a colon starts a slice."""
    again: list[Statement] = []
    for source, group in groupby(statements, lambda statement: statement.source):
        again += parse_program(source, names) if type(source) is SourceText else group
    again = [statement._replace(term=unwrapped(statement.term, names)) for statement in again]
    defined = {signature(head) for statement in again for head, _ in _heads(statement.term)}
    translated = []
    for statement in again:
        try:
            translated.append(statement._replace(term=_clause(statement.term, defined)))
        except HplpError as error:
            raise type(error)(error.problem, statement.span(), error.hint) from None
    return translated


def _clause(clause: Term, defined: set[Signature | None]) -> Term:
    if signature(clause) in ((":-", 1), ("?-", 1)):
        return clause
    times = {head.args[-1] if is_sliced(head) else None for head, _ in _heads(clause)}
    if len(times) > 1:
        raise ModelError("these heads lie in different slices", hint="give them all the same one")
    [time] = times
    if (own := offset_of(time)) not in (None, 0, 1):
        raise ModelError(f"a head's slice is a number, t or t+1, not {brief(time)}")
    neck = clause.name if signature(clause) in {(neck, 2) for neck in NECKS} else ":-"
    head, body = _head_and_body(clause)
    if time is not None:
        head, body = _with_inputs(head, body, time, defined)
    slices = [part for part in subterms([head, body], bool) if is_sliced(part)]
    check_slices(slices)
    relative = [part for part in slices if offset_of(part.args[-1]) is not None]
    if not relative:
        return clause if time is None else make(neck, head, body)
    if own is None:  # An error only if it is reached, since DC's drivers look like this.
        return make(neck, head, joined([make(":", unsliced(relative[0]), "t"), body]))
    anchor = _variable(own)
    steps = [make(">=", anchor, own)]
    for offset in sorted({offset_of(part.args[-1]) or 0 for part in relative} - {own}):
        sign, distance = "+" if offset > own else "-", abs(offset - own)
        steps.append(make("is", _variable(offset), make(sign, anchor, distance)))
    head, body = at_times(head, _variable), at_times(body, _variable)
    return make(neck, head, joined(steps + [body] * (body != "true")))


def _variable(offset: int) -> Variable:
    return Variable(f"t{offset:+}#") if offset else NOW


def at_times(term: Term, time: Callable[[int], Term]) -> Term:
    """Gives each name in slice `t+k` the slice `time(k)`."""

    def replace(part: Term) -> Term | None:
        if not is_sliced(part) or (offset := offset_of(part.args[-1])) is None:
            return None
        args = (at_times(arg, time) for arg in part.args[:-1])
        return compound(part.name, (*args, time(offset)), part.at)

    return rewrite(term, replace)


def check_slices(names: Iterable[Term]) -> None:
    for name in names:
        time = name.args[-1]
        if type(time) not in (int, Variable) and offset_of(time) is None:
            hint = "a slice is a whole number, a variable that holds one, t or t+1"
            raise ModelError(f"{brief(name)} names no slice", hint=hint)


def _with_inputs(head: Term, body: Term, time: Term, defined: Container[object]) -> list[Term]:
    """A bare action or observation lies in the slice that the clause makes."""

    def is_input(part: Term) -> bool:
        found = signature(part)
        if found is None or found[0] not in INPUTS or found[1] != 1:
            return False
        return found not in defined or (found[0] + SLICED, 2) in defined

    def replace(part: Term) -> Term | None:
        if is_input(part) and time == "t":
            problem = f"{brief(part)} could be the one before slice t, or the one after it"
            raise ModelError(problem, hint=f"write {brief(part)}:t or {brief(part)}:t+1")
        return in_slice(part, time, part.at) if is_input(part) else None

    for part in subterms([body], bool):
        test: Term = part.args[0] if has_functor(part, "\\+", 1) else None
        if has_functor(test, "~=", 2) and is_input(test.args[0]) and type(test.args[1]) is Variable:
            problem = f"a model cannot ask whether {brief(test.args[0])} was observed"
            raise UnsupportedError(problem, hint="state it as an action: action(blind):3.")
    return [with_names(term, replace, defined) for term in (head, body)]


def finish(database: Database, copies: bool | None) -> None:
    """With `copies`, as under DC's default options, a variable that gets no value keeps its last.

    If that is not stated, only a variable that has no clause beyond its first slice does.
    """
    if ("action" + SLICED, 2) not in database.variables:
        database.relation("action" + SLICED, 2)
    for found, old in list(database.variables.items()):
        if not found[0].endswith(SLICED):
            continue
        times = [clause.head[-1] for clause in old.clauses]
        new = database.variables[found] = Predicate(*found, "variable")
        # As in DC, a value that the step has given comes before a rule for every slice.
        for clause in sorted(old.clauses, key=lambda clause: clause.head[-1] == NOW):
            new.add(clause)
        only_start = all(type(time) is int for time in times)
        is_state = NOW not in times and found[0] != "observation" + SLICED
        if is_state and (only_start and len(set(times)) == 1 if copies is None else copies):
            new.add(_copy(old))


def _copy(predicate: Predicate) -> Clause:
    args = tuple(Variable(f"_#{i}") for i in range(predicate.arity - 1))
    value = Variable("_#value")
    earlier = make("~=", predicate.atom((*args, NOW)), value)
    body = joined([make(">=", NEXT, 1), make("is", NOW, make("-", NEXT, 1)), earlier])
    origin = Declaration((predicate.atom((*args, NEXT)),), make("val", value))
    return Clause((*args, NEXT), body, predicate.clauses[0].statement, origin)


def typed(statement: Statement, names: frozenset[str]) -> Statement:
    """A goal from outside the program, which has no slice `t`."""
    term = unwrapped(statement.term, names)
    found = [part for part in subterms([term], bool) if is_sliced(part)]
    check_slices(found)
    for name in found:
        if offset_of(name.args[-1]) is not None:
            hint = f"name the slice by number, as in {brief(in_slice(unsliced(name), 3))}"
            raise ModelError(f"{brief(name)} has no slice t here", statement.span(name), hint)
    return statement._replace(term=term)
