"""C, C++ and CUDA, whose string literals hold the docstrings of Python bindings.

Nothing in such a file says under which name it is imported, so its examples import what they need.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from doccheck.config import Settings
from doccheck.formats.base import Contents, Search, StringBuilder, spelled
from doccheck.formats.blocks import markup_of
from doccheck.formats.cpp_code import Places, Token, tokens_of
from doccheck.formats.program import DOC_WORD, ProgramFormat
from doccheck.model import CannotEditError, Docstring, Literal, SourceFile, Span

# These patterns are compiled on first use, because most projects have no C++.
# Templates and kernel launches also end in ">>>", but not at the start of a line or of a string.
_PROMPT = rb'(?:[\r\n"]|\\n|"[^\s()]*\(|Examples?:+)(?:[ \t]|\\t)*>>>'
_SECTION = r"(?m)^\s*Examples?(?:::?|\s*\n\s*---+)\s*$"
# Numeric escapes stand for bytes, and it can take several of them to spell one character.
_BYTE = r"\\(?:([0-7]{1,3})|x([0-9a-fA-F]+))"
_ESCAPE = rf"(?s)(?:{_BYTE})+|\\(?:\r\n|u[0-9a-fA-F]{{4}}|U[0-9a-fA-F]{{8}}|.)"
_SIMPLE_ESCAPES = dict(zip("abefnrtv\n\r", [*"\a\b\x1b\f\n\r\t\v", "", ""], strict=True))


class Cpp(ProgramFormat):
    language = "C++"
    comment = "// %s"
    named_suffixes = (
        *(".c", ".cc", ".cpp", ".cxx", ".c++"),
        *(".h", ".hh", ".hpp", ".hxx", ".inl"),
        *(".cu", ".cuh", ".hip"),
    )

    def may_hold(self, data: bytes, search: Search, settings: Settings) -> bool:
        has_prompt = b">>>" in data and bool(re.search(_PROMPT, data))
        return has_prompt or super().may_hold(data.replace(b">>>", b""), search, settings)

    def read(self, source: SourceFile, search: Search, settings: Settings) -> Contents:
        docstrings = _find_docstrings(source, search.words(settings))
        return Contents([(text, markup_of(text, settings)) for text in docstrings])

    def escape(self, value: str, literal: Literal, source: SourceFile, span: Span) -> str:
        if literal.raw:
            closing = f'){literal.quote[1:-1]}"'
            if closing in value:
                raise CannotEditError(f"the text holds {closing}, which would end this raw string")
            text = spelled(value, source, without_escapes="a raw string")
            return text.replace("\n", source.line_end(span.start))
        before = source.text[max(span.start - 9, 0) : span.start]
        if re.search(r"\\(?:x[0-9a-fA-F]+|[0-7]{1,2})$", before):
            raise CannotEditError(
                "the text would follow a numeric escape, and could become part of it"
            )
        text = spelled(value, source, without_escapes="this string")
        # Two question marks can start a trigraph.
        return re.sub(r'["\\]|(?<=\?)\?', r"\\\g<0>", text).replace("\n", "\\n")

    def opens_comment(self, code: str) -> bool:
        return code.endswith(("//", "/*"))


FORMATS = (Cpp(),)


def _find_docstrings(source: SourceFile, words: Sequence[str]) -> Iterator[Docstring]:
    """The strings that hold one of these words, in file order."""
    tokens = list(tokens_of(source.text))
    places = Places(tokens)
    for run in _adjacent_literals(tokens):
        if not any(word in tokens[at].text for at in run for word in words):
            continue
        string, place = _decoded(source, tokens[run.start : run.stop]), places.of(run.start)
        text = string.build().text
        # A delimiter, as in R"DOC(...)DOC", is there for the author to say what the text is.
        is_certain = place.is_attached or any(
            DOC_WORD.search(part.quote) for part in string.literals
        )
        is_likely = place.variable and (
            DOC_WORD.search(place.variable) or re.search(_SECTION, text)
        )
        documents = is_certain or bool(is_likely)
        # The `>>>(` that ends a kernel launch is no prompt.
        if documents or ("\n" in text.strip() and re.search(r"(?m)^[^\S\n]*>>> ", text)):
            yield string.build(place.owner, is_documentation=documents, is_certain=is_certain)


def _adjacent_literals(tokens: list[Token]) -> Iterator[range]:
    """The positions of each run of literals, with the macros that stand between them."""
    kinds = "".join(token.kind[0] for token in tokens)
    return (range(*run.span()) for run in re.finditer("s(?:w*s)*", kinds))


def _decoded(source: SourceFile, tokens: Sequence[Token]) -> StringBuilder:
    """The string that adjacent literals make up. A macro between them is a placeholder."""
    string = StringBuilder(source)
    for token in tokens:
        if token.kind != "string":
            string.add_hole(Span(token.start, token.end), token.text)
            continue
        prefix, _, rest = token.text.partition('"')
        # For a raw string, the quote is its opening, such as `"DOC(`. Its closing is just as long.
        is_raw = prefix.endswith("R")
        quote = f'"{rest.partition("(")[0]}(' if is_raw else '"'
        at, end = token.start + len(prefix) + len(quote), token.end - len(quote)
        string.literals.append(Literal(Span(at, end), prefix, quote))
        for match in re.compile(r"\r\n?" if is_raw else _ESCAPE).finditer(source.text, at, end):
            string.copy(at, match.start())
            for value, start, stop in [("\n", *match.span())] if is_raw else _unescaped(match):
                string.add(value, start, stop)
            at = match.end()
        string.copy(at, end)
    return string


def _unescaped(escape: re.Match[str]) -> Iterator[tuple[str, int, int]]:
    """Each character that an escape stands for, with its offsets."""
    code, start = escape[0][1:], escape.start()
    if not re.match(_BYTE, escape[0]):
        if code[0] in "uU" and len(code) > 1:
            yield chr(min(int(code[1:], 16), 0x10FFFF)), *escape.span()
        else:
            yield _SIMPLE_ESCAPES.get(code[0], code), *escape.span()
        return
    found = list(re.compile(_BYTE).finditer(escape.string, *escape.span()))
    data = bytes((int(byte[1], 8) if byte[1] else int(byte[2], 16)) % 256 for byte in found)
    used = 0
    for character in data.decode(errors="surrogateescape"):
        used += len(character.encode(errors="surrogateescape"))
        yield character, start, found[used - 1].end()
        start = found[used - 1].end()
