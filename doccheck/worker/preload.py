"""Loads modules ahead of time without letting examples see them.

Every example would otherwise repeat the lazy imports of the code that it calls. But a module that is simply there
would let an example pass that forgot to import it. So preloaded modules are taken out of `sys.modules` and off their
parents, and an import brings back exactly what it would have loaded.
"""

from __future__ import annotations

import builtins
import copy
import importlib
import importlib.util
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any

from . import randomness
from .imports import gc_paused

_hidden: dict[str, ModuleType] = {}
_specs: dict[str, ModuleSpec] = {}
_attached: set[str] = set()  # Those that were an attribute of their parent.
_needs: defaultdict[str, set[str]] = defaultdict(set)


def load_hidden(names: Sequence[str]) -> None:
    before = set(sys.modules)
    with gc_paused(), _recording():
        for name in names:
            with suppress(Exception):  # The example that needs it will meet the error itself.
                importlib.import_module(name)
    loaded = {name: module for name, module in sys.modules.items() if name not in before}
    for name, module in loaded.items():
        spec = getattr(module, "__dict__", {}).get("__spec__")
        # Aliases and made-up modules cannot be found by an import, so they come back with their package.
        if not isinstance(spec, ModuleSpec) or spec.name != name:
            if name.rpartition(".")[0] not in loaded:
                continue
            _needs[name.rpartition(".")[0]].add(name)
        else:
            _specs[name] = spec
        parent, _, attribute = name.rpartition(".")
        holder = getattr(loaded.get(parent) or sys.modules.get(parent), "__dict__", {})
        if holder.get(attribute) is module:
            del holder[attribute]
            _attached.add(name)
        _hidden[name] = sys.modules.pop(name)
    if _Revealer not in sys.meta_path:
        sys.meta_path.insert(0, _Revealer)


def _loading(frame: FrameType | None) -> str | None:
    """The module whose import is under way in or above `frame`."""
    while frame and frame.f_code.co_name != "_load_unlocked":
        frame = frame.f_back
    return frame.f_locals["spec"].name if frame else None


@contextmanager
def _recording() -> Iterator[None]:
    """Notes which modules each module asks for while it loads, those that are loaded already included."""
    bootstrap: Any = sys.modules["_frozen_importlib"]
    statement, function = builtins.__import__, bootstrap._gcd_import
    recording = True

    def note(name: str, package: str | None, level: int, members: Sequence[str] | None) -> None:
        if recording and (importer := _loading(sys._getframe())):
            with suppress(ImportError, ValueError):
                name = importlib.util.resolve_name("." * level + name, package)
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
    revealed, stack = {}, [first]
    while stack:
        name = stack.pop()
        if name in _hidden:
            revealed[name] = sys.modules[name] = _hidden.pop(name)
            stack += [name.rpartition(".")[0], *_needs[name]]
    for name, module in revealed.items():
        parent, _, attribute = name.rpartition(".")
        if name in _attached and parent in sys.modules:
            vars(sys.modules[parent])[attribute] = module
    for name in revealed.keys() & {"numpy.random", "torch", "paddle"}:
        randomness.renew_module(name)


class _Revealer:
    """Finder and loader of hidden modules."""

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if name not in _hidden or name not in _specs:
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
