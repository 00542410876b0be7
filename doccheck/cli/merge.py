"""`doccheck merge`."""

from __future__ import annotations

import argparse
from pathlib import Path

from doccheck.cli import flags
from doccheck.cli.call import Call
from doccheck.config import Settings
from doccheck.model import SkipCause
from doccheck.report.findings import show_finding
from doccheck.report.outcomes import show_status, show_summary, show_warnings
from doccheck.report.terminal import plural


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "reports", nargs="+", type=Path, metavar="REPORT", help="a file written by --json"
    )
    parser.add_argument(
        "--fail-unrun", action="store_true", help="fail on examples whose requirement no job met"
    )
    parser.add_argument(
        "--allow-unmet",
        **flags.NAMES,
        metavar="REQUIREMENT",
        help="excuse what needs this, such as env:IPU; repeatable",
    )
    flags.add_baseline(parser)
    parser.add_argument(
        "--allow-empty", **flags.SWITCH, help="exit 0 when the reports hold no example"
    )
    flags.add_settings(parser)
    flags.add_output(parser)


def main(arguments: argparse.Namespace, settings: Settings) -> int:
    call = Call(arguments, settings)
    asked = {"fail_unrun": arguments.fail_unrun, "write_baseline": arguments.write_baseline}
    finished = call.follow(call.checker.merge(arguments.reports, **asked))
    terminal, examples = call.terminal, finished.report.examples
    for example in examples:
        if example.new_failures or arguments.verbose:
            show_status(terminal, example)
    for finding in finished.report.findings:
        show_finding(terminal, finding)
    if finished.known:
        terminal.line(f"The baseline accepts {plural(finished.known, 'known finding')}")
    show_warnings(terminal, finished.report)
    show_summary(
        terminal,
        examples,
        f" in {plural(len(set(arguments.reports)), 'report')}",
        verbose=arguments.verbose,
    )
    unrun = sum(bool(one.unrun_lines) for one in examples)
    explicit = sum(one.skip_cause is SkipCause.DIRECTIVE for one in examples)
    excused = f" ({count} excused)" if (count := sum(one.excused for one in examples)) else ""
    terminal.line(
        f"{unrun} with a requirement that no job met{excused}, {explicit} skipped by an explicit SKIP"
    )
    return call.finish(finished)
