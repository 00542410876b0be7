"""Makes failures and skips of what a worker has reported, each failure with its cause."""

from __future__ import annotations

import re
from dataclasses import replace

from doccheck.fix.scope import FRAMEWORKS, usual_import
from doccheck.frameworks import NO_GPU_MESSAGES
from doccheck.model import Cause, CauseKind, Failure, Skip, SkipCause, Status, limits
from doccheck.run.plan import Job
from doccheck.run.process import Message

_LACKS_GPU = re.compile(NO_GPU_MESSAGES, re.IGNORECASE)
# The message of these names what is missing, so it is one cause whichever statement meets it.
_NAME_THEIR_CAUSE = ("AttributeError", "ImportError", "FileNotFoundError")


def first_line(message: str) -> str:
    return message.strip().partition("\n")[0][:300]


def shortened(text: str) -> str:
    """A text for a report, without its middle if it is long."""
    half, extra = limits.REPORT_CHARACTERS // 2, len(text) - limits.REPORT_CHARACTERS
    return f"{text[:half]}\n[{extra} characters left out]\n{text[-half:]}" if extra > 0 else text


def skip_in(error: Message) -> Skip | None:
    """The skip that an exception stands for, if it is not a fault."""
    if error.get("cannot_emulate"):
        return not_emulated(error["message"])
    if not error.get("skip"):
        return None
    detail = first_line(error["message"].partition(": ")[2])
    return Skip(f"{error['skip']}: {detail}".removesuffix(": "), SkipCause.SELF)


def not_emulated(what: str) -> Skip:
    return Skip(f"cannot be emulated: {first_line(what)}", SkipCause.NOT_EMULATED)


def mismatch(line: int, step: int, want: str, got: str, reason: str) -> Failure:
    return Failure(line, shortened(want), shortened(got), reason=reason, kind="output", step=step)


def raised(job: Job, failure: Failure, error: Message) -> Failure:
    """Completes a failure with the exception behind it. A reason that it has already stays."""
    failure = replace(
        failure,
        traceback=shortened(error["traceback"]),
        reason=failure.reason or error.get("where", "") + first_line(error["message"]),
        kind=error["class"],
    )
    return failure.because_of(_cause(job, failure, error))


def died(job: Job, failure: Failure) -> Failure:
    """Adds the cause if a framework has found no GPU, and has logged that and exited."""
    may_lack_gpu = failure.status is Status.CRASHED and not job.devices
    if may_lack_gpu and _LACKS_GPU.search(failure.stderr[-2000:]):
        return failure.because_of(Cause(CauseKind.GPU))
    return failure


def of_the_setup(failure: Failure) -> Failure:
    """It keeps its hint, but no setting that skips examples is the cure for a broken `setup`."""
    reason = f"the setup failed: {failure.reason}"
    return replace(failure, reason=reason, cause=Cause(CauseKind.EXCEPTION, message=reason))


def _cause(job: Job, failure: Failure, error: Message) -> Cause | None:
    example, message = job.example, first_line(error["message"])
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
    """The framework that the example's text names, if it names just one."""
    text = "\n".join(step.source for step in job.example.steps)
    named = set(re.findall(r"\w+", text)).intersection(FRAMEWORKS)
    return named.pop() if len(named) == 1 else None
