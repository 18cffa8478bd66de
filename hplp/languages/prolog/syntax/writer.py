"""Writes terms as Prolog text."""

from __future__ import annotations

import re
from contextlib import suppress
from decimal import Context, Decimal
from fractions import Fraction
from operator import mul

import numpy as np

from hplp.languages.prolog.syntax.operators import INFIX, PREFIX
from hplp.languages.prolog.terms import (
    CONS,
    NIL,
    OPTIONAL,
    Real,
    Structure,
    Symbolic,
    Term,
    Variable,
    is_sliced,
    split_list,
    unsliced,
)
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Apply, CredalVar, Node, Sum, Var, postorder
from hplp_solver.ir.ranges import enclose

MAX_PIECES = 1_000_000  # A term that shares its subterms can be exponentially long.
ARGUMENT = 999
_BARE = re.compile(r"[^\W\d_]\w*|[-+*/\\^<>=~:.?@#&$]+|\[\]|\{\}|!|;")
_TIGHT = frozenset({"-", "/", ":", "^", "::"})


def write(term: Term, priority: int = 1200) -> str:
    pieces: list[str] = []
    stack: list[str | tuple[Term, int]] = [(term, priority)]
    while stack and len(pieces) < MAX_PIECES:
        item = stack.pop()
        if isinstance(item, str):
            pieces.append(item)
        elif isinstance(item[0], Structure):
            stack += reversed(_layout(*item))
        else:
            pieces.append(_leaf(item[0]))
    return "".join(pieces) + "..." * bool(stack)


def brief(term: Term) -> str:
    """For messages."""
    text = write(term)
    return text if len(text) <= 120 else text[:117] + "..."


def _layout(term: Structure, limit: int) -> list[str | tuple[Term, int]]:
    name, args = term.name, term.args
    body: list[str | tuple[Term, int]]
    if name == CONS and len(args) == 2:
        items, tail = split_list(term)
        body = [] if tail == NIL else ["|", (tail, ARGUMENT)]
        return ["[", *_commas(items), *body, "]"]
    if name == OPTIONAL:
        return ["<random list>"]
    if is_sliced(term):
        time = args[-1]
        shifted = isinstance(time, Structure) and time.name in "+-" and len(time.args) == 2
        body = [(time.args[0], 0), time.name, (time.args[1], 0)] if shifted else [(time, 0)]
        return [(unsliced(term), 0), ":", *body]
    if name == "{}" and len(args) == 1:
        return ["{", (args[0], 1200), "}"]
    if len(args) == 2 and name in INFIX:
        priority, left, right = INFIX[name]
        sign = ", " if name == "," else name if name in _TIGHT else f" {name} "
        body = [(args[0], left), sign, (args[1], right)]
    elif len(args) == 1 and name in PREFIX and type(args[0]) not in (int, Real):
        priority = PREFIX[name]
        body = [name + " " * name.isalpha(), (args[0], priority)]
    else:
        return [_leaf(name), "(", *_commas(list(args)), ")"]
    return ["(", *body, ")"] if priority > limit else body


def _commas(items: list[Term]) -> list[str | tuple[Term, int]]:
    pieces: list[str | tuple[Term, int]] = []
    for item in items:
        pieces += ", ", (item, ARGUMENT)
    return pieces[1:]


def _leaf(term: Term) -> str:
    if type(term) is str:
        if _BARE.fullmatch(term) and not term[0].isupper() and term != CONS:
            return term
        return "'" + term.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n") + "'"
    if type(term) is int:
        return str(Decimal(term))  # `str` refuses integers of over 4,300 digits.
    if type(term) is Real:
        return _decimal(term.value)
    if type(term) is Variable:
        return term.name.partition("#")[0] or "_"
    if type(term) is Symbolic:
        return _symbolic(term.node)
    return "_" if term is None else str(term)


def _decimal(value: Fraction) -> str:
    """Exactly if it is short, and otherwise rounded as ProbLog prints it."""
    exact = Context(prec=20).divide(value.numerator, value.denominator)
    if Fraction(exact) != value:
        if 0.001 <= abs(value) < 1e15:
            return repr(round(float(value), 15))
        exact = Context(prec=15).plus(exact)
    exact = exact.normalize(Context(prec=20))
    if value and not -5 < exact.adjusted() < 16:
        digits, _, exponent = f"{exact:e}".partition("e")
        return f"{digits}e{int(exponent):+03}"
    text = f"{exact:f}"
    return text if "." in text else text + ".0"


def _symbolic(root: Node) -> str:
    """A random variable by its name, and an irrational constant by its first digits."""
    if isinstance(root, Var | CredalVar):
        return str(root.name)
    nodes = postorder([root], lambda node: type(node) is not Var)
    if any(isinstance(node, Var | CredalVar) for node in nodes):
        return "<random>"
    values: dict[Node, float] = {}
    with suppress(ArithmeticError, TypeError, ValueError), np.errstate(all="ignore"):
        for node in nodes:
            values[node] = _estimate(node, [values[arg] for arg in node.args])
        return _decimal(Fraction(repr(round(values[root], 15) or values[root])))
    return "<number>"


def _estimate(node: Node, args: list[float]) -> float:
    if type(node) is Sum:
        return float(node.offset + sum(map(mul, node.weights, args)))
    if type(node) is Apply:
        return np.asarray(node.operator.array(*np.array(args)[:, None])).item()
    if (number := number_of(node)) is not None:
        return float(number)
    extent = enclose(node)
    return (float(extent.lo) + float(extent.hi)) / 2
