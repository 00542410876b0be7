"""Reads a file, keeping everything that a rewrite must put back."""

from __future__ import annotations

import codecs
import os
import stat
from pathlib import Path

from doccheck.formats import format_of
from doccheck.model import Finding, SourceFile, limits


class UnreadableError(Exception):
    """A file that gives no text. `source` holds as much of it as makes sense, for the code frame."""

    def __init__(self, path: Path, message: str, text: str = "", offset: int = 0) -> None:
        super().__init__(message)
        self.source = SourceFile(path, text)
        self.problem = Finding.at(offset, "invalid-syntax", message)


def read_bytes(path: Path) -> bytes:
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            os.listdir(
                path
            )  # Discovery passes a folder on only when it cannot be listed: this gets the cause.
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableError(path, "cannot be read: not a regular file")
        _check_size(path, status.st_size)
        return path.read_bytes()
    except OSError as error:
        raise UnreadableError(path, f"cannot be read: {error.strerror}") from None


def _check_size(path: Path, size: int) -> None:
    if size > limits.FILE_BYTES:
        limit = limits.FILE_BYTES // limits.MIB
        raise UnreadableError(path, f"the file is larger than {limit} MiB; exclude it")


def check_content(path: Path, data: bytes) -> None:
    _check_size(path, len(data))
    if b"\0" in data:
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        cause = (
            "is saved as UTF-16; save it as UTF-8"
            if wide
            else "holds null bytes: it is binary, or UTF-16"
        )
        raise UnreadableError(path, f"the file {cause}")


def decode(path: Path, data: bytes) -> SourceFile:
    check_content(path, data)
    try:
        encoding = format_of(path).encoding_of(data)
        return SourceFile(path, data.decode(encoding), encoding)
    except UnicodeDecodeError as error:
        raw = error.object
        message = (
            f"byte 0x{raw[error.start]:02x} is not valid {error.encoding}; save the file as UTF-8"
        )
        offset = len(raw[: error.start].decode(errors="replace"))
        raise UnreadableError(path, message, raw.decode(errors="replace"), offset) from None
    except (SyntaxError, LookupError, UnicodeError) as error:
        raise UnreadableError(
            path, f"cannot be decoded: {error}", data.decode(errors="replace")
        ) from None


def source_of(path: Path, data: bytes | None = None) -> SourceFile:
    """As much of a file's text as can be read, for code frames."""
    try:
        return decode(path, read_bytes(path) if data is None else data)
    except UnreadableError as error:
        return error.source
