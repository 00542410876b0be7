"""C, C++ and CUDA, whose string literals hold the docstrings of Python bindings.

The code around a string tells what it is for. This module knows how Python's C API, pybind11,
nanobind and Boost.Python attach a docstring. Nothing in such a file says under which name it is
imported, so its examples import what they need.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from doccheck.config import Settings
from doccheck.formats.base import Contents, Search, StringBuilder, spelled
from doccheck.formats.blocks import markup_of
from doccheck.formats.program import DOC_WORD, ProgramFormat, Token, syntax_error
from doccheck.model import CannotEditError, Docstring, Literal, SourceFile, Span

# The long patterns are compiled on first use, because most projects have no C++.
# Templates and kernel launches also end in ">>>", but not at the start of a line or of a string.
_PROMPT = rb'(?:[\r\n"]|\\n|"[^\s()]*\(|Examples?:+)(?:[ \t]|\\t)*>>>'
_SECTION = r"(?m)^\s*Examples?(?:::?|\s*\n\s*---+)\s*$"
# Numeric escapes stand for bytes, and it can take several of them to spell one character.
_BYTE = r"\\(?:([0-7]{1,3})|x([0-9a-fA-F]+))"
_LATER_BYTE = r"\\(?:2[0-7]{2}|x0*[89abAB][0-9a-fA-F](?![0-9a-fA-F]))"
_ESCAPE = rf"(?s){_BYTE}(?:{_LATER_BYTE})*|\\(?:\r\n|u[0-9a-fA-F]{{4}}|U[0-9a-fA-F]{{8}}|.)"
_SIMPLE_ESCAPES = dict(zip("abefnrtv\n\r", [*"\a\b\x1b\f\n\r\t\v", "", ""], strict=True))

_TOKEN = "|".join(
    [
        r"(?P<end>\r\n?|\n)",
        r"(?P<gap>[ \t\f\v]+|\\(?:\r\n?|\n)|//(?:[^\\\r\n]|\\(?:\r\n|.))*|/\*.*?(?:\*/|\Z))",
        r'(?P<raw>(?:u8|[uUL])?R"(?P<delimiter>[^\s()\\]{0,16})\((?P<body>.*?\)(?P=delimiter)")?)',
        r'(?P<string>(?:u8|[uUL])?"(?:[^"\\\r\n]|\\\r\n|\\.)*")',
        # A number may have apostrophes between its digits, which open no character literal.
        r"(?P<value>\d(?:'?\w|\.)*|(?:u8|[uUL])?'(?:[^'\\\r\n]|\\.)+')",
        r"(?P<word>\w+)",
        r"(?P<mark>::|->|[=!]=|.)",
    ]
)
_TYPES = frozenset({"class_", "classh", "enum_", "native_enum"})
_BINDS = re.compile(r"def(?:_\w+)?|add_(?:static_)?property|value")
_TABLES = frozenset(
    {"PyMethodDef", "PyGetSetDef", "PyMemberDef", "PyModuleDef", "PyTypeObject", "PyType_Slot"}
)
_DOC_FIELDS = frozenset({"tp_doc", "ml_doc", "m_doc", "__doc__"})
_DOC_AFFIX = re.compile(r"^_*doc_+|_+(?:doc|docs|docstr|docstring)_*$", re.IGNORECASE)
_PAIRS = {")": "(", "]": "[", "}": "{"}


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
    tokens = list(_compiled_tokens(source.text))
    places = _Places(tokens)
    # Adjacent strings ("s") are joined, also where words ("w") stand between them as macros.
    kinds = "".join(token.kind[0] for token in tokens)
    for run in re.finditer("s(?:w*s)*", kinds):
        parts = tokens[run.start() : run.end()]
        if not any(word in part.text for part in parts for word in words):
            continue
        string, place = _decoded(source, parts), places.of(run.start())
        text = string.build().text
        # A delimiter, as in R"DOC(...)DOC", is there for the author to say what the text is.
        has_doc_quote = any(DOC_WORD.search(part.quote) for part in string.literals)
        is_certain, name = place.is_attached or has_doc_quote, place.variable
        documents = is_certain or bool(
            name and (DOC_WORD.search(name) or re.search(_SECTION, text))
        )
        # The `>>>(` that ends a kernel launch is no prompt.
        if documents or ("\n" in text.strip() and re.search(r"(?m)^[^\S\n]*>>> ", text)):
            yield string.build(place.owner, is_documentation=documents, is_certain=is_certain)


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
            string.add("\n" if is_raw else _unescaped(match[0]), *match.span())
            at = match.end()
        string.copy(at, end)
    return string


def _unescaped(escape: str) -> str:
    if found := re.findall(_BYTE, escape):
        values = (int(octal, 8) if octal else int(hexadecimal, 16) for octal, hexadecimal in found)
        return bytes(value % 256 for value in values).decode(errors="surrogateescape")
    if escape[1] in "uU" and len(escape) > 2:
        return chr(min(int(escape[2:], 16), 0x10FFFF))
    return _SIMPLE_ESCAPES.get(escape[1], escape[1])


def _compiled_tokens(text: str) -> Iterator[Token]:
    """The code that may be compiled, without comments and the preprocessor's conditions.

    `#define NAME value` reads as `; NAME = value ;`, and other directives as nothing.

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
            closes = directive == "endif" or (dead == 1 and directive.startswith("el"))
            dead += directive.startswith("if") - closes
        elif directive == "if" and rest == ["0"] and len(line) == 3:
            dead = 1
        elif directive == "define" and rest:
            end, equals = (Token("mark", mark, line[0].start) for mark in ";=")
            yield from (end, line[2], equals, *line[3:], end)


