"""The CTC loss with torch calls.

The recursion sees only the S + 1 classes that a sample uses. It advances the whole batch a frame at
a time, in float64, and beta runs beside alpha as the alpha of the mirrored problem.
"""

import math

import torch
from torch import Tensor

from doccheck_ops.ctc.contract import Outputs, allocate_ctc_loss, checked_labels
from doccheck_ops.ctc.labels import within


def ctc_loss(
    logits: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    blank: int,
    allow_blank: bool,
    normalized: bool,
    keep_posterior: bool,
) -> Outputs:
    targets, input_lengths, target_lengths = checked_labels(
        logits, targets, input_lengths, target_lengths, blank, allow_blank
    )
    losses, classes, posterior, normalizers = allocate_ctc_loss(logits, targets, keep_posterior)
    batch, size = targets.shape
    unused = ~within(target_lengths, size)
    classes[:, 0], classes[:, 1:] = blank, targets.masked_fill(unused, blank)
    padding = ~within(input_lengths, len(logits)).T[..., None]

    terms = losses.new_zeros(len(logits), batch, 2)
    peak, log_total = terms[..., :1], terms[..., 1:]
    if not normalized:
        peak.copy_(logits.amax(2, keepdim=True))
        log_total.copy_((logits - peak).exp_().sum(2, keepdim=True).log_())
    emissions = logits.gather(2, classes.expand(len(logits), -1, -1)) - peak - log_total

    # A padded frame emits the blank for certain, so every sample can run to the last frame.
    blanks = emissions[..., :1].masked_fill_(padding, 0.0)
    labels = emissions[..., 1:].masked_fill_(padding | unused, -math.inf)
    repeats, starts = targets[:, 1:] == targets[:, :-1], torch.zeros_like(target_lengths)
    if keep_posterior:
        lattice, ends = _recursion(
            torch.cat([blanks, blanks.flip(0)], 1),
            torch.cat([labels, labels.flip(0, 2)], 1),
            torch.cat([repeats, repeats.flip(1)]),
            torch.cat([starts, size - target_lengths]),
        )
    else:
        lattice, ends = _recursion(blanks, labels, repeats, starts)
    likelihood = ends[:batch].gather(1, target_lengths[:, None])
    losses.copy_(0.0 - likelihood[:, 0])

    if keep_posterior:
        # Alpha and beta both include the frame's own emission.
        shares = (
            lattice[:, batch:].flip(0, 2).add_(lattice[:, :batch]).sub_(labels).sub_(likelihood)
        )
        shares.masked_fill_(labels.isneginf(), -math.inf).clamp_(max=0.0).exp_()
        posterior[..., 1:] = shares
        posterior[..., :1] = (
            (1.0 - shares.sum(2, keepdim=True)).clamp_(min=0.0).masked_fill_(blanks.isneginf(), 0.0)
        )
        posterior.masked_fill_(padding | likelihood.isneginf(), 0.0)
        normalizers = terms.masked_fill_(padding, 0.0)
    return losses, classes, posterior, normalizers


def ctc_loss_grad(
    grad_losses: Tensor,
    logits: Tensor,
    classes: Tensor,
    posterior: Tensor,
    normalizers: Tensor,
    normalized: bool,
) -> Tensor:
    grad = (logits.contiguous() - normalizers[..., :1]).sub_(normalizers[..., 1:]).exp_()
    grad.scatter_add_(2, classes.expand_as(posterior), -posterior).mul_(grad_losses[:, None])
    # Filled, not multiplied by zero: padding may hold anything, NaN included.
    return grad.masked_fill_(posterior.sum(2, keepdim=True) == 0, 0.0).to(logits.dtype)


def _recursion(
    blanks: Tensor, labels: Tensor, repeats: Tensor, starts: Tensor
) -> tuple[Tensor, Tensor]:
    """Run alpha from the blank in front of label ``starts``.

    Returns:
        The log-probability of being on each label after each frame, ``(T, B, S)``, and that of
        having emitted exactly the first ``i`` labels at the end, ``(B, S + 1)``.
    """
    frames, batch, size = labels.shape
    # Column 0 stands for the label in front of the first, which no path is ever on.
    lattice = labels.new_full((frames + 1, batch, size + 1), -math.inf, dtype=torch.float64)
    lattice[1:, :, 1:] = labels
    on_blank = lattice[0].scatter(1, starts[:, None], 0.0)
    ready, entering = torch.empty_like(on_blank), torch.empty_like(lattice[0, :, 1:])
    needs_blank = torch.nn.functional.pad(repeats, (1, 0))[:, :size]
    before_label, ready_for_label = on_blank[:, :-1], ready[:, :-1]
    rows, on_label = lattice.unbind(), lattice[..., 1:].unbind()
    for frame, blank in enumerate(blanks.double()):
        torch.logaddexp(on_blank, rows[frame], out=ready)
        torch.where(needs_blank, before_label, ready_for_label, out=entering)
        on_label[frame + 1].add_(torch.logaddexp(entering, on_label[frame], out=entering))
        torch.add(ready, blank, out=on_blank)
    return lattice[1:, :, 1:], torch.logaddexp(on_blank, rows[-1])
