"""Times reading, grounding and solving `.pl` programs at two sizes, to show how the cost grows."""

import sys
import time
from itertools import pairwise

from hplp.cli.tuning import tune
from hplp.languages import collector
from hplp.languages.prolog import read
from hplp_solver.budget import Budget
from hplp_solver.ir.problem import Tolerance
from hplp_solver.refinement import refine

TWO_STATES = """0.5::up(0).
    0.9::up(T) :- T > 0, S is T - 1, up(S).
    0.2::up(T) :- T > 0, S is T - 1, \\+ up(S)."""
THREE_STATES = """s(0) ~ val(ok).
    s(T) ~ {0.9: ok, 0.08: worn, 0.02: down} :- T > 0, S is T - 1, s(S) ~= ok.
    s(T) ~ {0.1: ok, 0.7: worn, 0.2: down} :- T > 0, S is T - 1, s(S) ~= worn.
    s(T) ~ {0.6: ok, 0.4: down} :- T > 0, S is T - 1, s(S) ~= down."""


def programs(n: int) -> dict[str, str]:
    edges = "".join(f"e(n{i}, n{(7 * i + 1) % n}).\n" for i in range(n))
    links = "".join(f"0.99::e({i}, {i + 1}).\n" for i in range(n))
    return {
        "join of facts": f"{edges} q :- e(X, Y), e(Y, Z), e(Z, X).",
        "counting loop": f"c(0). c(N) :- N > 0, M is N - 1, c(M). q :- c({n}).",
        "uncertain path": f"{links} p({n}). p(X) :- e(X, Y), p(Y). q :- p(0).",
        "two states": f"{TWO_STATES} q :- up({n}).",
        "three states": f"{THREE_STATES} q :- s({n}) ~= down.",
        "random walk": f"x(0) ~ val(0). x(T) ~ normal(x(S), 1) :- S is T - 1. q :- x({n}) > 0.",
        "list": f"s([], 0). s([X|L], S) :- s(L, R), S is R + X. q :- numlist(1, {n}, L), s(L, _).",
    }


def main() -> None:
    tune()
    size = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
    print(f"{'CPU seconds':16}{'size':>9}{'read':>8}{'ground':>8}{'solve':>8}")
    for n in (size, 10 * size):
        for name, text in programs(n).items():
            times = [time.process_time()]
            with collector.paused():
                program = read(text, name)
                times.append(time.process_time())
                problem = program.ground(["q"], [], "goal", Budget())
            times.append(time.process_time())
            list(refine(problem, Tolerance(1e-6), Budget()))
            times.append(time.process_time())
            print(f"{name:16}{n:9}" + "".join(f"{b - a:8.2f}" for a, b in pairwise(times)))


if __name__ == "__main__":
    main()
