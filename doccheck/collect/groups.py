"""Gathers steps into the groups that become examples, as Sphinx's doctest extension does."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from doccheck.collect.steps import cut_indent
from doccheck.config import Settings
from doccheck.formats.options import only_shown
from doccheck.model import (
    ALL_GROUPS,
    DEFAULT_GROUP,
    UNGUARDED,
    BadDirectiveError,
    Block,
    Docstring,
    Guard,
    OutputPlace,
    Role,
    Skip,
    Step,
    parse_directives,
)

_STRAY_OUTPUT = only_shown("the testoutput follows no testcode of its group")
# Setup code runs before the rest of its group, and cleanup code after it.
_TURNS = {Role.SETUP: -1, Role.CLEANUP: 1}


class Entry(NamedTuple):
    """A step with the code block that it stands in, and what the options of that block say."""

    step: Step
    block: Block | None = None
    guard: Guard = UNGUARDED
    skip: Skip | None = None

    @property
    def row(self) -> int:
        return self.step.code[0].row


@dataclass(eq=False)
class Group:
    """The steps of one example."""

    skip: Skip | None = None
    name: str = DEFAULT_GROUP
    entries: list[Entry] = field(default_factory=list)

    @property
    def first_row(self) -> int:
        """That of its first test, by which it is ordered among the others."""
        tests = (entry for entry in self.entries if entry.step.role not in _TURNS)
        return next(tests, self.entries[0]).row


class Groups:
    """Those of a docstring or page. Steps go to the current one unless their block names some."""

    def __init__(self, docstring: Docstring, settings: Settings) -> None:
        self._docstring, self._settings = docstring, settings
        self._groups: list[Group] = []
        self._named: dict[str, Group] = {}
        # Setup and cleanup code, and the blocks that are for all groups, by their group's name.
        self._shared: dict[str, list[Entry]] = {}
        self._uses_sphinx = False
        self.start()

    def start(self) -> None:
        """Begins a new current group."""
        self._named[DEFAULT_GROUP] = self.add_group(Group())

    def add_group(self, group: Group) -> Group:
        self._groups.append(group)
        return group

    def add(self, steps: list[Step], block: Block | None) -> None:
        if not (block and block.groups):
            guard = block.guard if block else UNGUARDED
            self._named[DEFAULT_GROUP].entries += [Entry(step, block, guard) for step in steps]
            return
        self._uses_sphinx = self._uses_sphinx or bool(block.role)
        skip = block.skip or self._why_unreadable(block.guard.options)
        entries = [Entry(step, block, block.guard, skip) for step in steps]
        wanted = dict.fromkeys(block.groups)
        for name in [ALL_GROUPS] if ALL_GROUPS in wanted else wanted:
            if name == ALL_GROUPS or steps[0].role in _TURNS:
                self._shared.setdefault(name, []).extend(entries)
                continue
            if name not in self._named:
                self._named[name] = self.add_group(Group(name=name))
            self._named[name].entries += entries

    def finished(self) -> list[Group]:
        """The groups that have steps, in the order of the text."""
        groups = [group for group in self._groups if group.entries]
        if self._uses_sphinx:
            running = [group for group in groups if not group.skip]
            groups = [*(group for group in groups if group.skip), *self._arranged(running)]
        return sorted(groups, key=lambda group: group.first_row)

    def _why_unreadable(self, options: str) -> Skip | None:
        try:
            list(parse_directives(options, own_names=self._settings.directive_aliases))
        except BadDirectiveError as error:
            return only_shown(f"`:options: {options}` ({error}) is not understood")
        return None

    def _arranged(self, groups: list[Group]) -> list[Group]:
        """Each group with its shared blocks and outputs, and one for each skipped block."""
        # Setup code runs even where its group has nothing else, so that it cannot go wrong unseen.
        unused = self._shared.keys() - {ALL_GROUPS, *(group.name for group in groups)}
        groups = [*groups, *(Group(name=name) for name in sorted(unused))] or [Group()]
        left_out: dict[Block | None, dict[int, Entry]] = {}
        for group in groups:
            shared = [*self._shared.get(group.name, ()), *self._shared.get(ALL_GROUPS, ())]
            entries, group.entries = self._with_outputs([*group.entries, *shared]), []
            for entry in sorted(entries, key=lambda entry: _TURNS.get(entry.step.role, 0)):
                if entry.skip:
                    left_out.setdefault(entry.block, {}).setdefault(entry.row, entry)
                else:
                    group.entries.append(entry)
        _mark_interwoven(groups)
        skipped = ([*by_row.values()] for by_row in left_out.values())
        groups += [Group(entries[0].skip, entries=entries) for entries in skipped]
        return [group for group in groups if group.entries]

    def _with_outputs(self, entries: list[Entry]) -> list[Entry]:
        """The same with each `testoutput` made the expected output of the `testcode` above it."""
        joined: list[Entry] = []
        code: int | None = None  # The position of that `testcode` in `joined`.
        for entry in entries:
            role = entry.step.role
            if role is Role.OUTPUT and code is not None:
                joined[code] = self._expecting(joined[code], entry)
                continue
            if role not in _TURNS:
                code = len(joined) if role is Role.CODE else None
            joined.append(entry._replace(skip=_STRAY_OUTPUT) if role is Role.OUTPUT else entry)
        return joined

    def _expecting(self, code: Entry, output: Entry) -> Entry:
        """A later output replaces an earlier one, unless its own condition rules it out."""
        assert output.block
        rows, margin, condition = output.block.body, output.block.margin, output.guard.skip_if
        lines = self._docstring.lines[rows.start : rows.stop]
        want = "\n".join(cut_indent(line.text, margin).rstrip() for line in lines)
        if condition and condition != code.guard.skip_if:
            step = replace(code.step, other_wants=((condition, want), *code.step.other_wants))
        else:
            place = OutputPlace(rows, self._docstring.margin_of(rows.start)[:margin])
            step = replace(code.step, want=want, other_wants=(), place=place)
        # The block can hold real blank lines, so there `<BLANKLINE>` is plain text.
        options = f"{code.guard.options} +DONT_ACCEPT_BLANKLINE {output.guard.options}"
        guard = Guard(options, code.guard.requires + output.guard.requires, code.guard.skip_if)
        return Entry(step, code.block, guard, code.skip or output.skip)


def _mark_interwoven(groups: list[Group]) -> None:
    """Marks the steps of the groups that share a block, or that run out of the text's order."""
    uses = Counter(entry.row for group in groups for entry in group.entries)
    for group in groups:
        rows = [entry.row for entry in group.entries]
        if rows != sorted(rows) or any(uses[row] > 1 for row in rows):
            group.entries = [
                entry._replace(step=replace(entry.step, is_interwoven=True))
                for entry in group.entries
            ]
