"""Writes real output into examples for `migrate` and `run --update`, and keeps only what a second run bears out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from doccheck.model import Example, Finding, Outcome, Rewrite
from doccheck.rewrite.draft import Draft
from doccheck.rewrite.expected import Proposal, doubted
from doccheck.rewrite.verify import Guarantee
from doccheck.rewrite.write import save
from doccheck.settings import Settings

Proposer = Callable[[Outcome, Settings], Iterator[Proposal]]
Run = Callable[[Sequence[Example]], Iterable[Outcome]]


class Updated(NamedTuple):
    """What became of each file and, for each example that was run, the verdict on it as it now stands."""

    rewrites: list[Rewrite]
    outcomes: dict[Example, Outcome]


def write_outputs(
    drafts: Sequence[Draft],
    outcomes: Sequence[Outcome],
    propose: Proposer,
    run: Run,
    settings: Settings,
    *,
    write: bool,
) -> Updated:
    """Makes those of `propose`'s changes that a second run, of the rewritten examples, bears out.

    `outcomes` is a recorded run of examples in `drafts`.
    """
    by_path = {draft.original.path: _File(draft) for draft in drafts}
    for outcome in outcomes:
        if file := by_path.get(outcome.example.path):
            file.proposals[outcome.example] = list(propose(outcome, settings))
    files, first = by_path.values(), {outcome.example: outcome for outcome in outcomes}
    second = _run_rewritten({old: new for file in files for old, new in file.apply(settings).items()}, run)
    partly: dict[Example, Example] = {}
    for file in files:
        if reduced := file.drop_doubted(first, second):
            second |= {example: first[example] for example in reduced}
            partly |= {old: new for old, new in file.apply(settings).items() if old in reduced}
    # Neither run was of the text that an example ends up with when only some of its changes are kept.
    latest = first | second | _run_rewritten(partly, run)
    updated = Updated([], dict(first))
    for file in files:
        rewrite = file.result.rewrite()
        updated.rewrites.append(save(rewrite) if write else rewrite)
        if updated.rewrites[-1].written:
            updated.outcomes.update({old: _moved(latest[old], file.successor(old)) for old in file.proposals})
    return updated


def _run_rewritten(successors: Mapping[Example, Example], run: Run) -> dict[Example, Outcome]:
    origins = {new: old for old, new in successors.items()}
    return {origins[outcome.example]: outcome for outcome in run(list(origins))} if origins else {}


def _moved(outcome: Outcome, example: Example) -> Outcome:
    """The same verdict, at the lines to which changes above the example have moved it."""
    shift, own = example.line - outcome.example.line, range(outcome.example.line, outcome.example.end_line + 1)
    failures = [replace(one, line=one.line + shift) if one.line in own else one for one in outcome.failures]
    moved = replace(
        outcome, example=example, unrun_lines=tuple(line + shift for line in outcome.unrun_lines), outputs=()
    )
    return moved.with_failures(failures) if failures else moved


class _File:
    """The proposals for one file, and the draft that results from those that still stand."""

    def __init__(self, draft: Draft) -> None:
        self._start = self.result = draft
        self._successors: dict[int, Example] = {}
        self.proposals: dict[Example, list[Proposal]] = {}

    def apply(self, settings: Settings) -> dict[Example, Example]:
        """Gives each example that the proposals change, with what it becomes."""
        while True:
            findings = [proposal.finding for own in self.proposals.values() for proposal in own]
            obstacles = (replace(one.obstacle, rule=one.rule, owner=one.owner) for one in findings if one.obstacle)
            self.result, refused = self._start.leaving(obstacles).apply(findings, settings, Guarantee.SAME_CODE)
            if not refused:
                break
            self._replace(refused)
        # The key is the identity of the steps, because an example whose id is taken is run as a copy under a new one.
        pairs = zip(self._start.parsed.examples, self.result.parsed.examples, strict=True)
        self._successors = {id(old.steps): new for old, new in pairs}
        changed = (example for example, own in self.proposals.items() if any(one.finding.fix for one in own))
        return {example: self.successor(example) for example in changed}

    def successor(self, example: Example) -> Example:
        return replace(self._successors.get(id(example.steps), example), id=example.id)

    def drop_doubted(self, first: Mapping[Example, Outcome], second: Mapping[Example, Outcome]) -> set[Example]:
        """Returns the examples that lose a proposal."""
        rerun = ((example, own) for example, own in self.proposals.items() if example in second)
        doubts = [(example, *one) for example, own in rerun for one in doubted(own, first[example], second[example])]
        self._replace({finding: finding.refused(cause) for _, finding, cause in doubts})
        return {example for example, _, _ in doubts}

    def _replace(self, refused: Mapping[Finding, Finding]) -> None:
        for own in self.proposals.values():
            own[:] = [one._replace(finding=refused.get(one.finding, one.finding)) for one in own]
