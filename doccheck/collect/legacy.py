"""Finds examples in the old style: blocks of code without prompts."""

import ast
import keyword
import re
from typing import NamedTuple

from doccheck.collect.steps import ARROW, cut_indent
from doccheck.config import Settings
from doccheck.model import (
    Block,
    BlockKind,
    Docstring,
    Finding,
    Line,
    ParsedDocstring,
    least_indent,
)
from doccheck.syntax.parsing import is_python, nodes_in, parse_python
from doccheck.syntax.scanner import Scanner, is_code

_WORDS = re.compile(r"(?:[-*] |\d+[.)] )?([A-Za-z][\w'-]*),? +[\w`*\"']")
_CAPTION = re.compile(r"([A-Z][\w -]*)::?")
_IMPORT = re.compile(r"(?:import [\w.]+(?: as \w+)?|from [\w.]+ import .+)$")
_SOFT_KEYWORD = re.compile(r"(?:match|case) .*:|type \w+ *[=\[].*")


class PlainBlock(NamedTuple):
    """An example without prompts.

    Attributes:
        block: The markup that it stands in.
        rows: Its rows, of which the first and the last are not blank.
        indent: The width of its margin.
        code: Each of those rows without the margin.
        problem: Why it cannot be converted.
    """

    block: Block
    rows: range
    indent: int
    code: tuple[str, ...]
    problem: Finding | None = None


def plain_blocks(parsed: ParsedDocstring, settings: Settings) -> list[PlainBlock]:
    """The promptless examples that the `convert` setting covers, in order."""
    docstring = parsed.docstring
    if not docstring.is_documentation or settings.convert == "never":
        return []
    found: list[PlainBlock] = []
    around: list[Block] = []
    for number, block in enumerate(parsed.blocks):
        around = [outer for outer in around if block.header < outer.body.stop]
        kinds = {outer.kind for outer in around}
        shown_only = BlockKind.OPT_OUT in kinds or BlockKind.DIRECTIVE in kinds
        around.append(block)
        if (
            shown_only
            or block.skip
            or block.runs_without_prompts
            or block.is_cell
            or (block.is_python and block.kind is BlockKind.LITERAL)
            or not block.body
            or any(_shows_output(docstring.lines[row]) for row in block.body)
        ):
            continue
        if block.is_python:
            if settings.convert == "all" or BlockKind.SECTION in kinds:
                found += _declared(docstring, block)
        elif block.kind is BlockKind.SECTION:
            inner = parsed.blocks[number + 1 : number + 2]
            if not any(other.header < block.body.stop for other in inner):
                found += _guessed(docstring, block)
        elif not block.label and BlockKind.SECTION in kinds:
            found += _guessed(docstring, block)
    return found


def _shows_output(line: Line) -> bool:
    """With prompts or `#>` lines, a block already has a form in which its output is checked."""
    return line.is_prompt or bool(ARROW.match(line.text))


def is_prose(text: str) -> bool:
    """Whether a line reads as a caption or the start of a sentence, which no statement does.

    Example:
        >>> is_prose("Load the model first."), is_prose("Usage::")
        (True, True)
        >>> is_prose("return x"), is_prose("x if y else z"), is_prose("print x")
        (False, False, False)
    """
    text = text.strip()
    if _CAPTION.fullmatch(text):
        return True
    words = _WORDS.match(text)
    if (
        not words
        or keyword.iskeyword(words[1])
        or words[1] in ("print", "exec")
        or _SOFT_KEYWORD.fullmatch(text)
    ):
        return False
    scanner = Scanner()
    scanner.feed(text)
    if scanner.is_open and not text[0].isupper():
        return False
    return not is_python(text) or bool(re.fullmatch(r"[A-Z][a-z]+(?: \w+){2,}", text))


