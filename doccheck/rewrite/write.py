"""The one place that writes to a user's files. Whatever happens, a file is wholly old or wholly new."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
import tempfile
from dataclasses import replace

from doccheck.model import Diagnostic, SourceFile
from doccheck.rewrite.changes import Rewrite


class _CannotWriteError(Exception):
    """The file was left as it is. The message gives the cause."""


def save(rewrite: Rewrite) -> Rewrite:
    """Writes the new text, which `apply_fixes` has checked, if there is one. A failure comes back as `error`."""
    if not rewrite.changed:
        return rewrite
    try:
        _write(rewrite.source, rewrite.text)
    except _CannotWriteError as cause:
        line = rewrite.made[0].line if rewrite.made else 1
        return replace(rewrite, error=Diagnostic("not-written", rewrite.source.path, line, 1, str(cause)))
    return replace(rewrite, written=True)


def _write(original: SourceFile, text: str) -> None:
    target = os.path.realpath(original.path)  # Through a symlink, so that it stays one.
    try:
        data = text.encode(original.encoding)
        status = os.stat(target)
        # The folder's permissions would let a rename through, and so would being root.
        if not status.st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH) or not os.access(target, os.W_OK):
            raise _CannotWriteError("the file is read-only")
        _replace(target, data, status, original)
    except UnicodeEncodeError as error:
        raise _CannotWriteError(f"{error.object[error.start]!a} does not exist in {original.encoding}") from None
    except OSError as error:
        raise _CannotWriteError(error.strerror or str(error)) from None


def _replace(target: str, data: bytes, status: os.stat_result, original: SourceFile) -> None:
    # Hidden and without the file's suffix: if the process is killed, no tool takes what is left for source.
    descriptor, temporary = tempfile.mkstemp(prefix=".doccheck-", suffix=".tmp", dir=os.path.dirname(target))
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        _copy_owner(temporary, status)
        shutil.copystat(target, temporary)  # The mode, and extended attributes such as access lists.
        os.utime(temporary)
        _check_unchanged(target, original)
        os.replace(temporary, target)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise


def _copy_owner(path: str, status: os.stat_result) -> None:
    if hasattr(os, "chown"):
        # One at a time: most users may keep the group, and only root may give a file away.
        for owner in ((-1, status.st_gid), (status.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(path, *owner)


def _check_unchanged(target: str, original: SourceFile) -> None:
    with open(target, "rb") as file:
        found = file.read()
    if found == original.text.encode(original.encoding):
        return
    if found.decode(original.encoding, "replace") == original.text and not original.encoding.startswith("utf-8"):
        raise _CannotWriteError(f"saving it as {original.encoding} would change bytes outside its docstrings")
    raise _CannotWriteError("the file changed on disk after it was read")
