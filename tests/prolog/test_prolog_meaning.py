"""Programs that must not be read as something else, against values worked out by hand."""

from itertools import product
from math import comb, exp

import pytest

import hplp

SKY = "sky ~ {0.3: rain, 0.2: snow, 0.5: sun}. "
DICE = "a ~ uniform(1:6). b ~ uniform(1:6). die(_) ~ uniform(1:6). "
LIFE = "life(_) ~ exponential(1). rate(I) ~ exponential(I). "
LIST = "v ~ {0.3: [1, 2], 0.7: [3]}. "
DC = ":- use_module('../distributionalclause.pl'). :- set_options(default). "


def dice(count, test):
    return sum(map(test, map(sorted, product(range(1, 7), repeat=count)))) / 6**count


def at_least(k, n, p):
    return sum(comb(n, i) * p**i * (1 - p) ** (n - i) for i in range(k, n + 1))


def listed(name, count):
    return f"findall({name}(I), between(1, {count}, I), L), "


VALUES = [
    # Heads
    (SKY + "bad(rain). bad(snow). q :- bad(sky).", 0.5),
    (SKY + r"bad(rain). q :- \+ bad(sky).", 0.7),
    (SKY + "0.5::bad(rain). 0.1::bad(snow). q :- bad(sky).", 0.17),
    (SKY + "c(rain, 5). c(snow, 9). c(sun, 0). c(fog, 9). q :- c(sky, C), C > 6.", 0.2),
    (SKY + "c(rain, 5). c(_, 1). q :- findall(C, c(sky, C), [5, 1]).", 0.3),
    (SKY + "c(day(rain, 1)). q :- c(day(sky, N)), N =:= 1.", 0.3),
    (SKY + "today(sky). q :- today(rain).", 0.3),
    (SKY + "bad(rain). via(W) :- bad(W). q :- via(sky).", 0.3),
    (SKY + "bad(rain). q :- maplist(bad, [sky, sky]).", 0.3),
    (SKY + "r(rain, 1). r(snow, 2). r(sun, 4). x ~ uniform(0, R) :- r(sky, R). q :- x < 1.", 0.525),
    (DICE + "win(7). win(11). q :- win(a + b).", 8 / 36),
    (DICE + "same(X, X). q :- same(a, 3).", 1 / 6),
    (DICE + "f(0, 0). f(N, F) :- N > 0, M is N - 1, f(M, G), F is G + 2. q :- f(a, 8).", 1 / 6),
    ("on ~ flip(0.2). lit(true). q :- lit(on).", 0.2),
    (LIST + "first([X | _], X). q :- first(v, 3).", 0.7),
    # Names that are passed on, or that are keys
    (DICE + "high(V) :- V > 3. q :- high(a), high(b).", 0.25),
    (DICE + "w(a, 1). w(b, 2). q :- w(a, 2).", 0),
    (DICE + r"s(a). s(b). q :- s(A), s(B), A \= B, A > 3, B > 3.", 0.25),
    (DICE + "s(a). s(b). q :- s(A), s(B), A @< B, A > 3, B > 3.", 0.25),
    (LIFE + r"q :- L = [life(1), life(2)], member(A, L), member(B, L), A \= B, A > 1, B > 1.",
     exp(-2)),
    ("p(x, 0.2). p(z, 0.9). x ~ val(V) :- p(x, V). q :- x < 0.5.", 1),
    (DICE + "w(a, 1). w(b, 2). q :- bagof(W, w(S, W), [2]), S > 4.", 1 / 3),
    (DICE + "s(a). q :- s(S), atom_concat(S, '_1', a_1).", 1),
    # Unification
    (DICE + "q :- [a, b] = [6, 6].", 1 / 36),
    (DICE + r"q :- [a, b] \= [6, 6].", 35 / 36),
    (DICE + "q :- [die(1), die(2)] = [die(2), die(3)].", 1 / 36),
    (DICE + "q :- (a, b) == (1, 2).", 1 / 36),
    (DICE + "q :- [a, b] = [X, 2], X > 4.", 1 / 18),
    (DICE + "six(X) :- X = 6. q :- six(a).", 1 / 6),
    (DICE + "six(X) :- X is 2 * 3. q :- six(a).", 1 / 6),
    (SKY + r"dry(W) :- W \== rain, W \= snow. q :- dry(sky).", 0.5),
    (r"0.5::c. x ~ uniform(1:2) :- c. other(V) :- V \= 1. q :- other(x).", 0.25),
    (DICE + "pair ~ val([a, b]). q :- pair ~= [1, 2].", 1 / 36),
    (DICE + "pair ~ val(f(2)). q :- pair ~= f(a).", 1 / 6),
    (DICE + "q :- findall(X, member(X, [2]), [a]).", 1 / 6),
    (DICE + "q :- f(a + 1) = f(b + 2).", 5 / 36),
    (DICE + "q :- member(a + b, [3 + 4]).", 1 / 6),
    # Built-ins
    (SKY + "q :- member(sky, [rain, snow]).", 0.5),
    (DICE + "q :- member(6, [a, b]).", 11 / 36),
    (DICE + "q :- member(a, [b, 1]).", 11 / 36),
    (DICE + "q :- memberchk(a-V, [1-x, 1-y, _-z]), V = z.", 5 / 6),
    (DICE + "q :- nth1(a, [x, y, x], x).", 1 / 3),
    (DICE + "q :- nth0(1, [a, b], 3), last([b, a], 2).", 1 / 36),
    (DICE + "q :- append(_, [6, 6 | _], [a, b, die(1)]).", 11 / 216),
    (DICE + "q :- select(6, [a, b], [5]).", 2 / 36),
    (DICE + "q :- permutation([a, b], [1, 2]).", 2 / 36),
    (DICE + "q :- delete([a, b], 6, []).", 1 / 36),
    (DICE + "q :- subtract([1, 2], [a, b], []).", 2 / 36),
    (DICE + "q :- reverse([a, b], [1, 2]).", 1 / 36),
    (DICE + "q :- is_set([a, b]).", 5 / 6),
    (DICE + "q :- between(2, 3, a).", 1 / 3),
    (DICE + "q :- length([_, _], a), succ(a, b).", 1 / 36),
    (DICE + "q :- numlist(1, a, L), sum_list(L, 6).", 1 / 6),
    (DICE + "q :- integer(a), number(b), subsumes_term(f(_, 3), f(1, a)).", 1 / 6),
    (SKY + "q :- atom_length(sky, 4).", 0.5),
    (SKY + "q :- atomic_list_concat([sky, y], rainy).", 0.3),
    (LIST + "q :- member(2, v), length(v, 2), sum_list(v, 3), is_list(v).", 0.3),
    # Order
    (DICE + "less(A, B) :- A @< B. q :- less(a, 3).", 1 / 3),
    (DICE + "q :- [a, b] @< [2, 3].", 8 / 36),
    (DICE + "q :- compare(=, f(a), f(b)).", 1 / 6),
    (SKY + "q :- msort([sky, snow], [rain, _]).", 0.3),
    (DICE + "q :- sort([a, b], [_]).", 1 / 6),
    (DICE + "q :- sort(0, @>=, [a, b + 1], [7 | _]).", 1 / 6),
    (DICE + "q :- keysort([a-x, b-y], [_-x, _]).", 21 / 36),
    (DICE + "q :- msort([2-a, 1-b], [_-V | _]), V == b.", 1),
    (DICE + f"q :- {listed('die', 5)} msort(L, [_, _, M, _, _]), M > 4.", at_least(3, 5, 1 / 3)),
    (DICE + f"q :- {listed('die', 5)} msort(L, [A, A | _]).", dice(5, lambda d: d[0] == d[1])),
    (DICE + f"q :- {listed('die', 5)} sort(L, [_, _]).", dice(5, lambda d: len(set(d)) == 2)),
    (LIFE + f"q :- {listed('life', 20)} msort(L, S), nth1(7, S, T), T < 0.3.",
     at_least(7, 20, 1 - exp(-0.3))),
    (LIFE + f"q :- {listed('life', 6)} sort(L, S), nth1(2, S, T), T < 0.3.",
     at_least(2, 6, 1 - exp(-0.3))),
    (LIFE + f"q :- {listed('life', 9)} max_member(T, L), T < 2.", (1 - exp(-2)) ** 9),
    (LIFE + "q :- sort([max(life(1), 1), 1, 0, 99], [_, _, _]).", 1 - exp(-1)),
    (LIFE + "q :- sort([life(1), 1], [T, _]), T < 0.5.", 1 - exp(-0.5)),
    (LIFE + "q :- keysort([rate(1)-x, rate(2)-y, rate(3)-z], [_-z, _-x, _]).", 1 / 6),
    (LIFE + "q :- findall(rate(I)-I, between(1, 9, I), L), keysort(L, [_-9 | _]).", 0.2),
    (LIFE + "q :- min_member(_-W, [rate(1)-x, rate(3)-y]), W = y.", 0.75),
    # Evidence, directives and other engines' files
    ("0.5::q. x ~ uniform(0, 1) :- q. x ~ uniform(0, 3). observation(x, 0.5).", 0.75),
    ("0.5::q. 0.5::r. s :- q ; r. observation(s, true).", 2 / 3),
    (DICE + "observation(a, 3). q :- observation(V, N), V > N.", 0.5),
    (DICE + "evidence([a > 4, b ~= 6]). q :- a ~= b.", 0.5),
    (":- table q/0, p(_, _). :- set_prolog_flag(verbose, silent). 0.3::q.", 0.3),
    (":- use_module(library(mcintyre)). :- if(current_predicate(use_rendering/1)). "
     ":- use_rendering(c3). :- endif. :- mc. :- begin_lpad. q:1/4. :- end_lpad.", 0.25),
    ("q:1-0.2 ; r:0.5*0.2.", 0.8),
    (DC + "x ~ student(2, 1, 9). q :- x > 4.", 0.5 - 0.5 / 3**0.5),
    (DC + ":- test. test :- assert(runs(1)), query([], [], q, 9, _). 0.5::q.", 0.5),
    ("pr(x, 0.4). P::q :- pr(x, P).", 0.4),
    (DC + "t(_) ~ bool(0.5). new(T) := gensym(t, T). q := new(A), new(B), t(A) = t(B).", 0.5),
    (DC + "q := random(0, 4, A), random(0.0, 4.0, B), A > 2, B > 2.", 0.125),
    ("q :- random_member(X, [a, b]), random_between(1, 2, Y), X-Y = a-1.", 0.25),
    (r"q :- [0'\e, 0'\s, 0'\101\, 0'\x41\] = [27, 32, 65, 65], '\101\\x42\' = 'AB'.", 1),
    ("q :- X = 3, -X ** 2 =:= -9, (-3) ** 2 =:= 9, 1 - (X) ** 2 =:= -8, 2 ** -1 =:= 0.5.", 1),
    ("x(I) ~ val(1) :- I = 1. q :- x(2) ~= _.", 0),
]  # fmt: skip


