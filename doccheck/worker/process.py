"""The worker's own process: its folders, its children, and its forks if it is a warm process."""

from __future__ import annotations

import gc
import os
import random
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import product
from types import FrameType
from typing import Any

from ..frameworks import GENERATORS, fork_obstacles
from ..frameworks.after_import import when_imported
from . import Message
from .channel import Channel, libc
from .origins import PROJECT, importer_of, watch

_PR_SET_CHILD_SUBREAPER = 36
_MADV_COLLAPSE = 25
# Only the mappings whose size in bytes is in this range are moved to huge pages.
_HUGE_SIZES = range(2 << 20, 1 << 30)
# No code waits for these threads. Linux keeps the first 15 characters of a name.
_DISPENSABLE_THREADS = (
    "jemalloc_bg_thd",  # Returns freed memory to the system, in polars and pyarrow.
    "polars-ooc-clea",  # Deletes the files that polars has spilled to disk.
)
# The environment variables that name the worker's folders, with the values that they were given.
folder_variables: dict[str, str] = {}


def enter_folders(work: str, temporary: str, variables: Iterable[str]) -> None:
    """Points these variables at `temporary`. One that an import has pointed elsewhere stays."""
    os.chdir(work)
    if not folder_variables or tempfile.tempdir == folder_variables.get("TMPDIR"):
        tempfile.tempdir = None
    for name, folder in {**dict.fromkeys(variables, temporary), "PWD": os.getcwd()}.items():
        if name not in folder_variables or os.environ.get(name) == folder_variables[name]:
            os.environ[name] = folder
        folder_variables[name] = folder


def adopt_orphans() -> bool:
    """Keeps daemons among the descendants, where the controller finds them. Only Linux can."""
    is_possible = sys.platform == "linux" and libc is not None
    return is_possible and libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0


def has_child() -> bool:
    """Outside Linux this is not known, and so false."""
    if sys.platform == "linux":
        with suppress(ChildProcessError):
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            return True
    return False


def memory_map() -> list[list[str]]:
    """For each mapping its span, mode, offset, device, inode, and the words of its name."""
    if sys.platform != "linux":
        return []
    with open("/proc/self/maps", errors="replace") as maps:
        return [line.split() for line in maps]


class WarmProcess:
    """Watches the imports, so that each fork can behave like a new interpreter that did them.

    A generator that no import has seeded gets a new seed in each example, or all would draw the
    same numbers. It counts as seeded if its `seed_mark` has changed since its framework's import.
    """

    def __init__(self) -> None:
        self._exit_codes: dict[int, int] = {}
        self._asked_for_folder = False
        self._first_marks: dict[str, tuple[Any, object]] = {}  # Each generator, with its mark.
        for name, generator in GENERATORS.items():
            if generator.module:
                when_imported(generator.module, partial(self._note_generator, name))

    def _note_generator(self, name: str, module: Any) -> None:
        with suppress(Exception):  # It is another release, or a project's own module of this name.
            generator = GENERATORS[name].find(module)
            self._first_marks[name] = generator, GENERATORS[name].seed_mark(generator)

    def watch_imports(self) -> None:
        """Until `freeze`, notices new open files, and who asks for the path of either folder."""
        self._open_files = len(os.listdir("/proc/self/fd"))
        look_up = watch(type(os.environ), "__getitem__", self._note_variable)
        self._wrappers: list[tuple[object, str, Any]] = [(type(os.environ), "__getitem__", look_up)]
        # Before Python 3.11, pathlib keeps its own reference to getcwd.
        holders = (os, tempfile, getattr(sys.modules.get("pathlib"), "_normal_accessor", None))
        for holder, name in product(holders, ("getcwd", "getcwdb", "gettempdir", "gettempdirb")):
            if hasattr(holder, name):
                self._wrappers.append((holder, name, watch(holder, name, self._note_folder)))

    def _note_variable(self, caller: FrameType | None, environment: object, name: object) -> None:
        if isinstance(name, (str, bytes)) and os.fsdecode(name) in folder_variables:
            self._note_folder(caller)

    def _note_folder(self, caller: FrameType | None) -> None:
        # Nearly all large packages ask, and few keep the answer. So an installed one does not count
        # until the controller finds that an example has written to such a path.
        self._asked_for_folder |= importer_of(caller) == PROJECT

    def freeze(self) -> Message:
        """Gets ready to fork, and names what a fork would share or lose."""
        for holder, name, wrapper in self._wrappers:
            if getattr(holder, name) is wrapper:
                setattr(holder, name, wrapper.__wrapped__)
        self._random_state = random.getstate()
        self._reseeders: list[Callable[[int], object]] = []
        for name, (generator, first_mark) in self._first_marks.items():
            with suppress(Exception):
                if GENERATORS[name].seed_mark(generator) == first_mark:
                    self._reseeders.append(partial(GENERATORS[name].reseed, generator))
        _settle_memory()
        self._reap()
        threads = _needed_threads()
        found = {
            f"a thread ({', '.join(threads)})": threads,
            "an open file": len(os.listdir("/proc/self/fd")) > self._open_files,
            "a child process": has_child(),
            # A mapped file that still has a name is just as visible to a new interpreter.
            "shared memory": any(
                mode == "rw-s" and rest[-1] == "(deleted)" for _, mode, *rest in memory_map()
            ),
            "another working folder": os.getcwd() != folder_variables["PWD"],
        }
        obstacles = [what for what, is_present in found.items() if is_present]
        return {
            "obstacles": obstacles + fork_obstacles(),
            "asked_for_folder": self._asked_for_folder,
            "modules": list(sys.modules),
        }

    def fork(self, channel: Channel) -> int:
        """Gives the process id of the fork, or 0 in the fork itself."""
        self._reap()
        if pid := channel.fork():
            self._exit_codes.pop(pid, None)
        else:
            os.setsid()
            # Python itself reseeds `random` in every fork, even if its seed was chosen.
            random.setstate(self._random_state)
        return pid

    def reseed(self) -> None:
        """In the fork for an example, gives new seeds to the generators that no import seeded."""
        for reseed in self._reseeders:
            reseed(int.from_bytes(os.urandom(4), "big"))

    def exit_code(self, pid: int) -> int | None:
        """None while that fork is running."""
        self._reap()
        return self._exit_codes.get(pid)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                self._exit_codes[ended[0]] = os.waitstatus_to_exitcode(ended[1])


def _needed_threads() -> list[str]:
    """The names of the threads that a fork would miss, those of compiled code too."""
    in_python = {thread.native_id: thread.name for thread in threading.enumerate()}
    names = set()
    for number in set(map(int, os.listdir("/proc/self/task"))) - {threading.get_native_id()}:
        with suppress(OSError), open(f"/proc/self/task/{number}/comm", "rb") as file:
            name = file.read().decode(errors="replace").strip()
            if name not in _DISPENSABLE_THREADS:
                names.add(in_python.get(number, name))
    return sorted(names)


def _settle_memory() -> None:
    """Exempts all present objects from garbage collection, and moves the memory to huge pages.

    A fork copies one page table entry for each page, and an exit frees it. Huge pages halve that
    time for a large framework. Kernels before 6.1 refuse the advice, which does no harm.
    """
    gc.freeze()
    if libc is None:
        return
    from ctypes import c_size_t, c_void_p

    for span, mode, _, _, _, *name in memory_map():
        start, end = (int(address, 16) for address in span.split("-"))
        if mode == "rw-p" and name in ([], ["[heap]"]) and end - start in _HUGE_SIZES:
            libc.madvise(c_void_p(start), c_size_t(end - start), _MADV_COLLAPSE)
