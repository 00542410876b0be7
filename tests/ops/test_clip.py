import math
from functools import partial

import pytest
import torch

from doccheck_ops import ClipGradByGlobalNorm, clip_by_global_norm_, use_backend
from ops.parity import DTYPES, TOLERANCE, assert_near, moved


def assert_clips(tensors, clip_norm):
    before = [tensor.cpu().double().to_dense().clone() for tensor in tensors]
    expected = math.sqrt(sum(tensor.square().sum().item() for tensor in before))
    norm = clip_by_global_norm_(tensors, clip_norm)
    wide = any(tensor.dtype == torch.float64 for tensor in tensors)
    assert (norm.shape, norm.device) == ((), tensors[0].device)
    assert norm.dtype == (torch.float64 if wide else torch.float32)
    assert norm.item() == pytest.approx(expected, rel=2e-6, abs=0)
    for tensor, original in zip(tensors, before, strict=True):
        unscaled = tensor.cpu().double().to_dense() * (max(expected, clip_norm) / clip_norm)
        assert_near(unscaled, original, max(TOLERANCE[tensor.dtype], 2e-6))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("clip_norm", [3, 1e4])
def test_awkward_sizes(device, dtype, clip_norm):
    shapes = [(0,), (), (8192,), (0, 3), (3, 5463), (7, 3), (0,)]
    assert_clips([torch.randn(shape).to(device, dtype) for shape in shapes], clip_norm)


@pytest.mark.parametrize("auto_skip_clip", [None, True, False])
@pytest.mark.parametrize("clip_norm", [1.0, 1e4, math.inf])
def test_auto_skip_changes_no_result(device, auto_skip_clip, clip_norm):
    tensors = [torch.tensor([3.0, 4.0], device=device)]
    assert clip_by_global_norm_(tensors, clip_norm, auto_skip_clip=auto_skip_clip).item() == 5
    assert tensors[0].tolist() == (pytest.approx([0.6, 0.8]) if clip_norm == 1 else [3, 4])


@pytest.mark.parametrize("dtypes", [DTYPES[:3], DTYPES])
def test_mixed_dtypes(device, dtypes):
    assert_clips([torch.randn(100).to(device, dtype) for dtype in dtypes], 1.0)


def test_strided_tensors_and_nothing_between_their_elements(device):
    base = torch.randn(6, 9001, device=device)
    before = base.clone()
    channels_last = torch.randn(2, 3, 60, 50, device=device).to(memory_format=torch.channels_last)
    assert_clips(
        [base[:4, ::2], base[5, 2:], torch.randn(4, 5, device=device).T, channels_last], 1.0
    )
    assert torch.equal(base[:4, 1::2], before[:4, 1::2])
    assert torch.equal(
        base.flatten()[4 * 9001 : 5 * 9001 + 2], before.flatten()[4 * 9001 : 5 * 9001 + 2]
    )


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_sparse_gradients(device, dtype):
    repeated = torch.sparse_coo_tensor(
        [[0, 2, 0]], torch.randn(3, 4), (5, 4), check_invariants=True
    )
    tensors = [
        repeated,
        torch.eye(3).to_sparse(),
        torch.eye(4).to_sparse_csr(),
        torch.zeros(3).to_sparse(),
        torch.ones(2),
    ]
    assert_clips([tensor.to(device, dtype) for tensor in tensors], 0.5)


def test_a_sparse_tensor_without_values(device):
    assert_clips([torch.zeros(3).to_sparse().to(device)], 1.0)


@pytest.mark.parametrize(
    ("value", "dtype", "clip_norm"),
    [
        (6e4, torch.float16, 1.0),
        (6e4, torch.float16, 0.01),  # the scale is too small for float16
        (1e25, torch.float32, 1.0),
        (1e25, torch.bfloat16, 1.0),
        (1e-25, torch.float32, 1e-26),
        (0.0, torch.float32, 1.0),
    ],
)
def test_squares_neither_overflow_nor_vanish(device, value, dtype, clip_norm):
    assert_clips([torch.full((2,), value, dtype=dtype, device=device)], clip_norm)


