"""Distributions and functions that Python code lends to one model."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NoReturn

import numpy as np

from hplp_solver.distributions import arrays
from hplp_solver.distributions.family import Arithmetic, Family
from hplp_solver.errors import ModelError, UnsupportedError
from hplp_solver.ir.nodes import NULL, Number
from hplp_solver.ir.operators import Operator


@dataclass(frozen=True)
class Law:
    """A distribution over numbers, for sampling. Parameters arrive as floats or NumPy arrays.

    `sample(rng, size, *parameters)` draws `size` values. `log_density(x, *parameters)` is needed
    only to observe a value, and is -inf outside the support.
    """

    parameters: Sequence[str]
    sample: Callable[..., Any]
    log_density: Callable[..., Any] | None = None
    discrete: bool = False  # Whether its values are whole numbers.


def _call(name: str, function: Callable[..., Any], *arguments: Any) -> np.ndarray:
    try:
        return np.asarray(function(*arguments), dtype=float)
    except (TypeError, ValueError, ArithmeticError) as error:
        hint = "it gets NumPy arrays and returns numbers; np.vectorize adapts a scalar function"
        raise ModelError(f"the Python function for {name} failed: {error}", hint=hint) from error


class _UserFamily(Family):
    def __init__(self, name: str, law: Law) -> None:
        self.name, self.parameters, self.law = name, tuple(law.parameters), law
        self.kind = "count" if law.discrete else "continuous"

    def sample(self, rng: np.random.Generator, size: int, *parameters: Any) -> np.ndarray:
        values = _call(self.name, self.law.sample, rng, size, *parameters)
        if values.shape != (size,):
            raise ModelError(
                f"{self.name} drew an array of shape {values.shape}, not {size} values",
                hint="pass `size` on to the random generator",
            )
        return values

    def log_density(self, ops: Arithmetic, x: Any, *parameters: Any) -> Any:
        if ops is not arrays:
            self._refuse()
        if self.law.log_density is None:
            raise UnsupportedError(
                f"a value of {self.name} is observed, but its density is unknown",
                hint="give its Law a log_density",
            )
        return _call(self.name, self.law.log_density, x, *parameters)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        """Python code can be called at points, but nothing encloses it between them."""
        problem = f"bounds cannot be computed for the Python distribution {self.name}"
        raise UnsupportedError(problem, hint="use Model.sample")

    cdf = sf = log_cdf = log_sf = log_density_range = density = trend = norm = quantile = _refuse


class _UserFunction:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name, self.function = name, function

    def __call__(self, *columns: Any) -> np.ndarray:
        return _call(self.name, self.function, *columns)

    def exact(self, *numbers: Number) -> Hashable:
        """Whatever the function returns is its value, read as the decimal that Python prints."""
        value = self(*(np.array([float(number)]) for number in numbers)).item()
        return Fraction(repr(value)) if math.isfinite(value) else NULL


class Extensions:
    def __init__(
        self,
        distributions: Mapping[str, Law] | None = None,
        functions: Mapping[str, Callable[..., Any]] | None = None,
    ) -> None:
        self.distributions: dict[str, Family] = {}
        self.functions: dict[str, Operator] = {}
        for name, law in (distributions or {}).items():
            if not isinstance(law, Law):
                raise TypeError(f"the distribution {name} must be an hplp.Law")
            self.distributions[name] = _UserFamily(name, law)
        for name, function in (functions or {}).items():
            if not callable(function):
                raise TypeError(f"the function {name} must be callable")
            wrapped = _UserFunction(name, function)
            self.functions[name] = Operator(name, wrapped, wrapped.exact, domain=None)
