"""Probabilistic logic programs with guaranteed bounds. Start with `load` or `parse`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hplp.languages.doubts import ModelWarning
from hplp_solver.errors import (
    EvidenceError,
    HplpError,
    LimitError,
    ModelError,
    ParseError,
    UnsupportedError,
)

if TYPE_CHECKING:
    from hplp.languages.extensions import Law
    from hplp.model import Model, load, parse
    from hplp.questions.answers import Answer, Distribution
    from hplp.questions.sampling import Estimate
    from hplp.questions.tracking import Tracker
    from hplp_solver.ir.nodes import NULL

__version__ = "0.1.0"
__all__ = [
    "NULL",
    "Answer",
    "Distribution",
    "Estimate",
    "EvidenceError",
    "HplpError",
    "Law",
    "LimitError",
    "Model",
    "ModelError",
    "ModelWarning",
    "ParseError",
    "Tracker",
    "UnsupportedError",
    "load",
    "parse",
]

# Loaded on first use, so that the command line pays only for what its command needs.
_HOMES = {
    "NULL": "hplp_solver.ir.nodes",
    "Answer": "hplp.questions.answers",
    "Distribution": "hplp.questions.answers",
    "Estimate": "hplp.questions.sampling",
    "Law": "hplp.languages.extensions",
    "Model": "hplp.model",
    "Tracker": "hplp.questions.tracking",
    "load": "hplp.model",
    "parse": "hplp.model",
}

if not TYPE_CHECKING:  # A type checker should still catch a misspelt name.

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'hplp' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return __all__
