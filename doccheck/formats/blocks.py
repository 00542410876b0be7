"""Recognises the markup of docstrings and reStructuredText: section headers, `code-block` directives and fences.

It also takes markup that is slightly wrong, so that lint can report it and format can correct it.
"""

from __future__ import annotations

import re

from doccheck.formats.sphinx import FOREIGN, ROLES, as_test, not_understood
from doccheck.model import Block, BlockKind, Line, Skip, SkipCause
from doccheck.model.dialect import OPT_OUT_HEADERS

_HEADER = re.compile(rf"(Examples?|Doctest|{'|'.join(OPT_OUT_HEADERS)})\s*::?")
_DIRECTIVE = re.compile(r"\.\.\s*(?:code-block|code|sourcecode)\s*::?\s*([\w+#-]*)[\s:]*")
_TEST_DIRECTIVE = re.compile(rf"\.\. +({'|'.join([*ROLES, *FOREIGN])}) ?::(.*)")
_NOTEST = re.compile(r"[\s{,.]notest(?:[\s,}]|$)")
OPTION = re.compile(r":[\w-]+:(?:\s.*)?")
FENCE_OPENER = re.compile(r"(`{3,}|~{3,})\s*(?:\{code-(?:block|cell)\}\s*)?\{?\.?([\w+#-]*)[^`]*")
UNDERLINE = re.compile(r"-{3,}|={3,}")
_OTHER_HEADER = re.compile(r"[A-Z][A-Za-z ]{2,25}::?")


def section_at(lines: list[Line], row: int) -> Block | None:
    """The section whose header stands at `row`, if it is about examples."""
    text = lines[row].text.strip()
    if header := _HEADER.fullmatch(text):
        if header[1] not in OPT_OUT_HEADERS:
            body = _indented_body(lines, row, row + 1, BlockKind.SECTION)
            return Block(BlockKind.SECTION, header[1], row, body, starts_example=True)
        skip = Skip(f"in a section headed {header[1]}:", SkipCause.ONLY_SHOWN)
        return Block(
            BlockKind.OPT_OUT,
            header[1],
            row,
            _indented_body(lines, row, row + 1, BlockKind.OPT_OUT),
            skip=skip,
        )
    if text in ("Example", "Examples") and _is_underlined(lines, row):
        end = next(
            (end for end in range(row + 2, len(lines)) if _is_underlined(lines, end)), len(lines)
        )
        return Block(BlockKind.SECTION, text, row, trimmed(lines, row + 2, end))
    return None


def code_block_at(lines: list[Line], row: int) -> Block | None:
    """The directive or fence that opens at `row`, if one does."""
    text = lines[row].text.strip()
    if directive := _DIRECTIVE.fullmatch(text):
        body = _indented_body(lines, row, _end_of_options(lines, row + 1), BlockKind.DIRECTIVE)
        return Block(BlockKind.DIRECTIVE, directive[1].lower(), row, body)
    if directive := _TEST_DIRECTIVE.fullmatch(text):
        return _test_block(lines, row, directive[1], directive[2])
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
    return Block(BlockKind.FENCE, fence[2].lower(), row, body, closer, skip=why_not_tested(text))


def _test_block(lines: list[Line], row: int, name: str, argument: str) -> Block | None:
    end = end_of_indented(lines, row + 1, lines[row].indent)
    start = row + 1
    if start < end and OPTION.fullmatch(lines[start].text.strip()):
        indent = lines[start].indent
        while start < end and lines[start].text.strip() and not lines[start].is_prompt:
            if lines[start].indent <= indent and not OPTION.fullmatch(lines[start].text.strip()):
                break
            start += 1
    block = Block(BlockKind.LITERAL, name, row, trimmed(lines, start, end))
    if name in FOREIGN:
        return None if any(lines[at].is_prompt for at in block.body) else as_foreign(block)
    margin = min((line.indent for line in lines[row + 1 : end] if line.text.strip()), default=0)
    return as_test(block, argument, [line.text for line in lines[row + 1 : start]], margin)


