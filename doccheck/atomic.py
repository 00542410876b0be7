"""The one way in which doccheck replaces a file: whatever happens, the file is wholly old or wholly new."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

_LOCK_SECONDS = 30


def replace_file(path: Path, data: bytes, last_check: Callable[[], None] | None = None) -> None:
    """Writes `data` beside the file and renames it, keeping the owner, the permissions and any symlink to the file.

    `last_check` is called just before the rename, and may raise to prevent it.
    """
    target = os.path.realpath(path)
    # The name is hidden and lacks the file's suffix, so that no tool takes a leftover for source.
    temporary = os.path.join(os.path.dirname(target), f".doccheck-{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            if os.path.exists(target):
                _copy_permissions(target, temporary)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if last_check:
            last_check()
        os.replace(temporary, target)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise


def _copy_permissions(original: str, copy: str) -> None:
    if sys.platform != "win32":
        status = os.stat(original)
        # The group and the owner are set apart: most users may keep the group, but only root may give a file away.
        for owner in ((-1, status.st_gid), (status.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(copy, *owner)
    shutil.copystat(original, copy)
    os.utime(copy)


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Lets one process at a time read, change and replace a file. The lock ends with its process and leaves no file."""
    descriptor = _lock(Path(os.path.realpath(path)))
    try:
        yield
    finally:
        os.close(descriptor)


def _lock(path: Path) -> int:
    if sys.platform == "win32":
        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                return os.open(
                    path.with_name(f".{path.name}.lock"), os.O_CREAT | os.O_EXCL | os.O_TEMPORARY
                )
            except (FileExistsError, PermissionError):
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.02)
    else:
        import fcntl

        # The lock is on the folder, because the file itself is replaced by another one.
        descriptor = os.open(path.parent, os.O_RDONLY)
        with contextlib.suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        return descriptor
