import math
from functools import partial

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from doccheck_ops import CTCLoss, ctc_loss
from doccheck_ops.backend import current_backend
from ops.parity import DTYPES, assert_near, assert_parity

TARGETS = torch.tensor([[1, 1, 2, 1], [3, 2, 0, 0], [0, 0, 0, 0]])
INPUT_LENGTHS, TARGET_LENGTHS = [7, 4, 3], [4, 2, 0]
LABELS = TARGETS, INPUT_LENGTHS, TARGET_LENGTHS


def compare(logits, device, labels=LABELS, tolerance=None, **options):
    options = {"reduction": "none"} | options
    return assert_parity(
        lambda logits: ctc_loss(logits, labels[0].to(device), *labels[1:], **options),
        lambda logits: F.ctc_loss(logits.log_softmax(-1), *labels, **options),
        [logits],
        device,
        tolerance,
    )


def loss_and_gradient(logits, device, labels=LABELS, **options):
    logits = logits.detach().to(device).requires_grad_()
    loss = ctc_loss(logits, *labels, **{"reduction": "none"} | options)
    return loss.detach().cpu(), torch.autograd.grad(loss.sum(), logits)[0].cpu()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_dtypes(device, dtype):
    loss, grad = compare(torch.randn(7, 3, 5).to(dtype), device)
    assert loss.dtype == (torch.float64 if dtype == torch.float64 else torch.float32)
    assert not grad[4:, 1].any()


@pytest.mark.parametrize(
    ("frames", "batch", "vocabulary", "size"),
    [(1, 1, 2, 1), (9, 2, 2, 4), (4, 2, 2100, 3), (85, 1, 40, 70)],
    ids=str,
)
def test_awkward_shapes(device, frames, batch, vocabulary, size):
    targets = torch.randint(1, vocabulary, (batch, size))
    labels = (
        targets,
        [frames - sample for sample in range(batch)],
        [size - sample for sample in range(batch)],
    )
    assert compare(torch.randn(frames, batch, vocabulary), device, labels)[0].isfinite().all()


@pytest.mark.parametrize("size", [7, 8, 13])
def test_a_target_longer_than_a_block(triton_device, monkeypatch, size):
    monkeypatch.setattr("doccheck_ops.ctc.kernels.block_size", lambda *_: 4)
    targets = torch.tensor([[1, 2, 3, 2, 2, 1, 3, 1, 2, 2, 3, 1, 1]])
    assert (
        compare(torch.randn(size + 4, 1, 4), triton_device, (targets, [size + 4], [size]))[0]
        .isfinite()
        .all()
    )


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_long_utterance_keeps_its_gradient_accurate(device):
    compare(
        torch.randn(2000, 2, 30),
        device,
        (torch.randint(1, 30, (2, 1100)), [2000, 1500], [1100, 700]),
        1e-4,
    )


@pytest.mark.parametrize("reduction", ["sum", "mean"])
def test_torchs_reductions_with_the_blank_last(device, reduction):
    compare(
        torch.randn(7, 3, 5),
        device,
        (TARGETS - (TARGETS > 0).int(), *LABELS[1:]),
        reduction=reduction,
        blank=4,
    )


@pytest.mark.parametrize(("reduction", "divisor"), [("batch", 3), ("frames", 14)])
def test_averaging_reductions_scale_loss_and_gradient(reduction, divisor):
    logits = torch.randn(7, 3, 5)
    expected = [result / divisor for result in loss_and_gradient(logits, "cpu", reduction="sum")]
    torch.testing.assert_close(
        list(loss_and_gradient(logits, "cpu", reduction=reduction)), expected
    )


@pytest.mark.parametrize("reduction", ["none", "sum"])
@pytest.mark.parametrize(
    ("grad_norm", "divisor"),
    [("times", torch.tensor(INPUT_LENGTHS)[:, None]), ("batch_size", 3), ("total_logits_len", 14)],
)
def test_grad_norm_scales_only_the_gradient(reduction, grad_norm, divisor):
    run = partial(loss_and_gradient, torch.randn(7, 3, 5), "cpu", reduction=reduction)
    (plain_loss, plain_grad), (loss, grad) = run(), run(grad_norm=grad_norm)
    torch.testing.assert_close(loss, plain_loss, rtol=2e-7, atol=0)
    torch.testing.assert_close(grad, plain_grad / divisor)


