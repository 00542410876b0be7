"""Joins the reports of several jobs and shards."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from doccheck.errors import UsageError
from doccheck.model import Status
from doccheck.report.record import ExampleRecord, Report
from doccheck.settings.values import parse_shard

# The gate's own finding. A later merge decides it anew.
UNRUN_RULE = "unrun-example"
# The worst result wins, and any run beats a skip.
_RANKS = (Status.SKIPPED, Status.EMULATED, Status.PASSED, Status.FAILED, Status.ERROR, Status.TIMEOUT, Status.CRASHED)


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
    examples = sorted(map(_joined, results.values()), key=lambda example: (example.path, example.line))
    diagnostics = dict.fromkeys(
        found for report in reports.values() for found in report.diagnostics if found.rule != UNRUN_RULE
    )
    return Report(examples, list(diagnostics), commit=next((r.commit for r in reports.values() if r.commit), None))


def _joined(results: Sequence[ExampleRecord]) -> ExampleRecord:
    worst = max(results, key=lambda one: (one.is_finding, _RANKS.index(one.status), -len(one.unrun_lines)))
    # A statement has run somewhere unless every job lacked something for it.
    unrun = sorted(set.intersection(*map(_unrun_lines, results)))
    unmet = dict.fromkeys(name for one in results for name in one.unmet) if unrun else {}
    return replace(worst, unmet=tuple(unmet), unrun_lines=tuple(unrun))


def _unrun_lines(example: ExampleRecord) -> set[int]:
    """A report with only the contract's keys says that an example is unrun by its status and reason alone."""
    waits = example.status is Status.SKIPPED and example.reason.lower().startswith("requires")
    return set(example.unrun_lines) or ({example.line} if waits or example.status is Status.EMULATED else set())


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
