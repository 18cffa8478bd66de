"""Warnings about programs that have a meaning, but hardly the intended one."""

import warnings

from hplp_solver.errors import HplpError, Span


class ModelWarning(HplpError, UserWarning):  # noqa: N818
    """Part of a model is probably a slip. It is answered as it is written."""


def doubt(problem: str, span: Span | None, hint: str) -> None:
    warnings.warn(ModelWarning(problem, span, hint), stacklevel=2)
