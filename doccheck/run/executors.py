"""Executors get the verdict on a job: in a process of its own, or in one that examples share."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple

from doccheck.changed.record import Record
from doccheck.compare.matching import Comparison
from doccheck.config import Settings
from doccheck.model import Outcome
from doccheck.run.coverage import Measurement
from doccheck.run.debugging import Debugging
from doccheck.run.folders import listing, tidy
from doccheck.run.judge import Transcript, judge, judge_start
from doccheck.run.machine import unmet_versions
from doccheck.run.plan import Job
from doccheck.run.pool import Pool
from doccheck.run.process import Worker, WorkerError
from doccheck.run.recipes import Gpus, Recipe
from doccheck.worker import Message


@dataclass
class Executor:
    """Runs each job in a process of its own. The other ways to run one build on this.

    Attributes:
        debugging: If set, a debugger opens at each failure.
        measurement: If set, it takes each worker's coverage.
        record: If set, it is told of each verdict and of what that depends on.
    """

    settings: Settings
    compare: Comparison
    pool: Pool
    debugging: Debugging | None = None
    measurement: Measurement | None = None
    record: Record | None = None

    def run(self, job: Job, recipe: Recipe) -> Outcome:
        try:
            with self.pool.worker(recipe) as worker:
                return self.run_on(worker, job)
        except WorkerError as error:
            return judge_start(job, error)

    def run_on(
        self, worker: Worker, job: Job, *, shared: bool = False, rank: Message | None = None
    ) -> Outcome:
        """Has a ready worker run a job, and judges what happened.

        Args:
            shared: Whether the worker is to run other examples afterwards.
            rank: What the worker must know if it is one of several ranks.
        """
        debug = self.debugging is not None
        worker.send({**job.request(self.settings), "debug": debug, "shared": shared, "rank": rank})
        transcript = self._listen(worker, job, rank)
        outcome = self.judge(job, transcript)
        if self.measurement:
            self.measurement.save(job.example.id, worker, is_alive=not transcript.ended)
        if self.record and not rank:  # One rank's pass is not yet the example's.
            self.record.note(outcome, worker.observed)
        for report in transcript.reports:
            if "import" in report and not rank:
                self.pool.note_import(*report["import"])
        return outcome

    def judge(self, job: Job, transcript: Transcript) -> Outcome:
        return judge(job, transcript, self.compare, strict=self.settings.strict)

    def _listen(self, worker: Worker, job: Job, rank: Message | None) -> Transcript:
        """Writes down what a worker does, until its example is over."""
        transcript, debugging = Transcript(), self.debugging
        started, seconds = time.monotonic(), self.pool.seconds
        try:
            while True:
                message = worker.receive(seconds, started)
                arrived = time.monotonic()
                if "begin" in message:  # The setup is done, and the example's own time starts.
                    transcript.began = True
                    started, seconds = arrived, job.example.timeout or self.settings.timeout
                    if debugging and rank:
                        seconds = math.inf  # It waits for as long as the user debugs another rank.
                elif "step" in message:
                    transcript.reports.append(message)
                    if debugging:
                        transcript.add_output(worker.capture)
                        debugging.after_step(worker, self.judge(job, transcript), rank)
                elif "versions" in message:
                    worker.send({"unmet": unmet_versions(message["versions"])})
                elif not (debugging and debugging.relay(worker, message)):
                    transcript.ending = message
                    break
                if debugging:  # Its time does not count against the example.
                    started += time.monotonic() - arrived
            worker.read_output()
        except WorkerError as error:
            transcript.ended = error
        transcript.seconds = time.monotonic() - started
        transcript.add_output(worker.capture)
        return transcript


class _Idle(NamedTuple):
    """A shared worker between two examples.

    Attributes:
        base: What its examples have in common: a recipe without their own modules.
        lifetime: Closing it ends the worker.
    """

    worker: Worker
    base: Recipe
    lifetime: ExitStack


class SharedWorkers:
    """`--isolation shared`: long-lived workers that run one example after another.

    Only a pass counts there. Any other example runs again in a process of its own, so what one
    example leaves behind cannot fail another.
    """

    def __init__(self, alone: Executor) -> None:
        self._alone, self._pool = alone, alone.pool
        self._lock = threading.Lock()
        self._idle: list[_Idle] = []

    def run(self, job: Job, recipe: Recipe) -> Outcome:
        common = tuple(stage for stage in recipe.stages if stage["do"] != "import")
        base = recipe._replace(stages=common)
        idle = self._take(lambda idle: idle.base == base)
        self.vacate(recipe.gpus)
        with idle.lifetime if idle else ExitStack() as lifetime:
            try:
                worker = idle.worker if idle else self._start(recipe, base, lifetime)
                # Checked code runs again, and may start or break anything.
                worker.is_childless = worker.is_reusable = False
                self._pool.prepare(worker, recipe.stages)
            except WorkerError:
                lifetime.close()
                return self._alone.run(job, recipe)
            files = listing(*worker.folders)
            outcome = shared_outcome = self._alone.run_on(worker, job, shared=True)
            has_passed = outcome.status is job.base.status
            # After a failure the example runs again alone, and must then find its GPU free.
            may_stay = worker.is_reusable and (has_passed or not recipe.gpus)
            is_sound = may_stay and tidy(worker.folders, files)
            if not is_sound:
                lifetime.close()
            if not has_passed:
                outcome = self._alone.run(job, recipe)
            # If it fares differently alone, an earlier example has left something in this worker.
            if is_sound and _symptoms(outcome) == _symptoms(shared_outcome):
                self._keep(_Idle(worker, base, lifetime.pop_all()))
        return outcome

    def vacate(self, gpus: Gpus) -> None:
        """Ends the idle workers that hold any of these GPUs."""
        while holder := self._take(lambda idle: bool(set(idle.base.gpus) & set(gpus))):
            holder.lifetime.close()

    def _start(self, recipe: Recipe, base: Recipe, lifetime: ExitStack) -> Worker:
        # All stages but the module's own import are done once, where workers can be forked.
        stages = max(base.stages, recipe.stages[:-1], key=len)
        self._pool.expect(stages)
        lifetime.callback(self._pool.release, stages)
        return lifetime.enter_context(self._pool.worker(base._replace(stages=stages)))

    def _take(self, fits: Callable[[_Idle], bool]) -> _Idle | None:
        """The latest idle worker that fits. It has most likely imported the next job's module."""
        with self._lock:
            if idle := next(filter(fits, reversed(self._idle)), None):
                self._idle.remove(idle)
        return idle

    def _keep(self, kept: _Idle) -> None:
        """Beyond one for each job, the oldest go. One with a GPU stays until that is needed."""
        kept.worker.capture.clear()
        with self._lock:
            self._idle.append(kept)
            spare = [idle for idle in self._idle if not idle.base.gpus][: -self._pool.launcher.jobs]
        while idle := self._take(spare.__contains__):
            idle.lifetime.close()


def _symptoms(outcome: Outcome) -> object:
    """What two runs of an example must share to count as failing in the same way."""
    return outcome.status, [(failure.line, failure.kind) for failure in outcome.failures]
