"""`doccheck server`, driven through pygls's own client."""

import asyncio
import contextlib
import json
import sys

import pytest

from support import COMMAND, documented, is_alive, module_with, wait_for

types = pytest.importorskip("lsprotocol.types")
LanguageClient = pytest.importorskip("pygls.lsp.client").LanguageClient

WRONG, RIGHT = documented(">>> if True:\n>>>     pass"), documented(">>> if True:\n...     pass")


class Editor:
    """An editor with one open file."""

    def __init__(self, project):
        self.project, self.client, self.version = project, LanguageClient("test", "1"), 0
        self.published, self.messages = asyncio.Queue(), asyncio.Queue()
        feature = self.client.feature
        feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
            lambda sent: self.published.put_nowait(sent)
        )
        feature(types.WINDOW_SHOW_MESSAGE)(lambda sent: self.messages.put_nowait(sent.message))

        @feature(types.WORKSPACE_APPLY_EDIT)
        def apply(params):
            self.type(self.edited(params.edit.changes[self.document.uri]))
            return types.ApplyWorkspaceEditResult(applied=True)

    async def open(self, name, text):
        self.document = types.TextDocumentIdentifier((self.project.folder / name).as_uri())
        self.text, self.version = text, self.version + 1
        item = types.TextDocumentItem(self.document.uri, "", self.version, text)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        return await self.findings()

    def type(self, text):
        self.text, self.version = text, self.version + 1
        document = types.VersionedTextDocumentIdentifier(self.version, self.document.uri)
        change = types.TextDocumentContentChangeWholeDocument(text)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))

    async def change(self, text):
        self.type(text)
        return await self.findings()

    async def findings(self, wanted=lambda found: True):
        """The next findings for the present text that are as wanted."""
        while True:
            sent = await self.published.get()
            if sent.version == self.version and wanted(sent.diagnostics):
                return list(sent.diagnostics)

    def edited(self, edits):
        lines = self.text.split("\n")

        def offset(position):
            return sum(len(line) + 1 for line in lines[: position.line]) + position.character

        text = self.text
        for edit in reversed(edits):
            text = text[: offset(edit.range.start)] + edit.new_text + text[offset(edit.range.end) :]
        return text

    async def actions(self, finding):
        """The text after each quick fix, by its title."""
        params = types.CodeActionParams(self.document, finding.range, types.CodeActionContext([]))
        actions = await self.client.text_document_code_action_async(params)
        uri = self.document.uri
        return {action.title: self.edited(action.edit.changes[uri]) for action in actions}

    async def formatted(self):
        params = types.DocumentFormattingParams(self.document, types.FormattingOptions(4, True))
        return self.edited(await self.client.text_document_formatting_async(params))

    async def lenses(self):
        lenses = await self.client.text_document_code_lens_async(
            types.CodeLensParams(self.document)
        )
        return [lens.command for lens in lenses]

    async def titles(self):
        return [command.title for command in await self.lenses()]

    async def click(self, number):
        command = (await self.lenses())[number]
        params = types.ExecuteCommandParams(command.command, command.arguments)
        await self.client.workspace_execute_command_async(params)


def in_editor(test):
    """Runs an async test with a server, which must then end when it is told to."""

    async def session(project):
        editor = Editor(project)
        client = editor.client
        await client.start_io(*COMMAND, "server", cwd=project.folder.parent)
        try:
            capabilities, root = types.ClientCapabilities(), project.folder.as_uri()
            await client.initialize_async(types.InitializeParams(capabilities, root_uri=root))
            client.initialized(types.InitializedParams())
            await test(project, editor)
            await client.shutdown_async(None)
            client.exit(None)
            assert await client._server.wait() == 0
        finally:
            with contextlib.suppress(ProcessLookupError):
                client._server.kill()
            await client.stop()

    def run(project):
        asyncio.run(asyncio.wait_for(session(project), 60))

    return run


def codes(findings):
    return [finding.code for finding in findings]


