"""The fused Swin op in Triton. A program holds whole tokens, so each direction is one pass.

Shift and partition only permute tokens. No two programs touch the same row, and none needs a
barrier.
"""

import functools
from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from doccheck_ops.alignment import common_factor, multiple
from doccheck_ops.launch import block_size, ceil_div, launch, packed, streams
from doccheck_ops.swin import contract, torch_calls

TILE = 1024
# A longer token would not fit a program's registers, and token numbers are divided in 32 bits,
# which is far cheaper than in 64. The torch path takes whatever exceeds either limit.
MOST_CHANNELS = 8192
_MOST_TOKENS = 1 << 30
_MOST_BACKWARD_PROGRAMS = 1024


@triton.jit
def _place(token, height, width, window, shift):
    """Return the row of the windows that a token moves to."""
    area = height * width
    image, within = token // area, token % area
    row = (within // width + height - shift) % height
    column = (within % width + width - shift) % width
    index = row // window * (width // window) + column // window
    return image * area + (index * window + row % window) * window + column % window


@triton.jit
def _load(pointers, mask):
    return tl.load(pointers, mask=mask, other=0.0).to(tl.float32)


@triton.jit
def _token_mean(tile, channels):
    return tl.sum(tile, axis=1)[:, None] / channels


@streams("x", "residual", "weight", "bias", "summed", "windows")
def forward_kernel(
    x, residual, weight, bias, summed, windows, saved_mean, saved_rstd, eps,
    tokens, channels, height, width, window, shift,
    CHANNEL_VECTOR: tl.constexpr, BLOCK_TOKENS: tl.constexpr, BLOCK_CHANNELS: tl.constexpr,
):  # fmt: skip
    channels = multiple(channels, CHANNEL_VECTOR)
    token = tl.program_id(0) * BLOCK_TOKENS + tl.arange(0, BLOCK_TOKENS)[:, None]
    channel = tl.arange(0, BLOCK_CHANNELS)[None, :]
    mask = (token < tokens) & (channel < channels)
    offsets = token.to(tl.int64) * channels + channel
    total = _load(x + offsets, mask)
    if residual is not None:
        total += _load(residual + offsets, mask)
    # The sum is rounded before it is normalised, since the backward will see only the rounded one.
    total = total.to(summed.dtype.element_ty)
    tl.store(summed + offsets, total, mask=mask)
    values = total.to(tl.float32)
    mean = _token_mean(values, channels)
    centred = tl.where(mask, values - mean, 0.0)
    rstd = 1.0 / tl.sqrt_rn((_token_mean(centred * centred, channels) + eps).to(tl.float32))
    tl.store(saved_mean + token, mean, mask=token < tokens)
    tl.store(saved_rstd + token, rstd, mask=token < tokens)
    normed = centred * rstd
    if weight is not None:
        normed *= _load(weight + channel, channel < channels)
    if bias is not None:
        normed += _load(bias + channel, channel < channels)
    place = _place(token, height, width, window, shift).to(tl.int64)
    tl.store(windows + place * channels + channel, normed, mask=mask)


@streams("grad_windows", "grad_summed", "summed", "weight", "grad_x")
def backward_kernel(
    grad_windows, grad_summed, summed, weight, saved_mean, saved_rstd, grad_x,
    weight_shares, bias_shares, tokens, channels, height, width, window, shift,
    CHANNEL_VECTOR: tl.constexpr, BLOCK_TOKENS: tl.constexpr, BLOCK_CHANNELS: tl.constexpr,
):  # fmt: skip
    channels = multiple(channels, CHANNEL_VECTOR)
    channel = tl.arange(0, BLOCK_CHANNELS)[None, :]
    scale = 1.0 if weight is None else _load(weight + channel, channel < channels)
    weight_share = tl.zeros([BLOCK_TOKENS, BLOCK_CHANNELS], tl.float32)
    bias_share = weight_share
    start = tl.program_id(0) * BLOCK_TOKENS
    while start < tokens:
        token = start + tl.arange(0, BLOCK_TOKENS)[:, None]
        mask = (token < tokens) & (channel < channels)
        offsets = token.to(tl.int64) * channels + channel
        place = _place(token, height, width, window, shift).to(tl.int64)
        grad = _load(grad_windows + place * channels + channel, mask)
        rstd = _load(saved_rstd + token, token < tokens)
        normed = tl.where(
            mask,
            (_load(summed + offsets, mask) - _load(saved_mean + token, token < tokens)) * rstd,
            0.0,
        )
        weight_share += grad * normed
        bias_share += grad
        grad *= scale
        grad = (
            grad - _token_mean(grad, channels) - normed * _token_mean(grad * normed, channels)
        ) * rstd
        if grad_summed is not None:
            grad += _load(grad_summed + offsets, mask)
        tl.store(grad_x + offsets, grad, mask=mask)
        start += tl.num_programs(0) * BLOCK_TOKENS
    # Each program has a row of its own, and the host adds the rows: atomics would make the result
    # vary.
    share = tl.program_id(0) * channels + channel
    tl.store(weight_shares + share, tl.sum(weight_share, axis=0)[None, :], mask=channel < channels)
    tl.store(bias_shares + share, tl.sum(bias_share, axis=0)[None, :], mask=channel < channels)


def _fits(tokens: int, channels: int) -> bool:
    """Scalar loads each hold an address in a register, so they halve the longest token."""
    return tokens <= _MOST_TOKENS and channels <= MOST_CHANNELS // (
        2 if common_factor(channels) == 1 else 1
    )


