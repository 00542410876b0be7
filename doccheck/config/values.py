"""Checks one value against the annotation of its setting."""

from __future__ import annotations

import ast
import keyword
import math
import os
import re
import typing
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal

from doccheck.config.schema import Replacement, Settings
from doccheck.errors import UsageError, did_you_mean
from doccheck.frameworks import PROBES
from doccheck.model import DEVICES, FLAGS, MOST_RANKS, BadDirectiveError, parse_directives
from doccheck.worker.warning_filters import parse_filter

_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "a string",
    Path: "a path",
}
_ACCEPTED: dict[type, tuple[type, ...]] = {
    float: (int, float),
    Path: (str, os.PathLike),
    str: (str, os.PathLike),
}


@cache
def setting_types() -> dict[str, Any]:
    return {name: kind for name, kind in typing.get_type_hints(Settings).items() if name != "root"}


_KNOWN_BLOCKS = ("code-block", "doctest", "testcleanup", "testcode", "testoutput", "testsetup")


def checked(name: str, value: object, folder: Path) -> Any:
    """`value` in the form that `Settings` holds. Relative paths start at `folder`."""
    if name == "setup" and isinstance(value, list | tuple):
        value = "\n".join(_converted(tuple[str, ...], value, folder))
    if name == "preset" and isinstance(value, list | tuple):
        return _converted(tuple[str, ...], value, folder)
    result = _converted(setting_types()[name], value, folder)
    match name:
        case "timeout" | "jobs" | "memory_limit" | "ranks" if result <= 0:
            raise UsageError(f"expected a number above 0, got {value!r}")
        case "ranks" if result > MOST_RANKS:
            raise UsageError(f"expected at most {MOST_RANKS}, got {value!r}")
        case "rtol" | "atol" if result < 0:
            raise UsageError(f"expected a number of 0 or more, got {value!r}")
        case "shard":
            parse_shard(result)
        case "setup":
            return _setup(result)
        case "python" if os.sep in result or "/" in result or (folder / result).is_dir():
            # A virtual environment's interpreter is a link, which must not be followed out of it.
            return os.path.abspath(folder / os.path.expanduser(result))
        case "flags":
            check_choices((flag.lstrip("+-").upper() for flag in result), sorted(FLAGS))
        case "frameworks":
            check_choices(result, list(PROBES))
        case "device_aliases":
            check_choices((device.upper() for device in result.values()), DEVICES)
        case "block_aliases":
            check_choices(result.values(), _KNOWN_BLOCKS)
        case "directive_aliases" | "markers":
            is_alias = name == "directive_aliases"
            return dict(_with_directives(*item, is_alias=is_alias) for item in result.items())
        case "filterwarnings":
            for text in result:
                try:
                    parse_filter(text)
                except ValueError as error:
                    raise UsageError(f"{text!r}: {error}") from None
        case "skip":
            for key, reason in result.items():
                if not reason.strip():
                    raise UsageError(f"expected a reason for skipping {key}")
        case "capability":
            _no_devices(result)
        case "probes":
            _no_devices(result)
            for code in result.values():
                _probe(code)
    return result


def parse_shard(text: str) -> tuple[int, int]:
    """K and N of "K/N"."""
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"expected K/N with K from 1 to N, such as 1/4, got {text!r}")
    return int(match[1]), int(match[2])


def _setup(code: str) -> str:
    # xdoctest's --global-exec takes a written-out \n as a line end, so that is tried second.
    errors = []
    for spelling in (code, code.replace("\\n", "\n")):
        try:
            compile(spelling, "setup", "exec", dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            errors.append(error)
        else:
            return spelling
    raise UsageError(f"not valid Python: {errors[0]}")


def _with_directives(key: str, text: str, *, is_alias: bool) -> tuple[str, str]:
    if not (key.isidentifier() if is_alias else key.strip()):
        raise UsageError(
            f"expected {'the name of a flag' if is_alias else 'some text'} as a key, got {key!r}"
        )
    try:
        directives = list(parse_directives(text))
    except BadDirectiveError as error:
        raise UsageError(f"{key}: {error}") from None
    if any(directive.name == "TIMEOUT" and not directive.enable for directive in directives):
        raise UsageError(f"{key}: TIMEOUT cannot be turned off")
    return key.upper() if is_alias else key, text


def _no_devices(names: Iterable[str]) -> None:
    for name in names:
        if name.removeprefix("env:").upper() in DEVICES:
            raise UsageError(f"{name} is a device, and devices are probed, never declared")


def _probe(code: str) -> None:
    try:
        statements = ast.parse(code).body
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"not valid Python: {error}") from None
    if not statements or not isinstance(statements[-1], ast.Expr):
        raise UsageError(f"a probe must end in an expression, which is its answer; got {code!r}")


def _replacement(table: dict[str, object]) -> Replacement:
    check_choices(table, Replacement._fields)
    name, advice = (_converted(str, table.get(key, ""), Path()) for key in Replacement._fields)
    if not all(part.isidentifier() and not keyword.iskeyword(part) for part in name.split(".")):
        raise UsageError(f"expected a dotted name as the replacement, got {name!r}")
    return Replacement(name, advice)


def check_choices(values: Iterable[object], choices: Sequence[str]) -> None:
    for value in values:
        if value not in choices:
            hint = did_you_mean(str(value), choices)
            raise UsageError(f"expected one of {', '.join(choices)}, got {value!r}{hint}")


def _converted(kind: Any, value: Any, folder: Path) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if type(None) in arguments:
        return _converted(arguments[0], value, folder)
    if Replacement in arguments and origin is not dict:
        return _replacement(value) if isinstance(value, dict) else _converted(str, value, folder)
    if origin is Literal:
        check_choices([value], arguments)
        return value
    if origin is tuple:
        if not isinstance(value, list | tuple):
            raise UsageError(f"expected a list, got {value!r}")
        return tuple(_converted(arguments[0], item, folder) for item in value)
    if origin is dict:
        if not isinstance(value, dict):
            raise UsageError(f"expected a table, got {value!r}")
        return {key: _converted(arguments[1], item, folder) for key, item in value.items()}
    # In Python a bool is an int, but `jobs = true` is a mistake.
    fits = isinstance(value, _ACCEPTED.get(kind, kind)) and isinstance(value, bool) == (
        kind is bool
    )
    if not fits or (kind is float and not math.isfinite(value)):
        raise UsageError(f"expected {_NAMES[kind]}, got {value!r}")
    return folder / value if kind is Path else kind(value)