@in_editor
async def test_findings_follow_the_unsaved_text(project, editor):
    project.write("a.py", "open('imported', 'w')\n")
    head = "# coding: latin-1\n\f\nopen('imported', 'w')\n"
    (found,) = await editor.open("a.py", head + documented(">>> '\U0001f600', widht"))
    assert (found.code, str(found.range)) == ("undefined-name", "7:18-7:23")
    (found,) = await editor.change('\ufeff">>> widht"')
    assert (found.code, str(found.range)) == ("undefined-name", "0:6-0:11")
    for end in range(len(WRONG)):
        editor.type(WRONG[:end])
    assert codes(await editor.change(WRONG[:-8])) == ["invalid-syntax"]
    assert await editor.change(RIGHT) == []
    assert [path.name for path in project.folder.iterdir()] == ["a.py"]


@in_editor
async def test_fixes_and_formatting(project, editor):
    (found, _) = await editor.open("a.py", WRONG + WRONG)
    fix, suppression = (await editor.actions(found)).items()
    assert fix == ("Fix: this line continues a statement, but starts with `>>>`", RIGHT + WRONG)
    assert suppression[1] == WRONG.replace("pass", "pass  # doccheck: ignore[wrong-prompt]") + WRONG
    assert await editor.formatted() == RIGHT + RIGHT
    (found,) = await editor.change(documented(">>> os.sep"))
    fixed = (await editor.actions(found))["Fix (unsafe): undefined name `os`"]
    assert fixed == documented(">>> import os\n>>> os.sep")


@in_editor
async def test_a_finding_can_be_suppressed_in_every_format(project, editor):
    skipped = ">>> missing  # doctest: +ELLIPSIS\n"
    for name, text, comment in [
        (
            "a.py",
            documented(skipped).replace("\n", "\r\n"),
            '"""  # doccheck: ignore[undefined-name]\r',
        ),
        (
            "b.py",
            documented(">>> a  # doccheck: ignore[banned-api]"),
            "[undefined-name, banned-api]",
        ),
        ("a.pyi", documented(">>> missing"), "missing  # doccheck: ignore["),
        ("a.pyx", documented(">>> missing"), "missing  # doccheck: ignore["),
        ("a.cc", f'm.def("f", &f, R"(\n{skipped})");\n', '");  // doccheck: ignore['),
        ("a.md", f"Text\n```pycon\n{skipped}```\n", "Text\n<!-- doccheck: ignore["),
        ("a.mdx", f"```pycon\n{skipped}```\n", "{/* doccheck: ignore[undefined-name] */}\n```"),
        ("a.rst", f"Text\n\n>>> 1\n1\n{skipped}", "\n.. doccheck: ignore[undefined-name]\n\n>>> 1"),
    ]:
        project.configure("namespace = 'empty'")
        (found,) = await editor.open(name, text)
        suppressed = (await editor.actions(found))["Suppress undefined-name here"]
        assert comment in suppressed
        assert await editor.change(suppressed) == []


@in_editor
async def test_a_notebook_gets_findings_but_no_edits(project, editor):
    project.configure("run-fences = true")
    cell = {"cell_type": "code", "metadata": {}, "outputs": [], "source": ["missing"]}
    notebook = json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4}, indent=1)
    (found,) = await editor.open("a.ipynb", notebook)
    assert (found.code, await editor.actions(found)) == ("undefined-name", {})


@in_editor
async def test_settings_are_read_again_and_faults_in_them_are_survived(project, editor):
    assert codes(await editor.open("a.py", documented(">>> missing"))) == ["undefined-name"]
    project.configure("setup = ")
    (found,) = await editor.findings()
    assert "pyproject.toml:2: not valid TOML" in found.message
    assert await editor.formatted() == editor.text
    project.configure("setup = 'missing = 1'")
    assert await editor.change(editor.text) == []
    project.configure("exclude = ['a.py']")
    assert await editor.change(WRONG) == []
    project.write("a.py", WRONG)
    project.configure("baseline = 'known.json'")
    assert project.call("lint", "--write-baseline").code == 0
    assert codes(await editor.change(WRONG + documented(">>> a", "g"))) == ["undefined-name"]


