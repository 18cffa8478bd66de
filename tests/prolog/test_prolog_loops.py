"""Votes, aggregates and endless recursions, on answers that can be worked out by hand."""

import math

import numpy as np
import pytest

import hplp
from hplp.languages.source import Source
from hplp.questions.grounding import Grounder, Question
from hplp_solver.budget import Budget
from hplp_solver.conditioning.unfold import Unfolding
from hplp_solver.ir.nodes import postorder
from hplp_solver.refinement import expect

PARTS = """
0.1::pump(_). 0.2::valve(_). part(1). part(2). part(3).
down(T) :- part(T), pump(T).
down(T) :- part(T), valve(T).
size(T) ~ uniform(0, T). die(_) ~ uniform(1:6).
"""
DOWN = 1 - 0.9 * 0.8
SOME = 1 - (1 - DOWN) ** 3
TWO = 3 * DOWN**2 * (1 - DOWN) + DOWN**3


@pytest.mark.parametrize(
    ("goal", "truth"),
    [
        ("atleast(2, [down(1), down(2), down(3)])", TWO),
        ("atleast(0, [])", 1),
        ("atleast(3, [down(1), down(2)])", 0),
        ("atleast(2, [down(_), size(2) > 1])", (1 - (1 - DOWN) ** 3) / 2),
        ("atleast(die(0), [part(1), part(2), \\+ down(1)])", (3 - DOWN) / 6),
        ("aggregate_all(count, down(_), N), N >= 2", TWO),
        ("G = down(_), aggregate_all(count, G, 0)", (1 - DOWN) ** 3),
        ("aggregate_all(count, T^(part(T), down(T)), 1)", SOME),
        ("aggregate_all(count, (member(X, [1, 2]), X > 5), 0)", 1),
        ("aggregate_all(count, (V is die(1) ; V is die(2)), 1)", 1 / 6),
        ("all(V, (V is die(1) + 1 ; V is die(2) + 1), [_])", 1 / 6),
        ("aggregate_all(bag(V), (V is max(size(2), 1) ; V is max(size(3), 1)), [_])", 1 / 6),
        ("aggregate_all(count, T^down(T), A), aggregate_all(count, T^part(T), A)", SOME),
        ("aggregate_all(sum(2), T^down(T), 2), T = 1", SOME),
        ("T = 1, aggregate_all(count, T^down(T), 1)", DOWN),
        ("G = T^down(T), aggregate_all(count, G, 1)", SOME),
        ("aggregate_all(bag(a), T^down(T), [a])", SOME),
        ("G = T^(part(U), down(T)), aggregate_all(bag(U), G, [1, 2, 3])", SOME),
        ("aggregate_all(sum(2 * T), down(T), 6)", DOWN * (1 - DOWN) ** 2 + DOWN**2 * (1 - DOWN)),
        ("aggregate_all(max(T), down(T), 2)", DOWN * (1 - DOWN)),
        ("aggregate_all(min(T), down(T), _)", SOME),
        ("aggregate_all(max(size(T)), down(T), M), M > 2", DOWN / 3),
        ("aggregate_all(min(size(T)), down(T), M), M > 2", DOWN / 3 * (1 - DOWN) ** 2),
        ("aggregate_all(max(size(T)), part(T), M), M < 1", 1 / 6),
        ("aggregate_all(set(T), down(T), [1, 3])", DOWN**2 * (1 - DOWN)),
        ("findall(2, (between(1, 40, T), pump(T)), L), sum_list(L, S), S < 1", 0.9**40),
        ("findall(T, (between(1, 40, T), pump(T)), L), max_list(L, 39)", 0.09),
        ("findall(T, (between(1, 300, T), pump(T)), L), length(L, N), N < 2", 0.9**299 * 30.9),
    ],
)
def test_aggregates(goal, truth):
    answer = hplp.parse(f"{PARTS}goal :- {goal}.").query("goal", rel_eps=1e-6, timeout=None)
    assert answer.estimate == pytest.approx(truth, rel=1e-5, abs=1e-30)


