"""The arithmetic of samplers: plain floats and NumPy arrays, without rounding control."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hplp_solver.numerics.interval import quiet


def _on_floats(function: Callable[..., Any]) -> Callable[..., Any]:
    """A method that converts first: Fractions would make object arrays, and int8 half floats."""
    return quiet(lambda self, *operands: function(*(np.asarray(x, float) for x in operands)))


def _lgamma(x: np.ndarray) -> Any:
    from scipy.special import gammaln

    return gammaln(x)


def _xlogy(x: np.ndarray, y: np.ndarray) -> Any:
    return x * np.log(y if x.all() else np.where(x == 0, 1.0, y))


class Arrays:
    pi = np.pi
    constant = _on_floats(float)
    exp = _on_floats(np.exp)
    log = _on_floats(np.log)
    sqrt = _on_floats(np.sqrt)
    abs = _on_floats(np.abs)
    square = _on_floats(np.square)
    power = _on_floats(np.power)
    minimum = _on_floats(np.minimum)
    lgamma = _on_floats(_lgamma)
    xlogy = _on_floats(_xlogy)


arrays = Arrays()
