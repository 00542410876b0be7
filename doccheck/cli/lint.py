"""`doccheck lint`."""

from __future__ import annotations

import argparse

from doccheck.cli import flags
from doccheck.cli.call import Call
from doccheck.config import Settings
from doccheck.report.findings import show_totals


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_paths(parser)
    rules = flags.add_rules(parser)
    rules.add_argument(
        "--setup", action="append", metavar="CODE", help="code whose names every example may use"
    )
    rules.add_argument(
        "--namespace", metavar="KIND", help="module (examples see its globals) or empty"
    )
    parser.add_argument("--fix", action="store_true", help="apply the safe fixes")
    parser.add_argument(
        "--unsafe-fixes",
        action="store_true",
        help="also those that may change what an example does",
    )
    parser.add_argument(
        "--statistics", action="store_true", help="show only how many each rule found"
    )
    parser.add_argument(
        "-j", "--jobs", type=int, metavar="N", help="processes at most (default: one a core)"
    )
    flags.add_baseline(parser)
    flags.add_output(parser)


def main(arguments: argparse.Namespace, settings: Settings) -> int:
    call, unsafe = Call(arguments, settings), arguments.unsafe_fixes
    finished = call.follow(call.checker.lint(call.request, fix=arguments.fix, unsafe=unsafe))
    show_totals(
        call.terminal,
        finished.report.findings,
        fixed=finished.fixed,
        known=finished.known,
        unsafe_fixes=unsafe,
    )
    return call.finish(finished)
