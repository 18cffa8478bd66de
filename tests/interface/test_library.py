import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from scipy import special

import hplp

TRUTH = 0.10004503854371177


@pytest.fixture
def diagnosis(root):
    return hplp.load(root / "programs" / "diagnosis.pl")


def contains(answer, truth):
    return answer.lower <= truth <= answer.upper


def test_refine_only_tightens_and_lets_the_caller_ask_in_between(diagnosis):
    seen = []
    for answer in diagnosis.refine("fails(9)", given=["fails(0)"], eps=1e-7):
        assert contains(answer, TRUTH) and contains(
            diagnosis.query("broken(1)"), Fraction(1, 10**4)
        )
        seen.append(answer)
    assert [answer.status for answer in seen] == ["running"] * (len(seen) - 1) + ["converged"]
    assert all(a.lower <= b.lower and b.upper <= a.upper for a, b in pairwise(seen))


def test_a_used_model_answers_like_a_fresh_one_and_prints_nothing(diagnosis, capfd):
    fresh = pickle.loads(pickle.dumps(diagnosis))
    diagnosis.query("fails(3)", given="temp > 30")
    diagnosis.sample("limit(4)", n=100)
    with pytest.raises(hplp.HplpError):
        diagnosis.query("fials(1)")
    assert diagnosis.query("fails(9)", "fails(0)") == fresh.query("fails(9)", "fails(0)")
    assert diagnosis.sample("fails(0)", seed=1) == fresh.sample("fails(0)", seed=1)
    assert capfd.readouterr() == ("", "")


def test_a_timeout_is_an_answer_and_is_not_remembered(diagnosis):
    stopped = diagnosis.query("fails(0)", timeout=0)
    assert (stopped.lower, stopped.upper, stopped.status) == (0, 1, "timeout")
    assert diagnosis.query("fails(0)").status == "converged"


def test_threads_do_not_interfere(diagnosis):
    def ask(model):
        return [model.query(f"fails({part})", eps=1e-8) for part in (0, 5)]

    def models():
        return [diagnosis.but(settings={"limit_mean": mean}) for mean in (30, 40)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, models() * 2)) == list(map(ask, models())) * 2


def test_distribution():
    model = hplp.parse("c ~ {0.3: red, 0.7: blue}. n ~ poisson(2.5). h ~ uniform([0.1, 2]).")
    colours = model.distribution("c")
    assert contains(colours["red"], Fraction(3, 10)) and colours.most_probable == "blue"
    counts = model.distribution("n")
    assert counts.most_probable == 2 and counts.rest.upper < 0.01
    halves = model.distribution("h")
    assert set(halves) == {0.1, 2} and halves.most_probable is None


def test_several_instances_need_query_all():
    model = hplp.parse("c ~ {0.3: red, 0.7: blue}.")
    assert len(model.query_all("c ~= X")) == 2
    with pytest.raises(hplp.HplpError, match="query_all"):
        model.query("c ~= X")


@pytest.mark.parametrize(
    ("law", "cdf"),
    [
        ("normal(1000, 0.01)", lambda x: special.ndtr((x - 1000) / 0.01)),
        ("exponential(2)", lambda x: -np.expm1(-2 * np.maximum(x, 0))),
    ],
)
def test_the_band_contains_the_cdf_and_is_narrow(law, cdf):
    band = hplp.parse(f"x ~ {law}.").cdf("x")
    truth = cdf(band.points)
    assert np.all((band.lower <= truth + 1e-9) & (truth - 1e-9 <= band.upper))
    assert band.lower[0] < 0.01 and band.upper[-1] > 0.99
    assert np.max(band.upper[1:] - band.lower[:-1]) < 0.03


def test_facts_and_settings_come_from_python_values():
    text = "floor(0). P::up(N) :- part(N, P), floor(F), P > F. ok :- up(_)."
    awkward = "it's. query(x)"
    model = hplp.parse(text, facts={"part": [(awkward, np.float64(0.1)), ["b", 0.5]]})
    assert contains(model.query("ok", eps=1e-14), Fraction(55, 100))
    assert contains(model.but(settings={"floor": 0.1}).query("ok"), 0.5)
    assert contains(model.but(facts={"part": np.array([[1, 0.25]])}).query("ok"), 0.25)


