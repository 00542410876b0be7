"""The top level of a tree as one list of statements and comment lines, which is easier to insert into."""

from __future__ import annotations

from collections.abc import Sequence

import libcst

from doccheck.codemods.marks import Mark, row_of, rows_in

_Statement = libcst.SimpleStatementLine | libcst.BaseCompoundStatement
Entry = _Statement | libcst.EmptyLine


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


def position_at(entries: Sequence[Entry], row: int) -> int:
    """The position of the first statement that ends at or below `row`."""
    statements = (at for at, entry in enumerate(entries) if not isinstance(entry, libcst.EmptyLine))
    return next(
        (at for at in statements if max(rows_in(entries[at]), default=-1) >= row), len(entries)
    )


def position_of_comment(entries: Sequence[Entry], row: int) -> int | None:
    return next(
        (
            at
            for at, one in enumerate(entries)
            if isinstance(one, libcst.EmptyLine) and row_of(one) == row
        ),
        None,
    )


def statement(code: str, output: Sequence[str] = ()) -> _Statement:
    """A new statement of one line, which is to show `output`."""
    end = libcst.TrailingWhitespace(newline=libcst.Newline(Mark(output=output)))
    return libcst.parse_statement(code).with_changes(trailing_whitespace=end)
