"""Reads an example's code with libcst, to tell a rewrite where its statements are."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from doccheck.model import CodeLine
from doccheck.syntax.parsing import parse_python
from doccheck.syntax.scanner import Scanner, is_code, split_statements

if TYPE_CHECKING:
    import libcst

# libcst's parser recurses on the machine stack for each operator of a chain, so a very long chain
# would crash the process.
_LONGEST_CHAIN = 1000
_CHAIN_LINK = re.compile(
    r"""[-+*/%@&|^<>.~([{"']|\b(?:and|await|elif|for|if|in|is|lambda|not|or)\b"""
)


class Layout(NamedTuple):
    """Where the statements of some code are. Lines are counted from 0.

    Attributes:
        statements: The lines of each top-level statement, with the comments inside it.
        continued: The lines that a bracket, a string or a backslash carries on into.
        in_strings: Those of them that begin inside a string.
    """

    statements: list[range]
    continued: set[int]
    in_strings: set[int]


def layout_of(code: Sequence[str], to_rewrite: bool = True) -> Layout:
    """The layout of some lines.

    For a rewrite, libcst finds the statements. The scanner does so where the code does not parse,
    and for a mere report, which is not worth the time that libcst takes to import.

    Example:
        >>> layout = layout_of(["# one", "@cache", "def f(a,", "      b): pass", "", "import os"])
        >>> layout.statements, layout.continued
        ([range(1, 4), range(5, 6)], {3})
    """
    scanner, lines, in_strings = Scanner(), [], set()
    for row, text in enumerate(code):
        is_continued = scanner.is_open
        if scanner.quote:
            in_strings.add(row)
        lines.append(CodeLine(row, 0, "", text, 0, scanner.feed(text), is_continued))
    module = parse_code(code) if to_rewrite else None
    statements = _parsed_statements(module) if module else _scanned_statements(lines)
    return Layout(list(statements), {line.row for line in lines if line.is_continued}, in_strings)


def parse_code(code: Sequence[str]) -> libcst.Module | None:
    """libcst's tree of some lines, or None if it cannot give one that spells them exactly."""
    text = "".join(f"{line}\n" for line in code)
    try:
        body = parse_python(text).body
    except SyntaxError:
        return None
    statements = ("\n".join(code[node.lineno - 1 : node.end_lineno]) for node in body)
    if any(len(_CHAIN_LINK.findall(statement)) > _LONGEST_CHAIN for statement in statements):
        return None
    import libcst

    try:
        module = libcst.parse_module(text)
        # libcst drops a few things that Python allows, such as a backslash before a statement.
        return module if module.code.count("\n") == len(code) else None
    except (libcst.ParserSyntaxError, libcst.CSTValidationError, RecursionError):
        return None


def _parsed_statements(module: libcst.Module) -> Iterator[range]:
    row = len(module.header)
    for node in module.body:
        end = row + module.code_for_node(node).count("\n")
        yield range(row + len(node.leading_lines), end)
        row = end


def _scanned_statements(lines: Sequence[CodeLine]) -> Iterator[range]:
    for part in split_statements(lines):
        if is_code(part[0].code):
            yield range(part[0].row, part[-1].row + 1)
