"""Applies rules to files: from the cache where nothing has changed, in parallel where much has."""

import warnings
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from doccheck.collect.discover import Target
from doccheck.collect.files import UnreadableError, collect_file, read_bytes
from doccheck.config import Settings
from doccheck.formats import Search, format_of
from doccheck.lint.file import CheckedFile
from doccheck.lint.rule import Rule, RuleChoice
from doccheck.model import Finding, ParsedFile
from doccheck.parallel import parallel_map
from doccheck.selection import check_static_names, named_findings
from doccheck.state.cache import LintCache

# This is about a tenth of a second's work. Less does not pay for a process.
_BYTES_PER_PROCESS = 400_000


class Linted(NamedTuple):
    """A file's findings in order, and the other files and folders that they depend on."""

    findings: list[Finding]
    consulted: set[str]


class Linter:
    """The chosen rules, ready to apply.

    Args:
        formatting: Choose among the formatting rules only.
        migrating: Take a promptless block for an example even if it uses undefined names.
    """

    def __init__(
        self,
        settings: Settings,
        rules: Mapping[str, Rule],
        *,
        formatting: bool = False,
        migrating: bool = False,
    ) -> None:
        self.choice = RuleChoice(settings, rules, formatting=formatting)
        self._takes_fragments = migrating or settings.convert == "all"
        uses_ruff = any(rules[name].uses_ruff for name in self.choice.names)
        self._settings = replace(settings, no_cache=True) if uses_ruff else settings
        self._laid_out: dict[Path, set[object]] = {}
        # Only this rule has something to say about a file that shows no sign of an example.
        self.search = Search.EVERYTHING if "missing-example" in self.choice.names else Search.MARKUP

    def collect(self, target: Target) -> ParsedFile | None:
        """A file as the rules need it. Raises UsageError if it lacks the part that is asked for."""
        search = Search.EVERYTHING if target.only else self.search
        parsed = collect_file(target.path, self._settings, search, target.content)
        if parsed and target.only:
            check_static_names(parsed, self.findings(parsed), target.only)
        return parsed

    def findings(self, parsed: ParsedFile, only: Sequence[str] = ()) -> list[Finding]:
        """The findings with all the edits of their fixes, which those of `lint` may lack."""
        return named_findings(parsed, self.apply(parsed, is_fixing=True).findings, only)

    def reports(self, finding: Finding) -> bool:
        """Whether `lint` shows a finding. For a matter of style, its rule must be selected."""
        return not finding.is_cosmetic or finding.rule in self.choice.selected

    def lint(self, targets: Sequence[Target], plugin_files: Sequence[Path] = ()) -> list[Finding]:
        """The findings in these files, in their order."""
        cache = LintCache(self._settings, plugin_files, by_module=self.search is Search.EVERYTHING)
        found: dict[Path, list[Finding]] = {}
        jobs = []
        for target in targets:
            path = target.path
            data = _content_to_cache(target)
            if data is None:
                parsed = self.collect(target)
                found[path] = self.findings(parsed, target.only) if parsed else []
            elif (known := cache.get(path, data)) is not None:
                found[path] = known
            elif format_of(path).may_hold(data, self.search, self._settings):
                jobs.append((path, data))
            else:
                cache.put(path, [], ())
        jobs.sort(key=lambda job: -len(job[1]))
        worth = sum(len(data) for _, data in jobs) // _BYTES_PER_PROCESS
        results = parallel_map(self._lint_content, jobs, min(self._settings.processes, worth))
        for (path, _), result in zip(jobs, results, strict=True):
            found[path] = result.findings
            cache.put(path, *result)
        cache.save()
        return [finding for target in targets for finding in found.get(target.path, ())]

    def apply(self, parsed: ParsedFile, *, is_fixing: bool = False) -> Linted:
        """Applies the rules to a file. Every way of linting or formatting comes through here."""
        path, rules = parsed.source.path, self.choice.rules
        ignored = self.choice.ignored_in(path)
        self._laid_out = {path: self._laid_out.get(path, set())}
        file = CheckedFile(
            parsed,
            self._settings,
            rule_names=rules,
            ignored_rules=ignored,
            is_formatting=self.choice.formatting,
            is_fixing=is_fixing,
            takes_fragments=self._takes_fragments,
            laid_out=self._laid_out[path],
        )
        # A block that several of Sphinx's groups share is linted with each, and reported once.
        found = {}
        with warnings.catch_warnings():
            # Compiling an example can draw warnings, which are not doccheck's to show.
            warnings.simplefilter("ignore")
            for rule in (rules[name] for name in self.choice.names if name not in ignored):
                for finding in rule.check(file):
                    if not file.is_suppressed(rule.name, finding):
                        owner = finding.owner or _owner_at(parsed, finding.offset)
                        named = replace(finding, rule=rule.name, owner=owner)
                        found[named.span, rule.name, named.message] = named.placed(file.source)
        in_order = sorted(found.values(), key=lambda finding: finding.offset)
        return Linted(in_order, file.finder.consulted)

    def _lint_content(self, job: tuple[Path, bytes]) -> Linted:
        path, data = job
        parsed = collect_file(path, self._settings, self.search, data)
        return self.apply(parsed) if parsed else Linted([], set())


def _owner_at(parsed: ParsedFile, offset: int) -> str:
    """What the last docstring that starts at or before an offset documents."""
    count = bisect_right(parsed.docstrings, offset, key=lambda found: found.docstring.runs[0][1])
    return parsed.docstrings[count - 1].docstring.name if count else ""


def _content_to_cache(target: Target) -> bytes | None:
    """None unless the target is the whole of a readable file on disk."""
    is_whole = not target.only and target.content is None and format_of(target.path).has_text
    try:
        return read_bytes(target.path) if is_whole else None
    except UnreadableError:
        return None
