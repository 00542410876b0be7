"""C, C++ and CUDA, whose string literals hold the docstrings of Python bindings.

Nothing in such a file says under which name it is imported, so its examples import what they need.
"""

from __future__ import annotations

import re

from doccheck.config import Settings
from doccheck.formats.base import Contents, Format, Search
from doccheck.formats.blocks import markup_of
from doccheck.formats.embedded import CHANGES_PROGRAM, reach_from, text_around_docstrings
from doccheck.model import Docstring, Edit, ParsedFile, SourceFile

# Templates and kernel launches also end in ">>>", but not at the start of a line or of a string.
_PROMPT = rb'(?:[\r\n"]|\\n|"[^\s()]*\(|Examples?:+)(?:[ \t]|\\t)*>>>'


class Cpp(Format):
    language = "C++"
    comment = "// %s"
    named_suffixes = (
        ".c",
        ".cc",
        ".cpp",
        ".cxx",
        ".c++",
        ".h",
        ".hh",
        ".hpp",
        ".hxx",
        ".inl",
        ".cu",
        ".cuh",
        ".hip",
    )
    is_module = False

    def may_hold(self, data: bytes, search: Search, settings: Settings) -> bool:
        others = (
            word.encode() in data for word in (*search.words(settings), "\0") if word != ">>>"
        )
        return (
            search is Search.EVERYTHING
            or any(others)
            or (b">>>" in data and bool(re.search(_PROMPT, data)))
        )

    def read(self, source: SourceFile, search: Search, settings: Settings) -> Contents:
        from doccheck.formats.cpp.docstrings import find_docstrings  # Most projects have no C++.

        return Contents(
            [
                (one, markup_of(one, settings))
                for one in find_docstrings(source, search.words(settings))
            ]
        )

    def edit(self, docstring: Docstring, start: int, end: int, value: str) -> Edit:
        from doccheck.formats.cpp.literals import edit_literal

        return edit_literal(docstring, docstring.span(start, end), value)

    def harm(self, before: ParsedFile, after: ParsedFile, *, may_change_prose: bool) -> str | None:
        return (
            None
            if text_around_docstrings(before) == text_around_docstrings(after)
            else CHANGES_PROGRAM
        )

    def reach_of_comment(self, parsed: ParsedFile, offset: int) -> range | None:
        source = parsed.source
        line = source.line_at(offset)
        is_comment = (
            source.text[source.line_starts[line - 1] : offset].rstrip().endswith(("//", "/*"))
        )
        return reach_from(parsed, line) if is_comment else None
