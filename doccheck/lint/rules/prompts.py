"""Prompts that are missing or of the wrong kind."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from doccheck.collect.directives import PREFIX
from doccheck.formats.edits import insert_text, replace_text
from doccheck.lint.code import ExampleCode, Statement
from doccheck.lint.file import CheckedFile
from doccheck.lint.prompting import BLANK_LINE, WRONG_PROMPT, conversion
from doccheck.lint.rule import rule
from doccheck.model import BlockKind, Finding, ParsedDocstring
from doccheck.syntax.snippets import parse_snippet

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
    formats=True,
)
def legacy_example(file: CheckedFile) -> Iterator[Finding]:
    """An example has no prompts.

    Without `>>>` no runner executes it, and its output cannot be told from its code. The rule covers code in Examples
    sections, and with `convert = "all"` every Python code block. Without that setting it passes over a fragment: a
    block that uses a name which nothing defines, and so would fail as an example.

    The fix adds the prompts. `doccheck migrate` also turns output comments into expected
    output. A block that is not valid Python has to be corrected by hand first.
    """
    for parsed in file.docstrings:
        for plain in file.plain_blocks_in(parsed):
            span, message = (
                parsed.docstring.row_span(plain.rows.start),
                "the example has no prompts, so it never runs",
            )
            if plain.problem:
                line = file.source.line_at(plain.problem.offset)
                help = f"convert it by hand: {plain.problem.message} (line {line})"
                yield Finding(span, message, help, obstacle=plain.problem)
            else:
                help = "start each statement with `>>> ` and its further lines with `... `"
                yield Finding(span, message, help).fixed_by(conversion(parsed.docstring, plain))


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
    formats=True,
)
def blank_line_in_statement(file: CheckedFile) -> Iterator[Finding]:
    """A blank line stands in the middle of a statement.

    A blank line ends an example's code, so other runners drop the rest of the statement as prose, or fail on it. An
    empty line within a statement is written as `...`.
    """
    return (fault for fault in file.prompt_faults if fault.rule == BLANK_LINE)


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
    formats=True,
)
def wrong_prompt(file: CheckedFile) -> Iterator[Finding]:
    """A line has the wrong prompt, or has lost it.

    A statement starts with `>>>`, and each further line of it with `...`. doccheck runs a statement whose lines all
    start with `>>>`, but the standard library's doctest does not. Worse is code behind a mistyped prompt or none: it is
    taken for prose or for expected output, and never runs.

    Swapping one prompt for the other is a safe fix. A fix that turns text into code is unsafe.
    """
    yield from (fault for fault in file.prompt_faults if fault.rule == WRONG_PROMPT)
    for code in file.examples:
        for statement in code.statements:
            if statement.step.want:
                yield from _code_in_output(code, statement)
    for parsed in file.docstrings:
        yield from _stray_lines(parsed)


def _code_in_output(code: ExampleCode, statement: Statement) -> Iterator[Finding]:
    """Code that has slipped into a step's expected output."""
    docstring, step = code.docstring, statement.step
    first, row = step.want.partition("\n")[0], step.want_rows.start
    if statement.snippet.error:
        near = _NEAR_SECONDARY.match(first.lstrip())
        if near or not parse_snippet(f"{statement.text}\n{step.want}").error:
            message = (
                f"`{near[0]}` without the right spacing is no prompt"
                if near
                else "this line has no prompt"
            )
            yield Finding(
                docstring.row_span(row),
                f"{message}, so it is read as output",
                "start it with `... `",
            )
    elif _is_surely_code(first) and any(
        isinstance(node, _SILENT) for node in statement.snippet.body[-1:]
    ):
        yield Finding(
            docstring.row_span(row),
            "this line has no prompt, so it is read as output",
            "start it with `>>> `",
        )
    elif "\n... " in step.want:
        for row, text in zip(step.want_rows, step.want.split("\n"), strict=False):
            if text.startswith("... ") and _is_surely_code(text[4:]):
                message = "a `...` line that follows output is read as more output"
                yield Finding(docstring.row_span(row), message, "start it with `>>>`")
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
        [*_NEAR_PRIMARY.finditer(docstring.text)]
        if docstring.text.count(">") > 3 * docstring.text.count(">>>")
        else []
    )
    if "test" in docstring.text and parsed.examples:
        suspects += _LONE_DIRECTIVE.finditer(docstring.text)
    if not suspects:
        return
    code_rows = {
        line.row for example in parsed.examples for step in example.steps for line in step.code
    }
    marked = [block for block in parsed.blocks if block.label]
    examples = {
        row
        for block in marked
        if block.is_python or block.kind is BlockKind.SECTION
        for row in block.body
    }
    shown = {
        row
        for block in marked
        if not block.is_python and block.kind is not BlockKind.SECTION
        for row in block.body
    }
    rows = {line.start: row for row, line in enumerate(docstring.lines)}
    for match in suspects:
        row, (start, end) = rows[match.start()], match.span(1)
        if row in code_rows or row in shown:
            continue
        if match.re is _LONE_DIRECTIVE:
            if row + 1 in code_rows or (
                row + 2 in code_rows and not docstring.lines[row + 1].text.strip()
            ):
                message = "this directive has no prompt, so it has no effect"
                finding = Finding(docstring.span(start, end), message, "start it with `>>> `")
                yield finding.fixed_by(insert_text(docstring, start, ">>> "), safe=False)
        elif ({row - 1, row + 1} & code_rows or row in examples) and _acts(match[2]):
            message = f"`{match[1]}` is no prompt, so this line never runs"
            finding = Finding(docstring.span(start, end), message, "write `>>>`")
            yield finding.fixed_by(replace_text(docstring, start, end, ">>>"), safe=False)


def _acts(text: str) -> bool:
    """Whether a line is code, and more than a word or a number that happens to parse."""
    body = parse_snippet(text).body
    return bool(body) and not (
        isinstance(body[0], ast.Expr) and isinstance(body[0].value, ast.Name | ast.Constant)
    )
