"""Works out the right prompts: `>>>` on the first line of a statement and `...` on the others."""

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
from doccheck.syntax.parsing import dotted, is_python, parse_snippet
from doccheck.syntax.scanner import is_code, split_statements

WRONG_PROMPT, BLANK_LINE = "wrong-prompt", "blank-line-in-statement"
_SILENT = (ast.Import, ast.ImportFrom, ast.Assign, ast.AugAssign, ast.AnnAssign)


def added_prompts(docstring: Docstring, plain: PlainBlock, is_fixing: bool) -> Iterator[Edit]:
    """The edits that give a promptless block its prompts."""
    lines, rows, layout = docstring.lines, plain.rows, layout_of(plain.code, is_fixing)
    prompts = [">>>" if text.strip() else "" for text in plain.code]
    for first, *rest in layout.statements:
        prompts[first : first + 1 + len(rest)] = [">>>", *("..." for _ in rest)]
    code = [
        CodeLine(row, 0, prompt, text, lines[row].end - len(text), None, at in layout.continued)
        for at, (row, prompt, text) in enumerate(zip(rows, prompts, plain.code, strict=True))
    ]
    # libcst leaves an oddly indented comment out of the statement above, but collection does not.
    for line in (line for part in split_statements(code) for line in part[1:]):
        prompts[line.row - rows.start] = "..."
    filled = (row for row in rows if lines[row].text.strip())
    margin = docstring.margin_of(next(row for row in filled if lines[row].indent == plain.indent))
    unprompted = [line._replace(prompt="") for line in code]
    yield from _edits(docstring, unprompted, prompts, layout, margin)
    below = lines[rows.stop] if rows.stop < len(lines) else None
    if below and below.text.strip() and below.indent >= plain.indent:
        # Other runners would take that line, which may be a closing fence, for expected output.
        yield from insert_text(docstring, lines[rows.stop - 1].end, "\n")


def prompt_faults(code: ExampleCode, is_fixing: bool) -> Iterator[Finding]:
    """What is wrong with the prompts of an example's statements. Each finding names its rule."""
    for step in code.example.steps:
        # A prompt behind a header needs a line of its own first, which `section-header` says.
        is_behind_header = step.problem and step.problem.rule == "section-header"
        has_prompts = step.code[0].prompt and not is_behind_header
        if has_prompts and not _is_plainly_right(code.docstring, step):
            yield from _faults_of(
                code, step, layout_of([line.code for line in step.code], is_fixing)
            )


def _faults_of(code: ExampleCode, step: Step, layout: Layout) -> Iterator[Finding]:
    docstring, prompts = code.docstring, _right_prompts(step, layout)
    faults = [*_gaps(docstring, step, layout)]
    if step.problem and step.problem.rule == WRONG_PROMPT:
        faults.append(replace(step.problem, help="put one space after it"))
    if not code.has_hole(step) and (misprompted := _first_misprompted(docstring, step, layout)):
        faults.append(misprompted)
    pairs = zip(step.code, prompts, strict=True)
    wrong = [line for line, prompt in pairs if _is_wrong(docstring, step, line, prompt)]
    if code.example.skip or not wrong:
        yield from faults
        return
    margin = docstring.margin_of(step.code[0].row)
    for fault in faults or [_untidy(docstring, step, wrong)]:
        if not is_python(step.source):
            yield fault.refused("the statement is not valid Python")
            continue
        fixed = fault.fixed_by(_edits(docstring, step.code, prompts, layout, margin))
        if fixed.obstacle or (fixed.fix and fixed.fix.edits):
            yield fixed
        elif faults:
            yield fault


def _is_plainly_right(docstring: Docstring, step: Step) -> bool:
    """A quick test that spares nearly every step the search for its statements."""
    first = step.code[0]
    if step.problem:
        return False
    if len(step.code) == 1:
        return first.prompt == ">>>" or not first.code.strip()
    if not is_code(first.code) or _is_wrong(docstring, step, first, ">>>"):
        return False
    if any(_is_wrong(docstring, step, line, "...") for line in step.code[1:]):
        return False
    # A further statement could start only on a line that is neither indented nor carried on into.
    at_margin = (line for line in step.code[1:] if not line.is_continued and line.code[:1].strip())
    return not any(at_margin) or len(parse_snippet(step.source).body) <= 1


def _is_wrong(docstring: Docstring, step: Step, line: CodeLine, prompt: str) -> bool:
    """Whether a line has another prompt, no space after it, or has it in another column."""
    written = docstring.lines[line.row]
    prompt_end = written.content_start + len(line.prompt)
    is_unspaced = bool(line.prompt and line.code) and line.start == prompt_end
    is_out_of_line = bool(prompt) and written.indent != docstring.lines[step.code[0].row].indent
    return line.prompt != prompt or is_unspaced or is_out_of_line


