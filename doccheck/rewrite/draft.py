"""A file on its way through one or more rounds of changes."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from doccheck.model import Diagnostic, Edit, Fix, ParsedFile, SourceFile, Span
from doccheck.rewrite.apply import apply_fixes
from doccheck.rewrite.changes import Change, Rewrite
from doccheck.rewrite.verify import Keep
from doccheck.rewrite.write import save
from doccheck.settings import Settings


class _Round:
    """Maps offsets between the texts before and after a set of edits."""

    def __init__(self, edits: Iterable[Edit]) -> None:
        self._before, self._after, growth = [Span(0, 0)], [Span(0, 0)], 0
        for (start, end), text in sorted(edits, key=lambda edit: edit.span):
            self._before.append(Span(start, end))
            self._after.append(Span(start + growth, start + growth + len(text)))
            growth += len(text) - (end - start)

    def forward(self, offset: int) -> int:
        return self._mapped(offset, self._before, self._after)

    def backward(self, offset: int) -> int:
        return self._mapped(offset, self._after, self._before)

    @staticmethod
    def _mapped(offset: int, here: list[Span], there: list[Span]) -> int:
        at = bisect_right(here, offset, key=lambda span: span.start) - 1
        return there[at].start if offset < here[at].end else there[at].end + offset - here[at].end


class Ready(NamedTuple):
    """A finished draft without its syntax trees, which is cheap to keep and to pass between processes."""

    unwritten: Rewrite
    left_once_written: tuple[Diagnostic, ...]

    def finish(self, *, write: bool) -> Rewrite:
        rewrite = save(self.unwritten) if write else self.unwritten
        return replace(rewrite, left=self.left_once_written) if rewrite.written else rewrite


@dataclass(frozen=True)
class Draft:
    """The file as it was read and as it is now, in memory.

    Attributes:
        made: The changes so far, with offsets in `original`.
        left: Those that could not be made, with offsets in `parsed`.
    """

    original: SourceFile
    parsed: ParsedFile
    made: tuple[Change, ...] = ()
    left: tuple[Change, ...] = ()
    rounds: tuple[_Round, ...] = ()

    @classmethod
    def of(cls, parsed: ParsedFile) -> Draft:
        return cls(parsed.source, parsed)

    def leaving(self, changes: Iterable[Change]) -> Draft:
        return replace(self, left=(*self.left, *changes))

    def apply(self, changes: Sequence[Change], settings: Settings, keep: Keep) -> tuple[Draft, list[Change]]:
        """Makes those of `changes` that have a fix and do not overlap. Also gives the ones refused as harmful."""
        by_fix = {change.fix: change for change in changes if change.fix}
        result = apply_fixes(self.parsed, by_fix, settings, keep)
        refused = [by_fix[fix].refused(cause) for fix, cause in result.refused]
        if not result.applied:
            return self, refused
        latest = _Round(edit for fix in result.applied for edit in fix.edits)
        # The edits of a later round mean nothing in the original.
        made = [self._in_original(by_fix[fix])._replace(fix=Fix(()) if self.rounds else fix) for fix in result.applied]
        left = tuple(change._replace(offset=latest.forward(change.offset)) for change in self.left)
        return Draft(self.original, result.parsed, (*self.made, *made), left, (*self.rounds, latest)), refused

    def ready(self) -> Ready:
        original, source = self.original, self.parsed.source
        if problem := self.parsed.problem:
            error = Diagnostic(problem.kind, source.path, *source.position(problem.offset), problem.message)
            return Ready(Rewrite(original, original.text, error=error), ())
        made, left = _diagnostics(self.made, original), _diagnostics(map(self._in_original, self.left), original)
        return Ready(Rewrite(original, source.text, made, left), _diagnostics(self.left, source))

    def _in_original(self, change: Change) -> Change:
        offset = change.offset
        for earlier in reversed(self.rounds):
            offset = earlier.backward(offset)
        return change._replace(offset=offset)


def _diagnostics(changes: Iterable[Change], source: SourceFile) -> tuple[Diagnostic, ...]:
    return tuple(change.diagnostic(source) for change in sorted(changes, key=lambda change: change.offset))
