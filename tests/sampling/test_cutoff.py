"""Loops that some particles stay in for too long, or for ever."""

import numpy as np
import pytest
from scipy.stats import norm

import hplp

FAIR = """step(_) ~ uniform([-1, 1]). walk(0, I, I).
    walk(X, I, T) :- X > 0, Y is X + step(I), J is I + 1, walk(Y, J, T).
    third :- walk(1, 0, T), T mod 3 =:= 0."""
BLOG = """random Integer step(Integer i) ~ Categorical({-1 -> 0.5, 1 -> 0.5});
    random Integer x(Integer i) ~ if i == 0 then 1 else x(i - 1) + step(i);
    random Integer hit(Integer i) ~ if x(i) == 0 then i else hit(i + 1);
    random Boolean coin ~ BooleanDistrib(0.5);"""
# The fair walk ends after 2k + 1 steps with probability Catalan(k) / 2 ** (2k + 1).
K = np.arange(10**5)
TIMES, CHANCES = 2 * K + 1, np.cumprod(np.append(0.5, (2 * K[:-1] + 1) / (2 * K[:-1] + 4)))
THIRD = CHANCES[TIMES % 3 == 0].sum() + (1 - CHANCES.sum()) / 3


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr("hplp_solver.sampling.cutoff.PATIENCE", 130)
    monkeypatch.setattr("hplp_solver.sampling.driver.MORE_PATIENCE", 2)
    monkeypatch.setattr("hplp.questions.crosscheck.MOST_NODES", 0)


def blog(text):
    return hplp.parse(text, language="blog")


def covers(answer, truth):
    """The undecided part is an outer bound, and only the rest of the error is random."""
    noise = answer.stderr - answer.undecided / 2
    assert abs(answer.estimate - truth) <= answer.undecided / 2 + 4 * noise, answer
    assert "undecided" in answer.warnings[0] and answer.status == "converged"


def test_a_fair_walk_leaves_a_share_undecided():
    answer = hplp.parse(FAIR).sample("third", n=2000, seed=1)
    covers(answer, THIRD)
    assert 0 < answer.as_dict()["undecided"] < 0.2 and "% undecided" in str(answer)


def test_blog_repeats_with_a_seed_and_goes_further_with_more_samples():
    model = blog(BLOG)
    few, many, again = (model.sample("hit(0) % 3 == 0", n=n, seed=1) for n in (1000, 40_000, 1000))
    covers(few, THIRD)
    covers(many, THIRD)
    assert few == again and many.undecided < few.undecided


def test_a_walk_that_may_never_end_is_not_taken_to_end():
    model = blog(BLOG.replace("-1 -> 0.5, 1 -> 0.5", "-1 -> 0.25, 1 -> 0.75"))
    ends, coin = model.sample_all(["hit(0) > 0", "coin"], n=1000, seed=1)
    covers(ends, 1 / 3)
    assert coin.undecided is None and abs(coin.estimate - 0.5) < 4 * coin.stderr < 0.1


def test_a_mean_has_no_finite_error_and_draws_warn():
    model = blog(BLOG)
    answer = model.sample("hit(0)", n=1000, seed=1)
    assert answer.stderr == np.inf and answer.defined == 1
    assert sum(answer.distribution.values()) + answer.undecided == pytest.approx(1)
    with pytest.warns(UserWarning, match="undecided"):
        draws = model.draws("hit(0)", n=1000, seed=1)
    assert len(draws) == round(1000 * (1 - answer.undecided)) and (draws["hit(0)"] % 2 == 1).all()


def test_a_loop_that_is_long_in_a_few_worlds_is_followed_to_its_end(monkeypatch):
    monkeypatch.setattr("hplp_solver.sampling.driver.MORE_PATIENCE", 16)
    model = blog("""random Boolean far ~ BooleanDistrib(0.1);
        random Real w(Integer i) ~ UniformReal(0, 0.001);
        random Integer n(Integer i) ~ if i + w(i) > (if far then 200 else 2) then i else n(i + 1);
    """)
    answer = model.sample("n(0)", n=1000, seed=1)
    assert answer.undecided is None and abs(answer.mean - 21.8) < 4 * answer.stderr < 10
    assert len(model.draws("n(0)", n=1000, seed=1)) == 1000


