"""Moved to `ir.parts`."""

from hplp_solver.ir.parts import options as options
