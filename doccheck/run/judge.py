"""Turns a transcript into a verdict."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, chain

from doccheck.collect.opt_outs import LISTED
from doccheck.compare.matching import Comparison
from doccheck.compare.neutral import with_neutral_devices
from doccheck.compare.tracebacks import (
    Traceback,
    error_matches,
    expected_error,
    has_several,
    outline,
)
from doccheck.config import Settings
from doccheck.model import Failure, Outcome, Role, Skip, SkipCause, Status, Step, StepOutput, limits
from doccheck.run.plan import Job, Planned, why_skipped
from doccheck.run.process import Message
from doccheck.run.stages import StageError
from doccheck.run.transcript import StepRecord, Transcript
from doccheck.syntax.parsing import parse_python

# An expected output may begin at the first unchecked statement above it that printed, or at one of this many nearest.
_LOOK_BACK = 32
# All those readings together may be twice as long as the output, and this much more.
_LOOK_BACK_CHARACTERS = 250_000


def judge(
    job: Job,
    transcript: Transcript,
    settings: Settings,
    compare: Comparison,
    *,
    record: bool = False,
) -> Outcome:
    """Finds everything that went wrong. The first failure decides the status, and any failure outranks a skip."""
    if "opted_out" in transcript.ending:
        return _opted_out(job, transcript.ending["opted_out"])
    steps = _StepJudge(settings, _without_devices(compare) if job.emulated else compare)
    for planned, step_record in zip(job.steps, transcript.records, strict=False):
        steps.take(planned, step_record)
    if skip := skip_in(transcript.ending.get("error", {})):
        steps.skip = steps.skip or (skip, 0)
    unreached = job.steps[len(transcript.records) :]
    outcome, failures = replace(job.base, status=job.clean_status), steps.failures
    if steps.skip:
        outcome = job.skipped(*steps.skip)
    else:
        failures += _ending(job, transcript)
        failures += [] if unreached or steps.has_raised else steps.unexpected_output()
        tests = [one.step for one in job.steps if one.step.is_test] or [
            one.step for one in job.steps
        ]
        if not failures and len([step for step in steps.ruled_out if step in tests]) == len(tests):
            reason = Skip(f"SKIP: {tests[0].skip_if} is true", SkipCause.DIRECTIVE)
            outcome = replace(outcome, status=Status.SKIPPED, reason=reason)
    not_run = len(steps.ruled_out) + (
        0 if failures else sum(one.step.has_code for one in unreached)
    )
    if failures:
        outcome = outcome.with_failures(
            [_in_cell(job, replace(failure, stderr=transcript.stderr)) for failure in failures]
        )
    return replace(
        outcome,
        checked_outputs=steps.checked,
        skipped_steps=outcome.skipped_steps + not_run,
        seconds=transcript.seconds,
        outputs=tuple(steps.outputs) if record else (),
    )


def _without_devices(compare: Comparison) -> Comparison:
    """The tensors of an emulated GPU are on the CPU, and so have no device tag."""
    return lambda want, got, flags: compare(
        with_neutral_devices(want, ""), with_neutral_devices(got, ""), flags
    )


def _in_cell(job: Job, failure: Failure) -> Failure:
    """A notebook's editor shows no line numbers, so the reason names the cell."""
    cell = 0 if failure.step is None else job.example.steps[failure.step].cell
    return replace(failure, reason=f"cell {cell}: {failure.reason}") if cell else failure


def _opted_out(job: Job, unmet: list[str]) -> Outcome:
    """The verdict on an example that its imported module lists as skipped, or as in need of these packages."""
    statements, needs = (
        sum(step.has_code for step in job.example.steps),
        tuple(f"module:{name}" for name in unmet),
    )
    if not needs:
        return Outcome(job.example, Status.SKIPPED, LISTED, skipped_steps=statements)
    outcome = replace(job.skipped(why_skipped(job.example, needs)), skipped_steps=statements)
    lines = tuple(planned.step.line for planned in job.steps)
    return replace(
        outcome,
        unmet=outcome.unmet + needs,
        unrun_lines=tuple(sorted({*outcome.unrun_lines, *lines})),
    )


def stage_failed(job: Job, error: StageError) -> Outcome:
    """The verdict on an example whose module or setup could not be imported."""
    example, stage, raised = job.example, error.stage, error.error
    if (
        skip := _not_emulated(_first_line(error.reason))
        if stage["do"] == "emulate"
        else skip_in(raised)
    ):
        return job.skipped(skip)
    what = f"cannot import {stage['name']}" if stage["do"] == "import" else "the setup failed"
    own_lines = (
        line for file, line in raised.get("frames", ()) if file == os.path.abspath(example.path)
    )
    traceback = _cut(raised.get("traceback", ""))
    failure = Failure(
        next(own_lines, example.line),
        traceback=traceback,
        stderr=error.stderr,
        status=error.status,
        reason=f"{what}: {_first_line(error.reason)}",
        kind=raised.get("class", ""),
    )
    return job.base.with_failures([failure])


