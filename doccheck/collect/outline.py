"""Leaves out of a large file the code that can hold no example, before it is parsed.

Parsing is the largest cost of a static check, and most of it goes on function bodies.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache

_SMALLEST_FILE = 8000
_FUNCTION = re.compile(r"\n( *)(?:async )?def ")
_SIGNATURE_END = re.compile(r":[ \t]*(?:#[^\n]*)?\r?\n")


def outline_of(text: str, marks: Sequence[int]) -> str:
    """`text` with each function's body blanked below its docstring, unless one of the offsets in `marks` lies there.

    Lines keep their numbers. This goes by indentation alone and can be wrong, but only in two ways: it blanks text
    within a string, which is read from the file anyway, or the result does not parse.
    """
    if len(text) < _SMALLEST_FILE or ("\r" in text and text.count("\r") != text.count("\r\n")):
        return text
    parts, kept, at = [], 0, 0
    while function := _FUNCTION.search(text, at):
        after = _next_statement(len(function[1])).search(text, function.end())
        at = end = after.start() if after else len(text)
        quotes = max(text.rfind('"""', function.end(), end), text.rfind("'''", function.end(), end))
        signature = _SIGNATURE_END.search(text, function.end(), end) if quotes < 0 else None
        start = signature.end() - 1 if signature else text.find("\n", quotes, end) if quotes >= 0 else -1
        is_whole = signature or text[quotes + 3 : start].strip() == ""
        if start >= 0 and is_whole and bisect_left(marks, start) == bisect_left(marks, end):
            body = f"\n{function[1]} pass" if signature else "\n"
            parts += [text[kept:start], body, "\n" * (text.count("\n", start, end) - 1)]
            kept = end
    return "".join([*parts, text[kept:]])


@cache
def _next_statement(indent: int) -> re.Pattern[str]:
    return re.compile(rf"\n {{0,{indent}}}[^\s#)]")
