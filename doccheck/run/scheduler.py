"""Hands jobs to threads: as many at once as there are cores, and one at a time to each GPU."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import Future
from itertools import groupby
from queue import SimpleQueue
from typing import TypeVar

from doccheck.model import Outcome
from doccheck.run.plan import Job
from doccheck.run.recipes import Gpus

_Result = TypeVar("_Result")
_SLOW_SECONDS = 1.0


def in_background(function: Callable[..., _Result], *arguments: object) -> Future[_Result]:
    """Calls a function in a new thread. Unlike an executor's, it does not hold up an exit."""
    future: Future[_Result] = Future()

    def call() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return future


class Scheduler:
    """Jobs for a GPU go first, then those that were slow last time, and SOLO ones last.

    The jobs of a file tend to need the same imports. So threads take different files while there
    are enough, and none waits for an import that another has begun, or repeats it.

    Args:
        work: Runs a job on the given GPUs.
        processes: How many may run at once. A job counts once for each of its ranks.
    """

    def __init__(self, work: Callable[[Job, Gpus], Outcome], gpus: Gpus, processes: int) -> None:
        self._work, self._processes = work, processes
        self._gpus, self._free_gpus = gpus, deque(gpus)
        self._changed = threading.Condition()
        self._results: SimpleQueue[Outcome | BaseException] = SimpleQueue()
        self._running: dict[Job, Gpus] = {}
        self._on_gpu, self._slow, self._solo = deque[Job](), deque[Job](), deque[Job]()
        self._files: list[deque[Job]] = []

    def run(self, jobs: Sequence[Job], seconds: Mapping[str, float]) -> Generator[Outcome]:
        """Yields outcomes as they come. Closing the generator starts no further job.

        `seconds` says how long each example took last time, by its id.
        """
        slow = {name: taken for name, taken in seconds.items() if taken >= _SLOW_SECONDS}
        others = []
        for job in sorted(jobs, key=lambda job: -slow.get(job.example.id, 0)):
            if job.example.solo:
                self._solo.append(job)
            elif job.gpus_needed(len(self._gpus)):
                self._on_gpu.append(job)
            elif job.example.id in slow:
                self._slow.append(job)
            else:
                others.append(job)
        self._files = [deque(file) for _, file in groupby(others, lambda job: job.example.path)]
        for _ in range(min(self._processes, len(jobs))):
            threading.Thread(target=self._serve, daemon=True).start()
        try:
            for _ in jobs:
                result = self._results.get()
                if isinstance(result, BaseException):
                    raise result
                yield result
        finally:
            with self._changed:
                for waiting in (self._on_gpu, self._slow, self._files, self._solo):
                    waiting.clear()
                self._changed.notify_all()

    def _serve(self) -> None:
        while job := self._take():
            try:
                self._results.put(self._work(job, self._running[job]))
            except BaseException as error:
                self._results.put(error)
            with self._changed:
                self._free_gpus.extend(self._running.pop(job))
                self._changed.notify_all()

    def _take(self) -> Job | None:
        """Waits until a job can start, and gives it its GPUs. None if no job is left."""
        with self._changed:
            while self._on_gpu or self._slow or self._files or self._solo:
                if (queue := self._next_queue()) and self._has_room_for(queue[0]):
                    job = queue.popleft()
                    if not queue:
                        self._files = list(filter(None, self._files))
                    count = job.gpus_needed(len(self._gpus))
                    gpus = [self._free_gpus.popleft() for _ in range(count)]
                    self._running[job] = tuple(sorted(gpus, key=self._gpus.index))
                    return job
                self._changed.wait()
        return None

    def _has_room_for(self, job: Job) -> bool:
        """A job that starts alone may take more processes than there are."""
        needed = sum(other.base.ranks or 1 for other in (*self._running, job))
        return needed <= self._processes or not self._running

    def _next_queue(self) -> deque[Job] | None:
        if any(job.example.solo for job in self._running):
            return None
        if self._on_gpu and self._on_gpu[0].gpus_needed(len(self._gpus)) <= len(self._free_gpus):
            return self._on_gpu
        if self._slow:
            return self._slow
        if self._files:
            busy = {job.example.path for job in self._running}
            untouched = (file for file in self._files if file[0].example.path not in busy)
            return next(untouched, None) or max(self._files, key=len)
        return None if self._running else self._solo
