"""What is printed, drawn and written, and how a run ends when its surroundings fail."""

import io
import math
import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import hplp

MIXED = "x ~ {0.1: 1, 0.2: true, 0.3: 0, 0.4: false}."


def command(*arguments, **options):
    line = [sys.executable, "-m", "hplp", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, check=False, **options)


def test_one_and_true_are_different_values():
    model, truth = hplp.parse(MIXED), {1: 0.1, "true": 0.2, 0: 0.3, "false": 0.4}
    table = model.distribution("x")
    assert {value: a.estimate for value, a in table.items()} == pytest.approx(truth)
    assert table[True].estimate == pytest.approx(0.2)
    assert model.sample("x", n=20_000, seed=1).distribution == pytest.approx(truth, abs=0.02)
    assert True not in hplp.parse("x ~ {0.5: 1, 0.5: 2}.").distribution("x")


def test_results_as_data_frames():
    model = hplp.parse("p(0.5). P::a :- p(P). c ~ {0.25: u, 0.75: v}.")
    assert model.query_all(["a"]).to_pandas().estimate.tolist() == pytest.approx([0.5])
    frame = model.distribution("c").to_pandas().set_index("value")
    assert frame.lower.to_dict() == pytest.approx({"u": 0.25, "v": 0.75})
    frame = model.sweep("a", {"p": [0.1, 0.2]}).to_pandas()
    assert frame.p.tolist() == [0.1, 0.2] == pytest.approx(frame.upper.tolist())


@pytest.mark.parametrize("side", [1, -1])
def test_a_band_follows_evidence_into_a_tail(side, monkeypatch):
    def fail(problem, **options):
        raise hplp.EvidenceError("no sample met the evidence")

    model = hplp.parse("x ~ normal(0, 1).")
    for _ in ("with a pilot sample", "without"):
        band = model.cdf(f"{side} * x", given="x > 9")
        median = band.points[np.searchsorted(band.lower, 0.5)]
        assert band.upper[0] < 0.01 and band.lower[-1] > 0.99
        assert median == pytest.approx(side * 9.0758, abs=0.01)
        monkeypatch.setattr("hplp_solver.sampling.sample", fail)


def test_a_band_includes_a_point_mass_at_its_own_point():
    model = hplp.parse("0.5::a. x ~ val(0.3) :- a. x ~ uniform(1, 2) :- \\+ a.")
    [row] = [answer for answer in model.cdf("x").answers if answer.query == "x =< 0.3"]
    assert row.lower <= 0.5 <= row.upper


def test_a_band_of_a_value_that_may_not_exist_stops_at_its_mass():
    band = hplp.parse("0.5::a. x ~ normal(0, 1) :- a.").cdf("x")
    assert math.isclose(band.lower[-1], 0.5, abs_tol=0.005) and band.points[-1] < 10


def test_labels_in_any_script_are_drawn_without_boxes():
    figure = hplp.parse("'温度' ~ {0.5: '高', 0.5: 'ℵ'}.").plot("'温度'")
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # Matplotlib warns of each glyph that it lacks.
        figure.savefig(io.BytesIO(), format="png")
    assert len({label.get_text() for label in figure.axes[0].get_xticklabels()}) == 2


@pytest.mark.parametrize("victim", ["model.pl", "t.csv", "loaded.csv"])
def test_an_output_never_overwrites_an_input(cli, write, victim):
    model = write(":- csv_load('loaded.csv', u). 0.5::a(X) :- t(X), u(X). query(a(_)).")
    table, _ = write("id\n1\n", "t.csv"), write("id\n1\n", "loaded.csv")
    path = Path(model.parent, "..", model.parent.name, victim)
    before = path.read_bytes()
    done = cli("sample", model, "--facts", f"t={table}", "--draws", path)
    assert done.status == 1 and "overwrite" in done.err and path.read_bytes() == before


def test_a_closed_output_gives_no_traceback(write):
    done = command("query", write("0.5::a."), "a", preexec_fn=lambda: os.close(1))
    assert done.returncode == 1 and done.stderr.endswith(b"standard output is closed\n")
    done = command("query", write("0.5::a."), "a", preexec_fn=lambda: os.close(2))
    assert done.returncode == 0 and done.stdout.startswith(b"a  0.5")


def test_ctrl_c_during_start_up_gives_no_traceback():
    code = (
        "import sys, hplp.cli\n"
        "class Interrupt:\n"
        "    def find_spec(*_): raise KeyboardInterrupt\n"
        "sys.meta_path.insert(0, Interrupt())\n"
        "hplp.cli.main()"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (130, b"")


def test_a_tree_is_drawn_in_ascii_where_the_encoding_lacks_its_lines(root):
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    out = command("explain", root / "programs/fruit.pl", "buy(apple)", env=environment).stdout
    assert b"`- " in out and b"\\u" not in out


@pytest.mark.parametrize(
    ("formula", "written"),
    [
        ("1 / (x * y)", "1 / (x * y)"),
        ("(x * y) ** 3", "(x * y) ** 3"),
        ("x ** (y * z)", "x ** (y * z)"),
    ],
)
def test_an_explanation_keeps_the_brackets_of_a_formula(formula, written):
    model = hplp.parse("x ~ uniform(1, 2). y ~ uniform(1, 2). z ~ uniform(1, 2).")
    assert written in str(model.explain(f"sin({formula}) > 0.5", eps=0.1))


def test_a_note_names_the_variables_and_their_lines():
    text = "x(_) ~ uniform(1, 2).\n\ny ~ uniform(1, 2).\n"
    text += "q :- sin(x(1) * sin(y + sin(x(2) * sin(y * x(1))))) > 0.8."
    model = hplp.parse(text, file="m.pl")
    note = next(answer.note for answer in model.refine("q") if answer.note)
    assert (
        all(part in note for part in ("x(1)", "x(2)", "(m.pl, lines 1, 3)")) and "..." not in note
    )


def test_a_stop_while_z3_starts_is_an_ordinary_stop(monkeypatch):
    import z3

    from hplp_solver.budget import Budget, Stopped
    from hplp_solver.ir.graph import Graph
    from hplp_solver.regions.smt import decide

    budget, graph, context = Budget(), Graph(), z3.Context
    monkeypatch.setattr(z3, "Context", lambda: budget.stop("interrupted") or context())
    with pytest.raises(Stopped):
        decide(graph, graph.true, budget, 1000)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_oxidd_starts_in_a_gigabyte_of_address_space(tmp_path):
    code = (
        "import resource, sys\n"
        "from hplp_solver.discrete import compiler\n"
        "used = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()\n"
        "resource.setrlimit(resource.RLIMIT_AS, (used + 900 * 2**20,) * 2)\n"
        "job = compiler.BddJob([1], {1: (True, ())}, {1: [(0, True)]}, [2], 1)\n"
        "print(compiler._attempt(job, 1000, 1000, 60, sys.argv[1])[0])"
    )
    line = [sys.executable, "-c", code, tmp_path / "bdd"]
    assert subprocess.run(line, capture_output=True, check=False).stdout == b"done\n"
