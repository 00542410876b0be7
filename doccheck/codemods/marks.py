"""Follows lines through a transformer.

libcst builds new nodes on every pass, but hands on the string that ends each line. So that string says where the line
came from, and no transformer can tell it from an ordinary line end.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import libcst
from libcst.metadata import MetadataWrapper, PositionProvider

from doccheck.codemods.script import Script
from doccheck.model import CannotEditError
from doccheck.syntax.layout import parse_code


class Mark(str):
    """A line end that knows its row in the docstring or, for a new statement, the lines that it is to show."""

    row: int | None
    output: Sequence[str]

    def __new__(cls, row: int | None = None, output: Sequence[str] = ()) -> Mark:
        mark = super().__new__(cls, "\n")
        mark.row, mark.output = row, output
        return mark

    def __deepcopy__(self, memo: object) -> Mark:
        return self


class MarkedLine(NamedTuple):
    code: str
    mark: Mark


def marked_tree(script: Script) -> libcst.Module:
    """Raises CannotEditError if libcst cannot give a tree that spells the code exactly."""
    lines = script.lines
    module = parse_code([line.code for line in lines])
    if module is None or module.code != "".join(f"{line.code}\n" for line in lines):
        raise CannotEditError("libcst cannot read the code without changing it")
    return MetadataWrapper(module, unsafe_skip_copy=True).visit(
        _Marker([line.row for line in lines])
    )


def marked_lines(module: libcst.Module) -> list[MarkedLine]:
    """Each line of a tree's code. One that is new, or that ends inside a string, gets an empty mark."""
    positions = MetadataWrapper(module).resolve(PositionProvider)
    marks = {
        place.start.line: node.value
        for node, place in positions.items()
        if isinstance(node, libcst.Newline) and isinstance(node.value, Mark)
    }
    lines = module.code.replace("\r\n", "\n").removesuffix("\n").split("\n")
    return [MarkedLine(code, marks.get(number) or Mark()) for number, code in enumerate(lines, 1)]


def row_of(line: libcst.EmptyLine | libcst.TrailingWhitespace) -> int | None:
    return line.newline.value.row if isinstance(line.newline.value, Mark) else None


def rows_in(node: libcst.CSTNode) -> set[int]:
    """The rows that the lines of a node came from."""
    rows, stack = set(), [node]
    while stack:
        node = stack.pop()
        if (
            isinstance(node, libcst.EmptyLine | libcst.TrailingWhitespace)
            and (row := row_of(node)) is not None
        ):
            rows.add(row)
        stack += node.children
    return rows


class _Marker(libcst.CSTTransformer):
    METADATA_DEPENDENCIES = (PositionProvider,)

    def __init__(self, rows: Sequence[int]) -> None:
        self._rows = rows

    def leave_Newline(
        self, original_node: libcst.Newline, updated_node: libcst.Newline
    ) -> libcst.Newline:
        return libcst.Newline(
            Mark(self._rows[self.get_metadata(PositionProvider, original_node).start.line - 1])
        )
