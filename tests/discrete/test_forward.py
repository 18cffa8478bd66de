"""The forward-backward algorithm, against enumeration and against matrix products."""

from fractions import Fraction

import numpy as np
import pytest
from propositional_oracle import enumerate_worlds, random_model

from hplp.languages.prolog import read
from hplp_solver.budget import Budget
from hplp_solver.discrete import forward, frontier

WEAR = """
    s(0) ~ val(ok).
    s(T) ~ {0.9: ok, 0.08: worn, 0.02: down} :- T > 0, S is T - 1, s(S) ~= ok.
    s(T) ~ {0.1: ok, 0.7: worn, 0.2: down} :- T > 0, S is T - 1, s(S) ~= worn.
    s(T) ~ {0.6: ok, 0.4: down} :- T > 0, S is T - 1, s(S) ~= down.
    0.1::noisy(T) :- s(T) ~= ok.
    0.7::noisy(T) :- s(T) \\= ok.
"""
MOVES = np.array([[0.9, 0.08, 0.02], [0.1, 0.7, 0.2], [0.6, 0, 0.4]])


def solved(text, queries, given=()):
    problem = read(text, "chain.pl").ground(queries, given, "goal", Budget())
    rows = ([row.node for row in own] for own in (problem.queries, problem.evidence))
    found = forward.posteriors(problem.graph, *rows, Budget())
    assert all(bounds.upper - bounds.lower < 1e-15 for bounds in found)
    return [bounds.lower for bounds in found]


@pytest.mark.parametrize("shallow", [0, 2])
def test_random_formulas_agree_with_enumeration(monkeypatch, shallow):
    for name, value in {"LEAST_HEIGHT": 0, "SHALLOW": shallow, "WIDE_GATE": 2}.items():
        monkeypatch.setattr(frontier, name, value)
    answered = 0
    for seed in range(80):
        graph, queries, evidence, laws = random_model(seed)
        if found := forward.posteriors(graph, queries, [evidence], Budget()):
            answered += 1
            for bounds, truth in zip(found, enumerate_worlds(queries, evidence, laws), strict=True):
                assert Fraction(bounds.lower) <= truth <= Fraction(bounds.upper), seed
                assert bounds.halfwidth() < 1e-15
    assert answered > 30


def test_a_hidden_chain_is_smoothed():
    seen = np.random.default_rng(0).random(120) < 0.3
    steps = [MOVES * np.where(noisy, [0.1, 0.7, 0.7], [0.9, 0.3, 0.3]) for noisy in seen]
    expected = []
    for time in 2, 60, 118:
        joint = np.linalg.multi_dot(steps[:time])[0] * np.linalg.multi_dot(steps[time:]).sum(1)
        expected.append(joint[1] / joint.sum())
    given = ["\\+ " * (not noisy) + f"noisy({t})" for t, noisy in enumerate(seen, 1)]
    found = solved(WEAR, [f"s({time}) ~= worn" for time in (2, 60, 118)], given)
    assert found == pytest.approx(expected, rel=1e-12)


def test_a_test_of_every_step_is_taken_in_as_it_comes():
    text = WEAR + "ever :- between(1, 200, T), s(T) ~= down."
    never = np.linalg.matrix_power(MOVES[:2, :2], 200)[0].sum()
    assert solved(text, ["\\+ ever"]) == pytest.approx([never], rel=1e-12)


def test_a_chain_that_drives_a_longer_one_does_not_run_ahead():
    text = """
        wet(0).
        0.7::wet(T) :- T > 0, S is T - 1, wet(S).
        0.2::wet(T) :- T > 0, S is T - 1, \\+ wet(S).
        0.01::leak(_). 0.5::found(_). 0.5::mended(_). 0.001::hit(_).
        holed(T) :- T > 0, S is T - 1, down(S), \\+ (found(T), mended(T)).
        worse(T) :- holed(T) ; wet(T), leak(T).
        down(T) :- T > 0, (worse(T) ; hit(T))."""
    weather = np.array([[0.8, 0.2], [0.3, 0.7]])
    moves = np.zeros((2, 2, 2, 2))
    for was, down, wet in np.ndindex(2, 2, 2):
        up = (1 - 0.75 * down) * (1 - 0.01 * wet) * 0.999
        moves[was, down, wet] = weather[was, wet] * np.array([up, 1 - up])
    truth = np.linalg.matrix_power(moves.reshape(4, 4), 400)[2, 1::2].sum()
    assert solved(text, ["down(400)"]) == pytest.approx([truth], rel=1e-12)
