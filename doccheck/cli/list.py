"""`doccheck list`."""

from __future__ import annotations

import argparse
import dataclasses

from doccheck.api.collecting import find_examples
from doccheck.api.selecting import select
from doccheck.cli import flags
from doccheck.cli.exit_codes import NO_EXAMPLE
from doccheck.cli.output import Output
from doccheck.model import Example, Outcome, Status
from doccheck.model.outcome import invalid_outcome
from doccheck.report.record import ExampleRecord, Report
from doccheck.report.terminal import plural
from doccheck.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_paths(parser)
    flags.add_selection(parser)
    flags.add_machine(parser)
    flags.add_json(parser)


def main(arguments: argparse.Namespace, settings: Settings) -> int:
    output = Output(arguments, settings)
    found = find_examples(arguments.paths, settings)
    examples = select(found, settings, keywords=arguments.keywords, since=arguments.since).examples
    outcomes = [_unrun(example) for example in examples]
    for example, outcome in zip(examples, outcomes, strict=True):
        style = "red" if outcome.failure else "yellow"
        note = f"  [{outcome.reason}]" if outcome.reason else ""
        output.terminal.line((example.id, "bold"), (f"  {example.path}:{example.line}", "dim"), (note, style))
    output.terminal.line(f"{plural(len(examples), 'example')} in {plural(len({e.path for e in examples}), 'file')}")
    records = [ExampleRecord.of(outcome) for outcome in outcomes]
    output.publish(
        Report([r if r.reason else dataclasses.replace(r, reason="only listed") for r in records], complete=False)
    )
    return 0 if found or settings.allow_empty else NO_EXAMPLE


def _unrun(example: Example) -> Outcome:
    """What is known without running it."""
    if example.problems and not example.skip:
        return invalid_outcome(example, example.problems[0])
    statements = [step for step in example.steps if step.has_code]
    reason = example.skip or (f"requires {', '.join(example.requires)}" if example.requires else "")
    if not reason and statements and all(step.skip is not None for step in statements):
        reason = f"SKIP: {statements[0].skip}".removesuffix(": ")
    return Outcome(example, Status.SKIPPED, reason)
