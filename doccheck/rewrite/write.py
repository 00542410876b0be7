"""The one place that writes to a user's files. Whatever happens, a file is wholly old or wholly new."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
import tempfile

from doccheck.model import SourceFile


class CannotWriteError(Exception):
    """The file was left as it is. The message gives the cause."""


def write_source(original: SourceFile, text: str) -> None:
    """Replaces the file that was read as `original` by `text`, which `apply_fixes` has checked."""
    target = os.path.realpath(original.path)  # Through a symlink, so that it stays one.
    try:
        data = text.encode(original.encoding)
        status = os.stat(target)
        # The folder's permissions would let a rename through, and so would being root.
        if not status.st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH) or not os.access(target, os.W_OK):
            raise CannotWriteError("the file is read-only")
        _replace(target, data, status, original)
    except UnicodeEncodeError as error:
        raise CannotWriteError(f"{error.object[error.start]!a} does not exist in {original.encoding}") from None
    except OSError as error:
        raise CannotWriteError(error.strerror or str(error)) from None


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
        raise CannotWriteError(f"saving it as {original.encoding} would change bytes outside its docstrings")
    raise CannotWriteError("the file changed on disk after it was read")
