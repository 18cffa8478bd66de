"""Rounding, tables and drawings, none of which need the solver."""

import csv
import io
import json
import math
from decimal import Decimal
from fractions import Fraction
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hplp.cli.reports import json_text
from hplp.output.digits import interval_text
from hplp.output.outlines import MOST_STEPS
from hplp.output.tables import write_csv
from hplp.questions.answers import Answer, Answers, Distribution
from hplp.questions.explanations import Explanation
from hplp.questions.jobs import Claim
from hplp_solver.ir.problem import Bounds

HOSTILE = '<script>&"x"\\N\x1b[2J\n</text>$\\frac$'
floats = st.floats(allow_nan=False)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(floats, floats, st.sampled_from([0, 1e-15, 1e-7, None]))
def test_printed_bounds_contain_the_bounds(a, b, nearness):
    lower, upper = sorted([a, b if nearness is None else a * (1 + nearness)])
    low, high = map(Decimal, interval_text(lower, upper)[1:-1].split(", "))
    assert low <= Decimal(lower) <= Decimal(upper) <= high


@pytest.mark.parametrize(
    ("lower", "upper", "text"),
    [
        (0.0, 1.0, "[0, 1]"),
        (0.5, 0.5, "[0.5, 0.5]"),
        (0.10004491234, 0.10004512345, "[0.10004491, 0.10004513]"),
        (1.234567e-12, 1.234987e-12, "[1.23456e-12, 1.23499e-12]"),
        (1e-9, 0.5, "[1e-9, 0.5]"),
        (-105.678, 105.678, "[-110, 110]"),
        (2.71828, math.inf, "[2.718, inf]"),
    ],
)
def test_digits_follow_the_width(lower, upper, text):
    assert interval_text(lower, upper) == text


def test_json_is_strict_and_keeps_infinite_ends():
    row = Answer("Infinity", 1.0, math.inf, "precision").as_dict()
    read = json.loads(json_text(row), parse_constant=pytest.fail)
    assert (read["query"], read["upper"], read["estimate"]) == ("Infinity", math.inf, None)


def test_spreadsheet_formulas_stay_text_and_numbers_stay_numbers():
    stream = io.StringIO()
    write_csv(stream, [["=1+1", "-x > 0", "@a", "a,b", -1.5]])
    assert next(csv.reader(io.StringIO(stream.getvalue()))) == [
        "'=1+1", "'-x > 0", "'@a", "a,b", "-1.5",
    ]  # fmt: skip


def test_labels_stay_text_in_html_and_on_a_terminal():
    answers = Answers([Answer(HOSTILE, 0.0, 1.0, "timeout")])
    assert "<script>" not in answers._repr_html_()
    assert str(answers).isprintable()


def step(text, children=(), share=None):
    return SimpleNamespace(
        kind="sum", text=text, lower=0.25, upper=0.5, share=share, children=list(children)
    )


def test_labels_stay_text_in_drawings():
    explanation = Explanation(Answers(), [step(HOSTILE)])
    texts = [node.text or "" for node in ElementTree.fromstring(explanation.svg()).iter()]
    assert any(text.startswith('<script>&"x"') for text in texts)
    assert r"<script>&amp;\"x\"\\N" in explanation.dot()


def test_a_deep_shared_plan_is_cut_down_around_its_gap():
    chain = step("leaf")
    for level in range(20_000):
        chain = step(f"level {level}", [chain, chain])
    parts = [step(f"part {i}", share=0.9 if i == 700 else 1e-4) for i in range(1000)]
    explanation = Explanation(Answers(), [step("root", [chain, *parts])])
    text = str(explanation)
    assert len(text.splitlines()) < 2 * MOST_STEPS
    assert "part 700  [0.25, 0.5]  90% of the gap" in text
    assert "993 more steps" in text
    assert len(explanation.records()) == 21_002


def test_the_most_probable_value_is_named_only_once_proved():
    def table(*rows):
        return Distribution([Answer("x", lo, hi, "converged", value=v) for v, lo, hi in rows])

    assert table(("a", 0.5, 0.6), ("b", 0.4, 0.49)).most_probable == "a"
    assert table(("a", 0.5, 0.6), ("b", 0.4, 0.5)).most_probable is None
    assert table((0, 0.3, 0.3), (1, 0.2, 0.2), (None, 0.5, 0.5)).most_probable is None


@pytest.mark.parametrize(
    ("below", "above", "bounds", "verdict"),
    [
        ("0.5", None, Bounds(0.1, 0.4), True),
        ("0.5", None, Bounds(0.1, 0.5), None),
        ("0.5", None, Bounds(0.5, 0.5), False),
        ("0.1", None, Bounds(0.1, 0.1), False),  # The double 0.1 is above one tenth.
        (None, "0.1", Bounds(0.1, 0.1), True),
        ("0.5", "0.2", Bounds(0.1, 0.4), None),
        ("0.5", None, Bounds(0.1, 0.9, inner=(0.1, 0.8)), False),
        (None, "0.5", Bounds(0.1, 0.9, inner=(0.6, 0.8)), None),
        (None, "5", Bounds(6, math.inf), True),
    ],
)
def test_verdicts(below, above, bounds, verdict):
    claim = Claim(below and Fraction(below), above and Fraction(above))
    assert claim.verdict(bounds) is verdict
