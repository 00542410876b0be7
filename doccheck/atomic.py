"""The one way in which doccheck replaces a file: it is wholly old or wholly new at any time."""

import contextlib
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

_LOCK_SECONDS = 30


def replace_file(path: Path, data: bytes, last_check: Callable[[], None] | None = None) -> None:
    """Writes `data` beside the file and renames it, keeping its owner, its mode and links to it.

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
        # Most users may keep the group, but only root may give a file away, so each is tried.
        for owner in ((-1, status.st_gid), (status.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(copy, *owner)
    shutil.copystat(original, copy)
    os.utime(copy)


@contextlib.contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Lets one process at a time read, change and replace a file.

    The lock ends with its process and leaves no file. Without `wait`, BlockingIOError says that
    another process holds it.
    """
    descriptor = _lock(Path(os.path.realpath(path)), wait)
    try:
        yield
    finally:
        os.close(descriptor)


def _lock(path: Path, wait: bool) -> int:
    if sys.platform == "win32":
        deadline = time.monotonic() + _LOCK_SECONDS * wait
        flags = os.O_CREAT | os.O_EXCL | os.O_TEMPORARY
        while True:
            try:
                return os.open(path.with_name(f".{path.name}.lock"), flags)
            except (FileExistsError, PermissionError) as error:
                if time.monotonic() >= deadline:
                    raise BlockingIOError(*error.args) from None
                time.sleep(0.02)
    else:
        import fcntl

        # The lock is on the folder, because the file itself is replaced by another one.
        descriptor = os.open(path.parent, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            os.close(descriptor)
            raise
        except OSError:
            pass  # Some network file systems have no locks.
        return descriptor
