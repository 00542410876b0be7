"""Turns a transcript of what an example did into a verdict, with the cause of each failure."""

import ast
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain
from typing import NamedTuple

from doccheck.collect.opt_outs import LISTED
from doccheck.compare.matching import Comparison, with_neutral_devices
from doccheck.compare.tracebacks import Traceback, error_matches, expected_error, texts_to_show
from doccheck.fix.scope import FRAMEWORKS, usual_import
from doccheck.frameworks import NO_GPU_MESSAGES
from doccheck.model import (
    Cause,
    CauseKind,
    Failure,
    Outcome,
    Role,
    Skip,
    SkipCause,
    Status,
    Step,
    StepOutput,
    limits,
)
from doccheck.run.plan import Job, Planned, why_skipped
from doccheck.run.process import Capture, WorkerError, first_line
from doccheck.syntax.parsing import parse_python
from doccheck.worker import Message

# An expected output may also cover what the statements above it printed: all of that since the last
# expected output, or the part from one of this many nearest statements on.
_LOOK_BACK = 32
# All those readings together may be twice as long as the output, and this much more.
_LOOK_BACK_CHARACTERS = 250_000
_LACKS_GPU = re.compile(NO_GPU_MESSAGES, re.IGNORECASE)
# The message of these names what is missing, so it is one cause whichever statement meets it.
_NAME_THEIR_CAUSE = ("AttributeError", "ImportError", "FileNotFoundError")


class _StepRecord(NamedTuple):
    """`shown` is `printed` with the values of expressions, of which `value` is the last."""

    printed: str
    shown: str
    value: str | None
    report: Message


@dataclass
class Transcript:
    """What a worker has said and printed while it ran an example.

    Attributes:
        began: Whether it got past the setup.
        reports: Its message about each step.
        ending: Its last message.
        ended: Why there was no such message.
    """

    began: bool = False
    reports: list[Message] = field(default_factory=list)
    records: list[_StepRecord] = field(default_factory=list)
    ending: Message = field(default_factory=dict)
    ended: WorkerError | None = None
    stderr: str = ""
    seconds: float = 0.0

    def add_output(self, capture: Capture) -> None:
        """Pairs the report of each step with its output."""
        capture.read()
        self.stderr, self.records = capture.stderr_tail(), []
        for pieces, report in zip(capture.steps(), self.reports, strict=False):
            value = pieces[-2] if len(pieces) > 1 else None
            self.records.append(_StepRecord("".join(pieces[::2]), "".join(pieces), value, report))
        if len(self.records) < len(self.reports) and not self.ended:
            self.ended = WorkerError(Status.FAILED, "part of its output was lost")


def judge(job: Job, transcript: Transcript, compare: Comparison, *, strict: bool) -> Outcome:
    """Finds all that went wrong. The first failure decides the status, and it outranks a skip."""
    if "opted_out" in transcript.ending:
        return _opted_out(job, transcript.ending["opted_out"])
    steps = _StepJudge(job, compare, strict)
    for planned, record in zip(job.steps, transcript.records, strict=False):
        steps.take(planned, record)
    unreached = job.steps[len(transcript.records) :]
    found = steps.failures
    outcome = steps.skipped
    if not outcome and (skip := skip_in(transcript.ending.get("error", {}))):
        outcome = job.skipped(skip)
    if not outcome:
        found += filter(None, [_ending(job, transcript)])
        found += [] if unreached or steps.has_raised else steps.unexpected_output()
        outcome = _clean(job, steps.ruled_out)
    not_run = len(steps.ruled_out)
    if found:
        found = [_in_cell(job, replace(failure, stderr=transcript.stderr)) for failure in found]
        outcome = outcome.with_failures(found)
    else:
        not_run += sum(planned.step.has_code for planned in unreached)
    return replace(
        outcome,
        checked_outputs=steps.checked,
        skipped_steps=outcome.skipped_steps + not_run,
        seconds=transcript.seconds,
        outputs=tuple(steps.outputs) if job.is_recorded else (),
    )


