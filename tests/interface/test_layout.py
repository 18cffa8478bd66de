import ast
import re
import subprocess
import sys
from collections import Counter
from functools import cache

import numpy as np
from scipy.sparse.csgraph import connected_components

# A module or package may import from no layer after its own.
LAYERS = {
    "hplp_solver": [
        "budget errors numerics",
        "ir trampoline workers",
        "distributions regions",
        "credal discrete normal_form",
        "conditioning",
        "integration sampling",
        "planning",
        "envelopes",
        "refinement",
        "risk",
        "tasks",
    ],
    "hplp": [
        "__version__ languages",
        "output",
        "questions",
        "model",
        "__init__ cli",
        "__main__",
    ],
}
RANKS = {
    f"{package}.{name}": (level, rank)
    for level, (package, layers) in enumerate(LAYERS.items())
    for rank, layer in enumerate(layers)
    for name in layer.split()
}
BLOCKS = "body", "orelse", "handlers", "finalbody", "cases"  # Where statements can stand.
BANNED = ("scipy.stats.", "matplotlib.pyplot.")


@cache
def imports(path):
    """For each import: its module, its name, and whether only annotations need it."""
    found, stack = [], [(ast.parse(path.read_text(encoding="utf-8")), False)]
    while stack:
        node, typing = stack.pop()
        if isinstance(node, ast.Import | ast.ImportFrom):
            found += [(getattr(node, "module", None), alias.name, typing) for alias in node.names]
        typing |= isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING"
        stack += ((part, typing) for block in BLOCKS for part in getattr(node, block, ()))
    return found


def test_imports_run_one_way(root):
    wrong = []
    for folder in root / "hplp", root / "solver" / "hplp_solver":
        for path in folder.rglob("*.py"):
            own = f"{folder.name}.{path.relative_to(folder).parts[0].removesuffix('.py')}"
            for name in (f"{m}.{x}" if m else x for m, x, typing in imports(path) if not typing):
                other = ".".join(name.split(".")[:2])
                ours = name.partition(".")[0] in LAYERS and other != own
                if f"{name}.".startswith(BANNED) or (ours and RANKS[other] > RANKS[own]):
                    wrong.append((path, name))
    assert not wrong


def module_name(path):
    return ".".join(path.with_suffix("").parts).removesuffix(".__init__")


def test_no_import_circle_has_more_than_two_files(root):
    """Imports for annotations count here, since a reader has to follow those too."""
    paths = {
        module_name(path.relative_to(folder.parent)): path
        for folder in (root / "hplp", root / "solver" / "hplp_solver")
        for path in folder.rglob("*.py")
    }
    places = {name: index for index, name in enumerate(paths)}
    uses = np.zeros((len(paths), len(paths)))
    for name, path in paths.items():
        for module, taken, _ in imports(path):
            used = places.get(f"{module}.{taken}", places.get(module))
            if used is not None and taken != "__version__":
                uses[places[name], used] = 1
    _, circles = connected_components(uses, connection="strong")
    assert not [name for name in paths if np.sum(circles == circles[places[name]]) > 2]


OWN_ROUNDING = re.compile(
    r"\b(EPS|ROUNDOFF|ELEMENTARY_PAD|GAMMA_PAD|nextafter|np\.spacing)\b|import .*ROUNDING\b"
    r"|(finfo\(.*\)|float_info)\.(eps|resolution)|\b2(\.0)? ?\*\* ?-5[0-3]\b|\de-16\b"
    r"|\b1 [-+] [\d.]+e-(8|9|1\d)\b|\b1\.0{7}|\b0\.9{7}|\.padded\(\d"
)


def test_only_numerics_knows_the_unit_of_rounding(root):
    slips = "from a import EPS", "np.finfo(float).eps", "x * (1 + 1e-12)", "x * 2.0**-53"
    slips += "math.nextafter(x, 0)", "x.padded(1e-15)", "x * 1.000000001", "2.2e-16 * x"
    assert all(map(OWN_ROUNDING.search, slips))
    found = [
        (path.name, slip[0])
        for folder in (root / "hplp", root / "solver")
        for path in folder.rglob("*.py")
        if path.parent.name != "numerics"
        for slip in OWN_ROUNDING.finditer(path.read_text(encoding="utf-8"))
    ]
    assert not found, "use numerics/rounding.py or numerics/sums.py"


def test_the_solver_never_names_the_library(root):
    for path in (root / "solver").rglob("*.py"):
        assert not re.search(r"(from|import) hplp\b", path.read_text(encoding="utf-8")), path


def test_a_small_query_loads_nothing_heavy(root):
    code = "from hplp.cli import run; run(['query', 'programs/diagnosis.pl', '-j2']); import sys"
    done = subprocess.run(
        [sys.executable, "-c", f"{code}; print(*sys.modules)"],
        cwd=root, capture_output=True, text=True, check=True,
    )  # fmt: skip
    unwanted = {
        "matplotlib",
        "distributed",
        "psutil",
        "hplp.languages.blog",
        "hplp_solver.sampling",
    }
    assert "fails(0)" in done.stdout and not unwanted & set(done.stdout.split())


def test_no_two_classes_share_a_name(root):
    paths = (path for folder in ("hplp", "solver") for path in (root / folder).rglob("*.py"))
    texts = (path.read_text(encoding="utf-8") for path in paths)
    names = Counter(name for text in texts for name in re.findall(r"^class ([A-Z]\w*)", text, re.M))
    assert [name for name, count in names.items() if count > 1] == []
