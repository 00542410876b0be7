import json

import pytest

from support import documented, module_with


@pytest.fixture
def accepted(project):
    project.configure('baseline = "known.json"')
    project.write("a.py", documented(">>> old"))
    project.write("b.py", documented(">>> other"))
    assert project.call("lint", "--write-baseline").code == 0
    return project


def new(project, *words):
    return [
        (finding["path"], finding["message"])
        for finding in project.call("lint", *words).report["diagnostics"]
    ]


def entries(project):
    return [
        (entry["path"], entry["rule"])
        for entry in json.loads((project.folder / "known.json").read_text())["findings"]
    ]


def test_a_known_finding_may_move(accepted):
    accepted.write("a.py", "\n" * 9 + documented(">>> 1\n1\n>>> old"))
    result = accepted.call("lint")
    assert (result.code, result.out) == (
        0,
        "No new problem found. 2 known problems are in the baseline.\n",
    )


@pytest.mark.parametrize(
    ("source", "name"),
    [
        (documented(">>> fresh\n>>> old"), "fresh"),
        (documented(">>> fresh"), "fresh"),
        (documented(">>> old") + documented(">>> old", "g"), "old"),
        (documented(">>> old") * 2, "old"),
    ],
)
def test_any_other_finding_is_new(accepted, source, name):
    accepted.write("a.py", source)
    assert new(accepted) == [("a.py", f"undefined name `{name}`")]


def test_the_working_folder_does_not_matter(accepted, monkeypatch):
    monkeypatch.chdir(accepted.write("sub/empty.py", "").parent)
    assert accepted.call("lint", "..").code == 0


def test_writing_replaces_only_what_was_looked_at(accepted):
    accepted.write("a.py", "")
    accepted.call("lint", "a.py", "--select", "wrong-prompt", "--write-baseline")
    assert entries(accepted) == [("a.py", "undefined-name"), ("b.py", "undefined-name")]
    accepted.call("lint", "a.py", "--write-baseline")
    assert entries(accepted) == [("b.py", "undefined-name")]
    (accepted.folder / "b.py").unlink()
    accepted.call("lint", "a.py", "--write-baseline")
    assert entries(accepted) == []


def test_lint_and_run_keep_each_others_entries(accepted):
    accepted.write("c.py", module_with(">>> 1 / 0"))
    accepted.call("run", "c.py", "--write-baseline")
    accepted.call("lint", "--write-baseline")
    accepted.write("c.py", module_with(">>> 1 / 0  # doctest: +SKIP"))
    accepted.call("run", "c.py", "--write-baseline")
    assert entries(accepted) == [
        ("a.py", "undefined-name"),
        ("b.py", "undefined-name"),
        ("c.py", "run"),
    ]
    accepted.write("c.py", module_with(">>> 1 / 1"))
    accepted.call("run", "c.py", "--write-baseline")
    assert len(entries(accepted)) == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"version": 1,\n "findings": [', "known.json:2: not a valid baseline"),
        ('{"version": 1, "findings": [\n<<<<<<< ours\n', "merge conflict"),
        ('{"version": 2, "findings": []}', "format version 2"),
        ('{"version": 1, "findings": [{"path": 3}]}', "finding 1 needs"),
        ("[tool.doccheck]", "not a valid baseline"),
    ],
)
def test_a_bad_baseline_is_explained_and_never_overwritten(accepted, content, cause):
    file = accepted.write("known.json", content)
    result = accepted.call("lint", "--write-baseline")
    assert (result.code, file.read_text()) == (2, content)
    assert cause in result.err


def test_a_missing_baseline_is_explained(project):
    assert "no such baseline" in project.call("lint", "--baseline", "none.json").err
    assert "needs a file" in project.call("lint", "--write-baseline").err
