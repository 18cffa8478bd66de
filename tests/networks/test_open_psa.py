"""Open-PSA models against enumeration, closed forms and Markov chains."""

import itertools
import math
import random
from statistics import NormalDist

import numpy as np
import pytest
from scipy import integrate, linalg

import hplp


def xml(tag, *parts, **attributes):
    head = "".join(f' {key.replace("_", "-")}="{value}"' for key, value in attributes.items())
    body = "".join(p if isinstance(p, str) else f'<float value="{p}"/>' for p in parts)
    return f"<{tag}{head}>{body}</{tag}>"


def define(kind, name, *parts, **attributes):
    return xml(f"define-{kind}", *parts, name=name, **attributes)


def events(*names):
    return [xml("event", name=name) for name in names]


def model(*parts, **additions):
    text = xml("opsa-mef", "\n", define("fault-tree", "Tree", "\n".join(parts)))
    return hplp.parse(text, file="tree.xml", **additions)


def close(answer, truth, within=1e-9):
    slack = 1e-11 * abs(truth)
    return answer.lower - slack <= truth <= answer.upper + slack and (
        answer.upper - answer.lower <= 2.1 * within * abs(truth)
    )


def ask(loaded, goal, given=(), within=1e-9):
    return loaded.query(goal, given, rel_eps=within)


def named(answers):
    return {answer.query: pytest.approx(answer.estimate) for answer in answers}


CONNECTIVES = {
    "and": (3, all),
    "or": (3, any),
    "nand": (2, lambda xs: not all(xs)),
    "nor": (2, lambda xs: not any(xs)),
    "not": (1, lambda xs: not xs[0]),
    "xor": (3, lambda xs: sum(xs) % 2 == 1),
    "iff": (2, lambda xs: xs[0] == xs[1]),
    "imply": (2, lambda xs: xs[1] or not xs[0]),
    "atleast": (5, lambda xs: sum(xs) >= 3),
    "cardinality": (4, lambda xs: 1 <= sum(xs) <= 2),
}
LIMITS = {"atleast": {"min": 3}, "cardinality": {"min": 1, "max": 2}}


@pytest.mark.parametrize("seed", range(10))
def test_every_gate_against_enumeration(seed):
    rng = random.Random(seed)
    chances = {f"E-{i}": rng.randint(1, 9) / 10 for i in range(6)}
    gates = {}
    for i, tag in enumerate(rng.sample(list(CONNECTIVES), len(CONNECTIVES))):
        gates[f"G{i}"] = tag, rng.sample([*chances, *gates, "On", "Off"], CONNECTIVES[tag][0])
    truths = dict.fromkeys(gates, 0.0)
    for values in itertools.product((False, True), repeat=len(chances)):
        world = dict(zip(chances, values, strict=True), On=True, Off=False)
        weight = math.prod(p if world[name] else 1 - p for name, p in chances.items())
        for name, (tag, args) in gates.items():
            world[name] = CONNECTIVES[tag][1]([world[arg] for arg in args])
            truths[name] += weight * world[name]
    loaded = model(
        *(
            define("gate", n, xml(t, *events(*a), **LIMITS.get(t, {})))
            for n, (t, a) in gates.items()
        ),
        *(define("basic-event", name, p) for name, p in chances.items()),
        define("house-event", "On", xml("constant", value="true")),
        define("house-event", "Off"),
    )
    assert named(loaded.query_all(list(gates))) == truths
    used = {arg for _, args in gates.values() for arg in args}
    assert [answer.query for answer in loaded.query_all()] == [g for g in gates if g not in used]


def inspected(rate, repair, interval, first, time):
    """States: working, failed unseen, in repair. A test starts the repair of what has failed."""
    flow = np.array([[-rate, rate, 0], [0, 0, 0], [repair, 0, -repair]])
    state, now = np.array([1.0, 0, 0]), 0
    for test in range(first, time, interval):
        working, failed, mending = state @ linalg.expm(flow * (test - now))
        state, now = np.array([working, 0, failed + mending]), test
    return 1 - (state @ linalg.expm(flow * (time - now)))[0]


