"""Executors get the verdict on a job: in a process of its own, or in one that examples share."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from doccheck.compare.matching import Comparison
from doccheck.config import Settings
from doccheck.model import Outcome, limits
from doccheck.run.debugging import Debugging, FailureWatcher
from doccheck.run.folders import listing, tidy
from doccheck.run.judge import judge, judge_stage
from doccheck.run.measurement import Measurement
from doccheck.run.plan import Job
from doccheck.run.process import Observed, Worker, WorkerEndedError
from doccheck.run.slowdowns import Slowdowns
from doccheck.run.stages import Gpus, Recipe, StageError, Stages
from doccheck.run.transcript import Transcript, request_for
from doccheck.run.warm import WorkerSource


class Result(NamedTuple):
    """A verdict, and what the worker that it comes from was seen to depend on."""

    outcome: Outcome
    observed: Observed | None = None


@dataclass
class Supervisor:
    """What all executors do alike: has a ready worker run a job, and judges what happened.

    Attributes:
        debugging: If set, a debugger opens at each failure.
        measurement: If set, it takes each worker's coverage.
    """

    settings: Settings
    compare: Comparison
    slowdowns: Slowdowns
    debugging: Debugging | None = None
    measurement: Measurement | None = None

    def run(self, job: Job, worker: Worker, *, shared: bool = False) -> Result:
        watcher = None
        if self.debugging:
            watcher = FailureWatcher(self.debugging, worker, partial(self.judge, job))
        transcript = execute(job, worker, self.settings, watcher=watcher, shared=shared)
        if self.measurement:
            self.measurement.save(job, worker, is_alive=not transcript.ended)
        for record in transcript.records:
            if "import" in record.report:
                self.slowdowns.imported(*record.report["import"])
        return Result(self.judge(job, transcript), worker.observed)

    def judge(self, job: Job, transcript: Transcript) -> Outcome:
        return judge(job, transcript, self.compare, strict=self.settings.strict)


def execute(
    job: Job,
    worker: Worker,
    settings: Settings,
    *,
    watcher: FailureWatcher | None = None,
    shared: bool = False,
) -> Transcript:
    """Has a ready worker run a job, and writes down what happened.

    Args:
        watcher: Opens the debugger. Its time does not count against the example.
        shared: Whether the worker is to run other examples afterwards.
    """
    transcript, reports = Transcript(), []
    started, seconds = time.monotonic(), settings.timeout + limits.IMPORT_GRACE_SECONDS
    worker.send({**request_for(job, settings), "debug": watcher is not None, "shared": shared})
    try:
        while True:
            message = worker.receive(seconds, started)
            arrived = time.monotonic()
            if "begin" in message:  # The setup is done, and the example's own time starts.
                transcript.began = True
                started, seconds = arrived, job.example.timeout or settings.timeout
            elif "step" in message:
                reports.append(message)
                if watcher:
                    worker.read_output()
                    watcher.after_step(Transcript(began=True).add_steps(worker.capture, reports))
            elif not (watcher and watcher.relay(message)):
                transcript.ending = message
                break
            if watcher:
                started += time.monotonic() - arrived
        worker.read_output()
    except WorkerEndedError as ended:
        transcript.ended = ended
        worker.capture.read()
    transcript.seconds, transcript.stderr = time.monotonic() - started, worker.capture.stderr_tail()
    return transcript.add_steps(worker.capture, reports)


class OwnProcess:
    """`--isolation fork` and `spawn`, which differ only in where the worker comes from."""

    def __init__(self, source: WorkerSource, supervisor: Supervisor) -> None:
        self._source, self._supervisor = source, supervisor

    def run(self, job: Job, recipe: Recipe) -> Result:
        try:
            with self._source.worker(recipe) as worker:
                return self._supervisor.run(job, worker)
        except StageError as error:
            return Result(judge_stage(job, error))


@dataclass(eq=False)
class _SharedWorker:
    """A long-lived worker.

    Attributes:
        base: What its examples have in common: a recipe without their own modules.
        lifetime: Closing it ends the worker.
        imports: The further stages of the example that it ran last.
    """

    worker: Worker
    base: Recipe
    lifetime: ExitStack
    imports: Stages = ()


class SharedWorkers:
    """`--isolation shared`: long-lived workers that run one example after another.

    Only a pass counts there. Any other example runs again in a process of its own, so what one
    example leaves behind cannot fail another. It keeps up to `max_idle` idle CPU workers.
    """

    def __init__(self, source: WorkerSource, supervisor: Supervisor, max_idle: int) -> None:
        self._source, self._supervisor, self._max_idle = source, supervisor, max_idle
        self._alone = OwnProcess(source, supervisor)
        self._lock = threading.Lock()
        self._idle: list[_SharedWorker] = []

    def run(self, job: Job, recipe: Recipe) -> Result:
        if not (shared := self._ready_worker(recipe)):
            return self._alone.run(job, recipe)
        worker = shared.worker
        files = listing(*worker.folders)
        result = self._supervisor.run(job, worker, shared=True)
        has_passed = result.outcome.status is job.clean_status
        # After a failure the example runs again alone, and must then find its GPU free.
        is_kept = worker.is_reusable and (has_passed or not recipe.gpus)
        is_kept = is_kept and tidy(worker.folders, files)
        if not is_kept:
            shared.lifetime.close()
        if not has_passed:
            first, result = result, self._alone.run(job, recipe)
            if _symptoms(first.outcome) != _symptoms(result.outcome):
                is_kept = False  # An earlier example has left something behind in this worker.
                shared.lifetime.close()
        if is_kept:
            self._keep(shared)
        return result

    def vacate(self, gpus: Gpus) -> None:
        """Ends the idle workers that hold any of these GPUs."""
        while holder := self._take(lambda shared: bool(set(shared.base.gpus) & set(gpus))):
            holder.lifetime.close()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().lifetime.close()

    def _ready_worker(self, recipe: Recipe) -> _SharedWorker | None:
        """One that has imported the recipe's module, or None if that fails."""
        imports = tuple(stage for stage in recipe.stages if stage["do"] == "import")
        base = recipe._replace(stages=recipe.stages[: len(recipe.stages) - len(imports)])
        shared = self._take(lambda shared: shared.base == base)
        self.vacate(recipe.gpus)
        lifetime = shared.lifetime if shared else ExitStack()
        with suppress(StageError, WorkerEndedError):
            if not shared:
                # The top package is imported once for all workers, where they can be forked.
                start = base._replace(stages=base.stages + imports[:-1])
                self._source.expect(start.stages)
                lifetime.callback(self._source.release, start.stages)
                worker = lifetime.enter_context(self._source.worker(start))
                shared = _SharedWorker(worker, base, lifetime)
            if shared.imports != imports:
                self._source.prepare(shared.worker, imports)
                shared.imports = imports
            return shared
        lifetime.close()
        return None

    def _take(self, fits: Callable[[_SharedWorker], bool]) -> _SharedWorker | None:
        """The latest idle worker that fits. It has most likely imported this thread's module."""
        with self._lock:
            if shared := next(filter(fits, reversed(self._idle)), None):
                self._idle.remove(shared)
        return shared

    def _keep(self, shared: _SharedWorker) -> None:
        shared.worker.capture.clear()
        with self._lock:
            self._idle.append(shared)
            # One with a GPU is ended only by the next job for that GPU, which waits for its end.
            spare = [idle for idle in self._idle if not idle.base.gpus][: -self._max_idle]
            self._idle = [idle for idle in self._idle if idle not in spare]
        for idle in spare:
            idle.lifetime.close()


def _symptoms(outcome: Outcome) -> object:
    """What two runs of an example must share to count as failing in the same way."""
    return outcome.status, [(failure.line, failure.kind) for failure in outcome.failures]
