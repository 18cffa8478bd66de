import math

import numpy as np
import pytest
from scipy import optimize, special, stats

import hplp

rng = np.random.default_rng


def learn(text, examples, **options):
    found = hplp.parse(text).learn(examples, **options)
    assert found.status == "converged"
    return found, [row.estimate for row in found]


def columns(**named):
    return [dict(zip(named, row, strict=True)) for row in zip(*named.values(), strict=True)]


def agrees(text, examples, log_likelihood, start):
    """With a maximum that is found from the formula itself."""
    found, estimates = learn(text, examples)
    options = {"xatol": 1e-8, "fatol": 1e-10, "maxfev": 5000}
    best = optimize.minimize(
        lambda x: -log_likelihood(*x), start, method="Nelder-Mead", options=options
    )
    assert found.log_likelihood == pytest.approx(log_likelihood(*estimates), rel=1e-9)
    assert estimates == pytest.approx(best.x, rel=2e-3)
    return found


def test_frequencies_their_errors_and_the_program_that_is_written(tmp_path):
    path = tmp_path / "seen.ev"
    path.write_text(
        "evidence(a).\n---\nevidence(\\+ a).\nevidence(b, true).\n-----\n" * 2 + "evidence(a)."
    )
    found, estimates = learn("t(_)::a. % Rain.\nt(0.9)::b.\nt(0.25)::unseen.\n", path)
    assert estimates == pytest.approx([0.6, 1, 0.25])
    assert [row.stderr for row in found] == [pytest.approx(math.sqrt(0.24 / 5)), None, None]
    assert found.program() == "0.6::a. % Rain.\n1.0::b.\n0.25::unseen.\n"


def test_heads_share_what_the_fixed_ones_leave():
    seen = [{"a": True}] * 2 + [{"a": False, "c": False}] + [{"c": True}]
    found, estimates = learn("t(_)::a; t(_)::b; 0.1::c.", seen)
    assert estimates == pytest.approx([0.6, 0.3])
    assert hplp.parse(found.program()).query("a ; b ; c").lower == 1


def test_heads_leave_room_for_none_only_if_an_example_needs_it():
    seen = [{"a": True}, {"b": True}, {"b": True}, {"a": False, "b": False}]
    assert learn("t(_)::a; t(_)::b.", seen)[1] == pytest.approx([0.25, 0.5])


def test_an_evidence_file_may_hold_an_example_that_cannot_happen(tmp_path):
    path = tmp_path / "seen.ev"
    path.write_text("evidence(a).\n---\nevidence(a). evidence(b).\n---\nevidence(b).")
    found, estimates = learn("t(_)::a; t(_)::b.", path)
    assert estimates == pytest.approx([0.5, 0.5]) and (found.examples, found.ignored) == (2, 1)
    assert "seen.ev:3:1" in found.remarks[-1]


def test_a_parameter_is_shared_by_instances_unless_it_names_their_variable():
    seen = [{"p(1)": True, "p(2)": False}, {"p(1)": True, "p(2)": True}, {"p(1)": False}]
    assert learn("t(_)::p(X) :- between(1, 2, X).", seen)[1] == pytest.approx([0.6])
    found, estimates = learn("t(_, X)::p(X) :- between(1, 2, X).", seen)
    assert estimates == pytest.approx([2 / 3, 0.5])
    assert hplp.parse(found.program()).query("p(1)").estimate == pytest.approx(2 / 3)


def test_groups_with_their_own_means_share_a_spread():
    examples = columns(**{"w(a)": [1, 2], "w(b)": [2, 5]})
    found, estimates = learn("w(X) ~ normal(t(_, X), t(_)).", examples)
    assert estimates == pytest.approx([1.5, math.sqrt(1.25), 3.5], rel=1e-4)
    assert found.program().count(", 1.118") == 2


def test_a_formula_for_a_parameter_stays_in_its_range():
    text = "d ~ {0.5: 0, 0.5: 1}. x ~ exponential(t(0.5) + t(0.1) * d)."
    base, effect = hplp.parse(text).learn(columns(d=[0, 0, 1], x=[1, 2, ">3"]))
    assert base.estimate == pytest.approx(2 / 3, rel=0.01)
    assert 0 < base.estimate + effect.estimate < 0.01


def test_the_rows_of_a_table_with_two_parents():
    text = "a ~ {t(_): 0, t(_): 1}. b ~ {t(_): 0, t(_): 1}."
    for i, j in np.ndindex(2, 2):
        text += f" c ~ {{t(_): 0, t(_): 1}} :- a ~= {i}, b ~= {j}."
    a, b, c = rng(8).integers(2, size=(3, 40))
    found, estimates = learn(text, columns(a=a, b=b, c=c))
    shares = [np.mean(c[(a == i) & (b == j)] == k) for i in (0, 1) for j in (0, 1) for k in (0, 1)]
    assert estimates[4:] == pytest.approx(shares, abs=1e-4)
    assert found[3].estimate == pytest.approx(b.mean(), abs=1e-4)


