"""Works out the edits that put examples where their markup says they are: under their header or directive."""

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
        self._parsed, self._docstring, self._lines = (
            parsed,
            parsed.docstring,
            parsed.docstring.lines,
        )
        self._plains = [plain for plain in plains if not plain.problem]
        self._converted = {plain.block.header for plain in self._plains}

    def edits(self, block: Block) -> Iterator[Edit] | None:
        """What moves the examples at the start of a block one step in from its header. Prose stays where it is."""
        lines, first, in_docstring = self._lines, block.body.start, self._parsed.markup.has_sections
        # The first line of a string has no margin of its own to indent from.
        if not block.body or (block.header == 0 and in_docstring):
            return None
        header, old = lines[block.header], lines[first].indent
        options = [row for row in range(block.header + 1, first) if lines[row].text.strip()]
        # Two or three columns can be a house style. In code that is being rewritten anyway, an odd number is a slip.
        step, converted = (
            old - header.indent,
            (block.header if block.is_code else first) in self._converted,
        )
        if step > 1 and not (converted and step % 2 and not options and in_docstring):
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
        return self._shifted(
            [*(row for row in options if row not in indented), *range(first, end)], old, margin
        )

    @cached_property
    def _known(self) -> dict[int, int]:
        """Each stretch of rows that is known to be an example or its markup, as its first row and the one below it."""
        known = {plain.rows.start: plain.rows.stop for plain in self._plains}
        for step in (
            step for example in self._parsed.examples if not example.skip for step in example.steps
        ):
            known[step.code[0].row] = step.want_rows.stop
        for block in self._parsed.blocks:
            if (
                block.kind is BlockKind.DIRECTIVE
                and block.is_python
                and block.body
                and block.body.start in known
            ):
                is_indented = (
                    self._lines[block.body.start].indent > self._lines[block.header].indent
                )
                known[block.header] = block.body.stop if is_indented else block.body.start
        return known

    def _end_of_examples(self, block: Block) -> int:
        end = row = block.body.start
        while row < block.body.stop and (row in self._known or not self._lines[row].text.strip()):
            end, row = self._known.get(row, end), self._known.get(row, row + 1)
        return end

    def _shifted(self, rows: Sequence[int], old: int, margin: str) -> Iterator[Edit]:
        for line in (self._lines[row] for row in rows):
            # White space past the margin may be part of a multi-line string, even on a line that has nothing else.
            if rest := cut_indent(line.text, old):
                yield from replace_text(self._docstring, line.start, line.end - len(rest), margin)
