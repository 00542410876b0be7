"""Decodes Python's string literals from file text, and spells new text for them."""

from __future__ import annotations

import re

from doccheck.formats.base import StringBuilder, spelled
from doccheck.model import CannotEditError, Literal, SourceFile, Span
from doccheck.syntax.parsing import is_python

# The opening of a literal, behind any white space and comments.
_OPENING = re.compile(r"""(?:[\s\\]|#[^\r\n]*(?=[\r\n]))*([A-Za-z]{0,2})('''|\"\"\"|'|")""")
_ESCAPE = re.compile(
    r"""\\(?:\r\n?|[\n\\'"abfnrtv]|[0-7]{1,3}"""
    r"|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|N\{[^}]*\})"
)
_PERCENT_FIELD = re.compile(r"%(?:\([^)]*\))?[-#0 +]*(?:\d+|\*)?(?:\.(?:\d+|\*))?[a-zA-Z]")
_FORMAT_FIELD = re.compile(r"\{[^{}'\"]*(?:\{[^{}]*\}[^{}'\"]*)*\}")
# The characters that each kind of template doubles.
_TEMPLATE_MARKS = {"": "", "{": "{}", "%": "%"}


class PythonString(StringBuilder):
    r"""Joins Python's literals, and the placeholders between and within them.

    Example:
        >>> from pathlib import Path
        >>> string = PythonString(SourceFile(Path("a.py"), r"'a\tb' 'c'"))
        >>> string.add_literals(Span(0, 10))
        >>> docstring = string.build("name")
        >>> docstring.text, [docstring.offset(index) for index in range(4)]
        ('a\tbc', [1, 2, 4, 8])
    """

    def add_literals(self, span: Span, template: str = "") -> None:
        """Adds the adjacent tokens in `span`. `template` is the kind of formatting they get."""
        at = span.start
        while opening := _OPENING.match(self.source.text, at, span.end):
            literal = Literal(Span(opening.end(), span.end), opening[1], opening[2], template)
            if literal.is_interpolated:
                literal = literal._replace(template="{")
            end = self._add_body(literal)
            self.literals.append(literal._replace(body=Span(opening.end(), end)))
            at = end + len(literal.quote)

    def _add_body(self, literal: Literal) -> int:
        """Decodes up to the closing quote, and returns its offset."""
        text, (at, limit) = self.source.text, literal.body
        special = re.compile(rf"\r\n?|{literal.quote}|[\\{_TEMPLATE_MARKS[literal.template]}]")
        while match := special.search(text, at, limit):
            start, mark = match.start(), match[0]
            self.copy(at, start)
            if mark == literal.quote:
                return start
            if mark == "\\":
                at = self._add_escape(start, literal)
            elif mark[0] == "\r":
                at = match.end()
                self.add("\n", start, at)
            else:
                at = self._add_template_mark(start, literal)
        return limit

    def _add_escape(self, start: int, literal: Literal) -> int:
        text = self.source.text
        if not literal.raw and (match := _ESCAPE.match(text, start)):
            self.add(_unescaped(match[0]), *match.span())
            return match.end()
        # The backslash stays, but still keeps a quote or another backslash from counting.
        end = start + (2 if text[start + 1] in "\\'\"" else 1)
        self.copy(start, end)
        return end

    def _add_template_mark(self, start: int, literal: Literal) -> int:
        text, limit = self.source.text, literal.body.end
        mark = text[start]
        if text[start + 1] == mark:
            self.add(mark, start, start + 2)
            return start + 2
        if literal.is_interpolated:
            end = _field_end(text, start, literal)
        elif field := (_PERCENT_FIELD if mark == "%" else _FORMAT_FIELD).match(text, start, limit):
            end = field.end()
        else:
            self.copy(start, start + 1)
            return start + 1
        self.add_hole(Span(start, end), " ".join(text[start:end].split()))
        return end


def _unescaped(escape: str) -> str:
    if escape[1].isdigit():
        return chr(int(escape[1:], 8))  # The codec would warn of a value above 255.
    return "" if escape[1] == "\r" else escape.encode().decode("unicode_escape")


def _field_end(text: str, start: int, literal: Literal) -> int:
    """The f-string field that opens at `start` ends at the first brace at which it parses."""
    for brace in re.compile("}").finditer(text, start, literal.body.end):
        if is_python(f"{literal.prefix}{literal.quote}{text[start : brace.end()]}{literal.quote}"):
            return brace.end()
    return literal.body.end


def escaped(value: str, literal: Literal, source: SourceFile, span: Span) -> str:
    r"""The text that makes the part of a literal at these file offsets read `value`.

    Example:
        >>> from pathlib import Path
        >>> literal, source = Literal(Span(2, 5), "f", "'", "{"), SourceFile(Path(), "f'old'")
        >>> print(escaped("{it's}\n", literal, source, literal.body))
        {{it\'s}}\n
    """
    text = value if literal.raw else value.replace("\\", "\\\\")
    text = spelled(text, source, without_escapes="a raw string" if literal.raw else "")
    for mark in _TEMPLATE_MARKS[literal.template]:
        text = text.replace(mark, mark * 2)
    text = _with_quotes_escaped(text, literal, source, span)
    if literal.raw and span.end == literal.body.end and (len(text) - len(text.rstrip("\\"))) % 2:
        raise CannotEditError("a raw string cannot end in a backslash")
    if len(literal.quote) == 3:
        return text.replace("\n", source.line_end(span.start))
    if literal.raw and "\n" in text:
        raise CannotEditError("a raw string in single quotes cannot hold a line break")
    return text.replace("\n", "\\n")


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
