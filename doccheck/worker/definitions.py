"""Lets pickle, typing and inspect find the classes and functions that an example defines.

Those claim to belong to the example's module, as under doctest, so these tools look for them there.
They cannot be put into the module's globals, where they would change what its own code does.
"""

from __future__ import annotations

import builtins
import inspect
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ..frameworks.after_import import after_import

# These modules evaluate a class's annotations in the globals of its module.
_ANNOTATION_READERS = ("typing", "typing_extensions", "dataclasses", "annotationlib", "inspect")


def fork_by_default() -> None:
    """Has multiprocessing fork on Linux. A forkserver's children lack an example's functions."""

    def choose(context: ModuleType) -> None:
        context._default_context._default_context = context._concrete_contexts["fork"]

    if sys.platform == "linux" and sys.version_info >= (3, 14):
        after_import("multiprocessing.context", choose)


class Definitions:
    """Each change to the module or to `inspect` is made only once the example needs it."""

    def __init__(self, namespace: dict[str, Any], module: ModuleType | None) -> None:
        self._namespace, self._module, self._name = namespace, module, namespace.get("__name__")
        self._globals = vars(module) if module else {}
        self._class_files: dict[str, str] = {}
        # The real __main__ needs neither.
        self._gives_attributes = self._gives_globals = module is None

    def before_step(self, code: CodeType) -> None:
        for inner in _inner_code(code):
            if not inner.co_name.startswith("<"):
                self._give_attributes()
            if not inner.co_flags & inspect.CO_OPTIMIZED:  # It is the body of a class.
                if not self._class_files:
                    self._give_source()
                self._class_files[inner.co_name] = inner.co_filename
                if any(name.startswith("__annotat") for name in inner.co_names):
                    self._give_globals()

    def after_step(self, code: CodeType) -> None:
        """Notices classes that a call has made, such as named tuples."""
        if any(map(self._is_defined_here, code.co_names)):
            self._give_attributes()

    def _is_defined_here(self, name: str) -> bool:
        value = self._namespace.get(name)
        # Other objects may run code of their own when they are asked for an attribute.
        is_definition = issubclass(type(value), (type, FunctionType))
        return is_definition and self._claims_module(name, value)

    def _claims_module(self, name: str, value: object) -> bool:
        return (
            value is not self._globals.get(name)
            and getattr(value, "__module__", None) == self._name
        )

    def _give_attributes(self) -> None:
        """pickle asks the module for an attribute."""
        if self._gives_attributes:
            return
        usual = self._globals.get("__getattr__")

        def look_up(name: str) -> object:
            if self._claims_module(name, self._namespace.get(name)):
                return self._namespace[name]
            if usual:
                return usual(name)
            raise AttributeError(f"module {self._name!r} has no attribute {name!r}")

        self._globals["__getattr__"], self._gives_attributes = look_up, True

    def _give_globals(self) -> None:
        """Only the readers of annotations see the example's names in the module's `__dict__`."""
        if self._gives_globals:
            return

        def module_dict(module: ModuleType) -> dict[str, Any]:
            if sys._getframe(1).f_globals.get("__name__") not in _ANNOTATION_READERS:
                return self._globals
            own = {
                name: value
                for name, value in self._namespace.items()
                if self._is_defined_here(name)
            }
            return {**self._namespace, **self._globals, **own}

        kind, self._gives_globals = type(self._module), True
        with suppress(TypeError):
            self._module.__class__ = type(
                kind.__name__, (kind,), {"__dict__": property(module_dict)}
            )

    def _give_source(self) -> None:
        """inspect looks for the source of a class in the file of its module."""
        usual = inspect.getfile

        def getfile(object: Any) -> str:
            name = object.__name__ if isinstance(object, type) else ""
            is_own = name in self._class_files and self._claims_module(name, object)
            return self._class_files[name] if is_own else usual(object)

        inspect.getfile = getfile


def _inner_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _inner_code(constant)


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
