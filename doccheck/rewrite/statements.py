"""Finds the top-level statements in an example's code, with the comments that belong to them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from doccheck.collect.prompts import split_statements
from doccheck.model import CodeLine

# libcst's parser recurses on the machine stack for each operator of a chain, and would take the process down.
_CHAIN_LIMIT = 1000
_CHAIN_LINK = re.compile(r"""[-+*/%@&|^<>.~([{"']|\b(?:and|await|elif|for|if|in|is|lambda|not|or)\b""")


def statement_ranges(code: Sequence[str]) -> list[range]:
    """The positions in `code`, which must be valid Python, that each statement takes up.

    Example:
        >>> statement_ranges(["# one", "@cache", "def f():", "    pass", "    # two", "", "f()"])
        [range(1, 5), range(6, 7)]
    """
    scanned = scanned_ranges(code)
    text = "".join(f"{line}\n" for line in code)
    if any(sum(len(_CHAIN_LINK.findall(code[at])) for at in rows) > _CHAIN_LIMIT for rows in scanned):
        return scanned
    import libcst  # Slow to import, and a file that is in order never gets here.

    try:
        module = libcst.parse_module(text)
        ranges, at = [], len(module.header)
        for statement in module.body:
            end = at + module.code_for_node(statement).count("\n")
            ranges.append(range(at + len(statement.leading_lines), end))
            at = end
    except (libcst.ParserSyntaxError, libcst.CSTValidationError, RecursionError):
        return scanned
    # libcst drops a few things that Python allows, such as a backslash before a statement.
    return ranges if at + len(module.footer) == len(code) else scanned


def scanned_ranges(code: Sequence[str]) -> list[range]:
    """The same by brackets and indentation alone: quick, and with no limit on size."""
    parts = split_statements(CodeLine(at, 0, "", line, 0) for at, line in enumerate(code))
    return [range(part[0].row, part[-1].row + 1) for part in parts if part[0].code.strip()[:1] not in ("", "#")]
