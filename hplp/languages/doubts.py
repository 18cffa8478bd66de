"""Warnings about programs that have a meaning, but hardly the intended one."""

import warnings

from hplp_solver.errors import HplpError, Span


class ModelWarning(HplpError, UserWarning):  # noqa: N818
    """Part of a model is probably a slip. It is answered as it is written."""


def doubt(problem: str, span: Span | None, hint: str) -> None:
    """The message has the place in the model, and a line of Python would only distract."""
    shown = globals().setdefault("__warningregistry__", {})  # As `warnings.warn` keeps it.
    warning = ModelWarning(problem, span, hint)
    warnings.warn_explicit(warning, ModelWarning, "hplp", 0, module="hplp", registry=shown)
