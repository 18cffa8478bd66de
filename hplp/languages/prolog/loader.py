"""Sorts statements into a database: facts, rules, choices, declarations and directives."""

from __future__ import annotations

from collections.abc import Iterable

from hplp.languages.prolog import checks, observations, scope, slices
from hplp.languages.prolog.database import Choice, Clause, Database, Declaration, Predicate
from hplp.languages.prolog.directives import Directives
from hplp.languages.prolog.syntax.operators import COMPARISONS, EQUALITIES, NECKS, NEGATIONS
from hplp.languages.prolog.syntax.precedence import AGGREGATE
from hplp.languages.prolog.syntax.source import Statement
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import (
    CONS,
    Real,
    Structure,
    Term,
    Variable,
    compound,
    has_functor,
    is_callable,
    make,
    make_list,
    operands,
    parts,
    signature,
    subterms,
)
from hplp_solver.errors import HplpError, ModelError, UnsupportedError

# The predicates that a program cannot define. It may replace any other built-in.
RESERVED = frozenset(
    [(name, 2) for name in (*NECKS, *COMPARISONS, ",", ";", "->", "*->", "~", "::", "~=", CONS)]
    + [(name, 2) for name in (*EQUALITIES, "is")]
    + [("\\+", 1), ("not", 1), ("true", 0), ("fail", 0), ("false", 0), ("!", 0), ("findall", 3)]
    + [("call", arity) for arity in range(1, 10)]
)
_OPERATIONS = frozenset((name, 2) for name in "+-*/")
_DERIVED = "name a number or a formula with `~`, as in hours ~ val(8760) or y ~ val(x + 1)"
_SPECIAL = RESERVED | {(":", 2), ("-->", 2), (":-", 1), ("?-", 1)}


def load(statements: Iterable[Statement]) -> Database:
    first = list(statements)
    sliced = slices.names_in(first)
    while not isinstance(result := _load(first, sliced), Database):
        sliced = slices.names_in(first, result)
    return result


def _load(first: list[Statement], sliced: frozenset[str]) -> Database | frozenset[str]:
    """Gives up if a consulted file has further names with time slices, and returns those."""
    loader = _Loader()
    loader.database.sliced = sliced
    stack = [iter(slices.translate(first, sliced) if sliced else first)]
    while stack:
        for statement in stack[-1]:
            try:
                consulted = loader.add(statement)
            except HplpError as error:
                raise type(error)(
                    error.problem, error.span or statement.span(), error.hint
                ) from None
            if consulted:
                if (further := slices.names_in(consulted, sliced)) != sliced:
                    return further
                stack.append(iter(slices.translate(consulted, sliced) if sliced else consulted))
                break
        else:
            stack.pop()
    loader.finish()
    return loader.database


