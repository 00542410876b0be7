"""Proposes real output as the expected output of a step, and holds a proposal against later runs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from doccheck.compare.tokens import with_addresses_elided, without_colour
from doccheck.fix.causes import Cause, refused
from doccheck.fix.observation import Observation, Sight
from doccheck.formats.blocks import closes_fence
from doccheck.formats.edits import delete_rows, insert_text, replace_text
from doccheck.model import (
    CannotEditError,
    Docstring,
    Edit,
    Example,
    Finding,
    Line,
    Outcome,
    Step,
    StepOutput,
    limits,
)

_LONGEST = 20 * limits.REPORT_CHARACTERS


class Proposal(NamedTuple):
    """A finding whose fix rests on what the step at `position` showed. Without a fix, its obstacle is listed."""

    position: int
    finding: Finding


def expect(docstring: Docstring, step: Step, text: str) -> Iterator[Edit]:
    """The edit that makes `text` the expected output of `step`."""
    lines, rows = docstring.lines, step.want_rows
    if not step.code[0].prompt:
        raise CannotEditError("a block without prompts has no place for output")
    if not text.strip() and rows:
        yield from delete_rows(docstring, rows)
        return
    margin = docstring.margin_of(
        max(line.row for line in step.code if line.prompt == ">>>" or line is step.code[0])
    )
    want = "\n".join(margin + line for line in output_lines(text, step))
    end = lines[rows.stop - 1].end
    if end == len(docstring.text) and docstring.literals and want.endswith(("'", '"', "\\")):
        want += (
            f"\n{margin}" if len(docstring.literals[-1].quote) == 3 else ""
        )  # Keep clear of the closing quotes.
    if rows:
        yield from replace_text(docstring, lines[rows.start].start, end, want)
    else:
        yield from insert_text(docstring, end, f"\n{want}")


def output_lines(text: str, step: Step) -> list[str]:
    """Real output as it is written at `step`, without the margin. Raises CannotEditError if it cannot stand there."""
    if len(text) > _LONGEST:
        raise CannotEditError(f"the output has {len(text):,} characters; print less")
    if "ELLIPSIS" in step.flags:
        text = with_addresses_elided(text)
    shown = without_colour(text).replace("\r\n", "\n").rstrip("\n").split("\n")
    if "NORMALIZE_WHITESPACE" in step.flags:
        shown = [line.rstrip() for line in shown]  # Editors and formatters would strip it anyway.
    _check_reads_as_output(shown, step)
    return [line if line.strip() else "<BLANKLINE>" for line in shown]


def _check_reads_as_output(lines: Sequence[str], step: Step) -> None:
    """Verification would refuse these too, but only at the price of collecting the file again for each."""
    if any(Line(0, line, 0).is_prompt for line in lines) or lines[0].lstrip().startswith("... "):
        raise CannotEditError("a line of the output would read as a prompt, and so change the code")
    if step.fence and any(closes_fence(line, step.fence) for line in lines):
        raise CannotEditError("a line of the output would close the fence; make the fence longer")


def sights_after(proposals: Sequence[Proposal], first: Outcome, rewritten: Example) -> list[Sight]:
    """The steps of the rewritten example whose output the fixes record."""
    numbers = _statement_numbers(first.example)
    fixed = {numbers[position] for position, finding in proposals if finding.fix}
    return [Sight(at) for at, number in enumerate(_statement_numbers(rewritten)) if number in fixed]


def doubted(
    proposals: Sequence[Proposal], first: Outcome, later: Observation
) -> Iterator[tuple[Finding, Finding]]:
    """The fixes that the later runs, which were of the rewritten example, do not bear out, each with its refusal."""
    numbers, second = _statement_numbers(first.example), later.outcomes[0]
    matching = matching_steps(second)
    earlier, *runs = map(_by_statement, (first, *later.outcomes))
    for position, finding in (proposal for proposal in proposals if proposal.finding.fix):
        number = numbers[position]
        after = runs[0].get(number)
        if after is None or after.error:
            yield (
                finding,
                refused(
                    finding, Cause.VARYING, "the example did not get this far when it was run again"
                ),
            )
        elif len({_shown_up_to(number, run, second) for run in (earlier, *runs)}) > 1:
            detail = "the output differs from run to run; seed it, or use `...` for what varies"
            yield finding, refused(finding, Cause.VARYING, detail)
        elif after.step not in matching or not _is_expected(second, after):
            yield finding, finding.refused("the output would not match when written there")


def matching_steps(outcome: Outcome) -> set[int]:
    """The steps that showed what they expect. Under `strict`, output above one that nothing expects is excused."""
    steps, failed = outcome.example.steps, {failure.line for failure in outcome.failures}
    unexpected = min(
        (failure.line for failure in outcome.failures if failure.want == ""), default=math.inf
    )
    lines = ((output, steps[output.step].line) for output in outcome.outputs)
    return {
        output.step
        for output, line in lines
        if output.matches or (unexpected < line and line not in failed)
    }


def _shown_up_to(
    number: int, outputs: Mapping[int, StepOutput], rewritten: Outcome
) -> tuple[str, ...]:
    """What a statement showed, with what those above it printed where its expected output repeats that."""
    numbers, steps = _statement_numbers(rewritten.example), rewritten.example.steps
    wants = {numbers[at]: step.want for at, step in enumerate(steps) if step.want}
    own = outputs[number].shown if number in outputs else ""
    covers_more = len(wants.get(number, "").split()) > len(
        own.replace("\n\n", "\n<BLANKLINE>\n").split()
    )
    start = (
        max((above for above in wants if above < number), default=0) + 1 if covers_more else number
    )
    above = (outputs[one].printed for one in range(start, number) if one in outputs)
    return tuple(map(with_addresses_elided, (*above, own)))


def _is_expected(outcome: Outcome, output: StepOutput) -> bool:
    """Whether the rewritten step still expects what it shows. Output such as three backticks can end its own block."""
    return bool(outcome.example.steps[output.step].want) or not output.shown.strip()


def _statement_numbers(example: Example) -> list[int]:
    """Steps move when comments go, but the count of statements up to each stays."""
    return list(accumulate(int(step.has_code) for step in example.steps))


def _by_statement(outcome: Outcome) -> dict[int, StepOutput]:
    numbers = _statement_numbers(outcome.example)
    return {numbers[output.step]: output for output in outcome.outputs}
