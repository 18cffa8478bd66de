"""A newcomer's slips get an error or a warning, and programs that look like them do not."""

import warnings

import pytest

import hplp
from hplp.cli import run

pytestmark = pytest.mark.filterwarnings("error")

SKY = "sky ~ {0.3: rain, 0.7: sun}. coin ~ flip(0.4). x ~ normal(0, 1). 0.5::a. 0.5::b.\n"
PARTS = """
    part('Pump A', 0.1). part('V-101', 0.2). part(standby, 0.5).
    P::failed(X) :- part(X, P).
"""
LIVES = """
    rate ~ gamma(1, 1). life(_) ~ exponential(rate).
    evidence(life(U) ~= H) :- test(U, H, failed).
    evidence(life(U) > H) :- test(U, H, suspended).
"""


def table(tmp_path, text, name="table.csv"):
    (path := tmp_path / name).write_text(text)
    return path


@pytest.mark.parametrize(
    ("program", "goal", "message"),
    [
        (SKY + "q :- sky ~= rainn.", "q", "2:13: sky is never rainn.*did you mean rain"),
        (SKY + "q :- \\+ (a, rian = sky).", "q", "did you mean rain"),
        (SKY + "evidence(sky \\= 'Rain').", "a", "did you mean rain"),
        (SKY, 'sky ~= "rain"', "did you mean rain"),
        (SKY, "coin ~= 1", "coin is never 1.*false, true"),
        (SKY, "atleast(1, [a, coin = yes])", "coin is never yes"),
        (SKY, "skyy = rain", "no random variable called skyy.*did you mean sky"),
        (SKY, "a = false", "a is a goal"),
        (SKY, "a | b", "1:3: `|` could mean"),
        (SKY + "query((a, b) | x > 0).", None, "could mean"),
        (PARTS + "q :- failed(pump_a).", "q", "spelt 'Pump A'"),
        (PARTS, "failed(v-101)", "spelt 'V-101'"),
        (PARTS, 'failed("standby")', "spelt standby"),
        (SKY + "evidence(b) :- a.", "b", "uncertain body"),
        (SKY + "evidence(b, false) :- x > 0.", "b", "uncertain body"),
        (SKY + "observation(x, 1) :- sky ~= rain.", "b", "uncertain body"),
        (SKY + "y ~ x + 1.", "y > 0", r"write val\(x ?\+ ?1\)"),
        ("s ~ half_normal(1).", "s > 1", r"truncated\(normal"),
    ],
)
def test_a_slip_is_an_error(program, goal, message):
    with pytest.raises(hplp.ModelError, match="(?s)" + message):
        hplp.parse(program).query_all(goal)


@pytest.mark.parametrize(
    ("program", "goal", "message", "truth"),
    [
        (SKY, "sky ~= snow", "its values are rain, sun", 0),
        (PARTS + "q :- failed(stanby).", "q", "did you mean standby", 0),
        (PARTS, "\\+ failed(heater)", "never holds for heater", 1),
        (PARTS + "q :- failed(V101).", "q", "V101 starts with a capital.*'V-101'", 0.64),
        (PARTS + "q :- part(Part, 0.1), failed(Prt).", "q", "occurs only once", 0.64),
        ("x ~ lognormal(300, 30).", "x > 0", "mean = 300, sd = 30", 1),
    ],
)
def test_a_probable_slip_is_answered_with_a_warning(program, goal, message, truth):
    with pytest.warns(hplp.ModelWarning, match="(?s)" + message):
        assert hplp.parse(program).query(goal).estimate == pytest.approx(truth)


@pytest.mark.parametrize(
    ("program", "goal", "truth"),
    [
        (SKY + "q :- a | b.", "q", 0.75),
        (SKY, "a ; member(x, [y | []])", 0.5),
        (SKY + "kind(rain). kind(snow). q :- kind(K), sky ~= K.", "q", 0.3),
        (SKY + "wet(rain). wet(hail).", "wet(sky)", 0.3),
        (SKY + "seen(sky). seen(fog).", "seen(rain)", 0.3),
        (SKY + "n ~ uniform([1, 2]).", "n ~= 3 ; x ~= pi", 0),
        (PARTS + "spare(heater). q :- failed(heater).", "q", 0),
        ("mode(fast). 0.5::a. q :- mode(slow) ; a.", "q", 0.5),
        ("0.5::g('AA'). 0.5::g(aa). kind('Aa').", "g('Aa')", 0),
        ("0.5::e(n1_23). node(n12_3).", "e(n12_3)", 0),
        ("0.5::e(a, b). q :- e(Node1, Node2), e(Node, Next), e(X, Y).", "q", 0.5),
        (SKY + "evidence(b) :- possible(a).", "b", 1),
        (SKY + "evidence((\\+ a ; b)).", "b", 2 / 3),
    ],
)
def test_what_only_looks_like_a_slip_is_answered(program, goal, truth):
    assert hplp.parse(program).query(goal).estimate == pytest.approx(truth)


