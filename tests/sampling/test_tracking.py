"""The online filter, against a Kalman filter, a forward pass and grids."""

import gc
import math

import numpy as np
import pytest
from pytest import approx

import hplp

WALK = """
pos:0 ~ gaussian(0, 1).
pos:t+1 ~ gaussian(M, 0.25) := action(move(D)), pos:t ~= X, M is X + D.
observation(gps):t+1 ~ gaussian(X, 1) := pos:t+1 ~= X.
ahead:t := pos:t > 0.
"""
WALK_PL = """
pos(0) ~ normal(0, 1).
pos(T) ~ normal(pos(S) + D, 0.5) :- T > 0, S is T - 1, move(T, D).
gps(T) ~ normal(pos(T), 1).
"""
WALK_BLOG = """
fixed Real move(Timestep t) = 0;
random Real pos(Timestep t) ~
  if t == @0 then Gaussian(0, 1) else Gaussian(pos(prev(t)) + move(t), 0.25);
random Real gps(Timestep t) ~ Gaussian(pos(t), 1);
"""
MOVES, READINGS = [1, 1, -1, 1, -1, -1, 1, 1], [0.2, 2.4, 1.9, 2.7, 0.8, 0.5, 1.0, 2.2]
COATS = [1, 1, 0, 1, 0, 0, 1, 1, 1, 0]


def kalman(mean, variance, motion, noise, sensor, readings, pushes=None):
    """The last mean and covariance, and the log evidence. Readings have variance 1."""
    mean, variance, motion, noise, sensor = map(np.array, (mean, variance, motion, noise, sensor))
    evidence = 0.0
    for reading, push in zip(readings, pushes or [0] * len(readings), strict=True):
        mean, variance = motion @ mean + push, motion @ variance @ motion.T + noise
        if reading is not None:
            spread, surprise = sensor @ variance @ sensor + 1, reading - sensor @ mean
            gain = variance @ sensor / spread
            mean, variance = mean + gain * surprise, variance - np.outer(gain, gain) * spread
            evidence -= (surprise**2 / spread + math.log(2 * math.pi * spread)) / 2
    return mean, variance, evidence


def walk(readings=READINGS, moves=MOVES):
    return kalman([0], [[1]], [[1]], [[0.25]], [1], readings, moves)


def rain(coats=COATS):
    belief = np.array([0.6, 0.4])
    for coat in coats:
        belief = belief @ [[0.7, 0.3], [0.4, 0.6]] * ([0.9, 0.2] if coat else [0.1, 0.8])
    return belief[0] / belief.sum()


def close(row, truth):
    figure = row.mean if row.estimate is None else row.estimate
    assert row.stderr < 0.05
    assert np.ravel(figure) == approx(truth, abs=5 * row.stderr)


@pytest.mark.parametrize(
    ("text", "language", "step"),
    [
        (WALK, "pl", lambda t, d, y: ([f"observation(gps) ~= {y}"], [f"action(move({d}))"])),
        (WALK, "pl", lambda t, d, y: ([f"action(move({d}))", f"observation(gps):{t} ~= {y}"],)),
        (WALK, "pl", lambda t, d, y: ({"observation(gps)": y}, {"action": [f"move({d})"]})),
        (WALK_PL, "pl", lambda t, d, y: (f"gps({t}) ~= {y}", {"move": [(t, d)]})),
        (WALK_PL, "pl", lambda t, d, y: ({"gps": y}, {"move": [(t, d)]})),
        (WALK_BLOG, "blog", lambda t, d, y: (f"gps(@{t}) = {y}", {"move": [d]})),
    ],
)
def test_a_kalman_filter(text, language, step):
    tracker = hplp.parse(text, language).filter(seed=1)
    close(tracker.sample("pos"), 0)
    for t, (move, reading) in enumerate(zip(MOVES, READINGS, strict=True), 1):
        tracker.step(*step(t, move, reading))
    mean, variance, evidence = walk()
    close(row := tracker.sample("pos"), mean)
    assert (tracker.time, row.warnings, row.query) == (8, (), "pos")
    assert row.sd == approx(variance.item() ** 0.5, rel=0.05)
    assert tracker.log_evidence == approx(evidence, abs=0.15)


