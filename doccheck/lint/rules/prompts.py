"""Prompts that are missing or of the wrong kind."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from doccheck.collect.directives import PREFIX
from doccheck.collect.legacy import plain_blocks
from doccheck.lint.code import Code, Statement
from doccheck.lint.rule import Finding, rule
from doccheck.lint.snippets import parse_snippet
from doccheck.lint.subject import Subject, by_format, replacement, row_span
from doccheck.model import CodeLine, Fix, ParsedDocstring, Span, Step
from doccheck.syntax.scanner import Scanner

_NEAR_SECONDARY = re.compile(r"\.\.\.(?=[^\s.])|\.{4}(?= )|\.\.(?= )|\u2026")
_NEAR_PRIMARY = re.compile(r"^[ \t]*(>>|> >>|>> >|> > >) +(\S.*)", re.MULTILINE)
_LONE_DIRECTIVE = re.compile(rf"^[ \t]*({PREFIX.pattern}.*)", re.MULTILINE | re.IGNORECASE)
_SILENT = (ast.Assign, ast.AnnAssign, ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef)


@rule(
    bad="""
    | Examples:
    |     .. code-block:: python
    |
    |         total = sum([1, 2])
    |         print(total)
    """,
    good="""
    | Examples:
    |     .. code-block:: python
    |
    |         >>> total = sum([1, 2])
    |         >>> print(total)
    |         3
    """,
    fix="safe",
)
def legacy_example(subject: Subject) -> Iterator[Finding]:
    """An example has no prompts.

    Without `>>>` no runner executes it, and its output cannot be told from its code. The rule covers code in Examples
    sections, and with `convert = "all"` every Python code block.

    The fix adds the prompts as `doccheck format` does. `doccheck migrate` also turns output comments into expected
    output. A block that is not valid Python has to be corrected by hand first.
    """
    for parsed in subject.docstrings:
        for plain in plain_blocks(parsed, subject.settings):
            span, message = row_span(parsed.docstring, plain.rows.start), "the example has no prompts, so it never runs"
            if plain.problem:
                line = subject.source.line_at(plain.problem.offset)
                yield Finding(span, message, f"convert it by hand: {plain.problem.message} (line {line})")
            else:
                help = "start each statement with `>>> ` and its further lines with `... `"
                yield Finding(span, message, help, by_format(parsed.docstring, plain.rows))


@rule(
    bad="""
    | >>> def area(side):
    | ...     square = side * side
    |
    | ...     return square
    """,
    good="""
    | >>> def area(side):
    | ...     square = side * side
    | ...
    | ...     return square
    """,
    fix="safe",
)
def blank_line_in_statement(subject: Subject) -> Iterator[Finding]:
    """A blank line stands in the middle of a statement.

    A blank line ends an example's code, so other runners drop the rest of the statement as prose, or fail on it. An
    empty line within a statement is written as `...`.
    """
    for code in subject.examples:
        for step in code.example.steps:
            if len(step.code) > 2 and step.code[0].prompt:
                after_gaps = _lines_after_gaps(step)
                fix = _reformatted(code, step) if after_gaps else None
                for line in after_gaps:
                    span, message = row_span(code.docstring, line.row), "a blank line cuts this statement in two"
                    yield Finding(span, message, "write the blank line as `...`", fix)
            elif step.problem and step.problem.kind == "blank-line-in-statement":
                span = Span(step.problem.offset, step.problem.offset + 3)
                yield Finding(span, step.problem.message, "remove the blank line")


def _lines_after_gaps(step: Step) -> list[CodeLine]:
    """Within a string that has no prompts, a blank line is only text."""
    after_gaps = []
    for above, line in zip(step.code, step.code[1:], strict=False):
        if not above.prompt and not above.code.strip() and (line.prompt or line.code.strip()):
            after_gaps.append(line)
    in_strings = _rows_in_strings(step) if after_gaps else ()
    return [line for line in after_gaps if line.prompt or line.row not in in_strings]


def _rows_in_strings(step: Step) -> set[int]:
    scanner, rows = Scanner(), set()
    for line in step.code:
        if scanner.quote:
            rows.add(line.row)
        scanner.feed(line.code)
    return rows


def _reformatted(code: Code, step: Step) -> Fix | None:
    rows = range(step.code[0].row, step.code[-1].row + 1)
    return None if parse_snippet(step.source).error else by_format(code.docstring, rows)


@rule(
    bad="""
    | >>> try:
    | ...     import yaml
    | >>> except ImportError:
    | ...     yaml = None
    """,
    good="""
    | >>> try:
    | ...     import yaml
    | ... except ImportError:
    | ...     yaml = None
    """,
    fix="safe",
)
def wrong_prompt(subject: Subject) -> Iterator[Finding]:
    """A line has the wrong prompt, or has lost it.

    A statement starts with `>>>`, and each further line of it with `...`. doccheck runs a statement whose lines all
    start with `>>>`, but the standard library's doctest does not. Worse is code behind a mistyped prompt or none: it is
    taken for prose or for expected output, and never runs.

    Swapping one prompt for the other is a safe fix. A fix that turns text into code is unsafe.
    """
    for code in subject.examples:
        for step in code.example.steps:
            if step.problem and step.problem.kind == "wrong-prompt":
                span = Span(step.problem.offset, step.problem.offset + 4)
                yield Finding(span, step.problem.message, "put one space after it", _reformatted(code, step))
        for statement in code.statements:
            step = statement.step
            if step.code[0].prompt and len(step.code) > 1 and (found := _misprompted(statement)):
                line, message, help = found
                start = code.docstring.lines[line.row].content_start
                span = code.docstring.span(start, start + 3) if line.prompt else row_span(code.docstring, line.row)
                yield Finding(span, message, help, _reformatted(code, step))
            if step.want:
                yield from _code_in_output(code, statement)
    for parsed in subject.docstrings:
        yield from _stray_lines(parsed)


def _misprompted(statement: Statement) -> tuple[CodeLine, str, str] | None:
    """The first line of a step whose prompt does not fit its place."""
    step, body = statement.step, statement.snippet.body
    starts = {
        min(node.lineno for node in (top, *getattr(top, "decorator_list", ()))) for top in body if not top.col_offset
    }
    first = min(starts, default=1)
    last = (body[-1].end_lineno or 1) if body else len(step.code)
    in_strings = _rows_in_strings(step) if any(line.prompt != "..." for line in step.code[1:]) else ()
    for number, line in enumerate(step.code[first:last], first + 1):
        if number in starts:
            if line.prompt == "...":
                return line, "a new statement starts on a `...` prompt", "start it with `>>>`"
        elif line.prompt == ">>>":
            return line, "this line continues a statement, but starts with `>>>`", "start it with `...`"
        elif not line.prompt and line.code.strip() and line.row not in in_strings:
            return line, "this line continues a statement, but has no prompt", "start it with `...`"
    return None


def _code_in_output(code: Code, statement: Statement) -> Iterator[Finding]:
    """Code that has slipped into a step's expected output."""
    docstring, step = code.docstring, statement.step
    first, row = step.want.partition("\n")[0], step.want_rows.start
    if statement.snippet.error:
        near = _NEAR_SECONDARY.match(first.lstrip())
        if near or not parse_snippet(f"{statement.text}\n{step.want}").error:
            message = f"`{near[0]}` without the right spacing is no prompt" if near else "this line has no prompt"
            yield Finding(row_span(docstring, row), f"{message}, so it is read as output", "start it with `... `")
    elif isinstance(statement.snippet.body[-1], _SILENT) and _is_surely_code(first):
        yield Finding(
            row_span(docstring, row), "this line has no prompt, so it is read as output", "start it with `>>> `"
        )
    elif "\n... " in step.want:
        for row, text in zip(step.want_rows, step.want.split("\n"), strict=False):
            if text.startswith("... ") and _is_surely_code(text[4:]):
                message = "a `...` line that follows output is read as more output"
                yield Finding(row_span(docstring, row), message, "start it with `>>>`")
                return


