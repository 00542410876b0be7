"""Writes and reads the JSON report."""

from __future__ import annotations

import dataclasses
import json
import typing
from pathlib import Path
from typing import Any, TypeVar

from doccheck.errors import UsageError
from doccheck.model import Status
from doccheck.report.record import FORMAT_VERSION, DiagnosticRecord, ExampleRecord, Report
from doccheck.version import VERSION

_Record = TypeVar("_Record", ExampleRecord, DiagnosticRecord, Report)


def render(report: Report) -> str:
    """One record a line: easy to search, and many times faster to write than indented JSON."""
    head = {"version": FORMAT_VERSION, "doccheck": VERSION, **vars(report)}
    lists = [
        f' "{key}": [' + ",".join(f"\n  {json.dumps(vars(record))}" for record in head.pop(key)) + "]"
        for key in ("examples", "diagnostics")
    ]
    return ",\n".join([json.dumps(head)[:-1], *lists]) + "}\n"


def read(path: Path) -> Report:
    try:
        return parse(path.read_bytes(), str(path))
    except OSError as error:
        raise UsageError(f"{path}: cannot be read: {error.strerror}") from None


def parse(text: str | bytes, name: str) -> Report:
    try:
        data = json.loads(text)
    except json.JSONDecodeError as error:
        raise UsageError(f"{name}:{error.lineno}: the report is cut short or is not JSON: {error.msg}") from None
    except (ValueError, RecursionError):
        raise UsageError(f"{name}: not a JSON file") from None
    if not isinstance(data, dict) or "version" not in data or "examples" not in data:
        raise UsageError(f"{name}: not a doccheck report: it has no 'version' or no 'examples'")
    if data["version"] != FORMAT_VERSION:
        raise UsageError(f"{name}: has format version {data['version']}, and this doccheck reads {FORMAT_VERSION}")
    return _record(Report, typing.get_type_hints(Report), data, name)


def _record(kind: type[_Record], hints: dict[str, Any], data: object, where: str) -> _Record:
    if not isinstance(data, dict):
        raise UsageError(f"{where}: expected an object")
    values = {}
    for field in dataclasses.fields(kind):
        if data.get(field.name) is not None:
            values[field.name] = _value(hints[field.name], data[field.name], f"{where}: {field.name}")
        elif field.default is field.default_factory is dataclasses.MISSING:
            raise UsageError(f"{where}: '{field.name}' is missing")
    return kind(**values)


def _value(kind: Any, value: Any, where: str) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is list and isinstance(value, list):
        hints = typing.get_type_hints(arguments[0])
        return [_record(arguments[0], hints, item, f"{where}[{at}]") for at, item in enumerate(value)]
    if origin is tuple and isinstance(value, list):
        return tuple(_value(arguments[0], item, where) for item in value)
    if kind is Status and value in [status.value for status in Status]:
        return Status(value)
    if origin not in (list, tuple) and isinstance(value, int | float if kind is float else kind):
        return value
    raise UsageError(f"{where}: unexpected value {value!r:.60}")
