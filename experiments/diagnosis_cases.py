"""The diagnosis problem's settings, and their true answers, computed without hplp."""

import math
from pathlib import Path
from typing import NamedTuple

import hplp

PROGRAM = Path(__file__).resolve().parent.parent / "programs" / "diagnosis.pl"
TEMP_MEAN, DEVIATION = 20, 5  # As in the program.
REFERENCE_ERROR = 1e-14  # Errors below this cannot be told from the quadrature's own.


class Case(NamedTuple):
    parts: int
    p: float
    limit_mean: int
    observed: bool = False  # Whether the chain's output is known to have failed.

    @property
    def goal(self) -> str:
        return f"fails({self.parts - 1 if self.observed else 0})"

    @property
    def given(self) -> list[str]:
        return ["fails(0)"] if self.observed else []

    def load(self) -> hplp.Model:
        """A fresh model, which remembers nothing from other runs."""
        settings = {"parts": self.parts, "p": self.p, "limit_mean": self.limit_mean}
        return hplp.load(PROGRAM, settings=settings)

    def reference(self) -> float:
        """The last part fails only by itself, and then so do all the others."""
        whole = self._any_fails(self.parts)
        return self._any_fails(1) / whole if self.observed else whole

    def _any_fails(self, parts: int) -> float:
        """Given the temperature, the parts survive independently."""
        from scipy.integrate import quad
        from scipy.special import log_ndtr

        def integrand(z: float) -> float:
            margin = (self.limit_mean - TEMP_MEAN) / DEVIATION - z
            log_survival = math.log1p(-self.p) + log_ndtr(margin)
            return -math.expm1(parts * log_survival) * math.exp(-z * z / 2)

        area = math.fsum(
            quad(integrand, z, z + 1, epsabs=0, epsrel=1e-13)[0] for z in range(-12, 12)
        )
        return area / math.sqrt(math.tau)
