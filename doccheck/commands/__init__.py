"""A function for each use case. Each takes a `Project` and a `Request`, and yields these events.

The last event is always `Finished`. The command line, the server, pytest and the Python interface
only show them.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING

from doccheck.commands.project import Project as Project
from doccheck.commands.project import Request as Request
from doccheck.model import Finding, Outcome, Rewrite
from doccheck.state.baseline import Baseline, Entry
from doccheck.state.report import Report

if TYPE_CHECKING:
    from doccheck.changed.inputs import Input
    from doccheck.run.coverage import Measured


@dataclass(frozen=True)
class Found:
    """The findings that the baseline does not hold, in the order of their files and lines."""

    findings: Sequence[Finding]


@dataclass(frozen=True)
class Started:
    """So many examples are about to run."""

    count: int


@dataclass(frozen=True)
class Judged:
    """A verdict. If the example is still to be rewritten, a final verdict follows this one."""

    outcome: Outcome
    is_final: bool = True


@dataclass(frozen=True)
class Noted:
    """Something that the user should know, though it changes no verdict."""

    text: str


@dataclass(frozen=True)
class Rewritten:
    rewrite: Rewrite


class Result(IntEnum):
    """How a call ended, as its exit code."""

    CLEAN = 0
    FINDINGS = 1
    BAD_USAGE = 2
    NO_EXAMPLE = 5
    INTERRUPTED = 130


@dataclass(frozen=True)
class Finished:
    """The whole of a call.

    Attributes:
        left_out: How many examples each flag of the selection left out.
        fixed: How many findings were fixed.
        known: How many findings the baseline accepts. The report leaves those out.
        out_of_date: The entries of the baseline that no longer fail.
        baseline_sizes: How many entries each baseline has that was written.
        measured: The coverage, if it was asked for.
        not_recorded: Under `--changed`, how many passes cannot be reused, by reason.
        inputs: Under `--changed`, what the examples depend on, in the state that the run met.
    """

    result: Result
    report: Report
    left_out: Mapping[str, int] = field(default_factory=dict)
    fixed: int = 0
    known: int = 0
    out_of_date: Sequence[Entry] = ()
    baseline_sizes: Mapping[Path, int] = field(default_factory=dict)
    measured: Measured | None = None
    not_recorded: Mapping[str, int] = field(default_factory=dict)
    inputs: Collection[Input] = ()

    @classmethod
    def of(cls, report: Report, baseline: Baseline, *, is_empty: bool = False) -> Finished:
        """Ends a call that was not interrupted, and writes the baseline if that was asked for."""
        without_findings = Result.NO_EXAMPLE if is_empty else Result.CLEAN
        result = Result.FINDINGS if report.has_findings else without_findings
        if baseline.file and baseline.writing:
            sizes = {baseline.file: baseline.write()}
            return cls(result, report, known=baseline.known, baseline_sizes=sizes)
        return cls(result, report, known=baseline.known, out_of_date=baseline.out_of_date())

    def stops(self, request: Request) -> bool:
        """Whether the projects after this one are left out."""
        has_failed = any(example.new_failures for example in self.report.examples)
        return self.result is Result.INTERRUPTED or (request.exit_first and has_failed)

    def followed_by(self, other: Finished) -> Finished:
        """The whole of a call with two projects, of which the worse result counts."""
        return Finished(
            max({self.result, other.result} - {Result.NO_EXAMPLE}, default=Result.NO_EXAMPLE),
            self.report.followed_by(other.report),
            left_out=_added(self.left_out, other.left_out),
            fixed=self.fixed + other.fixed,
            known=self.known + other.known,
            out_of_date=[*self.out_of_date, *other.out_of_date],
            baseline_sizes={**self.baseline_sizes, **other.baseline_sizes},
            not_recorded=_added(self.not_recorded, other.not_recorded),
            inputs={*self.inputs, *other.inputs},
        )


def _added(first: Mapping[str, int], second: Mapping[str, int]) -> dict[str, int]:
    return {key: first.get(key, 0) + second.get(key, 0) for key in {**first, **second}}


Event = Found | Started | Judged | Noted | Rewritten | Finished
Events = Generator[Event, None, None]
Command = Callable[[Project, Request], Events]
