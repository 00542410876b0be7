"""A stand-in for the loss function of transformers' CTC models, which hold no ``nn.CTCLoss``."""

import inspect
from typing import Any

from torch import Tensor
from transformers.loss.loss_ctc import ForCTCLoss
from transformers.loss.loss_utils import LOSS_MAPPING

from doccheck_ops.ctc.api import ctc_loss
from doccheck_ops.standins.base import suits_kernels


def head_loss(
    logits: Tensor,
    labels: Tensor,
    logit_lengths: Tensor,
    blank_token_id: int,
    reduction: Any = "mean",
    zero_infinity: bool = False,
    ignore_index: int = -100,
    **kwargs: Any,
) -> Any:
    if not suits_kernels(logits):
        return ForCTCLoss(
            logits,
            labels,
            logit_lengths,
            blank_token_id,
            reduction,
            zero_infinity,
            ignore_index,
            **kwargs,
        )
    is_label = (labels != ignore_index) & (labels != blank_token_id)
    options = {"blank": blank_token_id, "reduction": reduction, "zero_infinity": zero_infinity}
    targets = labels[is_label].to(logits.device)
    return ctc_loss(
        logits.transpose(0, 1), targets, logit_lengths.cpu(), is_label.sum(-1).cpu(), **options
    ).float()


def replace(model: Any) -> bool:
    if (
        LOSS_MAPPING.get(vars(model).get("loss_type")) is not ForCTCLoss
        or model.loss_function is not ForCTCLoss
    ):
        return False
    # Another argument would mean that this release of transformers computes something that we do
    # not.
    if list(inspect.signature(ForCTCLoss).parameters) != list(
        inspect.signature(head_loss).parameters
    ):
        return False
    model.loss_function = head_loss
    return True
