"""What a run gives back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import NamedTuple

from doccheck.model.causes import Cause
from doccheck.model.example import Example, Step
from doccheck.model.findings import Finding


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
    """One thing that went wrong, with its evidence. Long texts are cut in the middle.

    Attributes:
        line: The prompt of the statement at fault, or the faulty line of the file.
        status: The status that it would give its example if it came first.
        kind: "output" for a mismatch, or the class of the exception that was raised. Baselines
            store it, to tell the failure from others at its statement.
        baselined: Whether the baseline accepts it.
        step: The position of its statement in `Example.steps`. Imported text has only one line.
    """

    line: int
    want: str | None = None
    got: str | None = None
    traceback: str = ""
    stderr: str = ""
    hint: str = ""
    status: Status = Status.FAILED
    reason: str = ""
    kind: str = ""
    baselined: bool = False
    step: int | None = None
    cause: Cause | None = None

    def step_of(self, example: Example) -> Step | None:
        return example.step_at(self.line) if self.step is None else example.steps[self.step]

    def because_of(self, cause: Cause | None) -> Failure:
        """The same with a cause, and with the hint that goes with it."""
        return replace(self, cause=cause, hint=cause.hint) if cause else self


class StepOutput(NamedTuple):
    """What one step showed.

    Attributes:
        step: Its position in `Example.steps`.
        printed: What it wrote to standard output.
        shown: The same with the values of its expressions, as an interactive session shows them.
        error: The last part of the traceback, if it raised.
        matches: Whether that agrees with its expected output.
        generators: Each library whose random generator it moved, with a digest of the new state.
    """

    step: int
    printed: str
    shown: str
    error: str | None
    matches: bool
    generators: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Outcome:
    """The verdict on one example.

    Attributes:
        reason: Why it did not pass. For a skipped example it is a `Skip`.
        failure: The first thing that went wrong, which gives the status and the reason.
        later_failures: What else went wrong. An example goes on after a mismatch.
        unmet: The requirements that kept statements from running here.
        unrun_lines: The lines of those statements, and of any with a requirement that a skip
            at run time cut off.
        outputs: Every step that ran; filled only when a rewrite asks for it.
        ranks: On how many processes it ran, if it is an example for several.
        cached: Whether it did not run, because an earlier pass still holds.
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
    later_failures: tuple[Failure, ...] = ()
    ranks: int | None = None
    cached: bool = False

    @property
    def failures(self) -> tuple[Failure, ...]:
        return (self.failure, *self.later_failures) if self.failure else ()

    @property
    def baselined(self) -> bool:
        """Whether it failed, and the baseline accepts each of its failures."""
        return bool(self.failure) and all(failure.baselined for failure in self.failures)

    def with_failures(self, failures: Sequence[Failure]) -> Outcome:
        """The same with these failures, of which the first decides the status."""
        first, *later = failures
        return replace(
            self,
            status=first.status,
            reason=first.reason,
            failure=first,
            later_failures=tuple(later),
        )


def invalid_outcome(example: Example, problem: Finding) -> Outcome:
    """The verdict on an example that cannot be run as it is written."""
    failure = Failure(
        example.source.line_at(problem.offset), status=Status.ERROR, reason=problem.message
    )
    return Outcome(example, Status.ERROR).with_failures([failure.because_of(problem.shared_cause)])
