"""Times SCRAM on fault trees and pyAgrum on Bayesian networks beside `hplp query`.

All run as whole processes, and their processor time is compared, start-up included. SCRAM is
Debian's package `scram`, and pyAgrum comes with `pip install hplp[peers]`. Either may be missing.
"""

import argparse
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from random import Random
from xml.etree import ElementTree

from network_instances import fault_tree, network

from hplp.languages.bif import Model
from hplp.languages.source import read_bytes, read_text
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


def timed(command: list[str], limit: float) -> tuple[float, str | None]:
    """The processor seconds taken, and the output unless the command failed or ran out of time."""
    start = sum(os.times()[2:4])
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=limit)
        output = None if done.returncode else done.stdout
    except subprocess.TimeoutExpired:
        output = None
    return sum(os.times()[2:4]) - start, output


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


def compare(path: Path, seed: int, limit: float) -> str:
    ours = [sys.executable, "-m", "hplp", "query", str(path), "--json", "--timeout", str(limit)]
    if is_tree := path.suffix == ".xml":
        ours += "--at-means", "--rel-eps", "1e-6"
        # Cut sets of one event are the fewest that SCRAM can be asked for.
        peer = ["scram", "--probability", "true", "--ccf", "true", "-l", "1", str(path)]
        installed = shutil.which("scram") is not None
    else:
        seen = observations(path, seed)
        ours += "--eps", "1e-9", *(f"--given={name} = {state}" for name, state in seen.items())
        peer = [sys.executable, "-c", AGRUM, str(path), json.dumps(seen)]
        installed = importlib.util.find_spec("pyagrum") is not None
    seconds, output = timed(ours, 2 * limit)
    line = f"{path.name:28}{seconds:8.2f}{'' if output else ' (no answer)'}"
    if not installed:
        return line
    other_seconds, other = timed(peer, limit)
    if other is None or output is None:
        return f"{line}{other_seconds:8.2f}{'' if other else ' (no answer)'}"
    if is_tree:
        tops = ElementTree.fromstring(other).iter("sum-of-products")
        theirs = {top.attrib["name"]: float(top.attrib["probability"]) for top in tops}
    else:
        theirs = json.loads(other)
    rows = {row["query"]: row["estimate"] for row in json.loads(output)["results"]}
    agree = all(
        abs(rows[name] - chance) <= PRINTED_PRECISION * (chance if is_tree else 1)
        for name, chance in theirs.items()
    )
    return f"{line}{other_seconds:8.2f}{other_seconds / seconds:8.1f}  {'yes' if agree else 'NO'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="default: generated models")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--limit", type=float, default=60, help="seconds for each run")
    arguments = parser.parse_args()
    print(f"{'model':28}{'hplp':>8}{'peer':>8}{'ratio':>8}  agree")
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, file.name.removesuffix(".gz")) for file in arguments.files]
        for path, file in zip(paths, arguments.files, strict=True):
            path.write_bytes(read_bytes(file))  # The peers read nothing that is zipped.
        kinds = (fault_tree, TREES, "xml"), (network, NETWORKS, "bif")
        for make, shapes, suffix in () if paths else kinds:
            for shape in shapes:
                paths.append(Path(folder, f"{make.__name__}_{'_'.join(map(str, shape))}.{suffix}"))
                paths[-1].write_text(make(arguments.seed, *shape), encoding="utf-8")
        for path in paths:
            print(compare(path, arguments.seed, arguments.limit), flush=True)


if __name__ == "__main__":
    main()
