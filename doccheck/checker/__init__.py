"""`Checker` does each use case and yields events. The command line, pytest and the Python interface only show them.

The runner and the rewrites are imported where they are used, because a hook that only lints must start quickly.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from doccheck.checker.events import Events, Finished, Found, Result, Rewritten
from doccheck.collect.discover import Target, discover, discover_to_rewrite
from doccheck.collect.files import collect_file
from doccheck.formats import Search, format_of
from doccheck.model import Example, Finding, Outcome, ParsedFile, Rewrite, Skip, SkipCause, Status
from doccheck.parallel import parallel_map
from doccheck.plugins import Registry
from doccheck.selection import Selection, select
from doccheck.selection.names import named_examples, with_unique_ids
from doccheck.settings import Settings
from doccheck.state.baseline import Baseline
from doccheck.state.history import read_history
from doccheck.state.report import ExampleRecord, Report

if TYPE_CHECKING:
    from doccheck.checker.session import Session
    from doccheck.lint.linter import Linter
    from doccheck.rewrite.draft import Draft
    from doccheck.rewrite.outputs import Proposer
    from doccheck.run.machine import Machine

_FILES_PER_PROCESS = 8


@dataclass(frozen=True)
class Request:
    """What one call asks for besides its settings.

    Attributes:
        paths: Files, folders, modules or example ids.
        keywords: An expression over parts of ids and paths, as for `-k`.
        since: A git ref; only what a change since then can affect is run.
        write: Whether a rewrite goes to the disk.
    """

    paths: Sequence[str | os.PathLike[str]]
    keywords: str | None = None
    since: str | None = None
    last_failed: bool = False
    exit_first: bool = False
    write_baseline: bool = False
    write: bool = True


class Checker:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.registry = settings, Registry(settings)

    def examples(self, request: Request) -> list[Example]:
        """All examples that the paths stand for. Nothing is imported unless `import_docs` is set."""
        return self._collect(self._targets(request))

    def select(self, request: Request, examples: Sequence[Example]) -> Selection:
        failed = read_history(self.settings).failed if request.last_failed else ()
        return select(examples, self.settings, keywords=request.keywords, since=request.since, failed=failed)

    def session(self, baseline: Baseline | None = None) -> Session:
        """Starts the processes of a run. pytest uses this directly, because it decides when each example runs."""
        from doccheck.checker.session import Session

        return Session(self.settings, self.registry.compare, baseline or Baseline(self.settings))

    def list_examples(self, request: Request) -> Events:
        """Gives each example the verdict that is known without running it."""
        selection = self.select(request, self.examples(request))
        outcomes = [_without_running(example) for example in selection.examples]
        result = Result.CLEAN if selection.found or self.settings.allow_empty else Result.NO_EXAMPLE
        yield Finished(result, Report([ExampleRecord.of(outcome) for outcome in outcomes], complete=False))

    def lint(self, request: Request, *, fix: bool = False, unsafe: bool = False) -> Events:
        linter, baseline = self._linter(), Baseline(self.settings, writing=request.write_baseline)
        targets = self._targets(request, to_rewrite=fix)

        def is_minded(finding: Finding) -> bool:
            return not finding.is_cosmetic or finding.rule in linter.choice.selected

        found, fixed = linter.lint(targets, self.registry.files), 0
        if fix:
            found, fixed = self._fix(linter, targets, found, is_minded, unsafe=unsafe)
        known, new = _sort_out(baseline, linter, targets, found, is_minded)
        yield Found(new)
        result = Result.FINDINGS if new else Result.CLEAN
        yield _with_baseline(Finished(result, Report(findings=new), fixed=fixed, known=len(known)), baseline)

    def format(self, request: Request) -> Events:
        from doccheck.rewrite.write import save

        targets, formatter = self._targets(request, to_rewrite=request.write), self._linter(formatting=True)

        def prepare(target: Target) -> Rewrite | None:
            draft = self._formatted(formatter, target)
            return draft.rewrite() if draft else None

        processes, rewrites = min(self.settings.processes, len(targets) // _FILES_PER_PROCESS), []
        # Only this process writes, so that no other can be ended halfway through a file.
        for rewrite in filter(None, parallel_map(prepare, targets, processes)):
            rewrites.append(save(rewrite) if request.write else rewrite)
            yield Rewritten(rewrites[-1])
        # What had to be left is lint's to fail on: no later call of this command could put it right.
        failed = any(one.error or (one.changed and not request.write) for one in rewrites)
        findings = [finding for rewrite in rewrites for finding in rewrite.findings]
        yield Finished(Result.FINDINGS if failed else Result.CLEAN, Report(findings=findings))

    def run(self, request: Request) -> Events:
        baseline = Baseline(self.settings, writing=request.write_baseline)
        yield from self._run(request, self._targets(request), baseline)

    def check(self, request: Request) -> Events:
        """Lints, also for what only `format` would change, and runs."""
        linter, baseline = self._linter(), Baseline(self.settings, writing=request.write_baseline)
        targets = self._targets(request)
        found = linter.lint(targets, self.registry.files)
        reported = {(one.path, one.owner, one.rule) for one in found if not one.is_cosmetic}

        def is_minded(one: Finding) -> bool:
            # A matter of style counts if `format` would put it right, and its docstring is not sent there already.
            return not one.is_cosmetic or bool(one.fix and (one.path, one.owner, one.rule) not in reported)

        known, new = _sort_out(baseline, linter, targets, found, is_minded)
        yield Found(new)
        yield from self._run(request, targets, baseline, new, len(known))

    def update(self, request: Request) -> Events:
        """Runs, and rewrites the expected output that is out of date."""
        from doccheck.rewrite.draft import Draft
        from doccheck.rewrite.expected import stale_outputs

        def as_it_is(target: Target) -> Draft | None:
            parsed = collect_file(target.path, self.settings, Search.MARKUP)
            return Draft.of(parsed) if parsed else None

        return self._run_and_rewrite(request, as_it_is, stale_outputs)

    def migrate(self, request: Request) -> Events:
        """Formats, runs, and turns the comments that give output into expected output."""
        from doccheck.rewrite.migration import commented_outputs

        return self._run_and_rewrite(
            request, partial(self._formatted, self._linter(formatting=True)), commented_outputs
        )

    def merge(self, files: Sequence[Path], *, fail_unrun: bool = False) -> Events:
        from doccheck.state import merge, report_json

        reports = {str(file): report_json.read(file) for file in files}
        report = merge.merge(reports, fail_unrun=fail_unrun)
        results = [example for job in reports.values() for example in job.examples]
        known = sum(example.baselined for example in report.examples)
        yield Finished(self._result(report, is_empty=not report.examples), report, known=known, job_results=results)

    def machine(self) -> tuple[str, Machine]:
        """The interpreter that would run examples, and what its probes find."""
        from doccheck.run.runner import Runner

        with Runner(self.settings) as runner:
            return runner.interpreter, runner.examine()

    def _targets(self, request: Request, *, to_rewrite: bool = False) -> list[Target]:
        """Module names are looked up in the interpreter that will run the examples."""

        def search_path() -> Sequence[str]:
            from doccheck.run.runner import Runner

            with Runner(self.settings) as runner:
                return runner.search_path()

        is_other = self.settings.python or self.settings.use_venv
        find = discover_to_rewrite if to_rewrite else discover
        return find(request.paths, self.settings, search_path if is_other else None)

    def _collect(self, targets: Sequence[Target], files: Iterable[ParsedFile] | None = None) -> list[Example]:
        if files is None:
            files = filter(None, (collect_file(target.path, self.settings) for target in targets))
        examples = [example for parsed in files for example in parsed.examples]
        if self.settings.import_docs:
            from doccheck.collect.imported import with_imported
            from doccheck.run.runner import Runner

            with Runner(self.settings) as runner:
                examples = with_imported(examples, targets, self.settings, runner.imported_docs)
        return named_examples(targets, list(with_unique_ids(examples, self.settings)))

    def _linter(self, *, formatting: bool = False) -> Linter:
        from doccheck.lint.linter import Linter

        return Linter(self.settings, self.registry.rules, formatting=formatting)

    def _formatted(self, formatter: Linter, target: Target) -> Draft | None:
        """The file after formatting, in memory. What is left in it are the obstacles that formatting met."""
        from doccheck.rewrite.draft import fix_all

        if not (parsed := formatter.collect(target)):
            return None
        draft = fix_all(parsed, partial(formatter.findings, only=target.only), self.settings)
        placed = (one.placed(draft.parsed.source).obstacle for one in draft.left if one.obstacle)
        return replace(draft, left=tuple(filter(None, placed)))

    def _fix(
        self,
        linter: Linter,
        targets: Sequence[Target],
        found: Sequence[Finding],
        is_minded: Callable[[Finding], bool],
        *,
        unsafe: bool,
    ) -> tuple[list[Finding], int]:
        """What remains after fixing the files on disk, and how many findings were fixed."""
        from doccheck.rewrite.draft import fix_all
        from doccheck.rewrite.write import save

        def find(only: Sequence[str], parsed: ParsedFile) -> list[Finding]:
            return [one if is_minded(one) else replace(one, fix=None) for one in linter.findings(parsed, only)]

        by_file, count = {path: list(some) for path, some in groupby(found, key=lambda one: one.path)}, 0
        for target in targets:
            before = by_file.get(target.path, [])
            can_fix = any(is_minded(one) and one.is_fixable(unsafe=unsafe) for one in before)
            if can_fix and (parsed := linter.collect(target)):
                rewrite = save(fix_all(parsed, partial(find, target.only), self.settings, unsafe=unsafe).rewrite())
                by_file[target.path] = [*before, rewrite.error] if rewrite.error else list(rewrite.left)
                count += len(rewrite.made) if rewrite.written else 0
        return [finding for some in by_file.values() for finding in some], count

    def _start(self, targets: Sequence[Target], baseline: Baseline) -> Session:
        """A session whose first imports are under way, so that they overlap with collection."""
        session = self.session(baseline)
        if first := next((target.path for target in targets if format_of(target.path).is_module), None):
            session.runner.warm_up(first)
        return session

    def _run(
        self,
        request: Request,
        targets: Sequence[Target],
        baseline: Baseline,
        new: Sequence[Finding] = (),
        known: int = 0,
    ) -> Events:
        with self._start(targets, baseline) as session:
            selection = self.select(request, self._collect(targets))
            yield from session.run(selection.examples, exit_first=request.exit_first)
        yield self._finished(session, selection, baseline, new, known)

    def _run_and_rewrite(
        self, request: Request, draft_of: Callable[[Target], Draft | None], propose: Proposer
    ) -> Events:
        if self.settings.emulate_gpu:
            # What the stand-in for a GPU prints is not what the example prints.
            yield from Checker(replace(self.settings, emulate_gpu=False))._run_and_rewrite(request, draft_of, propose)
            return
        from doccheck.rewrite.outputs import write_outputs

        targets = self._targets(request, to_rewrite=request.write)
        baseline = Baseline(self.settings, writing=request.write_baseline)
        with self._start(targets, baseline) as session:
            drafts = [draft for target in targets if (draft := draft_of(target))]
            selection = self.select(request, self._collect(targets, (draft.parsed for draft in drafts)))
            yield from session.run(selection.examples, exit_first=request.exit_first, to_rewrite=True)
        rewrites: list[Rewrite] = []
        if not session.is_interrupted:
            outcomes = list(session.outcomes.values())
            paths = {outcome.example.path for outcome in outcomes} if len(outcomes) < selection.found else None
            # A file that does not parse is reported already, as an example that cannot be run.
            drafts = [one for one in drafts if not one.parsed.problem and (paths is None or one.original.path in paths)]
            rewrites, latest = write_outputs(
                drafts, outcomes, propose, self._run_again, self.settings, write=request.write
            )
            yield from session.settle((one, latest[one]) for one in selection.examples if one in latest)
            yield from map(Rewritten, rewrites)
        yield self._finished(session, selection, baseline, [one for rewrite in rewrites for one in rewrite.findings])

    def _run_again(self, examples: Sequence[Example]) -> Iterator[Outcome]:
        """Runs in new processes, which have another random state and hash seed."""
        from doccheck.run.runner import Runner

        # Tools such as tox pin the hash seed for all processes below them.
        settings = replace(self.settings, env={"PYTHONHASHSEED": "random", **self.settings.env})
        with Runner(settings, self.registry.compare) as runner:
            yield from runner.run(examples, record=True)

    def _finished(
        self, session: Session, selection: Selection, baseline: Baseline, new: Sequence[Finding], known: int = 0
    ) -> Finished:
        report = replace(session.report(selection), findings=list(new))
        known += sum(example.baselined for example in report.examples)
        if session.is_interrupted:
            return Finished(Result.INTERRUPTED, report, selection.left_out, known=known)
        result = self._result(report, is_empty=selection.is_mistaken)
        return _with_baseline(Finished(result, report, selection.left_out, known=known), baseline)

    def _result(self, report: Report, *, is_empty: bool) -> Result:
        if report.has_findings:
            return Result.FINDINGS
        return Result.NO_EXAMPLE if is_empty and not self.settings.allow_empty else Result.CLEAN


def _sort_out(
    baseline: Baseline,
    linter: Linter,
    targets: Sequence[Target],
    found: Sequence[Finding],
    is_minded: Callable[[Finding], bool],
) -> tuple[list[Finding], list[Finding]]:
    """The findings that this command minds, as the known ones and the new ones."""
    whole, others = [target.path for target in targets if not target.only], (one for one in found if not is_minded(one))
    return baseline.sort_out(filter(is_minded, found), whole, linter.choice.names, others)


def _with_baseline(finished: Finished, baseline: Baseline) -> Finished:
    if baseline.writing:
        return replace(finished, baseline_size=baseline.write())
    return replace(finished, out_of_date=baseline.out_of_date())


def _without_running(example: Example) -> Outcome:
    from doccheck.model.outcome import invalid_outcome

    if example.problems and not example.skip:
        return invalid_outcome(example, example.problems[0])
    statements = [step for step in example.steps if step.has_code]
    reason = example.skip
    if not reason and example.requires:
        reason = Skip(f"requires {', '.join(example.requires)}", SkipCause.REQUIREMENT)
    elif not reason and statements and all(step.skip is not None for step in statements):
        reason = Skip(f"SKIP: {statements[0].skip}".removesuffix(": "), SkipCause.DIRECTIVE)
    return Outcome(example, Status.SKIPPED, reason or Skip("only listed", SkipCause.NOT_REACHED))
