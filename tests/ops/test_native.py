"""What is particular to the native kernels: threads, forks, formats, vector tails and the build."""

import itertools
import os
import shutil
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import doccheck_ops
from doccheck_ops import use_backend
from doccheck_ops.native import build, extension
from ops.parity import DTYPES, assert_parity
from ops.samples import DIFFERENTIABLE, FORWARDS, call_public, run_public, sample
from ops.watch import op_calls

pytestmark = pytest.mark.usefixtures("native")
swin = doccheck_ops.preln_layernorm_shift_partition


@pytest.fixture(params=[2, 3])
def _threads(request):
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(1)


def assert_as_reference(function, inputs, tolerance=None):
    def reference(*values):
        with use_backend("reference"):
            return function(*values)

    with use_backend("native"):
        assert_parity(function, reference, inputs, "cpu", tolerance)


@pytest.mark.parametrize("name", FORWARDS)
def test_the_cpu_uses_them_by_default_and_without_python(name, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    arguments = sample(name)
    monkeypatch.setattr(
        "doccheck_ops.registry.Op._compute", lambda *_: pytest.fail("the call went through Python")
    )
    assert all(result.isfinite().all() for result in run_public(name, arguments))


@pytest.mark.usefixtures("_threads")
@pytest.mark.parametrize(
    "shape", [(1, 1, 100_003), (1, 5, 30_001), (5, 3, 9001), (1, 70, 1501), (40, 9, 301)], ids=str
)
@pytest.mark.parametrize("channels_last", [False, True])
def test_instance_norm_on_several_threads(shape, channels_last):
    x = torch.randn(shape) + torch.linspace(0, 5, shape[2])
    x = x.mT.contiguous().mT if channels_last else x
    assert_as_reference(doccheck_ops.instance_norm, [x, *torch.randn(2, shape[1])])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("channels_last", [False, True])
def test_an_output_that_is_streamed_past_the_cache(dtype, channels_last):
    """That begins at 16 MiB, more than one sample. The odd length leaves planes unaligned."""
    x = torch.randn(2, 12, 750_001 // dtype.itemsize | 1, dtype=dtype)
    x, grad = (tensor.mT.contiguous().mT if channels_last else tensor for tensor in (x, x.flip(2)))

    def run(x, grad):
        y = doccheck_ops.instance_norm(x.requires_grad_())
        return torch.cat([y.detach(), *torch.autograd.grad(y, x, grad)], 1)

    with use_backend("native"):
        torch.testing.assert_close(
            run(x.detach(), grad), torch.cat(list(map(run, x.split(1), grad.split(1))))
        )


@pytest.mark.usefixtures("_threads")
def test_swin_on_several_threads():
    inputs = [*torch.randn(2, 7, 21 * 35, 27), *torch.randn(2, 27)]
    assert_as_reference(partial(swin, resolution=(21, 35), window_size=7, shift_size=3), inputs)


@pytest.mark.usefixtures("_threads")
def test_ctc_on_several_threads():
    labels = torch.randint(1, 5000, (7, 9)), torch.randint(20, 31, (7,)), torch.randint(0, 10, (7,))
    assert_as_reference(
        lambda logits: doccheck_ops.ctc_loss(logits, *labels), [torch.randn(30, 7, 5000)]
    )


def test_the_norm_of_gradients_does_not_depend_on_the_threads():
    grads, results = (
        [torch.randn(300_001), torch.randn(301, 999).bfloat16()[:, ::2], torch.randn(5).double()],
        [],
    )
    for threads in (3, 2, 1):
        torch.set_num_threads(threads)
        scaled = [
            torch.empty_strided(grad.shape, grad.stride(), dtype=grad.dtype).copy_(grad)
            for grad in grads
        ]
        results.append([doccheck_ops.clip_by_global_norm_(scaled, 1.0), *scaled])
        torch.testing.assert_close(results[-1], results[0], rtol=0, atol=0)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_length_of_tail(dtype):
    for size in range(2, 35):
        x, parameters = torch.randn(2, size, size + 3).to(dtype), torch.randn(2, size).to(dtype)
        assert_as_reference(doccheck_ops.instance_norm, [x, *parameters])
        assert_as_reference(doccheck_ops.instance_norm, [x.mT.contiguous().mT, *parameters])
        assert_as_reference(
            partial(swin, resolution=(1, size), window_size=1), [x, None, None, None]
        )
        labels = torch.arange(size)[None] % 2 + 1, [size + 2], [size]
        logits = torch.randn(size + 2, 1, size + 1).to(dtype)
        assert_as_reference(
            lambda logits, labels=labels: doccheck_ops.ctc_loss(logits, *labels), [logits]
        )
        guarded = torch.ones(size + 16, dtype=dtype)
        assert doccheck_ops.clip_by_global_norm_(
            guarded[8:-8], size**0.5 / 2
        ).item() == pytest.approx(size**0.5)
        assert guarded.tolist() == pytest.approx([1] * 8 + [0.5] * size + [1] * 8)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_every_half_precision_number_is_read_and_rounded_as_in_torch(dtype):
    x = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype).view(1, 1, -1)
    for residual in (None, x.roll(1), x.roll(700), x.flip(2), x):
        summed, _ = swin(x, residual, None, None, resolution=(1, 1), window_size=1)
        torch.testing.assert_close(
            summed, x if residual is None else x + residual, rtol=0, atol=0, equal_nan=True
        )


@pytest.mark.parametrize("keep", [lambda grad: grad, torch.Tensor.detach, torch.Tensor.numpy])
def test_the_norm_overwrites_no_gradient_that_a_hook_has_kept(keep):
    x, factors, kept = torch.randn(2, 3, 8).requires_grad_(), torch.randn(2, 3, 8), []
    y = doccheck_ops.instance_norm(x)
    y.register_hook(lambda grad: kept.append(keep(grad)))
    (y * factors).sum().backward()
    assert torch.equal(torch.as_tensor(kept[0]), factors)


@pytest.mark.parametrize("shared", [False, True])
def test_the_norm_overwrites_no_gradient_that_another_node_needs(shared):
    """An add hands the same tensor to both of its terms, and a view hands on its memory."""
    x, factors, results = torch.randn(2, 3, 8).requires_grad_(), torch.randn(2, 3, 8), []
    for norm in (doccheck_ops.instance_norm, torch.nn.functional.instance_norm):
        y = x.sin() + norm(x) + norm(x.cos()).view(2, 3, 8) if shared else norm(x)
        results.append(torch.autograd.grad((y * factors).sum(), x))
    torch.testing.assert_close(*results)


def test_a_nan_with_all_bits_set_stays_a_nan_in_bfloat16():
    weight = torch.tensor([-1], dtype=torch.int32).view(torch.float32)
    assert doccheck_ops.instance_norm(torch.randn(1, 1, 20).bfloat16(), weight).isnan().all()


@pytest.mark.parametrize("dtype", DTYPES[1:], ids=str)
def test_transposed_input_is_packed_exactly(dtype):
    for rows, columns in itertools.product([2, 7, 33, 300], [3, 8, 67, 700]):
        x = torch.randn(2, columns, rows).to(dtype).mT
        assert torch.equal(swin(x, None, None, None, resolution=(1, rows), window_size=1)[0], x)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_an_input_that_is_swapped_before_the_backward_is_refused(name):
    arguments = sample(name)
    swapped = arguments["weight" if "weight" in arguments else "logits"].requires_grad_()
    output = call_public(name, arguments)
    swapped.data = swapped.data[:1]
    with pytest.raises(ValueError, match="expected"):
        (output[1] if isinstance(output, tuple) else output).sum().backward()


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_a_checkpoint_whose_first_run_was_watched(name):
    """The profiler sends a call through the dispatcher, but not its recomputation."""
    arguments = sample(name)

    def watched(name, arguments):
        with torch.autograd.profiler.profile():
            return checkpoint(call_public, name, arguments, use_reentrant=False)

    torch.testing.assert_close(run_public(name, arguments, watched), run_public(name, arguments))


@pytest.mark.parametrize("name", FORWARDS)
def test_python_threads_may_call_at_the_same_time(name):
    arguments = sample(name)
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda _: run_public(name, arguments), range(40)))
    torch.testing.assert_close(results, [results[0]] * 40, rtol=0, atol=0)


