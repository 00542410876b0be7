"""The commands that judge examples: `list`, `lint`, `run` and `check`."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from doccheck.commands.events import Events, Finished, Found, Result
from doccheck.commands.project import Project, find_targets
from doccheck.commands.request import Request
from doccheck.config import Settings
from doccheck.errors import UsageError
from doccheck.model import Example, Finding, Outcome, Skip, SkipCause, Status, invalid_outcome
from doccheck.state.baseline import Baseline
from doccheck.state.report import ExampleRecord, Report

if TYPE_CHECKING:
    from doccheck.lint.linter import Linter


def list_examples(project: Project, request: Request) -> Events:
    """Gives each example the verdict that is known without running it."""
    selection = request.select(project.examples(), project.settings)
    records = [ExampleRecord.of(_without_running(example)) for example in selection.examples]
    is_empty = not (selection.found or project.settings.allow_empty)
    yield Finished(Result.NO_EXAMPLE if is_empty else Result.CLEAN, Report(records, complete=False))


def lint(project: Project, request: Request) -> Events:
    linter = project.linter()
    baseline = Baseline(project.settings, writing=request.write_baseline)

    found, fixed = linter.lint(project.targets, project.registry.files), 0
    if request.fix:
        from doccheck.commands.rewriting import fix_findings

        found, fixed = fix_findings(
            project, linter, found, linter.reports, unsafe=request.unsafe_fixes
        )
    known, new = _known_and_new(project, baseline, linter, found, linter.reports)
    yield Found(new)
    report = Report(findings=new)
    finished = Finished(Result.of(report, is_empty=False), report, fixed=fixed, known=len(known))
    yield finished.with_baseline(baseline)


def run(project: Project, request: Request) -> Events:
    yield from _run(project, request, Baseline(project.settings, writing=request.write_baseline))


def check(project: Project, request: Request) -> Events:
    """Lints, also for what only `format` would change, and runs."""
    linter = project.linter()
    baseline = Baseline(project.settings, writing=request.write_baseline)
    found = linter.lint(project.targets, project.registry.files)
    faults = {(fault.path, fault.owner, fault.rule) for fault in found if not fault.is_cosmetic}

    def is_reported(finding: Finding) -> bool:
        # Besides what `lint` reports: what `format` would change, unless its rule says so already.
        place = finding.path, finding.owner, finding.rule
        return linter.reports(finding) or bool(finding.fix and place not in faults)

    known, new = _known_and_new(project, baseline, linter, found, is_reported)
    yield Found(new)
    yield from _run(project, request, baseline, new, len(known), looks_up=True)


def _run(
    project: Project,
    request: Request,
    baseline: Baseline,
    findings: Sequence[Finding] = (),
    known: int = 0,
    *,
    looks_up: bool = False,
) -> Events:
    """With `looks_up`, the statements that did not run are checked for `unknown-api`."""
    from doccheck.commands.session import Session

    sources = [_source_to_measure(name, project.settings) for name in request.cov]
    with Session(project, baseline) as session:
        # Imports that began before the measurement would be missing from it.
        measurement = session.runner.measure(sources) if sources else None
        if not measurement:
            session.warm_up(changed=request.changed)
        if request.debugger:
            session.debug_on(request.debugger)
        selection = request.select(project.examples(), project.settings)
        if looks_up:
            from doccheck.commands.unknown_api import ApiCheck

            api = ApiCheck(project, session.runner, selection)
        yield from session.run(selection.examples, exit_first=request.exit_first)
        if looks_up and not session.is_interrupted:
            accepted, new = api.sort_out(session.outcomes.values(), baseline)
            findings, known = [*findings, *new], known + len(accepted)
            yield Found(new)
        measured = measurement.finish() if measurement else None
    finished = replace(session.finished(selection, findings, known), measured=measured)
    if record := session.reuse and session.reuse.record:
        finished = replace(finished, not_recorded=record.doubts, inputs=record.seen)
    yield finished


def _source_to_measure(name: str, settings: Settings) -> Path:
    """The file or folder that a name given to `--cov` stands for."""
    try:
        targets = find_targets([name], replace(settings, exclude=()))
    except UsageError as error:
        raise UsageError(f"--cov {error}") from None
    files = [
        os.path.abspath(path) for path, only, *_ in targets if path.suffix == ".py" and not only
    ]
    if not files:
        raise UsageError(f"--cov {name}: not a module or package with Python source")
    return Path(os.path.commonpath(files))


def _known_and_new(
    project: Project,
    baseline: Baseline,
    linter: Linter,
    found: Sequence[Finding],
    is_reported: Callable[[Finding], bool],
) -> tuple[list[Finding], list[Finding]]:
    """Divides the findings that this command reports by whether the baseline holds them."""
    whole_files = [target.path for target in project.targets if not target.only]
    others = (finding for finding in found if not is_reported(finding))
    return baseline.sort_out(filter(is_reported, found), whole_files, linter.choice.names, others)


def _without_running(example: Example) -> Outcome:
    if example.problems and not example.skip:
        return invalid_outcome(example, example.problems[0])
    statements = [step for step in example.steps if step.has_code]
    if example.skip:
        reason = example.skip
    elif example.requires:
        reason = Skip(f"requires {', '.join(example.requires)}", SkipCause.REQUIREMENT)
    elif statements and all(step.skip is not None for step in statements):
        reason = Skip(f"SKIP: {statements[0].skip}".removesuffix(": "), SkipCause.DIRECTIVE)
    else:
        reason = Skip("only listed", SkipCause.NOT_REACHED)
    return Outcome(example, Status.SKIPPED, reason, ranks=example.ranks)
