"""`doccheck check`."""

from __future__ import annotations

import argparse

from doccheck.cli import flags
from doccheck.cli.call import Call
from doccheck.cli.watch import watch
from doccheck.commands import Checker
from doccheck.config import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_run(parser)
    flags.add_changes(parser)
    flags.add_rules(parser)
    flags.add_output(parser)


def main(arguments: argparse.Namespace, settings: Settings) -> int:
    flags.refuse_together(arguments, ("watch",), ("write_baseline",))
    if arguments.watch:
        return watch(arguments, settings, Checker.check)
    return Call(arguments, settings).run(Checker.check)