@pytest.mark.parametrize("reduction", ["mean", "batch", "frames"])
def test_grad_norm_with_an_average_is_refused(reduction):
    for call in (CTCLoss, partial(ctc_loss, torch.ones(7, 3, 5), *LABELS)):
        with pytest.raises(ValueError, match="normalise the gradient twice"):
            call(reduction=reduction, grad_norm="times")


@pytest.mark.parametrize("options", [{}, {"zero_infinity": True}, {"grad_norm": "times"}], ids=str)
def test_impossible_alignments_and_no_frames(device, options):
    logits = torch.randn(4, 4, 5)
    labels = torch.tensor([[1, 1, 2, 1]] * 4), [4, 0, 0, 1], [4, 1, 0, 1]
    losses, grad = loss_and_gradient(logits, device, labels, **options)
    impossible = 0.0 if options.get("zero_infinity") else math.inf
    assert losses.tolist() == pytest.approx(
        [impossible, impossible, 0.0, -logits[0, 3].log_softmax(0)[1].item()]
    )
    assert not grad[:, :3].any()
    torch.testing.assert_close(grad[0, 3], logits[0, 3].softmax(0) - torch.eye(5)[1])


@pytest.mark.parametrize(("frames", "batch", "size"), [(0, 2, 1), (3, 0, 2), (3, 2, 0)], ids=str)
def test_empty_axes(device, frames, batch, size):
    logits = torch.randn(frames, batch, 4)
    labels = torch.ones(batch, size, dtype=torch.int64), [frames] * batch, [0] * batch
    loss, grad = loss_and_gradient(logits, device, labels, reduction="batch")
    torch.testing.assert_close(loss, -logits.log_softmax(2)[..., 0].sum() / max(batch, 1))
    torch.testing.assert_close(grad, (logits.softmax(2) - torch.eye(4)[0]) / max(batch, 1))


@pytest.mark.parametrize(
    "change", [lambda x: 400 * x, lambda x: x + 1e4], ids=["times-400", "plus-10000"]
)
def test_extreme_logits(device, change):
    compare(change(torch.randn(7, 3, 5)), device)


def test_masked_classes(device):
    logits = torch.randn(7, 3, 2100)
    logits[..., 4:] = logits[0, 0, 0] = logits[3, 0, 1] = logits[1, 1, 2] = -math.inf
    logits[2, 1, :2048], logits[2, 1, 3] = -math.inf, 0.0
    losses, grad = loss_and_gradient(logits, device)
    finite = logits.double().clamp(min=-1e4).requires_grad_()  # torch's own gradient is NaN at -inf
    expected = F.ctc_loss(finite.log_softmax(2), *LABELS, reduction="none")
    assert_near(losses, expected, 1e-5)
    assert_near(grad, torch.autograd.grad(expected.sum(), finite)[0], 1e-5)
    assert not grad[logits.isinf()].any()


def test_padding_may_hold_anything(device):
    logits = torch.randn(7, 3, 5)
    expected = loss_and_gradient(logits, device)
    logits[4:, 1], logits[3:, 2] = math.nan, math.inf
    labels = torch.tensor([[1, 1, 2, 1], [3, 2, -100, 2], [10**12, -1, 0, 0]]), *LABELS[1:]
    torch.testing.assert_close(loss_and_gradient(logits, device, labels), expected, rtol=0, atol=0)


def test_a_nan_spoils_its_own_sample_only(device):
    logits = torch.randn(7, 3, 5)
    logits[2, 0, 4] = math.nan
    losses, grad = loss_and_gradient(logits, device, zero_infinity=True)
    assert losses.isnan().tolist() == grad.isnan().any(2).any(0).tolist() == [True, False, False]


@pytest.mark.parametrize("order", [(1, 0, 2), (2, 1, 0)], ids=["batch-first", "classes-first"])
def test_strided_inputs(device, order):
    logits = torch.randn(7, 3, 5).permute(order).contiguous().permute(order)
    lengths = torch.tensor([INPUT_LENGTHS, TARGET_LENGTHS], dtype=torch.int32).T.contiguous().T
    compare(logits, device, (TARGETS.int().T.contiguous().T, *lengths))


CONCATENATED = torch.tensor([1, 1, 2, 1, 3, 2])


