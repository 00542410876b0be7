"""An example leaves neither files nor processes, and a run makes do with what the system allows."""

import os
import subprocess
import sys

import psutil
import pytest

from doccheck.run import cleaner, process
from support import COMMAND, PASSING, documented, is_alive, linux_only, module_with


@pytest.mark.parametrize("isolation", ["fork", "spawn"])
def test_each_example_has_a_temporary_folder_of_its_own_that_goes(
    project, tmp_path, monkeypatch, isolation
):
    (usual := tmp_path / "usual").mkdir()
    monkeypatch.setenv("TMPDIR", str(usual))
    monkeypatch.setattr("tempfile.tempdir", None)
    example = (
        ">>> import os, tempfile\n"
        ">>> os.listdir(tempfile.gettempdir()), os.listdir(os.environ['TMPDIR'])\n([], [])\n"
        ">>> kept = tempfile.TemporaryDirectory(), tempfile.mkstemp()"
    )
    assert (
        project.run(module_with(*[example] * 3), "--isolation", isolation).statuses
        == ["passed"] * 3
    )
    assert os.listdir(usual) == []


def test_a_temporary_folder_from_the_settings_is_kept(project):
    project.configure(f"env = {{ TMPDIR = '{project.folder}' }}")
    example = f">>> import tempfile\n>>> tempfile.gettempdir() == {str(project.folder)!r}\nTrue"
    assert project.run(documented(example)).statuses == ["passed"]


@linux_only
@pytest.mark.parametrize(
    ("isolation", "ending", "status"),
    [
        ("fork", "pass", "passed"),
        ("spawn", "pass", "passed"),
        ("fork", "os._exit(1)", "crashed"),
        ("spawn", "while True: pass  # doctest: +TIMEOUT(1)", "timeout"),
    ],
)
def test_a_detached_child_with_its_own_environment_ends_with_its_example(
    project, isolation, ending, status
):
    note = project.folder / "pid"
    detaches = (
        ">>> import os, subprocess\n"
        f">>> _ = subprocess.run('sleep 90 & echo $! > {note}', "
        f"shell=True, env={{}}, start_new_session=True)\n"
        f">>> {ending}"
    )
    looks = (
        f">>> import glob\n"
        f'>>> stats = glob.glob(f"/proc/{{open({str(note)!r}).read().strip()}}/stat")\n'
        ">>> [stat for stat in stats if ') Z' not in open(stat).read()]\n[]"
    )
    assert project.run(
        module_with(detaches, looks), "-j", 1, "--isolation", isolation
    ).statuses == [status, "passed"]
    assert not is_alive(int(note.read_text()))


@linux_only
def test_a_crash_does_not_end_the_children_of_a_neighbour(project):
    started, crashed = (repr(str(project.folder / name)) for name in ("started", "crashed"))
    wait = ">>> while not os.path.exists({}): time.sleep(0.01)\n"
    parent = (
        f">>> child = subprocess.Popen(['sleep', '90'])\n"
        f">>> os.mkdir({started})\n{wait.format(crashed)}"
    )
    examples = (
        parent + ">>> child.poll()\nNone",
        wait.format(started) + ">>> os._exit(1)",
        f">>> os.mkdir({crashed})",
    )
    result = project.run(
        "import os, subprocess, time\n" + module_with(*examples), "-j", 2, "--timeout", 20
    )
    assert result.statuses == ["passed", "crashed", "passed"]


def test_a_worker_that_cannot_be_killed_does_not_hold_up_the_run(project, monkeypatch):
    survivors = []
    monkeypatch.setattr(
        cleaner, "kill_worker", lambda pid, **options: survivors.append(psutil.Process(pid))
    )
    monkeypatch.setattr(process, "_DYING_SECONDS", 0.1)
    result = project.run(
        documented(">>> import time; time.sleep(90)"), "--isolation", "spawn", "--timeout", 0.2
    )
    assert result.statuses == ["timeout"]
    for survivor in filter(psutil.Process.is_running, survivors):
        survivor.kill()


@pytest.mark.skipif(sys.platform == "win32", reason="has no ulimit")
@pytest.mark.parametrize("isolation", ["fork", "spawn"])
def test_a_low_limit_on_open_files_lowers_the_jobs(project, isolation):
    for number in range(6):
        project.write(f"m{number}.py", module_with(">>> import time; time.sleep(0.05)", PASSING))
    command = [
        "sh",
        "-c",
        'ulimit -n 40; exec "$@"',
        "sh",
        *COMMAND,
        "run",
        "-j",
        "12",
        "--isolation",
        isolation,
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert "12 passed" in done.stdout


@linux_only
def test_cleaning_up_follows_no_link_that_has_taken_the_place_of_the_folder(project):
    inside = project.write("kept/inside/file", "").parent
    inside.chmod(0o755)
    links = f">>> os.rmdir(here := os.getcwd()); os.symlink({str(inside.parent)!r}, here)"
    assert project.run(documented(f">>> import os\n{links}")).statuses == ["passed"]
    assert (inside.stat().st_mode & 0o777, os.listdir(inside)) == (0o755, ["file"])
