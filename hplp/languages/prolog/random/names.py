"""The names of random variables, and the mistakes that can be made in them."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

from hplp.languages.prolog import scope
from hplp.languages.prolog.database import Predicate, nearest
from hplp.languages.prolog.numbers.functions import FUNCTIONS
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import (
    NUMERIC,
    Pattern,
    Structure,
    Symbolic,
    Term,
    Variable,
    compound,
    has_functor,
    is_callable,
    parts,
    signature,
    subterms,
)
from hplp_solver.errors import HplpError, ModelError

if TYPE_CHECKING:
    from hplp.languages.prolog.engine.machine import Engine


def is_expression(engine: Engine, term: Term) -> bool:
    """Whether `term` applies arithmetic functions to numbers and random variables."""
    function, declared = engine.arithmetic.function, engine.database.variables
    return isinstance(term, Structure) and all(
        type(part) in NUMERIC or function(signature(part)) or signature(part) in declared
        for part in subterms([term], lambda t: signature(t) not in declared)
    ) and signature(term) not in declared  # fmt: skip


def _is_spelt(engine: Engine, predicate: Predicate, position: int, part: Term) -> bool:
    """Whether a declaration's head has this functor there, which makes it plain syntax."""
    key = (_is_spelt, predicate, position)
    if key not in engine.memo:
        args = (clause.head[position] for clause in predicate.clauses)
        engine.memo[key] = set(map(signature, subterms(args, lambda _: True)))
    return signature(part) in engine.memo[key]


def random_part(
    engine: Engine, predicate: Predicate, name: Term, positions: Iterable[int]
) -> Term | None:
    """The first symbolic number or random variable inside a name. It checks the name on its way."""
    declared = engine.database.variables
    for position in positions:
        arg = name.args[position]
        if type(arg) is int:
            continue
        edge = has_functor(arg, "-", 2) and "e" in arg.args  # As in e-e, which is no difference.
        spelt = isinstance(arg, Structure) and _is_spelt(engine, predicate, position, arg)
        if is_expression(engine, arg) and not (spelt or edge):
            raise _unevaluated(name, position)
        for part in subterms([arg], lambda _: True):
            if type(part) is Symbolic and engine.symbols.is_constant(part.node):
                continue
            if type(part) is Symbolic or (
                type(part) is not Pattern
                and signature(part) in declared
                and not _is_spelt(engine, predicate, position, part)
            ):
                return part
    return None


def _unevaluated(name: Structure, position: int) -> ModelError:
    args = [brief(arg) if i != position else "J" for i, arg in enumerate(name.args)]
    return ModelError(
        f"the name {brief(name)} holds arithmetic, but arguments are not evaluated",
        hint=f"compute it first: J is {brief(name.args[position])}, {name.name}({', '.join(args)})",
    )


def undeclared(predicate: Predicate, name: Term) -> ModelError:
    heads = [brief(predicate.atom(clause.head)) for clause in predicate.clauses[:2000]]
    close = get_close_matches(brief(name), heads, 1, 0.0)
    return ModelError(f"no declaration matches {brief(name)}", hint=f"did you mean {close[0]}?")


def not_a_value(engine: Engine, term: Term, wanted: str) -> HplpError:
    """For a term that stands where a number or a random variable must."""
    if type(term) is Variable:
        hint = "bind it earlier in the body; a random variable's name starts in lower case"
        return ModelError(f"{brief(term)} is unbound where {wanted} is needed", hint=hint)
    if has_functor(term, ":", 2):
        return scope.qualified(term)
    if signature(term) in scope.FUNCTIONS:
        hint = "declare a random variable with `~`, and compare it"
        return scope.refuse((f"the function {brief(term)}", hint))
    hint = ""
    if is_callable(term):
        name, args = parts(term)
        if (name, len(args)) in engine.database.relations:
            hint = f"{name}/{len(args)} is a predicate: call it as a goal"
        elif (name, len(args) + 1) in engine.database.relations:
            call = brief(compound(name, (*args, Variable("V"))))
            hint = f"a fact is no function: call {call} in the body, and use V"
        else:
            hint = (
                nearest(name, len(args), engine.database.variables)
                or (nearest(name, len(args), FUNCTIONS) if args else "")
                or f"declare it, as in {brief(term)} ~ normal(0, 1)."
            )
    return ModelError(f"{brief(term)} is not {wanted}", hint=hint)
