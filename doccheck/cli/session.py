"""One run as the command line shows it, for `run` and `check`."""

from __future__ import annotations

import argparse
import shlex
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from doccheck.api.baseline import Baseline
from doccheck.api.history import add_to_history, read_history
from doccheck.api.running import Runner
from doccheck.api.selecting import Selection, select
from doccheck.cli import flags
from doccheck.cli.exit_codes import FINDINGS, INTERRUPTED, NO_EXAMPLE
from doccheck.cli.output import Output
from doccheck.collect.discover import Target
from doccheck.model import Diagnostic, Example, Outcome, Status
from doccheck.report.outcomes import show_durations, show_failure, show_status, show_summary
from doccheck.report.record import DiagnosticRecord, ExampleRecord, Report
from doccheck.report.terminal import plural
from doccheck.settings import Settings

# The flags that can change a verdict, and so belong in the command that reruns a failure.
_RERUN_FLAGS = (
    *("config", "preset", "python", "use_venv", "device", "capability", "setup", "namespace", "timeout"),
    *("isolation", "memory_limit", "strict", "emulate_gpu", "import_docs"),
)


def add_session_flags(parser: argparse.ArgumentParser) -> None:
    flags.add_paths(parser)
    selection = flags.add_selection(parser)
    selection.add_argument("--last-failed", action="store_true", help="only what failed last time, if anything did")
    selection.add_argument("-x", "--exit-first", action="store_true", help="stop at the first failure")
    flags.add_running(parser)
    flags.add_baseline(parser)
    parser.add_argument("--durations", type=int, metavar="N", help="list the N slowest examples (0: all)")


