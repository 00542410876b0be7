"""The fixes that change an example's code. libcst is imported only when one is to be applied."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from doccheck.fix.comments import Claim
from doccheck.fix.edits import add_line, remove_comments, row_for_print
from doccheck.fix.scope import Addition, Scope
from doccheck.lint.file import CheckedFile, ExampleCode
from doccheck.model import CannotEditError, Edit, Finding, Fix, Step

_Need = TypeVar("_Need")


class Repairs:
    """Those of one example. Each method but `attach` gives the edits that meet some needs."""

    def __init__(self, file: CheckedFile, code: ExampleCode) -> None:
        self._file, self._code = file, code

    @cached_property
    def scope(self) -> Scope:
        return Scope(self._code.example.steps, self._file.given_imports)

    def attach(
        self,
        rule: str,
        found: Sequence[tuple[Finding, _Need | None]],
        edits: Callable[[list[_Need]], Iterator[Edit]],
    ) -> Iterator[Finding]:
        """Gives the findings that have a need one fix, since they add lines at the same place."""
        file = self._file
        found = [
            pair
            for pair in found
            if not file.suppressions.cover(rule, file.source.line_at(pair[0].offset))
        ]
        needs = [need for _, need in found if need is not None]
        fix, cause = Fix((), safe=False), ""
        try:
            fix = Fix(tuple(edits(needs)), safe=False) if needs and file.is_fixing else fix
        except CannotEditError as error:
            cause = str(error)
        for finding, need in found:
            if need is None or (file.is_fixing and not fix.edits and not cause):
                yield finding
            else:
                yield finding.refused(cause) if cause else replace(finding, fix=fix)

    def add_imports(self, needs: Sequence[tuple[Step, str]]) -> Iterator[Edit]:
        """Each need is the step that uses a name, and the import statement for it."""
        return self._add([self.scope.import_for(*need) for need in needs])

    def add_calls(self, needs: Sequence[tuple[Step, str, str]]) -> Iterator[Edit]:
        """Each need is the arguments of `Scope.call_for`. The call goes right above its step."""
        calls = (self.scope.call_for(*need, is_early=False) for need in needs)
        return self._add([addition for call in calls for addition in call])

    def add_seeds(self, needs: Sequence[tuple[Step, str]]) -> Iterator[Edit]:
        """Each need is the step that draws and its library, which is empty for an own generator."""
        seeds = []
        for step, library in needs:
            seeds += self.scope.seeds_for(step, filter(None, [library]))
        return self._add(seeds, None if all(library for _, library in needs) else self.scope)

    def add_prints(self, claims: Sequence[Claim]) -> Iterator[Edit]:
        """The comments stay, below the prints: only a run can turn them into output."""
        docstring = self._code.docstring
        for position, value, readings in claims:
            step = self._code.example.steps[position]
            beside = [comment for comment in value.comments if not comment.own_line]
            lines = [f"print({expression})" for expression in readings[0]]
            row = row_for_print(docstring, step, value.comments)
            yield from remove_comments(docstring, step, beside)
            for code in (*lines, *(f"# {comment.text}" for comment in beside)):
                yield from add_line(docstring, step, row, code)

    def rename(self, users: Sequence[Step]) -> Iterator[Edit]:
        from doccheck.fix.codemods.transformers import rename

        code, bans = self._code, self._file.settings.banned_api
        return rename(code.docstring, code.example.steps, self.scope, bans, users[0])

    def _add(self, additions: Sequence[Addition], seed_in: Scope | None = None) -> Iterator[Edit]:
        from doccheck.fix.codemods.transformers import add_statements

        return add_statements(self._code.docstring, self._code.example.steps, additions, seed_in)
