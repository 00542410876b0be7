"""Divides a docstring or a page into examples."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from doccheck.collect.directives import DirectiveReader, guards_in
from doccheck.collect.opt_outs import (
    unfilled_placeholders,
    why_block_is_skipped,
    why_not_a_test,
    why_not_run,
    with_skip_setting,
)
from doccheck.collect.steps import cut_indent, read_script, read_steps
from doccheck.config import Settings
from doccheck.formats.blocks import INVISIBLE, only_shown
from doccheck.model import (
    ALL_GROUPS,
    DEFAULT_GROUP,
    NO_BLOCK,
    NO_PROMPTS,
    UNGUARDED,
    Block,
    BlockKind,
    CodeLine,
    Docstring,
    Example,
    Finding,
    Guard,
    Markup,
    Module,
    OutputPlace,
    ParsedDocstring,
    Role,
    Skip,
    Step,
)
from doccheck.syntax.scanner import is_code

_PROMPT_AFTER_HEADER = re.compile(r"\s*Examples?\s*::?\s*(?=>>> )")
_PROMPT_IN_TABLE = re.compile(r"(?=\s*\|).*?\| *`*(?=>>> )")
# Setup code runs before the rest of its group, and cleanup code after it.
_TURNS = {Role.SETUP: -1, Role.CLEANUP: 1}


class _Group(NamedTuple):
    """The steps of one example, and why they are not meant to run."""

    steps: list[Step]
    skip: Skip | None = None


def parse_docstring(
    docstring: Docstring, markup: Markup, module: Module, settings: Settings, counts: Counter[str]
) -> ParsedDocstring:
    """The blocks and examples of a docstring. `counts` has those of the file so far, by name."""
    divider = _Divider(docstring, markup, settings)
    groups = _in_order([*divider.asides, divider.unmarked, *_grouped(divider.sections, docstring)])
    if holes := unfilled_placeholders(docstring, (step for steps, _ in groups for step in steps)):
        docstring = replace(docstring, holes=holes)
    guards = guards_in(docstring, markup)

    def example(name: str, group: _Group) -> Example:
        counts[name] += 1
        reader = DirectiveReader(docstring, settings, group.steps)
        steps = list(_with_directives(group, reader, markup, guards))
        reader.check_labels(steps)
        last = docstring.lines[max([step.want_rows.stop for step in steps]) - 1]
        return Example(
            f"{name}:{counts[name] - 1}",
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
            # An imported text comes without the source that would show its module's opt-outs.
            asks_module=module.is_importable and not docstring.literals,
        )

    name = f"{module.name}.{docstring.name}" if docstring.name else module.name
    # These are numbered apart, so that a block without prompts never moves an example's id.
    unrun = [*_unrun_blocks(docstring, divider.blocks), *divider.tables]
    return ParsedDocstring(
        docstring,
        markup,
        tuple(divider.blocks),
        examples=tuple(with_skip_setting(example(name, group), settings) for group in groups),
        unrun=tuple(
            with_skip_setting(example(f"{name}.code-block", group), settings)
            for group in _in_order(unrun if docstring.is_documentation else [])
        ),
    )


def _in_order(groups: list[_Group]) -> list[_Group]:
    """The groups that have steps, by the place of their first test in the text."""

    def first_row(group: _Group) -> int:
        return next((step for step in group.steps if step.role not in _TURNS), group.steps[0]).row

    return sorted((group for group in groups if group.steps), key=first_row)


def _with_directives(
    group: _Group, reader: DirectiveReader, markup: Markup, marks: Mapping[int, Sequence[Guard]]
) -> Iterator[Step]:
    for above, step in pairwise([group.steps[0], *group.steps]):
        # A page is one example, and a SKIP in its first block must not silence the rest of it.
        if not markup.has_sections and not _is_same_block(above, step):
            reader.reset()
        guards = marks.get(step.row, ()) if marks else ()
        # The options of a block that is only shown may not even be readable.
        if step.block.guard != UNGUARDED and group.skip in (None, NO_PROMPTS):
            guards = [step.block.guard, *guards]
        yield reader.apply(step, guards)


def _is_same_block(above: Step, step: Step) -> bool:
    """Prompts without markup form a block as long as each follows right below the last."""
    is_apart = step.block is NO_BLOCK and above.want_rows.stop != step.row
    return above.block.header == step.block.header and not is_apart


def _unrun_blocks(docstring: Docstring, blocks: list[Block]) -> Iterator[_Group]:
    """A skipped group for each block of Python that has no prompts and does not run."""
    shown = NO_BLOCK  # The last block that is not meant to run, which may hold others.
    for block in blocks:
        if block.skip and block.header not in shown.body:
            shown = block
        if block.is_python and not block.runs_without_prompts and _is_script(docstring, block):
            skip = shown.skip if block.body.start in shown.body else NO_PROMPTS
            yield _Group(read_script(docstring, block), skip)


def _is_script(docstring: Docstring, block: Block) -> bool:
    """Whether a block has text, and no prompts."""
    lines = docstring.lines[block.body.start : block.body.stop]
    if block.role or block.cell:
        # Some projects write prompts in `testsetup`. Further down in a script, one is in a string.
        lines = [line for line in lines if is_code(line.text)][:1]
    has_prompts = block.role is not Role.OUTPUT and any(line.is_prompt for line in lines)
    return bool(block.body) and not has_prompts


class _Divider:
    """Goes down the rows of a docstring, and reads its blocks and steps.

    Attributes:
        sections: The steps that are meant to run, divided wherever a new example starts.
        asides: A group for each block or section that is not meant to run.
        unmarked: The prompts of a page that stand in no block, if those are not meant to run.
        tables: A group for each row of a table that has a prompt in a cell.
    """

    def __init__(self, docstring: Docstring, markup: Markup, settings: Settings) -> None:
        self._docstring, self._markup, self._settings = docstring, markup, settings
        self._by_block = settings.split == "code-block" and INVISIBLE not in docstring.text
        self._breaks = [*markup.breaks, len(docstring.lines)]
        self._block = NO_BLOCK  # The code block that is being read.
        self._aside_end = 0  # The row below the last aside.
        self.blocks: list[Block] = []
        self.sections: list[list[Step]] = [[]]
        self.asides: list[_Group] = []
        self.unmarked = _Group([], why_not_a_test(NO_BLOCK, markup, settings))
        self.tables: list[_Group] = []
        prompted = (row for row, line in enumerate(docstring.lines) if ">>>" in line.text)
        next_row = 0
        for row in sorted({*prompted, *markup.openers}):
            # An indented block of Markdown has no header, so its first row is read twice.
            while next_row <= row:
                next_row = self._read(row)

    def _read(self, row: int) -> int:
        """Takes in what starts at `row`, and returns the row at which to read on."""
        line, block, markup = self._docstring.lines[row], self._block, self._markup
        if block is not NO_BLOCK and row >= block.body.stop:
            self._block = NO_BLOCK
            return max(row, (block.closer or -1) + 1)
        in_fence = block.kind is BlockKind.FENCE
        may_open = row in markup.openers and row != block.header and not in_fence
        if may_open and (opened := markup.block_at(row)):
            return self._open(self._as_configured(opened) if opened.is_code else opened)
        if line.is_prompt:
            next_break = self._breaks[bisect_right(self._breaks, row)]
            rows = range(row, block.body.stop if in_fence else next_break)
            return self._add(read_steps(self._docstring, rows, block, self._settings.default_flags))
        if not in_fence and (header := _PROMPT_AFTER_HEADER.match(line.text)):
            if markup.has_sections and self._settings.split != "docstring":
                self.sections.append([])
            return self._add([self._misplaced(row, header.end())])
        if block is NO_BLOCK and (cell := _PROMPT_IN_TABLE.match(line.text)):
            skip = only_shown("in a table, whose cells are not read")
            self.tables.append(_Group([self._misplaced(row, cell.end())], skip))
        return row + 1

    def _as_configured(self, block: Block) -> Block:
        """A code block under the settings. They do not reach the cells of a notebook."""
        if block.cell:
            return block
        settings, by_block = self._settings, self._by_block
        skip = why_block_is_skipped(block, self._docstring, self._markup, settings, by_block)
        is_run = settings.run_fences and block.is_python
        return block._replace(
            skip=skip,
            runs_without_prompts=block.runs_without_prompts or is_run,
            starts_example=by_block and not (skip or block.groups),
            groups=block.groups if by_block or block.role else (),
        )

    def _open(self, block: Block) -> int:
        self.blocks.append(block)
        # A skipped `testoutput` takes its `testcode` along, so Sphinx's blocks are set aside later.
        if block.skip and not block.role and self._aside_end <= block.header:
            self.asides.append(_Group([], block.skip))
            self._aside_end = block.body.stop
        if block.starts_example and self._settings.split != "docstring":
            self.sections.append([])
        if block.is_code:
            self._block = block
        if block.runs_without_prompts and _is_script(self._docstring, block):
            self._add(read_script(self._docstring, block))
            return block.body.stop
        return block.body.start if block.role or block.header in block.body else block.header + 1

    def _add(self, steps: list[Step]) -> int:
        if steps[0].row < self._aside_end:
            self.asides[-1].steps.extend(steps)
        elif self.unmarked.skip and self._block is NO_BLOCK:
            self.unmarked.steps.extend(steps)
        else:
            self.sections[-1].extend(steps)
        return steps[-1].want_rows.stop

    def _misplaced(self, row: int, column: int) -> Step:
        """The step of a prompt that does not start its line."""
        docstring, line = self._docstring, self._docstring.lines[row]
        start = line.start + column
        code = CodeLine(
            row, docstring.line_number(start), ">>>", line.text[column + 4 :], start + 4
        )
        message = "a prompt must start its line: move it below the header"
        problem = Finding.at(docstring.offset(start), "section-header", message, width=3)
        return Step((code,), "", range(row + 1, row + 1), problem=problem, block=self._block)


def _grouped(sections: list[list[Step]], docstring: Docstring) -> list[_Group]:
    """Gathers steps as Sphinx's doctest extension does. Each section has its own default group."""
    own: dict[tuple[str, int], list[Step]] = defaultdict(list)
    # Setup and cleanup code, and the blocks that are for all groups, by the group's name.
    shared: dict[str, list[Step]] = defaultdict(list)
    for number, section in enumerate(sections):
        own[DEFAULT_GROUP, number] = []
        for step in section:
            for name in step.block.groups or (DEFAULT_GROUP,):
                if name == ALL_GROUPS or (step.block.role and step.role in _TURNS):
                    shared[name].append(step)
                else:
                    own[name, number if name == DEFAULT_GROUP else 0].append(step)
    if not any(step.block.role for section in sections for step in section):
        return [_Group(steps) for steps in own.values()]
    named = [(name, steps) for (name, _), steps in own.items() if steps]
    # Setup code runs even where its group has nothing else, so that it cannot go wrong unseen.
    unused = shared.keys() - {ALL_GROUPS, *dict(named)}
    named += [(name, []) for name in sorted(unused)]
    whole = [[*steps, *shared[name], *shared[ALL_GROUPS]] for name, steps in named]
    return _arranged([_with_outputs(steps, docstring) for steps in whole or [shared[ALL_GROUPS]]])


