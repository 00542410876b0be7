"""Hands jobs to threads: as many at once as there are cores, and one at a time to each GPU."""

from __future__ import annotations

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence

from doccheck.model import Outcome
from doccheck.run.plan import Job

Gpus = tuple[str, ...]


class Scheduler:
    """Jobs start in the order given, except that those for a GPU go first and SOLO ones last."""

    def __init__(self, gpus: Gpus) -> None:
        self._gpus = gpus
        self._free = deque(gpus)
        self._changed = threading.Condition()
        self._running = 0
        self._solo_running = False
        self._on_gpu: deque[Job] = deque()
        self._on_cpu: deque[Job] = deque()
        self._solo: deque[Job] = deque()

    def run(self, jobs: Sequence[Job], work: Callable[[Job, Gpus], Outcome], threads: int) -> Generator[Outcome]:
        """Yields outcomes as they come. Closing the generator starts no further job."""
        for job in jobs:
            (self._solo if job.example.solo else self._on_gpu if self._gpus_needed(job) else self._on_cpu).append(job)
        results: queue.SimpleQueue[Outcome | BaseException] = queue.SimpleQueue()
        for _ in range(min(threads, len(jobs))):
            threading.Thread(target=self._serve, args=(work, results), daemon=True).start()
        try:
            for _ in jobs:
                result = results.get()
                if isinstance(result, BaseException):
                    raise result
                yield result
        finally:
            with self._changed:
                for waiting in (self._on_gpu, self._on_cpu, self._solo):
                    waiting.clear()
                self._changed.notify_all()

    def _serve(self, work: Callable[[Job, Gpus], Outcome], results: queue.SimpleQueue[Outcome | BaseException]) -> None:
        while taken := self._take():
            try:
                results.put(work(*taken))
            except BaseException as error:
                results.put(error)
            with self._changed:
                self._running -= 1
                self._solo_running = False
                self._free.extend(taken[1])
                self._changed.notify_all()

    def _gpus_needed(self, job: Job) -> int:
        return job.gpus_needed(len(self._gpus))

    def _take(self) -> tuple[Job, Gpus] | None:
        with self._changed:
            while self._on_gpu or self._on_cpu or self._solo:
                if waiting := self._ready():
                    job = waiting.popleft()
                    self._running += 1
                    self._solo_running = waiting is self._solo
                    taken = [self._free.popleft() for _ in range(self._gpus_needed(job))]
                    return job, tuple(sorted(taken, key=self._gpus.index))
                self._changed.wait()
        return None

    def _ready(self) -> deque[Job] | None:
        if self._solo_running:
            return None
        if self._on_gpu and self._gpus_needed(self._on_gpu[0]) <= len(self._free):
            return self._on_gpu
        return self._on_cpu or (self._solo if not self._running else None)
