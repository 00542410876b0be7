"""The commands that change files without running an example: `format`, `codemod`, `lint --fix`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from doccheck.collect.discover import Target
from doccheck.collect.files import collect_file
from doccheck.commands import Events, Finished, Project, Request, Result, Rewritten
from doccheck.config import Settings
from doccheck.fix.draft import Draft, fix_all, save
from doccheck.formats import Search
from doccheck.model import Finding, ParsedFile, Rewrite
from doccheck.parallel import parallel_map
from doccheck.selection import check_static_names
from doccheck.state.report import Report

if TYPE_CHECKING:
    from doccheck.fix.codemods.external import ExternalCodemod
    from doccheck.lint.linter import Linter

_FILES_PER_PROCESS = 8


def format_files(project: Project, request: Request) -> Events:
    draft_of = partial(formatted, project.linter(formatting=True), project.settings)
    # What had to be left is for lint to fail on: no later call of this command could put it right.
    return _rewrite_each(project, request, draft_of, fails_on=lambda left: False)


def formatted(formatter: Linter, settings: Settings, target: Target) -> Draft | None:
    """The file after formatting, in memory. What is left in it are the obstacles to that."""
    if not (parsed := formatter.collect(target)):
        return None
    draft = fix_all(parsed, partial(formatter.findings, only=target.only), settings)
    placed = (finding.placed(draft.parsed.source) for finding in draft.left)
    return replace(draft, left=tuple(finding.obstacle for finding in placed if finding.obstacle))


def codemod(project: Project, request: Request, codemod: ExternalCodemod) -> Events:
    """Applies a libcst transformer to the code of every example."""

    def transformed(target: Target) -> Draft | None:
        search = Search.EVERYTHING if target.only else Search.MARKUP
        parsed = collect_file(target.path, project.settings, search)
        if parsed and target.only:
            check_static_names(parsed, (), target.only)
        return codemod.apply(parsed, project.settings, target.only) if parsed else None

    return _rewrite_each(project, request, transformed, fails_on=lambda left: not left.is_cosmetic)


def _rewrite_each(
    project: Project,
    request: Request,
    draft_of: Callable[[Target], Draft | None],
    fails_on: Callable[[Finding], bool],
) -> Events:
    def prepare(target: Target) -> Rewrite | None:
        draft = draft_of(target)
        return draft.rewrite() if draft else None

    processes = min(project.settings.processes, len(project.targets) // _FILES_PER_PROCESS)
    findings, has_failed = [], False
    for prepared in filter(None, parallel_map(prepare, project.targets, processes)):
        # Only this process writes, so that no other can be ended halfway through a file.
        rewrite = save(prepared) if request.write else prepared
        yield Rewritten(rewrite)
        findings += rewrite.findings
        is_unsaved = rewrite.error or (rewrite.changed and not rewrite.written)
        has_failed |= bool(is_unsaved) or any(map(fails_on, rewrite.left))
    yield Finished(Result.FINDINGS if has_failed else Result.CLEAN, Report(findings=findings))


def fix_findings(
    project: Project, linter: Linter, found: Sequence[Finding], *, unsafe: bool
) -> tuple[list[Finding], int]:
    """What remains after fixing the files on disk, and how many findings were fixed."""

    def find(only: Sequence[str], parsed: ParsedFile) -> list[Finding]:
        findings = linter.findings(parsed, only)
        return [found if linter.reports(found) else replace(found, fix=None) for found in findings]

    by_file, count = defaultdict(list), 0
    for finding in found:
        by_file[finding.path].append(finding)
    for target in project.targets:
        before = by_file.get(target.path, [])
        can_fix = any(
            linter.reports(finding) and finding.is_fixable(unsafe=unsafe) for finding in before
        )
        if can_fix and (parsed := linter.collect(target)):
            draft = fix_all(parsed, partial(find, target.only), project.settings, unsafe=unsafe)
            rewrite = save(draft.rewrite())
            by_file[target.path] = [*before, rewrite.error] if rewrite.error else [*rewrite.left]
            count += len(rewrite.made) if rewrite.written else 0
    return [finding for findings in by_file.values() for finding in findings], count
