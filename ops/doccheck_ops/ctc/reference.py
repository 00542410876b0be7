"""The textbook CTC recursion, with blanks around each label. Autograd supplies the derivatives."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from doccheck_ops.ctc.contract import checked_labels
from doccheck_ops.ctc.labels import within
from doccheck_ops.derivatives import pulled_back
from doccheck_ops.precision import wide_dtype


def _log_sum(terms: Tensor) -> Tensor:
    """``logsumexp`` over the first axis, whose gradient is zero, not NaN, if all are -inf."""
    impossible = terms.isneginf().all(0)
    return terms.masked_fill(impossible, 0.0).logsumexp(0).masked_fill(impossible, -math.inf)


def ctc_loss(
    logits: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    blank: int,
    allow_blank: bool,
    normalized: bool,
    keep_posterior: bool,
) -> Tensor:
    targets, input_lengths, target_lengths = checked_labels(
        logits, targets, input_lengths, target_lengths, blank, allow_blank
    )
    frames = logits.shape[0]
    labels = targets.masked_fill(~within(target_lengths, targets.shape[1]), blank)
    states = pad(
        torch.stack([torch.full_like(labels, blank), labels], 2).flatten(1), (0, 1), value=blank
    )
    cannot_skip = states == pad(states, (2, 0), value=blank)[:, :-2]
    active = within(input_lengths, frames).T[..., None]
    scores = logits.double().masked_fill(~active, 0.0)
    log_totals = scores.logsumexp(2, keepdim=True)
    # Log-probabilities keep their values, but torch still gives them the gradient of a softmax.
    log_probs = scores - (log_totals - log_totals.detach() if normalized else log_totals)
    emissions = log_probs.gather(2, states.expand(frames, -1, -1))

    # Summing no frames gives the first state log 1, and ties the loss to the logits even if there
    # are none.
    alpha = pad(emissions[:0, :, :1].sum(0), (0, states.shape[1] - 1), value=-math.inf)
    for emission, is_active in zip(emissions, active, strict=True):
        before = pad(alpha, (2, 0), value=-math.inf)
        ways = torch.stack(
            [alpha, before[:, 1:-1], before[:, :-2].masked_fill(cannot_skip, -math.inf)]
        )
        alpha = torch.where(is_active, _log_sum(ways) + emission, alpha)
    ends = pad(alpha, (1, 0), value=-math.inf).gather(
        1, torch.stack([2 * target_lengths, 2 * target_lengths + 1], 1)
    )
    return -_log_sum(ends.T).to(wide_dtype(logits))


def ctc_loss_grad(
    grad_losses: Tensor,
    logits: Tensor,
    classes: Tensor,
    posterior: Tensor,
    normalizers: Tensor,
    normalized: bool,
) -> Tensor:
    if normalized:
        raise NotImplementedError("nn.CTCLoss has no second derivative: call doccheck_ops.ctc_loss")
    blank, targets = int(classes[0, 0]) if len(classes) else 0, classes[:, 1:]
    # A sample that has no alignment counts as one of no frames, whose gradient is zero too.
    lengths = (posterior.sum(2) != 0).sum(0), (targets != blank).sum(1)

    def losses(logits: Tensor) -> Tensor:
        return ctc_loss(logits, targets, *lengths, blank, False, False, False)

    return pulled_back(losses, [logits], [grad_losses])[0]
