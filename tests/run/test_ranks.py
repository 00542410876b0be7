"""Examples on several ranks. Most meet through files or a socket, and need no framework."""

import io
import signal
import socket
import sys

import pytest

from doccheck.compare.labels import share_of
from doccheck.model import limits
from support import NEEDS_GPU, documented, is_alive, linux_only, module_with, wait_for

ON_RANK = ">>> import os, time\n>>> rank = int(os.environ['RANK'])\n"
TWO = ">>> # doctest: +RANKS(2)\n" + ON_RANK  # The next statement is on line 8.
DISTRIBUTED = ">>> # doctest: +REQUIRES(env:DISTRIBUTED)\n" + ON_RANK
TORCH = """
import os, types
def count():
    return len([name for name in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if name])
cuda = types.SimpleNamespace(
    is_available=lambda: count() > 0, device_count=count, get_device_name=lambda n: "Toy"
)
cuda.set_device = lambda number: setattr(cuda, "current", number)
"""


def reasons(result):
    return [example.get("reason") for example in result.examples]


@pytest.mark.parametrize(
    ("want", "first", "second"),
    [
        ("3", "3", "3"),
        ("top\n0 # Rank 0\n1   #rank 1\nend", "top\n0\nend", "top\n1\nend"),
        ("only # Rank 1", "", "only"),
        (
            "t([[1],\n   [2]]) # Rank 0\nt([[3],\n   [4]]) # Rank 1",
            "t([[1],\n   [2]])",
            "t([[3],\n   [4]])",
        ),
        ("t([[1],\n   [2]]) # Rank 0\n   [4]]) # Rank 1", "t([[1],\n   [2]])", "t([[1],\n   [4]])"),
        ("'# Rank 0'\na# Rank 1", "'# Rank 0'\na# Rank 1", "'# Rank 0'\na# Rank 1"),
    ],
)
def test_each_rank_has_its_share_of_the_output(want, first, second):
    assert (share_of(want, 0), share_of(want, 1)) == (first, second)


def test_output_is_judged_rank_by_rank(project):
    raises = (
        "Traceback (most recent call last): # Rank 0\nZeroDivisionError: ... # Rank 0\n1 # Rank 1"
    )
    result = project.run(
        module_with(
            TWO + f">>> rank * 10\n0 # Rank 0\n10 # Rank 1\n>>> 1 // rank\n{raises}\n>>> 7\n7",
            TWO + ">>> rank\n0\n>>> rank\n5 # Rank 0\n6 # Rank 1",
            ON_RANK.replace("['RANK']", ".get('RANK', 0)") + ">>> rank\n0 # Rank 0",
        )
    )
    assert result.statuses == ["passed", "failed", "failed"]
    assert [example.get("ranks") for example in result.examples] == [2, 2, None]
    assert "rank 1: output differs" in result.out
    assert "ranks 0, 1: output differs" in result.out
    assert "+ 1 # Rank 1" in result.out


@pytest.mark.parametrize("isolation", ["fork", "spawn"])
def test_ranks_get_the_variables_of_a_launcher_and_one_folder(project, isolation):
    example = """\
>>> import socket
>>> now = os.environ["PADDLE_TRAINER_ID"], os.environ["PADDLE_TRAINERS_NUM"]
>>> AT_IMPORT == now == (str(rank), "2")
True
>>> endpoints = os.environ["PADDLE_TRAINER_ENDPOINTS"].split(",")
>>> endpoints.index(os.environ["PADDLE_CURRENT_ENDPOINT"]) == rank
True
>>> address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
>>> if rank == 0:
...     server = socket.socket(); server.bind(address); server.listen(); os.mkdir("ready")
...     print(server.accept()[0].recv(2))
... else:
...     while not os.path.isdir("ready"):
...         time.sleep(0.01)
...     socket.create_connection(address).sendall(b"hi")
b'hi' # Rank 0"""
    top = "import os\nAT_IMPORT = os.environ['LOCAL_RANK'], os.environ['WORLD_SIZE']\n"
    result = project.run(
        top + module_with(*[TWO + example] * 2), "--isolation", isolation, "-j", 4, "--timeout", 20
    )
    assert result.statuses == ["passed"] * 2, result.out


