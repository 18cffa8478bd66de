"""Type tests, and the built-ins that take terms apart and put them together."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

from hplp.languages.prolog.builtins.registry import Context, Solutions, builtin
from hplp.languages.prolog.database import Choice
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import (
    NIL,
    NUMERIC,
    OPEN,
    Real,
    Structure,
    Symbolic,
    Term,
    Text,
    Variable,
    compound,
    has_functor,
    is_callable,
    make,
    make_list,
    parts,
    rewrite,
    split_list,
    variables,
)
from hplp.languages.prolog.unification import Key, freeze, import_key, make_key
from hplp_solver.distributions.terms import is_whole
from hplp_solver.errors import ModelError, UnsupportedError
from hplp_solver.ir.nodes import postorder


def _is_atomic(term: Term) -> bool:
    return type(term) is not Variable and not isinstance(term, Structure)


def _is_list(term: Term) -> bool:
    """As in ProbLog, a list whose tail is still open counts."""
    items, tail = split_list(term)
    return tail == NIL or (bool(items) and type(tail) is Variable)


_TYPES: dict[str, Callable[[Term], bool]] = {
    "var": lambda term: type(term) is Variable,
    "nonvar": lambda term: type(term) is not Variable,
    "atom": lambda term: type(term) is str,
    "string": lambda term: type(term) is Text,
    "number": lambda term: type(term) in NUMERIC,
    "atomic": _is_atomic,
    "primitive": _is_atomic,
    "simple": lambda term: not isinstance(term, Structure),
    "compound": lambda term: isinstance(term, Structure),
    "callable": is_callable,
    "ground": lambda term: type(term) not in OPEN,
    "is_list": _is_list,
    "dbreference": lambda term: False,
}
for _name, _test in _TYPES.items():
    # A name that is passed on is still an atom or a compound, but its value may be a number.
    builtin(
        1,
        _name,
        reads=[] if _name in ("var", "nonvar", "ground") else [0],
        passed="value" if _name in ("number", "string", "is_list") else "name",
    )(lambda _, term, test=_test: test(term))

builtin(0, "true", "otherwise", "nl")(lambda _: True)
builtin(2, "nocache")(lambda *_: True)
builtin(0, "fail", "false")(lambda _: False)
for _arity in range(1, 10):  # The library prints nothing.
    builtin(_arity, "write", "writeln", "writenl", "print", "debugprint", "format")(lambda *_: True)


def _number_type(wanted: type) -> Callable[[Context, Term], Solutions]:
    def test(context: Context, term: Term) -> Solutions:
        if type(term) is not Symbolic:
            return type(term) is wanted
        symbols, graph = context.engine.symbols, context.engine.graph
        if symbols.untyped and not symbols.untyped.isdisjoint(postorder([term.node])):
            raise UnsupportedError(
                "a sum or extreme of uncertain floats is one random number, which has no type",
                hint="test its value instead, as in X =:= floor(X)",
            )
        if is_whole(term.node):
            return wanted is int
        wholes = [v for v in symbols.values(term.node) or () if type(symbols.term(v)) is int]
        whole = graph.disjoin([symbols.test(term.node, value) for value in wholes])
        return [(term, whole if wanted is int else graph.negate(whole))]

    return test


builtin(1, "integer", "rational", reads=[0])(_number_type(int))
builtin(1, "float", reads=[0])(_number_type(Real))


def _error(context: Context, *terms: Term) -> Solutions:
    words = (t if type(t) is str else t.value if type(t) is Text else brief(t) for t in terms)
    raise ModelError(f"the program raised an error: {' '.join(words)}")


for _arity in range(1, 10):
    builtin(_arity, "error")(_error)


@builtin(3, "functor")
def _functor(context: Context, term: Term, name: Term, arity: Term) -> Solutions:
    if isinstance(term, Structure):
        return [(term, term.name, len(term.args))]
    if type(term) is not Variable:
        return [(term, term, 0)]
    if not _is_atomic(name) or (context.integer(arity) and type(name) is not str):
        raise context.wrong("a name", name)
    args = tuple(context.fresh() for _ in range(context.size(arity)))
    return [(compound(name, args), name, arity)] if arity >= 0 else []


@builtin(3, "arg")
def _arg(context: Context, position: Term, term: Term, _value: Term) -> Solutions:
    if not is_callable(term):
        raise context.wrong("a compound", term)
    args = parts(term)[1]
    if type(position) is int:
        return [(position, term, args[position - 1])] if 0 < position <= len(args) else []
    return [(i, term, arg) for i, arg in enumerate(args, 1)]


@builtin(2, "=..")
def _univ(context: Context, term: Term, listed: Term) -> Solutions:
    if isinstance(term, Structure):
        return [(term, make_list([term.name, *term.args]))]
    if type(term) is not Variable:
        return [(term, make_list([term]))]
    name, *args = context.items(listed) or [term]
    if not _is_atomic(name) or (args and type(name) is not str):
        raise context.wrong("a list that starts with a name", listed)
    return [(compound(name, tuple(args)), listed)]


@builtin(2, "copy_term")
def _copy(context: Context, term: Term, _copy: Term) -> Solutions:
    return [(term, import_key((term,), context.state[0])[0])]


@builtin(2, "term_variables")
def _term_variables(context: Context, term: Term, _found: Term) -> Solutions:
    return [(term, make_list(variables(term)))]


@builtin(2, "subsumes_term", "subsumes_chk")
def _subsumes(context: Context, general: Term, specific: Term) -> Iterator[Any]:
    frame = context.state[0][:]
    for variable in variables(specific):
        frame[variable.index] = freeze(variable)
    for _, condition in (yield from context.matcher.match((frame, ()), general, specific)):
        yield general, specific, *condition


@builtin(2, "=@=", splits="all", reads=[0, 1], passed="error")
def _variant(context: Context, left: Term, right: Term) -> Solutions:
    return make_key([left], context.state[0]) == make_key([right], context.state[0])


builtin(2, "\\=@=", splits="all", reads=[0, 1], passed="error")(lambda *args: not _variant(*args))


@builtin(3, "numbervars", splits="arguments")
def _numbervars(context: Context, term: Term, start: Term, _end: Term) -> Solutions:
    numbers = count(context.integer(start))
    names = {variable: make("$VAR", next(numbers)) for variable in variables(term)}
    return [(rewrite(term, names.get), start, next(numbers))]


@builtin(2, "varnumbers")
def _varnumbers(context: Context, term: Term, _copy: Term) -> Solutions:
    known: dict[Term, Variable] = {}

    def replace(part: Term) -> Term:
        return known.setdefault(part, context.fresh()) if has_functor(part, "$VAR", 1) else None

    return [(term, rewrite(term, replace))]


@builtin(3, "clause")
def _clause(context: Context, head: Term, _body: Term, _probability: Term) -> Iterator[Key]:
    if not is_callable(head):
        raise context.wrong("a head", head)
    name, args = parts(head)
    predicate = context.engine.database.relations.get((name, len(args)))
    for clause in (
        predicate.candidates(args, context.engine.declared.by_value(predicate, args))
        if predicate
        else ()
    ):
        origin = clause.origin
        weight = origin.probabilities[clause.position] if isinstance(origin, Choice) else 1
        found = compound(name, clause.head), clause.body, weight
        yield tuple(import_key(found, context.state[0]))


@builtin(2, "succ", splits="arguments", reads=[0, 1], generic=True)
def _succ(context: Context, before: Term, after: Term) -> Solutions:
    if type(before) is Symbolic and context.engine.attempt.generic:
        graph = context.engine.graph
        return [(before, Symbolic(graph.add(before.node, graph.const(1))))]
    if type(before) is not Variable:
        return [(before, context.integer(before) + 1)]
    return [(after - 1, after)] if context.integer(after) > 0 else []


@builtin(3, "plus", splits="arguments", reads=[0, 1, 2])
def _plus(context: Context, a: Term, b: Term, total: Term) -> Solutions:
    if type(a) is Variable:
        return [(context.integer(total) - context.integer(b), b, total)]
    if type(b) is Variable:
        return [(a, context.integer(total) - context.integer(a), total)]
    return [(a, b, context.integer(a) + context.integer(b))]