def skip_in(error: Message) -> Skip | None:
    """The skip that an exception stands for, if it is not a fault."""
    if error.get("cannot_emulate"):
        return _not_emulated(_first_line(error["message"]))
    if not error.get("skip"):
        return None
    detail = _first_line(error["message"].partition(": ")[2])
    return Skip(f"{error['skip']}: {detail}".removesuffix(": "), SkipCause.SELF)


def _not_emulated(what: str) -> Skip:
    return Skip(f"cannot be emulated: {what}", SkipCause.NOT_EMULATED)


def _cut(text: str) -> str:
    half, extra = limits.REPORT_CHARACTERS // 2, len(text) - limits.REPORT_CHARACTERS
    return f"{text[:half]}\n[{extra} characters left out]\n{text[-half:]}" if extra > 0 else text


def _first_line(message: str) -> str:
    return message.strip().partition("\n")[0][:300]


def _is_expression(step: Step) -> bool:
    try:
        return step.role is Role.PROMPTS and isinstance(
            parse_python(step.source).body[-1], ast.Expr
        )
    except (SyntaxError, IndexError):
        return False


def _line_to_blame(planned: Planned, error: Message | None) -> int:
    """In a script, the line that raised, or else the last statement, after which its output is compared."""
    step = planned.step
    if step.role is Role.PROMPTS:
        return step.line if error else planned.line
    if error:
        numbers = [
            number
            for file, number in error["frames"][:1]
            if file == f"<example {planned.position}>"
        ]
    else:
        starts = (line.code[:1].strip("# \t") and not line.is_continued for line in step.code)
        numbers = [number for number, is_start in enumerate(starts, 1) if is_start]
    return step.code[min(numbers[-1], len(step.code)) - 1].line if numbers else step.line


def _raised(line: int, error: Message, status: Status = Status.FAILED, lead: str = "") -> Failure:
    reason = f"{lead}{error.get('where', '')}{_first_line(error['message'])}"
    return Failure(
        line, traceback=_cut(error["traceback"]), status=status, reason=reason, kind=error["class"]
    )


def _mismatch(line: int, want: str, got: str, reason: str) -> Failure:
    return Failure(line, _cut(want), _cut(got), reason=reason, kind="output")


def _at(step: int, failure: Failure) -> Failure:
    return replace(failure, step=step) if failure.step is None else failure


def _ending(job: Job, transcript: Transcript) -> Iterator[Failure]:
    """What went wrong outside the steps that ran to their end."""
    last = job.steps[min(len(transcript.records), len(job.steps) - 1)]
    line = last.step.line
    ending, lead = transcript.ending, "" if transcript.began else "the setup failed: "
    if transcript.ended:
        yield Failure(
            line,
            status=transcript.ended.status,
            reason=lead + transcript.ended.reason,
            step=last.position,
        )
    elif invalid := ending.get("invalid"):
        reason = f"{invalid['class']}: {invalid['message']}"
        step = invalid["step"]
        yield Failure(
            job.example.steps[step].line,
            status=Status.ERROR,
            reason=reason,
            kind=invalid["class"],
            step=step,
        )
    elif "error" in ending:
        yield _raised(line, ending["error"], Status.ERROR, lead)
    elif "late" in ending:
        yield _raised(line, ending["late"])