class _Loader:
    def __init__(self) -> None:
        self.database = Database()
        self.directives = Directives(self.database)
        self.denials = Database()  # The clauses with negative heads.

    def add(self, statement: Statement) -> list[Statement] | None:
        """Returns the statements that a directive brings in."""
        head, body, neck = statement.term, "true", ""
        if isinstance(head, Structure):
            if (head.name, len(head.args)) not in _SPECIAL:
                fact = Clause(head.args, body, statement)
                self.database.relation(head.name, len(head.args)).add(fact)
                return None
            if head.name in (":-", "?-") and len(head.args) == 1:
                return self.directives.run(head.args[0], statement)
            if head.name in NECKS:
                neck, (head, body) = head.name, head.args
        if has_functor(head, "~", 2):
            self._declare(head, body, statement)
        elif has_functor(head, "::", 2):
            self._choose([head.args], body, statement)
        elif has_functor(head, ";", 2) or (neck != ":=" and _is_annotated(head)):
            self._choose(list(map(_annotated, operands(head, ";"))), body, statement)
        else:
            self._define(head, Clause((), body, statement))
        return None

    def _define(self, head: Term, clause: Clause) -> None:
        database = self.database
        if signature(head) in NEGATIONS:
            database, head = self.denials, head.args[0]
        _check_head(head, "a clause's head")
        name, clause.head = parts(head)
        is_nested = type(head) is not str and head.depth > 1
        if is_nested and any(has_functor(arg, AGGREGATE, 2) for arg in clause.head):
            _aggregate(clause)
        database.relation(name, len(clause.head)).add(clause)

    def _choose(self, options: list[tuple[Term, ...]], body: Term, statement: Statement) -> None:
        probabilities, heads = zip(*options, strict=True)
        if type(heads[0]) is Real:
            hint = f"write {brief(make('::', heads[0], probabilities[0]))}"
            raise ModelError("the probability comes before `::`, and the head after it", hint=hint)
        if any(signature(head) in (("evidence", 1), ("evidence", 2)) for head in heads):
            hint = "observe a noisy sensor instead: 0.9::seen :- a. evidence(seen)."
            raise ModelError("evidence cannot have a probability", hint=hint)
        for probability in probabilities:
            if type(probability) is Real:
                top, bottom = probability.value.as_integer_ratio()
            else:
                top, bottom = probability if type(probability) is int else 0, 1
            if not 0 <= top <= bottom:
                problem = f"a probability lies between 0 and 1, but this is {brief(probability)}"
                raise ModelError(problem, hint="write 30% as 0.3")
        choice = Choice(heads, probabilities)
        for position, head in enumerate(heads):
            self._define(head, Clause((), body, statement, choice, position))

    def _declare(self, head: Term, body: Term, statement: Statement) -> None:
        declaration = Declaration(tuple(operands(head.args[0], ",")), head.args[1])
        for position, name in enumerate(declaration.names):
            _check_head(name, "a random variable's name")
            functor, args = parts(name)
            clause = Clause(args, body, statement, declaration, position)
            self.database.variable(functor, len(args)).add(clause)

    def finish(self) -> None:
        self.directives.check()
        observations.convert(self.database)
        checks.check(self.database)
        if self.database.sliced:
            slices.finish(self.database, self.directives.copies)
        for denied in self.denials.relations.values():
            self._subtract(denied)

    def _subtract(self, denied: Predicate) -> None:
        """With negative heads, an atom holds if some clause gives it and none denies it."""
        relations, name, arity = self.database.relations, denied.name, denied.arity
        given = self.database.relation(name, arity)
        del relations[name, arity]
        relations[f"$given {name}", arity], relations[f"$denied {name}", arity] = given, denied
        args = tuple(Variable(f"A{i}") for i in range(arity))
        denial = make("\\+", compound(f"$denied {name}", args))
        body = make(",", compound(f"$given {name}", args), denial)
        self.database.relation(name, arity).add(Clause(args, body, denied.clauses[0].statement))


def _aggregate(clause: Clause) -> None:
    """In `total(Group, sum<X>) :- Body`, the last argument is a function of each group's values."""
    *keys, last = clause.head
    if clause.origin or any(has_functor(key, AGGREGATE, 2) for key in keys):
        hint = "write total(Group, sum<X>) :- Body, and use it in another clause"
        raise ModelError("an aggregate is the last argument of a plain rule's head", hint=hint)
    group, result = make_list(keys), Variable("_#aggregate")
    clause.head = *keys, result
    clause.body = make("aggregate", *last.args, group, clause.body, make(",", group, result))


def _is_annotated(head: Term) -> bool:
    """Whether this is `head : probability`, as LPADs write it."""
    if not has_functor(head, ":", 2):
        return False
    weight = head.args[1]
    formula = subterms([weight], lambda term: term.name in ("+", "-", "*"))
    return all(
        type(part) in (int, Real, Variable) or signature(part) in _OPERATIONS for part in formula
    )


def _annotated(head: Term) -> tuple[Term, ...]:
    if has_functor(head, "::", 2):
        return head.args
    if _is_annotated(head):
        return head.args[::-1]
    problem = f"{brief(head)} is one of several heads, but has no probability"
    raise ModelError(problem, hint="write 0.3::a; 0.7::b")


def _check_head(head: Term, role: str) -> None:
    if not is_callable(head):
        hint = "start it with a lower-case letter"
        raise ModelError(f"{role} must be an atom or a compound, not {brief(head)}", hint=hint)
    if (found := signature(head)) not in _SPECIAL:
        return
    name = parts(head)[0]
    if name == ":":
        raise scope.qualified(head)
    if name == "-->":
        raise UnsupportedError(
            "grammar rules (-->) are not supported", hint="write ordinary clauses"
        )
    hints = {
        ",": "end each fact with a full stop, join exclusive heads by `;`, and write 0.3, not 0,3",
        "~=": "declare a variable with `~`; observe it with evidence(x ~= value)",
        "=": _DERIVED,
        "is": _DERIVED,
        "~": "put the probability in the body or the distribution",
    }
    assert found is not None
    problem = f"{role} cannot be the built-in {name}/{found[1]}"
    raise ModelError(problem, hint=hints.get(name, "choose another name"))
