"""Follows lines through a transformer.

libcst builds new nodes on every pass, but hands on the string that ends each line. So that string
says where the line came from, and no transformer can tell it from an ordinary line end.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import libcst
from libcst.metadata import MetadataWrapper, PositionProvider

from doccheck.fix.codemods.script import Script
from doccheck.model import CannotEditError
from doccheck.syntax.layout import parse_code

_Statement = libcst.SimpleStatementLine | libcst.BaseCompoundStatement
# The top level of a tree is easier to change as one list of statements and comment lines.
Entry = _Statement | libcst.EmptyLine


class _Mark(str):
    """A line end that knows its row in the docstring."""

    row: int

    def __deepcopy__(self, memo: object) -> _Mark:
        return self


class MarkedLine(NamedTuple):
    """`row` is where the line came from. It is None for a new one, or one that ends in a string."""

    code: str
    row: int | None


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
    rows = {
        place.start.line: node.value.row
        for node, place in MetadataWrapper(module).resolve(PositionProvider).items()
        if isinstance(node, libcst.Newline) and isinstance(node.value, _Mark)
    }
    lines = module.code.replace("\r\n", "\n").removesuffix("\n").split("\n")
    return [MarkedLine(code, rows.get(number)) for number, code in enumerate(lines, 1)]


def last_row(entry: Entry) -> int | None:
    """The last of the rows that the lines of an entry came from. None if all of them are new."""
    rows = []
    nodes: list[libcst.CSTNode] = [entry]
    while nodes:
        node = nodes.pop()
        if isinstance(node, libcst.Newline) and isinstance(node.value, _Mark):
            rows.append(node.value.row)
        nodes += node.children
    return max(rows, default=None)


def entries_of(module: libcst.Module) -> list[Entry]:
    entries: list[Entry] = [*module.header]
    for statement in module.body:
        entries += [*statement.leading_lines, statement.with_changes(leading_lines=())]
    return [*entries, *module.footer]


def with_entries(module: libcst.Module, entries: Sequence[Entry]) -> libcst.Module:
    body: list[_Statement] = []
    lines: list[libcst.EmptyLine] = []
    for entry in entries:
        if isinstance(entry, libcst.EmptyLine):
            lines.append(entry)
        else:
            body.append(entry.with_changes(leading_lines=lines))
            lines = []
    return module.with_changes(header=(), body=body, footer=lines)


class _Marker(libcst.CSTTransformer):
    METADATA_DEPENDENCIES = (PositionProvider,)

    def __init__(self, rows: Sequence[int]) -> None:
        self._rows = rows

    def leave_Newline(
        self, original_node: libcst.Newline, updated_node: libcst.Newline
    ) -> libcst.Newline:
        mark = _Mark("\n")
        mark.row = self._rows[self.get_metadata(PositionProvider, original_node).start.line - 1]
        return libcst.Newline(mark)
