"""The proposers of `migrate`: real output in place of comments, and the repairs of lint."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from doccheck.config import Settings
from doccheck.fix.agreement import values_agree
from doccheck.fix.comments import Comment, claims_in, comments_after, shown_values, without_label
from doccheck.fix.confirm import Runs, brief, not_run
from doccheck.fix.draft import fix_all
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
    Span,
    Step,
    StepOutput,
)
from doccheck.model.findings import Refusal

# How many statements above its own a comment may give the output of.
_LOOK_BACK = 8
# Says whether a comment's text gives real output, which the steps at these positions showed.
Agreement = Callable[[str, str, Sequence[int]], bool]


class Match(NamedTuple):
    """Comments that give `text`, which the steps at `positions` showed between them."""

    positions: Sequence[int]
    comments: Sequence[Comment]
    text: str


def outputs_for_comments(outcome: Outcome, settings: Settings) -> Iterator[Finding]:
    """A finding for each comment that gives output, with a fix where the run bears it out."""
    found = findings_by_step(outcome, settings)
    yield from dict.fromkeys(found.values())
    docstring, outputs = docstring_of(outcome), {output.step for output in outcome.outputs}
    for position, value, _ in [] if outcome.example.skip else claims_in(outcome.example):
        finding = comment_finding(docstring, value.comments)
        if position not in found and position in outputs:
            reason = "the code shows nothing of it; try `--unsafe-fixes`"
            yield finding.refused(reason, Refusal.NOT_PRINTED)
        elif position not in found:
            yield finding.refused(*not_run(outcome, position)[:2])


def findings_by_step(outcome: Outcome, settings: Settings) -> dict[int, Finding]:
    """The findings for comments that give what a step shows, by the position of that step."""
    example, docstring = outcome.example, docstring_of(outcome)
    found = unconfirmed_comments(outcome)
    for match in matched_comments(
        outcome, lambda said, real, _: values_agree(said, real, settings)
    ):
        edits = _comments_to_output(docstring, example.steps[match.positions[-1]], match)
        finding = comment_finding(docstring, match.comments).fixed_by(edits)
        found |= dict.fromkeys(match.positions, finding)
    return found


def unconfirmed_comments(outcome: Outcome) -> dict[int, Finding]:
    """What to list for each step whose comments spell output, unless they turn out to agree."""
    example, docstring = outcome.example, docstring_of(outcome)
    outputs, found = {output.step: output for output in outcome.outputs}, {}
    for position in range(len(example.steps) if docstring.is_documentation else 0):
        if not (comments := shown_values(example, position)):
            continue
        finding, output = comment_finding(docstring, comments), outputs.get(position)
        if output is None:
            found[position] = finding.refused(*not_run(outcome, position)[:2])
        elif output.error:
            reason = f"the statement raises {brief(output.error)}"
            found[position] = finding.refused(reason, Refusal.FAILING)
        elif output.shown.strip():
            reason = f"the run shows {brief(output.shown)}"
            found[position] = finding.refused(reason, Refusal.CONTRADICTED)
        else:
            reason = "the statement shows nothing; print the value and migrate again"
            found[position] = finding.refused(reason, Refusal.NOT_PRINTED)
    return found


def matched_comments(outcome: Outcome, agree: Agreement) -> Iterator[Match]:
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
    for above in (printers[at:] for at in range(len(printers))):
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


def docstring_of(outcome: Outcome) -> Docstring:
    assert outcome.example.docstring
    return outcome.example.docstring


def comment_finding(docstring: Docstring, comments: Sequence[Comment]) -> Finding:
    span, message = docstring.span(*comments[0].span), "output is written as a comment"
    return Finding(span, message, rule="output-in-comment", owner=docstring.name)


def _comments_to_output(docstring: Docstring, step: Step, match: Match) -> Iterator[Edit]:
    yield from write_output(docstring, step, match.text)
    yield from remove_comments(docstring, step, match.comments)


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
    examples = {id(outcome.example.steps): outcome.example for outcome in outcomes}
    proposals: dict[Example, list[Finding]] = defaultdict(list)
    for draft in drafts.values():
        before = draft.parsed
        chosen = [examples.get(id(example.steps)) for example in before.examples]
        fixed = fix_all(before, partial(_in_chosen, find, chosen), runs.settings, unsafe=True)
        after, numbers = fixed.parsed, _example_numbers(before)
        if len(after.examples) != len(chosen):
            continue
        for finding in (*fixed.made, *fixed.rewrite().left):
            number = numbers.get(before.source.line_at(finding.offset))
            if number is None or (example := chosen[number]) is None:
                continue
            if finding.fix:
                start, end = _lines_of(after.examples[number])
                edit = Edit(_lines_of(example), after.source.text[start:end])
                finding = replace(finding, fix=Fix((edit,), safe=False))
            elif finding.obstacle:
                finding = replace(finding, obstacle=replace(finding.obstacle, span=finding.span))
            proposals[example].append(finding)
    return proposals


def _in_chosen(
    find: Callable[[ParsedFile], list[Finding]], chosen: Sequence[object], parsed: ParsedFile
) -> list[Finding]:
    """The findings in those examples whose entry in `chosen` is not None."""
    lines = {line for line, at in _example_numbers(parsed).items() if any(chosen[at : at + 1])}
    return [finding for finding in find(parsed) if parsed.source.line_at(finding.offset) in lines]


def _example_numbers(parsed: ParsedFile) -> dict[int, int]:
    """For each line of code, the position of its example."""
    numbers: dict[int, int] = {}
    for number, example in enumerate(parsed.examples):
        numbers |= {line.line: number for step in example.steps for line in step.code}
    return numbers


def _lines_of(example: Example) -> Span:
    source, last = example.source, example.end_line
    start = source.line_starts[min(step.line for step in example.steps) - 1]
    return Span(start, source.line_starts[last - 1] + len(source.line_text(last)))
