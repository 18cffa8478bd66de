"""Exact and anytime inference on propositional models."""

from hplp_solver.discrete.diagrams import Diagram, diagram

__all__ = ["Diagram", "diagram"]
