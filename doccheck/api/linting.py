"""Lints files: from the cache where nothing has changed, and in several processes where much has."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from doccheck.api.cache import LintCache, digest
from doccheck.api.parallel import parallel_map
from doccheck.collect.discover import EXTENSION_SUFFIXES, Target, is_named
from doccheck.collect.files import EVERYTHING, MARKUP, collect_bytes, collect_file, may_hold
from doccheck.collect.modules import module_of
from doccheck.collect.source import UnreadableError, decode, read_bytes
from doccheck.errors import UsageError, did_you_mean
from doccheck.lint.engine import Linted, apply_rules
from doccheck.lint.registry import RULES, RuleChoice, rule_named
from doccheck.lint.rule import Rule
from doccheck.lint.subject import Subject
from doccheck.lint.suppression import Suppressions
from doccheck.model import Diagnostic, ParsedFile, SourceFile
from doccheck.settings import Settings

__all__ = ["RULES", "Linter", "Rule", "rule_named", "source_of"]

# About a tenth of a second's work: less does not pay for a process.
_BYTES_PER_PROCESS = 400_000


def source_of(path: Path) -> SourceFile:
    """As much of a file's text as can be read, for code frames."""
    try:
        return decode(path, read_bytes(path))
    except UnreadableError as error:
        return error.source


class _Job(NamedTuple):
    path: Path
    data: bytes
    content: str


class Linter:
    """The chosen rules, ready to apply.

    Attributes:
        rules: The names of the rules that are on.
        marker: What to collect files with for `lint_parsed`.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings, self._choice = settings, RuleChoice(settings)
        self.rules = self._choice.names
        self.marker = EVERYTHING if "missing-example" in self.rules else MARKUP

    def lint_parsed(self, parsed: ParsedFile, only: Sequence[str] = ()) -> list[Diagnostic]:
        """The diagnostics of a collected file; with `only`, of the parts that those ids or dotted names stand for."""
        diagnostics = self._apply(parsed).diagnostics
        if not only or parsed.problem:
            return diagnostics
        return [found for found in diagnostics if is_named(parsed.module.name, found.owner, only)]

    def not_silenced(self, parsed: ParsedFile, diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
        """Applies the choice of rules and the file's suppressions to diagnostics that were found some other way."""
        off = set(RULES) - {rule.name for rule in self._choice.for_file(parsed.source.path)}
        suppressions = Suppressions(Subject(parsed, self.settings), RULES)
        return [one for one in diagnostics if one.rule not in off and not suppressions.cover(one.rule, one.line)]

    def lint(self, targets: Sequence[Target]) -> list[Diagnostic]:
        cache = LintCache(self.settings)
        found: dict[Path, list[Diagnostic]] = {}
        jobs = []
        for target in (target for target in targets if target.path.suffix not in EXTENSION_SUFFIXES):
            job = None if target.only else self._job(target.path, with_digest=cache.is_on)
            if job is None:
                found[target.path] = self._lint_afresh(target)
            elif (known := cache.get(job.path, job.content)) is not None:
                found[job.path] = known
            elif may_hold(job.path, job.data, self.settings, self.marker):
                jobs.append(job)
            else:
                cache.put(job.path, job.content, (), ())
        jobs.sort(key=lambda job: -len(job.data))
        worth = sum(len(job.data) for job in jobs) // _BYTES_PER_PROCESS
        results = parallel_map(self._run, jobs, min(self.settings.processes, worth))
        for job, result in zip(jobs, results, strict=True):
            found[job.path] = result.diagnostics
            cache.put(job.path, job.content, *result)
        cache.save()
        return [diagnostic for target in targets for diagnostic in found.get(target.path, ())]

    def _job(self, path: Path, *, with_digest: bool) -> _Job | None:
        try:
            data = read_bytes(path)
        except UnreadableError:
            return None
        content = digest(data) if with_digest else ""
        if with_digest and self.marker is EVERYTHING:
            content += module_of(path, self.settings).name  # It tells whether the module is public.
        return _Job(path, data, content)

    def _run(self, job: _Job) -> Linted:
        return self._apply(collect_bytes(job.path, job.data, self.settings, self.marker, keep_tree=True, outline=True))

    def _apply(self, parsed: ParsedFile) -> Linted:
        return apply_rules(parsed, self._choice.for_file(parsed.source.path), self.settings)

    def _lint_afresh(self, target: Target) -> list[Diagnostic]:
        parsed = collect_file(target.path, self.settings, EVERYTHING, keep_tree=True)
        assert parsed is not None
        found, module = self.lint_parsed(parsed, target.only), parsed.module.name
        owners = [*(one.docstring.name for one in parsed.docstrings), *(one.owner for one in found)]
        for name in () if parsed.problem else target.only:
            if not any(is_named(module, owner, [name]) for owner in owners):
                raise UsageError(f"{name}: no such example in {target.path}{did_you_mean(name, owners)}")
        return found
