"""Spreads pure work over forked processes, which start in a millisecond and never outlive their last item."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import BinaryIO, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
# All tickets must fit into a pipe before anyone reads them.
_TICKETS = 256


def parallel_map(function: Callable[[_Item], _Result], items: Sequence[_Item], processes: int) -> list[_Result]:
    """`function` of each item, in order. Give the largest items first, so that all processes finish together."""
    threading = sys.modules.get("threading")
    can_fork = hasattr(os, "fork") and (threading is None or threading.active_count() == 1)
    results = _forked(function, items, min(processes, len(items))) if can_fork and processes > 1 else {}
    # Whatever a child failed on is done here, where its exception can be seen.
    return [results[number] if number in results else function(item) for number, item in enumerate(items)]


def _forked(function: Callable[[_Item], _Result], items: Sequence[_Item], processes: int) -> dict[int, _Result]:
    import pickle
    import signal

    tickets, dispenser = os.pipe()
    os.write(dispenser, bytes(range(_TICKETS)))
    os.close(dispenser)

    def work(is_wanted: Callable[[], bool]) -> dict[int, _Result]:
        return {number: function(items[number]) for number in _drawn(tickets, len(items)) if is_wanted()}

    parent = os.getpid()
    children: dict[int, BinaryIO] = {}
    try:
        for _ in range(processes - 1):
            reader, writer = os.pipe()
            try:
                child = os.fork()
            except OSError:
                child = -1
            if child == 0:
                try:
                    os.close(reader)
                    with open(writer, "wb") as pipe:
                        pickle.dump(work(lambda: os.getppid() == parent), pipe)
                finally:
                    os._exit(0)
            os.close(writer)
            if child < 0:
                os.close(reader)
                break
            children[child] = open(reader, "rb")  # noqa: SIM115
        results = work(lambda: True)
        for answer in children.values():
            try:
                results |= pickle.load(answer)
            except (EOFError, pickle.UnpicklingError):
                continue
        return results
    finally:
        os.close(tickets)
        for child, answer in children.items():
            answer.close()
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def _drawn(tickets: int, count: int) -> Iterator[int]:
    """The numbers of the items that fall to this process."""
    while ticket := os.read(tickets, 1):
        yield from range(ticket[0], count, _TICKETS)
