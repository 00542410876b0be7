"""Runs one example of an open file, and keeps its verdict while the file is edited."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from lsprotocol import types

from doccheck.changed.fingerprints import Change, fingerprint
from doccheck.collect.files import UnreadableError, read_bytes
from doccheck.commands import checking, updating
from doccheck.commands.events import Judged, Rewritten
from doccheck.commands.project import Project
from doccheck.commands.request import Request
from doccheck.errors import UsageError
from doccheck.lint.file import ExampleCode
from doccheck.lint.namespace import ALWAYS_DEFINED
from doccheck.model import Example, Failure, Outcome, Rewrite
from doccheck.server.document import Document


class Result(NamedTuple):
    outcome: Outcome
    rewrite: Rewrite | None


def run(project: Project, example: Example, *, update: bool) -> Result:
    """Runs an example as the editor has it. With `update`, also gives the file's new text."""
    _check_saved(example)
    settings = replace(project.settings, shard=None)
    target, rewrite = project.targets[0]._replace(only=(example.id,)), None
    if update:
        events = updating.update(Project(settings, [target]), Request(write=False))
        for rewrite in [event.rewrite for event in events if isinstance(event, Rewritten)]:
            # The verdict to show is the one on the new text.
            target = target._replace(content=rewrite.text)
    events = checking.run(Project(settings, [target]), Request())
    outcomes = [event.outcome for event in events if isinstance(event, Judged)]
    if not outcomes:
        raise UsageError(f"{example.id} was not run")
    return Result(outcomes[-1], rewrite)


def _check_saved(example: Example) -> None:
    """Python imports the module from disk, so a verdict must not seem to be about newer code."""
    if not example.module.is_importable:
        return
    try:
        saved = read_bytes(example.path)
    except UnreadableError:
        raise UsageError(f"save {example.path.name} first: its examples import it") from None
    old, new = fingerprint(saved), fingerprint(example.source.text)
    differs = old.change_to(new) is Change.CODE if old and new else old != new
    if differs and _may_use_project(example):
        raise UsageError(f"save {example.path.name} first: its code has changed")


def _may_use_project(example: Example) -> bool:
    assert example.docstring
    code = ExampleCode(example, example.docstring)
    read = {name for statement in code.statements for name in statement.snippet.reads}
    imported = {name.partition(".")[0] for name in code.imports.values()}
    return bool(read - code.bound_names - ALWAYS_DEFINED or imported - sys.stdlib_module_names)


def is_current(outcome: Outcome, example: Example) -> bool:
    """Whether an example still reads as it did when it got this verdict. It may have moved."""
    return _lines_of(outcome.example) == _lines_of(example)


def _lines_of(example: Example) -> list[str]:
    return [example.source.line_text(line) for line in range(example.line, example.end_line + 1)]


def diagnostics(
    document: Document, example: Example, outcome: Outcome
) -> Iterator[types.Diagnostic]:
    """A finding for each failure, at the line where its statement now stands."""
    for failure in outcome.failures if is_current(outcome, example) else ():
        severity = types.DiagnosticSeverity
        yield types.Diagnostic(
            document.line_range(failure.line + example.line - outcome.example.line),
            _message(failure),
            severity.Information if failure.baselined else severity.Error,
            code=failure.status.value,
            source="doccheck",
        )


def _message(failure: Failure) -> str:
    parts = [failure.reason]
    if failure.want is not None and failure.got is not None:
        for title, text in (("expected", failure.want), ("got", failure.got)):
            parts.append(f"{title}:\n{text}" if text.strip() else f"{title}: nothing")
    parts += [failure.traceback, failure.stderr, failure.hint and f"hint: {failure.hint}"]
    return "\n".join(part.rstrip("\n") for part in parts if part)
