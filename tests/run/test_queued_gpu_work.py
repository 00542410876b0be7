"""A kernel fails only after its launch has returned, so a worker waits at the end of an example."""

import pytest

from support import NEEDS_GPU, PASSING, documented, module_with

# As in CUDA, the error of a kernel is raised by every later wait in the process.
TORCH = """
import types
kernels = []
def synchronize():
    if "faulty" in kernels:
        raise RuntimeError("CUDA error: device-side assert triggered")
cuda = types.SimpleNamespace(is_available=lambda: True, device_count=lambda: 1)
cuda.is_initialized, cuda.synchronize = lambda: bool(kernels), synchronize
"""
CUPY = """
import types
def fail():
    raise RuntimeError("cudaErrorIllegalAddress")
cuda = types.SimpleNamespace(runtime=types.SimpleNamespace(deviceSynchronize=fail))
"""
LAUNCH = NEEDS_GPU + ">>> import torch\n>>> torch.kernels.append({!r})\n"


@pytest.fixture(autouse=True)
def gpu(project, tmp_path, monkeypatch):
    (site := tmp_path / "site").mkdir()
    (site / "torch.py").write_text(TORCH)
    (site / "cupy.py").write_text(CUPY)
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    project.configure('frameworks = ["torch"]')


@pytest.mark.parametrize("isolation", ["fork", "spawn", "shared"])
def test_a_faulty_kernel_fails_its_own_example_only(project, isolation):
    source = module_with(LAUNCH.format("faulty") + PASSING, LAUNCH.format("sound"))
    result = project.run(source, "--isolation", isolation, "-j", 1)
    assert result.statuses == ["failed", "passed"]
    assert result.examples[0]["reason"].startswith("GPU work that this example started has failed")
    line = source.split("\n").index("        >>> 2 * 3") + 1
    assert f"sample.py:{line}" in result.out


def test_an_error_that_was_expected_is_not_reported_again(project):
    waits = ">>> torch.cuda.synchronize()\nTraceback (most recent call last):\nRuntimeError: ..."
    source = module_with(LAUNCH.format("faulty") + waits, LAUNCH.format("sound"))
    assert project.run(source, "--isolation", "shared", "-j", 1).statuses == ["passed"] * 2


def test_another_error_that_was_expected_excuses_no_kernel(project):
    raises = ">>> int('a')\nTraceback (most recent call last):\nValueError: ..."
    assert project.run(documented(LAUNCH.format("faulty") + raises)).statuses == ["failed"]


def test_cupy_is_asked_only_in_an_example_that_has_a_gpu(project):
    source = module_with(NEEDS_GPU + ">>> import cupy", ">>> import cupy")
    assert project.run(source).statuses == ["failed", "passed"]


def test_a_module_that_only_has_the_name_of_a_framework_is_no_fault(project):
    project.write("torch.py", "")
    assert project.run(documented(">>> import torch")).statuses == ["passed"]
