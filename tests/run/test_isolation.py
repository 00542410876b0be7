"""No example can see what another did, in any mode."""

import json
import os
import subprocess
import sys

import pytest

from support import PASSING, documented, linux_only, module_with

ISOLATIONS = ["fork", "spawn", "shared"]
MODES = [("-j", "1"), ("-j", "3"), ("--isolation", "spawn")]


def recorded(project, source, *flags):
    """Runs examples that call `note(value)`, and returns the values."""
    log = project.folder / "log"
    setup = (
        f"import json, os\ndef note(value):\n"
        f"    with open({str(log)!r}, 'a') as f: f.write(json.dumps(value) + chr(10))"
    )
    assert set(project.run(source, "--setup", setup, *flags).statuses) == {"passed"}
    return [json.loads(line) for line in log.read_text().splitlines()]


@pytest.mark.parametrize("mode", MODES)
def test_state_does_not_leak(project, mode):
    leaks = (
        ">>> import os\n>>> STATE, os.getenv('LEAK'), os.listdir()\n([], None, [])\n"
        ">>> STATE.append(1); os.environ['LEAK'] = '1'; os.mkdir('a')"
    )
    assert project.run("STATE = []\n" + module_with(*[leaks] * 4), *mode).statuses == ["passed"] * 4


@pytest.mark.parametrize("mode", MODES)
def test_a_forgotten_import_is_not_made_up_for_by_a_neighbour(project, mode):
    project.write("top/__init__.py", "")
    project.write(
        "top/a.py",
        "X = 1\n" + module_with(*[">>> import xml.dom.minidom, email.mime.text, unittest"] * 12),
    )
    forgetful = (
        ">>> import top; top.a",
        ">>> import xml; xml.dom",
        ">>> import sys; sys.modules['unittest']",
    )
    project.write(
        "top/b.py",
        module_with(*forgetful, ">>> import email.mime.text; email.utils.quote('a')\n'a'", PASSING),
    )
    assert project.call("run", *mode).statuses == ["passed"] * 12 + ["failed"] * 3 + ["passed"] * 2


@linux_only
def test_a_preloaded_module_is_imported_once_for_all_examples(project):
    log = project.folder / "loads"
    project.configure('preload = ["lazy"]')
    project.write("lazy.py", f"open({str(log)!r}, 'a').write('.')")
    project.write("page.md", ">>> import lazy\n")
    project.write("sample.py", module_with(*[">>> import lazy"] * 4))
    assert project.call("run").statuses == ["passed"] * 5
    assert log.read_text() == "."


@pytest.mark.parametrize("isolation", ISOLATIONS)
def test_preloading_is_the_same_in_every_isolation_and_defines_no_name(project, isolation):
    project.configure('preload = ["xml.dom"]')
    source = module_with(">>> import xml; xml.dom.Node.TEXT_NODE\n3", ">>> xml")
    assert project.run(source, "--isolation", isolation).statuses == ["passed", "failed"]


def test_a_dot_preloads_the_own_module_without_showing_its_names(project):
    project.configure('preload = ["."]\nnamespace = "empty"')
    source = "X = 1\n" + module_with(">>> import sys; sys.modules['sample'].X\n1", ">>> X")
    assert project.run(source).statuses == ["passed", "failed"]


def test_a_preloaded_module_may_be_missing_but_not_broken(project):
    project.configure('preload = ["absent.part", "lazy"]')
    project.write("lazy.py", "")
    result = project.run(module_with(PASSING, PASSING))
    assert result.statuses == ["passed"] * 2
    assert result.out.count("`preload` names absent.part, which is not installed") == 1
    for broken in ("import absent", "import unittest; raise unittest.SkipTest"):
        project.write("lazy.py", broken)
        [example] = project.run(documented(PASSING)).examples
        assert example["status"] == "error"
        assert "cannot preload lazy" in example["reason"]


@pytest.mark.parametrize("isolation", ISOLATIONS)
def test_each_example_gets_a_fresh_copy_of_the_data_files(project, isolation):
    project.configure('data-files = ["data/*", "*.csv", "!data/private"]')
    for name in ("data/rates", "data/private", "deep/er/a.csv", "other.txt", ".venv/b.csv"):
        project.write(name, "1")
    project.write(".venv/pyvenv.cfg", "")
    example = (
        ">>> sorted(path.as_posix() for path in Path().rglob('*') if path.is_file())\n"
        "['data/rates', 'deep/er/a.csv']\n"
        ">>> ON_IMPORT, Path('data/rates').read_text()\n('1', '1')\n"
    )
    adds, changes = ">>> Path('data/new').touch()", ">>> _ = Path('data/rates').write_text('2')"
    module = "from pathlib import Path\nON_IMPORT = Path('data/rates').read_text()\n"
    source = module + module_with(example + adds, example + changes, example)
    assert project.run(source, "--isolation", isolation, "-j", 1).statuses == ["passed"] * 3
    assert (project.folder / "data/rates").read_text() == "1"


