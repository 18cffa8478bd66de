import csv
import io
import json
import math
import os
import pty
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest

DIAGNOSIS = "programs/diagnosis.pl"
RARE = [DIAGNOSIS, "fails(9)", "--given", "fails(0)"]
TRUTH = 0.10004503854371177
COINS = "p(0.5). P::heads(_) :- p(P). both :- heads(1), heads(2). query(both)."
# Its grounding is finite, but far too large.
ENDLESS = "0.5::c(_, _, _). q :- between(1, 9999, A), between(1, 9999, B), c(A, B, 0). query(q)."


def contains(row, truth):
    return float(row["lower"]) - 1e-15 <= truth <= float(row["upper"]) + 1e-15


def table(outcome):
    return list(csv.DictReader(io.StringIO(outcome.out)))


def test_json_rows_follow_the_goals_wherever_the_options_stand(cli):
    done = cli(
        "query", DIAGNOSIS, "-e", "1e-6", "fails(9)", "--given", "fails(0)", "fails(0)", "--json"
    )
    first, second = done.rows
    assert (done.status, done.err) == (0, "")
    assert list(first) == ["query", "lower", "upper", "estimate", "status"]
    assert contains(first, TRUTH) and first["upper"] - first["lower"] <= 2e-6
    assert second["query"] == "fails(0)" and contains(second, 1)


def test_text(cli, write):
    assert cli("query", write(COINS)).out.split()[:2] == ["both", "0.25"]


def test_a_value_gives_its_distribution_or_its_mean(cli, write):
    rows = cli("query", write("c ~ {0.3: a, 0.7: b}. x ~ uniform(1, 3)."), "c", "x", "--json").rows
    assert [row["query"] for row in rows] == ["c = a", "c = b", "mean of x"]
    assert all(map(contains, rows, (0.3, 0.7, 2)))


def test_an_expectation_without_a_finite_bound_says_so(cli, write):
    done = cli("expect", write("x ~ student_t(1, 0, 1)."), "abs(x)", "--json", "--timeout", 0.5)
    assert (done.status, done.rows[0]["upper"]) == (3, math.inf)
    assert "stopped early" in done.err


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["qeury", DIAGNOSIS],
        ["query"],
        ["query", DIAGNOSIS, "--eps", "nan"],
        ["query", DIAGNOSIS, "--eps", "0.1", "--rel-eps", "0.1"],
        ["query", DIAGNOSIS, "--set", "p"],
        ["query", DIAGNOSIS, "--set", "p=1e-999999999"],
        ["query", DIAGNOSIS, "--sweep", "p=0:1:0"],
        ["query", DIAGNOSIS, "--sweep", "p=0.1", "--sweep", "p=0.2"],
        ["query", DIAGNOSIS, "--plot", "missing/folder.png"],
        ["sample", DIAGNOSIS, "-n", "0"],
        ["sample", DIAGNOSIS, "--filtering", "--method", "lw"],
        ["explain", DIAGNOSIS, "-o", "plan.png"],
    ],
)
def test_usage_errors(cli, arguments):
    done = cli(*arguments)
    assert (done.status, done.out) == (2, "")
    assert "usage" in done.err


def test_mistakes_name_their_place(cli, write):
    done = cli("query", write("0.3::rain.\nwet :- rian."), "wet")
    assert done.status == 1 and "model.pl:2:" in done.err and "rain" in done.err
    assert "cannot read" in cli("query", "missing.pl").err
    assert "model.pl:2:6: the file is not UTF-8" in cli("query", write(b"a.\n% caf\xe9")).err


def test_a_file_from_windows(cli, write):
    path = write(b"\xef\xbb\xbf% caf\xc3\xa9\r\n0.25::a.\r\nquery(a).")
    assert contains(cli("query", path, "--json").rows[0], 0.25)


@pytest.mark.parametrize(
    ("claim", "status"),
    [("--below 0.11", 0), ("--below 0.1", 4), ("--above 0.1", 0), ("--above 0.2 --below 0.3", 4)],
)
def test_verdicts(cli, claim, status):
    done = cli("query", *RARE, *claim.split(), "--json")
    assert (done.status, done.rows[0]["verdict"]) == (status, status == 0)


def test_a_claim_about_nothing_does_not_pass(cli, write):
    assert cli("query", write(""), "--below", "0.1").status == 1


def test_a_tie_is_undecided(cli, write):
    done = cli("query", write("0.1::a."), "a", "--below", "0.1", "--json")
    assert done.status == 3 and "verdict" not in done.rows[0]


