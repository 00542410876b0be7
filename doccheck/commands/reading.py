"""The commands that read examples without running them: `list` and `lint`."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from doccheck.commands import Events, Finished, Found, Project, Request, Result
from doccheck.model import (
    Example,
    Finding,
    Outcome,
    ParsedFile,
    Rewrite,
    Skip,
    SkipCause,
    Status,
    invalid_outcome,
)
from doccheck.state.baseline import Baseline
from doccheck.state.report import ExampleRecord, Report


def list_examples(project: Project, request: Request) -> Events:
    """Gives each example the verdict that is known without running it."""
    selection = request.select(project.examples(), project.settings)
    records = [ExampleRecord.of(_without_running(example)) for example in selection.examples]
    is_empty = not (selection.found or project.settings.allow_empty)
    yield Finished(Result.NO_EXAMPLE if is_empty else Result.CLEAN, Report(records, complete=False))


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


def lint(project: Project, request: Request) -> Events:
    linter = project.linter()
    baseline = Baseline(project.settings, writing=request.write_baseline)
    found, fixed = linter.lint(project.targets, project.registry.files), 0
    if request.fix:
        from doccheck.commands.rewriting import fix_findings  # A hook has to start quickly.

        found, fixed = fix_findings(project, linter, found, unsafe=request.unsafe_fixes)
    new = new_findings(project, baseline, linter.choice.names, found, linter.reports)
    yield Found(new)
    yield replace(Finished.of(Report(findings=new), baseline), fixed=fixed)


def new_findings(
    project: Project,
    baseline: Baseline,
    rules: Collection[str],
    found: Sequence[Finding],
    is_reported: Callable[[Finding], bool],
) -> list[Finding]:
    """The findings that a command reports, less those that the baseline holds."""
    whole_files = [target.path for target in project.targets if not target.only]
    reported = filter(is_reported, found)
    unshown = (finding for finding in found if not is_reported(finding))
    return baseline.new_findings(reported, whole_files, rules, unshown=unshown)


def fixed_text(project: Project, *, formatting: bool, unsafe: bool = False) -> Rewrite | None:
    """The project's one file after `format`, or else after `lint --fix`. Nothing is written."""
    from doccheck.fix.draft import fix_all  # A call that only lints must start quickly.

    linter = project.linter(formatting=formatting)

    def find(parsed: ParsedFile) -> list[Finding]:
        return [found for found in linter.findings(parsed) if formatting or linter.reports(found)]

    parsed = linter.collect(project.targets[0]) if project.targets else None
    return fix_all(parsed, find, project.settings, unsafe=unsafe).rewrite() if parsed else None
