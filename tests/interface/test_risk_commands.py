"""The commands of risk analysis as a user meets them: output, limits, mistakes and pictures."""

import csv
import json
import math

import pytest

import hplp

TREE = """
hours(100).  0.1::'=a<b>'.  0.2::b.  0.99::works.  life ~ exponential(0.001).
top :- '=a<b>', b.
top :- \\+ works, hours(H), \\+ life > H.
query(top).
"""
VOTES = {
    "blog": """
        type Pump; distinct Pump P[3];
        random Boolean Down(Pump p) ~ BooleanDistrib(0.1);
        query size({p for Pump p : Down(p)}) >= 2;
    """,
    "pclp": """
        ~d(_) ~ flip(0.1).
        down(I) <- ~d(I) = true.
        top <- down(1), down(2). top <- down(1), down(3). top <- down(2), down(3).
        query top.
    """,
}


def test_cut_sets_name_failures_even_where_the_program_names_successes(cli, write):
    done = cli("cuts", write(TREE), "--json")
    assert done.status == 0 and json.loads(done.out)["count"] == 2
    assert [row["events"] for row in done.rows] == [["=a<b>", "b"], ["\\+ works", "life =< 100"]]
    assert done.rows[1]["estimate"] == pytest.approx(0.01 * -math.expm1(-0.1))


@pytest.mark.parametrize(
    ("given", "first"), [("b", ["=a<b>"]), ("\\+ b", ["\\+ works", "life =< 100"])]
)
def test_events_that_the_evidence_settles_drop_out(cli, write, given, first):
    assert cli("cuts", write(TREE), "--given", given, "--json").rows[0]["events"] == first


@pytest.mark.parametrize("language", VOTES)
def test_a_vote_in_the_other_languages(language):
    model = hplp.parse(VOTES[language], language)
    assert [len(cut.events) for cut in model.cuts()] == [2, 2, 2]
    assert [row.birnbaum.lower for row in model.importance()] == pytest.approx([0.18] * 3)


def test_every_value_of_a_choice_is_an_event():
    model = hplp.parse(
        "mode ~ finite([0.3: fast, 0.7: slow]).\n"
        "life(fast) ~ uniform(0, 2). life(slow) ~ uniform(0, 10)."
    )
    found = model.cuts("life(mode) < 1")
    assert [(cut.query, round(cut.estimate, 9)) for cut in found] == [
        ("life(fast) < 1, mode ~= fast", 0.15),
        ("life(slow) < 1, mode ~= slow", 0.07),
    ]


def test_cut_sets_are_counted_without_being_listed():
    model = hplp.parse(
        "P::e(G, I) :- between(1, 10, I), P is I / 100.\ntop :- forall(between(1, 30, G), e(G, _))."
    )
    found = model.cuts("top", top=2)
    assert found.count == 10**30
    assert [cut.estimate for cut in found] == pytest.approx([1e-30, 0.9e-30], rel=1e-12, abs=0)


def test_a_cycle_has_its_simple_paths_as_cut_sets():
    model = hplp.parse(
        "0.1::c(a, b). 0.1::c(b, d). 0.1::c(a, c). 0.1::c(c, d). 0.1::c(b, c).\n"
        "reach(d). reach(X) :- (c(X, Y) ; c(Y, X)), reach(Y)."
    )
    assert [len(cut.events) for cut in model.cuts("reach(a)")] == [2, 2, 3, 3]


@pytest.mark.parametrize(
    "arguments",
    [
        ["cuts"],
        ["importance"],
        ["quantile", "life", "0.5"],
        ["solve", "--for", "hours=1:5000", "--target", "0.025"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_each_command_prints_csv_and_stops_in_time(cli, write, arguments):
    command, *rest = arguments
    done = cli(command, write(TREE), *rest, "--csv")
    rows = list(csv.DictReader(done.out.splitlines()))
    assert done.status == 0 and {row["status"] for row in rows} == {"converged"}
    stopped = cli(command, write(TREE), *rest, "--json", "--timeout", "1e-9")
    assert stopped.status == 3 and "time ran out" in stopped.err
    assert all(row["status"] == "timeout" for row in stopped.rows)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["cuts", "b", "top"], 2, "one goal"),
        (["cuts", "member(X, [1, 2])"], 1, "2 goals"),
        (["importance", "b, \\+ b"], 1, "probability 0"),
        (["importance", "--given", "life < -1"], 1, "impossible"),
        (["cuts", "--given", "life < -1"], 1, "impossible"),
        (["quantile", "life", "95"], 2, "between 0 and 1"),
        (["solve", "--for", "hours=5:1", "--target", "0.1"], 2, "LO below HI"),
        (["solve", "--for", "hour=1:5", "--target", "0.1"], 1, "hours"),
    ],
)
def test_mistakes(cli, write, arguments, status, words):
    done = cli(arguments[0], write(TREE), *arguments[1:])
    assert done.status == status and words in done.err


def test_results_show_as_text_and_escaped_html():
    model = hplp.parse(TREE)
    for found in model.cuts(), model.importance():
        assert "=a<b>" in repr(found) and "&lt;b&gt;" in found._repr_html_()
    assert model.importance()["b"].diagnostic.lower > 0.9


def test_pictures_show_the_figures(cli, write, tmp_path):
    model = hplp.parse(TREE)
    found = model.importance(by="diagnostic")
    bars = found.figure().axes[0].containers[0]
    assert [bar.get_width() for bar in bars] == pytest.approx([row.lower for row in found])
    sweep = model.sweep("top", {"hours": [500, 10, 100]})
    assert sweep.figure().axes[0].lines[0].get_xdata().tolist() == [10, 100, 500]
    for command in ["importance"], ["query", "--sweep", "hours=1,2"]:
        picture = tmp_path / f"{command[0]}.svg"
        assert cli(command[0], write(TREE), *command[1:], "--plot", picture).status == 0
        assert "<svg" in picture.read_text(encoding="utf-8")


def test_a_goal_that_needs_an_impossible_module_has_no_cut_set():
    found = hplp.parse("0.1::a; 0.2::b. 0.3::c. 0.3::d.").cuts("a, b, (c ; d)")
    assert (found.count, len(found), found.status) == (0, 0, "converged")
