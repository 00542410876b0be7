"""`doccheck run --update`, and the part that `migrate` shares with it."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Sequence
from dataclasses import replace

from doccheck.api.collecting import collect, examples_of, find_targets
from doccheck.api.updating import Draft, Proposer, stale_outputs, write_outputs
from doccheck.cli.format import make_room_for_diff
from doccheck.cli.session import Session
from doccheck.collect.discover import Target
from doccheck.collect.files import MARKUP
from doccheck.report.changes import Verbs, show_rewrite, totals
from doccheck.settings import Settings


def main(arguments: argparse.Namespace, settings: Settings) -> int:
    targets = find_targets(arguments.paths, settings)
    drafts = (Draft.of(parsed) for parsed in collect(targets, settings, MARKUP))
    return run_and_rewrite(arguments, settings, targets, drafts, stale_outputs, Verbs("update", "updated"))


def run_and_rewrite(
    arguments: argparse.Namespace,
    settings: Settings,
    targets: Sequence[Target],
    drafts: Iterable[Draft],
    propose: Proposer,
    verbs: Verbs,
) -> int:
    # What the stand-in for a GPU prints is not what the example prints.
    settings = replace(settings, emulate_gpu=False)
    with Session(arguments, settings, targets) as session:
        output = session.output
        if arguments.diff:
            make_room_for_diff(output)
        # A file that does not parse is reported as an example that cannot be run.
        files = list(drafts)
        examples = examples_of(targets, (draft.parsed for draft in files), settings)
        outcomes = session.record(examples)
    if outcomes is None:
        return session.finish()
    ran = {outcome.example.path for outcome in outcomes}
    files = [
        one for one in files if not one.parsed.problem and (len(outcomes) == len(examples) or one.original.path in ran)
    ]
    rewrites, latest = write_outputs(files, outcomes, propose, settings, write=not arguments.diff)
    session.settle(latest)
    for rewrite in rewrites:
        show_rewrite(output.terminal, rewrite, verbs, diff=arguments.diff, verbose=output.verbose)
    if rewrites:
        output.terminal.line(totals(rewrites, verbs))
    return session.finish([found for rewrite in rewrites for found in rewrite.findings])
