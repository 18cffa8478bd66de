"""Distributions with a matrix for a value or a parameter. Only samplers can use them.

A matrix is an array (particles or 1, rows, columns). Vectors may be given as rows or as columns,
and are drawn as columns.
"""

# Each family names the parameters that the base class takes as a list.
# mypy: disable-error-code="override"

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hplp_solver.distributions.family import Arithmetic, BuiltIn, Family, Kind, Requirement
from hplp_solver.errors import ModelError
from hplp_solver.ir import matrices
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import Apply, Const, Equal, Node, Var
from hplp_solver.numerics.rounding import roundoff

IMPOSSIBLE = np.array([-np.inf])
SLACK = 1e-9  # Rounding may keep shares this far from summing to 1, and a matrix from symmetry.
LEAST_PLAIN_SHAPE = 0.1  # A gamma variable of a smaller one underflows, but its logarithm does not.


def pack(graph: Graph, rows: Sequence[Sequence[Node]]) -> Node:
    """The matrix with these rows of numbers."""
    if not rows or not rows[0] or len({len(row) for row in rows}) > 1:
        raise ModelError("a vector or matrix needs rows of one length, and at least one entry")
    return graph.apply(matrices.ASSEMBLE, graph.const(len(rows)), *(x for r in rows for x in r))


def entry(graph: Graph, vector: Node, index: int) -> Node:
    """An element of a column, counting from 0."""
    return graph.apply(matrices.ENTRY, vector, graph.const(index), graph.const(0))


def joined(graph: Graph, conditions: Sequence[Node]) -> list[Node]:
    """The same conjunction, with equalities on every entry of a variable turned into one."""
    found: dict[Node, dict[Any, Node]] = {}
    for node in conditions:
        if type(node) is Equal and type(left := node.args[0]) is Apply:
            indexing = left.operator is matrices.ENTRY and number_of(left.args[2]) == 0
            if indexing and number_of(node.args[1]) is not None:
                found.setdefault(left.args[0], {})[number_of(left.args[1])] = node
    whole: dict[Node, Node] = {}
    for vector, tests in found.items():
        if tests.keys() == set(range(_declared_length(vector))):
            values = pack(graph, [[tests[i].args[1]] for i in range(len(tests))])
            whole |= dict.fromkeys(tests.values(), graph.equal(vector, values))
    return list(dict.fromkeys(whole.get(node, node) for node in conditions))


def _declared_length(node: Node) -> int:
    """The length of a vector variable, or 0 if its parameters do not spell that out."""
    while type(node) is Var and isinstance(
        node.family, MultivariateNormal | Dirichlet | Multinomial
    ):
        node = node.args[isinstance(node.family, Multinomial)]
    if type(node) is Const and isinstance(node.value, matrices.Matrix):
        return math.prod(node.value.shape)
    return len(node.args) - 1 if type(node) is Apply and node.operator is matrices.ASSEMBLE else 0


def _matrix(m: Any) -> np.ndarray:
    return m if np.ndim(m) == 3 else np.reshape(m, (-1, 1, 1))


def _vector(m: Any, name: str = "value") -> np.ndarray:
    """As (particles, entries)."""
    m = _matrix(m)
    if min(m.shape[1:]) != 1:
        raise ModelError(f"the {name} must be a vector, but is {m.shape[1]}x{m.shape[2]}")
    return m.reshape(len(m), -1)


def _each(number: Any) -> np.ndarray:
    return np.reshape(number, (-1, 1))


def _sums(x: np.ndarray) -> np.ndarray:
    return x @ np.ones(x.shape[-1])  # Far faster than sum() along a short axis.


def _definite(m: Any, name: str, size: int | None = None) -> list[Requirement]:
    m = _matrix(m)
    size = size or m.shape[1]
    if m.shape[1:] != (size, size):
        raise ModelError(f"the {name} must be {size}x{size}, but is {m.shape[1]}x{m.shape[2]}")
    skew = np.abs(m - m.mT).max(axis=(1, 2)) - SLACK * np.abs(m).max(axis=(1, 2))
    try:
        least = np.linalg.cholesky(m)[:, -1, -1]
    except np.linalg.LinAlgError:
        values = np.linalg.eigvalsh(m)
        least = values[:, 0] - roundoff(values[:, -1], 4 * size)
    return [
        Requirement(-skew, False, f"the {name} must be symmetric"),
        Requirement(least, True, f"the {name} must be positive definite"),
    ]


