"""Builds a run of tokens and bracketed groups into a term, by the operator table."""

from __future__ import annotations

from collections.abc import Container

from hplp.languages.prolog import scope
from hplp.languages.prolog.syntax.operators import DECLARATIONS, INFIX, NECKS, PREFIX
from hplp.languages.prolog.syntax.tokens import LEAVES, Item
from hplp.languages.prolog.syntax.writer import write
from hplp.languages.prolog.terms import (
    NIL,
    Real,
    Term,
    compound,
    has_functor,
    in_slice,
    is_callable,
    make_list,
    parts,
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


AGGREGATE = "$aggregate"


class MisplacedError(Exception):
    """An error with an offset, on its way to the code that knows the source."""

    def __init__(self, offset: int, error: HplpError) -> None:
        self.offset, self.error = offset, error


def mistake(offset: int, problem: str, hint: str = "") -> MisplacedError:
    return MisplacedError(offset, ParseError(problem, hint=hint))


def classify(items: list[Item], sliced: Container[str] = ()) -> list[Piece]:
    """Tells operands from operators, and joins functors to their arguments."""
    pieces: list[Piece] = []
    position, count, wanted = 0, len(items), True
    while position < count:
        kind, text, at, end, term = item = items[position]
        position += 1
        if not wanted:
            if text not in INFIX:
                raise _missing_operator(items[position - 2], item)
            pieces.append((BINARY, text, at))
            wanted = True
            continue
        if kind == "GROUP":
            term = _bracketed(item)
        elif type(term) is str:
            if text in (",", "|"):
                raise mistake(at, f"expected a term before `{term}`", "remove it, or add the term")
            after = items[position] if position < count and items[position].start == end else None
            if after and after.text == "(":
                term = _call(term, after.value, at)
                position += 1
                if text == "-" and has_functor(term, "-", 1):
                    _check_power(term.args[0], items[position : position + 2], at)
            elif after and text == "-" and after.kind == "NUMBER":
                term = -after.value if type(after.value) is int else Real(-after.value.value)
                position += 1
                _check_power(after.value, items[position : position + 2], at)
            elif after and after.text == "<" and _is_aggregate(items[position : position + 4]):
                term = compound(AGGREGATE, (term, items[position + 1].value), at)
                position += 3
            elif _is_prefix(text, pieces) and _starts_operand(items[position : position + 2]):
                pieces.append((UNARY, term, at))
                continue
        colon = sliced and position + 1 < count and items[position].text == ":"
        if colon and is_callable(term) and parts(term)[0] in sliced:
            time, used = _slice(term, items[position + 1 : position + 5])
            term, position = in_slice(term, time, at), position + 1 + used
        pieces.append((OPERAND, term, at))
        wanted = False
    if wanted:
        raise mistake(items[-1].end, f"expected a term after `{items[-1].text}`")
    return pieces


def _is_aggregate(rest: list[Item]) -> bool:
    """Whether this is the `<X>` of `sum<X>`, at the end of an argument."""
    return [item.text for item in rest[2:4]] in ([">"], [">", ","]) and rest[1].kind == "WORD"


def _slice(name: Term, items: list[Item]) -> tuple[Term, int]:
    """The time after `name:`, and how many items it takes. It binds tighter than any operator."""
    first, *rest = items
    if first.kind not in ("GROUP", *LEAVES):
        raise mistake(first.start, f"expected a time slice, but found `{first.text}`")
    time = _bracketed(first) if first.kind == "GROUP" else first.value
    shifts = len(rest) > 1 and rest[0].text in ("+", "-") and type(rest[1].value) is int
    if not shifts or first.kind != "WORD":
        return time, 1
    sign, steps, *after = rest
    tight = first.end == sign.start and sign.end == steps.start
    if tight or (after and after[0].text in ("~", "~=", *NECKS)):
        return compound(sign.text, (time, steps.value)), 3
    if time == "t" and sign.text == "+" and steps.value == 1:
        shown = write(name, 0)
        hint = f"write {shown}:t+1 for the next slice, or ({shown}:t) + 1 for a sum"
        raise mistake(first.start, f"{shown}:t + 1 has two readings", hint)
    return time, 1


def _check_power(base: Term, following: list[Item], at: int) -> None:
    """Prolog raises the negated term to the power, where mathematics negates the power."""
    if following and following[0].text in ("**", "^"):
        exponent = following[-1].text if following[-1].kind in LEAVES else "..."
        inner, power = write(base, 0), f" {following[0].text} {exponent}"
        raise mistake(
            at,
            f"-{inner}{power} has two readings: (-{inner}){power} in Prolog, "
            f"and -({inner}{power}) in mathematics",
            "write the one that you mean",
        )


def _is_prefix(text: str, before: list[Piece]) -> bool:
    if text in DECLARATIONS:
        return len(before) == 1 and before[0][:2] == (UNARY, ":-")
    return text in PREFIX


def _starts_operand(items: list[Item]) -> bool:
    if not items:
        return False
    item, *rest = items
    if item.text not in INFIX or item.text in PREFIX:
        return True
    return item.kind == "WORD" and (not rest or rest[0].kind == "GROUP" or rest[0].text in INFIX)


def _missing_operator(before: Item, item: Item) -> MisplacedError:
    shown = item.value.name if item.kind == "FLAT" else item.text[:40]
    if shown == "pr":
        return MisplacedError(item.start, scope.refuse(scope.PRIORITIES))
    if shown == "(" and before.kind == "WORD":
        hint = "a name starts with a lower-case letter, and has no space before its `(`"
    elif before.text in ("#", "//"):
        return mistake(before.start, f"`{before.text}` cannot stand here", "comments start with %")
    elif foreign := _FOREIGN.get(shown) or _FOREIGN.get(before.text):
        hint = foreign
    else:
        hint = "end each clause with a full stop, and put commas between goals and arguments"
    return mistake(before.end, f"expected a full stop, comma or operator before `{shown}`", hint)


def _call(name: str, pieces: list[Piece], at: int) -> Term:
    if name == "\\+" and pieces:  # `\+(a, b)` negates the conjunction, as in ProbLog.
        return compound(name, (build(pieces),), at)
    return compound(name, tuple(_arguments(pieces)), at)


def _bracketed(group: Item) -> Term:
    pieces = group.value
    if group.text == "{":
        return compound("{}", (build(pieces),) if pieces else (), group.start)
    if group.text == "(":
        if not pieces:
            raise mistake(group.start, "expected a term between these brackets")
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