def test_they_take_no_gpu_or_meta_tensor():
    from doccheck_ops.backend import backend_for_call

    with pytest.raises(RuntimeError, match="needs CPU tensors, got tensors on meta"):
        backend_for_call("native", [torch.ones(1, device="meta")])


@pytest.mark.slow
def test_the_kernels_without_avx2():
    """This is the code that an Arm CPU gets. It takes a build of its own."""
    selection = ["-m", "", "-k", "native and not without_avx2", Path(__file__).parent]
    env = os.environ | {"ATEN_CPU_CAPABILITY": "default"}
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *selection], capture_output=True, text=True, env=env
    )
    assert result.returncode == 0, result.stdout[-5000:]


THREADS_AND_FORKS = """
import os, signal, torch

def norm():
    import doccheck_ops
    return doccheck_ops.instance_norm(x)[0, 0, 0].item()

def in_child():
    if (pid := os.fork()) == 0:
        signal.alarm(60)
        os._exit(abs(norm() - expected) > 1e-4)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

torch.set_num_threads(2)
x = torch.randn(4, 4, 100_000)
expected = torch.nn.functional.instance_norm(x)[0, 0, 0].item()
import numpy
threads = len(os.listdir("/proc/self/task"))
before_import = in_child()
norm()
print(before_import, len(os.listdir("/proc/self/task")) <= threads, in_child())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_they_start_no_threads_and_run_in_a_forked_child():
    env = os.environ | {"TRITON_INTERPRET": "0"}
    result = subprocess.run(
        [sys.executable, "-c", THREADS_AND_FORKS], capture_output=True, text=True, env=env
    )
    assert result.stdout == "0 True 0\n", result.stderr


@pytest.fixture
def unloaded(monkeypatch, tmp_path):
    """Makes the process look as if it had not loaded the kernels, with an empty cache."""
    for name, value in {"loaded": None, "_failure": None, "_warned": False}.items():
        monkeypatch.setattr(extension, name, value)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    monkeypatch.delenv("CXX", raising=False)
    return tmp_path / "doccheck_ops"


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("PATH", "", r"no C\+\+ compiler was found"),
        ("CXX", "no-such-compiler", "the compiler that CXX names, no-such-compiler, was not found"),
        ("CXX", "sh -c 'echo too old >&2; exit 1'", "failed:\ntoo old"),
    ],
)
def test_without_a_compiler_the_torch_path_runs_and_says_so_once(
    unloaded, monkeypatch, variable, value, cause
):
    monkeypatch.setenv(variable, value)
    with pytest.warns(UserWarning, match=f"without its native CPU kernels.*{cause}") as caught:
        warnings.simplefilter("always")
        for name in FORWARDS:
            arguments = sample(name)
            actual = run_public(name, arguments)
            with use_backend("torch"):
                torch.testing.assert_close(actual, run_public(name, arguments), rtol=0, atol=0)
        norm = torch.nn.InstanceNorm1d(2)
        doccheck_ops.accelerate(norm)
        assert op_calls(lambda: norm(torch.randn(2, 3))) == {}
    assert len([warning for warning in caught if "native" in str(warning.message)]) == 1
    with (
        use_backend("native"),
        pytest.raises(RuntimeError, match=f"native back end is not available.*{cause}"),
    ):
        doccheck_ops.clip_by_global_norm_(torch.ones(2), 1.0)


@pytest.fixture
def builds(monkeypatch):
    """Replaces the build by a copy of the real one, and lists where each went."""
    targets, built = [], extension.module().__file__

    def copy(_, target):
        targets.append(Path(shutil.copy(built, target.with_suffix(".part"))).replace(target))

    monkeypatch.setattr(build, "_build", copy)
    return targets


def test_one_build_serves_all_and_replaces_a_damaged_one(builds, unloaded, monkeypatch, caplog):
    unloaded.mkdir()
    (unloaded / f"native-{build._fingerprint()}.so").write_text("damaged")
    with ThreadPoolExecutor(3) as threads:
        assert all(
            hasattr(module, "ctc_loss") for module in threads.map(lambda _: build.load(), range(3))
        )
    monkeypatch.setenv("PATH", "")
    build.load()
    assert [target.parent for target in builds] == [unloaded]
    assert caplog.messages == [f"doccheck_ops is compiling its CPU kernels into {unloaded}"]


@pytest.mark.parametrize("fraction", [0, 0.01, 0.5, 0.99])
def test_a_truncated_library_is_rebuilt(builds, unloaded, fraction):
    whole = Path(build.load().__file__)
    # The process has mapped that file, so the damage is done to a copy in its place.
    content = whole.read_bytes()
    whole.unlink()
    whole.write_bytes(content[: int(len(content) * fraction)])
    assert hasattr(build.load(), "ctc_loss")
    assert (builds, whole.read_bytes()) == ([whole, whole], content)


def test_builds_that_are_long_unused_are_pruned(builds, unloaded):
    current = Path(build.load().__file__)
    stale = ["native-old.so", "native-old.so.sha256", "native-old.so.lock"]
    kept = ["native-recent.so", "native-recent.so.sha256", "notes.txt"]
    for name in stale + kept:
        (unloaded / name).touch()
    (unloaded / "native-unfinished-1").mkdir()
    long_ago = time.time() - 31 * 24 * 3600
    for path in set(unloaded.iterdir()) - {unloaded / "native-recent.so"}:
        os.utime(path, (long_ago, long_ago))
    build.load()
    others = {path.name for path in unloaded.iterdir() if not path.name.startswith(current.name)}
    assert (others, builds) == (set(kept), [current])
    assert current.stat().st_mtime > long_ago + 1


def test_a_cache_that_cannot_be_written(builds, unloaded):
    unloaded.write_text("a file is in the way")
    assert hasattr(build.load(), "ctc_loss")
    assert not builds[0].exists()


def test_another_torch_or_cpu_gets_another_build(monkeypatch):
    names = {build._fingerprint()}
    monkeypatch.setattr(torch, "__version__", "9")
    names.add(build._fingerprint())
    other = "AVX2" if "-mavx2" not in build._kernel_flags() else "DEFAULT"
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: other)
    assert len(names | {build._fingerprint()}) == 3