def test_an_observed_count_is_sampled_and_bounded():
    model = hplp.parse("p ~ uniform(0, 1). u(_) ~ uniform(0, 1).")
    seen = "aggregate_all(count, (between(1, 30, I), u(I) < p), 30)"
    answer = model.query("p < 0.95", seen, eps=1e-3, timeout=None)
    assert answer.lower <= 0.95**31 <= answer.upper
    sampled = model.sample("p < 0.95", seen, n=20_000, seed=1, timeout=None)
    assert abs(sampled.estimate - 0.95**31) < 5 * sampled.stderr < 0.15


def test_a_vote_may_depend_on_itself(answers):
    text = """0.5::hit(_). next(a, b, c). next(b, c, a). next(c, a, b).
    down(X) :- next(X, _, _), hit(X).
    down(X) :- next(X, Y, Z), atleast(2, [down(Y), down(Z)])."""
    assert answers(text, "down(a)") == {"down(a)": pytest.approx(0.625)}


@pytest.mark.parametrize(
    ("goal", "words"),
    [
        ("atleast(2, down)", "needs a list of goals"),
        ("aggregate_all(mean(T), down(T), _)", "no aggregate mean"),
        ("aggregate_all(sum(a), down(_), _)", "number"),
        ("aggregate_all(_, down(_), _)", "no aggregate"),
    ],
)
def test_mistakes_in_aggregates(goal, words):
    with pytest.raises(hplp.ModelError, match=words):
        hplp.parse(f"{PARTS}goal :- {goal}.").query("goal")


STEPS = "step(_) ~ uniform(0, 1). 0.5::left(_). start ~ uniform(0, 3).\n"
WALKS = [
    """walk(_, X, 0) :- X =< 0.
    walk(I, X, D) :- X > 0, J is I + 1, (left(I) -> Y is X - step(I) ; Y is X + step(I)),
        walk(J, Y, E), D is E + step(I).
    far ~ val(D) :- walk(0, start, D).""",
    """walk(_, X, D, D) :- X =< 0.
    walk(I, X, A, D) :- X > 0, left(I), J is I + 1, Y is X - step(I), B is A + step(I),
        walk(J, Y, B, D).
    walk(I, X, A, D) :- X > 0, \\+ left(I), J is I + 1, Y is X + step(I), B is A + step(I),
        walk(J, Y, B, D).
    far ~ val(D) :- S is start, walk(0, S, 0, D).""",
    """walk(X, D) :- (X =< 0 -> D = 0 ; random(S), sample(flip(0.5), L),
        (L == true -> Y is X - S ; Y is X + S), walk(Y, E), D is E + S).
    far ~ val(D) :- S is start, walk(S, D).""",
]


@pytest.mark.parametrize("walk", WALKS)
def test_a_walk_unfolds_to_a_graph_linear_in_its_depth(walk):
    grounder = Grounder(Source(STEPS + walk, "<text>", "pl"))
    problem = grounder.ground(Question(("far < 1",), (), "goal"), Budget())
    roots = Unfolding(problem.graph, 5, Budget())([problem.queries[0].node])  # 32 steps.
    assert 32 * 3 < len(postorder(roots)) < 32 * 40


@pytest.mark.parametrize("walk", WALKS)
def test_a_fair_walk_is_sampled_although_it_has_no_mean_length(walk):
    """The figures are from simulating millions of walks in NumPy."""
    model = hplp.parse(f"{STEPS}{walk}\nreading ~ normal(far, 0.1).")
    short = model.sample("far < 1", n=20_000, seed=1, timeout=None)
    assert abs(short.estimate - 0.1095) < 5 * short.stderr
    near = model.sample(
        "start > 0.5, start < 0.6", "reading ~= 1.1", n=40_000, seed=1, timeout=None
    )
    assert abs(near.estimate - 0.0947) < 5 * near.stderr < 0.05


GEOMETRIC = """0.5::stops(_). x(_) ~ exponential(1).
sum(I, 0) :- stops(I).
sum(I, T) :- \\+ stops(I), J is I + 1, sum(J, U), T is STEP.
"""


@pytest.mark.parametrize(
    ("step", "given", "truth"),
    [
        ("U + I", (), 1),
        ("U / 2 + 1", (), 2 / 3),
        ("2 * U + 1", (), math.inf),  # The St Petersburg game.
        ("U + 2 ** I", (), math.inf),
        ("U + x(I)", ("x(40) ~= 1e15",), 1 + 1e15 / 2**41),  # Beyond the first depths.
    ],
)
def test_a_mean_is_bounded_only_where_its_tail_is_proved(step, given, truth):
    steps = hplp.parse(GEOMETRIC.replace("STEP", step))
    answer = steps.expect("sum(0, T)", given, eps=0.01, risk=0, timeout=None)
    assert answer.lower <= truth <= answer.upper
    assert given or truth == math.inf or answer.status == "converged"


