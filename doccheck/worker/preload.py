"""Loads modules ahead of time without letting examples see them.

Every example would otherwise repeat the lazy imports of the code that it calls. But a module that is simply there
would let an example pass that forgot to import it. So preloaded modules are taken out of `sys.modules` and off their
parents, and an import brings back exactly what it would have loaded.

That stands for a real import only while the conditions are as they were when the module loaded. If an example has
changed them by the time of its import, it starts over in a worker that has nothing preloaded.
"""

from __future__ import annotations

import builtins
import copy
import importlib
import importlib.util
import os
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec
from itertools import takewhile
from types import FrameType, ModuleType
from typing import Any

from . import randomness, scratch
from .channel import libc
from .imports import gc_paused

_ABSENT = object()  # None in `sys.modules` blocks an import.
_hidden: dict[str, ModuleType] = {}
_specs: dict[str, ModuleSpec] = {}
_attached: set[str] = set()  # The hidden modules that were an attribute of their parent.
_needs: defaultdict[str, set[str]] = defaultdict(set)  # What each module asked for while it loaded.
_visible: dict[str, ModuleType] = {}  # What `sys.modules` holds, as far as the hidden modules know.
_variables: defaultdict[str | None, dict[str, str]] = defaultdict(
    dict
)  # The environment variables that each one set.
_restored: dict[str, str] = {}  # Those of the modules that have been brought back.
_loaded_under: object = None  # The conditions of the last preload, or None while one is under way.
_start_over: Callable[[], None]


def load_hidden(names: Sequence[str], start_over: Callable[[], None]) -> None:
    global _loaded_under, _start_over
    _loaded_under, _start_over = None, start_over
    before, seeded = set(sys.modules), randomness.seeded()
    with gc_paused(), _recording_imports(), _holding_back_variables():
        for name in names:
            with suppress(Exception):  # The example that needs it will meet the error itself.
                importlib.import_module(name)
    if randomness.seeded() - seeded:
        raise RuntimeError("a preloaded module has seeded a global generator")
    _hide({name: module for name, module in sys.modules.items() if name not in before})
    if _Revealer not in sys.meta_path:
        sys.meta_path.insert(0, _Revealer)
    _visible.clear()
    _visible.update(sys.modules)
    _loaded_under = _conditions()


def _hide(loaded: dict[str, ModuleType]) -> None:
    for name, module in loaded.items():
        spec = getattr(module, "__dict__", {}).get("__spec__")
        parent, _, attribute = name.rpartition(".")
        if isinstance(spec, ModuleSpec) and spec.name == name:
            _specs[name] = spec
        elif parent in loaded:
            _needs[parent].add(
                name
            )  # An import cannot find an alias or a made-up module, so it follows its package.
        else:
            continue
        holder = getattr(loaded.get(parent) or sys.modules.get(parent), "__dict__", {})
        if holder.get(attribute) is module:
            del holder[attribute]
            _attached.add(name)
        _hidden[name] = sys.modules.pop(name)


def _conditions() -> object:
    """What decides how an import goes, and whether the example can notice its warnings."""
    import ctypes

    # The C library's list also has what `os.putenv` and extensions have set.
    environment: Any = ctypes.POINTER(ctypes.c_char_p).in_dll(libc, "environ")
    entries = set(takewhile(bool, environment))
    entries -= {
        os.fsencode(f"{name}={value}")
        for name, value in (*scratch.variables.items(), *_restored.items())
    }
    search = (sys.path[:], sys.meta_path[:], sys.path_hooks[:], builtins.__import__)
    errors = [entry for entry in warnings.filters if entry[0] == "error"]
    showing = (
        warnings.showwarning,
        vars(warnings).get("_showwarnmsg_impl"),
        sys.stdout,
        sys.stderr,
    )
    return entries, id(os.environ), search, errors, showing


def check_conditions() -> None:
    if _hidden and _loaded_under is not None and _conditions() != _loaded_under:
        _start_over()


def _loading(frame: FrameType | None) -> str | None:
    """The module whose import is under way in or above `frame`."""
    while frame and frame.f_code.co_name != "_load_unlocked":
        frame = frame.f_back
    return frame.f_locals["spec"].name if frame else None


@contextmanager
def _holding_back_variables() -> Iterator[None]:
    """Notes which module sets each environment variable, and undoes that until the module is imported."""
    before, putenv = dict(os.environ), os.putenv
    setters: dict[str, str | None] = {}

    def note(name: Any, value: Any) -> None:
        setters[os.fsdecode(name)] = _loading(sys._getframe())
        putenv(name, value)

    os.putenv = note
    try:
        yield
    finally:
        os.putenv = putenv
    for name, module in setters.items():
        if name in os.environ and os.environ[name] != before.get(name):
            _variables[module][name] = os.environ.pop(name)
    os.environ.update(before)


@contextmanager
def _recording_imports() -> Iterator[None]:
    """Notes which modules each module asks for while it loads, those that are loaded already included."""
    bootstrap: Any = sys.modules["_frozen_importlib"]
    statement, function = builtins.__import__, bootstrap._gcd_import
    recording = True

    def note(name: str, package: str | None, level: int, members: Sequence[str] | None) -> None:
        if recording and (importer := _loading(sys._getframe())):
            with suppress(ImportError, ValueError):
                name = importlib.util.resolve_name("." * level + name, package)
                if (
                    members and "*" in members
                ):  # A star also loads the lazy submodules that `__all__` lists.
                    members = getattr(sys.modules.get(name), "__dict__", {}).get("__all__", ())
                _needs[importer].update([name, *(f"{name}.{member}" for member in members or ())])

    def by_statement(
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        note(name, (globals or {}).get("__package__"), level, fromlist)
        return statement(name, globals, locals, fromlist, level)

    def by_function(name: str, package: str | None = None, level: int = 0) -> Any:
        note(name, package, level, ())
        return function(name, package, level)

    builtins.__import__, bootstrap._gcd_import = by_statement, by_function
    try:
        yield
    finally:
        builtins.__import__, bootstrap._gcd_import = statement, function
        recording = False


def _reveal(first: str) -> None:
    check_conditions()
    revealed, stack = {}, [first]
    while stack:
        name = stack.pop()
        # A module that this one needs has been replaced, removed or loaded by hand.
        is_changed = sys.modules.get(name, _ABSENT) is not _visible.get(name, _ABSENT)
        if is_changed and name != first and _loaded_under is not None:
            _start_over()
        if name in _hidden:
            revealed[name] = _visible[name] = sys.modules[name] = _hidden.pop(name)
            stack += [name.rpartition(".")[0], *_needs[name]]
    for name, module in revealed.items():
        parent, _, attribute = name.rpartition(".")
        if name in _attached and parent in sys.modules:
            vars(sys.modules[parent])[attribute] = module
        if name in _variables:
            os.environ.update(_variables[name])
            _restored.update(_variables[name])


class _Revealer:
    """Finder and loader of hidden modules."""

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if name not in _hidden or name not in _specs:
            return None
        # Whoever only looks a module up, as runpy does, gets the real finders' answer.
        if sys._getframe(2).f_code.co_name != "_find_and_load_unlocked":
            return None
        spec = copy.copy(_specs[name])
        spec.loader = cls  # type: ignore[assignment]
        return spec

    @staticmethod
    def create_module(spec: ModuleSpec) -> ModuleType:
        return _hidden[spec.name]

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        assert module.__spec__
        name = module.__spec__.name
        module.__spec__ = _specs[name]
        _reveal(name)
