"""--changed and --watch: a pass is reused while nothing that it depends on has changed."""

import base64
import os
import re
import shutil
import signal
import sqlite3
import sys
import zlib
from contextlib import closing, contextmanager, suppress
from functools import partial

import pytest

from support import FAILING, PASSING, documented, linux_only, module_with, wait_for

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
    "thread": ">>> import threading\n"
    ">>> t = threading.Thread(target=core.area); t.start(); t.join()",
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
        example["id"].split(".")[-1].removesuffix(":0")
        for example in result.examples
        if not example["cached"]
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
    ran(library, "-k", "method")
    assert library.call("run", "--changed", "-k", "unstarted").code == 1


def test_the_text_the_settings_and_an_earlier_failure_count(project):
    flag = project.folder.parent / "flag"
    flaky = f">>> import os\n>>> __import__(os.name).access({str(flag)!r}, 0)\nFalse"
    project.write("m.py", module_with(PASSING, flaky))
    assert ran(project) == {"f0", "f1"}
    project.write("m.py", "\n\n" + module_with(PASSING.replace("2 * 3", "3 * 2"), flaky))
    assert ran(project, "-j", "1") == {"f0"}
    assert ran(project, "--strict") == ran(project, "--no-cache") == {"f0", "f1"}
    flag.touch()
    assert ran(project) == set()
    assert project.call("run").statuses == ["passed", "failed"]
    assert ran(project) == ran(project) == {"f1"}


def test_a_pass_in_one_process_does_not_stand_for_several_ranks(project):
    example = ">>> # A comment.\n>>> import os; 'RANK' in os.environ\nFalse"
    assert project.run(documented(example), "--changed").statuses == ["passed"]
    on_ranks = example.replace("A comment.", "doctest: +RANKS(2)")
    assert project.run(documented(on_ranks), "--changed").statuses == ["failed"]


def test_a_pass_on_several_ranks_is_not_reused_and_the_summary_says_so(project):
    project.write("m.py", module_with(PASSING, f">>> # doctest: +RANKS(2)\n{PASSING}"))
    assert "1 example again that had several ranks" in project.call("run", "--changed").out
    assert ran(project) == {"f1"}


def test_what_cannot_be_seen_always_runs(project):
    child = ">>> import subprocess, sys\n>>> subprocess.call([sys.executable, '-S', '-c', ''])\n0"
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
    query = f">>> db = sqlite3.connect({str(project.folder / 'db')!r})\n"
    query += ">>> db.execute('select * from t').fetchall()\n[]"
    listing = ">>> [name for name, _ in os.environ.items() if name.startswith('BUILD_LIB')]\n[]"
    project.write("site-packages/library.py", "import os\nVARIABLES = dict(os.environ)\n")
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "site-packages"))
    project.write("m.py", "import library, os, sqlite3\n" + module_with(query, listing))
    ran(project)
    monkeypatch.setenv("GITHUB_RUN_ID", "another")
    assert ran(project) == {"f1"}
    execute("insert into t values (1)")
    monkeypatch.setenv("BUILD_LIB_MODE", "1")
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


