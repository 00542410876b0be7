"""What Markdown and reStructuredText share: the file is one text, whose containers hold blocks."""

import re
from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Mapping

from doccheck.config import Settings
from doccheck.formats.base import Contents, Format, Search, StringBuilder, spelled
from doccheck.model import (
    LINE_END,
    Block,
    Docstring,
    Edit,
    Line,
    Markup,
    ParsedFile,
    SourceFile,
    next_blank,
)

_OPENS_COMMENT = re.compile(r"[\s>]*(?:<!--|\.\.|\{/\*)\s*")
# What opens a directive or a fence of Python, in any markup.
_OPENS_BLOCK = re.compile(rb"::|(?:```|~~~)[ \t]*(?:\{|i?py)", re.IGNORECASE)


class Page:
    """The rows of a file while a parser takes the containers' markers off them, and what it finds.

    Attributes:
        aliases: The `block-aliases` setting.
        texts: What is left of each row.
        prefixes: By row, what a new line below it needs to stay in its container, such as "> ".
        blocks: The code blocks, by the row that opens them.
        breaks: See `Markup`, as for `structure`.
    """

    def __init__(self, source: SourceFile, aliases: Mapping[str, str]) -> None:
        self._source, self.aliases = source, aliases
        self.written = LINE_END.split(source.text)
        self.texts = list(self.written)
        # The first and the end column of what is left of each row. Its text may add spaces.
        self._kept = [(0, len(text)) for text in self.written]
        self.prefixes: dict[int, str] = {}
        self.blocks: dict[int, Block] = {}
        self.breaks: set[int] = set()
        self.structure: list[object] = []

    def keep_end(self, row: int, content: str) -> None:
        """Drops the start of a row. `content` is what stays: its end, behind any spaces."""
        text, length = self.texts[row], len(content.lstrip(" "))
        if content == text:
            return
        before, indent = text[: len(text) - length], len(content) - length
        spaces = min(len(before) - len(before.rstrip(" ")), indent)
        start, end = self._kept[row]
        self._kept[row] = (max(end - length - spaces, start), end)
        self.texts[row] = " " * indent + text[len(before) :]

    def drop_end(self, row: int, length: int) -> None:
        """Drops the last characters of a row, such as a closing tag."""
        start, end = self._kept[row]
        self._kept[row], self.texts[row] = (start, end - length), self.texts[row][:-length]

    def dropped_start(self, row: int) -> str:
        """What has been taken off the start of a row, which may end with a part of a tab."""
        start, end = self._kept[row]
        padding, dropped = len(self.texts[row]) - (end - start), self.written[row][:start]
        return dropped.expandtabs(4)[:-padding] if padding else dropped

    def lines(self, rows: range) -> list[Line]:
        """The rows as the recogniser of blocks takes them. They have no place in a text yet."""
        widened = ((text, text.expandtabs()) for text in self.texts[rows.start : rows.stop])
        return [Line(0, text, len(wide) - len(wide.lstrip())) for text, wide in widened]

    def docstring(self) -> Docstring:
        """What is left of the rows, as one text."""
        string, line_end = StringBuilder(self._source), 0
        for row, offset in enumerate(self._source.line_starts):
            text, (start, end) = self.texts[row], self._kept[row]
            # A line end covers the next row's prefix, so deleting a line deletes its prefix.
            string.add("\n" if row else "", line_end, offset + start)
            string.add(" " * (len(text) - (end - start)), offset + start, offset + start)
            string.copy(offset + start, offset + end)
            line_end = offset + len(self.written[row])
        return string.build(prefixes=self.prefixes)


class PageFormat(Format):
    """A documentation file. A subclass only has to `parse` it."""

    has_directives = True

    @abstractmethod
    def parse(self, page: Page) -> None:
        """Finds the page's blocks, and takes the containers' markers off its rows."""

    def may_hold(self, data: bytes, search: Search, settings: Settings) -> bool:
        return super().may_hold(data, search, settings) or bool(_OPENS_BLOCK.search(data))

    def read(self, source: SourceFile, search: Search, settings: Settings) -> Contents:
        page = Page(source, settings.block_aliases)
        self.parse(page)
        markup = Markup(
            page.blocks.get,
            openers=page.blocks,
            breaks=sorted(page.breaks),
            has_sections=False,
            has_directives=self.has_directives,
            structure=page.structure,
        )
        return Contents([(page.docstring(), markup)])

    def edit(self, docstring: Docstring, start: int, end: int, value: str) -> Edit:
        source, span, row = docstring.source, docstring.span(start, end), docstring.row_at(start)
        prefixes = docstring.prefixes or {}
        above = row
        while above and above not in prefixes and docstring.lines[above].is_blank:
            above -= 1
        prefix = prefixes.get(above, "")
        first, *rest = spelled(value, source, without_escapes="a documentation file").split("\n")
        if first and prefix and not docstring.lines[row].text:
            # A blank line may lack part of its container's prefix, which it needs once it has text.
            span, first = span._replace(start=source.line_starts[row]), prefix + first
        rest = [prefix + line if line else prefix.rstrip() for line in rest]
        if rest and value.endswith("\n") and docstring.text[end : end + 1] not in ("", "\n"):
            rest[-1] = prefix
        return Edit(span, source.line_end(span.start).join([first, *rest]))

    def harm(self, before: ParsedFile, after: ParsedFile, *, may_change_prose: bool) -> str | None:
        old, new = (parsed.docstrings[0].markup.structure for parsed in (before, after))
        if may_change_prose or old == new:
            return None
        return "it would change how the page around the example is rendered"

    def reach_of_comment(self, parsed: ParsedFile, offset: int) -> range | None:
        """A comment in a page is about the block or paragraph below it."""
        source, [page] = parsed.source, parsed.docstrings
        line, lines = source.line_at(offset), page.docstring.lines
        is_comment = _OPENS_COMMENT.fullmatch(source.text, source.line_starts[line - 1], offset)
        if not is_comment or page.code_block_at(line - 1):
            return None
        row = next((row for row in range(line, len(lines)) if lines[row].text.strip()), line)
        at = bisect_left(page.blocks, row, key=lambda block: block.header)
        if at < len(page.blocks) and page.blocks[at].header == row:
            return range(line, page.blocks[at].body.stop + 1)
        return range(line, next_blank(lines, row) + 1)
