"""Reads an example's code for a rewrite: where its statements are, and which lines carry on from the one above."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from doccheck.model import CodeLine
from doccheck.syntax.parsing import parse_python
from doccheck.syntax.scanner import Scanner, split_statements

if TYPE_CHECKING:
    import libcst

# libcst's parser recurses on the machine stack for each operator of a chain, so a very long one would crash it.
_LONGEST_CHAIN = 1000
_CHAIN_LINK = re.compile(
    r"""[-+*/%@&|^<>.~([{"']|\b(?:and|await|elif|for|if|in|is|lambda|not|or)\b"""
)


class Statement(NamedTuple):
    """A top-level statement.

    Attributes:
        rows: Its positions in the code, with the comments that belong to it.
        only_imports: Whether it is known to do nothing but import.
        may_echo: Whether an interactive session may show a value for it, as for any expression but a `print`.
    """

    rows: range
    only_imports: bool = False
    may_echo: bool = True


class Layout(NamedTuple):
    """Where the statements of some code are.

    Attributes:
        continued: The positions of the lines that a bracket, a string or a backslash carries on into.
        in_strings: Those of them that begin inside a string.
    """

    statements: list[Statement]
    continued: set[int]
    in_strings: set[int]


def layout_of(code: Sequence[str]) -> Layout:
    """The layout of some lines as libcst reads it. Only for code that libcst cannot parse is it the scanner's.

    Example:
        >>> layout = layout_of(["# one", "@cache", "def f(a,", "      b): pass", "", "import os"])
        >>> [(statement.rows, statement.only_imports) for statement in layout.statements], layout.continued
        ([(range(1, 4), False), (range(5, 6), True)], {3})
    """
    module = parse_code(code)
    if module is None:
        return _scanned(code)
    from doccheck.syntax.cst import read_layout

    return read_layout(module)


def parse_code(code: Sequence[str]) -> libcst.Module | None:
    """libcst's tree of some lines, or None if it cannot give one that spells them exactly."""
    text = "".join(f"{line}\n" for line in code)
    try:
        body = parse_python(text).body
    except SyntaxError:
        return None
    statements = (code[node.lineno - 1 : node.end_lineno] for node in body)
    if any(
        sum(len(_CHAIN_LINK.findall(line)) for line in lines) > _LONGEST_CHAIN
        for lines in statements
    ):
        return None
    import libcst  # It is slow to import, and a file that is in order never gets here.

    try:
        module = libcst.parse_module(text)
        # libcst drops a few things that Python allows, such as a backslash before a statement.
        return module if module.code.count("\n") == len(code) else None
    except (libcst.ParserSyntaxError, libcst.CSTValidationError, RecursionError):
        return None


def _scanned(code: Sequence[str]) -> Layout:
    scanner, lines, in_strings = Scanner(), [], set()
    for at, text in enumerate(code):
        is_continued = scanner.is_open
        if scanner.quote:
            in_strings.add(at)
        lines.append(CodeLine(at, 0, "", text, 0, scanner.feed(text), is_continued))
    parts = (part for part in split_statements(lines) if part[0].code.strip()[:1] not in ("", "#"))
    statements = [Statement(range(part[0].row, part[-1].row + 1)) for part in parts]
    return Layout(statements, {line.row for line in lines if line.is_continued}, in_strings)
