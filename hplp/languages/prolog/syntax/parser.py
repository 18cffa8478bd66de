"""Reads text into statements."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken

from hplp.languages.prolog.syntax import literals
from hplp.languages.prolog.syntax.precedence import Group, MisplacedError, build, classify, mistake
from hplp.languages.prolog.syntax.source import Source, Statement
from hplp.languages.prolog.terms import Term, compound
from hplp_solver.errors import HplpError, LimitError

MAX_NESTING = 10_000
_CLOSING = {"(": ")", "[": "]", "{": "}"}
_FACT = re.compile(r"(?:([0-9][-0-9.e]*) ?:: ?)?(\w+)(?:\(([^)]*)\))?\.\s+")


def parse_program(source: Source) -> list[Statement]:
    return [Statement(term, source, at) for term, at in _parse(source, "program")]


def parse_goal(source: Source) -> Statement:
    """One term, with or without its full stop."""
    [(term, at)] = _parse(source, "goal")
    return Statement(term, source, at)


class _Builder(Transformer):
    """Runs while parsing and keeps no state, so threads can share it."""

    items = staticmethod(classify)

    def group(self, children: list[Any]) -> Group:
        opening, *inside, closing = children
        if closing != _CLOSING[opening.value]:
            problem = f"expected `{_CLOSING[opening.value]}`, but found `{closing}`"
            raise mistake(closing.start_pos, problem, f"`{opening}` opens on line {opening.line}")
        return Group(opening.value, inside[0] if inside else [], opening.start_pos, closing.end_pos)

    def clause(self, children: list[Any]) -> list[tuple[Term, int]]:
        return [(build(children[0]), children[0][0][2])]

    goal = clause

    def program(self, children: list[Any]) -> list[tuple[Term, int]]:
        known = _Constants()
        runs = (_facts(child, known) if type(child) is Token else child for child in children)
        return [statement for run in runs for statement in run]


class _Constants(dict[str, Term]):
    def __missing__(self, text: str) -> Term:
        bare = text.lstrip()
        if bare[0] == "'":
            self[text] = bare[1:-1]
        else:
            self[text] = bare if bare[0].isalpha() else literals.number(bare)
        return self[text]


def _facts(token: Any, known: _Constants) -> list[tuple[Term, int]]:
    found, constant = [], known.__getitem__
    for match in _FACT.finditer(token):
        probability, term, args = match.groups()
        at = token.start_pos + match.start()
        try:
            if args:
                term = compound(term, tuple(map(constant, args.split(","))), at)
            if probability:
                term = compound("::", (constant(probability), term), at)
        except HplpError as error:
            raise MisplacedError(at, error) from None
        found.append((term, at))
    return found


@cache
def _parser() -> Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text("utf-8")
    starts = ["program", "goal"]
    return Lark(
        grammar, parser="lalr", start=starts, transformer=_Builder(), maybe_placeholders=False
    )


def _parse(source: Source, start: str) -> list[tuple[Term, int]]:
    parser = _parser().parse_interactive(source.text, start)
    unclosed: list[Any] = []
    last: Any = None
    try:
        try:
            for last in parser.iter_parse():
                if last.type == "OPEN":
                    unclosed.append(last)
                    if len(unclosed) > MAX_NESTING:
                        problem = f"brackets nest more than {MAX_NESTING:,} deep"
                        error = LimitError(problem, hint="use a list, or name the inner parts")
                        raise MisplacedError(last.start_pos, error)
                elif last.type == "CLOSE" and unclosed:
                    unclosed.pop()
            return parser.feed_eof(last)
        except UnexpectedCharacters as error:
            raise _stray(source.text, error.pos_in_stream or 0) from None
        except UnexpectedToken as error:
            raise _unexpected(error.token, last, unclosed) from None
    except MisplacedError as misplaced:
        cause = misplaced.error
        raise type(cause)(cause.problem, source.span(misplaced.offset), cause.hint) from None


def _stray(text: str, at: int) -> MisplacedError:
    character = text[at]
    if character in "'\"":
        return mistake(at, "this quotation does not end on its line", f"close it with {character}")
    if text.startswith("/*", at):
        return mistake(at, "this comment never ends", "close it with */")
    shown = f"`{character}` " if character.isprintable() else ""
    problem = f"the character {shown}(U+{ord(character):04X}) cannot stand here"
    return mistake(at, problem, "use plain quotes and operators, or put it inside a quoted atom")


def _unexpected(token: Any, last: Any, unclosed: list[Any]) -> MisplacedError:
    if unclosed:
        opening = unclosed[-1]
        hint = f"add `{_CLOSING[opening.value]}` before the full stop"
        return mistake(opening.start_pos, f"this `{opening}` is never closed", hint)
    if token.type == "CLOSE":
        return mistake(token.start_pos, f"this `{token}` closes nothing", "remove it")
    if token.type != "$END":
        return mistake(token.start_pos, f"did not expect `{token[:40].strip()}` here")
    if last is None:
        return mistake(0, "the goal is empty")
    return mistake(last.end_pos, "the last clause has no full stop", "end it with `.`")
