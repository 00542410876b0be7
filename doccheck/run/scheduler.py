"""Hands jobs to threads: as many at once as there are cores, and one at a time to each GPU."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Generator, Mapping, Sequence
from itertools import groupby
from queue import SimpleQueue

from doccheck.model import Outcome
from doccheck.run.plan import Job
from doccheck.run.stages import Gpus

_SLOW_SECONDS = 1.0


class _Queue(deque[Job]):
    """Waiting jobs. Two queues are never equal, even when both are empty."""

    __eq__ = object.__eq__


class Scheduler:
    """Jobs for a GPU go first, then those that were slow last time, and SOLO ones last.

    The jobs of a file tend to need the same imports. So threads take different files while there
    are enough, and none waits for an import that another has begun, or repeats it.

    Args:
        seconds: How long each example took last time, by its id.
        processes: How many may run at once. A job counts once for each of its ranks.
    """

    def __init__(
        self, jobs: Sequence[Job], seconds: Mapping[str, float], gpus: Gpus, processes: int
    ) -> None:
        self._job_count, self._free_processes = len(jobs), processes
        self._gpus, self._free_gpus = gpus, deque(gpus)
        self._changed = threading.Condition()
        self._results: SimpleQueue[Outcome | BaseException] = SimpleQueue()
        self._running: list[_Queue] = []  # Where each running job came from.
        self._on_gpu, self._solo = _Queue(), _Queue()
        slow = {name: taken for name, taken in seconds.items() if taken >= _SLOW_SECONDS}
        others = []
        for job in sorted(jobs, key=lambda job: -slow.get(job.example.id, 0)):
            if job.example.solo:
                self._solo.append(job)
            elif job.gpus_needed(len(gpus)):
                self._on_gpu.append(job)
            else:
                others.append(job)
        batches = groupby(others, lambda job: job if job.example.id in slow else job.example.path)
        self._on_cpu = deque(_Queue(batch) for _, batch in batches)

    def run(self, work: Callable[[Job, Gpus], Outcome]) -> Generator[Outcome]:
        """Yields outcomes as they come. Closing the generator starts no further job."""
        for _ in range(min(self._free_processes, self._job_count)):
            threading.Thread(target=self._serve, args=(work,), daemon=True).start()
        try:
            for _ in range(self._job_count):
                result = self._results.get()
                if isinstance(result, BaseException):
                    raise result
                yield result
        finally:
            with self._changed:
                for waiting in (self._on_gpu, self._on_cpu, self._solo):
                    waiting.clear()
                self._changed.notify_all()

    def _serve(self, work: Callable[[Job, Gpus], Outcome]) -> None:
        while taken := self._take():
            job, gpus, queue = taken
            try:
                self._results.put(work(job, gpus))
            except BaseException as error:
                self._results.put(error)
            with self._changed:
                self._running.remove(queue)
                self._free_processes += _processes(job)
                self._free_gpus.extend(gpus)
                self._changed.notify_all()

    def _take(self) -> tuple[Job, Gpus, _Queue] | None:
        """Waits until a job can start. None if no job is left."""
        with self._changed:
            while self._on_gpu or self._on_cpu or self._solo:
                queue = self._next_queue()
                # A job that starts alone may take more processes than there are.
                if queue and (_processes(queue[0]) <= self._free_processes or not self._running):
                    return self._start_from(queue)
                self._changed.wait()
        return None

    def _next_queue(self) -> _Queue | None:
        if self._solo in self._running:
            return None
        if self._on_gpu and self._on_gpu[0].gpus_needed(len(self._gpus)) <= len(self._free_gpus):
            return self._on_gpu
        if self._on_cpu:
            untouched = (queue for queue in self._on_cpu if queue not in self._running)
            return next(untouched, None) or max(self._on_cpu, key=len)
        return None if self._running else self._solo

    def _start_from(self, queue: _Queue) -> tuple[Job, Gpus, _Queue]:
        job = queue.popleft()
        if not queue and queue not in (self._on_gpu, self._solo):
            self._on_cpu.remove(queue)
        self._running.append(queue)
        self._free_processes -= _processes(job)
        gpus = [self._free_gpus.popleft() for _ in range(job.gpus_needed(len(self._gpus)))]
        return job, tuple(sorted(gpus, key=self._gpus.index)), queue


def _processes(job: Job) -> int:
    return job.base.ranks or 1
