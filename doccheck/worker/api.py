"""Asks loaded objects what they have and how they can be called, without running an example.

Each answer is either certain or UNKNOWN. Nothing is guessed, since a false alarm costs more than a
miss.
"""

from __future__ import annotations

import dis
import importlib.util
import inspect
import pkgutil
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from enum import EnumMeta
from functools import cache
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

UNKNOWN: Any = object()

# What these have depends on the operating system.
_PLATFORM_MODULES = frozenset(
    [
        "asyncio",
        "ctypes",
        "errno",
        "fcntl",
        "mmap",
        "os",
        "resource",
        "select",
        "selectors",
        "signal",
        "socket",
        "stat",
        "subprocess",
        "sys",
        "time",
    ]
)
# Code that uses one of these can give an object any attribute.
_SETS_ANY_ATTRIBUTE = frozenset({"setattr", "__setattr__", "__dict__", "vars", "__class__"})
_IS_COMPILED_TYPE = 1 << 8  # The flag of a type whose attributes cannot be set.


class MissingError(Exception):
    """An object surely lacks an attribute. `choices` are those that it has."""

    def __init__(self, owner: str, name: str, choices: Collection[str], kind: str = "") -> None:
        super().__init__(f"`{owner}` has no {kind}`{name}`")
        self.name = name
        self.choices = [choice for choice in choices if choice != name and choice[:2] != "__"]


class Instance(NamedTuple):
    """Stands for an object that a call of this class would make.

    Attributes:
        is_handed_on: Whether other code was given it, and so may have added attributes.
    """

    kind: type
    is_handed_on: bool = False


class Importer:
    """Imports the project's own packages. Of any other module it sees only what is loaded."""

    def __init__(self, own_packages: Collection[str]) -> None:
        self._own = own_packages

    def module(self, name: str) -> Any:
        parent, _, last = name.rpartition(".")
        if name in sys.modules or not self._is_own(name) or last == "__main__":
            return sys.modules.get(name) or UNKNOWN
        if parent and (package := self.module(parent)) is UNKNOWN:
            return UNKNOWN
        try:
            return importlib.import_module(name)
        except BaseException as error:
            if parent and isinstance(error, ModuleNotFoundError) and error.name == name:
                found = pkgutil.iter_modules(getattr(package, "__path__", ()))
                raise MissingError(parent, last, [item.name for item in found], "module ") from None
            return UNKNOWN

    def attribute(self, owner: Any, name: str) -> Any:
        """Raises MissingError where Python would raise an AttributeError."""
        if type(owner) is Instance:
            return _of_instance(owner, name)
        if issubclass(type(owner), type):
            return _of_class(owner, name)
        return self._of_module(owner, name) if issubclass(type(owner), ModuleType) else UNKNOWN

    def _of_module(self, module: ModuleType, name: str) -> Any:
        names, title = vars(module), module.__name__
        if name in names:
            return names[name]
        is_own = self._is_own(title)
        if is_own:
            try:
                return getattr(module, name)  # A lazy module imports the attribute now.
            except AttributeError:
                pass
            except Exception:
                return UNKNOWN
        is_dynamic = _is_dynamic(type(module)) or ("__getattr__" in names and not is_own)
        if is_dynamic or hasattr(type(module), name) or _may_have_elsewhere(module, name):
            return UNKNOWN
        # Whether a submodule is loaded depends on the imports that came before.
        if is_own and "__path__" in names:
            with suppress(MissingError):
                return self.module(f"{title}.{name}")
        elif "__path__" in names and importlib.util.find_spec(f"{title}.{name}"):
            return UNKNOWN
        raise MissingError(title, name, names)

    def _is_own(self, name: str) -> bool:
        return name.partition(".")[0] in self._own


def _may_have_elsewhere(module: ModuleType, name: str) -> bool:
    """Whether another system or build may give a module this name, as one with CUDA might."""
    if module.__name__ in _PLATFORM_MODULES:
        return True
    try:
        code = module.__spec__.loader.get_code(module.__spec__.name)  # type: ignore[union-attr]
    except Exception:
        code = None
    if code is None:  # It is compiled, or made by other code.
        return module.__name__ not in getattr(sys, "stdlib_module_names", ())
    return name in _stored_names(code, "STORE_NAME") | _stored_names(code, "STORE_GLOBAL")


def _of_class(kind: type, name: str) -> Any:
    found = inspect.getattr_static(kind, name, UNKNOWN)
    if found is not UNKNOWN:
        return _member(kind, found)
    if type(kind) is EnumMeta:  # It is dynamic, but its members are fixed.
        is_missing = not hasattr(kind, name)
    else:
        is_missing = not (_may_gain(kind, name) or _is_dynamic(type(kind)))
    if is_missing:
        raise MissingError(kind.__name__, name, dir(kind))
    return UNKNOWN