def _is_blank(line: CodeLine) -> bool:
    return not line.prompt and not line.code.strip()


def _gaps(docstring: Docstring, step: Step, layout: Layout) -> list[Finding]:
    """The lines below a blank one. Within a string without prompts, a blank line is only text."""
    message, help = "a blank line cuts this statement in two", "write the blank line as `...`"
    found = []
    for at, (above, line) in enumerate(pairwise(step.code), 1):
        if _is_blank(above) and (
            line.prompt or (line.code.strip() and at not in layout.in_strings)
        ):
            found.append(Finding(docstring.row_span(line.row), message, help, rule=BLANK_LINE))
    if not found and step.problem and step.problem.rule == BLANK_LINE:
        return [replace(step.problem, help="remove the blank line")]
    return found


def _first_misprompted(docstring: Docstring, step: Step, layout: Layout) -> Finding | None:
    """The first line whose prompt another runner would misread."""
    body = parse_snippet(step.source).body
    starts = {rows.start for rows in layout.statements} if body else {0}
    last = (body[-1].end_lineno or 1) if body else len(step.code)
    for at in range(min(starts, default=0) + 1, min(last, len(step.code))):
        line, right = step.code[at], ">>>" if at in starts else "..."
        if line.prompt and line.prompt != right:
            start = docstring.lines[line.row].content_start
            message = (
                "a new statement starts on a `...` prompt"
                if at in starts
                else "this line continues a statement, but starts with `>>>`"
            )
            span = docstring.span(start, start + len(line.prompt))
        elif not (line.prompt or at in starts or at in layout.in_strings) and line.code.strip():
            message = "this line continues a statement, but has no prompt"
            span = docstring.row_span(line.row)
        else:
            continue
        return Finding(span, message, f"start it with `{right}`", rule=WRONG_PROMPT)
    return None


def _untidy(docstring: Docstring, step: Step, wrong: Sequence[CodeLine]) -> Finding:
    """The finding for prompts that every runner reads rightly, but `format` would change."""
    gap = next((line.row for line in wrong if _is_blank(line)), None)
    below_gap = (line.row for line in step.code if gap and line.row > gap and not _is_blank(line))
    row = next(below_gap, None)
    rule, span = BLANK_LINE if row else WRONG_PROMPT, docstring.row_span(row or wrong[0].row)
    message = "the prompts of this statement are missing or out of line"
    return Finding(span, message, "run `doccheck format`", rule=rule, is_cosmetic=True)


def _right_prompts(step: Step, layout: Layout) -> list[str]:
    """The prompt for each line of a step. It holds several statements if one starts on `...`."""
    code = step.code
    prompts = [">>>", *("..." for _ in code[1:])]
    end = 0
    for rows in () if _stays_together(step, layout) else layout.statements:
        # These are the comments and blank lines above the statement, and its first line.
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
    """Whether a directive or the expected output would cover less of the step, were it split."""
    statements = layout.statements
    if step.directives and any(rows.start > 0 for rows in statements):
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
    previous, comment_indents = "", _comment_indents(code, layout)
    for at, (line, prompt) in enumerate(zip(code, prompts, strict=True)):
        is_continued, written = at in layout.continued, docstring.lines[line.row]
        is_blank = not (line.code if at in layout.in_strings else line.code.strip())
        if is_blank and (previous, prompt) == (">>>", "...") and not is_continued:
            # xdoctest takes three bare dots below a first line for expected output.
            yield from delete_rows(docstring, range(line.row, line.row + 1))
            continue
        previous = prompt
        indent = margin if line.row else written.text[: written.content_start - written.start]
        if is_blank:
            end, head = written.end, prompt and indent + prompt
        else:
            # xdoctest cannot parse an unindented comment inside a statement.
            is_at_margin = prompt == "..." and not is_continued and line.code.startswith("#")
            end, head = (
                line.start,
                f"{indent}{prompt} {comment_indents[at] if is_at_margin else ''}",
            )
        if docstring.text[written.start : end] != head and (prompt or line.prompt):
            yield from replace_text(docstring, written.start, end, head)


def _comment_indents(code: Sequence[CodeLine], layout: Layout) -> list[str]:
    """For each line, what suits a comment there: the indentation of the code below, or above."""
    indents: list[str | None] = [None] * len(code)
    for at, text in enumerate(line.code for line in code):
        if is_code(text) and at not in layout.continued:
            indents[at] = text[: len(text) - len(text.lstrip())]
    above, below = _filled(indents), _filled(indents[::-1])[::-1]
    pairs = zip(above, below, strict=True)
    return ["" if under is None else under or over or " " for over, under in pairs]


def _filled(values: Sequence[str | None]) -> list[str | None]:
    """Each None replaced by the last value before it."""
    filled: list[str | None] = []
    for value in values:
        filled.append(filled[-1] if value is None and filled else value)
    return filled