HERE = "import os, pathlib\nHERE = pathlib.Path(__file__).parent\n"
SHOWS_HELP = "import inspect\ndef command(function):\n    return inspect.getdoc(function)\n"
TOOL = "from library import command\n@command\ndef tool():\n    'Counts words.'\n"
# For each way to depend on something: an example, its files, and a command that breaks it.
WAYS = {
    "a module's docstring": (
        ">>> import cli; cli.USAGE\n'Counts words.'",
        {"cli.py": "'Counts words.'\nUSAGE = __doc__\n"},
        "sed -i s/Counts/Drops/ cli.py",
    ),
    "another module's docstring": (
        ">>> import cli; cli.USAGE\n'Counts words.'",
        {"cli.py": "import about\nUSAGE = about.__doc__\n", "about.py": "'Counts words.'"},
        "sed -i s/Counts/Drops/ about.py",
    ),
    "a docstring that a library reads": (
        ">>> import cli; cli.tool\n'Counts words.'",
        {"cli.py": TOOL, "site-packages/library.py": SHOWS_HELP},
        "sed -i s/Counts/Drops/ cli.py",
    ),
    "a link": (">>> os.readlink(HERE / 'link')\n'data'", {}, "ln -sfn other link"),
    "a link that is resolved": (
        ">>> (HERE / 'link').resolve().name\n'data'",
        {"other/a": ""},
        "ln -sfn other link",
    ),
    "a mode": (">>> os.access(HERE / 'data/a', os.X_OK)\nFalse", {}, "chmod +x data/a"),
    "a listed size": (
        ">>> [entry.stat().st_size for entry in os.scandir(HERE / 'data')]\n[1]",
        {},
        "echo more >> data/a",
    ),
    "a time": (">>> os.path.getmtime(HERE / 'data/a') > 1e9\nTrue", {}, "touch -d @1 data/a"),
    "a count of links": (">>> os.stat(HERE / 'data/a').st_nlink\n1", {}, "ln data/a b"),
    "a file opened through its folder": (
        ">>> folder = os.open(HERE / 'data', os.O_RDONLY)\n"
        ">>> os.read(os.open('a', os.O_RDONLY, dir_fd=folder), 9)\nb'1'",
        {},
        "echo 2 > data/a",
    ),
    "a folder to write to": (">>> (HERE / 'data/new').write_text('a')\n1", {}, "rm -r data"),
    "a folder to go to": (">>> os.chdir(HERE / 'data')", {}, "rm -r data"),
    "a folder that it makes": (">>> (HERE / 'new').mkdir()", {}, "true"),
    "a file that it removes": (">>> os.remove(HERE / 'data/a')", {}, "true"),
    "a module that goes during the run": (
        ">>> import ctypes, helper\n>>> ctypes.CDLL(None).unlink(helper.__file__.encode())\n0",
        {"helper.py": ""},
        "true",
    ),
    "a file that compiled code reads": (
        ">>> import ctypes\n>>> access = ctypes.CDLL('libc.so.6').access\n"
        ">>> access(bytes(HERE / 'data' / 'rates.h5'), 0)\n0",
        {"data/rates.h5": "1", ".gitignore": "data/"},
        "rm data/rates.h5",
    ),
    "a data file that is copied": (
        ">>> open('data/a').read()\n'1'",
        {"pyproject.toml": "[tool.doccheck]\ndata-files = ['data/']\n"},
        "echo 2 > data/a",
    ),
    "a further data file": (
        ">>> os.listdir('data')\n['a']",
        {"pyproject.toml": "[tool.doccheck]\ndata-files = ['data/']\n"},
        "touch data/b",
    ),
    "a module that a plug-in imports": (
        ">>> 1\n2",
        {
            "pyproject.toml": "[tool.doccheck]\nplugins = ['lenient']\n",
            "lenient.py": "import doccheck, answer\n@doccheck.hookimpl\n"
            "def doccheck_compare(want):\n    return answer.IT\n",
            "answer.py": "IT = True\n",
        },
        "echo 'IT = False' > answer.py",
    ),
}


def call(project, *words):
    return project.call(*words).code


def finish(project, *words):
    process = project.start(*words)
    process.communicate()
    return process.returncode


@linux_only
@pytest.mark.parametrize("way", WAYS)
def test_no_pass_outlives_what_it_depends_on(project, monkeypatch, way):
    example, files, change = WAYS[way]
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "site-packages"))
    for name, text in {"m.py": HERE + documented(example), "data/a": "1", **files}.items():
        project.write(name, text)
    os.symlink("data", "link")
    words = "run", "--changed", "m.py"
    # A plug-in is loaded once in a process.
    run = partial(finish if "plug-in" in way else call, project, *words)
    assert run() == 0
    assert os.system(change) == 0
    assert run() == 1


def test_an_edit_to_an_example_spares_the_others_where_docstrings_are_read(project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "site-packages"))
    project.write("site-packages/library.py", SHOWS_HELP)
    project.write("m.py", TOOL + module_with(PASSING, ">>> 1\n1"))
    assert ran(project) == {"f0", "f1"}
    edit(project, "m.py", "2 * 3", "2 + 2 + 2")
    assert ran(project) == {"f0"}


