"""Prompts that are missing or wrong. A statement starts with `>>>`, and goes on with `...`."""

import ast
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

from doccheck.collect.directives import PREFIX
from doccheck.collect.legacy import PlainBlock
from doccheck.formats.edits import delete_rows, insert_text, replace_text
from doccheck.lint.file import CheckedFile, ExampleCode, Statement
from doccheck.lint.rule import rule
from doccheck.model import (
    BlockKind,
    CannotEditError,
    CodeLine,
    Docstring,
    Edit,
    Finding,
    ParsedDocstring,
    Step,
)
from doccheck.syntax.layout import Layout, layout_of
from doccheck.syntax.parsing import dotted, is_python, parse_snippet
from doccheck.syntax.scanner import is_code, split_statements

_NEAR_SECONDARY = re.compile(r"\.\.\.(?=[^\s.])|\.{4}(?= )|\.\.(?= )|\u2026")
# A line with a mistyped prompt and its code, or with a directive and no prompt.
_STRAY = re.compile(rf"\n[ \t]*(?=[>#])(?:(>>|> >>|>> >|> > >) +(\S.*)|((?i:{PREFIX.pattern}).*))")
_SILENT = (ast.Assign, ast.AnnAssign, ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef)
# What to say about a line, by the prompt that it has and the one that it should have.
_MISPROMPTED = {
    ("...", ">>>"): "a new statement starts on a `...` prompt",
    (">>>", "..."): "this line continues a statement, but starts with `>>>`",
    ("", "..."): "this line continues a statement, but has no prompt",
}
WRONG_PROMPT, BLANK_LINE = "wrong-prompt", "blank-line-in-statement"
_NEVER_ECHOED = (ast.Import, ast.ImportFrom, ast.Assign, ast.AugAssign, ast.AnnAssign)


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
    return (fault for fault in _prompt_faults(file) if fault.rule == BLANK_LINE)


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
    yield from (fault for fault in _prompt_faults(file) if fault.rule == WRONG_PROMPT)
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
    # The statement's tree is slow to build, so the output is looked at first.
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
        case [
            ast.Expr(ast.Call(ast.Name("print")))
            | ast.Import()
            | ast.ImportFrom()
            | ast.Assign(value=ast.Call(ast.Attribute()))
        ]:
            return True
    return False


def _stray_lines(parsed: ParsedDocstring) -> Iterator[Finding]:
    """Lines that collection passed over, because their prompt is mistyped or missing."""
    docstring = parsed.docstring
    if not (suspects := list(_STRAY.finditer(f"\n{docstring.text}"))):
        return
    steps = (step for example in parsed.examples for step in example.steps)
    code_rows = {line.row for step in steps for line in step.code}
    example_rows, foreign_rows = set[int](), set[int]()
    for block in parsed.blocks:
        is_example = block.is_python or block.kind is BlockKind.SECTION
        (example_rows if is_example else foreign_rows).update(block.body if block.label else ())
    for match in suspects:
        row, (prompt, code, directive) = docstring.row_at(match.start()), match.groups()
        if row in code_rows or row in foreign_rows:
            continue
        start = docstring.lines[row].content_start
        span = docstring.span(start, start + len(prompt or directive))
        has_gap = row + 2 in code_rows and docstring.lines[row + 1].is_blank
        if directive and (row + 1 in code_rows or has_gap):
            message = "this directive has no prompt, so it has no effect"
            edits = insert_text(docstring, start, ">>> ")
            yield Finding(span, message, "start it with `>>> `").fixed_by(edits, safe=False)
        elif prompt and ({row - 1, row + 1} & code_rows or row in example_rows) and _acts(code):
            message = f"`{prompt}` is no prompt, so this line never runs"
            edits = replace_text(docstring, start, start + len(prompt), ">>>")
            yield Finding(span, message, "write `>>>`").fixed_by(edits, safe=False)


def _acts(text: str) -> bool:
    """Whether a line is code, and more than a word or a number that happens to parse."""
    match parse_snippet(text).body:
        case [] | [ast.Expr(ast.Name() | ast.Constant()), *_]:
            return False
    return True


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


@lru_cache(maxsize=1)  # Two rules share them.
def _prompt_faults(file: CheckedFile) -> list[Finding]:
    """What is wrong with the prompts of the statements. Each finding names its rule."""
    faults: list[Finding] = []
    for code in file.examples:
        for step in code.example.steps:
            # A prompt behind a header needs a line of its own first, which `section-header` says.
            is_behind_header = step.problem and step.problem.rule == "section-header"
            has_prompts = step.code[0].prompt and not is_behind_header
            if has_prompts and not _is_plainly_right(code.docstring, step):
                layout = layout_of([line.code for line in step.code], file.is_fixing)
                faults += _faults_of(code, step, layout)
    return faults


