"""Applies rules to one collected file."""

from __future__ import annotations

import warnings
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from doccheck.lint.registry import RULES
from doccheck.lint.rule import Finding, Rule
from doccheck.lint.rules.directives import unknown_directive
from doccheck.lint.subject import Subject
from doccheck.lint.suppression import Suppressions
from doccheck.model import Diagnostic, ParsedFile
from doccheck.settings import Settings

_LONGEST_CODE = 400


class Linted(NamedTuple):
    """Diagnostics in file order, and the other files and folders that they depend on."""

    diagnostics: list[Diagnostic]
    consulted: set[str]


def apply_rules(parsed: ParsedFile, rules: Sequence[Rule], settings: Settings) -> Linted:
    subject = Subject(parsed, settings)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The compiler's remarks on example code.
        found = [(rule.name, finding) for rule in rules for finding in rule.check(subject)]
    suppressions = Suppressions(subject, RULES)
    if unknown_directive in rules:
        found += [(unknown_directive.name, fault) for fault in suppressions.faults]
    found.sort(key=lambda item: item[1].span.start)
    starts = [item.docstring.runs[0][1] for item in parsed.docstrings]
    diagnostics = []
    for name, finding in found:
        number = bisect_right(starts, finding.span.start)
        diagnostic = _diagnostic(parsed, name, finding, parsed.docstrings[number - 1].docstring.name if number else "")
        if not suppressions.cover(name, diagnostic.line):
            diagnostics.append(diagnostic)
    return Linted(diagnostics, subject.finder.consulted)


def _diagnostic(parsed: ParsedFile, rule: str, finding: Finding, owner: str) -> Diagnostic:
    source, (start, end) = parsed.source, finding.span
    line, column = source.position(start)
    return Diagnostic(
        rule,
        source.path,
        line,
        column,
        finding.message,
        finding.help,
        finding.owner or owner,
        width=max(end - start, 1),
        fix=finding.fix,
        code=source.line_text(line)[:_LONGEST_CODE],
    )
