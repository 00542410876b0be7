"""What a real GPU machine can do to a run, played by stand-ins for frameworks and the driver."""

import os

import pytest

from doccheck.config import Settings
from doccheck.run.machine import valid_entries
from doccheck.run.process import Launcher
from doccheck.run.recipes import environment
from support import NEEDS_GPU, PASSING, documented, is_alive, linux_only, module_with

# GPU 1 is full, and GPU 2 takes down the process that uses it.
TORCH = """
import os, types
def visible():
    return [name for name in os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",") if name]
def ones(size, device):
    if visible()[0] == "1":
        raise RuntimeError("CUDA error: out of memory")
    if visible()[0] == "2":
        os._exit(9)
    return types.SimpleNamespace(sum=lambda: types.SimpleNamespace(item=lambda: 1))
cuda = types.SimpleNamespace(is_available=lambda: bool(visible()))
cuda.device_count = lambda: len(visible())
version = types.SimpleNamespace(hip=os.getenv("TOY_HIP"))
"""
LISTING = "GPU 0: Toy (UUID: GPU-aa11)\nGPU 1: Toy (UUID: GPU-ab22)"
posix_only = pytest.mark.skipif(
    os.name != "posix", reason="the stand-in for nvidia-smi is a shell script"
)


@pytest.fixture
def site(project, monkeypatch):
    project.write("../site/torch/__init__.py", TORCH)
    project.write("../site/bin/nvidia-smi", f"#!/bin/sh\necho '{LISTING}'\n").chmod(0o755)
    monkeypatch.setenv("PYTHONPATH", str(project.folder.parent / "site"))
    monkeypatch.setenv("PATH", str(project.folder.parent / "site/bin"), prepend=os.pathsep)
    for name in ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    project.configure('frameworks = ["torch"]')


def test_a_bad_gpu_is_left_out_with_its_reason(project, site, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,2,3")
    sees = f"{NEEDS_GPU}>>> import os; os.environ['CUDA_VISIBLE_DEVICES']\n'3'"
    result = project.run(
        module_with(sees, sees, f">>> # doctest: +REQUIRES(env:MULTI_GPU)\n{PASSING}")
    )
    assert result.statuses == ["passed", "passed", "skipped"]
    assert result.report["warnings"] == [
        "GPU 1 is left out: torch: RuntimeError: CUDA error: out of memory",
        "GPU 2 is left out: torch: the process exited with code 9",
    ]
    assert "warning: GPU 1 is left out" in result.out
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    refused = project.run(documented(PASSING), "--device", "gpu")
    assert (refused.code, "out of memory" in refused.err) == (2, True)


def test_only_rocm_reads_hips_list(project, site, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4")
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "5")
    assert project.call("devices").report["gpus"] == ["4"]
    monkeypatch.setenv("TOY_HIP", "6.0")
    assert project.call("devices").report["gpus"] == ["5"]


@pytest.mark.parametrize(
    ("listed", "shown"),
    [
        ("1, 0", "1 0"),
        ("0,-1,1", "0"),
        ("2,0", ""),
        ("1,none,0", "1"),
        ("0,0", ""),
        ("GPU-ab,GPU-a,GPU-aa", "GPU-ab"),
    ],
)
def test_the_list_ends_at_its_first_invalid_entry(listed, shown):
    assert valid_entries(listed, ["GPU-aa11", "GPU-ab22"]) == tuple(shown.split())


@posix_only
def test_the_driver_is_asked_where_no_framework_speaks_for_the_gpus(project, site, monkeypatch):
    project.write("../site/torch/version.py", "cuda = None\nhip = None\nxpu = None\n")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,7,0")
    project.write(
        "../site/torch/__init__.py", "import types\ncuda = types.SimpleNamespace(is_available=bool)"
    )
    project.write("../site/cupy/__init__.py", "")
    assert project.call("devices").report["gpus"] == ["1"]
    project.configure("frameworks = []")
    result = project.call("devices")
    assert (result.report["gpus"], "--device cpu" in result.out) == (["1"], False)


def test_variables_that_would_undo_hiding_or_renumbering(monkeypatch):
    monkeypatch.setenv("FLAGS_selected_gpus", "3")
    monkeypatch.setenv("JAX_PLATFORMS", "cuda")
    hidden, shown = environment(Settings()), environment(Settings(), ["GPU"], ["3"])
    assert (hidden["JAX_PLATFORMS"], shown["JAX_PLATFORMS"]) == ("cpu", "cuda")
    assert "flags_selected_gpus" not in map(str.lower, (*hidden, *shown))
    assert environment(Settings(env={"JAX_PLATFORMS": "tpu,cuda"}))["JAX_PLATFORMS"] == "tpu"


def test_an_exit_for_want_of_a_gpu_gets_the_hint(project):
    log = "os.write(2, b'E1 place.cc:1] Cannot use GPU because there is no GPU detected.')"
    result = project.run(
        module_with(f">>> import os; {log}; os._exit(255)", ">>> import os; os._exit(255)")
    )
    assert [(found["status"], "env:GPU" in found["hint"]) for found in result.examples] == [
        ("crashed", True),
        ("crashed", False),
    ]


@linux_only
@pytest.mark.parametrize("isolation", ["fork", "spawn"])
def test_a_gpu_is_handed_on_only_when_its_last_user_has_ended(
    project, site, monkeypatch, isolation
):
    users, end, outliving = project.write("users", ""), Launcher.end, []

    def end_and_look(launcher, worker):
        end(launcher, worker)
        outliving.extend(pid for pid in users.read_text().split() if is_alive(pid))

    monkeypatch.setattr(Launcher, "end", end_and_look)
    # Memory makes a process slow to die, as a GPU does.
    holds = f"{NEEDS_GPU}>>> import os, time\n>>> memory = b'x' * 100_000_000\n"
    notes = f">>> print(os.getpid(), *children, file=open({str(users)!r}, 'a'), flush=True)\n"
    crashes = f"{holds}>>> children = [os.fork() or time.sleep(60)]\n{notes}>>> os._exit(1)"
    result = project.run(
        module_with(f"{holds}>>> children = []\n{notes}", crashes),
        "-j",
        1,
        "--isolation",
        isolation,
    )
    assert (result.statuses, len(users.read_text().split()), outliving) == (
        ["passed", "crashed"],
        3,
        [],
    )


@pytest.mark.parametrize(
    ("call", "needs_gpu"),
    [
        ('Model.from_pretrained("a", device_map="cuda")', True),
        ('Model.from_pretrained("a", device_map={"": 0})', True),
        ('pipeline("a", device=0)', True),
        ('Model.from_pretrained("a", device_map="auto")', False),
        ('Model.from_pretrained("a", device_map={"": "cpu"})', False),
        ('pipeline("a", device=-1)', False),
        ("sounddevice.play([], device=0)", False),
        ('dict(device_map="cuda")', False),
    ],
)
def test_lint_knows_how_transformers_asks_for_a_gpu(project, call, needs_gpu):
    project.write(
        "m.py",
        documented(
            f">>> import sounddevice\n>>> from transformers import Model, pipeline\n>>> {call}"
        ),
    )
    assert project.call("lint", "--select", "undeclared-device").code == needs_gpu
