"""Compiles `=`, `==`, `is` and their kin.

They treat terms as Prolog does, unless a side is written as a random variable or as arithmetic on
one. Then they look at its value.
"""

from __future__ import annotations

from hplp.languages.prolog.engine.compiler import Compiler
from hplp.languages.prolog.engine.control import Negation, Relate, Unify
from hplp.languages.prolog.engine.step import Step
from hplp.languages.prolog.engine.usage import feeds_arithmetic_only
from hplp.languages.prolog.numbers.steps import Compare, Is
from hplp.languages.prolog.random.steps import Observe
from hplp.languages.prolog.terms import (
    NUMERIC,
    Term,
    Variable,
    make,
    signature,
    variables,
)


def _is_random(compiler: Compiler, term: Term) -> bool:
    """Whether `term` is written as a random variable, or as ground arithmetic on one."""
    return not compiler.clause.library and compiler.engine.declared.is_random(term)


def observe(compiler: Compiler, name: Term, value: Term) -> list[Step]:
    return [Observe(name, value, feeds_arithmetic_only(value, compiler.head, compiler.goals))]


def _differs(compiler: Compiler, name: Term, value: Term) -> list[Step]:
    """It needs the value, so it fails where the variable does not exist."""
    exists = Observe(name, compiler.temporary(), symbolic=True, exists=True)
    return [exists, Negation(*compiler.apart(make("~=", name, value), variables(name, value)))]


def relate(operator: str, compiler: Compiler, left: Term, right: Term) -> list[Step]:
    name, other = (left, right) if _is_random(compiler, left) else (right, left)
    if not _is_random(compiler, name):
        return as_terms(operator, compiler, left, right)
    is_name = signature(name) in compiler.engine.database.variables
    if type(other) is not Variable:
        by_value = is_name or type(other) in NUMERIC or _is_random(compiler, other)
        return (as_values if by_value else as_terms)(operator, compiler, name, other)
    if is_name and "==" not in operator:
        return as_values(operator, compiler, name, other)
    if name in compiler.engine.labels:
        return as_terms(operator, compiler, name, other)
    # It depends on what the Prolog variable holds by then: `S = x + y` still builds a term.
    guard = make("$is_value" if is_name else "number", other)
    values, terms = (make(f"${way} {operator}", name, other) for way in ("values", "terms"))
    return compiler.steps(make(";", make("->", guard, values), terms))


def as_values(operator: str, compiler: Compiler, name: Term, value: Term) -> list[Step]:
    return (_differs if operator[0] == "\\" else observe)(compiler, name, value)


def as_terms(operator: str, _compiler: Compiler, left: Term, right: Term) -> list[Step]:
    if operator == "=":
        return [Unify(left, right)]
    return [Relate(left, right, wanted=operator == "==", identity="==" in operator)]


def fetch_ordered(
    compiler: Compiler, name: str, args: tuple[Term, ...]
) -> tuple[list[Step], tuple[Term, ...]]:
    """In `x @< 2` and its kin, a side written as a random variable stands for its value."""
    if name not in ("@<", "@>", "@=<", "@>=", "compare"):
        return [], args
    slots = {arg: compiler.temporary() for arg in args[-2:] if _is_random(compiler, arg)}
    fetches: list[Step] = [Observe(arg, slot, symbolic=False) for arg, slot in slots.items()]
    return fetches, tuple(slots.get(arg, arg) for arg in args)


def assign(compiler: Compiler, result: Term, value: Term) -> list[Step]:
    if _is_random(compiler, result):
        return [Compare(compiler.engine, "=:=", result, value)]
    return [Is(compiler.engine, result, value)]
