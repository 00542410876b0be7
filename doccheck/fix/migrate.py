"""The proposers of `migrate`: real output in place of comments, and the repairs of lint."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from doccheck.config import Settings
from doccheck.fix.agreement import values_agree
from doccheck.fix.comments import (
    Comment,
    claims_in,
    comments_after,
    shown_values,
    unread_values,
    without_label,
)
from doccheck.fix.confirm import Runs, brief, not_run
from doccheck.fix.draft import fix_all, obstacles, with_refusals
from doccheck.fix.edits import remove_comments, write_output
from doccheck.fix.loop import Drafts, Proposals
from doccheck.model import (
    Docstring,
    Edit,
    Example,
    Finding,
    Fix,
    Outcome,
    ParsedFile,
    Refusal,
    Span,
    StepOutput,
)

# How many statements above its own a comment may give the output of.
_LOOK_BACK = 8
# Says whether a comment's text gives real output, which the steps at these positions showed.
Agreement = Callable[[str, str, Sequence[int]], bool]


class Match(NamedTuple):
    """Comments that give `text`, which the steps at `positions` showed between them."""

    positions: Sequence[int]
    comments: Sequence[Comment]
    text: str


def outputs_for_comments(
    outcome: Outcome, docstring: Docstring, settings: Settings
) -> Iterator[Finding]:
    """A finding for each comment that gives output, with a fix where the run bears it out."""
    found = findings_by_step(outcome, docstring, settings)
    yield from dict.fromkeys(found.values())
    ran = {output.step for output in outcome.outputs}
    not_printed = "the code shows nothing of it; try `--unsafe-fixes`", Refusal.NOT_PRINTED
    for position, value, _ in [] if outcome.example.skip else claims_in(outcome.example):
        if position not in found:
            refusal = not_printed if position in ran else not_run(outcome, position)
            yield comment_finding(docstring, value.comments).refused(*refusal)


def findings_by_step(
    outcome: Outcome, docstring: Docstring, settings: Settings
) -> dict[int, Finding]:
    """The findings for comments that give what a step shows, by the position of that step."""
    found = unconfirmed_comments(outcome, docstring)
    matches = matched_comments(outcome, lambda said, real, _: values_agree(said, real, settings))
    for positions, comments, text in matches:
        step = outcome.example.steps[positions[-1]]
        edits = chain(
            write_output(docstring, step, text), remove_comments(docstring, step, comments)
        )
        found |= dict.fromkeys(positions, comment_finding(docstring, comments).fixed_by(edits))
    return found


def unconfirmed_comments(outcome: Outcome, docstring: Docstring) -> dict[int, Finding]:
    """What to list for each step whose comments may give output, unless they turn out to agree."""
    example, found = outcome.example, {}
    outputs = {output.step: output for output in outcome.outputs}
    for position in range(len(example.steps) if docstring.is_documentation else 0):
        output = outputs.get(position)
        if comments := shown_values(example, position):
            refusal = _why_not_shown(output) if output else not_run(outcome, position)
            found[position] = comment_finding(docstring, comments).refused(*refusal)
        elif output and (comments := unread_values(example, position)):
            finding = comment_finding(docstring, comments, "a comment may give output")
            finding = finding.refused("its form is not one that is read", Refusal.NOT_UNDERSTOOD)
            found[position] = replace(finding, is_cosmetic=True)
    return found


def _why_not_shown(output: StepOutput) -> tuple[str, Refusal]:
    if output.error:
        return f"the statement raises {brief(output.error)}", Refusal.FAILING
    if output.shown.strip():
        return f"the run shows {brief(output.shown)}", Refusal.CONTRADICTED
    return "the statement shows nothing; print the value and migrate again", Refusal.NOT_PRINTED


def matched_comments(outcome: Outcome, agree: Agreement) -> Iterator[Match]:
    """The comments that give what their step has shown, or what the last few steps have."""
    example = outcome.example
    printers: list[StepOutput] = []  # The steps that have printed since the last expected output.
    for output in outcome.outputs:
        has_output = bool(example.steps[output.step].want)
        match = None if has_output else _match(outcome, output, printers, agree)
        if match:
            yield match
        if match or has_output:
            printers = []
        elif output.printed:
            printers = [*printers[1 - _LOOK_BACK :], output]


def _match(
    outcome: Outcome, output: StepOutput, printers: list[StepOutput], agree: Agreement
) -> Match | None:
    comments = comments_after(outcome.example, output.step)
    if not comments or output.error or not output.shown.strip():
        return None
    texts = {text: [output.step] for text in (output.printed, output.shown) if text}
    for first in range(len(printers)):
        above = printers[first:]
        text = "".join(printer.printed for printer in above) + output.shown
        texts[text] = [*(printer.step for printer in above), output.step]
    values = shown_values(outcome.example, output.step)
    below = [comment for comment in comments if comment.own_line]
    for text, positions in texts.items():
        # Plain text cannot be told from a remark by its looks, so try as many lines as it has.
        height = len(text.strip().split("\n"))
        for chosen in filter(None, (values, comments[:height], below[:height])):
            lines = [comment.text for comment in chosen]
            readings = {"\n".join(lines), "\n".join(map(without_label, lines))}
            # Taking a part of a value would leave the rest stranded below the real output.
            if {*values} <= {*chosen} and any(agree(said, text, positions) for said in readings):
                return Match(positions, chosen, text)
    return None


def comment_finding(
    docstring: Docstring,
    comments: Sequence[Comment],
    message: str = "output is written as a comment",
) -> Finding:
    span = docstring.span(*comments[0].span)
    return Finding(span, message, rule="output-in-comment", owner=docstring.name)


def repairs(
    find: Callable[[ParsedFile], list[Finding]],
    drafts: Drafts,
    outcomes: Sequence[Outcome],
    runs: Runs,
) -> Proposals:
    """Proposes the unsafe fixes of what `find` reports. Those of an example stand or fall together.

    One fix can call for the next, so they are first made in a copy of the file. The proposal then
    replaces the example's lines by those of the copy.
    """
    chosen = {id(outcome.example.steps): outcome.example for outcome in outcomes}
    proposals: dict[Example, list[Finding]] = {}
    for draft in drafts.values():
        copy = fix_all(draft.parsed, find, runs.settings, unsafe=True)
        rewrite = replace(copy, left=tuple(obstacles(copy.left))).rewrite()
        by_line = defaultdict(list)
        for finding in (*rewrite.made, *rewrite.left):
            by_line[finding.line].append(finding)
        for old, new in zip(draft.parsed.examples, copy.parsed.examples, strict=False):
            lines = (line.line for step in old.steps for line in step.code)
            own = [finding for line in lines for finding in by_line.pop(line, ())]
            if not own or id(old.steps) not in chosen:
                continue
            fix = Fix((Edit(_lines_of(old), rewrite.text[slice(*_lines_of(new))]),), safe=False)
            found = [replace(made, fix=fix) for made in own if made.fix]
            found += [replace(left, obstacle=left) for left in own if not left.fix]
            if not by_line.keys().isdisjoint(range(old.line, old.end_line)):
                found = with_refusals(found, {fix: "another example stands within this one"})
            proposals[chosen[id(old.steps)]] = found
    return proposals


def _lines_of(example: Example) -> Span:
    source, last = example.source, example.end_line
    start = source.line_starts[min(step.line for step in example.steps) - 1]
    return Span(start, source.line_starts[last - 1] + len(source.line_text(last)))
