"""One run of examples, with the baseline and the history that go with it."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Sequence
from contextlib import closing

from doccheck.checker.events import Judged, Started
from doccheck.model import Example, Outcome, Skip, SkipCause, Status
from doccheck.output.matching import Comparison
from doccheck.run.runner import Runner
from doccheck.selection import Selection
from doccheck.settings import Settings
from doccheck.state.baseline import Baseline
from doccheck.state.history import add_to_history, read_history
from doccheck.state.report import ExampleRecord, Report


class Session:
    """Owns the processes. Leaving its `with` block ends them, and adds the verdicts to the history."""

    def __init__(self, settings: Settings, compare: Comparison, baseline: Baseline) -> None:
        self._settings, self._baseline = settings, baseline
        self.runner = Runner(settings, compare)
        self._seconds = read_history(settings).seconds
        self.outcomes: dict[Example, Outcome] = {}
        self._stopped_by = ""
        self.is_interrupted = False

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.runner.close()
        add_to_history(self.outcomes.values(), self._settings)

    def run(
        self, examples: Sequence[Example], *, exit_first: bool = False, to_rewrite: bool = False
    ) -> Generator[Started | Judged]:
        """Runs examples side by side. With `to_rewrite`, the verdicts hold what each step showed and await `settle`."""
        try:
            yield Started(len(examples))
            with closing(self.runner.run(examples, record=to_rewrite, seconds=self._seconds)) as outcomes:
                for outcome in outcomes:
                    self.outcomes[outcome.example] = outcome = outcome if to_rewrite else self._baseline.judged(outcome)
                    yield Judged(outcome, is_final=not to_rewrite)
                    if exit_first and outcome.status.is_bad and not outcome.baselined:
                        self._stopped_by = "stopped at the first failure"
                        break
        except KeyboardInterrupt:
            self._stopped_by, self.is_interrupted = "interrupted", True

    def run_one(self, example: Example, turn: int) -> Outcome:
        """Runs an announced example now, for a caller that spreads the work itself. `turn` chooses its GPU."""
        self.outcomes[example] = self._baseline.judged(self.runner.run_one(example, turn))
        return self.outcomes[example]

    def settle(self, latest: Iterable[tuple[Example, Outcome]]) -> Generator[Judged]:
        """Replaces the verdict on each example by the one on what the example was rewritten to."""
        for example, outcome in latest:
            self.outcomes[example] = self._baseline.judged(outcome)
            yield Judged(self.outcomes[example])
        add_to_history(self.outcomes.values(), self._settings)

    def report(self, selection: Selection, examples: Sequence[Example] | None = None) -> Report:
        """The report on `examples`, by default all of the selection. Those that were not reached count as skipped."""
        examples = selection.examples if examples is None else examples
        unfinished = Skip(f"not run: {self._stopped_by}", SkipCause.NOT_REACHED)
        outcomes = [self.outcomes.get(one) or Outcome(one, Status.SKIPPED, unfinished) for one in examples]
        return Report(
            [ExampleRecord.of(outcome) for outcome in outcomes],
            complete=all(one in self.outcomes for one in examples),
            shard=self._settings.shard,
            selection=selection.digest or None,
            job="emulated" if self._settings.emulate_gpu else self.runner.device,
        )
