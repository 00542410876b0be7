"""Files, the strings in them, and positions.

An *offset* counts characters of a decoded file. An *index* counts characters of a string's value,
in which escapes are decoded and line ends are LF. `Docstring` maps the second to the first.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, repeat
from pathlib import Path
from typing import NamedTuple

# str.splitlines would also split at form feeds and others, which Python's parser leaves alone.
LINE_END = re.compile(r"\r\n?|\n")
# A rule or a conflict marker made of ">" is no prompt.
PROMPT = re.compile(r"\s*>>>(?!>>|>\s*$)")


class Span(NamedTuple):
    start: int
    end: int


class Module(NamedTuple):
    """The name that a file goes by, and the folders to put on `sys.path` for it, in order.

    Attributes:
        is_importable: False for a page, whose examples have no module to see.
    """

    name: str
    roots: tuple[str, ...]
    is_importable: bool = True


@dataclass(frozen=True, eq=False)
class SourceFile:
    """A decoded file. `text` keeps its line ends, and `encoding` restores a byte-order mark."""

    path: Path
    text: str = field(repr=False)
    encoding: str = "utf-8"

    @cached_property
    def line_starts(self) -> list[int]:
        if "\r" not in self.text:  # This usual case takes a third of the time.
            return [*accumulate([len(line) + 1 for line in self.text.split("\n")], initial=0)][:-1]
        return [0, *(match.end() for match in LINE_END.finditer(self.text))]

    @cached_property
    def digest(self) -> str:
        """Identifies the content, whichever line ends a checkout gave it."""
        import hashlib

        data = self.text.replace("\r\n", "\n").encode(errors="replace")
        return hashlib.sha256(data).hexdigest()[:16]

    def line_at(self, offset: int) -> int:
        return bisect_right(self.line_starts, offset)

    def position(self, offset: int) -> tuple[int, int]:
        """The line and column of an offset, both counted from 1."""
        line = self.line_at(offset)
        return line, offset - self.line_starts[line - 1] + 1

    def line_text(self, line: int) -> str:
        starts = self.line_starts
        end = starts[line] if line < len(starts) else None
        return self.text[starts[line - 1] : end].rstrip("\r\n")

    def line_end(self, offset: int) -> str:
        """The line end in use at `offset`. A last line without one goes by the line above it."""
        after = self.line_starts[min(self.line_at(offset), len(self.line_starts) - 1)]
        if self.text.endswith("\r\n", 0, after):
            return "\r\n"
        return self.text[after - 1] if after else "\n"


class Literal(NamedTuple):
    """A string token: the offsets of what stands between its quotes, and how text is escaped.

    `template` is "{" where braces are doubled, as in an f-string, and "%" where percent signs are.
    """

    body: Span
    prefix: str
    quote: str
    template: str = ""

    @property
    def raw(self) -> bool:
        return "r" in self.prefix.lower()

    @property
    def is_interpolated(self) -> bool:
        return not {"f", "t"}.isdisjoint(self.prefix.lower())


class Line(NamedTuple):
    """A line of a docstring. `start` is its index, and `indent` its width with tabs expanded."""

    start: int
    text: str
    indent: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def content_start(self) -> int:
        return self.end - len(self.text.lstrip())

    @property
    def is_blank(self) -> bool:
        return not self.text.strip()

    @property
    def is_prompt(self) -> bool:
        return PROMPT.match(self.text) is not None


@dataclass(frozen=True, eq=False)
class Docstring:
    """The value of a string that may hold examples, or the whole text of a documentation file.

    Attributes:
        name: What it documents, relative to the module; empty for the module itself.
        runs: The source map. Each is (index, offset, end offset) and lasts until the next one. If
            its lengths in value and file agree, it maps character by character. Any other is one
            escape or placeholder.
        literals: Its tokens. Empty for a page and for text taken from an imported object.
        holes: Indexes of placeholders, whose text is known only at run time.
        is_documentation: False for a string that merely holds prompts, such as a message or test
            data. That is reported, but never run, linted or rewritten.
        is_certain: False where only a name suggests that it is documentation. That is checked, but
            never rewritten.
        prefixes: For a page, what its containers put before each row that has text. Otherwise None.
    """

    source: SourceFile
    name: str
    text: str = field(repr=False)
    runs: tuple[tuple[int, int, int], ...] = field(repr=False)
    literals: tuple[Literal, ...] = ()
    holes: tuple[Span, ...] = ()
    is_documentation: bool = True
    is_certain: bool = True
    prefixes: Mapping[int, str] | None = field(default=None, repr=False)

    @cached_property
    def lines(self) -> list[Line]:
        texts = self.text.split("\n")
        starts = accumulate([len(text) + 1 for text in texts], initial=0)
        widened = [text.expandtabs() for text in texts] if "\t" in self.text else texts
        indents = [len(text) - len(text.lstrip()) for text in widened]
        # This makes each line without a call of Python code, which halves the time.
        lines = list(map(tuple.__new__, repeat(Line), zip(starts, texts, indents, strict=False)))
        if lines[0].text and not lines[0].indent and self.prefixes is None:
            # The first line starts at the quotes, so it belongs at the margin of the others.
            lines[0] = lines[0]._replace(indent=least_indent(lines[1:]))
        return lines

    @cached_property
    def file_lines(self) -> Sequence[int]:
        """The line of the file that each row stands on."""
        if self.source.text[self.runs[0][1] : self.runs[-1][2]] == self.text:
            # Most docstrings have no escapes, and looking up each row is slow.
            return range(self.line_number(0), self.line_number(0) + len(self.lines))
        return [self.line_number(line.content_start) for line in self.lines]

    def offset(self, index: int) -> int:
        """Where the character at `index` starts in the file."""
        return self._written(index).start if index < len(self.text) else self.runs[-1][2]

    def span(self, start: int, end: int) -> Span:
        """The offsets of the file text that spells `text[start:end]`."""
        first = self.offset(start)
        return Span(first, self._written(end - 1).end if end > start else first)

    def row_at(self, index: int) -> int:
        return bisect_right(self.lines, index, key=lambda line: line.start) - 1

    def line_number(self, index: int) -> int:
        return self.source.line_at(self.offset(index))

    def row_span(self, row: int) -> Span:
        """The offsets of a row's text, without the white space around it."""
        line = self.lines[row]
        return self.span(line.content_start, line.content_start + len(line.text.strip()))

    def margin_of(self, row: int) -> str:
        """The white space that puts a new line level with `row`."""
        line = self.lines[row]
        if not row and line.indent and not line.text[:1].isspace():
            # The first line starts at the quotes, and is level with the least indented other.
            others = (other for other in self.lines[1:] if not other.is_blank)
            line = min(others, key=lambda other: other.indent)
        return line.text[: line.content_start - line.start]

    def has_hole(self, start: int, end: int) -> bool:
        return any(hole.start < end and start < hole.end for hole in self.holes)

    def _written(self, index: int) -> Span:
        number = bisect_right(self.runs, (index + 1,)) - 1
        first, offset, end = self.runs[number]
        stop = self.runs[number + 1][0] if number + 1 < len(self.runs) else len(self.text)
        if stop - first != end - offset:
            return Span(offset, end)
        return Span(offset + index - first, offset + index - first + 1)


def least_indent(lines: Iterable[Line], default: int = 0) -> int:
    """The margin of the lines that are not blank."""
    return min((line.indent for line in lines if line.text.strip()), default=default)


def next_blank(lines: list[Line], first: int) -> int:
    """The first blank row from `first` on, or else the number of rows."""
    return next((row for row in range(first, len(lines)) if lines[row].is_blank), len(lines))


def next_filled(lines: list[Line], first: int) -> int:
    """The first row with text from `first` on, or else the number of rows."""
    return next((row for row in range(first, len(lines)) if lines[row].text.strip()), len(lines))


def trimmed(lines: list[Line], start: int, end: int) -> range:
    """The rows from `start` up to `end`, without the blank ones at either side."""
    while start < end and lines[start].is_blank:
        start += 1
    while start < end and lines[end - 1].is_blank:
        end -= 1
    return range(start, end)


def end_of_indented(lines: list[Line], first: int, indent: int) -> int:
    """The first row from `first` on whose text is not indented by more than `indent`."""
    rows = range(first, len(lines))
    ends = (row for row in rows if lines[row].indent <= indent and lines[row].text.strip())
    return next(ends, len(lines))
