"""The baseline accepts the failures that it was shown, and hides no other."""

import json

import pytest

from support import FAILING, PASSING, documented, module_with

TWO = "def two(): return 2\n"
TWICE = ">>> two()\n{}\n>>> two()\n{}"


@pytest.fixture
def accept(project):
    def write(source, *flags):
        project.configure('baseline = "known.json"')
        assert project.run(source, "--write-baseline", *flags).code == 0
        assert project.run("\n" + source, *flags).code == 0

    return write


CHANGES = {
    "a mismatch becomes a crash": (
        ">>> two()\n1",
        ">>> two()\n1",
        "def two(): import os; os._exit(1)\n",
    ),
    "a mismatch becomes an exception": (
        ">>> two()\n1",
        ">>> two()\n1",
        "def two(): raise KeyError\n",
    ),
    "one exception becomes another": (
        ">>> two() / 0",
        ">>> two() / 0",
        "def two(): raise KeyError\n",
    ),
    "it moves to an equal statement": (TWICE.format(1, 2), TWICE.format(2, 1), TWO),
    "an equal statement fails too": (TWICE.format(1, 2), TWICE.format(1, 1), TWO),
    "an exception below it": (">>> two()\n1", ">>> two()\n1\n>>> 1 / 0", TWO),
    "a crash below it": (">>> two()\n1", ">>> two()\n1\n>>> import os; os._exit(1)", TWO),
}


@pytest.mark.parametrize(("before", "after", "code"), CHANGES.values(), ids=CHANGES)
def test_a_new_failure_is_not_hidden(project, accept, before, after, code):
    accept(TWO + documented(before))
    assert project.run(code + documented(after)).code == 1


def test_only_the_new_failures_of_an_example_are_shown(project, accept):
    accept(documented(FAILING))
    result = project.run(documented(f"{FAILING}\n>>> 'a' * 2\n'a'\n>>> 'b' * 2\n'b'"))
    assert [line for line in result.out.splitlines() if line.startswith("sample.py:")] == [
        f"sample.py:{line}: failed sample.f:0: output differs" for line in (7, 9)
    ]
    assert [failure["baselined"] for failure in result.examples[0]["failures"]] == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(
    ("example", "marks"),
    [
        (">>> two()\n1", [True]),
        (">>> two()\n1\n>>> 1 + 1\n3", [True, False]),
        (">>> 1 + 1\n3\n>>> two()\n1", [False, True]),
        (TWICE.format(1, 1), [True, False]),
    ],
)
def test_an_entry_without_failure_accepts_only_its_own_statement(project, example, marks):
    entry = {"path": "sample.py", "owner": "f:0", "rule": "run", "code": "two()"}
    project.write("known.json", json.dumps({"version": 1, "findings": [entry]}))
    result = project.run(TWO + documented(example), "--baseline", "known.json")
    assert [failure["baselined"] for failure in result.examples[0]["failures"]] == marks
    assert result.code == (0 if all(marks) else 1)


def test_entries_that_no_longer_fail_are_reported(project, accept):
    accept(module_with(FAILING, FAILING))
    result = project.run(module_with(FAILING, ">>> 2 * 4\n8"))
    assert result.code == 0
    assert "1 entry of the baseline no longer fails" in result.out
    assert "  sample.py: f1:0 run: 2 * 4\n" in result.out
    assert "no longer" not in project.call("run", "-k", "f0").out


def test_a_job_keeps_the_entries_of_statements_that_it_cannot_run(project, accept):
    source = documented(f"{PASSING}\n>>> # doctest: +REQUIRES(env:BIG)\n{FAILING}")
    accept(source, "--capability", "BIG")
    assert "no longer" not in project.run(source).out
    project.run(source, "--write-baseline")
    assert len(json.loads((project.folder / "known.json").read_text())["findings"]) == 1


def test_lint_keeps_the_entries_that_only_check_minds(project):
    project.configure('baseline = "known.json"')
    project.write("sample.py", documented(">>> 1  #doctest:+ellipsis"))
    project.call("check", "--write-baseline")
    assert "no longer" not in project.call("lint").out
    project.call("lint", "--write-baseline")
    assert project.call("check").code == 0


def test_merge_and_the_page_tell_known_failures_from_new_ones(project, accept):
    accept(module_with(FAILING))
    project.call("run", report="known-only.json")
    assert project.call("merge", "known-only.json").code == 0
    project.write("sample.py", module_with(FAILING, FAILING))
    project.call("run", report="job.json")
    result = project.call("merge", "job.json", "--html", "page.html")
    assert (result.code, "2 failed (1 new, 1 known)" in result.out, "f0:0" in result.out) == (
        1,
        True,
        False,
    )
    new, _, known = (
        (project.folder / "page.html")
        .read_text()
        .partition("<h2>New failures")[2]
        .partition("<h2>Known")
    )
    assert ("f1:0" in new, "f0:0" in new, "f0:0" in known) == (True, False, True)


def test_the_gate_does_not_accept_an_example_that_skipped_itself(project):
    needs = ">>> # doctest: +REQUIRES(env:BIG)\n"
    project.write(
        "m.py",
        documented(f"{needs}>>> import unittest; raise unittest.SkipTest('no device')\n{FAILING}"),
    )
    project.call("run", report="a.json")
    project.call("run", "--capability", "BIG", report="b.json")
    for reports in (["a.json", "b.json"], ["b.json"]):
        result = project.call("merge", *reports, "--fail-unrun")
        assert (
            result.code,
            "skipped itself: no device" in result.report["diagnostics"][0]["message"],
        ) == (1, True)
