"""Which rules the settings choose."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from doccheck.collect.ignoring import pattern_rule
from doccheck.config import Settings
from doccheck.errors import UsageError, did_you_mean
from doccheck.lint.rule import Rule

ALL = "ALL"


def rule_named(name: str, rules: Mapping[str, Rule], place: str = "") -> Rule:
    if name not in rules:
        hint = (
            did_you_mean(name, [*rules, ALL] if place else rules) or "; `doccheck rule` lists them"
        )
        raise UsageError(f"{place and f'{place}: '}unknown rule '{name}'{hint}")
    return rules[name]


class RuleChoice:
    """The rules that are on. Making one checks every rule name in the settings.

    Args:
        formatting: Choose among the formatting rules only. A `select` that names none of them is then passed over,
            because it is meant for lint.

    Attributes:
        selected: The rules that the settings name, rather than leave on by default.
    """

    def __init__(
        self, settings: Settings, rules: Mapping[str, Rule], *, formatting: bool = False
    ) -> None:
        self.rules, self.formatting = rules, formatting
        offered = {
            name
            for name, rule in rules.items()
            if (rule.formats or not formatting) and not rule.needs_run
        }
        select, extended = (
            self._selected(settings.select or (), "select"),
            self._selected(settings.extend_select, "extend-select"),
        )
        narrows = bool(select & offered) if formatting else settings.select is not None
        defaults = {name for name, rule in rules.items() if rule.default}
        self._chosen = chosen = (select if narrows else defaults) | extended
        self._everywhere = self._named(settings.ignore, "ignore")
        self.names = tuple(
            name for name in rules if name in chosen - self._everywhere and name in offered
        )
        self.selected = select | extended
        self._ignored = [
            (
                pattern_rule(settings.root, [pattern]),
                self._named(ignored, f"per-file-ignores: {pattern}"),
            )
            for pattern, ignored in settings.per_file_ignores.items()
        ]

    def for_file(self, path: Path) -> list[Rule]:
        ignored = self.ignored_in(path)
        return [self.rules[name] for name in self.names if name not in ignored]

    def is_on(self, name: str, path: Path) -> bool:
        """Whether a rule holds for a file, also if it is one that only a run reports."""
        return name in self._chosen and name not in self.ignored_in(path)

    def ignored_in(self, path: Path) -> set[str]:
        return self._everywhere.union(
            *(names for matches, names in self._ignored if matches(os.path.abspath(path)))
        )

    def _selected(self, names: Sequence[str], place: str) -> set[str]:
        named = self._named(names, place)
        return {name for name in named if name in names or not self.rules[name].uses_ruff}

    def _named(self, names: Iterable[str], place: str) -> set[str]:
        return {
            one
            for name in names
            for one in (self.rules if name == ALL else [rule_named(name, self.rules, place).name])
        }
