"""What the files of a model define, and what each name refers to from where it is used."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hplp.languages.hints import suggestion
from hplp.languages.open_psa.document import Element

EVENTS = ("gate", "basic-event", "house-event")
REFERENCES = frozenset({"event", *EVENTS})
CONTAINERS = ("define-fault-tree", "define-component", "model-data")
# These have no scope: each kind has one table for the whole model.
GLOBAL = ("initiating-event", "event-tree", "rule", "alignment", "substitution", "CCF-group")
LEFT_OUT = {
    "define-extern-library": "external libraries",
    "define-extern-function": "external functions",
    "define-initiating-event-group": "groups of initiating events",
    "define-consequence": "consequences",
    "define-consequence-group": "groups of consequences",
}


@dataclass(eq=False, slots=True)
class Definition:
    kind: str  # One of EVENTS, or "parameter".
    name: str  # With its path in front, if it is private.
    path: str  # Of the fault tree or component that holds it.
    element: Element
    group: Element | None = None  # The common-cause group that it is a member of.


class Scopes:
    """A name is looked up beside its use, then among public names, then in enclosing scopes."""

    def __init__(self) -> None:
        self.by_name: dict[str, Definition] = {}
        self.by_path: dict[str, Definition] = {}

    def add(self, kind: str, element: Element, path: str, private: bool) -> Definition:
        name = element["name"]
        full = f"{path}.{name}" if path else name
        new = Definition(kind, full if private else name, path, element)
        for table, key in (self.by_name, new.name), (self.by_path, full):
            if (old := table.setdefault(key, new)) is not new:
                raise twice(key, element, old.element)
        return new

    def find(self, name: str, path: str = "") -> Definition | None:
        found = self.by_path.get(f"{path}.{name}") or self.by_name.get(name)
        while found is None and path:
            path = path.rpartition(".")[0]
            found = self.by_path.get(f"{path}.{name}")
        return found or self.by_path.get(name)


def twice(name: str, element: Element, earlier: Element) -> Exception:
    hint = f"remove or rename this one, or the one at {earlier.span!r}"
    return element.wrong(f"{name} is defined twice", hint)


class Definitions:
    def __init__(self, parts: Sequence[Element]) -> None:
        self.events, self.parameters = Scopes(), Scopes()
        self.tables: dict[str, dict[str, Element]] = {kind: {} for kind in GLOBAL}
        stack = [(part, "", False) for part in reversed(parts)]
        while stack:
            element, path, private = stack.pop()
            private = _is_private(element, private)
            if element.tag in CONTAINERS:
                if element.tag != "model-data":
                    path = f"{path}.{element['name']}" if path else element["name"]
                stack += ((part, path, private) for part in reversed(element.children))
            else:
                self._add(element, path, private)

    def _add(self, element: Element, path: str, private: bool) -> None:
        kind = element.tag.removeprefix("define-") if element.tag.startswith("define-") else ""
        if kind in EVENTS:
            self.events.add(kind, element, path, private)
        elif kind == "parameter":
            self.parameters.add(kind, element, path, private)
        elif kind in GLOBAL:
            name = f"{path}.{element['name']}" if private else element["name"]
            if (old := self.tables[kind].setdefault(name, element)) is not element:
                raise twice(name, element, old)
            if kind == "CCF-group":
                for member in section(element, "members").parts():
                    self.events.add("basic-event", member, path, private).group = element
        elif element.tag in LEFT_OUT:
            raise element.unsupported(LEFT_OUT[element.tag], "remove it")
        else:
            known = [*CONTAINERS, *(f"define-{k}" for k in (*EVENTS, "parameter", *GLOBAL))]
            problem = f"<{element.tag}> is not a definition of Open-PSA"
            raise element.wrong(problem, suggestion(element.tag, known))

    def named(self, kind: str, name: str, use: Element) -> Element:
        if name not in (table := self.tables[kind]):
            raise use.wrong(f"the {kind} {name} is not defined", undefined(name, table))
        return table[name]

    def house_setting(self, instruction: Element) -> dict[Definition, int]:
        house = self.events.find(name := instruction["name"])
        if house is None or house.kind != "house-event":
            raise instruction.wrong(f"{name} is not a house event")
        return {house: int(instruction.parts(1)[0].truth())}

    def top_gates(self) -> list[Definition]:
        """Those that no other gate of their own fault tree uses."""
        gates = [event for event in self.events.by_name.values() if event.kind == "gate"]
        used = set()
        for gate in gates:
            tree = gate.path.partition(".")[0]
            for part in gate.element.descendants():
                if part.tag in ("gate", "event"):
                    found = self.events.find(part["name"], gate.path)
                    if found and found.path.partition(".")[0] == tree:
                        used.add(found)
        return [gate for gate in gates if gate not in used] or gates[:1]  # It is in a cycle.


def undefined(name: str, known: Iterable[str]) -> str:
    advice = "define it, or name the file that does with --include"
    return f"{close} If not, {advice}" if (close := suggestion(name, known)) else advice


def section(element: Element, tag: str) -> Element:
    found = [part for part in element.children if part.tag == tag]
    if len(found) != 1:
        raise element.wrong(f"<{element.tag}> needs one <{tag}>, but has {len(found)}")
    return found[0]


def _is_private(element: Element, inherited: bool) -> bool:
    role = element.attributes.get("role")
    if role not in (None, "public", "private"):
        raise element.wrong(f"a role is public or private, not {role}")
    return inherited if role is None else role == "private"
