"""Runs the examples in the README, the docs and the programs' comments."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

import hplp
from hplp.cli.commands import COMMANDS

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
LANGUAGES = {"prolog": "pl", "blog": "blog", "pclp": "pclp"}
INTERVAL = re.compile(r"\[([-\d.e]+), ([-\d.e]+)\]")


def blocks(*kinds):
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        for found in re.finditer(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
            if found[1] in kinds:
                line = text.count("\n", 0, found.start()) + 1
                yield pytest.param(found[1], found[2], id=f"{page.name}:{line}")


@pytest.fixture
def scratch(cli, tmp_path, monkeypatch):
    """Looks like the project's root, but takes the files that examples write."""
    (tmp_path / "programs").symlink_to(ROOT / "programs")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(("kind", "text"), list(blocks(*LANGUAGES)))
def test_programs_answer_their_own_queries(kind, text, scratch):
    model = hplp.parse(text, LANGUAGES[kind])
    try:
        rows = model.query_all(eps=0.1, timeout=0.5)
    except hplp.UnsupportedError:
        rows = model.sample_all(n=2000, seed=1)
    assert rows or "query" not in text


@pytest.mark.parametrize(("kind", "text"), list(blocks("python")))
def test_python_runs(kind, text, scratch):
    (scratch / "example.py").write_text(text, encoding="utf-8")
    runpy.run_path("example.py", run_name="__main__")


@pytest.mark.parametrize(("kind", "text"), list(blocks("console", "sh")))
def test_commands_run_and_agree_with_the_bounds_shown(kind, text, cli, scratch):
    for command, shown in re.findall(r"^(?:\$ )?hplp (.*)\n((?:(?!\$ |hplp ).*\n)*)", text, re.M):
        arguments = shlex.split(command, comments=True)
        if "--cluster" in arguments or not arguments[1].startswith("programs/"):
            continue
        done = cli(*arguments)
        assert done.status == 0, done.err
        if "explain" in arguments:  # Only the answer is fixed; the plan may improve.
            shown = shown.partition("\n")[0]
        printed = INTERVAL.findall(done.out)
        for place, (low, high) in enumerate(INTERVAL.findall(shown)):
            assert float(low) <= float(printed[place][1]) and float(printed[place][0]) <= float(
                high
            )


def test_the_tutorial_shows_its_program_and_leads_to_every_command():
    text = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    assert (ROOT / "programs/pumps.pl").read_text(encoding="utf-8").partition("\n\n")[2] in text
    assert set(re.findall(r"\| \[`hplp (\w+)`\]", text)) == COMMANDS.keys()


@pytest.mark.parametrize(
    "name", ["expect", "cuts", "importance", "quantile", "solve", "mpe", "map", "plot"]
)
def test_the_examples_in_the_help_run(name, cli, scratch):
    assert cli(name, *shlex.split(COMMANDS[name].example)).status == 0


def commented_commands():
    for path in sorted(ROOT.glob("programs/*.pl")):
        pattern = r"^% +hplp (.*?) {2,}([\d.]+)(?: for (\w+))?$"
        yield from re.findall(pattern, path.read_text(encoding="utf-8"), re.MULTILINE)


@pytest.mark.parametrize(("command", "figure", "label"), list(commented_commands()))
def test_the_figures_in_programs(command, figure, label, cli):
    row = next(row for row in cli(*shlex.split(command), "--json").rows if label in row["query"])
    rounding = 0.5 * 10.0 ** -len(figure.partition(".")[2]) if "." in figure else 0
    assert row["lower"] - rounding <= float(figure) <= row["upper"] + rounding
