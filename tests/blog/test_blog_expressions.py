"""Fixed expressions, which fold to constants without any sampler."""

from fractions import Fraction

import pytest

from hplp.languages.blog import read
from hplp_solver.budget import Budget
from hplp_solver.ir.matrices import Matrix
from hplp_solver.ir.nodes import NULL

PRELUDE = """
TYPE Pet; Guaranteed Pet Rex, Tom, Fish[3], Solo[1];
nonrandom Integer legs(Pet p) = TabularInterp(1, Rex, 4, Tom, 3);
fixed Boolean likes(Pet p, Pet q) = ListInterp(2, Rex, Tom, Tom, Fish[0]);
fixed Integer fib(Integer n) = if n < 2 then n else fib(n - 1) + fib(n - 2);
fixed String kind(Integer x) = "whole";
fixed String kind(Real x) = "real";
fixed Real half(Real x) = x / 2;
fixed Real seven(Pet p) = 7;
fixed Pet Pet = null;
fixed RealMatrix m = [1, 2; 3, 4];
fixed Integer[] counts = [5, 7];
fixed Pet[] queue = [Tom, Rex];
fixed RealMatrix[] blocks = [m, eye(2)];
fixed Set mammals = {Rex, Tom};
param Real ignored : ignored > 0;
distribution skipped = Gaussian(0, 1);
"""


def value(expression, text=PRELUDE, **options):
    [row] = read(text, "model.blog", **options).ground([expression], [], "either", Budget()).queries
    return row.node.value


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("false => false => false", False),
        ("true | false & false", False),
        ("(2 * 3) ^ 2", 36),
        ("(2 ^ 3) ^ 2", 64),
        ("(-2) ^ 2", 4),
        ("-2 ^ 3 * 2", -16),
        ("!true == false", True),
        ("7 / 2", 3),
        ("-7 / 2", -3),
        ("7 / -2", -3),
        ("-7 % 2", -1),
        ("7. / 2", Fraction(7, 2)),
        (".5 + 1e-1", Fraction(3, 5)),
        ("half(7)", Fraction(7, 2)),
        ("seven(Rex) / 2", Fraction(7, 2)),
        ("1 == 1.0 & 0.5 > 0", True),
        ("1 + if false then 1 else 2 + 3", 6),
        ("if true then if false then 1 else 2", 2),
        ("round(-2.5) + toInt(-2.7)", -4),
        ("toInt(Fish[1])", 3),
        ("NonNegPart(-3) + abs(-2)", 2),
        ("atan2(0, 1)", 0),
        ("fib(80)", 23416728348467685),
        ("kind(1) + kind(1.0) + 'c'", "wholerealc"),
        ("toString(Fish[2]) + toString(2.0) + toString(true)", "Fish[2]2.0true"),
        ('isEmptyString("") /* a comment */', True),
        ("Solo == Solo[0]", True),
        ("next(@2) * 2", "@6"),
        ("prev(@0) == null & @1 - 2 == null", True),
        ("legs(Fish[0])", NULL),
        ("legs(Fish[0]) + 1", NULL),
        ("likes(Rex, Tom) & !likes(Tom, Rex)", True),
        ("likes(Pet, Tom) == false", False),
        ("!likes(Pet, Tom)", True),
        ("if likes(Pet, Tom) then 1 else 2", NULL),
        ("case [Rex, 2] in {[Rex, 1] -> 10, [Rex, 2] -> 20}", 20),
        ("case 3 in {1 -> 10}", NULL),
        ("case true in {3 > 2 -> 10, 3 > 1 -> 20}", 10),
        ("sum({1, 1, 2})", 3),
        ("size({1 for Pet p})", 6),
        ("#Pet + #{p for Pet p : likes(p, Tom)}", 7),
        ("sum([legs(p) for Pet p in mammals])", 7),
        ("sum({i * j for Integer i, Integer j : 0 < i & i <= 3 & j >= i & j < 4})", 25),
        ("size({t for Timestep t : t < @4})", 4),
        ("{p, q for Pet p, Pet q : likes(p, q)}", "{[Rex, Tom], [Tom, Fish[0]]}"),
        ("max({legs(p) for Pet p in mammals}) - min({2, 1})", 3),
        ("iota({p for Pet p : legs(p) == 3})", "Tom"),
        ("iota(mammals)", NULL),
        ("mammals == {Tom, Rex, Tom}", True),
        ("exists Pet p forall Pet q !likes(q, p)", True),
        ("forall Integer i (i > 1 & i < 5) => fib(i) < i", True),
        ("m[1]", 3),
        ("m[0][1] / 4", Fraction(1, 2)),
        ("counts[1] / 2", 3),
        ("queue[1]", "Rex"),
        ("blocks[1][0][0] + size(queue)", 3),
        ("[[1, 2], [3, 4]] == m", True),
        ("inv(m) * m == eye(2)", True),
        ("det(m) + trace(m) + matsum(m) + numrows(ones(3))", 16),
        ("2 * m - m / 2", Matrix([[Fraction(3, 2), 3], [Fraction(9, 2), 6]])),
        ("hstack(rowsum(m), transpose(colsum(m)))", Matrix([[3, 4], [7, 6]])),
        ("submat(repmat(m, 2, 2), 1, 1, 2, 2)", Matrix([[4, 3], [2, 1]])),
        ("vstack(getrow(m, 1), zeros(1, 2))", Matrix([[3, 4], [0, 0]])),
        ("diag(getcol(m, 1))", Matrix([[2, 0], [0, 4]])),
        ("sum({m * i for Integer i : i > 0 & i < 3})", Matrix([[3, 6], [9, 12]])),
        ("inv(ones(2, 2))", NULL),
        ("ones(0) == null & repmat(m, 1, 0) == []", True),
    ],
)
def test_value(expression, expected):
    found = value(expression)
    assert found == expected and isinstance(found, bool) == isinstance(expected, bool)


