"""Calls a function as soon as a module has been imported, without importing it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

_waiting: dict[str, list[Callable[[ModuleType], object]]] = {}


def when_imported(name: str, callback: Callable[[ModuleType], object]) -> None:
    """The callback runs at once if the module is loaded, or else after its source file has run."""
    if module := sys.modules.get(name):
        callback(module)
        return
    _waiting.setdefault(name, []).append(callback)
    if _Finder not in sys.meta_path and PathFinder in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in _waiting else None
        if spec and isinstance(loader := spec.loader, SourceFileLoader):

            def exec_module(module: ModuleType) -> None:
                del vars(loader)["exec_module"]
                loader.exec_module(module)
                for callback in _waiting.pop(name, ()):
                    callback(module)

            vars(loader)["exec_module"] = exec_module
        return spec