TIME = xml("system-mission-time")
EXPRESSIONS = [
    (xml("exponential", 1e-18, TIME), 8760e-18),
    (xml("GLM", 0.1, 1e-3, 0.01, 50), 1 / 11 + (0.1 - 1 / 11) * math.exp(-0.55)),
    (xml("Weibull", 100, 1.5, 10, 50), -math.expm1(-(0.4**1.5))),
    (xml("Weibull", 100, 1.5, 60, 50), 0),
    (xml("periodic-test", 1e-3, 100, 30, 777), -math.expm1(-0.047)),
    (xml("periodic-test", 1e-3, 100, 30, 230), -math.expm1(-0.1)),
    (xml("periodic-test", 1e-3, 100, 30, 20), -math.expm1(-0.02)),
    (xml("periodic-test", 1e-3, 0.02, 100, 30, 777), inspected(1e-3, 0.02, 100, 30, 777)),
    (xml("periodic-test", 1e-3, 1e-3, 100, 30, TIME), inspected(1e-3, 1e-3, 100, 30, 8760)),
    # In a test that takes it out of service, a part is unavailable.
    (xml("periodic-test", 1e-3, 0, 0, 100, 30, 0, 5, 0, 1, 0, 133), 1),
    (xml("div", xml("sub", 9, xml("neg", 1), 2), xml("mul", 2, xml("add", 1, 2, 2)), 2), 0.4),
    (xml("mul", xml("acos", 0.8), xml("asin", 0.3)), math.acos(0.8) * math.asin(0.3)),
    (xml("div", xml("sinh", 0.5), xml("cosh", 2)), math.sinh(0.5) / math.cosh(2)),
    (xml("mean", xml("tanh", 0.5), xml("log10", 2)), (math.tanh(0.5) + math.log10(2)) / 2),
    (xml("div", xml("mod", -17, 5), xml("ceil", -5.5)), 0.4),
    (xml("min", xml("pow", 0.5, 3), xml("max", 0.2, xml("div", 1, xml("pi")))), 0.125),
    (xml("ite", xml("and", xml("geq", 2, 2), xml("not", xml("gt", 2, 2))), 0.1, 0.2), 0.1),
    (xml("switch", xml("case", xml("eq", 1, 2), 0.1), xml("case", xml("lt", 1, 2), 0.3), 0), 0.3),
]


@pytest.mark.parametrize(("expression", "truth"), EXPRESSIONS)
def test_expressions(expression, truth):
    assert close(ask(model(define("basic-event", "A", expression)), "A"), truth)


SIGMA = math.log(3) / NormalDist().inv_cdf(0.9)
DEVIATES = [  # With the mean, and the mean of the square.
    (xml("uniform-deviate", 0.1, 0.4), 0.25, 0.07),
    (xml("normal-deviate", 0.3, 0.01), 0.3, 0.0901),
    (xml("gamma-deviate", 2, 0.001), 0.002, 6e-6),
    (xml("beta-deviate", 2, 5), 2 / 7, 6 / 56),
    (xml("lognormal-deviate", -6, 0.5), math.exp(-5.875), math.exp(-11.5)),
    (xml("lognormal-deviate", 1e-4, 3, 0.9), 1e-4, 1e-8 * math.exp(SIGMA**2)),
    (xml("histogram", 0, xml("bin", 0.3, 1), xml("bin", 0.6, 3)), 0.375, 0.165),
]


@pytest.mark.parametrize(("deviate", "mean", "square"), DEVIATES)
def test_a_shared_deviate_ties_events_together(deviate, mean, square):
    pair = model(
        define("parameter", "P", deviate),
        *(define("basic-event", name, xml("parameter", name="P")) for name in "AB"),
        define("gate", "Both", xml("and", *events("A", "B"))),
    )
    assert close(ask(pair, "Both", within=0.01), square, 0.01)
    assert close(ask(pair.but(at_means=True), "Both"), mean**2)


def test_a_random_probability_is_cut_off_at_its_ends():
    wide = model(define("basic-event", "A", xml("uniform-deviate", -1, 2)))
    assert close(ask(wide, "A", within=1e-3), 0.5, 1e-3)


