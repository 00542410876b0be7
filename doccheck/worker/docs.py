"""Reads docstrings from imported objects, for those that the source does not spell out."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from types import ModuleType

from .channel import Message


def read(module: ModuleType | None, targets: list[str]) -> Message:
    """The texts with a prompt: of the module, of what it defines, and of the dotted names in `targets`."""
    assert module
    found: dict[str, str] = {}
    named = [(target, _look_up(module, target)) for target in targets]
    for name, value in [("", module), *_members(module, "", _homes(module), set()), *named]:
        with suppress(Exception):
            text = value if name.startswith("__test__") and isinstance(value, str) else value.__doc__
            is_own = isinstance(value, (type, str)) or text != type(value).__doc__
            if isinstance(text, str) and ">>>" in text and is_own and text not in found.values():
                found[name] = text
    return {"docs": found}


def _look_up(value: object, name: str) -> object:
    for part in name.split("."):
        value = getattr(value, part, None)
    return value


def _members(holder: object, prefix: str, homes: set[str], seen: set[int]) -> Iterator[tuple[str, object]]:
    for name, value in list(vars(holder).items()):
        with suppress(Exception):
            if name == "__test__" and isinstance(value, dict):
                yield from ((f"__test__.{key}", item) for key, item in value.items())
            value = value.__func__ if isinstance(value, (staticmethod, classmethod)) else value
            if id(value) in seen or isinstance(value, (ModuleType, str)) or not _belongs(value, homes, bool(prefix)):
                continue
            seen.add(id(value))
            yield prefix + name, value
            if isinstance(value, type):
                yield from _members(value, f"{prefix}{name}.", homes, seen)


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
