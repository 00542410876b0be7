"""Proposes real output as the expected output of a step, and holds a proposal against a second run."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from doccheck.collect.edits import CannotEditError, delete_rows, margin_of, replace_text
from doccheck.model import Docstring, Edit, Outcome, Step, StepOutput, limits
from doccheck.rewrite.changes import Change
from doccheck.rewrite.evidence import first_doubtful_line
from doccheck.settings import Settings

STALE = "stale-output"
_ADDRESS = re.compile(r"(?<=\bat 0x)[0-9a-fA-F]{6,}\b")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_LONGEST = 20 * limits.REPORT_CHARACTERS


class Proposal(NamedTuple):
    """A change that rests on what the step at `position` showed. Without a fix it is only there to be listed."""

    position: int
    change: Change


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
    offset = docstring.offset(step.code[0].start)
    if not step.code[0].prompt:
        raise CannotEditError("a block without prompts has no place for output", offset)
    if not text.strip() and rows:
        yield delete_rows(docstring, rows)
        return
    if len(text) > _LONGEST:
        raise CannotEditError(f"the output has {len(text):,} characters; print less", offset)
    if "ELLIPSIS" in step.flags:
        text = _ADDRESS.sub("...", text)
    shown = _COLOUR.sub("", text).replace("\r\n", "\n").rstrip("\n").split("\n")
    if "NORMALIZE_WHITESPACE" in step.flags:
        shown = [line.rstrip() for line in shown]  # Editors and formatters would strip it anyway.
    margin = margin_of(docstring, max(line.row for line in step.code if line.prompt == ">>>" or line is step.code[0]))
    want = "\n".join(margin + (line if line.strip() else "<BLANKLINE>") for line in shown)
    end = lines[rows.stop - 1].end
    if end == len(docstring.text) and docstring.literals and want.endswith(("'", '"', "\\")):
        want += f"\n{margin}" if len(docstring.literals[-1].quote) == 3 else ""  # Clear of the closing quotes.
    yield (
        replace_text(docstring, lines[rows.start].start, end, want)
        if rows
        else replace_text(docstring, end, end, f"\n{want}")
    )


def doubted(proposals: Sequence[Proposal], first: Outcome, second: Outcome) -> Iterator[Change]:
    """The changes that the `second` run, which was of the rewritten example, does not bear out, each with why."""
    numbers, earlier, later = _statement_numbers(first), _by_statement(first), _by_statement(second)
    for position, change in (proposal for proposal in proposals if proposal.change.fix):
        before, after = earlier[numbers[position]], later.get(numbers[position])
        if after is None or after.error:
            yield change.refused("the example did not get this far when it was run again")
        elif _ADDRESS.sub("", before.shown) != _ADDRESS.sub("", after.shown):
            yield change.refused("the output differs from run to run; seed it, or use `...` for what varies")
        elif not after.matches or not _is_expected(second, after):
            yield change.refused("the output would not match when written there")


def _is_expected(outcome: Outcome, output: StepOutput) -> bool:
    """Whether the rewritten step still expects what it shows. Output such as three backticks can end its own block."""
    return bool(outcome.example.steps[output.step].want) or not output.shown.strip()


def _updated(docstring: Docstring, step: Step, output: StepOutput, earlier: str, settings: Settings) -> Change:
    row = step.want_rows.start if step.want else step.code[0].row
    change = Change(
        STALE, "update the expected output", docstring, docstring.offset(docstring.lines[row].content_start)
    )
    if output.error:
        return change.refused(f"the statement raises {output.error.strip().splitlines()[0][:200]}")
    old = step.want.split("\n")
    # Where a statement prints and also has a value, the old text tells which the author chose to show.
    text = output.printed if output.printed and output.printed.count("\n") >= len(old) > 0 else output.shown
    covered = earlier.strip() and step.want.split()[: len(earlier.split())] == earlier.split()
    if settings.strict:
        text = earlier + output.shown
    elif covered or not text:
        text = earlier + text
    # Within a closed fence the markup itself says that nothing is prose.
    if step.want and not step.is_fenced and (at := first_doubtful_line(old, text.splitlines())) is not None:
        return change.refused(
            f"it may hold prose: nothing shows that `{old[at].strip()[:60]}` is output; "
            "put a blank line above that line if it is documentation, or else delete it"
        )
    return change.with_edits(expect(docstring, step, text))


def _statement_numbers(outcome: Outcome) -> list[int]:
    """Steps move when comments go, but the count of statements up to each stays."""
    return list(accumulate(int(step.has_code) for step in outcome.example.steps))


def _by_statement(outcome: Outcome) -> dict[int, StepOutput]:
    numbers = _statement_numbers(outcome)
    return {numbers[output.step]: output for output in outcome.outputs}
