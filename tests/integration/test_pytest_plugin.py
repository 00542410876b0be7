"""`pytest --doccheck`, in processes of its own."""

import json
import subprocess
import sys

import pytest

from support import FAILING, NEEDS_GPU, PASSING, module_with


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
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "no:cacheprovider",
        "-p",
        "no:hypothesispytest",
        *words,
    ]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    "spread",
    [
        [],
        ["-n", "2"],
        pytest.param(
            [
                "--dist",
                "load",
                "--tx",
                f"2*popen//python={sys.executable}//chdir=../elsewhere",
                "--rsyncdir",
                "{}",
                "{}",
            ],
            marks=pytest.mark.slow,
        ),
    ],
)
def test_verdicts_are_those_of_the_command_line(tree, spread):
    done = run_pytest(
        "--doccheck",
        "--doccheck-json",
        "pytest.json",
        "-rs",
        *(word.format(tree.folder) for word in spread),
    )
    assert "2 failed, 2 passed, 1 skipped" in done.stdout
    assert "lib/a.py:19: requires env:GPU" in done.stdout.replace("\\", "/")
    assert "lib/a.py:12: failed lib.a.f1:0: output differs" in done.stdout
    examples = json.loads((tree.folder / "pytest.json").read_text())["examples"]
    assert {example["id"]: example["status"] for example in examples} == tree.call("run").verdicts


@pytest.mark.slow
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
    tree.write(
        "test_it.py",
        f"import sys\ndef test():\n    assert {loaded} == ['doccheck', 'doccheck.pytest_plugin', 'doccheck.version']\n",
    )
    assert " 1 passed in " in run_pytest().stdout


@pytest.mark.slow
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
    meets = ">>> import os, time\n>>> os.mkdir({0!r})\n>>> while not os.path.exists({1!r}): time.sleep(0.01)"
    a, b = str(project.folder / "a"), str(project.folder / "b")
    project.write("sample.py", module_with(meets.format(a, b), meets.format(b, a)))
    assert " 2 passed in " in run_pytest("--doccheck", "--doccheck-jobs", "2").stdout


@pytest.mark.parametrize("flag", ["--collect-only", "--setup-plan"])
def test_a_report_is_not_complete_if_nothing_ran(tree, flag):
    assert run_pytest("--doccheck", flag, "--doccheck-json", "pytest.json").returncode == 0
    assert json.loads((tree.folder / "pytest.json").read_text())["complete"] is False
