"""One rank of an example: what it is expected to show, and what became of it."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from doccheck.compare.labels import share_of
from doccheck.model import Failure, Outcome, Status, Step
from doccheck.run.folders import Folders
from doccheck.run.plan import Job, Planned
from doccheck.run.process import Worker, WorkerEndedError

_FRAME = re.compile(r'^  File "<example (\d+)>", line (\d+)', re.MULTILINE)
_STACK_PAUSES = (0.01, 0.04, 0.15, 0.3)


@dataclass(eq=False)
class Rank:
    """One process of a team.

    Attributes:
        job: The example's job, with only this rank's share of the expected output.
        worker: Its process, from the end of its imports on.
        outcome: The verdict on this rank alone, once there is one.
        was_stopped: Whether it was ended because another rank could not go on.
        line: After a time-out, the line of the file at which it stood.
    """

    number: int
    job: Job
    worker: Worker | None = None
    outcome: Outcome | None = None
    was_stopped: bool = False
    line: int | None = None
    _signal: int | None = None  # It makes the process write its stack to `_stack_file`.
    _stack_file: str = ""

    @classmethod
    def of(cls, job: Job, number: int) -> Rank:
        steps = tuple(_planned_for(planned, number) for planned in job.steps)
        return cls(number, replace(job, steps=steps))

    @property
    def ending(self) -> Failure | None:
        """The failure that cut it short. After any other one, an example goes on."""
        failures = self.outcome.failures if self.outcome else ()
        return next((failure for failure in failures if failure.want is None), None)

    @property
    def has_timed_out(self) -> bool:
        return bool(self.ending and self.ending.status is Status.TIMEOUT)

    @property
    def has_given_up(self) -> bool:
        """Whether it has left the example early, so that the others may wait for it for ever."""
        return bool(self.ending or (self.outcome and self.outcome.status is Status.SKIPPED))

    def enter(self, folders: Folders, addresses: Mapping[str, str], gpu: int | None) -> None:
        """Tells the process where the ranks work and meet, and which visible GPU is its own."""
        assert self.worker
        self._stack_file = f"{self.worker.capture.stderr}.stack"
        request = {
            "do": "rank",
            "addresses": addresses,
            "gpu": gpu,
            "stack": self._stack_file,
            **folders._asdict(),
        }
        reply = self.worker.ask(request)
        if "error" in reply:
            raise WorkerEndedError(Status.ERROR, reply["error"]["message"])
        self._signal = reply.get("signal")

    def find_current_line(self) -> None:
        """Has the process write down its stack: ranks may wait at different lines of a step."""
        if not (self.worker and self._signal):
            return
        with contextlib.suppress(OSError, IndexError):
            os.kill(self.worker.pid, self._signal)
            for pause in _STACK_PAUSES:
                time.sleep(pause)
                if innermost := _FRAME.search(Path(self._stack_file).read_text(errors="replace")):
                    code = self.job.example.steps[int(innermost[1])].code
                    self.line = code[min(int(innermost[2]), len(code)) - 1].line
                    return


def _planned_for(planned: Planned, rank: int) -> Planned:
    step = _step_for(planned.step, rank)
    check = step if planned.check is planned.step else _step_for(planned.check, rank)
    return planned._replace(step=step, check=check)


def _step_for(step: Step, rank: int) -> Step:
    others = tuple((condition, share_of(want, rank)) for condition, want in step.other_wants)
    return replace(step, want=share_of(step.want, rank), other_wants=others)
