"""Random conditions, and their truth in a given world by direct recursion."""

from fractions import Fraction

from hplp_solver.ir import operators
from hplp_solver.ir.nodes import (
    NULL,
    And,
    Apply,
    Cases,
    Const,
    Equal,
    Hole,
    Less,
    Loop,
    Not,
    Or,
    Select,
    Sum,
)


def value(node, world, holes=()):
    if node in world:
        return world[node]
    if type(node) is Const:
        return node.value
    if type(node) is Hole:
        return holes[node.index]
    if type(node) is Loop:
        equations = node.args[0].args
        solution = [False] * len(equations)
        for _ in equations:
            solution = [value(equation, world, solution) for equation in equations]
        return solution[node.index]
    args = [value(arg, world, holes) for arg in node.args]
    if type(node) in (And, Or, Not):
        return {And: all(args), Or: any(args), Not: not args[0]}[type(node)]
    if type(node) is Equal:
        return args[0] == args[1] and isinstance(args[0], bool) == isinstance(args[1], bool)
    if type(node) is Cases:
        return next((v for c, v in zip(args[:-1:2], args[1::2], strict=True) if c), args[-1])
    if type(node) is Select:
        return dict(zip((k.value for k in node.keys), args[1:], strict=False)).get(
            args[0], args[-1]
        )
    if NULL in args:
        return False if type(node) is Less else NULL
    if type(node) is Less:
        return args[0] < args[1] if node.strict else args[0] <= args[1]
    if type(node) is Sum:
        return node.offset + sum(w * a for w, a in zip(node.weights, args, strict=True))
    assert type(node) is Apply
    return {"min": min, "max": max, "abs": abs}[node.operator.name](*args)


def random_condition(graph, rng, numbers, flips, size=5):
    """Compares a number with a constant or another number, so ties lie on the integers."""

    def number():
        a, b = rng.choice(numbers), rng.choice(numbers)
        match rng.randrange(10):
            case 0:
                return graph.cases([(rng.choice(conditions), a)], rng.choice([b, graph.null]))
            case 1:
                return graph.apply(rng.choice([operators.MIN, operators.MAX]), a, b)
            case 2:
                return graph.linear([(1, a)], rng.choice([-1, 1]))
        return a

    conditions = list(flips)
    for _ in range(size):
        left, right = number(), rng.choice([number(), graph.const(rng.randrange(3))])
        kind = rng.randrange(5)
        atom = graph.equal(left, right) if kind == 0 else graph.less(left, right, kind % 2 == 0)
        conditions.append(atom)
    for _ in range(size):
        parts = [rng.choice([graph.negate(c), c]) for c in rng.sample(conditions[-size - 1 :], 3)]
        if rng.randrange(6) == 0:
            first = graph.disjoin([graph.conjoin([graph.hole(1), parts[0]]), parts[1]])
            conditions.append(graph.fixpoint([first, graph.conjoin([graph.hole(0), parts[2]])])[1])
        else:
            conditions.append(
                rng.choice([graph.conjoin, graph.conjoin, graph.disjoin])(
                    parts[: rng.randint(2, 3)]
                )
            )
    return conditions[-1]


def grid(low, high):
    """Two variables on this grid take every order among themselves and the integers."""
    return [Fraction(i, 3) for i in range(3 * low, 3 * high + 1)]
