"""Applies a user's codemod to every example of a file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from doccheck.codemods.external import ExternalCodemod
from doccheck.codemods.marks import marked_tree
from doccheck.codemods.prelude import Prelude
from doccheck.codemods.scope import Scope, given_imports, sees_module
from doccheck.codemods.script import Script, is_meant_as_example
from doccheck.codemods.splice import splice
from doccheck.collect.legacy import plain_blocks
from doccheck.collect.prompts import read_promptless
from doccheck.config import Settings
from doccheck.fix.draft import Draft
from doccheck.fix.verify import Guarantee
from doccheck.model import (
    CannotEditError,
    Docstring,
    Edit,
    Finding,
    Fix,
    ParsedDocstring,
    ParsedFile,
    Step,
)
from doccheck.selection.names import named_findings

_RULE = "codemod"


def apply_codemod(
    parsed: ParsedFile, codemod: ExternalCodemod, settings: Settings, only: Sequence[str]
) -> Draft:
    """The file after the codemod. What is left is cosmetic unless a change was refused or the codemod failed."""
    file = _File(parsed, codemod, settings)
    found = named_findings(
        parsed, [one for docstring in parsed.docstrings for one in file.findings(docstring)], only
    )
    draft = Draft.of(parsed).leaving(one for one in found if not one.fix)
    result, refused = draft.apply(found, settings, Guarantee.SAME_BUT_FOR_CODE)
    if refused:
        # What is left has to be placed in the text before the edits, so that it moves with them.
        draft = draft.leaving(
            replace(one, message=one.obstacle.message) for one in refused.values() if one.obstacle
        )
        result, _ = draft.apply(
            [one for one in found if one not in refused], settings, Guarantee.SAME_BUT_FOR_CODE
        )
    return result


class _File:
    def __init__(self, parsed: ParsedFile, codemod: ExternalCodemod, settings: Settings) -> None:
        self._parsed, self._codemod, self._settings = parsed, codemod, settings
        self._name, self._given = codemod.kind.__name__, given_imports(parsed, settings)

    def findings(self, parsed: ParsedDocstring) -> list[Finding]:
        """The changes share one fix, because a block without prompts may stand in the middle of a page's example."""
        docstring = parsed.docstring
        examples = [example.steps for example in parsed.examples if is_meant_as_example(example)]
        plain = [
            read_promptless(docstring, block.rows) for block in plain_blocks(parsed, self._settings)
        ]
        found = [
            one for steps in (*examples, *plain) for one in self._transformed(docstring, steps)
        ]
        fix = Fix(tuple(edit for one in found if one.fix for edit in one.fix.edits), safe=False)
        return [
            replace(one, fix=one.fix and fix, rule=_RULE, owner=docstring.name) for one in found
        ]

    def _transformed(self, docstring: Docstring, steps: Sequence[Step]) -> Iterator[Finding]:
        script = Script.of(docstring, steps)
        for step in script.unread[:1]:
            more = f" and {len(script.unread) - 1} more" if script.unread[1:] else ""
            message = f"{self._name} does not see this statement{more}: it is not valid Python or holds a placeholder"
            yield Finding(docstring.row_span(step.code[0].row), message, is_cosmetic=True)
        if not script.has_statement:
            return
        span, scope = docstring.row_span(steps[0].code[0].row), Scope(steps, self._given)
        prelude = Prelude(
            self._parsed, scope, self._given, sees_module=sees_module(self._parsed, self._settings)
        )
        try:
            module, remarks = self._codemod.apply(marked_tree(script), self._parsed, prelude)
            edits: tuple[Edit, ...] = (
                tuple(splice(script, prelude.with_missing_packages(module))) if module else ()
            )
        except CannotEditError as error:
            yield Finding(span, f"{self._name} cannot change this example; {error}")
            return
        yield from (
            Finding(span, f"{self._name} says: {remark}", is_cosmetic=True) for remark in remarks
        )
        if edits:
            yield Finding(span, f"{self._name} changes this example", fix=Fix(edits))
