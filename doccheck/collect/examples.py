"""Divides a docstring or a page into examples."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from doccheck.collect.directives import DirectiveReader
from doccheck.collect.groups import Entry, Group, Groups
from doccheck.collect.opt_outs import unfilled_placeholders, why_not_run, with_skip_setting
from doccheck.collect.steps import read_script, read_steps
from doccheck.config import Settings
from doccheck.model import (
    NO_PROMPTS,
    UNGUARDED,
    Block,
    BlockKind,
    CodeLine,
    Docstring,
    Example,
    Finding,
    Markup,
    Module,
    ParsedDocstring,
    Role,
    Skip,
    SkipCause,
    Step,
)
from doccheck.syntax.scanner import is_code

_PROMPT_AFTER_HEADER = re.compile(r"\s*Examples?\s*::?\s*(?=>>> )")
_PROMPT_IN_TABLE = re.compile(r"(?=\s*\|).*?\| *`*(?=>>> )")
_IN_TABLE = Skip("in a table, whose cells are not read", SkipCause.ONLY_SHOWN)


def parse_docstring(
    docstring: Docstring, markup: Markup, module: Module, settings: Settings, counts: Counter[str]
) -> ParsedDocstring:
    """The blocks and examples of a docstring. `counts` has those of the file so far, by name."""
    divider = _Divider(docstring, markup, settings)
    groups = divider.divide()
    steps = (entry.step for group in groups for entry in group.entries)
    if holes := unfilled_placeholders(docstring, steps):
        docstring = replace(docstring, holes=holes)

    def example(name: str, group: Group) -> Example:
        counts[name] += 1
        found = _example(f"{name}:{counts[name] - 1}", group, docstring, markup, module, settings)
        return with_skip_setting(found, settings)

    name = f"{module.name}.{docstring.name}" if docstring.name else module.name
    examples = tuple(example(name, group) for group in groups)
    # These are numbered apart, so that a block without prompts never moves an example's id.
    groups = (
        [*_unrun_blocks(docstring, divider.blocks), *divider.tables]
        if docstring.is_documentation
        else []
    )
    groups.sort(key=lambda group: group.first_row)
    unrun = tuple(example(f"{name}.code-block", group) for group in groups)
    return ParsedDocstring(docstring, markup, tuple(divider.blocks), examples, unrun)


def _unrun_blocks(docstring: Docstring, blocks: list[Block]) -> Iterator[Group]:
    """A skipped group for each block of Python that has no prompts and does not run."""
    shown: Block | None = None  # The last block that is not meant to run, which may hold others.
    for block in blocks:
        if block.skip and not (shown and block.header in shown.body):
            shown = block
        is_plain = block.is_python and block.body and not block.runs_without_prompts
        if is_plain and not _has_prompts(docstring, block):
            skip = shown.skip if shown and block.body.start in shown.body else NO_PROMPTS
            steps = read_script(docstring, block)
            yield Group(skip, entries=[Entry(step, block, block.guard) for step in steps])


def _has_prompts(docstring: Docstring, block: Block) -> bool:
    lines = docstring.lines[block.body.start : block.body.stop]
    if not (block.role or block.cell):
        return any(line.is_prompt for line in lines)
    # Some projects write prompts in `testsetup`. Further down in a script, one is in a string.
    code = [line for line in lines if is_code(line.text)]
    return block.role is not Role.OUTPUT and any(line.is_prompt for line in code[:1])


class _Divider:
    """Goes down the rows of a docstring, and puts each step into the group that it belongs to."""

    def __init__(self, docstring: Docstring, markup: Markup, settings: Settings) -> None:
        self._docstring, self._lines, self._markup = docstring, docstring.lines, markup
        self._splits, self._flags = settings.split != "docstring", settings.default_flags
        self._groups = Groups(docstring, settings)
        self._unmarked = self._groups.add_group(Group(markup.unmarked)) if markup.unmarked else None
        # A part that does not run and the row below it, at which the current example goes on.
        self._aside, self._aside_end = Group(), 0
        self._code_block: Block | None = None
        self.blocks: list[Block] = []
        self.tables: list[Group] = []  # One for each row of a table that has a prompt in a cell.

    def divide(self) -> list[Group]:
        prompted = (row for row, line in enumerate(self._lines) if ">>>" in line.text)
        next_row = 0
        for row in sorted({*prompted, *self._markup.openers}):
            # An indented block of Markdown has no header, so its first row is read twice.
            while next_row <= row:
                next_row = self._read(row)
        return self._groups.finished()

    def _read(self, row: int) -> int:
        """Takes in what starts at `row`, and returns the row at which to read on."""
        line, block = self._lines[row], self._code_block
        if block and row >= block.body.stop:
            self._code_block = None
            return max(row, (block.closer or -1) + 1)
        in_fence = block is not None and block.kind is BlockKind.FENCE
        may_open = not in_fence and row in self._markup.openers
        if may_open and (opened := self._markup.block_at(row)) and opened is not block:
            return self._open(opened)
        if line.is_prompt:
            stop = block.body.stop if block and in_fence else self._next_break(row)
            return self._add(read_steps(self._docstring, row, stop, self._fence(), self._flags))
        if not in_fence and (header := _PROMPT_AFTER_HEADER.match(line.text)):
            if self._markup.has_sections and self._splits:
                self._groups.start()
            return self._add([self._misplaced(row, header.end())])
        if not block and (cell := _PROMPT_IN_TABLE.match(line.text)):
            self.tables.append(Group(_IN_TABLE, entries=[Entry(self._misplaced(row, cell.end()))]))
        return row + 1

    def _next_break(self, row: int) -> int:
        breaks = self._markup.breaks
        at = bisect_right(breaks, row)
        return breaks[at] if at < len(breaks) else len(self._lines)

    def _fence(self) -> str:
        """The marks that open the current block, if it is a fence that is closed."""
        block = self._code_block
        opening = self._lines[block.header].text.strip() if block and block.closer else ""
        return opening[: len(opening) - len(opening.lstrip(opening[:1]))]

    def _add(self, steps: list[Step]) -> int:
        block = self._code_block
        if steps[0].code[0].row < self._aside_end:
            self._aside.entries += [Entry(step, block) for step in steps]
        elif self._unmarked and not block:
            self._unmarked.entries += map(Entry, steps)
        else:
            self._groups.add(steps, block)
        return steps[-1].want_rows.stop

    def _open(self, block: Block) -> int:
        self.blocks.append(block)
        if block.skip and not block.role and self._aside_end <= block.header:
            self._aside = self._groups.add_group(Group(block.skip))
            self._aside_end = block.body.stop
        if block.starts_example and self._splits:
            self._groups.start()
        if block.is_code:
            self._code_block = block
        if block.runs_without_prompts and block.body and not _has_prompts(self._docstring, block):
            steps, fence = read_script(self._docstring, block), self._fence()
            self._add([replace(step, fence=fence) if step.place else step for step in steps])
            return block.body.stop
        if block.role:
            return block.body.start
        return block.header if block.header in block.body else block.header + 1

    def _misplaced(self, row: int, column: int) -> Step:
        """The step of a prompt that does not start its line."""
        line, docstring = self._lines[row], self._docstring
        start = line.start + column
        number = docstring.line_number(start)
        code = CodeLine(row, number, ">>>", line.text[column + 4 :], start + 4)
        message = "a prompt must start its line: move it below the header"
        problem = Finding.at(docstring.offset(start), "section-header", message, width=3)
        return Step((code,), "", range(row + 1, row + 1), problem=problem)


def _example(
    name: str,
    group: Group,
    docstring: Docstring,
    markup: Markup,
    module: Module,
    settings: Settings,
) -> Example:
    reader = DirectiveReader(docstring, settings, (entry.step for entry in group.entries))
    steps: list[Step] = []
    above = group.entries[0]
    for entry in group.entries:
        # A page is one example, and a SKIP in its first block must not silence the rest of it.
        if not (markup.has_sections or _is_same_block(above, entry)):
            reader.reset()
        guards = markup.guards.get(entry.row, ()) if markup.guards else ()
        if entry.guard != UNGUARDED and not entry.skip:
            guards = [entry.guard, *guards]
        steps.append(reader.apply(entry.step, guards))
        above = entry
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
        skip=group.skip or why_not_run(docstring, steps),
        problems=reader.problems,
        timeout=reader.timeout,
        solo=reader.solo,
        ranks=reader.ranks,
        # An imported object's text comes without the source that would show its module's opt-outs.
        asks_module=module.is_importable and not docstring.literals,
    )


def _is_same_block(above: Entry, entry: Entry) -> bool:
    """Prompts without markup form a block as long as each follows right below the last."""
    is_adjacent = above.step.want_rows.stop == entry.row
    return entry.block is above.block and bool(entry.block or is_adjacent)
