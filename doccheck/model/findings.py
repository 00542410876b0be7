"""What lint, format and run give back."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from doccheck.model.example import Example, Problem
from doccheck.model.text import Span


class Edit(NamedTuple):
    """Replaces a span of file offsets by text that is ready for the file: escaped, with the file's line ends."""

    span: Span
    text: str


class Fix(NamedTuple):
    """Edits that go together. An unsafe fix may change what an example does or whether it runs."""

    edits: tuple[Edit, ...]
    safe: bool = True


@dataclass(frozen=True)
class Diagnostic:
    """A static finding.

    Attributes:
        owner: What the docstring documents.
        width: How many columns to mark.
        code: The text of its line, by which a baseline knows it after the line has moved.
    """

    rule: str
    path: Path
    line: int
    column: int
    message: str
    help: str = ""
    owner: str = ""
    width: int = 1
    fix: Fix | None = None
    code: str = ""

    def is_fixable(self, *, unsafe: bool) -> bool:
        """Whether it has a fix that applies. `unsafe` says whether unsafe ones do."""
        return self.fix is not None and (self.fix.safe or unsafe)


class Status(str, Enum):
    PASSED = "passed"
    FAILED = "failed"
    ERROR = "error"
    TIMEOUT = "timeout"
    CRASHED = "crashed"
    SKIPPED = "skipped"
    EMULATED = "emulated"

    @property
    def is_bad(self) -> bool:
        """Whether it makes the command exit 1."""
        return self in (Status.FAILED, Status.ERROR, Status.TIMEOUT, Status.CRASHED)


@dataclass(frozen=True)
class Failure:
    """The evidence for a bad status. Long texts are cut in the middle."""

    line: int
    want: str | None = None
    got: str | None = None
    traceback: str = ""
    stderr: str = ""
    hint: str = ""


class StepOutput(NamedTuple):
    """What one step showed.

    Attributes:
        step: Its position in `Example.steps`.
        printed: What it wrote to standard output.
        shown: The same with the values of its expressions, as an interactive session shows them.
        error: The last part of the traceback, if it raised.
        matches: Whether that agrees with its expected output.
    """

    step: int
    printed: str
    shown: str
    error: str | None
    matches: bool


@dataclass(frozen=True)
class Outcome:
    """The verdict on one example.

    Attributes:
        unmet: The requirements that kept statements from running here.
        unrun_lines: The lines of those statements.
        outputs: Every step that ran; filled only when a rewrite asks for it.
    """

    example: Example
    status: Status
    reason: str = ""
    failure: Failure | None = None
    device: str = "cpu"
    checked_outputs: int = 0
    skipped_steps: int = 0
    seconds: float = 0.0
    unmet: tuple[str, ...] = ()
    unrun_lines: tuple[int, ...] = ()
    outputs: tuple[StepOutput, ...] = field(default=(), repr=False)


def invalid_outcome(example: Example, problem: Problem) -> Outcome:
    return Outcome(example, Status.ERROR, problem.message, Failure(example.source.line_at(problem.offset)))
