"""What a call asks for, and how one command serves several projects."""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING

from doccheck.commands.events import Event, Events, Finished, Result
from doccheck.commands.project import Project
from doccheck.config import Settings
from doccheck.errors import UsageError
from doccheck.model import Example
from doccheck.selection import Selection, select
from doccheck.state.cache import read_history
from doccheck.state.report import Report

if TYPE_CHECKING:
    from doccheck.run.debugging import Console


@dataclass(frozen=True)
class Request:
    """What one call asks for besides its paths and settings. The names are those of the flags.

    Attributes:
        keywords: An expression over parts of ids and paths, as for `-k`.
        since: A git ref; only what a change since then can affect is run.
        changed: Whether an earlier pass is reused while nothing that it depended on has changed.
        write: Whether a rewrite goes to the disk.
        cov: The modules or paths whose coverage a run measures.
        debugger: Where a run opens a debugger at each failure.
    """

    keywords: str | None = None
    since: str | None = None
    last_failed: bool = False
    changed: bool = False
    exit_first: bool = False
    write_baseline: bool = False
    write: bool = True
    fix: bool = False
    unsafe_fixes: bool = False
    update: bool = False
    cov: Sequence[str] = ()
    debugger: Console | None = None

    def select(self, examples: Sequence[Example], settings: Settings) -> Selection:
        failed = read_history(settings).failed if self.last_failed else ()
        return select(examples, settings, keywords=self.keywords, since=self.since, failed=failed)


Command = Callable[[Project, Request], Events]


def in_each(projects: Sequence[Project], command: Command, request: Request) -> Events:
    """Carries a command out in one project after another, and ends with one `Finished` for all."""
    if request.cov and len(projects) > 1:
        roots = ", ".join(str(project.settings.root) for project in projects)
        raise UsageError(f"--cov measures one project, and each of these has its settings: {roots}")
    if request.last_failed:
        failing = [project for project in projects if read_history(project.settings).failed]
        projects = failing or projects
    has_baseline = any(project.settings.baseline for project in projects)
    done: list[Finished] = []
    for project in projects:
        if done and _stops(done[-1], request):
            done.append(Finished(Result.NO_EXAMPLE, Report(complete=False)))
            break
        # Beside a project with a baseline, one without is checked as usual.
        has_none = has_baseline and not project.settings.baseline
        own_request = replace(request, write_baseline=False) if has_none else request
        try:
            done.append((yield from _without_end(command(project, own_request))))
        except KeyboardInterrupt:
            # An earlier call's clean report must not stay in place as if it were this one's.
            done.append(Finished(Result.INTERRUPTED, Report(complete=False)))
    yield reduce(_joined, done)


def _stops(finished: Finished, request: Request) -> bool:
    has_failed = any(example.new_failures for example in finished.report.examples)
    return finished.result is Result.INTERRUPTED or (request.exit_first and has_failed)


def _without_end(events: Events) -> Generator[Event, None, Finished]:
    """Passes the events on, but returns the last one."""
    with closing(events):
        event = next(events)
        while not isinstance(event, Finished):
            try:
                yield event
            except KeyboardInterrupt as interrupt:
                event = events.throw(interrupt)
            else:
                event = next(events)
    return event


def _joined(first: Finished, second: Finished) -> Finished:
    return Finished(
        max(first.result, second.result),
        _joined_reports(first.report, second.report),
        left_out=_added(first.left_out, second.left_out),
        fixed=first.fixed + second.fixed,
        known=first.known + second.known,
        out_of_date=[*first.out_of_date, *second.out_of_date],
        baseline_sizes={**first.baseline_sizes, **second.baseline_sizes},
        not_recorded=_added(first.not_recorded, second.not_recorded),
        inputs={*first.inputs, *second.inputs},
    )


def _added(first: Mapping[str, int], second: Mapping[str, int]) -> dict[str, int]:
    return {key: first.get(key, 0) + second.get(key, 0) for key in {**first, **second}}


def _joined_reports(first: Report, second: Report) -> Report:
    taken = {example.id for example in first.examples}
    examples = [
        replace(example, id=f"{example.path}::{example.id}") if example.id in taken else example
        for example in second.examples
    ]
    return replace(
        first,
        examples=[*first.examples, *examples],
        findings=[*first.findings, *second.findings],
        complete=first.complete and second.complete,
        selection="".join(filter(None, (first.selection, second.selection))) or None,
        job=first.job if second.job in (None, "cpu") else second.job,
        warnings=tuple(dict.fromkeys((*first.warnings, *second.warnings))),
    )
