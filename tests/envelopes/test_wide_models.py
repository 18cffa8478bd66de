"""Wide models with answers from quadrature or closed forms, through the library and the command."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import integrate, special, stats

import hplp
from hplp_solver.envelopes import integrals
from hplp_solver.refinement import companion

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

# All but 0, yet it ties four more variables together.
KNOT = """k(_) ~ normal(0, 1).
knot(K) :- K is 1e-9 * sin(k(1) * k(2) + k(3)) * sin(k(2) * k(4) + k(1) * k(3))."""
RARE = f"{KNOT} x ~ normal(0, 1). y ~ gumbel(0, 1). fails :- knot(K), x + y + K > 16."
RARE_TRUTH = integrate.quad(lambda x: stats.norm.pdf(x) * stats.gumbel_r.sf(16 - x), -9, 9)[0]
COMMON = f"{KNOT} x ~ uniform(0, 1). limit(0.3). low :- knot(K), limit(L), x + K < L."


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(companion, "HEAD_START", 1)
    monkeypatch.setattr(companion, "SOON", {True: 0, False: 0})
    monkeypatch.setattr(companion, "AFTERWARDS", 200_000)


def is_likely(answer, truth, width):
    lower, upper = answer.narrowest
    nested = (
        answer.lower <= lower <= truth + 1e-7 * abs(truth)
        and truth - 1e-7 * abs(truth) <= upper <= answer.upper
    )
    return nested and upper - lower <= 2 * width * (1 + 1e-6)


def test_a_rare_event_stops_on_its_likely_interval_and_a_seed_repeats_it():
    first, again = (hplp.parse(RARE).query("fails", rel_eps=0.02, risk=1e-6, seed=7) for _ in "ab")
    assert first == again and first.status == "converged"
    assert is_likely(first, RARE_TRUTH, 0.02 * RARE_TRUTH)
    row = first.as_dict()
    assert (row["risk"], row["seed"], row["estimate"]) == (
        1e-6,
        7,
        pytest.approx(np.mean(row["likely"])),
    )
    assert "certain [" in str(first) and "likely [" in str(first)


def test_a_verdict_needs_no_samples():
    answer = hplp.parse(RARE).query("fails", below=30 * RARE_TRUTH, risk=0)
    assert answer.verdict and answer.likely is None and answer.lower <= RARE_TRUTH <= answer.upper


def test_by_default_only_the_certain_bounds_end_a_run():
    model = hplp.parse(RARE)
    answer = next(a for a in model.refine("fails") if a.likely and np.ptp(a.likely) < RARE_TRUTH)
    assert answer.status == "running" and answer.risk == 1e-9 and "--risk" in answer.note


def test_nothing_known_has_no_estimate():
    assert hplp.Answer("q", 0, 1, "timeout").as_dict()["estimate"] is None


def test_a_logistic_regression_agrees_with_quadrature():
    rng = np.random.default_rng(0)
    x = rng.normal(size=25).round(2)
    y = rng.random(25) < special.expit(x)
    model = hplp.parse(
        f"""{KNOT} a ~ normal(0, 2). b ~ gumbel(0, 1).
        y(I) ~ flip(sigmoid(a + b * X + K)) :- row(I, X, _), knot(K).
        evidence(y(I) ~= Y) :- row(I, _, Y).""",
        facts={"row": list(zip(range(25), x, y, strict=True))},
    )
    a, b = np.meshgrid(np.arange(-5, 5, 0.05), np.arange(-3.995, 8, 0.01))
    logs = special.log_expit((a[..., None] + b[..., None] * x) * (2 * y - 1)).sum(axis=-1)
    weights = np.exp(logs) * stats.norm.pdf(a, 0, 2) * stats.gumbel_r.pdf(b)
    weights /= weights.sum()
    assert is_likely(model.query("b > 1", eps=0.02, risk=1e-6), weights[b > 1].sum(), 0.02)
    assert is_likely(model.expect("b", eps=0.05, risk=1e-6), (weights * b).sum(), 0.05)


def test_many_rows_share_their_samples():
    text = f"{KNOT} x ~ uniform(0, 5). die ~ val(D) :- knot(K), D is floor(x + K)."
    goals = [f"die ~= {face}" for face in range(5)]
    for answer in hplp.parse(text).query_all(goals, given="x > 1", eps=0.01, risk=1e-6)[1:]:
        assert is_likely(answer, 0.25, 0.01)


def test_a_band_and_a_sweep_have_likely_ends():
    model = hplp.parse(f"{COMMON} v ~ val(V) :- knot(K), V is x + K.")
    band = model.cdf("v", eps=0.02, risk=1e-6)
    truth, (lower, upper) = np.clip(band.points, 0, 1), band.likely or (band.lower, band.upper)
    assert (
        (lower <= truth + 1e-8).all()
        and (truth - 1e-8 <= upper).all()
        and (upper - lower < 0.041).all()
    )
    assert band.figure().axes
    for settings, [answer] in model.sweep("low", {"limit": [0.2, 0.6]}, eps=0.01, risk=1e-6):
        assert is_likely(answer, settings["limit"], 0.01)


def test_python_laws_and_functions_get_a_likely_interval():
    law = hplp.Law(["scale"], lambda rng, size, scale: rng.rayleigh(scale, size))
    model = hplp.parse(
        "wind ~ rayleigh(1). x ~ normal(0, 1). y ~ normal(0, 1).",
        distributions={"rayleigh": law},
        functions={"hypot": np.hypot},
    )
    for goal in ("wind > 2", "hypot(x, y) > 2"):
        assert is_likely(model.query(goal, eps=0.01, risk=1e-6), np.exp(-2), 0.01)
    assert model.query("wind > 2").status == "precision"


def test_workers_draw_the_batches(monkeypatch):
    monkeypatch.setattr(integrals, "WORKERS_AFTER", 0)
    monkeypatch.setattr(integrals, "WORKER_BATCH", 10_000)
    monkeypatch.setattr("hplp_solver.workers.PATIENCE_SECONDS", 0)
    with ThreadPoolExecutor(2) as pool:
        answer = hplp.parse(RARE).query("fails", rel_eps=0.02, risk=1e-6, executor=pool)
    assert is_likely(answer, RARE_TRUTH, 0.02 * RARE_TRUTH)


def test_the_command_reports_both_intervals(tmp_path):
    (path := tmp_path / "rare.pl").write_text(RARE)
    options = ["--rel-eps", "0.05", "--risk", "1e-9", "--json"]
    done = subprocess.run(
        [sys.executable, "-m", "hplp", "query", path, "fails", *options],
        capture_output=True,
        check=True,
    )
    [row] = json.loads(done.stdout)["results"]
    lower, upper = row.get("likely", (row["lower"], row["upper"]))
    assert row["lower"] <= lower <= RARE_TRUTH <= upper <= row["upper"] and upper < 1.11 * lower
