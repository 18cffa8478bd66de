"""Moved to `ir.parts`."""

from hplp_solver.ir.parts import branches_of as branches_of
from hplp_solver.ir.parts import conjuncts as conjuncts
