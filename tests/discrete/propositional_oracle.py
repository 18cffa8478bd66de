"""Random propositional models, and their meaning by enumeration of worlds."""

import itertools
import math
import random
from fractions import Fraction

from hplp_solver.distributions import FAMILIES
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import And, Const, Fixpoint, Hole, Loop, Node, Not, Or

TINY = Fraction(1, 10**200)


def random_formulas(rng, graph, atoms, count):
    """The atoms, followed by formulas over them with sharing, negation and cycles."""
    pool = list(atoms)

    def operand():
        node = rng.choice(pool[-6:] if rng.random() < 0.4 else pool)
        return graph.negate(node) if rng.random() < 0.25 else node

    def equation(size, degree):
        def term():
            holes = [graph.hole(rng.randrange(size)) for _ in range(rng.randint(0, degree))]
            return graph.conjoin([operand(), *holes])

        return graph.disjoin([term() for _ in range(rng.randint(1, 3))])

    for _ in range(count):
        if rng.random() < 0.12:
            size, degree = rng.randint(1, 5), rng.randint(1, 2)
            pool += graph.fixpoint([equation(size, degree) for _ in range(size)])
        else:
            connect = rng.choice([graph.conjoin, graph.disjoin])
            pool.append(connect([operand() for _ in range(rng.randint(2, 3))]))
    return pool


def holds(node, world, holes=None):
    """`world` gives each atom's truth, and remembers what has been worked out."""
    if node in world:
        return world[node]
    kind = type(node)
    if kind is Hole:
        return holes[node.index]
    if kind is Const:
        value = node.value
    elif kind is Not:
        value = not holds(node.args[0], world)
    elif kind is Loop:
        value = holds(node.args[0], world)[node.index]
    elif kind is Fixpoint:
        value, last = [False] * len(node.args), None
        while value != last:
            value, last = [holds(arg, world, value) for arg in node.args], value
    else:
        value = {And: all, Or: any}[kind](holds(arg, world, holes) for arg in node.args)
    if holes is None:
        world[node] = value
    return value


def random_model(seed):
    """A graph, queries, evidence, and the variables with the exact chance of each value."""
    rng = random.Random(seed)
    graph = Graph()
    laws, atoms = {}, []
    for name in range(rng.randint(2, 7)):
        if rng.random() < 0.7:
            p = rng.choice([Fraction(rng.randint(1, 99), 100)] * 8 + [TINY, 1 - TINY])
            atoms.append(flip(graph, name, p))
            laws[atoms[-1]] = [({atoms[-1]: True}, p), ({atoms[-1]: False}, 1 - p)]
        else:
            shares = [rng.randint(0, 5) for _ in range(rng.randint(0, 3))] + [1]
            chances = [Fraction(share, sum(shares)) for share in shares]
            values = choice(graph, name, chances)
            atoms += values
            laws[name] = [
                ({atom: atom is value for atom in values}, chance)
                for value, chance in zip(values, chances, strict=True)
            ]
    if seed % 3:
        pool = random_formulas(rng, graph, atoms, rng.randint(3, 18))
    else:
        pool = random_rules(rng, graph, atoms)
    queries = [pool[-1], *rng.choices(pool, k=rng.choice([0, 0, 3]))]
    evidence = [
        graph.negate(node) if rng.random() < 0.5 else node
        for node in rng.choices(pool, k=rng.choice([0, 1, 1, 2]))
    ]
    return graph, queries, graph.conjoin(evidence), laws


def random_rules(rng, graph, atoms):
    """Heads defined by rules that each have an atom of their own, as in a Bayesian network."""
    noises = rng.sample(atoms, len(atoms))
    heads = [noises.pop()]
    while noises:
        rules = []
        for _ in range(min(len(noises), rng.randint(1, 3))):
            body = [rng.choice([head, graph.negate(head)]) for head in rng.choices(heads, k=2)]
            rules.append(graph.conjoin([*body[: rng.randint(0, 2)], noises.pop()]))
        heads.append(graph.disjoin(rules))
    return heads


def flip(graph, name, chance):
    chance = chance if isinstance(chance, Node) else graph.const(Fraction(chance))
    return graph.variable(name, FAMILIES["flip"], [chance])


def choice(graph, name, chances):
    variable = graph.variable(name, FAMILIES["categorical"], map(graph.const, chances))
    return [graph.equal(variable, graph.const(value)) for value in range(len(chances))]


def enumerate_worlds(queries, evidence, laws):
    """The exact conditional probabilities, or None if the evidence is impossible."""
    whole, parts = 0, [0] * len(queries)
    for outcome in itertools.product(*laws.values()):
        world = {atom: truth for atoms, _ in outcome for atom, truth in atoms.items()}
        if holds(evidence, world):
            weight = math.prod(chance for _, chance in outcome)
            whole += weight
            parts = [p + weight * holds(q, world) for p, q in zip(parts, queries, strict=True)]
    return [part / whole for part in parts] if whole else None
