"""Lists of uncertain members, against the enumeration of worlds and the binomial law."""

import math
from functools import reduce
from itertools import product

import numpy as np
import pytest

import hplp
from hplp.languages.prolog.engine import collect, feedback

MAKERS = """
    kept([], []).
    kept([P|Ps], D) :- (down(P) -> D = [P|R] ; D = R), kept(Ps, R).
    flag(P, 1) :- down(P).
    flag(P, 0) :- \\+ down(P).
    failed(found, D) :- parts(L), findall(P, (member(P, L), down(P)), D).
    failed(included, D) :- parts(L), include(down, L, D).
    failed(kept, D) :- parts(L), kept(L, D).
    size([], 0).
    size([_|T], N) :- size(T, M), N is M + 1.
    same(X, X).
"""
PARTS = [3, 1, 4, 2]
USES = {
    "length(D, N), N >= 2": lambda d: len(d) >= 2,
    "D == [] ; length(D, 4)": lambda d: len(d) in (0, 4),
    "[] \\= D, \\+ D = []": bool,
    "findall(N, (failed(_, E), length(E, N)), [2, 2, 2])": lambda d: len(d) == 2,
    "sort(D, [1, 3])": lambda d: sorted(d) == [1, 3],
    "size(D, 2)": lambda d: len(d) == 2,
    "D = [_, 4|_]": lambda d: d[1:2] == [4],
    "E = [0|D], E \\= [0]": bool,
    "\\+ member(4, D)": lambda d: 4 not in d,
    "msort(D, S), S = [2|_]": lambda d: sorted(d)[:1] == [2],
    "sum_list(D, S), S =:= 5": lambda d: sum(d) == 5,
    "min_list(D, M), M > 1": lambda d: bool(d) and 1 not in d,
    "(length(D, 1) -> true ; last(D, 4))": lambda d: len(d) == 1 or d[-1:] == [4],
    "same(f(D, X), f([X|_], _)), X < 3": lambda d: d[:1] in ([1], [2]),
    "aggregate_all(count, M^failed(M, E), 1)": lambda d: True,
    "parts(L), maplist(flag, L, Fs), Fs = [1, 0|_]": lambda d: {1, 3} & {*d} == {3},
}


@pytest.mark.parametrize("maker", ["found", "included", "kept"])
def test_every_use_of_a_sublist_agrees_with_enumeration(monkeypatch, maker):
    monkeypatch.setattr(collect, "FEW_EVENTS", 0)
    monkeypatch.setattr(feedback, "LONG_LIST", 0)
    rules = "".join(f"q({i}) :- failed({maker}, D), ({use}).\n" for i, use in enumerate(USES))
    model = hplp.parse(f"P::down(I) :- P is I / 10. parts({PARTS}). {MAKERS} {rules}")
    for i, (use, holds) in enumerate(USES.items()):
        truth = sum(
            math.prod(p / 10 if down else 1 - p / 10 for p, down in zip(PARTS, world, strict=True))
            for world in product([False, True], repeat=len(PARTS))
            if holds([p for p, down in zip(PARTS, world, strict=True) if down])
        )
        assert model.query(f"q({i})", eps=1e-9, timeout=5).estimate == pytest.approx(truth), use


@pytest.mark.parametrize(
    "count",
    [
        "failed(found, D), sort(D, S), length(S, N)",
        "failed(kept, D), (D == [] -> N = 0 ; length(D, N))",
        "findall(M, (failed(included, D), length(D, M)), [N])",
        "parts(L), partition(down, L, D, U), length(D, N), length(U, _)",
        "parts(L), (setof(P, (member(P, L), down(P)), D) -> true ; D = []), length(D, N)",
        "parts(L), maplist(flag, L, Fs), sum_list(Fs, N)",
    ],
)
def test_forty_parts_are_counted_without_listing_them(count):
    text = f"0.1::down(_). parts(L) :- numlist(1, 40, L). {MAKERS} q :- {count}, N < 3."
    truth = sum(math.comb(40, k) * 0.1**k * 0.9 ** (40 - k) for k in range(3))
    assert hplp.parse(text).query("q", eps=1e-9).estimate == pytest.approx(truth)


def test_the_capacity_of_sixty_unlike_units():
    text = "0.1::down(_). q :- numlist(1, 60, L), include(down, L, D), sum_list(D, S), S >= 300."
    law = reduce(np.convolve, ([0.9, *[0] * (size - 1), 0.1] for size in range(1, 61)))
    assert hplp.parse(text).query("q", eps=1e-9).estimate == pytest.approx(law[300:].sum())


def test_looking_at_a_long_sublist_is_refused_with_a_hint():
    text = f"0.1::down(_). parts(L) :- numlist(1, 40, L). {MAKERS} "
    with pytest.raises(hplp.LimitError, match="aggregate_all"):
        hplp.parse(text).query("failed(kept, D), size(D, 2)")


@pytest.mark.parametrize(
    "goal", ["sum_list(L, S), float(S)", "max_list(L, M), S is M + 1, integer(S)"]
)
def test_a_total_of_uncertain_floats_is_given_no_wrong_type(goal):
    text = (
        f"0.5::c(_). items(L) :- findall(2.0, (between(1, 12, I), c(I)), L). q :- items(L), {goal}."
    )
    with pytest.raises(hplp.UnsupportedError, match="has no type"):
        hplp.parse(text).query("q")
