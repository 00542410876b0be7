"""Works out which prompt each line should have: `>>>` on the first line of a statement and `...` on the others."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from doccheck.collect.legacy import PlainBlock
from doccheck.formats.edits import delete_rows, insert_text, replace_text
from doccheck.lint.code import ExampleCode
from doccheck.model import CodeLine, Docstring, Edit, Finding, Step
from doccheck.syntax.layout import Layout, layout_of
from doccheck.syntax.names import dotted
from doccheck.syntax.parsing import is_python
from doccheck.syntax.scanner import split_statements
from doccheck.syntax.snippets import parse_snippet

WRONG_PROMPT, BLANK_LINE = "wrong-prompt", "blank-line-in-statement"
_SILENT = (ast.Import, ast.ImportFrom, ast.Assign, ast.AugAssign, ast.AnnAssign)


def conversion(docstring: Docstring, plain: PlainBlock) -> Iterator[Edit]:
    """The edits that give a promptless block its prompts."""
    lines, rows, layout = docstring.lines, plain.rows, layout_of(plain.code)
    prompts = [">>>" if text.strip() else "" for text in plain.code]
    for first, *rest in layout.statements:
        prompts[first : first + 1 + len(rest)] = [">>>", *("..." for _ in rest)]
    code = [
        CodeLine(row, 0, prompt, text, lines[row].end - len(text), None, at in layout.continued)
        for at, (row, prompt, text) in enumerate(zip(rows, prompts, plain.code, strict=True))
    ]
    # libcst leaves a comment at a depth of its own out of the statement above, but collection takes it in.
    for line in (line for part in split_statements(code) for line in part[1:]):
        prompts[line.row - rows.start] = "..."
    level = next(
        row for row in rows if lines[row].indent == plain.indent and lines[row].text.strip()
    )
    unprompted = [line._replace(prompt="") for line in code]
    yield from _edits(docstring, unprompted, prompts, layout, docstring.margin_of(level))
    below = lines[rows.stop] if rows.stop < len(lines) else None
    if below and below.text.strip() and below.indent >= plain.indent:
        # Other runners would take what stands right below the code, such as a closing fence, for expected output.
        yield from insert_text(docstring, lines[rows.stop - 1].end, "\n")


def prompt_faults(code: ExampleCode) -> Iterator[Finding]:
    """What is wrong with the prompts of an example's statements. Each finding names its rule."""
    docstring = code.docstring
    for step in code.example.steps:
        # A fence that runs as plain code has no prompts, and a prompt behind a header needs a line of its own.
        if not step.code[0].prompt or (step.problem and step.problem.rule == "section-header"):
            continue
        if _is_plainly_right(docstring, step):
            continue
        layout = layout_of([line.code for line in step.code])
        prompts = _right_prompts(step, layout)
        wrong = [
            line
            for line, prompt in zip(step.code, prompts, strict=True)
            if _is_wrong(docstring, step, line, prompt)
        ]
        faults = [*_gaps(docstring, step, layout)]
        if step.problem and step.problem.rule == WRONG_PROMPT:
            faults.append(replace(step.problem, help="put one space after it"))
        if not code.has_hole(step) and (misprompted := _first_misprompted(docstring, step, layout)):
            faults.append(misprompted)
        if code.example.skip or not wrong:
            yield from faults
            continue
        for fault in faults or [_untidy(docstring, step, wrong)]:
            if not is_python(step.source):
                yield fault.refused("the statement is not valid Python")
                continue
            fault = fault.fixed_by(
                _edits(docstring, step.code, prompts, layout, docstring.margin_of(step.code[0].row))
            )
            if fault.obstacle or (fault.fix and fault.fix.edits):
                yield fault
            elif faults:
                yield replace(fault, fix=None)


def _is_plainly_right(docstring: Docstring, step: Step) -> bool:
    """A quick test that spares nearly every step the parse by libcst."""
    first = step.code[0]
    if step.problem:
        return False
    if len(step.code) == 1:
        return first.prompt == ">>>" or not first.code.strip()
    if any(
        _is_wrong(docstring, step, line, ">>>" if line is first else "...") for line in step.code
    ):
        return False
    # A further statement could start only on a line that is neither indented nor part of the line above.
    at_margin = (line for line in step.code[1:] if not line.is_continued and line.code[:1].strip())
    is_one = not any(at_margin) or len(parse_snippet(step.source).body) <= 1
    return is_one and first.code.strip()[:1] not in ("", "#")


def _is_wrong(docstring: Docstring, step: Step, line: CodeLine, prompt: str) -> bool:
    written = docstring.lines[line.row]
    unspaced = bool(line.prompt and line.code) and line.start == written.content_start + len(
        line.prompt
    )
    out_of_line = bool(prompt) and written.indent != docstring.lines[step.code[0].row].indent
    return line.prompt != prompt or unspaced or out_of_line


def _gaps(docstring: Docstring, step: Step, layout: Layout) -> Iterator[Finding]:
    """The lines below a blank one. Within a string that has no prompts, a blank line is only text."""
    message, found = "a blank line cuts this statement in two", False
    for at, (above, line) in enumerate(pairwise(step.code), 1):
        has_text = line.prompt or (line.code.strip() and at not in layout.in_strings)
        if not above.prompt and not above.code.strip() and has_text:
            found = True
            yield Finding(
                docstring.row_span(line.row),
                message,
                "write the blank line as `...`",
                rule=BLANK_LINE,
            )
    if not found and step.problem and step.problem.rule == BLANK_LINE:
        yield replace(step.problem, help="remove the blank line")


