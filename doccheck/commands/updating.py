"""The commands that write what a run has shown: `run --update`, `migrate`, `run --audit-skips`."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from doccheck.collect.discover import Target
from doccheck.collect.files import collect_file
from doccheck.commands import Event, Events, Found, Project, Request, Rewritten
from doccheck.commands.rewriting import formatted
from doccheck.commands.running import Session
from doccheck.config import Settings
from doccheck.fix.draft import Draft, save
from doccheck.fix.loop import Drafts, Proposer, Runs, for_each, keep_or_undo
from doccheck.fix.migrate import outputs_for_comments
from doccheck.fix.other_reader import PrivateValues
from doccheck.fix.skips import STALE_SKIP, stale_skips
from doccheck.fix.update import stale_outputs
from doccheck.formats import Search
from doccheck.lint.linter import Linter
from doccheck.lint.rule import RuleChoice
from doccheck.lint.suppression import Suppressions
from doccheck.model import Directive, Example, Finding, Outcome
from doccheck.run.runner import Runner
from doccheck.selection import Selection
from doccheck.state.baseline import Baseline

# The rules whose unsafe fixes `migrate` tries. Its other changes to code take a run to work out.
_REPAIRED_RULES = ("banned-api", "undefined-name", "unused-device")


def update(project: Project, request: Request) -> Events:
    """Rewrites the expected output that is out of date."""
    first = yield from _first_run(project, request, partial(_as_it_is, project.settings))
    findings = yield from _rewrite(first, [for_each(stale_outputs)], write=request.write)
    yield first.session.finished(first.selection, findings)


def migrate(project: Project, request: Request) -> Events:
    """Formats, and turns the comments that give output into expected output."""
    settings, proposers = project.settings, [for_each(outputs_for_comments)]
    if request.unsafe_fixes:
        from doccheck.fix.migrate_code import prints_and_seeds, repairs  # libcst is slow to import.

        with_repairs = replace(settings, select=_REPAIRED_RULES, extend_select=())
        linter = Linter(with_repairs, project.registry.rules)
        proposers = [partial(repairs, linter.findings), prints_and_seeds]
    formatter = project.linter(formatting=True, migrating=True)
    first = yield from _first_run(project, request, partial(formatted, formatter, settings))
    findings = yield from _rewrite(first, proposers, write=request.write)
    yield first.session.finished(first.selection, findings)


def audit_skips(project: Project, request: Request) -> Events:
    """Reports the SKIPs that their examples pass without, or with `update` removes them."""
    first = yield from _first_run(project, request, partial(_as_it_is, project.settings))
    session, outcomes = first.session, first.outcomes
    sound = [outcome.example for outcome in outcomes if not outcome.status.is_bad]
    stale: dict[Example, list[Finding]] = {}
    try:
        if not session.is_interrupted:
            stale = stale_skips(sound, first.runs, _permission(project, first.drafts))
    except KeyboardInterrupt:
        session.is_interrupted = True
    # A compiled module has no text to rewrite.
    removable = {old: stale[old] for old in stale if request.update and old.path in first.drafts}
    paths = {example.path for example in removable}
    first.drafts = {path: draft for path, draft in first.drafts.items() if path in paths}
    left = yield from _rewrite(first, [lambda *_: removable], write=request.write)
    listed = [
        replace(finding, fix=None, obstacle=None).placed(example.source)
        for example in stale
        if example not in removable
        for finding in stale[example]
    ]
    audited = session.whole_files(first.selection)
    new = session.baseline.new_findings([*left, *listed], audited, [STALE_SKIP])
    yield Found([finding for finding in new if finding not in left])
    yield session.finished(first.selection, new)


@dataclass
class _FirstRun:
    """The recorded run that proposers start from, with the drafts of the files that it covers."""

    session: Session
    selection: Selection
    outcomes: list[Outcome]
    drafts: Drafts
    runs: Runs


def _first_run(
    project: Project, request: Request, draft_of: Callable[[Target], Draft | None]
) -> Generator[Event, None, _FirstRun]:
    # What the stand-in for a GPU prints is not what the example prints.
    settings = replace(project.settings, emulate_gpu=False)
    project = replace(project, settings=settings)
    with Session(project, Baseline(settings, writing=request.write_baseline)) as session:
        session.warm_up()
        drafts = [*filter(None, map(draft_of, project.targets))]
        selection = request.select(project.examples(draft.parsed for draft in drafts), settings)
        yield from session.run(selection.examples, exit_first=request.exit_first, to_rewrite=True)
    outcomes = [session.outcomes[ran] for ran in selection.examples if ran in session.outcomes]
    paths = {outcome.example.path for outcome in outcomes}
    # A file that does not parse is reported already, as an example that cannot be run.
    covered = {
        draft.original.path: draft
        for draft in drafts
        if not draft.parsed.problem
        and (len(outcomes) == selection.found or draft.original.path in paths)
    }
    runs = Runs(settings, partial(_run, project), PrivateValues(settings))
    return _FirstRun(session, selection, outcomes, covered, runs)


def _rewrite(
    first: _FirstRun, proposers: Sequence[Proposer], *, write: bool
) -> Generator[Event, None, list[Finding]]:
    """Saves the proposals that hold, and gives the final verdicts. Returns what is left to do."""
    drafts, outcomes, private = first.drafts, first.outcomes, first.runs.private
    if first.session.is_interrupted:
        # The verdicts of the first run still reach the report.
        first.session.outcomes |= {ran.example: private.hidden_in_outcome(ran) for ran in outcomes}
        return []
    for propose in proposers:
        drafts, outcomes = keep_or_undo(propose, drafts, outcomes, first.runs)
    rewrites = []
    for draft in drafts.values():
        left = [replace(found, message=private.hidden(found.message)) for found in draft.left]
        rewrite = replace(draft, left=left).rewrite()
        rewrites.append(save(rewrite) if write else rewrite)
    written = {rewrite.source.path for rewrite in rewrites if rewrite.written}
    yield from first.session.settle(
        (old.example, private.hidden_in_outcome(new if old.example.path in written else old))
        for old, new in zip(first.outcomes, outcomes, strict=True)
    )
    yield from map(Rewritten, rewrites)
    # An example that shows nothing is listed, but is no reason to fail.
    notes = {finding for rewrite in rewrites for finding in rewrite.left if finding.is_cosmetic}
    return [found for rewrite in rewrites for found in rewrite.findings if found not in notes]


def _as_it_is(settings: Settings, target: Target) -> Draft | None:
    parsed = collect_file(target.path, settings, Search.MARKUP, target.content)
    return Draft.of(parsed) if parsed else None


def _run(project: Project, settings: Settings, examples: Sequence[Example]) -> Iterator[Outcome]:
    with Runner(settings, project.registry.compare) as runner:
        yield from runner.run(examples, record=True)


def _permission(project: Project, drafts: Drafts) -> Callable[[Example, Directive], bool]:
    """Tells whether a SKIP may be tried. Where the rule is off, the code under it is not run."""
    choice = RuleChoice(project.settings, project.registry.rules)

    @cache
    def suppressions(path: Path) -> Suppressions:
        parsed = drafts[path].parsed
        return Suppressions(parsed, parsed.examples, choice.rules)

    def may_try(example: Example, skip: Directive) -> bool:
        assert example.docstring
        path, line = example.path, example.docstring.line_number(skip.span.start)
        is_suppressed = path in drafts and suppressions(path).cover(STALE_SKIP, line)
        return not is_suppressed and STALE_SKIP not in choice.ignored_in(path)

    return may_try
