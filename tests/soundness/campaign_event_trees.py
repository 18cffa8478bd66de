"""Open-PSA event trees, against a walk of every path in every world of the basic events."""

import itertools
import math
from typing import NamedTuple

from campaign_cases import Case, between, chance, mp, real
from campaign_writers import decimal

SEQUENCES = ("Safe", "Leak", "Melt")
NODES = 8  # Of a Gauss rule, exact for the degree of 15 that the shared rate cannot pass.
CONNECTIVES = {
    "and": all,
    "or": any,
    "nor": lambda xs: not any(xs),
    "xor": lambda xs: sum(xs) % 2 == 1,
    "atleast": lambda xs: sum(xs) >= 2,
}
RATE, NO_RATE = "rate", "1 - rate"


def xml(tag, *children, **attributes):
    listed = "".join(f' {key.replace("_", "-")}="{value}"' for key, value in attributes.items())
    return f"<{tag}{listed}>{''.join(children)}</{tag}>" if children else f"<{tag}{listed}/>"


class Branch(NamedTuple):
    """Instructions, and then a sequence's name or a Fork."""

    steps: list
    end: object


class Fork(NamedTuple):
    event: str
    paths: list  # The state of each is its place.
    by_chance: bool  # Or else by formulas.


class Accident:
    """A formula is a name or (connective, *formulas), and an instruction is (kind, *parts).

    In the style "loose" a success may collect no formula, and in "rounded" no probability.
    """

    def __init__(self, rng):
        self.rng, self.style = rng, rng.choice(["exact", "exact", "loose", "rounded"])
        low = between(rng, 0.05, 0.5)
        uncertain = self.style == "exact" and rng.random() < 0.25
        self.rate = (low, low + between(rng, 0.05, 0.4)) if uncertain else None
        self.basics = {f"B{i}": self._probability() for i in range(rng.randint(2, 5))}
        self.houses = {f"H{i}": rng.random() < 0.5 for i in range(rng.randint(1, 2))}
        self.gates = {}
        for i in range(rng.randint(1, 3)):
            self.gates[f"G{i}"] = self._formula()
        self.starts = ["Fire", "Flood"][: rng.choice([1, 1, 2])]
        self.shared, self.later = {}, None  # Branches that several paths take; a linked tree.
        if rng.random() < 0.4:
            self.later = self._branch(["L0", "L1"], [])
        self.first = self._branch([f"F{i}" for i in range(rng.randint(1, 4))], [])

    def _probability(self):
        return RATE if self.rate and self.rng.random() < 0.4 else chance(self.rng)

    def _formula(self):
        rng = self.rng
        names = rng.sample([*self.basics, *self.houses, *self.gates], 3)
        parts = [("not", name) if rng.random() < 0.2 else name for name in names]
        kind = rng.choice(list(CONNECTIVES))
        return kind, *parts[: 3 if kind == "atleast" else rng.randint(2, 3)]

    def _switch(self, earlier):
        rng = self.rng
        options = [("set", rng.choice(list(self.houses)), rng.random() < 0.5) for _ in range(2)]
        if rng.random() < 0.4:
            return options[0]
        tests = [("", rng.choice(self.starts)), *((event, rng.randrange(2)) for event in earlier)]
        return "if", rng.choice(tests), *options[: rng.randint(1, 2)]

    def _branch(self, events, earlier, scaled=0.4):
        rng = self.rng
        steps = [self._switch(earlier)] * (rng.random() < 0.4)
        steps += [("times", chance(rng))] * (rng.random() < scaled)
        if not events or (earlier and rng.random() < 0.15):
            onward = self.later and earlier[0] != "L0" and rng.random() < 0.3
            return Branch(steps, "Onward" if onward else rng.choice(SEQUENCES))
        event, *rest = events
        if event not in self.shared or rng.random() < 0.6:
            collected, by_chance = self._alternatives()
            paths = [self._branch(rest, [*earlier, event], 0.15 * bool(x)) for x in collected]
            paths = [Branch(a + b.steps, b.end) for a, b in zip(collected, paths, strict=True)]
            self.shared[event] = Fork(event, paths, by_chance)
        return Branch(steps, self.shared[event])

    def _alternatives(self):
        """What each path of a fork collects, and whether the choice among them is by chance."""
        rng = self.rng
        if rng.random() < 0.5:
            f, g = (rng.choice([*self.gates, *self.basics, self._formula()]) for _ in range(2))
            if self.style == "loose" and rng.random() < 0.6:
                return [[], [("holds", f)]], False
            three = [[("not", f)], [f, ("not", g)], [("and", f, g)]]
            formulas = rng.choice([[[("not", f)], [f]]] * 2 + [three])
            return [[("holds", x) for x in path] for path in formulas], False
        p = self._probability()
        if p is RATE:
            return [[("times", NO_RATE)], [("times", RATE)]], True
        if self.style == "rounded" and rng.random() < 0.6:
            return [[], [("times", p)]], True
        weights = rng.choice([[1 - p, p], [1 - p, p], [p / 2, 1 - p], [p / 4, 1 - p, 3 * p / 4]])
        also = [[("holds", self._formula())] for _ in weights] if rng.random() < 0.2 else [[]] * 3
        return [[("times", w), *more] for w, more in zip(weights, also, strict=False)], True

    # The oracle

    def _holds(self, formula, world):
        if type(formula) is str:
            return self._holds(self.gates[formula], world) if formula[0] == "G" else world[formula]
        kind, *parts = formula
        values = [self._holds(part, world) for part in parts]
        return not values[0] if kind == "not" else CONNECTIVES[kind](values)

    def _reaches(self, branch, wanted, world, states, number):
        """The probability that a path from here ends in one of the wanted sequences."""
        weight = 1
        for step in branch.steps:
            if step[0] == "if":
                (name, state), *options = step[1:]
                step = [*options, ("nothing",)][states.get(name) != state]
            if step[0] == "set":
                world = world | {step[1]: step[2]}
            elif step[0] == "times":
                weight *= number(step[1])
            elif step[0] == "holds" and not self._holds(step[1], world):
                return 0
        if branch.end == "Onward":
            return weight * self._reaches(self.later, wanted, world, {"": states[""]}, number)
        if type(branch.end) is str:
            return weight * (branch.end in wanted)
        event, paths, by_chance = branch.end
        parts = [
            self._reaches(path, wanted, world, states | {event: state}, number)
            for state, path in enumerate(paths)
        ]
        if by_chance or self.style != "loose":
            return weight * sum(parts)
        return weight * (1 - math.prod(1 - part for part in parts))

    def worlds(self, start, wanted):
        """Each with its probability, and that of reaching a wanted sequence in it."""
        rates = [(None, 1)]
        if self.rate:
            low, high = map(real, self.rate)
            rule = zip(*mp.gauss_quadrature(NODES, "legendre01"), strict=True)
            rates = [(low + (high - low) * x, weight) for x, weight in rule]
        for rate, share in rates:

            def number(p, rate=rate):
                if rate is None:
                    return p
                return rate if p is RATE else 1 - rate if p is NO_RATE else real(p)

            for values in itertools.product([False, True], repeat=len(self.basics)):
                world = self.houses | dict(zip(self.basics, values, strict=True))
                parts = (number(p) if world[b] else 1 - number(p) for b, p in self.basics.items())
                reached = self._reaches(self.first, wanted, world, {"": start}, number)
                yield world, share * math.prod(parts), reached

    def question(self):
        """A goal, its evidence and its true answer, unless a total is no probability."""
        rng, start = self.rng, self.rng.choice(self.starts)
        alone = self.style == "rounded" or rng.random() < 0.3
        wanted = rng.sample(SEQUENCES, 1 if alone else rng.randint(1, 2))
        qualified = len(self.starts) > 1 or rng.random() < 0.2
        goal = " ; ".join(f"{start}." * qualified + name for name in wanted)
        worlds = list(self.worlds(start, wanted))
        if any(reached > 1 + 1e-40 for _, _, reached in worlds):
            return None
        total = sum(p * reached for _, p, reached in worlds)
        if alone or rng.random() < 0.3:
            return goal, (), total
        event = rng.choice([*self.basics, *self.gates])
        where = [(p, reached) for world, p, reached in worlds if self._holds(event, world)]
        both, prior = sum(p * reached for p, reached in where), sum(p for p, _ in where)
        if rng.random() < 0.5:
            return goal, (event,), both / prior if prior else None
        return event, (goal,), both / total if total else None


