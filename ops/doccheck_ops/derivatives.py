"""Derivatives that can be differentiated again, for the references of the backward ops."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor


@torch.enable_grad()
def pulled_back(
    function: Callable[..., Any], inputs: Sequence[Tensor], grads: Sequence[Tensor]
) -> tuple[Tensor, ...]:
    """Return the gradients of the inputs, given those of the outputs of ``function(*inputs)``."""
    # One input may have been computed from another. With a view of each, autograd stops short of
    # that history and gives partial derivatives.
    inputs = [x.view_as(x) if x.requires_grad else x.detach().requires_grad_() for x in inputs]
    outputs = function(*inputs)
    pairs = zip(outputs if isinstance(outputs, tuple) else [outputs], grads, strict=True)
    outputs, grads = zip(*(pair for pair in pairs if pair[0].requires_grad), strict=True)
    return torch.autograd.grad(outputs, inputs, grads, create_graph=True, materialize_grads=True)


def normalised(values: Tensor, saved_rstd: Tensor) -> Tensor:
    """Normalise the last axis as the forward did, as a differentiable function of the values.

    A backward is not given ``eps``, so the variance is measured from the one that was saved.
    """
    centred = values - values.mean(-1, keepdim=True)
    centred = centred - centred.mean(-1, keepdim=True)  # what rounding left of the mean
    scaled = centred * saved_rstd.view(*values.shape[:-1], 1)
    variance = scaled.square().mean(-1, keepdim=True)
    return scaled * (1 + (variance - variance.detach())).rsqrt()
