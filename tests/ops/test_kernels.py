"""Every kernel runs, and every kernel compiles."""

import importlib

import pytest
import torch

import doccheck_ops
from doccheck_ops.declarations import DECLARATIONS
from ops.binaries import assert_fast, compiled
from ops.samples import FORWARDS, call_public, named_outputs, run_public, sample

triton = pytest.importorskip("triton")
tl = triton.language

from ops.sanitizer import launches_seen, sanitized  # noqa: E402

MODULES = [
    f"{package}.kernels"
    for package in {declaration.package for declaration in DECLARATIONS.values()}
]
KERNELS = {
    f"{module.split('.')[0]}.{name}"
    for module in MODULES
    for name, value in vars(importlib.import_module(f"doccheck_ops.{module}")).items()
    if name.endswith("_kernel") and isinstance(value, triton.KernelInterface)
}

interpreter_only = pytest.mark.skipif(
    torch.cuda.is_available(), reason="needs Triton's interpreter"
)


def test_every_kernel_runs(triton_device):
    with launches_seen() as names:
        for name in DECLARATIONS:
            named_outputs(name, sample(name, triton_device, backend="triton"), backend="triton")
    assert set(names) == KERNELS


def test_every_kernel_compiles_without_spills_or_scalar_streams():
    binaries = compiled("one", "sm_90", "bfloat16")
    assert {binary["kernel"] for binary in binaries} == KERNELS
    assert_fast(binaries)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("target", ["sm_80", "sm_90", "gfx942"])
def test_so_does_every_variant(target, dtype):
    binaries = compiled("all", target, dtype)
    assert {binary["kernel"] for binary in binaries} == KERNELS
    assert len(binaries) > 100
    assert_fast(binaries)


@pytest.mark.parametrize(
    "shape", [(1, 32, 128, 128, 128), (2, 32, 128, 128, 128), (1, 3, 2048, 2048)], ids=str
)
@pytest.mark.parametrize("channels_last", [False, True])
def test_a_few_large_planes_still_fill_a_gpu(shape, channels_last):
    from doccheck_ops.norm.tiling import tiling_of

    x = torch.empty(shape[0], *shape[2:], shape[1], device="meta").movedim(-1, 1)
    tiling = tiling_of(x if channels_last else x.contiguous())
    assert tiling.plane_blocks * -(-tiling.size // tiling.span) >= 4 * 132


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
@pytest.mark.parametrize(
    ("step", "message"), [(4, "store out of bounds"), (0, "two programs race")]
)
def test_the_sanitizer_catches_a_faulty_kernel(step, message, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")

    @triton.jit
    def faulty(out, step):
        tl.store(out + tl.program_id(0) * step + tl.arange(0, 4), 1.0)

    with sanitized(), pytest.raises(Exception, match=message):
        faulty[(2,)](torch.empty(8)[:7], step)


@interpreter_only
@pytest.mark.parametrize("warps", [0, 3, 64])
def test_the_sanitizer_refuses_what_the_compiler_would(warps, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")

    @triton.jit
    def harmless(out):
        tl.store(out, 1.0)

    with sanitized(), pytest.raises(AssertionError, match="num_warps must be a power of 2"):
        harmless[(1,)](torch.empty(1), num_warps=warps)


def test_the_tiny_blocks_of_the_long_target_test_compile():
    assert "ctc.lattice_kernel" in {
        binary["kernel"] for binary in compiled("tiny", "sm_90", "float32")
    }
