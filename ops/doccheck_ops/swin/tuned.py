"""The fused Swin op with torch calls.

Shift and partition are one gather with a cached index. A CPU works through a few images at a time, so that what
LayerNorm writes is gathered while it is still in the cache, and only the outputs are ever as large as the batch.
"""

import functools
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from doccheck_ops.affine import filled
from doccheck_ops.precision import widen
from doccheck_ops.swin import contract
from doccheck_ops.swin.reference import shift_and_partition

_CHUNK_ELEMENTS = 1 << 20


@functools.lru_cache(maxsize=32)
def _orders(images: int, height: int, width: int, window_size: int, shift_size: int) -> tuple[Tensor, Tensor]:
    """Return the token at each place in the windows, and the place of each token."""
    places = torch.arange(images * height * width, device="cpu")
    tokens = shift_and_partition(places.view(images, -1, 1), (height, width), window_size, shift_size).flatten()
    return tokens, torch.empty_like(places).index_copy_(0, tokens, places)


def _chunks(
    tokens: Tensor, resolution: Sequence[int], window_size: int, shift_size: int, *, inverse: bool
) -> Iterator[tuple[slice, Tensor]]:
    """Yield runs of rows that hold whole images, each with the index that reorders it."""
    batch, count, channels = tokens.shape
    images = min(batch, max(1, _CHUNK_ELEMENTS // (count * channels))) if tokens.is_cpu else batch
    order = _orders(images, *resolution, window_size, shift_size)[inverse].to(tokens.device)
    for start in range(0, batch * count, len(order)):
        yield slice(start, start + len(order)), order[: batch * count - start]


def preln_layernorm_shift_partition(
    x: Tensor,
    residual: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    resolution: Sequence[int],
    window_size: int,
    shift_size: int,
    eps: float,
) -> contract.Outputs:
    outputs = contract.allocate_preln_layernorm_shift_partition(x, residual, weight, bias, resolution, window_size)
    summed, windows, mean, rstd = outputs
    if x.numel() == 0:
        return summed, windows, mean.zero_(), rstd.zero_()
    channels = x.shape[2]
    weight, bias = filled(weight, 1.0, channels, mean), filled(bias, 0.0, channels, mean)
    tokens, places = torch.add(x, residual, out=summed).view(-1, channels), windows.view(-1, channels)
    for rows, order in _chunks(x, resolution, window_size, shift_size, inverse=False):
        normed, mean[rows, None], rstd[rows, None] = torch.native_layer_norm(
            widen(tokens[rows]), [channels], weight, bias, eps
        )
        torch.index_select(normed.to(windows.dtype), 0, order, out=places[rows])
    return outputs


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
    grad_x, grad_weight, grad_bias = contract.allocate_preln_layernorm_shift_partition_grad(None, None, summed)
    gradients = grad_x, grad_weight.zero_(), grad_bias.zero_()
    if summed.numel() == 0:
        return gradients
    channels = summed.shape[2]
    weight = filled(weight, 1.0, channels, mean)
    places, tokens, out = (tensor.reshape(-1, channels) for tensor in (grad_windows, summed, grad_x))
    passed_on = None if grad_summed is None else grad_summed.reshape(-1, channels)
    for rows, order in _chunks(summed, resolution, window_size, shift_size, inverse=True):
        grad_normed = widen(places[rows].index_select(0, order))
        # The bias is never read: it only gives its gradient a shape, for which the weight will do.
        grad, weight_share, bias_share = torch.ops.aten.native_layer_norm_backward(
            grad_normed, widen(tokens[rows]), [channels], mean[rows, None], rstd[rows, None], weight, weight, [True] * 3
        )
        grad_weight += weight_share
        grad_bias += bias_share
        if passed_on is None:
            out[rows] = grad
        else:
            torch.add(grad, passed_on[rows], out=out[rows])
    return gradients
