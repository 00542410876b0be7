"""The fixes that change an example's code. libcst is imported only when one is really to be applied."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from doccheck.codemods.scope import Addition, Scope
from doccheck.codemods.script import Script
from doccheck.codemods.seeds import seed_statements
from doccheck.lint.code import ExampleCode
from doccheck.lint.file import CheckedFile
from doccheck.model import CannotEditError, Edit, Finding, Fix, Step

if TYPE_CHECKING:
    import libcst

    from doccheck.codemods.claims import Claim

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
        """Gives the findings that have a need one fix between them, since they would add lines at the same place."""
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
        return self._add(
            [one for need in needs for one in self.scope.call_for(*need, is_early=False)]
        )

    def add_seeds(self, needs: Sequence[tuple[Step, str]]) -> Iterator[Edit]:
        """Each need is the step that draws and its library, which is empty for a generator of the example's own."""
        from doccheck.codemods.transformers.generators import SeedGenerators

        seeds = [
            one
            for step, library in needs
            if library
            for one in seed_statements(self.scope, [library], step)
        ]
        return self._add(
            seeds, *(SeedGenerators(self.scope.imports) for _, library in needs if not library)
        )

    def add_prints(self, claims: Sequence[Claim]) -> Iterator[Edit]:
        """The comments stay, below the prints: only a run can turn them into output."""
        from doccheck.codemods.transformers.prints import AddPrints, Print, RemoveComments

        prints, beside = [], set[int]()
        for claim in claims:
            step = self._code.example.steps[claim.position]
            shown = [(expression, ()) for value in claim.values for expression in value.readings[0]]
            prints.append(Print(step.code[0].row, shown, claim.comments))
            beside.update(comment.row for comment in claim.comments if not comment.own_line)
        return self._transform([AddPrints(prints, copies_comments=True), RemoveComments(beside)])

    def rename(self, users: Sequence[Step]) -> Iterator[Edit]:
        from doccheck.codemods.transformers.renames import renames

        return self._transform(
            renames(self._script, self.scope, self._file.settings.banned_api, users[0])
        )

    @cached_property
    def _script(self) -> Script:
        return Script.of(self._code.docstring, self._code.example.steps)

    def _add(self, additions: Sequence[Addition], *more: libcst.CSTTransformer) -> Iterator[Edit]:
        from doccheck.codemods.transformers.statements import AddStatements

        return self._transform([AddStatements(self._script, additions), *more])

    def _transform(self, transformers: Iterable[libcst.CSTTransformer]) -> Iterator[Edit]:
        from doccheck.codemods.splice import transform

        return transform(self._script, transformers)
