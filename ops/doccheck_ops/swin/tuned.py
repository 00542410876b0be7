"""The fused Swin op with torch calls.

Shift and partition are one gather with a cached index. A CPU works through a few images at a time, so that each
step reads what the last one wrote from the cache, and only the outputs are ever as large as the batch.
"""

import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from doccheck_ops.affine import filled
from doccheck_ops.precision import widen
from doccheck_ops.swin import contract
from doccheck_ops.swin.reference import shift_and_partition

_CHUNK_ELEMENTS = 3 << 18


@functools.lru_cache(maxsize=32)
def _orders(images: int, height: int, width: int, window_size: int, shift_size: int) -> tuple[Tensor, Tensor]:
    """Return the token at each place in the windows, and the place of each token."""
    places = torch.arange(images * height * width, device="cpu")
    tokens = shift_and_partition(places.view(images, -1, 1), (height, width), window_size, shift_size).flatten()
    return tokens, torch.empty_like(places).index_copy_(0, tokens, places)


def _chunk_orders(tokens: Tensor, resolution: Sequence[int], window_size: int, shift_size: int) -> list[Tensor]:
    """Return ``_orders`` for as many images as are worked on at a time."""
    batch, count, channels = tokens.shape
    images = min(batch, max(1, _CHUNK_ELEMENTS // (count * channels))) if tokens.is_cpu else batch
    return [order.to(tokens.device) for order in _orders(images, *resolution, window_size, shift_size)]


def _by_chunk(work: Callable[..., tuple[Tensor, Tensor]], order: Tensor, *tensors: Tensor) -> list[list[Tensor]]:
    """Call ``work`` on each chunk of rows, and list its first and its second results.

    The temporaries of a call are freed before the next, which finds their memory still in the cache.
    """
    rows = len(order)
    chunks = zip(*(torch.split(tensor.flatten(0, 1), rows) for tensor in tensors), strict=True)
    results = [work(order if (count := chunk[0].shape[0]) == rows else order[:count], *chunk) for chunk in chunks]
    return [list(column) for column in zip(*results, strict=True)]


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

    def work(order: Tensor, x: Tensor, residual: Tensor, tokens: Tensor, out: Tensor) -> tuple[Tensor, Tensor]:
        torch.add(x, residual, out=tokens)
        normed, mean, rstd = torch.native_layer_norm(widen(tokens), [channels], weight, bias, eps)
        torch.index_select(normed.to(out.dtype), 0, order, out=out)
        return mean, rstd

    order, _ = _chunk_orders(x, resolution, window_size, shift_size)
    means, rstds = _by_chunk(work, order, x, residual, summed, windows)
    torch.cat(means, out=mean[:, None])
    torch.cat(rstds, out=rstd[:, None])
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
    if summed.numel() == 0:
        return grad_x, grad_weight.zero_(), grad_bias.zero_()
    channels = summed.shape[2]
    weight = filled(weight, 1.0, channels, mean)

    def work(
        order: Tensor,
        grad: Tensor,
        tokens: Tensor,
        mean: Tensor,
        rstd: Tensor,
        out: Tensor,
        extra: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        torch.index_select(grad, 0, order, out=out)  # borrowed as scratch space, since it is about to be written
        # The bias is never read: it only gives its gradient a shape, for which the weight will do.
        grad, weight_share, bias_share = torch.ops.aten.native_layer_norm_backward.default(
            widen(out), widen(tokens), [channels], mean, rstd, weight, weight, [True] * 3
        )
        if extra is None:
            out.copy_(grad)
        else:
            torch.add(grad, extra, out=out)
        return weight_share, bias_share

    _, order = _chunk_orders(summed, resolution, window_size, shift_size)
    tensors = [grad_windows.to(summed.dtype), summed, mean[None, :, None], rstd[None, :, None], grad_x]
    weight_shares, bias_shares = _by_chunk(work, order, *tensors, *([] if grad_summed is None else [grad_summed]))
    return grad_x, torch.stack(weight_shares).sum(0), torch.stack(bias_shares).sum(0)
