"""Python source, whose docstrings hold the examples, and compiled modules."""

from __future__ import annotations

import re
import sys
import tokenize

from doccheck.config import Settings
from doccheck.formats.base import Contents, Format, Search
from doccheck.formats.blocks import markup_of
from doccheck.formats.embedded import CHANGES_PROGRAM, reach_from
from doccheck.formats.python.docstrings import find_docstrings
from doccheck.formats.python.escaping import edit_literal
from doccheck.formats.python.program import is_same_program
from doccheck.model import Docstring, Edit, ParsedFile, SourceFile
from doccheck.syntax.scanner import Scanner

_UP_TO_CLOSING_QUOTES = re.compile(r".*(?:'''|\"\"\")")


class Python(Format):
    language = f"Python {sys.version_info.major}.{sys.version_info.minor}"
    suffixes: tuple[str, ...] = (".py",)
    named_suffixes: tuple[str, ...] = ("", ".pyw")

    def encoding_of(self, data: bytes) -> str:
        if b"coding" not in data[:4096]:
            return super().encoding_of(data)
        return tokenize.detect_encoding(iter(data.splitlines(keepends=True)).__next__)[0]

    def read(self, source: SourceFile, search: Search, settings: Settings) -> Contents:
        docstrings, tree = find_docstrings(source, search, settings)
        return Contents([(one, markup_of(one, settings)) for one in docstrings], tree)

    def edit(self, docstring: Docstring, start: int, end: int, value: str) -> Edit:
        return edit_literal(docstring, docstring.span(start, end), value)

    def harm(self, before: ParsedFile, after: ParsedFile, *, may_change_prose: bool) -> str | None:
        return None if is_same_program(before, after) else CHANGES_PROGRAM

    def reach_of_comment(self, parsed: ParsedFile, offset: int) -> range | None:
        source = parsed.source
        line = source.line_at(offset)
        code = _UP_TO_CLOSING_QUOTES.sub(
            "", source.text[source.line_starts[line - 1] : offset]
        ).rstrip()
        # A line may also mention a comment, in a string or in backticks.
        if Scanner().feed(code) is None or not code.endswith("#") or code.endswith("`#"):
            return None
        return reach_from(parsed, line)


class Extension(Python):
    suffixes = (".so", ".pyd")
    named_suffixes = ()
    has_text = False
