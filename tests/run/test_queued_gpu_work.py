"""A kernel fails only after its launch has returned, so a worker waits at the end of an example."""

import pytest

from support import NEEDS_GPU, PASSING, documented, module_with

# As in CUDA, the error of a kernel is raised by every later wait for its GPU.
DRIVER = """
import os
kernels = {}
def launch(kernel, gpu=0):
    kernels[gpu] = kernel
def count():
    return len([name for name in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if name])
def wait(gpu=0):
    if gpu not in kernels:
        raise RuntimeError(f"started CUDA on GPU {gpu}")
    if kernels[gpu] == "faulty":
        raise RuntimeError("CUDA error: device-side assert triggered")
"""
TORCH = """
from types import SimpleNamespace
from driver import count, kernels, launch, wait
cuda = SimpleNamespace(is_available=lambda: True, device_count=count, synchronize=wait)
cuda.is_initialized = lambda: bool(kernels)
_C = SimpleNamespace(_cuda_hasPrimaryContext=kernels.__contains__)
"""
CUPY = """
import ctypes, os
from types import SimpleNamespace
from driver import count, kernels, launch, wait
def get_count(answer):
    answer._obj.value = count() if kernels else 0
def get_state(gpu, flags, answer):
    if gpu in kernels:
        answer._obj.value = 1
def load(name):
    if os.getenv("IS_ROCM"):
        raise OSError(name)
    return SimpleNamespace(cuDeviceGetCount=get_count, cuDevicePrimaryCtxGetState=get_state)
ctypes.CDLL = load
cuda = SimpleNamespace(runtime=SimpleNamespace(deviceSynchronize=wait))
cuda.Device = lambda gpu: SimpleNamespace(synchronize=lambda: wait(gpu))
"""
NEEDS_GPUS = ">>> # doctest: +REQUIRES(env:MULTI_GPU)\n"
LAUNCH = NEEDS_GPU + ">>> import torch\n>>> torch.launch({!r})\n"
HAS_FAILED = "GPU work that this example started has failed"
EXPECTS_THE_ERROR = (
    ">>> torch.cuda.synchronize()\nTraceback (most recent call last):\nRuntimeError: ..."
)


@pytest.fixture
def machine(project, tmp_path, monkeypatch):
    """The project, beside stand-ins for the frameworks that see three GPUs."""
    (site := tmp_path / "site").mkdir()
    for name, source in (("driver", DRIVER), ("torch", TORCH), ("cupy", CUPY)):
        (site / f"{name}.py").write_text(source)
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2")
    project.configure('frameworks = ["torch"]')
    return project


@pytest.mark.parametrize("isolation", ["fork", "spawn", "shared"])
def test_a_faulty_kernel_fails_its_own_example_only(machine, isolation):
    source = module_with(LAUNCH.format("faulty") + PASSING, LAUNCH.format("sound"))
    result = machine.run(source, "--isolation", isolation, "-j", 1)
    assert result.statuses == ["failed", "passed"]
    assert result.examples[0]["reason"].startswith(HAS_FAILED)
    line = source.split("\n").index("        >>> 2 * 3") + 1
    assert f"sample.py:{line}" in result.out


@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_each_gpu_that_was_used_is_waited_for_and_no_other(machine, name):
    start = f"{NEEDS_GPUS}>>> from {name} import launch\n"
    result = machine.run(
        module_with(
            start + ">>> launch('sound', 0); launch('faulty', 2)",
            start + ">>> launch('sound', 1)",
            start,
        )
    )
    assert result.statuses == ["failed", "passed", "passed"]
    assert "device-side assert" in result.examples[0]["reason"]


def test_an_error_that_was_expected_is_not_reported_again(machine):
    source = module_with(LAUNCH.format("faulty") + EXPECTS_THE_ERROR, LAUNCH.format("sound"))
    assert machine.run(source, "--isolation", "shared", "-j", 1).statuses == ["passed"] * 2


def test_an_error_that_was_expected_does_not_help_the_next_example_pass(machine, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    stale = f"{NEEDS_GPU}>>> import torch\n>>> _ = torch.kernels.setdefault(0, 'sound')\n"
    source = module_with(LAUNCH.format("faulty") + EXPECTS_THE_ERROR, stale + EXPECTS_THE_ERROR)
    assert machine.run(source, "--isolation", "shared", "-j", 1).statuses == ["passed", "failed"]


def test_another_error_that_was_expected_excuses_no_kernel(machine):
    raises = ">>> int('a')\nTraceback (most recent call last):\nValueError: ..."
    assert machine.run(documented(LAUNCH.format("faulty") + raises)).statuses == ["failed"]


def test_under_rocm_cupy_is_asked_only_in_an_example_that_has_a_gpu(machine, monkeypatch):
    monkeypatch.setenv("IS_ROCM", "1")
    source = module_with(NEEDS_GPU + ">>> import cupy; cupy.launch('faulty')", ">>> import cupy")
    assert machine.run(source).statuses == ["failed", "passed"]


def test_what_only_has_the_name_of_a_framework_is_no_fault(project):
    project.write("torch.py", "")
    mocks = ">>> import sys, unittest.mock\n>>> sys.modules['torch'] = unittest.mock.Mock()"
    assert project.run(module_with(">>> import torch", mocks)).statuses == ["passed"] * 2


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["torch", "cupy"])
@pytest.mark.parametrize("gpu", [0, 1])
def test_on_real_gpus(project, name, gpu):
    pytest.importorskip(name)
    if pytest.importorskip("torch").cuda.device_count() <= gpu:
        pytest.skip(f"needs {gpu + 1} GPUs" if gpu else "needs a GPU")
    launches = {
        "torch": f"y = torch.ones(2).cuda({gpu})[torch.tensor([AT]).cuda({gpu})]",
        "cupy": f"with cupy.cuda.Device({gpu}):\n"
        "...     y = cupy.ElementwiseKernel('raw T x', 'T y', 'y = x[AT]')"
        "(cupy.ones(2), cupy.ones(1))",
    }
    example = f"{NEEDS_GPUS if gpu else NEEDS_GPU}>>> import {name}\n>>> {launches[name]}"
    source = module_with(example.replace("AT", str(2**40)), example.replace("AT", "1"))
    assert project.run(source, "--device", "gpu").statuses == ["failed", "passed"]