def test_a_cycle_of_rules():
    text = "t(_)::own(X). 0.5::copies(X). s(X) :- own(X). s(X) :- copies(X), Y is 3 - X, s(Y)."
    seen = [{"s(1)": True, "s(2)": False}] * 2 + [{"s(1)": False}] * 5 + [{"s(2)": True}] * 3

    def log_likelihood(p):
        one = p + (1 - p) * p / 2
        return 2 * np.log(p * (1 - p) / 2) + 5 * np.log(1 - one) + 3 * np.log(one)

    agrees(text, seen, log_likelihood, [0.4])


def test_a_network_of_disjunctions_with_a_value_unseen():
    text = "t(_)::w(a); t(_)::w(b); t(_)::w(c).\n" + "".join(
        f"{p}::x(u); {q}::x(v); {r}::x(z) :- w({w}).\n"
        for w, (p, q, r) in zip(
            "abc", [(0.8, 0.1, 0.1), (0.2, 0.7, 0.1), (0.1, 0.2, 0.7)], strict=True
        )
    )
    seen = [{"x(u)": True}] * 45 + [{"x(v)": True}] * 33 + [{"x(z)": True}] * 22
    table = [[0.8, 0.2, 0.1], [0.1, 0.7, 0.2], [0.1, 0.1, 0.7]]
    assert learn(text, seen)[1] == pytest.approx(
        np.linalg.solve(table, [0.45, 0.33, 0.22]), rel=1e-4
    )