class Session:
    """Entering starts the processes, so that their imports overlap with collection."""

    def __init__(self, arguments: argparse.Namespace, settings: Settings, targets: Sequence[Target]) -> None:
        self._arguments, self._settings, self._targets = arguments, settings, targets
        self.output = Output(arguments, settings)
        self._baseline = Baseline(settings, writing=arguments.write_baseline)
        self._known = 0
        self._started = time.monotonic()
        self._selection = Selection([], 0)
        self._outcomes: dict[Example, Outcome] = {}
        self._stopped_by = ""
        self._interrupted = False

    def __enter__(self) -> Session:
        self._runner = Runner(self._settings)
        if first := next((target.path for target in self._targets if target.path.suffix == ".py"), None):
            self._runner.warm_up(first)
        return self

    def __exit__(self, *error: object) -> None:
        self._runner.close()

    def run(self, examples: Sequence[Example], *, record: bool = False) -> None:
        arguments, history = self._arguments, read_history(self._settings)
        failed = history.failed if arguments.last_failed else ()
        self._selection = select(
            examples, self._settings, keywords=arguments.keywords, since=arguments.since, failed=failed
        )
        selected, failures = self._selection.examples, 0
        outcomes = self._runner.run(selected, record=record, seconds=history.seconds)
        try:
            with self.output.terminal.progress(len(selected)) as advance, closing(outcomes):
                for outcome in outcomes:
                    self._outcomes[outcome.example] = outcome
                    failures += outcome.status.is_bad if record else self._show(outcome)
                    advance(f"{failures} failing" if failures else "")
                    if failures and arguments.exit_first:
                        self._stopped_by = "stopped at the first failure"
                        break
        except KeyboardInterrupt:
            self._stopped_by, self._interrupted = "interrupted", True
        add_to_history(self._outcomes.values(), self._settings)

    def record(self, examples: Sequence[Example]) -> list[Outcome] | None:
        """Runs for a rewrite, and shows nothing until `settle`. Gives None if the run was interrupted."""
        self.run(examples, record=True)
        return None if self._interrupted else list(self._outcomes.values())

    def settle(self, latest: Mapping[Example, Outcome]) -> None:
        """Shows, in place of the recorded verdicts, those on the examples as they were rewritten."""
        before = self._selection.examples
        self._selection.examples = [latest[one].example if one in latest else one for one in before]
        self._outcomes = {latest[one].example: latest[one] for one in before if one in latest}
        for outcome in self._outcomes.values():
            self._show(outcome)
        add_to_history(self._outcomes.values(), self._settings)

    def accept(self, found: list[Diagnostic], linted: Sequence[Path], rules: Collection[str]) -> list[Diagnostic]:
        """The diagnostics that the baseline does not hold, after writing them to it if that was asked for."""
        if self._arguments.write_baseline:
            self._baseline.write(diagnostics=found, linted=linted, rules=rules)
        known, new = self._baseline.split(found)
        self._known = len(known)
        return new

    def finish(self, diagnostics: Sequence[Diagnostic] = ()) -> int:
        """Prints the summary, writes the reports, and returns the exit code."""
        arguments, settings, terminal = self._arguments, self._settings, self.output.terminal
        selection = self._selection
        unfinished = f"not run: {self._stopped_by}"
        outcomes = [self._outcomes.get(one) or Outcome(one, Status.SKIPPED, unfinished) for one in selection.examples]
        if arguments.write_baseline and not self._interrupted:
            terminal.line(f"Wrote {plural(self._baseline.write(outcomes=outcomes), 'finding')} to {settings.baseline}")
        records = [ExampleRecord.of(outcome, baselined=self._baseline.knows(outcome)) for outcome in outcomes]
        if known := self._known + sum(record.baselined for record in records):
            terminal.line(f"The baseline accepts {plural(known, 'known finding')}")
        if arguments.durations is not None:
            show_durations(terminal, records, max(arguments.durations, 0))
        for flag, count in selection.left_out.items():
            terminal.line(f"{flag} left out {plural(count, 'example')}")
        found = f", {plural(len(diagnostics), 'diagnostic')}" if diagnostics else ""
        show_summary(
            terminal, records, f"{found} in {time.monotonic() - self._started:.1f} s", verbose=self.output.verbose
        )
        report = Report(
            records,
            [DiagnosticRecord.of(diagnostic) for diagnostic in diagnostics],
            complete=len(self._outcomes) == len(outcomes),
            shard=settings.shard,
            selection=selection.digest or None,
            job="emulated" if settings.emulate_gpu else self._runner.device,
        )
        self.output.publish(report)
        if self._interrupted:
            return INTERRUPTED
        # A shard, --since or --last-failed may rightly come to nothing. A -k that does is a mistake.
        if not report.has_findings and not settings.allow_empty and selection.left_out.get("-k", 0) == selection.found:
            terminal.line("No example was found; --allow-empty accepts that.")
            return NO_EXAMPLE
        return FINDINGS if report.has_findings else 0

    def _show(self, outcome: Outcome) -> bool:
        """Returns whether it is a finding."""
        is_finding = outcome.status.is_bad and not (self._arguments.write_baseline or self._baseline.knows(outcome))
        if is_finding and self.output.shows_frames:
            show_failure(self.output.terminal, outcome, self._rerun(outcome.example))
        elif is_finding or self.output.verbose:
            show_status(self.output.terminal, ExampleRecord.of(outcome))
        else:
            return False
        self.output.terminal.flush()
        return is_finding

    def _rerun(self, example: Example) -> str:
        name = example.id.rpartition("::")[2].removeprefix(f"{example.module.name}.")
        whole_file = example.docstring is None or example.source.is_document
        words = ["doccheck", "run", str(example.path) if whole_file else f"{example.path}::{name}"]
        for key in _RERUN_FLAGS:
            value, flag = getattr(self._arguments, key), f"--{key.replace('_', '-')}"
            for item in value if isinstance(value, list) else [value] if value else []:
                text = f"{item:g}" if isinstance(item, float) else str(item).replace("\n", "\\n")
                words += [flag] if item is True else [f"{flag}={text}"] if text.startswith("-") else [flag, text]
        return shlex.join(words)
