"""Nothing that doccheck does may destroy what a user has."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doccheck.fix.update import first_authored_line
from doccheck.git import without_repository
from support import FAILING, PASSING, documented, module_with


def test_an_example_under_a_git_hook_cannot_reach_the_repository(project, monkeypatch):
    project.write(
        "m.py", documented(">>> import os\n>>> os.system('git init -q . && git add -A')\n0")
    )
    project.commit()
    before = [(project.folder / ".git" / name).read_bytes() for name in ("index", "config")]
    monkeypatch.setenv("GIT_DIR", str(project.folder / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(project.folder / ".git/index"))
    assert project.call("run").statuses == ["passed"]
    assert [(project.folder / ".git" / name).read_bytes() for name in ("index", "config")] == before


def test_every_variable_that_git_calls_local_is_dropped(project):
    names = project.git("rev-parse", "--local-env-vars").stdout.split()
    assert "GIT_DIR" in names
    assert without_repository(dict.fromkeys([*names, "GIT_AUTHOR_NAME"], "")) == {
        "GIT_AUTHOR_NAME": ""
    }


PROSE = [
    ":param x: a number\n:return: twice that",
    "Args:\n    x: a number",
    "Notes\n-----\nIt is fast.",
    "注意\uff1ax 必须是数字。",
    "This doubles the number",
    "and that is all.",
    "</pre></details>",
    "<br>",
    ".. versionadded:: 1.2",
    "[the guide](guide.md)",
    '"Simple is better."',
    "@param x the number",
    "f(x) doubles x (quickly)",
    "Deprecated",
]
STALE = [
    (">>> 2 * 2", "5"),
    (">>> print('total: 4')", "total: 5"),
    (">>> print('[1,', '2]', sep=chr(10))", "[1]"),
]


def test_update_keeps_documentation_right_below_output(project):
    examples = [f"{code}\n{old}\n{prose}" for code, old in STALE for prose in PROSE]
    examples += [f">>> 2 * 2\n{prose}" for prose in (*PROSE[:6], *PROSE[-2:])]
    path = project.write("sample.py", module_with(*examples))
    result = project.call("run", "--update")
    assert path.read_bytes().decode() == module_with(*examples)
    assert sum(
        "may hold prose" in found["message"] for found in result.report["diagnostics"]
    ) == len(examples)


WORDS = st.sampled_from(
    ["the", "result", "is", "Returns", "value", "x", "2", "see", "`f`", "(optional)", "数字"]
)
SENTENCES = st.builds(
    "{}{} {}{}".format,
    st.sampled_from(["", "    ", ":param x: ", "- ", "Note: ", "1. ", "**"]),
    st.sampled_from(["This", "it", "Use", "参数"]),
    st.lists(WORDS, min_size=2, max_size=6).map(" ".join),
    st.sampled_from(["", ".", ":", "。"]),
)
OUTPUTS = st.sampled_from(
    [
        (["5"], ["4"]),
        (["[[1, 2],", " [3, 4]]"], ["[1]"]),
        (["Point(x=1,", "      name=first)"], ["Point(x=2)"]),
        (["epoch 1 done", "epoch 2 done"], ["epoch 1 done"]),
        (["Hello, Ann"], ["Hello, Bob", "1", "2", "3"]),
        (["a", "b"], ["c", "d"]),
        (["x = 1", "y = 2"], ["x = 3", "y = 4"]),
        (["Traceback (most recent call last):", "  ...", "KeyError: no such key"], ["1"]),
        (["{'a': Thing()}"], []),
    ]
)


@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(OUTPUTS, st.lists(SENTENCES, min_size=1, max_size=3))
def test_output_may_be_replaced_and_generated_prose_below_it_may_not(output, prose):
    old, new = output
    assert first_authored_line(old, new) is None
    assert first_authored_line([*old, *prose], new) == len(old)


@pytest.mark.parametrize("printed", ["```\\nls\\n```", "a\\n```"])
def test_update_does_not_write_output_that_closes_its_fence(project, printed):
    page = f'```pycon\n>>> print("{printed}")\nold\n```\n'
    path = project.write("page.md", page)
    assert project.call("run", "--update").code == 1
    assert path.read_text() == page


@pytest.mark.parametrize("flag", ["--html", "--json"])
def test_a_report_replaces_only_a_report(project, flag):
    project.write("m.py", documented(PASSING))
    page = project.write("README.md", "# Mine\n")
    assert project.call("check", flag, "README.md", "m.py", report=None).code == 2
    assert project.call("devices", "--json", "README.md", report=None).code == 2
    assert page.read_text() == "# Mine\n"
    project.write(f"old.{flag[2:]}", "anything")
    for name in ("out", "out", f"old.{flag[2:]}"):
        assert project.call("check", flag, name, "m.py", report=None).code == 0


def test_baselines_written_at_the_same_time_lose_nothing(project):
    names = [project.write(f"m{number}.py", documented(FAILING)).name for number in range(4)]
    calls = [
        project.start("run", name, "--baseline", "known.json", "--write-baseline") for name in names
    ]
    assert [(call.communicate()[1], call.returncode) for call in calls] == [("", 0)] * 4
    assert [
        entry["path"]
        for entry in json.loads((project.folder / "known.json").read_text())["findings"]
    ] == names
