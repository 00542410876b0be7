"""Writes real output into examples for `migrate` and `run --update`, and keeps only what a second run bears out."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from doccheck.config import Settings
from doccheck.fix.causes import obstacle_of
from doccheck.fix.draft import Draft
from doccheck.fix.expected import Proposal, doubted, sights_after
from doccheck.fix.observation import Observation, Run, observe
from doccheck.fix.successors import Successors, moved
from doccheck.fix.verify import Guarantee
from doccheck.fix.write import save
from doccheck.model import Example, Finding, Outcome, Rewrite

Proposer = Callable[[Outcome, Settings], Iterator[Proposal]]


class Updated(NamedTuple):
    """What became of each file and, for each example in a file that was saved, the verdict on it as it now stands."""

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
    later = {
        old: Observation(new, sights_after(file.proposals[old], first[old], new))
        for file in files
        for old, new in file.apply(settings).items()
    }
    observe(list(later.values()), run)
    second = {old: observation.outcomes[0] for old, observation in later.items()}
    partly: dict[Example, Example] = {}
    for file in files:
        if reduced := file.drop_doubted(first, later):
            second |= {example: first[example] for example in reduced}
            partly |= {old: new for old, new in file.apply(settings).items() if old in reduced}
    # Neither run was of the text that an example ends up with when only some of its changes are kept.
    latest = first | second | _run_rewritten(partly, run)
    updated = Updated([], {})
    for file in files:
        rewrite = file.result.rewrite()
        updated.rewrites.append(save(rewrite) if write else rewrite)
        if updated.rewrites[-1].written:
            updated.outcomes.update(
                {old: moved(latest[old], file.successors.of(old)) for old in file.proposals}
            )
    return updated


def _run_rewritten(successors: Mapping[Example, Example], run: Run) -> dict[Example, Outcome]:
    origins = {new: old for old, new in successors.items()}
    return {origins[outcome.example]: outcome for outcome in run(list(origins))} if origins else {}


class _File:
    """The proposals for one file, and the draft that results from those that still stand."""

    def __init__(self, draft: Draft) -> None:
        self._start = self.result = draft
        self.successors = Successors(draft.parsed, draft.parsed)
        self.proposals: dict[Example, list[Proposal]] = {}

    def apply(self, settings: Settings) -> dict[Example, Example]:
        """Gives each example that the proposals change, with what it becomes."""
        while True:
            findings = [proposal.finding for own in self.proposals.values() for proposal in own]
            obstacles = (obstacle_of(one) for one in findings if one.obstacle)
            self.result, refused = self._start.leaving(obstacles).apply(
                findings, settings, Guarantee.SAME_CODE
            )
            if not refused:
                break
            self._replace(refused)
        self.successors = Successors(self._start.parsed, self.result.parsed)
        changed = (
            example
            for example, own in self.proposals.items()
            if any(one.finding.fix for one in own)
        )
        return {example: self.successors.of(example) for example in changed}

    def drop_doubted(
        self, first: Mapping[Example, Outcome], later: Mapping[Example, Observation]
    ) -> set[Example]:
        """Returns the examples that lose a proposal."""
        rerun = ((example, own) for example, own in self.proposals.items() if example in later)
        doubts = [
            (example, *one)
            for example, own in rerun
            for one in doubted(own, first[example], later[example])
        ]
        self._replace({finding: refusal for _, finding, refusal in doubts})
        return {example for example, _, _ in doubts}

    def _replace(self, refused: Mapping[Finding, Finding]) -> None:
        for own in self.proposals.values():
            own[:] = [one._replace(finding=refused.get(one.finding, one.finding)) for one in own]
