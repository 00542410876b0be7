"""Has a worker run a job, and writes down what happened."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import NamedTuple

from doccheck.model import limits
from doccheck.output.recognition import expected_error
from doccheck.run.plan import Job
from doccheck.run.process import Message, Worker, WorkerEndedError
from doccheck.settings import Settings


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


def execute(job: Job, worker: Worker, settings: Settings, *, echo_all: bool = False) -> Transcript:
    transcript, reports = Transcript(), []
    started, start = time.monotonic(), 0
    worker.send(_request(job, settings, echo_all or settings.strict))
    try:
        message = worker.receive(settings.timeout + limits.IMPORT_GRACE_SECONDS)
        if "begin" in message:
            transcript.began, start, started = True, message["begin"], time.monotonic()
            while "step" in (message := worker.receive(job.example.timeout or settings.timeout, started)):
                if message["end"] > limits.OUTPUT_BYTES:
                    worker.check_output_size()
                reports.append(message)
        transcript.ending = message
    except WorkerEndedError as ended:
        transcript.ended = ended
    transcript.seconds, transcript.stderr = time.monotonic() - started, worker.stderr_tail()
    output = _captured(worker, reports[-1]["end"] if reports else 0)
    for report in reports:
        transcript.records.append(_record(output, start, report))
        start = report["end"]
    return transcript


def _request(job: Job, settings: Settings, echo_all: bool) -> Message:
    steps = [
        {
            "index": planned.position,
            "source": planned.step.source,
            "lines": [line.line for line in planned.step.code],
            "echo": echo_all or planned.is_checked,
            "checked": planned.is_checked,
            "may_raise": expected_error(planned.check.want) is not None,
        }
        for planned in job.steps
    ]
    path, memory = str(job.example.path), settings.memory_limit
    return {"do": "example", "path": path, "setup": settings.setup, "memory_limit": memory, "steps": steps}


def _captured(worker: Worker, size: int) -> bytes:
    try:
        with worker.stdout.open("rb") as file:
            return file.read(min(size, limits.OUTPUT_BYTES))
    except OSError:
        return b""


def _record(output: bytes, start: int, report: Message) -> StepRecord:
    def text(data: bytes) -> str:
        return data.decode(errors="replace")

    shown, echoes = text(output[start : report["end"]]), report.pop("echoes")
    if not echoes:
        return StepRecord(shown, shown, None, report)
    edges = [start, *(edge for echo in echoes for edge in echo), report["end"]]
    printed = b"".join(output[first:last] for first, last in zip(edges[::2], edges[1::2], strict=True))
    return StepRecord(text(printed), shown, text(output[slice(*echoes[-1])]), report)
