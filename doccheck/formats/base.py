"""What doccheck needs to know about a kind of file."""

from __future__ import annotations

import ast
import codecs
import os
import re
import unicodedata
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from enum import Enum, auto
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple

from doccheck.config import Settings
from doccheck.model import (
    CannotEditError,
    Docstring,
    Edit,
    Literal,
    Markup,
    ParsedFile,
    Skip,
    SkipCause,
    SourceFile,
    Span,
    spliced,
)

# Control characters, surrogates, and the separators that some tools take for line ends.
_UNPRINTABLE = frozenset({"Cc", "Cs", "Zl", "Zp"})
_NOT_PLAIN = re.compile(r"[^\t\n -~]")
# Matches a name such as `add_docstr` or `SAMPLE_DOC`, but not `doctest` or `docker`.
DOC_WORD = re.compile(r"(?<!clean)doc(?!test|k|um)|documentation|^__test__$", re.IGNORECASE)


class Search(Enum):
    """What a file must hold to be worth reading."""

    PROMPTS = auto()  # A prompt or a block of code.
    MARKUP = auto()  # That, or the header of an Examples section.
    EVERYTHING = auto()  # Nothing: every file is read.

    def words(self, settings: Settings) -> tuple[str, ...]:
        """Looking for plain words one by one is ten times as fast as looking for a pattern."""
        blocks = (">>>", "code-block", "code::", "```", "~~~py", *settings.block_aliases)
        return blocks if self is Search.PROMPTS else (*blocks, "Exampl")


class Contents(NamedTuple):
    """The texts of a file that may hold examples, and the syntax tree of the code around them."""

    texts: list[tuple[Docstring, Markup]]
    tree: ast.Module | None = None


@dataclass(frozen=True, kw_only=True)
class Format(ABC):
    """Finds the texts with examples in one kind of file, spells edits and verifies a rewrite.

    Only `read` has to be written. Without `edit`, the files are never rewritten.

    Attributes:
        suffixes: Those of the files that a folder is searched for.
        named_suffixes: Those of the further files that are taken when a user names them.
        listed_suffixes: The same, but in a folder their examples are reported as skipped.
        why_listed: The reason that is given for those.
        has_text: False for a compiled module, whose docstrings only an import reveals.
        language: What to call it when a file is not valid.
        comment: How a comment is written, with `%s` for its text.
        is_module: Whether such a file is imported, so that its examples can see its globals.
    """

    suffixes: tuple[str, ...] = ()
    named_suffixes: tuple[str, ...] = ()
    listed_suffixes: tuple[str, ...] = ()
    why_listed = Skip(
        "this kind of file runs only when it is named, or under `include`", SkipCause.NOT_NAMED
    )
    has_text: bool = True

    language = "text"
    comment = "# %s"
    is_module = False

    @abstractmethod
    def read(self, source: SourceFile, search: Search, settings: Settings) -> Contents:
        """Raises SyntaxError if the file is not valid."""

    def may_hold(self, data: bytes, search: Search, settings: Settings) -> bool:
        """Whether a file is worth decoding. One with a null byte is, to have that reported."""
        words = (*search.words(settings), "\0")
        return search is Search.EVERYTHING or any(word.encode() in data for word in words)

    def searched_suffixes(self, settings: Settings) -> tuple[str, ...]:
        """Those of the files whose examples run when a folder holds them."""
        return self.suffixes if self.has_text or settings.import_docs else ()

    def encoding_of(self, data: bytes) -> str:
        return "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"

    def module_file(self, path: Path) -> Path | None:
        """The file of the module whose globals the examples see. Both paths are absolute."""
        return path if self.is_module else None

    def stated_name(self, path: Path) -> tuple[Path, list[str]] | None:
        """The import root and the packages of a module's file, if its format decides them."""
        return None

    def edit(self, docstring: Docstring, start: int, end: int, value: str) -> Edit:
        """The edit that makes `docstring.text[start:end]` read `value`."""
        raise CannotEditError("this kind of file is never rewritten")

    def harm(self, before: ParsedFile, after: ParsedFile, *, may_change_prose: bool) -> str | None:
        """What a rewrite has changed outside the examples, if anything."""
        return "this kind of file is never rewritten"

    def reach_of_comment(self, parsed: ParsedFile, offset: int) -> range | None:
        """The file lines that the comment whose text starts at `offset` is about, if one does."""
        return None


class StringBuilder:
    """Joins pieces of a file into one `Docstring`, keeping where each character came from."""

    def __init__(self, source: SourceFile) -> None:
        self.source = source
        self.literals: list[Literal] = []
        self._text = StringIO()
        self._runs: list[tuple[int, int, int]] = []
        self._holes: list[Span] = []

    def add(self, value: str, start: int, end: int) -> None:
        """Adds the text that the file spells between these offsets."""
        if value:
            self._runs.append((self._text.tell(), start, end))
            self._text.write(value)

    def copy(self, start: int, end: int) -> None:
        self.add(self.source.text[start:end], start, end)

    def add_hole(self, span: Span, shown: str = "{}") -> None:
        """Adds a placeholder, whose text is known only at run time."""
        self._holes.append(Span(self._text.tell(), self._text.tell() + len(shown)))
        self.add(shown, *span)

    def build(self, name: str = "", **fields: Any) -> Docstring:
        """`fields` are the further ones of the `Docstring`."""
        text, runs = self._text.getvalue(), tuple(self._runs) or ((0, 0, 0),)
        literals, holes = tuple(self.literals), tuple(self._holes)
        return Docstring(self.source, name, text, runs, literals, holes, **fields)


def head_of(file: Path, size: int) -> bytes:
    """The first bytes of a regular file. Anything that cannot be read counts as empty."""
    try:
        with open(file if os.path.isfile(file) else os.devnull, "rb") as stream:
            return stream.read(size)
    except OSError:
        return b""


def syntax_error(text: str, offset: int, message: str) -> SyntaxError:
    line, column = SourceFile(Path(), text).position(offset)
    return SyntaxError(message, (None, line, column, None))


def spelled(text: str, source: SourceFile, *, without_escapes: str = "") -> str:
    """`text` with an escape for each character that should not, or cannot, stand in the file.

    Args:
        without_escapes: What to call the place, if it has no escapes. Then those are refused.
    """

    def spell(match: re.Match[str]) -> str:
        character, encoding = match[0], source.encoding
        printable = unicodedata.category(character) not in _UNPRINTABLE
        if printable and character.encode(encoding, "ignore").decode(encoding) == character:
            return character
        if not without_escapes:
            return character.encode("unicode_escape").decode()
        cause = f"does not exist in {encoding}" if printable else "is not printable"
        raise CannotEditError(
            f"the character {character!a} {cause}, and {without_escapes} has no escapes"
        )

    return _NOT_PLAIN.sub(spell, text)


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
    """A kind of file whose examples stand in the string literals of a program."""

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
