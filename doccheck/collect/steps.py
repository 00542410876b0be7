"""Reads code into steps: a statement each, with the output that is expected of it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from doccheck.model import (
    PROMPT,
    Block,
    CodeLine,
    Docstring,
    Finding,
    Line,
    OutputPlace,
    Role,
    Step,
    least_indent,
    next_filled,
)
from doccheck.syntax.scanner import CLAUSE, Scanner, is_code, split_statements

_SECONDARY = re.compile(r"\s*\.\.\.(?=\s|$)")
_STATEMENT_LIKE = re.compile(r"[\w.\[\], ]+ [-+*/]?= |[\w.]+\(.*\)$")
# The start of a line that is part of a compound statement.
_COMPOUND = re.compile(
    r"[\s@]|(?:async|class|def|elif|else|except|finally|for|if|try|while|with)\b"
)
# What Python prints, between blank lines, from one traceback of a chain to the next.
_CHAIN_LINKS = (
    "During handling of the above exception",
    "The above exception was the direct cause",
)
_PROMPT_WIDTH = 4
_LOOK_AHEAD = 50


def cut_indent(text: str, width: int) -> str:
    """`text` without up to `width` columns of leading white space."""
    if not text[:width].strip(" "):
        return text[width:]
    at = column = 0
    while column < width and text[at : at + 1].isspace():
        column = (column // 8 + 1) * 8 if text[at] == "\t" else column + 1
        at += 1
    return text[at:]


def read_steps(
    docstring: Docstring, row: int, stop: int, fence: str, flags: frozenset[str]
) -> list[Step]:
    """The steps from the prompt at `row` to the end of their output, which is `stop` at most."""
    # doctest drops what follows a blank line in a statement, so its users have never seen that as
    # an error. For them the whole statement runs, and only lint reports the line.
    reader = _CodeReader(docstring, row, stop, allows_gaps="DOCTEST_CMP" in flags)
    statements = list(split_statements(reader.read()))
    lines, indent, problems = docstring.lines, reader.indent, reader.problems
    first = statements[-1][-1].row + 1
    # To doctest itself a fence is just more text.
    in_fence = bool(fence) and "DOCTEST_CMP" not in flags
    end = _end_of_output(lines, range(first, stop), indent, in_fence)
    want = "\n".join([cut_indent(line.text, indent) for line in lines[first:end]])
    steps = []
    for code in statements:
        below = code[-1].row + 1
        text, rows = (want, range(first, end)) if below == first else ("", range(below, below))
        found = [problems[line.row] for line in code if line.row in problems] if problems else ()
        problem = found[0] if found else None
        steps.append(Step(code, text, rows, flags=flags, problem=problem, fence=fence))
    return steps


def _end_of_output(lines: list[Line], rows: range, indent: int, in_fence: bool) -> int:
    """The row below the expected output that starts at the first of `rows`.

    A blank line ends it, except within a chained traceback and in a fence. There, only comments
    that stand apart at its end are left out, as remarks on the code below them.
    """
    end = rows.start
    for row in rows:
        line, text = lines[row], lines[row].text.lstrip()
        if not text:
            continue
        if line.indent < indent or line.is_prompt:
            break
        if row > end and in_fence and text.startswith("#"):
            continue
        if row > end and not in_fence:
            above = lines[end - 1].text.lstrip() if end > rows.start else ""
            if not (above and (text.startswith(_CHAIN_LINKS) or above.startswith(_CHAIN_LINKS))):
                break
        end = row + 1
    return end


def read_promptless(docstring: Docstring, rows: range) -> list[Step]:
    """The steps of a block of plain code."""
    parts = split_statements(plain_lines(docstring, rows))
    return [Step(part, "", range(part[-1].row + 1, part[-1].row + 1)) for part in parts]


def plain_lines(docstring: Docstring, rows: range) -> list[CodeLine]:
    scanner, texts = Scanner(), dedented(docstring, rows)
    return [code_line(docstring, row, "", text, scanner) for row, text in texts.items()]


def dedented(docstring: Docstring, rows: range) -> dict[int, str]:
    """The text of each row, without the margin that they share."""
    lines = docstring.lines
    indent = least_indent(lines[row] for row in rows)
    return {row: cut_indent(lines[row].text, indent) for row in rows}


def code_line(docstring: Docstring, row: int, prompt: str, code: str, scanner: Scanner) -> CodeLine:
    """A row as a line of code, which the scanner then has read."""
    line, number, is_continued = docstring.lines[row], docstring.line_of_row(row), scanner.is_open
    start = line.start + len(line.text) - len(code)
    return CodeLine(row, number, prompt, code, start, scanner.feed(code), is_continued)


class _CodeReader:
    """Decides how far code goes on from a prompt, and strips the prompts."""

    def __init__(self, docstring: Docstring, row: int, stop: int, *, allows_gaps: bool) -> None:
        self._allows_gaps = allows_gaps
        self._docstring, self._lines, self._row, self._stop = docstring, docstring.lines, row, stop
        self._scanner = Scanner()
        self._code: list[CodeLine] = []
        self.indent = self._lines[row].indent
        self.problems: dict[int, Finding] = {}

    def read(self) -> list[CodeLine]:
        while self._row < self._stop and self._read_line(self._lines[self._row]):
            self._row += 1
        while not self._code[-1].prompt and not self._code[-1].code.strip():
            self._code.pop()
        return self._code

    def _read_line(self, line: Line) -> bool:
        if self._scanner.is_open and self._continues_without_prompt(line):
            return self._add("", cut_indent(line.text, self.indent + _PROMPT_WIDTH))
        if prompt := PROMPT.match(line.text):
            self.indent, rest = line.indent, line.text[prompt.end() :]
            if rest[:1].strip():
                self._complain("wrong-prompt", "no space after the >>> prompt", self._row, width=4)
                return self._add(">>>", rest)
            return self._add(">>>", rest[1:])
        if not line.text.strip():
            return self._read_blank_lines()
        if (prompt := _SECONDARY.match(line.text)) and not self._is_ellipsis(line):
            return self._add("...", line.text[prompt.end() + 1 :])
        if self._scanner.quote and line.indent >= self.indent:
            return self._add("", cut_indent(line.text, self.indent))
        return False

    def _continues_without_prompt(self, line: Line) -> bool:
        """Whether it stands right of an open statement's prompts, as the text of a string may."""
        if line.indent < self.indent + _PROMPT_WIDTH or not line.text.strip():
            return False
        return bool(self._scanner.quote) or not (line.is_prompt or _SECONDARY.match(line.text))

    def _is_ellipsis(self, line: Line) -> bool:
        """Whether three dots on their own are expected output, and not an empty line of code."""
        if line.text.strip() != "..." or self._scanner.is_open:
            return False
        if self._code[-1].prompt == "...":
            return line.indent > self.indent
        following = self._lines[self._row + 1].text if self._row + 1 < self._stop else ""
        return not (_SECONDARY.match(following) or self._is_in_compound_statement())

    def _read_blank_lines(self) -> bool:
        after = next_filled(self._lines, self._row)
        if after >= self._stop:
            return False
        if not self._scanner.is_open:
            if not self._resumes(after):
                return False
            if not self._allows_gaps:
                message = "a blank line cuts this statement in two"
                self._complain("blank-line-in-statement", message, after)
        self._code += [
            code_line(self._docstring, row, "", "", self._scanner)
            for row in range(self._row, after)
        ]
        self._row = after - 1
        return True

    def _resumes(self, row: int) -> bool:
        """Whether the line after a gap can only be the rest of a statement."""
        line = self._lines[row]
        prompt = PROMPT.match(line.text) or _SECONDARY.match(line.text)
        code = line.text[prompt.end() + 1 :].rstrip() if prompt else ""
        if not code:
            return bool(prompt) and not line.is_prompt and self._code[-1].code[:1].isspace()
        if not line.is_prompt:
            return code[0].isspace() or bool(CLAUSE.match(code) or _STATEMENT_LIKE.match(code))
        if not self._is_in_compound_statement():
            return False
        # A comment may stand at any depth, so the code below it decides.
        ahead = self._lines[row : min(row + _LOOK_AHEAD, self._stop)]
        prompted = takewhile(lambda line: line.is_prompt or line.is_blank, ahead)
        code = next(filter(is_code, (line.text.lstrip()[_PROMPT_WIDTH:] for line in prompted)), "")
        is_decorated = self._last_logical_line()[0].code.startswith("@")
        return is_decorated or code[:1].isspace() or bool(CLAUSE.match(code))

    def _add(self, prompt: str, code: str) -> bool:
        self._code.append(code_line(self._docstring, self._row, prompt, code, self._scanner))
        return True

    def _last_logical_line(self) -> list[CodeLine]:
        """The lines from the last one that starts some code. Empty if there are only comments."""
        for at in reversed(range(len(self._code))):
            line = self._code[at]
            if not line.is_continued and is_code(line.code):
                return self._code[at:]
        return []

    def _is_in_compound_statement(self) -> bool:
        lines = self._last_logical_line()
        opens_block = any(line.code[: line.comment].rstrip().endswith(":") for line in lines[-1:])
        return opens_block or any(_COMPOUND.match(line.code) for line in lines[:1])

    def _complain(self, rule: str, message: str, row: int, width: int = 3) -> None:
        self.problems[row] = Finding.at(
            self._docstring.offset(self._lines[row].content_start), rule, message, width
        )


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
