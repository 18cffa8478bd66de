"""Cuts a BIF file into its blocks. Patterns read it, as a parser is too slow for megabytes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from hplp.languages.tokens import SourceText
from hplp_solver.errors import ModelError, ParseError, UnsupportedError

# A comment or property that never ends is matched too, so that its text is searched only once.
ASIDE = re.compile(
    r'"[^"\n]*"|(//[^\n]*|/\*.*?\*/)|/\*.*|(?<![^\s;{])property\s(?:"[^"]*"|[^;"{}])*(;)?',
    re.DOTALL,
)
HEAD = re.compile(r"\s*(network|variable|probability)\b([^{};]*)\{", re.IGNORECASE)
TYPE = re.compile(
    r"\s*type\s+(\w+)\s*(?:\[\s*(\d+)\s*\]\s*\{([^{}]*)\})?\s*;?\s*(\})?", re.IGNORECASE
)
WORD = re.compile(r'"([^"]*)"|([^\s,|"]+)')


class File(SourceText):
    def __init__(self, text: str, name: str) -> None:
        super().__init__(text, name)
        self.code = self.text  # With blanks for comments and properties.
        if any(mark in text for mark in ("//", "/*", "property")):
            self.code = ASIDE.sub(lambda m: " " * len(m[0]) if m[1] or m[2] else m[0], self.text)

    def expected(self, what: str, offset: int) -> ParseError:
        rest = self.code[offset:].lstrip()
        found = repr(rest[:30].split()[0]) if rest else "the end of the file"
        span = self.span(len(self.code) - len(rest) if rest else offset)
        return ParseError(f"expected {what}, but found {found}", span)


class Block(NamedTuple):
    file: File
    names: list[str]  # A variable's own name, and then in a table those of its parents.
    offset: int
    states: list[str] | None  # If it declares the variable.
    body: str = ""
    body_offset: int = 0

    def wrong(self, problem: str, hint: str = "", at: int | None = None) -> ModelError:
        """`at` is an offset in the body."""
        offset = self.offset if at is None else self.body_offset + at
        return ModelError(problem, self.file.span(offset), hint)


def words(text: str) -> list[str]:
    return [bare or quoted for quoted, bare in WORD.findall(text)]


def states_in(text: str) -> list[str]:
    """Between commas, a state may have spaces in it."""
    if "," not in text or '"' in text:
        return words(text)
    return [state for part in text.split(",") if (state := part.strip())]


def blocks(file: File) -> Iterator[Block]:
    code, position, end = file.code, 0, len(file.code.rstrip())
    while position < end:
        if not (head := HEAD.match(code, position)):
            raise file.expected("network, variable or probability, and a block in { }", position)
        kind, title, offset = head[1].lower(), head[2].strip(), head.start(1)
        if kind == "variable":
            block, position = _variable(file, head)
            yield block
            continue
        position = code.find("}", head.end()) + 1
        if not position or code.find("{", head.end(), position) >= 0:
            raise ParseError("this block has no closing }", file.span(offset))
        if kind == "probability":
            if not (title.startswith("(") and title.endswith(")") and words(title[1:-1])):
                raise file.expected("( Variable | Parent, ... )", head.start(2))
            body = code[head.end() : position - 1]
            yield Block(file, words(title[1:-1]), offset, None, body, head.end())


def _variable(file: File, head: re.Match[str]) -> tuple[Block, int]:
    names, found = words(head[2]), TYPE.match(file.code, head.end())
    if len(names) != 1:
        raise file.expected("one name", head.start(2))
    if found and found[1].lower() != "discrete":
        hint = "declare it in a .pl file, and --include the network"
        span = file.span(found.start(1))
        raise UnsupportedError(f"{found[1]} variables are not supported in BIF", span, hint)
    if not (found and found[2]):
        raise file.expected("type discrete [ N ] { state, ... };", head.end())
    if not found[4]:
        raise file.expected("}", found.end())
    states = states_in(found[3])
    block = Block(file, names, head.start(1), states)
    if len(states) != int(found[2][:20]) or not states:
        raise block.wrong(f"{names[0]} is said to have {found[2]} states, but lists {len(states)}")
    if len(set(states)) < len(states):
        raise block.wrong(f"{names[0]} lists a state twice")
    return block, found.end()
