"""Vector laws as chains of scalar ones, each entry given those before it.

A normal vector is a chain of normals, a Dirichlet breaks a stick at beta shares, and a multinomial
is a chain of binomials. Bounds and samplers then treat the entries like any other variables.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from fractions import Fraction
from itertools import accumulate, combinations
from typing import Any, NamedTuple

from hplp_solver.distributions import BETA, BINOMIAL, FLIP, GAUSSIAN, UNIFORM
from hplp_solver.distributions.family import Family
from hplp_solver.distributions.terms import Terms, factored_total
from hplp_solver.distributions.vector import SLACK
from hplp_solver.errors import ModelError
from hplp_solver.ir import matrices
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import Apply, Equal, Node, Var
from hplp_solver.ir.ranges import enclose

# Past these sizes a vector stays one variable, which only samplers can draw.
MOST_ENTRIES = 256
MOST_FACTORING_WORK = 10**7  # In multiplications, each counted by its bits.
SYMBOLIC_WORK = 10**4  # What one multiplication of nodes counts for.

LEAST_CONCENTRATION = 0.5  # With it, one share in 1e8 is within rounding of 1.
NUMBERS = ("variance", "number of trials")  # The parameters that are not matrices.

STICKS = "sticks"  # In a graph's memo: by the last entry of each Dirichlet, all entries and shares.

Draw = Callable[..., Node]  # (position, family, *parameters) -> the variable there.
Rows = list[list[Node]]


class EntryName(NamedTuple):
    """The name of the scalar variable behind one entry of a vector."""

    vector: Hashable
    position: int

    def __str__(self) -> str:
        return f"entry {self.position + 1} of {self.vector}"


def entries(graph: Graph, vector: Node, args: Sequence[Node] = ()) -> list[Node] | None:
    """The entries of a vector variable; None unless it has a chain and its parameters are known.

    `args` may spell its parameters out in another way.
    """
    if type(vector) is not Var or vector.family.name not in CHAINS:
        return None
    parameters: list[Any] = []
    for name, arg in zip(vector.family.parameters, args or vector.args, strict=True):
        rows = matrices.spelled_out(graph, arg, MOST_ENTRIES**2)
        if name not in NUMBERS and not (rows and max(len(rows), len(rows[0])) <= MOST_ENTRIES):
            return None
        parameters.append(arg if name in NUMBERS else rows)

    def draw(position: int, family: Family, *args: Node) -> Node:
        name = EntryName(vector.name, position)
        return graph.variable(name, family, args, vector, vector.span, vector.guard)

    return CHAINS[vector.family.name](graph, draw, *parameters)


def suits_floats(graph: Graph, vector: Node) -> bool:
    """Whether sampling its chain is accurate. A sparse Dirichlet's shares would round to 1."""
    if type(vector) is not Var or vector.family.name != "dirichlet":
        return True
    rows = matrices.spelled_out(graph, vector.args[0], MOST_ENTRIES)
    return bool(rows and enclose(rows[-1][-1]).lo >= LEAST_CONCENTRATION)


def _flat(rows: Rows, name: str) -> list[Node]:
    if min(len(rows), len(rows[0])) != 1:
        raise ModelError(f"the {name} must be a vector, but is {len(rows)}x{len(rows[0])}")
    return [entry for row in rows for entry in row]


def _normal(graph: Graph, draw: Draw, centre: Rows, covariance: Rows) -> list[Node] | None:
    mean = _flat(centre, "mean")
    if (shape := (len(covariance), len(covariance[0]))) != (size := len(mean), size):
        raise ModelError(f"the covariance must be {size}x{size}, but is {shape[0]}x{shape[1]}")
    key = _factors, *(entry for row in covariance for entry in row)
    if key not in graph.memo:
        graph.memo[key] = _factors(graph, covariance)
    if graph.memo[key] is None:
        return None
    values: list[Node] = []
    surprises: list[Node] = []
    for i, (*slopes, variance) in enumerate(graph.memo[key]):
        centre_given = graph.add(mean[i], *map(graph.multiply, slopes, surprises))
        values.append(draw(i, GAUSSIAN, centre_given, variance))
        surprises.append(graph.subtract(values[-1], centre_given))
    return values


def _factors(graph: Graph, covariance: Rows) -> Rows | None:
    """The L D L' decomposition: row i has L's entries left of the diagonal, then D's on it."""
    ops, size = Terms(graph), len(covariance)
    numbers: list[list[Any]] = [list(map(number_of, row)) for row in covariance]
    exact = all(None not in row for row in numbers)
    for i, j in combinations(range(size), 2):
        if covariance[i][j] is not covariance[j][i]:
            if (a := numbers[i][j]) is None or (b := numbers[j][i]) is None:
                return None
            if abs(a - b) > SLACK * max(abs(a), abs(b)):
                raise ModelError("the covariance must be symmetric")
    matrix = numbers if exact else [list(map(ops.wrap, row)) for row in covariance]
    rows: list[list[Any]] = []
    work = 0
    for i in range(size):
        row: list[Any] = []
        scaled: list[Any] = []  # L[i][k] * D[k]
        for j in range(i + 1):
            pairs = zip(scaled, rows[j] if j < i else row, strict=False)
            products = [a * b for a, b in pairs if a and b]
            rest: Any = matrix[i][j] - sum(products)
            work += len(products) * (rest.denominator.bit_length() if exact else SYMBOLIC_WORK)
            scaled.append(rest)
            row.append(rest if j == i else rest * (Fraction(1) / rows[j][j]))
        if enclose(ops.node(row[i])).hi <= 0:
            raise ModelError("the covariance must be positive definite")
        if work > MOST_FACTORING_WORK:
            return None
        rows.append(row)
    return [list(map(ops.node, row)) for row in rows]


