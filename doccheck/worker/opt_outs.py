"""Reads `__doctest_skip__` and `__doctest_requires__` from a module whose code builds them."""

from __future__ import annotations

import importlib.util
from fnmatch import fnmatchcase
from types import ModuleType
from typing import Any

from .channel import Message
from .imports import Loader
from .requirements import is_installed


def opted_out(owner: Message, module: ModuleType | None) -> list[str] | None:
    """None if the example may run. Otherwise the packages that it lacks, of which there are none if it is skipped."""
    if (
        module is None
    ):  # The example is not to see its module, which still has a say in whether it runs.
        loader = Loader(owner["roots"][0] if owner["roots"] else "")
        loader.load(owner)
        module = loader.module
    name, variables = owner["object"], vars(module)
    if _covers(_strings(variables.get("__doctest_skip__", ()), "__doctest_skip__"), name):
        return []
    required = variables.get("__doctest_requires__", {})
    if not hasattr(required, "items"):
        raise TypeError(f"__doctest_requires__ must be a dictionary, not {required!r}")
    lists = (
        needs
        for key, needs in required.items()
        if _covers(_strings(key, "a key of __doctest_requires__"), name)
    )
    needs = (need for some in lists for need in _strings(some, "a value of __doctest_requires__"))
    return [
        "".join(need.split()) for need in needs if not (_is_importable(need) or is_installed(need))
    ] or None


def _is_importable(name: str) -> bool:
    try:
        return importlib.util.find_spec(name) is not None
    except (ImportError, ValueError):
        return False


def _strings(value: Any, what: str) -> list[str]:
    items = [value] if isinstance(value, str) or not hasattr(value, "__iter__") else list(value)
    if not all(isinstance(item, str) for item in items):
        raise TypeError(f"{what} must be a list of strings, not {value!r}")
    return items


def _covers(patterns: list[str], name: str) -> bool:
    return any(
        fnmatchcase(name, pattern) if name else pattern in (".", "*") for pattern in patterns
    )