def _weights(weights: Any) -> list[Requirement]:
    w = _vector(weights, "weights")
    return [
        Requirement(w.min(axis=1), False, "a weight must not be negative"),
        Requirement(_sums(w), True, "some weight must be positive"),
    ]


def _shares(weights: Any) -> np.ndarray:
    w = _vector(weights)
    return w / _each(_sums(w))


def _times(m: np.ndarray, x: np.ndarray) -> np.ndarray:
    return x @ m[0].T if len(m) == 1 else (m @ x[:, :, None])[:, :, 0]


def _log_determinant(m: np.ndarray) -> np.ndarray:
    return np.linalg.slogdet(m)[1]


class Multivariate(BuiltIn):
    kind: Kind = "vector"
    continuous = True

    def dimension(self, x: np.ndarray) -> int:
        """How many numbers in x vary freely."""
        return math.prod(x.shape[1:])

    def log_density(self, ops: Arithmetic, x: Any, *parameters: Any) -> Any:
        if min(x.shape[1:]) != 1 or max(x.shape[1:]) != self._length(*parameters):
            return IMPOSSIBLE
        return self._log_density(ops, _vector(x), *parameters)

    def _length(self, *parameters: Any) -> int:
        return _vector(parameters[0]).shape[1]

    def _log_density(self, ops: Arithmetic, x: np.ndarray, *parameters: Any) -> Any:
        raise NotImplementedError


class MultivariateNormal(Multivariate):
    name = "multivariate_normal"
    parameters = ("mean", "covariance")

    def requirements(self, ops: Arithmetic, mean: Any, covariance: Any) -> list[Requirement]:
        return _definite(covariance, "covariance", _vector(mean, "mean").shape[1])

    def sample(self, rng: np.random.Generator, size: int, mean: Any, covariance: Any) -> np.ndarray:
        noise = rng.standard_normal((size, self._length(mean)))
        return (_vector(mean) + _times(np.linalg.cholesky(_matrix(covariance)), noise))[:, :, None]

    def _log_density(self, ops: Arithmetic, x: np.ndarray, mean: Any, covariance: Any) -> Any:
        covariance = _matrix(covariance)
        z = _times(np.linalg.inv(np.linalg.cholesky(covariance)), x - _vector(mean))
        return (_sums(z * z) + _log_determinant(2 * np.pi * covariance)) / -2


class IsotropicNormal(Multivariate):
    name = "isotropic_normal"
    parameters = ("mean", "variance")

    def requirements(self, ops: Arithmetic, mean: Any, variance: Any) -> list[Requirement]:
        _vector(mean, "mean")
        return [Requirement(np.ravel(variance), True, "the variance must be positive")]

    def sample(self, rng: np.random.Generator, size: int, mean: Any, variance: Any) -> np.ndarray:
        noise = rng.standard_normal((size, self._length(mean)))
        return (_vector(mean) + np.sqrt(_each(variance)) * noise)[:, :, None]

    def _log_density(self, ops: Arithmetic, x: np.ndarray, mean: Any, variance: Any) -> Any:
        gap, variance = x - _vector(mean), np.ravel(variance)
        return (_sums(gap * gap) / variance + x.shape[1] * np.log(2 * np.pi * variance)) / -2


class UniformVector(Multivariate):
    """Each row of the parameter holds the two ends of one entry."""

    name = "uniform_vector"
    parameters = ("bounds",)

    def requirements(self, ops: Arithmetic, bounds: Any) -> list[Requirement]:
        if _matrix(bounds).shape[2] != 2:
            raise ModelError("each range must be a row with a lower and an upper end")
        widths = (bounds[:, :, 1] - bounds[:, :, 0]).min(axis=1)
        return [Requirement(widths, True, "a lower end must be below its upper end")]

    def sample(self, rng: np.random.Generator, size: int, bounds: Any) -> np.ndarray:
        lo, hi = bounds[:, :, :1], bounds[:, :, 1:]
        return lo + (hi - lo) * rng.random((size, bounds.shape[1], 1))

    def _length(self, bounds: Any) -> int:
        return bounds.shape[1]

    def _log_density(self, ops: Arithmetic, x: np.ndarray, bounds: Any) -> Any:
        lo, hi = bounds[:, :, 0], bounds[:, :, 1]
        return np.where(((lo <= x) & (x <= hi)).all(axis=1), -_sums(np.log(hi - lo)), -np.inf)


