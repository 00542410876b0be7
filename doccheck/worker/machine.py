"""Looks at the interpreter and the devices. Runs in a process of its own, because asking for a GPU starts CUDA."""

from __future__ import annotations

import ast
import importlib
import importlib.machinery
import importlib.util
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from . import gpus
from .channel import Message
from .requirements import is_installed


def examine(request: Message) -> Message:
    questions = {
        "interpreter": _interpreter,
        "submodule": _submodule,
        "installed": gpus.installed,
        "count": gpus.count,
        "compute": gpus.compute,
        "listing": gpus.listing,
    }
    return questions[request["question"]](request)


def _interpreter(request: Message) -> Message:
    return {
        "version": platform.python_version(),
        "tags": [sys.platform, os.name, platform.python_implementation().lower(), "py3"],
        "path": sys.path,
        "modules": [_look_for(name, roots) for name, roots in request["modules"]],
    }


def probe(request: Message) -> Message:
    """Runs a probe from the settings, whose last expression is its answer."""
    *statements, last = ast.parse(request["code"]).body
    assert isinstance(last, ast.Expr)
    namespace: Message = {}
    exec(compile(ast.Module(statements, []), "<probe>", "exec"), namespace)
    return {"holds": bool(eval(compile(ast.Expression(last.value), "<probe>", "eval"), namespace))}


def _look_for(name: str, roots: list[str]) -> bool | str:
    """Whether a module or distribution is there. Nothing is imported, not even its parents.

    If the name leads into an extension, which only an import can look into, the answer is the name of that extension.
    """
    if name in sys.modules:
        return True
    parts, folders = name.split("."), None
    with _searching(roots):
        for length in range(1, len(parts) + 1):
            # Asking for the last part alone keeps a namespace package from looking for its parent in sys.modules.
            found = (
                finder.find_spec(parts[length - 1], folders) for finder in _finders(top=length == 1)
            )
            spec = next(filter(None, found), None)
            if spec is None:
                break
            is_compiled = (
                isinstance(spec.loader, importlib.machinery.ExtensionFileLoader)
                or spec.origin == "built-in"
            )
            if is_compiled and length < len(parts) and all(part.isidentifier() for part in parts):
                return ".".join(parts[:length])
            locations = spec.submodule_search_locations or []
            folders = list(getattr(locations, "_path", locations))
        else:
            return True
    return is_installed(name)


def _submodule(request: Message) -> Message:
    name, extension = request["name"], request["extension"]
    with _searching(request["roots"]):
        value: object = importlib.import_module(extension)
        # Not every binding library enters its submodules in sys.modules.
        for part in name[len(extension) + 1 :].split("."):
            value = getattr(value, part, None)
        return {
            "exists": isinstance(value, ModuleType)
            or name in sys.modules
            or bool(importlib.util.find_spec(name))
        }


@contextmanager
def _searching(roots: list[str]) -> Iterator[None]:
    usual = sys.path[:]
    # Moving site-packages to the front would let it shadow the standard library.
    sys.path[:0] = [root for root in roots if not (root in usual and root.endswith("-packages"))]
    try:
        yield
    finally:
        sys.path[:] = usual


def _finders(*, top: bool) -> list[importlib.machinery.PathFinder]:
    return sys.meta_path if top else [importlib.machinery.PathFinder]  # type: ignore[list-item, return-value]
