"""Lets pickle, typing and inspect find the classes and functions that an example defines.

Those claim to belong to the example's module, as under doctest, so these tools look for them there.
They cannot be put into the module's globals, where they would change what its own code does.
So hooks are set instead, which a process that runs further examples has to take back.
"""

from __future__ import annotations

import builtins
import inspect
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ..frameworks.after_import import when_imported

# These modules evaluate a class's annotations in the globals of its module.
_ANNOTATION_READERS = ("typing", "typing_extensions", "dataclasses", "annotationlib", "inspect")


def fork_by_default() -> None:
    """Has multiprocessing fork on Linux. A forkserver's children lack an example's functions."""

    def choose(context: ModuleType) -> None:
        context._default_context._default_context = context._concrete_contexts["fork"]

    if sys.platform == "linux" and sys.version_info >= (3, 14):
        when_imported("multiprocessing.context", choose)


class Definitions:
    """Makes each change when it is first needed, and never again: the example may make its own.

    Without a module the example runs in the real `__main__`, which needs no change.
    """

    def __init__(self, namespace: dict[str, Any], module: ModuleType | None) -> None:
        self._namespace, self._module, self._name = namespace, module, namespace.get("__name__")
        self._globals = vars(module) if module else {}
        self._has_attributes = self._has_dict = module is None
        self._class_files: dict[str, str] = {}

    def before_step(self, code: CodeType) -> None:
        """Prepares for the functions and classes in a step, at any depth."""
        for inner in (constant for constant in code.co_consts if isinstance(constant, CodeType)):
            if not inner.co_name.startswith("<"):
                self._provide_attributes()
            if not inner.co_flags & inspect.CO_OPTIMIZED:
                self._before_class(inner)
            self.before_step(inner)

    def _before_class(self, body: CodeType) -> None:
        if not self._class_files:
            inspect.getfile = partial(self._file_of, inspect.getfile)
        self._class_files[body.co_name] = body.co_filename
        if not self._has_dict and any(name.startswith("__annotat") for name in body.co_names):
            self._has_dict = True
            usual, members = type(self._module), {"__dict__": property(self._module_dict)}
            with suppress(TypeError):  # The class of this module cannot be changed.
                self._module.__class__ = type(usual.__name__, (usual,), members)

    def after_step(self, code: CodeType) -> None:
        """Notices classes that a call has made, such as named tuples."""
        if any(map(self._is_defined_here, code.co_names)):
            self._provide_attributes()

    def _provide_attributes(self) -> None:
        if not self._has_attributes:
            self._has_attributes = True
            usual = self._globals.get("__getattr__")
            self._globals["__getattr__"] = partial(self._attribute, usual)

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

    def _attribute(self, usual: Callable[[str], object] | None, name: str) -> object:
        """pickle asks the module for an attribute."""
        if self._claims_module(name, self._namespace.get(name)):
            return self._namespace[name]
        if usual:
            return usual(name)
        raise AttributeError(f"module {self._name!r} has no attribute {name!r}")

    def _module_dict(self, module: ModuleType) -> dict[str, Any]:
        """Only the readers of annotations see the example's names in the module's `__dict__`."""
        if sys._getframe(1).f_globals.get("__name__") not in _ANNOTATION_READERS:
            return self._globals
        own = {
            name: self._namespace[name] for name in filter(self._is_defined_here, self._namespace)
        }
        return {**self._namespace, **self._globals, **own}

    def _file_of(self, usual: Callable[[Any], str], object: Any) -> str:
        """inspect would look for the source of a class in the file of its module."""
        name = object.__name__ if isinstance(object, type) else ""
        is_own = name in self._class_files and self._claims_module(name, object)
        return self._class_files[name] if is_own else usual(object)


@contextmanager
def hooks_restored(module: ModuleType) -> Iterator[None]:
    """For a process that runs further examples: undoes the worker's changes, and redirections."""
    places = [
        *((vars(sys), name) for name in ("stdin", "stdout", "stderr", "displayhook")),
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
    """In a shared worker, also gives an example its own `__main__` and undoes a `chdir`."""
    main, folder = sys.modules["__main__"], os.getcwd()
    sys.modules["__main__"] = own = ModuleType("__main__")
    vars(own).update(vars(main))
    try:
        with hooks_restored(module or own):
            yield
    finally:
        sys.modules["__main__"] = main
        os.chdir(folder)
