"""`run --audit-skips`: a run, and then trials of its examples without their SKIPs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path

from doccheck.collect.files import collect_file
from doccheck.commands.events import Events, Found, Rewritten
from doccheck.commands.project import Project
from doccheck.commands.request import Request
from doccheck.commands.rewriting import run_again
from doccheck.commands.session import Session
from doccheck.fix.auditing import stale_skips
from doccheck.fix.draft import Draft
from doccheck.fix.unskipping import STALE_SKIP, findings_of, remove_skips
from doccheck.formats import Search
from doccheck.lint.code import ExampleCode
from doccheck.lint.rule import RuleChoice
from doccheck.lint.suppression import Suppressions
from doccheck.model import Directive, Example, Finding, ParsedFile
from doccheck.state.baseline import Baseline


def audit_skips(project: Project, request: Request) -> Events:
    """With `update`, the stale SKIPs are removed. Nothing else is rewritten."""
    targets, update = project.targets, request.update
    choice = RuleChoice(project.settings, project.registry.rules)
    baseline = Baseline(project.settings, writing=request.write_baseline)
    with Session(project, baseline) as session:
        session.warm_up()
        collected = (
            collect_file(target.path, project.settings, Search.MARKUP) for target in targets
        )
        files = {parsed.source.path: parsed for parsed in collected if parsed}
        selection = request.select(project.examples(files.values()), project.settings)
        yield from session.run(selection.examples, exit_first=request.exit_first, to_rewrite=update)
    outcomes = [
        session.outcomes[example] for example in selection.examples if example in session.outcomes
    ]
    sound = (
        [] if session.is_interrupted else [one.example for one in outcomes if not one.status.is_bad]
    )
    try:
        stale = stale_skips(sound, partial(run_again, project), _permission(files, choice))
    except KeyboardInterrupt:
        stale, session.is_interrupted = {}, True
    found: list[Finding] = []
    if update and not session.is_interrupted:
        drafts = [
            Draft.of(files[path])
            for path in dict.fromkeys(one.path for one in stale)
            if path in files
        ]
        rewrites, saved = remove_skips(
            drafts,
            stale,
            outcomes,
            partial(run_again, project),
            project.settings,
            write=request.write,
        )
        yield from session.settle((one.example, saved.get(one.example, one)) for one in outcomes)
        yield from map(Rewritten, rewrites)
        found = [finding for rewrite in rewrites for finding in rewrite.findings]
    # A compiled module has no text to rewrite.
    listed = [example for example in stale if not (update and example.path in files)]
    unfixed = [
        one.placed(example.source)
        for example in listed
        for one in findings_of(example, stale[example])
    ]
    is_whole = len(outcomes) == selection.found and not session.is_interrupted
    audited = [target.path for target in targets if is_whole and not target.only]
    known, new = session.baseline.sort_out([*found, *unfixed], audited, [STALE_SKIP])
    yield Found([finding for finding in new if finding not in found])
    yield session.finished(selection, new, len(known))


def _permission(
    files: Mapping[Path, ParsedFile], choice: RuleChoice
) -> Callable[[Example, Directive], bool]:
    """Tells whether a SKIP may be tried. Where the rule is turned off, the code under it is not even run."""

    @cache
    def suppressions(path: Path) -> Suppressions:
        examples = files[path].examples
        return Suppressions(
            files[path],
            [ExampleCode(one, one.docstring) for one in examples if one.docstring],
            choice.rules,
        )

    def may_try(example: Example, skip: Directive) -> bool:
        assert example.docstring
        path, line = example.path, example.docstring.line_number(skip.span.start)
        is_suppressed = path in files and suppressions(path).cover(STALE_SKIP, line)
        return not is_suppressed and STALE_SKIP not in choice.ignored_in(path)

    return may_try