def test_settings_includes_and_facts(cli, write):
    rules = write("P::up(A, B) :- link(A, B, P). ok :- up(a, b), up(b, 'c d'), both.", "rules.pl")
    links = write('from,to,chance\r\na,b,0.5\r\n\r\nb, "c d" ,0.8\r\n', "links.csv")
    done = cli(
        "query", write(COINS), "ok", "--include", rules, "--facts", f"link={links}",
        "--set", "p=0.1", "--json", "--eps", 1e-12,
    )  # fmt: skip
    assert contains(done.rows[0], 0.004)


def test_a_minus_sign_need_not_start_an_option(cli, write):
    assert cli("expect", write("x ~ uniform(1, 2)."), "-x*2", "--below", "-1e-3").status == 0


def test_sweep(cli, write):
    rows = table(cli("query", write(COINS), "--sweep", "p=0.1:0.3:0.1"))
    assert [row["p"] for row in rows] == ["0.1", "0.2", "0.3"]
    assert all(map(contains, rows, (0.01, 0.04, 0.09)))
    assert "(with p = 2)" in cli("query", write(COINS), "--sweep", "p=0.5,2").err


def test_sample_is_seeded_and_never_called_a_bound(cli, write, tmp_path):
    command = ["sample", write(COINS), "-n", "2e4", "--seed", 1]
    [row] = cli(*command, "--json", "--draws", tmp_path / "draws.csv").rows
    assert abs(row["estimate"] - 0.25) < 5 * row["stderr"] and "lower" not in row
    assert cli(*command, "--json").rows == [row]
    assert "about 0.2" in cli(*command).out
    assert len((tmp_path / "draws.csv").read_text().splitlines()) == 20_001


def test_explain(cli, tmp_path):
    assert "temp" in cli("explain", *RARE).out
    done = cli("explain", *RARE, "-o", tmp_path / "plan.svg", "--json")
    assert contains(done.rows[0], TRUTH) and json.loads(done.out)["steps"]
    assert "temp" in "".join(ElementTree.parse(tmp_path / "plan.svg").getroot().itertext())
    cli("explain", *RARE, "-o", tmp_path / "plan.dot")
    assert (tmp_path / "plan.dot").read_text().startswith("digraph")


def test_pictures(cli, write, tmp_path):
    model = write("c ~ {0.3: '$\\\\frac$', 0.7: b}. x ~ normal(0, 1).")
    for name, command in {
        "bars": "plot c -o",
        "band": "plot x -o",
        "run": "query x>1 --plot",
    }.items():
        verb, *rest = command.split()
        assert cli(verb, model, *rest, tmp_path / f"{name}.png").status == 0
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")


def start(*arguments, **streams):
    command = [sys.executable, "-m", "hplp", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **streams)


@pytest.mark.parametrize(
    ("limit", "reason"),
    [(("--timeout", 0.8), "timeout"), (("--max-memory", 80, "--timeout", 300), "memory")],
)
def test_limits_hold_while_grounding(write, limit, reason):
    process = start("query", write(ENDLESS), "q", "--json", *limit, stderr=subprocess.PIPE)
    out, err = process.communicate(timeout=300)
    [row] = json.loads(out)["results"]
    assert (process.returncode, row["lower"], row["upper"], row["status"]) == (3, 0, 1, reason)
    assert "stopped early" in err


def test_work_that_never_polls_is_abandoned(cli, monkeypatch):
    monkeypatch.setattr("hplp.languages.source.Source.read", lambda *_: time.sleep(3600))
    done = cli("query", *RARE, "--timeout", 0.2)
    assert done.status == 3 and "[0, 1]  timeout" in done.out


def test_a_terminal_shows_live_bounds_and_ctrl_c_keeps_them(write):
    screen, terminal = pty.openpty()
    process = start(
        "query", write(ENDLESS), "q", "--timeout", 600,
        stderr=terminal, env=os.environ | {"TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )  # fmt: skip
    os.close(terminal)
    shown = b""
    while b"[0, 1]" not in shown:  # A frame may arrive in pieces.
        shown += os.read(screen, 1000)
    process.send_signal(signal.SIGINT)
    out, _ = process.communicate(timeout=300)
    os.close(screen)
    assert process.returncode == 130 and "[0, 1]  interrupted" in out


def test_a_limit_that_comes_before_the_imports_end_still_gives_bounds(write):
    process = start("query", write("0.5::a."), "a", "--json", "--timeout", 1e-6)
    [row] = json.loads(process.communicate(timeout=300)[0])["results"]
    assert row["lower"] <= 0.5 <= row["upper"]
