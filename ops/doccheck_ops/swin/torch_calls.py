"""The fused Swin op with torch calls."""

from collections.abc import Sequence

import torch
from torch import Tensor

from doccheck_ops.affine import filled
from doccheck_ops.precision import widen
from doccheck_ops.swin import contract
from doccheck_ops.swin.reference import merge_and_unshift, shift_and_partition


def preln_layernorm_shift_partition(
    x: Tensor,
    residual: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    resolution: Sequence[int],
    window_size: int,
    shift_size: int,
    eps: float,
) -> contract.Outputs:
    outputs = contract.allocate_preln_layernorm_shift_partition(
        x, residual, weight, bias, resolution, window_size
    )
    summed, windows, mean, rstd = outputs
    if x.numel() == 0:
        return summed, windows, mean.zero_(), rstd.zero_()
    summed = summed.copy_(x) if residual is None else torch.add(x, residual, out=summed)
    channels = x.shape[2]
    weight, bias = filled(weight, 1.0, channels, mean), filled(bias, 0.0, channels, mean)
    normed, mean, rstd = torch.native_layer_norm(widen(summed), [channels], weight, bias, eps)
    windows.copy_(shift_and_partition(normed, resolution, window_size, shift_size))
    return summed, windows, mean.flatten(), rstd.flatten()


def preln_layernorm_shift_partition_grad(
    grad_windows: Tensor,
    grad_summed: Tensor | None,
    summed: Tensor,
    weight: Tensor | None,
    mean: Tensor,
    rstd: Tensor,
    resolution: Sequence[int],
    window_size: int,
    shift_size: int,
) -> contract.Gradients:
    if summed.numel() == 0:
        grad_x, grad_weight, grad_bias = contract.allocate_preln_layernorm_shift_partition_grad(
            None, None, summed
        )
        return grad_x, grad_weight.zero_(), grad_bias.zero_()
    channels, per_token = summed.shape[2], (*summed.shape[:2], 1)
    weight = filled(weight, 1.0, channels, mean)
    grad = (
        merge_and_unshift(grad_windows, resolution, window_size, shift_size)
        .flatten(1, 2)
        .to(mean.dtype)
    )
    # The bias is never read: it only gives its gradient a shape, for which the weight will do.
    grad, grad_weight, grad_bias = torch.ops.aten.native_layer_norm_backward.default(
        grad,
        widen(summed),
        [channels],
        mean.reshape(per_token),
        rstd.reshape(per_token),
        weight,
        weight,
        [True] * 3,
    )
    if grad_summed is not None:
        grad += grad_summed
    return grad.to(summed.dtype), grad_weight, grad_bias
