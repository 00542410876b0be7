"""Divides a docstring into examples."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field

from doccheck.collect.blocks import BLOCK_STARTS, block_at
from doccheck.collect.directives import DirectiveReader
from doccheck.collect.prompts import is_prompt, read_promptless, read_steps
from doccheck.model import Block, CodeLine, Docstring, Example, Module, ParsedDocstring, Problem, Skip, SkipCause, Step
from doccheck.model.dialect import OPT_OUT_COMMENTS
from doccheck.settings import Settings

TEMPLATE = Skip("the string is a template that needs run-time values (try --import-docs)", SkipCause.TEMPLATE)
NOT_DOCUMENTATION = Skip("the string is not used as documentation", SkipCause.NOT_DOCUMENTATION)
_STARTS = BLOCK_STARTS | {">"}
_PROMPT_AFTER_HEADER = re.compile(r"\s*Examples?\s*::?\s*(?=>>> )")


@dataclass(eq=False)
class _Group:
    """The steps of one example, each with the code block that it stands in."""

    skip: Skip | None = None
    steps: list[tuple[Step, Block | None]] = field(default_factory=list)


def parse_docstring(docstring: Docstring, module: Module, settings: Settings, seen: Counter[str]) -> ParsedDocstring:
    """The blocks and examples of a docstring. `seen` numbers the examples of each name across a file."""
    divider = _Divider(docstring, settings)
    divider.divide()
    name = f"{module.name}.{docstring.name}" if docstring.name else module.name
    examples = []
    for group in sorted((group for group in divider.groups if group.steps), key=lambda g: g.steps[0][0].code[0].row):
        examples.append(_example(f"{name}:{seen[name]}", docstring, module, group, settings))
        seen[name] += 1
    return ParsedDocstring(docstring, tuple(divider.blocks), tuple(examples))


class _Divider:
    def __init__(self, docstring: Docstring, settings: Settings) -> None:
        self._docstring, self._lines, self._settings = docstring, docstring.lines, settings
        self._document = docstring.source.is_document
        self._markdown = docstring.source.is_markdown
        self._current = _Group()
        self._aside: tuple[_Group, int] | None = None  # An opted-out part and its last row; `_current` resumes after.
        self._code_block: Block | None = None
        self.groups = [self._current]
        self.blocks: list[Block] = []

    def divide(self) -> None:
        row = 0
        while row < len(self._lines):
            row = self._read(row)

    def _read(self, row: int) -> int:
        """Takes in what starts at `row`, and returns the row after it."""
        line, block = self._lines[row], self._code_block
        in_fence = block is not None and block.kind == "fence"
        if block and row >= block.body.stop and line.text.strip():
            self._code_block = None
            return row + 1 if in_fence else row
        if line.text.lstrip()[:1] not in _STARTS:
            return row + 1
        if is_prompt(line):
            return self._add(
                read_steps(self._docstring, row, block.body.stop if block and in_fence else len(self._lines))
            )
        if in_fence:
            return row + 1
        if header := _PROMPT_AFTER_HEADER.match(line.text):
            return self._add([self._misplaced(row, header.end())])
        opened = block_at(self._lines, row, markdown=self._markdown)
        return self._open(opened) if opened else row + 1

    def _add(self, steps: list[Step]) -> int:
        aside = self._aside and steps[0].code[0].row < self._aside[1]
        group = self._aside[0] if self._aside and aside else self._current
        group.steps += [(step, self._code_block) for step in steps]
        return steps[-1].want_rows.stop

    def _open(self, block: Block) -> int:
        self.blocks.append(block)
        by_block = self._settings.split == "code-block"
        if block.kind in ("section", "opt-out"):
            # In a documentation file these words are ordinary prose.
            if block.kind == "opt-out" and not self._document:
                self._set_aside(block, f"in a section headed {block.label}:")
            elif block.label != "numpydoc" and not self._document:
                self._start_example()
            return block.header + 1
        self._code_block = block
        if reason := (self._document or by_block) and self._why_only_shown(block):
            self._set_aside(block, reason)
        elif by_block and not self._document:
            self._start_example()
        plain = block.is_python and block.body and not any(is_prompt(self._lines[row]) for row in block.body)
        if plain and self._document and self._settings.run_fences:
            self._add(read_promptless(self._docstring, block.body))
            return block.body.stop
        return block.header + 1

    def _why_only_shown(self, block: Block) -> str | None:
        if block.label and not block.is_python and block.label != "doctest":
            return f"in a block marked as {block.label}"
        prompts = [self._lines[row] for row in block.body if is_prompt(self._lines[row])]
        if self._document and prompts:
            above = (line.text for line in self._lines[block.body.start : block.body.stop] if line < prompts[0])
            if any('"""' in text or "'''" in text for text in above):
                return "in a docstring that a code block shows"
        return None

    def _start_example(self) -> None:
        self._current = _Group()
        self.groups.append(self._current)

    def _set_aside(self, block: Block, reason: str) -> None:
        if not self._aside or self._aside[1] <= block.header:
            self._aside = _Group(Skip(reason, SkipCause.ONLY_SHOWN)), block.body.stop
            self.groups.append(self._aside[0])

    def _misplaced(self, row: int, column: int) -> Step:
        if not self._document:
            self._start_example()
        line, docstring = self._lines[row], self._docstring
        start = line.start + column
        code = CodeLine(row, docstring.line_number(start), ">>>", line.text[column + 4 :], start + 4)
        problem = Problem(
            "section-header", "a prompt must start its line: move it below the header", docstring.offset(start)
        )
        return Step((code,), "", range(row + 1, row + 1), problem=problem)


def _example(name: str, docstring: Docstring, module: Module, group: _Group, settings: Settings) -> Example:
    reader = DirectiveReader(docstring, settings.default_flags)
    steps, previous = [], None
    for step, block in group.steps:
        # A documentation file is one example, and a SKIP in its first block must not silence the whole page.
        if docstring.source.is_document and block is not previous:
            reader.reset()
        steps.append(reader.apply(step, is_fenced=block is not None and block.kind == "fence"))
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
