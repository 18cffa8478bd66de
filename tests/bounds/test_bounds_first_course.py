"""Textbook posteriors whose spelling hides a closed form or a low dimension, against SciPy."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import hplp

SAMPLE = "findall(X, (between(1, 5, I), X is x(I)), L)"
NORMALS = "m ~ normal(0, 2). x(_) ~ normal(m, 1)."
DIE = """w ~ dirichlet([1, 1, 1, 1, 1]). c ~ multinomial(30, w). evidence(c ~= [4, 6, 3, 7, 10]).
    q :- w ~= [A, B, C, D, E],"""


def positive_mean(likelihood):
    below, above = (
        integrate.quad(lambda m: likelihood(m) * np.exp(-m * m / 8), *ends)[0]
        for ends in ((-12, 0), (0, 12))
    )
    return above / (above + below)


def between(a, b, m):
    return special.ndtr(b - m) - special.ndtr(a - m)


def share(weights, chosen):
    return weights[chosen].sum() / weights.sum()


K, N = np.arange(1, 13), np.arange(60, 501)
HITS = np.array([0, 0, 1, 0, 0, 0, 1, 1, 0, 1, 1, 1])
EARLY = HITS.cumsum()
CASES = {
    "an observed median": (
        f"{NORMALS} o ~ val(T) :- {SAMPLE}, msort(L, S), nth1(3, S, T). evidence(o ~= 0.4).",
        "m > 0",
        positive_mean(
            lambda m: (special.ndtr(0.4 - m) * special.ndtr(m - 0.4)) ** 2
            * np.exp(-((m - 0.4) ** 2) / 2)
        ),
    ),
    "a spread that may be negative": (
        """m ~ normal(0, 2). x(_) ~ normal(0, m + 1).
        evidence(x(I) ~= Y) :- between(1, 9, I), Y is I / 6.""",
        "m > 0",
        positive_mean(lambda m: stats.norm.pdf(K[:9] / 6, 0, m + 1).prod() if m > -1 else 0),
    ),
    "a scale that may be negative": (
        "m ~ normal(0, 2). x(_) ~ weibull(2, m + 3). evidence(x(I) ~= I) :- between(1, 4, I).",
        "m > 0",
        positive_mean(lambda m: stats.weibull_min.pdf(K[:4], 2, 0, m + 3).prod() if m > -3 else 0),
    ),
    "rounded readings": (
        f"{NORMALS} evidence(round(x(I)) =:= K) :- member(I-K, [1-0, 2-(-1), 3-2, 4-0]).",
        "m > 0",
        positive_mean(lambda m: np.prod([between(k - 0.5, k + 0.5, m) for k in (0, -1, 2, 0)])),
    ),
    "floors and extremes": (
        f"""{NORMALS} evidence((floor(x(1)) > -1, floor(2 * x(2)) =< 1.5, ceiling(x(3)) < 1,
            min(x(4), x(5)) < -1, abs(x(6)) >= 0.5)).""",
        "m > 0",
        positive_mean(
            lambda m: between(0, 99, m) * between(-99, 1, m) * between(-99, 0, m)
            * (1 - between(-1, 99, m) ** 2) * (1 - between(-0.5, 0.5, m))
        ),
    ),
    "failures of unknown cause": (  # Given a + b, the share of a keeps its prior.
        """a ~ gamma(2, 1). b ~ gamma(3, 1). x(_) ~ exponential(a). y(_) ~ exponential(b).
        evidence(min(x(I), y(I)) ~= T) :- between(1, 12, I), T is I / 30.""",
        "a > b",
        stats.beta.sf(0.5, 2, 3),
    ),
    "a change point of coins": (
        f"""k ~ uniform(1:12). p ~ beta(1, 1). r ~ beta(1, 1).
        p::hit(T) :- T < k. r::hit(T) :- T >= k.
        evidence(hit(T), V) :- nth0(T, {str([bool(x) for x in HITS]).lower()}, V).""",
        "k > 5",
        share(
            special.beta(1 + EARLY, 1 + K - EARLY) * special.beta(7 - EARLY, 7 - K + EARLY), K > 5
        ),
    ),
    "serial numbers": (
        """n ~ uniform(1:500). s(_) ~ uniform_int(1, n).
        evidence(s(I) ~= K) :- member(I-K, [1-19, 2-40, 3-60]).""",
        "n > 100",
        share(N**-3.0, N > 100),
    ),
    "faces seen in part": (
        """w ~ dirichlet([1, 1, 1, 1]).
        r(_) ~ finite([A: 1, B: 2, C: 3, D: 4]) :- w ~= [A, B, C, D].
        evidence(r(1) ~= 4). evidence(r(I) > 2) :- between(2, 7, I).""",
        "r(0) ~= 4",
        9 / 11 * 2 / 3,
    ),
    "a cyclic network under one load": (  # It takes the link a-b, and b-d or both b-c and c-d.
        """t ~ normal(0, 1). w(_, _) ~ normal(0, 1). r(a).
        r(Y) :- r(X), member(X-Y, [a-b, b-a, b-c, c-b, c-d, b-d]), w(X, Y) < t.""",
        "r(d)",
        1 / 3 + 1 / 4 - 1 / 5,
    ),
    "two faces together": (f"{DIE} B + E > 0.5.", "q", stats.beta.sf(0.5, 18, 17)),
    "one face against another": (f"{DIE} E > 2 * B.", "q", stats.beta.sf(2 / 3, 11, 7)),
    "the likeliest face": (
        f"{DIE} E > max(max(A, B), max(C, D)).",
        "q",
        integrate.quad(
            lambda g: stats.gamma.pdf(g, 11) * special.gammainc([5, 7, 4, 8], g).prod(), 0, 60
        )[0],
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_the_bounds_close(name):
    text, goal, truth = CASES[name]
    answer = hplp.parse(text).query(goal, eps=2e-3, risk=0)
    assert answer.status == "converged"
    assert answer.lower - 1e-9 <= truth <= answer.upper + 1e-9
