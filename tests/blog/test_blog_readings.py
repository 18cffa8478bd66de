"""Programs that could be read as something else, and ordinary ones that must be read."""

import pytest
from pytest import approx

import hplp


def table(model, expression, **options):
    rows = model.distribution(expression, **options).items()
    return {value: answer.estimate for value, answer in rows if answer.upper}


@pytest.mark.parametrize(
    ("formula", "readings"),
    [
        ("-0.5 * m ^ 2", ["(-0.5 * m) ^ 2", "-0.5 * (m ^ 2)"]),
        ("-(m - 1) ^ 2", ["(-(m - 1)) ^ 2", "-((m - 1) ^ 2)"]),
        ("1 / m ^ 2", ["(1 / m) ^ 2", "1 / (m ^ 2)"]),
        ("2 ^ 3 ^ m", ["(2 ^ 3) ^ m", "2 ^ (3 ^ m)"]),
    ],
)
def test_an_ambiguous_power_shows_both_readings(blog, formula, readings):
    with pytest.raises(hplp.ParseError) as caught:
        blog(f"fixed Real m = 2; query {formula};")
    assert all(reading in caught.value.problem for reading in readings)


def test_a_list_of_several_types(blog):
    model = blog("""
        type Shift; distinct Shift Day, Night;
        random Shift s ~ Categorical({Day -> 0.6, Night -> 0.4});
        random List both ~ [s, if s == Day then 12 else 4];
    """)
    assert table(model, "both") == approx({"[Day, 12]": 0.6, "[Night, 4]": 0.4})
    assert model.query("both == [Day, 12] & both[1] > 5").estimate == approx(0.6)


def test_dont_care_takes_its_observed_value(blog):
    model = blog("random Real u ~ DontCare(); random Real y ~ UniformReal(0, u);")
    for top in (2, 4):
        assert model.query("y < 1", given=f"u = {top}").estimate == approx(1 / top)
    with pytest.raises(hplp.ModelError, match="u is DontCare"):
        model.query("y < 1")


def test_extremes_over_many_uncertain_members(blog):
    model = blog("""
        random Boolean on(Integer k) ~ BooleanDistrib(0.1);
        random Integer size(Integer k) ~ UniformInt(1, 2);
    """)
    found = table(model, "max({k for Integer k: k >= 1 & k <= 40 & on(k)})")
    assert found == approx({k: 0.1 * 0.9 ** (40 - k) for k in range(1, 41)} | {hplp.NULL: 0.9**40})
    least = "min({size(k) for Integer k: k >= 1 & k <= 20 & on(k)})"
    assert model.query(f"{least} < 2", eps=1e-6).estimate == approx(1 - 0.95**20, abs=1e-6)


def test_the_rows_of_a_set_list_its_members_in_order(blog):
    model = blog("random Integer d(Integer i) ~ UniformInt(2, 11);")
    found = table(model, "{d(i) for Integer i: i >= 1 & i <= 3}")
    assert len(found) == 220 and found["{2, 2, 10}"] == approx(0.003)


def test_a_missing_row_is_never_compared(blog):
    text = "type P; distinct P A, B; fixed Real w(P p) = TabularInterp(1, A, 2.0);"
    with pytest.raises(hplp.ModelError, match=r"no value for w\(B\)"):
        blog(text).query("2 * w(B) > 1")


def test_an_integer_setting_is_whole(blog):
    text = "fixed Integer n = 1;"
    assert blog(text, settings={"n": 7.0}).query("n / 2 == 3").lower == 1
    with pytest.raises(hplp.ModelError, match="n needs an Integer"):
        blog(text, settings={"n": 2.5})


def test_decimal_commas_do_not_become_columns(blog, tmp_path):
    (tmp_path / "m.txt").write_text("0,5\t1,5\n")
    model = blog(f'fixed RealMatrix m = loadRealMatrix("{(tmp_path / "m.txt").as_posix()}");')
    with pytest.raises(hplp.ModelError, match="not 0,5"):
        model.query("m[0] > 0")


def test_an_accent_in_a_goal_matches_however_it_is_typed(blog):
    assert blog('fixed String s = "\u00e9";').query('s == "e\u0301"').lower == 1