class TreeWriter:
    """Moves parts into rules, blocks, parameters and named branches at random."""

    def __init__(self, accident, rng):
        self.accident, self.rng = accident, rng
        self.rules, self.data, self.branches, self.named = [], [], [], {}

    def _formula(self, formula):
        if type(formula) is str:
            kind = {"B": "basic-event", "G": "gate", "H": "house-event"}[formula[0]]
            return xml(self.rng.choice([kind, "event"]), name=formula)
        kind, *parts = formula
        return xml(kind, *map(self._formula, parts), **({"min": 2} if kind == "atleast" else {}))

    def _number(self, p):
        if p is NO_RATE:
            return xml("sub", xml("int", value=1), self._number(RATE))
        if p is RATE:
            return xml("parameter", name="Rate")
        plain, way = xml("float", value=decimal(p)), self.rng.randrange(5)
        if way == 0:
            return xml("sub", xml("int", value=1), xml("float", value=decimal(1 - p)))
        if way == 1:
            self.data.append(xml("define-parameter", plain, name=(name := f"P{len(self.data)}")))
            return xml("parameter", name=name)
        return plain

    def _step(self, step):
        kind, first, *rest = step
        if kind == "holds":
            text = xml("collect-formula", self._formula(first))
        elif kind == "times":
            text = xml("collect-expression", self._number(first))
        elif kind == "set":
            text = xml("set-house-event", xml("constant", value=str(*rest).lower()), name=first)
        else:
            test = xml("test-functional-event", name=first[0], state=f"s{first[1]}")
            test = test if first[0] else xml("test-initiating-event", name=first[1])
            text = xml("if", test, *map(self._step, rest))
        if self.rng.random() < 0.15:
            self.rules.append(xml("define-rule", text, name=(name := f"R{len(self.rules)}")))
            return xml("rule", name=name)
        return xml("block", text) if self.rng.random() < 0.1 else text

    def _end(self, end):
        if type(end) is str:
            return xml("sequence", name=end)
        if id(end) not in self.named:
            paths = [xml("path", self._branch(x), state=f"s{i}") for i, x in enumerate(end.paths)]
            fork = xml("fork", *self.rng.sample(paths, len(paths)), functional_event=end.event)
            if self.rng.random() < 0.6:
                return fork
            name = self.named[id(end)] = f"Rest{len(self.named)}"
            self.branches.append(xml("define-branch", fork, name=name))
        return xml("branch", name=self.named[id(end)])

    def _branch(self, branch):
        return "".join(map(self._step, branch.steps)) + self._end(branch.end)

    def _tree(self, name, root, sequences):
        self.branches = []
        start = xml("initial-state", self._branch(root))
        events = [e for e in self.accident.shared if e[0] == name[0]]
        declared = [xml("define-functional-event", name=event) for event in events]
        return xml("define-event-tree", *declared, *sequences, *self.branches, start, name=name)

    def text(self):
        accident, rng = self.accident, self.rng
        sequences = [xml("define-sequence", name=name) for name in SEQUENCES]
        parts = [
            xml("define-initiating-event", name=s, event_tree="First") for s in accident.starts
        ]
        if accident.later:
            sequences.append(xml("define-sequence", xml("event-tree", name="Later"), name="Onward"))
            parts.append(self._tree("Later", accident.later, []))
        parts.append(self._tree("First", accident.first, sequences))
        gates = [xml("define-gate", self._formula(f), name=g) for g, f in accident.gates.items()]
        for name, p in accident.basics.items():
            gates.append(xml("define-basic-event", self._number(p), name=name))
        for name, value in accident.houses.items():
            constant = xml("constant", value=str(value).lower())
            self.data.append(xml("define-house-event", constant, name=name))
        if accident.rate:
            ends = (xml("float", value=decimal(end)) for end in accident.rate)
            self.data.append(xml("define-parameter", xml("uniform-deviate", *ends), name="Rate"))
        parts += [*self.rules, xml("model-data", *self.data)]
        parts.append(xml("define-fault-tree", *rng.sample(gates, len(gates)), name="Plant"))
        return xml("opsa-mef", *(f"\n{part}" for part in rng.sample(parts, len(parts))))


def event_trees(rng):
    accident = Accident(rng)
    if not (question := accident.question()):
        return event_trees(rng)
    goal, given, truth = question
    return Case(
        TreeWriter(accident, rng).text(), goal, truth, given,
        reaches=None if accident.rate else 1e-9,
        may_refuse=accident.style == "rounded",  # Its total may pass 1, formulas aside.
        language="xml",
    )  # fmt: skip
