"""Spreads work that has no side effects over forked processes."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_CHUNKS_PER_PROCESS = 32
# A child inherits its work with the fork, so neither the function nor the items are pickled.
_work: Callable[[int], Any]


def parallel_map(
    function: Callable[[_Item], _Result], items: Sequence[_Item], processes: int
) -> list[_Result]:
    """`function` of each item, in order. With the largest first, all processes finish together."""
    results: list[_Result] = []
    processes = min(processes, len(items))
    if processes > 1 and hasattr(os, "fork") and threading.active_count() == 1:
        import multiprocessing
        from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

        def work(number: int) -> _Result:
            return function(items[number])

        chunk = len(items) // (processes * _CHUNKS_PER_PROCESS) + 1
        with contextlib.suppress(BrokenExecutor, OSError, NotImplementedError):
            pool = ProcessPoolExecutor(
                processes, multiprocessing.get_context("fork"), _start, (work,)
            )
            try:
                results.extend(pool.map(_do, range(len(items)), chunksize=chunk))
            finally:
                pool.shutdown(cancel_futures=True)
    # If a process died or none could be started, the rest is done here.
    return results + [function(item) for item in items[len(results) :]]


def _start(work: Callable[[int], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """Without this, the children of a killed parent would wait for more work for ever."""
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _do(number: int) -> Any:
    return _work(number)
