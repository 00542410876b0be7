"""Notices which functions run, as cheaply as the interpreter allows."""

from __future__ import annotations

import os
import sys
import threading
from types import CodeType, FrameType
from typing import Any


class Monitor:
    """From Python 3.12. A function reports its first call and then runs at full speed."""

    def __init__(self) -> None:
        self._started: list[CodeType] = []
        self._monitoring = monitoring = vars(sys)["monitoring"]
        self._tool = next(
            (number for number in (4, 3) if monitoring.get_tool(number) is None), None
        )
        note, once = self._started.append, monitoring.DISABLE
        if self._tool is not None:
            monitoring.use_tool_id(self._tool, "doccheck")
            monitoring.register_callback(
                self._tool, monitoring.events.PY_START, lambda code, _: note(code) or once
            )
            monitoring.set_events(self._tool, monitoring.events.PY_START)

    def take(self) -> tuple[list[CodeType], bool]:
        """The code that has run since the last call, and whether that is surely all of it."""
        started = self._started[:]
        del self._started[: len(started)]
        return started, self._tool is not None and bool(self._monitoring.get_events(self._tool))


class Profiler:
    """For older Pythons. cProfile's core is written in C, and so costs less than `sys.settrace`."""

    def __init__(self) -> None:
        self._in_threads: dict[int, CodeType] = {}
        self._has_missed = False
        self._threads: set[str] = set()
        self._kind = type(
            "Profiler", (__import__("_lsprof").Profiler,), {"__call__": self._put_back}
        )
        self._start()
        threading.setprofile(self._enter_thread)

    def take(self) -> tuple[list[CodeType], bool]:
        """As `Monitor.take`."""
        is_whole = (
            sys.getprofile() is self._profiler
            and not self._has_missed
            and not self._has_foreign_thread()
        )
        self._profiler.disable()
        started = [
            *(entry.code for entry in self._profiler.getstats()),
            *self._in_threads.copy().values(),
        ]
        self._start()
        return started, is_whole

    def _start(self) -> None:
        self._profiler: Any = self._kind(subcalls=False, builtins=False)
        self._profiler.enable()

    def _enter_thread(self, frame: FrameType, event: str, argument: object) -> None:
        self._threads.add(str(threading.get_native_id()))
        self._note(frame, event, argument)
        sys.setprofile(self._note)

    def _has_foreign_thread(self) -> bool:
        """Whether compiled code has started a thread, whose calls into Python no profiler sees."""
        return (
            sys.platform == "linux" and len(set(os.listdir("/proc/self/task")) - self._threads) > 1
        )

    def _note(self, frame: FrameType, event: str, argument: object) -> None:
        self._in_threads[id(frame.f_code)] = frame.f_code

    def _put_back(self, *event: object) -> None:
        """The checked code has replaced the profiler for a while, and then set it as a function."""
        self._has_missed = True
        sys.setprofile(None)


def start() -> Monitor | Profiler:
    return Monitor() if hasattr(sys, "monitoring") else Profiler()
