"""The last elements of tensors with more than 2**31 of them.

A GPU runs each op whole. The interpreter runs only the last programs of each launch, and since
memory that is never touched is never committed, the tensors cost next to nothing.
"""

import pytest
import torch
from torch.nn import functional as F

import doccheck_ops
from ops.parity import TOLERANCE, assert_near

interpreter = pytest.importorskip("triton.runtime.interpreter")

# One worker takes them all, since no two fit into a GPU's memory at once.
pytestmark = pytest.mark.xdist_group("large")

LIMIT = 2**31


@pytest.fixture
def last_programs(triton_device, monkeypatch):
    """Returns a function that sets how many programs of a launch the interpreter runs."""

    def keep(count):
        def last(*bounds):
            whole = range(*bounds)
            return whole[-count:] if len(whole) > 1000 else whole

        monkeypatch.setattr(interpreter, "range", last, raising=False)

    return keep


def huge(shape, device):
    """Random in the last entry of the first axis, and zero elsewhere."""
    tensor = (torch.zeros if device == "cuda" else torch.empty)(
        shape, dtype=torch.float16, device=device
    )
    assert tensor[:-1].numel() >= LIMIT
    tensor[-1].normal_()
    return tensor


def assert_same_end(function, inputs, grad, order=1):
    """The last sample comes out of the huge batch as it does alone, through the reference."""

    def derivatives(inputs, grad):
        leaves = [tensor.detach().requires_grad_() for tensor in inputs]
        results = [function(*leaves)]
        for _ in range(order):
            results += torch.autograd.grad(
                results[-1], leaves[0], grad.view_as(results[-1]), create_graph=True
            )
        return results

    actual = derivatives(inputs, grad)
    with doccheck_ops.use_backend("reference"):
        expected = derivatives([tensor[-1:].float() for tensor in inputs], grad[-1:].float())
    for got, wanted in zip(actual, expected, strict=True):
        assert_near(got[-len(wanted) :], wanted, TOLERANCE[torch.float16])


@pytest.mark.parametrize(
    "layout", [lambda x: x, lambda x: x.mT], ids=["contiguous", "channels-last"]
)
def test_instance_norm(triton_device, last_programs, layout):
    last_programs(4)
    x, grad = (layout(huge((2**19 + 1, 64, 64), triton_device)) for _ in range(2))
    assert_same_end(doccheck_ops.instance_norm, [x], grad, order=2)


def test_swin(triton_device, last_programs, monkeypatch):
    def windows(x, residual):
        geometry = {"resolution": (2, 4), "window_size": 2, "shift_size": 1}
        return doccheck_ops.preln_layernorm_shift_partition(x, residual, None, None, **geometry)[1]

    last_programs(2)
    if (
        triton_device == "cpu"
    ):  # a program for each tile, without adding up all their parameter gradients
        monkeypatch.setattr("doccheck_ops.swin.kernels._MOST_BACKWARD_PROGRAMS", LIMIT)
        monkeypatch.setattr(torch.Tensor, "sum", lambda shares, _: shares[-1].clone())
    x, residual, grad = (huge((2**20 + 1, 8, 256), triton_device) for _ in range(3))
    assert_same_end(windows, [x, residual], grad)


def test_ctc(triton_device, last_programs):
    last_programs(3)
    frames, vocabulary = 2**17 + 1, 2**14
    logits = huge((frames, 1, vocabulary), triton_device)
    # The forward reads rows that lie far apart, and the backward writes the last row of a huge
    # gradient.
    labels = torch.tensor([[5]]), [2], [1]
    spread = logits[:: frames - 1]
    expected = F.ctc_loss(spread.cpu().double().log_softmax(2), *labels)
    assert_near(doccheck_ops.ctc_loss(spread, *labels), expected, TOLERANCE[torch.float32])

    classes, posterior = (
        torch.tensor([[0, 5]]).to(triton_device),
        torch.full((frames, 1, 2), 0.5).to(triton_device),
    )
    normalizers = torch.zeros_like(posterior)
    normalizers[-1, 0, 1] = logits[-1].float().logsumexp(1).item()
    inputs = posterior.new_ones(1), logits, classes, posterior, normalizers
    grad = torch.ops.doccheck_ops.ctc_loss_grad(*inputs, False, backend="triton")
    expected = logits[-1].float().softmax(1).scatter_add(1, classes, -posterior[-1])
    assert_near(grad[-1], expected, TOLERANCE[torch.float16])


def test_clip(triton_device, last_programs, monkeypatch):
    last_programs(1)
    monkeypatch.setattr(
        torch.Tensor, "new_empty", torch.Tensor.new_zeros
    )  # for the programs that do not run
    grad = huge((2**18 + 1, 2**13), triton_device)
    before = grad[-1].double()
    assert_near(
        doccheck_ops.clip_by_global_norm_(grad, 1.0), before.norm(), TOLERANCE[torch.float32]
    )
    assert_near(grad[-1], before / before.norm(), TOLERANCE[torch.float16])
