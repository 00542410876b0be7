"""`doccheck run`."""

from __future__ import annotations

import argparse
from dataclasses import replace
from functools import partial

from doccheck.cli import flags
from doccheck.cli.call import Call
from doccheck.cli.watch import watch
from doccheck.commands import Checker
from doccheck.config import Settings
from doccheck.errors import UsageError
from doccheck.report.console import DebuggerConsole
from doccheck.report.rewrites import Verbs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_run(parser)
    flags.add_changes(parser)
    parser.add_argument(
        "--update", action="store_true", help="rewrite expected output that is out of date"
    )
    parser.add_argument(
        "--audit-skips",
        action="store_true",
        help="also run what SKIP covers, twice, and report the SKIPs that are not needed; --update then removes those "
        "and nothing else. Take care: code may be skipped for being unsafe",
    )
    parser.add_argument(
        "--diff", action="store_true", help="with --update: show the changes and write nothing"
    )
    parser.add_argument(
        "--cov",
        action="append",
        default=[],
        metavar="MODULE",
        help="measure it, and write .coverage",
    )
    parser.add_argument("--pdb", action="store_true", help="open a debugger at each failure")
    flags.add_output(parser)


def main(arguments: argparse.Namespace, settings: Settings) -> int:
    flags.refuse_together(arguments, ("cov", "pdb"), ("update", "audit_skips"))
    flags.refuse_together(arguments, ("pdb", "watch"), ("write_baseline",))
    # A reused pass has no lines to measure, no output to write and no process to debug.
    flags.refuse_together(arguments, ("changed", "watch"), ("update", "cov", "pdb", "audit_skips"))
    if arguments.update:
        update = (
            partial(Checker.audit_skips, update=True) if arguments.audit_skips else Checker.update
        )
        return Call(arguments, settings, Verbs("update", "updated")).run(update)
    if arguments.diff:
        raise UsageError("--diff goes with --update")
    if arguments.watch:
        return watch(arguments, settings, Checker.run)
    call = Call(arguments, settings)
    if arguments.pdb:
        call.display.pdb = True
        call.request = replace(call.request, debugger=DebuggerConsole(call.display))
    return call.run(Checker.audit_skips if arguments.audit_skips else Checker.run)
