"""The public face of the CTC loss: reductions and gradient scaling around the per-sample op."""

from typing import Literal, get_args

from torch import Tensor, fx, nn

from doccheck_ops import registry
from doccheck_ops.backend import eagerly
from doccheck_ops.ctc.contract import beside
from doccheck_ops.ctc.forms import Lengths, as_padded_batch

Reduction = Literal["none", "sum", "mean", "batch", "frames"]
GradNorm = Literal["times", "batch_size", "total_logits_len"]

_REDUCTIONS = get_args(Reduction)
_GRAD_NORMS = get_args(GradNorm)
_op = registry.load("ctc_loss")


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

    Padding may hold anything, and gets zero gradient. So does a sample whose target cannot be
    aligned, and a class that is masked with ``-inf``.

    Args:
        logits: ``(T, B, V)``, or ``(T, V)`` for one sample.
        targets: Integers, either ``(B, S)`` and padded on the right, or 1-D with the samples laid
            end to end. Like the lengths, they may stay on the CPU.
        input_lengths: The number of frames of each sample, 0 to ``T``: a tensor, a NumPy array or a
            sequence.
        target_lengths: The number of labels of each sample, 0 to ``S``.
        blank: The class of the blank.
        reduction: ``"none"``; ``"sum"``; ``"mean"``, the batch mean of each loss over its target
            length; ``"batch"``, the sum over ``B``; or ``"frames"``, the sum over the total of
            ``input_lengths``.
        grad_norm: Divides the gradient but not the loss: ``"times"`` by each sample's input length,
            ``"batch_size"`` by ``B``, ``"total_logits_len"`` by the total of ``input_lengths``.
        zero_infinity: Whether a target that cannot be aligned costs 0 instead of infinity.

    Returns:
        The loss, in float32, or in float64 for float64 logits. A batch without a reduction gives
        ``(B,)``.

    Raises:
        ValueError: If a shape, a device, a length or a label does not fit, or if ``grad_norm`` is
            combined with a reduction that averages.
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
    labels = targets, input_lengths, target_lengths
    if isinstance(logits, fx.Proxy):
        # What follows depends on the ranks of the inputs, which an fx trace does not know.
        options = {
            "blank": blank,
            "reduction": reduction,
            "grad_norm": grad_norm,
            "zero_infinity": zero_infinity,
        }
        return logits.tracer.create_proxy("call_function", ctc_loss, (logits, *labels), options)
    return reduced_loss(logits, labels, blank, reduction, grad_norm, zero_infinity)


def reduced_loss(
    logits: Tensor,
    labels: tuple[Tensor, Lengths, Lengths],
    blank: int,
    reduction: str,
    grad_norm: GradNorm | None,
    zero_infinity: bool,
    normalized: bool = False,
    allow_blank: bool = False,
) -> Tensor:
    """Do what :func:`ctc_loss` does. ``contract`` explains the last two arguments."""
    flags = blank, allow_blank, normalized
    if grad_norm is None:
        loss: Tensor | None = eagerly(
            "eager_ctc_loss", logits, *labels, *flags, reduction, zero_infinity
        )
        if loss is not None:
            return loss
    batch, targets, input_lengths, target_lengths = as_padded_batch(logits, *labels)
    losses: Tensor = _op(batch, targets, input_lengths, target_lengths, *flags, False)
    if zero_infinity:
        losses = losses.masked_fill(losses.isposinf(), 0.0)
    if grad_norm is not None:
        # Adds an exact zero that carries the scaled gradient.
        finite = losses.masked_fill(losses.isposinf(), 0.0)
        losses = losses.detach() + (finite - finite.detach()) / _divisor(
            grad_norm, input_lengths, losses
        )
    if reduction == "none":
        return losses.squeeze(0) if logits.dim() == 2 else losses
    if reduction == "sum":
        return losses.sum()
    if reduction == "frames":
        return losses.sum() / _divisor("total_logits_len", input_lengths, losses)
    if reduction == "mean":
        losses = losses / beside(losses, target_lengths).clamp_min(1)
    return losses.mean() if losses.shape[0] else losses.sum()


def _check_options(reduction: str, grad_norm: str | None) -> None:
    if reduction not in _REDUCTIONS:
        raise ValueError(f"reduction: expected one of {_REDUCTIONS}, got {reduction!r}")
    if grad_norm is not None and grad_norm not in _GRAD_NORMS:
        raise ValueError(f"grad_norm: expected None or one of {_GRAD_NORMS}, got {grad_norm!r}")
    if grad_norm is not None and reduction not in ("none", "sum"):
        raise ValueError(
            f"grad_norm={grad_norm!r} with reduction={reduction!r} would normalise the gradient "
            "twice, since dividing the loss already divides its gradient: expected reduction "
            "'sum' or 'none'"
        )


def _divisor(kind: GradNorm, input_lengths: Tensor, losses: Tensor) -> Tensor | int:
    """At least one, so that an empty sample or batch costs zero and not NaN."""
    if kind == "batch_size":
        return max(losses.shape[0], 1)
    frames = beside(losses, input_lengths) if kind == "times" else input_lengths.sum()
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
        >>> targets = torch.tensor([[1, 2], [1, 1]])  # the repeat needs a third frame
        >>> CTCLoss(reduction="none")(torch.zeros(2, 2, 3), targets, [2, 2], [2, 2])
        tensor([2.1972,    inf])

    Example:
        >>> # doctest: +REQUIRES(env:GPU)
        >>> import torch
        >>> from doccheck_ops import CTCLoss
        >>> targets = torch.tensor([[1, 2], [1, 1]], device="cuda")
        >>> logits = torch.zeros(2, 2, 3, device="cuda")
        >>> CTCLoss(reduction="none")(logits, targets, [2, 2], [2, 2]).cpu()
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

    def forward(
        self, logits: Tensor, targets: Tensor, input_lengths: Lengths, target_lengths: Lengths
    ) -> Tensor:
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
