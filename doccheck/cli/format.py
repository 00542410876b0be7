"""`doccheck format`."""

from __future__ import annotations

import argparse
import sys

from doccheck.api.formatting import format_files
from doccheck.cli import flags
from doccheck.cli.exit_codes import FINDINGS
from doccheck.cli.output import Output
from doccheck.errors import UsageError
from doccheck.model import Diagnostic
from doccheck.report.changes import show_diff, show_left, show_made, totals
from doccheck.report.record import DiagnosticRecord, Report
from doccheck.report.terminal import Terminal
from doccheck.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_paths(parser)
    parser.add_argument("--check", action="store_true", help="write nothing, and exit 1 if a file would change")
    parser.add_argument("--diff", action="store_true", help="the same, and show the changes")
    flags.add_output(parser)


def main(arguments: argparse.Namespace, settings: Settings) -> int:
    output, write = Output(arguments, settings), not (arguments.check or arguments.diff)
    terminal = beside_diff(output) if arguments.diff else output.terminal
    rewrites = []
    found: list[Diagnostic] = []
    for rewrite in format_files(arguments.paths, settings, write=write):
        if rewrite.changed and arguments.diff:
            show_diff(rewrite)
        elif rewrite.changed:
            show_made(terminal, rewrite, "reformatted" if write else "would reformat", each=output.verbose)
        left = rewrite.left
        show_left(terminal, left, rewrite)
        found += left if rewrite.written else sorted([*rewrite.made, *left], key=lambda one: one.line)
        rewrites.append(rewrite)
    terminal.line(totals(rewrites, "reformatted" if write else "would be reformatted"))
    output.publish(Report(diagnostics=[DiagnosticRecord.of(one) for one in found]))
    # What had to be left is lint's to fail on: no later call of this command could put it right.
    return FINDINGS if any(one.error or (one.changed and not write) for one in rewrites) else 0


def beside_diff(output: Output) -> Terminal:
    """Moves what is meant for people to standard error, which leaves standard output to the patch."""
    if output.format in ("json", "junit"):
        raise UsageError(f"--diff and the {output.format} report would both go to standard output; use --json FILE")
    output.terminal = Terminal(sys.stderr)
    return output.terminal
