"""Proposes real output in place of the comments that it agrees with."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from doccheck.codemods.claims import claims_in
from doccheck.collect.comments import (
    Comment,
    comments_after,
    has_print,
    output_comment,
    without_label,
)
from doccheck.compare.agreement import values_agree
from doccheck.config import Settings
from doccheck.fix.causes import Cause, brief, not_run, refused
from doccheck.fix.expected import Proposal, expect
from doccheck.formats.edits import delete_rows, replace_text
from doccheck.model import Docstring, Edit, Finding, Outcome, Step, StepOutput

# How many statements above its own a comment may give the output of.
_LOOK_BACK = 8
# Given the text of some comments and real output, says whether they give that output.
Agreement = Callable[[str, str], bool]


class Match(NamedTuple):
    """Comments that give `text`, which the steps at `positions` showed between them."""

    positions: tuple[int, ...]
    comments: Sequence[Comment]
    text: str

    @property
    def position(self) -> int:
        return self.positions[-1]


def commented_outputs(
    outcome: Outcome, settings: Settings, *, lists_unprinted: bool = True
) -> Iterator[Proposal]:
    """A proposal for each output comment, and for each other comment that turns out to be what was printed.

    Args:
        lists_unprinted: Whether to list the comments about values that nothing prints.
    """
    example, docstring = outcome.example, outcome.example.docstring
    if docstring is None or not docstring.is_documentation:
        return
    outputs = {output.step: output for output in outcome.outputs}
    matches = {
        match.position: match
        for match in matched_comments(outcome, partial(values_agree, settings=settings))
    }
    claims = (
        [claim for claim in claims_in(example) if claim.position not in matches]
        if not example.skip
        else []
    )
    claimed = {claim.position for claim in claims}
    for position, step in enumerate(example.steps):
        if match := matches.get(position):
            finding = comment_finding(docstring, match.comments)
            yield Proposal(
                position,
                finding.fixed_by(replace_comments(docstring, step, match.comments, match.text)),
            )
        elif position not in claimed and (known := output_comment(example, position)):
            finding = comment_finding(docstring, known.comments)
            yield Proposal(position, _left(finding, outcome, step, outputs.get(position)))
    for claim in claims if lists_unprinted else ():
        step, finding = example.steps[claim.position], comment_finding(docstring, claim.comments)
        why = "it says more than is printed" if has_print(step) else "the code shows nothing of it"
        listed = refused(finding, Cause.NOT_PRINTED, f"{why}; try `--unsafe-fixes`")
        output = outputs.get(claim.position)
        yield Proposal(
            claim.position,
            listed if output and not output.error else _left(finding, outcome, step, output),
        )


def matched_comments(outcome: Outcome, agree: Agreement) -> Iterator[Match]:
    example = outcome.example
    earlier: list[StepOutput] = []  # Those that printed since the last expected output.
    for output in outcome.outputs:
        comments = comments_after(example, output.step)
        known = output_comment(example, output.step) if comments else None
        match = (
            _match(comments, known.comments if known else (), output, earlier, agree)
            if comments
            else None
        )
        if match:
            yield match
        if match or example.steps[output.step].want:
            earlier = []
        elif output.printed:
            earlier = [*earlier[1 - _LOOK_BACK :], output]


def comment_finding(docstring: Docstring, comments: Sequence[Comment]) -> Finding:
    span = docstring.span(*comments[0].span)
    return Finding(
        span, "output is written as a comment", rule="output-in-comment", owner=docstring.name
    )


def _match(
    comments: Sequence[Comment],
    values: Sequence[Comment],
    output: StepOutput,
    earlier: list[StepOutput],
    agree: Agreement,
) -> Match | None:
    if output.error or not output.shown.strip():
        return None
    texts: dict[str, tuple[int, ...]] = dict.fromkeys(
        filter(None, (output.printed, output.shown)), (output.step,)
    )
    for some in (earlier[at:] for at in range(len(earlier))):
        texts["".join(one.printed for one in some) + output.shown] = (
            *(one.step for one in some),
            output.step,
        )
    below = [comment for comment in comments if comment.own_line]
    for text, positions in texts.items():
        height = len(text.strip().split("\n"))
        # Plain text cannot be told from a remark by its looks, so try as many lines as were printed.
        for chosen in filter(None, (values, comments, comments[:height], below[:height])):
            written = [comment.text for comment in chosen]
            readings = dict.fromkeys(("\n".join(written), "\n".join(map(without_label, written))))
            # Taking only the part that agrees would leave the rest of a value stranded below the real output.
            if set(values) <= set(chosen) and any(agree(reading, text) for reading in readings):
                return Match(positions, chosen, text)
    return None


def _left(finding: Finding, outcome: Outcome, step: Step, output: StepOutput | None) -> Finding:
    if output is None:
        return not_run(finding, outcome, step)
    if output.error:
        return refused(finding, Cause.FAILING, f"the statement raises {brief(output.error)}")
    if not output.shown.strip():
        return refused(
            finding,
            Cause.NOT_PRINTED,
            "the statement shows nothing; print the value and migrate again",
        )
    return refused(finding, Cause.CONTRADICTED, f"the run shows {brief(output.shown)}")


def replace_comments(
    docstring: Docstring, step: Step, comments: Sequence[Comment], text: str
) -> Iterator[Edit]:
    lines, last = docstring.lines, step.code[-1].row
    for comment in (comment for comment in comments if comment.row <= last):
        if comment.own_line:
            yield from delete_rows(docstring, range(comment.row, comment.row + 1))
        else:
            line = lines[comment.row]
            code_end = line.start + len(line.text[: comment.span.start - line.start].rstrip())
            yield from replace_text(docstring, code_end, comment.span.end, "")
    yield from expect(docstring, step, text)
    if comments[-1].row > last:
        yield from delete_rows(docstring, range(last + 1, comments[-1].row + 1))
