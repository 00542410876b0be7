"""Decodes the string literals of C and C++, and spells text for them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from doccheck.formats.base import literal_around, spelled
from doccheck.formats.cpp.tokens import Token
from doccheck.model import CannotEditError, Docstring, Edit, Literal, SourceFile, Span

_LINE_END = re.compile(r"\r\n?")
# Numeric escapes stand for bytes, and it can take several of them to spell one character.
_BYTE = re.compile(r"\\(?:([0-7]{1,3})|x([0-9a-fA-F]+))")
_ESCAPE = re.compile(
    rf"(?:{_BYTE.pattern})+|\\(?:\r\n|u[0-9a-fA-F]{{4}}|U[0-9a-fA-F]{{8}}|.)", re.DOTALL
)
_SIMPLE_ESCAPES = dict(zip("abefnrtv\n\r", [*"\a\b\x1b\f\n\r\t\v", "", ""], strict=True))
_Piece = tuple[str, int, int]


def literal_of(token: Token) -> Literal:
    """For a raw string, `quote` is its opening, such as `"DOC(`. Its closing is just as long."""
    prefix, _, rest = token.text.partition('"')
    quote = f'"{rest.partition("(")[0]}(' if prefix.endswith("R") else '"'
    return Literal(
        Span(token.start + len(prefix) + len(quote), token.end - len(quote)), prefix, quote
    )


def decoded(source: SourceFile, tokens: Sequence[Token]) -> Docstring:
    """The string that adjacent literals make up. A macro between them is a placeholder."""
    parts, runs, literals, holes, length = [], [], [], [], 0
    for token in tokens:
        if token.kind == "string":
            literals.append(literal_of(token))
            pieces = list(_pieces(source.text, literals[-1]))
        else:
            holes.append(Span(length, length + len(token.text)))
            pieces = [(token.text, token.start, token.end)]
        for value, start, end in (piece for piece in pieces if piece[0]):
            parts.append(value)
            runs.append((length, start, end))
            length += len(value)
    return Docstring(
        source, "", "".join(parts), tuple(runs) or ((0, 0, 0),), tuple(literals), tuple(holes)
    )


def _pieces(text: str, literal: Literal) -> Iterator[_Piece]:
    at, end = literal.body
    for match in (_LINE_END if literal.raw else _ESCAPE).finditer(text, at, end):
        yield text[at : match.start()], at, match.start()
        yield from [("\n", *match.span())] if literal.raw else _unescaped(match)
        at = match.end()
    yield text[at:end], at, end


def _unescaped(escape: re.Match[str]) -> Iterator[_Piece]:
    code, start = escape[0][1:], escape.start()
    if not _BYTE.match(escape[0]):
        is_number = code[0] in "uU" and len(code) > 1
        yield (
            chr(min(int(code[1:], 16), 0x10FFFF))
            if is_number
            else _SIMPLE_ESCAPES.get(code[0], code),
            *escape.span(),
        )
        return
    found = list(_BYTE.finditer(escape.string, *escape.span()))
    data = bytes((int(one[1], 8) if one[1] else int(one[2], 16)) % 256 for one in found)
    used = 0
    for character in data.decode(errors="surrogateescape"):
        used += len(character.encode(errors="surrogateescape"))
        yield character, start, (start := found[used - 1].end())


def edit_literal(docstring: Docstring, span: Span, value: str) -> Edit:
    """The edit that makes the part of a string at these file offsets read `value`."""
    literal, source = literal_around(docstring, span), docstring.source
    if literal.raw:
        closing = f'){literal.quote[1:-1]}"'
        if closing in value:
            raise CannotEditError(f"the text holds {closing}, which would end this raw string")
        text = spelled(value, source, without_escapes="a raw string")
        return Edit(span, text.replace("\n", source.line_end(span.start)))
    # A number in an escape would take in the digits that follow it, and `??` can start a trigraph.
    text = re.sub(
        r'["\\]|(?<=\?)\?', r"\\\g<0>", spelled(value, source, without_escapes="this string")
    )
    if re.search(
        r"\\(?:x[0-9a-fA-F]+|[0-7]{1,2})$", source.text[max(span.start - 9, 0) : span.start]
    ):
        raise CannotEditError("the text would follow a numeric escape, and could become part of it")
    return Edit(span, text.replace("\n", "\\n"))
