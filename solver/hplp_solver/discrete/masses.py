"""Moved to `numerics.products`."""

import numpy as np

from hplp_solver.ir.problem import Bounds
from hplp_solver.numerics import products
from hplp_solver.numerics.products import Scaled as Scaled


def shares(true: np.ndarray, false: np.ndarray, roundings: np.ndarray) -> list[Bounds]:
    found = products.shares(true, false, roundings)
    return list(map(Bounds, found.lo.tolist(), found.hi.tolist()))
