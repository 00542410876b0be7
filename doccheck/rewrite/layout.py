"""Puts examples where their markup says they are: under their header, and under a well-formed `code-block`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from doccheck.collect.edits import margin_of, replace_text
from doccheck.collect.legacy import PlainBlock
from doccheck.collect.prompts import cut_indent
from doccheck.model import Block, Docstring, Edit, ParsedDocstring
from doccheck.rewrite.changes import Change

_STEP = 4
_DIRECTIVE = re.compile(r"\.\.(\s*)([\w-]+)\s*:+(\s*)([^\s:]*)\s*:*")


def layout_changes(parsed: ParsedDocstring, plains: Sequence[PlainBlock]) -> Iterator[Change]:
    docstring = parsed.docstring
    # Each stretch of rows that is known to be an example or its markup, by its first row.
    known = {plain.rows.start: plain.rows.stop for plain in plains if not plain.problem}
    converted = {plain.block.header for plain in plains if not plain.problem}
    for step in (step for example in parsed.examples if example.skip is None for step in example.steps):
        known[step.code[0].row] = step.want_rows.stop
    for block in parsed.blocks:
        if block.kind == "directive" and block.is_python and block.body:
            yield from _directive_changes(docstring, block, known, converted=block.header in converted)
            if block.body.start in known:
                indented = docstring.lines[block.body.start].indent > docstring.lines[block.header].indent
                known[block.header] = block.body.stop if indented else block.body.start
    if not docstring.source.is_document:
        for block in parsed.blocks:
            if block.kind == "section" and block.label != "numpydoc":
                yield from _indent(docstring, block, known, "indentation", block.body.start in converted)


def _directive_changes(docstring: Docstring, block: Block, known: dict[int, int], converted: bool) -> Iterator[Change]:
    lines, kind = docstring.lines, "malformed-code-block"
    header, above = lines[block.header], lines[block.body.start - 1]
    offset, text = docstring.offset(header.content_start), header.text.strip()
    if parts := _DIRECTIVE.fullmatch(text):
        wanted = f"..{parts[1] or ' '}{parts[2]}::{parts[3] or ' '}{parts[4]}"
        if wanted != text:
            yield Change(kind, f"write `{wanted}`", docstring, offset).replacing(
                header.content_start, header.end, wanted
            )
    if above.text.strip():
        change = Change(kind, "add a blank line below the directive", docstring, offset)
        yield change.replacing(above.end, above.end, "\n")
    yield from _indent(docstring, block, known, kind, converted)


def _indent(docstring: Docstring, block: Block, known: dict[int, int], kind: str, converted: bool) -> Iterator[Change]:
    """Moves the examples at the start of a block to one step below its header. Prose stays where it is."""
    lines, first = docstring.lines, block.body.start
    # The first line of a string has no margin of its own to indent from.
    if not block.body or first not in known or (block.header == 0 and not docstring.source.is_document):
        return
    header, old = lines[block.header], lines[first].indent
    options = [row for row in range(block.header + 1, first) if lines[row].text.strip()]
    indented = [row for row in options if lines[row].indent > header.indent]
    # Two or three columns can be a house style. In code that is being rewritten anyway, an odd number is a slip.
    step = old - header.indent
    if step > 1 and not (converted and step % 2 and not options and not docstring.source.is_document):
        return
    end = row = first
    while row < block.body.stop and (row in known or not lines[row].text.strip()):
        end, row = known.get(row, end), known.get(row, row + 1)
    rest = range(end, block.body.stop)
    if rest and (step > 0 or any(row in known or lines[row].text.lstrip().startswith(".. code") for row in rest)):
        return  # Moving the start alone would put the rest outside the block.
    margin = margin_of(docstring, block.header)
    margin = margin_of(docstring, indented[0]) if indented else margin + ("\t" if "\t" in margin else " " * _STEP)
    what = "directive" if block.kind == "directive" else "header"
    change = Change(kind, f"indent the example under its {what}", docstring, docstring.offset(header.content_start))
    rows = [*(row for row in options if row not in indented), *range(first, end)]
    if lines[first].text[: lines[first].content_start - lines[first].start].expandtabs() != margin.expandtabs():
        yield change.with_edits(_shifted(docstring, rows, old, margin))


def _shifted(docstring: Docstring, rows: Sequence[int], old: int, margin: str) -> Iterator[Edit]:
    for line in (docstring.lines[row] for row in rows):
        # White space past the margin may be part of a multi-line string, even on a line that has nothing else.
        if rest := cut_indent(line.text, old):
            yield replace_text(docstring, line.start, line.end - len(rest), margin)