def _declared(docstring: Docstring, block: Block) -> list[PlainBlock]:
    """A block that says that it is Python is an example, valid or not."""
    lines, rows = docstring.lines, block.body
    if block.kind is BlockKind.DIRECTIVE and lines[rows.start].indent == lines[block.header].indent:
        # Nothing marks the end of code that was never indented, so it ends where prose begins.
        runs = _code_runs(lines, rows)
        if not runs or runs[0].start != rows.start:
            return []
        rows = runs[0]
    return [_read(docstring, block, rows)[0]]


def _guessed(docstring: Docstring, block: Block) -> list[PlainBlock]:
    """The code in a part that names no language. Where any of it is doubtful, none of it counts."""
    parts = [_read(docstring, block, rows) for rows in _code_runs(docstring.lines, block.body)]
    if any(tree is None for _, tree in parts):
        return [
            plain for plain, tree in parts if tree is None and any(map(_IMPORT.match, plain.code))
        ]
    does_something = all(tree and _does_something(tree) for _, tree in parts)
    return [plain for plain, _ in parts] if does_something else []


def _code_runs(lines: list[Line], rows: range) -> list[range]:
    """The stretches of `rows` between paragraphs of prose."""
    margin, scanner = least_indent(lines[row] for row in rows), Scanner()
    runs, in_prose = [range(0)], False
    for row in rows:
        line = lines[row]
        if line.is_blank:
            continue
        may_be_prose = line.indent == margin and not scanner.is_open
        after_gap = row == rows.start or lines[row - 1].is_blank
        in_prose = may_be_prose and (is_prose(line.text) if after_gap else in_prose)
        if in_prose:
            runs.append(range(0))
        else:
            scanner.feed(line.text)
            runs[-1] = range(runs[-1].start if runs[-1] else row, row + 1)
    return [run for run in runs if run]


def _read(docstring: Docstring, block: Block, rows: range) -> tuple[PlainBlock, ast.Module | None]:
    lines = docstring.lines[rows.start : rows.stop]
    indent = least_indent((line for line in lines if is_code(line.text)), default=lines[0].indent)
    plain = PlainBlock(block, rows, indent, tuple(cut_indent(line.text, indent) for line in lines))
    tree, problem = None, None
    try:
        tree = parse_python("\n".join(plain.code) + "\n")
    except SyntaxError as error:
        line = lines[min(max(error.lineno or 1, 1), len(lines)) - 1]
        cause = re.sub(r" [(]detected at line .*| on line .*", "", error.msg)
        message = f"the block is not valid Python: {cause}"
        problem = Finding.at(docstring.offset(line.content_start), "invalid-syntax", message)
    if docstring.has_hole(lines[0].start, lines[-1].end):
        message = "the block holds a placeholder that is filled in at run time"
        problem = Finding.at(docstring.offset(lines[0].content_start), "legacy-example", message)
    return plain._replace(problem=problem), tree


def _does_something(tree: ast.Module) -> bool:
    """Tells code from text that happens to parse, such as `a/b`, `Input: x` or `f(1) == 2`."""
    is_idle = all(
        isinstance(node, ast.Expr) and not isinstance(node.value, ast.Call | ast.Await)
        for node in tree.body
    )
    return not (is_idle or any(map(_is_label, tree.body)) or _lists_values(tree))


def _lists_values(tree: ast.Module) -> bool:
    """Whether it only states values, as a worked example or a shell's `NAME="value"` does."""
    names = [ast.unparse(node.targets[0]) for node in tree.body if isinstance(node, ast.Assign)]
    if nodes_in(tree, ast.Call) or len(names) < len(tree.body):
        return False
    is_shell = all(name.isupper() and "_" in name for name in names)
    return is_shell or any(name.startswith("self.") for name in names)


def _is_label(node: ast.stmt) -> bool:
    """Whether it is a line such as `Input: x = 1`, which Python takes for an annotation."""
    return isinstance(node, ast.AnnAssign) and (
        node.value is None or (isinstance(node.target, ast.Name) and node.target.id.istitle())
    )
