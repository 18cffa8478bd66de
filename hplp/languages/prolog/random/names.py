"""The names of random variables, and the mistakes that can be made in them."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches
from functools import partial

from hplp.languages.prolog import scope
from hplp.languages.prolog.database import Predicate, nearest
from hplp.languages.prolog.engine.machine import Engine
from hplp.languages.prolog.numbers.functions import FUNCTIONS
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import (
    OPEN,
    Pattern,
    Real,
    Structure,
    Symbolic,
    Term,
    Text,
    Variable,
    compound,
    has_functor,
    indicator,
    is_callable,
    parts,
    signature,
    subterms,
)
from hplp_solver.errors import HplpError, ModelError, UnsupportedError

MAX_GUESSES = 8  # At a mistyped name.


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
        if engine.declared.is_expression(arg) and not (spelt or edge):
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
    args = tuple(arg if i != position else Variable("J") for i, arg in enumerate(name.args))
    computed = brief(compound(name.name, args))
    return ModelError(
        f"the name {brief(name)} holds arithmetic, but arguments are not evaluated",
        hint=f"compute it first: J is {brief(name.args[position])}, {computed}",
    )


def undeclared(predicate: Predicate, name: Term) -> ModelError:
    heads = [brief(predicate.atom(clause.head)) for clause in predicate.clauses[:2000]]
    close = get_close_matches(brief(name), heads, 1, 0.0)
    return ModelError(f"no declaration matches {brief(name)}", hint=f"did you mean {close[0]}?")


def nonexistent(engine: Engine, name: Term) -> ModelError:
    hint = f"to ask whether it exists, write {brief(name)} ~= _"
    if meant := next(filter(partial(_has_declaration, engine), _similar(engine, name)), None):
        hint = f"did you mean {brief(meant)}? If not, test that it exists: {brief(name)} ~= _"
    problem = f"{brief(name)} exists in no world: none of its declarations gives it a value"
    return ModelError(problem, hint=hint)


def _similar(engine: Engine, name: Term) -> list[Term]:
    """The name with one argument changed to a constant of the program, the closest first."""
    functor, args = parts(name)
    constants: dict[str, list[Term]] = {}
    for term in engine.database.constants:
        if type(term) in (str, int, Real, Text):
            constants.setdefault(_spelling(term), []).append(term)
    scored = [
        (-SequenceMatcher(None, text, _spelling(arg)).ratio(), brief(term), i, term)
        for i, arg in enumerate(args)
        for text in get_close_matches(_spelling(arg), constants, MAX_GUESSES, 0.5)
        for term in constants[text]
        if term != arg and type(arg) is not Variable
    ]
    best = sorted(scored, key=lambda guess: guess[:3])[:MAX_GUESSES]
    return [compound(functor, (*args[:i], term, *args[i + 1 :])) for _, _, i, term in best]


def _spelling(term: Term) -> str:
    return brief(term).strip("'\"").casefold()


def _has_declaration(engine: Engine, name: Term) -> bool:
    predicate = engine.database.variables[name.name, len(name.args)]
    key = tuple(None if type(arg) in OPEN else arg for arg in name.args)
    try:
        return bool(engine.solve(predicate, key, engine.attempt).rows)
    except HplpError:
        return False


def name_or_value(left: Term, right: Term, listed: bool = False) -> UnsupportedError:
    a, b = brief(left), brief(right)
    as_names = "collect them with findall/3" if listed else f"list them in facts: variable({a})"
    return UnsupportedError(
        f"this goal could compare {a} and {b} as names or by their values",
        hint=f"for their values, fetch each first with `Name ~= V`; for the names, {as_names}",
    )


def label_or_name(atom: Term) -> UnsupportedError:
    problem = f"{brief(atom)} is both a random variable and another one's value"
    return UnsupportedError(f"{problem}, and here it could be either", hint="rename one of them")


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
            hint = f"{indicator(name, len(args))} is a predicate: call it as a goal"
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
