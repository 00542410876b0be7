"""Proposes real output in place of expected output that is out of date."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from doccheck.codemods.claims import claims_in
from doccheck.codemods.seeds import only_seeds
from doccheck.collect.comments import has_print, output_comment
from doccheck.compare.agreement import values_agree
from doccheck.config import Settings
from doccheck.fix.causes import Cause, brief, refused
from doccheck.fix.evidence import first_doubtful_line
from doccheck.fix.expected import Proposal, expect, matching_steps
from doccheck.fix.migration import comment_finding, matched_comments, replace_comments
from doccheck.model import Docstring, Finding, Outcome, Step, StepOutput

STALE = "stale-output"


def stale_outputs(outcome: Outcome, settings: Settings) -> Iterator[Proposal]:
    """A new expected output for each step that showed something else."""
    example, docstring = outcome.example, outcome.example.docstring
    if docstring is None:
        return
    last_want = max((at for at, step in enumerate(example.steps) if step.want), default=-1)
    commented = dict(_commented(outcome, docstring, settings)) if settings.strict else {}
    matching = matching_steps(outcome)
    earlier = ""  # What was shown since the last expected output.
    for output in outcome.outputs:
        step = example.steps[output.step]
        is_unexpected = (
            settings.strict and output.shown and not step.want and "IGNORE_WANT" not in step.flags
        )
        if (
            settings.strict and "DOCTEST_CMP" in step.flags
        ):  # Here output belongs below its own statement.
            is_unexpected, earlier, last_want = is_unexpected and not output.matches, "", -1
        if is_unexpected and not output.error and not output.printed and only_seeds(step):
            finding = _finding(docstring, step, "the seed's generator is shown")
            yield Proposal(
                output.step, refused(finding, Cause.UNFIT_TO_RECORD, "write `_ = ` before the call")
            )
            continue
        if is_unexpected and output.step in commented:
            yield from (Proposal(output.step, finding) for finding in commented[output.step])
            earlier = "" if any(finding.fix for finding in commented[output.step]) else earlier
            continue
        is_stale = step.want and not output.matches and (earlier or output.step not in matching)
        if is_stale or (is_unexpected and output.step > last_want and not output.error):
            yield Proposal(
                output.step,
                _updated(docstring, step, output, earlier if step.want else "", settings),
            )
        earlier = (
            "" if step.want else earlier + (output.shown if settings.strict else output.printed)
        )


def _commented(
    outcome: Outcome, docstring: Docstring, settings: Settings
) -> Iterator[tuple[int, list[Finding]]]:
    """The steps whose output stands in a comment. As in `migrate`, it replaces the comment only if both agree."""
    example = outcome.example
    for claim in (
        claim for claim in claims_in(example) if has_print(example.steps[claim.position])
    ):
        finding = comment_finding(docstring, claim.comments)
        yield (
            claim.position,
            [refused(finding, Cause.NOT_PRINTED, "try `doccheck migrate --unsafe-fixes`")],
        )
    for output in outcome.outputs:
        if known := output_comment(example, output.step):
            finding = comment_finding(docstring, known.comments)
            yield (
                output.step,
                [refused(finding, Cause.CONTRADICTED, f"the run shows {brief(output.shown)}")],
            )
    for match in matched_comments(outcome, partial(values_agree, settings=settings)):
        edits = replace_comments(
            docstring, example.steps[match.position], match.comments, match.text
        )
        yield from ((position, []) for position in match.positions[:-1])
        yield match.position, [comment_finding(docstring, match.comments).fixed_by(edits)]


def _finding(docstring: Docstring, step: Step, message: str) -> Finding:
    row = step.want_rows.start if step.want else step.code[0].row
    return Finding(docstring.row_span(row), message, rule=STALE, owner=docstring.name)


def _updated(
    docstring: Docstring, step: Step, output: StepOutput, earlier: str, settings: Settings
) -> Finding:
    finding = _finding(docstring, step, "the expected output is out of date")
    if output.error:
        return finding.refused(f"the statement raises {output.error.strip().splitlines()[0][:200]}")
    old = step.want.split("\n")
    # Where a statement prints and also has a value, the old text tells which the author chose to show.
    text = (
        output.printed
        if output.printed and output.printed.count("\n") >= len(old) > 0
        else output.shown
    )
    covered = earlier.strip() and step.want.split()[: len(earlier.split())] == earlier.split()
    if settings.strict:
        text = earlier + output.shown
    elif covered or not text:
        text = earlier + text
    # Within a closed fence the markup itself says that nothing is prose.
    if (
        step.want
        and not step.fence
        and (at := first_doubtful_line(old, text.splitlines())) is not None
    ):
        return finding.refused(
            f"it may hold prose: nothing shows that `{old[at].strip()[:60]}` is output; "
            "put a blank line above that line if it is documentation, or else delete it"
        )
    return finding.fixed_by(expect(docstring, step, text))
