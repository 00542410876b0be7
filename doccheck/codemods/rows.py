"""Gathers changes to whole rows of a docstring, and spells them as the smallest edits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import groupby

from doccheck.formats.edits import delete_rows, insert_text, replace_text
from doccheck.model import Docstring, Edit


class RowChanges:
    """Each new text is a whole row with its margin.

    Args:
        own: The rows of the example. A new row joins one of these, so that it lands in the same list or quote.
    """

    def __init__(self, docstring: Docstring, own: Collection[int]) -> None:
        self._docstring, self._lines, self._own = docstring, docstring.lines, own
        self.changed: dict[int, str] = {}
        self.deleted: set[int] = set()
        self.above: dict[int, list[str]] = defaultdict(list)
        self.below: dict[int, list[str]] = defaultdict(list)

    def edits(self) -> Iterator[Edit]:
        docstring, deleted = (
            self._docstring,
            {row for row in self.deleted if not self.above.get(row)},
        )
        for row in sorted({*self.changed, *self.above, *self.below}):
            line = self._lines[row]
            if above := "\n".join(self.above.get(row, ())).lstrip(" \t"):
                if row in self.deleted:
                    yield from replace_text(docstring, line.content_start, line.end, above)
                else:
                    yield from insert_text(
                        docstring, line.content_start, f"{above}\n{docstring.margin_of(row)}"
                    )
            if self.changed.get(row, line.text) != line.text:
                yield from self._change(row)
            if below := self.below.get(row):
                yield from insert_text(docstring, line.end, "".join(f"\n{text}" for text in below))
        for _, run in groupby(enumerate(sorted(deleted)), key=lambda pair: pair[1] - pair[0]):
            rows = [row for _, row in run]
            yield from self._deletion(range(rows[0], rows[-1] + 1))

    def _change(self, row: int) -> Iterator[Edit]:
        """Replaces only what differs, so that the rest of the row keeps its escapes."""
        line, new = self._lines[row], self.changed[row]
        start = _common_start(line.text, new)
        end = _common_start(line.text[start:][::-1], new[start:][::-1])
        return replace_text(
            self._docstring, line.start + start, line.end - end, new[start : len(new) - end]
        )

    def _deletion(self, rows: range) -> Iterator[Edit]:
        lines = self._lines
        if rows.start - 1 not in self._own and rows.stop in self._own:
            # The first row may share its line with the opening quotes or a list's marker, which have to stay.
            first, following = lines[rows.start], lines[rows.stop]
            margin = (
                following.text[: following.content_start - following.start]
                if rows.start
                else first.text[: first.content_start]
            )
            return replace_text(self._docstring, first.start, following.content_start, margin)
        if rows.start == 0:
            return replace_text(
                self._docstring, lines[0].content_start, lines[rows.stop - 1].end, ""
            )
        around = lines[rows.start - 1 : rows.start] + lines[rows.stop : rows.stop + 1]
        is_paragraph = rows.start > 1 and not any(line.text.strip() for line in around)
        return delete_rows(self._docstring, range(rows.start - is_paragraph, rows.stop))


def _common_start(one: str, other: str) -> int:
    differences = (
        at for at, (mine, theirs) in enumerate(zip(one, other, strict=False)) if mine != theirs
    )
    return next(differences, min(len(one), len(other)))
