"""--changed and --watch: a pass is reused exactly while nothing that it depends on has changed."""

import os
import shutil
import signal
import sqlite3
import sys
from contextlib import closing

import pytest

from support import FAILING, PASSING, documented, module_with, wait_for

CORE = '''\
"""The core."""
import functools, os, pathlib
SCALE = 1
HERE = pathlib.Path(__file__).resolve().parent


def at_import():
    return 5


LIMIT = at_import()


def area(unit=4):
    """An area."""
    return unit * SCALE


class Shape:
    sides = 3

    @functools.lru_cache
    def name(self):
        return "shape"


def lazy():
    yield 1


def optional():
    try:
        from lib import extra
    except ImportError:
        return None
    return extra
'''
USES = {
    "area": ">>> core.area()\n4",
    "method": ">>> core.Shape().name()\n'shape'",
    "thread": ">>> import threading\n>>> t = threading.Thread(target=core.area); t.start(); t.join()",
    "unstarted": ">>> type(kept := core.lazy()).__name__\n'generator'",
    "compiler": ">>> 'shape' in core.Shape.name.__wrapped__.__code__.co_consts\nTrue",
    "docstring": ">>> core.area.__doc__\n'An area.'",
    "data": ">>> (core.HERE / 'unit.txt').read_text()\n'm'",
    "exists": ">>> (core.HERE / 'flag').exists()\nFalse",
    "listing": ">>> [file.name for file in (core.HERE / 'data').iterdir()]\n['a']",
    "variable": ">>> core.os.environ.get('LIB_MODE')",
    "optional": ">>> core.optional()",
    "raises": ">>> core.area(None)\nTraceback (most recent call last):\nTypeError: ...",
}
ALL = set(USES)


