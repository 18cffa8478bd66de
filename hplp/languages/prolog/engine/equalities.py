"""Compiles `=`, `==`, `is` and their kin.

They treat terms as Prolog does, unless a side is written as a random variable or as arithmetic on
one. Then they look at its value.
"""

from __future__ import annotations

from hplp.languages.prolog.database import nearest
from hplp.languages.prolog.engine.compiler import Compiler
from hplp.languages.prolog.engine.control import Relate, Unify
from hplp.languages.prolog.engine.step import Fault, Step
from hplp.languages.prolog.engine.usage import feeds_arithmetic_only
from hplp.languages.prolog.numbers.steps import Compare, Is
from hplp.languages.prolog.random.steps import Observe
from hplp.languages.prolog.syntax.operators import EQUALITIES
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import (
    NUMERIC,
    Pattern,
    Term,
    Variable,
    make,
    signature,
    subterms,
)
from hplp_solver.errors import ModelError


def _is_random(compiler: Compiler, term: Term) -> bool:
    """Whether `term` is written as a random variable, or as ground arithmetic on one."""
    return not compiler.clause.library and compiler.engine.declared.is_random(term)


def observe(compiler: Compiler, name: Term, value: Term, strict: bool = False) -> list[Step]:
    symbolic = feeds_arithmetic_only(value, compiler.head, compiler.goals)
    return [Observe(name, value, symbolic, strict=strict)]


def relate(operator: str, compiler: Compiler, left: Term, right: Term) -> list[Step]:
    name, other = (left, right) if _is_random(compiler, left) else (right, left)
    if not _is_random(compiler, name):
        if hint := _misspelt(compiler, left, right):
            problem = f"neither {brief(left)} nor {brief(right)} is a random variable"
            return [Fault(lambda: ModelError(problem, hint=hint))]
        return as_terms(operator, compiler, left, right)
    is_name = signature(name) in compiler.engine.database.variables
    if type(other) is Pattern and "==" in operator and not _is_random(compiler, other):
        return as_terms(operator, compiler, name, other)  # It must not bind.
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


def _misspelt(compiler: Compiler, left: Term, right: Term) -> str:
    """Two different constants are compared only by a slip, if one is almost a variable's name."""
    declared = compiler.engine.database.variables
    if compiler.clause.library or Variable in (type(left), type(right)):
        return ""
    if signature(left) == signature(right) or not _is_written(compiler, left, right):
        return ""
    hints = (nearest(*found, declared) for side in (left, right) if (found := signature(side)))
    return next(filter(None, hints), "")


def _is_written(compiler: Compiler, left: Term, right: Term) -> bool:
    """Whether the source has this test, which was not put together by call/N."""
    wanted = signature(left), signature(right)
    parts = subterms([compiler.clause.statement.term], bool)
    tests = (part for part in parts if signature(part) in [(name, 2) for name in EQUALITIES])
    return any(tuple(map(signature, test.args)) == wanted for test in tests)


def as_values(operator: str, compiler: Compiler, name: Term, value: Term) -> list[Step]:
    if operator[0] == "\\":
        return [Observe(name, value, symbolic=True, differs=True)]
    return observe(compiler, name, value, strict=True)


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
