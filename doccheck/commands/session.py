"""One run of examples, with the baseline and the history that go with it."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from doccheck.commands.events import Finished, Judged, Noted, Result, Started
from doccheck.commands.project import Project
from doccheck.formats import format_of
from doccheck.model import Example, Finding, Outcome, Skip, SkipCause, Status
from doccheck.run.debugging import Console, Debugging
from doccheck.run.plan import Job
from doccheck.run.runner import Runner
from doccheck.run.transcript import Transcript
from doccheck.selection import Selection
from doccheck.state.baseline import Baseline
from doccheck.state.cache import add_to_history, read_history
from doccheck.state.report import ExampleRecord, Report

if TYPE_CHECKING:
    from doccheck.commands.diagnosis import Diagnosis
    from doccheck.run.reuse import Reuse


class Session:
    """Owns the processes. Leaving its `with` block ends them and remembers the verdicts."""

    def __init__(self, project: Project, baseline: Baseline | None = None) -> None:
        self._project, self._settings = project, project.settings
        self._compare = project.registry.compare
        self.baseline = baseline or Baseline(project.settings)
        self.runner = Runner(project.settings, self._compare)
        self._seconds = read_history(project.settings).seconds
        self.outcomes: dict[Example, Outcome] = {}
        self._stopped_by = ""
        self._debugging: Debugging | None = None
        self.is_interrupted = False
        self.reuse: Reuse | None = None

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.runner.close()
        if self.reuse:
            self.reuse.save()
        add_to_history(self.outcomes.values(), self._settings)

    def warm_up(self, *, changed: bool = False) -> None:
        """Starts the first imports, so that they overlap with collection."""
        files = [target.path for target in self._project.targets]
        if changed and not self._settings.no_cache:
            self.reuse = self.runner.reuse(self._project.registry.files)
        if first := next((file for file in files if format_of(file).is_module), None):
            self.runner.warm_up(first)

    def debug_on(self, console: Console) -> None:
        """Opens a debugger at each new failure from now on, and so runs one example at a time."""
        # A verdict on a part of an example must not count for what the baseline is told.
        accepted = Baseline(self._settings)
        self._debugging = Debugging(
            console, lambda outcome: accepted.judged(self._diagnosis.explained(outcome))
        )
        self.runner.debug(self._debugging)

    def run(
        self, examples: Sequence[Example], *, exit_first: bool = False, to_rewrite: bool = False
    ) -> Generator[Started | Judged | Noted]:
        """Runs examples side by side.

        With `to_rewrite`, the verdicts hold what each step showed, and `settle` makes them final.
        """
        try:
            yield Started(len(examples))
            with closing(self._verdicts(examples, record=to_rewrite)) as outcomes:
                for outcome in outcomes:
                    self.outcomes[outcome.example] = outcome = (
                        outcome if to_rewrite else self._final(outcome)
                    )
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

    def run_one(self, example: Example, gpus: tuple[str, ...]) -> Outcome:
        """Runs an announced example on these GPUs, for a caller that spreads the work."""
        self.outcomes[example] = self._final(self.runner.run_one(example, gpus))
        return self.outcomes[example]

    def run_with(self, example: Example, executor: Callable[[Job], Transcript]) -> Outcome:
        """The same for an example that the caller executes."""
        self.outcomes[example] = self._final(self.runner.run_with(example, executor))
        return self.outcomes[example]

    def settle(self, latest: Iterable[tuple[Example, Outcome]]) -> Generator[Judged]:
        """Replaces the verdict on each example by the one on what the example was rewritten to."""
        for example, outcome in latest:
            self.outcomes[example] = self._final(outcome)
            yield Judged(self.outcomes[example])
        add_to_history(self.outcomes.values(), self._settings)

    def report(self, selection: Selection, examples: Sequence[Example] | None = None) -> Report:
        """The report on `examples`, or on the whole selection. What was not reached is skipped."""
        examples = selection.examples if examples is None else examples
        unfinished = Skip(f"not run: {self._stopped_by}", SkipCause.NOT_REACHED)
        outcomes = [
            self.outcomes.get(one) or Outcome(one, Status.SKIPPED, unfinished) for one in examples
        ]
        return Report(
            [ExampleRecord.of(outcome) for outcome in outcomes],
            complete=all(one in self.outcomes for one in examples),
            shard=self._settings.shard,
            selection=selection.digest or None,
            job="emulated" if self._settings.emulate_gpu else self.runner.device,
            warnings=self.runner.warnings,
        )

    def finished(
        self, selection: Selection, findings: Sequence[Finding] = (), known: int = 0
    ) -> Finished:
        """Sums the run up, with the new `findings` and the number of those that are `known`."""
        report = replace(self.report(selection), findings=list(findings))
        known += sum(example.baselined for example in report.examples)
        if self.is_interrupted:
            return Finished(Result.INTERRUPTED, report, selection.left_out, known=known)
        is_empty = selection.is_mistaken and not self._settings.allow_empty
        result = Result.of(report, is_empty=is_empty)
        return Finished(result, report, selection.left_out, known=known).with_baseline(
            self.baseline
        )

    def _verdicts(self, examples: Sequence[Example], *, record: bool) -> Generator[Outcome]:
        if not self._debugging:
            return self.runner.run(examples, record=record, seconds=self._seconds)
        self.runner.announce(examples)
        return (self.runner.run_one(example) for example in examples)

    def _final(self, outcome: Outcome) -> Outcome:
        return self.baseline.judged(
            self._diagnosis.explained(outcome) if outcome.failure else outcome
        )

    @cached_property
    def _diagnosis(self) -> Diagnosis:
        from doccheck.commands.diagnosis import (
            Diagnosis,
        )  # It needs lint's code, which a clean run should not load.

        return Diagnosis(self._settings, self._compare)
