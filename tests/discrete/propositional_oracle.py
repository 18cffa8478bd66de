"""Random propositional models, and their meaning by enumeration of worlds."""

from hplp_solver.nodes import And, Const, Fixpoint, Hole, Loop, Not, Or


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
