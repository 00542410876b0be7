"""What a command tells its caller while it works. The last event is always `Finished`."""

from __future__ import annotations

from collections.abc import Collection, Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum, auto
from pathlib import Path
from typing import TYPE_CHECKING

from doccheck.model import Finding, Outcome, Rewrite
from doccheck.state.baseline import Baseline, Entry
from doccheck.state.report import ExampleRecord, Report

if TYPE_CHECKING:
    from doccheck.changed.inputs import Input
    from doccheck.run.measurement import Measured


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
    """How a call ended. Of the results of several projects, the highest counts."""

    NO_EXAMPLE = auto()
    CLEAN = auto()
    FINDINGS = auto()
    INTERRUPTED = auto()

    @classmethod
    def of(cls, report: Report, *, is_empty: bool) -> Result:
        if report.has_findings:
            return cls.FINDINGS
        return cls.NO_EXAMPLE if is_empty else cls.CLEAN


@dataclass(frozen=True)
class Finished:
    """The whole of a call.

    Attributes:
        left_out: How many examples each flag of the selection left out.
        fixed: How many findings were fixed.
        known: How many findings and failing examples the baseline accepts.
        out_of_date: The entries of the baseline that no longer fail.
        baseline_sizes: How many entries each baseline has that was written.
        job_results: For a merged report, the results of the single jobs.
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
    job_results: Sequence[ExampleRecord] | None = None
    measured: Measured | None = None
    not_recorded: Mapping[str, int] = field(default_factory=dict)
    inputs: Collection[Input] = ()

    def with_baseline(self, baseline: Baseline) -> Finished:
        """Writes the baseline if that was asked for, and else adds its entries that are stale."""
        if baseline.file and baseline.writing:
            return replace(self, baseline_sizes={baseline.file: baseline.write()})
        return replace(self, out_of_date=baseline.out_of_date())


Event = Found | Started | Judged | Noted | Rewritten | Finished
Events = Generator[Event, None, None]
