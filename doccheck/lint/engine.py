"""Applies rules to one collected file."""

from __future__ import annotations

import warnings
from bisect import bisect_right
from dataclasses import replace
from typing import NamedTuple

from doccheck.config import Settings
from doccheck.lint.choice import RuleChoice
from doccheck.lint.file import CheckedFile
from doccheck.model import Finding, ParsedFile


class Linted(NamedTuple):
    """Findings in file order, and the other files and folders that they depend on."""

    findings: list[Finding]
    consulted: set[str]


def apply_rules(
    parsed: ParsedFile,
    choice: RuleChoice,
    settings: Settings,
    is_fixing: bool,
    takes_fragments: bool,
) -> Linted:
    file = CheckedFile(
        parsed, settings, choice, is_fixing=is_fixing, takes_fragments=takes_fragments
    )
    with warnings.catch_warnings():
        warnings.simplefilter(
            "ignore"
        )  # Compiling an example can draw warnings, which are not doccheck's to show.
        found = [
            (finding, rule.name)
            for rule in choice.for_file(file.path)
            for finding in rule.check(file)
        ]
    starts = [one.docstring.runs[0][1] for one in parsed.docstrings]
    findings = []
    for finding, name in sorted(found, key=lambda pair: pair[0].offset):
        number = bisect_right(starts, finding.offset)
        owner = finding.owner or (parsed.docstrings[number - 1].docstring.name if number else "")
        placed = replace(finding, rule=name, owner=owner).placed(parsed.source)
        if not file.suppressions.cover(name, placed.line):
            findings.append(placed)
    # A block that several of Sphinx's groups share is linted with each of them.
    findings = [*{(one.span, one.rule, one.message): one for one in findings}.values()]
    return Linted(findings, file.finder.consulted)
