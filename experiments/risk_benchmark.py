"""`hplp cuts` and `hplp importance` beside SCRAM, on fault trees with one top gate.

SCRAM always finds and writes the cut sets, so it runs once, and its time stands beside both.
"""

import json
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from random import Random
from xml.etree.ElementTree import iterparse

from timing import HPLP, Row, Section, Settings, compared, run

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


def _reported(report: Path) -> tuple[int, dict[str, dict[str, str]]]:
    """SCRAM's count of cut sets, and its measures for each event."""
    count, events = 0, {}
    for _, element in iterparse(report):
        if element.tag == "sum-of-products":
            count = int(element.attrib["products"])
        elif "MIF" in element.attrib:
            events[element.attrib["name"]] = dict(element.attrib)
        element.clear()
    return count, events


def _same_count(count: int, ours: str, _: str) -> bool:
    return json.loads(ours)["count"] == count


def _same_measures(events: dict[str, dict[str, str]], ours: str, _: str) -> bool:
    found = {row["query"]: row for row in json.loads(ours)["results"]}
    return all(
        math.isclose(found[name][own][0], float(row[key]), rel_tol=SCRAM_DIGITS, abs_tol=1e-12)
        for name, row in events.items()
        for own, key in SCRAM_NAMES.items()
    )


def rows(settings: Settings) -> Iterator[Row]:
    sizes = SIZES if settings.full else SIZES[:3]
    texts = {f"{size} events": generated(size, settings.seed) for size in sizes}
    for tree in settings.models(".xml", texts):
        report, options = tree.with_suffix(".report"), [tree, "--json", "--rel-eps", "1e-6"]
        cuts = run([*HPLP, "cuts", *options], settings.limit)
        ranked = run([*HPLP, "importance", *options, "--top", "1e6"], settings.limit)
        peer = ["scram", "--bdd", "--probability", "1", "--importance", "1", "-l", "1000"]
        theirs = run([*peer, "-o", report, tree], settings.limit)
        count, events = (0, {}) if theirs.output is None else _reported(report)
        if any(float(row["RAW"]) < 0 for row in events.values()):  # Seen on trees with negation.
            yield Row(tree.stem, f"{cuts}, {ranked}", f"{theirs}, with a negative RAW")
            continue
        found = f", {json.loads(cuts.output)['count']:,} cut sets" if cuts.output else ""
        yield compared(tree.stem + found, cuts, theirs, partial(_same_count, count))
        yield compared(f"{tree.stem}, importance", ranked, theirs, partial(_same_measures, events))


SECTION = Section(("Cut sets and importance", "hplp", "SCRAM", "times faster"), rows, ("scram",))
