"""Event trees: a sequence holds where one of the paths that end in it is taken."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from operator import ge

from hplp.languages.hints import suggestion
from hplp.languages.open_psa.definitions import Definition, section, twice
from hplp.languages.open_psa.document import Element
from hplp.languages.open_psa.formulas import Formulas
from hplp_solver.budget import Budget
from hplp_solver.distributions import CATEGORICAL, FLIP
from hplp_solver.distributions.terms import Term
from hplp_solver.errors import LimitError, UnsupportedError
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Node
from hplp_solver.ir.ranges import enclose

MOST_PATHS = 1_000_000
ROUNDING = 1e-9  # By which an enclosed total may seem to pass 1.
LEFT_OUT = ("set-gate", "set-basic-event", "set-parameter")


@dataclass
class Path:
    """What has been collected on the way from the initial state."""

    tree: Element
    states: Mapping[str, str]  # Of the functional events, and under "" the initiating event.
    houses: Mapping[Definition, int] = field(default_factory=dict)
    formulas: tuple[Node, ...] = ()
    weights: tuple[Term, ...] = ()
    choices: tuple[Node, ...] = ()  # Random choices that have the first `chosen` weights.
    chosen: int = 0
    inside: tuple[Element, ...] = ()  # The branches and trees entered, to find cycles.
    link: Element | None = None


def parts_named(tag: str, *owners: Element) -> dict[str, Element]:
    found: dict[str, Element] = {}
    for part in (part for owner in owners for part in owner.children):
        if part.tag == tag and (old := found.setdefault(part["name"], part)) is not part:
            raise twice(part["name"], part, old)
    return found


class Walk:
    """Follows every path from one initiating event.

    A fork whose paths collect probabilities is a random choice. Where those are no distribution,
    its formulas may tell its paths apart. If not, as when success is rounded to 1, each sequence
    is only given its total, and is not an event.
    """

    def __init__(self, formulas: Formulas, tree: Element, start: str, budget: Budget) -> None:
        self.formulas, self.graph, self.budget = formulas, formulas.graph, budget
        self.definitions, self.ops = formulas.expressions.definitions, formulas.expressions.ops
        self.ends: dict[str, list[Path]] = {}
        self.links: set[str] = set()  # Sequences that only lead into another tree.
        self._exclusive = True
        self._variants: dict[frozenset[tuple[Definition, int]], Formulas] = {frozenset(): formulas}
        self._tables: dict[tuple[Element, str], dict[str, Element]] = {}
        self._start, self._choices = start, 0
        stack = [self._enter(tree, Path(tree, {"": start}))]
        for _ in range(MOST_PATHS):
            if not stack:
                break
            budget.check()
            stack += reversed(self._follow(*stack.pop()))
        else:
            raise LimitError(f"this event tree has more than {MOST_PATHS:,} paths", tree.span)
        weighted = any(path.weights for paths in self.ends.values() for path in paths)
        self.has_events = self._exclusive or not weighted

    def sequence(self, name: str) -> Node:
        graph, paths = self.graph, self.ends.get(name, [])
        if self.has_events:
            return graph.disjoin(graph.conjoin(path.formulas + path.choices) for path in paths)
        totals: dict[Node, Term] = {}
        for path in paths:
            formula = graph.conjoin(path.formulas)
            totals[formula] = self._product(path.weights) + totals.get(formula, 0)
        choices = self._choose(list(totals.values()), name, name, paths[0].tree) if paths else []
        if choices is None:
            problem = f"the paths to {name} collect a probability above 1, their formulas aside"
            hint = "give each success its own probability, or ask for the other sequences by name"
            raise UnsupportedError(problem, paths[0].tree.span, hint)
        return graph.disjoin(map(graph.conjoin, zip(totals, choices, strict=True)))

    def _find(self, tree: Element, kind: str, name: str, use: Element) -> Element:
        if (tree, kind) not in self._tables:
            everywhere = self.definitions.tables["event-tree"].values()
            owners = everywhere if kind == "sequence" else [tree]
            self._tables[tree, kind] = parts_named(f"define-{kind}", *owners)
        table = self._tables[tree, kind]
        if name in table:
            return table[name]
        raise use.wrong(f"{tree['name']} defines no {kind} {name}", suggestion(name, table))

    def _enter(self, part: Element, path: Path) -> tuple[Element, Path]:
        """Runs a branch's instructions, and returns what they lead to."""
        if part in path.inside:
            raise part.wrong(f"{part['name']} leads back to itself in a cycle")
        path = replace(path, link=None)
        if part.tag != "path":
            path.inside += (part,)
        if part.tag == "define-event-tree":
            path.tree, path.states = part, {"": self._start}
            part = section(part, "initial-state")
        *instructions, end = part.parts()
        self._run(instructions, path)
        if path.link:
            raise part.wrong("only a sequence's definition can link to an event tree")
        return end, path

    def _follow(self, end: Element, path: Path) -> list[tuple[Element, Path]]:
        if end.tag == "branch":
            return [self._enter(self._find(path.tree, "branch", end["name"], end), path)]
        if end.tag == "fork":
            return self._fork(end, path)
        if end.tag != "sequence":
            raise end.wrong(f"a branch ends in <fork>, <sequence> or <branch>, not <{end.tag}>")
        name = end["name"]
        self._run(self._find(path.tree, "sequence", name, end).children, path)
        self._settle(path, name, end)
        self.ends.setdefault(name, []).append(path)
        if path.link is None:
            return []
        self.links.add(name)
        return [self._enter(path.link, path)]

    def _fork(self, fork: Element, path: Path) -> list[tuple[Element, Path]]:
        event = fork["functional-event"]
        self._find(path.tree, "functional-event", event, fork)
        self._settle(path, f"before {event}" if len(path.states) > 1 else self._start, fork)
        states = [part["state"] for part in fork.parts()]
        if len(set(states)) < len(states):
            raise fork.wrong(f"two paths of {event} have the same state")
        ways = [
            self._enter(part, replace(path, states={**path.states, event: part["state"]}))
            for part in fork.children
        ]
        weights = [self._product(way.weights[way.chosen :]) for _, way in ways]
        choices = self._choose(weights, event, f"{event} = {states[-1]}", fork)
        tested = [len(way.formulas) > len(path.formulas) for _, way in ways]
        weighed = [way.chosen < len(way.weights) for _, way in ways]
        by_formulas = any(tested) and all(map(ge, tested, weighed))  # A success may collect none.
        self._exclusive &= choices is not None or by_formulas
        for (_, way), choice in zip(ways, choices or (), strict=False):
            way.choices, way.chosen = (*way.choices, choice), len(way.weights)
        return ways

    def _settle(self, path: Path, name: str, place: Element) -> None:
        """Makes a choice of its own from the weights that no fork has used."""
        if path.chosen < len(path.weights):
            choices = self._choose([self._product(path.weights[path.chosen :])], name, name, place)
            self._exclusive &= choices is not None
            path.choices, path.chosen = (*path.choices, *(choices or ())), len(path.weights)

    def _product(self, weights: Iterable[Term]) -> Term:
        return math.prod(weights, start=self.ops.constant(1))  # type: ignore[call-overload]

    def _choose(self, weights: list[Term], name: str, last: str, at: Element) -> list[Node] | None:
        """Exclusive conditions with these probabilities, unless their total can pass 1."""
        graph, rest = self.graph, (1 - sum(weights, self.ops.constant(0))).node
        left = number_of(rest)
        if left < 0 if left is not None else enclose(rest).lo < -ROUNDING:
            return None
        self._choices += 1
        tag = self, self._choices if self._exclusive else name
        if len(weights) == 1 or (len(weights) == 2 and left == 0):
            flip = graph.variable(last, FLIP, [weights[-1].node], tag, at.span)
            return [graph.negate(flip), flip][-len(weights) :]
        nodes = [weight.node for weight in weights] + [rest] * (left != 0)
        index = graph.variable(name, CATEGORICAL, nodes, tag, at.span)
        return [graph.equal(index, graph.const(i)) for i in range(len(weights))]

    def _run(self, instructions: list[Element], path: Path) -> None:
        stack: list[tuple[Element, tuple[Element, ...]]] = [(x, ()) for x in instructions[::-1]]
        while stack:
            self.budget.check()
            step, rules = stack.pop()
            inner: list[Element] = []
            if step.tag == "rule":
                rule = self.definitions.named("rule", step["name"], step)
                if rule in rules:
                    raise step.wrong(f"the rule {step['name']} uses itself in a cycle")
                inner, rules = rule.children, (*rules, rule)
            elif step.tag == "block":
                inner = step.children
            elif step.tag == "if":
                test, *options = step.parts(2, 3)
                if (truth := number_of(self._value(test, path).node)) is None:
                    raise test.unsupported("instructions under a random test", "use --at-means")
                inner = options[:1] if truth else options[1:]
            else:
                self._act(step, path)
            stack += ((part, rules) for part in reversed(inner))

    def _value(self, expression: Element, path: Path, domain: str = "") -> Term:
        expressions = self.formulas.expressions.on_path(path.states)
        return expressions.value(expression, "", f"a path of {path.tree['name']}", domain)

    def _act(self, step: Element, path: Path) -> None:
        if step.tag == "collect-expression":
            path.weights += (self._value(step.parts(1)[0], path, "0 or more"),)
        elif step.tag == "collect-formula":
            if (key := frozenset(path.houses.items())) not in self._variants:
                self._variants[key] = self.formulas.setting(path.houses)
            path.formulas += (self._variants[key].condition(step.parts(1)[0], self.budget),)
        elif step.tag == "event-tree":
            path.link = self.definitions.named("event-tree", step["name"], step)
        elif step.tag == "set-house-event":
            if step.attributes.get("direction", "forward") != "forward":
                raise step.unsupported("instructions that act backward", "set it before its use")
            path.houses = {**path.houses, **self.definitions.house_setting(step)}
        elif step.tag in LEFT_OUT:
            raise step.unsupported(f"<{step.tag}> instructions", "switch with a house event")
        else:
            raise step.wrong(f"<{step.tag}> is not an instruction of an event tree")
