"""A report as plain data: what the JSON file holds, and what every other format is made from."""

from __future__ import annotations

from dataclasses import dataclass, field

from doccheck.model import Diagnostic, Example, Failure, Outcome, Status

FORMAT_VERSION = 1


@dataclass(frozen=True)
class ExampleRecord:
    id: str
    path: str
    line: int
    status: Status
    reason: str = ""
    failure_line: int | None = None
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
    code: str = ""
    want: str | None = None
    got: str | None = None
    traceback: str = ""
    stderr: str = ""
    hint: str = ""
    baselined: bool = False

    @classmethod
    def of(cls, outcome: Outcome, *, baselined: bool = False) -> ExampleRecord:
        example, failure = outcome.example, outcome.failure or Failure(0)
        return cls(
            id=example.id,
            path=example.path.as_posix(),
            line=example.line,
            status=outcome.status,
            reason=outcome.reason,
            failure_line=failure.line or None,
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
            code=_statement_at(example, failure.line) if failure.line else "",
            want=failure.want,
            got=failure.got,
            traceback=failure.traceback,
            stderr=failure.stderr,
            hint=failure.hint,
            baselined=baselined,
        )

    @property
    def place(self) -> str:
        return f"{self.path}:{self.failure_line or self.line}"

    @property
    def is_finding(self) -> bool:
        return self.status.is_bad and not self.baselined


def _statement_at(example: Example, line: int) -> str:
    step = example.step_at(line)
    return "\n".join(f"{part.prompt:3} {part.code[:500]}" for part in step.code[:20]) if step else ""


@dataclass(frozen=True)
class DiagnosticRecord:
    rule: str
    path: str
    line: int
    column: int
    message: str
    fixable: bool = False
    help: str = ""

    @classmethod
    def of(cls, found: Diagnostic) -> DiagnosticRecord:
        fixable = found.fix is not None
        return cls(found.rule, found.path.as_posix(), found.line, found.column, found.message, fixable, found.help)


@dataclass(frozen=True)
class Report:
    """The results of one call.

    Attributes:
        complete: False when Ctrl-C or -x stopped the run early.
        selection: For a shard, a digest of the examples that all shards divide.
        job: What tells the shards of one job from those of another.
    """

    examples: list[ExampleRecord] = field(default_factory=list)
    diagnostics: list[DiagnosticRecord] = field(default_factory=list)
    complete: bool = True
    commit: str | None = None
    shard: str | None = None
    selection: str | None = None
    job: str | None = None

    @property
    def has_findings(self) -> bool:
        return bool(self.diagnostics) or any(example.is_finding for example in self.examples)
