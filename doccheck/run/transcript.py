"""The request that has a worker run a job, and the record of what then happened."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from doccheck.compare.tracebacks import expected_error
from doccheck.config import Settings
from doccheck.model import Status
from doccheck.run.plan import Job
from doccheck.run.process import Capture, Message, WorkerEndedError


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
