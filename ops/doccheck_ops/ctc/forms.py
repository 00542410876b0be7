"""Turns each form of input that ``F.ctc_loss`` takes into a padded batch of tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from doccheck_ops.arguments import expect_shape, expect_tensor
from doccheck_ops.ctc.contract import beside, expect_integers
from doccheck_ops.ctc.labels import checked_targets, values_are_readable, within

Lengths = Tensor | NDArray[np.integer[Any]] | Sequence[int] | int


def as_padded_batch(
    logits: Tensor, targets: Tensor, input_lengths: Lengths, target_lengths: Lengths
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    expect_tensor("logits", logits)
    expect_tensor("targets", targets)
    input_lengths = _as_vector("input_lengths", input_lengths)
    target_lengths = _as_vector("target_lengths", target_lengths)
    if logits.dim() == 2:
        # One sample's targets are a padded row, so they may be longer than their length says.
        logits = logits.unsqueeze(1)
        targets = targets.unsqueeze(0) if targets.dim() == 1 else targets
    elif targets.dim() == 1 and logits.dim() == 3:
        targets, target_lengths = _padded(logits, targets, target_lengths)
    return logits, targets, input_lengths, target_lengths


def _as_vector(name: str, lengths: Lengths) -> Tensor:
    if not isinstance(lengths, Tensor):
        try:
            lengths = (
                torch.tensor(lengths, device="cpu")
                if torch.compiler.is_compiling()
                else _through_numpy(lengths)
            )
        except (TypeError, ValueError) as error:
            raise TypeError(f"{name}: expected integers, got {lengths!r}") from error
    return lengths if lengths.dim() else lengths.unsqueeze(0)


def _through_numpy(lengths: object) -> Tensor:
    """Unlike ``torch.tensor``, this takes reversed arrays and unsigned integers."""
    if isinstance(lengths, Sequence) and lengths and isinstance(lengths[0], Tensor):
        return torch.stack(tuple(lengths))
    values = np.array(lengths)
    return torch.from_numpy(values.astype(np.int64) if values.dtype.kind == "u" else values)


def _padded(logits: Tensor, targets: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Return concatenated targets as rows, and the lengths of those rows."""
    frames, batch, _ = logits.shape
    expect_shape("target_lengths", lengths, (batch,))
    expect_integers("target_lengths", lengths)
    expect_integers("targets", targets)
    targets = checked_targets(logits, targets, lengths, lengths, blank=0, allow_blank=True)
    if batch and values_are_readable(logits):
        rows = list(targets.split_with_sizes(lengths.tolist()))
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True), lengths
    # The width has to follow from shapes alone. A target of more than T labels has no alignment,
    # even if cut short.
    width = min(targets.shape[0], frames + 1)
    lengths = beside(targets, lengths.long())
    positions = (lengths.cumsum(0) - lengths)[:, None] + torch.arange(width, device=targets.device)
    return targets[positions * within(lengths, width)], lengths.clamp(max=width)
