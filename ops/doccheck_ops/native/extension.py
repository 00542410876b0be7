"""The compiled module of this process, which is built or loaded on first use."""

import os
import threading
import warnings
from pathlib import Path
from typing import Any

from doccheck_ops.native import build

# The flag that Linux sets on a process from its fork until it starts another program.
_FORKED_WITHOUT_EXEC = 0x40

# The module, once a call has needed it.
loaded: Any = None
_failure: build.BuildError | None = None
_warned = False
_forked = False
_lock = threading.Lock()


def module() -> Any:
    """Return the module, or raise an error that says why there is none."""
    if loaded is None and not _load():
        raise build.BuildError(f"the native back end is not available: {_failure}") from _failure
    return loaded


def is_available() -> bool:
    """Whether the native kernels can run. The first time that they cannot, there is a warning."""
    global _warned
    if loaded is not None or _load():
        return True
    if not _warned:
        _warned = True
        warnings.warn(
            f"doccheck_ops runs without its native CPU kernels, which is slower: {_failure}",
            stacklevel=2,
        )
    return False


def _load() -> bool:
    global loaded, _failure
    with _lock:
        if loaded is None and _failure is None:
            try:
                compiled = build.load()
            except build.BuildError as error:
                _failure = error
            else:
                if _forked or _started_by_fork():
                    compiled.work_alone()
                loaded = compiled
    return loaded is not None


def _started_by_fork() -> bool:
    """Notice a fork that came before this module was imported."""
    try:
        fields_after_name = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
        return bool(int(fields_after_name[6]) & _FORKED_WITHOUT_EXEC)
    except (OSError, IndexError):
        return False


def _after_fork() -> None:
    """A forked child has none of its parent's OpenMP threads, and would wait for them for ever."""
    global _forked, _lock
    _forked, _lock = True, threading.Lock()
    if loaded is not None:
        loaded.work_alone()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
