"""Joins the reports of several jobs, and holds the result against the gate and the baseline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from doccheck.commands.events import Events, Finished, Result
from doccheck.config import Settings
from doccheck.state import gate, report_json
from doccheck.state.baseline import Baseline


def merge_reports(
    files: Sequence[Path], settings: Settings, *, fail_unrun: bool, write_baseline: bool
) -> Events:
    baseline = Baseline(settings, writing=write_baseline)
    jobs = {}
    for file in dict.fromkeys(files):
        job = report_json.read(file)
        jobs[str(file)] = replace(job, examples=[*map(baseline.recorded, job.examples)])
    report = gate.merge(jobs, settings)
    known = sum(example.baselined for example in report.examples)
    if fail_unrun:
        unrun = gate.unrun_findings(report.examples, settings)
        accepted, new = baseline.sort_out_unrun(unrun, report.examples)
        report, known = replace(report, findings=[*report.findings, *new]), known + len(accepted)
    result = Result.of(report, is_empty=not (report.examples or settings.allow_empty))
    results = [example for job in jobs.values() for example in job.examples]
    yield Finished(result, report, known=known, job_results=results).with_baseline(baseline)
