"""A report as plain data, from which every format is made, and the JSON file that holds it."""

from __future__ import annotations

import json
import re
import typing
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from doccheck.errors import UsageError
from doccheck.model import (
    Cause,
    Example,
    Failure,
    Finding,
    Fix,
    Outcome,
    SkipCause,
    Span,
    Status,
    cause_of,
)
from doccheck.version import VERSION

FORMAT_VERSION = 1
_Key = TypeVar("_Key")
_PROMPT = re.compile(r"\s*(?:>>>|\.\.\.(?=\s))?")
_LONGEST_CODE = 160
_MOST_LINES, _WIDEST = 20, 500
# The keys of the JSON file's top level and of a diagnostic, with their types.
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


@dataclass(frozen=True)
class FailureRecord(Failure):
    """A failure with the `code` of its statement, since the file may be gone when it is read.

    Attributes:
        statement: The first line of the statement at fault, by which the baseline knows it. None
            in an older report.
        repeat: How many statements with the same first line stand above it in its example.
    """

    code: str = ""
    statement: str | None = None
    repeat: int = 0

    @classmethod
    def all_of(cls, outcome: Outcome) -> tuple[FailureRecord, ...]:
        statements: dict[int, tuple[str, int]] = {}
        counts = Counter[str]()
        for step in outcome.example.steps if outcome.failures else ():
            code = bare(step.code[0].code)
            statements.setdefault(step.line, (code, counts[code]))
            counts[code] += 1
        records = []
        for failure in outcome.failures:
            at_fault = failure.step_of(outcome.example)
            lines = at_fault.code[:_MOST_LINES] if at_fault else ()
            statement, repeat = statements.get(failure.line, ("", 0))
            code = "\n".join(f"{line.prompt:3} {line.code[:_WIDEST]}" for line in lines)
            record = cls(**vars(failure))
            records.append(replace(record, code=code, statement=statement, repeat=repeat))
        return tuple(records)


def bare(line: str) -> str:
    """A line without what formatting changes: its prompt and its spacing."""
    return " ".join(_PROMPT.sub("", line, count=1).split())[:_LONGEST_CODE]


@dataclass(frozen=True, eq=False)
class ExampleRecord:
    """An `Outcome` as data.

    Attributes:
        unrun_unmet: For each of `unrun_lines`, those of its requirements that were not met. Empty
            in an older report.
        excused: Whether `allow-unmet` excuses all of `unrun_lines`. Only a merge sets it.
    """

    id: str
    path: str
    line: int
    status: Status
    reason: str = ""
    device: str = "cpu"
    checked_outputs: int = 0
    skipped_steps: int = 0
    seconds: float = 0.0
    end_line: int = 0
    module: str = ""
    source: str = ""
    requires: tuple[str, ...] = ()
    unmet: tuple[str, ...] = ()
    unrun_lines: tuple[int, ...] = ()
    stderr: str = ""
    skip_cause: SkipCause | None = None
    failures: tuple[FailureRecord, ...] = ()
    public_name: str = ""
    ranks: int | None = None
    cached: bool = False
    unrun_unmet: tuple[tuple[str, ...], ...] = ()
    excused: bool = False

    @classmethod
    def of(cls, outcome: Outcome) -> ExampleRecord:
        example = outcome.example
        return cls(
            id=example.id,
            path=example.path.as_posix(),
            line=example.line,
            status=outcome.status,
            reason=outcome.reason,
            device=outcome.device,
            checked_outputs=outcome.checked_outputs,
            skipped_steps=outcome.skipped_steps,
            seconds=round(outcome.seconds, 4),
            end_line=example.end_line,
            module=example.module.name,
            source=example.source.digest,
            requires=example.requires,
            unmet=outcome.unmet,
            unrun_lines=outcome.unrun_lines,
            stderr=outcome.failures[0].stderr if outcome.failures else "",
            skip_cause=cause_of(outcome.reason),
            failures=FailureRecord.all_of(outcome),
            public_name=example.public_name,
            ranks=outcome.ranks,
            cached=outcome.cached,
            unrun_unmet=_unmet_of_unrun(outcome) if outcome.unrun_lines else (),
        )

    @property
    def short_name(self) -> str:
        """As `Example.short_name`."""
        return self.id.rpartition("::")[2].removeprefix(self.module).lstrip(".")

    @property
    def unmet_by_line(self) -> dict[int, tuple[str, ...]]:
        return dict(zip(self.unrun_lines, self.unrun_unmet, strict=False))

    @property
    def new_failures(self) -> list[FailureRecord]:
        return [failure for failure in self.failures if not failure.baselined]

    @property
    def baselined(self) -> bool:
        return bool(self.failures) and not self.new_failures


def titled(example: Example | ExampleRecord) -> str:
    """Its id, behind the name that users know its object by if that is another one."""
    owner = example.id.rpartition("::")[2].rpartition(":")[0]
    is_other = example.public_name not in ("", owner)
    return f"{example.public_name} ({example.id})" if is_other else example.id


def grouped(
    examples: Iterable[ExampleRecord],
    key: Callable[[ExampleRecord], _Key],
    order: Iterable[_Key] = (),
) -> dict[_Key, list[ExampleRecord]]:
    """The examples that have each key. The keys in `order` come first, if any example has them."""
    groups: dict[_Key, list[ExampleRecord]] = {name: [] for name in order}
    for example in examples:
        groups.setdefault(key(example), []).append(example)
    return {name: members for name, members in groups.items() if members}


