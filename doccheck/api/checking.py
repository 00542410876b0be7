"""Lint and the format check together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from doccheck.api.formatting import check_format
from doccheck.api.linting import Linter
from doccheck.model import Diagnostic, ParsedFile


def static_findings(parsed: ParsedFile, linter: Linter, only: Sequence[str] = ()) -> list[Diagnostic]:
    """What lint finds, and whatever else `doccheck format` would change."""
    found = linter.lint_parsed(parsed, only)
    if parsed.problem:
        return found
    reported = {(one.owner, one.rule) for one in found}
    changes = [
        replace(change, help="run `doccheck format`", code=parsed.source.line_text(change.line))
        for change in check_format(parsed, linter.settings, only).made
        if (change.owner, change.rule) not in reported
    ]
    found += linter.not_silenced(parsed, changes) if changes else []
    return sorted(found, key=lambda one: (one.line, one.column))
