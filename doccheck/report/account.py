"""The account of a tree: how much of it a run has proved. Each example stands in exactly one of its rows."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from doccheck.model import SkipCause, Status
from doccheck.state.report import ExampleRecord

VERIFIED, NEVER_RUN = "output verified", "never run"
_CAUSES = {
    SkipCause.REQUIREMENT: "a requirement is not met",
    SkipCause.NOT_EMULATED: "cannot be emulated",
    SkipCause.SELF: "skipped itself",
    SkipCause.TEMPLATE: "a template",
    SkipCause.NOT_REACHED: "not reached",
    SkipCause.DIRECTIVE: "an explicit SKIP",
    SkipCause.OPTED_OUT: "opted out",
    SkipCause.ONLY_SHOWN: "only shown",
    SkipCause.NOT_DOCUMENTATION: "not documentation",
    SkipCause.NO_STATEMENT: "no statement",
}


class Row(NamedTuple):
    """Some examples, and the rows that divide them further. `status` gives its colour."""

    label: str
    examples: Sequence[ExampleRecord]
    status: Status
    parts: Sequence[Row] = ()


def account(records: Sequence[ExampleRecord]) -> list[Row]:
    """The rows that are not empty, from the best proved to the least."""
    passed = [one for one in records if one.status is Status.PASSED]
    whole, partial = (
        [one for one in passed if not one.skipped_steps],
        [one for one in passed if one.skipped_steps],
    )
    skipped = [one for one in records if one.status is Status.SKIPPED]
    unchecked = sum(not one.checked_outputs for one in partial)
    in_part = f"ran only in part ({unchecked} without a check)" if unchecked else "ran only in part"
    rows = [
        Row(VERIFIED, [one for one in whole if one.checked_outputs], Status.PASSED),
        Row(
            "ran without a check", [one for one in whole if not one.checked_outputs], Status.PASSED
        ),
        Row(in_part, partial, Status.SKIPPED),
        Row(
            "ran only on the stand-in for a GPU",
            [one for one in records if one.status is Status.EMULATED],
            Status.EMULATED,
        ),
        Row("went wrong", [one for one in records if one.status.is_bad], Status.FAILED),
        Row(NEVER_RUN, skipped, Status.SKIPPED, _by_cause(skipped)),
    ]
    return [row for row in rows if row.examples]


def _by_cause(skipped: Sequence[ExampleRecord]) -> list[Row]:
    """What another job could make up for comes first. A cause with a single reason goes by that reason."""
    groups: defaultdict[str, list[ExampleRecord]] = defaultdict(list)
    for one in skipped:
        groups[_CAUSES.get(one.skip_cause, "") if one.skip_cause else ""].append(one)
    rows = []
    for label in (label for label in (*_CAUSES.values(), "") if label in groups):
        reasons = _by_reason(groups[label])
        rows += (
            [Row(label, groups[label], Status.SKIPPED, reasons)]
            if label and len(reasons) > 1
            else reasons
        )
    return rows


def _by_reason(skipped: Sequence[ExampleRecord]) -> list[Row]:
    groups: defaultdict[str, list[ExampleRecord]] = defaultdict(list)
    for one in skipped:
        groups[one.reason or "for no stated reason"].append(one)
    ordered = sorted(groups.items(), key=lambda item: (-len(item[1]), item[0]))
    return [Row(reason, some, Status.SKIPPED) for reason, some in ordered]


def remarks(records: Sequence[ExampleRecord]) -> list[str]:
    """What else is to be said of some examples, such as "3 on 2 ranks"."""
    ran = [one for one in records if one.status is not Status.SKIPPED]
    ranks = Counter(one.ranks for one in ran if one.ranks and one.ranks > 1)
    counts = {
        "cached": sum(one.cached for one in records),
        **{f"on {number} ranks": ranks[number] for number in sorted(ranks)},
        "excused": sum(one.excused for one in records),
    }
    return [f"{count} {what}" for what, count in counts.items() if count]