@pytest.mark.parametrize(
    "walk",
    [
        "w(0, 0). w(I, T) :- I > 0, J is I - 1, w(J, S), "
        "(left(I) -> T is S - z(I) ; T is S + z(I)).",
        """w(I, T) :- f(I, 0, T). f(0, X, X).
        f(I, X, T) :- I > 0, J is I - 1, (left(I) -> Y is X - z(I) ; Y is X + z(I)), f(J, Y, T).""",
    ],
)
def test_a_counted_walk_does_not_list_its_paths(walk):
    model = hplp.parse(f"{STEPS}z(_) ~ normal(0, 1).\n{walk}")
    answer = model.sample("w(36, T), T > 6", n=10_000, seed=1, timeout=None)
    assert abs(answer.estimate - math.erfc(0.5**0.5) / 2) < 5 * answer.stderr


def test_a_loop_with_several_answers_keeps_them_all():
    text = """0.5::goes(_). x(_) ~ uniform(0, 1).
    seen(I, X) :- X is x(I).
    seen(I, X) :- goes(I), J is I + 1, seen(J, X).
    goal :- seen(0, X), X > 0.5."""
    answer = hplp.parse(text).query("goal", eps=1e-6, timeout=None)
    assert answer.lower <= 2 / 3 <= answer.upper < answer.lower + 2e-6


@pytest.mark.parametrize("test", ["possible(good(X))", "try_call(checked(X))"])
def test_a_goal_that_looks_at_all_worlds_sees_each_value_apart(test):
    text = f"""0.5::stops(_). x(_) ~ exponential(1). die ~ uniform_int(19, 21).
    0.5::good(X) :- X < 20.
    checked(X) :- (X < 20 -> true ; atom_length(_, _)).
    early(X) :- {test}.
    rolled :- X is die + 0, early(X).
    walk(I, 0) :- stops(I).
    walk(I, T) :- \\+ stops(I), J is I + 1, walk(J, U), (early(I) -> T is U + x(I) ; T = -1e9).
    late :- walk(0, T), T < 0."""
    model = hplp.parse(text)
    for goal, truth in ("rolled", 1 / 3), ("late", 0.5**21):
        answer = model.query(goal, eps=1e-4, risk=0, timeout=None)
        assert answer.lower <= truth <= answer.upper


def test_a_variable_named_by_a_counter_may_be_the_same_as_another():
    step = "U + x(I) + 1e9 * (N - 2)"
    twice = "aggregate_all(count, (V is x(I) ; V is x(20)), N), J is"
    text = GEOMETRIC.replace("STEP", step).replace("J is", twice)
    model = hplp.parse(text + "low :- sum(0, T), T < 0.")
    answer = model.query("low", eps=1e-4, risk=0, timeout=None)
    assert answer.lower <= 0.5**21 <= answer.upper


@pytest.mark.parametrize(
    "rest",
    ["(B == true -> N = 0 ; n(M), N is M + 1)", "go(B, N). go(true, 0). go(false, s(M)) :- n(M)"],
)
def test_each_level_draws_anew_through_a_call_that_repeats(rest):
    model = hplp.parse(f"n(N) :- sample(flip(0.5), B), {rest}. q :- n(N), (N == 2 ; N == s(s(0))).")
    assert model.query("q", eps=1e-4).estimate == pytest.approx(1 / 8, abs=1e-4)


COUNTED = "n(I, I) :- stops(I). n(I, N) :- \\+ stops(I), J is I + 1, n(J, N)."


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        (f"0.001::stops(_). {COUNTED} q(X) :- n(1, A), n(7, B), X is 3 * A - B.", 1994),
        ("q(N) :- sample(flip(0.3), B), (B == true -> q(X), q(Y), N is X + Y + 1 ; N = 1).", 2.5),
        (
            "x(_) ~ exponential(1). q(X) :- d(0, X). d(I, X) :- X is x(I), X > 3."
            " d(I, X) :- x(I) =< 3, J is I + 1, d(J, X).",
            4,
        ),
    ],
)
def test_the_mean_of_a_memoryless_loop_comes_from_one_level(text, truth):
    answer = hplp.parse(text).expect("q(X)", eps=1e-3, timeout=20)
    assert answer.status == "converged" and answer.lower <= truth <= answer.upper


