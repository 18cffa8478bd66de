"""ProbLog's built-ins, libraries and files."""

import pytest

import hplp
from hplp.languages.prolog import read
from hplp_solver.budget import Budget
from hplp_solver.ir.nodes import Pending, postorder

SOLUTIONS = [
    ("X is 4 / 2", "2.0"),
    ("X is 1 / 3", "0.333333333333333"),
    ("X is 0.1 + 0.2", "0.3"),
    ("X is 1.5e-7", "1.5e-07"),
    ("X is sqrt(2)", "1.414213562373095"),
    ("X is -7 // 2 + (-7 mod 2) * 10 + 2 ** 3 * 100", "807"),
    ("X is -(2 ** 2) + round(2.5) + 5 /\\ 3", "0"),
    ("X = f('A b', \"s\", [a | b], (a, b), 0'a, 1 - (2 - 3))",
     "f('A b', \"s\", [a|b], (a, b), 97, 1-(2-3))"),
    ("'a' = a, 1 \\= 1.0, 1 =:= 1.0, X = ok", "ok"),
    ("f(a, b) =.. X", "[f, a, b]"),
    ("functor(X, f, 2), arg(1, X, a), arg(2, X, b)", "f(a, b)"),
    ("copy_term(f(A, A), X), X = f(1, _), var(A)", "f(1, 1)"),
    ("msort([b, 100, f(a), 12, 2.5, a, 12], X)", "[2.5, 12, 12, 100, a, b, f(a)]"),
    ("keysort([b-1, a-2, b-0], X)", "[a-2, b-1, b-0]"),
    ("sort(0, @>=, [1, 3, 1], X)", "[3, 1, 1]"),
    ("append(X, [_], [1, 2])", "[1]"),
    ("append([[1], [2]], X)", "[1, 2]"),
    ("select(a, X, [b])", "[a, b]", "[b, a]"),
    ("memberchk(X-1, [a-2, b-1, c-1])", "b"),
    ("nth1(X, [a, b, a], a)", "1", "3"),
    ("nth1(2, [a, b, c], _, X)", "[a, c]"),
    ("permutation([1, 2], X)", "[1, 2]", "[2, 1]"),
    ("flatten([a, [b, [c]], []], L), reverse(L, X)", "[c, b, a]"),
    ("union([a, b], [b, c], U), subtract(U, [a], S), delete(S, c, X)", "[b]"),
    ("numlist(1, 4, L), sum_list(L, S), max_list(L, M), X = S / M", "10/4"),
    ("maplist(succ, [1, 2], L), foldl(plus, L, 0, X)", "5"),
    ("include(integer, [1, a, 2], X)", "[1, 2]"),
    ("findall(Y, (member(Y, [b, a]) ; Y = b), X)", "[b, a, b]"),
    ("all(Y, member(Y, [b, a, b]), X)", "[b, a]"),
    ("all(Y, member(Y-_, [a-1, a-2, a-1]), X)", "[a, a]"),
    ("bagof(V, member(K-V, [a-1, b-2, a-3]), L), X = K-L", "a-[1, 3]", "b-[2]"),
    ("setof(V, K^member(K-V, [a-2, b-1]), X)", "[1, 2]"),
    ("forall(member(Y, [1, 2]), Y > 0), G = (member(X, [1, 2]), X > 1), G", "2"),
    ("try_call(nothing(X)) ; atom_number('12', X)", "12"),
    ("atom_concat(a, X, abc), atom_length(X, 2)", "bc"),
    ("atomic_list_concat(X, -, 'a-b')", "[a, b]"),
    ("sub_atom(abab, X, _, _, ab)", "0", "2"),
]  # fmt: skip


@pytest.mark.parametrize("case", SOLUTIONS, ids=lambda case: case[0])
def test_solutions(case):
    goal, *values = case
    problem = read(f"q(X) :- {goal}.", "f.pl").ground(["q(X)"], [], "goal", Budget(10))
    assert [(row.label, row.node) for row in problem.queries] == [
        (f"q({value})", problem.graph.true) for value in values
    ]