@pytest.mark.parametrize(
    ("value", "dtype", "clip_norm", "norm"),
    [
        (3e38, torch.float32, 1.0, math.inf),
        (1e200, torch.float64, 1.0, 2e200),
        (1e308, torch.float64, 1.0, math.inf),
        (1e-200, torch.float64, 1e-201, 2e-200),
    ],
)
def test_a_finite_gradient_is_always_clipped(device, value, dtype, clip_norm, norm):
    grad = torch.full((4,), value, dtype=dtype, device=device)
    assert clip_by_global_norm_(grad, clip_norm).item() == pytest.approx(norm, abs=0)
    assert grad.tolist() == pytest.approx([clip_norm / 2] * 4, rel=1e-5, abs=0)


def test_thirty_million_elements_add_up():
    part = torch.rand(300_001)
    norm = clip_by_global_norm_(part.repeat(100), 1e9)
    assert norm.item() == pytest.approx(10 * part.double().norm().item(), rel=1e-6)


@pytest.mark.parametrize("auto_skip_clip", [None, True, False])
@pytest.mark.parametrize("bad", [math.inf, math.nan])
def test_a_non_finite_norm_touches_nothing(device, bad, auto_skip_clip):
    tensors = [torch.tensor([bad, bad, 2.0], device=device), torch.tensor([5.0], device=device)]
    before = [tensor.clone() for tensor in tensors]
    norm = clip_by_global_norm_(tensors, 1.0, auto_skip_clip=auto_skip_clip)
    assert norm.item() == pytest.approx(bad, nan_ok=True)
    torch.testing.assert_close(tensors, before, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("backend", ["native", "torch"])
def test_the_cpu_skips_the_multiply_unless_told_not_to(backend):
    grad = torch.ones(2)
    with use_backend(backend):
        clip_by_global_norm_([grad], 10.0)
        assert grad._version == 0
        clip_by_global_norm_([grad], 10.0, auto_skip_clip=False)
    assert grad._version > 0


def test_autograd_notices_the_write(device):
    grad = torch.ones(2, device=device)
    product = (torch.ones(2, device=device, requires_grad=True) * grad).sum()
    clip_by_global_norm_(grad, 0.1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


SHARING = {
    "a part": lambda base: [base[:1], base],
    "a view": lambda base: [base, base.view(-1), base.T],
    "expanded": lambda base: [base[0], base[1].expand(3, -1)],
    "unfolded": lambda base: [base.unfold(1, 3, 1)],
    "interleaved": lambda base: [base[:, ::2], base[:, 1::2]],
}


@pytest.mark.parametrize("name", SHARING)
def test_shared_memory_is_scaled_once(device, name):
    assert_clips(SHARING[name](torch.randn(4, 6, device=device)), 0.5)


def test_a_long_list_goes_through_the_dispatcher_to_the_same_result(device):
    """The tensors of the second call lie at the same addresses, and two of them overlap."""
    rows = torch.randn(40, 6, device=device)
    assert_clips(list(rows), 3.0)
    assert_clips([rows[:2].view(-1), *rows[1:]], 0.5)
    tied = torch.tensor([3.0, 4.0], device=device)
    assert clip_by_global_norm_([tied] * 40, 2.5).item() == 5
    assert tied.tolist() == [1.5, 2]


def test_shared_memory_in_a_compiled_call():
    torch.compiler.reset()
    base = torch.full((2, 2), 3.0)
    compiled = torch.compile(clip_by_global_norm_, fullgraph=True, backend="aot_eager")
    assert compiled([base, base.view(-1), base[0, :1]], 3.0).item() == pytest.approx(9)
    assert base.flatten().tolist() == pytest.approx([1] * 4)


def test_one_gradient_of_two_parameters_counts_for_both(device):
    first, second = (torch.nn.Parameter(torch.ones(2, device=device)) for _ in range(2))
    first.grad = second.grad = torch.ones(2, device=device)
    assert ClipGradByGlobalNorm(1.0)([first, second, first]).item() == pytest.approx(2)
    assert first.grad.tolist() == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (torch.nn.Parameter, "trainable.*clip_grad_norm_"),
        (lambda x: torch.nn.Parameter(x, requires_grad=False), "trainable"),
        (torch.Tensor.requires_grad_, "trainable"),
        (lambda x: x.requires_grad_()[:2], "autograd"),
        (lambda x: x.requires_grad_() * 1, "create_graph=True, scale out of place"),
    ],
    ids=["parameter", "frozen", "leaf", "view", "recorded"],
)
@pytest.mark.parametrize("grad_mode", [True, False])
def test_what_autograd_tracks_is_refused_with_nothing_changed(make, message, grad_mode):
    tensors = [torch.ones(3), make(torch.ones(3))]
    with (
        torch.set_grad_enabled(grad_mode),
        pytest.raises(ValueError, match=rf"tensors\[1\]: .*{message}"),
    ):
        clip_by_global_norm_(tensors, 0.1)
    assert all((tensor == 1).all() for tensor in tensors)


