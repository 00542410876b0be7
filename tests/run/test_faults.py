"""Whatever dies or runs wild, the damage is bounded and no process is left."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from doccheck.model import limits
from support import (
    COMMAND,
    FAILING,
    PASSING,
    documented,
    is_alive,
    linux_only,
    module_with,
    wait_for,
)

pytestmark = linux_only


def hanging(file):
    """Starts a child and a daemon, writes down its folder and the four processes, and hangs."""
    return (
        ">>> import json, os, subprocess, time\n"
        ">>> pids = [subprocess.Popen(['sleep', '90'], "
        "start_new_session=new).pid for new in (False, True)]\n"
        f">>> with open({str(file)!r}, 'w') as file:\n"
        "...     json.dump([os.getcwd(), *pids, os.getpid(), os.getppid()], file)\n"
        ">>> time.sleep(90)"
    )


def noted(file):
    return json.loads(wait_for(lambda: file.exists() and file.read_text()))


@pytest.mark.parametrize("isolation", ["fork", "spawn"])
@pytest.mark.parametrize(
    "number", [signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGKILL", None)]
)
def test_nothing_survives_the_controller(project, number, isolation):
    note = project.folder / "note"
    project.write("sample.py", module_with(FAILING, hanging(note), PASSING))
    process = project.start("run", "-j", 1, "--isolation", isolation, "--json", "r.json")
    folder, *pids = noted(note)
    assert "sample.py:5: failed" in process.stdout.readline()
    process.send_signal(number)
    for _ in range(3 if number == signal.SIGTERM else 0):
        time.sleep(0.002)
        process.send_signal(number)
    out, err = process.communicate(timeout=30)
    wait_for(lambda: not any(map(is_alive, pids)) and not os.path.exists(folder))
    assert not err
    if number in (signal.SIGINT, signal.SIGTERM):
        assert process.returncode == 130
        assert "1 failed, 2 skipped" in out
        assert project.call("merge", "r.json").code == 2


def test_what_an_example_leaves_running_is_ended(project):
    note = project.folder / "note"
    thread = "\n>>> import threading; threading.Thread(target=time.sleep, args=[90]).start()"
    assert project.run(
        documented(hanging(note).removesuffix("\n>>> time.sleep(90)") + thread)
    ).statuses == ["passed"]
    wait_for(lambda: not any(map(is_alive, noted(note)[1:4])))


def test_the_run_goes_on_when_a_warm_process_dies(project):
    kill = f">>> import os\n>>> assert os.getppid() != {os.getpid()}\n>>> os.kill(os.getppid(), 9)"
    assert (
        project.run(module_with(PASSING, kill, PASSING, kill, PASSING, PASSING), "-j", 1).statuses
        == ["passed"] * 6
    )


def test_a_hanging_import_costs_one_time_out(project, monkeypatch):
    monkeypatch.setattr(limits, "IMPORT_GRACE_SECONDS", 2.0)
    log = project.folder / "imports"
    source = f"open({str(log)!r}, 'a').write('.')\nimport time; time.sleep(90)\n" + module_with(
        *[PASSING] * 4
    )
    assert project.run(source, "--timeout", 0.5).statuses == ["timeout"] * 4
    assert log.read_text() == "."


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_endless_output_is_cut_off(project, stream):
    result = project.run(
        module_with(
            f">>> import sys\n>>> while True: print('x' * 9999, file=sys.{stream})", PASSING
        )
    )
    assert result.statuses == ["failed", "passed"]
    assert (result.examples[0]["reason"], result.examples[0]["failure_line"]) == (
        "printed more than 32 MiB",
        6,
    )
    assert len(result.out) + len(json.dumps(result.report)) < 50_000


def test_a_memory_limit_turns_a_runaway_into_one_failure(project):
    source = module_with(
        ">>> a = []\n>>> for _ in range(2000): a.append(bytearray(10**6))",
        ">>> a = bytearray(10**7)",
    )
    result = project.run(source, "--memory-limit", 100)
    assert result.statuses == ["failed", "passed"]
    assert result.examples[0]["reason"] == "MemoryError"


def test_oversized_input_is_refused_within_a_memory_cap(project):
    with project.write("huge.py", documented(PASSING)).open("ab") as file:
        file.truncate(4 << 30)
    project.write("deep.py", documented(PASSING) + "x = " + "-" * 200_000 + "1")
    project.write("inner.py", documented(">>> " + "[" * 5000 + "]" * 5000))
    capped = ["sh", "-c", 'ulimit -d 1000000; ulimit -t 30; exec "$@"', "sh", *COMMAND, "run"]
    done = subprocess.run(capped, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (1, "")
    assert "larger than 16 MiB" in done.stdout
    assert "3 errors" in done.stdout


def test_a_very_long_statement_and_expression(project):
    long_list = ">>> a = [\n" + "...     1,\n" * 8000 + "... ]\n>>> len(a)\n8000"
    joined = "__doc__ = " + " + ".join(["'a'"] * 400) + " + '\\n>>> 1\\n1'\n"
    assert project.run(joined + documented(long_list)).statuses == ["passed", "passed"]


def test_unreadable_files_and_folders_are_reported(project, monkeypatch):
    project.write("closed/a.py", "")
    project.write("secret.py", "")
    os.mkfifo("pipe.py")

    refused = "closed", "secret.py"

    def refusing(real):
        def call(path, *rest):
            if not isinstance(path, int) and Path(os.fsdecode(path)).name in refused:
                raise PermissionError(13, "Permission denied")
            return real(path, *rest)

        return call

    # Permissions do not stop root, and CI runs as root.
    for holder, name in ((os, "scandir"), (os, "listdir"), (Path, "read_bytes")):
        monkeypatch.setattr(holder, name, refusing(getattr(holder, name)))
    reasons = {example["path"]: example["reason"] for example in project.call("run").examples}
    denied = "cannot be read: Permission denied"
    assert reasons == {
        "closed": denied,
        "secret.py": denied,
        "pipe.py": "cannot be read: not a regular file",
    }


def test_a_closed_pipe_costs_neither_the_exit_code_nor_the_report(project):
    project.write("sample.py", module_with(*[FAILING] * 5))
    process = project.start("run", "--json", "r.json")
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 1)
    process.stderr.close()
    assert len(json.loads(Path("r.json").read_text())["examples"]) == 5


def test_the_c_locale(project):
    project.write("é.py", module_with(">>> print('é😀')\né😀", ">>> print('é😀')\nü"))
    ascii_only = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    out, err = project.start(
        "run", "--html", "r.html", "--summary", "r.md", env=ascii_only
    ).communicate()
    assert "1 passed, 1 failed" in out
    assert not err