@pytest.fixture
def library(project, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    uses = "from lib import core\n" + "".join(documented(text, name) for name, text in USES.items())
    for name, text in {
        "__init__.py": "",
        "core.py": CORE,
        "uses.py": uses,
        "unit.txt": "m",
        "data/a": "",
    }.items():
        project.write(f"lib/{name}", text)
    project.configure("")
    return project


def ran(project, *flags):
    result = project.call("run", "--changed", *flags)
    assert result.code in (0, 1), result.err
    return {
        one["id"].split(".")[-1].removesuffix(":0") for one in result.examples if not one["cached"]
    }


def edit(project, name, old, new):
    text = (project.folder / name).read_text()
    assert old in text
    project.write(name, text.replace(old, new))


def test_each_change_runs_what_it_can_reach(library, monkeypatch):
    assert ran(library) == ALL
    result = library.call("run", "--changed")
    assert f"{len(ALL)} passed ({len(ALL)} cached)" in result.out
    assert result.examples[0]["checked_outputs"] == 1
    # The example that reads a docstring runs after any edit to a file that it imported.
    for old, new, reached in [
        ('"""The core."""', '# A comment.\n\n"""Other words."""', set()),
        ("unit * SCALE", "SCALE * unit", {"area", "thread", "raises"}),
        ('return "shape"', 'text = "shape"; return text', {"method", "compiler"}),
        ("yield 1", "yield 2", set()),
        ("return 5", "return 6", ALL),
        ("unit=4", "unit=2 + 2", ALL),
        ("sides = 3", "sides = 4", ALL),
    ]:
        edit(library, "lib/core.py", old, new)
        assert ran(library) == {"docstring", *reached}, new
    for name, reached in [
        ("unit.txt", "data"),
        ("flag", "exists"),
        ("data/b", "listing"),
        ("extra.py", "optional"),
    ]:
        library.write(f"lib/{name}", "")
        assert ran(library, "-k", f"not ({' or '.join(ALL - {reached, 'area'})})") == {reached}
    monkeypatch.setenv("UNRELATED", "1")
    assert ran(library, "-k", "variable") == set()
    monkeypatch.setenv("LIB_MODE", "1")
    assert ran(library, "-k", "variable or area") == {"variable"}


@pytest.mark.parametrize(
    ("old", "new"), [("yield 1", "return 1"), ("yield 1", "yield 1; break"), ("yield 1", "yield (")]
)
def test_a_body_that_never_ran_can_still_break_an_example(library, old, new):
    ran(library, "-k", "unstarted")
    edit(library, "lib/core.py", old, new)
    assert library.call("run", "--changed", "-k", "unstarted").code == 1


def test_the_text_the_settings_and_an_earlier_failure_count(project):
    flag = project.folder.parent / "flag"
    flaky = f">>> import posixpath, sys\n>>> sys.modules[__import__('os').name].access({str(flag)!r}, 0)\nFalse"
    project.write("m.py", module_with(PASSING, flaky))
    assert ran(project) == {"f0", "f1"}
    project.write("m.py", "\n\n" + module_with(PASSING.replace("2 * 3", "3 * 2"), flaky))
    assert ran(project, "-j", "1") == {"f0"}
    assert ran(project, "--strict") == ran(project, "--no-cache") == {"f0", "f1"}
    flag.touch()
    assert ran(project) == set()
    assert project.call("run").statuses == ["passed", "failed"]
    assert ran(project) == ran(project) == {"f1"}


def test_what_cannot_be_seen_always_runs(project):
    child = ">>> import subprocess, sys\n>>> subprocess.run([sys.executable, '-S', '-c', '']).returncode\n0"
    project.write("m.py", module_with(PASSING, child))
    assert (
        "--changed will run 1 example again that started a child process"
        in project.call("run", "--changed").out
    )
    assert ran(project) == {"f1"}


def test_a_database_and_a_listed_environment(project, monkeypatch):
    def execute(statement):
        with closing(sqlite3.connect(project.folder / "db")) as database, database:
            database.execute(statement)

    execute("create table t(x)")
    query = f">>> sqlite3.connect({str(project.folder / 'db')!r}).execute('select * from t').fetchall()\n[]"
    listing = ">>> [name for name, _ in os.environ.items() if name.startswith('LIB_')]\n[]"
    project.write("m.py", "import os, sqlite3\n" + module_with(query, listing))
    ran(project)
    monkeypatch.setenv("GITHUB_RUN_ID", "another")
    assert ran(project) == set()
    execute("insert into t values (1)")
    monkeypatch.setenv("LIB_MODE", "1")
    assert project.call("run", "--changed").statuses == ["failed", "failed"]


def test_an_import_that_did_not_compile_counts(project):
    project.write("broken.py", "x = (")
    project.write(
        "m.py",
        documented(">>> import broken\nTraceback (most recent call last):\nSyntaxError: ..."),
    )
    assert project.call("run", "m.py", "--changed").statuses == ["passed"]
    project.write("broken.py", "x = 1")
    assert project.call("run", "m.py", "--changed").statuses == ["failed"]


def test_a_file_that_changes_during_the_run_is_not_trusted(project):
    data = project.write("data.txt", "old")
    example = (
        f">>> import pathlib\n>>> file = pathlib.Path({str(data)!r})\n>>> file.read_text()\n'old'"
    )
    project.write("m.py", documented(f"{example}\n>>> file.write_text('new')\n3"))
    assert project.call("run", "--changed").statuses == ["passed"]
    assert project.call("run", "--changed").statuses == ["failed"]


def test_a_pass_on_stale_bytecode_is_not_recorded(project, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    file = project.write("m.py", "X = 1\n" + documented(">>> X\n1"))
    os.utime(file, (1000.1, 1000.1))
    project.call("run")
    [cached] = project.folder.glob("__pycache__/m.*")
    os.utime(cached, (1000.2, 1000.2))
    edit(project, "m.py", "X = 1", "X = 2")
    os.utime(file, (1000.3, 1000.3))
    assert project.call("run", "--changed").statuses == ["passed"]
    cached.unlink()
    assert project.call("run", "--changed").statuses == ["failed"]


def test_the_record_holds_in_another_checkout_and_survives_damage(library, monkeypatch):
    ran(library)
    copy = shutil.copytree(
        library.folder, library.folder.parent / "deeper" / "copy", copy_function=shutil.copy
    )
    monkeypatch.chdir(copy)
    shutil.rmtree(library.folder)
    library.folder = copy
    assert ran(library) == set()
    [record] = copy.glob(".doccheck_cache/passes-*")
    record.write_bytes(record.read_bytes()[:-9])
    assert ran(library) == ALL


def test_calls_side_by_side_keep_each_others_passes(library):
    calls = [library.start("run", "--changed", "--shard", f"{number}/2") for number in (1, 2)]
    assert [(call.communicate()[1], call.returncode) for call in calls] == [("", 0)] * 2
    assert ran(library) == set()


@pytest.mark.parametrize("isolation", ["shared", "spawn"])
def test_other_isolations(project, isolation):
    project.write("base.py", "import functools\n@functools.cache\ndef two(): return 2\n")
    project.write("m.py", module_with(*[">>> import base; base.two()\n2"] * 2))
    flags = ("--isolation", isolation, "-j", "1")
    assert (ran(project, *flags), ran(project, *flags)) == ({"f0", "f1"}, set())
    edit(project, "base.py", "return 2", "return 33")
    assert project.call("run", "--changed", *flags).statuses == ["failed", "failed"]


def test_a_probe_is_asked_again_when_its_inputs_change(project):
    project.write("feature.py", "ON = False\n")
    project.configure("probes = { FEATURE = 'import feature; feature.ON' }")
    project.write("m.py", documented(f">>> # doctest: +REQUIRES(env:FEATURE)\n{FAILING}"))
    assert project.call("run", "--changed").statuses == ["skipped"]
    project.write("feature.py", "ON = True\n")
    assert project.call("run", "--changed").statuses == ["failed"]


@pytest.mark.parametrize("flag", ["--update", "--pdb", "--cov=m"])
def test_flags_that_need_a_real_run(project, flag):
    result = project.run(documented(PASSING), "--changed", flag)
    assert (result.code, f"--changed does not go with {flag.partition('=')[0]}" in result.err) == (
        2,
        True,
    )


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
def test_watch(library):
    log = library.folder / "log"
    with log.open("w") as file:
        process = library.start("run", "--watch", "--json", "out.json", stdout=file)

    def after_round(number):
        wait_for(lambda: log.read_text().count("Watching") == number)
        return log.read_text().split("Watching")[number - 1]

    try:
        assert "cached" not in after_round(1)
        library.write("lib/unit.txt", "s")
        assert f"({len(ALL) - 1} cached), 1 failed" in after_round(2)
        library.configure("timeout = 'long'")
        assert "error: " in after_round(3)
        library.configure("")
        after_round(4)
        library.write("lib/new.py", documented(FAILING))
        assert "2 failed" in after_round(5)
    finally:
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=30)[1]
    assert (process.returncode, errors) == (130, "")
