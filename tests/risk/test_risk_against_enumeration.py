"""Cut sets and importance on random programs, against a list of all their worlds."""

import math
from fractions import Fraction
from itertools import combinations, product
from random import Random

import pytest

import hplp

LIMITS = (2, 5, 7)


class Plant:
    """Flips and, if `mixed`, a choice among three and tests on a variable uniform on [0, 10]."""

    def __init__(self, seed, negation, mixed=False, evidence=False):
        rng = self.rng = Random(seed)
        flips = {f"e{i}": Fraction(rng.randint(1, 49), 100) for i in range(4 if mixed else 8)}
        self.text = "".join(f"{float(p)}::{name}.\n" for name, p in flips.items())
        axes = [[(p, {name}), (1 - p, set())] for name, p in flips.items()]
        if mixed:
            self.text += "0.1::a; 0.3::b.\nx ~ uniform(0, 10).\n"
            axes.append(
                [(Fraction(1, 10), {"a"}), (Fraction(3, 10), {"b"}), (Fraction(3, 5), set())]
            )
            cells = zip((0, *LIMITS), (*LIMITS, 10), strict=True)
            axes.append(
                [(Fraction(b - a, 10), {f"x < {t}" for t in LIMITS if b <= t}) for a, b in cells]
            )
        self.events = sorted({name for axis in axes for _, names in axis for name in names})
        self.gates = {}
        for g in range(9):
            pool = self.events + list(self.gates)[-4:] * 2
            names = dict.fromkeys(rng.choices(pool, k=rng.randint(2, 3)) + list(self.gates)[-1:])
            parts = [
                (negation and not name.startswith("x") and rng.random() < 0.2, name)
                for name in names
            ]
            self.gates[f"g{g}"] = conjunction, _ = rng.random() < 0.45, parts
            body = (", " if conjunction else "; ").join("\\+ " * no + name for no, name in parts)
            self.text += f"g{g} :- {body}.\n"
        self.given = ["(e0 ; e1 ; g2)"] * evidence
        worlds = [
            (math.prod(p for p, _ in cells), frozenset().union(*(names for _, names in cells)))
            for cells in product(*axes)
        ]
        self.possible = [world for _, world in worlds]
        self.worlds = [
            (p, world)
            for p, world in worlds
            if not evidence or world & {"e0", "e1"} or self.holds("g2", world)
        ]

    def holds(self, name, world):
        if name not in self.gates:
            return name in world
        conjunction, parts = self.gates[name]
        return (all if conjunction else any)(self.holds(part, world) != no for no, part in parts)

    def chance(self, test):
        return sum(p for p, w in self.worlds if test(w)) / sum(p for p, _ in self.worlds)


def inside(value, lower, upper):
    return lower <= value <= upper and upper - lower <= 1e-6 * max(abs(value), 1e-3)


def minimal(sets):
    return {own for own in sets if not any(other < own for other in sets)}


