"""Cython. Its examples see the compiled module, which the project has to build.

A file is written again as Python, so that its docstrings are found by the same rules. Each line
keeps its number, and each string its column. A definition keeps its name. Any other statement stays
if it is Python, and otherwise loses all but its strings.
"""

import ast
import keyword
import os
import re
from collections.abc import Iterator
from itertools import chain, pairwise
from pathlib import Path

from doccheck.config import Settings
from doccheck.formats.base import Contents, Search, head_of
from doccheck.formats.blocks import markup_of
from doccheck.formats.program import Token, syntax_error
from doccheck.formats.python import Python
from doccheck.formats.python_strings import find_docstrings
from doccheck.model import LINE_END, Edit, SourceFile, Span, limits, spliced
from doccheck.syntax.parsing import is_python, parse_python

_INCLUDE = r"""(?:^|[\r\n])[ \t]*include[ \t]*["']([^"'\r\n]+)"""
_STRINGS = [rf"{q * 3}(?:[^{q}\\]|\\.|{q}(?!{q * 2}))*{q * 3}" for q in "'\""]
_STRINGS += [rf"(?!{q * 3}){q}(?:[^{q}\\\r\n]|\\\r\n|\\.)*{q}" for q in "'\""]
_TOKEN = "|".join(
    [
        r"(?P<gap>[ \t\f]+|\\(?:\r\n?|\n)|#[^\r\n]*)",
        r"(?P<end>\r\n?|\n)",
        rf"(?P<string>[A-Za-z]{{0,2}}(?:{'|'.join(_STRINGS)}))",
        r"(?P<word>\w+)",
        r"(?P<mark>[-+*/%&|^<>=!:]=|.)",
    ]
)
_DECLARING = frozenset({"cdef", "cpdef", "ctypedef"})
_MODIFIERS = _DECLARING | {"inline", "public", "api", "static", "const", "volatile"}
_TYPES = frozenset({"class", "cppclass", "struct", "union", "enum", "fused"})
_OPENS_BLOCK = _DECLARING | {"def", "async", "class", "if", "elif", "else"}
_OPENS_BLOCK |= {"for", "while", "with", "try", "except"}


class Cython(Python):
    language = "Cython"
    suffixes = ()
    named_suffixes = (".pyx", ".pxd", ".pxi")

    def encoding_of(self, data: bytes) -> str:
        # This directive looks like a declaration of the file's encoding, but is none.
        return super().encoding_of(data.replace(b"c_string_encoding", b""))

    def read(self, source: SourceFile, search: Search, settings: Settings) -> Contents:
        outline = _Outline(source.text)
        docstrings = find_docstrings(source, outline.tree, search.words(settings))
        texts = [(text, markup_of(text, settings)) for text in docstrings]
        return Contents(texts, outline.seen_from_python())

    def is_same_program(self, before: str, after: str) -> bool:
        return before == after  # Python's parser cannot compare Cython.

    def module_file(self, path: Path) -> Path | None:
        if path.suffix.lower() == ".pxd":
            # It belongs to the module of its name, unless it only declares a C library.
            return next(filter(os.path.isfile, map(path.with_suffix, (".pyx", ".py"))), None)
        if path.suffix.lower() == ".pxi":
            # It is part of the module that includes it, in its folder or the one above.
            near = (file for folder in path.parents[:2] for file in sorted(folder.glob("*.pyx")))
            return next((module for module in near if path in _included_by(module)), None)
        return path


FORMATS = (Cython(),)


def _included_by(module: Path) -> set[Path]:
    found, waiting = set[Path](), [module]
    while waiting:
        file = waiting.pop()
        names = re.findall(_INCLUDE, head_of(file, limits.FILE_BYTES).decode(errors="replace"))
        new = {Path(os.path.normpath(file.parent / name)) for name in names} - found
        found |= new
        waiting += new
    return found


def _logical_lines(text: str) -> list[list[Token]]:
    """The tokens of each line. Raises SyntaxError for a string or bracket that is never closed."""
    lines: list[list[Token]] = [[]]
    opened: list[int] = []
    for match in re.finditer(_TOKEN, text, re.DOTALL):
        kind, written = match.lastgroup or "", match[0]
        if written in ("'", '"'):
            raise syntax_error(text, match.start(), "this string is never closed")
        if written in (")", "]", "}") and opened:
            opened.pop()
        if kind not in ("gap", "end"):
            lines[-1].append(Token(kind, written, match.start(), len(opened)))
        elif kind == "end" and not opened:
            lines.append([])
        if written in ("(", "[", "{"):
            opened.append(match.start())
    if opened:
        raise syntax_error(text, opened[-1], f"'{text[opened[-1]]}' is never closed")
    return [line for line in lines if line]