@pytest.mark.filterwarnings("error")
def test_the_class_refuses_gradients_in_the_place_of_parameters():
    with pytest.raises(ValueError, match=r"expected parameters.*clip_by_global_norm_"):
        ClipGradByGlobalNorm(1.0)([torch.ones(4)])
    assert ClipGradByGlobalNorm(1.0)(torch.nn.Linear(2, 2).requires_grad_(False).parameters()) == 0


@pytest.mark.parametrize(
    "clip", [ClipGradByGlobalNorm(1.0), partial(clip_by_global_norm_, clip_norm=1.0)]
)
def test_a_spent_generator_gives_a_warning_as_in_torch(clip):
    with pytest.warns(UserWarning, match="empty generator"):
        assert clip(tensor for tensor in ()) == 0


def test_a_tensor_listed_twice_counts_once(device):
    grad = moved(torch.tensor([3.0, 4.0]), device)
    norm = clip_by_global_norm_(iter([grad, grad]), 2.5)
    assert (norm.item(), norm.requires_grad, grad.tolist()) == (5, False, [1.5, 2])


def test_nothing_to_clip(device):
    assert clip_by_global_norm_([], 1.0).item() == 0
    assert clip_by_global_norm_([torch.ones(0, device=device)], 1.0).item() == 0


def test_the_class_passes_over_exempt_parameters(device):
    clipped, exempt, unused = (torch.nn.Parameter(torch.ones(2, device=device)) for _ in range(3))
    clipped.grad, exempt.grad = torch.tensor([[3.0, 4.0], [9.0, 9.0]], device=device)
    exempt.need_clip = False
    assert ClipGradByGlobalNorm(2.5)(iter([clipped, exempt, unused])).item() == 5
    assert (clipped.grad.tolist(), exempt.grad.tolist(), unused.grad) == ([1.5, 2], [9, 9], None)


@pytest.mark.parametrize("count", [1, 23])
def test_three_launches_and_no_read_by_the_host(triton_device, count, monkeypatch):
    from ops.sanitizer import launches_seen

    tensors = [
        torch.ones(index + 1, device=triton_device, dtype=DTYPES[index % 3])
        for index in range(count)
    ]
    for method in ("item", "__bool__", "__float__"):
        monkeypatch.setattr(torch.Tensor, method, lambda _: pytest.fail("the host read a tensor"))
    with launches_seen() as names:
        clip_by_global_norm_(tensors, 0.5)
    assert names == ["clip.squares_kernel", "clip.norm_kernel", "clip.scale_kernel"]


@pytest.mark.gpu
def test_no_synchronisation():
    tensors = [torch.ones(9000, device="cuda", dtype=dtype) for dtype in DTYPES[:3]]
    torch.cuda.set_sync_debug_mode("error")
    try:
        norm = clip_by_global_norm_(tensors, 1.0)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert norm.item() == pytest.approx(27000**0.5)


@pytest.mark.parametrize(
    ("tensors", "clip_norm", "error", "message"),
    [
        ([torch.ones(1)], 0.0, ValueError, "clip_norm: expected a number > 0"),
        ([torch.ones(1), None], 1.0, TypeError, r"tensors\[1\]: expected a tensor, got NoneType"),
        ([], math.nan, ValueError, "clip_norm: expected a number > 0"),
        ([torch.ones(1), torch.ones(1).long()], 1.0, TypeError, r"tensors\[1\]: expected float16"),
        (
            [torch.ones(1), torch.ones(1, device="meta")],
            1.0,
            ValueError,
            r"tensors\[1\]: expected .* device cpu",
        ),
    ],
)
def test_argument_errors(tensors, clip_norm, error, message):
    with pytest.raises(error, match=message):
        clip_by_global_norm_(tensors, clip_norm)
