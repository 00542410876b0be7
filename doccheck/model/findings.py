"""A finding, the edits that put it right, and what became of a file."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from doccheck.model.causes import Cause, CauseKind
from doccheck.model.text import SourceFile, Span

_LONGEST_CODE = 400
_NOWHERE = Path()


class CannotEditError(Exception):
    """Some text cannot be written where it should go. The message gives the cause."""


class Edit(NamedTuple):
    """Replaces a span of file offsets by text that is escaped and has the file's line ends."""

    span: Span
    text: str


class Fix(NamedTuple):
    """Edits that go together. An unsafe fix may change what an example does or whether it runs."""

    edits: tuple[Edit, ...]
    safe: bool = True

    def __hash__(self) -> int:
        # Thousands of findings may share one large fix, which must be cheap to look up.
        return hash(self.edits[:1])


def spliced(text: str, edits: Iterable[Edit]) -> str:
    """The text after some edits, which do not overlap."""
    parts, at = [], 0
    for (start, end), new in sorted(edits, key=lambda edit: edit.span):
        parts += [text[at:start], new]
        at = end
    return "".join([*parts, text[at:]])


class Shift:
    """Maps offsets between the texts before and after some edits.

    An offset within replaced text goes to the start of what stands in its place.
    """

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


class Refusal(Enum):
    """Why a rewrite leaves a place as it is. The value says what a person can do about it."""

    CONTRADICTED = "correct or delete the comment, or correct the code"
    NOT_PRINTED = "print the value, or let `doccheck migrate --unsafe-fixes` do so"
    NOT_UNDERSTOOD = "if the comment gives output, print that value in its place"
    NOT_RUN = "try again where the statement and all above it run"
    FAILING = "make the example pass, and try again"
    VARYING = "seed it, or write the output with `...` for what varies"
    UNFIT_TO_RECORD = "print something shorter that is the same on every machine"
    WITHOUT_A_RESULT = "print something that shows the effect, if there is any"


@dataclass(frozen=True, slots=True)
class Finding:
    """Something that is wrong at a span of file offsets. A rule gives the first four fields.

    Attributes:
        owner: What the docstring documents.
        obstacle: What keeps its fix from being made, if it should have had one.
        is_cosmetic: Whether it is only a matter of style, which `lint` does not report.
        line: Counted from 1, as `column` is. It is 0 until the finding is placed in its file.
        code: The text of its line, by which a baseline knows it after the line has moved.
        cause: What it has in common with other findings, if that is more than its message.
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
        """The same with a fix. If a generator cannot make an edit, that becomes the obstacle."""
        try:
            return replace(self, fix=Fix(tuple(edits), safe))
        except CannotEditError as error:
            return self.refused(str(error))

    def refused(self, reason: str, kind: Refusal | None = None) -> Finding:
        """The same without a fix, and with the reason as its obstacle."""
        obstacle = Finding(self.span, f"{self.message}; {reason}", kind.value if kind else "")
        return replace(self, fix=None, obstacle=obstacle)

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
        shifts: How each round of edits moved the offsets, which tells a diff where to look.
    """

    source: SourceFile
    text: str
    made: tuple[Finding, ...] = ()
    left: tuple[Finding, ...] = ()
    left_in_text: tuple[Finding, ...] = ()
    error: Finding | None = None
    written: bool = False
    shifts: tuple[Shift, ...] = ()

    @property
    def changed(self) -> bool:
        return self.error is None and self.text != self.source.text

    @property
    def findings(self) -> list[Finding]:
        """What is still to be done in the file on disk."""
        unsaved = self.made if self.changed and not self.written else ()
        errors = [self.error] if self.error else []
        return sorted([*unsaved, *self.left, *errors], key=lambda finding: finding.line)
