"""All rules, and which of them the settings choose."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from doccheck.collect.discover import pattern_rule
from doccheck.errors import UsageError, did_you_mean
from doccheck.lint.rule import Rule
from doccheck.lint.rules import coverage, devices, directives, markup, names, output, packages, prompts, syntax
from doccheck.settings import Settings

RULES = {
    rule.name: rule
    for rule in (
        syntax.invalid_syntax,
        names.undefined_name,
        prompts.legacy_example,
        directives.legacy_requirement,
        directives.unknown_directive,
        directives.unknown_requirement,
        devices.undeclared_device,
        directives.skip_without_reason,
        output.output_in_comment,
        output.detached_output,
        prompts.blank_line_in_statement,
        prompts.wrong_prompt,
        output.unseeded_random,
        packages.installs_package,
        names.banned_api,
        syntax.needs_raw_docstring,
        markup.malformed_code_block,
        markup.section_header,
        coverage.missing_example,
        devices.unused_device,
    )
}
ALL = "ALL"


def rule_named(name: str, place: str = "") -> Rule:
    if name not in RULES:
        hint = did_you_mean(name, [*RULES, ALL] if place else RULES) or "; `doccheck rule` lists them"
        raise UsageError(f"{place and f'{place}: '}unknown rule '{name}'{hint}")
    return RULES[name]


class RuleChoice:
    """The rules that are on. Making one checks every rule name in the settings.

    Example:
        >>> RuleChoice(Settings(select=("wrong-prompt", "banned-api"), ignore=("banned-api",))).names
        ('wrong-prompt',)
    """

    def __init__(self, settings: Settings) -> None:
        defaults = [name for name, rule in RULES.items() if rule.default]
        chosen = _expanded(defaults if settings.select is None else settings.select, "select")
        chosen |= _expanded(settings.extend_select, "extend-select")
        chosen -= _expanded(settings.ignore, "ignore")
        self.names = tuple(name for name in RULES if name in chosen)
        self._ignored = [
            (pattern_rule(settings.root, [pattern]), _expanded(ignored, f"per-file-ignores: {pattern}"))
            for pattern, ignored in settings.per_file_ignores.items()
        ]

    def for_file(self, path: Path) -> list[Rule]:
        ignored = {name for matches, names in self._ignored if matches(os.path.abspath(path)) for name in names}
        return [RULES[name] for name in self.names if name not in ignored]


def _expanded(names: Iterable[str], place: str) -> set[str]:
    return {found for name in names for found in (RULES if name == ALL else [rule_named(name, place).name])}
