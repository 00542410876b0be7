"""Cleans up after an example whose process goes on to run others."""

from __future__ import annotations

import builtins
import inspect
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any


@contextmanager
def hooks_restored(module: ModuleType) -> Iterator[None]:
    """Undoes what the worker's own code changes, which elsewhere ends with its process."""
    places: list[tuple[dict[str, Any], str]] = [
        (vars(sys), "displayhook"),
        (vars(threading), "excepthook"),
        (vars(inspect), "getfile"),
        (vars(builtins), "_"),
        (vars(module), "__getattr__"),
    ]
    before = [{name: holder[name]} if name in holder else {} for holder, name in places]
    kind = type(module)
    try:
        yield
    finally:
        module.__class__ = kind
        for (holder, name), entry in zip(places, before):
            holder.pop(name, None)
            holder.update(entry)


@contextmanager
def cleaned_up(module: ModuleType | None) -> Iterator[None]:
    """Gives an example its own `__main__`, and then puts the streams and working folder back."""
    main, folder = sys.modules["__main__"], os.getcwd()
    streams = sys.stdin, sys.stdout, sys.stderr
    sys.modules["__main__"] = own = ModuleType("__main__")
    vars(own).update(vars(main))
    try:
        with hooks_restored(module or own):
            yield
    finally:
        sys.modules["__main__"] = main
        sys.stdin, sys.stdout, sys.stderr = streams
        os.chdir(folder)
