"""Builds a run of tokens and bracketed groups into a term, by the operator table."""

from __future__ import annotations

from typing import NamedTuple

from lark import Token

from hplp.languages.prolog import scope
from hplp.languages.prolog.syntax import literals
from hplp.languages.prolog.syntax.operators import DECLARATIONS, INFIX, NECKS, PREFIX
from hplp.languages.prolog.syntax.writer import write
from hplp.languages.prolog.terms import (
    NIL,
    Real,
    Term,
    Text,
    Variable,
    compound,
    has_functor,
    make_list,
)
from hplp_solver.errors import HplpError, ParseError

OPERAND, BINARY, UNARY = range(3)
Piece = tuple[int, Term, int]  # Its role, the term or the operator's name, and its offset.
# What other languages write, with what to write here.
_FOREIGN = {
    **dict.fromkeys(["and", "&"], "write `,` for `and`"),
    "or": "write `;` for `or`",
    "if": "write `head :- body`, or (If -> Then ; Else)",
    "!": "write \\+ for `not`, and \\= or =\\= for `differs from`",
    "~": "write \\+ for `not`; `~` stands between a name and its distribution",
}


class Group(NamedTuple):
    """Brackets, whose commas may yet turn out to separate arguments or to be operators."""

    bracket: str
    pieces: list[Piece]
    start_pos: int
    end_pos: int


class MisplacedError(Exception):
    """An error with an offset, on its way to the code that knows the source."""

    def __init__(self, offset: int, error: HplpError) -> None:
        self.offset, self.error = offset, error


def mistake(offset: int, problem: str, hint: str = "") -> MisplacedError:
    return MisplacedError(offset, ParseError(problem, hint=hint))


def classify(items: list[Term]) -> list[Piece]:
    """Tells operands from operators, and joins functors to their arguments."""
    pieces: list[Piece] = []
    position, count, wanted = 0, len(items), True
    while position < count:
        item = items[position]
        position += 1
        at = item.start_pos
        if not wanted:
            if type(item) is Group or item.type not in ("WORD", "SYMBOL") or item not in INFIX:
                raise _missing_operator(items[position - 2], item)
            pieces.append((BINARY, item.value, at))
            wanted = True
            continue
        after = items[position] if position < count else None
        touching = after is not None and after.start_pos == item.end_pos
        if type(item) is Group:
            term = _bracketed(item)
        elif type(term := _token(item)) is not str:
            pass
        elif item.value in (",", "|"):
            raise mistake(at, f"expected a term before `{term}`", "remove it, or add the term")
        elif touching and type(after) is Group and after.bracket == "(":
            term = _call(term, after, at)
            position += 1
            if item.value == "-" and has_functor(term, "-", 1):
                _check_power(term.args[0], items[position : position + 2], at)
        elif touching and item.value == "-" and getattr(after, "type", "") == "NUMBER":
            value = _token(after)
            term = -value if type(value) is int else Real(-value.value)
            position += 1
            _check_power(value, items[position : position + 2], at)
        elif _is_prefix(item, pieces) and _starts_operand(items, position):
            pieces.append((UNARY, term, at))
            continue
        pieces.append((OPERAND, term, at))
        wanted = False
    if wanted and [piece[1] for piece in pieces[-3::2]] == ["<", ">"]:  # As in sum<X>.
        raise MisplacedError(pieces[-4][2], scope.refuse(scope.LIBRARIES["aggregate"]))
    if wanted:
        raise mistake(items[-1].end_pos, f"expected a term after `{items[-1]}`")
    return pieces


def _check_power(base: Term, following: list[Term], at: int) -> None:
    """Prolog raises the negated term to the power, where mathematics negates the power."""
    if following[:1] in (["**"], ["^"]):
        short = len(following) == 2 and getattr(following[1], "type", "") == "NUMBER"
        inner, power = write(base, 0), f" {following[0]} {following[1] if short else '...'}"
        raise mistake(
            at,
            f"-{inner}{power} has two readings: (-{inner}){power} in Prolog, "
            f"and -({inner}{power}) in mathematics",
            "write the one that you mean",
        )


def _is_prefix(token: Token, before: list[Piece]) -> bool:
    opens_directive = len(before) == 1 and before[0][:2] == (UNARY, ":-")
    return token.value in PREFIX or (opens_directive and token.value in DECLARATIONS)


def _starts_operand(items: list[Term], position: int) -> bool:
    if position == len(items):
        return False
    item, *rest = items[position : position + 2]
    if type(item) is Group or item not in INFIX or item in PREFIX:
        return True
    return item.type == "WORD" and (not rest or type(rest[0]) is Group or rest[0] in INFIX)


