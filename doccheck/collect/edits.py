"""Turns a change to a docstring's value into an edit of its file: the reverse of `literals`."""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_right

from doccheck.model import Docstring, Edit, Literal, SourceFile, Span

# Controls, surrogates and the separators that some tools take for line ends.
_UNPRINTABLE = frozenset({"Cc", "Cs", "Zl", "Zp"})
_NOT_PLAIN = re.compile(r"[^\t\n -~]")


class CannotEditError(Exception):
    """The text cannot be written there. `offset` is the place in the file."""

    def __init__(self, message: str, offset: int) -> None:
        super().__init__(message)
        self.offset = offset


def replace_text(docstring: Docstring, start: int, end: int, value: str) -> Edit:
    r"""The edit that makes `docstring.text[start:end]` read `value`, in which lines end in LF.

    Example:
        >>> from pathlib import Path
        >>> from doccheck.collect.literals import StringBuilder
        >>> builder = StringBuilder(SourceFile(Path("a.py"), "f'old'"))
        >>> builder.add_literals(Span(0, 6))
        >>> print(replace_text(builder.build(""), 0, 3, "{it's}\n").text)
        {{it\'s}}\n
    """
    kept = 0
    while start + kept < end and value[kept : kept + 1] == docstring.text[start + kept] in " \t":
        kept += 1  # Indentation that stays keeps its spelling.
    start, value = start + kept, value[kept:]
    source, span = docstring.source, docstring.span(start, end)
    if not docstring.is_documentation:
        raise CannotEditError("the string is not used as documentation", span.start)
    if not docstring.is_certain:
        raise CannotEditError("nothing in this file shows that the string is documentation, not data", span.start)
    if docstring.has_hole(start, end):
        raise CannotEditError("the text holds a placeholder that is filled in at run time", span.start)
    if source.is_document:
        return Edit(span, _spelled(value, source, span, can_escape=False).replace("\n", line_end(source, span.start)))
    at = bisect_right(docstring.literals, span.start, key=lambda literal: literal.body.start)
    if at and span.end <= docstring.literals[at - 1].body.end:
        return Edit(span, _escaped(value, docstring.literals[at - 1], source, span))
    raise CannotEditError("the text is not within one string literal", span.start)


def delete_rows(docstring: Docstring, rows: range) -> Edit:
    """The edit that removes whole lines, which must not include the first."""
    lines = docstring.lines
    return replace_text(docstring, lines[rows.start - 1].end, lines[rows.stop - 1].end, "")


def margin_of(docstring: Docstring, row: int) -> str:
    """The white space that puts a new line level with `row`."""
    line = docstring.lines[row]
    written = line.text[: line.content_start - line.start]
    if written or row or not line.indent:
        return written
    # The first line starts at the quotes, and counts as level with the least indented of the others.
    level = next(
        n for n, other in enumerate(docstring.lines) if n and other.text.strip() and other.indent == line.indent
    )
    return margin_of(docstring, level)


def line_end(source: SourceFile, offset: int) -> str:
    """The line end in use at `offset`. A last line without one goes by the line above it."""
    starts = source.line_starts
    after = starts[min(source.line_at(offset), len(starts) - 1)]
    if source.text.endswith("\r\n", 0, after):
        return "\r\n"
    return source.text[after - 1] if after else "\n"


def _escaped(value: str, literal: Literal, source: SourceFile, span: Span) -> str:
    text = value if literal.raw else value.replace("\\", "\\\\")
    text = _spelled(text, source, span, can_escape=not literal.raw)
    for mark in {"{": "{}", "%": "%"}.get(literal.template, ""):
        text = text.replace(mark, mark * 2)
    text = _with_quotes_escaped(text, literal, source, span)
    if literal.raw and span.end == literal.body.end and (len(text) - len(text.rstrip("\\"))) % 2:
        raise CannotEditError("a raw string cannot end in a backslash", span.start)
    if len(literal.quote) == 3:
        return text.replace("\n", line_end(source, span.start))
    if literal.raw and "\n" in text:
        raise CannotEditError("a raw string in single quotes cannot hold a line break", span.start)
    return text.replace("\n", "\\n")


def _spelled(text: str, source: SourceFile, span: Span, *, can_escape: bool) -> str:
    """`text` with an escape for each character that should not, or cannot, stand in the file as itself."""

    def spell(match: re.Match[str]) -> str:
        character = match[0]
        printable = unicodedata.category(character) not in _UNPRINTABLE
        if printable and character.encode(source.encoding, "ignore").decode(source.encoding) == character:
            return character
        if can_escape:
            return character.encode("unicode_escape").decode()
        cause = f"does not exist in {source.encoding}" if printable else "is not printable"
        place = "a documentation file" if source.is_document else "a raw string"
        raise CannotEditError(f"the character {character!a} {cause}, and {place} has no escapes", span.start)

    return _NOT_PLAIN.sub(spell, text)


def _with_quotes_escaped(text: str, literal: Literal, source: SourceFile, span: Span) -> str:
    quote = literal.quote[0]
    after_quote = span.start > literal.body.start and source.text[span.start - 1] == quote
    before_quote = source.text[span.end] == quote

    def escape(run: re.Match[str]) -> str:
        touches = (after_quote and run.start() == 0) or (before_quote and run.end() == len(text))
        if len(run[0]) < len(literal.quote) and not touches:
            return run[0]
        if literal.raw:
            raise CannotEditError(f"the text holds quotes that would end this raw string ({literal.quote})", span.start)
        return f"\\{quote}" * len(run[0])

    return re.sub(f"{quote}+", escape, text)
