"""`doccheck migrate`."""

from __future__ import annotations

import argparse
from functools import partial

from doccheck.cli import flags
from doccheck.cli.call import Call
from doccheck.commands import Checker
from doccheck.config import Settings
from doccheck.report.rewrites import Verbs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_run(parser)
    parser.add_argument("--diff", action="store_true", help="show the changes and write nothing")
    parser.add_argument(
        "--unsafe-fixes",
        action="store_true",
        help="also add prints, seeds and imports, and rename banned APIs",
    )
    flags.add_output(parser)


def main(arguments: argparse.Namespace, settings: Settings) -> int:
    return Call(arguments, settings, Verbs("migrate", "migrated")).run(
        partial(Checker.migrate, unsafe=arguments.unsafe_fixes)
    )
