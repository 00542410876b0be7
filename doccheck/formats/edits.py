"""Turns a change to a docstring's value into an edit of its file, whatever the file's format."""

from __future__ import annotations

from collections.abc import Iterator

from doccheck.formats import format_of
from doccheck.model import CannotEditError, Docstring, Edit


def replace_text(docstring: Docstring, start: int, end: int, value: str) -> Iterator[Edit]:
    """The edit that makes `docstring.text[start:end]` read `value`, in which lines end in LF.

    It is a generator, so that `Finding.fixed_by` can catch the CannotEditError of an edit that is impossible.
    """
    kept = 0
    while start + kept < end and value[kept : kept + 1] == docstring.text[start + kept] in " \t":
        kept += 1  # Indentation that stays keeps its spelling.
    if not docstring.is_documentation:
        raise CannotEditError("the string is not used as documentation")
    if not docstring.is_certain:
        raise CannotEditError(
            "nothing in this file shows that the string is documentation, not data"
        )
    if docstring.has_hole(start + kept, end):
        raise CannotEditError("the text holds a placeholder that is filled in at run time")
    yield format_of(docstring.source.path).edit(docstring, start + kept, end, value[kept:])


def insert_text(docstring: Docstring, index: int, value: str) -> Iterator[Edit]:
    return replace_text(docstring, index, index, value)


def delete_rows(docstring: Docstring, rows: range) -> Iterator[Edit]:
    """The edit that removes whole lines, which must not include the first."""
    lines = docstring.lines
    return replace_text(docstring, lines[rows.start - 1].end, lines[rows.stop - 1].end, "")
