"""Starts the ranks of an example together, and ends them together. Each has a thread that talks to its process."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from doccheck.config import Settings
from doccheck.model import Failure, Outcome, Status
from doccheck.run import cleaner
from doccheck.run.causes import with_stage_cause
from doccheck.run.debugging import Debugging
from doccheck.run.judge import stage_failed
from doccheck.run.launcher import Launcher
from doccheck.run.measurement import Measurement
from doccheck.run.plan import Job
from doccheck.run.process import Worker, WorkerEndedError
from doccheck.run.ranks import variables
from doccheck.run.ranks.debugging import SharedDebugger
from doccheck.run.ranks.group import with_group
from doccheck.run.ranks.rank import Rank
from doccheck.run.ranks.verdict import joint_verdict
from doccheck.run.transcript import Transcript, execute
from doccheck.run.warm import Recipe, StageError, WarmProcesses

# After a rank has given up, the others get this long to meet the same fault, so that the verdict is not a race's.
_GRACE_SECONDS = 0.5


class Team:
    """The ranks of one job. `judge` gives the verdict on the transcript of one rank."""

    def __init__(
        self,
        job: Job,
        settings: Settings,
        judge: Callable[[Job, Transcript], Outcome],
        debugging: Debugging | None = None,
        measurement: Measurement | None = None,
    ) -> None:
        self._job, self._settings, self._judge, self._measurement = (
            job,
            settings,
            judge,
            measurement,
        )
        self._debugging, self._debugger = debugging, SharedDebugger(debugging)
        self._ranks = [Rank.of(job, number) for number in range(job.base.ranks or 1)]
        self._has_gpus = bool(job.gpus_needed(len(self._ranks)))
        self._changed = threading.Condition()
        self._is_over = self._imports_need_ports = False
        self._errors: list[BaseException] = []
        self._unsaved: Worker | None = (
            None  # One of those that did not reach their end, and so lost their coverage.
        )

    def run(
        self, launcher: Launcher, warm: WarmProcesses, recipe: Recipe, *, record: bool = False
    ) -> Outcome:
        for _ in self._ranks[1:]:
            warm.expect(recipe.stages)  # The job itself was announced as one use.
        try:
            with variables.free_ports(len(self._ranks) + 1) as ports:
                self._lead(
                    [
                        partial(self._serve, rank, warm, recipe, ports, record)
                        for rank in self._ranks
                    ]
                )
        except (OSError, WorkerEndedError) as error:
            reason = f"cannot start {len(self._ranks)} ranks: {getattr(error, 'strerror', None) or error}"
            return self._job.base.with_failures(
                [Failure(self._job.example.line, status=Status.ERROR, reason=reason)]
            )
        if self._imports_need_ports:
            settings = replace(self._settings, isolation="spawn")
            again = Team(self._job, settings, self._judge, self._debugging, self._measurement)
            return again.run(launcher, WarmProcesses(launcher, settings), recipe, record=record)
        if self._measurement and self._unsaved:
            self._measurement.save(self._unsaved, is_alive=False)
        return joint_verdict(self._job, self._ranks)

    def _lead(self, tasks: Sequence[Callable[[], None]]) -> None:
        def are_done() -> bool:
            return all(rank.outcome for rank in self._ranks)

        threads = [threading.Thread(target=task, daemon=True) for task in tasks]
        try:
            for thread in threads:
                thread.start()
            with self._changed:
                self._changed.wait_for(
                    lambda: self._errors or are_done() or any(r.has_given_up for r in self._ranks)
                )
                self._changed.wait_for(are_done, _GRACE_SECONDS)
            self._debugger.close()
            self._locate_waiting_ranks()
        finally:
            self._stop()
        for thread in threads:
            thread.join()
        if self._errors:
            raise self._errors[0]

    def _locate_waiting_ranks(self) -> None:
        if any(rank.has_timed_out for rank in self._ranks):
            for rank in (rank for rank in self._ranks if rank.has_timed_out or not rank.outcome):
                rank.look_where_it_stands()

    def _stop(self) -> None:
        """Kills the ranks that are still running, which wakes their threads. Those end the processes of all."""
        with self._changed:
            running = [rank for rank in self._ranks if not rank.outcome]
            for rank in running:
                rank.was_stopped = True
            for worker in filter(None, (rank.worker for rank in running)):
                cleaner.kill_worker(worker.pid)
            self._is_over = True
            self._changed.notify_all()

    def _serve(
        self, rank: Rank, warm: WarmProcesses, recipe: Recipe, ports: Sequence[int], record: bool
    ) -> None:
        own = variables.identity(rank.number, len(self._ranks), has_gpu=self._has_gpus)
        addresses = variables.addresses(rank.number, ports)
        # A warm process serves many examples, each with other ports. So only without one can imports see them.
        own |= {} if warm.can_fork else addresses
        recipe = recipe._replace(environment=tuple((dict(recipe.environment) | own).items()))
        try:
            # A preloaded module can make a process start over, which one rank cannot do alone.
            warm.with_worker(
                recipe, partial(self._take_part, rank, addresses, record), preloads=False
            )
        except StageError as error:
            if warm.can_fork and any(name in error.reason for name in addresses):
                self._imports_need_ports = True
            self._settle(rank, with_stage_cause(stage_failed(rank.job, error), rank.job, error))
        except BaseException as error:
            with self._changed:
                self._errors.append(error)
                self._changed.notify_all()

    def _take_part(
        self, rank: Rank, addresses: dict[str, str], record: bool, worker: Worker
    ) -> None:
        with self._changed:
            rank.worker = worker
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._is_over or all(one.worker for one in self._ranks))
            if self._is_over or not (first := self._ranks[0].worker):
                return
        settings = self._settings
        if settings.join_group:
            settings = with_group(
                settings, rank.job, f"{first.capture.stderr}.store", has_gpus=self._has_gpus
            )
        try:
            rank.enter(first.folders, addresses, gpu=rank.number if self._has_gpus else None)
        except WorkerEndedError as ended:
            transcript = Transcript(ended=ended)
        else:
            watcher = self._debugger.watcher(rank, partial(self._judge, rank.job))
            job = _without_time_limit(rank.job) if watcher else rank.job
            transcript = execute(job, worker, settings, echo_all=record, watcher=watcher)
        if transcript.ended:
            self._unsaved = worker
        elif self._measurement:
            self._measurement.save(worker, is_alive=True)
        self._settle(rank, self._judge(rank.job, transcript))
        # The process stays until all are done: another rank may still need its store, its folder or its connections.
        with self._changed:
            self._changed.wait_for(lambda: self._is_over)

    def _settle(self, rank: Rank, outcome: Outcome) -> None:
        with self._changed:
            rank.outcome = outcome
            self._changed.notify_all()


def _without_time_limit(job: Job) -> Job:
    """The other ranks wait in their collectives for as long as the user debugs one."""
    return replace(job, base=replace(job.base, example=replace(job.example, timeout=math.inf)))
