"""Measures the table of current figures and writes it into docs/performance.md."""

import argparse
import re
import sys
import time

from bench_sections import SECTIONS, Row, Section, has_problog
from timing import ROOT, machine, warm_up

PAGE = ROOT / "docs" / "performance.md"
BETWEEN_MARKERS = re.compile(r"(?<=<!-- bench:start -->\n).*(?=<!-- bench:end -->)", re.DOTALL)
LAST_START = 250  # Seconds. The slowest row then still ends within five minutes.


def line(*cells: str) -> str:
    text = f"| {' | '.join(cells)} |"
    print(text, flush=True)
    return text


def measured(section: Section, quick: bool, deadline: float) -> tuple[list[str], bool]:
    """The section's lines, and whether all its answers passed their checks."""
    lines = [line(*(f"**{cell}**" if cell else "" for cell in section.heading))]
    right = True
    for row in section.rows(quick):
        right &= row.right
        lines.append(line(*cells(row)))
        if time.perf_counter() > deadline:
            lines.append(
                line(
                    "out of time: any other rows are left out",
                    "",
                    "",
                    "",
                )
            )
            break
    return lines, right


def cells(row: Row) -> tuple[str, ...]:
    return row.task, row.ours + ("" if row.right else " **WRONG ANSWER**"), row.beside, row.ratio


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a rough run that leaves docs/ alone")
    parser.add_argument("--only", choices=SECTIONS, help="one section; leaves docs/ alone")
    options = parser.parse_args()
    if not BETWEEN_MARKERS.search(PAGE.read_text(encoding="utf-8")):
        parser.error(f"{PAGE} needs the lines <!-- bench:start --> and <!-- bench:end -->")
    deadline = time.perf_counter() + LAST_START
    warm_up()
    packages = ("ProbLog", "PySDD") if has_problog() else ()
    lines = [f"Measured by `make bench` on {machine(*packages)}.", ""]
    print(*lines, sep="\n")
    lines += [line("task", "hplp", "beside", "ratio"), line("---", "---", "---", "--:")]
    right = True
    for name in [options.only] if options.only else SECTIONS:
        found, passed = measured(SECTIONS[name], options.quick, deadline)
        lines += found
        right &= passed
    if not right:
        sys.exit("An answer failed its check, so the page is left as it was.")
    if not (options.quick or options.only):
        table = "\n".join(["", *lines, "", ""])
        page = BETWEEN_MARKERS.sub(lambda _: table, PAGE.read_text(encoding="utf-8"))
        PAGE.write_text(page, encoding="utf-8")
    return 0


if __name__ == "__main__":
    sys.exit(main())
