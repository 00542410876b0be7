"""What the formats share whose examples stand in the string literals of a program."""

import re
from abc import abstractmethod
from bisect import bisect_left, bisect_right
from pathlib import Path
from typing import NamedTuple

from doccheck.formats.base import Format
from doccheck.model import (
    CannotEditError,
    Docstring,
    Edit,
    Literal,
    ParsedFile,
    SourceFile,
    Span,
    spliced,
)

# Matches a name such as `add_docstr` or `SAMPLE_DOC`, but not `doctest` or `docker`.
DOC_WORD = re.compile(r"(?<!clean)doc(?!test|k|um)|documentation|^__test__$", re.IGNORECASE)


def syntax_error(text: str, offset: int, message: str) -> SyntaxError:
    line, column = SourceFile(Path(), text).position(offset)
    return SyntaxError(message, (None, line, column, None))


class Token(NamedTuple):
    """A token of C++ or Cython.

    Attributes:
        kind: "string", "word", "value" or "mark".
        depth: In Cython, the number of brackets around it.
    """

    kind: str
    text: str
    start: int
    depth: int = 0

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class ProgramFormat(Format):
    @abstractmethod
    def escape(self, value: str, literal: Literal, source: SourceFile, span: Span) -> str:
        """Spells `value` for these file offsets of a literal, or raises CannotEditError."""

    @abstractmethod
    def opens_comment(self, code: str) -> bool:
        """Whether the start of a line ends with the mark that opens a comment."""

    def is_same_program(self, before: str, after: str) -> bool:
        """Compares two versions of a file whose docstrings have been emptied."""
        return before == after

    def edit(self, docstring: Docstring, start: int, end: int, value: str) -> Edit:
        span, literals = docstring.span(start, end), docstring.literals
        at = bisect_right(literals, span.start, key=lambda literal: literal.body.start)
        if not at or span.end > literals[at - 1].body.end:
            raise CannotEditError("the text is not within one string literal")
        return Edit(span, self.escape(value, literals[at - 1], docstring.source, span))

    def harm(self, before: ParsedFile, after: ParsedFile, *, may_change_prose: bool) -> str | None:
        if self.is_same_program(_without_docstrings(before), _without_docstrings(after)):
            return None
        return "it would change the program outside its docstrings"

    def reach_of_comment(self, parsed: ParsedFile, offset: int) -> range | None:
        """A comment is about the docstring that its line belongs to or stands just above."""
        source = parsed.source
        line = source.line_at(offset)
        if not self.opens_comment(source.text[source.line_starts[line - 1] : offset].rstrip()):
            return None
        docstrings = _documentation(parsed)
        at = bisect_left(docstrings, line, key=lambda docstring: _lines_of(docstring)[-1])
        if at < len(docstrings) and (lines := _lines_of(docstrings[at])).start - 1 <= line:
            return range(min(lines.start, line), lines.stop)
        return range(line, line + 1)


def _documentation(parsed: ParsedFile) -> list[Docstring]:
    return [found.docstring for found in parsed.docstrings if found.docstring.is_documentation]


def _lines_of(docstring: Docstring) -> range:
    literals, source = docstring.literals, docstring.source
    return range(source.line_at(literals[0].body.start), source.line_at(literals[-1].body.end) + 1)


def _without_docstrings(parsed: ParsedFile) -> str:
    """The program with its docstrings emptied, but for the fields of f-strings, which are code.

    An edit that ends a string early moves text out of it, and so changes the result.
    """
    edits = []
    for docstring in _documentation(parsed):
        has_code = any(literal.is_interpolated for literal in docstring.literals)
        fields = " ".join(docstring.text[start:end] for start, end in docstring.holes if has_code)
        for number, (body, prefix, quote, _) in enumerate(docstring.literals):
            # The prefix goes too, because a fix may make the string raw.
            token = Span(body.start - len(quote) - len(prefix), body.end + len(quote))
            edits.append(Edit(token, "'' " if number else f"{fields!r} "))
    return spliced(parsed.source.text, edits)
