"""`doccheck list`."""

from __future__ import annotations

import argparse

from doccheck.cli import flags
from doccheck.cli.call import Call
from doccheck.config import Settings
from doccheck.model import SkipCause
from doccheck.report.terminal import plural


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_paths(parser)
    flags.add_selection(parser)
    flags.add_machine(parser)
    flags.add_json(parser)


def main(arguments: argparse.Namespace, settings: Settings) -> int:
    call = Call(arguments, settings)
    finished = call.follow(call.checker.list_examples(call.request))
    examples = finished.report.examples
    for one in examples:
        note = "" if one.skip_cause is SkipCause.NOT_REACHED else f"  [{one.reason}]"
        note += f"  [{plural(one.ranks, 'rank')}]" if one.ranks else ""
        style = "red" if one.failures else "yellow"
        call.terminal.line((one.id, "bold"), (f"  {one.path}:{one.line}", "dim"), (note, style))
    call.terminal.line(
        f"{plural(len(examples), 'example')} in {plural(len({one.path for one in examples}), 'file')}"
    )
    return call.finish(finished)
