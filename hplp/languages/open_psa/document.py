"""XML as a tree of elements that know where they stand."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from fractions import Fraction
from xml.parsers import expat

from hplp.languages.input_files import read_bytes
from hplp_solver.errors import ModelError, ParseError, Span, UnsupportedError

NOTES = frozenset({"label", "attributes"})  # They describe, and change no probability.
NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?0*\d{1,3})?")
TRUTHS = {"true": True, "1": True, "false": False, "0": False}
WHOLE_FILE = "xpointer(/opsa-mef/*)"  # The one part of a file that XInclude may pick.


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


def definitions_in(files: Iterable[tuple[str | bytes, str]]) -> list[Element]:
    """The top level of these files, with each file that they include in its place, once."""
    roots = [_parse(*file) for file in files]
    read = {os.path.realpath(root.span.file) for root in roots}
    found, stack = [], [part for root in roots for part in root.children][::-1]
    while stack:
        if not _is_include(element := stack.pop()):
            found.append(element)
        elif (real := os.path.realpath(path := _included_path(element))) not in read:
            read.add(real)
            stack += reversed(_parse(read_bytes(path), path).children)
    return found


def _is_include(element: Element) -> bool:
    """The format's own, or XInclude's under any prefix."""
    return element.tag.endswith("include")


def _included_path(include: Element) -> str:
    """Only a local XML file is read, since a message may quote it."""
    if include.attributes.get("xpointer", WHOLE_FILE) != WHOLE_FILE:
        raise include.unsupported("includes of part of a file", f'write xpointer="{WHOLE_FILE}"')
    name = include["href" if "href" in include.attributes else "file"]
    path = os.path.join(os.path.dirname(include.span.file), name)
    if not (path.lower().endswith((".xml", ".xml.gz")) and os.path.isfile(path)):
        hint = "name a local .xml file, by its path from the file that includes it"
        raise include.wrong(f"there is no XML file {path}", hint)
    return path


def _parse(content: str | bytes, file: str) -> Element:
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
            if len(stack) > 2 and _is_include(element):
                raise element.unsupported(
                    "includes inside a definition", "move it to the top level"
                )
        stack.append(element)

    def doctype(_name: str, system: str | None, public: str | None, _internal: bool) -> None:
        if system or public:
            problem = "references to an external DTD are not supported"
            raise UnsupportedError(problem, here(), "write <!DOCTYPE opsa-mef>, or delete the line")

    def entity(*_: object) -> None:
        hint = "use <define-parameter> for a shared value, and <include> for a further file"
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
