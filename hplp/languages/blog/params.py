"""Turns fixed real constants into `Param` nodes."""

from __future__ import annotations

from collections.abc import Set
from functools import partial

from hplp.languages.blog.calls import BuiltinCall
from hplp.languages.blog.core import Builtin, Expr
from hplp.languages.blog.program import BlogProgram
from hplp.languages.blog.types import REAL
from hplp_solver.ir.nodes import Node


def open_settings(program: BlogProgram, names: Set[str]) -> frozenset[str]:
    """Does so for those of `names` that are reals, before anything is ground, and returns them."""
    opened = set()
    for name in names:
        constants = [f for f in program.declared.functions[name] if not f.parameters]
        if len(constants) == 1 and constants[0].result == REAL:
            builtin = Builtin(name, (), REAL, partial(_param, name))
            constants[0].body = Expr("builtin", REAL, constants[0].span, (), builtin)
            opened.add(name)
    return frozenset(opened)


def _param(name: str, call: BuiltinCall) -> Node:
    return call.graph.param(name)
