"""Imports the checked code: this very file, whatever else goes by its name."""

from __future__ import annotations

import gc
import importlib.machinery
import importlib.util
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType

from . import Message
from .warning_filters import filtered


@contextmanager
def gc_paused() -> Iterator[None]:
    """Pauses the garbage collector, which takes a tenth of an import's time and finds little."""
    thresholds = gc.get_threshold()
    gc.set_threshold(0)
    try:
        yield
    finally:
        if gc.get_threshold()[0] == 0:
            gc.set_threshold(*thresholds)


def search_first(roots: Sequence[str]) -> None:
    """site-packages keeps its place, because in front it could shadow the standard library."""
    sys.path[:0] = [root for root in roots if not (root in sys.path and root.endswith("-packages"))]


def installed_version(requirement: str) -> str | None:
    """The version of what a requirement such as `numpy>=2` names. `python` is the interpreter."""
    from importlib import metadata

    name = re.split(r"[^\w.-]", requirement.strip())[0]
    try:
        return sys.version.split()[0] if name == "python" else metadata.version(name)
    except (metadata.PackageNotFoundError, ValueError):
        return None


def preload(names: Sequence[str]) -> Message:
    """Imports the modules of the `preload` setting. The reply names those that are not there."""
    not_installed = []
    for name in names:
        try:
            with gc_paused():
                importlib.import_module(name)
        except BaseException as error:  # Even a skip, or it would skip every example.
            missing = error.name if isinstance(error, ModuleNotFoundError) else None
            if not f"{name}.".startswith(f"{missing}."):
                raise ImportError(f"cannot preload {name}: {error!r}") from error
            not_installed.append(name)
    return {"not_installed": not_installed}


class Loader:
    """Imports from a project's root. `module` is the one that was loaded last."""

    def __init__(self, root: str = "") -> None:
        self.module: ModuleType | None = None
        self._root = root

    def prepare(self, request: Message) -> None:
        """Sets the search path, and runs the imports that the setup code starts with."""
        self._root, *others = request["roots"] or [""]
        search_first([self._root])
        at = 1 if sys.path[0] == self._root else len(sys.path)
        sys.path[at:at] = [folder for folder in others if folder.endswith("src")]
        sys.path += [folder for folder in others if folder not in sys.path]
        with gc_paused():
            exec(compile(request["code"], "<setup>", "exec", dont_inherit=True), {})

    def load(self, request: Message) -> None:
        """Imports a module, or with `file` null just the top package of one."""
        name, file = request["name"], request["file"]
        loaded = getattr(sys.modules.get(name), "__file__", None)
        if loaded == (file or os.path.join(self._root, name, "__init__.py")):
            self.module = sys.modules[name]
            return
        with gc_paused(), filtered(request.get("filters", ())):
            self._prefer_checkout(name.partition(".")[0])
            if file is None:
                if os.path.isfile(os.path.join(self._root, name, "__init__.py")):
                    importlib.import_module(name)
            elif self._is_importable(name, file):
                self.module = importlib.import_module(name)
            else:
                self.module = _load_file(file)

    def _prefer_checkout(self, top: str) -> None:
        """Makes the checkout win over a module of the same name that is loaded or built in."""
        spec = importlib.machinery.PathFinder.find_spec(top, [self._root])
        if spec is None or spec.origin is None or top == "__main__":
            return
        if loaded := sys.modules.get(top):
            usual = getattr(loaded, "__file__", None)
        else:
            usual = getattr(importlib.util.find_spec(top), "origin", None)
        if usual and os.path.realpath(usual) == os.path.realpath(spec.origin):
            return
        for name in [name for name in sys.modules if name.partition(".")[0] == top]:
            del sys.modules[name]
        _execute(spec)

    def _is_importable(self, name: str, file: str) -> bool:
        """Whether `name` leads to the file. An installed package wins over a namespace folder."""
        top, stem = name.partition(".")[0], os.path.splitext(os.path.basename(file))[0]
        if file.endswith((".so", ".pyd", ".pyi", ".pyx", ".pxd", ".pxi")):
            return True
        if (
            "." in stem
            or not file.endswith(".py")
            or name == "__main__"
            or os.path.isfile(file[:-3] + "/__init__.py")
        ):
            return False
        if top == name or os.path.isfile(os.path.join(self._root, top, "__init__.py")):
            return True
        spec = importlib.util.find_spec(top)
        return spec is not None and os.path.join(self._root, top) in (
            spec.submodule_search_locations or ()
        )


def _load_file(file: str) -> ModuleType:
    name = os.path.splitext(os.path.basename(file))[0].replace(".", "_")
    # Under its own name a __main__.py would run its program.
    name = f"_{name}" if name in sys.modules else name
    spec = importlib.util.spec_from_file_location(
        name, file, loader=importlib.machinery.SourceFileLoader(name, file)
    )
    assert spec
    return _execute(spec)


def _execute(spec: importlib.machinery.ModuleSpec) -> ModuleType:
    assert spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