@pytest.mark.parametrize(("program", "expected"), VALUES)
def test_probability(answers, program, expected):
    assert answers(program, "q", eps=1e-6).get("q", 0) == pytest.approx(expected, abs=2e-6)


TAGS = "tag('P-1B', 1). tag(7, 2). x(T) ~ exponential(R) :- tag(T, R). "
REFUSED = [
    (DICE + "same(X, X). q :- same(a, b).", "as names or by their values"),
    (DICE + "s(a). s(b). q :- setof(S, s(S), [_]).", "findall"),
    (DICE + "0.5::lucky(_). q :- lucky(a), lucky(3).", "what may be its value"),
    (SKY + "size(W, N) :- atom_length(W, N). q :- size(sky, 4).", "as a name or as its value"),
    ("c ~ {0.5: leak, 0.5: none}. leak ~ {0.5: none, 0.5: big} :- c ~= leak. "
     r"q :- c ~= C, C \= none.", "rename"),
    (TAGS + "q :- x('p-1b') < 1.", "did you mean x('P-1B')"),
    (TAGS + "y ~ normal(x('7'), 1). q :- y < 1.", "did you mean x(7)"),
    (TAGS + "q :- msort([x(7), x(8)], _).", "x(8) exists in no world"),
    ("x(a, I) ~ val(1) :- I = 1. x(T, I) ~ val(1) :- T = b, I = 1. q :- x(c, _) > 0.", "no world"),
    (TAGS + "q :- x(8) = 1.", "no world"),
    (TAGS + "q :- member(x(8), [1]).", "no world"),
    (DICE + r"q :- dei(1) \= 6.", "did you mean die/1"),
    ("0.5::p(a, 1). q. evidence(p(b, _)).", "no instance"),
    (DICE + "observation(dei(1), 3). q.", "did you mean die/1"),
    (DICE + "observed(a, 3). q.", "nothing uses observed/2"),
    ("0.5::q. observe(q).", "evidence(Goal)"),
    ("0.5::q. evidence(q, true, 1).", "nothing uses evidence/3"),
    ("0.5::q. facter(q, 1).", "factor(Goal"),
    ("0.5::q. :- evidence(q).", "as a fact"),
    ("0.5::q. :- q.", "uncertain"),
    (":- table p(_, min). q.", "table modes"),
    (":- set_prolog_flag(double_quotes, codes). q.", "double_quotes"),
    (":- op(700, xfx, +). q.", "op/3"),
    (":- dynamic p/0. :- initialization(main). main :- assertz(p). q :- p.", "change the program"),
    (DC + ":- assert(q). q :- fail.", "change the program"),
    (DC + "x ~ val(1) := true pr 2. q.", "priorities"),
    ("q :- -2 ^ 2 > 0.", "(-2) ^ 2 in Prolog, and -(2 ^ 2)"),
    ("q :- -(1 - 3) ** 2 > 0.", "(-(1-3)) ** 2"),
    (r"q :- 0'\q > 0.", "no character"),
    ("s ~ normal(0, 1). x ~ val(M) :- member(M, [0, 1]), exp(s) > 12, exp(s) < 13. q :- x > 0.",
     "two different"),
]  # fmt: skip


