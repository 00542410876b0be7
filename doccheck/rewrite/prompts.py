"""Puts `>>>` before the first line of each statement and `...` before the others."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from doccheck.collect.edits import delete_rows, margin_of, replace_text
from doccheck.collect.legacy import PlainBlock
from doccheck.collect.prompts import split_statements
from doccheck.model import CodeLine, Docstring, Edit, Step
from doccheck.rewrite.changes import Change
from doccheck.rewrite.statements import scanned_ranges, statement_ranges
from doccheck.syntax.parsing import parse_python
from doccheck.syntax.scanner import Scanner

_PRINT = re.compile(r"print\(|[\w.\[\], ]+ [-+*/]?= |import |from ")


def convert_block(docstring: Docstring, plain: PlainBlock) -> Change:
    """Gives a promptless block its prompts."""
    if plain.problem:
        return Change(plain.problem.kind, plain.problem.message, docstring, plain.problem.offset)
    offset = docstring.offset(docstring.lines[plain.rows.start].content_start)
    return Change("legacy-example", "add prompts", docstring, offset).with_edits(_block_edits(docstring, plain))


def correct_step(docstring: Docstring, step: Step) -> Change | None:
    """Corrects the prompts of a step, if any is wrong."""
    code, lines = step.code, docstring.lines
    # A fence that runs as plain code has no prompts to correct, and a prompt behind a header needs a line of its own.
    if not code[0].prompt or (step.problem and step.problem.kind == "section-header"):
        return None
    if len(code) == 1 and (code[0].prompt == ">>>" or not code[0].code.strip()) and not step.problem:
        return None
    text = [line.code for line in code]
    if not (wrong := _wrong_lines(docstring, step, scanned_ranges(text))):
        return None
    gap = next((line for line in wrong if not line.prompt and not line.code.strip()), None)
    rest = (line for line in code if gap and line.row > gap.row and (line.prompt or line.code.strip()))
    if below := next(rest, None):
        offset = docstring.offset(lines[below.row].content_start)
        change = Change("blank-line-in-statement", "continue the statement across its blank line", docstring, offset)
    else:
        offset = docstring.offset(lines[wrong[0].row].content_start)
        change = Change("wrong-prompt", "correct the prompts", docstring, offset)
    try:
        parse_python(step.source + "\n")
    except SyntaxError:
        return change.refused("the statement is not valid Python")
    prompts = _step_prompts(step, statement_ranges(text))
    change = change.with_edits(_edits(docstring, code, prompts, margin_of(docstring, code[0].row)))
    return None if change.fix and not change.fix.edits else change


def _block_edits(docstring: Docstring, plain: PlainBlock) -> Iterator[Edit]:
    lines, rows = docstring.lines, plain.rows
    code = [CodeLine(row, 0, "", text, lines[row].end - len(text)) for row, text in zip(rows, plain.code, strict=True)]
    prompts = [">>>" if text.strip() else "" for text in plain.code]
    for first, *rest in statement_ranges(plain.code):
        prompts[first : first + 1 + len(rest)] = [">>>", *("..." for _ in rest)]
    # A comment at a depth of its own is no part of a statement to libcst, but is when the prompts are read back.
    read_back = split_statements(line._replace(prompt=prompt) for line, prompt in zip(code, prompts, strict=True))
    for line in (line for part in read_back for line in part[1:]):
        prompts[line.row - rows.start] = "..."
    level = next(row for row in rows if lines[row].indent == plain.indent and lines[row].text.strip())
    yield from _edits(docstring, code, prompts, margin_of(docstring, level))
    below = lines[rows.stop] if rows.stop < len(lines) else None
    closes_fence = plain.block.kind == "fence" and docstring.source.is_document
    if below and below.text.strip() and below.indent >= plain.indent and not closes_fence:
        # Other runners would take a closing fence for expected output.
        yield replace_text(docstring, lines[rows.stop - 1].end, lines[rows.stop - 1].end, "\n")


def _step_prompts(step: Step, statements: Sequence[range]) -> list[str]:
    """The right prompt for each line of a step, which holds several statements if `...` stands before one."""
    code = step.code
    prompts = [">>>", *("..." for _ in code[1:])]
    if _stays_together(step, statements):
        return prompts
    end = 0
    for rows in statements:
        for at in range(end, rows.start + 1):
            if code[at].code.strip():
                prompts[at] = ">>>"
            elif code[at].prompt != "...":
                prompts[at] = code[at].prompt
            elif at and prompts[at - 1] != "...":
                prompts[at] = ""
        end = rows.stop
    return prompts


def _stays_together(step: Step, statements: Sequence[range]) -> bool:
    """Whether a directive or the expected output would no longer cover all of the step, were it split."""
    if step.directives and (len(statements) > 1 or (bool(statements) and statements[0].start > 0)):
        return True
    earlier = [step.code[rows.start].code for rows in statements[:-1]]
    if not step.want or not earlier:
        return False
    return step.want.lstrip().startswith("Traceback") or not all(map(_PRINT.match, earlier))


def _wrong_lines(docstring: Docstring, step: Step, statements: Sequence[range]) -> list[CodeLine]:
    lines, wrong = docstring.lines, []
    indent = lines[step.code[0].row].indent
    for line, prompt in zip(step.code, _step_prompts(step, statements), strict=True):
        written = lines[line.row]
        unspaced = bool(line.prompt and line.code) and line.start == written.content_start + len(line.prompt)
        if line.prompt != prompt or unspaced or (prompt and written.indent != indent):
            wrong.append(line)
    return wrong


def _edits(docstring: Docstring, code: Sequence[CodeLine], prompts: Sequence[str], margin: str) -> Iterator[Edit]:
    """Replaces only what stands before the code, so that the code keeps its spelling."""
    lines, scanner = docstring.lines, Scanner()
    previous, depths = "", _depths(code)
    for line, prompt, depth in zip(code, prompts, depths, strict=True):
        is_open, in_string, written = scanner.is_open, bool(scanner.quote), lines[line.row]
        scanner.feed(line.code)
        blank = not (line.code if in_string else line.code.strip())
        if blank and (prompt, previous) == ("...", ">>>") and not is_open:
            # To xdoctest, three bare dots below a first line are expected output.
            yield delete_rows(docstring, range(line.row, line.row + 1))
            continue
        previous = prompt
        head = (margin if line.row else written.text[: written.content_start - written.start]) + prompt
        if blank:
            end, head = written.end, head if prompt else ""
        else:
            # Nor can it read a comment at the margin in the middle of a statement.
            at_margin = prompt == "..." and not is_open and line.code.startswith("#")
            end, head = line.start, f"{head} {depth if at_margin else ''}"
        if docstring.text[written.start : end] != head and (prompt or line.prompt):
            yield replace_text(docstring, written.start, end, head)


def _depths(code: Sequence[CodeLine]) -> list[str]:
    """For each line, the indentation that suits a comment there: that of the code below it, or else above it."""
    scanner, own = Scanner(), []
    for line in code:
        starts_code = not scanner.is_open and line.code.strip()[:1] not in ("", "#")
        own.append(line.code[: len(line.code) - len(line.code.lstrip())] if starts_code else None)
        scanner.feed(line.code)
    above, below = _carried(own), _carried(own[::-1])[::-1]
    return ["" if under is None else under or over or " " for over, under in zip(above, below, strict=True)]


def _carried(values: Sequence[str | None]) -> list[str | None]:
    carried: list[str | None] = []
    for value in values:
        carried.append(carried[-1] if value is None and carried else value)
    return carried
