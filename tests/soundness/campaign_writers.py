"""Writes a plant in each language, with a random order of statements and random spellings."""

from fractions import Fraction
from functools import reduce
from itertools import count

from campaign_cases import Case, lines, show

EFFORT = 2


def decimal(x):
    text = show(x).strip("()")
    return text if "." in text else f"{text}.0"


class Writer:
    """Subclasses give `declare`, `number`, `test`, `gate` and `reading`."""

    def __init__(self, plant, rng):
        self.plant, self.rng = plant, rng
        self.statements, self.named, self.serial = [], {}, count()
        self.style = rng.random()

    def condition(self, formula):
        if formula not in self.named:
            if formula[0] in ("fact", "is", "<"):
                self.named[formula] = self.test(*formula)
            else:
                kind, *inputs = formula
                k = inputs.pop(0) if kind == "atleast" else None
                self.named[formula] = self.gate(kind, k, self.shuffled(inputs))
        return self.named[formula]

    def shuffled(self, items):
        return self.rng.sample(list(items), len(items))

    def goal(self, formula):
        return self.condition(formula)

    def text(self):
        return lines(self.shuffled(self.statements))

    def case(self, goal=None):
        plant = self.plant
        goal = goal or plant.goal
        for name, law in plant.laws.items():
            self.declare(name, law)
        given = [self.reading(*reading) for reading in plant.readings.items()]
        given += [self.goal(plant.given)] if plant.given else []
        asked, (truth, error) = self.goal(goal), plant.probability(goal)
        given = tuple(self.shuffled(given))
        return Case(self.text(), asked, truth, given, error, language=self.language, effort=EFFORT)


def _xor(a, b):
    return "or", ("and", a, ("not", b)), ("and", b, ("not", a))


def _votes(k, inputs):
    """At least k, by splitting on the first input."""
    if k in (1, len(inputs)):
        return ("or" if k == 1 else "and", *inputs)
    first, *rest = inputs
    return "or", ("and", first, ("votes", k - 1, *rest)), ("votes", k, *rest)


class Prolog(Writer):
    language = "pl"

    def name(self, name):
        return f"x({name[1:]})" if self.style < 0.3 and name[0] == "x" else name

    def number(self, x):
        if not isinstance(x, tuple):
            return self.name(x) if isinstance(x, str) else show(x)
        kind, parts = x[0], [self.number(part) for part in x[1:]]
        if kind == "wear":
            return self.rng.choice(["(1 - exp(-{} * {}))", "(-expm1(-{} * {}))"]).format(*parts)
        template = "({} " + kind + " {})" if kind in "+*" else kind + "({}, {})"
        return reduce(template.format, self.shuffled(parts))

    def law(self, name, *parameters):
        if name == "truncated":
            return f"truncated({self.law(*parameters[0])}, {', '.join(map(show, parameters[1:]))})"
        a, b = map(self.number, parameters)
        ways = {
            "normal": [f"gaussian({a}, {b} * {b})", f"normal(sd = {b}, mean = {a})"],
            "gamma": [f"gamma(shape = {a}, rate = 1 / {b})"],
        }
        return self.rng.choice([*[f"{name}({a}, {b})"] * 2, *ways.get(name, [])])

    def declare(self, name, law):
        name, (kind, *parameters) = self.name(name), law
        if kind == "flip":
            p = self.number(parameters[0])
            found = [f"P::{name} :- P is {p}." if "load" in p else f"{p}::{name}."]
        elif kind == "choice":
            values = ", ".join(f"{show(p)}: m{k}" for k, p in enumerate(parameters))
            found = [f"{name} ~ {{{values}}}."]
        elif kind == "switch":
            found = [f"{name} ~ {self.law(*x)} :- mode ~= m{k}." for k, x in enumerate(parameters)]
        else:
            found = [f"{name} ~ {self.law(*law)}."]
        self.statements += found

    def test(self, kind, a, b=None):
        if kind != "<":
            return self.name(a) if kind == "fact" else f"{a} ~= m{b}"
        ways = ["{0} < {1}", "{1} > {0}", "{0} =< {1}", "{1} - {0} > 0", "\\+ {0} >= {1}"]
        return self.rng.choice(ways).format(self.number(a), self.number(b))

    def gate(self, kind, k, inputs):
        if kind == "xor":
            return self.condition(_xor(*inputs))
        goals, name = [self.condition(x) for x in inputs], f"g{next(self.serial)}"
        if kind == "not":
            return f"\\+ ({goals[0]})"
        if kind == "atleast" and self.style < 0.6:
            bodies = [f"atleast({k}, [{', '.join(f'({goal})' for goal in goals)}])"]
        elif kind == "atleast":
            self.statements += [f"{name}_in({i}) :- {goal}." for i, goal in enumerate(goals)]
            bodies = [f"aggregate_all(count, {name}_in(_), N), N >= {k}"]
        elif self.rng.random() < 0.15:
            negated = (" ; " if kind == "and" else ", ").join(f"\\+ ({goal})" for goal in goals)
            bodies = [f"\\+ ({negated})"]
        else:
            bodies = goals if kind == "or" else [", ".join(goals)]
        self.statements += [f"{name} :- {body}." for body in bodies]
        return name

    def reading(self, number, value):
        return f"{self.number(number)} ~= {show(value)}"


