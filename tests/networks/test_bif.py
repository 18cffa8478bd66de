"""BIF networks against exact enumeration."""

import gzip
import itertools
import math
import random
from fractions import Fraction
from statistics import NormalDist

import pytest

import hplp
from hplp.languages import prolog
from hplp_solver.budget import Budget
from hplp_solver.discrete import junction, tensors
from hplp_solver.discrete.model import weighted_circuit
from hplp_solver.discrete.network import Network
from hplp_solver.discrete.simplify import CircuitQuery


def random_network(seed):
    """Each variable's parents, and for each of their states the hundredths of its own."""
    rng, network = random.Random(seed), {}
    for i in range(rng.randint(2, 7)):
        parents = rng.sample(list(network), min(i, rng.randint(0, 3)))
        size, rows = rng.choice([1, 2, 2, 2, 3, 3]), {}
        for states in itertools.product(*(range(size_of(network, p)) for p in parents)):
            cuts = sorted(rng.choice([0, 100, *rng.sample(range(100), 3)]) for _ in range(size - 1))
            rows[states] = [high - low for low, high in itertools.pairwise([0, *cuts, 100])]
        network[f"V{i}"] = parents, rows
    return network


def size_of(network, name):
    return len(next(iter(network[name][1].values())))


def written(network):
    lines = []
    for name, (parents, rows) in network.items():
        size = size_of(network, name)
        states = ", ".join(f"s{i}" for i in range(size))
        lines.append(f"variable {name} {{ type discrete [ {size} ] {{ {states} }}; }}")
        lines.append(f"probability ( {name}{' | ' * bool(parents)}{', '.join(parents)} ) {{")
        for row, weights in rows.items():
            label = f"({', '.join(f's{i}' for i in row)})" if parents else "table"
            lines.append(f"  {label} {', '.join(str(w / 100) for w in weights)};")
        lines.append("}")
    return "\n".join(lines)


def mass(network, holds):
    total = 0
    for states in itertools.product(*(range(size_of(network, name)) for name in network)):
        if holds(world := dict(zip(network, states, strict=True))):
            rows = ((n, rows[tuple(map(world.get, above))]) for n, (above, rows) in network.items())
            total += math.prod(row[world[name]] for name, row in rows)
    return Fraction(total)


@pytest.mark.parametrize("way", ["whole", "in groups", "in slices", "expanded"])
def test_marginals_and_formulas_against_enumeration(way, monkeypatch):
    if way == "in groups":
        monkeypatch.setattr(
            junction.OrderSearch, "work", property(lambda s: 99.0 ** len(s._scopes))
        )
        monkeypatch.setattr(tensors, "LONGEST_SUM", 2)
    if way == "in slices":
        monkeypatch.setattr(junction, "DEFAULT_MEGABYTES", 5e-4)
    if way == "expanded":
        monkeypatch.setattr(junction, "DEFAULT_MEGABYTES", 0)
    for seed in range(12 if way == "expanded" else 40):
        network, rng = random_network(seed), random.Random(seed)
        model = hplp.parse(written(network), "bif")
        seen = {n: rng.randrange(size_of(network, n)) for n in rng.sample(list(network), seed % 3)}
        given = [f"{name} = s{state}" for name, state in seen.items()]

        def share(holds, network=network, seen=seen):
            return mass(network, lambda world: world.items() >= seen.items() and holds(world))

        if not (whole := share(lambda _: True)):
            with pytest.raises(hplp.EvidenceError):
                model.query_all(given=given)
            continue
        a, b, c = rng.choices(list(network), k=3)
        formula = rf"({a} = s0, \+ {b} = s0 ; {c} \= s0)"
        found = model.query(formula, given, rel_eps=1e-9)
        cases = [(found, lambda w, a=a, b=b, c=c: (w[a] == 0 and w[b] != 0) or w[c] != 0)]
        for answer in model.query_all(given=given, rel_eps=1e-9):
            name, state = answer.query.split(" = s")
            cases.append((answer, lambda world, n=name, s=int(state): world[n] == s))
        for answer, holds in cases:
            assert answer.lower <= share(holds) / whole <= answer.upper, (seed, answer)
            assert answer.status == "converged", (seed, answer)


GRASS = """network lawn { }
variable Rain { type discrete [ 2 ] { yes, no }; }
variable Wet { type discrete [ 3 ] { <1, 1-5, >=5.5 }; }
probability ( Rain ) { table 0.2, 0.8; }
probability ( Wet | Rain ) {
  (yes) 0.1, 0.3, 0.6;
  (no) 0.7, 0.2, 0.1;
}
"""
SPELLINGS = [
    GRASS,
    GRASS.replace("\n", "\r\n").replace(", ", ",").replace(" [ 2 ] ", "[2]"),
    GRASS.replace("(no)", "default").replace("lawn { }", '"my lawn" { property url = a/b; }'),
    GRASS.replace("(yes) 0.1, 0.3, 0.6;\n  (no) 0.7, 0.2, 0.1", "table .1 .7 .3 .2 6e-1 .1"),
    GRASS.replace("Wet | Rain", '"Wet" "Rain"').replace("yes, no", '"yes" "no"'),
    GRASS.replace("no };", 'no }; property "at = (1, 2); {x}"; // }').replace("// } }", "// }\n}"),
    GRASS.replace("0.2, 0.8", "0.1999999 /* rounded */, 0.7999996"),
    "\n".join(GRASS.splitlines()[3:] + GRASS.splitlines()[:3]),
]


