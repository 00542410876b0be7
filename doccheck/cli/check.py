"""`doccheck check`."""

from __future__ import annotations

import argparse

from doccheck.api.checking import static_findings
from doccheck.api.collecting import choose_examples, collect, find_targets
from doccheck.api.linting import Linter
from doccheck.cli import flags
from doccheck.cli.lint import add_rule_flags, show_diagnostics
from doccheck.cli.session import Session, add_session_flags
from doccheck.model import Diagnostic, Example
from doccheck.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_session_flags(parser)
    add_rule_flags(parser)
    flags.add_output(parser)


def main(arguments: argparse.Namespace, settings: Settings) -> int:
    linter, targets = Linter(settings), find_targets(arguments.paths, settings)
    found: list[Diagnostic] = []
    examples: list[Example] = []
    with Session(arguments, settings, targets) as session:
        # A file at a time, so that only one syntax tree is in memory.
        for target in targets:
            for parsed in collect([target], settings, linter.marker, keep_tree=True):
                found += static_findings(parsed, linter, target.only)
                examples += parsed.examples
        examples = choose_examples(targets, examples, settings)
        new = session.accept(found, [target.path for target in targets if not target.only], linter.rules)
        show_diagnostics(session.output, new)
        session.run(examples)
    return session.finish(new)