def _unmet_of_unrun(outcome: Outcome) -> tuple[tuple[str, ...], ...]:
    # What only the imported module requires holds for every statement.
    of_module = set(outcome.unmet).difference(outcome.example.requires)
    by_line: dict[int, set[str]] = {}
    for step in outcome.example.steps:
        if step.skip is None and (lacked := set(step.requires).intersection(outcome.unmet)):
            # The statements of an imported docstring all stand on one line.
            by_line[step.line] = by_line.get(step.line, lacked) & lacked
    lacking = (of_module.union(by_line.get(line, ())) for line in outcome.unrun_lines)
    return tuple(tuple(name for name in outcome.unmet if name in names) for names in lacking)


@dataclass(frozen=True)
class Report:
    """The results of one call.

    Attributes:
        complete: False when Ctrl-C or -x stopped the run early.
        selection: For a shard, a digest of the examples that all shards divide.
        job: What tells the shards of one job from those of another.
        warnings: What fails nothing but should be known, such as why a GPU was left out.
        job_results: For a merged report, the results of the single jobs. The file lacks them.
    """

    examples: list[ExampleRecord] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    complete: bool = True
    commit: str | None = None
    shard: str | None = None
    selection: str | None = None
    job: str | None = None
    warnings: tuple[str, ...] = ()
    job_results: Sequence[ExampleRecord] = ()

    @property
    def has_findings(self) -> bool:
        return bool(self.findings) or any(example.new_failures for example in self.examples)

    def followed_by(self, other: Report) -> Report:
        """One report on two projects of the same call."""
        taken = {example.id for example in self.examples}
        examples = [
            replace(example, id=f"{example.path}::{example.id}") if example.id in taken else example
            for example in other.examples
        ]
        return replace(
            self,
            examples=[*self.examples, *examples],
            findings=[*self.findings, *other.findings],
            complete=self.complete and other.complete,
            selection="".join(filter(None, (self.selection, other.selection))) or None,
            job=self.job if other.job in (None, "cpu") else other.job,
            warnings=tuple(dict.fromkeys((*self.warnings, *other.warnings))),
        )

    def to_json(self) -> str:
        """One record a line, which is easy to search, and faster to write than indented JSON."""
        values = {key: getattr(self, key) for key in _HEAD}
        head = json.dumps({"version": FORMAT_VERSION, "doccheck": VERSION, **values})
        encode = json.JSONEncoder(default=vars).encode
        examples = ",".join(f"\n  {encode(_from_example(example))}" for example in self.examples)
        findings = ",".join(f"\n  {encode(_from_finding(finding))}" for finding in self.findings)
        return f'{head[:-1]},\n "examples": [{examples}],\n "diagnostics": [{findings}]}}\n'

    @classmethod
    def from_json(cls, text: str | bytes, name: str) -> Report:
        """Raises UsageError, with the `name` of the file, unless it is a valid report."""
        data = parse_document(text, name, "report", "examples")
        diagnostics = _values({"diagnostics": list}, (), data, name).get("diagnostics", ())
        return cls(
            [_to_example(row, f"{name}: examples[{n}]") for n, row in enumerate(data["examples"])],
            [_to_finding(row, f"{name}: diagnostics[{n}]") for n, row in enumerate(diagnostics)],
            **_values(_HEAD, (), data, name),
        )


def _from_example(example: ExampleRecord) -> dict[str, object]:
    first = example.failures[0] if example.failures else FailureRecord(0)
    # The file has standard error once for the example, and a step's position means nothing there.
    failures = [
        {key: value for key, value in vars(failure).items() if key not in ("stderr", "step")}
        for failure in example.failures
    ]
    return {
        **vars(example),
        "failure_line": first.line or None,
        **{key: getattr(first, key) for key in _EVIDENCE},
        "baselined": example.baselined,
        "failures": failures,
    }


def _from_finding(finding: Finding) -> dict[str, object]:
    derived = {"path": finding.path.as_posix(), "fixable": finding.fix is not None}
    values = {key: derived[key] if key in derived else getattr(finding, key) for key in _FINDING}
    return {key: value for key, value in values.items() if value is not None}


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


def _to_example(data: Any, where: str) -> ExampleRecord:
    """The first release wrote one failure, on the example itself, and no `skip_cause`."""
    example: ExampleRecord = _record(ExampleRecord, data, where)
    if example.status.is_bad and not example.failures:
        first = {**data, "line": data.get("failure_line") or example.line}
        return replace(example, failures=(_record(FailureRecord, first, where),))
    if example.status is Status.SKIPPED and "skip_cause" not in data:
        for start, cause in _CAUSES_BY_REASON.items():
            if example.reason.lower().startswith(start):
                return replace(example, skip_cause=cause)
    return example


def _to_finding(data: object, where: str) -> Finding:
    values = _values(_FINDING, ("rule", "path", "line", "column", "message"), data, where)
    fix = Fix(()) if values.pop("fixable", False) else None
    return Finding(Span(0, 0), fix=fix, path=Path(values.pop("path")), **values)


@cache
def _keys(kind: type) -> tuple[dict[str, Any], list[str]]:
    """The type of each field of a record, and the names of those that a file must give."""
    required = [key.name for key in fields(kind) if key.default is MISSING or key.name == "status"]
    return typing.get_type_hints(kind), required


def _record(kind: type, data: object, where: str) -> Any:
    return kind(**_values(*_keys(kind), data, where))


def _values(
    kinds: Mapping[str, Any], required: Collection[str], data: object, where: str
) -> dict[str, Any]:
    """The known keys of a JSON object, each with its value checked and converted."""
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
