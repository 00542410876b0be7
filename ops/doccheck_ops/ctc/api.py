"""The public face of the CTC loss: reductions and gradient scaling around the per-sample op."""

from collections.abc import Sequence
from typing import Literal, get_args

import torch
from torch import Tensor, nn

from doccheck_ops import registry

Reduction = Literal["none", "sum", "mean", "batch", "frames"]
GradNorm = Literal["times", "batch_size", "total_logits_len"]
Lengths = Tensor | Sequence[int]

_REDUCTIONS = get_args(Reduction)
_GRAD_NORMS = get_args(GradNorm)
_op = registry.load("ctc_loss")
torch.fx.wrap("ctc_loss")


def ctc_loss(
    logits: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    *,
    blank: int = 0,
    reduction: Reduction = "mean",
    grad_norm: GradNorm | None = None,
    zero_infinity: bool = False,
) -> Tensor:
    """Compute the CTC loss of raw logits: ``log_softmax`` and ``F.ctc_loss`` in one op.

    Padding may hold anything, and gets zero gradient. So does a sample whose target cannot be aligned, and
    a class that is masked with ``-inf``.

    Args:
        logits: ``(T, B, V)``.
        targets: ``(B, S)`` integers, padded on the right. Like the lengths, they may stay on the CPU.
        input_lengths: The number of frames of each sample, 0 to ``T``.
        target_lengths: The number of labels of each sample, 0 to ``S``.
        blank: The class of the blank.
        reduction: ``"none"``; ``"sum"``; ``"mean"``, the batch mean of each loss over its target length;
            ``"batch"``, the sum over ``B``; or ``"frames"``, the sum over the total of ``input_lengths``.
        grad_norm: Divides the gradient but not the loss: ``"times"`` by each sample's input length,
            ``"batch_size"`` by ``B``, ``"total_logits_len"`` by the total of ``input_lengths``.
        zero_infinity: Whether a target that cannot be aligned costs 0 instead of infinity.

    Returns:
        The loss, in float32, or in float64 for float64 logits. It is ``(B,)`` without a reduction.

    Raises:
        ValueError: If a shape, a device, a length or a label does not fit, or if ``grad_norm`` is combined
            with a reduction that averages.
        TypeError: If the logits are not floats, or the targets or lengths are not integers.

    Example:
        >>> import torch
        >>> from doccheck_ops import ctc_loss
        >>> logits = torch.zeros(2, 1, 2, requires_grad=True)
        >>> loss = ctc_loss(logits, torch.tensor([[1]]), [2], [1])
        >>> round(loss.item(), 4)  # three of the four paths spell the target: -log(3 / 4)
        0.2877
        >>> loss.backward()
        >>> logits.grad[:, 0]
        tensor([[ 0.1667, -0.1667],
                [ 0.1667, -0.1667]])

    Example:
        >>> # doctest: +REQUIRES(env:GPU)
        >>> import torch
        >>> from doccheck_ops import ctc_loss
        >>> logits = torch.zeros(2, 1, 2, device="cuda", requires_grad=True)
        >>> loss = ctc_loss(logits, torch.tensor([[1]]), [2], [1])
        >>> round(loss.item(), 4)
        0.2877
        >>> loss.backward()
        >>> logits.grad[:, 0].cpu()
        tensor([[ 0.1667, -0.1667],
                [ 0.1667, -0.1667]])
    """
    _check_options(reduction, grad_norm)
    input_lengths, target_lengths = _as_tensor(input_lengths), _as_tensor(target_lengths)
    keep_posterior = torch.is_grad_enabled() and getattr(logits, "requires_grad", False)
    losses: Tensor = _op(logits, targets, input_lengths, target_lengths, blank, keep_posterior)
    if zero_infinity:
        losses = losses.masked_fill(losses.isposinf(), 0.0)
    if grad_norm is not None:
        # Adds an exact zero that carries the scaled gradient.
        finite = losses.masked_fill(losses.isposinf(), 0.0)
        losses = losses.detach() + (finite - finite.detach()) / _divisor(grad_norm, input_lengths, losses)
    if reduction == "none":
        return losses
    if reduction == "sum":
        return losses.sum()
    if reduction == "mean":
        losses = losses / target_lengths.to(losses.device, non_blocking=True).clamp(min=1)
    return losses.sum() / _divisor("total_logits_len" if reduction == "frames" else "batch_size", input_lengths, losses)


