"""`doccheck format`."""

from __future__ import annotations

import argparse

from doccheck.cli import flags
from doccheck.cli.call import Call
from doccheck.config import Settings
from doccheck.report.rewrites import Verbs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_paths(parser)
    flags.add_rules(parser)
    parser.add_argument(
        "--check", action="store_true", help="write nothing, and exit 1 if a file would change"
    )
    parser.add_argument("--diff", action="store_true", help="the same, and show the changes")
    flags.add_output(parser)


def main(arguments: argparse.Namespace, settings: Settings) -> int:
    call = Call(arguments, settings, Verbs("reformat", "reformatted"))
    return call.finish(call.follow(call.checker.format(call.request)))