def test_distributed_holds_under_the_flag_or_the_directive(project):
    size = ">>> os.environ['WORLD_SIZE']\n"
    source = module_with(
        DISTRIBUTED + size + "'3'",
        ">>> # doctest: +RANKS(2)\n" + DISTRIBUTED + size + "'2'",
        DISTRIBUTED + ">>> rank\n3 # Rank 3",
        ">>> import os\n>>> 'RANK' in os.environ\nFalse",
    )
    assert project.run(source).statuses == ["skipped", "passed", "skipped", "passed"]
    result = project.run(source, "--ranks", 3)
    assert result.statuses == ["passed", "passed", "skipped", "passed"]
    assert reasons(result)[2] == "requires env:DISTRIBUTED with --ranks 4 or more"
    assert "[2 ranks]" in project.call("list", "sample.py").out


def test_the_rank_that_gives_up_is_named_and_ends_the_others(project):
    waits = "\n>>> time.sleep(600)"
    lacks = "RuntimeError('Backend gloo does not support alltoall')"
    result = project.run(
        module_with(
            TWO + ">>> 1 / (1 - rank)" + waits,
            TWO + ">>> os._exit(7) if rank else 1 / 0",
            TWO + ">>> import unittest\n>>> if rank: raise unittest.SkipTest('no disk')" + waits,
            TWO + f">>> if rank: raise {lacks}" + waits,
        ),
        *("-j", 8),
    )
    assert result.statuses == ["failed", "crashed", "skipped", "skipped"]
    assert result.examples[0]["failure_line"] == 8
    assert reasons(result) == [
        "rank 1: ZeroDivisionError: division by zero",
        "rank 1: the process exited with code 7",
        "skipped itself: no disk",
        "gloo does not support alltoall",
    ]


def test_a_module_that_one_rank_cannot_import(project):
    result = project.run("import os\nassert os.environ['RANK'] == '0'\n" + documented(TWO))
    assert (result.statuses, reasons(result)) == (
        ["error"],
        ["rank 1: cannot import sample: AssertionError"],
    )


def test_a_module_that_reads_the_port_on_import(project):
    top = "import os\nPORT = os.environ['MASTER_PORT']\n"
    assert project.run(
        top + documented(TWO + ">>> PORT == os.environ['MASTER_PORT']\nTrue")
    ).statuses == ["passed"]


def holding(project):
    """Each rank starts a child, listens at its port, and writes both down."""
    return f"""\
>>> import socket, subprocess, sys; sleeps = [sys.executable, "-c", "import time; time.sleep(600)"]
>>> child = subprocess.Popen(sleeps, start_new_session=True)
>>> port = int(os.environ["PADDLE_CURRENT_ENDPOINT"].split(":")[1])
>>> server = socket.create_server(("127.0.0.1", port)); os.chdir({str(project.folder)!r})
>>> os.mkdir(f"held-{{os.getpid()}}-{{child.pid}}-{{port}}")
"""


def assert_all_is_let_go(project, count):
    held = [[*map(int, path.name.split("-")[1:])] for path in project.folder.glob("held-*")]
    assert len(held) == count
    for pid, child, port in held:
        wait_for(lambda: not is_alive(pid) and not is_alive(child))  # noqa: B023
        socket.create_server(("127.0.0.1", port)).close()


@linux_only
def test_a_deadlock_shows_the_line_of_each_rank_and_leaves_nothing(project):
    waits = (
        ">>> if rank == 0:\n...     time.sleep(600)\n... elif rank == 1:\n...     time.sleep(700)"
    )
    result = project.run(
        documented(TWO.replace("(2)", "(3), +TIMEOUT(2)") + holding(project) + waits)
    )
    assert reasons(result) == [
        "still running after 2 s (rank 0 at line 14; rank 1 at line 16; rank 2 finished)"
    ]
    assert "rank 1, line 16: ...     time.sleep(700)" in result.out
    assert_all_is_let_go(project, 3)


