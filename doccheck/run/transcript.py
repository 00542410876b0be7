"""Has a worker run a job, and writes down what happened."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from doccheck.compare.tracebacks import expected_error
from doccheck.config import Settings
from doccheck.model import Status, limits
from doccheck.run.plan import Job
from doccheck.run.process import Capture, Message, Worker, WorkerEndedError


class StepRecord(NamedTuple):
    """`shown` is `printed` with the values of expressions, of which `value` is the last."""

    printed: str
    shown: str
    value: str | None
    report: Message


@dataclass
class Transcript:
    """`ending` is the worker's last message; `ended` says why there was none."""

    records: list[StepRecord] = field(default_factory=list)
    began: bool = False
    ending: Message = field(default_factory=dict)
    ended: WorkerEndedError | None = None
    stderr: str = ""
    seconds: float = 0.0

    def add_steps(self, capture: Capture, reports: Sequence[Message]) -> Transcript:
        """Pairs the report of each step with its output."""
        for pieces, report in zip(capture.steps(), reports, strict=False):
            value = pieces[-2] if len(pieces) > 1 else None
            self.records.append(StepRecord("".join(pieces[::2]), "".join(pieces), value, report))
        if len(self.records) < len(reports) and not self.ended:
            self.ended = WorkerEndedError(Status.FAILED, "part of its output was lost")
        return self


class Watcher(Protocol):
    """Takes part while an example runs. Its time does not count against the example."""

    def relay(self, message: Message) -> bool:
        """Whether the message was one for the watcher."""

    def after_step(self, so_far: Transcript) -> None:
        """The worker waits until this has told it to go on."""


def execute(
    job: Job,
    worker: Worker,
    settings: Settings,
    *,
    watcher: Watcher | None = None,
    shared: bool = False,
) -> Transcript:
    """With `shared`, the worker is to run other examples afterwards."""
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


def request_for(job: Job, settings: Settings) -> Message:
    echo_all = job.is_recorded or settings.strict
    steps = [
        {
            "index": planned.position,
            "source": planned.step.source,
            "lines": [line.line for line in planned.step.code],
            "echo": echo_all or planned.is_checked,
            "checked": planned.is_checked,
            "may_raise": expected_error(planned.check.want) is not None,
            **planned.manner,
        }
        for planned in job.steps
    ]
    return {
        "do": "example",
        "path": str(job.example.path),
        "owner": job.owner,
        "sees_module": settings.namespace == "module" and job.example.module.is_importable,
        "setup": settings.setup,
        "strict": settings.strict,
        "is_recorded": job.is_recorded,
        "filterwarnings": settings.filterwarnings,
        "memory_limit": settings.memory_limit,
        "steps": steps,
    }
