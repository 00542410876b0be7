"""Joins the reports of several jobs and shards."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from doccheck.config.values import parse_shard
from doccheck.errors import UsageError
from doccheck.model import SkipCause, Status
from doccheck.state.gate import UNRUN_RULE
from doccheck.state.report import ExampleRecord, Report

# The worst result wins, and any run beats a skip.
_RANKS = (
    Status.SKIPPED,
    Status.EMULATED,
    Status.PASSED,
    Status.FAILED,
    Status.ERROR,
    Status.TIMEOUT,
    Status.CRASHED,
)


def merge(reports: Mapping[str, Report]) -> Report:
    """One report from several, given by file name.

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
    examples = sorted(
        map(_joined, results.values()), key=lambda example: (example.path, example.line)
    )
    found = dict.fromkeys(
        one for report in reports.values() for one in report.findings if one.rule != UNRUN_RULE
    )
    commit = next((report.commit for report in reports.values() if report.commit), None)
    warnings = tuple(
        f"{name}: {warning}" for name, report in reports.items() for warning in report.warnings
    )
    return Report(examples, [*found], commit=commit, warnings=warnings)


def _joined(results: Sequence[ExampleRecord]) -> ExampleRecord:
    def rank(one: ExampleRecord) -> tuple[bool, int, bool, int]:
        return (
            bool(one.new_failures),
            _RANKS.index(one.status),
            one.skip_cause is SkipCause.SELF,
            -len(one.unrun_lines),
        )

    worst = max(results, key=rank)
    # A statement has run somewhere unless it ran in none of the jobs.
    known = [lines for one in results if (lines := _unrun_lines(one)) is not None]
    unrun = sorted(set.intersection(*known)) if known else [worst.line]
    unmet = dict.fromkeys(name for one in results for name in one.unmet) if unrun else {}
    joined = replace(
        worst,
        unmet=tuple(unmet),
        unrun_lines=tuple(unrun),
        unrun_unmet=_lacked_by_all(results, unrun),
    )
    if worst.status is not Status.PASSED:
        return joined
    # Other jobs may have run, and checked, what this one left out.
    elsewhere = len(set(worst.unrun_lines).difference(unrun))
    checked = max(one.checked_outputs for one in results if one.status is Status.PASSED)
    return replace(
        joined, skipped_steps=max(worst.skipped_steps - elsewhere, 0), checked_outputs=checked
    )


def _lacked_by_all(
    results: Sequence[ExampleRecord], lines: Sequence[int]
) -> tuple[tuple[str, ...], ...]:
    """For each line, its requirements that no job met. Empty if no report is new enough to say."""
    by_line = next((one.unmet_by_line for one in results if one.unrun_unmet), None)
    if by_line is None:
        return ()
    nowhere = set.intersection(*(set(one.unmet) for one in results))
    return tuple(tuple(name for name in by_line.get(line, ()) if name in nowhere) for line in lines)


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
                    raise UsageError(
                        f"{other} and {name} are reports of different sources: {example.path} differs"
                    )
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
            missing = next(
                (number for number in range(1, count + 1) if number not in present), None
            )
            if missing and len(names) < len(shards):
                raise UsageError(
                    f"{', '.join(shards)} are shards of different sources or selections of examples"
                )
            if missing:
                raise UsageError(
                    f"shard {missing}/{count} of the {job or 'sharded'} job is missing; got {', '.join(names)}"
                )
