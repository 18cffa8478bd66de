"""Drawing a variable, and weighing a value of it, whatever its parameters turn out to be."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from hplp_solver.distributions import arrays
from hplp_solver.distributions.vector import Multivariate
from hplp_solver.errors import HplpError, ModelError
from hplp_solver.ir.nodes import Var
from hplp_solver.sampling import columns, whole
from hplp_solver.sampling.columns import Column, Rows, SymbolCodes, spread, take


class ParticleLaw:
    """A variable's distribution in `size` particles. `parts` covers those where it is defined."""

    def __init__(
        self, var: Var, parameters: Sequence[Column], size: int, symbols: SymbolCodes
    ) -> None:
        self.var, self.family, self.size = var, var.family, size
        self.parts: list[tuple[Rows | None, list[Any]]] = []  # None stands for every particle.
        self.faults: list[tuple[Rows, ModelError]] = []  # Where the parameters are invalid.
        matrices = isinstance(self.family, Multivariate)
        try:
            given = [p if matrices and p.ndim == 3 else symbols.numbers(p) for p in parameters]
            self._check_size([parameters[position] for position in self.family.whole])
            if all(map(columns.is_regular, given)):
                self._admit(None, given)
            else:
                for places, part in columns.regular_parts([spread(p, size) for p in given]):
                    self._admit(places, part)
        except HplpError as error:
            raise self._error(error.problem, error.hint) from None

    def _check_size(self, parameters: Sequence[Column]) -> None:
        for column in filter(whole.is_large, parameters):
            exact = column.dtype.kind == "i" and (column.astype(float).astype(int) == column).all()
            if not exact and np.any(np.abs(column) >= whole.EXACT):
                raise whole.too_large()

    @property
    def regular(self) -> bool:
        """Whether every particle has valid parameters."""
        return bool(self.parts) and self.parts[0][0] is None

    def resized(self, var: Var, size: int) -> ParticleLaw:
        """The same regular law, whose parameters are constant, for another variable and batch."""
        law = object.__new__(ParticleLaw)
        vars(law).update(vars(self), var=var, size=size)
        return law

    def _error(self, problem: str, hint: str) -> ModelError:
        return ModelError(
            f"for {self.var.name} ~ {self.family.name}, {problem}", self.var.span, hint
        )

    def _admit(self, places: Rows | None, given: list[Column]) -> None:
        parameters = [p[0] if p.shape == (1,) else p for p in given]
        checks = [
            (need.value > 0 if need.strict else need.value >= 0, need.text)
            for need in self.family.requirements(arrays, *parameters)
        ]
        for position in self.family.whole:
            name, value = self.family.parameters[position], parameters[position]
            checks.append((value == np.rint(value), f"the {name} must be a whole number"))
        failed = [(np.atleast_1d(ok), text) for ok, text in checks if not np.all(ok)]
        if not failed:
            self.parts.append((places, parameters))
            return
        places = np.arange(self.size) if places is None else places
        for ok, text in failed:
            wrong = (~spread(ok, len(places))).nonzero()[0]
            shown = [f"{take(p, wrong)[0]:.6g}" for p in given[:8] if p.ndim == 1]
            problem = f"{text}, but a sample gave ({', '.join(shown)})" if shown else text
            hint = "keep random parameters in range, with their distribution or a condition"
            self.faults.append((places[wrong], self._error(problem, hint)))
        valid = spread(reduce(np.logical_and, [ok for ok, _ in failed]), len(places)).nonzero()[0]
        if len(valid):
            self._admit(places[valid], [take(p, valid) for p in given])

    def draw(self, rng: np.random.Generator) -> Column:
        drawn = []
        for places, parameters in self.parts:
            try:
                values = self.family.sample(
                    rng, self.size if places is None else len(places), *parameters
                )
            except (ValueError, OverflowError) as error:
                raise self._error(f"NumPy cannot draw: {error}", "rescale it") from None
            values = values.astype(np.int64) if values.dtype.kind == "u" else values
            if places is None:
                return values
            drawn.append((places, values))
        values = columns.null_elsewhere(self.size, drawn)
        return columns.truth(values) if self.var.boolean else values

    def log_density(self, x: Column) -> Column:
        """Or the log mass. Where the variable is undefined, NULL or false has all the mass."""
        if self.regular:
            return self._log_density(x, self.parts[0][1])
        absent = ~x if self.var.boolean else columns.is_null(x)
        result = spread(np.where(absent, 0.0, -np.inf), self.size)
        for places, parameters in self.parts:
            assert places is not None
            result[places] = self._log_density(take(x, places), parameters)
        return result

    def mass(self, x: Column) -> Column:
        """Of one value of a discrete variable."""
        if self.regular and self.family.kind == "boolean":
            [p] = self.parts[0][1]
            return np.atleast_1d(p if x[0] else 1 - p)
        return np.exp(self.log_density(x))

    def dimension(self, x: Column) -> int:
        """How many densities of one number a density of x amounts to."""
        return self.family.dimension(x) if isinstance(self.family, Multivariate) else 1

    def _log_density(self, x: Column, parameters: list[Any]) -> Column:
        family = self.family
        if family.kind == "boolean":
            [p] = parameters
            return np.log(columns.blend(x, *np.atleast_1d(p, 1 - p)))
        if x.dtype.kind not in "if" or (x.ndim == 3) != (family.kind == "vector"):
            return np.array([-np.inf])
        if x.ndim == 3 and not columns.is_regular(x):
            result = np.full(len(x), -np.inf)
            for places, block in columns.by_shape(x):
                part = [take(p, places) if np.ndim(p) else p for p in parameters]
                result[places] = self._log_density(block, part)
            return result
        x = x.astype(float, copy=False)
        if family.kind == "index" and len(x) == 1 and x[0] in range(len(parameters)):
            return np.atleast_1d(np.log(parameters[int(x[0])]))
        result = np.atleast_1d(family.log_density(arrays, x, *parameters))
        least, most = family.support(*parameters)
        inside = result == result
        if family.kind in ("index", "count"):
            inside = inside & (x == np.rint(x))
        if least is not None:
            inside = inside & (x >= least)
        if most is not None:
            inside = inside & (x <= most)
        return result if inside.all() else np.where(inside, result, -np.inf)
