"""A report as plain data: what the JSON file holds, and what every other format is made from."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field

from doccheck.model import Cause, Finding, Outcome, SkipCause, Status, cause_of

FORMAT_VERSION = 1
_PROMPT = re.compile(r"\s*(?:>>>|\.\.\.(?=\s))?")
_LONGEST_CODE = 160
_MOST_LINES, _WIDEST = 20, 500
_COPIED_FROM_FAILURE = (
    *("line", "status", "reason", "want", "got", "traceback", "hint", "baselined", "cause", "kind"),
)


@dataclass(frozen=True)
class FailureRecord:
    """A `Failure` with the `code` of its statement, since the file may be gone when it is read.

    Attributes:
        statement: The first line of the statement at fault, by which the baseline knows it. None
            in an older report.
        repeat: How many statements with the same first line stand above it in its example.
    """

    line: int
    status: Status
    reason: str = ""
    code: str = ""
    want: str | None = None
    got: str | None = None
    traceback: str = ""
    hint: str = ""
    baselined: bool = False
    cause: Cause | None = None
    kind: str = ""
    statement: str | None = None
    repeat: int = 0

    @classmethod
    def all_of(cls, outcome: Outcome) -> tuple[FailureRecord, ...]:
        statements: dict[int, tuple[str, int]] = {}
        counts = Counter[str]()
        for step in outcome.example.steps if outcome.failure else ():
            code = bare(step.code[0].code)
            statements.setdefault(step.line, (code, counts[code]))
            counts[code] += 1
        records = []
        for failure in outcome.failures:
            at_fault = failure.step_of(outcome.example)
            lines = at_fault.code[:_MOST_LINES] if at_fault else ()
            statement, repeat = statements.get(failure.line, ("", 0))
            code = "\n".join(f"{line.prompt:3} {line.code[:_WIDEST]}" for line in lines)
            copied = {name: getattr(failure, name) for name in _COPIED_FROM_FAILURE}
            records.append(cls(code=code, statement=statement, repeat=repeat, **copied))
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
            stderr=outcome.failure.stderr if outcome.failure else "",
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
    """

    examples: list[ExampleRecord] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    complete: bool = True
    commit: str | None = None
    shard: str | None = None
    selection: str | None = None
    job: str | None = None
    warnings: tuple[str, ...] = ()

    @property
    def has_findings(self) -> bool:
        return bool(self.findings) or any(example.new_failures for example in self.examples)

    @property
    def verdict(self) -> str:
        if self.has_findings:
            return "findings"
        return "clean" if self.complete else "incomplete"