def judge_start(job: Job, error: WorkerError) -> Outcome:
    """The verdict on an example whose module or setup could not be imported."""
    action = error.stage.get("do")
    skip = _not_emulated(error.reason) if action == "emulate" else skip_in(error.raised)
    if skip:
        return job.skipped(skip)
    path = os.path.abspath(job.example.path)
    lines = [line for file, line in error.raised.get("frames", ()) if file == path]
    what = f"cannot import {error.stage['name']}: " if action == "import" else ""
    reason = what + first_line(error.reason)
    failure = Failure(
        lines[0] if lines else job.example.line,
        stderr=error.stderr,
        status=error.status,
        reason=reason,
        # All examples of the module have one cause, even if its import died or hung.
        cause=Cause(CauseKind.EXCEPTION, message=reason),
    )
    if error.raised:
        failure = _raised(job, failure, error.raised)
    return job.base.with_failures([failure if what else _of_the_setup(failure)])


def _clean(job: Job, ruled_out: list[Step]) -> Outcome:
    """The verdict if nothing went wrong. It is no pass if conditions ruled out every test."""
    steps = [planned.step for planned in job.steps]
    tests = [step for step in steps if step.is_test] or steps
    if all(step in ruled_out for step in tests):
        reason = Skip(f"SKIP: {tests[0].skip_if} is true", SkipCause.DIRECTIVE)
        return replace(job.base, status=Status.SKIPPED, reason=reason)
    return job.base


def _opted_out(job: Job, missing: list[str]) -> Outcome:
    """The verdict on an example that its module lists as skipped, or as needing these packages."""
    statements = sum(step.has_code for step in job.example.steps)
    if not missing:
        return Outcome(job.example, Status.SKIPPED, LISTED, skipped_steps=statements)
    needs = tuple(f"module:{name}" for name in missing)
    outcome = job.skipped(why_skipped(job.example, needs))
    lines = sorted({*outcome.unrun_lines, *(planned.step.line for planned in job.steps)})
    return replace(
        outcome, skipped_steps=statements, unmet=outcome.unmet + needs, unrun_lines=tuple(lines)
    )


def _ending(job: Job, transcript: Transcript) -> Failure | None:
    """What went wrong outside the steps that ran to their end."""
    last = job.steps[min(len(transcript.records), len(job.steps) - 1)]
    ending, failure = transcript.ending, Failure(last.step.line, stderr=transcript.stderr)
    if ended := transcript.ended:
        reason = ended.reason if transcript.began else f"the setup failed: {ended.reason}"
        failure = replace(failure, status=ended.status, reason=reason, step=last.position)
        # A framework that finds no GPU may log that and exit.
        if ended.status is Status.CRASHED and _lacks_gpu(job, transcript.stderr):
            return failure.because_of(Cause(CauseKind.GPU))
        return failure
    if invalid := ending.get("invalid"):
        kind, step = invalid["class"], invalid["step"]
        line, reason = job.example.steps[step].line, f"{kind}: {invalid['message']}"
        return Failure(line, status=Status.ERROR, reason=reason, kind=kind, step=step)
    if "error" in ending:
        failure = _raised(job, replace(failure, status=Status.ERROR), ending["error"])
        return failure if transcript.began else _of_the_setup(failure)
    return _raised(job, failure, ending["late"]) if "late" in ending else None


def _in_cell(job: Job, failure: Failure) -> Failure:
    """A notebook's editor shows no line numbers, so the reason names the cell."""
    cell = 0 if failure.step is None else job.example.steps[failure.step].block.cell
    return replace(failure, reason=f"cell {cell}: {failure.reason}") if cell else failure


