"""Prints the values that comments give, and removes the comments that output has replaced."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

import libcst

from doccheck.codemods.marks import row_of
from doccheck.codemods.transformers.lines import (
    Entry,
    entries_of,
    position_at,
    position_of_comment,
    statement,
    with_entries,
)
from doccheck.collect.comments import Comment


class Print(NamedTuple):
    """Calls of `print` to add after the statement that ends at `row`.

    Attributes:
        shown: Each expression, with the lines of its expected output.
        comments: Those that give the values. The calls go above the first of them.
    """

    row: int
    shown: Sequence[tuple[str, Sequence[str]]]
    comments: Sequence[Comment] = ()


class AddPrints(libcst.CSTTransformer):
    """A comment beside the statement is repeated below the calls if `copies_comments` is set."""

    def __init__(self, prints: Sequence[Print], *, copies_comments: bool = False) -> None:
        self._prints, self._copies_comments = prints, copies_comments

    def visit_Module(self, node: libcst.Module) -> bool:
        return False

    def leave_Module(
        self, original_node: libcst.Module, updated_node: libcst.Module
    ) -> libcst.Module:
        entries = entries_of(updated_node)
        for row, shown, comments in reversed(self._prints):
            new: list[Entry] = [
                statement(f"print({expression})", output) for expression, output in shown
            ]
            at = position_of_comment(entries, comments[0].row) if comments else None
            if at is None:
                at = position_at(entries, row) + 1
                within = [one for one in comments if self._copies_comments and one.row <= row]
                new += [
                    libcst.EmptyLine(comment=libcst.Comment(f"# {one.text}".rstrip()))
                    for one in within
                ]
            entries[at:at] = new
        return with_entries(updated_node, entries)


class RemoveComments(libcst.CSTTransformer):
    def __init__(self, rows: Collection[int]) -> None:
        self._rows = rows

    def leave_EmptyLine(
        self, original_node: libcst.EmptyLine, updated_node: libcst.EmptyLine
    ) -> libcst.EmptyLine | libcst.RemovalSentinel:
        return libcst.RemoveFromParent() if row_of(updated_node) in self._rows else updated_node

    def leave_TrailingWhitespace(
        self, original_node: libcst.TrailingWhitespace, updated_node: libcst.TrailingWhitespace
    ) -> libcst.TrailingWhitespace:
        is_gone = row_of(updated_node) in self._rows
        return libcst.TrailingWhitespace(newline=updated_node.newline) if is_gone else updated_node
