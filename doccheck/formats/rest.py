"""reStructuredText.

doccheck reads it with rules of its own, because docutils gives up on the malformed blocks that lint
is meant to find. The tests hold those rules against docutils.
"""

import re
from collections.abc import Mapping

from doccheck.formats.blocks import code_block_at
from doccheck.formats.page import Page, PageFormat
from doccheck.model import (
    PYTHON_LABELS,
    Block,
    BlockKind,
    Line,
    end_of_indented,
    least_indent,
    trimmed,
)

# The text behind a bullet or a number sets the indentation of its item.
_ITEM = re.compile(
    r"\s*(?:(?:[-*+\u2022\u2023\u2043]|\(?(?:\d+|#|[a-zA-Z]|[ivxlcdm]+|[IVXLCDM]+)[.)]) +)+"
)
# Behind a field's name, a footnote's label or a directive, the lines below set it.
_LABEL = re.compile(r"\s*(?::[^:`\s][^:`]*:|\.\. +\[[^]\s]+\]|\.\. +[\w:-]+::) +")
_HIGHLIGHT = re.compile(r"\s*\.\. +highlight:: *(\S+)")
_STARTS_CODE = (">>>", ".. ", "```")


class ReStructuredText(PageFormat):
    """Also the format of any text file whose suffix no other format claims."""

    comment = ".. %s\n"
    suffixes = (".rst",)
    listed_suffixes = (
        *(".txt", ".text", ".rest", ".doctest", ".in"),
        *(".adoc", ".asciidoc", ".org", ".tex"),
    )

    def parse(self, page: Page) -> None:
        read_rest(page, range(len(page.texts)))


FORMATS = (ReStructuredText(),)


def read_rest(page: Page, rows: range) -> None:
    """Finds the code blocks in those rows of a page that are reStructuredText."""
    lines, at = page.lines(rows), 0
    language = ""  # That of the blocks which name none.
    while at < len(lines):
        if lines[at].is_blank:
            at += 1
            continue
        item = _without_marker(lines, at)
        if item is not lines[at] and item.text.lstrip().startswith(_STARTS_CODE):
            page.structure.append(lines[at].text[: len(lines[at].text) - len(item.text.lstrip())])
            page.keep_end(rows[at], item.text)
            lines[at] = item
        if lines[at].is_prompt:
            at = _end_of_paragraph(lines, at)
        elif block := _block_at(lines, at, item, page.aliases):
            at = _add(page, lines, block._replace(label=block.label or language), rows.start)
        else:
            if highlight := _HIGHLIGHT.match(lines[at].text):
                language = highlight[1].lower() if highlight[1].lower() in PYTHON_LABELS else ""
            at += 1


def _without_marker(lines: list[Line], row: int) -> Line:
    """A row with spaces in place of the markers that open list items, fields and footnotes."""
    line = lines[row]
    while marker := _ITEM.match(line.text) or _LABEL.match(line.text):
        width = len(marker[0].expandtabs())
        if marker.re is _LABEL:
            # What stands behind `code-block` is its language, or a mistake for lint to report.
            if "code" in marker[0].partition("..")[2]:
                break
            body = lines[row + 1 : end_of_indented(lines, row + 1, line.indent)]
            width = least_indent(body, default=width)
        line = Line(0, " " * width + line.text[marker.end() :], width)
    return line


def _block_at(
    lines: list[Line], row: int, paragraph: Line, aliases: Mapping[str, str]
) -> Block | None:
    """The code block that opens at a row. `paragraph` is that row without its marker."""
    text, above = paragraph.text.strip(), lines[row - 1].text.strip() if row else ""
    if not text.strip("`") and 0 < len(above) <= len(text):
        return None  # The backticks underline a title.
    if block := code_block_at(lines, row, aliases):
        return block
    if not text.endswith("::") or text.startswith((".. ", "# doctest-", "% doctest-")):
        return None
    body = trimmed(lines, row + 1, end_of_indented(lines, row + 1, paragraph.indent))
    # Without a blank line below, it is a term of a definition list, whose body is more markup.
    return Block(BlockKind.LITERAL, "", row, body) if body and body.start > row + 1 else None


def _add(page: Page, lines: list[Line], block: Block, shift: int) -> int:
    """Puts a block on the page, where rows count `shift` higher. Returns where to read on."""
    body, header = block.body, block.header
    is_level = (
        block.kind is BlockKind.DIRECTIVE
        and bool(body)
        and lines[body.start].indent <= lines[header].indent
    )
    if is_level and lines[body.start].is_prompt:
        # Nothing marks the end of code that was never indented, so it ends where prose begins.
        after_gaps = (row for row in body if lines[row].text.strip() and lines[row - 1].is_blank)
        prose = (
            row for row in after_gaps if not lines[row].text.lstrip().startswith((">>>", "..."))
        )
        body = trimmed(lines, body.start, next(prose, body.stop))
    closer = None if block.closer is None else block.closer + shift
    body = range(body.start + shift, body.stop + shift)
    page.blocks[header + shift] = block._replace(header=header + shift, body=body, closer=closer)
    page.breaks.add(header + shift)
    if is_level:
        return header + 1
    page.breaks.add(body.stop)
    return max(header + 1, body.stop - shift, (block.closer or 0) + 1)


def _end_of_paragraph(lines: list[Line], first: int) -> int:
    rows, indent = range(first, len(lines)), lines[first].indent
    ends = (row for row in rows if lines[row].is_blank or lines[row].indent < indent)
    return next(ends, len(lines))
