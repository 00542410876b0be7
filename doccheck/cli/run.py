"""`doccheck run`."""

from __future__ import annotations

import argparse

from doccheck.api.collecting import collect, examples_of, find_targets
from doccheck.cli import flags
from doccheck.cli.session import Session, add_session_flags
from doccheck.errors import UsageError
from doccheck.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_session_flags(parser)
    parser.add_argument("--update", action="store_true", help="rewrite expected output that is out of date")
    parser.add_argument("--diff", action="store_true", help="with --update: show the changes and write nothing")
    flags.add_output(parser)


def main(arguments: argparse.Namespace, settings: Settings) -> int:
    if arguments.update:
        from doccheck.cli.update import main as update

        return update(arguments, settings)
    if arguments.diff:
        raise UsageError("--diff goes with --update")
    targets = find_targets(arguments.paths, settings)
    with Session(arguments, settings, targets) as session:
        session.run(examples_of(targets, collect(targets, settings), settings))
    return session.finish()