def test_sweep(diagnosis, tmp_path):
    sweep = diagnosis.sweep("broken(0)", {"p": np.array([0.25, 0.5]), "parts": [1, 2]})
    assert [(row["p"], row["parts"]) for row in sweep.records()] == [
        (0.25, 1), (0.25, 2), (0.5, 1), (0.5, 2),
    ]  # fmt: skip
    assert all(contains(answers[0], settings["p"]) for settings, answers in sweep)
    sweep.to_csv(tmp_path / "sweep.csv")
    assert (tmp_path / "sweep.csv").read_text().startswith("p,parts,query,lower,upper")


def test_draws_are_weighted_arrays():
    draws = hplp.parse("m ~ normal(0, 1). x ~ normal(m, 1).").draws("m", given="x ~= 2", seed=1)
    assert np.average(draws["m"], weights=draws.weights) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("options", [{"epsilon": 1}, {"eps": -1}, {"method": "lw"}, {"given": [1]}])
def test_bad_options(diagnosis, options):
    with pytest.raises((TypeError, ValueError)):
        diagnosis.query("fails(0)", **options)


RAYLEIGH = hplp.Law(
    ["scale"],
    sample=lambda rng, size, scale: rng.rayleigh(scale, size),
    log_density=lambda x, scale: np.log(x / scale**2) - x**2 / (2 * scale**2),
)
EXTENDED = {
    "pl": ("s ~ uniform([1, 2]). x ~ rayleigh(s). evidence(x ~= 2).", "hypot(s, 0)"),
    "blog": (
        "random Integer s ~ UniformInt(1, 2); random Real x ~ rayleigh(s); obs x = 2.0;",
        "hypot(s, 0)",
    ),
}


@pytest.mark.parametrize("language", EXTENDED)
def test_python_distributions_and_functions(language):
    text, expression = EXTENDED[language]
    model = hplp.parse(
        text, language, distributions={"rayleigh": RAYLEIGH}, functions={"hypot": np.hypot}
    )
    one, two = 2 * np.exp(-2), np.exp(-0.5) / 2
    estimate = model.sample(expression, seed=1)
    assert estimate.mean == pytest.approx(1 + two / (one + two), abs=0.01)
    with pytest.raises(hplp.UnsupportedError, match="rayleigh"):
        model.expect("s")
    with pytest.raises(hplp.HplpError):
        hplp.parse(text, language).sample("s")


def test_a_python_function_is_bounded_on_constants_only():
    model = hplp.parse("x ~ uniform(0, 10).", functions={"hypot": np.hypot})
    assert contains(model.query("x > hypot(4, 3)"), 0.5)
    with pytest.raises(hplp.UnsupportedError, match="hypot"):
        model.query("hypot(x, 3) > 5", risk=0)


@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.parametrize("goal", ["x > 1", "x > y", "x + y > 1", "x * x > y", "x ~= 1"])
def test_bounds_refuse_a_python_distribution_by_name(discrete, goal):
    law = replace(RAYLEIGH, discrete=discrete)
    model = hplp.parse("x ~ rayleigh(2). y ~ normal(0, 1).", distributions={"rayleigh": law})
    with pytest.raises(hplp.UnsupportedError, match="rayleigh"):
        model.query(f"{goal} ; x > 5", risk=0)


@pytest.mark.parametrize(
    "ask",
    [
        lambda model: model.query_all({"a": False}),
        lambda model: model.query(None),
        lambda model: model.sample([]),
        lambda model: model.sweep("a", {"p": "0.5"}),
        lambda model: model.but(facts={"e": {"x": 0.5}}),
        lambda model: model.but(facts=[("e", 1)]),
    ],
)
def test_arguments_that_would_be_misread_are_refused(ask):
    with pytest.raises(TypeError):
        ask(hplp.parse("p(0.5). P::a :- p(P)."))


def test_numbers_are_taken_as_python_users_write_them():
    model = hplp.parse("p(0.5). a :- p(P), e(X), P + X =:= 0.3.")
    model = model.but(settings={"p": np.float32(0.1)}, facts={"e": np.float32([0.2])})
    assert model.query("a", given=None).lower == 1
    assert model.sample("a", n=1e3).n == 1000
