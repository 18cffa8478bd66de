"""The Open-PSA Model Exchange Format: fault trees and event trees in XML."""

from hplp.languages.open_psa.model import RiskModel as Model

__all__ = ["Model"]
