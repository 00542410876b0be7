"""Lints files: from the cache where nothing has changed, and in several processes where much has."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from doccheck.collect.discover import Target
from doccheck.collect.files import collect_file
from doccheck.collect.source import UnreadableError, read_bytes
from doccheck.config import Settings
from doccheck.formats import Search, format_of
from doccheck.lint.choice import RuleChoice
from doccheck.lint.engine import Linted, apply_rules
from doccheck.lint.rule import Rule
from doccheck.model import Finding, ParsedFile
from doccheck.parallel import parallel_map
from doccheck.selection.names import check_static_names, named_findings
from doccheck.state.cache import LintCache

# This is about a tenth of a second's work. Less does not pay for a process.
_BYTES_PER_PROCESS = 400_000


class _Job(NamedTuple):
    path: Path
    data: bytes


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
        self._settings, self.choice = settings, RuleChoice(settings, rules, formatting=formatting)
        self._takes_fragments = migrating or settings.convert == "all"
        # Only this rule has something to say about a file that shows no sign of an example.
        self._search = (
            Search.EVERYTHING if "missing-example" in self.choice.names else Search.MARKUP
        )

    def collect(self, target: Target) -> ParsedFile | None:
        """A file as the rules need it. Raises UsageError if the target names a part that the file does not have."""
        parsed = collect_file(
            target.path, self._settings, Search.EVERYTHING if target.only else self._search
        )
        if parsed and target.only:
            check_static_names(parsed, self.findings(parsed), target.only)
        return parsed

    def findings(self, parsed: ParsedFile, only: Sequence[str] = ()) -> list[Finding]:
        """With all the edits of their fixes, which those of `lint` may lack."""
        return named_findings(parsed, self._apply(parsed, is_fixing=True).findings, only)

    def lint(self, targets: Sequence[Target], plugin_files: Sequence[Path] = ()) -> list[Finding]:
        cache = LintCache(self._settings, plugin_files, by_module=self._search is Search.EVERYTHING)
        found: dict[Path, list[Finding]] = {}
        jobs = []
        for target in (target for target in targets if format_of(target.path).has_text):
            data = None if target.only else _content(target.path)
            if data is None:
                found[target.path] = (
                    self.findings(parsed, target.only) if (parsed := self.collect(target)) else []
                )
            elif (known := cache.get(target.path, data)) is not None:
                found[target.path] = known
            elif format_of(target.path).may_hold(data, self._search, self._settings):
                jobs.append(_Job(target.path, data))
            else:
                cache.put(target.path, [], ())
        jobs.sort(key=lambda job: -len(job.data))
        worth = sum(len(job.data) for job in jobs) // _BYTES_PER_PROCESS
        for job, result in zip(
            jobs, parallel_map(self._run, jobs, min(self._settings.processes, worth)), strict=True
        ):
            found[job.path] = result.findings
            cache.put(job.path, *result)
        cache.save()
        return [finding for target in targets for finding in found.get(target.path, ())]

    def _run(self, job: _Job) -> Linted:
        search = Search.SKIM if self._search is Search.MARKUP else self._search
        parsed = collect_file(job.path, self._settings, search, job.data)
        assert parsed
        return self._apply(parsed, is_fixing=False)

    def _apply(self, parsed: ParsedFile, *, is_fixing: bool) -> Linted:
        return apply_rules(parsed, self.choice, self._settings, is_fixing, self._takes_fragments)


def _content(path: Path) -> bytes | None:
    try:
        return read_bytes(path)
    except UnreadableError:
        return None
