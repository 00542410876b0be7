"""Turns a transcript into a verdict."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from doccheck.model import Failure, Outcome, Skip, SkipCause, Status, Step, StepOutput, limits
from doccheck.output.matching import Comparison, error_matches
from doccheck.output.recognition import expected_error
from doccheck.run.hints import hint_for
from doccheck.run.plan import Job, Planned
from doccheck.run.process import Message
from doccheck.run.transcript import StepRecord, Transcript
from doccheck.run.warm import StageError
from doccheck.settings import Settings
from doccheck.syntax.parsing import parse_python

_STOPS = {"Skipped", "SkipTest", "ExitTestException"}
# How many of the statements above an expected output may begin at, besides the very first.
_LOOK_BACK = 32


class _Verdict(NamedTuple):
    status: Status
    reason: str
    failure: Failure | None = None


def judge(
    job: Job, transcript: Transcript, settings: Settings, compare: Comparison, *, record: bool = False
) -> Outcome:
    """The first thing that went wrong decides."""
    steps = _StepJudge(job, settings, compare)
    verdicts = [steps.take(*pair) for pair in zip(job.steps, transcript.records, strict=False)]
    verdict = next(filter(None, verdicts), None) or _ending(job, transcript) or steps.unexpected_output()
    status, reason, failure = verdict or _Verdict(Status.EMULATED if job.emulated else Status.PASSED, "")
    if failure:
        failure = replace(
            failure, status=status, reason=reason, stderr=transcript.stderr, hint=hint_for(job, failure.traceback)
        )
    stopped = len(job.steps) - len(transcript.records) if not status.is_bad else 0
    return replace(
        job.base,
        status=status,
        reason=reason,
        failure=failure,
        checked_outputs=steps.checked,
        skipped_steps=job.base.skipped_steps + stopped,
        seconds=transcript.seconds,
        outputs=tuple(steps.outputs) if record else (),
    )


def stage_failed(job: Job, error: StageError) -> Outcome:
    """The verdict on an example whose module or setup could not be imported."""
    example, stage = job.example, error.stage
    if stage["do"] == "emulate" or "CannotEmulate" in error.error.get("classes", ()):
        return replace(job.base, status=Status.SKIPPED, reason=_not_emulated(_first_line(error.reason)))
    what = f"cannot import {stage['name']}" if stage["do"] == "import" else "the setup failed"
    own = (line for file, line in error.error.get("frames", ()) if file == os.path.abspath(example.path))
    traceback = _cut(error.error.get("traceback", ""))
    failure = Failure(next(own, example.line), traceback=traceback, stderr=error.stderr, hint=hint_for(job, traceback))
    return job.base.with_failures(
        [replace(failure, status=error.status, reason=f"{what}: {_first_line(error.reason)}")]
    )


def _not_emulated(what: str) -> Skip:
    return Skip(f"cannot be emulated: {what}", SkipCause.NOT_EMULATED)


def _cut(text: str) -> str:
    half, extra = limits.REPORT_CHARACTERS // 2, len(text) - limits.REPORT_CHARACTERS
    return f"{text[:half]}\n[{extra} characters left out]\n{text[-half:]}" if extra > 0 else text


def _first_line(message: str) -> str:
    return message.strip().partition("\n")[0][:300]


def _is_expression(step: Step) -> bool:
    try:
        return isinstance(parse_python(step.source).body[-1], ast.Expr)
    except SyntaxError:
        return False


def _raised(line: int, error: Message, status: Status = Status.FAILED, lead: str = "") -> _Verdict:
    reason = f"{lead}{error.get('where', '')}{_first_line(error['message'])}"
    return _Verdict(status, reason, Failure(line, traceback=_cut(error["traceback"])))


def _ending(job: Job, transcript: Transcript) -> _Verdict | None:
    line = job.steps[min(len(transcript.records), len(job.steps) - 1)].step.line
    ending = transcript.ending
    if transcript.ended:
        lead = "" if transcript.began else "the setup failed: "
        return _Verdict(transcript.ended.status, lead + transcript.ended.reason, Failure(line))
    if invalid := ending.get("invalid"):
        return _Verdict(Status.ERROR, invalid["message"], Failure(job.example.steps[invalid["step"]].line))
    if "error" in ending:
        return _raised(line, ending["error"], Status.ERROR, "" if transcript.began else "the setup failed: ")
    return _raised(line, ending["late"]) if "late" in ending else None


class _StepJudge:
    def __init__(self, job: Job, settings: Settings, compare: Comparison) -> None:
        self._job, self._settings, self._compare = job, settings, compare
        self._unclaimed: list[tuple[Planned, str]] = []  # Output since the last expected output.
        self.checked = 0
        self.outputs: list[StepOutput] = []

    def take(self, planned: Planned, record: StepRecord) -> _Verdict | None:
        error = record.report.get("error")
        verdict = self._exception(planned, record, error) if error else self._output(planned, record)
        if unemulated := record.report.get("unemulated") or (verdict and not error and record.report.get("doubt")):
            verdict = _Verdict(Status.SKIPPED, _not_emulated(unemulated))
        if planned.check.want:
            self._unclaimed = []
        elif text := (record.shown if self._settings.strict else record.printed):
            self._unclaimed.append((planned, text))
        output = StepOutput(planned.position, record.printed, record.shown, error and error["message"], not verdict)
        if planned.check is not planned.step:
            self.outputs.append(output._replace(matches=True))
        self.outputs.append(output._replace(step=planned.check_position))
        return verdict

    def unexpected_output(self) -> _Verdict | None:
        if not (self._settings.strict and self._unclaimed):
            return None
        unwanted = [(planned, text) for planned, text in self._unclaimed if "IGNORE_WANT" not in planned.step.flags]
        if not unwanted:
            return None
        return _Verdict(Status.FAILED, "unexpected output", Failure(unwanted[0][0].step.line, "", _cut(unwanted[0][1])))

    def _exception(self, planned: Planned, record: StepRecord, error: Message) -> _Verdict | None:
        line, check = planned.step.line, planned.check
        want = expected_error(check.want)
        if want is None:
            if _STOPS.intersection(error["classes"]):
                reason = f"skipped itself: {_first_line(error['message'].partition(': ')[2])}".removesuffix(": ")
                return _Verdict(Status.SKIPPED, Skip(reason, SkipCause.SELF))
            return _raised(line, error)
        self.checked += 1
        spellings = (error["message"], f"{error['message']}\n{error['notes']}")
        if any(error_matches(want, got, check.flags, self._compare) for got in spellings):
            return self.unexpected_output() if check.want.lstrip().startswith("Traceback") else None
        if record.report.get("uncompiled"):
            return _raised(line, error, Status.ERROR)
        failure = Failure(line, _cut(want), _cut(error["message"]), _cut(error["traceback"]))
        return _Verdict(Status.FAILED, "exception differs", failure)

    def _output(self, planned: Planned, record: StepRecord) -> _Verdict | None:
        if not planned.is_checked:
            return None
        self.checked += 1
        want, flags = planned.check.want, planned.check.flags
        if any(self._compare(want, got, flags) for got in self._readings(planned, record)):
            return None
        if self._settings.strict and self._compare(want, record.shown, flags):
            return self.unexpected_output()
        got = record.shown or "".join(text for _, text in self._unclaimed)
        reason = "output differs" if expected_error(want) is None else "no exception was raised"
        return _Verdict(Status.FAILED, reason, Failure(planned.step.line, _cut(want), _cut(got)))

    def _readings(self, planned: Planned, record: StepRecord) -> Iterator[str]:
        """Each text that the expected output may be meant to show."""
        earlier = [text for _, text in self._unclaimed]
        if self._settings.strict:
            yield "".join(earlier) + record.shown
            return
        own = list(dict.fromkeys((record.shown, record.printed))) if record.printed else [record.shown]
        yield from own
        if record.value is not None and record.value != record.shown:
            yield record.value
        if not record.shown and _is_expression(planned.step):
            yield "None"
        for count in dict.fromkeys((len(earlier), *range(1, min(len(earlier), _LOOK_BACK)))):
            if count:
                yield from ("".join(earlier[-count:]) + text for text in dict.fromkeys((record.shown, record.printed)))
