"""Seeded generators of ProbLog programs, each with one size parameter."""

import itertools
from collections.abc import Callable, Iterator
from random import Random

Lines = Iterator[str]
PATH = "path(X,Y) :- {0}(X,Y).\npath(X,Y) :- {0}(X,Z), path(Z,Y)."


def chance(rng: Random, low: float = 0.3, high: float = 0.9) -> str:
    return f"{rng.uniform(low, high):.3f}"


def disjunction(rng: Random, heads: list[str]) -> str:
    cuts = [0, *sorted(rng.sample(range(1, 1000), len(heads) - 1)), 1000]
    shares = [(high - low) / 1000 for low, high in itertools.pairwise(cuts)]
    return "; ".join(f"{share}::{head}" for share, head in zip(shares, heads, strict=True))


def connected_pairs(rng: Random, nodes: int, count: int) -> list[tuple[int, int]]:
    pairs = {(rng.randrange(node), node) for node in range(1, nodes)}
    while len(pairs) < count:
        first, second = sorted(rng.sample(range(nodes), 2))
        pairs.add((first, second))
    return sorted(pairs)


def grid(rng: Random, side: int) -> Lines:
    """A directed path from corner to corner."""
    for row, column in itertools.product(range(side), repeat=2):
        for r, c in (row, column + 1), (row + 1, column):
            if max(r, c) < side:
                yield f"{chance(rng, 0.4)}::edge(n{row}_{column},n{r}_{c})."
    yield PATH.format("edge")
    yield f"query(path(n0_0,n{side - 1}_{side - 1}))."


def graph(rng: Random, nodes: int, degree: int = 4) -> Lines:
    """Two-terminal reliability of an undirected network."""
    for first, second in connected_pairs(rng, nodes, nodes * degree // 2):
        yield f"{chance(rng)}::edge(n{first},n{second})."
    yield "link(X,Y) :- edge(X,Y).\nlink(X,Y) :- edge(Y,X)."
    yield PATH.format("link")
    yield f"query(path(n0,n{nodes - 1}))."


def smokers(rng: Random, people: int) -> Lines:
    """Influence that spreads through cycles of friends, with evidence."""
    yield from (f"person(p{i})." for i in range(people))
    for first, second in connected_pairs(rng, people, people * 8 // 5):
        yield f"friend(p{first},p{second}). friend(p{second},p{first})."
    yield "0.3::stress(X) :- person(X).\n0.2::influences(X,Y) :- person(X), person(Y)."
    yield "smokes(X) :- stress(X).\nsmokes(X) :- friend(X,Y), influences(Y,X), smokes(Y)."
    yield "0.4::asthma(X) :- smokes(X)."
    chosen = rng.sample(range(people), 6)
    yield from (f"evidence(smokes(p{i}),{rng.choice(['true', 'false'])})." for i in chosen[:3])
    yield from (f"query(asthma(p{i}))." for i in chosen[3:])


def network(rng: Random, layers: int, width: int = 5, parents: int = 2) -> Lines:
    """A layered Bayesian network with a rule for each row of each table."""
    yield from (f"{chance(rng, 0.1)}::x0_{i}." for i in range(width))
    for layer, i in itertools.product(range(1, layers), range(width)):
        above = [f"x{layer - 1}_{j}" for j in rng.sample(range(width), parents)]
        for body in itertools.product(*((name, rf"\+{name}") for name in above)):
            yield f"{chance(rng, 0.1)}::x{layer}_{i} :- {', '.join(body)}."
    for i in range(width):
        yield f"evidence(x{layers - 1}_{i},{rng.choice(['true', 'false'])})."
    yield from (f"query(x{layer}_0)." for layer in (0, layers // 2, layers - 2))


def hmm(rng: Random, steps: int, states: int = 3) -> Lines:
    """Smoothing and filtering in a hidden Markov model."""
    yield disjunction(rng, [f"state(0,s{i})" for i in range(states)]) + "."
    for old in range(states):
        move = disjunction(rng, [f"state(T,s{i})" for i in range(states)])
        yield f"{move} :- T > 0, S is T - 1, state(S,s{old})."
        yield disjunction(rng, [f"seen(T,o{i})" for i in range(3)]) + f" :- state(T,s{old})."
    yield from (f"evidence(seen({t},o{rng.randrange(3)}),true)." for t in range(steps))
    yield from (f"query(state({t},s0))." for t in (steps // 2, steps - 1))


def fault_tree(rng: Random, events: int, reach: int = 30) -> Lines:
    """Layers of gates, in which neighbouring subtrees share events and gates."""
    layer = [f"e{i}" for i in range(events)]
    yield from (f"{chance(rng, 0.02, 0.3)}::{event}." for event in layer)
    names = (f"g{i}" for i in itertools.count())
    while len(layer) > 1:
        below, layer = layer, []
        for start in range(0, len(below), 2):
            inputs = {
                *below[start : start + 2],
                rng.choice(below[max(start - reach, 0) : start + reach]),
            }
            layer.append(next(names))
            yield f"{layer[-1]} :- {rng.choice([', ', '; ']).join(sorted(inputs))}."
    yield f"query({layer[0]})."


GENERATORS: dict[str, Callable[..., Lines]] = {
    make.__name__: make for make in (grid, graph, smokers, network, hmm, fault_tree)
}


def program(kind: str, seed: int, *sizes: int) -> str:
    return "\n".join(GENERATORS[kind](Random(seed), *sizes)) + "\n"
