"""Many queries about the parts of one system, against a quadrature over what they share."""

import itertools

import numpy as np
import pytest
from scipy import special, stats

import hplp
from hplp_solver.planning.planner import Planner

SIZE = 12
PARTS = """t ~ normal(0, 1). l(I) ~ normal(1 + I / 10, 1). 0.05::defect(_).
    broken(I) :- defect(I) ; t > l(I).
    fails(I) :- broken(I). fails(I) :- I < {size}, J is I + 1, fails(J).
    pair(I) :- J is I + 1, broken(I), broken(J).
    pairs :- between(1, 6, K), I is 2 * K - 1, pair(I).
    query(broken(I)) :- between(1, {size}, I).
"""
WORLDS = np.array(list(itertools.product([False, True], repeat=SIZE)))
EVIDENCE = {
    "any part": ("evidence(fails(1)).", WORLDS.any(1), 0),
    "no pair": ("evidence(pairs, false).", ~(WORLDS[:, ::2] & WORLDS[:, 1::2]).any(1), 0),
    "a pair, and a reading": (
        "evidence(pairs). y ~ laplace(t, 1). evidence(y ~= 0).",
        (WORLDS[:, ::2] & WORLDS[:, 1::2]).any(1),
        1,
    ),
    "a weight for each part": (
        f"factor(broken(I), -I / 10) :- between(1, {SIZE}, I).",
        np.exp(WORLDS @ np.arange(1, SIZE + 1) / -10),
        0,
    ),
}


@pytest.mark.parametrize(("text", "weights", "tilt"), EVIDENCE.values(), ids=EVIDENCE)
def test_every_posterior_is_right(text, weights, tilt):
    nodes, shares = np.polynomial.legendre.leggauss(60)
    t, shares = np.append(-4 * (nodes + 1), 4 * (nodes + 1)), np.tile(shares, 2)
    chance = 0.05 + 0.95 * special.ndtr(t - 1 - np.arange(1, SIZE + 1)[:, None] / 10)
    given_t = np.exp(WORLDS @ np.log(chance) + ~WORLDS @ np.log1p(-chance))
    masses = weights * (given_t @ (shares * stats.norm.pdf(t) * np.exp(-tilt * np.abs(t))))
    truths = {f"broken({i + 1})": WORLDS[:, i] for i in range(SIZE)}
    truths |= {"fails(5)": WORLDS[:, 4:].any(1), "pair(2)": WORLDS[:, 1] & WORLDS[:, 2]}
    model = hplp.parse(PARTS.format(size=SIZE) + text + "query(fails(5)). query(pair(2)).")
    for answer in model.query_all(eps=1e-4):
        truth = masses @ truths.pop(answer.query) / masses.sum()
        assert answer.status == "converged" and answer.lower <= truth <= answer.upper
    assert not truths


def test_planning_them_takes_one_pass(monkeypatch):
    def variables_planned(size):
        seen, plan = {}, Planner.plan

        def counting(self, task):
            seen[task] = self.forms.free(task.formula).bit_count()
            return plan(self, task)

        text = PARTS.format(size=size) + f"query(fails(I)) :- between(2, {size}, I)."
        with monkeypatch.context() as patch:
            patch.setattr(Planner, "plan", counting)
            hplp.parse(text).query_all(given="fails(1)", eps=0.1)
        return sum(seen.values())

    assert variables_planned(48) < 2.5 * variables_planned(24)
