"""The commands that judge examples: `check`, `run`, `lint`, `list` and `merge`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from doccheck.cli import editors, flags
from doccheck.cli.call import Call
from doccheck.cli.watch import watch
from doccheck.commands import checking
from doccheck.commands.request import Command
from doccheck.errors import UsageError
from doccheck.model import SkipCause
from doccheck.report.problems import show_finding, show_status
from doccheck.report.rewrites import Verbs
from doccheck.report.summary import show_totals
from doccheck.report.terminal import plural


def check(parser: flags.Parser, words: list[str]) -> int:
    flags.add_run(parser)
    flags.add_changes(parser)
    flags.add_rules(parser)
    flags.add_output(parser)
    arguments = parser.parse(words)
    flags.refuse_together(arguments, ["watch"], ["write_baseline"])
    if arguments.watch:
        return watch(arguments, checking.check)
    call = Call(arguments)
    return call.finish_run(call.carry_out(checking.check))


def run(parser: flags.Parser, words: list[str]) -> int:
    flags.add_run(parser)
    flags.add_changes(parser)
    parser.add_argument(
        "--update", action="store_true", help="rewrite expected output that is out of date"
    )
    flags.add_diff(parser)
    parser.add_argument(
        "--audit-skips",
        action="store_true",
        help="also run what SKIP covers, twice, and report the SKIPs that are not needed; --update "
        "then removes those and nothing else. Take care: code may be skipped for being unsafe",
    )
    parser.add_argument(
        "--cov", action="append", default=[], metavar="MODULE", help="measure it into .coverage"
    )
    parser.add_argument("--pdb", action="store_true", help="open a debugger at each failure")
    flags.add_output(parser)
    arguments = parser.parse(words)
    flags.refuse_together(arguments, ["cov", "pdb"], ["update", "audit_skips"])
    flags.refuse_together(arguments, ["pdb", "watch"], ["write_baseline"])
    # A reused pass has no lines to measure, no output to write and no process to debug.
    flags.refuse_together(arguments, ["changed", "watch"], ["update", "cov", "pdb", "audit_skips"])
    if arguments.diff and not arguments.update:
        raise UsageError("--diff goes with --update")
    if arguments.watch:
        return watch(arguments, checking.run)

    call = Call(arguments, Verbs("update", "updated") if arguments.update else None)
    command: Command = checking.run
    if arguments.audit_skips:
        from doccheck.commands.updating import audit_skips as command
    elif arguments.update:
        from doccheck.commands.updating import update as command
    elif arguments.pdb:
        from doccheck.report.display import DebuggerConsole

        call.display.pdb = True
        call.request = replace(call.request, debugger=DebuggerConsole(call.display))
    return call.finish_run(call.carry_out(command))


def lint(parser: flags.Parser, words: list[str]) -> int:
    flags.add_paths(parser)
    flags.add_namespace(flags.add_rules(parser))
    parser.add_argument("--fix", action="store_true", help="apply the safe fixes")
    parser.add_argument(
        "--unsafe-fixes", action="store_true", help="also those that may change what code does"
    )
    parser.add_argument(
        "--statistics", action="store_true", help="show only how many each rule found"
    )
    parser.add_argument(
        "-j", "--jobs", type=int, metavar="N", help="processes at most (default: one a core)"
    )
    flags.add_baseline(parser)
    flags.add_output(parser)
    flags.add_stdin(parser)
    arguments = parser.parse(words)
    call = Call(arguments)
    finished = (
        editors.lint_stdin(call, arguments) if call.reads_stdin else call.carry_out(checking.lint)
    )
    show_totals(
        call.terminal,
        finished.report.findings,
        fixed=finished.fixed,
        known=finished.known,
        unsafe_fixes=call.request.unsafe_fixes,
    )
    return call.finish(finished)


def list_examples(parser: flags.Parser, words: list[str]) -> int:
    flags.add_paths(parser)
    flags.add_selection(parser)
    flags.add_machine(parser)
    flags.add_json(parser)
    call = Call(parser.parse(words))
    finished = call.carry_out(checking.list_examples)
    examples = finished.report.examples
    for example in examples:
        note = "" if example.skip_cause is SkipCause.NOT_REACHED else f"  [{example.reason}]"
        if example.ranks:
            note += f"  [{plural(example.ranks, 'rank')}]"
        call.terminal.line(
            (example.id, "bold"),
            (f"  {example.path}:{example.line}", "dim"),
            (note, "red" if example.failures else "yellow"),
        )
    files = {example.path for example in examples}
    call.terminal.line(f"{plural(len(examples), 'example')} in {plural(len(files), 'file')}")
    return call.finish(finished)


def merge(parser: flags.Parser, words: list[str]) -> int:
    from doccheck.commands.merging import merge_reports

    parser.add_argument(
        "reports", nargs="+", type=Path, metavar="REPORT", help="a file written by --json"
    )
    parser.add_argument(
        "--fail-unrun", action="store_true", help="fail on examples whose requirement no job met"
    )
    parser.add_argument(
        "--allow-unmet",
        **flags.NAMES,
        metavar="REQUIREMENT",
        help="excuse what needs this, such as env:IPU; repeatable",
    )
    flags.add_baseline(parser)
    parser.add_argument(
        "--allow-empty", **flags.SWITCH, help="exit 0 when the reports hold no example"
    )
    flags.add_settings(parser)
    flags.add_output(parser)
    arguments = parser.parse(words)
    call = Call(arguments)
    asked = {"fail_unrun": arguments.fail_unrun, "write_baseline": arguments.write_baseline}
    finished = call.show(merge_reports(arguments.reports, call.settings, **asked))

    terminal, examples = call.terminal, finished.report.examples
    for example in examples:
        if example.new_failures or arguments.verbose:
            show_status(terminal, example)
    for finding in finished.report.findings:
        show_finding(terminal, finding)
    reports = plural(len(set(arguments.reports)), "report")
    call.display.show_end_of_run(finished, None, f" in {reports}")
    unrun = sum(bool(example.unrun_lines) for example in examples)
    excused = sum(example.excused for example in examples)
    explicit = sum(example.skip_cause is SkipCause.DIRECTIVE for example in examples)
    terminal.line(
        f"{unrun} with a requirement that no job met",
        f" ({excused} excused)" if excused else "",
        f", {explicit} skipped by an explicit SKIP",
    )
    return call.finish(finished)
