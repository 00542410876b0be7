"""The language server, which needs pygls from the extra `server`.

`Server` answers the editor's requests. A `Document` is one version of an open file, with its
findings and the edits to offer for it.
"""

from __future__ import annotations

import asyncio
import os
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate
from pathlib import Path
from typing import Any, NoReturn

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.workspace import PositionCodec

from doccheck.changed.fingerprints import Change, fingerprint
from doccheck.collect.files import UnreadableError, read_bytes, with_text
from doccheck.commands import Judged, Request, Rewritten, reading, running, updating
from doccheck.commands.project import Project, SettingsOf, unsaved_project
from doccheck.config import SETTINGS_FILE
from doccheck.errors import UsageError
from doccheck.fix.draft import fix_all
from doccheck.lint.file import CheckedFile, ExampleCode
from doccheck.lint.linter import Linter
from doccheck.lint.namespace import ALWAYS_DEFINED
from doccheck.lint.rule import Rule
from doccheck.lint.suppression import suppressing_edits
from doccheck.model import (
    Example,
    Failure,
    Finding,
    Outcome,
    ParsedFile,
    Rewrite,
    SourceFile,
    Span,
    Status,
)
from doccheck.report.rewrites import LineMatcher
from doccheck.state.baseline import Baseline
from doccheck.version import VERSION

RUN, UPDATE = "doccheck.run", "doccheck.update"
# Changes that piled up during a lint arrive within this time, and are then linted once.
_PAUSE_SECONDS = 0.002
_SECONDS_BETWEEN_LOOKS_AT_SETTINGS = 1
# Each fix is tried before it is offered, and a selection can hold hundreds of findings.
_MOST_FINDINGS_FIXED = 5


def serve(read_settings: Callable[[], SettingsOf]) -> NoReturn:
    """Talks to the editor on standard input and output until it leaves."""
    server = Server(read_settings)
    only_fixes = types.CodeActionOptions([types.CodeActionKind.QuickFix])
    for method, handler, options in (
        (types.INITIALIZED, Server.start, None),
        (types.SHUTDOWN, Server.give_up_runs, None),
        (types.TEXT_DOCUMENT_DID_OPEN, Server.changed, None),
        (types.TEXT_DOCUMENT_DID_CHANGE, Server.changed, None),
        (types.TEXT_DOCUMENT_DID_SAVE, Server.lint_all, None),
        (types.WORKSPACE_DID_CHANGE_WATCHED_FILES, Server.lint_all, None),
        (types.TEXT_DOCUMENT_DID_CLOSE, Server.changed, None),
        (types.TEXT_DOCUMENT_CODE_ACTION, Server.quick_fixes, only_fixes),
        (types.TEXT_DOCUMENT_FORMATTING, Server.formatting, None),
        (types.TEXT_DOCUMENT_CODE_LENS, Server.lenses, None),
    ):
        server.feature(method, options)(partial(handler, server))

    @server.command(RUN)
    async def run(uri: str, example_id: str) -> None:
        await server.run(uri, example_id, update=False)

    @server.command(UPDATE)
    async def update(uri: str, example_id: str) -> None:
        await server.run(uri, example_id, update=True)

    # The protocol gets the two streams to itself, so that a plug-in's `print` cannot garble it.
    incoming, outgoing = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    server.start_io(incoming, outgoing)
    sys.stdout.flush()
    os._exit(0)  # It does not wait for a run, whose workers are killed when this process ends.