class Blog(Writer):
    language = "blog"

    def number(self, x):
        if not isinstance(x, tuple):
            return x if isinstance(x, str) else f"({decimal(x)})"
        kind, parts = x[0], [self.number(part) for part in x[1:]]
        if kind == "wear":
            return "(1.0 - exp(-({} * {})))".format(*parts)
        template = "({} " + kind + " {})" if kind in "+*" else kind + "({}, {})"
        return reduce(template.format, self.shuffled(parts))

    def law(self, name, *parameters):
        if name == "truncated":
            ends = ", ".join(map(self.number, parameters[1:]))
            return f"Truncated({self.law(*parameters[0])}, {ends})"
        a, b = map(self.number, parameters)
        return {
            "normal": f"Gaussian({a}, {b} * {b})",
            "gamma": f"Gamma({a}, 1.0 / {b})",
            "uniform": f"UniformReal({a}, {b})",
            "lognormal": f"LogNormal({a}, {b})",
        }.get(name, f"{name.title()}({a}, {b})")

    def declare(self, name, law):
        kind, *parameters = law
        if kind == "flip":
            found = f"random Boolean {name} ~ BooleanDistrib({self.number(parameters[0])});"
        elif kind == "choice":
            values = ", ".join(f"m{k} -> {decimal(p)}" for k, p in enumerate(parameters))
            names = ", ".join(f"m{k}" for k in range(len(parameters)))
            self.statements += ["type Mode;", f"distinct Mode {names};"]
            found = f"random Mode {name} ~ Categorical({{{values}}});"
        elif kind == "switch":
            cases = ", ".join(f"m{k} -> {self.law(*x)}" for k, x in enumerate(parameters))
            found = f"random Real {name} ~ case mode in {{{cases}}};"
        else:
            found = f"random Real {name} ~ {self.law(*law)};"
        self.statements.append(found)

    def test(self, kind, a, b=None):
        if kind != "<":
            return a if kind == "fact" else f"({a} == m{b})"
        ways = ["({0} < {1})", "({1} >= {0})", "(!({0} > {1}))"]
        return self.rng.choice(ways).format(self.number(a), self.number(b))

    def gate(self, kind, k, inputs):
        goals, name = [self.condition(x) for x in inputs], f"g{next(self.serial)}"
        if kind == "atleast":
            body = " + ".join(f"(if {goal} then 1 else 0)" for goal in goals) + f" >= {k}"
        else:
            operator = {"and": " & ", "or": " | ", "xor": " != ", "not": ""}[kind]
            body = "!" * (kind == "not") + operator.join(goals)
        self.statements.append(f"random Boolean {name} ~ {body};")
        return name

    def reading(self, number, value):
        return f"{self.number(number)} == {decimal(value)}"


class Pclp(Writer):
    """It has no negation, so that is pushed down to the tests."""

    language = "pclp"

    def number(self, x):
        if isinstance(x, tuple):
            return " + ".join(self.shuffled([self.number(part) for part in x[1:]]))
        if not isinstance(x, str):
            return decimal(x)
        return f"~{x}(~mode)" if self.plant.laws[x][0] == "switch" else f"~{x}"

    def declare(self, name, law):
        kind, *parameters = law
        if kind == "switch":
            for k, inner in enumerate(parameters):
                self.declare(f"{name}(m{k})", inner)
        elif kind == "choice":
            values = ", ".join(f"{decimal(p)}: m{k}" for k, p in enumerate(parameters))
            self.statements.append(f"~{name} ~ {{{values}}}.")
        else:
            kind = kind.replace("normal", "norm")
            self.statements.append(f"~{name} ~ {kind}({', '.join(map(decimal, parameters))}).")

    def test(self, kind, a, b=None, holds=True):
        if kind == "<":
            return f"{self.number(a)} {'<' if holds else '>='} {self.number(b)}"
        if kind == "is":
            return f"~{a} {'=' if holds else '/='} m{b}"
        return f"~{a} = {str(holds).lower()}"

    def condition(self, formula):
        if formula[0] == "votes" and formula not in self.named:
            self.named[formula] = self.condition(_votes(formula[1], formula[2:]))
        return super().condition(formula)

    def _negation(self, kind, *inputs):
        if kind in ("fact", "is", "<"):
            return self.test(kind, *inputs, holds=False)
        if kind in ("not", "xor"):
            return self.condition(inputs[0] if kind == "not" else ("not", _xor(*inputs)))
        k, *inputs = inputs if kind == "atleast" else (1 if kind == "or" else len(inputs), *inputs)
        return self.condition(("votes", len(inputs) + 1 - k, *(("not", x) for x in inputs)))

    def gate(self, kind, k, inputs):
        if kind == "not":
            return self._negation(*inputs[0])
        if kind in ("xor", "atleast"):
            return self.condition(_xor(*inputs) if kind == "xor" else ("votes", k, *inputs))
        goals, name = [self.condition(x) for x in inputs], f"g{next(self.serial)}"
        bodies = goals if kind == "or" else [", ".join(goals)]
        self.statements += [f"{name} <- {body}." for body in bodies]
        return name

    def reading(self, number, value):
        return f"{self.number(number)} = {decimal(value)}"


