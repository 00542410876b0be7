"""Divides C and C++ into tokens, without comments and without the preprocessor's conditions."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from doccheck.formats.base import syntax_error

_REST_OF_LINE = r"(?:[^\\\r\n]|\\(?:\r\n|.))*"
_RAW_OPENING = r'(?:u8|[uUL])?R"(?P<delimiter>[^\s()\\]{0,16})\('
_TOKEN = re.compile(
    rf"(?P<end>\r\n?|\n)|(?P<gap>[ \t\f\v]+|\\(?:\r\n?|\n)|//{_REST_OF_LINE}|/\*.*?(?:\*/|\Z))"
    rf'|(?P<raw>{_RAW_OPENING})|(?P<string>(?:u8|[uUL])?"(?:[^"\\\r\n]|\\\r\n|\\.)*")'
    # A number may have apostrophes between its digits, which open no character literal.
    r"|(?P<value>\d(?:'?\w|\.)*|(?:u8|[uUL])?'(?:[^'\\\r\n]|\\.)+')|(?P<word>\w+)|(?P<mark>::|->|[=!]=|.)",
    re.DOTALL,
)


class Token(NamedTuple):
    """`kind` is "string", "word", "value" or "mark"."""

    kind: str
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def tokens_of(text: str) -> Iterator[Token]:
    """The code that may be compiled. `#define NAME value` reads as `; NAME = value ;`, and other directives as nothing.

    Raises:
        SyntaxError: A raw string is never closed.
    """
    dead = 0  # How many conditions are open since an `#if 0`, itself included.
    for line in _lines(text):
        if line[0].text != "#":
            yield from () if dead else line
            continue
        directive, *rest = [token.text for token in line[1:3]] or [""]
        if dead:
            dead += directive.startswith("if") - (
                directive == "endif" or (dead == 1 and directive.startswith("el"))
            )
        elif directive == "if" and rest == ["0"] and len(line) == 3:
            dead = 1
        elif directive == "define" and rest:
            end, equals = (Token("mark", mark, line[0].start) for mark in ";=")
            yield from (end, line[2], equals, *line[3:], end)


def _lines(text: str) -> Iterator[list[Token]]:
    line: list[Token] = []
    at = 0
    while match := _TOKEN.match(text, at):
        kind, at = match.lastgroup or "", match.end()
        if kind == "raw":
            closing = f'){match["delimiter"]}"'
            if (found := text.find(closing, at)) < 0:
                raise syntax_error(
                    text, match.start(), f"this raw string is never closed by {closing}"
                )
            kind, at = "string", found + len(closing)
        if kind not in ("gap", "end"):
            line.append(Token(kind, text[match.start() : at], match.start()))
        elif kind == "end" and line:
            yield line
            line = []
    if line:
        yield line