class Simplex(Multivariate):
    """Shares that sum to 1. Their density is that of all but the last."""

    def dimension(self, x: np.ndarray) -> int:
        return super().dimension(x) - 1

    def log_density(self, ops: Arithmetic, x: Any, *parameters: Any) -> Any:
        inside = (x >= 0).all(axis=(1, 2)) & (np.abs(x.sum(axis=(1, 2)) - 1) <= SLACK)
        return np.where(inside, super().log_density(ops, x, *parameters), -np.inf)


class Dirichlet(Simplex):
    name = "dirichlet"
    parameters = ("concentrations",)

    def requirements(self, ops: Arithmetic, alphas: Any) -> list[Requirement]:
        least = _vector(alphas, "concentrations").min(axis=1)
        return [Requirement(least, True, "the concentrations must be positive")]

    def sample(self, rng: np.random.Generator, size: int, alphas: Any) -> np.ndarray:
        alphas = _vector(alphas)
        shape = (size, alphas.shape[1])
        if alphas.min() >= LEAST_PLAIN_SHAPE:
            return _shares(rng.standard_gamma(alphas, shape)[:, :, None])[:, :, None]
        logs = np.log(rng.standard_gamma(alphas + 1, shape))
        logs -= rng.standard_exponential(shape) / alphas
        return _shares(np.exp(logs - logs.max(axis=1, keepdims=True))[:, :, None])[:, :, None]

    def _log_density(self, ops: Arithmetic, x: np.ndarray, alphas: Any) -> Any:
        alphas = _vector(alphas)
        return _sums(ops.xlogy(alphas - 1, x) - ops.lgamma(alphas)) + ops.lgamma(_sums(alphas))


class Gem(Simplex):
    """Breaks off Beta(1, concentration) shares of what is left; the last entry is the rest."""

    name = "gem"
    parameters = ("concentration", "length")
    whole = (1,)

    def requirements(self, ops: Arithmetic, concentration: Any, length: Any) -> list[Requirement]:
        matrices.check_size(max(int(np.max(length)), 0), 1)
        return [
            Requirement(concentration, True, "the concentration must be positive"),
            Requirement(length, True, "the length must be positive"),
        ]

    def sample(
        self, rng: np.random.Generator, size: int, concentration: Any, length: Any
    ) -> np.ndarray:
        most, last = int(np.max(length)), _each(length) - 1
        kept = np.exp(-rng.standard_exponential((size, most)) / _each(concentration))
        kept = np.where(np.arange(most) < last, kept, 0)
        shares = 1 - kept
        shares[:, 1:] *= kept[:, :-1].cumprod(axis=1)
        return np.where(np.arange(most) > last, np.nan, shares)[:, :, None]

    def log_density(self, ops: Arithmetic, x: Any, concentration: Any, length: Any) -> Any:
        size = max(x.shape[1:])
        return np.where(length == size, super().log_density(ops, x, concentration, size), -np.inf)

    def _length(self, concentration: Any, length: int) -> int:
        return length

    def _log_density(self, ops: Arithmetic, x: np.ndarray, concentration: Any, length: int) -> Any:
        left = x[:, ::-1].cumsum(axis=1)[:, 1:]
        breaks = (length - 1) * np.log(concentration) - _sums(np.log(left))
        return breaks + ops.xlogy(concentration - 1, x[:, -1])


