"""What people and programs get to read."""

import json
import os
import re
import shlex
import subprocess
from html.parser import HTMLParser

import pytest
from junitparser import JUnitXml

from support import COMMAND, FAILING, NEEDS_GPU, PASSING, documented, module_with

HOSTILE = "[/bold]<script>alert(1)</script>]]>\x1b[2J\x00 50%\n::error::made up\n##[error]made up"
NOISY = module_with(
    f">>> print({HOSTILE!r})\nquiet",
    f">>> raise ValueError({HOSTILE!r})",
    PASSING,
    NEEDS_GPU + PASSING,
)


def test_a_failure_shows_place_frame_diff_and_a_command_that_reruns_it(project):
    source = module_with(PASSING, ">>> [1.5, 2.5, n]\n[1.5, 2.25, 3]")
    out = project.run(source, "--setup", "n = 0\nn += 3").out
    assert "sample.py:12: failed sample.f1:0: output differs" in out
    assert "> 12 |         >>> [1.5, 2.5, n]" in out
    assert "  - [1.5, 2.25, 3]\n  + [1.5, 2.5, 3]\n          ^^^\n" in out
    rerun = shlex.split(out.partition("rerun: doccheck ")[2].partition("\n")[0])
    assert [example["reason"] for example in project.call(*rerun).examples] == ["output differs"]


def test_a_traceback_has_the_files_lines_and_none_of_ours(project):
    [example] = project.run(
        "def boom():\n    raise KeyError(1)\n" + documented(">>> a = 1\n>>> boom()")
    ).examples
    frames = [
        line.rpartition("sample.py")[2]
        for line in example["traceback"].split("\n")
        if "File" in line
    ]
    assert frames == ['", line 8, in <module>', '", line 2, in boom']


def test_the_summary_groups_skips_and_lists_durations(project):
    source = module_with(*[NEEDS_GPU + PASSING] * 2, ">>> # doctest: +SKIP('slow')\n>>> 1", PASSING)
    out = project.run(source, "--device", "cpu", "--durations", 1).out
    assert "     2  requires env:GPU\n     1  SKIP: slow\n1 passed, 3 skipped in " in out
    assert " s  sample.f3:0" in out


def on_a_terminal(project, **variables):
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    env = {**os.environ, "TERM": "xterm", **variables}
    process = subprocess.Popen([*COMMAND, "run"], stdout=theirs, stderr=theirs, env=env)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as screen, pytest.raises(OSError, match="Input/output"):
        while True:
            shown += screen.read(4096)
    assert process.wait() == 1
    return shown.decode()


def test_a_terminal_gets_colour_and_a_bar_and_a_pipe_neither(project):
    assert "\x1b" not in project.run(NOISY, "--device", "cpu").out
    shown = on_a_terminal(project)
    assert "\x1b[1;31mfailed" in shown
    assert "4/4" in shown
    assert "[/bold]<script>" in shown
    assert "\x1b[2J" not in shown
    assert "\x1b[1;31m" not in on_a_terminal(project, NO_COLOR="1")


def test_concise_is_a_line_a_failure(project):
    out = project.run(module_with(FAILING, PASSING), "--output-format", "concise").out
    assert out.split("\n")[0] == "sample.py:5: failed sample.f0:0: output differs"
    assert out.count("\n") == 2


def test_json_on_standard_output_is_only_json(project):
    result = project.run(NOISY, "--output-format", "json", "--device", "cpu")
    assert json.loads(result.out) == result.report
    contract = {
        "id",
        "path",
        "line",
        "status",
        "reason",
        "failure_line",
        "device",
        "checked_outputs",
        "skipped_steps",
        "seconds",
    }
    assert contract <= set(result.examples[0])
    assert result.examples[0]["got"] == HOSTILE + "\n"


def test_github_annotations_cannot_be_forged(project):
    project.write("a,b.py", NOISY)
    out = project.call("run", "--output-format", "github", "--device", "cpu").out
    commands = [line for line in out.splitlines() if line.lstrip().startswith("::")]
    assert len(commands) == 2
    assert commands[0].startswith(
        "::error file=a%2Cb.py,line=5,title=a%2Cb.f0%3A0 failed::output differs%0A"
    )
    assert "50%25%0A" in commands[0]
    assert not any("##[" in line for line in out.splitlines() if line not in commands)


def test_a_junit_parser_reads_the_xml(project):
    project.write("sample.py", NOISY + documented(">>> # doctest: +SKIP\n>>> nowhere", "g"))
    [suite] = JUnitXml.fromstring(
        project.call("check", "--output-format", "junit", "--device", "cpu").out.encode()
    )
    assert (suite.tests, suite.failures, suite.errors, suite.skipped) == (6, 3, 0, 2)
    assert "<script>alert(1)</script>]]>\\x1b[2J" in next(iter(suite)).result[0].text


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_html_and_markdown_show_output_as_text(project):
    project.write("summary.md", "An earlier step's text.\n")
    project.run(NOISY, "--html", "out/report.html", "--summary", "summary.md", "--device", "cpu")
    page, summary = (
        Page((project.folder / name).read_text()) for name in ("out/report.html", "summary.md")
    )
    for document in (page, summary):
        assert not document.tags & {"script", "link", "img"}
        assert "<script>alert(1)</script>" in document.text
    assert "Modulecpugpu" in page.text
    assert summary.text.startswith("An earlier step's text.")
    assert "| failed | 2 |" in summary.text


def test_failures_of_the_set_up_get_a_hint(project):
    missing, alias, other = project.run(
        module_with(">>> import not_here", ">>> np.ones(1)", ">>> a")
    ).examples
    assert "REQUIRES(module:not_here)" in missing["hint"]
    assert "`setup`" in alias["hint"]
    assert not other["hint"]


def test_github_gets_failures_first_and_paths_from_the_repositorys_root(project, monkeypatch):
    project.git("init", "-q")
    source = module_with(*[">>> # doctest: +SKIP\n>>> nowhere"] * 10, FAILING)
    monkeypatch.chdir(project.write("lib/sample.py", source).parent)
    out = project.call("check", "--output-format", "github").out
    commands = [line for line in out.splitlines() if line.startswith("::")]
    assert len(commands) == 11
    assert commands[0].startswith(
        "::error file=lib/sample.py,line=75,title=lib.sample.f10%3A0 failed"
    )


def test_forced_colour_does_not_let_output_give_orders(project, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    out = project.run(NOISY, "--device", "cpu").out
    assert "\x1b[" in out
    assert "##[" not in re.sub("\x1b\\[[0-9;]*m", "", out)


def test_junit_says_everything_in_the_text_of_an_element(project):
    project.write(
        "sample.py",
        module_with(">>> import os; os._exit(3)", ">>> # doctest: +SKIP('slow')\n>>> nowhere"),
    )
    [suite] = JUnitXml.fromstring(project.call("check", "--output-format", "junit").out.encode())
    crash, skip, finding = (case.result[0].text for case in suite)
    assert crash.startswith("sample.py:5: the process exited with code 3")
    assert (skip, finding) == ("SKIP: slow", "sample.py:12: undefined name `nowhere`")
