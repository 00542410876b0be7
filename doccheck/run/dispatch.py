"""Gets the verdict on one job: from a process of its own, from a shared worker, or from a team of ranks."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from doccheck.compare.matching import Comparison
from doccheck.config import Settings
from doccheck.model import Outcome
from doccheck.run.causes import with_causes, with_stage_cause
from doccheck.run.debugging import Debugging, FailureWatcher
from doccheck.run.judge import judge, stage_failed
from doccheck.run.launcher import Launcher
from doccheck.run.measurement import Measurement
from doccheck.run.plan import Job
from doccheck.run.process import Observed, Worker
from doccheck.run.scheduler import Gpus
from doccheck.run.shared import SharedWorkers
from doccheck.run.transcript import Transcript, execute
from doccheck.run.warm import Recipe, StageError, WarmProcesses


class Dispatcher:
    """`debugging` opens a debugger at each failure, and `measurement` takes each worker's coverage, if they are set."""

    def __init__(
        self, launcher: Launcher, warm: WarmProcesses, settings: Settings, compare: Comparison
    ) -> None:
        self._launcher, self._warm, self._settings, self._compare = (
            launcher,
            warm,
            settings,
            compare,
        )
        self._shared = SharedWorkers(warm, launcher.jobs)
        self.debugging: Debugging | None = None
        self.measurement: Measurement | None = None

    def close(self) -> None:
        self._shared.close()

    def run(
        self, job: Job, recipe: Recipe, gpus: Gpus, settings: Settings, *, record: bool = False
    ) -> tuple[Outcome, Observed | None]:
        """The verdict, and what the worker that it comes from has observed. `settings` may have another setup."""
        observed: Observed | None = None

        def use(worker: Worker, *, shared: bool = False) -> Transcript:
            nonlocal observed
            watcher = (
                FailureWatcher(self.debugging, worker, partial(self._judge, job))
                if self.debugging
                else None
            )
            transcript = execute(
                job, worker, settings, echo_all=record, watcher=watcher, shared=shared
            )
            observed = worker.observed
            if self.measurement:
                self.measurement.save(worker, is_alive=not transcript.ended)
            for step in (step for step in transcript.records if "import" in step.report):
                self._warm.note_import(*step.report["import"])
            return transcript

        def alone() -> Outcome:
            self._shared.vacate(gpus)
            if job.base.ranks:
                from doccheck.run.ranks.team import Team

                team = Team(
                    job,
                    settings,
                    partial(self._judge, record=record),
                    self.debugging,
                    self.measurement,
                )
                return team.run(self._launcher, self._warm, recipe, record=record)
            return self.verdict(job, partial(self._warm.with_worker, recipe, use), record=record)

        # What goes into a file, a debugger or advice on the setup must not rest on what a neighbour left behind.
        is_exact = record or self.debugging or settings is not self._settings
        if settings.isolation != "shared" or is_exact or job.example.solo or job.base.ranks:
            outcome = alone()
        else:
            outcome = self._shared.run(
                recipe, gpus, lambda worker: self._judge(job, use(worker, shared=True)), alone
            )
        return outcome, observed

    def verdict(self, job: Job, run: Callable[[], Transcript], *, record: bool = False) -> Outcome:
        try:
            return self._judge(job, run(), record=record)
        except StageError as error:
            return with_stage_cause(stage_failed(job, error), job, error)

    def _judge(self, job: Job, transcript: Transcript, *, record: bool = False) -> Outcome:
        return with_causes(
            judge(job, transcript, self._settings, self._compare, record=record), job, transcript
        )
