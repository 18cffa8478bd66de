"""A goal on names holds just as often as the same goal on their values, or is refused."""

import random
from itertools import product

import pytest

import hplp
from hplp.languages.prolog.builtins import BUILTINS, library
from hplp.languages.prolog.engine import machine

VARIABLES = {"n": ["1", "2", "3"], "m": ["1", "2"], "w": ["a", "bc"], "v": ["[1]", "[a, 2]"]}
PRELUDE = "".join(f"{name} ~ uniform([{', '.join(v)}]). " for name, v in VARIABLES.items())
PRELUDE += "p(1). p(a). p(f(2)). r(1, a). r(2, 1). r(a, bc). r(3, 2). "
ARGUMENTS = [
    "{n}",
    "{n}",
    "{m}",
    "{w}",
    "{v}",
    "1",
    "2",
    "a",
    "X",
    "Y",
    "_",
    "p",
    "r",
    "[{n},{m}]",
    "[{n},2]",
    "[1,{m}]",
    "[{w},a]",
    "[{n}]",
    "[1,2]",
    "[X,Y]",
    "[X]",
    "[1|_]",
    "[X,X]",
    "[{n}-a,{m}-bc]",
    "[_-a|_]",
    "f({n})",
    "f(2)",
    "p({n})",
    "r({m},X)",
    "[[{n}],[2]]",
    "@>=",
    "@<",
]
# These take a name apart, or use it to tell choices apart.
AS_SPELT = {
    "functor",
    "=..",
    "arg",
    "clause",
    "select_uniform",
    "select_weighted",
    "sample_uniform1",
}
AS_SPELT |= {"subquery", "chance"}
SIGNATURES = [*BUILTINS, *library.load(), ("p", 1), ("r", 2), ("between", 3), ("findall", 3)]
SIGNATURES += [(name, 2) for name in ("=", "\\=", "==", "\\==", "is")]
GOALS = sorted(s for s in SIGNATURES if 0 < s[1] < 5 and s[0][0] != "$" and s[0] not in AS_SPELT)


def probability(model, goal):
    try:
        answer = model.query(f"\\+ \\+ {goal}", eps=1e-9, timeout=2)
    except hplp.HplpError:
        return None
    return answer.estimate if answer.status == "converged" else None


@pytest.mark.parametrize("seed", [12, 33])
def test_names_stand_for_their_values(seed, monkeypatch):
    monkeypatch.setattr(machine, "MAX_DEPTH", 60)  # Many random goals have no end.
    rng, model, compared, wrong = random.Random(seed), hplp.parse(PRELUDE), 0, []
    for name, arity in GOALS:
        args = rng.choices(ARGUMENTS, k=arity)
        goal = "'" + name.replace("\\", "\\\\") + f"'({', '.join(args)})"
        used = [variable for variable in VARIABLES if "{" + variable + "}" in goal]
        named = goal.format(**{variable: variable for variable in used})
        if not used or (found := probability(model, named)) is None:
            continue
        worlds = (dict(zip(used, c, strict=True)) for c in product(*map(VARIABLES.get, used)))
        truths = [probability(model, goal.format(**world)) for world in worlds]
        if None not in truths:
            compared += 1
            if found != pytest.approx(sum(truths) / len(truths), abs=1e-8):
                wrong.append((named, found, sum(truths) / len(truths)))
    assert not wrong
    assert compared > 20
