"""The Bayesian Interchange Format: discrete Bayesian networks as tables."""

from hplp.languages.bif.model import BayesianNetwork as Model

__all__ = ["Model"]
