"""XML as a tree of elements that know where they stand."""

from __future__ import annotations

import re
from collections.abc import Iterator
from fractions import Fraction
from xml.parsers import expat

from hplp_solver.errors import ModelError, ParseError, Span, UnsupportedError

NOTES = frozenset({"label", "attributes"})  # They describe, and change no probability.
NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?0*\d{1,3})?")
TRUTHS = {"true": True, "1": True, "false": False, "0": False}
USE_INCLUDE = "name each further file with --include"


class Element:
    __slots__ = ("attributes", "children", "place", "tag")

    def __init__(self, tag: str, attributes: dict[str, str], place: tuple[str, int, int, str]):
        self.tag, self.attributes, self.place = tag, attributes, place
        self.children: list[Element] = []

    @property
    def span(self) -> Span:
        return Span(*self.place)

    def wrong(self, problem: str, hint: str = "") -> ModelError:
        return ModelError(problem, self.span, hint)

    def unsupported(self, feature: str, hint: str) -> UnsupportedError:
        return UnsupportedError(f"{feature} are not supported", self.span, hint)

    def __getitem__(self, attribute: str) -> str:
        if value := self.attributes.get(attribute, "").strip():
            return value
        raise self.wrong(f"<{self.tag}> has no {attribute}", f'add {attribute}="..."')

    def number(self, attribute: str = "value") -> Fraction:
        if not NUMBER.fullmatch(text := self[attribute]) or len(text) > 1000:
            raise self.wrong(f"{text:.40} is not a number", "write it as in 0.001 or 1e-3")
        return Fraction(text)

    def count(self, attribute: str) -> int:
        number = self.number(attribute)
        if number < 0 or number.denominator > 1:
            raise self.wrong(f"{attribute} must be a whole number, 0 or more")
        return int(number)

    def truth(self) -> bool:
        if (text := self["value"].lower()) not in TRUTHS:
            raise self.wrong(f"{text:.40} is neither true nor false")
        return TRUTHS[text]

    def parts(self, *counts: int) -> list[Element]:
        """The children, whose number must be among `counts`; without any, at least one."""
        found = len(self.children)
        if found not in counts if counts else not found:
            wanted = " or ".join(map(str, counts)) or "1 or more"
            plural = "s" * (counts != (1,))
            raise self.wrong(f"<{self.tag}> takes {wanted} argument{plural}, but has {found}")
        return self.children

    def descendants(self) -> Iterator[Element]:
        found = list(self.children)
        for element in found:
            found += element.children
            yield element


def parse(content: str | bytes, file: str) -> Element:
    """The root element. Nothing outside `content` is ever read, and no entity is expanded."""
    text = content if isinstance(content, str) else content.decode(errors="replace")
    parser = expat.ParserCreate()
    stack = [Element("", {}, (file, 1, 1, text))]

    def here() -> Span:
        return Span(file, parser.CurrentLineNumber, parser.CurrentColumnNumber + 1, text)

    def start(tag: str, attributes: dict[str, str]) -> None:
        place = file, parser.CurrentLineNumber, parser.CurrentColumnNumber + 1, text
        element = Element(tag, attributes, place)
        if tag not in NOTES:
            stack[-1].children.append(element)
            if tag.endswith("include"):
                raise element.unsupported("references to external files", USE_INCLUDE)
        stack.append(element)

    def doctype(_name: str, system: str | None, public: str | None, _internal: bool) -> None:
        if system or public:
            problem = "references to an external DTD are not supported"
            raise UnsupportedError(problem, here(), "write <!DOCTYPE opsa-mef>, or delete the line")

    def entity(*_: object) -> None:
        hint = f"use <define-parameter> for a shared value, and {USE_INCLUDE}"
        raise UnsupportedError("XML entities are not supported: no entity is read", here(), hint)

    parser.StartElementHandler, parser.EndElementHandler = start, lambda _: stack.pop()
    parser.StartDoctypeDeclHandler = doctype
    parser.EntityDeclHandler = parser.SkippedEntityHandler = entity
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        span = Span(file, error.lineno, error.offset + 1, text)
        hint = f"<{stack[-1].tag}> on line {stack[-1].span.line} is still open" * (len(stack) > 1)
        raise ParseError(f"bad XML: {expat.ErrorString(error.code)}", span, hint) from None
    except (LookupError, ValueError) as error:  # Of an encoding that expat lacks.
        raise ParseError(f"bad XML: {error}", here(), "save the file as UTF-8") from None
    roots = stack[0].children
    if not roots or roots[0].tag not in ("opsa-mef", "open-psa"):
        span = (roots or stack)[0].span
        raise ParseError("this is not an Open-PSA model", span, "its root must be <opsa-mef>")
    return roots[0]
