"""Spells text for the string literal that it goes into: the reverse of `literals`."""

from __future__ import annotations

import re

from doccheck.formats.base import literal_around, spelled
from doccheck.model import CannotEditError, Docstring, Edit, Literal, SourceFile, Span


def edit_literal(docstring: Docstring, span: Span, value: str) -> Edit:
    r"""The edit that makes the part of a string at these file offsets read `value`.

    Example:
        >>> from pathlib import Path
        >>> from doccheck.formats.python.literals import StringBuilder
        >>> builder = StringBuilder(SourceFile(Path("a.py"), "f'old'"))
        >>> builder.add_literals(Span(0, 6))
        >>> print(edit_literal(builder.build(""), Span(2, 5), "{it's}\n").text)
        {{it\'s}}\n
    """
    literal, source = literal_around(docstring, span), docstring.source
    text = value if literal.raw else value.replace("\\", "\\\\")
    text = spelled(text, source, without_escapes="a raw string" if literal.raw else "")
    for mark in {"{": "{}", "%": "%"}.get(literal.template, ""):
        text = text.replace(mark, mark * 2)
    text = _with_quotes_escaped(text, literal, source, span)
    if literal.raw and span.end == literal.body.end and (len(text) - len(text.rstrip("\\"))) % 2:
        raise CannotEditError("a raw string cannot end in a backslash")
    if len(literal.quote) == 3:
        return Edit(span, text.replace("\n", source.line_end(span.start)))
    if literal.raw and "\n" in text:
        raise CannotEditError("a raw string in single quotes cannot hold a line break")
    return Edit(span, text.replace("\n", "\\n"))


def _with_quotes_escaped(text: str, literal: Literal, source: SourceFile, span: Span) -> str:
    quote = literal.quote[0]
    after_quote = span.start > literal.body.start and source.text[span.start - 1] == quote
    before_quote = source.text[span.end] == quote

    def escape(run: re.Match[str]) -> str:
        touches = (after_quote and run.start() == 0) or (before_quote and run.end() == len(text))
        if len(run[0]) < len(literal.quote) and not touches:
            return run[0]
        if literal.raw:
            raise CannotEditError(
                f"the text holds quotes that would end this raw string ({literal.quote})"
            )
        return f"\\{quote}" * len(run[0])

    return re.sub(f"{quote}+", escape, text)