@pytest.mark.parametrize(
    ("kind", "factors", "shares"),
    [
        ("beta-factor", [0.2], [0.8, 0, 0.2]),
        ("MGL", [0.2, 0.3], [0.8, 0.2 * 0.7 / 2, 0.06]),
        ("alpha-factor", [0.7, 0.2, 0.1], [0.7 / 1.4, 0.2 / 1.4, 0.3 / 1.4]),
        ("phi-factor", [0.7, 0.2, 0.1], [0.7, 0.2, 0.1]),
    ],
)
def test_common_cause_groups(kind, factors, shares):
    group = define(
        "CCF-group",
        "Pumps",
        xml("members", *(xml("basic-event", name=name) for name in "ABC")),
        xml("distribution", 0.1),
        xml("factors", *(xml("factor", factor) for factor in factors)),
        model=kind,
    )
    one, two, three = (1 - 0.1 * share for share in shares)  # That such an event does not occur.
    a_works, a_and_b_work = one * two**2 * three, one**2 * two**3 * three
    assert close(ask(model(group), "A, B"), 1 - 2 * a_works + a_and_b_work)


def test_private_names_belong_to_their_component():
    def train(name, chance):
        parts = define("basic-event", "Pump", chance), define("gate", "Out", *events("Pump"))
        return define("component", name, *parts, role="private")

    loaded = model(
        train("Left", 0.1),
        train("Right", 0.2),
        define("basic-event", "Pump", 0.5),
        define("gate", "Top", xml("and", *events("Left.Out", "Tree.Right.Out", "Pump"))),
    )
    assert named(loaded.query_all()) == {"Top": 0.01}
    assert close(ask(loaded, "Tree.Left.Pump"), 0.1)


PLANT = (
    define("gate", "Top", xml("or", *events("Pump", "Valve", "Outage"))),
    define("basic-event", "Pump", xml("exponential", xml("parameter", name="Rate"), TIME)),
    define("basic-event", "Valve", 0.2),
    define("house-event", "Outage"),
    define("parameter", "Rate", 1e-4),
)


def test_settings_and_goals():
    plant = model(*PLANT, settings={"mission_time": 1000})
    assert close(ask(plant, "Top"), 1 - 0.8 * math.exp(-0.1))
    assert close(ask(plant.but(settings={"Rate": 1e-3, "Valve": 0.5}), "Top"), 1 - 0.5 / math.e)
    assert ask(plant.but(settings={"Outage": True}), "Top").lower == 1
    for given in r"\+ Valve", "Valve = false", r"\+ Valve, \+ Outage", {"Valve": False}:
        assert close(ask(plant, "Top", given), -math.expm1(-0.1))


def test_a_program_adds_causes_and_replaces_parameters(tmp_path):
    (tmp_path / "plant.xml").write_text(xml("opsa-mef", xml("model-data", *PLANT)))
    rules = "load ~ normal(0, 1). 'Valve' :- load > 1. 'Rate' ~ uniform(0, 1e-4). ok :- \\+ 'Top'."
    loaded = hplp.parse(rules, include=tmp_path / "plant.xml")
    pump_works = integrate.quad(lambda u: math.exp(-0.876 * u), 0, 1)[0]
    truth = pump_works * 0.8 * NormalDist().cdf(1)
    assert close(ask(loaded, "ok", within=1e-4), truth, 1e-4)
    assert named(loaded.query_all(rel_eps=1e-7)) == {"Top": 1 - truth}
    with pytest.raises(hplp.ModelError, match="Valve depends on itself"):
        hplp.parse("'Valve' :- 'Top'.", include=tmp_path / "plant.xml").query_all()


def test_several_files_and_their_own_encodings(tmp_path):
    head = '<?xml version="1.0" encoding="ISO-8859-1"?><!DOCTYPE opsa-mef>'
    data = xml("opsa-mef", xml("model-data", define("basic-event", "Böe", xml("label", "é"), 0.2)))
    (tmp_path / "data.XML").write_bytes((head + data).encode("latin-1"))
    loaded = model(define("gate", "Top", *events("Böe")), include=tmp_path / "data.XML")
    assert named(loaded.query_all()) == {"Top": 0.2}


def test_each_included_file_is_read_once(tmp_path):
    def save(name, *parts):
        (tmp_path / name).write_text(xml("opsa-mef", *parts))
        return tmp_path / name

    (tmp_path / "data").mkdir()
    back = xml("xi:include", href="../top.xml", xpointer="xpointer(/opsa-mef/*)")
    data = save("data/parts.xml", back, xml("model-data", define("basic-event", "Fan", 0.2)))
    gate = define("fault-tree", "Tree", define("gate", "Top", *events("Fan")))
    top = save("top.xml", xml("include", file="data/parts.xml"), gate)
    assert named(hplp.load(top).query_all()) == {"Top": 0.2}
    assert named(hplp.load(top, include=data).query_all()) == {"Top": 0.2}
    (tmp_path / "notes.txt").write_text("private")
    for name in "notes.txt", "absent.xml":
        with pytest.raises(hplp.ModelError, match=r"top.xml:1:\d+: there is no XML file"):
            hplp.load(save("top.xml", xml("include", file=name)))


