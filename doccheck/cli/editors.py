"""What editors call: `server`, and `lint -` and `format -`, which read standard input."""

from __future__ import annotations

import argparse
import sys
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from doccheck.cli import flags
from doccheck.cli.call import Call, settings_from
from doccheck.collect.discover import is_checked
from doccheck.collect.files import source_of
from doccheck.commands import checking, rewriting, unsaved
from doccheck.commands.events import Finished, Result
from doccheck.commands.project import Project
from doccheck.errors import UsageError
from doccheck.model import Rewrite, limits
from doccheck.report.problems import show_finding
from doccheck.report.terminal import Terminal
from doccheck.state.report import Report


def server(parser: flags.Parser, words: list[str]) -> int:
    flags.add_settings(parser)
    flags.add_rules(parser)
    flags.add_machine(parser)
    parser.add_argument("--stdio", action="store_true", help="ignored; some editors pass it")
    arguments = parser.parse(words)
    if not find_spec("pygls"):
        raise UsageError("the server needs pygls (the extra `server`): pip install pygls")
    from doccheck.server.protocol import serve

    serve(partial(settings_from, arguments))


def lint_stdin(call: Call, arguments: argparse.Namespace) -> Finished:
    """With `--fix`, the findings are those that remain in the new text."""
    path, content = _read(arguments)
    project, fixed = _project(call, path, content), 0
    if call.request.fix:
        rewrite = unsaved.fixed(project, formatting=False, unsafe=call.request.unsafe_fixes)
        content, fixed = _write(content, rewrite), len(rewrite.made) if rewrite else 0
        project = _project(call, path, content)
    call.display.sources = {path: source_of(path, content)}
    return replace(call.show(checking.lint(project, replace(call.request, fix=False))), fixed=fixed)


def format_stdin(call: Call, arguments: argparse.Namespace) -> Finished:
    """Says nothing unless it fails, since an editor may put all output into its buffer."""
    path, content = _read(arguments)
    project = _project(call, path, content)
    if not call.request.write:
        return call.show(rewriting.format_files(project, call.request))
    rewrite = unsaved.fixed(project, formatting=True)
    _write(content, rewrite)
    if rewrite and rewrite.error:
        show_finding(call.terminal, rewrite.error)
        return Finished(Result.FINDINGS, Report(findings=[rewrite.error]))
    return Finished(Result.CLEAN, Report())


def _read(arguments: argparse.Namespace) -> tuple[Path, bytes]:
    if arguments.paths not in (["-"], ["."]):
        raise UsageError("standard input does not go with other paths")
    content = sys.stdin.buffer.read(limits.FILE_BYTES + 1) if sys.stdin else b""
    if len(content) > limits.FILE_BYTES:
        raise UsageError(f"standard input is larger than {limits.FILE_BYTES // limits.MIB} MiB")
    return Path(arguments.stdin_filename or "-"), content


def _project(call: Call, path: Path, content: bytes) -> Project:
    settings = call.settings_of(unsaved.existing_folder(path))
    if not is_checked(path, replace(settings, exclude=())):
        raise UsageError(f"--stdin-filename {path}: not a kind of file that doccheck reads")
    return unsaved.project_of(path, content, settings)


def _write(content: bytes, rewrite: Rewrite | None) -> bytes:
    """Text that has not changed, or could not be read, goes out as it came in."""
    if rewrite and rewrite.changed:
        content = rewrite.text.encode(rewrite.source.encoding)
    Terminal().raw_bytes(content)
    return content
