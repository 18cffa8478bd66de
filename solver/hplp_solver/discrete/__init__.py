"""Exact and anytime inference on propositional models."""

from hplp_solver.discrete.diagrams import Diagram, diagram
from hplp_solver.discrete.inference import refine
from hplp_solver.discrete.model import is_propositional

__all__ = ["Diagram", "diagram", "is_propositional", "refine"]