@pytest.mark.parametrize("text", SPELLINGS)
def test_spellings(text):
    answers = hplp.parse(text, "bif").query_all(given="Wet = >=5.5", eps=1e-12)
    assert [answer.query for answer in answers] == ["Rain = yes", "Rain = no"]
    assert answers[0].lower <= Fraction(3, 5) <= answers[0].upper < 0.6 + 1e-12


def test_every_kind_of_question_on_a_zipped_file(tmp_path):
    (path := tmp_path / "lawn.bif.gz").write_bytes(gzip.compress(GRASS.encode()))
    model = hplp.load(path)
    assert list(model.distribution("Wet")) == ["<1", "1-5", ">=5.5"]
    assert model.query("Rain = yes", {"Wet": ">=5.5"}).estimate == pytest.approx(0.6)
    sampled = model.sample("Rain = yes", "Wet = >=5.5", n=4000, seed=1)
    assert abs(sampled.estimate - 0.6) < 0.05
    counts = hplp.parse(GRASS.replace("<1, 1-5, >=5.5", "0, 2, 10"), "bif")
    assert counts.expect("Wet").estimate == pytest.approx(2.44)
    assert counts.query("Wet > 1").estimate == pytest.approx(0.42)


def test_a_program_adds_rules_and_continuous_variables(tmp_path):
    (path := tmp_path / "lawn.bif").write_text(GRASS.replace("yes", "true").replace("no", "false"))
    rules = r"""0.5::slip :- \+ 'Wet' ~= '<1'.
        gauge ~ normal(2, 1) :- 'Rain' ~= true.
        gauge ~ normal(0, 1)."""
    model = hplp.parse(rules, include=path)
    assert model.query("Rain = true", "slip").estimate == pytest.approx(0.18 / 0.42)
    odds = 0.2 * NormalDist(2).pdf(1.5) / (0.8 * NormalDist().pdf(1.5))
    rain = model.distribution("Rain", "gauge ~= 1.5", eps=1e-9)
    assert rain["true"].estimate == pytest.approx(odds / (1 + odds))


@pytest.mark.parametrize("count", [150, 2200])
def test_evidence_far_below_the_smallest_float(count):
    """Half of the sensors speak for each side, and cancel out."""
    sensor = ["V0"], {(0,): [99, 1], (1,): [1, 99]}
    network = {"V0": ([], {(): [30, 70]})} | {f"V{i + 1}": sensor for i in range(2 * count)}
    given = [f"V{i + 1} = s{i // count}" for i in range(2 * count)]
    answer = hplp.parse(written(network), "bif").query("V0 = s0", given, eps=1e-9)
    assert answer.lower <= Fraction(3, 10) <= answer.upper and answer.status == "converged"


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("0.3, 0.6", "0.3, 0.5", 6, "sums to 0.9"),
        ("0.3, 0.6", "0.9", 6, "3 states, but this row has 2"),
        ("0.1, 0.3", "-0.1, 0.5", 6, "not a probability"),
        ("0.1, 0.3", "nan, 0.4", 6, "not a probability"),
        ("0.1, 0.3", "1e-400, 0.4", 6, "too small"),
        ("(no)", "(No)", 7, "Rain has no state No"),
        ("(no)", "(yes)", 7, "given twice"),
        ("  (no) 0.7, 0.2, 0.1;\n", "", 5, r"no row for \(no\)"),
        ("Wet | Rain", "Wet | Rian", 5, "did you mean Rain"),
        ("( Rain ) { table", "( Rain | Wet ) { default", 4, "cycle"),
        ("probability ( Rain ) { table 0.2, 0.8; }", "", 2, "no table"),
        ("[ 3 ]", "[ 4 ]", 3, "lists 3"),
        ("discrete [ 2 ] { yes, no }", "continuous", 2, "not supported"),
        ("0.1;\n}", "0.1;", 5, "no closing"),
        ("variable Wet", "node Wet", 3, "found 'node'"),
    ],
)
def test_mistakes_have_a_place(old, new, line, words):
    with pytest.raises(hplp.HplpError, match=rf"(?s)^lawn\.bif:{line}:\d+: .*{words}"):
        hplp.parse(GRASS.replace(old, new), file="lawn.bif")


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("Rain = maybe", "its states are yes, no"),
        ("Rian = no", "mean Rain"),
        ("Rain", "Rain = yes"),
    ],
)
def test_mistakes_in_evidence(given, words):
    with pytest.raises(hplp.ModelError, match=words):
        hplp.parse(GRASS, "bif").query_all(given=given)


def test_a_network_written_as_rules_stays_as_narrow_as_its_tables():
    """A head with one rule belongs to the same variable as the other heads of that rule."""
    rules = ["0.5::v(0, a); 0.5::v(0, b)."]
    for i in range(1, 6):
        rules += f"v({i}, a) :- v({i - 1}, a).", f"0.1::v({i}, a); 0.9::v({i}, b) :- v({i - 1}, b)."
    program = prolog.read("\n".join(rules), "<text>")
    problem = program.ground(["v(I, S)"], [], "goal", Budget())
    circuit, roots, weights = weighted_circuit([row.node for row in problem.queries], Budget())
    network = Network(CircuitQuery(circuit, roots, []), lambda v: len(weights[v]), Budget())
    assert [len(variable.recipe.patterns) for variable in network.variables] == [2] * 6