@pytest.mark.parametrize(
    ("text", "language", "given", "goal"),
    [
        (
            """:- set_options(default).
            sky:0 ~ finite([0.6:rain, 0.4:sun]).
            sky:t+1 ~ finite([0.7:rain, 0.3:sun]) := sky:t ~= rain.
            sky:t+1 ~ finite([0.4:rain, 0.6:sun]) := sky:t ~= sun.
            observation(coat):t+1 ~ finite([0.9:1, 0.1:0]) := sky:t+1 ~= rain.
            observation(coat):t+1 ~ finite([0.2:1, 0.8:0]) := sky:t+1 ~= sun.""",
            "pl",
            lambda t, coat: f"observation(coat) ~= {coat}",
            "current(sky) ~= rain",
        ),
        (
            r"""0.6::rain(0).
            0.7::rain(T) :- T > 0, S is T - 1, rain(S).
            0.4::rain(T) :- T > 0, S is T - 1, \+ rain(S).
            0.9::coat(T) :- rain(T).
            0.2::coat(T) :- \+ rain(T).""",
            "pl",
            lambda t, coat: {f"coat({t})": coat},
            "rain",
        ),
        (
            """0.6::sky(0, rain); 0.4::sky(0, sun).
            P::sky(T, rain); Q::sky(T, sun) :- T > 0, S is T - 1, sky(S, W), p(W, P), Q is 1 - P.
            p(rain, 0.7). p(sun, 0.4).
            0.9::coat(T) :- sky(T, rain).
            0.2::coat(T) :- sky(T, sun).""",
            "pl",
            lambda t, coat: {f"coat({t})": coat},
            "sky(rain)",
        ),
        (
            """type Sky; distinct Sky rain, sun; type City; distinct City a, b;
            random Sky sky(City c, Timestep t) ~
              if t == @0 then Categorical({rain -> 0.6, sun -> 0.4})
              else case sky(c, t - 1) in {rain -> Categorical({rain -> 0.7, sun -> 0.3}),
                                          sun -> Categorical({rain -> 0.4, sun -> 0.6})};
            random Boolean coat(Timestep t) ~
              BooleanDistrib(if sky(b, t) == rain then 0.9 else 0.2);""",
            "blog",
            lambda t, coat: {f"coat(@{t})": bool(coat)},
            "sky(b) == rain",
        ),
    ],
)
def test_a_hidden_markov_model(text, language, given, goal):
    tracker = hplp.parse(text, language).filter(seed=2)
    for t, coat in enumerate(COATS, 1):
        tracker.step(given(t, coat))
    close(tracker.sample(goal), rain())


@pytest.mark.parametrize(
    ("text", "language", "name"),
    [
        (
            """s:0 ~ gaussian([0, 1], [1, 0, 0, 1]).
            s:t+1 ~ gaussian([M, V], [0.1, 0, 0, 0.1]) := s:t ~= (X, V), M is X + V, flag:t ~= a.
            s:t+1 ~ gaussian([M, V], [0.1, 0, 0, 0.1]) := s:t ~= (X, V), M is X + V, flag:t ~= b.
            flag:t ~ uniform([a, b]).
            y:t+1 ~ gaussian(X, 1) := s:t+1 ~= (X, _).""",
            "pl",
            "y:{}",
        ),
        (
            """fixed RealMatrix a = [1, 1; 0, 1];
            random RealMatrix s(Timestep t) ~ if t == @0 then MultivarGaussian([0; 1], eye(2))
              else MultivarGaussian(a * s(prev(t)), 0.1 * eye(2));
            random Real y(Timestep t) ~ Gaussian(s(t)[0], 1);""",
            "blog",
            "y(@{})",
        ),
    ],
)
def test_a_state_that_is_a_vector(text, language, name):
    tracker, readings = hplp.parse(text, language).filter(seed=3), [1, 2.5, None, 4, 5.5] + [6] * 4
    for t, reading in enumerate(readings, 1):
        if reading:  # The filter steps over the gap.
            tracker.step({name.format(t): reading})
    mean = kalman([0, 1], np.eye(2), [[1, 1], [0, 1]], 0.1 * np.eye(2), [1, 0], readings)[0]
    close(tracker.sample("s"), mean)