def _arranged(groups: list[list[Step]]) -> list[_Group]:
    """Each group in the order in which it runs, and a group of its own for each skipped block."""
    arranged, left_out = [], defaultdict[int, dict[int, Step]](dict)
    uses = Counter(step.row for steps in groups for step in steps if not step.block.skip)
    for steps in groups:
        for step in steps:
            if step.block.skip:
                left_out[step.block.header].setdefault(step.row, step)
        running = [step for step in steps if not step.block.skip]
        running.sort(key=lambda step: _TURNS.get(step.role, 0))
        rows = [step.row for step in running]
        if rows != sorted(rows) or any(uses[row] > 1 for row in rows):
            running = [replace(step, is_interwoven=True) for step in running]
        arranged.append(_Group(running))
    skipped = ([*by_row.values()] for by_row in left_out.values())
    return arranged + [_Group(steps, steps[0].block.skip) for steps in skipped]


def _with_outputs(steps: list[Step], docstring: Docstring) -> list[Step]:
    """The same with each `testoutput` made the expected output of the `testcode` above it."""
    joined: list[Step] = []
    code: int | None = None  # The position of that `testcode` in `joined`.
    for step in steps:
        if step.role is not Role.OUTPUT:
            if step.role not in _TURNS:
                code = len(joined) if step.role is Role.CODE else None
            joined.append(step)
        elif code is None:
            skip = only_shown("the testoutput follows no testcode of its group")
            joined.append(replace(step, block=step.block._replace(skip=skip)))
        else:
            joined[code] = _expecting(joined[code], step.block, docstring)
    return joined


def _expecting(code: Step, output: Block, docstring: Docstring) -> Step:
    """A later output replaces an earlier one, unless its own condition rules it out."""
    rows, own, added = output.body, code.block.guard, output.guard
    lines = docstring.lines[rows.start : rows.stop]
    want = "\n".join(cut_indent(line.text, output.margin).rstrip() for line in lines)
    # The block can hold real blank lines, so there `<BLANKLINE>` is plain text.
    options = f"{own.options} +DONT_ACCEPT_BLANKLINE {added.options}"
    guard = Guard(options, own.requires + added.requires, own.skip_if)
    block = code.block._replace(
        guard=guard, fence=output.fence, skip=code.block.skip or output.skip
    )
    if added.skip_if not in ("", own.skip_if):
        return replace(code, block=block, other_wants=((added.skip_if, want), *code.other_wants))
    place = OutputPlace(rows, docstring.margin_of(rows.start)[: output.margin])
    return replace(code, block=block, want=want, other_wants=(), place=place)
