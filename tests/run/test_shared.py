"""--isolation shared, and the notes on imports that are repeated."""

import pytest

from doccheck.run import pool
from support import FAILING, PASSING, documented, is_alive, linux_only, module_with

SHARED = ("--isolation", "shared", "-j", "1")
NOTE_PROCESS = ">>> import os; _ = open(LOG, 'a').write(f'{os.getpid()} ')\n"


def run_logged(project, *examples):
    """The result, and the process of each run, numbered in order of appearance."""
    log = project.folder / "log"
    source = f"LOG = {str(log)!r}\nSTATE = []\n" + module_with(
        *(NOTE_PROCESS + example for example in examples)
    )
    result, processes = project.run(source, *SHARED), log.read_text().split()
    return result, [list(dict.fromkeys(processes)).index(pid) for pid in processes]


def test_a_failure_is_confirmed_alone_and_the_worker_goes_on(project):
    result, processes = run_logged(project, PASSING, FAILING, PASSING)
    assert (result.statuses, processes) == (["passed", "failed", "passed"], [0, 0, 1, 0])


@pytest.mark.parametrize(
    ("middle", "status"),
    [(">>> STATE\n[]", "passed"), (">>> os._exit(3)", "crashed")],
    ids=["leak", "crash"],
)
def test_a_spoilt_worker_is_replaced(project, middle, status):
    result, processes = run_logged(project, ">>> STATE.append(1)", middle, ">>> STATE\n[]")
    assert (result.statuses, processes) == (["passed", status, "passed"], [0, 0, 1, 2])


@pytest.mark.parametrize("namespace", ["module", "empty"])
def test_names_files_and_definitions_do_not_help_a_neighbour(project, namespace):
    first = (
        ">>> import os\n>>> class A: pass\n>>> x = 1\n"
        ">>> open('left', 'w').close(); os.chdir('..')\n>>> 5\n5"
    )
    later = (">>> x", ">>> _", ">>> open('left')", ">>> import sys; sys.modules[__name__].A")
    result = project.run(module_with(first, *later), *SHARED, "--namespace", namespace)
    assert result.statuses == ["passed", *["failed"] * 4]


def test_a_page_does_not_see_the_last_module(project):
    project.write("a.py", "X = 1\n" + documented(">>> X\n1"))
    project.write("b.md", ">>> X\n1\n")
    assert project.call("run", *SHARED).statuses == ["passed", "failed"]


def test_a_broken_module_costs_only_its_own_examples(project):
    project.write("a.py", "1 / 0\n" + module_with(PASSING, PASSING))
    project.write("b.py", documented(PASSING))
    assert project.call("run", *SHARED).statuses == ["error", "error", "passed"]


def test_a_rewrite_records_what_an_example_shows_alone(project):
    project.run(
        "STATE = []\n" + module_with(">>> STATE.append(1)", ">>> STATE\n[1]"), *SHARED, "--update"
    )
    assert "[1]" not in (project.folder / "sample.py").read_text()


@linux_only
def test_a_child_does_not_outlive_its_example(project):
    start = (
        ">>> import subprocess; _ = open(LOG + '2', "
        "'w').write(str(subprocess.Popen(['sleep', '60']).pid))"
    )
    result, processes = run_logged(project, start, PASSING)
    assert (result.statuses, processes) == (["passed", "passed"], [0, 1])
    assert not is_alive(int((project.folder / "log2").read_text()))


@linux_only
def test_a_dropped_warm_process_is_announced_once(project):
    thread = (
        "import threading, time\n"
        "threading.Thread(target=time.sleep, args=[60], daemon=True, name='pump').start()\n"
    )
    for name in ("a.py", "b.py"):
        project.write(name, thread + module_with(PASSING, PASSING))
    out = project.call("run", "-j", "1").out
    assert out.count("note: ") == 1
    assert "importing a leaves a thread (pump) behind" in out and "--isolation shared" in out
    assert "note: " not in project.call("run", *SHARED).out


@linux_only
@pytest.mark.parametrize(("name", "imports"), [("jemalloc_bg_thd", 1), ("unknown", 4)])
def test_forks_go_on_only_beside_a_thread_that_is_known_to_be_harmless(project, name, imports):
    log = project.folder / "log"
    module = (
        "import ctypes\nlibc, thread = ctypes.CDLL(None), ctypes.c_ulong()\n"
        "libc.pthread_create(ctypes.byref(thread), None, libc.sleep, 60)\n"
        f"libc.pthread_setname_np(thread, b{name!r})\n"
        f"with open({str(log)!r}, 'a') as log: log.write('.')\n"
    )
    assert project.run(module + module_with(*[PASSING] * 3)).statuses == ["passed"] * 3
    assert len(log.read_text()) == imports


@linux_only
def test_a_repeated_import_is_announced_and_the_advice_ends_it(project, monkeypatch):
    monkeypatch.setattr(pool, "_LOST_SECONDS", 0.1)
    project.write("heavy/__init__.py", "")
    project.write("heavy/part.py", "import time\ntime.sleep(0.05)\n")
    source = module_with(*[">>> import heavy.part"] * 5)
    advice = 'preload = ["heavy.part"]'
    assert project.run(source).out.count(advice) == 1
    project.configure(advice)
    assert "note: " not in project.run(source).out


def test_a_worker_that_has_run_very_many_examples_can_be_replaced(project):
    source = module_with(*[PASSING] * 1100, ">>> import os; os._exit(3)", PASSING)
    assert project.run(source, *SHARED).statuses[-3:] == ["passed", "crashed", "passed"]


def test_no_advice_names_a_private_module_such_as_the_one_triton_builds(project, monkeypatch):
    monkeypatch.setattr(pool, "_LOST_SECONDS", 0.1)
    project.write("__launcher.py", "import time; time.sleep(0.05)")
    result = project.run(module_with(*[">>> import __launcher"] * 5))
    assert result.statuses == ["passed"] * 5
    assert "preload" not in result.out
