"""Finds the class that `doccheck codemod` names, and the flags that it takes."""

from __future__ import annotations

import argparse
import importlib
import inspect
import os
import sys
import traceback
from pathlib import Path
from typing import Any

import libcst
from libcst.codemod import Codemod, CodemodCommand

from doccheck.errors import UsageError, did_you_mean

CodemodClass = type[libcst.CSTTransformer] | type[Codemod]
_LIBCST_COMMANDS = "libcst.codemod.commands"
_FLAG_TYPES = {"int": int, "float": float}
_NOT_THE_CODEMOD = (
    f"{Path(__file__).parents[2]}{os.sep}",
    os.path.dirname(importlib.__file__),
    "<",
)


def load_class(name: str) -> CodemodClass:
    """Looks in the working folder, then among the installed modules, and then among libcst's own commands."""
    module_name, _, class_name = name.replace(":", ".").rpartition(".")
    if (
        not all(part.isidentifier() for part in (*module_name.split("."), class_name))
        or class_name == "py"
    ):
        raise UsageError(
            f"{name}: expected a codemod as module.Class, such as rename.RenameCommand"
        )
    offered: list[str] | None = None
    for module in filter(None, map(_imported, (module_name, f"{_LIBCST_COMMANDS}.{module_name}"))):
        if _is_codemod(found := getattr(module, class_name, None)):
            return found  # type: ignore[return-value]
        if found is not None:
            raise UsageError(f"{name} is neither a libcst.CSTTransformer nor a libcst codemod")
        offered = [
            *(offered or ()),
            *(key for key, value in vars(module).items() if _is_codemod(value)),
        ]
    if offered is None:
        raise UsageError(
            f"{name}: no module {module_name} in the working folder, installed, or in {_LIBCST_COMMANDS}"
        )
    raise UsageError(
        f"{name}: {module_name} has no class {class_name}{did_you_mean(class_name, offered)}"
    )


def add_flags(kind: CodemodClass, parser: argparse.ArgumentParser) -> None:
    """A command declares its flags. For any other class each parameter of its constructor becomes one."""
    if issubclass(kind, CodemodCommand) and kind.add_args is not CodemodCommand.add_args:
        kind.add_args(parser)
        return
    parameters = list(inspect.signature(kind.__init__).parameters.values())[
        2 if issubclass(kind, Codemod) else 1 :
    ]
    for one in (
        one for one in parameters if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)
    ):
        is_required = one.default is one.empty
        annotation = type(one.default) if one.annotation is one.empty else one.annotation
        written = str(getattr(annotation, "__name__", annotation))
        how: dict[str, Any] = (
            {"action": argparse.BooleanOptionalAction}
            if written == "bool"
            else {"type": _FLAG_TYPES.get(written, str)}
        )
        flags = dict.fromkeys(
            f"--{spelling}" for spelling in (one.name, one.name.replace("_", "-"))
        )
        parser.add_argument(
            *flags, required=is_required, default=None if is_required else one.default, **how
        )


def described(error: BaseException) -> str:
    """An exception on one line, with the last line of the codemod's own code that ran."""
    frames = [
        one
        for one in traceback.extract_tb(error.__traceback__)
        if not one.filename.startswith(_NOT_THE_CODEMOD)
    ]
    own = [one for one in frames if not one.filename.startswith(os.path.dirname(libcst.__file__))]
    place = (
        f" at {own[-1].filename.removeprefix(os.path.join(os.getcwd(), ''))}:{own[-1].lineno}"
        if own
        else ""
    )
    return f"{type(error).__name__}{place}: {' '.join(str(error).split())[:300]}".removesuffix(": ")


def _is_codemod(found: object) -> bool:
    return isinstance(found, type) and issubclass(found, libcst.CSTTransformer | Codemod)


def _imported(name: str) -> object | None:
    folder = os.getcwd()
    sys.path.insert(0, folder)
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            return None
        raise UsageError(f"cannot import {name}: {described(error)}") from None
    finally:
        sys.path.remove(folder)