@pytest.mark.filterwarnings("ignore:.*never holds for b:hplp.ModelWarning")
@pytest.mark.parametrize(("program", "words"), REFUSED)
def test_refusal(program, words):
    with pytest.raises(hplp.HplpError) as raised:
        hplp.parse(program).query("q", timeout=20)
    assert words in raised.value.problem + raised.value.hint
    assert raised.value.span


def test_long_fractions_with_one_hash_stay_distinct():
    program = "q :- A is 2 + 0.5 ** 17000, B is 2 + 0.5 ** 17061, A > B."
    assert hplp.parse(program).query("q", timeout=1).upper == 1


def test_a_goal_is_normalised_as_its_file_is():
    assert hplp.parse("0.5::p('caf\u00e9').").query("p('cafe\u0301')").lower == 0.5


def test_the_mean_of_a_goal_is_that_of_its_numeric_variable():
    model = hplp.parse(
        DICE
        + r"""
        0.25::c. fee(10) :- c. fee(2) :- \+ c.
        bill(Day, B) :- member(Day, [1, 2]), B is Day * a.
        many(N) :- between(1, a, N).
    """
    )
    assert model.expect("fee(F)").estimate == pytest.approx(4)
    assert model.expect("bill(2, B)").estimate == pytest.approx(7)
    assert model.expect("c").estimate == pytest.approx(0.25)
    with pytest.raises(hplp.HplpError, match="several values"):
        model.expect("many(N)")


@pytest.mark.parametrize(
    ("left", "operator", "right", "truth"),
    [("a", "\\=", "p", 1 / 3), ("a", "\\==", "p + 1", 1 / 3), ("a", "=", "d(_)", 1 / 2)],
)
def test_either_side_of_a_comparison_may_be_the_name(left, operator, right, truth):
    model = hplp.parse("""0.5::c. a ~ uniform(1:3). p ~ uniform(1:2) :- c.
        d(I) ~ uniform(1:2) :- between(1, 2, I).""")
    for one, other in (left, right), (right, left):
        answer = model.query(f"\\+ \\+ {one} {operator} {other}", eps=1e-9)
        assert answer.estimate == pytest.approx(truth)
