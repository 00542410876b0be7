"""What a rewrite proposes, and what came of it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from doccheck.collect.edits import CannotEditError, replace_text
from doccheck.model import Diagnostic, Docstring, Edit, Fix, SourceFile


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

    def diagnostic(self, source: SourceFile | None = None) -> Diagnostic:
        """`source` is the version of the file that `offset` is in, if that is not the docstring's."""
        source = source or self.docstring.source
        line, column = source.position(self.offset)
        width = max(len(source.line_text(line).rstrip()) - column + 1, 1)
        return Diagnostic(
            self.kind, source.path, line, column, self.message, owner=self.docstring.name, width=width, fix=self.fix
        )


@dataclass(frozen=True)
class Rewrite:
    """What a command did, or would do, to one file.

    Attributes:
        source: The file as it was read.
        text: Its new text, which is the old one if there is nothing to change.
        made: The changes in `text`, at their old lines.
        left: What could not be changed, at its line in the file as it now is on disk.
        error: Why the file could not be read or written. Then it is untouched.
        written: Whether `text` was saved.
    """

    source: SourceFile
    text: str
    made: tuple[Diagnostic, ...] = ()
    left: tuple[Diagnostic, ...] = ()
    error: Diagnostic | None = None
    written: bool = False

    @property
    def changed(self) -> bool:
        return self.error is None and self.text != self.source.text

    @property
    def findings(self) -> list[Diagnostic]:
        """What is still to be done in the file on disk."""
        found = [*(self.made if self.changed and not self.written else ()), *self.left, *filter(None, [self.error])]
        return sorted(found, key=lambda one: one.line)
