"""Rauzy's minimal solutions: from a BDD to the ZBDD of its minimal cut sets, with OxiDD.

This runs as a script, since nothing can interrupt a call into OxiDD. It imports only the standard
library, so that it starts quickly. In every diagram, nodes 0 and 1 are false and true.
"""

from __future__ import annotations

import marshal
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any

Nodes = list[tuple[int, int, int]]  # From node 2 on: level, high and low, children first.

OUT_OF_MEMORY = 3  # An exit status.
STACK_BYTES_PER_LEVEL = 1000
CACHE_PER_NODE, SMALLEST_CACHE = 8, 1 << 14


def _collecting(store: Any, operation: Callable[..., Any]) -> Callable[..., Any]:
    def attempt(*operands: Any) -> Any:
        try:
            return operation(*operands)
        except MemoryError:
            store.gc()
            return operation(*operands)

    return attempt


def _listed(root: Any, false: Any, true: Any) -> tuple[Nodes, int]:
    numbers = {false: 0, true: 1}
    nodes: Nodes = []

    def number(f: Any) -> int:
        if (known := numbers.get(f)) is None:
            high, low = f.cofactors()
            nodes.append((f.node_level(), number(high), number(low)))
            known = numbers[f] = len(numbers)
        return known

    return nodes, number(root)


def _monotone_closure(store: Any, nodes: Nodes, root: int) -> tuple[Nodes, int]:
    """True of every set that contains a solution. It has the same minimal solutions."""
    closed = [store.false(), store.true()]
    join = _collecting(store, lambda level, high, low: store.var(level).ite(high | low, low))
    for level, high, low in nodes:
        closed.append(join(level, closed[high], closed[low]))
    return _listed(closed[root], *closed[:2])


def _minimal(store: Any, nodes: Nodes, root: int) -> tuple[Nodes, int]:
    """A monotone function needs its top variable in the high side's sets that the low lacks."""
    sets = [store.empty(), store.base()]
    join = _collecting(
        store, lambda level, high, low: store.singleton(level).make_node(high - low, low)
    )
    for level, high, low in nodes:
        sets.append(join(level, sets[high], sets[low]))
    return _listed(sets[root], *sets[:2])


def _solve(jobs: list[tuple[Nodes, int, bool]], levels: int, capacity: int) -> None:
    from oxidd.bcdd import BCDDManager
    from oxidd.zbdd import ZBDDManager

    cache = max(CACHE_PER_NODE * max(len(nodes) for nodes, _, _ in jobs), SMALLEST_CACHE)
    sets, functions = (
        kind(capacity, min(cache, capacity), 1) for kind in (ZBDDManager, BCDDManager)
    )
    results = []
    try:
        sets.add_vars(levels)
        functions.add_vars(levels)
        for nodes, root, monotone in jobs:
            closed = (nodes, root) if monotone else _monotone_closure(functions, nodes, root)
            results.append(_minimal(sets, *closed))
    except MemoryError:
        os._exit(OUT_OF_MEMORY)
    sys.stdout.buffer.write(marshal.dumps(results))
    sys.stdout.flush()
    os._exit(0)


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C means.
    sys.path[:], jobs, levels, capacity = marshal.loads(sys.stdin.buffer.read())
    stack_bytes = (8 + (levels * STACK_BYTES_PER_LEVEL >> 20)) << 20
    os.environ["OXIDD_STACK_SIZE"] = str(stack_bytes)
    threading.stack_size(stack_bytes)
    sys.setrecursionlimit(levels + sys.getrecursionlimit())
    thread = threading.Thread(target=_solve, args=(jobs, levels, capacity))
    thread.start()
    thread.join()
    sys.exit(1)  # The thread has printed what went wrong.


if __name__ == "__main__":
    _serve()