def test_two_slices_back_and_a_prediction():
    model = hplp.parse("""
        x(0) ~ normal(0, 1). x(1) ~ normal(0, 1).
        x(T) ~ normal(0.6 * x(S) + 0.3 * x(R), 0.5) :- T > 1, S is T - 1, R is T - 2.
        y(T) ~ normal(x(T), 1).
        evidence(y(3) ~= 2.4). evidence(y(2) ~= 0.2).
    """)
    tracker = model.filter(seed=4)
    for reading in READINGS[2:]:
        tracker.step({"y": reading})
    system = [0, 0], np.eye(2), [[0.6, 0.3], [1, 0]], np.diag([0.25, 0]), [1, 0]
    close(tracker.sample("x(11)"), kalman(*system, [*READINGS, None, None])[0][0])
    close(tracker.sample("x(8)"), kalman(*system, READINGS)[0][1])
    with pytest.raises(hplp.UnsupportedError, match=r"no longer has x\(3\)"):
        tracker.sample("x(3)")


def test_objects_come_and_counts_grow():
    model = hplp.parse("""
        :- set_options(default).
        level(O):t+1 ~ gaussian(0, 1) := action(add(O)).
        level(O):t+1 ~ gaussian(X, 0.25) := level(O):t ~= X.
        observation(O):t+1 ~ gaussian(X, 1) := level(O):t+1 ~= X.
        total:0 ~ poisson(200).
        more:t ~ poisson(100).
        total:t+1 ~ val(S) := S is total:t + more:t.
        broken:t+1 := broken:t ; true(0.1).
    """)
    tracker = model.filter(seed=5)
    tracker.step(facts="action(add(a))")
    tracker.step(facts="action(add(b))")
    for reading in READINGS:
        tracker.step({"observation(b)": reading})
    a, b = sorted(tracker.sample_all("level(O)"), key=lambda row: row.query)
    close(b, walk(moves=[0] * 8)[0])
    assert (a.query, a.sd) == ("level(a):10", approx((1 + 9 * 0.25) ** 0.5, rel=0.1))
    assert tracker.sample("total").mean == approx(1200, abs=4)
    close(tracker.sample("broken"), 1 - 0.9**10)


@pytest.mark.parametrize(
    ("text", "language", "given"),
    [
        ("drift ~ normal(0, 1). x:0 ~ normal(0, 1). x:t+1 ~ normal(x:t + drift, 0.5).", "pl", "y"),
        (
            "drift:0 ~ normal(0, 1). x:0 ~ normal(0, 1). x:t+1 ~ normal(x:t + drift:t, 0.5).",
            "pl",
            "y",
        ),
        (
            """random Real drift ~ Gaussian(0, 1);
            random Real x(Timestep t) ~
              if t == @0 then Gaussian(0, 1) else Gaussian(x(prev(t)) + drift, 0.25);
            random Real y(Timestep t) ~ Gaussian(x(t), 1);""",
            "blog",
            "y(@{})",
        ),
    ],
)
def test_a_static_parameter_is_learned(text, language, given):
    rng = np.random.default_rng(6)
    readings = (np.cumsum(rng.normal(0.4, 0.5, 120)) + rng.normal(size=120)).round(2).tolist()
    sensor = "y:t ~ normal(x:t, 1)." * (language == "pl")
    tracker = hplp.parse(text + " " + sensor, language).filter(n=4000, seed=6)
    for t, reading in enumerate(readings, 1):
        tracker.step({given.format(t): reading})
    system = [0, 0], np.eye(2), [[1, 1], [0, 1]], np.diag([0.25, 0]), [1, 0]
    mean, variance, _ = kalman(*system, readings)
    close(row := tracker.sample("drift"), mean[1])
    assert row.sd == approx(variance[1, 1] ** 0.5, rel=0.25)
    assert row.method == "liu-west"


def test_static_variables_keep_their_values_and_support():
    model = hplp.parse("""
        p ~ beta(1, 1). 0.5::honest. shares ~ dirichlet([1, 1]).
        toss(_) ~ flip(p) :- honest.
        toss(_) ~ flip(0.2) :- \\+ honest.
        pick(_) ~ flip(A) :- shares ~= [A, _].
    """)
    tracker = model.filter(seed=7, timed=["toss(T)", "pick(T)"])
    for coat in COATS:
        tracker.step({"toss": bool(coat), "pick": True})
    honest = 1 / (11 * math.comb(10, 6))
    close(tracker.sample("honest"), honest / (honest + 0.2**6 * 0.8**4))
    close(tracker.sample("shares"), [11 / 12, 1 / 12])
    assert tracker.sample("p > 0, p < 1").estimate == 1


