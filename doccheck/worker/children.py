"""Keeps every process that a worker starts among its descendants, where the controller can find it."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Iterator

from .channel import libc

_PR_SET_CHILD_SUBREAPER = 36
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


def other_threads() -> list[str]:
    """The names of the threads that run beside this one, those of compiled code included. Linux only."""
    names: dict[int | None, str] = {}
    for number in os.listdir("/proc/self/task"):
        with (
            contextlib.suppress(OSError),
            open(f"/proc/self/task/{number}/comm", errors="replace") as file,
        ):
            names[int(number)] = file.read().strip()
    names.update(
        (thread.native_id, thread.name)
        for thread in threading.enumerate()
        if thread.native_id in names
    )
    del names[threading.get_native_id()]
    return sorted(set(names.values()))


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
