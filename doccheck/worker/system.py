"""What the system knows of this process: its children, its threads and its memory."""

from __future__ import annotations

import contextlib
import gc
import os
import sys
import threading
from collections.abc import Iterator

from .channel import libc

_PR_SET_CHILD_SUBREAPER = 36
_MADV_COLLAPSE = 25
_HUGE_PAGE = 2 << 20
_LARGEST_TO_MOVE = 1 << 30
# No code waits for these threads. Linux keeps the first 15 characters of a name.
_DISPENSABLE_THREADS = (
    "jemalloc_bg_thd",  # Returns freed memory to the system, in polars and pyarrow.
    "polars-ooc-clea",  # Deletes the files that polars has spilled to disk.
)
_adopts_orphans = False


def adopt_orphans() -> None:
    """On Linux, keeps a daemon among the descendants, where the controller can find it."""
    global _adopts_orphans
    _adopts_orphans = (
        sys.platform == "linux"
        and libc is not None
        and libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    )


def may_have_children() -> bool:
    """False only if it is certain that there is no descendant."""
    return not _adopts_orphans or has_child()


def surely_has_children() -> bool:
    return _adopts_orphans and has_child()


def children_usage() -> object:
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


def settle_memory() -> None:
    """Exempts all present objects from garbage collection, and moves the memory to huge pages.

    A fork copies one page table entry for each page, and an exit frees it. Huge pages halve that
    time for a large framework. Kernels before 6.1 refuse the advice, which does no harm.
    """
    gc.freeze()
    if libc is None:
        return
    import ctypes

    for span, mode, _, _, _, *name in _mappings():
        start, end = (int(address, 16) for address in span.split("-"))
        if (
            mode == "rw-p"
            and name in ([], ["[heap]"])
            and _HUGE_PAGE <= end - start < _LARGEST_TO_MOVE
        ):
            libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), _MADV_COLLAPSE)


def has_shared_memory() -> bool:
    """Whether forks could write to memory that only they share, as in a `multiprocessing.Lock`."""
    # A mapped file that still has a name is just as visible to a new interpreter.
    return any(mode == "rw-s" and rest[-1] == "(deleted)" for _, mode, *rest in _mappings())


def libraries() -> set[str]:
    """The files of the compiled code that is loaded. Empty outside Linux."""
    files = set()
    for _, mode, _, _, _, *name in _mappings() if sys.platform == "linux" else ():
        if "x" in mode and name and name[0].startswith("/"):
            files.add(" ".join(name))
    return files


def _mappings() -> list[list[str]]:
    with open("/proc/self/maps", errors="replace") as maps:
        return [line.split() for line in maps]