class _StepJudge:
    """Judges the steps in turn.

    Attributes:
        skipped: The verdict, once a step has skipped the example. No later failure counts.
        has_raised: Whether an exception that was not expected has ended the example.
        ruled_out: The steps whose `skip_if` was true.
        checked: How many outputs were compared.
    """

    def __init__(self, job: Job, compare: Comparison, strict: bool) -> None:
        self._job, self._compare, self._strict = job, compare, strict
        self._unclaimed: list[tuple[Planned, str]] = []  # Output since the last expected output.
        self.failures: list[Failure] = []
        self.skipped: Outcome | None = None
        self.has_raised = False
        self.ruled_out: list[Step] = []
        self.checked = 0
        self.outputs: list[StepOutput] = []

    def take(self, planned: Planned, record: _StepRecord) -> None:
        report, error = record.report, record.report.get("error", {})
        if report.get("ruled_out"):
            self.ruled_out.append(planned.step)
            return
        if "want" in report:
            step = replace(planned.step, want=planned.step.other_wants[report["want"]][1])
            planned = planned._replace(step=step, check=step)
        # doctest holds each statement to its own expected output, be that empty.
        stands_alone = self._strict and "DOCTEST_CMP" in planned.check.flags
        found = []
        if error:
            found = self._check_exception(planned, record)
        elif planned.is_checked or (stands_alone and record.shown):
            self.checked += planned.is_checked
            found = self._check_output(planned, record, planned.check.want)
        skip = skip_in(error) if found else None
        doubt = report.get("doubt") if found and not error else None
        if unemulated := report.get("unemulated") or doubt:
            skip = _not_emulated(unemulated)
        if skip and not self.skipped:
            self.skipped = self._job.skipped(skip, planned.position)
        self.failures += [] if self.skipped else found
        if planned.check.want or stands_alone:
            self._unclaimed = []
        elif shown := (record.shown if self._strict else record.printed):
            self._unclaimed.append((planned, shown))
        texts = record.printed, record.shown, error.get("message")
        moved = tuple(record.report.get("generators", {}).items())
        if planned.check_position != planned.position:
            self.outputs.append(StepOutput(planned.position, *texts, True, moved))
        self.outputs.append(StepOutput(planned.check_position, *texts, not (found or skip), moved))

    def unexpected_output(self) -> list[Failure]:
        return [
            _mismatch(planned.step.line, planned.position, "", text, "unexpected output")
            for planned, text in self._unclaimed
            if self._strict and "IGNORE_WANT" not in planned.step.flags
        ]

    def _matches(self, want: str, got: str, flags: frozenset[str]) -> bool:
        if self._job.emulated:  # Its tensors are on the CPU, and so have no device tag.
            want, got = with_neutral_devices(want, ""), with_neutral_devices(got, "")
        return self._compare(want, got, flags)

    def _check_exception(self, planned: Planned, record: _StepRecord) -> list[Failure]:
        report, error, flags = record.report, record.report["error"], planned.check.flags
        want = None if report.get("bad_condition") else expected_error(planned.check.want)
        is_invalid = report.get("bad_condition") or report.get("uncompiled")
        status = Status.ERROR if is_invalid else Status.FAILED
        failure = Failure(_line_that_raised(planned, error), status=status, step=planned.position)
        if want is None:
            self.has_raised = True
            return [_raised(self._job, failure, error)]
        self.checked += 1
        got = Traceback(error["traceback"], error["message"])
        with_notes = got._replace(message=f"{got.message}\n{error['notes']}")
        if any(error_matches(want, real, flags, self._matches) for real in (got, with_notes)):
            if want.printed:
                return self._check_output(planned, record, want.printed)
            return self.unexpected_output()
        if not is_invalid:
            written, real = map(_shortened, texts_to_show(want, got))
            failure = replace(failure, want=written, got=real, reason="exception differs")
        return [_raised(self._job, failure, error)]

    def _check_output(self, planned: Planned, record: _StepRecord, want: str) -> list[Failure]:
        flags = planned.check.flags
        readings = () if "IGNORE_WANT" in flags else self._readings(planned, record)
        if not readings or any(self._matches(want, got, flags) for got in readings):
            return []
        if self._strict and self._unclaimed and self._matches(want, record.shown, flags):
            return self.unexpected_output()
        got = record.shown or "".join(text for _, text in self._unclaimed)
        reason = "output differs" if want else "unexpected output"
        reason = "no exception was raised" if expected_error(want) else reason
        return [_mismatch(_line_that_shows(planned), planned.position, want, got, reason)]

    def _readings(self, planned: Planned, record: _StepRecord) -> Iterator[str]:
        """Each text that the expected output may be meant to show."""
        earlier = [text for _, text in self._unclaimed]
        if self._strict:
            yield "".join(earlier) + record.shown
            return
        # A statement that prints and has a value may show either. An earlier print excuses neither.
        ends_in_value = record.value is not None and record.shown.endswith(record.value)
        must_show = not record.printed.strip() or (ends_in_value and len(_body(planned.step)) > 1)
        own = dict.fromkeys((record.shown, record.shown if must_show else record.printed))
        yield from own
        if record.printed and record.value and record.printed + record.value == record.shown:
            yield record.value
        if not record.shown and "error" not in record.report and _is_expression(planned.step):
            yield "None"
        everything = "".join(earlier)
        room = _LOOK_BACK_CHARACTERS + 2 * len(everything)
        nearest = reversed(earlier[1:][-_LOOK_BACK:])
        endings = accumulate(nearest, lambda below, above: above + below)
        for above in chain([everything] if earlier else [], endings):
            if (room := room - len(above)) < 0:
                return
            yield from (above + text for text in own)