PROGRAMS = [
    ("0.3::p. 0.6::p. query(p).", {"p": 0.72}),
    ("b(1). b(2). 0.5::h :- b(_). query(h).", {"h": 0.75}),
    ("a. b. 0.5::h :- (a ; b). query(h).", {"h": 0.5}),
    ("0.5::a(X); 0.5::b(X). q :- a(1), b(2). r :- a(1), b(1). query(q). query(r).", {"q": 0.25}),
    ("0.7::b. 0.5::a :- b. 0.5::\\+a :- c. 0.2::c. query(a).", {"a": 0.315}),
    ("0.5::a. 0.5::b. p(1) :- a. p(1) :- b. q(L) :- findall(X, p(X), L). query(q(_)).",
     {"q([1, 1])": 0.25, "q([1])": 0.5, "q([])": 0.25}),
    ("0.3::a(1); 0.6::a(2). q(L) :- all(X, a(X), L). query(q(_)).", {"q([1])": 0.3, "q([2])": 0.6}),
    ("q(V, R) :- select_weighted(i, [1, 3], [a, b], V, R). query(q(_, _)).",
     {"q(a, [b])": 0.25, "q(b, [a])": 0.75}),
    ("q :- select_uniform(i, [a, b], V, _), select_uniform(i, [a, b], V, _). query(q).", {"q": 1}),
    ("0.3::a(1). 0.4::a(2). n(1). evidence(a(X), false) :- n(X). query(\\+ a(_)).",
     {"\\+a(1)": 1, "\\+a(2)": 0.6}),
    ("0.3::a. 0.4::b. c :- a ; b. q(P) :- subquery(a, P, [c, b]). query(q(_)).", {"q(0.3)": 1}),
    (":- unknown(fail). q :- \\+ nothing. query(q).", {"q": 1}),
    ("0.2::a. member(X, _) :- X = mine, a. query(member(_, [1])).", {"member(mine, [1])": 0.2}),
]  # fmt: skip


@pytest.mark.parametrize(("text", "expected"), PROGRAMS)
def test_program(answers, text, expected):
    assert answers(text) == pytest.approx(expected)


def test_files_load_relative_to_the_program_however_they_are_saved(answers, tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/links.csv").write_bytes("\ufefffrom,p\r\nZoë,0.5\r\nbob,1".encode())
    (tmp_path / "parts/rules.pl").write_text(
        ":- csv_load('links.csv', link).\n:- consult('../main.pl').\nP::up(X) :- link(X, P)."
    )
    main = "\ufeff:- consult('parts/rules').\r\n:- ['parts/rules'].\r\n\tquery(up(_))."
    (tmp_path / "main.pl").write_bytes(main.encode())
    assert answers(hplp.load(tmp_path / "main.pl")) == {"up('Zoë')": 0.5, "up(bob)": 1}


@pytest.mark.parametrize(
    "text",
    [
        "0.9::t(_). c(0). c(I) :- I > 0, t(I), J is I - 1, c(J). query(c(3000)).",
        "0.9::t(_). c(I) :- (I >= 3000 -> true ; t(I), J is I + 1, c(J)). query(c(0)).",
        "".join(f"0.9::e({i}, {i + 1}).\n" for i in range(3000))
        + "p(0). p(Y) :- p(X), e(X, Y). query(p(3000)).",
        "x(0) ~ normal(0, 1). x(T) ~ normal(x(S), 1) :- S is T - 1. query(x(3000) > 0).",
        "0.9::t(_). q :- numlist(1, 3000, L), maplist(t, L). query(q).",
    ],
    ids=["down", "up", "left", "variables", "list"],
)
def test_deep_finite_programs_ground_fully(text):
    [row] = read(text, "f.pl").ground(None, [], "goal", Budget(30)).queries
    nodes = postorder([row.node])
    assert len(nodes) > 3000
    assert Pending not in map(type, nodes)


def test_dc_directives_are_not_run(answers):
    text = """
    :- use_module(library(terms)).
    :- use_module('../distributionalclause.pl').
    :- use_module('../plotting.pl').
    :- op(690, xfx, user:'~').
    :- dynamic user:seen/1.
    coin ~ bool(0.3) := true.
    test(N) :- query([], [], coin ~= true, N, P), writeln(P).
    :- init, test(1000).
    """
    assert answers(text, "coin ~= true") == pytest.approx({"coin ~= true": 0.3})
