"""Without a GPU, the kernels run in Triton's interpreter. Without torch, nothing here is collected."""

import importlib.util
import os
from unittest import mock

import pytest

HAS_TRITON = importlib.util.find_spec("triton") is not None

if importlib.util.find_spec("torch") is None:
    collect_ignore_glob = ["*.py"]
else:
    import torch

    HAS_GPU = torch.cuda.is_available()
    if HAS_TRITON and not HAS_GPU:
        # Triton reads the variable as it is imported. Left set, it would reach the subprocesses of other tests.
        with mock.patch.dict(os.environ, TRITON_INTERPRET="1"):
            for package in ("clip", "ctc", "norm", "swin"):
                importlib.import_module(f"doccheck_ops.{package}.kernels")


@pytest.fixture(autouse=True)
def _seeded_and_on_its_device(request):
    if request.node.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("needs a GPU")
    torch.manual_seed(0)


@pytest.fixture(autouse=True, scope="module")
def _one_thread():
    """The tensors are small, and a second thread only spins when the tests run in parallel."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def triton_device():
    """Selects the Triton back end. In the interpreter, every memory access is also checked."""
    if not HAS_TRITON:
        pytest.skip("needs Triton")
    from doccheck_ops import use_backend
    from ops.sanitizer import sanitized

    with use_backend("triton"):
        if HAS_GPU:
            yield "cuda"
        else:
            with mock.patch.dict(os.environ, TRITON_INTERPRET="1"), sanitized():
                yield "cpu"


@pytest.fixture(params=["reference", "torch", "triton", pytest.param("torch-cuda", marks=pytest.mark.gpu)])
def device(request):
    """Selects each back end in turn, and gives the device to test it on."""
    from doccheck_ops import use_backend

    if request.param == "triton":
        yield request.getfixturevalue("triton_device")
    else:
        backend, _, device = request.param.partition("-")
        with use_backend(backend):
            yield device or "cpu"
