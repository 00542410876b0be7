"""The four steps, one after another. Autograd supplies the derivatives."""

from collections.abc import Sequence

import torch
from torch import Tensor

from doccheck_ops.affine import filled
from doccheck_ops.derivatives import normalised, pulled_back
from doccheck_ops.precision import widen
from doccheck_ops.swin.contract import windows_shape


def shift_and_partition(
    tokens: Tensor, resolution: Sequence[int], window_size: int, shift_size: int
) -> Tensor:
    batch, _, channels = tokens.shape
    height, width = resolution
    rolled = tokens.reshape(batch, height, width, channels).roll((-shift_size, -shift_size), (1, 2))
    split = rolled.reshape(
        batch, height // window_size, window_size, width // window_size, window_size, channels
    )
    return split.transpose(2, 3).reshape(windows_shape(tokens, window_size))


def merge_and_unshift(
    windows: Tensor, resolution: Sequence[int], window_size: int, shift_size: int
) -> Tensor:
    """Undo ``shift_and_partition``, and return ``(B, H, W, C)``."""
    (height, width), channels = resolution, windows.shape[-1]
    split = windows.reshape(
        -1, height // window_size, width // window_size, window_size, window_size, channels
    )
    image = split.transpose(2, 3).reshape(-1, height, width, channels)
    return image.roll((shift_size, shift_size), (1, 2)) if shift_size else image


def preln_layernorm_shift_partition(
    x: Tensor,
    residual: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    resolution: Sequence[int],
    window_size: int,
    shift_size: int,
    eps: float,
) -> tuple[Tensor, Tensor]:
    summed = x.clone() if residual is None else x + residual
    wide = widen(summed)
    centred = wide - wide.mean(2, keepdim=True)
    normed = centred * (centred.square().mean(2, keepdim=True) + eps).rsqrt()
    if weight is not None:
        normed = normed * weight
    if bias is not None:
        normed = normed + bias
    return summed, shift_and_partition(normed.to(summed.dtype), resolution, window_size, shift_size)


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
) -> tuple[Tensor, Tensor, Tensor]:
    def windows(summed: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        normed = normalised(summed, rstd) * weight + bias
        return shift_and_partition(normed, resolution, window_size, shift_size)

    weight = filled(weight, 1.0, summed.shape[2], mean)
    inputs = widen(summed), weight, torch.zeros_like(weight)
    grad_x, grad_weight, grad_bias = pulled_back(windows, inputs, [grad_windows])
    if grad_summed is not None:
        grad_x = grad_x + grad_summed
    return grad_x.to(summed.dtype), grad_weight, grad_bias
