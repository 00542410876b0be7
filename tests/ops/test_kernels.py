"""Every kernel runs, and every kernel compiles."""

import importlib
import json
import os
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import doccheck_ops
from doccheck_ops.declarations import DECLARATIONS
from ops.samples import FORWARDS, call_public, named_outputs, run_public, sample

triton = pytest.importorskip("triton")
tl = triton.language

from ops.sanitizer import launches_seen, sanitized  # noqa: E402

KERNELS = {
    f"{module.name.split('.')[1]}.{name}"
    for module in pkgutil.walk_packages(doccheck_ops.__path__, "doccheck_ops.")
    for name, value in vars(importlib.import_module(module.name)).items()
    if name.endswith("_kernel") and isinstance(value, triton.KernelInterface)
}

interpreter_only = pytest.mark.skipif(torch.cuda.is_available(), reason="needs Triton's interpreter")


def test_every_kernel_runs(triton_device):
    with launches_seen() as names:
        for name in DECLARATIONS:
            named_outputs(name, sample(name, triton_device, backend="triton"), backend="triton")
    assert set(names) == KERNELS


def test_every_kernel_compiles_for_three_gpus_without_spills():
    script = Path(__file__).with_name("compile_kernels.py")
    env = os.environ | {"TRITON_INTERPRET": "0"}
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, env=env)
    assert result.returncode == 0, result.stderr
    binaries = [json.loads(line) for line in result.stdout.splitlines()]
    for target in ("sm_80", "sm_90", "gfx942"):
        assert {binary["kernel"] for binary in binaries if binary["target"] == target and binary["bytes"]} == KERNELS
    assert [binary for binary in binaries if binary["spilled"]] == []
    streaming = {name for name in KERNELS if not name.startswith("ctc.")} | {
        "ctc.emissions_kernel",
        "ctc.backward_kernel",
    }
    assert {binary["kernel"] for binary in binaries if binary["vectorised"]} >= streaming - {"clip.norm_kernel"}


@pytest.mark.parametrize("name", FORWARDS)
@pytest.mark.parametrize(
    ("device", "interpret", "expected"),
    [
        ("cpu", "0", False),
        pytest.param("cpu", "1", True, marks=interpreter_only),
        pytest.param("cuda", "0", True, marks=pytest.mark.gpu),
    ],
)
def test_the_default_back_end(name, device, interpret, expected, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", interpret)
    with launches_seen() as names:
        run_public(name, sample(name, device))
    assert bool(names) == expected


def test_a_backward_keeps_the_back_end_of_its_forward(triton_device):
    arguments = sample("instance_norm", triton_device)
    arguments["x"].requires_grad_()
    y = call_public("instance_norm", arguments)
    with doccheck_ops.use_backend("torch"), launches_seen() as names:
        y.sum().backward()
    assert names == ["norm.backward_kernel"]


@interpreter_only
@pytest.mark.parametrize(("step", "message"), [(4, "store out of bounds"), (0, "two programs race")])
def test_the_sanitizer_catches_a_faulty_kernel(step, message, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")

    @triton.jit
    def faulty(out, step):
        tl.store(out + tl.program_id(0) * step + tl.arange(0, 4), 1.0)

    with sanitized(), pytest.raises(Exception, match=message):
        faulty[(2,)](torch.empty(8)[:7], step)