class _StepJudge:
    """Judges the steps in turn, until one of them skips the example. `skip` then has its reason and its position."""

    def __init__(self, settings: Settings, compare: Comparison) -> None:
        self._strict, self._compare = settings.strict, compare
        self._unclaimed: list[tuple[Planned, str]] = []  # Output since the last expected output.
        self.failures: list[Failure] = []
        self.skip: tuple[Skip, int] | None = None
        self.has_raised = False  # Whether an exception that was not expected has ended the example.
        self.ruled_out: list[Step] = []  # Those whose `skip_if` was true.
        self.checked = 0
        self.outputs: list[StepOutput] = []

    def take(self, planned: Planned, record: StepRecord) -> None:
        report, error = record.report, record.report.get("error")
        if report.get("ruled_out"):
            self.ruled_out.append(planned.step)
            return
        if "want" in report:
            step = replace(planned.step, want=planned.step.other_wants[report["want"]][1])
            planned = planned._replace(step=step, check=step)
        want_error = expected_error(planned.check.want)
        # doctest holds each statement to its own expected output, be that empty.
        stands_alone = self._strict and "DOCTEST_CMP" in planned.check.flags
        failures: list[Failure] = []
        skip = None
        if report.get("bad_condition"):
            failures, self.has_raised = (
                [_raised(planned.step.line, report["error"], Status.ERROR)],
                True,
            )
        elif error and want_error is None:
            failures, skip, self.has_raised = (
                [_raised(_line_to_blame(planned, error), error)],
                skip_in(error),
                True,
            )
        elif error and want_error:
            self.checked += 1
            failures = self._other_exception(planned, record, want_error)
            skip = skip_in(error) if failures else None
            if not failures and want_error.printed:
                failures = self._other_output(planned, record, want_error.printed)
            failures = failures or ([] if want_error.printed else self.unexpected_output())
        elif planned.is_checked:
            self.checked += 1
            failures = self._other_output(
                planned, record, planned.check.want, raises=want_error is not None
            )
        elif stands_alone and record.shown:
            failures = self._other_output(planned, record, "")
        if unemulated := report.get("unemulated") or (
            failures and not error and report.get("doubt")
        ):
            skip = _not_emulated(unemulated)
        if skip and not self.skip:
            self.skip = skip, planned.position
        self.failures += (
            [] if self.skip else [_at(planned.position, failure) for failure in failures]
        )
        if planned.check.want or stands_alone:
            self._unclaimed = []
        elif shown := (record.shown if self._strict else record.printed):
            self._unclaimed.append((planned, shown))
        matches = not (failures or skip)
        output = StepOutput(
            planned.position, record.printed, record.shown, error and error["message"], matches
        )
        if planned.check is not planned.step:
            self.outputs.append(output._replace(matches=True))
        self.outputs.append(output._replace(step=planned.check_position))

    def unexpected_output(self) -> list[Failure]:
        return [
            _at(planned.position, _mismatch(planned.step.line, "", text, "unexpected output"))
            for planned, text in self._unclaimed
            if self._strict and "IGNORE_WANT" not in planned.step.flags
        ]

    def _other_exception(
        self, planned: Planned, record: StepRecord, want: Traceback
    ) -> list[Failure]:
        error = record.report["error"]
        line = _line_to_blame(planned, error)
        flags = planned.check.flags
        for message in (error["message"], f"{error['message']}\n{error['notes']}"):
            if error_matches(
                want,
                Traceback(error["traceback"], message),
                lambda written, real: self._compare(written, real, flags),
                class_only="IGNORE_EXCEPTION_DETAIL" in flags,
            ):
                return []
        if record.report.get("uncompiled"):
            return [_raised(line, error, Status.ERROR)]
        written, real = want.message, error["message"]
        if has_several(want):
            written, real = outline(want), outline(Traceback(error["traceback"], real))
        failure = _raised(line, error)
        return [replace(failure, want=_cut(written), got=_cut(real), reason="exception differs")]

    def _other_output(
        self, planned: Planned, record: StepRecord, want: str, *, raises: bool = False
    ) -> list[Failure]:
        flags = planned.check.flags
        if "IGNORE_WANT" in flags or any(
            self._compare(want, got, flags) for got in self._readings(planned, record)
        ):
            return []
        if self._strict and self._unclaimed and self._compare(want, record.shown, flags):
            return self.unexpected_output()
        got = record.shown or "".join(text for _, text in self._unclaimed)
        reason = (
            "no exception was raised"
            if raises
            else "output differs"
            if want
            else "unexpected output"
        )
        return [_mismatch(_line_to_blame(planned, None), want, got, reason)]

    def _readings(self, planned: Planned, record: StepRecord) -> Iterator[str]:
        """Each text that the expected output may be meant to show."""
        earlier = [text for _, text in self._unclaimed]
        if self._strict:
            yield "".join(earlier) + record.shown
            return
        # A statement that both prints and has a value may show either. Nothing else excuses a value.
        own = dict.fromkeys(
            (record.shown, record.printed if record.printed.strip() else record.shown)
        )
        yield from own
        if record.printed and record.value and record.printed + record.value == record.shown:
            yield record.value
        if not record.shown and "error" not in record.report and _is_expression(planned.step):
            yield "None"
        everything = "".join(earlier)
        room = _LOOK_BACK_CHARACTERS + 2 * len(everything)
        nearest = accumulate(
            reversed(earlier[1:][-_LOOK_BACK:]), lambda below, above: above + below
        )
        for above in chain([everything] if earlier else [], nearest):
            if (room := room - len(above)) < 0:
                return
            yield from (above + text for text in own)
