"""DC's dynamic programs, against a Kalman filter and a forward pass."""

import math

import numpy as np
import pytest
from pytest import approx

import hplp

WALK = """
pos:0 ~ gaussian(0, 1).
pos:t+1 ~ gaussian(M, 0.25) := action(move(D)), pos:t ~= X, M is X + D.
observation(gps):t+1 ~ gaussian(X, 1) := pos:t+1 ~= X.
ahead:t := pos:t ~= X, X > 0.5.
action(move(1)):1. action(move(-1)):2.
"""
SEEN = "evidence(observation(gps):1 ~= 0.4). evidence(observation(gps):2 ~= 0.9)."
WEATHER = """
sky:0 ~ finite([0.6:rain, 0.4:sun]).
sky:t+1 ~ finite([0.7:rain, 0.3:sun]) := sky:t ~= rain.
sky:t+1 ~ finite([0.4:rain, 0.6:sun]) := sky:t ~= sun.
observation(coat):t+1 ~ finite([0.9:1, 0.1:0]) := sky:t+1 ~= rain.
observation(coat):t+1 ~ finite([0.2:1, 0.8:0]) := sky:t+1 ~= sun.
"""


def chance(text, goal, given=()):
    answer = hplp.parse(text).query(goal, given, eps=1e-7, timeout=20)
    assert answer.status == "converged"
    return approx((answer.lower + answer.upper) / 2, abs=1e-6)


def ahead():
    mean, variance = 0, 1
    for move, reading in (1, 0.4), (-1, 0.9):
        mean, variance = mean + move, variance + 0.25
        gain = variance / (variance + 1)
        mean, variance = mean + gain * (reading - mean), variance * (1 - gain)
    return math.erfc((0.5 - mean) / math.sqrt(2 * variance)) / 2


@pytest.mark.parametrize(
    "text",
    [
        WALK + SEEN,
        WALK.replace("pos:t ~=", "current(pos) ~=").replace("pos:t+1 ~=", "next(pos) ~=") + SEEN,
        WALK.replace("t+1", "t + 1").replace(":=", "<-") + SEEN,
        WALK.replace("t+1", "(t+1)").replace("pos:t ~= X, M is X + D", "M is pos:t + D") + SEEN,
        WALK + "seen(1, 0.4). seen(2, 0.9). evidence(observation(gps):T ~= V) :- seen(T, V).",
        ":- use_module(library(dcpf))."
        + WALK.replace("pos:0", "prior(pos)").replace("pos:t+1", "next(pos)")
        + SEEN
        + "go(N) :- init_particle(N), eval_query_particle(current(pos) ~= _, N, _).",
    ],
)
def test_spellings_of_a_kalman_filter(text):
    assert ahead() == chance(text, "ahead:2")


def test_goals_and_labels_name_slices():
    given = {"observation(gps):1": 0.4, "observation(gps):2": 0.9}
    assert ahead() == chance(WALK, "2 * pos:2 > 1", given)
    model = hplp.parse(WALK + SEEN + "query(ahead:T) :- between(1, 2, T).")
    rows = model.sample_all(n=20_000, seed=1)
    assert [row.query for row in rows] == ["ahead:1", "ahead:2"]
    assert rows[1].estimate == approx(ahead(), abs=5 * rows[1].stderr)


@pytest.mark.parametrize("options", ["", ":- set_options(default)."])
def test_a_hidden_markov_model(options):
    coats, belief = [1, 1, 0, 1, 0, 0, 1] * 3, np.array([0.6, 0.4])
    for coat in coats:
        belief = belief @ [[0.7, 0.3], [0.4, 0.6]] * ([0.9, 0.2] if coat else [0.1, 0.8])
    given = [f"observation(coat):{t} ~= {coat}" for t, coat in enumerate(coats, 1)]
    assert belief[0] / belief.sum() == chance(options + WEATHER, "sky:21 ~= rain", given)


def test_filtering_uses_the_evidence_so_far():
    row = hplp.parse(WALK + SEEN).sample("pos:1", method="smc", filtering=True, n=20_000, seed=1)
    assert row.mean == approx(1 + (0.4 - 1) * 1.25 / 2.25, abs=5 * row.stderr)


def test_values_are_copied_as_the_options_say():
    assert chance(WALK, "pos:3 ~= _") == 0
    assert chance(":- set_options(default)." + WALK, "pos:4 > 0") == 0.5
    assert chance(":- set_options(default), set_current2nextcopy(false)." + WALK, "pos:3 ~= _") == 0
    assert chance("p:0 ~ beta(2, 1). c:t+1 ~ bool(P) := p:t ~= P.", "c:3 ~= true") == 2 / 3


def test_a_draw_is_made_once_in_its_slice():
    text = "broken:t+1 := broken:t. broken:t+1 := true(0.1)."
    assert chance(text, "broken:30") == 1 - 0.9**30
    assert chance(text, r"broken:3, \+ broken:4") == 0


def test_choices_and_earlier_slices():
    assert chance("0.5::on:0. 0.8::on:t+1 :- on:t.", "on:2") == 0.32
    assert chance("on:t+1 := hot(_):t. hot(X):T :- heat(T, X). heat(2, 9).", "on:3") == 1
    text = "f:0 ~ val(1). f:1 ~ val(1). f:t+1 ~ val(S) := f:t ~= A, f:t-1 ~= B, S is A + B."
    assert chance(text, "f:6 ~= 13") == 1


def test_a_consulted_model(tmp_path):
    (tmp_path / "walk.pl").write_text(WALK)
    (tmp_path / "main.pl").write_text(":- consult(walk). " + SEEN)
    assert hplp.load(tmp_path / "main.pl").query("ahead:2").lower == approx(ahead(), abs=0.01)


@pytest.mark.parametrize(
    ("extra", "goal", "words"),
    [
        ("", "pos > 0", "did you mean pos:t"),
        ("", "ahead", "did you mean ahead:t"),
        ("", "ahead:t", "ahead:t has no slice t here"),
        ("", "ahead:last", "ahead:last names no slice"),
        ("", "pos:3 > 0", "pos:3 exists in no world"),
        ("", "observation(gsp):1 > 0", "did you mean observation(gps):t+1?"),
        ("a := pos:t > 0.", "a", "pos has no time slice t here"),
        ("a:t := psn:t ~= X, X > 0.", "a:1", "did you mean pos:t"),
        ("a:t := action(_).", "a:1", "write action(_):t or action(_):t+1"),
        ("a:t := X is pos:t + 1, X > 0.", "a:1", "two readings"),
        ("a:t+2 := ahead:t.", "a:2", "t or t+1"),
        (r"a:t+1 := \+ observation(gps) ~= _.", "a:1", "whether observation(gps) was observed"),
    ],
)
def test_errors_keep_the_spelling(extra, goal, words):
    with pytest.raises(hplp.HplpError) as raised:
        hplp.parse(WALK + extra).query(goal)
    assert words in str(raised.value)
    assert "\0" not in str(raised.value)
