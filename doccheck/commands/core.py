"""What all use cases share: finding files and examples, starting a run, and summing it up."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from doccheck.collect.discover import Target, discover, discover_to_rewrite
from doccheck.collect.files import collect_file
from doccheck.commands.events import Finished, Result
from doccheck.config import Settings
from doccheck.errors import UsageError
from doccheck.formats import format_of
from doccheck.model import Example, Finding, ParsedFile
from doccheck.plugins import Registry
from doccheck.selection import Selection, select
from doccheck.selection.names import named_examples, with_unique_ids
from doccheck.state.baseline import Baseline
from doccheck.state.history import read_history
from doccheck.state.report import Report

if TYPE_CHECKING:
    from doccheck.commands.session import Session
    from doccheck.lint.linter import Linter
    from doccheck.run.debugging import Console


@dataclass(frozen=True)
class Request:
    """What one call asks for besides its settings.

    Attributes:
        paths: Files, folders, modules or example ids.
        keywords: An expression over parts of ids and paths, as for `-k`.
        since: A git ref; only what a change since then can affect is run.
        changed: Whether an earlier pass is reused while nothing that it depended on has changed.
        write: Whether a rewrite goes to the disk.
        cov: The modules or paths whose coverage a run measures.
        debugger: Where a run opens a debugger at each failure.
    """

    paths: Sequence[str | os.PathLike[str]]
    keywords: str | None = None
    since: str | None = None
    last_failed: bool = False
    exit_first: bool = False
    write_baseline: bool = False
    write: bool = True
    cov: Sequence[str] = ()
    debugger: Console | None = None
    changed: bool = False


class Core:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.registry = settings, Registry(settings)

    def select(self, request: Request, examples: Sequence[Example]) -> Selection:
        failed = read_history(self.settings).failed if request.last_failed else ()
        return select(
            examples, self.settings, keywords=request.keywords, since=request.since, failed=failed
        )

    def session(self, baseline: Baseline | None = None) -> Session:
        """Starts the processes of a run. pytest uses this directly, because it decides when each example runs."""
        from doccheck.commands.session import Session

        return Session(self.settings, self.registry.compare, baseline or Baseline(self.settings))

    def _targets(self, request: Request, *, to_rewrite: bool = False) -> list[Target]:
        """Module names are looked up in the interpreter that will run the examples."""

        def search_path() -> Sequence[str]:
            from doccheck.run.runner import Runner

            with Runner(self.settings) as runner:
                return runner.search_path()

        is_other = self.settings.python or self.settings.use_venv
        find = discover_to_rewrite if to_rewrite else discover
        return find(request.paths, self.settings, search_path if is_other else None)

    def _source_to_measure(self, name: str) -> Path:
        """The file or folder that a name given to `--cov` stands for."""
        try:
            targets = Core(replace(self.settings, exclude=()))._targets(Request([name]))
        except UsageError as error:
            raise UsageError(f"--cov {error}") from None
        files = [
            os.path.abspath(one.path)
            for one in targets
            if one.path.suffix == ".py" and not one.only
        ]
        if not files:
            raise UsageError(f"--cov {name}: not a module or package with Python source")
        return Path(os.path.commonpath(files))

    def _collect(
        self, targets: Sequence[Target], files: Iterable[ParsedFile] | None = None
    ) -> list[Example]:
        if files is None:
            files = filter(None, (collect_file(target.path, self.settings) for target in targets))
        examples = [example for parsed in files for example in parsed.examples]
        if self.settings.import_docs:
            from doccheck.collect.imported import with_imported
            from doccheck.run.runner import Runner

            with Runner(self.settings) as runner:
                examples = with_imported(examples, targets, self.settings, runner.imported_docs)
        return named_examples(targets, list(with_unique_ids(examples, self.settings)))

    def _linter(self, *, formatting: bool = False, migrating: bool = False) -> Linter:
        from doccheck.lint.linter import Linter

        return Linter(
            self.settings, self.registry.rules, formatting=formatting, migrating=migrating
        )

    def _start(
        self, targets: Sequence[Target], baseline: Baseline, *, changed: bool = False
    ) -> Session:
        """A session whose first imports are under way, so that they overlap with collection."""
        session = self.session(baseline)
        if changed and not self.settings.no_cache:
            session.reuse = session.runner.reuse(
                [target.path for target in targets], self.registry.files
            )
        if first := next(
            (target.path for target in targets if format_of(target.path).is_module), None
        ):
            session.runner.warm_up(first)
        return session

    def _finished(
        self,
        session: Session,
        selection: Selection,
        baseline: Baseline,
        new: Sequence[Finding],
        known: int = 0,
    ) -> Finished:
        report = replace(session.report(selection), findings=list(new))
        known += sum(example.baselined for example in report.examples)
        if session.is_interrupted:
            return Finished(Result.INTERRUPTED, report, selection.left_out, known=known)
        result = self._result(report, is_empty=selection.is_mistaken)
        return with_baseline(Finished(result, report, selection.left_out, known=known), baseline)

    def _result(self, report: Report, *, is_empty: bool) -> Result:
        if report.has_findings:
            return Result.FINDINGS
        return Result.NO_EXAMPLE if is_empty and not self.settings.allow_empty else Result.CLEAN


def with_baseline(finished: Finished, baseline: Baseline) -> Finished:
    if baseline.writing:
        return replace(finished, baseline_size=baseline.write())
    return replace(finished, out_of_date=baseline.out_of_date())
