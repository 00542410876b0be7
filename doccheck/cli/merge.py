"""`doccheck merge`."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from doccheck.cli import flags
from doccheck.cli.exit_codes import FINDINGS, NO_EXAMPLE
from doccheck.cli.output import Output
from doccheck.model import Status
from doccheck.report import json_format
from doccheck.report.merge import UNRUN_RULE, merge
from doccheck.report.outcomes import show_status, show_summary
from doccheck.report.record import DiagnosticRecord, ExampleRecord
from doccheck.report.terminal import plural
from doccheck.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("reports", nargs="+", type=Path, metavar="REPORT", help="a file written by --json")
    parser.add_argument("--fail-unrun", action="store_true", help="fail on examples whose requirement no job met")
    parser.add_argument("--allow-empty", **flags.SWITCH, help="exit 0 when the reports hold no example")
    flags.add_settings(parser)
    flags.add_output(parser)


def main(arguments: argparse.Namespace, settings: Settings) -> int:
    output = Output(arguments, settings)
    reports = {str(path): json_format.read(path) for path in arguments.reports}
    report, terminal = merge(reports), output.terminal
    unrun = [example for example in report.examples if example.unrun_lines]
    if arguments.fail_unrun:
        report = replace(report, diagnostics=[*report.diagnostics, *map(_unrun_finding, unrun)])
    for example in report.examples:
        if example.is_finding or output.verbose:
            show_status(terminal, example)
    for found in report.diagnostics:
        terminal.line(
            (f"{found.path}:{found.line}:{found.column}:", "bold"), (f" {found.rule}", "bold red"), f" {found.message}"
        )
    show_summary(terminal, report.examples, f" in {plural(len(reports), 'report')}", verbose=output.verbose)
    explicit = sum(one.status is Status.SKIPPED and one.reason.startswith("SKIP") for one in report.examples)
    terminal.line(f"{len(unrun)} with a requirement that no job met, {explicit} skipped by an explicit SKIP")
    output.publish(report, [example for job in reports.values() for example in job.examples])
    return FINDINGS if report.has_findings else 0 if report.examples or settings.allow_empty else NO_EXAMPLE


def _unrun_finding(example: ExampleRecord) -> DiagnosticRecord:
    needs = f"requires {', '.join(example.unmet)}" if example.unmet else example.reason or "requires a GPU"
    what = {Status.SKIPPED: "ran in no job", Status.EMULATED: "was only emulated"}
    message = f"{example.id} {what.get(example.status, 'has statements that ran in no job')}: {needs}"
    return DiagnosticRecord(UNRUN_RULE, example.path, example.unrun_lines[0], 1, message)