def fork(event, **paths):
    ways = (xml("path", *parts, state=state) for state, parts in paths.items())
    return xml("fork", *ways, functional_event=event)


def event_tree(start, *others, name="Accident", sequences=("Safe", "Lost")):
    declared = [define("functional-event", event) for event in ("Trip", "Cool")]
    declared += [s if "<" in s else define("sequence", s) for s in sequences]
    return define("event-tree", name, *declared, *others, xml("initial-state", *start))


def accident(*parts):
    start = define("initiating-event", "Leak", event_tree="Accident")
    return hplp.parse(xml("opsa-mef", start, *parts), "xml")


def chance(expression):
    return xml("collect-expression", expression)


SAFE, LOST = (xml("sequence", name=name) for name in ("Safe", "Lost"))


def test_sequences_share_events_and_follow_links_rules_and_house_events():
    fails = xml("collect-formula", *events("Top"))
    trip = xml("collect-formula", *events("Valve"))
    holds = xml("collect-formula", xml("not", *events("Valve")))
    outage = xml("set-house-event", xml("constant", value="true"), name="Outage")
    tripped = xml("test-functional-event", name="Trip", state="yes")
    onward = xml("rule", name="Cut"), xml("sequence", name="Next")
    link = define("sequence", "Next", xml("event-tree", name="Later"))
    loaded = accident(
        xml("model-data", *PLANT),
        define("rule", "Cut", xml("if", tripped, outage)),
        event_tree([fork("Trip", yes=[trip, *onward], no=[holds, *onward])], sequences=[link]),
        event_tree([fails, LOST], name="Later"),
    )
    truth = 0.2 + 0.8 * -math.expm1(-0.876)
    assert named(loaded.query_all()) == {"Top": truth, "Lost": truth}
    assert close(ask(loaded, "Lost", "Valve"), 1)


def test_forks_with_probabilities_are_exclusive():
    cooling = define("branch", "Rest", fork("Cool", ok=[chance(0.9), SAFE], no=[chance(0.1), LOST]))
    paths = {"yes": [chance(0.7), xml("branch", name="Rest")], "no": [chance(0.2), LOST]}
    loaded = accident(event_tree([chance(0.5), fork("Trip", **paths)], cooling))
    assert named(loaded.query_all()) == {"Safe": 0.315, "Lost": 0.135}
    assert close(ask(loaded, "Safe ; Lost"), 0.45)


def test_a_success_rounded_to_one_gives_totals_only():
    cooling = fork("Cool", ok=[SAFE], no=[chance(0.1), LOST])
    loaded = accident(event_tree([fork("Trip", yes=[cooling], no=[chance(0.2), LOST])]))
    assert named(loaded.query_all()) == {"Safe": 1, "Lost": 0.3}
    with pytest.raises(hplp.UnsupportedError, match="cannot be combined"):
        loaded.query("Safe, Lost")


def holds(*formula):
    return xml("collect-formula", *formula)


VALVE, NO_VALVE = holds(*events("Valve")), holds(xml("not", *events("Valve")))


@pytest.mark.parametrize(
    ("start", "truth"),
    [
        ([fork("Trip", yes=[chance(0.9), VALVE, LOST], no=[chance(0.1), VALVE, LOST])], 0.2),
        ([chance(0.5), fork("Trip", yes=[LOST], no=[VALVE, LOST])], 0.5),
        ([fork("Trip", yes=[NO_VALVE, LOST], no=[VALVE, chance(0.5), LOST])], 0.9),
    ],
)
def test_paths_that_collect_both_formulas_and_probabilities(start, truth):
    assert close(ask(accident(xml("model-data", *PLANT), event_tree(start)), "Lost"), truth)


def test_paths_that_overlap_cannot_total_more_than_one():
    start = fork("Trip", yes=[LOST], no=[chance(0.5), fork("Cool", no=[VALVE, LOST])])
    with pytest.raises(hplp.UnsupportedError, match="above 1"):
        ask(accident(xml("model-data", *PLANT), event_tree([start])), "Lost")