def test_the_advised_data_files_make_the_examples_pass(project):
    project.write("data/rates.csv", "1")
    source = module_with(*[">>> open('data/rates.csv').read()\n'1'"] * 2)
    advice = project.run(source).out.partition("[tool.doccheck]\n")[2].partition("\n\n")[0]
    project.configure(advice)
    assert project.run(source).statuses == ["passed"] * 2


def test_examples_among_fixtures_get_the_data_files_and_the_preloaded_modules(project):
    project.configure('data-files = ["rates"]\npreload = ["lazy"]')
    original = project.write("rates", "1")
    project.write("lazy.py", "")
    example = (
        ">>> import sys; 'lazy' in sys.modules\nTrue\n"
        ">>> with open('rates', 'r+') as file: file.read(), file.write('2')\n('1', 1)"
    )
    project.write("sample.py", module_with(example, example))
    command = [sys.executable, "-m", "pytest", "--doccheck", "--doccheck-fixtures", "sample.py"]
    assert "2 passed" in subprocess.run(command, capture_output=True, text=True).stdout
    assert original.read_text() == "1"


@linux_only
def test_linked_data_is_copied_so_that_no_example_writes_through_the_link(project):
    project.configure('data-files = ["data/"]')
    original = project.write("store/rates", "1")
    (project.folder / "data").symlink_to("store")
    (project.folder / "store/circle").symlink_to(".")
    example = ">>> with open('data/rates', 'r+') as file: file.read(), file.write('2')\n('1', 1)"
    assert project.run(documented(example)).statuses == ["passed"]
    assert original.read_text() == "1"


@linux_only
def test_a_module_is_imported_once_for_all_its_examples(project):
    source = "import os\nIMPORTER = os.getpid()\n" + module_with(
        *[">>> note([IMPORTER, os.getpid()])"] * 4
    )
    importers, runners = zip(*recorded(project, source), strict=True)
    assert (len(set(importers)), len(set(runners))) == (1, 4)


def test_different_modules_are_imported_side_by_side(project):
    for own, other in ("ab", "ba"):
        meet = (
            f"import os, time\nopen({str(project.folder / own)!r}, 'w').close()\n"
            f"end = time.time() + 20\n"
            f"while not os.path.exists({str(project.folder / other)!r}):\n"
            "    assert time.time() < end\n    time.sleep(0.01)\n"
        )
        project.write(f"{own}.py", meet + module_with(*[PASSING] * 3))
    assert project.call("run", "-j", 2).statuses == ["passed"] * 6


@pytest.mark.parametrize(
    ("start", "example"),
    [
        (
            (
                "from concurrent.futures import ThreadPoolExecutor as T\n"
                "pool = T(1); pool.submit(int).result()"
            ),
            ">>> pool.submit(int).result()\n0",
        ),
        ("source = open(__file__, 'rb', buffering=0)", ">>> source.read(3)\nb'sou'"),
        ("open('made', 'w').close()", ">>> open('made').read()\n''"),
    ],
)
def test_a_module_that_a_fork_would_break_is_imported_for_each_example(project, start, example):
    assert (
        project.run(f"{start}\n" + module_with(example, example, example), "--timeout", 10).statuses
        == ["passed"] * 3
    )


@pytest.mark.parametrize("library", ["random", "numpy.random", "torch"])
def test_random_state_is_fresh_unless_the_module_chose_it(project, library):
    pytest.importorskip(library)
    draw, seed = ("rand(1).item()", "manual_seed") if library == "torch" else ("random()", "seed")
    examples = module_with(*[f">>> note(source.{draw})"] * 3)
    assert len(set(recorded(project, f"import {library} as source\n{examples}"))) == 3
    assert (
        len(set(recorded(project, f"import {library} as source; source.{seed}(7)\n{examples}")[3:]))
        == 1
    )


def test_a_solo_example_runs_alone(project):
    timed = ">>> import time; start = time.time(); time.sleep(0.2); note([start, time.time(), {}])"
    source = module_with(
        timed.format(0), ">>> # doctest: +SOLO\n" + timed.format(1), timed.format(0)
    )
    *others, solo = recorded(project, source, "-j", 3)
    assert solo[2] == 1
    assert all(end <= solo[0] for _, end, _ in others)


def test_examples_run_in_an_environment_without_doccheck(project):
    import venv

    venv.create(project.folder / ".venv")
    source = documented(
        ">>> import importlib.util, sys\n"
        ">>> importlib.util.find_spec('doccheck'), sys.prefix[-5:]\n(None, '.venv')"
    )
    python = ".venv/Scripts/python.exe" if os.name == "nt" else ".venv/bin/python"
    for flags in (("--python", python), ("--python", ".venv"), ("--use-venv",)):
        assert project.run(source, *flags).statuses == ["passed"]
    assert project.run(source).statuses == ["failed"]


@pytest.mark.parametrize("python", ["nowhere/python", "false"])
def test_an_interpreter_that_does_not_work_is_bad_usage(project, python):
    result = project.run(documented(PASSING), "--python", python)
    assert result.code == 2
    assert os.path.normpath(python) in result.err
