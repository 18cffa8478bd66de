"""Random formulas about a small open universe, against a listing of all its worlds.

Each generator returns a BLOG text and a Python function of (world, variables) that means the same.
"""

import math
import random
from itertools import product

import pytest
from pytest import approx

MODEL = """
type Hen; type Egg; distinct Hen Old; origin Hen mother(Egg);
random Integer n ~ Poisson(1);
#Hen ~ {hens};
#Egg ~ Bernoulli(0.5);
#Egg(mother = h) ~ if h == Old then {eggs} else Bernoulli(0.5);
random Boolean brown(Hen h) ~ BooleanDistrib(0.4);
random Hen best ~ UniformChoice({{h for Hen h : brown(h)}});
random Egg eaten ~ UniformChoice({{e for Egg e}});
random Integer m ~ Poisson(1);
"""
ZERO = math.exp(-1)
COUNTS = [ZERO, ZERO, 1 - 2 * ZERO]
LISTED = f"Categorical({{0 -> {ZERO}, 1 -> {ZERO}, 2 -> {1 - 2 * ZERO}}})"
# The same counts twice: the first are ground at once, the second on demand.
MODELS = {
    "eager": MODEL.format(hens=LISTED, eggs=LISTED),
    "lazy": MODEL.format(hens="min(n, 2)", eggs="min(m, 2)"),
}


def worlds():
    for more, old, loose in product(range(3), range(3), range(2)):
        hens = range(1 + more)
        for laid, colours in product(
            product((0, 1), repeat=more), product((0, 1), repeat=1 + more)
        ):
            eggs = [(None, 0)] * loose + [(h, i) for h in hens for i in range((old, *laid)[h])]
            brown = [h for h in hens if colours[h]]
            weight = COUNTS[more] * COUNTS[old] / 2 ** (1 + more)
            weight *= 0.4 ** len(brown) * 0.6 ** (len(hens) - len(brown))
            choices = list(product(brown or [None], eggs or [None]))
            for best, eaten in choices:
                world = {"Hen": hens, "Egg": eggs, "brown": brown, "best": best, "eaten": eaten}
                yield weight / len(choices), world


def term(rng, kind, scope):
    names = [name for name, of in scope.items() if of == kind]
    if names and rng.random() < 0.6:
        name = rng.choice(names)
        return name, lambda w, v: v[name]
    if kind == "Egg":
        return "eaten", lambda w, v: w["eaten"]
    egg, of = term(rng, "Egg", scope)
    mother = f"mother({egg})", lambda w, v: of(w, v) and of(w, v)[0]
    return rng.choice([mother, mother, ("best", lambda w, v: w["best"]), ("Old", lambda w, v: 0)])


def members(rng, scope, depth):
    kind, x = rng.choice(["Hen", "Egg"]), f"x{len(scope)}"
    text, test = formula(rng, {**scope, x: kind}, depth - 1)
    return kind, x, text, lambda w, v: [test(w, {**v, x: value}) for value in w[kind]]


def formula(rng, scope, depth):
    form = rng.randrange(8 if depth > 0 else 3)
    if form == 0:
        hen, f = term(rng, "Hen", scope)
        return f"brown({hen})", lambda w, v: f(w, v) in w["brown"]
    if form < 3:
        kind = rng.choice(["Hen", "Hen", "Egg"])
        (a, f), (b, g) = term(rng, kind, scope), term(rng, kind, scope)
        b, g = rng.choice([(b, g), (b, g), ("null", lambda w, v: None)])
        return f"({a} == {b})", lambda w, v: f(w, v) == g(w, v)
    if form < 5:
        (a, f), (b, g) = formula(rng, scope, depth - 1), formula(rng, scope, depth - 1)
        return rng.choice([
            (f"({a} & {b})", lambda w, v: f(w, v) and g(w, v)),
            (f"(!{a} | {b})", lambda w, v: not f(w, v) or g(w, v)),
            (f"({a} => !{b})", lambda w, v: not (f(w, v) and g(w, v))),
        ])  # fmt: skip
    kind, x, body, truths = members(rng, scope, depth)
    return rng.choice([
        (f"(exists {kind} {x} {body})", lambda w, v: any(truths(w, v))),
        (f"(forall {kind} {x} {body})", lambda w, v: all(truths(w, v))),
        (f"(#{{{x} for {kind} {x} : {body}}} == 1)", lambda w, v: sum(truths(w, v)) == 1),
        (f"(sum({{2 for {kind} {x} : {body}}}) > 3)", lambda w, v: sum(truths(w, v)) > 1),
    ])  # fmt: skip


def questions(count):
    rng, everything = random.Random(1), list(worlds())
    formulas = [formula(rng, {}, 3) for _ in range(count)]
    return {text: sum(p for p, world in everything if f(world, {})) for text, f in formulas}


@pytest.mark.parametrize("style", MODELS)
def test_samples_agree_with_the_listing(blog, style):
    truths = questions(40)
    rows = blog(MODELS[style]).sample_all(list(truths), n=20_000, seed=1)
    assert {row.query: row.estimate for row in rows} == approx(truths, abs=0.016)


@pytest.mark.parametrize("style", MODELS)
def test_bounds_contain_the_listing(blog, style):
    model = blog(MODELS[style])
    for text, truth in questions(8).items():
        answer = model.query(text, eps=1e-4, timeout=20)
        assert answer.lower - 1e-12 <= truth <= answer.upper + 1e-12, text
        assert answer.status == "converged", text
