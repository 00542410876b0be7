"""`doccheck lint`."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from doccheck.api.baseline import Baseline
from doccheck.api.collecting import find_targets
from doccheck.api.linting import Linter, source_of
from doccheck.cli import flags
from doccheck.cli.exit_codes import FINDINGS
from doccheck.cli.output import Output
from doccheck.collect.discover import Target
from doccheck.model import Diagnostic
from doccheck.report.diagnostics import show_diagnostic, show_statistics, show_totals
from doccheck.report.record import DiagnosticRecord, Report
from doccheck.report.terminal import plural
from doccheck.settings import Settings


def add_rule_flags(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("rules")
    group.add_argument("--select", **flags.NAMES, metavar="RULES", help="only these rules; ALL for every one")
    group.add_argument("--extend-select", **flags.NAMES, metavar="RULES", help="these rules as well")
    group.add_argument("--ignore", **flags.NAMES, metavar="RULES", help="not these rules")
    return group


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_paths(parser)
    rules = add_rule_flags(parser)
    rules.add_argument("--setup", action="append", metavar="CODE", help="code whose names every example may use")
    rules.add_argument("--namespace", metavar="KIND", help="module (examples see its globals) or empty")
    parser.add_argument("--fix", action="store_true", help="apply the safe fixes")
    parser.add_argument("--unsafe-fixes", action="store_true", help="also those that may change what an example does")
    parser.add_argument("--statistics", action="store_true", help="show only how many each rule found")
    parser.add_argument("-j", "--jobs", type=int, metavar="N", help="processes at most (default: one a core)")
    flags.add_baseline(parser)
    flags.add_output(parser)


def main(arguments: argparse.Namespace, settings: Settings) -> int:
    output, linter = Output(arguments, settings), Linter(settings)
    baseline = Baseline(settings, writing=arguments.write_baseline)
    targets = find_targets(arguments.paths, settings)
    found, fixed = linter.lint(targets), 0
    if arguments.fix:
        found, fixed = _fixed(found, targets, linter, unsafe=arguments.unsafe_fixes)
    if arguments.write_baseline:
        whole = [target.path for target in targets if not target.only]
        count = baseline.write(diagnostics=found, linted=whole, rules=linter.rules)
        output.terminal.line(f"Wrote {plural(count, 'finding')} to {settings.baseline}.")
    known, new = baseline.split(found)
    if arguments.statistics:
        show_statistics(output.terminal, new, unsafe_fixes=arguments.unsafe_fixes)
    else:
        show_diagnostics(output, new, unsafe_fixes=arguments.unsafe_fixes)
    show_totals(output.terminal, new, fixed=fixed, known=len(known), unsafe_fixes=arguments.unsafe_fixes)
    output.publish(Report(diagnostics=[DiagnosticRecord.of(diagnostic) for diagnostic in new]))
    return FINDINGS if new else 0


def show_diagnostics(output: Output, diagnostics: Sequence[Diagnostic], *, unsafe_fixes: bool = False) -> None:
    for path, of_file in groupby(diagnostics, key=lambda diagnostic: diagnostic.path):
        source = source_of(path) if output.shows_frames else None
        for diagnostic in of_file:
            show_diagnostic(output.terminal, diagnostic, source, unsafe_fixes=unsafe_fixes)


def _fixed(
    found: Sequence[Diagnostic], targets: Sequence[Target], linter: Linter, *, unsafe: bool
) -> tuple[list[Diagnostic], int]:
    """What remains after fixing the files on disk, and how many were fixed."""
    if not any(diagnostic.fix for diagnostic in found):
        return list(found), 0
    # Only now, because the formatter is slow to import.
    from doccheck.api.fixing import fix_file
    from doccheck.api.formatting import save

    by_file: dict[Path, list[Diagnostic]] = {path: [*some] for path, some in groupby(found, key=lambda one: one.path)}
    count = 0
    for target in targets:
        before = by_file.get(target.path, [])
        can_fix = any(diagnostic.is_fixable(unsafe=unsafe) for diagnostic in before)
        if can_fix and (rewrite := fix_file(target, linter, unsafe=unsafe)):
            rewrite = save(rewrite)
            by_file[target.path] = [*before, rewrite.error] if rewrite.error else list(rewrite.left)
            count += len(rewrite.made) if rewrite.written else 0
    return [diagnostic for some in by_file.values() for diagnostic in some], count
