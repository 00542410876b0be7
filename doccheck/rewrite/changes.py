"""What a rewrite proposes, and what came of it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from doccheck.collect.edits import CannotEditError, replace_text
from doccheck.model import Diagnostic, Docstring, Edit, Fix, ParsedFile, SourceFile
from doccheck.rewrite.apply import apply_fixes
from doccheck.rewrite.verify import Keep
from doccheck.settings import Settings


class Change(NamedTuple):
    """One thing to put right. Without a `fix` it has to be left, and `message` says why.

    Attributes:
        kind: The lint rule that reports the same thing, where there is one.
        offset: Where to point in `docstring.source`.
    """

    kind: str
    message: str
    docstring: Docstring
    offset: int
    fix: Fix | None = None

    def with_edits(self, edits: Iterable[Edit]) -> Change:
        """The same with its fix or, if making the edits fails, with the cause. Pass a generator."""
        try:
            return self._replace(fix=Fix(tuple(edits)))
        except CannotEditError as error:
            return self.refused(str(error))

    def replacing(self, start: int, end: int, value: str) -> Change:
        """The same for a single edit of the docstring's value."""
        try:
            return self.with_edits([replace_text(self.docstring, start, end, value)])
        except CannotEditError as error:
            return self.refused(str(error))

    def refused(self, cause: str) -> Change:
        return self._replace(message=f"cannot {self.message}: {cause}", fix=None)

    def diagnostic(self) -> Diagnostic:
        source = self.docstring.source
        line, column = source.position(self.offset)
        width = max(len(source.line_text(line).rstrip()) - column + 1, 1)
        return Diagnostic(
            self.kind, source.path, line, column, self.message, owner=self.docstring.name, width=width, fix=self.fix
        )


@dataclass(frozen=True)
class Rewrite:
    """What a command does, or would do, to one file.

    Attributes:
        source: The file as it was read.
        text: Its new text, which is the old one if there is nothing to change.
        made: The changes in `text`, at their old lines.
        unchanged: What had to be left, at its line in `text`.
        error: Why the file could not be read or written. Then it is untouched.
        written: Whether `text` is now on disk.
    """

    source: SourceFile
    text: str
    made: tuple[Diagnostic, ...] = ()
    unchanged: tuple[Diagnostic, ...] = ()
    error: Diagnostic | None = None
    written: bool = False

    @property
    def changed(self) -> bool:
        return self.error is None and self.text != self.source.text

    @property
    def left(self) -> list[Diagnostic]:
        """What had to be left, with the file's error, at the lines of the file as it is on disk."""
        found = list(self.unchanged)
        if found and not self.written and self.text != self.source.text:
            lines = _old_lines(self.source.text, self.text)
            found = [replace(one, line=lines[one.line - 1]) for one in found]
        return [*found, self.error] if self.error else found


def _split_lines(text: str) -> list[str]:
    """The lines of a file with their ends, split only where Python would."""
    return re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text)


def _old_lines(old: str, new: str) -> list[int]:
    """For each line of `new`, the number of the line of `old` that it came from."""
    from difflib import SequenceMatcher

    before, after = ([line.strip().lstrip(">. ") for line in _split_lines(text)] for text in (old, new))
    numbers: list[int] = []
    for _, start, end, first, last in SequenceMatcher(None, before, after).get_opcodes():
        numbers += [min(start + at + 1, max(end, 1)) for at in range(last - first)]
    return numbers


def apply_changes(
    parsed: ParsedFile, changes: Sequence[Change], settings: Settings, keep: Keep
) -> tuple[ParsedFile, list[Change], list[Change]]:
    """The new file, the changes that it holds, and those that were refused as harmful."""
    by_fix = {change.fix: change for change in changes if change.fix}
    result = apply_fixes(parsed, by_fix, settings, keep)
    refused = [by_fix[fix].refused(cause) for fix, cause in result.refused]
    return result.parsed, [by_fix[fix] for fix in result.applied], refused
