"""`doccheck migrate`."""

from __future__ import annotations

import argparse

from doccheck.checker import Checker
from doccheck.cli import flags
from doccheck.cli.call import Call
from doccheck.report.rewrites import Verbs
from doccheck.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_run(parser)
    parser.add_argument("--diff", action="store_true", help="show the changes and write nothing")
    flags.add_output(parser)


def main(arguments: argparse.Namespace, settings: Settings) -> int:
    return Call(arguments, settings, Verbs("migrate", "migrated")).run(Checker.migrate)
