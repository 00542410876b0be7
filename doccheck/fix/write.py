"""Saves a rewrite, unless the file is read-only or has changed since it was read."""

from __future__ import annotations

import os
import stat
from dataclasses import replace

from doccheck.atomic import replace_file
from doccheck.model import Finding, Rewrite, SourceFile


class _CannotWriteError(Exception):
    """The file was left as it is. The message gives the cause."""


def save(rewrite: Rewrite) -> Rewrite:
    """Writes the new text, which `apply_fixes` has checked, if there is one. A failure comes back as `error`."""
    if not rewrite.changed:
        return rewrite
    try:
        _write(rewrite.source, rewrite.text)
    except _CannotWriteError as cause:
        error = Finding.at(rewrite.made[0].offset if rewrite.made else 0, "not-written", str(cause))
        return replace(rewrite, error=error.placed(rewrite.source))
    return replace(rewrite, left=rewrite.left_in_text, written=True)


def _write(original: SourceFile, text: str) -> None:
    target = os.path.realpath(original.path)
    try:
        data = text.encode(original.encoding)
        status = os.stat(target)
        # The folder's permissions would let a rename through, and so would being root.
        if not status.st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH) or not os.access(
            target, os.W_OK
        ):
            raise _CannotWriteError("the file is read-only")
        replace_file(original.path, data, lambda: _check_unchanged(target, original))
    except UnicodeEncodeError as error:
        raise _CannotWriteError(
            f"{error.object[error.start]!a} does not exist in {original.encoding}"
        ) from None
    except OSError as error:
        raise _CannotWriteError(error.strerror or str(error)) from None


def _check_unchanged(target: str, original: SourceFile) -> None:
    with open(target, "rb") as file:
        found = file.read()
    if found == original.text.encode(original.encoding):
        return
    if found.decode(
        original.encoding, "replace"
    ) == original.text and not original.encoding.startswith("utf-8"):
        raise _CannotWriteError(
            f"saving it as {original.encoding} would change bytes outside its docstrings"
        )
    raise _CannotWriteError("the file changed on disk after it was read")
