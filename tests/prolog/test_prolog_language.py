"""The meaning of random variables, recursion and evidence, against values worked out by hand."""

from math import e, erf, exp, sqrt

import pytest

import hplp
from hplp.languages.prolog.engine import horizon


def phi(x):
    return (1 + erf(x / sqrt(2))) / 2


DIE = "die(_) ~ uniform([1, 2, 3, 4, 5, 6]). "
COIN = "0.5::stops(_). "
TOSSES = COIN + r"tosses(N, N) :- stops(N). tosses(N, T) :- \+ stops(N), M is N + 1, tosses(M, T). "
WINNER = "winner ~ {0.25: a, 0.75: b}. s(a) ~ uniform(0, 1). s(b) ~ uniform(0, 2). "
SKY = "sky ~ {0.3: rain, 0.7: sun}. "
SOMETIMES = "0.3::c. x ~ uniform([1, 2]) :- c. "

VALUES = [
    # Values and symbolic numbers
    ("x ~ val(4.0).", "x ~= 4", 1),
    ("x ~ {0.3: 1.0, 0.7: 2.0}. f(1.0). q :- x ~= V, f(V).", "q", 0.3),
    ("x ~ {0.3: a, 0.7: b}.", "a = x", 0.3),
    ("x ~ uniform([a, b, c, d, e]).", "x ~= e", 0.2),
    ("x ~ uniform([1-2, 3-4]).", "x ~= 1-2", 0.5),
    ("x ~ uniform([f(1), g(2.0)]).", "x ~= g(2)", 0.5),
    ("x ~ {0.5: 1/2, 0.5: 2}.", "x ~= 1/2", 0.5),
    ("x ~ uniform([a, b]). y ~ uniform([a, c]).", "x = y", 0.25),
    ("x ~ uniform([a, b]). y ~ uniform([a, c]).", r"x \= y", 0.75),
    ("x ~ flip(0.2). y ~ val(x).", "y ~= false", 0.8),
    ("u ~ uniform(0, 1). x ~ {0.5: none, 0.5: u}. q :- x ~= V, number(V), V < 0.5.", "q", 0.25),
    ("c ~ {0.5: a, 0.3: b, 0.2: c}.", "c ~= c", 0.2),
    (SKY + "rain ~ exponential(1) :- sky ~= rain.", "rain > 1", 0.3 / e),
    (SKY + r"rain ~ val(1) :- sky ~= rain. q :- sky ~= S, S \== rain.", "q", 0.7),
    (SKY + "rain ~ uniform(0, 1). wet(rain). q :- sky ~= S, wet(S).", "q", 0.3),
    ("x ~ val(1). y ~ val(2). z ~ {0.3: x, 0.7: y}. sensor(x).", "z ~= 1", 0.3),
    ("x ~ uniform([f(1), f(2)]).", r"x \= f(_) ; x \= f(1)", 0.5),
    ("n ~ poisson(150). c(_) ~ flip(0.3).", "c(n) ~= true", 0.3),
    (DIE, "die(1) == 2", 1 / 6),
    (DIE, r"die(1) \== die(2)", 5 / 6),
    (DIE, "die(1) @< 3", 1 / 3),
    (DIE, "die(1) is 1 + 1", 1 / 6),
    (DIE, "die(1) + die(2) = 7", 1 / 6),
    (DIE + "sum(S) :- die(1) + die(2) = S.", "sum(3)", 1 / 18),
    (DIE + "q :- S = die(1) + die(2), S = A + _, A > 4.", "q", 1 / 3),
    (DIE + "is_first(Name) :- Name == die(1).", r"is_first(die(1)), \+ is_first(die(2))", 1),
    ("q :- memberchk(a, L), memberchk(b, L), memberchk(a, L), L = [a, b].", "q", 1),
    (DIE + "q :- X is die(1) + die(2), X == 7.", "q", 1 / 6),
    (DIE + "even(2). even(4). even(6). q :- X is die(1), even(X).", "q", 0.5),
    (DIE + "q :- X is die(1), Y is die(2), msort([X, Y], [Z, Z]).", "q", 1 / 6),
    (DIE + "q :- X is die(1), Y is die(2), X @< Y.", "q", 15 / 36),
    (DIE + "q :- X is die(1), length(L, X), L = [_, _].", "q", 1 / 6),
    (DIE, "gcd(die(1), 6) =:= 2", 1 / 3),
    (DIE + "q :- X is die(1) / 2, integer(X).", "q", 0.5),
    (DIE + "0.5::c(_). q :- X is die(1), Y is die(2), c(X), c(Y).", "q", 0.5 / 6 + 0.25 * 5 / 6),
    (DIE + "d(0). d(N) :- N > 0, M is N - 1, d(M). q :- N is die(1), d(N).", "q", 1),
    ("x ~ uniform(0, 3). f(1). q :- K is floor(x), f(K).", "q", 1 / 3),
    ("x ~ uniform(-1, 1). q :- _ is sqrt(x).", "q", 0.5),
    ("x ~ uniform(0, 1).", "x < inf, min(x, inf) < 0.25", 0.25),
    ("x ~ uniform(0, 2).", "x < sqrt(2)", sqrt(2) / 2),
    ("q :- 0.1 + 0.2 =:= 0.3, pi > 3.14, 3 is floor(sqrt(10)), 3 =:= log2(8).", "q", 1),
    ("e ~ uniform(0, 1).", "e < 0.5", 0.5),
    # Names
    (WINNER, "s(winner) > 0.5", 0.25 * 0.5 + 0.75 * 0.75),
    (WINNER + "t(P, I) ~ uniform(0, 1) :- member(P, [a, b]), between(1, 2, I). "
     "q :- t(winner, _) > 0.5.", "q", 0.75),
    ("rain ~ flip(0.5). cost(rain) ~ uniform(0, 1).", "cost(rain) > 0.75", 0.25),
    ("x(I) ~ uniform(0, 1) :- between(1, 3, I). q :- x(_) > 0.5.", "q", 0.875),
    ("x(A + B) ~ val(A * B).", "x(2 + 3) ~= 6", 1),
    ("n ~ poisson(1). x(I) ~ flip(1 / (I + 1)).", "x(n) ~= true", 1 - 1 / e),
    ("x(0) ~ val(1). x(T) ~ val(2 * x(S)) :- S is T - 1.", "x(10) ~= 1024", 1),
    # Variables that may not exist, and the first clause that holds
    (SOMETIMES, "x ~= 1", 0.15),
    (SOMETIMES, r"x \= 1", 0.15),
    (SOMETIMES, r"\+ x ~= 1", 0.85),
    (SOMETIMES, "0 * x < 1", 0.3),
    (SOMETIMES, r"x =\= 1", 0.15),
    (SOMETIMES + "y ~ flip(1 / (2 * x)).", "y ~= false", 0.15 * 0.5 + 0.15 * 0.75),
    (SOMETIMES + "x ~ val(3).", "x > 1", 0.85),
    ("x(a) ~ val(1). x(_) ~ val(2).", "x(a) + x(b) =:= 3", 1),
    ("t ~ normal(0, 1). s(1) :- t >= 0. s(2) :- t =< 0. x ~ val(S) :- s(S).", "x > 1", 0.5),
    # Control
    ("0.3::a. 0.5::b. q :- (a -> b ; true).", "q", 0.85),
    ("0.3::a(1). 0.5::a(2). q :- (a(X) -> X > 1 ; fail).", "q", 0.35),
    ("0.3::a. p(1) :- a. p(2). p(1). q :- once(p(X)), X = 2.", "q", 0.7),
    ("0.5::a. r(0) :- a. r(N) :- N > 0, M is N - 1, (r(M) ; r(M)). "
     "q :- (member(X, [60, 61]), r(X) -> X = 60 ; fail).", "q", 0.5),
    ("0.3::a(1). 0.5::a(2). q :- (a(X) *-> X > 1 ; true).", "q", 0.85),
    ("x ~ normal(0, 1). s(S) :- (x > 1 -> S = hi ; x > 0 -> S = mid ; S = lo).", "s(mid)",
     phi(1) - 0.5),
    ("q :- once((between(1, inf, N), N * N > 500)), N =:= 23.", "q", 1),
    ("x ~ uniform(0, 6). q :- findall(I, (between(1, 5, I), x > I), [1, 2]).", "q", 1 / 6),
    ("0.5::c(_). q :- findall(I, (between(1, 30, I), c(I)), L), length(L, N), N > 28.", "q",
     31 / 2**30),
    ("x(_) ~ normal(0, 1). q :- findall(V, (between(1, 4, I), x(I) ~= V), L), sum_list(L, S), "
     "S > 2.", "q", 1 - phi(1)),
    # Endless groundings
    (TOSSES + "q :- tosses(0, T), T mod 2 =:= 0.", "q", 2 / 3),
    (TOSSES + r"q :- \+ (tosses(0, T), T > 20).", "q", 1 - 0.5**21),
    (COIN + r"n(0). n(N) :- n(M), \+ stops(M), N is M + 1. q :- n(N), stops(N), N mod 2 =:= 1.",
     "q", 1 / 3),
    (COIN + "g(N) :- stops(N). g(N) :- M is N + 1, g(M).", "g(0)", 1),
    (COIN + "q :- once((between(0, inf, N), stops(N))), N mod 2 =:= 0.", "q", 2 / 3),
    (TOSSES + "x ~ val(T) :- tosses(0, T).", "x > 2", 0.125),
    (COIN + r"l([]) :- stops([]). l(L) :- grow([], L). grow(L, L) :- stops(L). "
     r"grow(L, R) :- \+ stops(L), grow([a | L], R). q :- l([_, _ | _]).", "q", 0.25),
    ("0.3::on(_). r(0). r(N) :- N > 0, M is N - 1, on(M), r(M). r(N) :- on(N), M is N + 1, r(M).",
     "r(2)", 0.09),
    ("n ~ poisson(2). 0.5::f(_). q :- n ~= N, between(1, N, I), f(I).", "q", 1 - exp(-1)),
    ("n ~ geometric(0.5). d(0). d(N) :- N > 1, M is N - 2, d(M). q :- n ~= N, d(N).", "q", 2 / 3),
    ("n ~ poisson(2). q :- n ~= N, findall(I, between(1, N, I), [_, _]).", "q", 2 * exp(-2)),
    # Probabilities that are computed
    ("b ~ uniform(0, 1). P::h(_) :- b ~= P.", "h(1), h(2)", 1 / 3),
    ("b ~ uniform(0, 1). b::h; (1 - b) / 2::t.", "t", 0.25),
    ("n ~ poisson(1). P::h :- n ~= N, P is 1 / (N + 1).", "h", 1 - 1 / e),
    ("0.3333333333333333::a; 0.6666666666666668::b.", "a ; b", 1),
    ("0.3::a(1). 0.3::a(2). factor(a(_), log(2)).", "a(1)", 0.6 / 1.3),
    ("0.5::a(_). w(1, 2). w(2, 3). factor(a(X), log(W)) :- w(X, W).", "a(2)", 0.75),
    ("factor(6, 2). q :- factor(6, F), F > 1.", "q", 1),
    ("0.3::a. q :- subquery(a, P), P =< 0.3, P >= 0.3. evidence(a).", "q", 1),
    ("x ~ normal(0, 1). P::q :- subquery(x > 1, P, [x > 0]).", "q", 2 * (1 - phi(1))),
    (TOSSES + "P::q :- subquery(tosses(0, 1), P).", "q", 0.25),
    ("x ~ uniform(0, 1). P::q :- subquery(x > 0.25, P). evidence(x < 0.1).", "q", 0.75),
    # DC's files
    (":- use_module('../distributionalclause.pl'). :- set_options(default). "
     ":- initialization(init). builtin(f(_)). coin ~ bool(0.3) := true. coin := coin ~= true. "
     "test(N) :- init, query([], [], coin, N, P), !, write(P).", "coin", 0.3),
    ("n ~ uniform(1:4). x ~ contUniform(0, N) := n ~= N.", "x > 3", 1 / 16),
    ("x ~ propfinite([1: a, 3: b]).", "x ~= a", 0.25),
    ("x ~ logfinite([0: a, 1: b]).", "x ~= a", 1 / (1 + e)),
    ("c(I) ~ bool(0.5) := between(1, 3, I). q := findall_forward(I, c(I) ~= true, [1, 3]).",
     "q", 0.125),
    ("roll(X) := sample(uniform([1, 2, 3]), X). q := roll(A), roll(A).", "q", 1 / 3),
    ("q := true(0.5), true(0.5).", "q", 0.25),
    ("q := (true(0.3) -> true ; true).", "q", 1),
    ("n(N) := (true(0.5) -> N = 0 ; n(M), N is M + 1).", "n(2)", 0.125),
    ("x ~ uniform(0, 1). p ~ val((X, 2)) := x ~= X. q := p ~= (A, B), A * B > 1.", "q", 0.5),
]  # fmt: skip


