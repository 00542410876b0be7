"""The one loop of `--update`, `migrate` and `--audit-skips`: propose edits, run, keep or undo.

A proposer only says what it would like to change. Whether that may be written is decided here and
in `confirm`, in the same way for all of them.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from doccheck.config import Settings
from doccheck.fix.confirm import Doubt, Runs, Trial, confirm
from doccheck.fix.draft import Draft, Keep, disjoint, obstacles, with_refusals
from doccheck.model import Docstring, Example, Finding, Fix, Outcome, Step

Drafts = Mapping[Path, Draft]
# Each finding has a fix, or else an obstacle that is to be listed. A safe fix changes only output
# and comments. An unsafe one may change code, and is kept only if the whole example then passes.
Proposals = Mapping[Example, Sequence[Finding]]
Proposer = Callable[[Drafts, Sequence[Outcome], Runs], Proposals]


def keep_or_undo(
    propose: Proposer, drafts: Drafts, outcomes: Sequence[Outcome], runs: Runs
) -> tuple[Drafts, list[Outcome]]:
    """Makes the proposed changes that hold when they are run, and lists the others.

    Args:
        outcomes: A recorded run of examples in the drafts.

    Returns:
        The new drafts, and the verdict on each example as it stands in them.
    """
    proposals = propose(drafts, outcomes, runs)
    files = {path: _File(draft, runs.settings) for path, draft in drafts.items()}
    changes = {}
    for outcome in outcomes:
        if file := files.get(outcome.example.path):
            changes[outcome.example] = file.add(outcome, proposals.get(outcome.example, ()))
    pending = [*changes.values()]
    while pending:
        for file in {change.file for change in pending}:
            file.apply()
        trials = {change: change.trial() for change in pending if change.fixes}
        verdicts = confirm([*trials.values()], runs)
        pending = []
        for change, trial in trials.items():
            outcome, doubts = verdicts[trial.example]
            if doubts:
                change.undo(doubts)
                pending.append(change)  # What is left of it has to be tried again.
            else:
                change.outcome = outcome
    latest = [changes[ran.example].verdict() if ran.example in changes else ran for ran in outcomes]
    return {path: file.result for path, file in files.items()}, latest


def for_each(propose: Callable[[Outcome, Docstring, Settings], Iterable[Finding]]) -> Proposer:
    """A proposer that needs no more than the outcome of each example."""
    return lambda drafts, outcomes, runs: {
        outcome.example: [*propose(outcome, outcome.example.docstring, runs.settings)]
        for outcome in outcomes
        if outcome.example.docstring
    }


class _File:
    """The changes to one file. `result` is the draft with those that have not been undone."""

    def __init__(self, draft: Draft, settings: Settings) -> None:
        self._start = self.result = draft
        self._settings, self._examples = settings, draft.parsed.examples
        # An example whose id is taken runs as a copy under another id, but has the same steps.
        self._numbers = {id(example.steps): at for at, example in enumerate(self._examples)}
        self._changes: list[_Change] = []

    def add(self, outcome: Outcome, findings: Sequence[Finding]) -> _Change:
        if id(outcome.example.steps) not in self._numbers:
            reason = "its text was put together on import"
            findings = [found.refused(reason) if found.fix else found for found in findings]
        self._changes.append(_Change(self, outcome.example, outcome, [*findings]))
        return self._changes[-1]

    def apply(self) -> None:
        """Starts afresh, and makes the fixes that still stand."""
        findings = [finding for change in self._changes for finding in change.findings]
        start = self._start
        result, reasons = start.apply(findings, self._settings, Keep.PROSE | Keep.CODE, Keep.PROSE)
        overlapping = {finding.fix for finding in findings if finding.fix} - {*disjoint(findings)}
        reasons |= dict.fromkeys(overlapping, "it overlaps another change; try again")
        for change in self._changes:
            change.findings = with_refusals(change.findings, reasons)
        self.result = result.leaving(obstacles(with_refusals(findings, reasons)), found_in=start)
        self._examples = self.result.parsed.examples

    def successor(self, example: Example) -> Example:
        """What an example has become in `result`, which has as many."""
        number = self._numbers.get(id(example.steps))
        return example if number is None else replace(self._examples[number], id=example.id)


@dataclass(eq=False)
class _Change:
    """The proposals for one example, and the verdict on its last text that has held."""

    file: _File
    example: Example
    outcome: Outcome
    findings: list[Finding]

    @property
    def fixes(self) -> list[Fix]:
        return [finding.fix for finding in self.findings if finding.fix]

    def trial(self) -> Trial:
        """The changed example, with the steps that differ from the old one's."""
        old, new = self.example, self.file.successor(self.example)
        shift = self.file.result.shifts[-1]
        # A step is followed by its start, unless an edit has replaced that.
        starts = {_offset(old, step): step for step in old.steps}
        followed = {shift.forward(at): step for at, step in starts.items()}
        old_sources = {step.source for step in old.steps}
        new_outputs = Counter(step.want for step in new.steps if step.want)
        new_outputs.subtract(step.want for step in old.steps)
        changed, written = set(), set()
        for position, step in enumerate(new.steps):
            start = _offset(new, step)
            before = followed.get(start) if shift.backward(start) in starts else None
            if step.want != before.want if before else new_outputs[step.want] > 0:
                written.add(position)
            elif step.has_code and step.source not in old_sources:
                changed.add(position)
        changes_code = not all(fix.safe for fix in self.fixes)
        return Trial(new, changed | written, written, changes_code, old)

    def undo(self, doubts: Sequence[Doubt]) -> None:
        """Refuses the fixes at the doubted statements or, if there are none, all in the example."""
        old, new = self.example, self.file.successor(self.example)
        starts = sorted(_offset(old, step) for step in old.steps if step.has_code or step.want)
        by_statement = {}
        for doubt in doubts:
            if doubt.step is not None:
                start = self.file.result.shifts[-1].backward(_offset(new, new.steps[doubt.step]))
                by_statement[bisect_right(starts, start)] = doubt
        fixable = [(finding.fix, finding.offset) for finding in self.findings if finding.fix]
        doubted = {
            fix: by_statement[statement]
            for fix, offset in fixable
            if (statement := bisect_right(starts, offset)) in by_statement
        }
        doubted = doubted or dict.fromkeys(self.fixes, doubts[0])
        for at, finding in enumerate(self.findings):
            if finding.fix and finding.fix in doubted:
                reason, kind, _ = doubted[finding.fix]
                self.findings[at] = finding.refused(reason, kind)

    def verdict(self) -> Outcome:
        """The verdict on an example, at the lines to which the file's changes have moved it."""
        outcome, example = self.outcome, self.file.successor(self.example)
        old, growth = outcome.example, example.line - outcome.example.line
        failures = [
            replace(failure, line=failure.line + growth)
            if old.line <= failure.line <= old.end_line
            else failure
            for failure in outcome.failures
        ]
        unrun_lines = tuple(line + growth for line in outcome.unrun_lines)
        outcome = replace(outcome, example=example, unrun_lines=unrun_lines)
        return outcome.with_failures(failures) if failures else outcome


def _offset(example: Example, step: Step) -> int:
    """Where a step starts in its file."""
    assert example.docstring
    return example.docstring.row_span(step.code[0].row).start