class _Outline:
    """`tree` is that of the Python which stands for a file. A broken file raises SyntaxError."""

    def __init__(self, text: str) -> None:
        lines = _logical_lines(text)
        self._text = text = spliced(text, _old_prefixes(lines))
        self._only_in_c: set[str] = set()
        self._has_unseen_names = False
        self.tree = parse_python(spliced(text, self._edits(lines)))

    def seen_from_python(self) -> ast.Module:
        """The tree without the top-level functions that only C can call."""
        body = [
            node for node in self.tree.body if getattr(node, "name", None) not in self._only_in_c
        ]
        # A star import that cannot be followed tells lint that the module may define any name.
        unknown = ast.ImportFrom("<included>", [ast.alias("*")], 0)
        return ast.Module([*body, unknown] if self._has_unseen_names else body, [])

    def _edits(self, lines: list[list[Token]]) -> Iterator[Edit]:
        """Goes upwards, because a decorator can only stay above a definition."""
        is_above_definition = False
        for above, line in reversed([*pairwise([[], *lines])]):
            written = self._written(line)
            if line[0].text == "@":
                code = written if is_above_definition and is_python(written[1:].lstrip()) else ""
            else:
                # A string at the top of an `extern` block is C, which Cython copies to its output.
                is_extern = [token.text for token in above[:3]] == ["cdef", "extern", "from"]
                is_c = is_extern and line[0].kind == "string"
                code = "pass" if is_c else self._block(line) or self._statement(line)
                is_above_definition = code.startswith(("def ", "class "))
            lost = LINE_END.findall(written)[len(LINE_END.findall(code)) :]
            yield Edit(Span(line[0].start, line[-1].end), code + "".join(lost))

    def _block(self, line: list[Token]) -> str | None:
        """The Python for a line that opens a block. The body may stand on the same line."""
        colon = _block_colon(line)
        if colon is None:
            return None
        header, body = self._header(line[: colon + 1]), line[colon + 1 :]
        if not body:
            return header
        code = self._in_front(header, line[0], body)
        return code if code and is_python(code) else f"{header} pass"

    def _header(self, tokens: list[Token]) -> str:
        words = [token.text for token in tokens]
        name = _defined_name(tokens)
        self._has_unseen_names |= words[:2] == ["cpdef", "enum"]
        if not name:
            # A loop or a `with` binds names, so it stays if it can.
            written = self._written(tokens)
            stays = words[0] in ("for", "with") and is_python(f"{written} pass")
            return written if stays else "if 1:"
        if _TYPES.intersection(words[: words.index(name)]):
            return f"class {name}:"
        is_indented = self._text[tokens[0].start - 1 : tokens[0].start].strip("\r\n")
        if words[0] == "cdef" and not is_indented:
            self._only_in_c.add(name)
        return f"def {name}():"

    def _statement(self, line: list[Token]) -> str:
        written = self._written(line)
        if is_python(written):
            return written
        self._has_unseen_names |= line[0].text in ("include", "cpdef")
        equals = _outside_brackets(line, "=")
        if equals and _is_name(name := line[equals - 1].text):
            # A declaration such as `cdef char *doc = "..."` keeps its string.
            code = self._in_front(name, line[0], line[equals:])
            if code and any(token.kind == "string" for token in line[equals:]) and is_python(code):
                return code
            if equals == 1 and ">>>" not in written:
                return f"{name} = 0"
        return self._only_strings(line)

    def _only_strings(self, line: list[Token]) -> str:
        """Of a statement that is not Python, only a list of its strings with prompts is left."""
        strings, at = "", line[0].start + 1
        for token in line[1:]:
            if token.kind == "string" and ">>>" in token.text:
                gap = self._text[at : token.start].encode()
                strings += re.sub(rb"[^\r\n]", b" ", gap).decode() + self._written([token])
                at = token.end
        return f"[{strings}]" if strings and is_python(f"[{strings}]") else "pass"

    def _written(self, tokens: list[Token]) -> str:
        return self._text[tokens[0].start : tokens[-1].end]

    def _in_front(self, code: str, first: Token, kept: list[Token]) -> str | None:
        """`code` and the tokens `kept`, if there is room for those to stay in their column."""
        replaced = self._text[first.start : kept[0].start]
        room = len(replaced.encode()) - len(code.encode())  # The parser counts bytes.
        if room < 0 or LINE_END.search(replaced):
            return None
        return code + " " * room + self._written(kept)


def _old_prefixes(lines: list[list[Token]]) -> Iterator[Edit]:
    """Cython still takes `ur"text"`. That becomes `r" text"`, which is just as long."""
    for token in chain.from_iterable(lines):
        if opening := re.match(r"[uU]([rR](?:'''|\"\"\"|['\"]))", token.text):
            yield Edit(Span(token.start, token.start + opening.end()), f"{opening[1]} ")


def _is_name(word: str) -> bool:
    return word.isidentifier() and not keyword.iskeyword(word)


def _block_colon(line: list[Token]) -> int | None:
    """The position of the colon behind which a block begins, if the line opens one."""
    if line[-1].text == ":":
        return len(line) - 1
    return _outside_brackets(line, ":") if line[0].text in _OPENS_BLOCK else None


def _outside_brackets(line: list[Token], mark: str) -> int | None:
    """The position of the first such mark that stands in no bracket."""
    found = (at for at, token in enumerate(line) if token.text == mark and not token.depth)
    return next(found, None)


def _defined_name(header: list[Token]) -> str | None:
    """The function, property or type that a block's header defines."""
    words = [token.text for token in header if not token.depth and token.text != "async"]
    if words[0] in ("def", "class", "property"):
        return words[1] if _is_name(words[1]) else None
    if words[0] not in _DECLARING:
        return None
    pairs = list(pairwise(words))
    types = (name for word, name in pairs if word in _TYPES and _is_name(name))
    # A bracket behind a modifier opens the type of a tuple, not the parameters.
    functions = (
        name for name, mark in pairs if mark == "(" and name not in _MODIFIERS and _is_name(name)
    )
    return next(functions, None) or next(types, None)
