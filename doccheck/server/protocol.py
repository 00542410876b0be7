"""Answers an editor's requests, in the language server protocol."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from doccheck.commands.project import SettingsOf
from doccheck.config import SETTINGS_FILE
from doccheck.errors import UsageError
from doccheck.model import Example, Outcome, Rewrite, Status
from doccheck.server.document import Document, is_current
from doccheck.version import VERSION

RUN, UPDATE = "doccheck.run", "doccheck.update"
# Changes that piled up during a lint arrive within this time, and are then linted once.
_PAUSE_SECONDS = 0.002
_SECONDS_BETWEEN_LOOKS_AT_SETTINGS = 1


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
        with contextlib.suppress(OSError):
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
        if not is_current(outcome, example):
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
