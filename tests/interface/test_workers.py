"""Work is spread without changing an answer, and outlives its workers."""

import math
import os
import time
from concurrent.futures import Future, ThreadPoolExecutor
from copy import copy
from itertools import cycle
from unittest import mock

import psutil
import pytest
from scipy.integrate import quad
from scipy.optimize import brentq

import hplp
from hplp.questions.pools import workers_for
from hplp_solver import workers as workers_module
from hplp_solver.budget import Budget, Stopped
from hplp_solver.envelopes.boxes import BoxCover
from hplp_solver.ir import operators
from hplp_solver.workers import Workers


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(workers_module, "PATIENCE_SECONDS", 0.0)


def own_pid(_):
    return os.getpid()


def done_at_once(function, item):
    future = Future()
    future.set_result(function(item))
    return future


def square_or_die(item):
    number, parent = item
    if number == 3 and os.getpid() != parent:
        os._exit(1)
    return number * number


def test_a_short_job_starts_nothing(monkeypatch):
    monkeypatch.setattr(workers_module, "PATIENCE_SECONDS", 3600.0)
    assert Workers(pytest.fail, 2, Budget()).map(abs, [-1, -2]) == [1, 2]


def test_a_lost_process_loses_nothing_and_none_is_left(impatient):
    with workers_for(Budget(), jobs=2) as workers:
        pids = set(workers.map(own_pid, range(4)))
        assert os.getpid() not in pids
        items = [(number, os.getpid()) for number in range(6)]
        assert workers.map(square_or_die, items) == [0, 1, 4, 9, 16, 25]
        pids |= set(workers.map(own_pid, range(4))) - {os.getpid()}
    assert not any(map(psutil.pid_exists, pids))


def test_the_budget_ends_a_wait_and_the_workers_with_it(impatient):
    with pytest.raises(Stopped), workers_for(Budget(0.2), jobs=2) as workers:
        workers.map(time.sleep, [3600, 3600])


def test_a_mistake_in_the_model_reaches_the_caller(impatient):
    with ThreadPoolExecutor(2) as pool, pytest.raises(hplp.ParseError):
        Workers(lambda: pool, 2, Budget()).map(hplp.parse, ["a.", "a :- ."])


def same_answers(root, **where):
    model = hplp.load(root / "programs" / "diagnosis.pl")
    options = {"n": 600_000, "seed": 3}
    assert model.sample("temp", **options, **where) == model.sample("temp", **options)
    values = {"p": [0.1, 0.2, 0.3]}
    assert model.sweep(None, values, **where) == model.sweep(None, values)


def test_threads_give_the_same_answers(impatient, root):
    with ThreadPoolExecutor(3) as pool:
        same_answers(root, executor=pool)


def test_a_dask_cluster_gives_the_same_answers_and_may_vanish(impatient, root):
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        address = cluster.scheduler_address
        with workers_for(Budget(60), None, cluster=address) as workers:
            assert workers.map(own_pid, [0]) != [os.getpid()]
        same_answers(root, cluster=address)
        cluster.sync(cluster.workers[0].close)
        with workers_for(Budget(60), None, cluster=address) as workers:
            assert workers.map(abs, [-1, -2]) == [1, 2]


def test_cold_workers_start_before_they_get_work(monkeypatch):
    monkeypatch.setattr(workers_module, "PATIENCE_SECONDS", 3600.0)
    pool = mock.Mock()
    workers = Workers(lambda: pool, 2, Budget(), cold=True)
    assert not workers.ready("json") and not pool.submit.called
    monkeypatch.setattr(workers, "patience_left", lambda: 1.0)
    assert not workers.ready("json") and workers.map(abs, [-1]) == [1]
    assert [call.args[1] for call in pool.submit.call_args_list] == [("json",)] * 2


def test_a_round_of_boxes_is_handed_over_midway(monkeypatch):
    monkeypatch.setattr("hplp_solver.integration.parallel.CHUNK", 500)
    monkeypatch.setattr("hplp_solver.integration.boxes.LEAST_SHARED_STEPS", 1000)
    turns = cycle([False, False] + [True] * 6)
    monkeypatch.setattr(Workers, "ready", lambda *_: next(turns))
    text = "x(_) ~ normal(0, 1). q :- sin(x(1) * x(2)) + cos(x(1) + x(2)) > 1."
    with ThreadPoolExecutor(2) as pool, mock.patch.object(pool, "submit", wraps=pool.submit) as spy:
        shared = hplp.parse(text).query("q", eps=1e-3, executor=pool, jobs=2)
    alone = hplp.parse(text).query("q", eps=1e-3)
    assert spy.called and (shared.lower, shared.upper) == pytest.approx((alone.lower, alone.upper))


def test_workers_run_ahead_in_a_dive_and_each_total_reaches_its_own_box(impatient, monkeypatch):
    def share(y):
        return 1 - min(brentq(lambda z: math.sin(z) + z + y * y - 1, 0, 1) / y, 1)

    monkeypatch.setattr("hplp_solver.integration.boxes.STORED_ENDS", 1000)
    monkeypatch.setattr("hplp_solver.integration.boxes.PIPED_WORK", 5000)
    text = "x(_) ~ uniform(0, 1). q :- sin(x(1) * x(2)) + x(1) * x(2) + x(2) * x(2) > 1."
    spy = mock.Mock(wraps=done_at_once)
    answer = hplp.parse(text).query("q", eps=4e-3, risk=0, executor=mock.Mock(submit=spy), jobs=2)
    truth = quad(share, 0, 1, epsabs=1e-7)[0]
    assert answer.status == "converged" and answer.lower < truth < answer.upper
    assert sum("dive" in repr(call.args[1][2]) for call in spy.call_args_list) > 12


def test_an_operator_keeps_its_identity_in_a_worker():
    assert workers_module.packed(lambda _, log=operators.LOG: log)(None) is operators.LOG


@pytest.mark.parametrize(
    "margin", ["a * b + c * d * e - b * c", "max(a * b, log(c + d)) + e ^ 2 / d - sin(c * a)"]
)
def test_workers_measure_an_envelopes_boxes_as_the_parent_does(impatient, monkeypatch, margin):
    monkeypatch.setattr("hplp_solver.envelopes.boxes.LEAST_SHARED_WORK", 0)
    split, rounds = BoxCover.split, []

    def both(cover, chosen, workers):
        alone = copy(cover)
        split(alone, chosen)
        split(cover, chosen, workers)
        for own, shared in zip(alone.cells, cover.cells, strict=True):
            assert shared == pytest.approx(own, rel=1e-6, abs=1e-9, nan_ok=True)
        rounds.append(workers)
        if len(rounds) == 4:
            raise Stopped("interrupted")

    monkeypatch.setattr(BoxCover, "split", both)
    model = hplp.parse(
        "a ~ normal(1, 0.3). b ~ gamma(3, 1). c ~ uniform(0, 2). d ~ lognormal(0, 0.4). "
        f"e ~ normal(2, 0.5). q :- {margin} > d * a + e * b."
    )
    with ThreadPoolExecutor(2) as pool:
        model.query("q", eps=2e-3, risk=0, executor=pool, jobs=2)
    assert len(rounds) == 4 and all(rounds)
