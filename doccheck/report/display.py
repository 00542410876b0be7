"""Shows a command's events to people, as they come."""

import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from doccheck.collect.files import source_of
from doccheck.commands import (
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
from doccheck.model import Cause, Example, Finding, Outcome, Rewrite
from doccheck.report import advice, summary
from doccheck.report.problems import show_failures, show_finding, show_status
from doccheck.report.rewrites import Verbs, show_rewrite, totals
from doccheck.report.terminal import Terminal, plural, visible_lines
from doccheck.state.baseline import Entry
from doccheck.state.report import ExampleRecord

_MOST_ENTRIES = 10
# Equal messages alone, such as "invalid syntax", suggest a common cause only from this many on.
_FEWEST_ALIKE = 4
# pre-commit sets the first for its hooks, and git the second for those of a commit.
_HOOK_VARIABLES = ("PRE_COMMIT", "GIT_INDEX_FILE")


@dataclass
class Display:
    """How to show events. The fields after `piped` are the flags of those names.

    Attributes:
        rerun: Gives the command that runs an example again.
        verbs: What a rewrite does to a file.
        frames: Whether findings get their code frame and evidence, or one line each. With frames,
            only the first of those with one cause is shown, unless `verbose` is set.
        piped: The content of the one file that is checked, if it came from standard input.
    """

    terminal: Terminal
    rerun: Callable[[Example], str]
    verbs: Verbs | None
    frames: bool
    piped: bytes | None = None
    verbose: bool = False
    statistics: bool = False
    unsafe_fixes: bool = False
    diff: bool = False
    pdb: bool = False
    audit_skips: bool = False
    durations: int | None = None

    def __post_init__(self) -> None:
        self._started, self._failing = time.monotonic(), 0
        # A hook shows what failed and one line, since whoever commits did not ask for statistics.
        self._is_terse = any(map(os.environ.get, _HOOK_VARIABLES)) and not self.verbose
        self._rewrites: list[Rewrite] = []
        self._shown_causes: set[Cause] = set()
        self._folded_causes: set[Cause] = set()
        self._shown_steps: set[tuple[Example, int | None]] = set()
        self._bar = ExitStack()
        self._advance_bar: Callable[[str], None] = lambda note: None

    def follow(self, events: Events) -> Finished:
        """Shows each event but the last, which it returns."""
        with closing(events), self._bar:
            event = next(events)
            while not isinstance(event, Finished):
                try:
                    self._show(event)
                except KeyboardInterrupt as interrupt:
                    # The command has to hear of it, so that it can still report what had finished.
                    event = events.throw(interrupt)
                else:
                    event = next(events)
        return event

    def show_early(self, outcome: Outcome) -> None:
        """Shows failures of an example that is still running. Its verdict then leaves them out."""
        self._shown_steps.update((outcome.example, failure.step) for failure in outcome.failures)
        show_failures(self.terminal, outcome, self.rerun(outcome.example))

    def show_end(self, finished: Finished) -> None:
        """What was folded and what would help, the totals of a rewrite, and the baseline's news."""
        terminal, report = self.terminal, finished.report
        if self.frames and not self.statistics:
            groups = advice.by_cause(report.examples, () if self.verbs else report.findings)
            if folded := [group for group in groups if group.cause in self._folded_causes]:
                advice.show_repeats(terminal, folded)
            if not self._is_terse:
                advice.show_settings(terminal, groups)
        if self.verbs and (self._rewrites or not report.examples):
            terminal.line(totals(self._rewrites, self.verbs))
        for file, size in finished.baseline_sizes.items():
            terminal.line(f"Wrote {plural(size, 'finding')} to {file}")
        if finished.out_of_date and not self._is_terse:
            self._show_out_of_date(finished.out_of_date)

    def show_end_of_run(self, finished: Finished, tail: str = "") -> None:
        """`tail` ends the last line in place of the time."""
        terminal, report = self.terminal, finished.report
        if self.durations is not None:
            summary.show_durations(terminal, report.examples, max(self.durations, 0))
        for remark in () if self._is_terse else _remarks(finished):
            terminal.line(remark)
        for warning in report.warnings:
            terminal.line(("warning: ", "bold yellow"), warning)
        if not self._is_terse:
            summary.show_account(terminal, report.examples, verbose=self.verbose)
        found = f", {plural(len(report.findings), 'diagnostic')}" if report.findings else ""
        seconds = time.monotonic() - self._started
        terminal.line(*summary.tally(report.examples), tail or f"{found} in {seconds:.1f} s")
        if finished.result is Result.NO_EXAMPLE:
            terminal.line("No example was found; --allow-empty accepts that.")

    def _show_out_of_date(self, entries: Sequence[Entry]) -> None:
        noun, verb = ("entry", "fails") if len(entries) == 1 else ("entries", "fail")
        count = f"{len(entries)} {noun} of the baseline no longer {verb}"
        self.terminal.line((count, "green"), " in that way; --write-baseline drops such entries:")
        for entry in entries[: None if self.verbose else _MOST_ENTRIES]:
            self.terminal.line(f"  {entry.path}: {entry.owner} {entry.rule}: {entry.code}")
        if len(entries) > _MOST_ENTRIES and not self.verbose:
            self.terminal.line(f"  and {len(entries) - _MOST_ENTRIES} more (see -v)")

    def _show(self, event: Event) -> None:
        terminal = self.terminal
        match event:
            case Started(count) if not self.pdb:  # A debugger leaves no room for a bar.
                self._advance_bar = self._bar.enter_context(terminal.progress(count))
            case Judged(outcome, is_final):
                self._show_verdict(outcome, is_final=is_final)
            case Noted(text) if not self._is_terse:
                terminal.line(("note: ", "bold cyan"), text)
            case Rewritten(rewrite) if self.verbs:
                self._bar.close()
                self._rewrites.append(rewrite)
                show_rewrite(terminal, rewrite, self.verbs, diff=self.diff, verbose=self.verbose)
            case Found(findings) if self.statistics:
                summary.show_statistics(terminal, findings, unsafe_fixes=self.unsafe_fixes)
            case Found(findings):
                self._show_findings(findings)
        terminal.flush()

    def _show_findings(self, findings: Sequence[Finding]) -> None:
        source_at = lru_cache(1)(lambda path: source_of(path, self.piped))
        counts, seen = Counter(finding.shared_cause for finding in findings), set()
        for finding in findings:
            cause = finding.shared_cause
            is_repeat = cause in seen and (finding.cause or counts[cause] >= _FEWEST_ALIKE)
            seen.add(cause)
            if is_repeat and self.frames and not self.verbose:
                self._folded_causes.add(cause)
            else:
                source = source_at(finding.path) if self.frames else None
                show_finding(self.terminal, finding, source, unsafe_fixes=self.unsafe_fixes)

    def _show_verdict(self, outcome: Outcome, *, is_final: bool) -> None:
        is_new = outcome.status.is_bad and not outcome.baselined
        if is_final and is_new and self.frames:
            self._show_failures(outcome)
        elif is_final and (is_new or self.verbose):
            show_status(self.terminal, ExampleRecord.of(outcome))
        # The examples of a rewrite or an audit are judged twice, and counted the first time.
        if not (is_final and (self.verbs or self.audit_skips)):
            self._failing += is_new
            self._advance_bar(f"{self._failing} failing" if self._failing else "")

    def _show_failures(self, outcome: Outcome) -> None:
        """Leaves out each failure whose cause has been shown."""
        failures = []
        for failure in outcome.failures:
            if failure.baselined or (outcome.example, failure.step) in self._shown_steps:
                continue
            if failure.cause in self._shown_causes and not self.verbose:
                self._folded_causes.add(failure.cause)
            else:
                failures.append(failure)
        self._shown_causes.update(failure.cause for failure in failures if failure.cause)
        if failures:
            rerun = self.rerun(outcome.example)
            show_failures(self.terminal, outcome.with_failures(failures), rerun)


def _remarks(finished: Finished) -> Iterator[str]:
    if known := finished.known + sum(example.baselined for example in finished.report.examples):
        yield f"The baseline accepts {plural(known, 'known finding')}"
    for flag, count in finished.left_out.items():
        yield f"{flag} left out {plural(count, 'example')}"
    for doubt, count in finished.not_recorded.items():
        yield f"--changed will run {plural(count, 'example')} again that {doubt}"
    if measured := finished.measured:
        percent = measured.percent
        covered = "no statement to cover" if percent is None else f"{percent:.1f}% covered"
        lost = f", without the lines of {plural(measured.lost, 'example')} that did not end"
        file = measured.file.name if measured.file.parent == Path.cwd() else measured.file
        yield f"Wrote {file}: {covered}{lost if measured.lost else ''}"


class DebuggerConsole:
    """The user's end of `--pdb`."""

    def __init__(self, display: Display) -> None:
        self._display, self._terminal = display, display.terminal
        self._prompt = ""  # What has been written since the last line end.

    def announce(self, outcome: Outcome) -> None:
        self._display.show_early(outcome)
        text = "Entering pdb: `continue` goes on with the run, and `quit` ends it."
        self._terminal.line((text, "bold"))

    def write(self, text: str) -> None:
        *lines, self._prompt = (self._prompt + text).split("\n")
        for line in lines:
            self._terminal.line(line)
        self._terminal.flush()

    def read_line(self) -> str:
        prompt, self._prompt = visible_lines(self._prompt), ""
        is_typed = sys.stdin and sys.stdin.isatty()
        if is_typed and self._terminal.is_standard_screen:
            with suppress(ImportError):
                __import__("readline")  # It gives `input` a history and line editing.
            with suppress(EOFError):
                return input(prompt) + "\n"
            return ""
        self._terminal.raw(prompt)
        self._terminal.flush()
        line = sys.stdin.readline() if sys.stdin else ""
        if not is_typed:
            self._terminal.line(line.rstrip("\n"))  # No terminal has echoed it.
        return line
