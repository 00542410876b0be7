"""`merge`: joins the reports of several jobs, and finds what ran in none of them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from doccheck.commands import Finished, Request
from doccheck.config import Settings, parse_shard
from doccheck.errors import UsageError, did_you_mean
from doccheck.model import Finding, SkipCause, Span, Status
from doccheck.state.baseline import UNRUN_RULE, Baseline
from doccheck.state.report import ExampleRecord, Report, grouped, read_bytes

# The worst result wins, and any run beats a skip.
_BEST_TO_WORST = (
    *(Status.SKIPPED, Status.EMULATED, Status.PASSED),
    *(Status.FAILED, Status.ERROR, Status.TIMEOUT, Status.CRASHED),
)


def merge(
    files: Sequence[Path], settings: Settings, request: Request, *, fail_unrun: bool
) -> Finished:
    """One report from several, held against the baseline and, with `fail_unrun`, the gate.

    Raises:
        UsageError: They do not add up to whole jobs on the same sources.
    """
    baseline = Baseline(settings, writing=request.write_baseline)
    reports = {str(file): Report.from_json(read_bytes(file), str(file)) for file in files}
    _check_sources(reports)
    _check_shards(reports)
    results, findings, warnings = [], [], []
    for name, report in reports.items():
        results += [baseline.recorded(example) for example in report.examples]
        # What the gate found in an earlier merge is decided anew.
        findings += [finding for finding in report.findings if finding.rule != UNRUN_RULE]
        warnings += [f"{name}: {warning}" for warning in report.warnings]
    examples = [_joined(same, settings) for same in grouped(results, lambda run: run.id).values()]
    examples.sort(key=lambda example: (example.path, example.line))
    gated = examples if fail_unrun else []
    unrun = baseline.new_findings(_unrun_findings(gated, settings), gated=gated)
    merged = Report(
        examples,
        [*dict.fromkeys(findings), *unrun],
        commit=next((report.commit for report in reports.values() if report.commit), None),
        warnings=(*warnings, *_needless_excuses(examples, settings)),
        job_results=results,
    )
    return Finished.of(merged, baseline, is_empty=not (examples or settings.allow_empty))


def _unrun_findings(examples: Sequence[ExampleRecord], settings: Settings) -> Iterator[Finding]:
    """The gate: a finding for each example with a statement that some job should have run."""
    verdicts = {Status.SKIPPED: "ran in no job", Status.EMULATED: "was only emulated"}
    for example in examples:
        if not (owed := _owed(example, settings)):
            continue
        unmet = list(dict.fromkeys(name for names in owed.values() for name in names))
        needs = f"requires {', '.join(unmet)}" if unmet else example.reason or "requires a GPU"
        if unmet and example.skip_cause is SkipCause.SELF:
            needs += f", and {example.reason}"
        verdict = verdicts.get(example.status, "has statements that ran in no job")
        yield Finding(
            Span(0, 0),
            f"{example.id} {verdict}: {needs}",
            rule=UNRUN_RULE,
            path=Path(example.path),
            line=min(owed),
            column=1,
            # The baseline knows the finding by these two, so a further requirement makes it new.
            owner=example.short_name,
            code=", ".join(sorted(unmet)),
        )


def _joined(results: Sequence[ExampleRecord], settings: Settings) -> ExampleRecord:
    """One result for an example from those of all jobs."""

    def badness(result: ExampleRecord) -> tuple[int, ...]:
        status, gave_up = _BEST_TO_WORST.index(result.status), result.skip_cause is SkipCause.SELF
        return bool(result.new_failures), status, gave_up, -len(result.unrun_lines)

    # A job that left the example out by choice, as one without `run-fences` does, has no say.
    by_machine = (SkipCause.REQUIREMENT, SkipCause.NOT_EMULATED, SkipCause.SELF)
    results = [
        result
        for result in results
        if result.status is not Status.SKIPPED or result.skip_cause in by_machine
    ] or results
    worst = max(results, key=badness)
    # A statement has run somewhere unless it ran in none of the jobs.
    known = [lines for lines in map(_unrun_lines, results) if lines is not None]
    unrun = sorted(set.intersection(*known)) if known else [worst.line]
    unmet = dict.fromkeys(name for result in results for name in result.unmet) if unrun else {}
    joined = replace(
        worst,
        unmet=tuple(unmet),
        unrun_lines=tuple(unrun),
        unrun_unmet=_lacked_by_all(results, unrun),
    )
    joined = replace(joined, excused=bool(unrun) and not _owed(joined, settings))
    if worst.status is not Status.PASSED:
        return joined
    # Other jobs may have run, and checked, what this one left out.
    skipped = max(worst.skipped_steps - len(set(worst.unrun_lines).difference(unrun)), 0)
    checked = max(result.checked_outputs for result in results if result.status is Status.PASSED)
    return replace(joined, skipped_steps=skipped, checked_outputs=checked)


def _unrun_lines(example: ExampleRecord) -> set[int] | None:
    """The statements with a requirement that a job did not run. None if it does not say which."""
    if example.unrun_lines:
        return set(example.unrun_lines)
    if example.skip_cause is SkipCause.REQUIREMENT or example.status is Status.EMULATED:
        return {example.line}
    return None if example.skip_cause is SkipCause.SELF and example.requires else set()


def _lacked_by_all(
    results: Sequence[ExampleRecord], lines: Sequence[int]
) -> tuple[tuple[str, ...], ...]:
    """For each line, its requirements that no job met. Empty if no report is new enough to say."""
    by_line = next((result.unmet_by_line for result in results if result.unrun_unmet), None)
    if by_line is None:
        return ()
    nowhere = set.intersection(*(set(result.unmet) for result in results))
    return tuple(tuple(filter(nowhere.__contains__, by_line.get(line, ()))) for line in lines)


def _owed(example: ExampleRecord, settings: Settings) -> dict[int, tuple[str, ...]]:
    """The statements that some job should have run, each with what all jobs lacked for it."""
    allowed = {name for given in settings.allow_unmet for name in _readings(given, settings)}
    owed, lacking = {}, example.unmet_by_line
    for line in example.unrun_lines:
        lacked = lacking.get(line, example.unmet)
        excused = [_canonical(name, settings) in allowed for name in lacked]
        # One excused requirement is enough, since without it the statement cannot run at all. But
        # an older report does not say which statement lacked what, so there it takes all of them.
        if not (any(excused) and (line in lacking or all(excused))):
            owed[line] = lacked or example.unmet
    return owed


def _readings(given: str, settings: Settings) -> set[str]:
    """As with `--capability`, a variable may be named without `env:`."""
    return {_canonical(name, settings) for name in (given, f"env:{given}")}


def _canonical(requirement: str, settings: Settings) -> str:
    """The spellings and aliases of a device are one requirement."""
    return f"env:{device}" if (device := settings.device_of(requirement)) else requirement


def _needless_excuses(examples: Sequence[ExampleRecord], settings: Settings) -> Iterator[str]:
    required = (name for example in examples for name in (*example.requires, *example.unmet))
    named = sorted({_canonical(name, settings) for name in required})
    for given in settings.allow_unmet:
        if _readings(given, settings).isdisjoint(named):
            # A device is never suggested: excusing the GPU by mistake would defeat the gate.
            others = (name for name in named if not settings.device_of(name))
            yield f"allow-unmet: no example requires {given}{did_you_mean(given, others)}"


def _check_sources(reports: Mapping[str, Report]) -> None:
    first: dict[str, tuple[str, str]] = {}
    for name, report in reports.items():
        if not report.complete:
            raise UsageError(f"{name}: that run was stopped early, so the report is not complete")
        for example in report.examples:
            for key in (example.path, example.id) if example.source else ():
                other, source = first.setdefault(key, (name, example.source))
                if source != example.source:
                    cause = f"reports of different sources: {example.path} differs"
                    raise UsageError(f"{other} and {name} are {cause}")
    commits = {report.commit: name for name, report in reports.items() if report.commit}
    if len(commits) > 1:
        listing = " and ".join(f"{name} (commit {commit[:10]})" for commit, name in commits.items())
        raise UsageError(f"{listing} are reports of different sources")


def _check_shards(reports: Mapping[str, Report]) -> None:
    # For each job and each selection of examples, the number of the shard in each report.
    jobs: dict[tuple[int, str | None], dict[str | None, dict[str, int]]] = defaultdict(dict)
    for name, report in reports.items():
        if report.shard:
            try:
                number, count = parse_shard(report.shard)
            except UsageError as error:
                raise UsageError(f"{name}: shard: {error}") from None
            jobs[count, report.job].setdefault(report.selection, {})[name] = number
    for (count, job), selections in jobs.items():
        names = ", ".join(name for shards in selections.values() for name in shards)
        for shards in selections.values():
            missing = next((n for n in range(1, count + 1) if n not in shards.values()), None)
            if missing and len(selections) > 1:
                cause = "shards of different sources or selections of examples"
                raise UsageError(f"{names} are {cause}")
            if missing:
                shard = f"shard {missing}/{count} of the {job or 'sharded'} job"
                raise UsageError(f"{shard} is missing; got {names}")