def test_rules_over_a_network_are_checked(tmp_path):
    text = "network n {} variable Sky { type discrete [2] { rain, sun }; }"
    path = table(tmp_path, text + " probability (Sky) { table 0.3, 0.7; }", "sky.bif")
    assert hplp.parse("q :- 'Sky' ~= rain.", include=path).query("q").estimate == pytest.approx(0.3)
    with pytest.raises(hplp.ModelError, match="did you mean rain"):
        hplp.parse("q :- 'Sky' ~= rian.", include=path)


def test_a_generated_program_gets_only_a_few_warnings():
    with pytest.warns(hplp.ModelWarning) as caught:
        hplp.parse("".join(f"0.5::f(p{i}). g :- f(q{i}).\n" for i in range(100)))
    assert len(caught) == 10


def test_the_search_for_slips_does_not_follow_a_long_chain_of_rules():
    rules = "".join(f"p{i + 1}(X) :- p{i}(X), p{i}(a).\n" for i in range(2000))
    assert hplp.parse("0.5::p0(a).\n" + rules).query("p3(a)").estimate == pytest.approx(0.5)


def test_values_given_as_data_are_checked_and_blank_ones_were_not_observed():
    model = hplp.parse(SKY)
    assert model.query("sky ~= rain", given={"sky": " ", "x": ""}).estimate == pytest.approx(0.3)
    for given, message in ({"sky": "Rain"}, "did you mean rain"), ({"x": "1.5"}, "numbers"):
        with pytest.raises(hplp.EvidenceError, match=message):
            model.query("a", given=given)


@pytest.mark.parametrize(
    ("clause", "given", "name"),
    [
        ("", "d(2, V), \\+ sky ~= V", "d"),
        ("evidence((d(2, V), sky \\= V)).", (), "d"),
        ("evidence((d(2, V), sky ~= V), false).", (), "d"),
        ("", (), "evidence"),
        ("", (), "observation"),
    ],
)
def test_a_blank_cell_cannot_be_evidence(tmp_path, clause, given, name):
    rows = "id,value\n1,rain\n2,\n" if name == "d" else "name,value\nsky,\n"
    with pytest.raises(hplp.ModelError, match="blank"):
        hplp.parse(SKY + clause, facts={name: table(tmp_path, rows)}).query("a", given=given)


def test_a_row_in_another_spelling_is_not_dropped(tmp_path):
    rows = "unit,hours,status\n1,2,failed\n2,3,suspended\n3,4,Suspended\n"
    with pytest.raises(hplp.ModelError, match=r"table.csv:4:1: this row has 'Suspended'"):
        hplp.parse(LIVES, facts={"test": table(tmp_path, rows)})
    fixed = hplp.parse(LIVES, facts={"test": table(tmp_path, rows.lower())})
    assert fixed.expect("rate").estimate == pytest.approx(2 / 10, rel=2e-3)
    with pytest.raises(hplp.ModelError, match="this row has 'pump A', but failed/1 has 'Pump A'"):
        hplp.parse(PARTS + "q :- needs(X), failed(X).", facts={"needs": ["pump A"]})


@pytest.mark.parametrize(
    ("rule", "goal", "rows", "message"),
    [
        ("q :- at(_, north).", "q", "pump,north\nvalve,south\n", "1:1: .*'north' is used as a"),
        ("0.5::f(pump). q :- at(P, _), f(P).", "q", "pump,north\nvalve,south\n", "'pump'"),
        ("q :- at(_).", "q", "Cooling loop\npart\npump\nvalve\n", "2:1: .*could be the header"),
        ("q :- at(Unit).", "q", "Cooling loop\nunit\npump\n", "could be the header"),
    ],
)
def test_the_program_shows_that_a_first_line_is_no_header(tmp_path, rule, goal, rows, message):
    with pytest.raises(hplp.ParseError, match=message):
        hplp.parse(rule, facts={"at": table(tmp_path, rows)}).query(goal)


def test_a_first_line_that_nothing_confirms_gets_a_warning(tmp_path):
    path = table(tmp_path, "pump,north\nvalve,south\n")
    with pytest.warns(hplp.ModelWarning, match="taken for the header"):
        model = hplp.parse("q :- at(_, _).", facts={"at": path})
    with pytest.raises(hplp.ParseError, match="'pump' is used as a value"):
        model.query("at(pump, S)")
    for header in "part,where", "Device,Where", "device,site":
        path = table(tmp_path, f"{header}\npump,north\nvalve,south\n")
        model = hplp.parse("q(Site) :- at(_, Site).", facts={"at": path})
        assert len(model.query_all("q(S)")) == 2


def test_a_sweep_shows_a_warning_once(tmp_path, capsys):
    path = table(tmp_path, PARTS + "n(1). q :- n(_), failed(stanby).", "model.pl")
    filters = warnings.filters[:]
    assert run(["query", str(path), "q", "--sweep", "n=1,2,3"]) == 0
    assert capsys.readouterr().err.count("hplp: warning: ") == 1
    assert warnings.filters == filters