class Server(LanguageServer):
    """Lints on the event loop, and runs examples on a thread so that findings do not wait.

    Args:
        read_settings: Makes a new lookup of settings. It is called for each lint.
    """

    def __init__(self, read_settings: Callable[[], SettingsOf]) -> None:
        # pygls would apply a partial change to the wrong line below a form feed.
        super().__init__("doccheck", VERSION, types.TextDocumentSyncKind.Full)
        self._read_settings = read_settings
        self._documents: dict[str, Document] = {}
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._thread = ThreadPoolExecutor(max_workers=1)
        # In both of these, an example is known by its file's URI and its id.
        self._running: dict[asyncio.Future[Any], tuple[str, str]] = {}
        self._verdicts: dict[tuple[str, str], Outcome] = {}
        self._settings_stamps: dict[Path, int] = {}

    def document(self, uri: str) -> Document:
        """The open file as it is now."""
        if uri not in self._documents:
            opened = self.workspace.get_text_document(uri)
            path = Path(os.path.abspath(opened.path))
            self._documents[uri] = Document(
                path, opened.source, self._read_settings(), self.workspace.position_codec
            )
            for folder in path.parents:
                file = folder / SETTINGS_FILE
                self._settings_stamps.setdefault(file, _stamp(file))
        return self._documents[uri]

    def start(self, _: object) -> None:
        """From here on, the server works as the command would in the editor's project folder."""
        with suppress(OSError):
            os.chdir(self.workspace.root_path or ".")
        self._watch_settings()

    def changed(self, params: Any) -> None:
        """A file was opened, edited or closed."""
        self._lint_soon(params.text_document.uri)

    def lint_all(self, _: object = None) -> None:
        """Findings also depend on other files, such as those behind star imports."""
        for opened in self.workspace.text_documents.values():
            self._lint_soon(opened.uri)

    def quick_fixes(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        uri, kinds = params.text_document.uri, params.context.only
        if kinds and types.CodeActionKind.QuickFix not in kinds:
            return []
        return list(self.document(uri).quick_fixes(uri, params.range))

    def formatting(self, params: types.DocumentFormattingParams) -> list[types.TextEdit]:
        try:
            return self.document(params.text_document.uri).formatting()
        except UsageError as error:
            self._tell(str(error))
            return []

    def lenses(self, params: types.CodeLensParams) -> list[types.CodeLens]:
        uri = params.text_document.uri
        document, lenses = self.document(uri), []
        for example in document.examples.values():
            titles = {RUN: f"Run{self._last_verdict(uri, example)}", UPDATE: "Update output"}
            for name, title in titles.items():
                command = types.Command(title, name, arguments=[uri, example.id])
                lenses.append(types.CodeLens(document.line_range(example.line), command))
        return lenses

    async def run(self, uri: str, example_id: str, *, update: bool) -> None:
        document, key = self.document(uri), (uri, example_id)
        if example_id not in document.examples:
            self._tell(f"there is no example {example_id} any more")
            return
        work = partial(document.run, document.examples[example_id], update=update)
        result = asyncio.wrap_future(self._thread.submit(work))
        self._running[result] = key
        self._verdicts.pop(key, None)
        self._show_verdicts(uri)
        try:
            outcome, rewrite = await result
            if rewrite:
                self._apply(uri, document, rewrite)
            self._verdicts[key] = outcome
            if not outcome.failures:
                # A failure shows as a finding. This shows the rest where lenses refresh late.
                self._tell(f"{example_id}: {_summary(outcome)}", types.MessageType.Info)
        except (UsageError, OSError) as error:
            self._tell(str(error))
        except asyncio.CancelledError:
            pass  # pygls answers a request only if its command returns.
        finally:
            del self._running[result]
            self._show_verdicts(uri)

    async def give_up_runs(self, *_: object) -> None:
        """pygls 2, the last for Python 3.10, fails to shut down while a request is open."""
        for result in self._running:
            result.cancel()
        await asyncio.sleep(_PAUSE_SECONDS)

    def _apply(self, uri: str, document: Document, rewrite: Rewrite) -> None:
        for finding in rewrite.left:
            self._tell(f"line {finding.line} is left as it is: {finding.message}")
        if edits := document.edits(rewrite):
            if not self._is_open(uri) or self.document(uri).source.text != document.source.text:
                raise UsageError("the file changed during the run, so its output was not updated")
            edit = types.WorkspaceEdit(changes={uri: edits})
            self.workspace_apply_edit(types.ApplyWorkspaceEditParams(edit, "Update output"))

    def _last_verdict(self, uri: str, example: Example) -> str:
        if (uri, example.id) in self._running.values():
            return " (running)"
        if not (outcome := self._verdicts.get((uri, example.id))):
            return ""
        if not _is_current(outcome, example):
            return " (edited since its last run)"
        return f" ({_summary(outcome)})"

    def _show_verdicts(self, uri: str) -> None:
        self._publish(uri)
        workspace = self.client_capabilities.workspace
        if workspace and workspace.code_lens and workspace.code_lens.refresh_support:
            self.workspace_code_lens_refresh(None)

    def _lint_soon(self, uri: str) -> None:
        self._documents.pop(uri, None)
        if timer := self._timers.pop(uri, None):
            timer.cancel()
        self._timers[uri] = asyncio.get_running_loop().call_later(
            _PAUSE_SECONDS, self._publish, uri
        )

    def _publish(self, uri: str) -> None:
        found, version = list[types.Diagnostic](), None
        if self._is_open(uri):
            document, version = self.document(uri), self.workspace.get_text_document(uri).version
            found += map(document.diagnostic, document.findings)
            for example in document.examples.values():
                if outcome := self._verdicts.get((uri, example.id)):
                    found += document.failures(example, outcome)
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, found, version))

    def _is_open(self, uri: str) -> bool:
        return any(opened.uri == uri for opened in self.workspace.text_documents.values())

    def _watch_settings(self) -> None:
        """Looks for itself, since not every editor reports a change to a file."""
        stamps = {file: _stamp(file) for file in self._settings_stamps}
        if stamps != self._settings_stamps:
            self._settings_stamps = stamps
            self.lint_all()
        loop = asyncio.get_running_loop()
        loop.call_later(_SECONDS_BETWEEN_LOOKS_AT_SETTINGS, self._watch_settings)

    def _tell(self, text: str, kind: types.MessageType = types.MessageType.Warning) -> None:
        self.window_show_message(types.ShowMessageParams(kind, f"doccheck: {text}"))


