"""Shows the checker's events to people, as they come."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from doccheck.collect.files import source_of
from doccheck.commands.events import (
    Event,
    Events,
    Finished,
    Found,
    Judged,
    Noted,
    Result,
    Rewritten,
    Started,
)
from doccheck.model import Cause, Example, Finding, Outcome, Rewrite, SourceFile
from doccheck.report.advice import show_settings
from doccheck.report.causes import by_cause, first_of_each_cause, show_repeats
from doccheck.report.findings import show_finding, show_statistics
from doccheck.report.outcomes import (
    show_durations,
    show_failures,
    show_status,
    show_summary,
    show_warnings,
)
from doccheck.report.rewrites import Verbs, show_rewrite, totals
from doccheck.report.terminal import Terminal, plural
from doccheck.state.report import ExampleRecord

_MOST_ENTRIES = 10


@dataclass
class Display:
    """How to show events.

    Attributes:
        frames: Whether findings get their code frame and evidence, or one line each. With frames, only the first of
            those with one cause is shown, unless `verbose` is set.
        rerun: Gives the command that runs an example again.
        verbs: What a rewrite does to a file.
        sources: The text of the files that are not on disk, for their frames.
        pdb: Whether a debugger shares the terminal, which leaves no room for a progress bar.
    """

    terminal: Terminal
    frames: bool = True
    verbose: bool = False
    statistics: bool = False
    unsafe_fixes: bool = False
    diff: bool = False
    pdb: bool = False
    rerun: Callable[[Example], str] = lambda example: ""
    verbs: Verbs | None = None
    sources: dict[Path, SourceFile] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._started, self._failing = time.monotonic(), 0
        self._rewrites: list[Rewrite] = []
        self._shown: set[Cause] = set()  # The causes of the failures that were shown.
        self._folded: set[Cause] = set()  # The causes of the failures and findings that were not.
        self._shown_early: set[tuple[Example, int | None]] = (
            set()
        )  # Each with the step that failed.
        self._bar = ExitStack()
        self._advance: Callable[[str], None] = lambda note: None

    def follow(self, events: Events) -> Finished:
        """Shows each event but the last, which it returns."""
        with closing(events), self._bar:
            event = next(events)
            while not isinstance(event, Finished):
                try:
                    self._show(event)
                except KeyboardInterrupt as interrupt:
                    # The checker has to hear of it, so that it can still report what had finished.
                    event = events.throw(interrupt)
                else:
                    event = next(events)
        if self.frames and not self.statistics:
            groups = by_cause(event.report.examples, () if self.verbs else event.report.findings)
            show_repeats(self.terminal, [group for group in groups if group.cause in self._folded])
            show_settings(self.terminal, groups)
        if self.verbs and (self._rewrites or not event.report.examples):
            self.terminal.line(totals(self._rewrites, self.verbs))
        return event

    def show_early(self, outcome: Outcome) -> None:
        """Shows failures of an example that is still running. They are left out when its verdict comes."""
        self._shown_early.update((outcome.example, failure.step) for failure in outcome.failures)
        show_failures(self.terminal, outcome, self.rerun(outcome.example))

    def show_baseline(self, finished: Finished) -> None:
        """Says what was written to the baseline, or which of its entries no longer fail."""
        for file, size in finished.baseline_sizes.items():
            self.terminal.line(f"Wrote {plural(size, 'finding')} to {file}")
        if entries := finished.out_of_date:
            count = (
                "1 entry of the baseline no longer fails"
                if len(entries) == 1
                else f"{len(entries)} entries of the baseline no longer fail"
            )
            self.terminal.line(
                (count, "green"), " in that way; --write-baseline drops such entries:"
            )
            for entry in entries[: None if self.verbose else _MOST_ENTRIES]:
                self.terminal.line(f"  {entry.path}: {entry.owner} {entry.rule}: {entry.code}")
            if len(entries) > _MOST_ENTRIES and not self.verbose:
                self.terminal.line(f"  and {len(entries) - _MOST_ENTRIES} more (see -v)")

    def show_end_of_run(self, finished: Finished, durations: int | None) -> None:
        terminal, report = self.terminal, finished.report
        if finished.known:
            terminal.line(f"The baseline accepts {plural(finished.known, 'known finding')}")
        if durations is not None:
            show_durations(terminal, report.examples, max(durations, 0))
        for flag, count in finished.left_out.items():
            terminal.line(f"{flag} left out {plural(count, 'example')}")
        for doubt, count in finished.not_recorded.items():
            terminal.line(f"--changed will run {plural(count, 'example')} again that {doubt}")
        if measured := finished.measured:
            percent = (
                "no statement to cover"
                if measured.percent is None
                else f"{measured.percent:.1f}% covered"
            )
            lost = (
                f", without the lines of {plural(measured.lost, 'example')} that did not end"
                if measured.lost
                else ""
            )
            file = measured.file.name if measured.file.parent == Path.cwd() else measured.file
            terminal.line(f"Wrote {file}: {percent}{lost}")
        show_warnings(terminal, report)
        found = f", {plural(len(report.findings), 'diagnostic')}" if report.findings else ""
        seconds = time.monotonic() - self._started
        show_summary(terminal, report.examples, f"{found} in {seconds:.1f} s", verbose=self.verbose)
        if finished.result is Result.NO_EXAMPLE:
            terminal.line("No example was found; --allow-empty accepts that.")

    def _show(self, event: Event) -> None:
        if isinstance(event, Started) and not self.pdb:
            self._bar.close()  # Each project of a call has a bar of its own.
            self._advance = self._bar.enter_context(self.terminal.progress(event.count))
        elif isinstance(event, Judged):
            self._show_verdict(event.outcome, is_final=event.is_final)
        elif isinstance(event, Noted):
            self.terminal.line(("note: ", "bold cyan"), event.text)
            self.terminal.flush()
        elif isinstance(event, Rewritten) and self.verbs:
            self._bar.close()
            self._rewrites.append(event.rewrite)
            show_rewrite(
                self.terminal, event.rewrite, self.verbs, diff=self.diff, verbose=self.verbose
            )
        elif isinstance(event, Found) and self.statistics:
            show_statistics(self.terminal, event.findings, unsafe_fixes=self.unsafe_fixes)
        elif isinstance(event, Found):
            self._show_findings(event.findings)

    def _show_findings(self, findings: Sequence[Finding]) -> None:
        shown = first_of_each_cause(findings) if self.frames and not self.verbose else findings
        self._folded.update(
            Counter(one.shared_cause for one in findings)
            - Counter(one.shared_cause for one in shown)
        )
        for path, some in groupby(shown, key=lambda finding: finding.path):
            source = (self.sources.get(path) or source_of(path)) if self.frames else None
            for finding in some:
                show_finding(self.terminal, finding, source, unsafe_fixes=self.unsafe_fixes)

    def _show_failures(self, outcome: Outcome) -> None:
        """Leaves out each failure whose cause has been shown."""
        failures = []
        for failure in outcome.failures:
            if failure.baselined or (outcome.example, failure.step) in self._shown_early:
                continue
            if failure.cause in self._shown and not self.verbose:
                self._folded.add(failure.cause)
            else:
                failures.append(failure)
        self._shown.update(failure.cause for failure in failures if failure.cause)
        if failures:
            show_failures(
                self.terminal, outcome.with_failures(failures), self.rerun(outcome.example)
            )

    def _show_verdict(self, outcome: Outcome, *, is_final: bool) -> None:
        is_new = outcome.status.is_bad and not outcome.baselined
        if is_final and is_new and self.frames:
            self._show_failures(outcome)
        elif is_final and (is_new or self.verbose):
            show_status(self.terminal, ExampleRecord.of(outcome))
        self.terminal.flush()
        # The examples of a rewrite are judged twice, and counted the first time.
        if not (is_final and self.verbs):
            self._failing += is_new
            self._advance(f"{self._failing} failing" if self._failing else "")