@pytest.mark.parametrize(("program", "goal", "expected"), VALUES)
def test_probability(answers, program, goal, expected):
    assert answers(program, goal)[goal] == pytest.approx(expected, abs=2e-8)


ROWS = [
    ("c ~ {0.3: red, 0.7: blue}.", "c ~= X", {"c ~= red": 0.3, "c ~= blue": 0.7}),
    ("x ~ uniform(0, 1).", "x ~= X, X > 0.25", {"x ~= X, X > 0.25": 0.75}),
    ("x(_) ~ uniform([0, 1]). s(S) :- S is x(1) + x(2).", "s(S)",
     {"s(0)": 0.25, "s(1)": 0.5, "s(2)": 0.25}),
    ("0.5::a. x ~ uniform(0, 1). f(0) :- a. f(X) :- X is x, X > 0.5.", "f(X)", {"f(X)": 0.75}),
    ("x(I) ~ flip(I / 4) :- between(1, 2, I).", "x(I)", {"x(1)": 0.25, "x(2)": 0.5}),
    ("0.2::r(1, 2). 0.5::r(1, 3).", r"\+ r(1, X)", {r"\+ r(1, X)": 0.4}),
]  # fmt: skip


@pytest.mark.parametrize(("program", "goal", "expected"), ROWS)
def test_free_variables_give_rows(answers, program, goal, expected):
    assert answers(program, goal) == pytest.approx(expected, abs=2e-8)


