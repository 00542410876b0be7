"""The commands that work on examples. A `Call` turns their flags into output and an exit code.

Each command imports what only it needs, so that a hook starts quickly.
"""

import os
import shlex
import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from doccheck.collect.discover import is_checked
from doccheck.commands import Command, Finished, Request, Result, reading
from doccheck.commands.project import Project, find_projects, unsaved_project
from doccheck.config import SETTINGS_FILE, Settings
from doccheck.errors import UsageError
from doccheck.model import Example, Rewrite, SkipCause, limits
from doccheck.plugins import NearestSettings, forget_plugins
from doccheck.report.destinations import Destinations
from doccheck.report.display import DebuggerConsole, Display
from doccheck.report.problems import show_finding, show_status
from doccheck.report.rewrites import Verbs
from doccheck.report.summary import show_totals
from doccheck.report.terminal import Terminal, plural
from doccheck.state.report import Report

# These flags can change a verdict, so they belong in the command that reruns a failure.
_RERUN_FLAGS = (
    *("config", "preset", "python", "use_venv", "device", "capability", "setup", "namespace"),
    *("timeout", "isolation", "memory_limit", "strict", "emulate_gpu", "import_docs", "ranks"),
)


def check(arguments: Namespace) -> int:
    from doccheck.commands import running

    if arguments.watch:
        return _watch(arguments, running.check)
    call = Call(arguments)
    return call.finish_run(call.carry_out(running.check))


def run(arguments: Namespace) -> int:
    from doccheck.commands import running

    if arguments.diff and not arguments.update:
        raise UsageError("--diff goes with --update")
    if arguments.watch:
        return _watch(arguments, running.run)
    call = Call(arguments, Verbs("update", "updated") if arguments.update else None)
    if arguments.update or arguments.audit_skips:
        from doccheck.commands.updating import audit_skips, update

        return call.finish_run(call.carry_out(audit_skips if arguments.audit_skips else update))
    if arguments.pdb:
        call.request = replace(call.request, debugger=DebuggerConsole(call.display))
    return call.finish_run(call.carry_out(running.run))


def lint(arguments: Namespace) -> int:
    call, fixed = Call(arguments), 0
    if call.stdin is not None and arguments.fix:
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
    if call.stdin is None or not call.request.write:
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
    call.display.show_end_of_run(finished, f" in {plural(len(files), 'report')}")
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
    from doccheck.server import serve

    serve(partial(settings_from, arguments))


def settings_from(arguments: Namespace) -> NearestSettings:
    """The settings for any path, with these flags on top."""
    return NearestSettings(getattr(arguments, "config", None), _given_for(Settings, arguments))


def _given_for(kind: Any, arguments: Namespace) -> dict[str, Any]:
    """The flags that were given, and that are named like a field of a dataclass."""
    flags = vars(arguments)
    return {name: flags[name] for name in kind.__dataclass_fields__ if flags.get(name) is not None}


