"""Recognises the markup of docstrings and reStructuredText: headers, directives and fences.

It also takes markup that is slightly wrong, so that lint can report it and format can correct it.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

from doccheck.config import Settings
from doccheck.formats.options import (
    INVISIBLE,
    as_directive,
    only_shown,
    with_attributes,
)
from doccheck.model import (
    OPT_OUT_HEADERS,
    Block,
    BlockKind,
    Docstring,
    Line,
    Markup,
    end_of_indented,
    least_indent,
    next_blank,
    next_filled,
    trimmed,
)

_HEADER = re.compile(rf"(Examples?|Doctest|{'|'.join(OPT_OUT_HEADERS)})\s*::?")
_DIRECTIVE = re.compile(r"\.\.\s*(?:code-block|code|sourcecode)\s*::?\s*([\w+#-]*)[\s:]*")
_OTHER_DIRECTIVE = re.compile(rf"\.\. +({INVISIBLE}(?=:)|[\w-]+(?= ?::)) ?::?(.*)")
OPTION = re.compile(r":[\w-]+:(?:\s.*)?")
FENCE_OPENER = re.compile(r"(`{3,}|~{3,})\s*(?:\{code-(?:block|cell)\}\s*)?\{?\.?([\w+#-]*)[^`]*")
UNDERLINE = re.compile(r"-{3,}|={3,}")
_OTHER_HEADER = re.compile(r"[A-Z][A-Za-z ]{2,25}::?")
# A quick test that spares nearly every line of a docstring the patterns above.
_MAY_OPEN_BLOCK = re.compile(rf"\s*(?:\.\.|```|~~~|Example|Doctest|{'|'.join(OPT_OUT_HEADERS)})")


def markup_of(docstring: Docstring, settings: Settings) -> Markup:
    """The markup of a string in a program."""
    lines = docstring.lines

    def block_at(row: int) -> Block | None:
        return _section_at(lines, row) or code_block_at(lines, row, settings.block_aliases)

    openers = {row for row, line in enumerate(lines) if _MAY_OPEN_BLOCK.match(line.text)}
    return Markup(block_at, openers)


def _section_at(lines: list[Line], row: int) -> Block | None:
    """The section whose header stands at `row`, if it is about examples."""
    text = lines[row].text.strip()
    if header := _HEADER.fullmatch(text):
        is_opt_out = header[1] in OPT_OUT_HEADERS
        kind = BlockKind.OPT_OUT if is_opt_out else BlockKind.SECTION
        skip = only_shown(f"in a section headed {header[1]}:") if is_opt_out else None
        body = _indented_body(lines, row, row + 1, kind)
        return Block(kind, header[1], row, body, starts_example=not is_opt_out, skip=skip)
    if text in ("Example", "Examples") and _is_underlined(lines, row):
        end = next(
            (end for end in range(row + 2, len(lines)) if _is_underlined(lines, end)), len(lines)
        )
        return Block(BlockKind.SECTION, text, row, trimmed(lines, row + 2, end))
    return None


def code_block_at(lines: list[Line], row: int, aliases: Mapping[str, str]) -> Block | None:
    """The directive or fence that opens at `row`, if one does."""
    text = lines[row].text.strip()
    if directive := _DIRECTIVE.fullmatch(text):
        options = range(row + 1, _end_of_options(lines, range(row + 1, len(lines))))
        start = next((at for at in options if _is_misplaced_code(lines, at, row + 1)), options.stop)
        body = _indented_body(lines, row, start, BlockKind.DIRECTIVE)
        return Block(BlockKind.DIRECTIVE, directive[1].lower(), row, body)
    if directive := _OTHER_DIRECTIVE.fullmatch(text):
        return _other_directive(lines, row, directive[1], directive[2], aliases)
    fence = FENCE_OPENER.fullmatch(text)
    # A bare row of tildes underlines a title, and so does one of backticks that nothing closes.
    if not fence or not (fence[1][0] == "`" or fence[2]):
        return None
    closer = next(
        (end for end in range(row + 1, len(lines)) if closes_fence(lines[end].text, fence[1])), None
    )
    if closer is None and not fence[2]:
        return None
    body = trimmed(lines, row + 1, closer or len(lines))
    block = Block(BlockKind.FENCE, fence[2].lower(), row, body, closer, fence[1] if closer else "")
    return with_attributes(block, text)


def _other_directive(
    lines: list[Line], row: int, name: str, argument: str, aliases: Mapping[str, str]
) -> Block | None:
    end = end_of_indented(lines, row + 1, lines[row].indent)
    start = _end_of_options(lines, range(row + 1, end))
    margin = least_indent(lines[row + 1 : end])
    block = Block(BlockKind.LITERAL, name, row, trimmed(lines, start, end), margin=margin)
    options = [line.text for line in lines[row + 1 : start]]
    body = [line.text for line in lines[start:end]]
    return as_directive(block, argument, options, body, aliases)


def closes_fence(text: str, opening: str) -> bool:
    text = text.strip()
    return text.startswith(opening) and not text.strip(opening[0])


def _end_of_options(lines: list[Line], rows: range) -> int:
    """The row below the options at the start of `rows`. One goes on in lines that are deeper."""
    for row in rows:
        line, first = lines[row], lines[rows.start]
        goes_on = line.indent > first.indent and not (line.is_blank or line.is_prompt)
        if not (goes_on or OPTION.fullmatch(line.text.strip())):
            return row
    return rows.stop


def _is_misplaced_code(lines: list[Line], row: int, first_option: int) -> bool:
    """Whether a row that seems to continue an option must be code, as no other body follows."""
    if OPTION.fullmatch(lines[row].text.strip()):
        return False
    below = next_filled(lines, next_blank(lines, row))
    between = range(lines[first_option].indent, lines[row].indent)
    return below == len(lines) or lines[below].indent not in between


def _is_underlined(lines: list[Line], row: int) -> bool:
    if row + 1 >= len(lines) or not UNDERLINE.fullmatch(lines[row + 1].text.strip()):
        return False
    return lines[row].text.strip()[:1].isalpha() and (row == 0 or lines[row - 1].is_blank)


def _indented_body(lines: list[Line], header: int, start: int, kind: BlockKind) -> range:
    """The rows indented under a header or, if the author forgot that, those level with it."""
    indent = lines[header].indent
    start = next_filled(lines, start)
    if start == len(lines) or lines[start].indent != indent:
        return trimmed(lines, start, end_of_indented(lines, start, indent))
    ends = (row for row in range(start, len(lines)) if _ends_level_body(lines, row, indent, kind))
    return trimmed(lines, start, next(ends, len(lines)))


def _ends_level_body(lines: list[Line], row: int, indent: int, kind: BlockKind) -> bool:
    text, after_gap = lines[row].text.strip(), lines[row - 1].is_blank
    if not text or lines[row].indent != indent:
        return bool(text) and lines[row].indent < indent
    if kind is BlockKind.OPT_OUT:
        return after_gap and not lines[row].is_prompt
    if kind is BlockKind.DIRECTIVE and text.startswith((".. ", "..code")):
        return True
    return bool(_HEADER.fullmatch(text) or (after_gap and _OTHER_HEADER.fullmatch(text)))
