"""Hands jobs to threads: as many at once as there are cores, and one at a time to each GPU."""

from __future__ import annotations

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence

from doccheck.model import Outcome
from doccheck.run.plan import Job

Gpus = tuple[str, ...]
Work = Callable[[Job, Gpus], Outcome]


class _Queue(deque[Job]):
    """Waiting jobs. Two queues are never equal, even when both are empty."""

    __eq__ = object.__eq__


class Scheduler:
    """Jobs start in the order given, except that those for a GPU go first and SOLO ones last.

    The jobs of a batch tend to need the same imports. So threads take different batches while there are enough, and
    none waits for an import that another has begun, or repeats it. A job counts once for each of its ranks.
    """

    def __init__(self, gpus: Gpus) -> None:
        self._gpus = gpus
        self._free = deque(gpus)
        self._changed = threading.Condition()
        self._running: list[_Queue] = []  # Where each running job came from.
        self._idle = 0  # How many more processes may run. A job that starts alone may take more than there are.
        self._on_gpu = _Queue()
        self._on_cpu: deque[_Queue] = deque()
        self._solo = _Queue()

    def run(self, batches: Sequence[Sequence[Job]], work: Work, threads: int) -> Generator[Outcome]:
        """Yields outcomes as they come. Closing the generator starts no further job."""
        for batch in batches:
            on_cpu = _Queue()
            for job in batch:
                (
                    self._solo
                    if job.example.solo
                    else self._on_gpu
                    if self._gpus_needed(job)
                    else on_cpu
                ).append(job)
            if on_cpu:
                self._on_cpu.append(on_cpu)
        count, self._idle = sum(map(len, batches)), threads
        results: queue.SimpleQueue[Outcome | BaseException] = queue.SimpleQueue()
        for _ in range(min(threads, count)):
            threading.Thread(target=self._serve, args=(work, results), daemon=True).start()
        try:
            for _ in range(count):
                result = results.get()
                if isinstance(result, BaseException):
                    raise result
                yield result
        finally:
            with self._changed:
                for waiting in (self._on_gpu, self._on_cpu, self._solo):
                    waiting.clear()
                self._changed.notify_all()

    def _serve(self, work: Work, results: queue.SimpleQueue[Outcome | BaseException]) -> None:
        while taken := self._take():
            job, gpus, source = taken
            try:
                results.put(work(job, gpus))
            except BaseException as error:
                results.put(error)
            with self._changed:
                self._running.remove(source)
                self._idle += _processes(job)
                self._free.extend(gpus)
                self._changed.notify_all()

    def _gpus_needed(self, job: Job) -> int:
        return job.gpus_needed(len(self._gpus))

    def _take(self) -> tuple[Job, Gpus, _Queue] | None:
        with self._changed:
            while self._on_gpu or self._on_cpu or self._solo:
                if (waiting := self._ready()) and (
                    _processes(waiting[0]) <= self._idle or not self._running
                ):
                    job = waiting.popleft()
                    self._running.append(waiting)
                    self._idle -= _processes(job)
                    if not waiting and waiting not in (self._on_gpu, self._solo):
                        self._on_cpu.remove(waiting)
                    taken = [self._free.popleft() for _ in range(self._gpus_needed(job))]
                    return job, tuple(sorted(taken, key=self._gpus.index)), waiting
                self._changed.wait()
        return None

    def _ready(self) -> _Queue | None:
        if self._solo in self._running:
            return None
        if self._on_gpu and self._gpus_needed(self._on_gpu[0]) <= len(self._free):
            return self._on_gpu
        if self._on_cpu:
            untouched = (batch for batch in self._on_cpu if batch not in self._running)
            return next(untouched, None) or max(self._on_cpu, key=len)
        return None if self._running else self._solo


def _processes(job: Job) -> int:
    return job.base.ranks or 1