class Multinomial(Multivariate):
    name = "multinomial"
    parameters = ("number of trials", "weights")
    whole = (0,)
    continuous = False

    def requirements(self, ops: Arithmetic, n: Any, weights: Any) -> list[Requirement]:
        text = "the number of trials must not be negative"
        return [Requirement(n, False, text), *_weights(weights)]

    def sample(self, rng: np.random.Generator, size: int, n: Any, weights: Any) -> np.ndarray:
        trials = np.broadcast_to(np.asarray(n, np.int64), size)
        return rng.multinomial(trials, _shares(weights)).astype(float)[:, :, None]

    def _length(self, n: Any, weights: Any) -> int:
        return _vector(weights).shape[1]

    def _log_density(self, ops: Arithmetic, x: np.ndarray, n: Any, weights: Any) -> Any:
        possible = ((x >= 0) & (x == np.rint(x))).all(axis=1) & (_sums(x) == n)
        mass = ops.lgamma(n + 1) + _sums(ops.xlogy(x, _shares(weights)) - ops.lgamma(x + 1))
        return np.where(possible, mass, -np.inf)


class Discrete(Multivariate):
    """An index from 0 into a vector of weights, which need not sum to 1."""

    name = "discrete"
    kind: Kind = "count"
    parameters = ("weights",)
    continuous = False

    def requirements(self, ops: Arithmetic, weights: Any) -> list[Requirement]:
        return _weights(weights)

    def sample(self, rng: np.random.Generator, size: int, weights: Any) -> np.ndarray:
        ends = _vector(weights).cumsum(axis=1)
        points = rng.random(size) * ends[:, -1]
        if len(ends) == 1:
            return ends[0, :-1].searchsorted(points, side="right")
        return np.count_nonzero(ends[:, :-1] <= _each(points), axis=1)

    def log_density(self, ops: Arithmetic, x: Any, weights: Any) -> Any:
        shares = _shares(weights)
        inside = (x >= 0) & (x < shares.shape[1])
        return np.log(shares[np.arange(len(shares)), np.where(inside, x, 0).astype(int)] * inside)


class InverseWishart(Multivariate):
    name = "inverse_wishart"
    parameters = ("scale", "degrees of freedom")

    def requirements(self, ops: Arithmetic, scale: Any, freedom: Any) -> list[Requirement]:
        least = _matrix(scale).shape[1] - 1
        text = f"the degrees of freedom must be above {least}"
        return [*_definite(scale, "scale"), Requirement(freedom - least, True, text)]

    def dimension(self, x: np.ndarray) -> int:
        return x.shape[1] * (x.shape[1] + 1) // 2

    def sample(self, rng: np.random.Generator, size: int, scale: Any, freedom: Any) -> np.ndarray:
        """Inverts Bartlett's decomposition of a Wishart matrix."""
        d = _matrix(scale).shape[1]
        bartlett = np.tril(rng.standard_normal((size, d, d)), -1)
        squares = rng.chisquare(_each(freedom) - np.arange(d), (size, d))
        bartlett[:, range(d), range(d)] = np.sqrt(squares)
        root = np.linalg.solve(bartlett, np.linalg.cholesky(_matrix(scale)).mT)
        return root.mT @ root

    def log_density(self, ops: Arithmetic, x: Any, scale: Any, freedom: Any) -> Any:
        scale = _matrix(scale)
        d = scale.shape[1]
        if x.shape[1:] != (d, d):
            return IMPOSSIBLE
        symmetric, definite = _definite(x, "value")
        inside = (symmetric.value >= 0) & (definite.value > 0)
        x = np.where(inside[:, None, None], x, np.eye(d))
        gammas = _sums(ops.lgamma((_each(freedom) - np.arange(d)) / 2))
        constant = freedom / 2 * _log_determinant(scale / 2) - d * (d - 1) / 4 * np.log(np.pi)
        trace = np.trace(np.linalg.solve(x, scale), axis1=1, axis2=2)
        density = constant - gammas - ((freedom + d + 1) * _log_determinant(x) + trace) / 2
        return np.where(inside, density, -np.inf)


VECTOR_FAMILIES: dict[str, Family] = {
    family.name: family()
    for family in (
        MultivariateNormal,
        IsotropicNormal,
        UniformVector,
        Dirichlet,
        Gem,
        Multinomial,
        Discrete,
        InverseWishart,
    )
}