class Call:
    """One call of a command. `verbs` say what it does to a file, if it rewrites any.

    Attributes:
        settings: Those of the folder that holds all paths. They decide on the call's output.
        stdin: The content of standard input, if that stands for a file.
    """

    def __init__(self, arguments: Namespace, verbs: Verbs | None = None) -> None:
        self._flags = flags = vars(arguments)
        self._paths = flags.get("paths", ())
        self._settings_of = settings_from(arguments)
        self.settings = self._settings_of(*self._paths)
        write = not (flags.get("diff") or flags.get("check"))
        self.request = Request(**_given_for(Request, arguments), write=write)
        self._writes = write and bool(verbs or self.request.fix)
        reads_stdin = "stdin_filename" in flags and (flags["stdin_filename"] or "-" in self._paths)

        files = {kind: flags[kind] for kind in ("json", "html", "summary") if flags.get(kind)}
        output_format = self.settings.output_format if "output_format" in flags else "full"
        self._destinations = Destinations(output_format, files, self.settings)
        if flags.get("diff") or (reads_stdin and self._writes):
            self._destinations.make_room_for("the new text" if write else "--diff")
        self.terminal = self._destinations.terminal
        self.display = Display(
            self.terminal,
            self._rerun,
            verbs,
            frames=self._destinations.format in ("full", "github"),
            **_given_for(Display, arguments),
        )
        self.stdin = _read_stdin(self._paths) if reads_stdin else None

    def carry_out(self, command: Command) -> Finished:
        """Carries a command out in one project after another, and shows its events."""
        projects = self._projects()
        self.display.piped = self.stdin
        for project in projects:
            self._destinations.spare(project.settings, (file.path for file in project.targets))
        done: list[Finished] = []
        for project, request in self.request.for_each(projects):
            if done and done[-1].stops(request):
                done.append(Finished(Result.NO_EXAMPLE, Report(complete=False)))
                break
            try:
                done.append(self.display.follow(command(project, request)))
            except KeyboardInterrupt:
                # An earlier call's clean report must not stay in place as if it were this one's.
                done.append(Finished(Result.INTERRUPTED, Report(complete=False)))
        finished = reduce(Finished.followed_by, done)
        self.display.show_end(finished)
        return finished

    def finish(self, finished: Finished) -> int:
        """Writes the reports, and returns the exit code."""
        self._destinations.publish(finished.report)
        return finished.result

    def finish_run(self, finished: Finished) -> int:
        """The same for a command that ran examples, with their summary."""
        self.display.show_end_of_run(finished)
        return self.finish(finished)

    def rewrite_stdin(self, *, formatting: bool) -> Rewrite | None:
        """Formats or fixes standard input, and prints it. Unchanged text keeps its bytes."""
        [project], unsafe = self._projects(), self.request.unsafe_fixes
        rewrite = reading.fixed_text(project, formatting=formatting, unsafe=unsafe)
        if rewrite and rewrite.changed:
            self.stdin = rewrite.text.encode(rewrite.source.encoding)
        Terminal().raw_bytes(self.stdin or b"")
        return rewrite

    def _projects(self) -> list[Project]:
        if self.stdin is None:
            return find_projects(self._paths, self._settings_of, to_write=self._writes)
        path = Path(self._flags["stdin_filename"] or "-")
        project = unsaved_project(path, self.stdin, self._settings_of)
        if not is_checked(path, replace(project.settings, exclude=())):
            raise UsageError(f"--stdin-filename {path}: not a kind of file that doccheck reads")
        return [project]

    def _rerun(self, example: Example) -> str:
        """The command that runs one example again."""
        name = str(example.path)
        if example.docstring and example.docstring.name:
            name += f"::{example.short_name}"
        elif example.docstring and example.module.is_importable:
            name += f"::{example.id.rpartition('::')[2]}"
        words = ["doccheck", "run", name]
        for key in _RERUN_FLAGS:
            flag, given = f"--{key.replace('_', '-')}", self._flags.get(key)
            for value in filter(None, given if isinstance(given, list) else [given]):
                words += [flag] if value is True else _spelled(flag, value)
        return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def _read_stdin(paths: list[str]) -> bytes:
    if paths not in (["-"], ["."]):
        raise UsageError("standard input does not go with other paths")
    content = sys.stdin.buffer.read(limits.FILE_BYTES + 1) if sys.stdin else b""
    if len(content) > limits.FILE_BYTES:
        raise UsageError(f"standard input is larger than {limits.FILE_BYTES // limits.MIB} MiB")
    return content


def _spelled(flag: str, value: object) -> list[str]:
    """The words that give a flag this value."""
    text = f"{value:g}" if isinstance(value, float) else str(value).replace("\n", "\\n")
    return [f"{flag}={text}"] if text.startswith("-") else [flag, text]


def _watch(arguments: Namespace, command: Command) -> int:
    """`--watch`: calls a command whenever a file is saved, until it is interrupted."""
    from doccheck.changed.watching import Watch
    from doccheck.run.folders import data_files

    arguments.changed = True
    terminal = Call(arguments).terminal
    # With the plug-ins. They stay known while a fault in them stops the search for sources.
    settings_files = {os.path.abspath(arguments.config or SETTINGS_FILE)}

    def sources() -> Iterator[str]:
        # An editor may remove a file for a moment when it saves.
        with suppress(UsageError):
            settings_of = settings_from(arguments)  # A folder may have gained settings.
            roots = [settings_of(Path(path)).root for path in arguments.paths]
            for project in find_projects([*arguments.paths, *roots], settings_of):
                root = project.settings.root
                settings_files.add(str(root / SETTINGS_FILE))
                settings_files.update(map(str, project.registry.files))
                yield from (os.path.abspath(target.path) for target in project.targets)
                yield from (str(root / name) for name in data_files(project.settings))
        yield from settings_files

    reports = filter(None, (arguments.json, arguments.html, arguments.summary))
    files = Watch(sources, set(map(os.path.abspath, reports)))
    inputs = None  # What the last run depended on.
    while True:
        try:
            call = Call(arguments)
            finished = call.carry_out(command)
            if call.finish_run(finished) == Result.INTERRUPTED:
                return Result.INTERRUPTED
            inputs = finished.inputs
        except UsageError as error:
            if inputs is None:
                raise
            terminal.line(("error: ", "bold red"), str(error))
            inputs = ()
        terminal.line(("Watching for changes; Ctrl-C ends it", "dim"))
        terminal.flush()
        first, *others = files.wait(inputs)
        forget_plugins(settings_files)
        more = f" and {plural(len(others), 'other file')}" if others else ""
        terminal.line()
        terminal.line((f"Changed: {first.removeprefix(os.getcwd() + os.sep)}", "bold"), more)
