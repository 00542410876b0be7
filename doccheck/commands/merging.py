"""Joins the reports of several jobs, and holds the result against the gate and the baseline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from doccheck.commands.events import Events, Finished, Result
from doccheck.config import Settings
from doccheck.state import gate, report_json
from doccheck.state.baseline import Baseline
from doccheck.state.merge import merge


def merge_reports(
    files: Sequence[Path], settings: Settings, *, fail_unrun: bool, write_baseline: bool
) -> Events:
    baseline = Baseline(settings, writing=write_baseline)
    jobs = {str(file): report_json.read(file) for file in files}
    jobs = {
        name: replace(job, examples=[*map(baseline.recorded, job.examples)])
        for name, job in jobs.items()
    }
    report = gate.with_excuses(merge(jobs), settings)
    known = sum(example.baselined for example in report.examples)
    if fail_unrun:
        accepted, new = baseline.sort_out_unrun(
            gate.unrun_findings(report.examples, settings), report.examples
        )
        report, known = replace(report, findings=[*report.findings, *new]), known + len(accepted)
    result = Result.of(report, is_empty=not (report.examples or settings.allow_empty))
    results = [example for job in jobs.values() for example in job.examples]
    yield Finished(result, report, known=known, job_results=results).with_baseline(baseline)