def _lines(text: str) -> list[list[Token]]:
    lines: list[list[Token]] = [[]]
    for match in re.finditer(_TOKEN, text, re.DOTALL):
        kind = match.lastgroup or ""
        if kind == "raw" and not match["body"]:
            message = f'this raw string is never closed by ){match["delimiter"]}"'
            raise syntax_error(text, match.start(), message)
        if kind == "end":
            lines.append([])
        elif kind != "gap":
            lines[-1].append(Token("string" if kind == "raw" else kind, match[0], match.start()))
    return [line for line in lines if line]


class _Place(NamedTuple):
    """Where a string stands.

    Attributes:
        owner: The name of what it would document.
        is_attached: Whether the code shows that it becomes a docstring.
        variable: The variable or macro that it is the value of.
    """

    owner: str = ""
    is_attached: bool = False
    variable: str = ""


class _Places:
    """Answers by a token's position. Brackets may not pair up: both sides of `#ifdef` are read."""

    def __init__(self, tokens: list[Token]) -> None:
        self._texts = [*(token.text for token in tokens), ""]
        self._around: list[int] = []  # For each token the bracket that holds it, or -1.
        self._opener: dict[int, int] = {}  # For each closing bracket.
        self._uses: dict[str, list[int]] = defaultdict(list)  # For each word.
        # For each bracket, the first name in quotes among its first two arguments.
        self._names: dict[int, str] = defaultdict(str)
        opened, commas = [-1], Counter[int]()
        for at, (kind, text, _, _) in enumerate(tokens):
            if _PAIRS.get(text) == self._texts[opened[-1]]:
                self._opener[at] = opened.pop()
            self._around.append(opened[-1])
            commas[opened[-1]] += text == ","
            if text in ("(", "[", "{"):
                opened.append(at)
            elif kind == "word":
                self._uses[text].append(at)
            elif commas[opened[-1]] < 2 and re.fullmatch(r'"[\w.]+"', text):
                self._names[opened[-1]] = self._names[opened[-1]] or text[1:-1]

    def of(self, at: int) -> _Place:
        """For the value of a variable, that is the first place where the variable is attached."""
        place = self._directly(at)
        uses = map(self._directly, self._uses.get(place.variable, ()))
        return place if place.is_attached else next((use for use in uses if use.is_attached), place)

    def _directly(self, at: int) -> _Place:
        """Goes outwards through calls such as `dedent(...)`, to one that binds or to the top."""
        is_wrapped = False
        while True:
            before, bracket = list(self._item_before(at)), self._around[at]
            if equals := next((left for left in before if self._texts[left] == "="), None):
                return self._assigned(equals, bracket, is_wrapped)
            if self._texts[bracket] == "{" and self._is_table(bracket):
                return _Place(self._names[bracket], True)
            if self._texts[bracket] != "(":
                return _Place()
            if place := self._passed(bracket):
                return place
            at, is_wrapped = bracket, is_wrapped or self._callee(bracket) != "string"

    def _assigned(self, equals: int, bracket: int, is_wrapped: bool) -> _Place:
        target = self._opener.get(equals - 1, equals) - 1  # Steps over `[]`, `()` or `("__doc__")`.
        name, inside = self._texts[target], "".join(self._texts[target + 1 : equals])
        if name in _DOC_FIELDS or (name, inside) in (("doc", "()"), ("attr", '("__doc__")')):
            return _Place(self._type_behind(target - 1), True)
        # Among the arguments of a call it is a default value, as in `py::arg("text") = "..."`.
        if self._texts[bracket] == "(" or name not in self._uses:
            return _Place()
        return _Place(
            _DOC_AFFIX.sub("", name),
            variable="" if is_wrapped and "doc" not in name.lower() else name,
        )

    def _passed(self, bracket: int) -> _Place | None:
        callee, start = self._callee(bracket), self._start_of_callee(bracket)
        if callee == "PyDoc_STRVAR":
            return _Place(_DOC_AFFIX.sub("", self._texts[bracket + 1]), True)
        if callee == "PyDoc_STR":
            return self._directly(bracket)._replace(is_attached=True)
        if self._is_type(bracket):
            return _Place(self._names[bracket], True)
        is_method = self._texts[start - 1] in (".", "->")
        if _BINDS.fullmatch(callee) and (is_method or callee == "def"):
            name = self._names[bracket] or "__init__"
            return _Place(".".join(filter(None, (self._type_behind(start - 1), name))), True)
        return None

    def _item_before(self, at: int) -> Iterator[int]:
        """The tokens back to the start of the argument or statement, without those in brackets."""
        while (at := at - 1) > self._around[at + 1] and self._texts[at] not in (",", ";", "}"):
            yield at
            at = self._opener.get(at, at)

    def _start_of_callee(self, bracket: int) -> int:
        """The position of the name before a bracket, and before any template arguments."""
        texts, at, depth = self._texts, bracket - 1, 0
        while at > 0 and (depth or texts[at] == ">") and texts[at] not in (";", "{", "}"):
            depth += (texts[at] == ">") - (texts[at] == "<")
            at -= 1
        return at

    def _callee(self, bracket: int) -> str:
        return self._texts[self._start_of_callee(bracket)]

    def _is_type(self, bracket: int) -> bool:
        """Whether the bracket is that of `class_<T>(` or of `class_<T> variable(`."""
        return not _TYPES.isdisjoint((self._callee(bracket), self._callee(bracket - 1)))

    def _is_table(self, brace: int) -> bool:
        outer = self._around[brace]
        declarations = [brace, outer] if self._texts[outer] == "{" else [brace]
        return any(
            self._texts[at] in _TABLES for start in declarations for at in self._item_before(start)
        )

    def _type_behind(self, dot: int) -> str:
        """The Python name of the class that the calls before this dot bind to, if it shows."""
        while self._texts[dot] in (".", "->") and (bracket := self._opener.get(dot - 1)):
            if self._is_type(bracket):
                return self._names[bracket]
            dot = self._start_of_callee(bracket) - 1
        # The chain may start at a variable, whose nearest declaration counts.
        variable = self._texts[dot - 1] if self._texts[dot] in (".", "->") else ""
        earlier = [at for at in self._uses.get(variable, ()) if at < dot - 1]
        for use in reversed(earlier):
            if self._texts[use + 1] in ("(", "="):
                bracket = next((at for at in range(use + 1, dot) if self._texts[at] == "("), use)
                return self._names[bracket] if self._is_type(bracket) else ""
            if self._texts[use - 1] == "&":
                break  # A parameter, which is bound in another function.
        return ""
