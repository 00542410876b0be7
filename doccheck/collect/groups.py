"""Gathers steps into the groups that become examples, by the rules of Sphinx's doctest extension where it is used."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from doccheck.collect.prompts import cut_indent
from doccheck.config import Settings
from doccheck.formats.options import only_shown
from doccheck.model import Block, Docstring, Guard, OutputPlace, Role, Skip, SkipCause, Step
from doccheck.model.directives import BadDirectiveError, parse_directives
from doccheck.model.markup import ALL_GROUPS, DEFAULT_GROUP

_STRAY_OUTPUT = Skip("the testoutput follows no testcode of its group", SkipCause.ONLY_SHOWN)
_UNGUARDED = Guard()
_AROUND_TESTS = (Role.SETUP, Role.CLEANUP)


class Entry(NamedTuple):
    """A step with the code block that it stands in, and what the options of that block say."""

    step: Step
    block: Block | None = None
    guard: Guard = _UNGUARDED
    skip: Skip | None = None


@dataclass(eq=False)
class Group:
    """The steps of one example."""

    skip: Skip | None = None
    name: str = DEFAULT_GROUP
    entries: list[Entry] = field(default_factory=list)

    @property
    def rows(self) -> list[int]:
        return [entry.step.code[0].row for entry in self.entries]


class Groups:
    """The groups of one docstring or page. Steps go to the `current` one unless their block names others."""

    def __init__(self, docstring: Docstring, settings: Settings) -> None:
        self._docstring, self._settings = docstring, settings
        self.current = Group()
        self._groups = [self.current]
        self._named: dict[str, Group] = {}
        # Setup and cleanup code, and the blocks that are for all groups, each under the name of its group.
        self._shared: list[tuple[str, Entry]] = []
        self._has_tests = False

    def start(self) -> None:
        self.current = self.add_group(Group())

    def add_group(self, group: Group) -> Group:
        self._groups.append(group)
        return group

    def add(self, steps: list[Step], block: Block | None) -> None:
        guard = block.guard if block else _UNGUARDED
        if not (block and block.groups):
            self.current.entries += [Entry(step, block, guard) for step in steps]
            return
        self._has_tests = self._has_tests or bool(block.role)
        skip = block.skip or self._why_unreadable(guard.options)
        entries = [Entry(step, block, guard, skip) for step in steps]
        for name in [ALL_GROUPS] if ALL_GROUPS in block.groups else dict.fromkeys(block.groups):
            if name == ALL_GROUPS or steps[0].role in _AROUND_TESTS:
                self._shared += [(name, entry) for entry in entries]
            else:
                self._group_named(name).entries += entries

    def finished(self) -> list[Group]:
        """The groups that have steps, in the order of their first own one."""
        groups = [group for group in self._groups if group.entries]
        found = (
            self._arranged(groups)
            if self._has_tests
            else [(g.entries[0].step.code[0].row, g) for g in groups]
        )
        return [group for _, group in sorted(found, key=lambda pair: pair[0])]

    def _group_named(self, name: str) -> Group:
        if name != DEFAULT_GROUP and name not in self._named:
            self._named[name] = self.add_group(Group(name=name))
        return self._named.get(name, self.current)

    def _why_unreadable(self, options: str) -> Skip | None:
        try:
            list(parse_directives(options, own_names=self._settings.directive_aliases))
        except BadDirectiveError as error:
            return only_shown(f"`:options: {options}` ({error}) is not understood")
        return None

    def _arranged(self, groups: list[Group]) -> list[tuple[int, Group]]:
        running = [group for group in groups if not group.skip]
        # Setup code runs even where its group has nothing else, so that it cannot go wrong unseen.
        names = {name for name, _ in self._shared} - {
            ALL_GROUPS,
            *(group.name for group in running),
        }
        running += [
            Group(name=name) for name in sorted(names or ([] if running else [DEFAULT_GROUP]))
        ]
        found = [(group.entries[0].step.code[0].row, group) for group in groups if group.skip]
        left_out: dict[int, Group] = {}
        arranged: list[tuple[int, Group]] = []
        for group in running:
            shared = [
                entry
                for wanted in (group.name, ALL_GROUPS)
                for name, entry in self._shared
                if name == wanted
            ]
            entries = list(self._with_outputs([*group.entries, *shared]))
            for entry in entries:
                if entry.skip and entry.block:
                    aside = left_out.setdefault(entry.block.header, Group(entry.skip)).entries
                    aside += (
                        [] if any(one.step.code == entry.step.code for one in aside) else [entry]
                    )
            if kept := [entry for entry in entries if not entry.skip]:
                order = sorted(
                    kept, key=lambda e: (e.step.role is not Role.SETUP, e.step.role is Role.CLEANUP)
                )
                first = next((entry for entry in kept if entry.step.is_test), kept[0])
                arranged.append((first.step.code[0].row, replace(group, entries=order)))
        uses = Counter(row for _, group in arranged for row in group.rows)
        for _, group in arranged:
            if group.rows != sorted(group.rows) or any(uses[row] > 1 for row in group.rows):
                group.entries = [
                    one._replace(step=replace(one.step, is_interwoven=True))
                    for one in group.entries
                ]
        return [*found, *arranged, *left_out.items()]

    def _with_outputs(self, entries: list[Entry]) -> Iterator[Entry]:
        """The same with each `testoutput` made the expected output of the `testcode` above it."""
        code: Entry | None = None
        for entry in entries:
            if entry.step.role is Role.OUTPUT and code:
                code = self._expecting(code, entry)
            elif entry.step.role is Role.OUTPUT:
                yield entry._replace(skip=_STRAY_OUTPUT)
            elif entry.step.role in _AROUND_TESTS:
                yield entry
            else:
                yield from [code] if code else []
                code = entry if entry.step.role is Role.CODE else None
                yield from [] if code else [entry]
        yield from [code] if code else []

    def _expecting(self, code: Entry, output: Entry) -> Entry:
        """A later output replaces an earlier one, unless its own condition rules it out."""
        assert output.block
        lines, margin, condition = (
            self._docstring.lines,
            output.block.margin,
            output.guard.skip_if,
        )
        want = "\n".join(cut_indent(lines[row].text, margin).rstrip() for row in output.block.body)
        if condition and condition != code.guard.skip_if:
            step = replace(code.step, other_wants=((condition, want), *code.step.other_wants))
        else:
            lead = self._docstring.margin_of(output.block.body.start)[:margin]
            place = OutputPlace(output.block.body, lead)
            step = replace(code.step, want=want, other_wants=(), place=place)
        # The block can hold real blank lines, so there `<BLANKLINE>` is plain text.
        options = f"{code.guard.options} +DONT_ACCEPT_BLANKLINE {output.guard.options}"
        guard = Guard(options, code.guard.requires + output.guard.requires, code.guard.skip_if)
        return Entry(step, code.block, guard, code.skip or output.skip)
