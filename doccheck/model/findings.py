"""What lint and the rewrites find."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from doccheck.model.text import Span


class Edit(NamedTuple):
    """Replaces a span of file offsets by text that is ready for the file: escaped, with the file's line ends."""

    span: Span
    text: str


class Fix(NamedTuple):
    """Edits that go together. An unsafe fix may change what an example does or whether it runs."""

    edits: tuple[Edit, ...]
    safe: bool = True


@dataclass(frozen=True)
class Diagnostic:
    """A static finding.

    Attributes:
        owner: What the docstring documents.
        width: How many columns to mark.
        code: The text of its line, by which a baseline knows it after the line has moved.
    """

    rule: str
    path: Path
    line: int
    column: int
    message: str
    help: str = ""
    owner: str = ""
    width: int = 1
    fix: Fix | None = None
    code: str = ""

    def is_fixable(self, *, unsafe: bool) -> bool:
        """Whether it has a fix that applies. `unsafe` says whether unsafe ones do."""
        return self.fix is not None and (self.fix.safe or unsafe)
