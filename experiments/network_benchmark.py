"""`hplp query` beside SCRAM on fault trees, and beside pyAgrum on Bayesian networks."""

import json
import math
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from xml.etree import ElementTree

from network_instances import fault_tree, network
from timing import HPLP, Row, Section, Settings, compared, run

from hplp.languages.bif import Model
from hplp.languages.source import read_text
from hplp_solver.ir.conditional_tables import ancestry

TREES = ((200, 10), (200, 30), (400, 20), (1000, 10))  # Events, and how far they are shared.
NETWORKS = ((200, 2, 20), (1000, 4, 10), (300, 4, 16), (100, 12, 7))  # Variables, states, reach.
OBSERVED = 10
PRINTED_PRECISION = 1e-5  # SCRAM prints six digits, and pyAgrum reads single precision.
AGRUM = """
import json, sys, pyagrum
network, seen = pyagrum.loadBN(sys.argv[1]), json.loads(sys.argv[2])
engine = pyagrum.LazyPropagation(network)
engine.setNumberOfThreads(1)
engine.setEvidence({name: network.variable(name).index(state) for name, state in seen.items()})
engine.makeInference()
print(json.dumps({
    f"{name} = {state}": chance
    for name in network.names() - seen.keys()
    for state, chance in zip(network.variable(name).labels(), engine.posterior(name).tolist())
}))
"""


def observations(path: Path, seed: int) -> dict[str, str]:
    """Some variables without children, in the states of one random world."""
    rng, model = Random(seed), Model([(read_text(path), str(path))], False)
    world: dict = {}
    for table in ancestry(list(model.tables.values())):
        row = table.rows[table.which[tuple(world[parent] for parent in table.parents)]]
        [world[table]] = rng.choices(range(table.size), row)
    parents = {parent for table in world for parent in table.parents}
    leaves = [table for table in world if table not in parents]
    seen = rng.sample(leaves, min(OBSERVED, len(leaves)))
    return {table.name: str(model.names[table.name].states[world[table]]) for table in seen}


def _estimates(output: str) -> dict[str, float]:
    return {row["query"]: row["estimate"] for row in json.loads(output)["results"]}


def _trees_agree(ours: str, theirs: str) -> bool:
    found = _estimates(ours)
    tops = (top.attrib for top in ElementTree.fromstring(theirs).iter("sum-of-products"))
    return all(
        math.isclose(found[top["name"]], float(top["probability"]), rel_tol=PRINTED_PRECISION)
        for top in tops
    )


def _networks_agree(ours: str, theirs: str) -> bool:
    found = _estimates(ours)
    return all(abs(found[name] - p) <= PRINTED_PRECISION for name, p in json.loads(theirs).items())


def _generated(make: Callable[..., str], shapes: tuple, name: str, seed: int) -> dict[str, str]:
    return {name.format(*shape): make(seed, *shape) for shape in shapes}


def trees(settings: Settings) -> Iterator[Row]:
    texts = _generated(fault_tree, TREES, "{} events, reach {}", settings.seed)
    for path in settings.models(".xml", texts):
        options = ["--json", "--at-means", "--rel-eps", "1e-6"]
        ours = run([*HPLP, "query", path, *options], settings.limit)
        # Cut sets of one event are the fewest that SCRAM can be asked for.
        peer = ["scram", "--probability", "true", "--ccf", "true", "-l", "1", path]
        yield compared(path.stem, ours, run(peer, settings.limit), _trees_agree)


def networks(settings: Settings) -> Iterator[Row]:
    texts = _generated(network, NETWORKS, "{} variables, {} states, reach {}", settings.seed)
    for path in settings.models(".bif", texts):
        seen = observations(path, settings.seed)
        given = (f"--given={name} = {state}" for name, state in seen.items())
        ours = run([*HPLP, "query", path, "--json", "--eps", "1e-9", *given], settings.limit)
        theirs = run([sys.executable, "-c", AGRUM, path, json.dumps(seen)], settings.limit)
        yield compared(path.stem, ours, theirs, _networks_agree)


FAULT_TREES = Section(("Fault trees", "hplp", "SCRAM", "times faster"), trees, ("scram",))
BAYESIAN_NETWORKS = Section(
    ("Bayesian networks, all marginals", "hplp", "pyAgrum", "times faster"), networks, ("pyagrum",)
)
