"""What the CTC loss and its backward accept and return.

Three intermediates carry the forward's work to the backward. ``classes``, ``(B, S + 1)``, holds the
blank and then the target of each sample. ``posterior``, ``(T, B, S + 1)``, holds the probability
that a frame emits each of them. A frame's posterior adds up to one, or is all zero if the frame is
padding or the sample has no alignment. ``normalizers``, ``(T, B, 2)``, holds what turns a frame's
logits into log-probabilities: the largest logit, and the log of the sum of exponentials measured
from it. They are kept apart, since adding them would round away the second.

With ``normalized``, the logits already are log-probabilities and the normalizers are zero, as in
``F.ctc_loss``. With ``allow_blank``, a blank in a target is a label like any other, as it is there
too.
"""

import torch
from torch import Tensor

from doccheck_ops.arguments import expect_float, expect_floats, expect_shape
from doccheck_ops.ctc.labels import checked_targets
from doccheck_ops.precision import wide_dtype

Outputs = tuple[Tensor, Tensor, Tensor, Tensor]

_INTEGER_DTYPES = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)


def expect_integers(name: str, tensor: Tensor) -> None:
    if tensor.dtype not in _INTEGER_DTYPES and tensor.numel():
        raise TypeError(f"{name}: expected integers, got {tensor.dtype}")


def _check_logits(logits: Tensor) -> None:
    expect_float("logits", logits)
    if logits.dim() != 3:
        raise ValueError(f"logits: expected shape (T, B, V) or (T, V), got {tuple(logits.shape)}")


def check_ctc_loss(
    logits: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    blank: int,
    *_: object,
) -> None:
    _check_logits(logits)
    batch, vocabulary = logits.shape[1:]
    if targets.dim() != 2 or targets.shape[0] != batch:
        raise ValueError(
            f"targets: expected padded labels of shape ({batch}, S), or 1-D labels, "
            f"got {tuple(targets.shape)}"
        )
    if not input_lengths.shape == target_lengths.shape == (batch,):
        expect_shape("input_lengths", input_lengths, (batch,))
        expect_shape("target_lengths", target_lengths, (batch,))
    for name, tensor in (
        ("targets", targets),
        ("input_lengths", input_lengths),
        ("target_lengths", target_lengths),
    ):
        expect_integers(name, tensor)
        if not tensor.is_cpu and tensor.device != logits.device:
            raise ValueError(
                f"{name}: expected a tensor on device {logits.device} or cpu, "
                f"got one on {tensor.device}"
            )
    if not 0 <= blank < vocabulary:
        raise ValueError(f"blank: expected 0 <= blank < V = {vocabulary}, got {blank}")


def checked_labels(
    logits: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    blank: int,
    allow_blank: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """Check the values of the integer tensors, and return them as int64 beside the logits."""
    lengths = input_lengths.long(), target_lengths.long()
    targets = checked_targets(logits, targets.long(), *lengths, blank, allow_blank)
    return beside(logits, targets), beside(logits, lengths[0]), beside(logits, lengths[1])


def beside(other: Tensor, tensor: Tensor) -> Tensor:
    """Return the tensor packed and on the other's device, without a wait for a GPU."""
    tensor = tensor.contiguous()
    if tensor.device == other.device:
        return tensor
    # A copy from pageable memory may wait for the stream. A compiler makes its own arrangements.
    if other.is_cuda and tensor.is_cpu and not torch.compiler.is_compiling():
        tensor = tensor.pin_memory()
    return tensor.to(other.device, non_blocking=other.is_cuda)


def allocate_ctc_loss(logits: Tensor, targets: Tensor, *arguments: object) -> Outputs:
    """The last argument is ``keep_posterior``."""
    frames, batch, _ = logits.shape
    slots = targets.shape[1] + 1
    losses = logits.new_empty(batch, dtype=wide_dtype(logits))
    classes = logits.new_empty(batch, slots, dtype=torch.int64)
    kept = frames if arguments[-1] else 0
    return losses, classes, losses.new_empty(kept, batch, slots), losses.new_empty(kept, batch, 2)


def check_ctc_loss_grad(
    grad_losses: Tensor,
    logits: Tensor,
    classes: Tensor,
    posterior: Tensor,
    normalizers: Tensor,
    normalized: bool,
) -> None:
    _check_logits(logits)
    frames, batch, _ = logits.shape
    if (
        classes.dim() != 2
        or classes.shape[0] != batch
        or classes.dtype != torch.int64
        or classes.device != logits.device
    ):
        raise ValueError(
            f"classes: expected int64 of shape ({batch}, S + 1) on device {logits.device}"
        )
    expect_floats((batch,), logits.device, grad_losses=grad_losses)
    expect_floats((frames, batch, classes.shape[1]), logits.device, posterior=posterior)
    expect_floats((frames, batch, 2), logits.device, normalizers=normalizers)


def allocate_ctc_loss_grad(grad_losses: object, logits: Tensor, *_: object) -> Tensor:
    return torch.empty_like(logits, memory_format=torch.contiguous_format)