def test_lives_that_are_measured_censored_or_known_to_an_interval(tmp_path):
    lives, lines, parts = (800 * rng(1).weibull(1.7, 60)).round(1), [], []
    for i, life in enumerate(lives):
        low = 100 * int(life // 100)
        if life > 1000:
            lines.append("evidence(life > 1000).")
            parts.append((1000, np.inf))
        elif i % 3:
            lines.append(f"evidence(life ~= {life}).")
        else:
            lines.append(f"evidence(life > {low}). evidence(life =< {low + 100}).")
            parts.append((low, low + 100))
    exact = [life for i, life in enumerate(lives) if life <= 1000 and i % 3]
    (path := tmp_path / "lives.ev").write_text("\n---\n".join(lines))

    def log_likelihood(shape, scale):
        survival = np.exp(-((np.array(parts) / scale) ** shape))
        return (
            stats.weibull_min.logpdf(exact, shape, 0, scale).sum()
            + np.log(-np.diff(survival)).sum()
        )

    agrees("life ~ weibull(t(_), t(_)).", path, log_likelihood, [1.5, 700])


def test_a_spreadsheet_with_censored_cells(tmp_path):
    (path := tmp_path / "lives.csv").write_text("Life;Worn\n2,5;TRUE\n>4;\n1,5;false\n")
    found, estimates = learn("life ~ exponential(t(_)). t(_)::worn.", path)
    assert estimates == pytest.approx([0.25, 0.5], rel=1e-4)
    assert found[0].stderr == pytest.approx(0.25 / math.sqrt(2), rel=1e-3)


def test_a_regression_on_a_badly_scaled_input():
    x = rng(2).normal(2000, 10, 50).round(1)
    y = (0.3 * x - 550 + rng(3).normal(0, 2, 50)).round(2)
    text = "x ~ normal(2000, 10). y ~ normal(t(_) * x + t(_), t(_))."
    found, estimates = learn(text, columns(x=x, y=y))
    line = np.polyfit(x, y, 1)
    assert estimates == pytest.approx([*line, np.std(y - np.polyval(line, x))], rel=1e-3)
    assert hplp.parse(found.program()).expect("y").estimate == pytest.approx(50, abs=1)


def test_a_logistic_regression():
    x = rng(4).normal(0, 1, 80).round(2)
    y = rng(5).random(80) < special.expit(1.5 * x - 0.5)

    def log_likelihood(a, b):
        return (special.log_expit((2 * y - 1) * (a * x + b)) + stats.norm.logpdf(x)).sum()

    agrees(
        "x ~ normal(0, 1). sigmoid(t(0) * x + t(0))::y.",
        columns(x=x, y=y),
        log_likelihood,
        [1, 0.1],
    )


def test_counts_whose_class_is_sometimes_seen_and_a_shared_number():
    busy = rng(6).random(90) < 0.4
    counts, seen = rng(7).poisson(np.where(busy, 9, 3)), np.arange(90) % 3 == 0
    text = """rate ~ val(t(2)). day ~ {t(_): busy, t(_): calm}.
        n ~ poisson(3 * rate) :- day ~= busy.  n ~ poisson(rate) :- day ~= calm."""
    days = [("busy" if b else "calm") if s else None for b, s in zip(busy, seen, strict=True)]

    def log_likelihood(rate, p):
        high, low = (
            p * stats.poisson.pmf(counts, 3 * rate),
            (1 - p) * stats.poisson.pmf(counts, rate),
        )
        return np.log(high * (busy | ~seen) + low * (~busy | ~seen)).sum()

    found, estimates = learn(text, columns(n=counts, day=days))
    best = optimize.minimize(lambda x: -log_likelihood(*x), [3, 0.4], method="Nelder-Mead")
    assert estimates == pytest.approx([*best.x, 1 - best.x[1]], rel=1e-3)
    assert found.log_likelihood == pytest.approx(-best.fun)


def test_a_value_with_a_point_mass():
    text = "t(_)::dry. rain ~ val(0) :- dry. rain ~ exponential(t(_)) :- \\+ dry."
    assert learn(text, columns(rain=[0, 0, 0, 1.5, 2.5]))[1] == pytest.approx([0.6, 0.5], rel=1e-4)


def test_like_components_with_no_starts_come_apart():
    x = np.concatenate([rng(8).normal(100, 5, 60), rng(9).normal(160, 5, 40)]).round(1)
    text = "t(_)::a. x ~ normal(t(_), t(_)) :- a. x ~ normal(t(_), t(_)) :- \\+ a."
    estimates = learn(text, columns(x=x))[1]
    assert sorted(estimates[1::2]) == pytest.approx([x[:60].mean(), x[60:].mean()], rel=1e-4)


def test_the_ends_of_a_range_are_the_extremes_of_the_data():
    x, y = rng(1).uniform(1000, 1002, 30), 1 + np.abs(rng(2).normal(0, 2, 30))
    text = "x ~ uniform(t(_), t(_)). y ~ truncated(normal(1, t(_)), t(_), inf)."
    found, estimates = learn(text, columns(x=x, y=y))
    assert [*estimates[:2], estimates[3]] == pytest.approx([x.min(), x.max(), y.min()], rel=1e-9)
    assert [row.stderr is None for row in found] == [True, True, False, True]


@pytest.mark.parametrize("count", [100, 101])
def test_the_standard_error_at_a_corner(count):
    x = rng(3).laplace(30, 4, count)
    found, [_, scale] = learn("x ~ laplace(t(_), t(_)).", columns(x=x))
    assert found[0].stderr == pytest.approx(scale / math.sqrt(count), rel=0.4)


def test_the_standard_error_of_a_large_number():
    x = rng(4).lognormal(15, 0.1, 50)
    found, _ = learn("x ~ lognormal(mean = t(_), sd = t(_)).", columns(x=x))
    assert found[0].stderr == pytest.approx(stats.sem(x), rel=0.1)


def test_a_likelihood_with_no_maximum():
    assert hplp.parse("x ~ normal(t(3), t(1)).").learn([{"x": 3}]).status == "precision"


@pytest.mark.parametrize("gain", [1, 2])
def test_a_reading_that_is_cut_off_at_zero(gain):
    x = np.maximum(rng(5).normal(1, 2, 12), 0).round(2)

    def tobit(mean, sd):
        law = stats.norm(mean, sd)
        return np.where(x > 0, law.logpdf(x) - math.log(gain), law.logcdf(0)).sum()

    text = f"z ~ normal(t(1), t(1)). x ~ val({gain} * max(z, 0))."
    agrees(text, columns(x=gain * x), tobit, [1, 2])


def test_competing_risks_in_a_test_that_is_stopped():
    x = np.minimum(np.minimum(rng(6).exponential(10, 60), 8 * rng(7).weibull(4, 60)), 8)

    def log_likelihood(rate, scale):
        hazard = rate + 4 * x**3 / scale**4
        return (np.log(hazard) * (x < 8) - rate * x - (x / scale) ** 4).sum()

    text = "a ~ exponential(t(_)). b ~ weibull(4, t(_)). x ~ val(min(a, min(b, 8)))."
    agrees(text, columns(x=x), log_likelihood, [0.1, 8])


@pytest.mark.parametrize(
    ("text", "examples", "words"),
    [
        ("0.5::a.", [{"a": True}], "nothing to learn"),
        ("t(_)::a.", [], "no example"),
        ("t(_)::a.", [{"aa": True}], "did you mean a"),
        ("t(_)::a.", [{"a": "maybe"}], "true or false"),
        ("t(_)::a. b :- a.", [{"a": True, "b": False}], "probability 0"),
        ("t(2)::a.", [{"a": True}], "between 0 and 1"),
        ("c ~ {t(_): u, t(_): v}.", [{"c": "w"}], "never has the value"),
        ("n ~ binomial(t(9), t(_)).", [{"n": 1}], "cannot find the number of trials"),
        ("x ~ normal(t(0), 1).", [{"x": [1, 2]}], "one value"),
        ("x ~ normal(t(0), 1). y ~ gamma(2, exp(x)).", [{"y": 1}], "integrate out x"),
    ],
)
def test_mistakes(text, examples, words):
    with pytest.raises(hplp.HplpError, match=words):
        hplp.parse(text).learn(examples)
