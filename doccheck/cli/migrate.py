"""`doccheck migrate`."""

from __future__ import annotations

import argparse

from doccheck.api.formatting import formatted_drafts
from doccheck.api.updating import commented_outputs
from doccheck.cli import flags
from doccheck.cli.session import add_session_flags
from doccheck.cli.update import run_and_rewrite
from doccheck.report.changes import Verbs
from doccheck.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_session_flags(parser)
    parser.add_argument("--diff", action="store_true", help="show the changes and write nothing")
    flags.add_output(parser)


def main(arguments: argparse.Namespace, settings: Settings) -> int:
    return run_and_rewrite(arguments, settings, formatted_drafts, commented_outputs, Verbs("migrate", "migrated"))
