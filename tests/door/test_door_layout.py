import ast
import subprocess
import sys


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way(root):
    wrong = []
    for path in [*root.glob("hplp/**/*.py"), *root.glob("solver/**/*.py")]:
        parts = path.relative_to(root).parts
        banned = ["scipy.stats", "matplotlib.pyplot"]
        if parts[0] == "solver":
            banned.append("hplp")
        elif parts[1] not in ("cli", "__main__.py"):
            banned.append("hplp.cli")
        wrong += [
            (path, name)
            for name in imports(path)
            if any(f"{name}.".startswith(f"{package}.") for package in banned)
        ]
    assert not wrong


def test_a_small_query_loads_nothing_heavy(root):
    code = "from hplp.cli import run; run(['query', 'programs/diagnosis.pl', '-j2']); import sys"
    done = subprocess.run(
        [sys.executable, "-c", f"{code}; print(*sys.modules)"],
        cwd=root, capture_output=True, text=True, check=True,
    )  # fmt: skip
    unwanted = {"matplotlib", "distributed", "psutil", "hplp.blog", "hplp_solver.sampling"}
    assert "fails(0)" in done.stdout and not unwanted & set(done.stdout.split())
