"""`check` and `run`, and the session in which every command runs its examples."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterable, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from doccheck.commands import (
    Events,
    Finished,
    Found,
    Judged,
    Noted,
    Project,
    Request,
    Result,
    Started,
)
from doccheck.commands.project import find_targets
from doccheck.commands.reading import new_findings
from doccheck.config import Settings
from doccheck.errors import UsageError
from doccheck.formats import format_of
from doccheck.model import Example, Finding, Outcome, Skip, SkipCause, Status
from doccheck.run.debugging import Console, Debugging
from doccheck.run.runner import Runner
from doccheck.selection import Selection
from doccheck.state.baseline import Baseline
from doccheck.state.cache import add_to_history, read_history
from doccheck.state.report import ExampleRecord, Report

if TYPE_CHECKING:
    from doccheck.commands.diagnosis import Diagnosis


def check(project: Project, request: Request) -> Events:
    """Lints, runs, and then looks up the names in what did not run."""
    from doccheck.commands.unknown_api import RULE, Lookup  # It loads lint, which `run` need not.

    linter = project.linter()
    baseline = Baseline(project.settings, writing=request.write_baseline)
    found = linter.lint(project.targets, project.registry.files)
    faults = {(fault.path, fault.owner, fault.rule) for fault in found if not fault.is_cosmetic}

    def is_reported(finding: Finding) -> bool:
        # Besides what `lint` reports: what `format` would change, unless its rule says so already.
        place = finding.path, finding.owner, finding.rule
        return linter.reports(finding) or bool(finding.fix and place not in faults)

    findings = new_findings(project, baseline, linter.choice.names, found, is_reported)
    yield Found(findings)

    looks_up = cache(partial(linter.choice.is_on, RULE))
    with Session(project, baseline) as session:
        session.warm_up(changed=request.changed)
        selection = request.select(project.examples(), project.settings)
        lookup = Lookup(project, session.runner, selection.examples, looks_up)
        yield from session.run(selection.examples, exit_first=request.exit_first)
        if not session.is_interrupted:
            found = lookup.findings(session.outcomes.values())
            files = session.whole_files(selection)
            rules = [RULE] if any(map(looks_up, files)) else []
            unknown = baseline.new_findings(found, files, rules)
            yield Found(unknown)
            findings = [*findings, *unknown]
    yield session.finished(selection, findings)


def run(project: Project, request: Request) -> Events:
    baseline = Baseline(project.settings, writing=request.write_baseline)
    sources = [_source_to_measure(name, project.settings) for name in request.cov]
    with Session(project, baseline, request.debugger) as session:
        # Imports that began before the measurement would be missing from it.
        measurement = session.runner.measure(sources) if sources else None
        if not measurement:
            session.warm_up(changed=request.changed)
        selection = request.select(project.examples(), project.settings)
        yield from session.run(selection.examples, exit_first=request.exit_first)
        measured = measurement.finish() if measurement else None
    yield replace(session.finished(selection), measured=measured)


def _source_to_measure(name: str, settings: Settings) -> Path:
    """The file or folder that a name given to `--cov` stands for."""
    try:
        targets = find_targets([name], replace(settings, exclude=()))
    except UsageError as error:
        raise UsageError(f"--cov {error}") from None
    files = [
        os.path.abspath(path) for path, only, *_ in targets if path.suffix == ".py" and not only
    ]
    if not files:
        raise UsageError(f"--cov {name}: not a module or package with Python source")
    return Path(os.path.commonpath(files))


class Session(AbstractContextManager["Session"]):
    """One run of examples, with the baseline and the history that go with it.

    Leaving its `with` block ends the processes, and remembers the verdicts for the next call. With
    a `console`, a debugger opens there at each failure that the baseline does not hold.
    """

    def __init__(
        self, project: Project, baseline: Baseline | None = None, console: Console | None = None
    ) -> None:
        self._project, self._settings = project, project.settings
        self.baseline = baseline or Baseline(project.settings)
        self._debugging = None
        if console:
            # A verdict on a part of an example must not count for what the baseline is told.
            self._debugging = Debugging(console, partial(self._final, Baseline(project.settings)))
        self.runner = Runner(project.settings, project.registry.compare, self._debugging)
        self.outcomes: dict[Example, Outcome] = {}
        self._seconds = read_history(project.settings).seconds
        self._stopped_by = ""
        self.is_interrupted = False

    def __exit__(self, *error: object) -> None:
        self.runner.close()
        add_to_history(self.outcomes.values(), self._settings)

    def warm_up(self, *, changed: bool = False) -> None:
        """Starts the first imports, so that they overlap with collection."""
        files = [target.path for target in self._project.targets]
        if changed and not self._settings.no_cache:
            self.runner.reuse_passes(self._project.registry.files)
        if first := next((file for file in files if format_of(file).is_module), None):
            self.runner.warm_up(first)

    def run(
        self, examples: Sequence[Example], *, exit_first: bool = False, to_rewrite: bool = False
    ) -> Generator[Started | Judged | Noted]:
        """Runs examples side by side.

        With `to_rewrite`, the verdicts hold what each step showed, and `settle` makes them final.
        """
        try:
            yield Started(len(examples))
            outcomes = self.runner.run(examples, record=to_rewrite, seconds=self._seconds)
            with closing(outcomes):
                for outcome in outcomes:
                    outcome = outcome if to_rewrite else self._final(self.baseline, outcome)
                    self.outcomes[outcome.example] = outcome
                    yield Judged(outcome, is_final=not to_rewrite)
                    yield from map(Noted, self.runner.new_notes())
                    if exit_first and outcome.status.is_bad and not outcome.baselined:
                        self._stopped_by = "stopped at the first failure"
                        break
                    if self._debugging and self._debugging.has_quit:
                        self._stopped_by = "the debugger was quit"
                        break
        except KeyboardInterrupt:
            self._stopped_by, self.is_interrupted = "interrupted", True

    def accept(self, outcome: Outcome) -> Outcome:
        """Makes a verdict final, for a caller that has the runner run one example at a time."""
        self.outcomes[outcome.example] = self._final(self.baseline, outcome)
        return self.outcomes[outcome.example]

    def settle(self, latest: Iterable[tuple[Example, Outcome]]) -> Generator[Judged]:
        """Replaces the verdict on each example by the one on what the example was rewritten to."""
        for example, outcome in latest:
            self.outcomes[example] = self._final(self.baseline, outcome)
            yield Judged(self.outcomes[example])
        add_to_history(self.outcomes.values(), self._settings)

    def whole_files(self, selection: Selection) -> list[Path]:
        """The files of which each example has run, so that the baseline can drop their entries."""
        is_whole = len(self.outcomes) == selection.found and not self.is_interrupted
        return [target.path for target in self._project.targets if is_whole and not target.only]

    def report(self, selection: Selection, examples: Sequence[Example] | None = None) -> Report:
        """The report on `examples`, or on the whole selection. What was not reached is skipped."""
        examples = selection.examples if examples is None else examples
        unfinished = Skip(f"not run: {self._stopped_by}", SkipCause.NOT_REACHED)
        outcomes = [
            self.outcomes.get(example) or Outcome(example, Status.SKIPPED, unfinished)
            for example in examples
        ]
        device = "gpu" if self.runner.machine.gpus else "cpu"
        return Report(
            [ExampleRecord.of(outcome) for outcome in outcomes],
            complete=all(example in self.outcomes for example in examples),
            shard=self._settings.shard,
            selection=selection.digest or None,
            job="emulated" if self._settings.emulate_gpu else device,
            warnings=self.runner.machine.warnings,
        )

    def finished(self, selection: Selection, findings: Sequence[Finding] = ()) -> Finished:
        """Sums the run up, with the `findings` that the baseline does not hold."""
        report = replace(self.report(selection), findings=list(findings))
        if self.is_interrupted:
            finished = Finished(Result.INTERRUPTED, report, known=self.baseline.known)
        else:
            is_empty = selection.is_mistaken and not self._settings.allow_empty
            finished = Finished.of(report, self.baseline, is_empty=is_empty)
        if record := self.runner.record:
            finished = replace(finished, not_recorded=record.doubts, inputs=record.seen)
        return replace(finished, left_out=selection.left_out)

    def _final(self, baseline: Baseline, outcome: Outcome) -> Outcome:
        explained = self._diagnosis.explained(outcome) if outcome.failures else outcome
        return baseline.judged(explained)

    @cached_property
    def _diagnosis(self) -> Diagnosis:
        # It needs lint's code, which a clean run should not load.
        from doccheck.commands.diagnosis import Diagnosis

        return Diagnosis(self._settings, self._project.registry.compare)
