"""Replays docs/guide.md. With REWRITE_GUIDE=1, the page gets the real output instead.

A comment such as `<!-- write PATH -->` above a fence says what to do with the fence's text.
"""

import os
import re
import shlex
import subprocess

import pytest

from support import REPOSITORY, linux_only

GUIDE = REPOSITORY / "docs/guide.md"
FENCE = re.compile(
    r"^(?:<!-- (?P<action>\w+) (?P<path>\S+) -->\n)?"
    r"(?P<ticks>`{3,})(?P<language>\w*)\n(?P<text>.*?)^(?P=ticks)\n",
    re.MULTILINE | re.DOTALL,
)


def changed(old, action, text):
    if action == "write":
        return text
    if action == "append":
        return f"{old}\n\n{text}"
    lines = text.splitlines(keepends=True)
    before = "".join(line[1:] for line in lines if line[0] != "+")
    after = "".join(line[1:] for line in lines if line[0] != "-")
    assert old.count(before) == 1
    return old.replace(before, after)


def replayed(project, session):
    shown = ""
    for command in re.findall(r"^\$ doccheck (.*)", session, re.MULTILINE):
        process = project.start(*shlex.split(command), stderr=subprocess.STDOUT)
        output = process.communicate()[0].replace(f"{project.folder}/", "")
        shown += f"$ doccheck {command}\n{output}"
    return re.sub(r" +$", "", shown, flags=re.MULTILINE)


def without_times(text):
    return re.sub(r" in \d+\.\d s", "", text)


@linux_only
def test_the_guide_shows_real_output(project, monkeypatch, request):
    pytest.importorskip("torch")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")  # The two streams then interleave as on a terminal.
    # On one core there is one job, so that failures come in a fixed order.
    cores = os.sched_getaffinity(0)
    request.addfinalizer(lambda: os.sched_setaffinity(0, cores))
    os.sched_setaffinity(0, [min(cores)])

    def play(fence):
        if fence["action"]:
            path = project.folder / fence["path"]
            old = path.read_text() if path.exists() else ""
            project.write(fence["path"], changed(old, fence["action"], fence["text"]))
        elif fence["language"] == "console":
            return f"```console\n{replayed(project, fence['text'])}```\n"
        return fence[0]

    page = GUIDE.read_text("utf-8")
    real = FENCE.sub(play, page)
    if os.environ.get("REWRITE_GUIDE"):
        GUIDE.write_text(real, "utf-8")
    assert without_times(page) == without_times(real)
