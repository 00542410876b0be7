"""Writes real output into examples: joins run and rewrite for `migrate` and `run --update`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from doccheck.api.running import run
from doccheck.model import Example, Outcome, Step
from doccheck.rewrite.changes import Change, Rewrite
from doccheck.rewrite.draft import Draft
from doccheck.rewrite.expected import Proposal, doubted, stale_outputs
from doccheck.rewrite.migration import commented_outputs
from doccheck.rewrite.verify import Keep
from doccheck.settings import Settings

__all__ = ["Draft", "Proposer", "Updated", "commented_outputs", "stale_outputs", "write_outputs"]

Proposer = Callable[[Outcome, Settings], Iterator[Proposal]]


class Updated(NamedTuple):
    """What became of each file and, for each example that was run, the verdict on it as it now stands."""

    rewrites: list[Rewrite]
    outcomes: dict[Example, Outcome]


def write_outputs(
    drafts: Sequence[Draft], outcomes: Sequence[Outcome], propose: Proposer, settings: Settings, *, write: bool = True
) -> Updated:
    """Makes those of `propose`'s changes that a second run, of the rewritten examples, bears out.

    `outcomes` is a recorded run of examples in `drafts`.
    """
    by_path = {draft.original.path: _File(draft) for draft in drafts}
    for outcome in outcomes:
        if file := by_path.get(outcome.example.path):
            file.proposals[outcome.example] = list(propose(outcome, settings))
    files, first = by_path.values(), {outcome.example: outcome for outcome in outcomes}
    second = _run_rewritten({old: new for file in files for old, new in file.apply(settings).items()}, settings)
    partly: dict[Example, Example] = {}
    for file in files:
        if reduced := file.drop_doubted(first, second):
            second |= {example: first[example] for example in reduced}
            partly |= {old: new for old, new in file.apply(settings).items() if old in reduced}
    # Neither run was of the text that an example ends up with when only some of its changes are kept.
    latest = first | second | _run_rewritten(partly, settings)
    updated = Updated([], dict(first))
    for file in files:
        updated.rewrites.append(file.result.ready().finish(write=write))
        if updated.rewrites[-1].written:
            updated.outcomes.update({old: _moved(latest[old], file.successor(old)) for old in file.proposals})
    return updated


def _run_rewritten(successors: Mapping[Example, Example], settings: Settings) -> dict[Example, Outcome]:
    """In processes of their own, so with another random state and hash seed."""
    if not successors:
        return {}
    # tox, for one, pins the hash seed for all processes below it.
    settings = replace(settings, env={"PYTHONHASHSEED": "random", **settings.env})
    origins = {new: old for old, new in successors.items()}
    return {origins[outcome.example]: outcome for outcome in run(list(origins), settings, record=True)}


def _moved(outcome: Outcome, example: Example) -> Outcome:
    """The same verdict, at the lines to which changes above the example have moved it."""
    shift = example.line - outcome.example.line
    failure = outcome.failure
    if failure and outcome.example.line <= failure.line <= outcome.example.end_line:
        failure = replace(failure, line=failure.line + shift)
    unrun = tuple(line + shift for line in outcome.unrun_lines)
    return replace(outcome, example=example, failure=failure, unrun_lines=unrun, outputs=())


class _File:
    """The proposals for one file, and the draft that results from those that still stand."""

    def __init__(self, draft: Draft) -> None:
        self._start = self.result = draft
        self._successors: dict[tuple[Step, ...], Example] = {}
        self.proposals: dict[Example, list[Proposal]] = {}

    def apply(self, settings: Settings) -> dict[Example, Example]:
        """Gives each example that the proposals change, with what it becomes."""
        while True:
            changes = [proposal.change for own in self.proposals.values() for proposal in own]
            start = self._start.leaving(change for change in changes if not change.fix)
            self.result, refused = start.apply(changes, settings, Keep.CODE)
            if not refused:
                break
            self._refuse(refused)
        # By steps, because an example whose id is taken by another file's is run as a copy under a new one.
        pairs = zip(self._start.parsed.examples, self.result.parsed.examples, strict=True)
        self._successors = {old.steps: new for old, new in pairs}
        changed = (example for example, own in self.proposals.items() if any(one.change.fix for one in own))
        return {example: self.successor(example) for example in changed}

    def successor(self, example: Example) -> Example:
        return replace(self._successors.get(example.steps, example), id=example.id)

    def drop_doubted(self, first: Mapping[Example, Outcome], second: Mapping[Example, Outcome]) -> set[Example]:
        """Returns the examples that lose a proposal."""
        rerun = ((example, own) for example, own in self.proposals.items() if example in second)
        doubts = [(example, one) for example, own in rerun for one in doubted(own, first[example], second[example])]
        self._refuse(change for _, change in doubts)
        return {example for example, _ in doubts}

    def _refuse(self, refused: Iterable[Change]) -> None:
        by_offset = {change.offset: change for change in refused}
        for own in self.proposals.values():
            own[:] = [one._replace(change=by_offset.get(one.change.offset, one.change)) for one in own]
