"""Runs the acceptance cases in ../shared for their answers."""

import subprocess
import sys
from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared"
FINISHED_GOALS = [
    "files",
    "forms",
    "loops",
    "meaning",
    "networks",
    "open_psa",
    "posteriors",
    "questions",
    "tasks",
    "wide",
]

groups = sorted(listing.parent.name for listing in SHARED.glob("cases/*/cases.json"))
command = [sys.executable, SHARED / "check.py", "--no-timing", *groups, *FINISHED_GOALS]
sys.exit(subprocess.run(command, check=False).returncode)