def tag(name, /, *parts, **attributes):
    shown = "".join(f' {key}="{value}"' for key, value in attributes.items())
    return f"<{name}{shown}>{''.join(parts)}</{name}>" if parts else f"<{name}{shown}/>"


class OpenPsa(Writer):
    """A test on deviates is a basic event whose probability is 0 or 1."""

    language = "xml"

    def __init__(self, plant, rng):
        super().__init__(plant, rng)
        self.grouped = set()
        for group, (total, beta, members) in plant.groups.items():
            names = [own for _, (_, own), _ in members]
            self.grouped |= {group, *names}
            events = [tag("basic-event", name=name) for name in names]
            self.named |= dict(zip(members, events, strict=True))
            model, factors = rng.choice(self._models(beta, len(names)))
            parts = tag("members", *events), tag("distribution", self.number(total))
            factors = [tag("factor", self.number(factor)) for factor in factors]
            self._define("CCF-group", group, *parts, tag("factors", *factors), model=model)

    @staticmethod
    def _models(beta, size):
        """The same group in each model. An alpha factor counts events, not failures."""
        between = [0] * (size - 2)
        return [
            ("beta-factor", [beta]),
            ("MGL", [beta, *[1] * (size - 2)]),
            ("phi-factor", [1 - beta, *between, beta]),
            (
                "alpha-factor",
                [("/", x, size * (1 - beta) + beta) for x in (size * (1 - beta), *between, beta)],
            ),
        ]

    def _define(self, kind, name, *parts, **attributes):
        self.statements.append(tag(f"define-{kind}", *parts, name=name, **attributes))
        return tag(kind, name=name)

    def number(self, x):
        if not isinstance(x, tuple):
            return (
                tag("parameter", name=x) if isinstance(x, str) else tag("float", value=decimal(x))
            )
        kind = {"+": "add", "*": "mul", "/": "div", "wear": "exponential"}.get(x[0], x[0])
        return tag(
            kind, *map(self.number, x[1:] if x[0] in ("/", "wear") else self.shuffled(x[1:]))
        )

    def law(self, kind, *parameters):
        if kind == "choice":
            bins = [tag("bin", *map(self.number, (k, p))) for k, p in enumerate(parameters, 1)]
            return tag("floor", tag("histogram", self.number(0), *bins))
        if kind == "switch":
            *laws, last = (self.law(*law) for law in parameters)
            cases = [tag("case", self.law("eq", "mode", k), law) for k, law in enumerate(laws)]
            return tag("switch", *cases, last)
        return tag(kind if kind == "eq" else f"{kind}-deviate", *map(self.number, parameters))

    def declare(self, name, law):
        if law[0] != "flip":
            self._define("parameter", name, self.law(*law))
        elif name not in self.grouped:
            self._define("basic-event", name, self.number(law[1]))

    def test(self, kind, a, b=None):
        if kind == "fact":
            return tag(self.rng.choice(["event", "basic-event"]), name=a)
        ways = [("eq", a, b)] if kind == "is" else [("lt", a, b), ("geq", b, a)]
        operator, *sides = self.rng.choice(ways)
        holds = tag(operator, *map(self.number, sides))
        return self._define("basic-event", f"t{next(self.serial)}", holds)

    def gate(self, kind, k, inputs):
        goals = [self.condition(x) for x in inputs]
        if kind == "atleast":
            ways = [tag(kind, *goals, min=k), tag("cardinality", *goals, min=k, max=len(goals))]
        else:
            opposite = {"and": "nand", "or": "nor", "xor": "iff", "not": "and"}[kind]
            ways = [tag(kind, *goals), tag(kind, *goals), tag("not", tag(opposite, *goals))]
        formula = self.rng.choice(ways)
        return (
            self._define("gate", f"g{next(self.serial)}", formula) if self.style < 0.7 else formula
        )

    def goal(self, formula):
        self._define("gate", name := f"g{next(self.serial)}", self.condition(formula))
        return name

    def reading(self, number, value):
        if isinstance(number, tuple):
            self._define("parameter", "reading", self.number(number))
        return f"{'reading' if isinstance(number, tuple) else number} ~= {show(Fraction(value))}"

    def text(self):
        return tag("opsa-mef", tag("define-fault-tree", f"\n{super().text()}\n", name="plant"))


WRITERS = {writer.language: writer for writer in (Prolog, Blog, Pclp, OpenPsa)}