def _body(step: Step) -> list[ast.stmt]:
    try:
        return parse_python(step.source).body
    except SyntaxError:
        return []


def _is_expression(step: Step) -> bool:
    body = _body(step)
    return step.role is Role.PROMPTS and bool(body) and isinstance(body[-1], ast.Expr)


def _line_that_raised(planned: Planned, error: Message) -> int:
    """A statement's prompt, or the line of a script that was running."""
    step = planned.step
    file, number = error["frames"][0] if error["frames"] else ("", 0)
    if step.role is Role.PROMPTS or file != f"<example {planned.position}>":
        return step.line
    return step.code[min(number, len(step.code)) - 1].line


def _line_that_shows(planned: Planned) -> int:
    """The line to blame for wrong output. In a script, that of its last statement."""
    step = planned.step
    if step.role is Role.PROMPTS:
        return planned.line
    starts = [
        line.line for line in step.code if line.code[:1].strip("# \t") and not line.is_continued
    ]
    return starts[-1] if starts else step.line


# Failures and skips


def _shortened(text: str) -> str:
    """A text for a report, without its middle if it is long."""
    half, extra = limits.REPORT_CHARACTERS // 2, len(text) - limits.REPORT_CHARACTERS
    return f"{text[:half]}\n[{extra} characters left out]\n{text[-half:]}" if extra > 0 else text


def skip_in(error: Message) -> Skip | None:
    """The skip that an exception stands for, if it is not a fault."""
    if error.get("cannot_emulate"):
        return _not_emulated(error["message"])
    if not error.get("skip"):
        return None
    detail = first_line(error["message"].partition(": ")[2])
    return Skip(f"{error['skip']}: {detail}".removesuffix(": "), SkipCause.SELF)


def _not_emulated(what: str) -> Skip:
    return Skip(f"cannot be emulated: {first_line(what)}", SkipCause.NOT_EMULATED)


def _mismatch(line: int, step: int, want: str, got: str, reason: str) -> Failure:
    return Failure(line, _shortened(want), _shortened(got), reason=reason, kind="output", step=step)


def _raised(job: Job, failure: Failure, error: Message) -> Failure:
    """Completes a failure with the exception behind it. A reason that it has already stays."""
    failure = replace(
        failure,
        traceback=_shortened(error["traceback"]),
        reason=failure.reason or error.get("where", "") + first_line(error["message"]),
        kind=error["class"],
    )
    return failure.because_of(_cause(job, failure, error))


def _of_the_setup(failure: Failure) -> Failure:
    """It keeps its hint, but no setting that skips examples is the cure for a broken `setup`."""
    reason = f"the setup failed: {failure.reason}"
    return replace(failure, reason=reason, cause=Cause(CauseKind.EXCEPTION, message=reason))


def _cause(job: Job, failure: Failure, error: Message) -> Cause | None:
    example, message = job.example, first_line(error["message"])
    if name := error["undefined"]:
        exported = f"from {error['exported_by']} import {name}" if error["exported_by"] else ""
        setup = usual_import(name, example.module, _framework_of(job)) or exported
        return Cause(CauseKind.UNDEFINED_NAME, name, setup=setup)
    if _lacks_gpu(job, error["traceback"]):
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


def _lacks_gpu(job: Job, text: str) -> bool:
    """Whether a text ends with a framework's complaint about a GPU that was not required."""
    return not job.devices and bool(_LACKS_GPU.search(text[-2000:]))


def _framework_of(job: Job) -> str | None:
    """The framework that the example's text names, if it names just one."""
    text = "\n".join(step.source for step in job.example.steps)
    named = set(re.findall(r"\w+", text)).intersection(FRAMEWORKS)
    return named.pop() if len(named) == 1 else None
