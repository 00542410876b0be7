"""`doccheck run`."""

from __future__ import annotations

import argparse

from doccheck.checker import Checker
from doccheck.cli import flags
from doccheck.cli.call import Call
from doccheck.errors import UsageError
from doccheck.report.rewrites import Verbs
from doccheck.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_run(parser)
    parser.add_argument("--update", action="store_true", help="rewrite expected output that is out of date")
    parser.add_argument("--diff", action="store_true", help="with --update: show the changes and write nothing")
    flags.add_output(parser)


def main(arguments: argparse.Namespace, settings: Settings) -> int:
    if arguments.update:
        return Call(arguments, settings, Verbs("update", "updated")).run(Checker.update)
    if arguments.diff:
        raise UsageError("--diff goes with --update")
    return Call(arguments, settings).run(Checker.run)
