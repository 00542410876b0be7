"""Reads settings: defaults, then the preset, then the settings file, then flags."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from doccheck.config.schema import Settings
from doccheck.config.values import check_choices, checked, setting_types
from doccheck.errors import UsageError, did_you_mean

SETTINGS_FILE = "pyproject.toml"
# A later layer adds to these lists instead of replacing them. So do all tables.
_ADDITIVE = (
    *("allow_unmet", "capability", "exclude", "extend_select"),
    *("flags", "ignore", "include", "known_requirements"),
)


def read_settings(
    file: Path | None,
    options: Mapping[str, object],
    presets_of: Callable[[Settings], Mapping[str, Mapping[str, object]]],
) -> Settings:
    """The settings in a file, under the options. `presets_of` knows the presets of plug-ins too."""
    table = (_table(file, explicit=True) if file else None) or {}
    root = file.absolute().parent if file else Path.cwd()
    given = {key: value for key, value in options.items() if value is not None}
    from_file = _layer(table, root, lambda key: f"{_place(file, key)}: {key}")
    from_flags = _layer(given, Path.cwd(), lambda key: f"--{key.replace('_', '-')}")
    own = from_file | from_flags
    from_presets: dict[str, Any] = {}
    if chosen := own.get("preset"):
        presets = presets_of(Settings(root=root, plugins=own.get("plugins", ())))
        names = [chosen] if isinstance(chosen, str) else list(dict.fromkeys(chosen))
        try:
            check_choices(names, list(presets))
        except UsageError as error:
            place = "--preset" if "preset" in from_flags else f"{_place(file, 'preset')}: preset"
            raise UsageError(f"{place}: {error}") from None
        from_presets = _combined([_layer(presets[name], root, str) for name in names])
    values = dict(from_presets)
    for layer in (from_file, from_flags):
        # A later layer has the last word on a rule: its `select` starts afresh, and a rule that
        # it adds is no longer ignored.
        if "select" in layer:
            values["extend_select"] = values["ignore"] = ()
        added = layer.get("extend_select", ())
        values["ignore"] = tuple(name for name in values.get("ignore", ()) if name not in added)
        _add_layer(values, layer, from_presets.get("setup"))
    settings = Settings(root=root, **values)
    if settings.emulate_gpu and settings.device == "gpu":
        raise UsageError(
            "--device gpu asks for a real GPU and --emulate-gpu for a stand-in: choose one"
        )
    return settings


def _add_layer(values: dict[str, Any], layer: Mapping[str, Any], earlier_setup: str | None) -> None:
    for name, value in layer.items():
        if name == "setup" and earlier_setup is not None:
            value = f"{earlier_setup}\n{value}"
        elif name in values and name in _ADDITIVE:
            value = values[name] + value
        elif name in values and isinstance(value, dict):
            value = values[name] | value
        values[name] = value


def _combined(presets: list[dict[str, Any]]) -> dict[str, Any]:
    """A later preset wins, but a flag that any of them turns on is on: its examples need it."""
    values: dict[str, Any] = {}
    for preset in presets:
        _add_layer(values, preset, values.get("setup"))
    if len(presets) > 1:
        values["flags"] = tuple(
            sorted(values.get("flags", ()), key=lambda flag: not flag.startswith("-"))
        )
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
    values = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name not in setting_types():
            known = [name.replace("_", "-") for name in setting_types()]
            raise UsageError(f"{describe(key)}: unknown setting{did_you_mean(key, known)}")
        try:
            values[name] = checked(name, value, folder)
        except UsageError as error:
            raise UsageError(f"{describe(key)}: {error}") from None
    return values


def nearest_file(folder: Path) -> Path | None:
    """The first `pyproject.toml` with a `[tool.doccheck]` table, in a folder or above it."""
    for above in (folder, *folder.parents):
        file = above / SETTINGS_FILE
        if os.path.isfile(file) and _table(file, explicit=False) is not None:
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


def _table(file: Path, *, explicit: bool) -> Mapping[str, object] | None:
    text = read_text(file)
    if not explicit and "doccheck" not in text:
        return None
    document = parse_toml(file, text)
    tool = document.get("tool")
    table = tool.get("doccheck") if isinstance(tool, dict) else None
    if table is None and explicit and file.name != SETTINGS_FILE:
        table = document
    if table is not None and not isinstance(table, dict):
        raise UsageError(f"{_place(file, 'doccheck')}: tool.doccheck must be a table")
    return table


def parse_toml(file: Path, text: str) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        return dict(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(_toml_error(file, text, str(error))) from None


def _toml_error(file: Path, text: str, message: str) -> str:
    found = re.search(r"line (\d+)", message)
    if not found:
        return f"{file}: not valid TOML: {message}"
    line = text.split("\n")[int(found[1]) - 1]
    odd = {"\xa0": "a non-breaking space", "\u201c": "curly quotes", "\u2018": "curly quotes"}
    cause = next(
        (f"; the line holds {name}" for character, name in odd.items() if character in line), ""
    )
    return f"{file}:{found[1]}: not valid TOML: {message}{cause}"


def _place(file: Path | None, key: str) -> str:
    """`file:line` of a key, which the TOML parser does not keep."""
    text = read_text(file) if file else ""
    pattern = re.compile(
        rf"""(?:^|[.{{,])[ \t]*["']?{re.escape(key)}["']?[ \t]*[=\].]""", re.MULTILINE
    )
    found = pattern.search(text, max(text.find("[tool.doccheck"), 0))
    return f"{file}:{text.count(chr(10), 0, found.end()) + 1}" if found else str(file)
