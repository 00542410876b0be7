"""Makes a warm process cheap to fork."""

from __future__ import annotations

import contextlib
import gc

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

    with contextlib.suppress(OSError), open("/proc/self/maps") as maps:
        for span, mode, _, _, _, *name in [line.split() for line in maps]:
            start, end = (int(address, 16) for address in span.split("-"))
            if mode == "rw-p" and name in ([], ["[heap]"]) and _HUGE_PAGE <= end - start < _LARGEST:
                libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), _MADV_COLLAPSE)
