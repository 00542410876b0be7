"""Proposes real output as the expected output of a step, and holds a proposal against a second run."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from doccheck.formats.blocks import closes_fence
from doccheck.formats.edits import delete_rows, insert_text, replace_text
from doccheck.model import CannotEditError, Docstring, Edit, Finding, Line, Outcome, Step, StepOutput, limits
from doccheck.rewrite.evidence import first_doubtful_line
from doccheck.settings import Settings

STALE = "stale-output"
_ADDRESS = re.compile(r"(?<=\bat 0x)[0-9a-fA-F]{6,}\b")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_LONGEST = 20 * limits.REPORT_CHARACTERS


class Proposal(NamedTuple):
    """A finding whose fix rests on what the step at `position` showed. Without a fix, its obstacle is listed."""

    position: int
    finding: Finding


def stale_outputs(outcome: Outcome, settings: Settings) -> Iterator[Proposal]:
    """A new expected output for each step that showed something else."""
    example, docstring = outcome.example, outcome.example.docstring
    if docstring is None:
        return
    last_want = max((at for at, step in enumerate(example.steps) if step.want), default=-1)
    earlier = ""  # What was shown since the last expected output.
    for output in outcome.outputs:
        step = example.steps[output.step]
        unexpected = settings.strict and output.shown and output.step > last_want and "IGNORE_WANT" not in step.flags
        if (step.want and not output.matches) or (unexpected and not output.error):
            yield Proposal(output.step, _updated(docstring, step, output, earlier if step.want else "", settings))
        earlier = "" if step.want else earlier + (output.shown if settings.strict else output.printed)


def expect(docstring: Docstring, step: Step, text: str) -> Iterator[Edit]:
    """The edit that makes `text` the expected output of `step`."""
    lines, rows = docstring.lines, step.want_rows
    if not step.code[0].prompt:
        raise CannotEditError("a block without prompts has no place for output")
    if not text.strip() and rows:
        yield from delete_rows(docstring, rows)
        return
    if len(text) > _LONGEST:
        raise CannotEditError(f"the output has {len(text):,} characters; print less")
    if "ELLIPSIS" in step.flags:
        text = _ADDRESS.sub("...", text)
    shown = _COLOUR.sub("", text).replace("\r\n", "\n").rstrip("\n").split("\n")
    if "NORMALIZE_WHITESPACE" in step.flags:
        shown = [line.rstrip() for line in shown]  # Editors and formatters would strip it anyway.
    _check_reads_as_output(shown, step)
    margin = docstring.margin_of(max(line.row for line in step.code if line.prompt == ">>>" or line is step.code[0]))
    want = "\n".join(margin + (line if line.strip() else "<BLANKLINE>") for line in shown)
    end = lines[rows.stop - 1].end
    if end == len(docstring.text) and docstring.literals and want.endswith(("'", '"', "\\")):
        want += f"\n{margin}" if len(docstring.literals[-1].quote) == 3 else ""  # Keep clear of the closing quotes.
    if rows:
        yield from replace_text(docstring, lines[rows.start].start, end, want)
    else:
        yield from insert_text(docstring, end, f"\n{want}")


def _check_reads_as_output(lines: Sequence[str], step: Step) -> None:
    """Verification would refuse these too, but only at the price of collecting the file again for each."""
    if any(Line(0, line, 0).is_prompt for line in lines) or lines[0].lstrip().startswith("... "):
        raise CannotEditError("a line of the output would read as a prompt, and so change the code")
    if step.fence and any(closes_fence(line, step.fence) for line in lines):
        raise CannotEditError("a line of the output would close the fence; make the fence longer")


def doubted(proposals: Sequence[Proposal], first: Outcome, second: Outcome) -> Iterator[tuple[Finding, str]]:
    """The fixes that the `second` run, which was of the rewritten example, does not bear out, each with why."""
    numbers, earlier, later = _statement_numbers(first), _by_statement(first), _by_statement(second)
    for position, finding in (proposal for proposal in proposals if proposal.finding.fix):
        before, after = earlier[numbers[position]], later.get(numbers[position])
        if after is None or after.error:
            yield finding, "the example did not get this far when it was run again"
        elif _ADDRESS.sub("", before.shown) != _ADDRESS.sub("", after.shown):
            yield finding, "the output differs from run to run; seed it, or use `...` for what varies"
        elif not after.matches or not _is_expected(second, after):
            yield finding, "the output would not match when written there"


def _is_expected(outcome: Outcome, output: StepOutput) -> bool:
    """Whether the rewritten step still expects what it shows. Output such as three backticks can end its own block."""
    return bool(outcome.example.steps[output.step].want) or not output.shown.strip()


def _updated(docstring: Docstring, step: Step, output: StepOutput, earlier: str, settings: Settings) -> Finding:
    row = step.want_rows.start if step.want else step.code[0].row
    finding = Finding(docstring.row_span(row), "the expected output is out of date", rule=STALE, owner=docstring.name)
    if output.error:
        return finding.refused(f"the statement raises {output.error.strip().splitlines()[0][:200]}")
    old = step.want.split("\n")
    # Where a statement prints and also has a value, the old text tells which the author chose to show.
    text = output.printed if output.printed and output.printed.count("\n") >= len(old) > 0 else output.shown
    covered = earlier.strip() and step.want.split()[: len(earlier.split())] == earlier.split()
    if settings.strict:
        text = earlier + output.shown
    elif covered or not text:
        text = earlier + text
    # Within a closed fence the markup itself says that nothing is prose.
    if step.want and not step.fence and (at := first_doubtful_line(old, text.splitlines())) is not None:
        return finding.refused(
            f"it may hold prose: nothing shows that `{old[at].strip()[:60]}` is output; "
            "put a blank line above that line if it is documentation, or else delete it"
        )
    return finding.fixed_by(expect(docstring, step, text))


def _statement_numbers(outcome: Outcome) -> list[int]:
    """Steps move when comments go, but the count of statements up to each stays."""
    return list(accumulate(int(step.has_code) for step in outcome.example.steps))


def _by_statement(outcome: Outcome) -> dict[int, StepOutput]:
    numbers = _statement_numbers(outcome)
    return {numbers[output.step]: output for output in outcome.outputs}
