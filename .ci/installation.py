"""Installs hplp from a wheel and from a git URL, and runs it outside the checkout."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TRUTH = 0.10004503854371177
OTHER_LANGUAGES = {
    "coin.blog": "random Boolean Heads ~ BooleanDistrib(0.25); query Heads;",
    "coin.pclp": "~coin ~ flip(0.25).\nheads <- ~coin = true.\nquery heads.\n",
}
TYPED = """
from importlib.resources import files
assert all((files(name) / "py.typed").is_file() for name in ("hplp", "hplp_solver"))
"""


def run(*command: str | Path, folder: Path) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def check(scripts: Path, folder: Path) -> None:
    def contains(truth: float, *arguments: str) -> bool:
        output = run(scripts / "hplp", "query", *arguments, "--json", folder=folder)
        [row] = json.loads(output)["results"]
        return row["lower"] <= truth <= row["upper"]

    assert contains(TRUTH, "diagnosis.pl", "fails(9)", "--given", "fails(0)")
    assert all(contains(0.25, name) for name in OTHER_LANGUAGES)
    run(scripts / "hplp", "sample", "diagnosis.pl", folder=folder)
    run(scripts / "hplp", "explain", "diagnosis.pl", "-o", "plan.svg", folder=folder)
    library = "import hplp; hplp.load('diagnosis.pl').query('fails(0)')"
    run(scripts / "python", "-c", library + TYPED, folder=folder)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        shutil.copy(ROOT / "programs" / "diagnosis.pl", folder)
        (folder / "solver.py").write_text("raise SystemExit('imported the solver.py of a user')")
        for name, text in OTHER_LANGUAGES.items():
            (folder / name).write_text(text)
        run(sys.executable, "-m", "venv", "env", folder=folder)
        scripts = folder / "env" / "bin"
        pip = (scripts / "python", "-m", "pip", "-q", "--disable-pip-version-check")
        run(*pip, "wheel", "--no-deps", ROOT, folder=folder)
        sources = [str(next(folder.glob("hplp-*.whl")))]
        if (ROOT / ".git").exists():
            sources.append(f"git+{ROOT.as_uri()}")
        for source in sources:
            run(*pip, "install", source, folder=folder)
            check(scripts, folder)
            run(*pip, "uninstall", "-y", "hplp", folder=folder)
            print("installs and runs:", source)


if __name__ == "__main__":
    main()
