"""A finding, and the edits that put it right. Collection, lint and every rewrite use this one record."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from doccheck.model.causes import Cause, CauseKind
from doccheck.model.text import SourceFile, Span

_LONGEST_CODE = 400
_NOWHERE = Path()


class CannotEditError(Exception):
    """Some text cannot be written where it should go. The message gives the cause."""


class Edit(NamedTuple):
    """Replaces a span of file offsets by text that is ready for the file: escaped, with the file's line ends."""

    span: Span
    text: str


class Fix(NamedTuple):
    """Edits that go together. An unsafe fix may change what an example does or whether it runs."""

    edits: tuple[Edit, ...]
    safe: bool = True


@dataclass(frozen=True, slots=True)
class Finding:
    """Something that is wrong at a span of file offsets. A rule gives the first four fields, and the rest are added.

    Attributes:
        owner: What the docstring documents.
        obstacle: What keeps its fix from being made, if it should have had one.
        is_cosmetic: Whether it is only a matter of style. `check` and `format` mind those, and `lint` does not.
        line: Counted from 1, as `column` is. It is 0 until the finding is placed in its file.
        code: The text of its line, by which a baseline knows it after the line has moved.
        cause: What it has in common with others, where the rule knows more than that their messages are equal.
    """

    span: Span
    message: str
    help: str = ""
    fix: Fix | None = field(default=None, hash=False)
    rule: str = ""
    owner: str = ""
    obstacle: Finding | None = None
    is_cosmetic: bool = False
    path: Path = _NOWHERE
    line: int = 0
    column: int = 0
    code: str = ""
    cause: Cause | None = None

    @classmethod
    def at(cls, offset: int, rule: str, message: str, width: int = 1) -> Finding:
        return cls(Span(offset, offset + width), message, rule=rule)

    @property
    def offset(self) -> int:
        return self.span.start

    @property
    def width(self) -> int:
        return max(self.span.end - self.span.start, 1)

    @property
    def shared_cause(self) -> Cause:
        return self.cause or Cause(CauseKind.RULE, self.rule, self.message)

    def is_fixable(self, *, unsafe: bool) -> bool:
        """Whether it has a fix that applies. `unsafe` says whether unsafe ones do."""
        return self.fix is not None and (self.fix.safe or unsafe)

    def fixed_by(self, edits: Iterable[Edit], *, safe: bool = True) -> Finding:
        """The same with a fix. Pass a generator: if it cannot make an edit, the cause becomes the obstacle."""
        try:
            return replace(self, fix=Fix(tuple(edits), safe))
        except CannotEditError as error:
            return self.refused(str(error))

    def refused(self, cause: str) -> Finding:
        return replace(self, fix=None, obstacle=Finding(self.span, f"{self.message}; {cause}"))

    def placed(self, source: SourceFile) -> Finding:
        """The same with its path, line and column."""
        line, column = source.position(self.offset)
        code, obstacle = source.line_text(line)[:_LONGEST_CODE], self.obstacle
        if obstacle:
            obstacle = replace(obstacle, rule=obstacle.rule or self.rule, owner=self.owner).placed(
                source
            )
        return replace(
            self, path=source.path, line=line, column=column, code=code, obstacle=obstacle
        )


@dataclass(frozen=True)
class Rewrite:
    """What a command did, or would do, to one file.

    Attributes:
        source: The file as it was read.
        text: Its new text, which is the old one if there is nothing to change.
        made: The findings that `text` fixes, at their old lines.
        left: What could not be changed, at its line in the file as it now is on disk.
        left_in_text: The same at its line in `text`.
        error: Why the file could not be read or written. Then it is untouched.
        written: Whether `text` was saved.
    """

    source: SourceFile
    text: str
    made: tuple[Finding, ...] = ()
    left: tuple[Finding, ...] = ()
    left_in_text: tuple[Finding, ...] = ()
    error: Finding | None = None
    written: bool = False

    @property
    def changed(self) -> bool:
        return self.error is None and self.text != self.source.text

    @property
    def findings(self) -> list[Finding]:
        """What is still to be done in the file on disk."""
        found = [
            *(self.made if self.changed and not self.written else ()),
            *self.left,
            *filter(None, [self.error]),
        ]
        return sorted(found, key=lambda one: one.line)