def _faults_of(code: ExampleCode, step: Step, layout: Layout) -> list[Finding]:
    """The findings of one step. They share the fix that puts all its prompts right."""
    docstring, prompts = code.docstring, _right_prompts(step, layout)
    faults = _gaps(docstring, step, layout)
    if step.problem and step.problem.rule == WRONG_PROMPT:
        faults.append(replace(step.problem, help="put one space after it"))
    if not code.has_hole(step) and (misprompted := _first_misprompted(docstring, step, layout)):
        faults.append(misprompted)
    pairs = zip(step.code, prompts, strict=True)
    wrong = [line for line, prompt in pairs if _is_wrong(docstring, step, line, prompt)]
    if code.example.skip or not wrong:
        return faults
    findings = faults or [_untidy(docstring, step, wrong)]
    if not is_python(step.source):
        return [finding.refused("the statement is not valid Python") for finding in findings]
    margin = docstring.margin_of(step.row)
    try:
        edits = tuple(_edits(docstring, step.code, prompts, layout, margin))
    except CannotEditError as error:
        return [finding.refused(str(error)) for finding in findings]
    return [finding.fixed_by(edits) for finding in findings] if edits else faults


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
    is_out_of_line = bool(prompt) and written.indent != docstring.lines[step.row].indent
    return line.prompt != prompt or is_unspaced or is_out_of_line


def _is_blank(line: CodeLine) -> bool:
    return not line.prompt and not line.code.strip()


def _is_only_text(step: Step, at: int, layout: Layout) -> bool:
    """Whether a line does without a prompt, because it is blank or within a string."""
    return _is_blank(step.code[at]) or (not step.code[at].prompt and at in layout.in_strings)


def _gaps(docstring: Docstring, step: Step, layout: Layout) -> list[Finding]:
    """A finding for each line of code below a blank one."""
    message, help = "a blank line cuts this statement in two", "write the blank line as `...`"
    found = [
        Finding(docstring.row_span(line.row), message, help, rule=BLANK_LINE)
        for at, (above, line) in enumerate(pairwise(step.code), 1)
        if _is_blank(above) and not _is_only_text(step, at, layout)
    ]
    if not found and step.problem and step.problem.rule == BLANK_LINE:
        return [replace(step.problem, help="remove the blank line")]
    return found


def _first_misprompted(docstring: Docstring, step: Step, layout: Layout) -> Finding | None:
    """The first line whose prompt another runner would misread."""
    body = parse_snippet(step.source).body
    starts = {rows.start for rows in layout.statements} if body else {0}
    lines = step.code[: body[-1].end_lineno] if body else step.code
    for at in range(min(starts, default=0) + 1, len(lines)):
        line, right = lines[at], ">>>" if at in starts else "..."
        if (line.prompt, right) in _MISPROMPTED and not _is_only_text(step, at, layout):
            start = docstring.lines[line.row].content_start
            marked = line.prompt or line.code.strip()
            span = docstring.span(start, start + len(marked))
            message = _MISPROMPTED[line.prompt, right]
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
    return not isinstance(node, _NEVER_ECHOED)


def _edits(
    docstring: Docstring,
    code: Sequence[CodeLine],
    prompts: Sequence[str],
    layout: Layout,
    margin: str,
) -> Iterator[Edit]:
    """Replaces only what stands before the code, so that the code keeps its spelling."""
    starts = [
        at for at, line in enumerate(code) if is_code(line.code) and at not in layout.continued
    ]
    previous = ""
    for at, (line, prompt) in enumerate(zip(code, prompts, strict=True)):
        is_continued, written = at in layout.continued, docstring.lines[line.row]
        is_blank = not (line.code if at in layout.in_strings else line.code.strip())
        if is_blank and (previous, prompt) == (">>>", "...") and not is_continued:
            # xdoctest takes three bare dots below a first line for expected output.
            yield from delete_rows(docstring, range(line.row, line.row + 1))
            continue
        previous = prompt
        indent = margin if line.row else written.text[: written.content_start - written.start]
        end, head = line.start, f"{indent}{prompt} "
        if is_blank:
            end, head = written.end, prompt and indent + prompt
        elif prompt == "..." and not is_continued and line.code.startswith("#"):
            # xdoctest cannot parse an unindented comment inside a statement.
            head += _comment_indent(code, starts, at)
        if docstring.text[written.start : end] != head and (prompt or line.prompt):
            yield from replace_text(docstring, written.start, end, head)


def _comment_indent(code: Sequence[CodeLine], starts: Sequence[int], at: int) -> str:
    """What suits a comment within a statement: the indentation of the code below, or else above.

    Args:
        starts: The lines at which a logical line of code starts.
    """
    below = bisect_right(starts, at)
    if below == len(starts):
        return ""
    texts = [code[start].code for start in starts[max(below - 1, 0) : below + 1]]
    indents = [text.removesuffix(text.lstrip()) for text in texts]
    return indents[-1] or indents[0] or " "
