"""The goals that compile to steps of their own, rather than to a call or a plain built-in."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from hplp.languages.prolog.database import Choice, Predicate, Signature
from hplp.languages.prolog.engine import equalities
from hplp.languages.prolog.engine.aggregates import Aggregate, AtLeast
from hplp.languages.prolog.engine.arguments import Arguments
from hplp.languages.prolog.engine.calls import MetaCall, PredicateCall
from hplp.languages.prolog.engine.collect import Collect
from hplp.languages.prolog.engine.compiler import Compiler
from hplp.languages.prolog.engine.control import FirstSolution, Negation, Possible, Try
from hplp.languages.prolog.engine.step import Step
from hplp.languages.prolog.numbers.steps import Between, Compare
from hplp.languages.prolog.random.definitions import Draw, Gensym
from hplp.languages.prolog.random.steps import Fetch
from hplp.languages.prolog.syntax.operators import COMPARISONS, EQUALITIES
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import (
    NIL,
    Term,
    Variable,
    has_functor,
    make,
    operands,
    parts,
    signature,
    variables,
)
from hplp_solver.errors import ModelError

GOALS: dict[Signature, Callable[..., list[Step]]] = {}


def _goal(
    arity: int, *names: str
) -> Callable[[Callable[..., list[Step]]], Callable[..., list[Step]]]:
    def register(function: Callable[..., list[Step]]) -> Callable[..., list[Step]]:
        GOALS.update({(name, arity): function for name in names})
        return function

    return register


def _sequence(compiler: Compiler, goal: Term) -> list[Step]:
    return [step for part in operands(goal, ",") for step in compiler.steps(part)]


@_goal(2, ",")
def _conjunction(compiler: Compiler, left: Term, right: Term) -> list[Step]:
    return _sequence(compiler, make(",", left, right))


@_goal(2, ";")
def _disjunction(compiler: Compiler, left: Term, right: Term) -> list[Step]:
    whole, before = make(";", left, right), []
    # Each instance of a probabilistic rule's variables is a choice of its own.
    kept = (
        variables(whole) if isinstance(compiler.clause.origin, Choice) else compiler.shared(whole)
    )
    if has_functor(left, "*->", 2):
        whole = make(";", make(",", *left.args), make(",", make("\\+", left.args[0]), right))
    elif has_functor(left, "->", 2):
        (condition, then), flag = left.args, compiler.temporary()
        before = [_test(compiler, condition, flag)]
        ways = make(",", make("==", flag, "then"), then), make(",", make("==", flag, "else"), right)
        whole = make(";", *ways)
        kept = variables(flag, *set(variables(whole)).intersection([*kept, *variables(condition)]))
        kept.sort(key=lambda variable: variable.index)
    return [*before, _branch(compiler, whole, kept)]


def _branch(compiler: Compiler, goal: Term, kept: list[Variable]) -> Step:
    predicate, arguments = compiler.apart(goal, kept)
    predicate.gives_sublists = True
    return PredicateCall(predicate, arguments)


def _test(compiler: Compiler, goal: Term, flag: Variable | None) -> Step:
    predicate, arguments = compiler.apart(goal, compiler.shared(goal))
    predicate.first_only = predicate.gives_sublists = True
    return FirstSolution(predicate, arguments, flag)


@_goal(2, "->")
def _if_then(compiler: Compiler, condition: Term, then: Term) -> list[Step]:
    return [_test(compiler, condition, None), _branch(compiler, then, variables(then))]


GOALS["*->", 2] = _conjunction


@_goal(1, "once")
def _once(compiler: Compiler, goal: Term) -> list[Step]:
    return [_test(compiler, goal, None)]


@_goal(1, "ignore")
def _ignore(compiler: Compiler, goal: Term) -> list[Step]:
    return [_test(compiler, goal, compiler.temporary())]


@_goal(1, "\\+", "not")
def _negation(compiler: Compiler, goal: Term) -> list[Step]:
    if predicate := compiler.called(goal):
        return [Negation(predicate, compiler.arguments(parts(goal)[1]))]
    return [Negation(*compiler.apart(goal, compiler.shared(goal)))]


@_goal(2, "forall")
def _forall(compiler: Compiler, condition: Term, action: Term) -> list[Step]:
    return _negation(compiler, make(",", condition, make("\\+", action)))


@_goal(1, "possible")
def _possible(compiler: Compiler, goal: Term) -> list[Step]:
    return [Possible(*compiler.apart(goal, variables(goal)))]


@_goal(2, "^")
def _exists(compiler: Compiler, _variable: Term, goal: Term) -> list[Step]:
    return [_branch(compiler, goal, variables(goal))]


def _try(compiler: Compiler, *args: Term) -> list[Step]:
    return [Try(*compiler.apart(make("call", *args), variables(*args)))]


for _arity in range(1, 10):
    GOALS["call", _arity] = GOALS["call_nc", _arity] = lambda _, *args: [MetaCall(*args)]
    GOALS["try_call", _arity] = _try


def _instances(
    compiler: Compiler, template: Term, goal: Term, number: Variable | None = None
) -> tuple[Predicate, Arguments, int]:
    """A predicate for the goal, and how many of its first arguments tell no instances apart.

    Those are marked by `X^`, but may be bound elsewhere. `number` gets the template's value.
    """
    marked: list[Variable] = []
    outside = compiler.shared(goal)
    while has_functor(goal, "^", 2):
        marked, goal = [*marked, *variables(goal.args[0])], goal.args[1]
    shown = variables(template, *(v for v in variables(goal) if v not in marked))
    hidden = [v for v in outside if v not in shown]
    if number is not None:
        goal, shown = make(",", goal, make("is", number, template)), [*shown, number]
    return *compiler.apart(goal, [*hidden, *shown]), len(hidden)


def _collect(mode: str, compiler: Compiler, template: Term, goal: Term, result: Term) -> list[Step]:
    if mode == "findall":
        subgoal = *compiler.apart(goal, variables(template, *compiler.shared(goal))), 0
    else:
        subgoal = _instances(compiler, template, goal)
    return [Collect(*subgoal, template, result, mode)]


@_goal(3, "aggregate_all")
def _aggregate(compiler: Compiler, spec: Term, goal: Term, result: Term) -> list[Step]:
    if type(spec) is Variable or type(goal) is Variable:  # Compiled once they are known.
        return [MetaCall(make("$aggregate", spec, goal), result)]
    return _aggregate_known(compiler, spec, goal, result)


@_goal(3, "$aggregate")
def _aggregate_known(compiler: Compiler, spec: Term, goal: Term, result: Term) -> list[Step]:
    kind = signature(spec)
    if kind in (("bag", 1), ("set", 1)):
        bag = compiler.temporary()
        finish = make("sort" if spec.name == "set" else "=", bag, result)
        return _sequence(compiler, make(",", make("all_or_none", *spec.args, goal, bag), finish))
    if spec == "count":
        return [Aggregate(*_instances(compiler, NIL, goal), "count", result)]
    if kind not in (("sum", 1), ("max", 1), ("min", 1)):
        problem = f"aggregate_all/3 has no aggregate {brief(spec)}"
        hint = "use count, sum(X), max(X), min(X), bag(X) or set(X)"
        raise ModelError(problem, compiler.clause.statement.span(spec), hint)
    subgoal = _instances(compiler, spec.args[0], goal, compiler.temporary())
    return [Aggregate(*subgoal, spec.name, result)]


GOALS["atleast", 2] = lambda _, count, goals: [AtLeast(count, goals)]
GOALS["findall_forward", 3] = partial(_collect, "findall")
for _mode in ("findall", "all", "all_or_none"):
    GOALS[_mode, 3] = partial(_collect, _mode)


GOALS["~=", 2] = equalities.observe
GOALS["is", 2] = equalities.assign
for _name in EQUALITIES:
    GOALS[_name, 2] = partial(equalities.relate, _name)
    GOALS[f"$values {_name}", 2] = partial(equalities.as_values, _name)
    GOALS[f"$terms {_name}", 2] = partial(equalities.as_terms, _name)
GOALS["between", 3] = lambda _, *args: [Between(*args)]
GOALS["sample", 2] = lambda _, distribution, value: [Draw(distribution, value)]
GOALS["gensym", 2] = lambda _, base, atom: [Gensym(base, atom)]
GOALS["true", 1] = lambda _, probability: [Draw(make("flip", probability), "true")]
GOALS["$value", 2] = lambda _, expression, result: [Fetch(expression, result)]


def _compare(name: str, compiler: Compiler, left: Term, right: Term) -> list[Step]:
    return [Compare(compiler.engine, name, left, right)]


GOALS.update({(name, 2): partial(_compare, name) for name in COMPARISONS})
