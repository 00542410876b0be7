"""A stand-in for ``nn.CTCLoss``."""

from typing import Any

from torch import Tensor, fx, nn

from doccheck_ops.ctc.api import reduced_loss
from doccheck_ops.standins.base import StandIn, suits_kernels


class CTCLoss(StandIn, nn.CTCLoss):
    def forward(
        self, log_probs: Tensor, targets: Tensor, input_lengths: Any, target_lengths: Any
    ) -> Any:
        labels = targets, input_lengths, target_lengths
        if isinstance(log_probs, fx.Proxy):
            return self._as_graph_leaf(log_probs, *labels)
        if suits_kernels(log_probs) and self.reduction in ("none", "sum", "mean"):
            try:
                return reduced_loss(
                    log_probs, labels, self.blank, self.reduction, None, self.zero_infinity, True
                )
            except (TypeError, ValueError):
                # torch takes some input that the op refuses, such as a blank in a target, and reports the rest.
                pass
        return super().forward(log_probs, *labels)


def replace(module: nn.Module) -> bool:
    if type(module) is not nn.CTCLoss:
        return False
    module.__class__ = CTCLoss
    return True
