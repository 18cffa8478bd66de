import json
import math
import subprocess
import sys
from itertools import product

import numpy as np
import pytest
from scipy import special, stats

import hplp
from hplp.cli import run

LATE = "0.2::strike. 0.4::storm. 0.5::ice.\nlate :- strike.\nlate :- storm, ice.\n"


def holds(row, truth):
    assert row.status == "converged"
    assert row.lower - 1e-12 * abs(truth) <= truth <= row.upper + 1e-12 * abs(truth)


def test_the_likeliest_path_under_measured_values_is_viterbis():
    seen = np.random.default_rng(0).normal(1, 1.5, 30).round(2)
    text = """s(0) ~ {0.5: low, 0.5: high}.
        s(T) ~ {0.9: low, 0.1: high} :- T > 0, S is T - 1, s(S) ~= low.
        s(T) ~ {0.3: low, 0.7: high} :- T > 0, S is T - 1, s(S) ~= high.
        y(T) ~ normal(0, 1) :- s(T) ~= low.  y(T) ~ normal(2, 0.5) :- s(T) ~= high."""
    [row] = hplp.parse(text).mpe(given=[f"y({t}) ~= {y}" for t, y in enumerate(seen)], rel_eps=1e-9)
    moves, densities = (
        np.array([[0.9, 0.1], [0.3, 0.7]]),
        stats.norm.pdf(seen[:, None], [0, 2], [1, 0.5]),
    )
    best = total = densities[0] / 2
    for density in densities[1:]:
        best, total = (best[:, None] * moves).max(axis=0) * density, total @ moves * density
    holds(row, best.max() / total.sum())
    assert len(row.assignment) == 30


def test_limits_and_counts_are_summed_out():
    text = """0.3::old. heat ~ normal(70, 10) :- old. heat ~ normal(50, 10) :- \\+ old.
        faults ~ poisson(4) :- old. faults ~ poisson(1) :- \\+ old."""
    found = hplp.parse(text).map(
        ["old", "heat > 65"], ["heat > 55", "faults >= 2"], 4, rel_eps=1e-9
    )
    masses = {}
    for old, hot in product((True, False), repeat=2):
        heat, faults = stats.norm(70 if old else 50, 10), stats.poisson(4 if old else 1)
        part = heat.sf(65) if hot else heat.sf(55) - heat.sf(65)
        masses[old, hot] = (0.3 if old else 0.7) * part * faults.sf(1)
    for row in found:
        holds(row, masses[tuple(row.assignment.values())] / sum(masses.values()))


def test_a_count_with_no_greatest_value():
    [row] = hplp.parse("n ~ poisson(3.5).").map("n", "n > 0")
    assert row.assignment == {"n": 3}
    holds(row, stats.poisson.pmf(3, 3.5) / -math.expm1(-3.5))


def test_a_probability_below_the_smallest_double_keeps_its_logarithm():
    text = "0.4::a(I) :- between(1, 1500, I). query(a(_))."
    [row] = hplp.parse(text).mpe()
    assert row.status == "converged" and row.upper < 1e-300
    assert row.log_probability == pytest.approx([1500 * math.log(0.6)] * 2)


def test_a_rules_choice_is_not_passed_off_as_its_head():
    found = hplp.parse("0.1::thief.\n0.9::alarm :- thief.\n").mpe(given="\\+ alarm")
    assert found.best == {"thief": False, "alarm (line 2)": True}


def test_networks_and_blog():
    network = """variable A { type discrete [2] {yes, no};
        } variable B { type discrete [2] {up, down}; }
        probability (A) { table 0.3, 0.7; }
        probability (B | A) { (yes) 0.9, 0.1; (no) 0.2, 0.8; }"""
    [row] = hplp.parse(network, "bif").mpe(given="B = up")
    assert row.assignment == {"A": "yes", "B": "up"}
    holds(row, 27 / 41)
    blog = """type Sky; distinct Sky Clear, Grey;
        random Sky S ~ Categorical({Clear -> 0.7, Grey -> 0.3});
        random Boolean Wet ~ if S == Grey then BooleanDistrib(0.9) else BooleanDistrib(0.2);
        obs Wet = true;"""
    for found in hplp.parse(blog, "blog").mpe(), hplp.parse(blog, "blog").map("S"):
        assert found.best["S"] == "Grey"
        holds(found[0], 27 / 41)


def test_random_utilities():
    text = """?::insure. 0.1::fire. loss ~ gamma(2, 50). excess ~ {0.5: 5, 0.5: 15}.
        utility(burnt, -loss). utility(paid, U) :- excess ~= E, U is -E. utility(insure, -8).
        burnt :- fire, \\+ insure. paid :- fire, insure."""
    first, second = hplp.parse(text).decide(top=2)
    assert first.assignment == {"insure": True}
    holds(first, -9)
    holds(second, -10)


def test_a_decision_given_a_measured_value():
    model = hplp.parse("""?::open. level ~ normal(0, 1). 0.5::leak.
        flood :- \\+ open, leak, level > 1. utility(flood, -10). utility(open, -2).""")
    assert model.decide("level ~= 1.5").best == {"open": True}
    assert model.decide("level ~= 0.5").best == {"open": False}


def test_many_decisions_are_not_listed():
    text = """?::fix(I) :- part(I). part(I) :- between(1, 60, I).
        P::fails(I) :- part(I), P is I / 100.
        down(I) :- fails(I), \\+ fix(I). utility(down(I), -100) :- part(I).
        utility(fix(I), -30.5) :- part(I)."""
    [row] = hplp.parse(text).decide()
    assert row.assignment == {f"fix({i})": i > 30 for i in range(1, 61)}
    holds(row, -sum(range(31)) - 30 * 30.5)