def test_a_library_that_notes_the_stack_on_import_does_not_count_as_reading_it(
    project, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "site-packages"))
    project.write("site-packages/library.py", "import traceback\ntraceback.format_stack()\n")
    uses = module_with(">>> two()\n2", PASSING)
    project.write("m.py", f"import library\ndef two(): return 2\n{uses}")
    ran(project)
    edit(project, "m.py", "return 2", "return 1 + 1")
    assert ran(project) == {"f0"}


def test_the_cache_holds_no_text_of_the_project(project):
    secret = "made-up-7f3a91c2e5"
    project.write("private.py", f"TOKEN = {secret!r}\n")
    project.write("m.py", "import private\n" + module_with(PASSING, f">>> absent({secret!r})"))
    first, second = project.call("check", "--changed"), project.call("check", "--changed")
    assert first.report["diagnostics"] == second.report["diagnostics"] != []
    assert second.examples[0]["cached"]
    for file in project.folder.glob(".doccheck_cache/*"):
        texts = [data := file.read_bytes()]
        for packed in re.findall(rb"[\w+/]{16,}=*", data):
            with suppress(ValueError):
                texts.append(bytes.fromhex(packed.decode()))
            with suppress(ValueError, zlib.error):
                texts.append(zlib.decompress(base64.b64decode(packed)))
        assert not any(secret.encode() in text for text in texts), file.name


@linux_only
def test_the_cache_writes_through_no_link(project):
    project.write("m.py", documented(FAILING) + documented(PASSING, "g"))
    project.call("check", "--changed")
    cache, mine = project.folder / ".doccheck_cache", project.write("mine/notes", "Mine.")
    for file in list(cache.iterdir()):
        file.unlink()
        file.symlink_to(mine)
    project.call("check", "--changed")
    shutil.rmtree(cache)
    cache.symlink_to(mine.parent)
    assert project.call("check", "--changed").statuses == ["failed", "passed"]
    assert (os.listdir(mine.parent), mine.read_text()) == (["notes"], "Mine.")


@contextmanager
def watching(project):
    """Gives a function that waits for the end of a round, and returns what that round printed."""
    log = project.folder.parent / "log"
    with log.open("w") as file:
        process = project.start("run", "--watch", "--json", "out.json", stdout=file)

    def after_round(number):
        wait_for(lambda: log.read_text().count("Watching") == number)
        return log.read_text().split("Watching")[number - 1]

    try:
        yield after_round
    finally:
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=30)[1]
    assert (process.returncode, errors) == (130, "")


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
def test_watch(library):
    with watching(library) as after_round:
        assert "cached" not in after_round(1)
        library.write("lib/unit.txt", "s")
        assert f"({len(ALL) - 1} cached), 1 failed" in after_round(2)
        library.configure("timeout = 'long'")
        assert "error: " in after_round(3)
        library.configure("")
        after_round(4)
        library.write("lib/new.py", documented(FAILING))
        assert "2 failed" in after_round(5)
        library.write("lib/data/b", "")
        assert "3 failed" in after_round(6)
        library.write("lib/pyproject.toml", "[tool.doccheck]\nsetup = '1 / 0'\n")
        assert "passed" not in after_round(7)


@linux_only
def test_watch_loads_an_edited_plug_in(project):
    example, files, change = WAYS["a module that a plug-in imports"]
    for name, text in {"m.py": documented(example), **files}.items():
        project.write(name, text)
    with watching(project) as after_round:
        assert "1 passed" in after_round(1)
        project.write("answer.py", "IT = (")
        assert "SyntaxError" in after_round(2)
        os.system(change)
        assert "1 failed" in after_round(3)


@linux_only
@pytest.mark.parametrize("change", ["echo 2 > rate", "rm rate"])
def test_watch_sees_what_is_saved_while_an_example_runs(project, change):
    project.write("rate", "1")
    waits = ">>> (HERE / 'read').touch()\n>>> while (HERE / 'read').exists(): time.sleep(0.01)"
    example = (
        f">>> import time\n>>> text = (HERE / 'rate').read_text()\n>>> assert text == '1'\n{waits}"
    )
    project.write("m.py", HERE + documented(example))
    with watching(project) as after_round:
        wait_for((project.folder / "read").exists)
        os.system(f"{change} && rm read")
        assert "1 failed" in after_round(2)
