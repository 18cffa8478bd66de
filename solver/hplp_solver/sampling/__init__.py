"""Samplers on the ground model, with a whole batch of particles in each array operation."""

from hplp_solver.sampling.draws import Draws, Reservoir
from hplp_solver.sampling.driver import METHODS, USUAL_ESS, sample
from hplp_solver.sampling.estimates import SampledRow

__all__ = ["METHODS", "USUAL_ESS", "Draws", "Reservoir", "SampledRow", "sample"]
