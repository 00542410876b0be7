"""Checks one value against the annotation of its setting."""

from __future__ import annotations

import ast
import keyword
import math
import os
import re
import typing
from functools import cache
from pathlib import Path
from typing import Any, Literal

from doccheck.config.schema import Replacement, Settings
from doccheck.errors import UsageError, did_you_mean
from doccheck.frameworks import PROBES
from doccheck.model.dialect import DEVICES, FLAGS, MOST_RANKS
from doccheck.model.directives import BadDirectiveError, parse_directives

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


def checked(name: str, value: object, folder: Path) -> Any:
    """`value` in the form that `Settings` holds. Relative paths start at `folder`."""
    if name == "setup" and isinstance(value, list | tuple):
        value = "\n".join(_converted(tuple[str, ...], value, folder))
    if name == "preset" and isinstance(value, list | tuple):
        return _converted(tuple[str, ...], value, folder)
    result = _converted(setting_types()[name], value, folder)
    if name in ("timeout", "jobs", "memory_limit", "ranks") and result <= 0:
        raise UsageError(f"expected a number above 0, got {value!r}")
    if name == "ranks" and result > MOST_RANKS:
        raise UsageError(f"expected at most {MOST_RANKS}, got {value!r}")
    if name in ("rtol", "atol") and result < 0:
        raise UsageError(f"expected a number of 0 or more, got {value!r}")
    if name == "shard":
        parse_shard(result)
    elif name == "setup":
        return _setup(result)
    elif name == "python" and (os.sep in result or "/" in result or (folder / result).is_dir()):
        # Not resolved: a virtual environment's interpreter is a link, and following it would leave the environment.
        return os.path.abspath(folder / os.path.expanduser(result))
    elif name == "flags":
        for flag in result:
            _one_of(flag.lstrip("+-").upper(), sorted(FLAGS))
    elif name in ("directive_aliases", "markers"):
        return dict(
            _with_directives(key, text, is_alias=name != "markers") for key, text in result.items()
        )
    elif name == "skip" and (bare := [key for key, reason in result.items() if not reason.strip()]):
        raise UsageError(f"expected a reason for skipping {bare[0]}")
    elif name == "frameworks":
        for framework in result:
            _one_of(framework, list(PROBES))
    elif name == "device_aliases":
        for device in result.values():
            _one_of(device.upper(), DEVICES)
    elif name in ("capability", "probes"):
        for claimed in result:
            if claimed.removeprefix("env:").upper() in DEVICES:
                raise UsageError(f"{claimed} is a device, and devices are probed, never declared")
        for code in result.values() if name == "probes" else ():
            _probe(code)
    return result


def parse_shard(text: str) -> tuple[int, int]:
    """K and N of "K/N"."""
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"expected K/N with K from 1 to N, such as 1/4, got {text!r}")
    return int(match[1]), int(match[2])


def _setup(code: str) -> str:
    # xdoctest's --global-exec takes a written-out \n as a line end, so that form is tried second.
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
    if any(one.name == "TIMEOUT" and not one.enable for one in directives):
        raise UsageError(f"{key}: TIMEOUT cannot be turned off")
    return key.upper() if is_alias else key, text


def _probe(code: str) -> None:
    try:
        statements = ast.parse(code).body
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"not valid Python: {error}") from None
    if not statements or not isinstance(statements[-1], ast.Expr):
        raise UsageError(f"a probe must end in an expression, which is its answer; got {code!r}")


def _replacement(table: dict[str, object]) -> Replacement:
    for key in table:
        _one_of(key, Replacement._fields)
    name, advice = (_converted(str, table.get(key, ""), Path()) for key in Replacement._fields)
    if not all(part.isidentifier() and not keyword.iskeyword(part) for part in name.split(".")):
        raise UsageError(f"expected a dotted name as the replacement, got {name!r}")
    return Replacement(name, advice)


def _one_of(value: object, choices: typing.Sequence[str]) -> object:
    if value not in choices:
        raise UsageError(
            f"expected one of {', '.join(choices)}, got {value!r}{did_you_mean(str(value), choices)}"
        )
    return value


def _converted(kind: Any, value: Any, folder: Path) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if type(None) in arguments:
        return _converted(arguments[0], value, folder)
    if Replacement in arguments and origin is not dict:
        return _replacement(value) if isinstance(value, dict) else _converted(str, value, folder)
    if origin is Literal:
        return _one_of(value, arguments)
    if origin is tuple:
        if not isinstance(value, list | tuple):
            raise UsageError(f"expected a list, got {value!r}")
        return tuple(_converted(arguments[0], item, folder) for item in value)
    if origin is dict:
        if not isinstance(value, dict):
            raise UsageError(f"expected a table, got {value!r}")
        return {key: _converted(arguments[1], item, folder) for key, item in value.items()}
    wrong_type = not isinstance(value, _ACCEPTED.get(kind, kind)) or isinstance(value, bool) != (
        kind is bool
    )
    if wrong_type or (kind is float and not math.isfinite(value)):
        raise UsageError(f"expected {_NAMES[kind]}, got {value!r}")
    return folder / value if kind is Path else kind(value)
