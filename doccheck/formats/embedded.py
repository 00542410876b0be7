"""What the formats share whose examples stand in the string literals of a program."""

from __future__ import annotations

from bisect import bisect_left
from functools import partial

from doccheck.config import Settings
from doccheck.formats.blocks import code_block_at, section_at, why_only_shown
from doccheck.formats.guards import guards_in
from doccheck.model import Block, Docstring, Line, Markup, ParsedDocstring, ParsedFile

CHANGES_PROGRAM = "it would change the program outside its docstrings"
# A quick test that spares nearly every line of a docstring the patterns of the blocks.
_FIRST_CHARACTERS = frozenset("EDISB.`~")


def markup_of(docstring: Docstring, settings: Settings) -> Markup:
    block_at = partial(_block_at, docstring.lines, settings.split == "code-block")
    return Markup(block_at, guards=guards_in(docstring, block_at))


def _block_at(lines: list[Line], by_block: bool, row: int) -> Block | None:
    """`by_block` says whether each code block is an example of its own."""
    if lines[row].text.lstrip()[:1] not in _FIRST_CHARACTERS:
        return None
    block = section_at(lines, row) or code_block_at(lines, row)
    if block and block.is_code and by_block and not block.test:
        skip = why_only_shown(block, lines)
        return block._replace(skip=skip, starts_example=not skip)
    return block


def reach_from(parsed: ParsedFile, line: int) -> range:
    """A comment in code is about the docstring that its line belongs to or stands just above."""
    docstrings = [one for one in parsed.docstrings if one.docstring.is_documentation]
    at = bisect_left(docstrings, line, key=lambda one: _lines_of(one)[-1])
    lines = _lines_of(docstrings[at]) if at < len(docstrings) else range(line, line + 1)
    return (
        range(min(lines.start, line), lines.stop)
        if lines.start - 1 <= line
        else range(line, line + 1)
    )


def _lines_of(parsed: ParsedDocstring) -> range:
    literals, source = parsed.docstring.literals, parsed.docstring.source
    return range(source.line_at(literals[0].body.start), source.line_at(literals[-1].body.end) + 1)


def text_around_docstrings(parsed: ParsedFile) -> list[str]:
    """The stretches of a file between its docstrings. An edit that ends a string early moves text into them."""
    documentation = (one.docstring for one in parsed.docstrings if one.docstring.is_documentation)
    text, stretches, at = parsed.source.text, [], 0
    for literal in sorted(literal for docstring in documentation for literal in docstring.literals):
        # The prefix is left out, because a fix may make the string raw.
        stretches.append(text[at : literal.body.start - len(literal.quote) - len(literal.prefix)])
        at = literal.body.end
    return [*stretches, text[at:]]
