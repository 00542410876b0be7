"""`pytest --doccheck`, in processes of its own."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import pytest

from doccheck.pytest_plugin.machines import free_gpus
from support import FAILING, NEEDS_GPU, PASSING, documented, linux_only, module_with


@pytest.fixture
def tree(project):
    project.configure('exclude = ["lib/old.py"]\ndevice = "cpu"')
    project.write("lib/__init__.py", "")
    project.write(
        "lib/a.py", module_with(PASSING, FAILING, NEEDS_GPU + PASSING, ">>> import os; os._exit(1)")
    )
    project.write("lib/old.py", module_with(FAILING))
    project.write("page.md", "```pycon\n>>> import lib.a\n```\n")
    return project


def run_pytest(*words):
    unwanted = ["-p", "no:cacheprovider", "-p", "no:hypothesispytest"]
    command = [sys.executable, "-m", "pytest", *unwanted, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, check=False, timeout=200)


def report_of(project):
    return json.loads((project.folder / "pytest.json").read_text())


def results(examples):
    return {example["id"]: (example["path"], example["status"]) for example in examples}


@pytest.mark.parametrize("spread", [[], ["-n", "2"]])
def test_verdicts_are_those_of_the_command_line(tree, spread):
    done = run_pytest("--doccheck", "--doccheck-json", "pytest.json", "-rs", *spread)
    assert "2 failed, 2 passed, 1 skipped" in done.stdout
    assert "lib/a.py:19: requires env:GPU" in done.stdout.replace("\\", "/")
    assert "lib/a.py:12: failed lib.a.f1:0: output differs" in done.stdout
    examples = json.loads((tree.folder / "pytest.json").read_text())["examples"]
    assert {example["id"]: example["status"] for example in examples} == tree.call("run").verdicts


def test_the_summary_and_the_junit_report_start_with_the_place_of_a_failure(tree, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    done = run_pytest("--doccheck", "lib/a.py::lib.a.f1:0", "--junitxml", "junit.xml")
    assert "lib.a.f1:0 - lib/a.py:12: failed" in done.stdout.replace("\\", "/")
    assert '<failure message="lib' in (tree.folder / "junit.xml").read_text()


def test_items_can_be_chosen_by_marker_and_by_id(tree):
    assert (
        "1 skipped, 4 deselected"
        in run_pytest("--doccheck", "-m", "gpu", "--strict-markers").stdout
    )
    assert " 1 passed in " in run_pytest("--doccheck", "lib/a.py::lib.a.f0:0").stdout


def test_a_gpu_job_without_a_gpu_is_a_usage_error(tree, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = run_pytest("--doccheck", "--doccheck-device", "gpu")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "no usable GPU" in done.stderr


@pytest.mark.parametrize("other", [["--doctest-modules", "-p", "no:xdoctest"], ["--xdoctest"]])
def test_it_lives_beside_the_other_plugins(project, other):
    project.write("sample.py", module_with(PASSING))
    assert "2 passed" in run_pytest("--doccheck", *other).stdout


def test_without_the_flag_it_does_and_imports_nothing(tree):
    loaded = (
        "sorted(name for name in sys.modules if name.startswith(('doccheck', 'libcst', 'rich')))"
    )
    wanted = ["doccheck", "doccheck.pytest_plugin", "doccheck.version"]
    tree.write("test_it.py", f"import sys\ndef test():\n    assert {loaded} == {wanted}\n")
    assert " 1 passed in " in run_pytest().stdout


def test_the_baseline_the_shard_and_the_history_are_those_of_the_command_line(tree):
    tree.call("run", "--baseline", "known.json", "--write-baseline", "--no-cache")
    done = run_pytest("--doccheck", "--doccheck-baseline", "known.json")
    assert (done.returncode, "2 passed, 1 skipped, 2 xfailed" in done.stdout) == (0, True)
    assert tree.call("run", "--last-failed").statuses == ["failed", "crashed"]
    for number in (1, 2):
        run_pytest(
            "--doccheck", "--doccheck-shard", f"{number}/2", "--doccheck-json", f"{number}.json"
        )
    assert tree.call("merge", "1.json", "2.json").verdicts == tree.call("run").verdicts
    assert "shard 2/2 of the cpu job is missing" in tree.call("merge", "1.json").err


def test_items_run_side_by_side(project):
    meets = ">>> import os, time\n>>> os.mkdir({0!r})\n"
    meets += ">>> while not os.path.exists({1!r}): time.sleep(0.01)"
    a, b = str(project.folder / "a"), str(project.folder / "b")
    project.write("sample.py", module_with(meets.format(a, b), meets.format(b, a)))
    assert " 2 passed in " in run_pytest("--doccheck", "--doccheck-jobs", "2").stdout


@pytest.mark.parametrize("flag", ["--collect-only", "--setup-plan"])
def test_a_report_is_not_complete_if_nothing_ran(tree, flag):
    assert run_pytest("--doccheck", flag, "--doccheck-json", "pytest.json").returncode == 0
    assert json.loads((tree.folder / "pytest.json").read_text())["complete"] is False


def test_it_selects_what_the_command_line_does_with_each_files_settings(project):
    project.configure("include = ['*.text']")
    for name in ("lib/__init__.py", "lib/build/deep/a.py", "dist/b.py", "lib/venv/c.py"):
        project.write(name, documented(PASSING))
    project.write("lib/build/test_never.py", "def test():\n    assert False\n")
    project.write("notes.text", PASSING)
    project.write("inner/pyproject.toml", "[tool.doccheck]\nsetup = 'n = 1'\n")
    project.write("inner/d.py", documented(">>> n\n1"))
    assert " 6 passed in " in run_pytest("--doccheck", "--doccheck-json", "pytest.json").stdout
    assert results(report_of(project)["examples"]) == results(project.call("run").examples)
    done = run_pytest("--doccheck", "lib", "notes.text", "--ignore", "lib/build")
    assert " 3 passed in " in done.stdout


@pytest.mark.parametrize("spread", [[], ["-n", "1"]])
def test_a_crash_of_pytest_or_of_its_worker_leaves_no_complete_report(project, spread):
    project.write("sample.py", documented(PASSING))
    project.call("run", report="pytest.json")
    project.write("sample.py", module_with(">>> import os; os._exit(3)", PASSING))
    run_pytest("--doccheck-fixtures", "--doccheck-json", "pytest.json", *spread)
    assert "not complete" in project.call("merge", "pytest.json").err


def test_a_reason_cannot_give_orders_to_a_ci_system(project):
    skips = ">>> import unittest; raise unittest.SkipTest('##' + 'vso[task.complete]')"
    project.write("sample.py", documented(skips))
    assert "##vso\\[task.complete]" in run_pytest("--doccheck", "-rs").stdout


SERVER = """
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver
socketserver.execmodel = get_execmodel("main_thread_only")
listener = socketserver.bind_and_listen(("127.0.0.1", 0), socketserver.execmodel)
print(listener.getsockname()[1], flush=True)
socketserver.startserver(listener)
"""


@contextmanager
def worker_behind_a_socket(folder):
    """Gives the `--tx` of a worker that this test starts on the loopback address."""
    command = [sys.executable, "-c", SERVER]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f"socket=127.0.0.1:{server.stdout.readline().strip()}//chdir={folder}"
        finally:
            server.kill()


@pytest.fixture
def copies(project):
    """Two more checkouts, which lack the settings file."""
    project.configure("setup = 'n = 1'\nimport-roots = ['vendor']\ndata-files = ['rate.csv']")
    project.write("vendor/helper.py", "WHERE = __file__\n")
    project.write("rate.csv", "1")
    uses_all = ">>> import helper\n>>> n, open('rate.csv').read()\n(1, '1')"
    fails = ">>> import helper; print(helper.WHERE)\nelsewhere"
    project.write("src/a.py", module_with(*[uses_all, fails] * 3))
    ignore = shutil.ignore_patterns("pyproject.toml")
    return [shutil.copytree(".", project.folder.parent / name, ignore=ignore) for name in "xy"]


def test_workers_in_other_folders_get_the_settings_and_report_relative_paths(project, copies):
    with worker_behind_a_socket(copies[1]) as remote:
        workers = "--dist", "each", "--tx", f"popen//chdir={copies[0]}", "--tx", remote
        done = run_pytest("--doccheck", "src", "--doccheck-json", "pytest.json", *workers)
    assert "6 failed, 6 passed" in done.stdout
    report = report_of(project)
    assert report["complete"]
    assert results(report["examples"]) == results(project.call("run", "src").examples)
    imported = {example["got"].strip() for example in report["examples"] if example["got"]}
    assert imported == {str(copy / "vendor" / "helper.py") for copy in copies}
    assert not any((copy / "pytest").exists() for copy in copies)


def test_a_worker_whose_files_differ_is_refused(project, copies):
    (copies[0] / "vendor/helper.py").write_text("WHERE = 'elsewhere'\n")
    (copies[0] / "src/old.py").touch()
    (copies[0] / "rate.csv").unlink()
    worker = "--dist", "load", "--tx", f"popen//chdir={copies[0]}"
    done = run_pytest("--doccheck", "src", "--doccheck-json", "pytest.json", *worker)
    faults = "rate.csv is missing, src/old.py is only there, vendor/helper.py differs"
    assert (done.returncode, faults in done.stdout + done.stderr) == (4, True)
    assert not report_of(project)["complete"]


@linux_only
def test_a_worker_that_xdist_copies_the_project_to(project, copies):
    worker = "--dist", "load", "--tx", "popen//chdir=../new", "--rsyncdir", os.getcwd()
    run_pytest("--doccheck", os.getcwd(), "--doccheck-json", "pytest.json", *worker)
    assert results(report_of(project)["examples"]) == results(project.call("run").examples)


TWO_GPUS = """
import os, types
count = lambda: len([name for name in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if name])
cuda = types.SimpleNamespace(is_available=count, device_count=count, get_device_name=str)
"""


def test_more_workers_than_gpus_never_share_one(project, tmp_path, monkeypatch):
    project.write("../site/torch/__init__.py", TWO_GPUS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    project.configure('frameworks = ["torch"]\ndevice = "gpu"')
    mark = f"os.path.join({str(tmp_path)!r}, os.environ['CUDA_VISIBLE_DEVICES'])"
    holds = f">>> import os, time\n>>> os.mkdir({mark}); time.sleep(0.3); os.rmdir({mark})"
    project.write("sample.py", module_with(*[NEEDS_GPU + holds] * 9))
    assert " 9 passed in " in run_pytest("--doccheck", "-n", "3").stdout


def test_each_gpu_is_held_by_one_worker_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    in_use, seen = [], []

    def work(count):
        with free_gpus(["0", "1"], count) as gpus:
            in_use.extend(gpus)
            seen.append((len(gpus), sorted(in_use)))
            time.sleep(0.05)
            for gpu in gpus:
                in_use.remove(gpu)

    threads = [threading.Thread(target=work, args=[count]) for count in (1, 1, 2, 1, 1, 0)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(count for count, _ in seen) == [0, 1, 1, 1, 1, 2]
    assert all(len(held) == len(set(held)) for _, held in seen)
    assert (1, ["0", "1"]) in seen
