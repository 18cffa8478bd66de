"""Times hplp beside its peers, and prints Markdown tables.

With no arguments it takes under five minutes, and writes the tables into docs/performance.md.
"""

import argparse
import re
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from bench_sections import SECTIONS
from timing import ROOT, WRONG, Row, Settings, machine, show, warm_up

PAGE = ROOT / "docs" / "performance.md"
BETWEEN_MARKERS = re.compile(r"(?<=<!-- bench:start -->\n).*(?=<!-- bench:end -->)", re.DOTALL)
LAST_START = 280  # Seconds. The slowest row then still ends within five minutes.
PEERS = ("ProbLog", "PySDD", "pyAgrum", "OpenTURNS", "NumPyro")
USUAL = [name for name in SECTIONS if name != "commands"]  # That one takes minutes by itself.


def in_time(rows: Iterable[Row], deadline: float) -> Iterator[Row]:
    rows = iter(rows)
    while time.perf_counter() < deadline:
        if (row := next(rows, None)) is None:
            return
        yield row
    yield Row("out of time: any other rows are left out")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=SECTIONS, metavar="PART", help=", ".join(SECTIONS))
    add("--full", action="store_true", help="more sizes, and a minute for each run of a peer")
    add("--seed", type=int, default=1, help="picks other generated models")
    text = "models to time instead: .pl in problog, .xml in scram and cuts, .bif in pyagrum"
    add("--files", nargs="+", type=Path, default=[], metavar="FILE", help=text)
    options, writes = parser.parse_args(), not sys.argv[1:]
    if not BETWEEN_MARKERS.search(PAGE.read_text(encoding="utf-8")):
        parser.error(f"{PAGE} needs the lines <!-- bench:start --> and <!-- bench:end -->")
    deadline = time.perf_counter() + (LAST_START if writes else float("inf"))
    settings = Settings(options.full, options.seed, options.files)
    warm_up()
    lines = [f"Measured by `make bench` on {machine(*PEERS)}."]
    print(*lines)
    for name in options.only or USUAL:
        section = SECTIONS[name]
        lines.append("")
        print()
        if missing := section.missing():
            lines.append(f"{section.heading[0]}: skipped, for lack of {' and '.join(missing)}.")
            print(lines[-1])
        else:
            lines += show(section.heading, in_time(section.rows(settings), deadline))
    if any(WRONG in line for line in lines):
        sys.exit("An answer failed its check, so the page is left as it was.")
    if writes:
        tables = "\n".join(["", *lines, "", ""])
        page = BETWEEN_MARKERS.sub(lambda _: tables, PAGE.read_text(encoding="utf-8"))
        PAGE.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
