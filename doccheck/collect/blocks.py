"""Recognises the markup around examples: section headers, `code-block` directives and fences."""

from __future__ import annotations

import re

from doccheck.collect.prompts import is_prompt
from doccheck.model import Block, Line
from doccheck.model.dialect import OPT_OUT_HEADERS

_HEADER = re.compile(rf"(Examples?|Doctest|{'|'.join(OPT_OUT_HEADERS)})\s*::?")
_DIRECTIVE = re.compile(r"\.\.\s*(?:code-block|code|sourcecode)\s*::?\s*([\w+#-]*)[\s:]*")
OPTION = re.compile(r":[\w-]+:(?:\s.*)?")
_FENCE = re.compile(r"(`{3,}|~{3,})\s*(?:\{code-(?:block|cell)\}\s*)?\{?\.?([\w+#-]*)[^`]*")
UNDERLINE = re.compile(r"-{3,}|={3,}")
_OTHER_HEADER = re.compile(r"[A-Z][A-Za-z ]{2,25}::?")
BLOCK_STARTS = frozenset("EDISB.`~")


def block_at(lines: list[Line], row: int, *, markdown: bool) -> Block | None:
    """The block that opens at `row`, if one does."""
    text = lines[row].text.strip()
    if text[:1] not in BLOCK_STARTS:
        return None
    if header := _HEADER.fullmatch(text):
        kind = "opt-out" if header[1] in OPT_OUT_HEADERS else "section"
        return Block(kind, header[1], row, _indented_body(lines, row, row + 1, kind))
    if text in ("Example", "Examples") and _is_underlined(lines, row):
        end = next((end for end in range(row + 2, len(lines)) if _is_underlined(lines, end)), len(lines))
        return Block("section", "numpydoc", row, _trimmed(lines, row + 2, end))
    if directive := _DIRECTIVE.fullmatch(text):
        start = row + 1
        while start < len(lines) and OPTION.fullmatch(lines[start].text.strip()):
            start += 1
        return Block("directive", directive[1].lower(), row, _indented_body(lines, row, start, "directive"))
    # Outside Markdown a bare row of tildes underlines a title.
    if (fence := _FENCE.fullmatch(text)) and (markdown or fence[1][0] == "`" or fence[2]):
        closing = (end for end in range(row + 1, len(lines)) if closes_fence(lines[end], fence[1]))
        end = next(closing, len(lines) if markdown or fence[2] else 0)
        return Block("fence", fence[2].lower(), row, _trimmed(lines, row + 1, end)) if end else None
    return None


def closes_fence(line: Line, opening: str) -> bool:
    text = line.text.strip()
    return text.startswith(opening) and not text.strip(opening[0])


def _is_underlined(lines: list[Line], row: int) -> bool:
    if row + 1 >= len(lines) or not UNDERLINE.fullmatch(lines[row + 1].text.strip()):
        return False
    return lines[row].text.strip()[:1].isalpha() and (row == 0 or not lines[row - 1].text.strip())


def _trimmed(lines: list[Line], start: int, end: int) -> range:
    while start < end and not lines[start].text.strip():
        start += 1
    while start < end and not lines[end - 1].text.strip():
        end -= 1
    return range(start, end)


def _indented_body(lines: list[Line], header: int, start: int, kind: str) -> range:
    """The rows indented under a header or, where the author forgot to indent, those level with it."""
    indent = lines[header].indent
    while start < len(lines) and not lines[start].text.strip():
        start += 1
    level = start < len(lines) and lines[start].indent == indent
    end = start
    while end < len(lines):
        line = lines[end]
        outside = line.indent < indent or (line.indent == indent and (not level or _ends_level_body(lines, end, kind)))
        if outside and line.text.strip():
            break
        end += 1
    return _trimmed(lines, start, end)


def _ends_level_body(lines: list[Line], row: int, kind: str) -> bool:
    text, after_gap = lines[row].text.strip(), not lines[row - 1].text.strip()
    if kind == "opt-out":
        return after_gap and not is_prompt(lines[row])
    if kind == "directive" and text.startswith((".. ", "..code")):
        return True
    return bool(_HEADER.fullmatch(text) or (after_gap and _OTHER_HEADER.fullmatch(text)))