@pytest.mark.parametrize(
    "stops",
    [
        "0.5::h(_). stops(I) :- h(I), J is I + 1, h(J).",
        "0.5::h(_). stops(I) :- h(I), I > 3.",
        "0.5::h(_). 0.5::broken. stops(I) :- h(I) ; broken.",
        "0.5::h(_, _). stops(I) :- h(I, 2), h(1, I).",
    ],
)
def test_levels_that_differ_or_overlap_are_not_taken_for_one(stops):
    grounder = Grounder(Source(f"{stops} {COUNTED}", "f.pl", "pl"))
    problem = grounder.ground(Question(("n(1, N)",), (), "number"), Budget())
    outlines = [getattr(node, "outline", None) for node in postorder(problem.roots())]
    [renewal] = [outline.renewal for outline in outlines if outline and outline.renewal]
    assert renewal() is None


def test_a_stock_policy_that_is_declared_week_by_week():
    model = hplp.parse("""d(_) ~ gamma(4, 1). s(0) ~ val(20).
        s(T) ~ val(s(S) + 15 - d(T)) :- T > 0, S is T - 1, s(S) < 8.
        s(T) ~ val(s(S) - d(T)) :- T > 0, S is T - 1.""")
    stock, rng = np.full(100_000, 20.0), np.random.default_rng(0)
    for _ in range(8):
        stock += 15 * (stock < 8) - rng.gamma(4, 1, len(stock))
    answer = model.query("s(8) < 3", eps=2e-3, timeout=20)
    assert answer.status == "converged"
    assert answer.estimate == pytest.approx(np.mean(stock < 3), abs=4e-3)


@pytest.mark.parametrize(("law", "bounded"), [("exponential(1)", True), ("uniform(0, 1)", False)])
def test_a_renewal_count_has_moments_if_one_step_can_end_it(law, bounded):
    text = f"""g(_) ~ {law}. n(I, S, I) :- S + g(I) > 2.
        n(I, S, N) :- T is S + g(I), T =< 2, J is I + 1, n(J, T, N)."""
    problem = Grounder(Source(text, "f.pl", "pl")).ground(
        Question(("n(0, 0, N)",), (), "number"), Budget()
    )
    outlines = [getattr(node, "outline", None) for node in postorder(problem.roots())]
    [norm] = [outline.norm(2, ()) for outline in outlines if outline and outline.norm]
    assert norm >= math.sqrt(6) and (norm < math.inf) == bounded  # A Poisson count with mean 2.


def test_an_endless_stock_with_random_deliveries_is_one_chain():
    model = hplp.parse("""sold(_) ~ poisson(3). 0.2::refill(_).
        empty(W, L, W) :- sold(W) > L.
        empty(W, L, E) :- sold(W) =< L, V is W + 1,
            (refill(W) -> M is L - sold(W) + 5 ; M is L - sold(W)), empty(V, M, E).""")
    stock, sales = np.eye(60)[8], [math.exp(-3) * 3**k / math.factorial(k) for k in range(60)]
    for _ in range(5):
        stock = np.correlate(stock, sales, "full")[59:]
        stock = 0.8 * stock + 0.2 * np.roll(stock, 5)
    answer = model.query("\\+ \\+ (empty(1, 8, E), E =< 5)", eps=1e-5, timeout=20)
    assert answer.status == "converged"
    assert answer.estimate == pytest.approx(1 - stock.sum(), abs=1e-5)


def test_a_mean_that_no_bound_reaches_has_an_infinite_end():
    text = """0.25::s(_). stop(I) :- s(I), J is I + 1, s(J). x(_) ~ exponential(1).
        w(I, 0) :- stop(I).
        w(I, T) :- \\+ stop(I), J is I + 1, w(J, U), T is U + x(I)."""
    problem = Grounder(Source(text, "f.pl", "pl")).ground(
        Question(("w(0, T)",), (), "number"), Budget()
    )
    [bounds] = next(rows for rows in expect(problem, None, Budget()) if rows[0].note)
    assert bounds.lower <= 18 and bounds.upper == math.inf
