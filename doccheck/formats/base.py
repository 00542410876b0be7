"""What doccheck needs to know about a kind of file."""

import ast
import codecs
import os
import re
import unicodedata
from abc import ABC, abstractmethod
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
)

# Control characters, surrogates, and the separators that some tools take for line ends.
_UNPRINTABLE = frozenset({"Cc", "Cs", "Zl", "Zp"})
_NOT_PLAIN = re.compile(r"[^\t\n -~]")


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
    has_text = True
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
