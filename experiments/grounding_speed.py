"""Times reading and grounding `.pl` programs at two sizes, to show how the cost grows."""

import sys
import time

from hplp.languages.prolog import read
from hplp_solver.budget import Budget


def programs(n: int) -> dict[str, str]:
    edges = "".join(f"e(n{i}, n{(7 * i + 1) % n}).\n" for i in range(n))
    links = "".join(f"0.99::e({i}, {i + 1}).\n" for i in range(n))
    return {
        "join of facts": f"{edges} q :- e(X, Y), e(Y, Z), e(Z, X).",
        "counting loop": f"c(0). c(N) :- N > 0, M is N - 1, c(M). q :- c({n}).",
        "uncertain path": f"{links} p({n}). p(X) :- e(X, Y), p(Y). q :- p(0).",
        "random walk": f"x(0) ~ val(0). x(T) ~ normal(x(S), 1) :- S is T - 1. q :- x({n}) > 0.",
        "list": f"s([], 0). s([X|L], S) :- s(L, R), S is R + X. q :- numlist(1, {n}, L), s(L, _).",
    }


def main() -> None:
    size = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
    print(f"{'CPU seconds':16}{'size':>9}{'read':>8}{'ground':>8}")
    for n in (size, 10 * size):
        for name, text in programs(n).items():
            start = time.process_time()
            program = read(text, name)
            middle = time.process_time()
            program.ground(["q"], [], "goal", Budget())
            print(f"{name:16}{n:9}{middle - start:8.2f}{time.process_time() - middle:8.2f}")


if __name__ == "__main__":
    main()
