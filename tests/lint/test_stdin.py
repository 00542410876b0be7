"""`lint -` and `format -`."""

import io
import json
import sys

import pytest

from doccheck.cli import main
from support import documented

WRONG, RIGHT = documented(">>> if True:\n>>>     pass"), documented(">>> if True:\n...     pass")


@pytest.fixture
def pipe(monkeypatch, capsysbinary):
    def call(content, *words):
        data = content if isinstance(content, bytes) else content.encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        code, (out, err) = main(words), capsysbinary.readouterr()
        return code, out if isinstance(content, bytes) else out.decode(), err.decode()

    return call


def test_lint_shows_the_piped_text_and_not_the_file(project, pipe):
    project.write("a.py", "on disk\n" * 9)
    code, out, _ = pipe(WRONG, "lint", "-", "--stdin-filename", "a.py")
    assert code == 1
    assert "a.py:6:9: wrong-prompt" in out
    assert "6 |         >>>     pass" in out


def test_the_name_chooses_the_format_and_the_settings(project, pipe):
    project.write("lib/pyproject.toml", "[tool.doccheck]\nsetup = 'a = 1'\nexclude = ['old/']\n")
    page = "```pycon\n>>> a, b\n```\n"
    _, out, _ = pipe(page, "lint", "--stdin-filename", "lib/new/p.md", "--output-format", "json")
    assert [found["message"] for found in json.loads(out)["diagnostics"]] == ["undefined name `b`"]
    assert pipe(WRONG, "format", "--stdin-filename", "lib/old/a.py") == (0, WRONG, "")


@pytest.mark.parametrize(
    ("head", "encoding"), [("", "utf-8"), ("", "utf-8-sig"), ("# coding: latin-1\n", "latin-1")]
)
def test_format_keeps_the_encoding_and_writes_no_file(project, pipe, head, encoding):
    wrong, right = (
        f"{head}{text}# é\n".replace("\n", "\r\n").encode(encoding) for text in (WRONG, RIGHT)
    )
    assert pipe(wrong, "format", "-", "--stdin-filename", "a.py") == (0, right, "")
    assert list(project.folder.iterdir()) == []


@pytest.mark.parametrize(
    ("content", "code"), [(b"", 0), (b"x  = 1", 0), (b"def (:\n'>>> 1'", 1), (b">>> \xff", 1)]
)
def test_format_loses_no_text(pipe, content, code):
    result = pipe(content, "format", "-")
    assert result[:2] == (code, content)
    assert bool(result[2]) == bool(code)


def test_check_and_diff_print_no_text(pipe):
    code, out, _ = pipe(WRONG, "format", "-", "--check")
    assert (code, "def f" in out) == (1, False)
    code, out, _ = pipe(WRONG, "format", "-", "--diff", "--stdin-filename", "a.py")
    assert (code, out.splitlines()[0]) == (1, "--- a/a.py")


def test_fix_prints_the_text_and_reports_the_rest(project, pipe):
    file, more = project.write("a.py", WRONG), documented(">>> missing", "g")
    code, out, err = pipe(WRONG + more, "lint", "-", "--fix", "--stdin-filename", "a.py")
    assert (code, out, file.read_text()) == (1, RIGHT + more, WRONG)
    assert "(1 fixed, 1 remaining)" in err


@pytest.mark.parametrize(
    "words",
    [
        ["lint", "-", "a.py"],
        ["lint", "-", "--stdin-filename", "a.json"],
        ["lint", "-", "--fix", "--output-format", "json"],
    ],
)
def test_bad_usage(pipe, words):
    code, out, err = pipe(WRONG, *words)
    assert (code, out, err[:6]) == (2, "", "error:")