def _summary(outcome: Outcome) -> str:
    status = outcome.status.value
    return f"{status}, {outcome.reason}" if outcome.status is Status.SKIPPED else status


def _stamp(file: Path) -> int:
    try:
        return file.stat().st_mtime_ns
    except OSError:
        return 0


class Document:
    """A file's text, linted. Nothing is imported until `run` is called.

    Attributes:
        project: The file with its settings. None if those are faulty, or leave nothing to check.
        findings: What `lint` would report, and what kept it from reporting.
    """

    def __init__(
        self, path: Path, text: str, settings_of: SettingsOf, codec: PositionCodec
    ) -> None:
        # Some editors send the byte-order mark along, and count it in the first line.
        self._mark = "\ufeff" if text.startswith("\ufeff") else ""
        text = text.removeprefix(self._mark)
        self.source, self._codec = SourceFile(path, text), codec
        self.project: Project | None = None
        self.parsed: ParsedFile | None = None
        self.findings: list[Finding] = []
        try:
            project = unsaved_project(path, text, settings_of)
            rules = {name: _guarded(rule) for name, rule in project.registry.rules.items()}
            self._linter = Linter(project.settings, rules)
            if project.targets and (parsed := self._linter.collect(project.targets[0])):
                found = filter(self._linter.reports, self._linter.apply(parsed).findings)
                self.findings = Baseline(project.settings).new_findings(found)
                self.project, self.parsed = project, parsed
        except UsageError as error:
            self.findings = [Finding.at(0, "settings", f"doccheck cannot check this file: {error}")]

    @cached_property
    def examples(self) -> dict[str, Example]:
        """Its examples by their ids."""
        docstrings = self.parsed.docstrings if self.parsed else ()
        documentation = (parsed for parsed in docstrings if parsed.docstring.is_documentation)
        return {example.id: example for parsed in documentation for example in parsed.examples}

    def range(self, span: Span) -> types.Range:
        return types.Range(self._position(span.start), self._position(span.end))

    def line_range(self, line: int) -> types.Range:
        """The text of a line, which is counted from 1, without the white space around it."""
        line = min(max(line, 1), len(self.source.line_starts))
        start, text = self.source.line_starts[line - 1], self.source.line_text(line).rstrip()
        return self.range(Span(start + len(text) - len(text.lstrip()), start + len(text)))

    def diagnostic(self, finding: Finding) -> types.Diagnostic:
        severity = types.DiagnosticSeverity
        return types.Diagnostic(
            self.range(finding.span),
            f"{finding.message}\nhelp: {finding.help}" if finding.help else finding.message,
            severity.Information if finding.is_cosmetic else severity.Warning,
            code=finding.rule,
            source="doccheck",
        )

    def failures(self, example: Example, outcome: Outcome) -> Iterator[types.Diagnostic]:
        """A finding for each failure of an earlier run, at the line where its statement now is."""
        severity = types.DiagnosticSeverity
        for failure in outcome.failures if _is_current(outcome, example) else ():
            yield types.Diagnostic(
                self.line_range(failure.line + example.line - outcome.example.line),
                _message(failure),
                severity.Information if failure.baselined else severity.Error,
                code=failure.status.value,
                source="doccheck",
            )

    def run(self, example: Example, *, update: bool) -> tuple[Outcome, Rewrite | None]:
        """Runs an example as the editor has it. With `update`, also gives the file's new text."""
        assert self.project
        _check_saved(example)
        settings = replace(self.project.settings, shard=None)
        target, rewrite = self.project.targets[0]._replace(only=(example.id,)), None
        if update:
            events = updating.update(Project(settings, [target]), Request(write=False))
            for rewrite in [event.rewrite for event in events if isinstance(event, Rewritten)]:
                # The verdict to show is the one on the new text.
                target = target._replace(content=rewrite.text)
        events = running.run(Project(settings, [target]), Request())
        outcomes = [event.outcome for event in events if isinstance(event, Judged)]
        if not outcomes:
            raise UsageError(f"{example.id} was not run")
        return outcomes[-1], rewrite

    def formatting(self) -> list[types.TextEdit]:
        return self.edits(reading.fixed_text(self.project, formatting=True)) if self.project else []

    def edits(self, rewrite: Rewrite | None) -> list[types.TextEdit]:
        """Replaces only the lines that differ, so that the cursor and the marks stay in place."""
        if not (rewrite and rewrite.changed):
            return []
        matcher, edits = LineMatcher(rewrite), []
        starts = [0, *accumulate(map(len, matcher.old))]
        for kind, first, end, new_first, new_end in matcher.get_opcodes():
            if kind != "equal":
                replaced = self.range(Span(starts[first], starts[end]))
                edits.append(types.TextEdit(replaced, "".join(matcher.new[new_first:new_end])))
        return edits

    def quick_fixes(self, uri: str, where: types.Range) -> Iterator[types.CodeAction]:
        """For each finding that touches a range, its fix and then its suppression."""
        touched = [found for found in self.findings if _touch(self.range(found.span), where)]
        if not (touched and self.project and self.parsed):
            return
        wanted = {(found.span, found.rule) for found in touched[:_MOST_FINDINGS_FIXED]}
        for finding in self._linter.findings(self.parsed):
            if (finding.span, finding.rule) not in wanted:
                continue
            is_safe = finding.is_fixable(unsafe=False)
            offers = {
                f"Fix{'' if is_safe else ' (unsafe)'}: {finding.message}": self._fix(finding),
                f"Suppress {finding.rule} here": self._suppression(finding),
            }
            for title, edits in offers.items():
                if edits:
                    yield types.CodeAction(
                        title,
                        types.CodeActionKind.QuickFix,
                        [self.diagnostic(finding)],
                        is_preferred=is_safe and title.startswith("Fix"),
                        edit=types.WorkspaceEdit(changes={uri: edits}),
                    )

    def _fix(self, finding: Finding) -> list[types.TextEdit]:
        """The edits of one fix, if they pass the checks that guard every rewrite."""
        assert self.project and self.parsed

        def find(parsed: ParsedFile) -> list[Finding]:
            return [finding] if parsed is self.parsed else []

        return self.edits(fix_all(self.parsed, find, self.project.settings, unsafe=True).rewrite())

    def _suppression(self, finding: Finding) -> list[types.TextEdit]:
        """The narrowest comment that makes the finding go away and leaves the examples alone."""
        assert self.project and self.parsed
        before = Counter(found.rule for found in self._linter.apply(self.parsed).findings)
        for (start, end), comment in suppressing_edits(self.parsed, finding):
            text = self.source.text[:start] + comment + self.source.text[end:]
            parsed = with_text(self.parsed, text, self.project.settings)
            after = Counter(found.rule for found in self._linter.apply(parsed).findings)
            if after < before and len(parsed.examples) == len(self.parsed.examples):
                return [types.TextEdit(self.range(Span(start, end)), comment)]
        return []

    def _position(self, offset: int) -> types.Position:
        line, column = self.source.position(min(offset, len(self.source.text)))
        start = self.source.line_starts[line - 1]
        head = (self._mark if line == 1 else "") + self.source.text[start : start + column - 1]
        return types.Position(line - 1, self._codec.client_num_units(head))


def _touch(first: types.Range, second: types.Range) -> bool:
    return bool(first.start <= second.end and second.start <= first.end)


def _guarded(rule: Rule) -> Rule:
    """A rule that cannot do its work says so in a finding, and the other rules go on."""

    def check(file: CheckedFile) -> list[Finding]:
        try:
            return list(rule.check(file))
        except UsageError as error:
            return [Finding(Span(0, 0), f"the rule {rule.name} failed: {error}")]

    return rule._replace(check=check)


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


def _is_current(outcome: Outcome, example: Example) -> bool:
    """Whether an example still reads as it did when it got this verdict. It may have moved."""
    return _lines_of(outcome.example) == _lines_of(example)


def _lines_of(example: Example) -> list[str]:
    return [example.source.line_text(line) for line in range(example.line, example.end_line + 1)]


def _message(failure: Failure) -> str:
    parts = [failure.reason]
    if failure.want is not None and failure.got is not None:
        for title, text in (("expected", failure.want), ("got", failure.got)):
            parts.append(f"{title}:\n{text}" if text.strip() else f"{title}: nothing")
    parts += [failure.traceback, failure.stderr, failure.hint and f"hint: {failure.hint}"]
    return "\n".join(part.rstrip("\n") for part in parts if part)