def _member(kind: type, found: Any) -> Any:
    """What a class gives for something that it holds."""
    if type(found) is classmethod and type(found.__func__) is FunctionType:
        return MethodType(found.__func__, kind)
    if type(found) is staticmethod:
        return found.__func__
    return found if type(found) is FunctionType or issubclass(type(found), type) else UNKNOWN


def _of_instance(instance: Instance, name: str) -> Any:
    kind, is_open = instance.kind, instance.is_handed_on or _is_dynamic(instance.kind)
    found = inspect.getattr_static(kind, name, UNKNOWN)
    if name in _assigned_attributes(kind) or (found is UNKNOWN and is_open):
        return UNKNOWN
    return MethodType(found, kind) if type(found) is FunctionType else _of_class(kind, name)


def _is_dynamic(kind: type) -> bool:
    """Whether the objects of a class work out their attributes."""
    hooks = (getattr(kind, hook, None) for hook in ("__getattr__", "__getattribute__"))
    return hasattr(kind, "__getattr__") or any(type(hook) is FunctionType for hook in hooks)


def _may_gain(kind: type, name: str) -> bool:
    """Whether a class, or an object of it, may be given this attribute after it is made."""
    for base in kind.__mro__[:-1]:
        is_compiled = base.__flags__ & _IS_COMPILED_TYPE or type(base).__module__.startswith(
            ("pybind", "nanobind")
        )
        initializer = _unwrapped(vars(base).get("__init__"))
        is_hidden = type(initializer) is FunctionType and initializer.__code__.co_name != "__init__"
        if is_compiled or is_hidden or name in getattr(base, "__annotations__", ()):
            return True
    assigned = _assigned_attributes(kind)
    return name in assigned or not assigned.isdisjoint(_SETS_ANY_ATTRIBUTE)


@cache
def _assigned_attributes(kind: type) -> frozenset[str]:
    """The attributes that the methods of a class assign, and their ways to assign any other."""
    names: set[str] = set()
    for base in kind.__mro__:
        for member in vars(base).values():
            if type(function := _unwrapped(member)) is FunctionType:
                names |= _stored_names(function.__code__, "STORE_ATTR")
                names |= _SETS_ANY_ATTRIBUTE.intersection(function.__code__.co_names) - {
                    "__class__"
                }
    return frozenset(names)


def _unwrapped(member: Any) -> Any:
    """The function behind a method's decorators."""
    if type(member) in (classmethod, staticmethod, property):
        member = getattr(member, "__func__", None) or getattr(member, "fset", None)
    return inspect.unwrap(member) if type(member) is FunctionType else member


@cache
def _stored_names(code: CodeType, operation: str) -> frozenset[str]:
    """The names that one kind of instruction assigns, in some code or in the code within it."""
    names = {step.argval for step in dis.get_instructions(code) if step.opname == operation}
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    if operation != "STORE_NAME":
        names = names.union(*(_stored_names(part, operation) for part in inner))
    return frozenset(names)


def signatures(callee: Any) -> Iterator[inspect.Signature]:
    """The signatures that a call has to fit. There is none where they are not known."""
    if type(callee) is FunctionType:
        # A decorator may advertise another signature than the one that its wrapper takes.
        bare = FunctionType(callee.__code__, {}, None, callee.__defaults__, callee.__closure__)
        bare.__kwdefaults__ = callee.__kwdefaults__
        yield inspect.signature(bare)
    elif type(callee) is MethodType:
        yield from map(_without_self, signatures(callee.__func__))
    elif _is_plain_class(callee):
        yield from map(_without_self, signatures(callee.__new__))
        if callee.__new__ is object.__new__:
            initializer = inspect.getattr_static(callee, "__init__")
            if initializer is object.__init__:
                yield inspect.Signature()
            yield from map(_without_self, signatures(initializer))


def result_of(callee: Any) -> Any:
    is_known = _is_plain_class(callee) and callee.__new__ is object.__new__
    return Instance(callee) if is_known else UNKNOWN


def _is_plain_class(value: Any) -> bool:
    """Whether it is a class whose metaclass leaves a call alone."""
    return issubclass(type(value), type) and type(value).__call__ is type.__call__


def _without_self(signature: inspect.Signature) -> inspect.Signature:
    parameters = list(signature.parameters.values())
    has_self = parameters and parameters[0].kind < inspect.Parameter.VAR_POSITIONAL
    return signature.replace(parameters=parameters[1:]) if has_self else signature
