"""Samplers on the ground model, with a whole batch of particles in each array operation."""

from hplp_solver.sampling.draws import Draws
from hplp_solver.sampling.driver import METHODS, sample
from hplp_solver.sampling.estimates import Estimate

__all__ = ["METHODS", "Draws", "Estimate", "sample"]
