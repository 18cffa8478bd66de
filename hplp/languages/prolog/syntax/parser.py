"""Reads text into statements.

Whether a name is an atom, a functor or an operator depends on its neighbours. So this file only
matches brackets, and `precedence` builds each run of items into a term.
"""

from __future__ import annotations

from collections.abc import Container, Iterator
from typing import Any

from hplp.languages.prolog.syntax import literals
from hplp.languages.prolog.syntax.precedence import MisplacedError, build, classify, mistake
from hplp.languages.prolog.syntax.source import Statement
from hplp.languages.prolog.syntax.tokens import LEAVES, PLAIN_CLAUSE, PLAIN_GOAL, TOKEN, Item
from hplp.languages.prolog.terms import Term, Text, Variable, compound, joined
from hplp.languages.tokens import SourceText
from hplp_solver.errors import HplpError, LimitError

MAX_NESTING = 10_000
_CLOSING = {"(": ")", "[": "]", "{": "}"}


def parse_program(source: SourceText, sliced: Container[str] = ()) -> list[Statement]:
    """A colon after one of the `sliced` functors starts a time slice."""
    return _parse(source, sliced, is_goal=False)


def parse_goal(source: SourceText, sliced: Container[str] = ()) -> Statement:
    """One term, with or without its full stop."""
    return _parse(source, sliced, is_goal=True)[0]


def _parse(source: SourceText, sliced: Container[str], is_goal: bool) -> list[Statement]:
    parser = _Parser(source.text, sliced)
    try:
        found = [parser.goal()] if is_goal else parser.clauses()
        return [Statement(term, source, at) for term, at in found]
    except MisplacedError as misplaced:
        cause = misplaced.error
        raise type(cause)(cause.problem, source.span(misplaced.offset), cause.hint) from None


class _Leaves(dict[str, Term]):
    """The term for each word and literal. Equal ones share an object, which is quick to compare."""

    def __missing__(self, text: str) -> Term:
        bare, first = text.lstrip(), text.lstrip()[0]
        if first in "'\"":
            term: Term = literals.unquote(bare) if first == "'" else Text(literals.unquote(bare))
        elif first in "-.0123456789":
            term = literals.number(bare)
        else:
            term = Variable(bare) if first == "_" or first.isupper() else bare
        self[text] = term
        return term


class _Parser:
    def __init__(self, text: str, sliced: Container[str]) -> None:
        self.text, self.position, self.leaves, self.sliced = text, 0, _Leaves(), sliced

    def clauses(self) -> Iterator[tuple[Term, int]]:
        while True:
            if plain := PLAIN_CLAUSE.match(self.text, self.position):
                self.position, at = plain.end(), plain.start(1 if plain[1] else 2)
                term = self._term("FLAT", plain[2], plain.start(2))
                if plain[1]:
                    term = compound("::", (self._term("NUMBER", plain[1], at), term), at)
                if plain[3]:
                    goals = PLAIN_GOAL.finditer(self.text, *plain.span(3))
                    body = joined([self._term("FLAT", goal[0], goal.start()) for goal in goals])
                    term = compound(":-", (term, body), at)
                yield term, at
                continue
            items, stopped = self._items()
            if not items:
                return
            pieces = classify(items, self.sliced)
            if not stopped:
                raise mistake(items[-1].end, "the last clause has no full stop", "end it with `.`")
            yield build(pieces), items[0].start

    def goal(self) -> tuple[Term, int]:
        items, _ = self._items()
        if not items:
            raise mistake(0, "the goal is empty")
        if rest := self._items()[0]:
            raise mistake(rest[0].start, f"did not expect `{rest[0].text[:40]}` here")
        return build(classify(items, self.sliced)), items[0].start

    def _items(self) -> tuple[list[Item], bool]:
        """Up to a full stop or the end of the text, and whether it was a full stop."""
        items: list[Item] = []
        outer: list[tuple[list[Item], str, int]] = []  # With each bracket that is still open.
        for match in TOKEN.finditer(self.text, self.position):
            kind: Any = match.lastgroup
            text, (at, end) = match[kind], match.span(kind)
            if kind == "SYMBOL":
                items.append(Item(kind, text, at, end, text))
            elif kind in LEAVES:
                items.append(Item(kind, text, at, end, self._term(kind, text, at)))
            elif kind == "OPEN":
                outer.append((items, text, at))
                items = []
                if len(outer) > MAX_NESTING:
                    problem = f"brackets nest more than {MAX_NESTING:,} deep"
                    hint = "use a list, or name the inner parts"
                    raise MisplacedError(at, LimitError(problem, hint=hint))
            elif kind == "CLOSE":
                if not outer:
                    raise mistake(at, f"this `{text}` closes nothing", "remove it")
                inner, (items, opening, start) = items, outer.pop()
                if text != _CLOSING[opening]:
                    line = self.text.count("\n", 0, start) + 1
                    problem = f"expected `{_CLOSING[opening]}`, but found `{text}`"
                    raise mistake(at, problem, f"`{opening}` opens on line {line}")
                pieces = classify(inner, self.sliced) if inner else []
                items.append(Item("GROUP", opening, start, end, pieces))
            elif kind == "STRAY":
                raise _stray(self.text, at)
            else:
                break
        if outer:
            _, opening, start = outer[-1]
            hint = f"add `{_CLOSING[opening]}` before the full stop"
            raise mistake(start, f"this `{opening}` is never closed", hint)
        if kind == "END" and not items:
            raise mistake(at, "did not expect `.` here")
        self.position = end
        return items, kind == "END"

    def _term(self, kind: str, text: str, at: int) -> Term:
        try:
            if kind != "FLAT" or text[-1] != ")":
                return Variable(f"_#{at}") if text == "_" else self.leaves[text]
            name, _, args = text[:-1].partition("(")
            return compound(name, tuple(map(self.leaves.__getitem__, args.split(","))), at)
        except HplpError as error:
            raise MisplacedError(at, error) from None


def _stray(text: str, at: int) -> MisplacedError:
    character = text[at]
    if character in "'\"":
        return mistake(at, "this quotation does not end on its line", f"close it with {character}")
    if text.startswith("/*", at):
        return mistake(at, "this comment never ends", "close it with */")
    shown = f"`{character}` " if character.isprintable() else ""
    problem = f"the character {shown}(U+{ord(character):04X}) cannot stand here"
    return mistake(at, problem, "use plain quotes and operators, or put it inside a quoted atom")
