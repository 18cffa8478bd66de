"""Seeded generators of fault trees in Open-PSA and of Bayesian networks in BIF."""

import itertools
from random import Random

import numpy as np


def fault_tree(seed: int, events: int, reach: int) -> str:
    """Layers of gates, in which each subtree shares parts with those up to `reach` places away."""
    rng = Random(seed)
    layer = [f"e{i}" for i in range(events)]
    parts = [
        f'<define-basic-event name="{name}"><float value="{rng.uniform(0.001, 0.05):.4f}"/>'
        "</define-basic-event>"
        for name in layer
    ]
    while len(layer) > 1:
        below, layer = layer, []
        for start in range(0, len(below), 2):
            shared = rng.choice(below[max(start - reach, 0) : start + reach])
            args = sorted({*below[start : start + 2], shared})
            formula = "".join(f'<event name="{name}"/>' for name in args)
            if len(args) > 1:
                tag = rng.choice(["and", "or", "or", 'atleast min="2"'][: len(args) + 1])
                formula = f"<{tag}>{formula}</{tag.split()[0]}>"
            layer.append(f"g{len(parts)}")
            parts.append(f'<define-gate name="{layer[-1]}">{formula}</define-gate>')
    body = "\n".join(parts)
    return f'<opsa-mef><define-fault-tree name="t">\n{body}\n</define-fault-tree></opsa-mef>\n'


def network(seed: int, variables: int, states: int, reach: int) -> str:
    """Each variable has up to three parents among the `reach` before it."""
    rng, draws = Random(seed), np.random.default_rng(seed)
    names = [f"s{i}" for i in range(states)]
    lines = ["network generated {\n}"]
    kind = f"type discrete [ {states} ] {{ {', '.join(names)} }};"
    lines += (f"variable v{i} {{\n  {kind}\n}}" for i in range(variables))
    for i in range(variables):
        parents = rng.sample(range(max(i - reach, 0), i), min(i, rng.randint(1, 3)))
        given = " | " * bool(parents) + ", ".join(f"v{parent}" for parent in parents)
        lines.append(f"probability ( v{i}{given} ) {{")
        for row in itertools.product(names, repeat=len(parents)):
            counts = 1 + draws.multinomial(1000 - states, draws.dirichlet([1] * states))
            label = f"({', '.join(row)})" if parents else "table"
            lines.append(f"  {label} {', '.join(str(count / 1000) for count in counts)};")
        lines.append("}")
    return "\n".join(lines) + "\n"