@pytest.mark.parametrize(
    "law", ["if late then 0.0 else Gaussian(0, 1)", "Gaussian(0, if late then 1e-12 else 1)"]
)
def test_a_reading_that_a_longer_run_may_fit_better_has_no_known_error(law):
    """The truth is near 1, and the particles that finish say 1/2."""
    text = f"{BLOG} random Real y ~ {law.replace('late', 'coin & hit(0) > 100000')}; obs y = 0.0;"
    answer = blog(text).sample("coin", n=500, seed=1)
    assert answer.stderr == np.inf and "the error is unknown" in answer.warnings[-1]


def test_unfinished_evidence_keeps_its_weight():
    text = f"""{BLOG} obs alarm = true; obs y = 0.5;
        random Boolean alarm ~ BooleanDistrib(if coin & hit(0) > 100 then 1 else 0.01);
        random Real y ~ Gaussian(if coin then 1 else 0, 1);"""
    alarm = 1 - 0.99 * CHANCES[TIMES <= 100].sum()
    answer = blog(text).sample("coin", method="smc", n=2000, seed=1)
    covers(answer, alarm / (alarm + 0.01))
    assert answer.log_evidence is None


def test_an_unfinished_reading_may_be_hit_exactly():
    """No finished particle comes near the reading, which the outliers would then explain."""
    text = f"""{FAIR} 0.5::sound. y ~ normal(T, 1) :- sound, walk(1, 0, T).
        y ~ uniform(0, 100000) :- \\+ sound. evidence(y ~= 301)."""
    sound = CHANCES @ norm.pdf(301, TIMES)
    covers(hplp.parse(text).sample("sound", method="lw", n=1000, seed=1), sound / (sound + 1e-5))


def test_a_reading_of_a_walk_over_whole_numbers(monkeypatch):
    monkeypatch.setattr("hplp_solver.sampling.cutoff.PATIENCE", 10_000)
    text = f"{FAIR} y ~ normal(T, 1) :- walk(1, 0, T). evidence(y ~= 3)."
    answer, weights = hplp.parse(text).sample("third", n=2000, seed=1), norm.pdf(3, TIMES) * CHANCES
    assert answer.undecided is None  # Long walks have no weight.
    assert abs(answer.estimate - weights[TIMES % 3 == 0].sum() / weights.sum()) < 4 * answer.stderr


def test_a_long_loop_with_a_light_tail_is_not_cut_off(monkeypatch):
    monkeypatch.setattr("hplp_solver.sampling.cutoff.PATIENCE", 1000)  # Half of what it takes.
    text = """random Boolean stops(Integer i) ~ BooleanDistrib(0.01);
        random Integer life(Integer i) ~ if stops(i) then i else life(i + 1);"""
    answer = blog(text).sample("life(1)", n=2000, seed=1)
    assert answer.undecided is None and abs(answer.mean - 100) < 4 * answer.stderr < 12


def test_a_long_loop_that_all_the_living_need_is_not_cut_off():
    text = """random Real u ~ UniformReal(0, 1); obs (u < 0.85) = true;
        random Integer n(Integer i) ~ if i > 400 + u then i else n(i + 1);"""
    assert blog(text).sample("n(0)", n=500, seed=1).distribution == {401: 1}


def test_a_count_with_a_heavy_tail():
    text = """type Part; random Real u ~ UniformReal(0, 1);
        random Integer n ~ Geometric(u * u); #Part ~ n;
        random Boolean bad(Part p) ~ BooleanDistrib(0.5);"""
    goal = "size({p for Part p : bad(p)}) == 0"
    u = (np.arange(1000) + 0.5) / 1000
    answer = blog(text).sample(goal, n=1000, seed=1)
    covers(answer, np.mean(2 * u**2 / (1 + u**2)))


def test_a_recursion_with_many_answers_is_cut_off_between_groundings():
    text = """step(_) ~ uniform([-1, 1]). at(0, 1). third :- at(T, 0), T mod 3 =:= 0.
        at(J, Y) :- at(I, X), X > 0, Y is X + step(I), J is I + 1."""
    covers(hplp.parse(text).sample("third", n=1000, seed=1), THIRD)


def test_chains_refuse():
    with pytest.raises(hplp.UnsupportedError, match="stay in a loop"):
        hplp.parse(FAIR).sample("third", method="mh", seed=1)
