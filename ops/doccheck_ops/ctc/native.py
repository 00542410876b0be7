"""The CTC loss by the native kernels."""

from torch import Tensor

from doccheck_ops.ctc import contract
from doccheck_ops.native import extension

ctc_loss_grad = extension.module().ctc_loss_grad


def ctc_loss(
    logits: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    blank: int,
    allow_blank: bool,
    *flags: bool,
) -> contract.Outputs:
    arguments = logits, targets, input_lengths, target_lengths, blank, allow_blank
    outputs: contract.Outputs | None = extension.module().ctc_loss(*arguments, *flags)
    if outputs is None:
        # This finds the value that the kernel refused, and raises.
        contract.checked_labels(*arguments)
    assert outputs is not None
    return outputs
