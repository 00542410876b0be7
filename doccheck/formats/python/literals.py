"""Decodes string literals from file text, keeping where each character came from."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator

from doccheck.model import Docstring, Literal, SourceFile, Span

_GAP = re.compile(r"(?:[\s\\]|#[^\r\n]*)*")
_OPENING = re.compile(r"""([A-Za-z]{0,2})('''|\"\"\"|'|")""")
_ESCAPE = re.compile(
    r"\\(?:\r\n?|[0-7]{1,3}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|N\{[^}]*\}|.)",
    re.DOTALL,
)
_SIMPLE_ESCAPES = dict(zip("\\'\"abfnrtv\n\r", [*"\\'\"\a\b\f\n\r\t\v", "", ""], strict=True))
_PERCENT_FIELD = re.compile(r"%(?:\([^)]*\))?[-#0 +]*(?:\d+|\*)?(?:\.(?:\d+|\*))?[a-zA-Z]")
_FORMAT_FIELD = re.compile(r"\{[^{}'\"]*(?:\{[^{}]*\}[^{}'\"]*)*\}")
_TEMPLATE_MARKS = {"": "", "{": "|[{}]", "%": "|%"}
_FIELD_MARK = re.compile(r"""[][(){}:]|'''|\"\"\"|['"]""")


class StringBuilder:
    r"""Joins literals and placeholders into one `Docstring`.

    Example:
        >>> from pathlib import Path
        >>> source = SourceFile(Path("a.py"), r"'a\tb' 'c'")
        >>> builder = StringBuilder(source)
        >>> builder.add_literals(Span(0, 10))
        >>> docstring = builder.build("name")
        >>> docstring.text, [docstring.offset(index) for index in range(4)]
        ('a\tbc', [1, 2, 4, 8])
    """

    def __init__(self, source: SourceFile) -> None:
        self._source = source
        self._parts: list[str] = []
        self._length = 0
        self._runs: list[tuple[int, int, int]] = []
        self._literals: list[Literal] = []
        self._holes: list[Span] = []

    def add_literals(self, span: Span, template: str = "") -> None:
        """Adds the adjacent tokens in `span`. `template` says which kind of formatting is applied to them later."""
        text, at = self._source.text, span.start
        while at < span.end and (opening := _OPENING.match(text, at)):
            prefix, quote = opening.groups()
            interpolated = bool(set(prefix.lower()) & set("ft"))
            literal = Literal(
                Span(opening.end(), span.end), prefix, quote, "{" if interpolated else template
            )
            end = self._add_body(literal, interpolated)
            self._literals.append(literal._replace(body=Span(opening.end(), end)))
            gap = _GAP.match(text, end + len(quote))
            at = gap.end() if gap else span.end

    def add_hole(self, span: Span, shown: str = "{}") -> None:
        self._holes.append(Span(self._length, self._length + len(shown)))
        self._add(shown, *span)

    def build(self, name: str, *, is_documentation: bool = True) -> Docstring:
        text, runs = "".join(self._parts), tuple(self._runs) or ((0, 0, 0),)
        return Docstring(
            self._source,
            name,
            text,
            runs,
            tuple(self._literals),
            tuple(self._holes),
            is_documentation,
        )

    def _add(self, value: str, start: int, end: int) -> None:
        if value:
            self._parts.append(value)
            self._runs.append((self._length, start, end))
            self._length += len(value)

    def _copy(self, start: int, end: int) -> None:
        self._add(self._source.text[start:end], start, end)

    def _add_body(self, literal: Literal, interpolated: bool) -> int:
        """Decodes up to the closing quote, and returns its offset."""
        text, (at, limit) = self._source.text, literal.body
        special = re.compile(rf"\\|\r\n?|{literal.quote}{_TEMPLATE_MARKS[literal.template]}")
        while match := special.search(text, at, limit):
            start, mark = match.start(), match[0]
            self._copy(at, start)
            if mark == literal.quote:
                return start
            if mark == "\\":
                at = self._add_escape(start, literal)
            elif mark[0] == "\r":
                at = match.end()
                self._add("\n", start, at)
            else:
                at = self._add_template_mark(start, limit, interpolated)
        return limit

    def _add_escape(self, start: int, literal: Literal) -> int:
        text = self._source.text
        match = _ESCAPE.match(text, start)
        value = None if literal.raw or not match else _unescaped(match[0][1:])
        if match and value is not None:
            self._add(value, start, match.end())
            return match.end()
        # The backslash stays, but still keeps a quote or another backslash from counting.
        end = start + (2 if text[start + 1] in "\\'\"" else 1)
        self._copy(start, end)
        return end

    def _add_template_mark(self, start: int, limit: int, interpolated: bool) -> int:
        text = self._source.text
        mark = text[start]
        if text[start + 1] == mark:
            self._add(mark, start, start + 2)
            return start + 2
        if interpolated:
            end = _field_end(text, start, limit)
        elif field := (_PERCENT_FIELD if mark == "%" else _FORMAT_FIELD).match(text, start, limit):
            end = field.end()
        else:
            self._copy(start, start + 1)
            return start + 1
        self.add_hole(Span(start, end), " ".join(text[start:end].split()))
        return end


def _unescaped(code: str) -> str | None:
    """What a backslash followed by `code` stands for; None if it is no escape."""
    if code[0] in _SIMPLE_ESCAPES:
        return _SIMPLE_ESCAPES[code[0]]
    if code[0] in "01234567":
        return chr(int(code, 8))
    if len(code) == 1:
        return None
    return unicodedata.lookup(code[2:-1]) if code[0] == "N" else chr(int(code[1:], 16))


def _field_end(text: str, start: int, limit: int) -> int:
    """The end of the f-string field that opens at `start`."""
    depth, in_spec = 0, False
    for mark, end in _field_marks(text, start, limit):
        if mark == ":":
            in_spec = in_spec or depth == 1
        elif mark in "{}" or not in_spec:
            depth += 1 if mark in "([{" else -1
            if not depth:
                return end
    return limit


def _field_marks(text: str, at: int, limit: int) -> Iterator[tuple[str, int]]:
    """The brackets and colons from `at` on, outside nested strings."""
    while match := _FIELD_MARK.search(text, at, limit):
        at = match.end()
        if match[0][0] not in "'\"":
            yield match[0], at
        elif (
            text[match.start() - 1] != ":" or text[at] not in "<>^="
        ):  # A quote can be a fill character.
            rest = re.compile(rf"(?:\\.|[^\\])*?{match[0]}", re.DOTALL).match(text, at, limit)
            at = rest.end() if rest else at