def test_independent_readings_need_no_recursion():
    tracker = hplp.parse("mu ~ normal(0, 1). y(_) ~ normal(mu, 1).").filter(seed=8)
    for reading in READINGS:
        tracker.step({"y": reading})
    close(tracker.sample("mu"), sum(READINGS) / 9)


def test_a_rare_fault_is_found():
    model = hplp.parse(r"""
        0.000001::fault:t+1.
        y:t+1 ~ normal(10, 1) := fault:t+1.
        y:t+1 ~ normal(0, 1) := \+ fault:t+1.
    """)
    tracker = model.filter(seed=9)
    tracker.step({"y": 6.5})
    odds = 1e-6 * math.exp((6.5**2 - 3.5**2) / 2)
    close(tracker.sample("fault"), odds / (1 + odds))


@pytest.mark.parametrize(
    ("given", "facts", "error", "words"),
    [
        (["observation(gps) ~= 1", "pos > 1000"], "action(move(1))", hplp.EvidenceError, "pos >"),
        ("observation(gps) ~= 1", None, hplp.EvidenceError, "no particle"),
        ("observation(gsp) ~= 1", "action(move(1))", hplp.ModelError, "did you mean"),
        ({"observaton(gps)": 1}, "action(move(1))", hplp.ModelError, "did you mean"),
        ("observation(gps ~= 1", None, hplp.ParseError, "never closed"),
        ("observation(gps):1 ~= 1", None, hplp.ModelError, "has passed"),
        ((), "acton(move(1))", hplp.ModelError, "did you mean action"),
        ((), "action(move(_))", hplp.ModelError, "no variables"),
        ((), "action(move(1)):1", hplp.ModelError, "has passed"),
        ((), [3], TypeError, "facts are rows"),
    ],
)
def test_a_failed_step_and_a_query_change_nothing(given, facts, error, words):
    trackers = [hplp.parse(WALK).filter(n=500, seed=1) for _ in range(2)]
    for t, (move, reading) in enumerate(zip(MOVES[:4], READINGS, strict=False)):
        if t == 2:
            before = trackers[0].sample("ahead")
            with pytest.raises(error, match=words):
                trackers[0].step(given, facts)
            assert trackers[0].sample("ahead") == before
        for tracker in trackers:
            tracker.step({"observation(gps)": reading}, f"action(move({move}))")
    assert trackers[0].sample("pos") == trackers[1].sample("pos")


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ("m ~ normal(x:0, 1). y:t ~ normal(m, 1).", "cannot keep m"),
        ("m ~ val(V) := sample(gaussian(0, 1), V). y:t ~ normal(m, 1).", "cannot keep m"),
        ("y:t ~ normal(x:t+1, 1).", "the later x:2"),
        ("y:t ~ normal(x:0, 1).", "no longer has x:0"),
    ],
)
def test_what_cannot_be_filtered_is_refused(extra, words):
    tracker = hplp.parse("x:0 ~ normal(0, 1). x:t+1 ~ normal(x:t, 1). " + extra).filter(n=100)
    with pytest.raises(hplp.UnsupportedError, match=words):
        for _ in range(3):
            tracker.step({"y": 0})


def test_an_outlier_is_reported():
    tracker = hplp.parse(WALK).filter(n=2000, seed=1)
    tracker.step({"observation(gps)": 30}, "action(move(0))")
    tracker.step(facts="action(move(0))")
    assert "explained the evidence 1 step ago" in tracker.sample("pos").warnings[0]


@pytest.mark.parametrize(("text", "language"), [(WALK_PL, "pl"), (WALK_BLOG, "blog")])
def test_nothing_piles_up(text, language):
    tracker, counts = hplp.parse(text, language).filter(n=100, seed=1), []
    for t in range(1, 201):
        tracker.step({"gps": math.sin(t)}, {"move": [math.cos(t) / 9]})
        if t % 100 == 0:
            gc.collect()
            counts.append(len(gc.get_objects()))
    assert counts[1] - counts[0] < 50