@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_concatenated_targets(device, reduction):
    compare(
        torch.randn(7, 3, 5),
        device,
        (CONCATENATED, INPUT_LENGTHS, TARGET_LENGTHS),
        reduction=reduction,
    )


@pytest.mark.parametrize("frames", [7, 2])
def test_concatenated_targets_compile_whole(frames):
    """With two frames, the first target is longer than the rows of a compiled graph."""
    torch.compiler.reset()
    logits, labels = (
        torch.randn(frames, 3, 5),
        (CONCATENATED, torch.tensor([frames, 2, 2]), torch.tensor(TARGET_LENGTHS)),
    )
    compiled = torch.compile(ctc_loss, fullgraph=True, backend="aot_eager")
    expected = F.ctc_loss(logits.log_softmax(2), *labels, reduction="none")
    torch.testing.assert_close(compiled(logits, *labels, reduction="none"), expected)


@pytest.mark.parametrize("reduction", ["none", "mean"])
@pytest.mark.parametrize("form", [torch.tensor, lambda length: (length,)], ids=["scalar", "tuple"])
def test_unbatched_input(device, reduction, form):
    loss, _ = compare(
        torch.randn(7, 5), device, (TARGETS[0], form(6), form(4)), reduction=reduction
    )
    assert loss.shape == ()


@pytest.mark.parametrize(
    "form",
    [
        np.array,
        partial(np.array, dtype=np.uint32),
        lambda lengths: np.array(lengths[::-1])[::-1],
        lambda lengths: list(np.array(lengths)),
        lambda lengths: list(torch.tensor(lengths)),
        tuple,
    ],
    ids=["array", "unsigned", "reversed", "numpy-scalars", "tensor-scalars", "tuple"],
)
def test_other_forms_of_lengths(device, form):
    logits = torch.randn(7, 3, 5)
    actual = loss_and_gradient(logits, device, (TARGETS, form(INPUT_LENGTHS), form(TARGET_LENGTHS)))
    torch.testing.assert_close(actual, loss_and_gradient(logits, device))


@pytest.mark.parametrize("vocabulary", [7, 29, 263])
@pytest.mark.parametrize("batch_first", [False, True])
def test_rows_at_every_alignment(device, vocabulary, batch_first):
    logits = torch.randn(3, 7, vocabulary).transpose(0, 1)
    compare(logits if batch_first else logits.contiguous(), device)


def test_log_probabilities_are_taken_as_torch_takes_them(device):
    from doccheck_ops.ctc.api import reduced_loss

    scores = torch.randn(7, 3, 5).log_softmax(2)
    # The reference has torch's gradient only where the probabilities add up to one.
    scores[..., 0] -= 0.0 if current_backend() == "reference" else 0.7
    assert_parity(
        lambda scores: reduced_loss(scores, LABELS, 0, "mean", None, False, normalized=True),
        lambda scores: F.ctc_loss(scores, *LABELS),
        [scores],
        device,
    )


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend="aot_eager")


def with_mapped_labels(loss):
    def mapped(logits, *labels):
        pairs = [torch.stack([tensor, tensor]) for tensor in labels]
        return torch.func.vmap(loss, (None, 0, 0, 0))(logits, *pairs)

    return mapped


@pytest.mark.parametrize(
    "transform", [compiled, torch.func.grad, torch.func.jacfwd, with_mapped_labels]
)
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ((TARGETS.flatten(), INPUT_LENGTHS, TARGET_LENGTHS), "add up to the 12 labels"),
        ((CONCATENATED, INPUT_LENGTHS, [4, 4, 0]), "add up to the 6 labels"),
        ((TARGETS, [7, 8, 3], TARGET_LENGTHS), r"input_lengths\[1\]"),
        ((TARGETS, INPUT_LENGTHS, [5, 2, 0]), r"target_lengths\[0\]"),
        ((TARGETS + 2, INPUT_LENGTHS, TARGET_LENGTHS), r"targets\[1, 0\]"),
    ],
    ids=["too many", "too few", "frames", "labels", "class"],
)
def test_values_are_checked_under_a_compiler_or_a_transform(transform, labels, message):
    with pytest.raises(ValueError, match=message):
        transform(ctc_loss)(torch.randn(7, 3, 5), *map(torch.as_tensor, labels))