@in_editor
async def test_a_plug_in_that_prints_and_fails_stops_no_other_rule(project, editor):
    project.configure("plugins = ['noisy']")
    project.write("noisy.py", "raise SystemExit('half written')")
    (found,) = await editor.open("a.py", WRONG)
    assert "half written" in found.message
    rule = "@doccheck.rule(bad='', good='')\ndef loud(file):\n"
    rule += "    print('noise', flush=True)\n    1 / 0\n"
    hook = "@doccheck.hookimpl\ndef doccheck_rules():\n    return [loud]\n"
    project.write("noisy.py", f"import doccheck\n{rule}{hook}")
    failed, found = await editor.change(WRONG)
    assert "noisy.py:5: ZeroDivisionError" in failed.message
    assert found.code == "wrong-prompt"


@in_editor
async def test_lenses_run_and_update_one_unsaved_example(project, editor):
    saved = project.write("a.py", module_with(">>> 1\n1", ">>> 2\n2"))
    await editor.open("a.py", module_with(">>> 1\n0", ">>> 6 * 7\n41"))
    assert await editor.titles() == ["Run", "Update output"] * 2
    await editor.click(2)
    (found,) = await editor.findings(bool)
    assert "expected:\n41\ngot:\n42" in found.message
    assert editor.text.split("\n")[found.range.start.line].strip() == ">>> 6 * 7"
    assert (await editor.titles())[::2] == ["Run", "Run (failed)"]

    (moved,) = await editor.change(f"\n{editor.text}")
    assert moved.range.start.line == found.range.start.line + 1
    await editor.click(3)
    assert editor.text == "\n" + module_with(">>> 1\n0", ">>> 6 * 7\n42")
    assert await editor.findings() == []
    assert (await editor.titles())[2] == "Run (passed)"
    await editor.change(editor.text.replace("42", "43"))
    assert (await editor.titles())[2] == "Run (edited since its last run)"
    assert saved.read_text() == module_with(">>> 1\n1", ">>> 2\n2")


@in_editor
async def test_no_verdict_is_given_on_code_that_is_not_saved(project, editor):
    source = "size = 1\n" + documented(">>> size\n1")
    project.write("a.py", source)
    await editor.open("a.py", source.replace("size = 1", "size = 2"))
    await editor.click(0)
    assert "save a.py first" in await editor.messages.get()
    assert await editor.titles() == ["Run", "Update output"]


@in_editor
async def test_a_run_holds_up_no_findings_and_overwrites_no_typing(project, editor):
    go = project.folder / "go"
    waits = (
        f">>> import os, time\n>>> while not os.path.exists({go.as_posix()!r}): time.sleep(0.01)"
    )
    await editor.open("a.md", f"```pycon\n{waits}\n>>> 1\n2\n```\n")
    update = asyncio.create_task(editor.click(1))
    await editor.findings()
    typed = editor.text + "\n```pycon\n>>> missing\n```\n"
    assert codes(await editor.change(typed)) == ["undefined-name"]
    assert (await editor.titles())[0] == "Run (running)"
    go.touch()
    await update
    assert "the file changed during the run" in await editor.messages.get()
    assert editor.text == typed


def test_a_run_ends_with_the_server(project):
    file = project.folder / "pid"

    @in_editor
    async def leave_during_a_run(project, editor):
        note = f"_ = Path({file.as_posix()!r}).write_text(str(os.getpid()))"
        code = f">>> import os, time; from pathlib import Path\n>>> {note}\n>>> time.sleep(50)"
        await editor.open("a.md", f"```pycon\n{code}\n```\n")
        asyncio.create_task(editor.click(0)).add_done_callback(asyncio.Task.exception)
        await asyncio.to_thread(wait_for, lambda: file.exists() and file.read_text())

    leave_during_a_run(project)
    wait_for(lambda: not is_alive(int(file.read_text())))


def test_without_pygls_the_extra_is_named(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygls", None)
    result = project.call("server", report=None)
    assert (result.code, "pip install pygls" in result.err) == (2, True)
