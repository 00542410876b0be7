"""A stand-in for ``nn.CTCLoss``."""

from typing import Any

import torch
from torch import Tensor, fx, nn

from doccheck_ops.ctc.api import reduced_loss
from doccheck_ops.ctc.labels import LabelError
from doccheck_ops.patches import is_patched
from doccheck_ops.standins.base import StandIn, suits_kernels


class CTCLoss(StandIn, nn.CTCLoss):
    def forward(
        self, log_probs: Tensor, targets: Tensor, input_lengths: Any, target_lengths: Any
    ) -> Any:
        labels = targets, input_lengths, target_lengths
        if isinstance(log_probs, fx.Proxy):
            return self._as_graph_leaf(log_probs, *labels)
        is_usual = self.reduction in ("none", "sum", "mean") and isinstance(targets, Tensor)
        if is_usual and suits_kernels(log_probs) and not is_patched(self, nn.CTCLoss, "forward"):
            try:
                return self._by_the_op(log_probs, *labels)
            except LabelError:
                raise
            except (TypeError, ValueError):
                pass  # torch takes a blank in a target, and has its own errors for the rest.
        return super().forward(log_probs, *labels)

    def _by_the_op(self, log_probs: Tensor, targets: Tensor, *lengths: Any) -> Tensor:
        # torch takes targets of any dtype, and lengths of any shape.
        flat = [value.flatten() if isinstance(value, Tensor) else value for value in lengths]
        return reduced_loss(
            log_probs,
            (targets.long(), flat[0], flat[1]),
            self.blank,
            self.reduction,
            None,
            self.zero_infinity,
            normalized=True,
            # A compiled graph cannot turn to torch once it has seen the labels.
            allow_blank=torch.compiler.is_compiling(),
        )


def replace(module: nn.Module) -> bool:
    if type(module) is not nn.CTCLoss or is_patched(module, nn.CTCLoss, "forward"):
        return False
    module.__class__ = CTCLoss
    return True
