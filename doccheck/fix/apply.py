"""Applies fixes to a file's text in memory, leaving out any that would harm it."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from doccheck.collect.files import with_text
from doccheck.config import Settings
from doccheck.fix.verify import Guarantee, harms
from doccheck.model import Edit, Fix, ParsedFile, SourceFile, Span


class Applied(NamedTuple):
    """The result of `apply_fixes`. A fix in neither list overlapped an earlier one: look for it again in `parsed`.

    Attributes:
        refused: The fixes that would have done harm, each with what it would have done.
    """

    parsed: ParsedFile
    applied: tuple[Fix, ...]
    refused: tuple[tuple[Fix, str], ...]


def apply_fixes(
    parsed: ParsedFile, fixes: Iterable[Fix], settings: Settings, guarantee: Guarantee
) -> Applied:
    """Applies as many of `fixes` as can go together; of two that overlap, the one given first.

    `parsed` must have been collected with `Search.MARKUP`. Where the guarantee covers the code, an unsafe fix is
    held to `SAME_PROGRAM` only.
    """
    chosen = _disjoint(fixes)
    if not chosen:
        return Applied(parsed, (), ())
    trial = _Trial(parsed, settings)
    trial.add([fix for fix in chosen if fix.safe], guarantee)
    trial.add(
        [fix for fix in chosen if not fix.safe],
        guarantee if guarantee.lets_code_change else Guarantee.SAME_PROGRAM,
    )
    return Applied(trial.result, tuple(trial.applied), tuple(trial.refused))


def _extent(fix: Fix) -> Span:
    """The offsets from a fix's first edit to its last."""
    return Span(
        min(edit.span.start for edit in fix.edits), max(edit.span.end for edit in fix.edits)
    )


def _edited(source: SourceFile, edits: Iterable[Edit]) -> str:
    parts, at = [], 0
    for (start, end), text in sorted(edits, key=lambda edit: edit.span):
        parts += [source.text[at:start], text]
        at = end
    return "".join([*parts, source.text[at:]])


def _disjoint(fixes: Iterable[Fix]) -> list[Fix]:
    chosen: list[Fix] = []
    taken: list[Span] = []
    for fix in (fix for fix in fixes if fix.edits):
        span = _extent(fix)
        at = bisect_left(taken, span)
        if not any(
            other.start <= span.end and span.start <= other.end
            for other in taken[max(at - 1, 0) : at + 1]
        ):
            taken.insert(at, span)
            chosen.append(fix)
    return chosen


class _Trial:
    def __init__(self, parsed: ParsedFile, settings: Settings) -> None:
        self._before, self._settings = parsed, settings
        self.result = parsed
        self.applied: list[Fix] = []
        self.refused: list[tuple[Fix, str]] = []

    def add(self, fixes: Sequence[Fix], guarantee: Guarantee) -> None:
        """Tries all at once, and then halves to find those at fault: one bad docstring must not stop a file."""
        if not fixes:
            return
        edits = [edit for fix in (*self.applied, *fixes) for edit in fix.edits]
        after = with_text(self._before, _edited(self._before.source, edits), self._settings)
        if not (causes := harms(self._before, after, guarantee, self._settings)):
            self.result = after
            self.applied += fixes
            return
        spans, suspects, innocent = sorted(causes), defaultdict[Span, list[Fix]](list), list[Fix]()
        for fix in fixes:
            start, end = _extent(fix)
            span = spans[max(bisect_right(spans, end, key=lambda span: span.start) - 1, 0)]
            (suspects[span] if span.start <= end and start <= span.end else innocent).append(fix)
        if not suspects:
            suspects[spans[0]], innocent = innocent, []
        self.refused += [
            (some[0], causes[span]) for span, some in suspects.items() if len(some) == 1
        ]
        self.add(innocent, guarantee)
        # All harmed docstrings are halved together, so that the number of trials does not grow with theirs.
        several = [some for some in suspects.values() if len(some) > 1]
        self.add([fix for some in several for fix in some[: len(some) // 2]], guarantee)
        self.add([fix for some in several for fix in some[len(some) // 2 :]], guarantee)