def as_foreign(block: Block) -> Block:
    """A block that another tool runs is reported as skipped."""
    return block._replace(
        skip=not_understood(f"the {block.label} directive"), runs_without_prompts=True
    )


def why_not_tested(opener: str) -> Skip | None:
    """Why a fence that opens with this line is not meant to run, if it says so."""
    return (
        Skip("in a fence marked notest", SkipCause.ONLY_SHOWN) if _NOTEST.search(opener) else None
    )


def end_of_indented(lines: list[Line], first: int, indent: int) -> int:
    ends = (
        row
        for row in range(first, len(lines))
        if lines[row].indent <= indent and lines[row].text.strip()
    )
    return next(ends, len(lines))


def closes_fence(text: str, opening: str) -> bool:
    text = text.strip()
    return text.startswith(opening) and not text.strip(opening[0])


def why_only_shown(
    block: Block, lines: list[Line], *, may_show_docstrings: bool = False
) -> Skip | None:
    """Why the prompts in a code block are not meant to run, if they are not."""
    if block.skip or block.test:
        return block.skip
    if block.label and not block.is_python and block.label != "doctest":
        return Skip(f"in a block marked as {block.label}", SkipCause.ONLY_SHOWN)
    first = (
        next((row for row in block.body if lines[row].is_prompt), 0) if may_show_docstrings else 0
    )
    if any('"""' in line.text or "'''" in line.text for line in lines[block.body.start : first]):
        return Skip("in a docstring that a code block shows", SkipCause.ONLY_SHOWN)
    return None


def _end_of_options(lines: list[Line], row: int) -> int:
    """The row below a directive's options. An option goes on in the lines that are indented further."""
    indent = None
    while row < len(lines):
        line = lines[row]
        if OPTION.fullmatch(line.text.strip()):
            indent = line.indent
        elif (
            indent is None
            or line.indent <= indent
            or not line.text.strip()
            or not _has_body_below(lines, row, indent)
        ):
            break
        row += 1
    return row


def _has_body_below(lines: list[Line], row: int, indent: int) -> bool:
    """Whether the paragraph at `row` is followed by more of its block. If not, the paragraph itself is the code."""
    gap = next((end for end in range(row, len(lines)) if not lines[end].text.strip()), len(lines))
    below = next((lines[end] for end in range(gap, len(lines)) if lines[end].text.strip()), None)
    return (
        below is not None
        and indent <= below.indent < lines[row].indent
        and not lines[row].is_prompt
    )


def _is_underlined(lines: list[Line], row: int) -> bool:
    if row + 1 >= len(lines) or not UNDERLINE.fullmatch(lines[row + 1].text.strip()):
        return False
    return lines[row].text.strip()[:1].isalpha() and (row == 0 or not lines[row - 1].text.strip())


def trimmed(lines: list[Line], start: int, end: int) -> range:
    while start < end and not lines[start].text.strip():
        start += 1
    while start < end and not lines[end - 1].text.strip():
        end -= 1
    return range(start, end)


def _indented_body(lines: list[Line], header: int, start: int, kind: BlockKind) -> range:
    """The rows indented under a header or, where the author forgot to indent, those level with it."""
    indent = lines[header].indent
    while start < len(lines) and not lines[start].text.strip():
        start += 1
    level = start < len(lines) and lines[start].indent == indent
    end = start
    while end < len(lines):
        line = lines[end]
        outside = line.indent < indent or (
            line.indent == indent and (not level or _ends_level_body(lines, end, kind))
        )
        if outside and line.text.strip():
            break
        end += 1
    return trimmed(lines, start, end)


def _ends_level_body(lines: list[Line], row: int, kind: BlockKind) -> bool:
    text, after_gap = lines[row].text.strip(), not lines[row - 1].text.strip()
    if kind is BlockKind.OPT_OUT:
        return after_gap and not lines[row].is_prompt
    if kind is BlockKind.DIRECTIVE and text.startswith((".. ", "..code")):
        return True
    return bool(_HEADER.fullmatch(text) or (after_gap and _OTHER_HEADER.fullmatch(text)))
