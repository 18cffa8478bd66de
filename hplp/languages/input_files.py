"""Reads the files that a model is made from."""

from __future__ import annotations

import io
import os
import unicodedata
from collections.abc import Sequence
from contextvars import ContextVar

from hplp_solver.errors import LimitError, ModelError, ParseError, Span

FilePath = str | os.PathLike[str]
MOST_UNZIPPED = 512 << 20

# What the running command will write. A program may load any file, so each read is checked.
OUTPUTS: ContextVar[Sequence[str]] = ContextVar("outputs", default=())


def read_bytes(path: FilePath) -> bytes:
    try:
        if any(os.path.exists(out) and os.path.samefile(out, path) for out in OUTPUTS.get()):
            problem = f"{path} is an input, and the output would overwrite it"
            raise ModelError(problem, hint="give the output another name")
        with open(path, "rb") as stream:
            content = stream.read()
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from None
    return _unzipped(content, path) if os.fspath(path).lower().endswith(".gz") else content


def _unzipped(content: bytes, path: FilePath) -> bytes:
    import gzip
    import zlib

    try:
        content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MOST_UNZIPPED + 1)
    except (OSError, EOFError, zlib.error) as error:
        hint = "fetch it again, or take .gz off its name if it is already unpacked"
        raise ModelError(f"cannot unpack {path}: {error}", hint=hint) from None
    if len(content) > MOST_UNZIPPED:
        raise LimitError(f"{path} unpacks to more than {MOST_UNZIPPED >> 20} MB")
    return content


def read_text(path: FilePath) -> str:
    try:
        text = io.TextIOWrapper(io.BytesIO(read_bytes(path)), "utf-8-sig").read()
        return unicodedata.normalize("NFC", text)  # An accent has two spellings.
    except UnicodeDecodeError as error:
        before = error.object[: error.start].split(b"\n")
        span = Span(os.fspath(path), len(before), len(before[-1]) + 1)
        raise ParseError("the file is not UTF-8 text", span, "save it as UTF-8") from None
