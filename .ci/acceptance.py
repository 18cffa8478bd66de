"""Runs the acceptance cases in ../shared for their answers."""

import json
import subprocess
import sys
from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared"
# Its recorded answer comes from ProbLog telling 'bob' from bob: see docs/problog.md.
LEFT_OUT = {"problog/smokers_csv"}

names = {
    f"{listing.parent.name}/{case['name']}"
    for listing in SHARED.glob("cases/*/cases.json")
    for case in json.loads(listing.read_text())
}
command = [sys.executable, SHARED / "check.py", "--no-timing", *sorted(names - LEFT_OUT)]
sys.exit(subprocess.run(command, check=False).returncode)
