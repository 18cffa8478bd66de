"""Random stratified programs with cycles, against a bottom-up evaluation of every world."""

import random
from fractions import Fraction
from itertools import product

import pytest

import hplp

OBJECTS = (1, 2)
ARITIES = {"a": 1, "b": 2, "p": 1, "q": 2, "r": 1, "s": 0}
STRATA = [("p", "q"), ("r", "s")]


def atom(rng, names, terms):
    name = rng.choice(names)
    return name, *(rng.choice(terms) for _ in range(ARITIES[name]))


def generate(rng):
    """Choices are lists of (probability, atom). A rule's body is a list of (kind, atom, atom)."""
    choices = [
        [(Fraction(rng.randint(1, 4), 10), atom(rng, names, OBJECTS)) for _ in range(heads)]
        for names, heads in [("a", 1), ("b", 2), ("b", 1), ("abp", rng.randint(1, 2)), ("abq", 1)]
    ]
    layers, below = [], ["a", "b"]
    for names in STRATA:
        rules = []
        for name in [*names, *rng.choices(names, k=rng.randint(1, 3))]:
            terms = rng.choice([["X", "Y", "Z"], ["X", "Y", 1], ["X", "X", 2]])
            body = [("and", atom(rng, [*below, *names], terms), None)]
            for kind in rng.choices(["and", "or", "not", "if"], k=rng.randint(0, 2)):
                first = atom(rng, below if kind in ("not", "if") else [*below, *names], terms)
                body.append((kind, first, atom(rng, [*below, *names], terms)))
            rules.append((atom(rng, [name], terms), body))
        layers.append(rules)
        below += names
    return choices, layers


def show(item):
    return item[0] + (f"({', '.join(map(str, item[1:]))})" if item[1:] else "")


def text(choices, layers):
    lines = ["o(1). o(2)."]
    lines += [
        "; ".join(f"{float(p)}::{show(head)}" for p, head in heads) + "." for heads in choices
    ]
    for head, body in (rule for rules in layers for rule in rules):
        goals = []
        for kind, first, second in body:
            typed = "".join(f"o({term}), " for term in first[1:])
            one, other = show(first), second and show(second)
            forms = {"and": one, "or": f"({one} ; {other})", "not": f"{typed}\\+ {one}"}
            goals.append(forms.get(kind, f"{typed}({one} -> {other} ; true)"))
        lines.append(f"{show(head)} :- {', '.join(goals + [f'o({t})' for t in head[1:]])}.")
    return "\n".join(lines)


def least_model(facts, layers):
    def holds(item, values):
        return tuple(values.get(part, part) for part in item) in facts

    def satisfied(kind, first, second, values):
        if kind in ("and", "not"):
            return holds(first, values) == (kind == "and")
        return holds(first, values) == (kind == "or") or holds(second, values)

    for rules in layers:
        size = -1
        while size < len(facts):
            size = len(facts)
            for (head, body), objects in product(rules, product(OBJECTS, repeat=3)):
                values = dict(zip("XYZ", objects, strict=True))
                if all(satisfied(*goal, values) for goal in body):
                    facts.add(tuple(values.get(part, part) for part in head))
    return facts


def marginals(choices, layers):
    found = {}
    for world in product(*([*heads, (1 - sum(p for p, _ in heads), None)] for heads in choices)):
        weight = Fraction(1)
        for probability, _ in world:
            weight *= probability
        for fact in least_model({head for _, head in world if head}, layers):
            found[show(fact)] = found.get(show(fact), 0) + weight
    return found


@pytest.mark.parametrize("seed", range(40))
def test_every_instance_has_the_probability_of_its_worlds(seed):
    rng = random.Random(seed)
    program = generate(rng)
    truth, model = marginals(*program), hplp.parse(text(*program))
    goals = ["p(X)", "q(X, Y)", "q(X, X)", "q(1, Y)", "r(X)", "r(2)", "s", "p(1)"]
    rng.shuffle(goals)  # Tables from one goal serve the next.
    rows = [row for goal in goals for row in model.query_all(goal, eps=1e-12)]
    for row in rows:
        assert row.lower <= truth.get(row.query, 0) <= row.upper <= row.lower + 2e-12, row
    assert {label for label in truth if label[0] in "pqrs"} <= {row.query for row in rows}
