"""Leaves out of a large file the code that can hold no example, before it is parsed.

Parsing is the largest cost of a static check, and most of it goes on function bodies.
"""

from __future__ import annotations

import ast
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cache

from doccheck.syntax.parsing import parse_python

_SMALLEST_FILE = 8000
_FUNCTION = re.compile(r"\n( *)(?:async )?def \w+\(")
_SIGNATURE_END = re.compile(r":[ \t]*(?:#[^\n]*)?\r?\n")


def parse_outline(text: str, marks: Sequence[int]) -> ast.Module | None:
    """The tree of a file's outline, or None if the whole file has to be parsed."""
    outline = outline_of(text, marks)
    try:
        return parse_python(outline) if len(outline) < len(text) else None
    except SyntaxError:
        return None


def outline_of(text: str, marks: Sequence[int]) -> str:
    """`text` without each function's parameters, and its body below the docstring, unless `marks` has an offset there.

    Lines keep their numbers. This goes by indentation alone and can be wrong, but only in two ways: it blanks text
    within a string, which is read from the file anyway, or the result does not parse.
    """
    if len(text) < _SMALLEST_FILE or ("\r" in text and text.count("\r") != text.count("\r\n")):
        return text
    parts, kept = [], 0
    for start, end, opening, closing in _stretches(text):
        if bisect_left(marks, start) == bisect_left(marks, end):
            parts += [
                text[kept:start],
                opening,
                "\n" * (text.count("\n", start, end) - opening.count("\n")),
                closing,
            ]
            kept = end
    return "".join([*parts, text[kept:]])


def _stretches(text: str) -> Iterator[tuple[int, int, str, str]]:
    """Where the parameters and the body of each function stand, and what goes around the line ends that they leave."""
    at = 0
    while function := _FUNCTION.search(text, at):
        start = function.end()
        after = _next_statement(len(function[1])).search(text, start)
        at = end = after.start() if after else len(text)
        signature = _SIGNATURE_END.search(text, start, end)
        if not signature:
            continue
        if not _last_quotes(text, start, signature.end()):
            yield start, signature.start(), "", ")"
        if not (quotes := _last_quotes(text, start, end)):
            yield signature.end() - 1, end, f"\n{function[1]} pass", ""
        elif (below := text.find("\n", quotes, end)) >= 0 and not text[quotes:below].strip():
            yield below, end, "", ""


def _last_quotes(text: str, start: int, end: int) -> int | None:
    """The offset after the last triple quotes in a stretch."""
    found = max(text.rfind('"""', start, end), text.rfind("'''", start, end))
    return found + 3 if found >= 0 else None


@cache
def _next_statement(indent: int) -> re.Pattern[str]:
    return re.compile(rf"\n {{0,{indent}}}[^\s#)]")
