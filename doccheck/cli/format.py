"""`doccheck format`."""

from __future__ import annotations

import argparse
import sys

from doccheck.api.formatting import format_files
from doccheck.cli import flags
from doccheck.cli.exit_codes import FINDINGS
from doccheck.cli.output import Output
from doccheck.errors import UsageError
from doccheck.report.changes import Verbs, show_rewrite, totals
from doccheck.report.record import DiagnosticRecord, Report
from doccheck.report.terminal import Terminal
from doccheck.settings import Settings

_VERBS = Verbs("reformat", "reformatted")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_paths(parser)
    parser.add_argument("--check", action="store_true", help="write nothing, and exit 1 if a file would change")
    parser.add_argument("--diff", action="store_true", help="the same, and show the changes")
    flags.add_output(parser)


def main(arguments: argparse.Namespace, settings: Settings) -> int:
    output, write = Output(arguments, settings), not (arguments.check or arguments.diff)
    if arguments.diff:
        make_room_for_diff(output)
    rewrites = []
    for rewrite in format_files(arguments.paths, settings, write=write):
        show_rewrite(output.terminal, rewrite, _VERBS, diff=arguments.diff, verbose=output.verbose)
        rewrites.append(rewrite)
    output.terminal.line(totals(rewrites, _VERBS))
    output.publish(Report(diagnostics=[DiagnosticRecord.of(found) for one in rewrites for found in one.findings]))
    # What had to be left is lint's to fail on: no later call of this command could put it right.
    return FINDINGS if any(one.error or (one.changed and not write) for one in rewrites) else 0


def make_room_for_diff(output: Output) -> None:
    """Moves what is meant for people to standard error, which leaves standard output to the patch."""
    if output.format in ("json", "junit"):
        raise UsageError(f"--diff and the {output.format} report would both go to standard output; use --json FILE")
    output.terminal = Terminal(sys.stderr)
