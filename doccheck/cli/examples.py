"""The commands that work on examples. Each imports what it needs itself, to start quickly."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

from doccheck.cli.call import Call, settings_from, watch
from doccheck.commands import Finished, Result, reading
from doccheck.errors import UsageError
from doccheck.model import SkipCause
from doccheck.report.display import DebuggerConsole, show_finding, show_status
from doccheck.report.rewrites import Verbs
from doccheck.report.summary import show_totals
from doccheck.report.terminal import plural
from doccheck.state.report import Report


def check(arguments: Namespace) -> int:
    from doccheck.commands import checking

    if arguments.watch:
        return watch(arguments, checking.check)
    call = Call(arguments)
    return call.finish_run(call.carry_out(checking.check))


def run(arguments: Namespace) -> int:
    from doccheck.commands import running

    if arguments.diff and not arguments.update:
        raise UsageError("--diff goes with --update")
    if arguments.watch:
        return watch(arguments, running.run)
    call = Call(arguments, Verbs("update", "updated") if arguments.update else None)
    if arguments.update or arguments.audit_skips:
        from doccheck.commands.updating import audit_skips, update

        return call.finish_run(call.carry_out(audit_skips if arguments.audit_skips else update))
    if arguments.pdb:
        call.request = replace(call.request, debugger=DebuggerConsole(call.display))
    return call.finish_run(call.carry_out(running.run))


def lint(arguments: Namespace) -> int:
    call, fixed = Call(arguments), 0
    if call.stdin and arguments.fix:
        # The findings to show are those that remain in the new text.
        rewrite = call.rewrite_stdin(formatting=False)
        fixed = len(rewrite.made) if rewrite else 0
        call.request = replace(call.request, fix=False)
    finished = call.carry_out(reading.lint)
    show_totals(
        call.terminal,
        finished.report.findings,
        fixed=fixed + finished.fixed,
        known=finished.known,
        unsafe_fixes=call.request.unsafe_fixes,
    )
    return call.finish(finished)


def format_files(arguments: Namespace) -> int:
    from doccheck.commands import rewriting

    call = Call(arguments, Verbs("reformat", "reformatted"))
    if not (call.stdin and call.request.write):
        return call.finish(call.carry_out(rewriting.format_files))
    # This says nothing unless it fails, since an editor may put all output into its buffer.
    rewrite = call.rewrite_stdin(formatting=True)
    if rewrite and rewrite.error:
        show_finding(call.terminal, rewrite.error)
        return call.finish(Finished(Result.FINDINGS, Report(findings=[rewrite.error])))
    return call.finish(Finished(Result.CLEAN, Report()))


def migrate(arguments: Namespace) -> int:
    from doccheck.commands import updating

    call = Call(arguments, Verbs("migrate", "migrated"))
    return call.finish_run(call.carry_out(updating.migrate))


def codemod(arguments: Namespace) -> int:
    from doccheck.commands import rewriting

    call = Call(arguments, Verbs("rewrite", "rewritten"))
    return call.finish(call.carry_out(partial(rewriting.codemod, codemod=arguments.codemod)))


def list_examples(arguments: Namespace) -> int:
    call = Call(arguments)
    finished = call.carry_out(reading.list_examples)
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


def merge(arguments: Namespace) -> int:
    from doccheck.commands import merging

    call, files = Call(arguments), list(dict.fromkeys(arguments.reports))
    finished = merging.merge(files, call.settings, call.request, fail_unrun=arguments.fail_unrun)
    call.display.show_end(finished)
    terminal, examples = call.terminal, finished.report.examples
    for example in examples:
        if example.new_failures or arguments.verbose:
            show_status(terminal, example)
    for finding in finished.report.findings:
        show_finding(terminal, finding)
    call.display.show_end_of_run(finished, None, f" in {plural(len(files), 'report')}")
    unrun = sum(bool(example.unrun_lines) for example in examples)
    excused = sum(example.excused for example in examples)
    explicit = sum(example.skip_cause is SkipCause.DIRECTIVE for example in examples)
    terminal.line(
        f"{unrun} with a requirement that no job met",
        f" ({excused} excused)" if excused else "",
        f", {explicit} skipped by an explicit SKIP",
    )
    return call.finish(finished)


def server(arguments: Namespace) -> int:
    if not find_spec("pygls"):
        raise UsageError("the server needs pygls (the extra `server`): pip install pygls")
    from doccheck.server.protocol import serve

    serve(partial(settings_from, arguments))
