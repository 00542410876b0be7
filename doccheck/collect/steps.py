"""Reads code into steps: a statement each, with the output that is expected of it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple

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

ARROW = re.compile(r"\s*#>(?!>>) ?")
_QUOTES = ('"""', "'''")
_MAGIC = re.compile(
    r"(?P<margin>\s*)(?:(?P<target>\w[\w., ]*=)?\s*[%!]|\?|[\w.*]+\?\??\s*$"
    r"|(?:pip|conda) +install\b)"
)
# The body of these cell magics is Python, to be run as it is.
_WRAPS_PYTHON = re.compile(r"%%(?:time|capture)\b")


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
    docstring: Docstring, rows: range, block: Block, flags: frozenset[str]
) -> list[Step]:
    """The steps from the prompt in the first of `rows` to the end of their output."""
    # doctest drops what follows a blank line in a statement, so its users have never seen that as
    # an error. For them the whole statement runs, and only lint reports the line.
    reader = _CodeReader(docstring, rows, allows_gaps="DOCTEST_CMP" in flags)
    statements = list(split_statements(reader.code))
    lines, problems = docstring.lines, reader.problems
    first = statements[-1][-1].row + 1
    # To doctest itself a fence is just more text.
    in_fence = bool(block.fence) and "DOCTEST_CMP" not in flags
    end = _end_of_output(lines, range(first, rows.stop), reader.indent, in_fence)
    steps = []
    for code in statements:
        below = code[-1].row + 1
        own = range(below, end if below == first else below)
        want = "\n".join([cut_indent(lines[row].text, reader.indent) for row in own]) if own else ""
        found = [problems[line.row] for line in code if line.row in problems] if problems else ()
        problem = found[0] if found else None
        steps.append(Step(code, want, own, flags=flags, problem=problem, block=block))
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
    return [_step(code) for code in split_statements(_plain_lines(docstring, rows))]


def _step(code: Sequence[CodeLine], **fields: Any) -> Step:
    """A step without expected output."""
    below = code[-1].row + 1
    return Step(tuple(code), "", range(below, below), **fields)


def _plain_lines(docstring: Docstring, rows: range) -> list[CodeLine]:
    scanner, texts = Scanner(), _dedented(docstring, rows)
    return [_code_line(docstring, row, "", text, scanner) for row, text in texts.items()]


def _dedented(docstring: Docstring, rows: range) -> dict[int, str]:
    """The text of each row, without the margin that they share."""
    lines = docstring.lines
    indent = least_indent(lines[row] for row in rows)
    return {row: cut_indent(lines[row].text, indent) for row in rows}


def _code_line(
    docstring: Docstring, row: int, prompt: str, code: str, scanner: Scanner
) -> CodeLine:
    """A row as a line of code. The scanner is moved past it."""
    start, is_continued = docstring.lines[row].end - len(code), scanner.is_open
    return CodeLine(
        row, docstring.file_lines[row], prompt, code, start, scanner.feed(code), is_continued
    )