def _missing_operator(before: Term, item: Term) -> MisplacedError:
    shown = item.bracket if type(item) is Group else item.value[:40]
    if shown == "pr":
        return MisplacedError(item.start_pos, scope.refuse(scope.PRIORITIES))
    if type(item) is Group and item.bracket == "(" and getattr(before, "type", "") == "WORD":
        hint = "a name starts with a lower-case letter, and has no space before its `(`"
    elif getattr(before, "value", "") in ("#", "//"):
        return mistake(before.start_pos, f"`{before}` cannot stand here", "comments start with %")
    elif foreign := _FOREIGN.get(shown) or _FOREIGN.get(getattr(before, "value", "")):
        hint = foreign
    else:
        hint = "end each clause with a full stop, and put commas between goals and arguments"
    return mistake(
        before.end_pos, f"expected a full stop, comma or operator before `{shown}`", hint
    )


def _token(token: Term) -> Term:
    kind, text = token.type, token.value
    if kind == "WORD":
        if text == "_":
            return Variable(f"_#{token.start_pos}")
        return Variable(text) if text[0] == "_" or text[0].isupper() else text
    if kind == "SYMBOL":
        return text
    try:
        if kind == "NUMBER":
            return literals.number(text)
        return literals.unquote(text) if kind == "QUOTED" else Text(literals.unquote(text))
    except HplpError as error:
        raise MisplacedError(token.start_pos, error) from None


def _call(name: str, group: Group, at: int) -> Term:
    if name == "\\+" and group.pieces:  # `\+(a, b)` negates the conjunction, as in ProbLog.
        return compound(name, (build(group.pieces),), at)
    return compound(name, tuple(_arguments(group.pieces)), at)


def _bracketed(group: Group) -> Term:
    pieces = group.pieces
    if group.bracket == "{":
        return compound("{}", (build(pieces),) if pieces else (), group.start_pos)
    if group.bracket == "(":
        if not pieces:
            raise mistake(group.start_pos, "expected a term between these brackets")
        return build(pieces)
    for position, (role, name, _) in enumerate(pieces):
        if role == BINARY and name == "|":
            tail, *extra = _arguments(pieces[position + 1 :])
            if extra:
                raise mistake(pieces[position][2], "only one term, the tail, may follow `|`")
            return make_list(_arguments(pieces[:position]), tail)
    return make_list(_arguments(pieces), NIL)


def _arguments(pieces: list[Piece]) -> list[Term]:
    commas = [i for i, (role, name, _) in enumerate(pieces) if role == BINARY and name == ","]
    limits = zip([-1, *commas], [*commas, len(pieces)], strict=True)
    return [build(pieces[start + 1 : end]) for start, end in limits] if pieces else []


def build(pieces: list[Piece]) -> Term:
    """The shunting-yard algorithm. A term's position is that of its first token."""
    if len(pieces) == 1:
        return pieces[0][1]
    terms: list[tuple[Term, int]] = []
    waiting: list[tuple[int, int, Piece]] = []  # With its priority and its right operand's limit.

    def reduce() -> None:
        role, name, at = waiting.pop()[2]
        args: tuple[Term, ...] = (terms.pop()[0],)
        if role == BINARY:
            left, at = terms.pop()
            args = (left, *args)
        terms.append((compound(";" if name == "|" else name, args, at), at))

    for piece in pieces:
        role, name, at = piece
        if role == OPERAND:
            terms.append((name, at))
        elif role == UNARY:
            priority = PREFIX.get(name) or DECLARATIONS[name]
            waiting.append((priority, priority, piece))
        else:
            priority, left, right = INFIX[name]
            while waiting and waiting[-1][0] <= left:
                reduce()
            if waiting and priority > waiting[-1][1]:
                raise _clash(waiting[-1][2][1], name, at)
            waiting.append((priority, right, piece))
    while waiting:
        reduce()
    return terms[0][0]


def _clash(first: str, second: str, at: int) -> MisplacedError:
    if second == "<-":
        hint = "to compare with a negative number, put a space after `<`"
    elif {first, second} == {"::", "~"}:
        hint = "put the chance in the body: x ~ normal(0, 1) :- c. 0.3::c."
    elif second in NECKS:
        hint = "end the clause before with a full stop"
    else:
        hint = "add brackets, or write two goals, as in `0 < x, x < 1`"
    return mistake(at, f"`{second}` cannot follow `{first}` without brackets", hint)
