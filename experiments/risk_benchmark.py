"""Times `hplp cuts` and `hplp importance` beside SCRAM, and checks that they agree.

    python experiments/risk_benchmark.py              generated fault trees
    python experiments/risk_benchmark.py TREE.xml...  Open-PSA files with one top gate

Times are processor seconds of the whole command. SCRAM always finds and writes the cut sets, so it
is run once, and its time stands beside both commands. Without SCRAM, only hplp is timed.
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from random import Random
from xml.etree.ElementTree import iterparse

SCRAM_NAMES = {"birnbaum": "MIF", "criticality": "CIF", "diagnostic": "DIF", "raw": "RAW"}
SCRAM_DIGITS = 2e-5
SIZES = (60, 100, 140, 180)


def generated(events: int, seed: int) -> str:
    """Gates draw on nearby events and gates, so that the tree shares much and has few modules."""
    rng = Random(seed)
    unused = [f"e{i}" for i in range(events)]
    recent, gates = [], []
    while len(unused) > 1:
        inputs = [unused.pop(0) for _ in range(min(rng.randint(2, 3), len(unused)))]
        recent += inputs
        inputs = list(dict.fromkeys([*inputs, rng.choice(recent[-24:])]))
        kind = "and" if rng.random() < 0.3 else "or"
        body = "".join(f'<event name="{name}"/>' for name in inputs)
        unused.append(f"g{len(gates)}")
        gates.append(f'<define-gate name="{unused[-1]}"><{kind}>{body}</{kind}></define-gate>')
    basic = (
        f'<define-basic-event name="e{i}"><float value="{10 ** rng.uniform(-3, -1):.3g}"/>'
        "</define-basic-event>"
        for i in range(events)
    )
    tree = "\n".join([*gates, *basic])
    return f'<opsa-mef><define-fault-tree name="t">\n{tree}\n</define-fault-tree></opsa-mef>\n'


def timed(command: list[str], seconds: float) -> tuple[str | None, float]:
    before = sum(os.times()[2:4])
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        return None, math.inf
    return done.stdout if done.returncode == 0 else None, sum(os.times()[2:4]) - before


def scram(tree: Path, folder: Path, seconds: float) -> tuple[int, dict, float] | None:
    report = folder / "report.xml"
    options = ["--bdd", "--probability", "1", "--importance", "1", "-l", "1000", "-o"]
    output, took = timed(["scram", *options, str(report), str(tree)], seconds)
    if output is None:
        return None
    count, events = 0, {}
    for _, element in iterparse(report):
        if element.tag == "sum-of-products":
            count = int(element.attrib["products"])
        elif "MIF" in element.attrib:
            events[element.attrib["name"]] = dict(element.attrib)
        element.clear()
    return count, events, took


def compare(tree: Path, folder: Path, seconds: float, peer: bool) -> str:
    options = [str(tree), "--json", "--rel-eps", "1e-6", "--timeout", str(seconds)]
    hplp = [sys.executable, "-m", "hplp"]
    cuts, cuts_took = timed([*hplp, "cuts", *options], seconds + 5)
    ranked, ranked_took = timed([*hplp, "importance", *options, "--top", "1e6"], seconds + 5)
    if cuts is None or ranked is None:
        return f"{tree.stem:16} not finished"
    count = json.loads(cuts)["count"]
    line = f"{tree.stem:16} {count:>18,} {cuts_took:7.2f} {ranked_took:10.2f}"
    if not peer or (theirs := scram(tree, folder, seconds)) is None:
        return line + f"   > {seconds:g}" * peer
    rows = {row["query"]: row for row in json.loads(ranked)["results"]}
    if any(float(row["RAW"]) < 0 for row in theirs[1].values()):  # Seen on trees with negation.
        return f"{line} {theirs[2]:7.2f}  SCRAM gives a negative RAW; it counts {theirs[0]:,}"
    agree = count == theirs[0] and all(
        math.isclose(rows[name][ours][0], float(row[key]), rel_tol=SCRAM_DIGITS, abs_tol=1e-12)
        for name, row in theirs[1].items()
        for ours, key in SCRAM_NAMES.items()
    )
    return f"{line} {theirs[2]:7.2f}  {'agree' if agree else 'DIFFER'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("trees", nargs="*", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--timeout", type=float, default=30)
    parser.add_argument("--alone", action="store_true", help="do not run SCRAM")
    options = parser.parse_args()
    peer = shutil.which("scram") is not None and not options.alone
    print(f"{'tree':16} {'cut sets':>18} {'cuts':>7} {'importance':>10}" + "   SCRAM" * peer)
    with tempfile.TemporaryDirectory() as name:
        folder, trees = Path(name), list(options.trees)
        for size in () if trees else SIZES:
            trees.append(folder / f"events_{size}.xml")
            trees[-1].write_text(generated(size, options.seed), encoding="utf-8")
        for tree in trees:
            print(compare(tree, folder, options.timeout, peer), flush=True)


if __name__ == "__main__":
    main()