@linux_only
def test_ctrl_c_leaves_nothing(project):
    project.write("sample.py", documented(TWO + holding(project) + ">>> time.sleep(600)"))
    process = project.start("run", "sample.py")
    wait_for(lambda: len(list(project.folder.glob("held-*"))) == 2)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode == 130
    assert_all_is_let_go(project, 2)


@pytest.mark.parametrize(
    ("example", "line", "message"),
    [
        *(
            (f">>> 1  # doctest: +RANKS{text}", 5, "a whole number from 1 to 64")
            for text in ("", "(0)", "(1.5)", "(65)")
        ),
        (">>> 1  # doctest: -RANKS", 5, "cannot be turned off"),
        (TWO + ">>> # doctest: +RANKS(3)", 8, "RANKS(3) contradicts RANKS(2)"),
        (TWO + ">>> rank\n1 # Rank 1\n2 # Rank 2", 10, "there is no rank 2"),
    ],
)
def test_a_bad_directive_is_an_error_that_lint_reports(project, example, line, message):
    assert project.run(documented(example)).statuses == ["error"]
    [found] = project.call("lint", "sample.py").report["diagnostics"]
    assert (found["rule"], found["line"]) == ("unknown-directive", line)
    assert message in found["message"]


def test_update_labels_what_differs_between_ranks(project):
    old = TWO + ">>> print(rank, 5, sep='\\n\\n')\n7\n>>> 2 + 2\n0 # Rank 0\n1 # Rank 1"
    labelled = (
        "0 # Rank 0\n<BLANKLINE> # Rank 0\n5 # Rank 0\n1 # Rank 1\n<BLANKLINE> # Rank 1\n5 # Rank 1"
    )
    new = TWO + f">>> print(rank, 5, sep='\\n\\n')\n{labelled}\n>>> 2 + 2\n4"
    assert project.run(documented(old), "--update").statuses == ["passed"]
    assert (project.folder / "sample.py").read_text() == documented(new)


def test_the_debugger_opens_on_the_rank_that_fails(project, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("p f'here is {rank}'\nc\n"))
    result = project.run(documented(TWO + ">>> 1 / (1 - rank)\n>>> time.sleep(600)"), "--pdb")
    assert "here is 1" in result.out
    assert result.out.count("rank 1: ZeroDivisionError") == 1
    assert reasons(result) == ["rank 1: ZeroDivisionError: division by zero"]


def test_under_the_debugger_a_setup_that_hangs_still_times_out(project, monkeypatch):
    monkeypatch.setattr(limits, "IMPORT_GRACE_SECONDS", 3)
    flags = "--pdb", "--timeout", "1", "--setup", "import time; time.sleep(600)"
    assert project.run(documented(TWO), *flags).statuses == ["timeout"]


def test_each_rank_gets_a_gpu(project, tmp_path, monkeypatch):
    (tmp_path / "site/torch").mkdir(parents=True)
    (tmp_path / "site/torch/__init__.py").write_text(TORCH)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    project.configure('frameworks = ["torch"]')
    sees = """\
>>> import torch
>>> os.environ["CUDA_VISIBLE_DEVICES"], os.environ["PADDLE_DISTRI_BACKEND"]
('5,7', 'nccl')
>>> torch.cuda.current == int(os.environ["FLAGS_selected_gpus"]) == rank
True"""
    source = module_with(NEEDS_GPU + TWO + sees, NEEDS_GPU + TWO.replace("(2)", "(3)"), TWO + sees)
    result = project.run(source)
    assert result.statuses == ["passed", "skipped", "failed"]
    assert reasons(result)[1] == "requires env:GPU for each rank"
    assert project.run(source, "--device", "gpu").statuses == ["passed", "skipped", "passed"]


def test_an_example_takes_a_job_for_each_rank(project):
    lock = repr(str(project.folder / "lock"))
    holds = (
        f">>> import os, time\n"
        f">>> if os.getenv('RANK') != '1': os.mkdir({lock}); time.sleep(0.1); os.rmdir({lock})"
    )
    assert (
        project.run(module_with(TWO + holds, TWO + holds, holds), "-j", 2).statuses
        == ["passed"] * 3
    )
