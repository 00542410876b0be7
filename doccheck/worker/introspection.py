"""Reads from an imported module what its source does not spell out: docstrings and opt-outs."""

from __future__ import annotations

import importlib.util
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from types import ModuleType
from typing import Any

from . import Message
from .imports import Loader, installed_version


def read_docs(module: ModuleType | None, targets: list[str]) -> Message:
    """The texts with a prompt, each with the public name of its object.

    They are those of the module, of what it defines, and of the dotted names in `targets`.
    """
    assert module
    found: dict[str, tuple[str, str]] = {}
    texts = set()
    named = [(target, _dotted_attribute(module, target)) for target in targets]
    for name, value in [
        ("", module),
        *_members(module, "", _own_module_names(module), set()),
        *named,
    ]:
        with suppress(Exception):
            is_test = name.startswith("__test__") and isinstance(value, str)
            text = value if is_test else value.__doc__
            is_own = isinstance(value, (type, str)) or text != type(value).__doc__
            if not isinstance(text, str) or ">>>" not in text or text in texts:
                continue
            if is_own and not _is_inherited(module, name, value, text):
                texts.add(text)
                found[name] = text, _public_name(module, name)
    return {"docs": found}


def _is_inherited(module: ModuleType, name: str, value: object, text: str) -> bool:
    """Whether the text is a base class's, an overridden member's, or another package's."""
    path, _, last = name.rpartition(".")
    holder = _dotted_attribute(module, path) if path else None
    sources = [*_bases(value), *(vars(base).get(last) for base in _bases(holder))]
    if isinstance(holder, type) or hasattr(value, "__wrapped__"):
        original = inspect.unwrap(value.fget if isinstance(value, property) else value)  # type: ignore[arg-type]
        home = sys.modules.get(getattr(original, "__module__", None) or "")
        # What another package's helper has made claims that module, but cannot be found there.
        if home and home.__name__.partition(".")[0] != module.__name__.partition(".")[0]:
            sources.append(_dotted_attribute(home, getattr(original, "__qualname__", "")))
    texts = (
        getattr(source, "__func__", source).__doc__ for source in sources if source is not None
    )
    return any(isinstance(other, str) and other.split() == text.split() for other in texts)


def _bases(value: object) -> list[type]:
    """The base classes whose docstrings are checked in their own place. Local ones have none."""
    bases = value.__mro__[1:] if isinstance(value, type) else ()
    return [base for base in bases if "<locals>" not in base.__qualname__]


def _public_name(module: ModuleType, name: str) -> str:
    """The shortest public name that leads to the object, or else its name in this module."""
    first, dot, rest = name.partition(".")
    value, parts = vars(module).get(first, module), module.__name__.split(".")
    homes = [".".join(parts[:length]) for length in range(1, len(parts) + 1)]
    with suppress(Exception):
        homes.append(value.__module__ or "")
    names = []
    for home in homes:
        if home not in sys.modules or "._" in f".{home}":
            continue
        for key, exported in list(vars(sys.modules[home]).items()):
            is_its_name = key == first or first.startswith("_")
            if exported is value and is_its_name and not key.startswith("_"):
                names.append(f"{home}.{key}{dot}{rest}")
    own = f"{module.__name__}.{name}".rstrip(".")
    return min(names, key=lambda public: public.count("."), default=own)


def _dotted_attribute(value: object, name: str) -> object:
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
                inner = homes | _own_module_names(value) if isinstance(value, ModuleType) else homes
                yield from _members(value, f"{prefix}{name}.", inner, seen)


def _is_submodule(module: ModuleType, holder: object) -> bool:
    """Whether an extension made this module itself, as pybind11's `def_submodule` does."""
    file = vars(holder).get("__file__") or ""
    if not isinstance(holder, ModuleType) or file.endswith(".py"):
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


def _own_module_names(module: ModuleType) -> set[str]:
    """The module names that its own objects may claim."""
    if (getattr(module, "__file__", None) or "").endswith(".py"):
        return {module.__name__}
    # An extension's objects often claim its package, its bare name, or its public counterpart.
    parts = module.__name__.split(".")
    homes = {".".join([*parts[:-1], parts[-1].lstrip("_")])}
    for cut in range(len(parts)):
        homes.update((".".join(parts[: cut + 1]), ".".join(parts[cut:])))
    return homes


def opted_out(
    owner: Message, module: ModuleType | None, ask: Callable[[Message], Message]
) -> list[str] | None:
    """Asks `__doctest_skip__` and `__doctest_requires__`, which a module's code may build.

    Returns None if the example may run. Otherwise it returns the packages that the example lacks,
    of which there are none if it is simply skipped.
    """
    if module is None:  # The example is not to see its module, which still has a say.
        loader = Loader(owner["roots"][0] if owner["roots"] else "")
        loader.load(owner)
        module = loader.module
    is_skipped, needs = opt_outs(vars(module), owner["object"])
    if is_skipped:
        return []
    # The controller compares the versions, since this interpreter may lack `packaging`.
    versions = {need: installed_version(need) for need in needs if not _is_importable(need)}
    unmet: list[str] = ask({"versions": versions})["unmet"] if versions else []
    return unmet or None


def opt_outs(variables: Mapping[str, Any], name: str) -> tuple[bool, list[str]]:
    """Whether a module's `__doctest_skip__` lists a name, and its `__doctest_requires__` for it.

    Raises TypeError if either variable is malformed.
    """
    if _matches_any(_strings(variables.get("__doctest_skip__", ()), "__doctest_skip__"), name):
        return True, []
    required = variables.get("__doctest_requires__", {})
    if not hasattr(required, "items"):
        raise TypeError(f"__doctest_requires__ must be a dictionary, not {required!r}")
    needs = []
    for key, value in required.items():
        if _matches_any(_strings(key, "a key of __doctest_requires__"), name):
            needs += _strings(value, "a value of __doctest_requires__")
    return False, ["".join(need.split()) for need in needs]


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


def _matches_any(patterns: list[str], name: str) -> bool:
    return any(
        fnmatchcase(name, pattern) if name else pattern in (".", "*") for pattern in patterns
    )
