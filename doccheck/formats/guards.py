"""pytest-doctestplus's marks, such as `.. doctest-skip::`, which say when the prompts below them may run."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from doccheck.model import Block, Docstring, Guard, Line
from doccheck.model.dialect import REMOTE_DATA

# A directive or a comment, in reStructuredText, Markdown, MyST, TeX or plain text.
_MARK = re.compile(
    r"(?:\.\.|<!--|%|#(?=.*(?:::|-all$))|(?:`{3,}|~{3,}|:{3,})\s*\{)\s*"
    r"doctest-(?P<name>[a-z]+(?:-[a-z]+)*)\s*(?:(?:(?P<colons>::|\})|:)(?P<argument>.*?))?\s*(?:-->)?"
)
_REQUIREMENT = re.compile(r"[\w.-]+(?:(?:\s*,)?\s*[<>=!~]=?=?\s*[\w.*]+)*")
_BlockAt = Callable[[int], "Block | None"]


def guards_in(docstring: Docstring, block_at: _BlockAt) -> list[tuple[range, Guard]]:
    """Each mark's rows and meaning. `block_at` gives the block that opens at a row."""
    return list(_guards(docstring.lines, block_at)) if "doctest-" in docstring.text else []


def _guards(lines: list[Line], block_at: _BlockAt) -> Iterator[tuple[range, Guard]]:
    shown = range(0)
    for row, line in enumerate(lines):
        mark = _MARK.fullmatch(line.text.strip())
        if mark and row not in shown and (guard := _meaning(mark)):
            yield (
                range(
                    row, len(lines) if mark["name"].endswith("-all") else _end(lines, row, block_at)
                ),
                guard,
            )
        elif row not in shown and (block := block_at(row)) and block.is_code and not block.test:
            shown = block.body  # A page about these marks shows them in its code blocks.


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
    """The row below what a mark is about: its own body, or else the block or paragraph that follows it."""
    if block := block_at(mark):
        if block.body:
            return block.body.stop
        mark = block.closer or mark
    filled = (row for row in range(mark + 1, len(lines)) if lines[row].text.strip())
    first = next((row for row in filled if not _is_stacked(lines[row], lines[mark])), len(lines))
    below = range(first, len(lines))
    if below and lines[first].indent > lines[mark].indent:
        return next(
            (r for r in below if lines[r].text.strip() and lines[r].indent <= lines[mark].indent),
            len(lines),
        )
    for row in below:
        if not lines[row].text.strip():
            return row
        if (block := block_at(row)) and block.is_code:
            return block.body.stop
    return len(lines)


def _is_stacked(line: Line, mark: Line) -> bool:
    return line.indent == mark.indent and _MARK.fullmatch(line.text.strip()) is not None