def _check_options(reduction: str, grad_norm: str | None) -> None:
    if reduction not in _REDUCTIONS:
        raise ValueError(f"reduction: expected one of {_REDUCTIONS}, got {reduction!r}")
    if grad_norm is not None and grad_norm not in _GRAD_NORMS:
        raise ValueError(f"grad_norm: expected None or one of {_GRAD_NORMS}, got {grad_norm!r}")
    if grad_norm is not None and reduction not in ("none", "sum"):
        raise ValueError(
            f"grad_norm={grad_norm!r} with reduction={reduction!r} would normalise the gradient twice, since dividing "
            "the loss already divides its gradient: expected reduction 'sum' or 'none'"
        )


def _as_tensor(lengths: Lengths) -> Tensor:
    return torch.tensor(lengths, device="cpu") if isinstance(lengths, Sequence) else lengths


def _divisor(kind: GradNorm, input_lengths: Tensor, losses: Tensor) -> Tensor | int:
    """At least one, so that an empty sample or batch costs zero and not NaN."""
    if kind == "batch_size":
        return max(losses.shape[0], 1)
    frames = input_lengths.to(losses.device, non_blocking=True) if kind == "times" else input_lengths.sum()
    return frames.clamp(min=1)


class CTCLoss(nn.Module):
    """Applies :func:`ctc_loss` with fixed options.

    Args:
        blank: The class of the blank.
        reduction: ``"none"``, ``"sum"``, ``"mean"``, ``"batch"`` or ``"frames"``.
        grad_norm: ``None``, ``"times"``, ``"batch_size"`` or ``"total_logits_len"``.
        zero_infinity: Whether a target that cannot be aligned costs 0 instead of infinity.

    Example:
        >>> import torch
        >>> from doccheck_ops import CTCLoss
        >>> targets = torch.tensor([[1, 2], [1, 1]])  # the repeat needs a blank between, so a third frame
        >>> CTCLoss(reduction="none")(torch.zeros(2, 2, 3), targets, [2, 2], [2, 2])
        tensor([2.1972,    inf])

    Example:
        >>> # doctest: +REQUIRES(env:GPU)
        >>> import torch
        >>> from doccheck_ops import CTCLoss
        >>> targets = torch.tensor([[1, 2], [1, 1]], device="cuda")
        >>> CTCLoss(reduction="none")(torch.zeros(2, 2, 3, device="cuda"), targets, [2, 2], [2, 2]).cpu()
        tensor([2.1972,    inf])
    """

    def __init__(
        self,
        *,
        blank: int = 0,
        reduction: Reduction = "mean",
        grad_norm: GradNorm | None = None,
        zero_infinity: bool = False,
    ) -> None:
        _check_options(reduction, grad_norm)
        super().__init__()
        self.blank = blank
        self.reduction = reduction
        self.grad_norm = grad_norm
        self.zero_infinity = zero_infinity

    def forward(self, logits: Tensor, targets: Tensor, input_lengths: Lengths, target_lengths: Lengths) -> Tensor:
        return ctc_loss(
            logits,
            targets,
            input_lengths,
            target_lengths,
            blank=self.blank,
            reduction=self.reduction,
            grad_norm=self.grad_norm,
            zero_infinity=self.zero_infinity,
        )

    def extra_repr(self) -> str:
        return (
            f"blank={self.blank}, reduction={self.reduction!r}, grad_norm={self.grad_norm!r}, "
            f"zero_infinity={self.zero_infinity}"
        )
