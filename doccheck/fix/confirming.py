"""Keeps a change to an example's code only if the example then passes twice, in new processes."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from doccheck.config import Settings
from doccheck.fix.causes import Cause, brief, not_run, obstacle_of, refused
from doccheck.fix.draft import Draft
from doccheck.fix.observation import Run
from doccheck.fix.successors import Successors, moved
from doccheck.fix.verify import Guarantee
from doccheck.model import Example, Finding, Fix, Outcome, ParsedFile, Status, Step

# Gives the findings in a file, as it stands after any number of rounds of fixes.
Find = Callable[[ParsedFile], Sequence[Finding]]
# Gives a finding whose fix was undone its obstacle.
_Refusal = Callable[[Finding], Finding]


def keep_what_passes(
    drafts: Sequence[Draft], outcomes: Sequence[Outcome], find: Find, run: Run, settings: Settings
) -> tuple[list[Draft], list[Outcome]]:
    """Applies the fixes in the examples that `outcomes` are of. Gives both lists again, as they stand afterwards."""
    files = {draft.original.path: _File(draft, find, settings) for draft in drafts}
    # A file that does not parse has no draft, and neither has a compiled module.
    homes = {one.example: files[one.example.path] for one in outcomes if one.example.path in files}
    for example, file in homes.items():
        file.examples[example] = None
    standing = {
        new: old for file in files.values() for old, new in file.apply() if _code(new) != _code(old)
    }
    latest: dict[Example, Outcome] = {}
    for _ in range(2):
        for outcome in run(list(standing)) if standing else ():
            old = standing[outcome.example]
            latest[old] = outcome
            if refusal := _refusal(old, outcome):
                homes[old].examples[old] = refusal
                del standing[outcome.example], latest[old]
    for file in files.values():
        if any(file.examples.values()):
            file.apply()
    successors = {old: file.successors.of(old) for old, file in homes.items()}
    now = [
        moved(latest.get(one.example, one), successors.get(one.example, one.example))
        for one in outcomes
    ]
    return [file.result for file in files.values()], now


def _code(example: Example) -> list[tuple[str, str]]:
    return [(step.source, step.want) for step in example.steps]


def _refusal(old: Example, outcome: Outcome) -> _Refusal | None:
    if outcome.status.is_bad:
        detail = (
            f"the change is undone, because the example then does not pass: {brief(outcome.reason)}"
        )
        return partial(refused, cause=Cause.FAILING, detail=detail)
    known, ran = set(_code(old)), {output.step for output in outcome.outputs}
    for position, step in enumerate(outcome.example.steps):
        is_new = (step.source, step.want) not in known
        if (
            step.has_code
            and position not in ran
            and (is_new or outcome.status is not Status.PASSED)
        ):
            return partial(_unchecked, outcome=outcome, step=step)
    return (
        None
        if outcome.status is Status.PASSED
        else partial(_unchecked, outcome=outcome, step=old.steps[-1])
    )


def _unchecked(finding: Finding, outcome: Outcome, step: Step) -> Finding:
    return not_run(
        replace(finding, message=f"{finding.message}; the change is undone"), outcome, step
    )


class _File:
    """The examples to fix in one file, each with its refusal once its change has been undone."""

    def __init__(self, draft: Draft, find: Find, settings: Settings) -> None:
        self._start = self.result = draft
        self._find, self._settings, self._found = find, settings, find(draft.parsed)
        self.examples: dict[Example, _Refusal | None] = {}
        self.successors = Successors(draft.parsed, draft.parsed)

    def apply(self) -> list[tuple[Example, Example]]:
        """Starts afresh, and makes the fixes that have not been undone. Gives each example with what it becomes."""
        start = self._start.parsed
        numbers = {id(example.steps): number for number, example in enumerate(start.examples)}
        refusals = {
            numbers[id(one.steps)]: why
            for one, why in self.examples.items()
            if id(one.steps) in numbers
        }

        def fixable(parsed: ParsedFile) -> list[Finding]:
            found = _numbered(parsed, self._found if parsed is start else self._find(parsed))
            return [
                one
                for number, one in found
                if one.fix and number in refusals and not refusals[number]
            ]

        listed, undone = [], set[Fix]()
        for number, finding in (
            pair for pair in _numbered(start, self._found) if pair[0] in refusals
        ):
            # What only goes along with another change, as a seed does, is not listed again.
            if (
                finding.fix
                and (refusal := refusals[number])
                and not (finding.is_cosmetic and finding.fix in undone)
            ):
                undone.add(finding.fix)
                finding = refusal(finding)
            listed += [obstacle_of(finding)] if finding.obstacle else []
        draft, remaining = self._start.leaving(listed).fixed(
            fixable, self._settings, Guarantee.SAME_PROSE, unsafe=True
        )
        self.result = draft.leaving(map(obstacle_of, remaining))
        self.successors = Successors(start, self.result.parsed)
        return [(old, self.successors.of(old)) for old in self.examples]


def _numbered(parsed: ParsedFile, findings: Sequence[Finding]) -> Iterator[tuple[int, Finding]]:
    """Each finding with the position of its example. A part that is only shown may stand within another one."""
    examples = parsed.examples
    for finding in findings:
        line = parsed.source.line_at(finding.offset)
        above = reversed(range(bisect_right(examples, line, key=lambda example: example.line)))
        yield next((number for number in above if line <= examples[number].end_line), -1), finding