def _first_misprompted(docstring: Docstring, step: Step, layout: Layout) -> Finding | None:
    """The first line whose prompt another runner would misread."""
    body = parse_snippet(step.source).body
    starts = {rows.start for rows in layout.statements} if body else {0}
    last = (body[-1].end_lineno or 1) if body else len(step.code)
    for at in range(min(starts, default=0) + 1, min(last, len(step.code))):
        line = step.code[at]
        if at in starts and line.prompt == "...":
            message, right = "a new statement starts on a `...` prompt", ">>>"
        elif at not in starts and line.prompt == ">>>":
            message, right = "this line continues a statement, but starts with `>>>`", "..."
        elif (
            at not in starts
            and not line.prompt
            and line.code.strip()
            and at not in layout.in_strings
        ):
            message, right = "this line continues a statement, but has no prompt", "..."
        else:
            continue
        start = docstring.lines[line.row].content_start
        span = docstring.span(start, start + 3) if line.prompt else docstring.row_span(line.row)
        return Finding(span, message, f"start it with `{right}`", rule=WRONG_PROMPT)
    return None


def _untidy(docstring: Docstring, step: Step, wrong: Sequence[CodeLine]) -> Finding:
    gap = next((line.row for line in wrong if not line.prompt and not line.code.strip()), None)
    below = (
        line.row
        for line in step.code
        if gap and line.row > gap and (line.prompt or line.code.strip())
    )
    row = next(below, None)
    rule, span = BLANK_LINE if row else WRONG_PROMPT, docstring.row_span(row or wrong[0].row)
    message = "the prompts of this statement are missing or out of line"
    return Finding(span, message, "run `doccheck format`", rule=rule, is_cosmetic=True)


def _right_prompts(step: Step, layout: Layout) -> list[str]:
    """The prompt for each line of a step, which holds several statements if `...` stands before one."""
    code = step.code
    prompts = [">>>", *("..." for _ in code[1:])]
    if _stays_together(step, layout):
        return prompts
    end = 0
    for rows in layout.statements:
        for at in range(end, rows.start + 1):
            if code[at].code.strip():
                prompts[at] = ">>>"
            elif code[at].prompt != "...":
                prompts[at] = code[at].prompt
            elif at and prompts[at - 1] != "...":
                prompts[at] = ""
        end = rows.stop
    return prompts


def _stays_together(step: Step, layout: Layout) -> bool:
    """Whether a directive or the expected output would no longer cover all of the step, were it split."""
    statements = layout.statements
    if step.directives and (len(statements) > 1 or (bool(statements) and statements[0].start > 0)):
        return True
    if not step.want or len(statements) < 2:
        return False
    body = parse_snippet(step.source).body
    above = [node for node in body if node.lineno <= statements[-1].start]
    return not body or may_share_output(step, above)


def may_share_output(step: Step, above: Sequence[ast.stmt]) -> bool:
    """Whether a step's expected output may be about these statements, which precede its last."""
    return step.want.lstrip().startswith("Traceback") or any(map(_may_echo, above))


def _may_echo(node: ast.stmt) -> bool:
    """Whether an interactive session may show a value for a statement."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        return dotted(node.value.func) != "print"
    return not isinstance(node, _SILENT)


def _edits(
    docstring: Docstring,
    code: Sequence[CodeLine],
    prompts: Sequence[str],
    layout: Layout,
    margin: str,
) -> Iterator[Edit]:
    """Replaces only what stands before the code, so that the code keeps its spelling."""
    previous = ""
    for at, (line, prompt, depth) in enumerate(
        zip(code, prompts, _comment_depths(code, layout), strict=True)
    ):
        is_continued, written = at in layout.continued, docstring.lines[line.row]
        blank = not (line.code if at in layout.in_strings else line.code.strip())
        if blank and (prompt, previous) == ("...", ">>>") and not is_continued:
            # xdoctest takes three bare dots below a first line for expected output, so the line has to go.
            yield from delete_rows(docstring, range(line.row, line.row + 1))
            continue
        previous = prompt
        head = (
            margin if line.row else written.text[: written.content_start - written.start]
        ) + prompt
        if blank:
            end, head = written.end, head if prompt else ""
        else:
            # xdoctest cannot parse an unindented comment inside a statement, so indent it.
            at_margin = prompt == "..." and not is_continued and line.code.startswith("#")
            end, head = line.start, f"{head} {depth if at_margin else ''}"
        if docstring.text[written.start : end] != head and (prompt or line.prompt):
            yield from replace_text(docstring, written.start, end, head)


def _comment_depths(code: Sequence[CodeLine], layout: Layout) -> list[str]:
    """For each line, the indentation that suits a comment there: that of the code below it, or else above it."""
    own = [
        None
        if at in layout.continued or text.strip()[:1] in ("", "#")
        else text[: len(text) - len(text.lstrip())]
        for at, text in enumerate(line.code for line in code)
    ]
    above, below = _carried(own), _carried(own[::-1])[::-1]
    return [
        "" if under is None else under or over or " "
        for over, under in zip(above, below, strict=True)
    ]


def _carried(values: Sequence[str | None]) -> list[str | None]:
    """Each None replaced by the last value before it."""
    carried: list[str | None] = []
    for value in values:
        carried.append(carried[-1] if value is None and carried else value)
    return carried
