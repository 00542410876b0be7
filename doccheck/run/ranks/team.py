"""Starts the ranks of an example together, and ends them together. Each has a thread."""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from doccheck.model import Failure, Outcome, Status
from doccheck.run import cleaner
from doccheck.run.debugging import FailureWatcher
from doccheck.run.executors import Result, Supervisor, execute
from doccheck.run.judge import judge_stage
from doccheck.run.launcher import Launcher
from doccheck.run.plan import Job
from doccheck.run.process import Worker, WorkerEndedError
from doccheck.run.ranks import rendezvous
from doccheck.run.ranks.rank import Rank
from doccheck.run.ranks.verdict import joint_verdict, named
from doccheck.run.stages import Recipe, StageError
from doccheck.run.transcript import Transcript
from doccheck.run.warm import WarmProcesses, WorkerSource

# After a rank has given up, the others get this long to meet the same fault. Otherwise a race
# would decide the verdict.
_GRACE_SECONDS = 0.5


class Ranks:
    """The executor for an example that runs on several processes."""

    def __init__(self, source: WorkerSource, supervisor: Supervisor, launcher: Launcher) -> None:
        self._source, self._supervisor = source, supervisor
        self._spawning = WorkerSource(launcher, supervisor.settings, supervisor.slowdowns)

    def run(self, job: Job, recipe: Recipe) -> Result:
        count = job.base.ranks or 1
        try:
            with rendezvous.free_ports(count + 1) as ports:
                team = _Team(job, recipe, ports, self._source, self._supervisor)
                outcome = team.run()
                if team.imports_need_ports:  # No statement has run yet.
                    outcome = _Team(job, recipe, ports, self._spawning, self._supervisor).run()
        except (OSError, WorkerEndedError) as error:
            reason = f"cannot start {count} ranks: {getattr(error, 'strerror', None) or error}"
            failure = Failure(job.example.line, status=Status.ERROR, reason=reason)
            outcome = job.base.with_failures([failure])
        return Result(outcome)


class _Team:
    """The ranks of one job."""

    def __init__(
        self,
        job: Job,
        recipe: Recipe,
        ports: Sequence[int],
        source: WorkerSource,
        supervisor: Supervisor,
    ) -> None:
        self._job, self._recipe, self._ports = job, recipe, ports
        self._source, self._supervisor = source, supervisor
        self._first_to_fail: dict[int | None, Rank] = {}  # For each statement, under `--pdb`.
        self._is_debugger_closed = False
        self._ranks = [Rank.of(job, number) for number in range(job.base.ranks or 1)]
        self._has_gpus = bool(recipe.gpus)
        self._changed = threading.Condition()
        self._is_over = False
        self._errors: list[BaseException] = []
        self.imports_need_ports = False  # If so, the ranks must be new interpreters, not forks.

    def run(self) -> Outcome:
        threads = [
            threading.Thread(target=self._serve, args=[rank], daemon=True) for rank in self._ranks
        ]
        try:
            for thread in threads:
                thread.start()
            with self._changed:
                self._changed.wait_for(lambda: self._is_done() or self._is_in_trouble())
                self._changed.wait_for(self._is_done, _GRACE_SECONDS)
            if debugging := self._supervisor.debugging:
                with debugging.turn:  # This waits until the user has left the debugger.
                    self._is_debugger_closed = True
            self._locate_waiting_ranks()
        finally:
            self._stop()
        for thread in threads:
            thread.join()
        if self._errors:
            raise self._errors[0]
        return joint_verdict(self._job, self._ranks)

    def _is_done(self) -> bool:
        return all(rank.outcome for rank in self._ranks)

    def _is_in_trouble(self) -> bool:
        return bool(self._errors) or any(rank.has_given_up for rank in self._ranks)

    def _locate_waiting_ranks(self) -> None:
        if any(rank.has_timed_out for rank in self._ranks):
            for rank in self._ranks:
                if rank.has_timed_out or not rank.outcome:
                    rank.find_current_line()

    def _stop(self) -> None:
        """Kills the ranks that are still running. That wakes their threads, which clean up."""
        with self._changed:
            for rank in self._ranks:
                rank.was_stopped = not rank.outcome
                if rank.was_stopped and rank.worker:
                    cleaner.kill_worker(rank.worker.pid)
            self._is_over = True
            self._changed.notify_all()

    def _serve(self, rank: Rank) -> None:
        addresses = rendezvous.addresses(rank.number, self._ports)
        environment = dict(self._recipe.environment)
        environment |= rendezvous.identity(rank.number, len(self._ranks), has_gpu=self._has_gpus)
        # A warm process serves many examples, each with other ports, so its imports cannot see any.
        is_forked = isinstance(self._source, WarmProcesses)
        if not is_forked:
            environment |= addresses
        recipe = self._recipe._replace(environment=tuple(environment.items()))
        try:
            with self._source.worker(recipe) as worker:
                self._run_rank(rank, worker, addresses)
        except StageError as error:
            if is_forked and any(name in error.reason for name in addresses):
                self.imports_need_ports = True
            self._set_outcome(rank, judge_stage(rank.job, error))
        except BaseException as error:
            with self._changed:
                self._errors.append(error)
                self._changed.notify_all()

    def _run_rank(self, rank: Rank, worker: Worker, addresses: dict[str, str]) -> None:
        """Waits until all ranks have their imports behind them, and runs the example."""
        with self._changed:
            rank.worker = worker
            self._changed.notify_all()
            self._changed.wait_for(
                lambda: self._is_over or all(peer.worker for peer in self._ranks)
            )
            if self._is_over or not (first := self._ranks[0].worker):
                return
        settings = self._supervisor.settings
        if settings.join_group:
            store = f"{first.capture.stderr}.store"
            settings = rendezvous.with_group(settings, rank.job, store, has_gpus=self._has_gpus)
        try:
            rank.enter(first.folders, addresses, gpu=rank.number if self._has_gpus else None)
        except WorkerEndedError as ended:
            transcript = Transcript(ended=ended)
        else:
            job, watcher = rank.job, None
            if debugging := self._supervisor.debugging:
                job = _without_time_limit(job)
                watcher = FailureWatcher(debugging, worker, partial(self._failures_to_debug, rank))
            transcript = execute(job, worker, settings, watcher=watcher)
        if measurement := self._supervisor.measurement:
            measurement.save(rank.job, worker, is_alive=not transcript.ended)
        self._set_outcome(rank, self._supervisor.judge(rank.job, transcript))
        # The process stays until all are done: another rank may need its store or its folder.
        with self._changed:
            self._changed.wait_for(lambda: self._is_over)

    def _failures_to_debug(self, rank: Rank, so_far: Transcript) -> Outcome:
        """The debugger opens once for each failing statement, on the first rank that fails."""
        failures = []
        for failure in self._supervisor.judge(rank.job, so_far).failures:
            is_first = self._first_to_fail.setdefault(failure.step, rank) is rank
            if is_first and not self._is_debugger_closed:
                failures.append(named(failure, f"rank {rank.number}"))
        return rank.job.base.with_failures(failures) if failures else rank.job.base

    def _set_outcome(self, rank: Rank, outcome: Outcome) -> None:
        with self._changed:
            rank.outcome = outcome
            self._changed.notify_all()


def _without_time_limit(job: Job) -> Job:
    """The other ranks wait in their collectives for as long as the user debugs one."""
    return replace(job, base=replace(job.base, example=replace(job.example, timeout=math.inf)))
