"""Everything that defines a model, in a form that can be sent to another process."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

from hplp.languages import collector
from hplp.languages.input_files import FilePath, read_bytes, read_text
from hplp.languages.tables import Table
from hplp.languages.tables.frames import as_table, plain_copy
from hplp_solver.errors import ModelError

if TYPE_CHECKING:
    from hplp.languages.extensions import Law
    from hplp.languages.program import Program


# A language is named after its suffix. Its front end is imported only when it is used.
FRONT_ENDS = {"pl": "prolog", "pclp": "pclp", "blog": "blog", "dblog": "blog"}
FORMATS = {"xml": "open_psa", "bif": "bif"}  # They have no rules, and mix with .pl files.


def language_of(file: str) -> str:
    suffix = os.path.splitext(file.lower().removesuffix(".gz"))[1][1:]
    return suffix if suffix in FRONT_ENDS or suffix in FORMATS else "pl"


def read_model(path: FilePath) -> str | bytes:
    """XML stays bytes, since it declares its own encoding."""
    return read_bytes(path) if language_of(os.fspath(path)) == "xml" else read_text(path)


@dataclass(frozen=True)
class Source:
    text: str | bytes
    file: str
    language: str
    included: tuple[tuple[str | bytes, str], ...] = ()  # Further (text, file) pairs.
    facts: Mapping[str, Table] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    distributions: Mapping[str, Law] = field(default_factory=dict)
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    at_means: bool = False  # Whether Open-PSA's deviates are replaced by their means.

    def __post_init__(self) -> None:
        if self.language not in FRONT_ENDS | FORMATS:
            raise ValueError(f"language must be one of {', '.join(FRONT_ENDS | FORMATS)}")

    def adding(
        self,
        include: FilePath | Iterable[FilePath] = (),
        facts: Mapping[str, Any] | None = None,
        settings: Mapping[str, Any] | None = None,
        distributions: Mapping[str, Law] | None = None,
        functions: Mapping[str, Callable[..., Any]] | None = None,
        at_means: bool | None = None,
    ) -> Source:
        for name, table in (("facts", facts), ("settings", settings)):
            if table is not None and not hasattr(table, "items"):
                raise TypeError(f"{name} must be a dict with names as its keys")
        paths = [include] if isinstance(include, str | os.PathLike) else include
        return replace(
            self,
            included=self.included + tuple((read_model(path), os.fspath(path)) for path in paths),
            facts={**self.facts, **{k: as_table(v) for k, v in (facts or {}).items()}},
            settings={**self.settings, **{k: plain_copy(v) for k, v in (settings or {}).items()}},
            distributions={**self.distributions, **(distributions or {})},
            functions={**self.functions, **(functions or {})},
            at_means=self.at_means if at_means is None else at_means,
        )

    @collector.paused()
    def read(self) -> Program:
        extensions = None
        if self.distributions or self.functions:
            from hplp.languages.extensions import Extensions

            extensions = Extensions(self.distributions, self.functions)
        files = [(self.text, self.file, self.language)]
        files += ((text, file, language_of(file)) for text, file in self.included)
        languages = {language for _, _, language in files}
        if self.at_means and "xml" not in languages:
            raise ModelError(
                "--at-means applies to the deviates of an Open-PSA file; none is given"
            )
        if languages & FORMATS.keys():
            from hplp.languages.named_program import read

            return read(files, self.facts, self.settings, extensions, self.at_means)
        return import_module(f"hplp.languages.{FRONT_ENDS[self.language]}").read(
            self.text,
            self.file,
            included=self.included,
            facts=self.facts or None,
            settings=self.settings or None,
            extensions=extensions,
        )