class _CodeReader:
    """Decides how far code goes on from a prompt, and strips the prompts.

    Attributes:
        indent: That of the last `>>>`.
        problems: What is wrong with the prompts, by row.
    """

    def __init__(self, docstring: Docstring, rows: range, *, allows_gaps: bool) -> None:
        self._docstring, self._lines, self._stop = docstring, docstring.lines, rows.stop
        self._allows_gaps = allows_gaps
        self._scanner = Scanner()
        self.code: list[CodeLine] = []
        self.indent = 0
        self.problems: dict[int, Finding] = {}
        for row in rows:
            parts = self._prompt_and_code(row)
            if not parts:
                break
            self.code.append(_code_line(docstring, row, *parts, self._scanner))
        while not self.code[-1].prompt and not self.code[-1].code.strip():
            self.code.pop()

    def _prompt_and_code(self, row: int) -> tuple[str, str] | None:
        """None if the code ends above this row."""
        line = self._lines[row]
        if self._scanner.is_open and self._continues_without_prompt(line):
            return "", cut_indent(line.text, self.indent + _PROMPT_WIDTH)
        if prompt := PROMPT.match(line.text):
            self.indent, rest = line.indent, line.text[prompt.end() :]
            if not rest[:1].strip():
                return ">>>", rest[1:]
            self._complain("wrong-prompt", "no space after the >>> prompt", row, width=4)
            return ">>>", rest
        if line.is_blank:
            return ("", "") if self._lines[row - 1].is_blank or self._crosses_gap(row) else None
        if (prompt := _SECONDARY.match(line.text)) and not self._is_ellipsis(row):
            return "...", line.text[prompt.end() + 1 :]
        if self._scanner.quote and line.indent >= self.indent:
            return "", cut_indent(line.text, self.indent)
        return None

    def _continues_without_prompt(self, line: Line) -> bool:
        """Whether it stands right of an open statement's prompts, as the text of a string may."""
        if line.indent < self.indent + _PROMPT_WIDTH or not line.text.strip():
            return False
        return bool(self._scanner.quote) or not (line.is_prompt or _SECONDARY.match(line.text))

    def _is_ellipsis(self, row: int) -> bool:
        """Whether three dots on their own are expected output, and not an empty line of code."""
        if self._lines[row].text.strip() != "..." or self._scanner.is_open:
            return False
        if self.code[-1].prompt == "...":
            return self._lines[row].indent > self.indent
        following = self._lines[row + 1].text if row + 1 < self._stop else ""
        return not (_SECONDARY.match(following) or self._is_in_compound_statement())

    def _crosses_gap(self, row: int) -> bool:
        """Whether the code goes on below the blank lines that start at `row`."""
        after = next_filled(self._lines, row)
        if after >= self._stop or not (self._scanner.is_open or self._resumes(after)):
            return False
        if not (self._scanner.is_open or self._allows_gaps):
            message = "a blank line cuts this statement in two"
            self._complain("blank-line-in-statement", message, after)
        return True

    def _resumes(self, row: int) -> bool:
        """Whether the line after a gap can only be the rest of a statement."""
        line = self._lines[row]
        prompt = PROMPT.match(line.text) or _SECONDARY.match(line.text)
        code = line.text[prompt.end() + 1 :].rstrip() if prompt else ""
        if not code:
            return bool(prompt) and not line.is_prompt and self.code[-1].code[:1].isspace()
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

    def _last_logical_line(self) -> list[CodeLine]:
        """The lines from the last one that starts some code. Empty if there are only comments."""
        for at in reversed(range(len(self.code))):
            if not self.code[at].is_continued and is_code(self.code[at].code):
                return self.code[at:]
        return []

    def _is_in_compound_statement(self) -> bool:
        lines = self._last_logical_line()
        opens_block = any(line.code[: line.comment].rstrip().endswith(":") for line in lines[-1:])
        return opens_block or any(_COMPOUND.match(line.code) for line in lines[:1])

    def _complain(self, rule: str, message: str, row: int, width: int = 3) -> None:
        self.problems[row] = Finding.at(
            self._docstring.offset(self._lines[row].content_start), rule, message, width
        )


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
    """The steps of a block without prompts. Their output may stand within the code.

    It follows a statement in lines that start with `#>`, or a `print` in triple quotes.
    """
    if block.role:
        return [_step(_plain_lines(docstring, block.body), role=block.role, block=block)]
    reader = _ScriptReader(docstring, block)
    if block.may_raise:
        steps = [_step(reader.code, role=Role.CODE, may_raise=True)]
    else:
        steps = list(reader.steps())
    if block.is_cell and any("display(" in line.code for line in reader.code):
        # IPython defines this function in every session.
        code = "display = globals().get('display', print)"
        steps.insert(0, _step([reader.code[0]._replace(code=code, comment=None)], role=Role.SETUP))
    # Such code differs from its text in the file, so it cannot be written back.
    differs = block.is_cell or bool(reader.outputs)
    return [replace(step, is_interwoven=differs, block=block) for step in steps]


class _ScriptReader:
    """Divides the rows of a block into code, output and IPython's magics.

    Attributes:
        code: A line for each row. Output is blank in it, and a magic is a statement without effect.
        outputs: By the first row of the statement that each is about.
        magics: The rows that hold one.
    """

    def __init__(self, docstring: Docstring, block: Block) -> None:
        self._docstring, self._block, self._rows = docstring, block, block.body
        self._texts = _dedented(docstring, block.body)
        self.code: list[CodeLine] = []
        self.outputs: dict[int, _Output] = {}
        self.magics: set[int] = set()
        if block.is_cell:
            self._mask_magics()
        self._read()

    def steps(self) -> Iterator[Step]:
        nested = dict(self.outputs)
        for code in split_statements(self.code):
            step = _step(code)
            if step.row in self.magics:
                yield replace(step, skip="an IPython magic or shell command")
                nested.pop(step.row, None)
            elif step.row in nested and nested[step.row].statement.stop == step.want_rows.start:
                yield self._expecting(step, nested.pop(step.row))
            else:
                yield step
        for output in nested.values():
            top, last = (self.code[output.statement[at] - self._rows.start] for at in (0, -1))
            blank = CodeLine(last.row, top.line, "", "", last.start)
            yield self._expecting(_step([blank], printed_at=range(top.line, last.line + 1)), output)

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
            is_timed = not scanner.is_open and text.startswith("%time ")
            magic = None if scanner.is_open or is_timed else _MAGIC.match(text)
            if goes_on:
                texts[row] = ""
            elif magic:
                self.magics.add(row)
                # A statement of its own is skipped, so it can still show lint the names it binds.
                is_binding = magic["target"] and not magic["margin"] and not self._block.may_raise
                texts[row] = f"{magic['target']} ..." if is_binding else f"{magic['margin']}pass"
                if text.startswith("%%") and not _WRAPS_PYTHON.match(text):
                    texts.update(dict.fromkeys(range(row + 1, self._rows.stop), ""))
                    return
            else:
                texts[row] = text.removeprefix("%time").lstrip() if is_timed else text
                scanner.feed(texts[row])
            goes_on = bool(goes_on or magic) and text.endswith("\\")

    def _read(self) -> None:
        scanner, statement, masked_to = Scanner(), range(0), 0
        for row, text in self._texts.items():
            if row >= masked_to and statement and not scanner.is_open:
                masked_to = self._read_output(statement, row)
            text = "" if row < masked_to else text
            line = _code_line(self._docstring, row, "", text, scanner)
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