def test_phases_and_deleted_terms():
    outage = xml("set-house-event", xml("constant", value="true"), name="Outage")
    phases = (
        define("phase", "Run", time_fraction=0.5),
        define("phase", "Fix", outage, time_fraction=0.5),
    )
    parts = *PLANT, define("alignment", "Year", *phases)
    assert close(ask(model(*parts, settings={"phase": "Run"}), "Pump"), -math.expm1(-0.438))
    assert ask(model(*parts, settings={"phase": "Fix"}), "Top").lower == 1
    with pytest.raises(hplp.ModelError, match="phase=Run,Fix"):
        ask(model(*parts), "Top")
    both = xml("hypothesis", xml("and", *events("Pump", "Valve")))
    rule = define("substitution", "Never", both, xml("target", xml("constant", value="false")))
    pump = -math.expm1(-0.876)
    assert close(ask(model(*PLANT, rule), "Top"), pump * 0.8 + (1 - pump) * 0.2)


def test_gates_may_nest_deeply():
    chain = [define("gate", f"G{i}", xml("not", *events(f"G{i + 1}"))) for i in range(3000)]
    assert named(model(*chain, define("basic-event", "G3000", 0.25)).query_all()) == {"G0": 0.25}


@pytest.mark.parametrize(
    ("part", "words"),
    [
        (define("gate", "A", *events("Valv")), "Valv is not defined.*did you mean Valve"),
        (define("gate", "A", xml("or", *events("A", "Valve"))), "cycle A -> A"),
        (define("gate", "A", xml("gate", name="Valve")), "is a basic-event"),
        (define("gate", "A", xml("atleast", *events("Pump"), min=2)), "asks for 2"),
        (define("gate", "A", xml("priority-and", *events("Pump"))), "priority-and"),
        (define("gate", "Valve", *events("Pump")), "defined twice"),
        (define("basic-event", "A"), "no probability"),
        (define("basic-event", "A", 1.5), "between 0 and 1, but is 1.5"),
        (define("basic-event", "A", xml("float", value="0,5")), "not a number"),
        (define("basic-event", "A", xml("exponential", -1, 1)), "rate of failure"),
        (define("basic-event", "A", xml("exponential", 1)), "takes 2 arguments"),
        (define("basic-event", "A", xml("log", 0)), "not a number"),
        (define("basic-event", "A", xml("sqrt", xml("log", 0.5))), "not a number"),
        (define("basic-event", "A", xml("lognormal-deviate", 0.1, 3, 95)), "confidence level"),
        (define("basic-event", "A", xml("normal-deviate", 0.1, -1)), "standard deviation"),
        (define("basic-event", "A", xml("system-mission-time", unit="years")), "in hours"),
        (define("basic-event", "A", xml("extern-function", name="f")), "external functions"),
        (define("parameter", "A", xml("parameter", name="A")), "depends on itself"),
        (define("extern-library", "A", path="lib"), "external libraries"),
        (xml("include", file="other.xml"), "includes inside a definition"),
        ("<define-gate name='A'>", "bad XML"),
    ],
)
def test_mistakes_have_a_place(part, words):
    with pytest.raises(hplp.HplpError, match=rf"(?s)^tree\.xml:7:\d+: .*{words}"):
        model(*PLANT, part).query_all(["A"])


@pytest.mark.parametrize(
    "doctype", ['[<!ENTITY p "0.5">]', '[<!ENTITY p SYSTEM "p.txt">]', 'SYSTEM "mef.dtd"']
)
def test_entities_and_external_references_are_refused(doctype):
    with pytest.raises(hplp.UnsupportedError, match=r"entities|external"):
        hplp.parse(f"<!DOCTYPE opsa-mef {doctype}><opsa-mef>&p;</opsa-mef>", "xml")


@pytest.mark.parametrize("extreme", ["min", "max"])
def test_the_extreme_of_one_number_is_that_number(tmp_path, extreme):
    text = f"""<opsa-mef><define-fault-tree name="t">
        <define-gate name="top"><basic-event name="a"/></define-gate>
        <define-basic-event name="a"><{extreme}><float value="0.25"/></{extreme}>
        </define-basic-event></define-fault-tree></opsa-mef>"""
    (file := tmp_path / "tree.xml").write_text(text)
    assert hplp.load(file).query("top").upper == pytest.approx(0.25)