@pytest.mark.parametrize("targets", [TARGETS, CONCATENATED], ids=["padded", "concatenated"])
def test_labels_may_be_mapped(targets):
    logits, labels = torch.randn(7, 3, 5), (targets, *map(torch.tensor, LABELS[1:]))
    expected = ctc_loss(logits, *labels).expand(2)
    torch.testing.assert_close(with_mapped_labels(ctc_loss)(logits, *labels), expected)


def test_a_class_masked_by_the_lowest_number(device):
    logits = torch.randn(7, 3, 5)
    logits[..., 4] = logits[1, 0, 2] = logits[2, 1, 0] = torch.finfo().min
    compare(logits, device)


def test_an_fx_trace_holds_one_call():
    traced = torch.fx.symbolic_trace(CTCLoss(reduction="sum"))
    logits = torch.randn(7, 3, 5)
    assert [node.target for node in traced.graph.nodes if node.op == "call_function"] == [ctc_loss]
    torch.testing.assert_close(traced(logits, *LABELS), ctc_loss(logits, *LABELS, reduction="sum"))


@pytest.mark.parametrize("device", ["torch", "native", "triton"], indirect=True)
def test_no_log_probabilities_are_kept(device):
    logits, saved = torch.randn(7, 3, 50, device=device, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        CTCLoss()(logits, *LABELS)
    assert {tensor.data_ptr() for tensor in saved if tensor.numel() >= logits.numel()} == {
        logits.data_ptr()
    }


def test_unchecked_values_lead_no_kernel_out_of_bounds(triton_device, monkeypatch):
    """Values cannot be checked while a CUDA graph is captured. The kernels clamp them."""
    logits = torch.randn(4, 2, 5)
    expected = loss_and_gradient(
        logits, triton_device, (torch.tensor([[4, 1], [1, 1]]), [4, 0], [2, 0])
    )
    monkeypatch.setattr("doccheck_ops.ctc.labels.values_are_readable", lambda _: False)
    labels = torch.tensor([[10**10, 1], [-7, -7]]), [10**6, -3], [10**6, -3]
    torch.testing.assert_close(loss_and_gradient(logits, triton_device, labels), expected)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"logits": torch.ones(7)}, ValueError, r"logits: expected shape \(T, B, V\) or \(T, V\)"),
        (
            {"targets": TARGETS[:2]},
            ValueError,
            r"targets: expected padded labels of shape \(3, S\)",
        ),
        (
            {"targets": TARGETS.flatten()},
            ValueError,
            "target_lengths: expected .* add up to the 12 labels",
        ),
        ({"targets": TARGETS.tolist()}, TypeError, "targets: expected a tensor, got list"),
        ({"input_lengths": [7.0, 4.0, 3.0]}, TypeError, "input_lengths: expected integers"),
        ({"input_lengths": None}, TypeError, "input_lengths: expected integers"),
        ({"targets": TARGETS.float()}, TypeError, "targets: expected integers"),
        ({"targets": TARGETS + 2}, ValueError, r"targets\[1, 0\]: expected .* < V = 5 .* got 5"),
        ({"targets": -TARGETS}, ValueError, r"targets\[0, 0\]: expected .* got -1"),
        ({"blank": 2}, ValueError, r"targets\[0, 2\]: expected .* other than the blank"),
        ({"blank": 5}, ValueError, "blank: expected 0 <= blank < V = 5"),
        (
            {"input_lengths": [7, 8, 3]},
            ValueError,
            r"input_lengths\[1\]: expected 0 <= length <= T = 7, got 8",
        ),
        ({"input_lengths": [7, 4]}, ValueError, r"input_lengths: expected shape \(3,\)"),
        (
            {"target_lengths": [4, 2, -1]},
            ValueError,
            r"target_lengths\[2\]: expected 0 <= length <= S = 4",
        ),
        ({"reduction": "average"}, ValueError, "reduction: expected one of"),
        ({"grad_norm": "frames"}, ValueError, "grad_norm: expected None or one of"),
    ],
)
def test_argument_errors(device, change, error, message):
    arguments = {"logits": torch.ones(7, 3, 5, device=device), "targets": TARGETS}
    with pytest.raises(error, match=message):
        ctc_loss(
            **arguments
            | {"input_lengths": INPUT_LENGTHS, "target_lengths": TARGET_LENGTHS}
            | change
        )