@pytest.mark.parametrize("evidence", [False, True])
@pytest.mark.parametrize("negation", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_cut_sets_are_the_least_sets_of_events_that_cause_the_goal(seed, negation, evidence):
    plant = Plant(seed, negation, evidence=evidence)
    expected = minimal([world for world in plant.possible if plant.holds("g8", world)])
    chances = {cut: plant.chance(cut.issubset) for cut in expected}
    found = hplp.parse(plant.text).cuts("g8", plant.given, top=3, rel_eps=1e-9)
    assert (found.count, found.status) == (len(expected), "converged")
    assert [chances[frozenset(c.events)] for c in found] == sorted(chances.values())[::-1][:3]
    assert all(inside(chances[frozenset(c.events)], c.lower, c.upper) for c in found)


@pytest.mark.parametrize("seed", range(5))
def test_cut_sets_respect_exclusive_outcomes_and_nested_thresholds(seed):
    plant = Plant(seed, negation=False, mixed=True)
    least = minimal([world for world in plant.possible if plant.holds("g8", world)])
    expected = {
        world - {b for a, b in combinations(sorted(e for e in world if e[0] == "x"), 2)}
        for world in least
    }
    found = hplp.parse(plant.text).cuts("g8", top=1000, rel_eps=1e-9)
    assert {frozenset(cut.events) for cut in found} == expected and found.count == len(expected)
    assert all(inside(plant.chance(set(c.events).issubset), c.lower, c.upper) for c in found)


@pytest.mark.parametrize(("mixed", "evidence"), list(product([False, True], repeat=2)))
@pytest.mark.parametrize("seed", range(4))
def test_importance_follows_its_definitions(seed, mixed, evidence):
    plant = Plant(seed, negation=seed % 2 and not mixed, mixed=mixed, evidence=evidence)
    failing = {world for world in plant.possible if plant.holds("g8", world)}
    model, top = hplp.parse(plant.text), plant.chance(failing.__contains__)
    if not top:
        with pytest.raises(hplp.ModelError, match="probability 0"):
            model.importance("g8", plant.given)
        return
    found = model.importance("g8", plant.given, top=100, rel_eps=1e-9)
    assert found.status == "converged" and inside(top, *found.probability)
    for row in found:
        p = plant.chance(lambda w, e=row.query: e in w)
        both = plant.chance(lambda w, e=row.query: e in w and w in failing)
        with_it, without = both / p, (top - both) / (1 - p)
        assert inside(with_it - without, *row.birnbaum)
        assert inside((with_it - without) * p / top, *row.criticality)
        assert inside(both / top, *row.diagnostic) and inside(with_it / top, *row.raw)
        assert inside(top / without, *row.rrw) if without else row.rrw.lower == math.inf
    sizes = [abs(row.criticality.upper) for row in found]
    assert all(a >= b - 1e-9 for a, b in combinations(sizes, 2))


@pytest.mark.parametrize("seed", range(4))
def test_the_likeliest_cut_sets_are_found_when_no_diagram_fits(seed, monkeypatch):
    monkeypatch.setattr("hplp_solver.risk.trees.Race.small", lambda _: iter(()))
    monkeypatch.setattr("hplp_solver.risk.trees.capacities", lambda *_: ())
    plant = Plant(seed, negation=seed % 2)
    expected = minimal([world for world in plant.possible if plant.holds("g8", world)])
    found = hplp.parse(plant.text).cuts("g8", top=100)
    assert (found.count, found.status) == (None, "memory")
    assert {frozenset(cut.events) for cut in found} == expected
    assert all(cut.status == "converged" for cut in found)


@pytest.mark.parametrize("seed", range(4))
def test_a_chance_is_the_probability_given_the_listed_values(seed):
    plant = Plant(seed, negation=True, mixed=True)
    tests = {"x < 5", "x < 7"}  # Those that hold at x = 3.

    def known(world):
        return "e0" in world and {event for event in world if event[0] == "x"} == tests

    truth = plant.chance(lambda w: known(w) and plant.holds("g8", w)) / plant.chance(known)
    found = hplp.parse(plant.text).expect("chance(g8, [x, e0])", ["x ~= 3", "e0"])
    assert inside(truth, found.lower, found.upper)


@pytest.mark.parametrize(
    ("goal", "expected"),
    [
        ("a != b", ["a", "b"]),
        ("c & (a == b)", ["c"]),
        ("(a | c) != (a | b)", ["b", "c"]),
        ("a != (if c then b else false)", ["a", "bc"]),
    ],
)
def test_an_equality_of_conditions_is_a_gate_and_no_event(goal, expected):
    text = "".join(f"random Boolean {name} ~ BooleanDistrib(0.1);" for name in "abc")
    found = hplp.parse(text, "blog").cuts(goal)
    assert sorted("".join(sorted(cut.events)) for cut in found) == expected


def test_a_selection_that_is_both_a_limit_and_a_parameter():
    model = hplp.parse("""c ~ uniform([a, b]). rate(a) ~ val(1). rate(b) ~ val(3).
        y ~ exponential(rate(c)). top :- y < rate(c), y > 0.5.""")
    truths = [(math.exp(-rate / 2) - math.exp(-rate * rate)) / 2 for rate in (1, 3)]
    assert [cut.lower for cut in model.cuts("top")] == pytest.approx(truths, rel=1e-3)