@functools.lru_cache(maxsize=1024)
def _tiling(tokens: int, channels: int) -> tuple[int, dict[str, object]]:
    """Return the number of tiles, and the options of a launch."""
    block_channels = block_size(channels, 32, 128, 256, 512, 1024, 2048, 4096, MOST_CHANNELS)
    # With the usual tile, the backward of the shortest tokens spills when compiled for sm_80.
    tile = 2 * TILE if block_channels == 32 else max(TILE, block_channels)
    block_tokens = tile // block_channels
    return ceil_div(tokens, block_tokens), {
        "CHANNEL_VECTOR": common_factor(channels),
        "BLOCK_TOKENS": block_tokens,
        "BLOCK_CHANNELS": block_channels,
        "num_warps": 4 if tile == TILE else 8 if tile <= 4096 else 16,
    }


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
    inputs = x, residual, weight, bias
    tokens, channels = x.shape[0] * x.shape[1], x.shape[2]
    if not _fits(tokens, channels):
        return torch_calls.preln_layernorm_shift_partition(
            *inputs, resolution, window_size, shift_size, eps
        )
    outputs = contract.allocate_preln_layernorm_shift_partition(*inputs, resolution, window_size)
    tiles, options = _tiling(tokens, channels)
    shape = tokens, channels, *resolution, window_size, shift_size
    launch(forward_kernel, tiles, *map(packed, inputs), *outputs, eps, *shape, **options)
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
    inputs = grad_windows, grad_summed, summed, weight, mean, rstd
    tokens, channels = mean.numel(), summed.shape[2]
    if not _fits(tokens, channels):
        return torch_calls.preln_layernorm_shift_partition_grad(
            *inputs, resolution, window_size, shift_size
        )
    tiles, options = _tiling(tokens, channels)
    programs = min(tiles, _MOST_BACKWARD_PROGRAMS)
    grad_x = torch.empty_like(summed, memory_format=torch.contiguous_format)
    weight_shares, bias_shares = summed.new_empty(
        2, programs, channels, dtype=torch.float32
    ).unbind()
    shape = tokens, channels, *resolution, window_size, shift_size
    launch(
        backward_kernel,
        programs,
        *map(packed, inputs),
        grad_x,
        weight_shares,
        bias_shares,
        *shape,
        **options,
    )
    return grad_x, weight_shares.sum(0), bias_shares.sum(0)