def _isotropic(graph: Graph, draw: Draw, centre: Rows, variance: Node) -> list[Node]:
    _require_positive([variance], "the variance must be positive")
    return [draw(i, GAUSSIAN, x, variance) for i, x in enumerate(_flat(centre, "mean"))]


def _uniform(graph: Graph, draw: Draw, ranges: Rows) -> list[Node]:
    widths = [graph.subtract(hi, lo) for lo, hi in ranges]
    _require_positive(widths, "a lower end must be below its upper end")
    return [draw(i, UNIFORM, *ends) for i, ends in enumerate(ranges)]


def _require_positive(nodes: Sequence[Node], text: str) -> None:
    if any(enclose(node).hi <= 0 for node in nodes):
        raise ModelError(text)


def _dirichlet(graph: Graph, draw: Draw, concentrations: Rows) -> list[Node]:
    alphas = _flat(concentrations, "concentrations")
    _require_positive(alphas, "the concentrations must be positive")
    shares = [draw(i, BETA, x, graph.add(*alphas[i + 1 :])) for i, x in enumerate(alphas[:-1])]
    values: list[Node] = []
    stick: Node = graph.const(1)
    for share in shares:
        values.append(graph.multiply(stick, share))
        stick = graph.multiply(stick, graph.linear([(-1, share)], 1))
    graph.memo.setdefault(STICKS, {})[stick] = [*values, stick], shares
    return [*values, stick]


def observed_shares(graph: Graph, conditions: Sequence[Node]) -> Node:
    """Their conjunction, where fixing every entry of a Dirichlet fixes each share on its own.

    The share's factor in its equation is the Jacobian, and the last entry needs no equation.
    """
    tests = {
        node.args[0]: node
        for node in conditions
        if type(node) is Equal and number_of(node.args[1]) is not None
    }
    new: dict[Node, Node] = {}
    for values, shares in filter(None, map(graph.memo.get(STICKS, {}).get, tests)):
        if tests.keys() >= set(values):
            seen: list[Any] = [number_of(tests[value].args[1]) or 0 for value in values]
            if min(seen) < 0 or abs(sum(seen) - 1) > SLACK:
                return graph.false
            new[tests[values[-1]]] = graph.true
            for i, share in enumerate(shares):
                test = tests[values[i]]
                new[test] = graph.equal(graph.scale(sum(seen[i:]), share), test.args[1])
    return graph.conjoin(new.get(node, node) for node in conditions)


def _multinomial(graph: Graph, draw: Draw, trials: Node, rows: Rows) -> list[Node] | None:
    weights, zero = _flat(rows, "weights"), graph.const(0)
    if any(enclose(weight).hi < 0 for weight in weights):
        raise ModelError("a weight must not be negative")
    rests = _rests(graph, weights)
    _require_positive(rests[:1], "some weight must be positive")
    if len(weights) == 1:
        return None
    counts: list[Node] = []
    left = trials
    for i, (weight, rest) in enumerate(zip(weights[:-1], rests, strict=False)):
        # No count passes the trials, but only the maximum makes that evident from ranges.
        n = graph.apply(op.MAX, left, zero) if i else left
        counts.append(draw(i, BINOMIAL, n, _share(graph, weight, rest, first=i == 0)))
        left = graph.subtract(left, counts[-1])
    return [*counts, left]


def _rests(graph: Graph, weights: Sequence[Node]) -> list[Node]:
    """The total weight from each position on."""
    return [*accumulate(reversed(weights), lambda a, b: factored_total(graph, [b, a]))][::-1]


def _own_share(weight: Node, rest: Node) -> Node | None:
    if type(weight) is Apply and weight.operator is op.MUL and weight.args[0] is rest:
        return weight.args[1]
    return weight if number_of(rest) == 1 else None


def as_flips(graph: Graph, choice: Var) -> Node | None:
    """A choice by a Dirichlet's entries, as the first of independent flips to come up heads."""
    if choice.family.kind != "index" or len(choice.args) < 3 or type(choice.args[-1]) is not Apply:
        return None
    rests, branches = _rests(graph, choice.args), []
    for i, share in enumerate(map(_own_share, choice.args[:-1], rests)):
        if share is None or number_of(rests[0]) != 1:
            return None
        flip = graph.variable(choice.name, FLIP, [share], (choice, i), choice.span, choice.guard)
        branches.append((flip, graph.const(i)))
    return graph.cases(
        [(graph.negate(graph.defined(choice)), graph.null), *branches], graph.const(len(branches))
    )


def _share(graph: Graph, weight: Node, rest: Node, first: bool) -> Node:
    """weight / rest, which is a Dirichlet's own share where the weights are its entries."""
    if own := _own_share(weight, rest):
        return own
    # Once no weight is left, no trial is. If there was none at all, the share is out of range.
    spent = graph.less(rest, graph.const(0), strict=False)
    return graph.cases([(spent, graph.const(-1 if first else 0))], graph.divide(weight, rest))


CHAINS: dict[str, Callable[..., list[Node] | None]] = {
    "multivariate_normal": _normal,
    "isotropic_normal": _isotropic,
    "uniform_vector": _uniform,
    "dirichlet": _dirichlet,
    "multinomial": _multinomial,
}
