"""Reads docstrings from imported objects, for those that the source does not spell out."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import ModuleType

from .channel import Message


def read(module: ModuleType | None, targets: list[str]) -> Message:
    """The texts with a prompt, each with the public name of its object.

    They are those of the module, of what it defines, and of the dotted names in `targets`.
    """
    assert module
    found: dict[str, tuple[str, str]] = {}
    texts = set()
    named = [(target, _look_up(module, target)) for target in targets]
    for name, value in [("", module), *_members(module, "", _homes(module), set()), *named]:
        with suppress(Exception):
            text = (
                value if name.startswith("__test__") and isinstance(value, str) else value.__doc__
            )
            is_own = isinstance(value, (type, str)) or text != type(value).__doc__
            if not isinstance(text, str) or ">>>" not in text or text in texts:
                continue
            if is_own and not _is_inherited(module, name, value, text):
                texts.add(text)
                found[name] = text, _public_name(module, name)
    return {"docs": found}


def _is_inherited(module: ModuleType, name: str, value: object, text: str) -> bool:
    """Whether the text is that of a base class, of the member that it overrides, or of another package's object."""
    path, _, last = name.rpartition(".")
    holder = _look_up(module, path) if path else None
    sources = [*_bases(value), *(vars(base).get(last) for base in _bases(holder))]
    if isinstance(holder, type) or hasattr(value, "__wrapped__"):
        original = inspect.unwrap(value.fget if isinstance(value, property) else value)  # type: ignore[arg-type]
        home = sys.modules.get(getattr(original, "__module__", None) or "")
        # Functions that a helper of another package has made claim its module, but cannot be found there.
        is_foreign = home and home.__name__.partition(".")[0] != module.__name__.partition(".")[0]
        sources += [_look_up(home, getattr(original, "__qualname__", ""))] if is_foreign else []
    texts = (
        getattr(source, "__func__", source).__doc__ for source in sources if source is not None
    )
    return any(isinstance(other, str) and other.split() == text.split() for other in texts)


def _bases(value: object) -> list[type]:
    """The base classes whose docstrings are checked in their own place. One that a function defines has none."""
    return (
        [base for base in value.__mro__[1:] if "<locals>" not in base.__qualname__]
        if isinstance(value, type)
        else []
    )


def _public_name(module: ModuleType, name: str) -> str:
    """The shortest dotted name without private parts that leads to the object, or else its name in this module."""
    first, dot, rest = name.partition(".")
    value, parts = vars(module).get(first, module), module.__name__.split(".")
    homes = [".".join(parts[:length]) for length in range(1, len(parts) + 1)]
    with suppress(Exception):
        homes.append(value.__module__ or "")
    own = f"{module.__name__}.{name}".rstrip(".")
    names = [
        f"{home}.{key}{dot}{rest}"
        for home in homes
        if home in sys.modules and not any(part.startswith("_") for part in home.split("."))
        for key, exported in list(vars(sys.modules[home]).items())
        if exported is value and not key.startswith("_") and (key == first or first.startswith("_"))
    ]
    return min(names, key=lambda one: one.count("."), default=own)


def _look_up(value: object, name: str) -> object:
    for part in name.split("."):
        value = getattr(value, part, None)
    return value


def _members(
    holder: object, prefix: str, homes: set[str], seen: set[int]
) -> Iterator[tuple[str, object]]:
    for name, value in list(vars(holder).items()):
        with suppress(Exception):
            if name == "__test__" and isinstance(value, dict):
                yield from ((f"__test__.{key}", item) for key, item in value.items())
            value = value.__func__ if isinstance(value, (staticmethod, classmethod)) else value
            if isinstance(value, ModuleType):
                is_own = _is_submodule(value, holder)
            else:
                is_own = not isinstance(value, str) and _belongs(
                    value, homes, isinstance(holder, type)
                )
            if id(value) in seen or not is_own:
                continue
            seen.add(id(value))
            yield prefix + name, value
            if isinstance(value, (type, ModuleType)):
                inner = homes | _homes(value) if isinstance(value, ModuleType) else homes
                yield from _members(value, f"{prefix}{name}.", inner, seen)


def _is_submodule(module: ModuleType, holder: object) -> bool:
    """Whether an extension made this module itself, as pybind11's `def_submodule` does. It has no file of its own."""
    if not isinstance(holder, ModuleType) or (file := vars(holder).get("__file__") or "").endswith(
        ".py"
    ):
        return False
    own = vars(module)
    return (
        own.get("__spec__") is None
        and own.get("__file__", file) == file
        and own["__name__"] != "__main__"
    )


def _belongs(value: object, homes: set[str], in_class: bool) -> bool:
    origin = getattr(value, "__module__", None)
    return origin is None or origin in homes or (in_class and not isinstance(value, type))


def _homes(module: ModuleType) -> set[str]:
    """The module names that its own objects may claim."""
    if (getattr(module, "__file__", None) or "").endswith(".py"):
        return {module.__name__}
    # An extension's objects often claim its package, its bare name, or the public module that it stands behind.
    parts = module.__name__.split(".")
    ends = (end for cut in range(1, len(parts) + 1) for end in (parts[:cut], parts[cut - 1 :]))
    return set(map(".".join, (*ends, [*parts[:-1], parts[-1].lstrip("_")])))
