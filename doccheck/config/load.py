"""Reads settings: defaults, then the presets, then the settings file, then flags.

Each value is checked against the annotation of its setting.
"""

import ast
import keyword
import math
import os
import re
import sys
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal

from doccheck.config.schema import Replacement, Settings
from doccheck.errors import UsageError, did_you_mean
from doccheck.frameworks import PROBES
from doccheck.model import DEVICES, FLAGS, MOST_RANKS, BadDirectiveError, parse_directives
from doccheck.worker.warning_filters import parse_filter

Presets = Mapping[str, Mapping[str, object]]
SETTINGS_FILE = "pyproject.toml"
# A later layer adds to these lists instead of replacing them. So do all tables.
_ADDITIVE = (
    *("allow_unmet", "capability", "exclude", "extend_select"),
    *("flags", "ignore", "include", "known_requirements"),
)
_TYPE_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "a string",
    Path: "a path",
}
# What may be given for a type, where that is more than the type itself.
_ACCEPTED: dict[type, tuple[type, ...]] = {
    float: (int, float),
    Path: (str, os.PathLike),
    str: (str, os.PathLike),
}
# Text that was pasted from a web page has these, and they are hard to tell from what TOML takes.
_LOOK_ALIKES = {"\xa0": "a non-breaking space", "\u201c": "curly quotes", "\u2018": "curly quotes"}
_KNOWN_BLOCKS = ("code-block", "doctest", "testcleanup", "testcode", "testoutput", "testsetup")


# Layers of settings


def read_settings(
    file: Path | None, options: Mapping[str, object], presets_of: Callable[[Settings], Presets]
) -> Settings:
    """The settings in a file, under the options. `presets_of` knows the presets of plug-ins too."""
    table = (_table(file) if file else None) or {}
    root = file.absolute().parent if file else Path.cwd()
    given = {key: value for key, value in options.items() if value is not None}
    from_file = _layer(table, root, lambda key: f"{_place(file, key)}: {key}")
    from_flags = _layer(given, Path.cwd(), lambda key: f"--{key.replace('_', '-')}")
    if "setup" in from_flags:
        from_file.pop("setup", None)  # Only a preset's code is added to.
    own = from_file | from_flags
    from_presets = {}
    if chosen := own.get("preset"):
        presets = presets_of(Settings(root=root, plugins=own.get("plugins", ())))
        names = [chosen] if isinstance(chosen, str) else list(dict.fromkeys(chosen))
        try:
            _check_choices(names, list(presets))
        except UsageError as error:
            place = "--preset" if "preset" in from_flags else f"{_place(file, 'preset')}: preset"
            raise UsageError(f"{place}: {error}") from None
        from_presets = _stacked(_layer(presets[name], root, str) for name in names)
        if len(names) > 1:
            # A flag that any of them turns on comes last and so wins: its examples need it.
            flags = sorted(from_presets.get("flags", ()), key=lambda flag: flag[0] != "-")
            from_presets["flags"] = tuple(flags)
    settings = Settings(root=root, **_stacked([from_presets, from_file, from_flags]))
    if settings.emulate_gpu and settings.device == "gpu":
        raise UsageError(
            "--device gpu asks for a real GPU and --emulate-gpu for a stand-in: choose one"
        )
    return settings


