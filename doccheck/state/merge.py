"""Joins the reports of several jobs and shards."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from doccheck.errors import UsageError
from doccheck.model import Finding, SkipCause, Span, Status
from doccheck.settings.values import parse_shard
from doccheck.state.report import ExampleRecord, Report

# The rule of the gate's own findings. A later merge drops them and decides anew.
UNRUN_RULE = "unrun-example"
# The worst result wins, and any run beats a skip.
_RANKS = (Status.SKIPPED, Status.EMULATED, Status.PASSED, Status.FAILED, Status.ERROR, Status.TIMEOUT, Status.CRASHED)


def merge(reports: Mapping[str, Report], *, fail_unrun: bool = False) -> Report:
    """One report from several, given by file name. `fail_unrun` adds a finding for what ran in no job.

    Raises:
        UsageError: They do not add up to whole jobs on the same sources.
    """
    for name, report in reports.items():
        if not report.complete:
            raise UsageError(f"{name}: that run was stopped early, so the report is not complete")
    _check_sources(reports)
    _check_shards(reports)
    results = defaultdict(list)
    for report in reports.values():
        for example in report.examples:
            results[example.id].append(example)
    examples = sorted(map(_joined, results.values()), key=lambda example: (example.path, example.line))
    found = dict.fromkeys(one for report in reports.values() for one in report.findings if one.rule != UNRUN_RULE)
    unrun = [_unrun_finding(example) for example in examples if example.unrun_lines and fail_unrun]
    return Report(examples, [*found, *unrun], commit=next((r.commit for r in reports.values() if r.commit), None))


def _unrun_finding(example: ExampleRecord) -> Finding:
    needs = f"requires {', '.join(example.unmet)}" if example.unmet else example.reason or "requires a GPU"
    if example.skip_cause is SkipCause.SELF:
        needs = f"{needs}, and {example.reason}" if example.unmet else example.reason
    what = {Status.SKIPPED: "ran in no job", Status.EMULATED: "was only emulated"}
    message = f"{example.id} {what.get(example.status, 'has statements that ran in no job')}: {needs}"
    return Finding(Span(0, 0), message, rule=UNRUN_RULE, path=Path(example.path), line=example.unrun_lines[0], column=1)


def _joined(results: Sequence[ExampleRecord]) -> ExampleRecord:
    def rank(one: ExampleRecord) -> tuple[bool, int, bool, int]:
        return bool(one.new_failures), _RANKS.index(one.status), one.skip_cause is SkipCause.SELF, -len(one.unrun_lines)

    worst = max(results, key=rank)
    # A statement has run somewhere unless it ran in none of the jobs.
    known = [lines for one in results if (lines := _unrun_lines(one)) is not None]
    unrun = sorted(set.intersection(*known)) if known else [worst.line]
    unmet = dict.fromkeys(name for one in results for name in one.unmet) if unrun else {}
    return replace(worst, unmet=tuple(unmet), unrun_lines=tuple(unrun))


def _unrun_lines(example: ExampleRecord) -> set[int] | None:
    """The statements with a requirement that a job did not run. None if it stopped short and does not say where."""
    if example.unrun_lines:
        return set(example.unrun_lines)
    if example.skip_cause is SkipCause.REQUIREMENT or example.status is Status.EMULATED:
        return {example.line}
    return None if example.skip_cause is SkipCause.SELF and example.requires else set()


def _check_sources(reports: Mapping[str, Report]) -> None:
    first: dict[tuple[str, str], tuple[str, str]] = {}
    for name, report in reports.items():
        for example in report.examples:
            for key in (("path", example.path), ("id", example.id)) if example.source else ():
                other, digest = first.setdefault(key, (name, example.source))
                if digest != example.source:
                    raise UsageError(f"{other} and {name} are reports of different sources: {example.path} differs")
    commits = {report.commit: name for name, report in reports.items() if report.commit}
    if len(commits) > 1:
        listing = " and ".join(f"{name} (commit {commit[:10]})" for commit, name in commits.items())
        raise UsageError(f"{listing} are reports of different sources")


def _check_shards(reports: Mapping[str, Report]) -> None:
    jobs: defaultdict[tuple[int, str | None], dict[str, Report]] = defaultdict(dict)
    for name, report in reports.items():
        if report.shard:
            try:
                jobs[parse_shard(report.shard)[1], report.job][name] = report
            except UsageError as error:
                raise UsageError(f"{name}: shard: {error}") from None
    for (count, job), shards in jobs.items():
        for selection in {report.selection for report in shards.values()}:
            names = [name for name, report in shards.items() if report.selection == selection]
            present = {parse_shard(shards[name].shard or "")[0] for name in names}
            missing = next((number for number in range(1, count + 1) if number not in present), None)
            if missing and len(names) < len(shards):
                raise UsageError(f"{', '.join(shards)} are shards of different sources or selections of examples")
            if missing:
                raise UsageError(
                    f"shard {missing}/{count} of the {job or 'sharded'} job is missing; got {', '.join(names)}"
                )
