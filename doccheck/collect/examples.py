"""Divides a docstring into examples."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, field

from doccheck.collect.directives import DirectiveReader
from doccheck.collect.prompts import read_promptless, read_steps
from doccheck.model import (
    Block,
    BlockKind,
    CodeLine,
    Docstring,
    Example,
    Finding,
    Markup,
    Module,
    ParsedDocstring,
    Skip,
    SkipCause,
    Step,
)
from doccheck.model.dialect import OPT_OUT_COMMENTS
from doccheck.settings import Settings

TEMPLATE = Skip("the string is a template that needs run-time values (try --import-docs)", SkipCause.TEMPLATE)
NOT_DOCUMENTATION = Skip("the string is not used as documentation", SkipCause.NOT_DOCUMENTATION)
_PROMPT_AFTER_HEADER = re.compile(r"\s*Examples?\s*::?\s*(?=>>> )")


@dataclass(eq=False)
class _Group:
    """The steps of one example, each with the code block that it stands in."""

    skip: Skip | None = None
    steps: list[tuple[Step, Block | None]] = field(default_factory=list)


def parse_docstring(
    docstring: Docstring, markup: Markup, module: Module, settings: Settings, seen: Counter[str]
) -> ParsedDocstring:
    """The blocks and examples of a docstring. `seen` numbers the examples of each name across a file."""
    divider = _Divider(docstring, markup)
    divider.divide()
    name = f"{module.name}.{docstring.name}" if docstring.name else module.name
    examples = []
    for group in sorted((group for group in divider.groups if group.steps), key=lambda g: g.steps[0][0].code[0].row):
        examples.append(_example(f"{name}:{seen[name]}", docstring, markup, module, group, settings))
        seen[name] += 1
    return ParsedDocstring(docstring, markup, tuple(divider.blocks), tuple(examples))


class _Divider:
    def __init__(self, docstring: Docstring, markup: Markup) -> None:
        self._docstring, self._lines, self._markup = docstring, docstring.lines, markup
        self._current = _Group()
        # A part that does not run and the row below it, at which the current example goes on.
        self._aside: tuple[_Group, int] | None = None
        self._code_block: Block | None = None
        self.groups = [self._current]
        self.blocks: list[Block] = []

    def divide(self) -> None:
        row = 0
        while row < len(self._lines):
            row = self._read(row)

    def _read(self, row: int) -> int:
        """Takes in what starts at `row`, and returns the row at which to read on."""
        line, block = self._lines[row], self._code_block
        if block and row >= block.body.stop:
            self._code_block = None
            return max(row, (block.closer or -1) + 1)
        in_fence = block is not None and block.kind is BlockKind.FENCE
        if not in_fence and (opened := self._markup.block_at(row)) and opened is not block:
            return self._open(opened)
        if ">>>" not in line.text:
            return row + 1
        if line.is_prompt:
            stop = block.body.stop if block and in_fence else self._next_break(row)
            return self._add(read_steps(self._docstring, row, stop))
        if not in_fence and (header := _PROMPT_AFTER_HEADER.match(line.text)):
            return self._add([self._misplaced(row, header.end())])
        return row + 1

    def _next_break(self, row: int) -> int:
        breaks = self._markup.breaks
        at = bisect_right(breaks, row)
        return breaks[at] if at < len(breaks) else len(self._lines)

    def _add(self, steps: list[Step]) -> int:
        aside = self._aside and steps[0].code[0].row < self._aside[1]
        group = self._aside[0] if self._aside and aside else self._current
        group.steps += [(step, self._code_block) for step in steps]
        return steps[-1].want_rows.stop

    def _open(self, block: Block) -> int:
        self.blocks.append(block)
        if block.skip and (not self._aside or self._aside[1] <= block.header):
            self._aside = _Group(block.skip), block.body.stop
            self.groups.append(self._aside[0])
        if block.starts_example:
            self._start_example()
        if block.is_code:
            self._code_block = block
        if block.runs_without_prompts and block.body and not any(self._lines[row].is_prompt for row in block.body):
            self._add(read_promptless(self._docstring, block.body))
            return block.body.stop
        # An indented block of Markdown has no header of its own.
        return block.header if block.header in block.body else block.header + 1

    def _start_example(self) -> None:
        self._current = _Group()
        self.groups.append(self._current)

    def _misplaced(self, row: int, column: int) -> Step:
        if self._markup.has_sections:
            self._start_example()
        line, docstring = self._lines[row], self._docstring
        start = line.start + column
        code = CodeLine(row, docstring.line_number(start), ">>>", line.text[column + 4 :], start + 4)
        message = "a prompt must start its line: move it below the header"
        problem = Finding.at(docstring.offset(start), "section-header", message, width=3)
        return Step((code,), "", range(row + 1, row + 1), problem=problem)


def _example(
    name: str, docstring: Docstring, markup: Markup, module: Module, group: _Group, settings: Settings
) -> Example:
    reader = DirectiveReader(docstring, settings.default_flags)
    steps: list[Step] = []
    previous = None
    for step, block in group.steps:
        # A page is one example, and a SKIP in its first block must not silence the rest of it.
        same_block = block is previous and (block or not steps or steps[-1].want_rows.stop == step.code[0].row)
        if not markup.has_sections and not same_block:
            reader.reset()
        steps.append(reader.apply(step, _fence_of(block, docstring)))
        previous = block
    last = docstring.lines[steps[-1].want_rows.stop - 1]
    return Example(
        name,
        docstring.source,
        module,
        line=steps[0].line,
        end_line=docstring.line_number(max(last.end - 1, last.start)),
        docstring=docstring,
        steps=tuple(steps),
        skip=group.skip or _why_not_run(docstring, steps),
        problems=reader.problems,
        timeout=reader.timeout,
        solo=reader.solo,
    )


def _fence_of(block: Block | None, docstring: Docstring) -> str:
    opening = docstring.lines[block.header].text.strip() if block and block.closer else ""
    return opening[: len(opening) - len(opening.lstrip(opening[:1]))]


def _why_not_run(docstring: Docstring, steps: list[Step]) -> Skip | None:
    if not docstring.is_documentation:
        return NOT_DOCUMENTATION
    lines = docstring.lines
    if docstring.holes and any(
        docstring.has_hole(lines[step.code[0].row].start, lines[step.want_rows.stop - 1].end) for step in steps
    ):
        return TEMPLATE
    first = steps[0].code[0].code.strip()
    if first.startswith("#") and first[1:].strip() in OPT_OUT_COMMENTS:
        return Skip(f"opted out by the comment {first[1:].strip()}", SkipCause.OPTED_OUT)
    return None
