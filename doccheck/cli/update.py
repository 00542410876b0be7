"""`doccheck run --update`, and the part that `migrate` shares with it."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from doccheck.api.collecting import collect, examples_of, find_targets
from doccheck.api.formatting import targets_to_rewrite
from doccheck.api.updating import Draft, Proposer, stale_outputs, write_outputs
from doccheck.cli.format import make_room_for_diff
from doccheck.cli.session import Session
from doccheck.collect.discover import Target
from doccheck.collect.files import MARKUP
from doccheck.report.changes import Verbs, show_rewrite, totals
from doccheck.settings import Settings


def main(arguments: argparse.Namespace, settings: Settings) -> int:
    return run_and_rewrite(arguments, settings, _as_they_are, stale_outputs, Verbs("update", "updated"))


def _as_they_are(targets: Sequence[Target], settings: Settings) -> Iterator[Draft]:
    return map(Draft.of, collect(targets, settings, MARKUP))


def run_and_rewrite(
    arguments: argparse.Namespace,
    settings: Settings,
    drafts_of: Callable[[Sequence[Target], Settings], Iterator[Draft]],
    propose: Proposer,
    verbs: Verbs,
) -> int:
    targets = (find_targets if arguments.diff else targets_to_rewrite)(arguments.paths, settings)
    # What the stand-in for a GPU prints is not what the example prints.
    settings = replace(settings, emulate_gpu=False)
    with Session(arguments, settings, targets) as session:
        output = session.output
        if arguments.diff:
            make_room_for_diff(output)
        drafts = list(drafts_of(targets, settings))
        examples = examples_of(targets, (draft.parsed for draft in drafts), settings)
        outcomes = session.record(examples)
    if outcomes is None:
        return session.finish()
    if len(outcomes) < len(examples):
        selected = {outcome.example.path for outcome in outcomes}
        drafts = [draft for draft in drafts if draft.original.path in selected]
    # A file that does not parse is reported already, as an example that cannot be run.
    drafts = [draft for draft in drafts if not draft.parsed.problem]
    rewrites, latest = write_outputs(drafts, outcomes, propose, settings, write=not arguments.diff)
    session.settle(latest)
    for rewrite in rewrites:
        show_rewrite(output.terminal, rewrite, verbs, diff=arguments.diff, verbose=output.verbose)
    if rewrites:
        output.terminal.line(totals(rewrites, verbs))
    return session.finish([found for rewrite in rewrites for found in rewrite.findings])