def _stacked(layers: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for layer in layers:
        # A later layer has the last word on a rule: its `select` starts afresh, and a rule that
        # it adds is no longer ignored.
        if "select" in layer:
            values["extend_select"] = values["ignore"] = ()
        added = layer.get("extend_select", ())
        values["ignore"] = tuple(name for name in values.get("ignore", ()) if name not in added)
        for name, value in layer.items():
            if name in values and name == "setup":
                values[name] += f"\n{value}"
            elif name in values and name in _ADDITIVE:
                values[name] += value
            elif name in values and isinstance(value, dict):
                values[name] |= value
            else:
                values[name] = value
    return values


def check_preset(name: str, table: Mapping[str, object]) -> None:
    """Raises UsageError unless the table holds valid settings that a preset can set."""
    values = _layer(table, Path.cwd(), lambda key: f"preset {name}: {key}")
    for key in ("plugins", "preset"):
        if key in values:
            raise UsageError(f"preset {name}: a preset cannot set `{key}`")


def _layer(
    table: Mapping[str, object], folder: Path, describe: Callable[[str], str]
) -> dict[str, Any]:
    """The checked values of a table. `describe` says where a faulty key stands."""
    values = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        try:
            if name not in setting_types():
                known = [name.replace("_", "-") for name in setting_types()]
                raise UsageError(f"unknown setting{did_you_mean(key, known)}")
            values[name] = checked(name, value, folder)
        except UsageError as error:
            raise UsageError(f"{describe(key)}: {error}") from None
    return values


# Settings files


def nearest_file(folder: Path) -> Path | None:
    """The first `pyproject.toml` with a `[tool.doccheck]` table, in a folder or above it."""
    for above in (folder, *folder.parents):
        file = above / SETTINGS_FILE
        # The search for the word keeps a fault in some other project's file from being ours.
        if os.path.isfile(file) and "doccheck" in read_text(file) and _table(file) is not None:
            return file
    return None


def read_text(file: Path) -> str:
    try:
        data = file.read_bytes()
        text = data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")
        return re.sub(r"\r\n?", "\n", text)
    except OSError as error:
        raise UsageError(f"{file}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(
            f"{file}:{line}: not valid UTF-8; save the file in that encoding"
        ) from None


def _table(file: Path) -> Mapping[str, object] | None:
    """doccheck's table. In a file other than `pyproject.toml` its header may be left out."""
    document = parse_toml(file, read_text(file))
    tool = document.get("tool")
    table = tool.get("doccheck") if isinstance(tool, dict) else None
    if table is not None and not isinstance(table, dict):
        raise UsageError(f"{_place(file, 'doccheck')}: tool.doccheck must be a table")
    return document if table is None and file.name != SETTINGS_FILE else table


def parse_toml(file: Path, text: str) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        return dict(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        if not (found := re.search(r"line (\d+)", str(error))):
            raise UsageError(f"{file}: not valid TOML: {error}") from None
        line = text.split("\n")[int(found[1]) - 1]
        hints = (f"; the line holds {name}" for odd, name in _LOOK_ALIKES.items() if odd in line)
        raise UsageError(f"{file}:{found[1]}: not valid TOML: {error}{next(hints, '')}") from None


def _place(file: Path | None, key: str) -> str:
    """`file:line` of a key, which the TOML parser does not keep."""
    text = read_text(file) if file else ""
    pattern = re.compile(
        rf"""(?:^|[.{{,])[ \t]*["']?{re.escape(key)}["']?[ \t]*[=\].]""", re.MULTILINE
    )
    found = pattern.search(text, max(text.find("[tool.doccheck"), 0))
    return f"{file}:{text.count(chr(10), 0, found.end()) + 1}" if found else str(file)


# Single values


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
            return _checked_setup(result)
        case "python" if os.sep in result or "/" in result or (folder / result).is_dir():
            # A virtual environment's interpreter is a link, which must not be followed out of it.
            return os.path.abspath(folder / os.path.expanduser(result))
        case "flags":
            _check_choices((flag.lstrip("+-").upper() for flag in result), sorted(FLAGS))
        case "frameworks":
            _check_choices(result, list(PROBES))
        case "device_aliases":
            _check_choices((device.upper() for device in result.values()), DEVICES)
        case "block_aliases":
            _check_choices(result.values(), _KNOWN_BLOCKS)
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
            _check_no_device(result)
        case "probes":
            _check_no_device(result)
            for code in result.values():
                _check_probe(code)
    return result


def parse_shard(text: str) -> tuple[int, int]:
    """K and N of "K/N"."""
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"expected K/N with K from 1 to N, such as 1/4, got {text!r}")
    return int(match[1]), int(match[2])


def _checked_setup(code: str) -> str:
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


def _check_no_device(names: Iterable[str]) -> None:
    for name in names:
        if name.removeprefix("env:").upper() in DEVICES:
            raise UsageError(f"{name} is a device, and devices are probed, never declared")


def _check_probe(code: str) -> None:
    try:
        statements = ast.parse(code).body
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"not valid Python: {error}") from None
    if not statements or not isinstance(statements[-1], ast.Expr):
        raise UsageError(f"a probe must end in an expression, which is its answer; got {code!r}")


def _replacement(table: dict[str, object]) -> Replacement:
    _check_choices(table, Replacement._fields)
    name, advice = (_converted(str, table.get(key, ""), Path()) for key in Replacement._fields)
    if not all(part.isidentifier() and not keyword.iskeyword(part) for part in name.split(".")):
        raise UsageError(f"expected a dotted name as the replacement, got {name!r}")
    return Replacement(name, advice)


def _check_choices(values: Iterable[object], choices: Sequence[str]) -> None:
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
        _check_choices([value], arguments)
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
    fits = kind is bool if isinstance(value, bool) else isinstance(value, _ACCEPTED.get(kind, kind))
    if not fits or (kind is float and not math.isfinite(value)):
        raise UsageError(f"expected {_TYPE_NAMES[kind]}, got {value!r}")
    return folder / value if kind is Path else kind(value)
