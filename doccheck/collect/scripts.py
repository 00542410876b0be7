"""Reads a block of code without prompts into steps, with the output that stands within the code.

That output follows a statement in lines that start with `#>`, or a `print` in triple quotes:

    print(1 + 1)
    #> 2
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from doccheck.collect.prompts import code_line, cut_indent, dedented, plain_lines
from doccheck.model import Block, CodeLine, Docstring, OutputPlace, Role, Step
from doccheck.syntax.scanner import Scanner, is_code, split_statements

ARROW = re.compile(r"\s*#>(?!>>) ?")
_QUOTES = ('"""', "'''")
_MAGIC = re.compile(
    r"(?P<margin>\s*)(?:(?P<target>\w[\w., ]*=)?\s*[%!]|\?|[\w.*]+\?\??\s*$"
    r"|(?:pip|conda) +install\b)"
)
# The body of these cell magics is Python, to be run as it is.
_WRAPS_PYTHON = re.compile(r"%%(?:time|capture)\b")


class _Output(NamedTuple):
    """The output of the simple statement in the rows `statement`, which may be a nested one.

    Attributes:
        lines: Its text by row.
        is_quoted: Whether a row of triple quotes stands above and below those.
    """

    statement: range
    lines: dict[int, str]
    is_quoted: bool


def read_script(docstring: Docstring, block: Block) -> list[Step]:
    """The steps of a block without prompts."""
    end = range(block.body.stop, block.body.stop)
    if block.role:
        return [Step(tuple(plain_lines(docstring, block.body)), "", end, role=block.role)]
    reader = _ScriptReader(docstring, block)
    if block.may_raise:
        steps = [Step(tuple(reader.code), "", end, role=Role.CODE, may_raise=True)]
    else:
        steps = list(reader.steps())
    if not (block.is_cell or reader.outputs):
        return steps
    if block.is_cell and any("display(" in line.code for line in reader.code):
        # IPython defines this function in every session.
        first = reader.code[0]._replace(
            code="display = globals().get('display', print)", comment=None
        )
        steps.insert(0, Step((first,), "", range(first.row + 1, first.row + 1), role=Role.SETUP))
    # The code differs from its text in the file, so it cannot be written back.
    return [replace(step, is_interwoven=True, cell=block.cell) for step in steps]


class _ScriptReader:
    """Divides the rows of a block into code, output and IPython's magics.

    Attributes:
        code: A line for each row. Output is blank in it, and a magic is a statement without effect.
        outputs: By the first row of the statement that each is about.
        magics: The rows that hold one.
    """

    def __init__(self, docstring: Docstring, block: Block) -> None:
        self._docstring, self._rows = docstring, block.body
        self._texts = dedented(docstring, block.body)
        self._is_one_step = block.may_raise
        self.code: list[CodeLine] = []
        self.outputs: dict[int, _Output] = {}
        self.magics: set[int] = set()
        if block.is_cell:
            self._mask_magics()
        self._read()

    def steps(self) -> Iterator[Step]:
        nested = dict(self.outputs)
        for code in split_statements(self.code):
            first, below = code[0].row, code[-1].row + 1
            step = Step(code, "", range(below, below))
            if first in self.magics:
                yield replace(step, skip="an IPython magic or shell command")
                nested.pop(first, None)
            elif first in nested and nested[first].statement.stop == below:
                yield self._expecting(step, nested.pop(first))
            else:
                yield step
        for output in nested.values():
            top, last = (self.code[output.statement[at] - self._rows.start] for at in (0, -1))
            blank = CodeLine(last.row, top.line, "", "", last.start)
            step = Step((blank,), "", range(0), printed_at=range(top.line, last.line + 1))
            yield self._expecting(step, output)

    def _expecting(self, step: Step, output: _Output) -> Step:
        rows = range(min(output.lines), max(output.lines) + 1)
        want = "\n".join(output.lines.values())
        margin = self._docstring.margin_of(rows.start - output.is_quoted)
        place = OutputPlace(rows, margin if output.is_quoted else f"{margin}#> ")
        return replace(
            step,
            want=want if want.strip() else "<BLANKLINE>",
            want_rows=range(output.statement.stop, rows.stop + output.is_quoted),
            place=place if len(rows) == len(output.lines) else None,
            # A formatter has laid out what stands in quotes.
            flags=frozenset({"IGNORE_LAYOUT"} if output.is_quoted else ()),
        )

    def _mask_magics(self) -> None:
        texts, scanner, goes_on = self._texts, Scanner(), False
        for row, text in list(texts.items()):
            if goes_on:
                texts[row] = ""
            elif not scanner.is_open and text.startswith("%time "):
                texts[row] = text.removeprefix("%time").lstrip()
                scanner.feed(texts[row])
                continue
            elif not scanner.is_open and (magic := _MAGIC.match(text)):
                self.magics.add(row)
                # A statement of its own is skipped, so it can still show lint the names it binds.
                is_binding = magic["target"] and not magic["margin"] and not self._is_one_step
                texts[row] = f"{magic['target']} ..." if is_binding else f"{magic['margin']}pass"
                if text.startswith("%%") and not _WRAPS_PYTHON.match(text):
                    texts.update(dict.fromkeys(range(row + 1, self._rows.stop), ""))
                    return
            else:
                scanner.feed(text)
                continue
            goes_on = text.endswith("\\")

    def _read(self) -> None:
        scanner, statement, masked_to = Scanner(), range(0), 0
        for row, text in self._texts.items():
            if row >= masked_to and statement and not scanner.is_open:
                masked_to = self._read_output(statement, row)
            text = "" if row < masked_to else text
            line = code_line(self._docstring, row, "", text, scanner)
            if line.is_continued or is_code(text):
                statement = range(statement.start if line.is_continued else row, row + 1)
            self.code.append(line)

    def _read_output(self, statement: range, row: int) -> int:
        """Notes the output that starts at `row`, if any does, and returns the row below it."""
        texts = self._texts
        is_print = texts[statement.start].lstrip().startswith("print(")
        if (arrow := ARROW.match(texts[row])) and (is_print or not self._is_remark(statement)):
            output = self.outputs.setdefault(statement.start, _Output(statement, {}, False))
            output.lines[row] = texts[row][arrow.end() :]
            return row + 1
        quotes = texts[row].strip()
        if quotes in _QUOTES and is_print and row == statement.stop:
            below = range(row + 1, self._rows.stop)
            rows = list(takewhile(lambda at: texts[at].strip() != quotes, below))
            if 0 < len(rows) < len(below):
                indent = len(texts[row]) - len(texts[row].lstrip())
                lines = {at: cut_indent(texts[at], indent) for at in rows}
                self.outputs[statement.start] = _Output(statement, lines, True)
                return rows[-1] + 2
        return row

    def _is_remark(self, statement: range) -> bool:
        """Whether a blank line and a comment follow a statement. They begin a text of its own."""
        below = (self._texts[row].strip() for row in range(statement.stop, self._rows.stop))
        has_gap = not self._texts[statement.stop].strip()
        return has_gap and not ARROW.match(next(filter(None, below)))
