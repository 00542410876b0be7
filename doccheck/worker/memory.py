"""The memory of a warm process: makes it cheap to fork, and finds what forks would share."""

from __future__ import annotations

import gc
import sys

from .channel import libc

_MADV_COLLAPSE = 25
_HUGE_PAGE = 2 << 20
_LARGEST = 1 << 30


def settle() -> None:
    """Exempts all present objects from garbage collection, and moves the memory to huge pages.

    A fork copies one page table entry for each page, and an exit frees it. With torch loaded that is 11 ms on ordinary
    pages and under 5 ms on huge ones. Kernels before 6.1 refuse the advice, which does no harm.
    """
    gc.freeze()
    if libc is None:
        return
    import ctypes

    for span, mode, _, _, _, *name in _mappings():
        start, end = (int(address, 16) for address in span.split("-"))
        if mode == "rw-p" and name in ([], ["[heap]"]) and _HUGE_PAGE <= end - start < _LARGEST:
            libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), _MADV_COLLAPSE)


def is_shared() -> bool:
    """Whether forks could write to memory that only they share, such as a `multiprocessing.Lock`."""
    # A mapped file that still has a name is just as visible to a new interpreter.
    return any(mode == "rw-s" and rest[-1] == "(deleted)" for _, mode, *rest in _mappings())


def libraries() -> set[str]:
    """The files of the compiled code that is loaded. Empty outside Linux."""
    mappings = _mappings() if sys.platform == "linux" else ()
    return {
        " ".join(name)
        for _, mode, _, _, _, *name in mappings
        if "x" in mode and name and name[0][0] == "/"
    }


def _mappings() -> list[list[str]]:
    with open("/proc/self/maps", errors="replace") as maps:
        return [line.split() for line in maps]
