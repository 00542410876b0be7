"""Marks that say when the code below them may run: pytest-doctestplus's, and Sybil's `skip:`."""

from __future__ import annotations

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from doccheck.model import Block, Docstring, Guard, Line
from doccheck.model.dialect import REMOTE_DATA
from doccheck.model.text import end_of_indented
from doccheck.syntax.parsing import parse_python

# A directive or a comment, in reStructuredText, Markdown, MyST, TeX or plain text.
_MARK = re.compile(
    r"(?:\.\.|<!--|%|#(?=.*(?:::|-all$))|(?:`{3,}|~{3,}|:{3,})\s*\{)\s*"
    r"doctest-(?P<name>[a-z]+(?:-[a-z]+)*)\s*(?:(?:(?P<colons>::|\})|:)(?P<argument>.*?))?\s*(?:-->)?"
)
_SYBIL_SKIP = re.compile(r"(?:\.\.|<!--+|%)\s*skip::?\s*(next|start|end)\b\s*(.*?)\s*(?:--+>)?")
_STATEMENT = re.compile(r"\s*>>>\s+[^\s#]")
_REQUIREMENT = re.compile(r"[\w.-]+(?:(?:\s*,)?\s*[<>=!~]=?=?\s*[\w.*]+)*")
_BlockAt = Callable[[int], "Block | None"]


def guards_in(docstring: Docstring, block_at: _BlockAt) -> dict[int, list[Guard]]:
    """What the marks say about each row. `block_at` gives the block that opens at a row."""
    guards, reach = defaultdict(list), Counter[Guard]()  # A mark that is repeated adds nothing.
    if "doctest-" in docstring.text or "skip:" in docstring.text:
        for rows, guard in _marks(docstring.lines, block_at):
            for row in range(max(rows.start, reach[guard]), rows.stop):
                guards[row].append(guard)
            reach[guard] = max(reach[guard], rows.stop)
    return guards


def _marks(lines: list[Line], block_at: _BlockAt) -> Iterator[tuple[range, Guard]]:
    shown = range(0)  # A page about these marks shows them in its code blocks.
    started: list[tuple[int, Guard]] = []
    for row, line in enumerate(lines):
        if row in shown:
            continue
        mark, skip = (pattern.fullmatch(line.text.strip()) for pattern in (_MARK, _SYBIL_SKIP))
        if mark and (guard := _meaning(mark)):
            end = len(lines) if mark["name"].endswith("-all") else _end(lines, row, block_at)
            yield range(row, end), guard
        elif skip and skip[1] == "next":
            yield range(row, _end_of_next_example(lines, row, block_at)), _sybil_guard(skip[2])
        elif skip:
            yield from ((range(start, row), guard) for start, guard in started)
            started = [(row, _sybil_guard(skip[2]))] if skip[1] == "start" else []
        elif (block := block_at(row)) and block.is_code and not block.role:
            shown = block.body
    yield from ((range(start, len(lines)), guard) for start, guard in started)


def _sybil_guard(argument: str) -> Guard:
    """Behind `skip: next` may stand a reason in quotes, or `if(condition, reason)`."""
    try:
        match parse_python(re.sub(r"^if\b", "if_", argument)).body:
            case [ast.Expr(ast.Call(ast.Name("if_"), [condition, *_]))]:
                return Guard(skip_if=ast.unparse(condition))
    except SyntaxError:
        pass
    reason = re.sub(r"""[()'"]""", "", argument) or "below a `skip:` comment"
    return Guard(f"+SKIP({reason})")


def _end_of_next_example(lines: list[Line], mark: int, block_at: _BlockAt) -> int:
    """To Sybil, an example is one statement with a prompt, or a block of code without any."""
    for row in range(mark + 1, len(lines)):
        block = block_at(row)
        is_script = block and (block.is_python or block.runs_without_prompts)
        if block and is_script and not any(lines[at].is_prompt for at in block.body):
            return block.body.stop
        if _STATEMENT.match(lines[row].text) or _SYBIL_SKIP.fullmatch(lines[row].text.strip()):
            return row + 1
    return len(lines)


def _meaning(mark: re.Match[str]) -> Guard | None:
    name, argument = mark["name"].removesuffix("-all"), (mark["argument"] or "").strip()
    if name == "skip":
        return (
            Guard(requires=("posix",))
            if argument == "win32"
            else Guard(f"+SKIP(doctest-{mark['name']})")
        )
    if name == "remote-data":
        return Guard(requires=(REMOTE_DATA,))
    if name == "requires" and (needs := _REQUIREMENT.findall(argument)):
        return Guard(requires=tuple(f"module:{''.join(need.split())}" for need in needs))
    # Without the colons of a directive, it is a remark that happens to start with these letters.
    return Guard(f"+SKIP(doctest-{mark['name']} is not understood)") if mark["colons"] else None


def _end(lines: list[Line], mark: int, block_at: _BlockAt) -> int:
    """The row below what a mark is about: its body, or else the next block or paragraph."""
    if block := block_at(mark):
        if block.body:
            return block.body.stop
        mark = block.closer or mark
    filled = (row for row in range(mark + 1, len(lines)) if lines[row].text.strip())
    first = next((row for row in filled if not _is_stacked(lines[row], lines[mark])), len(lines))
    below = range(first, len(lines))
    if below and lines[first].indent > lines[mark].indent:
        return end_of_indented(lines, first, lines[mark].indent)
    for row in below:
        if not lines[row].text.strip():
            return row
        if (block := block_at(row)) and block.is_code:
            return block.body.stop
    return len(lines)


def _is_stacked(line: Line, mark: Line) -> bool:
    return line.indent == mark.indent and _MARK.fullmatch(line.text.strip()) is not None
