"""Divides a docstring into examples."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter
from dataclasses import replace

from doccheck.collect.directives import DirectiveReader
from doccheck.collect.groups import Entry, Group, Groups
from doccheck.collect.opt_outs import skip_in_settings
from doccheck.collect.placeholders import unfilled_placeholders
from doccheck.collect.prompts import read_promptless, read_script, read_steps
from doccheck.config import Settings
from doccheck.model import (
    Block,
    BlockKind,
    CodeLine,
    Directive,
    Docstring,
    Example,
    Finding,
    Markup,
    Module,
    ParsedDocstring,
    Role,
    Skip,
    SkipCause,
    Span,
    Step,
)
from doccheck.model.dialect import OPT_OUT_COMMENTS
from doccheck.model.directives import parse_directives

TEMPLATE = Skip(
    "the string is a template that needs run-time values (try --import-docs)", SkipCause.TEMPLATE
)
NOT_DOCUMENTATION = Skip("the string is not used as documentation", SkipCause.NOT_DOCUMENTATION)
_PROMPT_AFTER_HEADER = re.compile(r"\s*Examples?\s*::?\s*(?=>>> )")


def parse_docstring(
    docstring: Docstring, markup: Markup, module: Module, settings: Settings, seen: Counter[str]
) -> ParsedDocstring:
    """The blocks and examples of a docstring. `seen` numbers the examples of each name across a file."""
    divider = _Divider(docstring, markup, settings)
    divider.divide()
    groups = list(divider.groups.finished())
    if holes := unfilled_placeholders(
        docstring, (entry.step for group in groups for entry in group.entries)
    ):
        docstring = replace(docstring, holes=holes)
    name = f"{module.name}.{docstring.name}" if docstring.name else module.name
    examples = []
    for group in groups:
        example = _example(f"{name}:{seen[name]}", docstring, markup, module, group, settings)
        skip = skip_in_settings(example, settings) if settings.skip and not example.skip else None
        examples.append(replace(example, skip=skip) if skip else example)
        seen[name] += 1
    return ParsedDocstring(docstring, markup, tuple(divider.blocks), tuple(examples))


class _Divider:
    def __init__(self, docstring: Docstring, markup: Markup, settings: Settings) -> None:
        self._docstring, self._lines, self._markup = docstring, docstring.lines, markup
        self._splits = settings.split != "docstring"
        self._follows_doctest = "DOCTEST_CMP" in settings.default_flags
        # A part that does not run and the row below it, at which the current example goes on.
        self._aside: tuple[Group, int] | None = None
        self._code_block: Block | None = None
        self.groups = Groups(docstring, settings)
        self._unmarked = self.groups.add_group(Group(markup.unmarked)) if markup.unmarked else None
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
            is_closed = bool(block and block.closer) and not self._follows_doctest
            return self._add(read_steps(self._docstring, row, stop, in_fence=is_closed))
        if not in_fence and (header := _PROMPT_AFTER_HEADER.match(line.text)):
            return self._add([self._misplaced(row, header.end())])
        return row + 1

    def _next_break(self, row: int) -> int:
        breaks = self._markup.breaks
        at = bisect_right(breaks, row)
        return breaks[at] if at < len(breaks) else len(self._lines)

    def _add(self, steps: list[Step]) -> int:
        block = self._code_block
        aside = self._aside[0] if self._aside and steps[0].code[0].row < self._aside[1] else None
        if group := aside or (None if block else self._unmarked):
            group.entries += [Entry(step, block) for step in steps]
        else:
            self.groups.add(steps, block)
        return steps[-1].want_rows.stop

    def _open(self, block: Block) -> int:
        self.blocks.append(block)
        if block.skip and not block.test and (not self._aside or self._aside[1] <= block.header):
            self._aside = self.groups.add_group(Group(block.skip)), block.body.stop
        if block.starts_example:
            self._start_example()
        if block.is_code:
            self._code_block = block
        if block.runs_without_prompts and block.body and not self._has_prompts(block):
            docstring, rows, test = self._docstring, block.body, block.test
            self._add(
                [read_script(docstring, rows, test.role)]
                if test
                else read_promptless(docstring, rows)
            )
            return block.body.stop
        if block.test:
            return block.body.start
        # An indented block of Markdown has no header of its own.
        return block.header if block.header in block.body else block.header + 1

    def _has_prompts(self, block: Block) -> bool:
        if block.test:  # doctestplus writes prompts in `testsetup`. Further down in a script, one is part of a string.
            first = (
                self._lines[row]
                for row in block.body
                if self._lines[row].text.lstrip()[:1] not in ("", "#")
            )
            return (
                block.test.role is not Role.OUTPUT
                and next(first, self._lines[block.header]).is_prompt
            )
        return any(self._lines[row].is_prompt for row in block.body)

    def _start_example(self) -> None:
        if self._splits:
            self.groups.start()

    def _misplaced(self, row: int, column: int) -> Step:
        if self._markup.has_sections:
            self._start_example()
        line, docstring = self._lines[row], self._docstring
        start = line.start + column
        code = CodeLine(
            row, docstring.line_number(start), ">>>", line.text[column + 4 :], start + 4
        )
        message = "a prompt must start its line: move it below the header"
        problem = Finding.at(docstring.offset(start), "section-header", message, width=3)
        return Step((code,), "", range(row + 1, row + 1), problem=problem)


def _example(
    name: str,
    docstring: Docstring,
    markup: Markup,
    module: Module,
    group: Group,
    settings: Settings,
) -> Example:
    reader = DirectiveReader(docstring, settings)
    steps: list[Step] = []
    previous = None
    for entry in group.entries:
        step, block = entry.step, entry.block
        # A page is one example, and a SKIP in its first block must not silence the rest of it.
        same_block = block is previous and (
            block or not steps or steps[-1].want_rows.stop == step.code[0].row
        )
        if not markup.has_sections and not same_block:
            reader.reset()
        around = _around(entry, markup, settings) if markup.guards or (block and block.test) else ()
        steps.append(reader.apply(step, _fence_of(block, docstring), around, entry.guard.skip_if))
        previous = block
    reader.check_labels(steps)
    last = docstring.lines[max([step.want_rows.stop for step in steps]) - 1]
    return Example(
        name,
        docstring.source,
        module,
        line=next((step for step in steps if step.role is not Role.SETUP), steps[0]).line,
        end_line=docstring.line_number(max(last.end - 1, last.start)),
        docstring=docstring,
        steps=tuple(steps),
        skip=group.skip or _why_not_run(docstring, steps),
        problems=reader.problems,
        timeout=reader.timeout,
        solo=reader.solo,
        ranks=reader.ranks,
        # The text of an imported object comes without the source that would show its module's opt-outs.
        asks_module=module.is_importable and not docstring.literals,
    )


def _around(entry: Entry, markup: Markup, settings: Settings) -> list[Directive]:
    """What the options of a step's block and the marks above it say, as directives."""
    marks = [guard for rows, guard in markup.guards if entry.step.code[0].row in rows]
    directives: list[Directive] = []
    for guard in marks if entry.skip else [entry.guard, *marks]:
        directives += parse_directives(guard.options, own_names=settings.directive_aliases)
        directives += (
            [Directive("REQUIRES", True, guard.requires, Span(0, 0))] if guard.requires else []
        )
    return directives


def _fence_of(block: Block | None, docstring: Docstring) -> str:
    opening = docstring.lines[block.header].text.strip() if block and block.closer else ""
    return opening[: len(opening) - len(opening.lstrip(opening[:1]))]


def _why_not_run(docstring: Docstring, steps: list[Step]) -> Skip | None:
    if not docstring.is_documentation:
        return NOT_DOCUMENTATION
    lines = docstring.lines
    if docstring.holes and any(
        docstring.has_hole(lines[step.code[0].row].start, lines[step.want_rows.stop - 1].end)
        for step in steps
    ):
        return TEMPLATE
    first = steps[0].code[0].code.strip()
    if first.startswith("#") and first[1:].strip() in OPT_OUT_COMMENTS:
        return Skip(f"opted out by the comment {first[1:].strip()}", SkipCause.OPTED_OUT)
    return None
