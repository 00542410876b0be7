"""Works out the edits that indent examples under their header or directive."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

from doccheck.collect.legacy import PlainBlock
from doccheck.collect.prompts import cut_indent
from doccheck.formats.edits import replace_text
from doccheck.model import Block, BlockKind, Edit, ParsedDocstring

_STEP = 4


class Indenter:
    """For one docstring. `plains` are its promptless examples."""

    def __init__(self, parsed: ParsedDocstring, plains: Sequence[PlainBlock]) -> None:
        self._parsed, self._docstring = parsed, parsed.docstring
        self._lines = parsed.docstring.lines
        self._plains = [plain for plain in plains if not plain.problem]
        self._converted = {plain.block.header for plain in self._plains}

    def edits(self, block: Block) -> Iterator[Edit] | None:
        """Moves the examples at a block's start one step in from its header. Prose stays."""
        lines, first, in_docstring = self._lines, block.body.start, self._parsed.markup.has_sections
        # The first line of a string has no margin of its own to indent from.
        if not block.body or (block.header == 0 and in_docstring):
            return None
        header, old = lines[block.header], lines[first].indent
        options = [row for row in range(block.header + 1, first) if lines[row].text.strip()]
        step = old - header.indent
        is_converted = (block.header if block.is_code else first) in self._converted
        # Two or three columns can be a house style, but in code that is being given its prompts
        # an odd number is taken for a slip.
        if step > 1 and not (is_converted and step % 2 and not options and in_docstring):
            return None
        end = self._end_of_examples(block)
        rest = range(end, block.body.stop)
        holds_more = any(
            row in self._known or lines[row].text.lstrip().startswith(".. code") for row in rest
        )
        # Moving the start alone would put the rest outside the block.
        if first not in self._known or (rest and (step > 0 or holds_more)):
            return None
        indented = [row for row in options if lines[row].indent > header.indent]
        margin = self._docstring.margin_of(indented[0] if indented else block.header)
        margin += "" if indented else "\t" if "\t" in margin else " " * _STEP
        if self._docstring.margin_of(first).expandtabs() == margin.expandtabs():
            return None
        unindented = [row for row in options if row not in indented]
        return self._shifted([*unindented, *range(first, end)], old, margin)

    @cached_property
    def _known(self) -> dict[int, int]:
        """The stretches that are surely examples or their markup: first row, and the row below."""
        known = {plain.rows.start: plain.rows.stop for plain in self._plains}
        for example in self._parsed.examples:
            steps = () if example.skip else example.steps
            known |= {step.code[0].row: step.want_rows.stop for step in steps}
        for block in self._parsed.blocks:
            body, is_directive = block.body, block.kind is BlockKind.DIRECTIVE
            if is_directive and block.is_python and body and body.start in known:
                is_indented = self._lines[body.start].indent > self._lines[block.header].indent
                known[block.header] = body.stop if is_indented else body.start
        return known

    def _end_of_examples(self, block: Block) -> int:
        end = row = block.body.start
        while row < block.body.stop and (row in self._known or not self._lines[row].text.strip()):
            end, row = self._known.get(row, end), self._known.get(row, row + 1)
        return end

    def _shifted(self, rows: Sequence[int], old: int, margin: str) -> Iterator[Edit]:
        for line in (self._lines[row] for row in rows):
            # White space past the margin may be part of a string, even on a blank line.
            if rest := cut_indent(line.text, old):
                yield from replace_text(self._docstring, line.start, line.end - len(rest), margin)
