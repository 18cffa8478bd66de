import json
from pathlib import Path
from typing import NamedTuple

import pytest

from hplp.cli import run

ROOT = Path(__file__).resolve().parents[2]


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return json.loads(self.out, parse_constant=pytest.fail)["results"]


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs a command line in this process, from the project's root."""
    monkeypatch.chdir(ROOT)

    def invoke(*arguments):
        try:
            status = run([str(argument) for argument in arguments])
        except SystemExit as usage:
            status = usage.code
        return Outcome(status, *capsys.readouterr())

    return invoke


@pytest.fixture
def write(tmp_path):
    def save(text, name="model.pl"):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save
