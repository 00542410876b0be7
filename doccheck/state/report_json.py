"""Writes and reads the JSON report."""

from __future__ import annotations

import dataclasses
import json
import typing
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any

from doccheck.errors import UsageError
from doccheck.model import Cause, Finding, Fix, SkipCause, Span, Status
from doccheck.state.report import FORMAT_VERSION, ExampleRecord, FailureRecord, Report
from doccheck.version import VERSION

_HEAD = {
    "complete": bool,
    "commit": str,
    "shard": str,
    "selection": str,
    "job": str,
    "warnings": tuple[str, ...],
}
_FINDING = {
    "rule": str,
    "path": str,
    "line": int,
    "column": int,
    "message": str,
    "fixable": bool,
    "help": str,
    "cause": Cause,
}
# An example's first failure also has these keys on the example itself.
_EVIDENCE = ("code", "want", "got", "traceback", "hint")
# How each kind of reason begins, for a report without `skip_cause`.
_CAUSES_BY_REASON = {
    "requires": SkipCause.REQUIREMENT,
    "skip:": SkipCause.DIRECTIVE,
    "skip without": SkipCause.DIRECTIVE,
    "skipped itself": SkipCause.SELF,
    "cannot be emulated": SkipCause.NOT_EMULATED,
}


def render(report: Report) -> str:
    """One record a line, which is easy to search and much faster to write than indented JSON."""
    head = {
        "version": FORMAT_VERSION,
        "doccheck": VERSION,
        **{key: getattr(report, key) for key in _HEAD},
    }
    records = {
        "examples": map(_from_example, report.examples),
        "diagnostics": map(_from_finding, report.findings),
    }
    encode = json.JSONEncoder(default=vars).encode
    lists = [
        f' "{key}": [' + ",".join(f"\n  {encode(item)}" for item in items) + "]"
        for key, items in records.items()
    ]
    return ",\n".join([json.dumps(head)[:-1], *lists]) + "}\n"


def _from_example(example: ExampleRecord) -> dict[str, object]:
    first = example.failures[0] if example.failures else FailureRecord(0, example.status)
    evidence = {
        "failure_line": first.line or None,
        **{key: getattr(first, key) for key in _EVIDENCE},
    }
    return {
        **vars(example),
        **evidence,
        "baselined": example.baselined,
        "failures": [*map(vars, example.failures)],
    }


def _from_finding(finding: Finding) -> dict[str, object]:
    derived = {"path": finding.path.as_posix(), "fixable": finding.fix is not None}
    values = {key: derived[key] if key in derived else getattr(finding, key) for key in _FINDING}
    return {key: value for key, value in values.items() if value is not None}


def read(path: Path) -> Report:
    return parse(read_bytes(path), str(path))


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path}: cannot be read: {error.strerror}") from None


def parse_document(text: str | bytes, name: str, kind: str, key: str) -> dict[str, Any]:
    """A report or a baseline, which has our version and a list under `key`."""
    try:
        data = json.loads(text)
    except json.JSONDecodeError as error:
        cause = f"it is cut short or is not JSON: {error.msg}"
        cause = "it holds a merge conflict" if "\n<<<<<<< " in error.doc else cause
        raise UsageError(f"{name}:{error.lineno}: not a valid {kind}: {cause}") from None
    except (ValueError, RecursionError):
        raise UsageError(f"{name}: not a valid {kind}: it is not JSON") from None
    if not isinstance(data, dict) or "version" not in data or key not in data:
        raise UsageError(f"{name}: not a doccheck {kind}: it has no 'version' or no '{key}'")
    if data["version"] != FORMAT_VERSION:
        versions = f"format version {data['version']}, and this doccheck reads {FORMAT_VERSION}"
        raise UsageError(f"{name}: the {kind} has {versions}")
    _values({key: list}, [key], data, name)
    return data


def parse(text: str | bytes, name: str) -> Report:
    data = parse_document(text, name, "report", "examples")
    diagnostics = _values({"diagnostics": list}, (), data, name).get("diagnostics", ())
    return Report(
        [_to_example(item, f"{name}: examples[{at}]") for at, item in enumerate(data["examples"])],
        [_to_finding(item, f"{name}: diagnostics[{at}]") for at, item in enumerate(diagnostics)],
        **_values(_HEAD, (), data, name),
    )


def _to_example(data: Any, where: str) -> ExampleRecord:
    """The first release wrote one failure, on the example itself, and no `skip_cause`."""
    example: ExampleRecord = _record(ExampleRecord, data, where)
    if example.status.is_bad and not example.failures:
        first = {**data, "line": data.get("failure_line") or example.line}
        return dataclasses.replace(example, failures=(_record(FailureRecord, first, where),))
    if example.status is Status.SKIPPED and "skip_cause" not in data:
        for start, cause in _CAUSES_BY_REASON.items():
            if example.reason.lower().startswith(start):
                return dataclasses.replace(example, skip_cause=cause)
    return example


def _to_finding(data: object, where: str) -> Finding:
    values = _values(_FINDING, ("rule", "path", "line", "column", "message"), data, where)
    fix = Fix(()) if values.pop("fixable", False) else None
    return Finding(Span(0, 0), fix=fix, path=Path(values.pop("path")), **values)


@cache
def _fields(kind: type) -> tuple[dict[str, Any], list[str]]:
    """The type of each field of a record, and the names of those without a default."""
    required = [
        field.name for field in dataclasses.fields(kind) if field.default is dataclasses.MISSING
    ]
    return typing.get_type_hints(kind), required


def _record(kind: type, data: object, where: str) -> Any:
    return kind(**_values(*_fields(kind), data, where))


def _values(
    kinds: dict[str, Any], required: typing.Sequence[str], data: object, where: str
) -> dict[str, Any]:
    if not isinstance(data, dict):
        raise UsageError(f"{where}: expected an object")
    if missing := next((key for key in required if data.get(key) is None), None):
        raise UsageError(f"{where}: '{missing}' is missing")
    return {
        key: _value(kind, data[key], f"{where}: {key}")
        for key, kind in kinds.items()
        if data.get(key) is not None
    }


def _value(kind: Any, value: Any, where: str) -> Any:
    arguments = typing.get_args(kind)
    if type(None) in arguments:
        return _value(arguments[0], value, where)
    if kind in (FailureRecord, Cause):
        return _record(kind, value, where)
    if arguments and isinstance(value, list):
        return tuple(_value(arguments[0], item, where) for item in value)
    if not arguments and issubclass(kind, Enum) and value in [member.value for member in kind]:
        return kind(value)
    if not arguments and isinstance(value, int | float if kind is float else kind):
        return value
    raise UsageError(f"{where}: unexpected value {value!r:.60}")
