"""The use cases that change files."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

from doccheck.collect.discover import Target
from doccheck.collect.files import collect_file
from doccheck.commands.events import Events, Finished, Result, Rewritten
from doccheck.commands.project import Project
from doccheck.commands.request import Request
from doccheck.formats import Search
from doccheck.model import Example, Finding, Outcome, ParsedFile, Rewrite
from doccheck.parallel import parallel_map
from doccheck.selection.names import check_static_names
from doccheck.state.baseline import Baseline
from doccheck.state.report import Report

if TYPE_CHECKING:
    from doccheck.codemods.external import ExternalCodemod
    from doccheck.fix.draft import Draft
    from doccheck.fix.outputs import Proposer
    from doccheck.lint.linter import Linter

_FILES_PER_PROCESS = 8
# The rules whose unsafe fixes `migrate` tries. The other changes to code need a run to be worked out.
_REPAIRED_RULES = ("banned-api", "undefined-name", "unused-device")
# Changes the code in some drafts, given a recorded run of their examples, and gives both as they then stand.
_CodeChange = Callable[
    [Sequence["Draft"], Sequence[Outcome]], tuple[Sequence["Draft"], Sequence[Outcome]]
]


def format_files(project: Project, request: Request) -> Events:
    formatter = project.linter(formatting=True)
    # What had to be left is lint's to fail on: no later call of this command could put it right.
    yield from _rewrite_each(
        project, request, partial(_formatted, project, formatter), fails_on=lambda left: False
    )


def codemod(project: Project, request: Request, codemod: ExternalCodemod) -> Events:
    """Applies a libcst transformer to the code of every example. No example is run."""
    from doccheck.fix.codemod import apply_codemod

    def transformed(target: Target) -> Draft | None:
        parsed = collect_file(
            target.path, project.settings, Search.EVERYTHING if target.only else Search.MARKUP
        )
        if parsed and target.only:
            check_static_names(parsed, (), target.only)
        return apply_codemod(parsed, codemod, project.settings, target.only) if parsed else None

    yield from _rewrite_each(
        project, request, transformed, fails_on=lambda left: not left.is_cosmetic
    )


def update(project: Project, request: Request) -> Events:
    """Runs, and rewrites the expected output that is out of date."""
    from doccheck.fix.draft import Draft
    from doccheck.fix.updating import stale_outputs

    def as_it_is(target: Target) -> Draft | None:
        parsed = collect_file(target.path, project.settings, Search.MARKUP, target.content)
        return Draft.of(parsed) if parsed else None

    return _run_and_rewrite(_on_real_devices(project), request, as_it_is, stale_outputs)


def migrate(project: Project, request: Request) -> Events:
    """Formats, runs, and turns the comments that give output into expected output. `unsafe` lets it change code."""
    from doccheck.fix.migration import commented_outputs

    unsafe = request.unsafe_fixes
    real = _on_real_devices(project)
    formatted = partial(_formatted, project, project.linter(formatting=True, migrating=True))
    propose = partial(commented_outputs, lists_unprinted=not unsafe)
    return _run_and_rewrite(
        real,
        request,
        formatted,
        propose,
        [partial(_repair, real), partial(_show, real)] if unsafe else [],
    )


def _rewrite_each(
    project: Project,
    request: Request,
    draft_of: Callable[[Target], Draft | None],
    fails_on: Callable[[Finding], bool],
) -> Events:
    from doccheck.fix.write import save

    def prepare(target: Target) -> Rewrite | None:
        draft = draft_of(target)
        return draft.rewrite() if draft else None

    targets = project.targets
    processes, rewrites = min(project.settings.processes, len(targets) // _FILES_PER_PROCESS), []
    # Only this process writes, so that no other can be ended halfway through a file.
    for rewrite in filter(None, parallel_map(prepare, targets, processes)):
        rewrites.append(save(rewrite) if request.write else rewrite)
        yield Rewritten(rewrites[-1])
    failed = any(
        one.error or (one.changed and not request.write) or any(map(fails_on, one.left))
        for one in rewrites
    )
    findings = [finding for rewrite in rewrites for finding in rewrite.findings]
    yield Finished(Result.FINDINGS if failed else Result.CLEAN, Report(findings=findings))


def _formatted(project: Project, formatter: Linter, target: Target) -> Draft | None:
    """The file after formatting, in memory. What is left in it are the obstacles that formatting met."""
    from doccheck.fix.draft import fix_all

    if not (parsed := formatter.collect(target)):
        return None
    draft = fix_all(parsed, partial(formatter.findings, only=target.only), project.settings)
    placed = (one.placed(draft.parsed.source).obstacle for one in draft.left if one.obstacle)
    return replace(draft, left=tuple(filter(None, placed)))


def fix_findings(
    project: Project,
    linter: Linter,
    found: Sequence[Finding],
    is_minded: Callable[[Finding], bool],
    *,
    unsafe: bool,
) -> tuple[list[Finding], int]:
    """What remains after fixing the files on disk, and how many findings were fixed."""
    from doccheck.fix.draft import fix_all
    from doccheck.fix.write import save

    def find(only: Sequence[str], parsed: ParsedFile) -> list[Finding]:
        return [
            one if is_minded(one) else replace(one, fix=None)
            for one in linter.findings(parsed, only)
        ]

    by_file, count = (
        {path: list(some) for path, some in groupby(found, key=lambda one: one.path)},
        0,
    )
    for target in project.targets:
        before = by_file.get(target.path, [])
        can_fix = any(is_minded(one) and one.is_fixable(unsafe=unsafe) for one in before)
        if can_fix and (parsed := linter.collect(target)):
            rewrite = save(
                fix_all(
                    parsed, partial(find, target.only), project.settings, unsafe=unsafe
                ).rewrite()
            )
            by_file[target.path] = [*before, rewrite.error] if rewrite.error else list(rewrite.left)
            count += len(rewrite.made) if rewrite.written else 0
    return [finding for some in by_file.values() for finding in some], count


def _on_real_devices(project: Project) -> Project:
    """What the stand-in for a GPU prints is not what the example prints."""
    return replace(project, settings=replace(project.settings, emulate_gpu=False))


def _run_and_rewrite(
    project: Project,
    request: Request,
    draft_of: Callable[[Target], Draft | None],
    propose: Proposer,
    code_changes: Sequence[_CodeChange] = (),
) -> Events:
    from doccheck.commands.session import Session
    from doccheck.fix.outputs import write_outputs

    targets = project.targets
    baseline = Baseline(project.settings, writing=request.write_baseline)
    with Session(project, baseline) as session:
        session.warm_up()
        drafts: Sequence[Draft] = [draft for target in targets if (draft := draft_of(target))]
        selection = request.select(
            project.examples(draft.parsed for draft in drafts), project.settings
        )
        yield from session.run(selection.examples, exit_first=request.exit_first, to_rewrite=True)
    rewrites: list[Rewrite] = []
    if not session.is_interrupted:
        first = dict(session.outcomes)
        outcomes: Sequence[Outcome] = list(first.values())
        paths = {example.path for example in first} if len(first) < selection.found else None
        # A file that does not parse is reported already, as an example that cannot be run.
        drafts = [
            one
            for one in drafts
            if not one.parsed.problem and (paths is None or one.original.path in paths)
        ]
        for change in code_changes:
            drafts, outcomes = change(drafts, outcomes)
        rewrites, saved = write_outputs(
            drafts,
            outcomes,
            propose,
            partial(run_again, project),
            project.settings,
            write=request.write,
        )
        latest = {
            old: saved.get(now.example, first[old])
            for old, now in zip(first, outcomes, strict=True)
        }
        yield from session.settle((one, latest[one]) for one in selection.examples if one in latest)
        yield from map(Rewritten, rewrites)
    # An example that shows nothing is listed, but is no reason to fail.
    notes = {one for rewrite in rewrites for one in rewrite.left if one.is_cosmetic}
    findings = [one for rewrite in rewrites for one in rewrite.findings if one not in notes]
    yield session.finished(selection, findings)


def _repair(
    project: Project, drafts: Sequence[Draft], outcomes: Sequence[Outcome]
) -> tuple[list[Draft], list[Outcome]]:
    from doccheck.fix.confirming import keep_what_passes
    from doccheck.lint.linter import Linter

    linter = Linter(
        replace(project.settings, select=_REPAIRED_RULES, extend_select=()), project.registry.rules
    )
    return keep_what_passes(
        drafts, outcomes, linter.findings, partial(run_again, project), project.settings
    )


def _show(
    project: Project, drafts: Sequence[Draft], outcomes: Sequence[Outcome]
) -> tuple[list[Draft], list[Outcome]]:
    from doccheck.fix.showing import show_output

    return show_output(drafts, outcomes, partial(run_again, project), project.settings)


def run_again(project: Project, examples: Sequence[Example]) -> Iterator[Outcome]:
    """Runs in new processes, which have another random state and hash seed."""
    from doccheck.run.runner import Runner

    # Tools such as tox pin the hash seed for all processes below them.
    settings = replace(project.settings, env={"PYTHONHASHSEED": "random", **project.settings.env})
    with Runner(settings, project.registry.compare) as runner:
        yield from runner.run(examples, record=True)
