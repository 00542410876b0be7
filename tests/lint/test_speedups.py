"""The cache and the processes save time, and must change no result."""

import json
import os
import subprocess
import sys

import pytest

from doccheck import load_settings
from doccheck.lint.linter import Linter
from doccheck.parallel import parallel_map
from lint_support import lint, lint_files
from support import COMMAND, documented, module_with

SOURCE = module_with(">>> missing", ">>> 1 + 1\n\n2", ">>> if True:\n>>>     pass")


@pytest.fixture
def linted(monkeypatch):
    """The names of the files that the rules were really applied to."""
    names, apply = [], Linter.apply

    def noting(linter, parsed, **options):
        names.append(parsed.source.path.name)
        return apply(linter, parsed, **options)

    monkeypatch.setattr(Linter, "apply", noting)
    return names


def test_only_changed_content_is_linted_again(project, linted):
    project.write("a.py", SOURCE)
    file = project.write("b.py", documented(">>> aa"))
    first = lint_files(["."])
    assert lint_files(["."]) == first
    assert linted == ["a.py", "b.py"]
    times = file.stat()
    project.write("b.py", documented(">>> id"))
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert lint_files(["."]) == first[:-1]
    assert linted == ["a.py", "b.py", "b.py"]


def test_settings_and_version_are_part_of_the_key(project, linted, monkeypatch):
    project.write("a.py", documented(">>> missing"))
    assert lint_files(["."])
    assert not lint_files(["."], load_settings(setup="missing = 1"))
    monkeypatch.setattr("doccheck.state.cache.VERSION", "another")
    assert lint_files(["."])
    assert len(linted) == 3


def test_a_star_imported_file_is_part_of_the_key(project):
    project.write("a.py", "from b import *\n" + documented(">>> name"))
    assert not lint_files(["a.py"])
    project.write("b.py", "other = 1\n")
    assert lint_files(["a.py"])
    project.write("b.py", "name = 1\n")
    assert not lint_files(["a.py"])


def test_no_cache_leaves_no_trace(project):
    project.write("a.py", SOURCE)
    assert project.call("lint", "--no-cache").code == 1
    assert not (project.folder / ".doccheck_cache").exists()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-9],
        lambda data: b"\xff\0\n[",
        lambda data: data.replace(b"mi", b"hi"),
    ],
)
def test_a_damaged_cache_is_harmless(project, damage):
    project.write("a.py", SOURCE)
    first = lint_files(["."])
    (file,) = (project.folder / ".doccheck_cache").glob("lint-*")
    file.write_bytes(damage(file.read_bytes()))
    assert lint_files(["."]) == first


def test_a_cache_that_cannot_be_written_is_harmless(project):
    project.write("a.py", SOURCE)
    project.write(".doccheck_cache", "a file in the folder's place")
    assert len(lint_files(["."])) == 3


def test_calls_can_share_a_cache(project):
    names = [project.write(f"m{number}.py", SOURCE).name for number in range(3)]
    calls = [project.start("lint", name, "--output-format", "json") for name in names]
    assert [len(json.loads(call.communicate()[0])["diagnostics"]) for call in calls] == [3, 3, 3]
    assert lint_files(["."]) == lint_files(["."], load_settings(no_cache=True))


def test_any_number_of_processes_gives_the_same_report(project):
    for number in range(6):
        project.write(f"m{number}.py", SOURCE + "# Filling.\n" * 25_000)
    alone, three = (
        subprocess.run(
            [*COMMAND, "lint", "--no-cache", "-j", jobs], capture_output=True, text=True
        ).stdout
        for jobs in "13"
    )
    assert alone == three
    assert "Found 18 problems." in alone


def test_the_share_of_a_process_that_dies_is_done_again():
    parent = os.getpid()

    def double(number):
        if os.getpid() != parent:
            os._exit(1)
        return sum(2 for _ in range(number))

    assert parallel_map(double, range(900), 3) == list(range(0, 1800, 2))


def test_check_and_lint_share_the_cache(project, linted):
    project.write("a.py", SOURCE)
    assert (
        project.call("lint").code
        == project.call("check", "--timeout", 9, "--device", "cpu").code
        == 1
    )
    assert linted == ["a.py"]


def test_the_import_roots_are_part_of_the_key(project):
    project.write("pyproject.toml", "")
    project.write("a.py", "from b import *\n" + documented(">>> name"))
    assert not lint_files(["a.py"])
    project.write("src/b.py", "other = 1\n")
    assert lint_files(["a.py"])


def test_a_syntax_error_in_a_function_of_a_large_file_is_found(project):
    padding = "def pad():\n    return 1\n" * 900
    project.write("a.py", padding + "    broken = 1 +\n" + documented(">>> 1"))
    assert [(found.rule, found.line) for found in lint_files(["a.py"])] == [
        ("invalid-syntax", 1801)
    ]


def test_work_grows_linearly_with_the_findings_of_one_statement():
    def calls(gaps):
        source = documented(">>> def f():\n...     a = 1" + "\n\n...     a = 1" * gaps)
        events = []
        sys.setprofile(lambda frame, event, argument: events.append(event))
        try:
            findings = lint(source, select=["blank-line-in-statement"])
        finally:
            sys.setprofile(None)
        assert len(findings) == gaps
        assert all(finding.fix for finding in findings)
        return len(events)

    calls(1)  # The first call also imports modules.
    assert calls(240) < 4.4 * calls(60)
