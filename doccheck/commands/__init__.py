"""`Checker` does each use case and yields events. The command line, pytest and the Python interface only show them.

The runner and the rewrites are imported where they are used, because a hook that only lints must start quickly.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from doccheck.collect.discover import Target
from doccheck.commands.core import Request, with_baseline
from doccheck.commands.events import Events, Finished, Found, Result
from doccheck.commands.rewriting import Rewriting
from doccheck.model import Example, Finding, Outcome, Skip, SkipCause, Status
from doccheck.state.baseline import Baseline
from doccheck.state.report import ExampleRecord, Report

if TYPE_CHECKING:
    from doccheck.lint.linter import Linter
    from doccheck.run.machine import Machine

__all__ = ["Checker", "Request"]


class Checker(Rewriting):
    def examples(self, request: Request) -> list[Example]:
        """All examples that the paths stand for. Nothing is imported unless `import_docs` is set."""
        return self._collect(self._targets(request))

    def list_examples(self, request: Request) -> Events:
        """Gives each example the verdict that is known without running it."""
        selection = self.select(request, self.examples(request))
        outcomes = [_without_running(example) for example in selection.examples]
        result = Result.CLEAN if selection.found or self.settings.allow_empty else Result.NO_EXAMPLE
        yield Finished(
            result, Report([ExampleRecord.of(outcome) for outcome in outcomes], complete=False)
        )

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
        yield with_baseline(
            Finished(result, Report(findings=new), fixed=fixed, known=len(known)), baseline
        )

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
            return not one.is_cosmetic or bool(
                one.fix and (one.path, one.owner, one.rule) not in reported
            )

        known, new = _sort_out(baseline, linter, targets, found, is_minded)
        yield Found(new)
        yield from self._run(request, targets, baseline, new, len(known))

    def merge(
        self, files: Sequence[Path], *, fail_unrun: bool = False, write_baseline: bool = False
    ) -> Events:
        from doccheck.commands.merging import merged

        yield merged(files, self.settings, fail_unrun=fail_unrun, write_baseline=write_baseline)

    def machine(self) -> tuple[str, Machine]:
        """The interpreter that would run examples, and what its probes find."""
        from doccheck.run.runner import Runner

        with Runner(self.settings) as runner:
            return runner.interpreter, runner.examine()

    def _run(
        self,
        request: Request,
        targets: Sequence[Target],
        baseline: Baseline,
        new: Sequence[Finding] = (),
        known: int = 0,
    ) -> Events:
        sources = [*map(self._source_to_measure, request.cov)]
        # Imports that began now would not be measured.
        with self._start(() if sources else targets, baseline, changed=request.changed) as session:
            measurement = session.runner.measure(sources) if sources else None
            if request.debugger:
                session.debug_on(request.debugger)
            selection = self.select(request, self._collect(targets))
            yield from session.run(selection.examples, exit_first=request.exit_first)
            measured = measurement.finish() if measurement else None
            session.look_for_seeds()
        finished = replace(
            self._finished(session, selection, baseline, new, known), measured=measured
        )
        if session.reuse:
            finished = replace(
                finished, not_recorded=session.reuse.doubts, inputs=session.reuse.paths
            )
        yield finished


def _sort_out(
    baseline: Baseline,
    linter: Linter,
    targets: Sequence[Target],
    found: Sequence[Finding],
    is_minded: Callable[[Finding], bool],
) -> tuple[list[Finding], list[Finding]]:
    """The findings that this command minds, as the known ones and the new ones."""
    whole, others = (
        [target.path for target in targets if not target.only],
        (one for one in found if not is_minded(one)),
    )
    return baseline.sort_out(filter(is_minded, found), whole, linter.choice.names, others)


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
    return Outcome(
        example,
        Status.SKIPPED,
        reason or Skip("only listed", SkipCause.NOT_REACHED),
        ranks=example.ranks,
    )