def _is_surely_code(text: str) -> bool:
    """Whether a line is a statement that no program is likely to print."""
    if "(" not in text and "import" not in text:
        return False
    body = parse_snippet(text.strip()).body
    if len(body) == 1 and isinstance(body[0], ast.Expr) and isinstance(body[0].value, ast.Call):
        return getattr(body[0].value.func, "id", "") == "print"
    if len(body) == 1 and isinstance(body[0], ast.Assign):
        return isinstance(body[0].value, ast.Call) and isinstance(body[0].value.func, ast.Attribute)
    return len(body) == 1 and isinstance(body[0], ast.Import | ast.ImportFrom)


def _stray_lines(parsed: ParsedDocstring) -> Iterator[Finding]:
    """Lines that collection passed over, because their prompt is mistyped or missing."""
    docstring = parsed.docstring
    suspects = (
        [*_NEAR_PRIMARY.finditer(docstring.text)] if docstring.text.count(">") > 3 * docstring.text.count(">>>") else []
    )
    if "test" in docstring.text and parsed.examples:
        suspects += _LONE_DIRECTIVE.finditer(docstring.text)
    if not suspects:
        return
    code_rows = {line.row for example in parsed.examples for step in example.steps for line in step.code}
    marked = [block for block in parsed.blocks if block.label]
    examples = {row for block in marked if block.is_python or block.kind == "section" for row in block.body}
    shown = {row for block in marked if not block.is_python and block.kind != "section" for row in block.body}
    rows = {line.start: row for row, line in enumerate(docstring.lines)}
    for match in suspects:
        row, (start, end) = rows[match.start()], match.span(1)
        if row in code_rows or row in shown:
            continue
        if match.re is _LONE_DIRECTIVE:
            if row + 1 in code_rows or (row + 2 in code_rows and not docstring.lines[row + 1].text.strip()):
                fix = replacement(docstring, start, start, ">>> ", safe=False)
                message = "this directive has no prompt, so it has no effect"
                yield Finding(docstring.span(start, end), message, "start it with `>>> `", fix)
        elif ({row - 1, row + 1} & code_rows or row in examples) and _acts(match[2]):
            fix = replacement(docstring, start, end, ">>>", safe=False)
            yield Finding(
                docstring.span(start, end), f"`{match[1]}` is no prompt, so this line never runs", "write `>>>`", fix
            )


def _acts(text: str) -> bool:
    """Whether a line is code, and more than a word or a number that happens to parse."""
    body = parse_snippet(text).body
    return bool(body) and not (isinstance(body[0], ast.Expr) and isinstance(body[0].value, ast.Name | ast.Constant))
