"""Gives each failure that is an exception its cause, from what the worker saw of that exception."""

from __future__ import annotations

import re
from dataclasses import replace

from doccheck.codemods.missing import usual_import
from doccheck.codemods.scope import FRAMEWORKS
from doccheck.frameworks import NO_GPU_MESSAGES
from doccheck.model import Cause, CauseKind, Failure, Outcome, Status
from doccheck.run.plan import Job
from doccheck.run.process import Message
from doccheck.run.stages import StageError
from doccheck.run.transcript import Transcript

_LACKS_GPU = re.compile(NO_GPU_MESSAGES, re.IGNORECASE)
# The message of these names what is missing, so it is one cause whichever statement meets it.
_NAME_THEIR_CAUSE = ("AttributeError", "ImportError", "FileNotFoundError")


def with_causes(outcome: Outcome, job: Job, transcript: Transcript) -> Outcome:
    if not outcome.failure:
        return outcome
    errors = {record.report["step"]: record.report.get("error") for record in transcript.records}
    errors[None] = transcript.ending.get("error") or transcript.ending.get("late")

    def explained(failure: Failure) -> Failure:
        error = errors.get(failure.step) if failure.traceback else None
        failure = failure.because_of(
            _cause(job, failure, error) if error else _cause_of_crash(job, failure)
        )
        return _of_the_setup(failure) if error and not transcript.began else failure

    return outcome.with_failures([*map(explained, outcome.failures)])


def with_stage_cause(outcome: Outcome, job: Job, error: StageError) -> Outcome:
    """The same for a failed import, which has one cause for all of its examples even if it died or hung."""
    if not (failure := outcome.failure):
        return outcome
    cause = _cause(job, failure, error.error) if error.error else _cause_of_crash(job, failure)
    failure = failure.because_of(cause or Cause(CauseKind.EXCEPTION, message=failure.reason))
    return outcome.with_failures(
        [failure if error.stage["do"] == "import" else _of_the_setup(failure)]
    )


def _of_the_setup(failure: Failure) -> Failure:
    """It keeps its hint, but no setting that skips examples is the cure for a broken `setup`."""
    return replace(failure, cause=Cause(CauseKind.EXCEPTION, message=failure.reason))


def _cause_of_crash(job: Job, failure: Failure) -> Cause | None:
    """A framework that finds no GPU may log that and exit, instead of raising."""
    lacks_gpu = (
        failure.status is Status.CRASHED
        and not job.devices
        and _LACKS_GPU.search(failure.stderr[-2000:])
    )
    return Cause(CauseKind.GPU) if lacks_gpu else None


def _cause(job: Job, failure: Failure, error: Message) -> Cause | None:
    example, message = job.example, error["message"].strip().partition("\n")[0][:300]
    if name := error["undefined"]:
        exported = f"from {error['exported_by']} import {name}" if error["exported_by"] else ""
        setup = usual_import(name, example.module, _framework_of(job)) or exported
        return Cause(CauseKind.UNDEFINED_NAME, name, setup=setup)
    if not job.devices and _LACKS_GPU.search(error["traceback"][-2000:]):
        return Cause(CauseKind.GPU)
    if error["is_offline"]:
        return Cause(CauseKind.NETWORK)
    if (module := error["missing_module"]) is not None:
        return Cause(CauseKind.MISSING_MODULE, module, "" if module else message)
    if failure.want is not None:
        return None  # It was meant to raise, so the fault may as well lie in what it expects.
    file, line = error["frames"][-1] if error["frames"] else ("<example", 0)
    if not file.startswith("<example"):
        return Cause(CauseKind.EXCEPTION, f"{file}:{line}", message)
    if error["class"] in _NAME_THEIR_CAUSE:
        return Cause(CauseKind.EXCEPTION, message=message)
    step = failure.step_of(example)
    return Cause(CauseKind.EXCEPTION, step.source, message) if step else None


def _framework_of(job: Job) -> str | None:
    """The one framework that the example's text names. Compiling it here could print warnings from a thread."""
    words = {word for step in job.example.steps for word in re.findall(r"\w+", step.source)}
    named = words.intersection(FRAMEWORKS)
    return named.pop() if len(named) == 1 else None