def test_endless_instances_end_with_a_row_for_the_rest(answers):
    rows = answers(TOSSES, "tosses(0, T)")
    assert rows["tosses(0, 3)"] == pytest.approx(1 / 16)
    assert rows["tosses(0, T) (any other instance)"] == pytest.approx(0.5 ** (len(rows) - 1), 1e-2)


def test_open_evidence_is_every_instance_in_a_file_and_some_elsewhere(answers):
    facts = "0.5::a(1). 0.5::a(2). "
    assert answers(facts + "evidence(a(_)).", "a(1)") == pytest.approx({"a(1)": 1})
    assert answers(facts + "evidence((a(X), X > 0)).", "a(1)") == pytest.approx({"a(1)": 2 / 3})
    assert answers(facts, "a(1)", given=["a(_)"]) == pytest.approx({"a(1)": 2 / 3})


def test_a_linear_function_of_a_variable_can_be_observed(answers):
    program = "0.5::a. x ~ uniform(0, 1) :- a. x ~ uniform(0, 3)."
    assert answers(program, "a", given=["2 * x + 1 ~= 2"]) == pytest.approx({"a": 0.75})


def test_vectors_unify_with_lists_and_with_tuples():
    model = hplp.parse("""
        v ~ multivariate_normal([1, 2], [[1, 0], [0, 4]]).
        w ~ gaussian([A, B], [1, 0, 0, 1]) :- v ~= [A, B].
        far :- w ~= (_, Y), Y > 2.
    """)
    assert model.sample("far", n=20_000, seed=1).estimate == pytest.approx(0.5, abs=0.02)
    row = model.sample("v", given=["w ~= (3, 2)"], n=20_000, seed=1)
    assert [mean for [mean] in row.mean] == pytest.approx([2, 2], abs=0.1)


