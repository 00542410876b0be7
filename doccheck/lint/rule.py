"""What a rule is, and which rules the settings turn on."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from doccheck.collect.discover import pattern_rule
from doccheck.config import Settings
from doccheck.errors import UsageError, did_you_mean
from doccheck.lint.file import CheckedFile
from doccheck.model import Finding

ALL = "ALL"
# Samples stand behind a margin, so that doccheck does not take the faulty ones for examples.
_MARGIN = re.compile(r"^ *\| ?", re.MULTILINE)
Check = Callable[[CheckedFile], Iterable[Finding]]


class Rule(NamedTuple):
    """A check with its documentation.

    Attributes:
        text: A summary line and further paragraphs.
        bad: A sample that it reports: a docstring's text, or a whole file if it starts with `def`.
        good: The same sample, corrected.
        default: Whether it is on without being selected.
        fix: The kind of fix that it can offer.
        formats: Whether `doccheck format` applies its safe fixes.
        sample_settings: The lines of `[tool.doccheck]` that the samples need.
        needs_run: Whether only a run reports it. Lint knows it for settings and suppressions.
        uses_ruff: Whether it calls ruff. ruff may be missing, so `ALL` does not select the rule.
            ruff also has settings of its own, so lint caches nothing while the rule is on.
    """

    name: str
    check: Check
    text: str
    bad: str
    good: str
    default: bool
    fix: Literal["safe", "unsafe"] | None
    formats: bool
    sample_settings: str
    needs_run: bool
    uses_ruff: bool

    @property
    def summary(self) -> str:
        return self.text.partition("\n")[0]

    @property
    def explanation(self) -> list[str]:
        """The paragraphs below the summary, each on one line."""
        return [" ".join(paragraph.split()) for paragraph in self.text.split("\n\n")[1:]]


def rule(
    *,
    bad: str,
    good: str,
    default: bool = True,
    fix: Literal["safe", "unsafe"] | None = None,
    formats: bool = False,
    settings: str = "",
    needs_run: bool = False,
    uses_ruff: bool = False,
) -> Callable[[Check], Rule]:
    """Makes a rule of a function, whose name and docstring become the rule's."""
    return lambda check: Rule(
        name=check.__name__.replace("_", "-"),
        check=check,
        text=check.__doc__ or "",
        bad=_MARGIN.sub("", bad.strip()),
        good=_MARGIN.sub("", good.strip()),
        default=default,
        fix=fix,
        formats=formats,
        sample_settings=settings,
        needs_run=needs_run,
        uses_ruff=uses_ruff,
    )


def rule_named(name: str, rules: Mapping[str, Rule], place: str = "") -> Rule:
    """Raises UsageError for an unknown name. `place` is the setting that holds it, if one does."""
    if name not in rules:
        hint = did_you_mean(name, [*rules, ALL] if place else rules)
        message = f"unknown rule '{name}'{hint or '; `doccheck rule` lists them'}"
        raise UsageError(f"{place}: {message}" if place else message)
    return rules[name]


class RuleChoice:
    """The rules that are on. Making one checks every rule name in the settings.

    Args:
        formatting: Choose among the formatting rules only. A `select` that names none of them is
            then passed over, because it is meant for lint.

    Attributes:
        names: The rules that are on, in their order.
        selected: The rules that the settings name, rather than leave on by default.
    """

    def __init__(
        self, settings: Settings, rules: Mapping[str, Rule], *, formatting: bool = False
    ) -> None:
        self.rules, self.formatting = rules, formatting
        offered = [name for name in rules if not rules[name].needs_run]
        offered = [name for name in offered if rules[name].formats or not formatting]
        select = self._selected(settings.select or (), "select")
        self.selected = select | self._selected(settings.extend_select, "extend-select")
        keeps_defaults = select.isdisjoint(offered) if formatting else settings.select is None
        defaults = {name for name in rules if keeps_defaults and rules[name].default}
        self._ignored = self._named(settings.ignore, "ignore")
        self._chosen = (defaults | self.selected) - self._ignored
        self.names = tuple(name for name in offered if name in self._chosen)
        self._ignored_by_pattern = {
            pattern_rule(settings.root, [pattern]): self._named(
                names, f"per-file-ignores: {pattern}"
            )
            for pattern, names in settings.per_file_ignores.items()
        }

    def is_on(self, name: str, path: Path) -> bool:
        """Whether a rule holds for a file, also if it is one that only a run reports."""
        return name in self._chosen and name not in self.ignored_in(path)

    def ignored_in(self, path: Path) -> set[str]:
        patterns, absolute = self._ignored_by_pattern.items(), os.path.abspath(path)
        return self._ignored.union(*(names for matches, names in patterns if matches(absolute)))

    def _selected(self, names: Sequence[str], place: str) -> set[str]:
        named = self._named(names, place)
        return {name for name in named if name in names or not self.rules[name].uses_ruff}

    def _named(self, names: Sequence[str], place: str) -> set[str]:
        named = {rule_named(name, self.rules, place).name for name in names if name != ALL}
        return set(self.rules) if ALL in names else named
