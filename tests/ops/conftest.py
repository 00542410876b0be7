"""Without a GPU, the Triton kernels run in Triton's interpreter.

Without a C++ compiler, the tests of the native kernels are skipped. Without torch, nothing here is
collected.
"""

import importlib.util
import os
from contextlib import ExitStack
from unittest import mock

import pytest

HAS_TRITON = importlib.util.find_spec("triton") is not None

if importlib.util.find_spec("torch") is None:
    collect_ignore_glob = ["*.py"]
else:
    import torch

    HAS_GPU = torch.cuda.is_available()
    if HAS_TRITON and not HAS_GPU:
        # Triton reads the variable as it is imported. Left set, it would reach the subprocesses of
        # other tests.
        with mock.patch.dict(os.environ, TRITON_INTERPRET="1"):
            for package in ("clip", "ctc", "norm", "swin"):
                importlib.import_module(f"doccheck_ops.{package}.kernels")


def pytest_itemcollected(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    uses_triton = "triton_device" in item.fixturenames or "triton" in map(
        parameters.get, ("device", "kernels")
    )
    # With this keyword, .ci/gpu leaves out the tests that would not touch its GPU.
    if not (uses_triton or item.get_closest_marker("gpu")):
        item.extra_keyword_matches.add("needs_no_gpu")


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
def native():
    """Gives the native module. A missing tool skips the test, but a broken build fails it."""
    from doccheck_ops.native import build, extension

    try:
        return extension.module()
    except build.BuildError as error:
        if not isinstance(error.__cause__, build.MissingToolError):
            raise
        pytest.skip(str(error))


@pytest.fixture(autouse=True)
def _native_if_a_parameter_names_it(request):
    parameters = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    if "native" in map(parameters.get, ("backend", "kernels")):
        request.getfixturevalue("native")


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


@pytest.fixture(
    params=[
        "reference",
        "torch",
        "native",
        "native-dispatched",
        "triton",
        pytest.param("torch-cuda", marks=pytest.mark.gpu),
    ]
)
def device(request):
    """Selects each back end in turn, and gives the device to test it on."""
    from doccheck_ops import use_backend

    if request.param == "triton":
        yield request.getfixturevalue("triton_device")
        return
    backend, _, variant = request.param.partition("-")
    with use_backend(backend), ExitStack() as stack:
        if backend == "native":
            module = request.getfixturevalue("native")
        if variant == "dispatched":  # The raw ops, as a compiled model runs them.
            for name in [name for name in vars(module) if name.startswith("eager_")]:
                stack.enter_context(mock.patch.object(module, name, lambda *_: None))
        yield "cuda" if variant == "cuda" else "cpu"
