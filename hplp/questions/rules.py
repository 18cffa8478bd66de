"""Finds the .pl program within a model, for the questions that only that language can put."""

from hplp.languages import prolog
from hplp.languages.named_program import NamedProgram
from hplp.languages.program import Program, ReadsTables
from hplp_solver.errors import ModelError


def rules_of(program: Program, what: str) -> prolog.PrologProgram:
    if isinstance(program, ReadsTables):
        program = program.program
    if isinstance(program, NamedProgram) and program.rules:
        program = program.imports.program
    if type(program) is not prolog.PrologProgram:
        hint = "an Open-PSA or BIF model can --include one"
        raise ModelError(f"{what} are written in a .pl file", hint=hint)
    return program
