"""`doccheck migrate`."""

from __future__ import annotations

import argparse

from doccheck.api.collecting import find_targets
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
    targets = find_targets(arguments.paths, settings)
    drafts = formatted_drafts(targets, settings)
    return run_and_rewrite(arguments, settings, targets, drafts, commented_outputs, Verbs("migrate", "migrated"))