def test_long_runs_of_operators_and_branches_are_not_nesting():
    assert value(" + ".join(["1"] * 2000)) == 2000
    assert value(" else ".join(f"if {i} == 499 then {i}" for i in range(500))) == 499


def test_recursion_is_not_limited_by_pythons_stack():
    text = "fixed Integer total(Integer n) = if n == 0 then 0 else n + total(n - 1);"
    assert value("total(5000)", text) == 5000 * 5001 // 2


def test_files_as_editors_save_them():
    assert value("größe", "\ufefffixed\tInteger größe = 3; // é\r\nquery größe;") == 3


def test_included_files_form_one_model():
    assert (
        value("y", "fixed Integer y = x + 1;", included=[("fixed Integer x = 2;", "b.blog")]) == 3
    )


def test_settings_and_facts():
    text = """
    type City; distinct City Oslo, Rome;
    fixed Real rate = 1; fixed City home = Oslo; fixed RealMatrix w = [0];
    fixed Real rain(City c); fixed Boolean road(City a, City b);
    """
    options = {
        "settings": {"rate": 0.1, "home": "Rome", "w": [[1, 2], [3, 4]]},
        "facts": {"rain": [("Oslo", 0.7), ("Rome", 0.2)], "road": [("Oslo", "Rome")]},
    }
    assert value("rate + rain(home) + w[1][0]", text, **options) == Fraction(33, 10)
    assert value("road(Oslo, home) & !road(home, Oslo)", text, **options) is True


def test_a_matrix_file_beside_the_model(tmp_path):
    (tmp_path / "m.txt").write_text("\ufeff# header\r\n 1.0e+00  2\r\n-3 .5\r\n", "utf-8")
    program = read('query loadRealMatrix("m.txt");', str(tmp_path / "model.blog"))
    [row] = program.ground(None, [], "either", Budget()).queries
    assert row.node.value == Matrix([[1, 2], [-3, Fraction(1, 2)]])
