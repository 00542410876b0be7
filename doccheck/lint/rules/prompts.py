"""Prompts that are missing or of the wrong kind."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from doccheck.collect.directives import PREFIX
from doccheck.formats.edits import insert_text, replace_text
from doccheck.lint.code import Statement
from doccheck.lint.file import CheckedFile
from doccheck.lint.prompting import BLANK_LINE, WRONG_PROMPT, added_prompts
from doccheck.lint.rule import rule
from doccheck.model import BlockKind, Finding, ParsedDocstring
from doccheck.syntax.parsing import parse_snippet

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

    Without `>>>` no runner executes it, and its output cannot be told from its code. The rule
    covers code in Examples sections, and with `convert = "all"` every Python code block. Without
    that setting it passes over a fragment: a block that uses a name which nothing defines, and so
    would fail as an example.

    The fix adds the prompts. `doccheck migrate` also turns output comments into expected output. A
    block that is not valid Python has to be corrected by hand first.
    """
    for parsed in file.docstrings:
        for plain in file.legacy_examples[parsed]:
            span = parsed.docstring.row_span(plain.rows.start)
            message = "the example has no prompts, so it never runs"
            if plain.problem:
                line = file.source.line_at(plain.problem.offset)
                help = f"convert it by hand: {plain.problem.message} (line {line})"
                yield Finding(span, message, help, obstacle=plain.problem)
            else:
                help = "start each statement with `>>> ` and its further lines with `... `"
                edits = added_prompts(parsed.docstring, plain, file.is_fixing)
                yield Finding(span, message, help).fixed_by(edits)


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

    A blank line ends an example's code, so other runners drop the rest of the statement as prose,
    or fail on it. An empty line within a statement is written as `...`.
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

    A statement starts with `>>>`, and each further line of it with `...`. doccheck runs a statement
    whose lines all start with `>>>`, but the standard library's doctest does not. Worse is code
    behind a mistyped prompt or none: it is taken for prose or for expected output, and never runs.

    Swapping one prompt for the other is a safe fix. A fix that turns text into code is unsafe.
    """
    yield from (fault for fault in file.prompt_faults if fault.rule == WRONG_PROMPT)
    for code in file.examples:
        for statement in code.statements:
            if statement.step.want and (fault := _code_in_output(statement)):
                row, message, prompt = fault
                yield Finding(code.docstring.row_span(row), message, f"start it with `{prompt}`")
    for parsed in file.docstrings:
        yield from _stray_lines(parsed)


def _code_in_output(statement: Statement) -> tuple[int, str, str] | None:
    """The row of code that has slipped into expected output, a message, and its right prompt."""
    want, rows = statement.step.want, statement.step.want_rows
    lines, no_prompt = want.split("\n"), "this line has no prompt, so it is read as output"
    if statement.snippet.error:
        if near := _NEAR_SECONDARY.match(lines[0].lstrip()):
            message = f"`{near[0]}` without the right spacing is no prompt, so it is read as output"
            return rows.start, message, "... "
        is_completed = not parse_snippet(f"{statement.text}\n{want}").error
        return (rows.start, no_prompt, "... ") if is_completed else None
    if _is_surely_code(lines[0]) and _shows_nothing(statement):
        return rows.start, no_prompt, ">>> "
    for row, text in zip(rows, lines, strict=False):
        if row > rows.start and text.startswith("... ") and _is_surely_code(text[4:]):
            return row, "a `...` line that follows output is read as more output", ">>>"
    return None


def _shows_nothing(statement: Statement) -> bool:
    return any(isinstance(node, _SILENT) for node in statement.snippet.body[-1:])


def _is_surely_code(text: str) -> bool:
    """Whether a line is a statement that no program is likely to print."""
    match parse_snippet(text.strip()).body if "(" in text or "import" in text else ():
        case [ast.Expr(ast.Call(ast.Name("print"))) | ast.Import() | ast.ImportFrom()]:
            return True
        case [ast.Assign(value=ast.Call(ast.Attribute()))]:
            return True
    return False


def _stray_lines(parsed: ParsedDocstring) -> Iterator[Finding]:
    """Lines that collection passed over, because their prompt is mistyped or missing."""
    docstring, text = parsed.docstring, parsed.docstring.text
    suspects: list[re.Match[str]] = []
    if text.count(">") > 3 * text.count(">>>"):
        suspects += _NEAR_PRIMARY.finditer(text)
    if "test" in text and parsed.examples:
        suspects += _LONE_DIRECTIVE.finditer(text)
    if not suspects:
        return
    steps = (step for example in parsed.examples for step in example.steps)
    code_rows = {line.row for step in steps for line in step.code}
    example_rows, foreign_rows = set[int](), set[int]()
    for block in parsed.blocks:
        is_example = block.is_python or block.kind is BlockKind.SECTION
        (example_rows if is_example else foreign_rows).update(block.body if block.label else ())
    for match in suspects:
        row, (start, end) = docstring.row_at(match.start()), match.span(1)
        if row in code_rows or row in foreign_rows:
            continue
        if match.re is _LONE_DIRECTIVE:
            has_gap = row + 2 in code_rows and not docstring.lines[row + 1].text.strip()
            if row + 1 in code_rows or has_gap:
                message = "this directive has no prompt, so it has no effect"
                finding = Finding(docstring.span(start, end), message, "start it with `>>> `")
                yield finding.fixed_by(insert_text(docstring, start, ">>> "), safe=False)
        elif ({row - 1, row + 1} & code_rows or row in example_rows) and _acts(match[2]):
            message = f"`{match[1]}` is no prompt, so this line never runs"
            finding = Finding(docstring.span(start, end), message, "write `>>>`")
            yield finding.fixed_by(replace_text(docstring, start, end, ">>>"), safe=False)


def _acts(text: str) -> bool:
    """Whether a line is code, and more than a word or a number that happens to parse."""
    match parse_snippet(text).body:
        case [] | [ast.Expr(ast.Name() | ast.Constant()), *_]:
            return False
    return True
