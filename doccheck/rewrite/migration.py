"""Proposes real output in place of the comments that it agrees with."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from doccheck.collect.comments import Comment, comments_after, output_comment, without_label
from doccheck.formats.edits import delete_rows, replace_text
from doccheck.model import Docstring, Edit, Finding, Outcome, Step, StepOutput
from doccheck.output.agreement import values_agree
from doccheck.rewrite.expected import Proposal, expect
from doccheck.settings import Settings

# How many statements above its own a comment may give the output of.
_LOOK_BACK = 8


def commented_outputs(outcome: Outcome, settings: Settings) -> Iterator[Proposal]:
    """A proposal for each output comment, and for each other comment that turns out to be what was printed."""
    example, docstring = outcome.example, outcome.example.docstring
    if docstring is None or not docstring.is_documentation:
        return
    outputs = {output.step: output for output in outcome.outputs}
    earlier: list[str] = []  # What was printed since the last expected output.
    for position, step in enumerate(example.steps):
        output, comments = outputs.get(position), comments_after(example, position)
        known = output_comment(example, position) if comments else None
        values = known.comments if known else ()
        agreed = _agreeing(comments, values, output, earlier, settings) if output and comments else None
        if agreed:
            finding = _finding(docstring, agreed[0])
            yield Proposal(position, finding.fixed_by(_edits(docstring, step, *agreed)))
        elif values:
            yield Proposal(position, _finding(docstring, values).refused(_why_not(outcome, step, output)))
        if agreed or step.want:
            earlier = []
        elif output and output.printed:
            earlier = [*earlier[1 - _LOOK_BACK :], output.printed]


def _finding(docstring: Docstring, comments: Sequence[Comment]) -> Finding:
    span = docstring.span(*comments[0].span)
    return Finding(span, "output is written as a comment", rule="output-in-comment", owner=docstring.name)


def _agreeing(
    comments: Sequence[Comment], values: Sequence[Comment], output: StepOutput, earlier: list[str], settings: Settings
) -> tuple[Sequence[Comment], str] | None:
    """The comments that say what the step showed, and that text."""
    if output.error or not output.shown.strip():
        return None
    texts = [output.printed, output.shown, *("".join(earlier[at:]) + output.shown for at in range(len(earlier)))]
    below = [comment for comment in comments if comment.own_line]
    for text in filter(None, dict.fromkeys(texts)):
        height = len(text.strip().split("\n"))
        # Plain text cannot be told from a remark by its looks, so try as many lines as were printed.
        for chosen in (values, comments, comments[:height], below[:height]):
            written = [comment.text for comment in chosen]
            readings = dict.fromkeys(("\n".join(written), "\n".join(map(without_label, written))))
            # Taking only the part that agrees would leave the rest of a value stranded below the real output.
            if set(values) <= set(chosen) and any(values_agree(reading, text, settings) for reading in readings):
                return chosen, text
    return None


def _why_not(outcome: Outcome, step: Step, output: StepOutput | None) -> str:
    if output is None:
        needs = [name for name in step.requires if name in outcome.unmet]
        cause = "SKIP" if step.skip is not None else f"requires {', '.join(needs)}" if needs else outcome.reason
        return f"the statement did not run ({cause})"
    if output.error:
        return f"the statement raises {_brief(output.error)}"
    if not output.shown.strip():
        return "the statement shows nothing; print the value and migrate again"
    return f"the run shows {_brief(output.shown)}"


def _brief(text: str) -> str:
    """One line, with both ends: a tensor has its values last."""
    text = " ".join(text.split())
    return text if len(text) <= 160 else f"{text[:50]} ... {text[-105:]}"


def _edits(docstring: Docstring, step: Step, comments: Sequence[Comment], text: str) -> Iterator[Edit]:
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
