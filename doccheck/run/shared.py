"""`--isolation shared`: long-lived workers that run one example after another.

Only a pass counts there. Any other example is run again in a process of its own, so what one example leaves behind
cannot fail another.
"""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import takewhile

from doccheck.model import Outcome, Status
from doccheck.run.process import Worker, WorkerEndedError
from doccheck.run.scheduler import Gpus
from doccheck.run.warm import Recipe, StageError, WarmProcesses

_PASSES = (Status.PASSED, Status.EMULATED)


@dataclass(eq=False)
class _Resident:
    """A long-lived worker.

    Attributes:
        base: What its examples have in common: the environment, and the stages before their own imports.
        imports: The further stages of the example that it ran last.
        lease: Closing it ends the worker.
    """

    worker: Worker
    base: Recipe
    gpus: Gpus
    lease: ExitStack
    imports: tuple[str, ...] | None = None


class SharedWorkers:
    """At most `most` workers without a GPU are kept between examples."""

    def __init__(self, warm: WarmProcesses, most: int) -> None:
        self._warm, self._most = warm, most
        self._lock = threading.Lock()
        self._idle: list[_Resident] = []

    def run(
        self,
        recipe: Recipe,
        gpus: Gpus,
        attempt: Callable[[Worker], Outcome],
        alone: Callable[[], Outcome],
    ) -> Outcome:
        """The verdict of `attempt` in a long-lived worker if that is a pass, and otherwise that of `alone`."""
        stages = tuple(takewhile(lambda stage: json.loads(stage)["do"] != "import", recipe.stages))
        base, imports = recipe._replace(stages=stages), recipe.stages[len(stages) :]
        with ExitStack() as unless_kept:
            try:
                resident = self._take(base, gpus) or self._start(base, imports, gpus)
                unless_kept.push(resident.lease)
                self._import(resident, imports)
            except (StageError, WorkerEndedError):
                unless_kept.close()
                return alone()
            outcome = attempt(resident.worker)
            is_sound = resident.worker.is_reusable
            if outcome.status in _PASSES:
                self._warm.release(recipe.stages)
            else:
                if gpus or not is_sound:  # The second run must find the GPU free.
                    is_sound = False
                    unless_kept.close()
                first, outcome = outcome, alone()
                # If the example fares otherwise alone, an earlier one has left something behind in this worker.
                is_sound = is_sound and _symptoms(first) == _symptoms(outcome)
            if is_sound:
                unless_kept.pop_all()
                self._keep(resident)
        return outcome

    def vacate(self, gpus: Gpus) -> None:
        """Ends the idle workers that hold any of these GPUs."""
        with self._lock:
            holders = [one for one in self._idle if set(one.gpus) & set(gpus)]
            self._idle = [one for one in self._idle if one not in holders]
        for resident in holders:
            resident.lease.close()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().lease.close()

    def _take(self, base: Recipe, gpus: Gpus) -> _Resident | None:
        with self._lock:
            # The one that came back last has most likely run this thread's last example, and so imported its module.
            resident = next((one for one in reversed(self._idle) if one.base == base), None)
            self._idle = [one for one in self._idle if one is not resident]
        self.vacate(gpus)
        return resident

    def _start(self, base: Recipe, imports: tuple[str, ...], gpus: Gpus) -> _Resident:
        lease = ExitStack()
        # The top package is imported once for all workers, where they can be forked.
        worker = lease.enter_context(
            self._warm.lease(base._replace(stages=base.stages + imports[:-1]))
        )
        return _Resident(worker, base, gpus, lease)

    def _import(self, resident: _Resident, imports: tuple[str, ...]) -> None:
        if resident.imports != imports:
            self._warm.prepare(resident.worker, imports or ['{"do": "leave_module"}'])
            resident.imports = imports

    def _keep(self, resident: _Resident) -> None:
        resident.worker.capture.clear()
        with self._lock:
            self._idle.append(resident)
            # A worker with a GPU is ended only by the next job for that GPU, which then waits until it is gone.
            spare = [one for one in self._idle if not one.gpus][: -self._most]
            self._idle = [one for one in self._idle if one not in spare]
        for one in spare:
            one.lease.close()


def _symptoms(outcome: Outcome) -> object:
    return outcome.status, [(failure.line, failure.kind) for failure in outcome.failures]