def test_facts_and_settings_come_from_python(answers):
    facts = {"load": [("a", 0.1), ("b", 0.7)], "P::up": [(0.5, "a"), (0.25, "b")]}
    text = "limit(1). q :- up(X), load(X, L), limit(M), L + 0.2 =< M."
    assert answers(hplp.parse(text, facts=facts), "q") == pytest.approx({"q": 0.625})
    model = hplp.parse(text, facts=facts, settings={"limit": 0.3})
    assert answers(model, "q") == pytest.approx({"q": 0.5})
    with pytest.raises(hplp.HplpError, match="did you mean limit/1"):
        hplp.parse(text, settings={"limt": 2})


@pytest.mark.parametrize("goal", ["p(10)", "q(10)", "r"])
def test_cutting_off_early_changes_no_answer(answers, monkeypatch, goal):
    program = r"""
        0.4::c(_). 0.7::d(_).
        x(N) ~ uniform([1, 2]) :- p(N).
        next(N, M) :- N - 10 < 6, M is N + 1.
        p(N) :- N - 10 > 5, c(N).
        p(N) :- next(N, M), (d(N) -> p(M) ; c(M)).
        p(N) :- N > 10, K is N - 1, c(K), p(K).
        q(N) :- next(N, M), \+ p(M), (c(M) ; q(M)).
        q(N) :- next(N, M), x(M) ~= 1, all_or_none(Z, (member(Z, [N, M]), p(Z)), [_]).
        l(10).
        l(M) :- l(N), \+ p(N), next(N, M).
        r :- l(N), q(N).
    """
    whole = answers(program, goal)
    for name, value in [("PROBE", 0), ("SHALLOW", 2), ("MAX_FORESIGHT", -1)]:
        monkeypatch.setattr(horizon, name, value)
    assert answers(program, goal) == pytest.approx(whole, abs=2e-8)


def test_a_table_with_no_rows_has_no_facts(tmp_path):
    (tmp_path / "parts.csv").write_text("name,age\n")
    (tmp_path / "m.pl").write_text(":- csv_load('parts.csv', part). q :- part(_, _) ; edge(_, _).")
    assert hplp.load(tmp_path / "m.pl", facts={"P::edge": []}).query("q").upper == 0
