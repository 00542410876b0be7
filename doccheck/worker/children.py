"""Keeps every process that a worker starts among its descendants, where the controller can find it."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Iterator

from .channel import libc

_PR_SET_CHILD_SUBREAPER = 36
# No code waits for these threads. Linux keeps the first 15 characters of a name.
_DISPENSABLE_THREADS = (
    "jemalloc_bg_thd",  # Returns freed memory to the system, in polars and pyarrow.
    "polars-ooc-clea",  # Deletes the files that polars has spilled to disk.
)
_adopts = False


def adopt_orphans() -> None:
    """On Linux, a descendant whose parent ends becomes a child of this process instead of init's."""
    global _adopts
    _adopts = (
        sys.platform == "linux"
        and libc is not None
        and libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    )


def may_have_any() -> bool:
    """False only if it is certain that there is no descendant."""
    return not _adopts or has_child()


def surely_has_any() -> bool:
    return _adopts and has_child()


def work_done() -> object:
    """Changes whenever a child process has ended and been waited for."""
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_CHILDREN)


def needed_threads() -> list[str]:
    """The names of the threads that a fork would miss, those of compiled code too. Linux only."""
    in_python = {thread.native_id: thread.name for thread in threading.enumerate()}
    names = set()
    for number in set(map(int, os.listdir("/proc/self/task"))) - {threading.get_native_id()}:
        with contextlib.suppress(OSError), open(f"/proc/self/task/{number}/comm", "rb") as file:
            name = file.read().decode(errors="replace").strip()
            if name not in _DISPENSABLE_THREADS:
                names.add(in_python.get(number, name))
    return sorted(names)


def has_child() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def reap() -> Iterator[tuple[int, int]]:
    """The process id and the exit code of each child that has ended."""
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            yield ended[0], os.waitstatus_to_exitcode(ended[1])