def test_a_decision_may_follow_what_is_seen():
    text = """0.3::rain. 0.8::dark :- rain. 0.1::dark :- \\+ rain. sky(dark) :- dark.
        sky(fair) :- \\+ dark.
        ?::take(S) :- sky(S). covered :- take(_). wet :- rain, \\+ covered.
        utility(wet, -10). utility(covered, -2)."""
    [row] = hplp.parse(text).decide()
    assert row.assignment == {"take(dark)": True, "take(fair)": False}
    holds(row, -0.6 - 2 * 0.31)


@pytest.mark.parametrize(
    ("text", "ask", "words"),
    [
        ("x ~ normal(0, 1).", lambda model: model.map("x"), "continuous"),
        ("a.", lambda model: model.mpe(), "no discrete choice"),
        ("0.5::h(_). n(I) :- h(I) ; J is I + 1, n(J).", lambda model: model.mpe("n(0)"), "no end"),
        ("k ~ {0.5: 1, 0.5: 3}. P::b :- P is k / 2. evidence(b).", hplp.Model.mpe, "invalid"),
        ("?::a.", lambda model: model.decide(), "no utility"),
        ("?::a; 0.5::b. utility(a, 1).", lambda model: model.decide(), "mix"),
    ],
)
def test_mistakes(text, ask, words):
    with pytest.raises(hplp.HplpError, match=words):
        ask(hplp.parse(text))


def probabilities(text, goal):
    return {row.query: round(row.estimate, 9) for row in hplp.parse(text).query_all(goal)}


def test_the_aggregate_library():
    text = """:- use_module(library(aggregate)). pay(a, x, 10). 0.5::pay(a, y, 10). pay(b, z, 7).
        total(D, sum<S>) :- pay(D, _, S). most(max<S>) :- pay(_, _, S).
        mean(avg<S>) :- pay(a, _, S)."""
    assert probabilities(text, "total(D, S)") == {
        "total(a, 20)": 0.5,
        "total(a, 10)": 0.5,
        "total(b, 7)": 1,
    }
    assert probabilities(text, ["most(10)", "mean(M), M =:= 10"]).popitem()[1] == 1


def test_the_cut_library():
    text = ":- use_module(library(cut)). r(10, c). 0.4::r(1, a). 0.5::r(2, b)."
    assert probabilities(text, "cut(r(X))") == {
        "cut(r(a))": 0.4,
        "cut(r(b))": 0.3,
        "cut(r(c))": 0.3,
    }
    assert probabilities(text, "cut(r(c), N)") == {"cut(r(c), 10)": 1}


def test_prisms_switches():
    model = hplp.parse("""part(X) :- msw(line, L), msw(size(L), Z), msw(coat, Y), X = Y + Z.
        values(line, [a, b]). values(size(_), real). values(coat, real). values(die, [1, 2, 3]).
        :- set_sw(line, [0.2, 0.8]), set_sw(size(a), norm(1.0, 2.0)),
           set_sw(size(b), norm(4.0, 2.0)), set_sw(coat, norm(1.0, 0.25)).""")
    holds(model.query("part(X), X < 3"), 0.2 * special.ndtr(1 / 1.5) + 0.8 * special.ndtr(-2 / 1.5))
    holds(model.expect("part(X)"), 4.4)
    holds(model.query("msw(die, 1), msw(die, 1)"), 1 / 9)
    holds(model.query("msw(die, first, 1), msw(die, first, 1)"), 1 / 3)


def test_the_commands(tmp_path, capsys):
    (path := tmp_path / "late.pl").write_text(LATE)
    assert run(["mpe", str(path), "--given", "late", "--top", "2", "--json"]) == 0
    document = json.loads(capsys.readouterr().out)
    assert document["results"][0]["assignment"] == {"strike": False, "storm": True, "ice": True}
    assert document["ceiling"] == pytest.approx(0.06 / 0.36)
    assert run(["map", str(path), "strike", "--given", "late", "--csv"]) == 0
    assert capsys.readouterr().out.splitlines()[0].endswith(",strike")
    path.write_text("t(_)::a.")
    (table := tmp_path / "seen.csv").write_text("a\ntrue\nfalse\ntrue\ntrue\n")
    assert run(["learn", str(path), str(table), "-o", str(tmp_path / "out.pl")]) == 0
    assert (tmp_path / "out.pl").read_text() == "0.75::a."
    assert run(["learn", str(path), str(table), "-o", str(table)]) == 1


def test_a_mistake_leaves_the_shells_model_as_it_was(tmp_path):
    (path := tmp_path / "late.pl").write_text(LATE)
    lines = [
        "late.", "lat", "observe late", "strike", "evidence(late, false).", "oops :- (", "strike",
        "retract late", "strike", "late :- ice.", "reload", "?- late.", "quit", "late",
    ]  # fmt: skip
    command = [sys.executable, "-m", "hplp", "shell", str(path), "--json"]
    done = subprocess.run(
        command, input="\n".join(lines), capture_output=True, text=True, check=False
    )
    found = [json.loads(line)["results"][0]["estimate"] for line in done.stdout.splitlines()]
    assert found == pytest.approx([0.36, 5 / 9, 5 / 9, 0.2, 0.6])
    assert (
        done.returncode == 1
        and "did you mean late" in done.stderr
        and "Traceback" not in done.stderr
    )


def test_the_shell_on_blog(capsys):
    model = hplp.parse("random Boolean A ~ BooleanDistrib(0.25);", "blog")
    model.shell(
        [
            "random Boolean B ~ if A then true else BooleanDistrib(0.5);",
            "obs B = true;",
            "A",
            "help",
        ]
    )
    output = capsys.readouterr()
    assert output.out.split()[:2] == ["A", "0.4"] and "retract" in output.out and not output.err
