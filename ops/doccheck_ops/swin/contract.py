"""What the fused Swin op and its backward accept and return."""

from collections.abc import Sequence

import torch
from torch import Tensor

from doccheck_ops.arguments import expect_eps, expect_float, expect_floats
from doccheck_ops.precision import wide_dtype

Outputs = tuple[Tensor, Tensor, Tensor, Tensor]
Gradients = tuple[Tensor, Tensor, Tensor]


def check_geometry(resolution: Sequence[int], window_size: int, shift_size: int) -> None:
    if len(resolution) != 2 or resolution[0] < 0 or resolution[1] < 0:
        raise ValueError(f"resolution: expected (H, W), got {tuple(resolution)}")
    if window_size < 1 or resolution[0] % window_size or resolution[1] % window_size:
        raise ValueError(
            f"window_size: expected a positive size that divides the resolution "
            f"{tuple(resolution)}, got {window_size}"
        )
    if not 0 <= shift_size < window_size:
        raise ValueError(
            f"shift_size: expected 0 <= shift_size < window_size = {window_size}, got {shift_size}"
        )


def _check_tokens(name: str, tokens: Tensor, resolution: Sequence[int]) -> None:
    expect_float(name, tokens)
    count = resolution[0] * resolution[1]
    if tokens.dim() != 3 or tokens.shape[1] != count:
        raise ValueError(
            f"{name}: expected shape (B, {count}, C) for the resolution {tuple(resolution)}, "
            f"got {tuple(tokens.shape)}"
        )


def windows_shape(tokens: Tensor, window_size: int) -> tuple[int, int, int]:
    area = window_size * window_size
    return tokens.shape[0] * (tokens.shape[1] // area), area, tokens.shape[2]


def check_preln_layernorm_shift_partition(
    x: Tensor,
    residual: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    resolution: Sequence[int],
    window_size: int,
    shift_size: int,
    eps: float,
) -> None:
    check_geometry(resolution, window_size, shift_size)
    _check_tokens("x", x, resolution)
    expect_floats(x.shape, x.device, residual=residual)
    expect_floats((x.shape[2],), x.device, weight=weight, bias=bias)
    expect_eps(eps)


def allocate_preln_layernorm_shift_partition(
    x: Tensor,
    residual: Tensor | None,
    weight: object,
    bias: object,
    resolution: object,
    window_size: int,
    *_: object,
) -> Outputs:
    dtype = x.dtype if residual is None else torch.promote_types(x.dtype, residual.dtype)
    summed = torch.empty_like(x, dtype=dtype, memory_format=torch.contiguous_format)
    mean = x.new_empty(x.shape[0] * x.shape[1], dtype=wide_dtype(summed))
    return summed, summed.new_empty(windows_shape(x, window_size)), mean, torch.empty_like(mean)


def check_preln_layernorm_shift_partition_grad(
    grad_windows: Tensor,
    grad_summed: Tensor | None,
    summed: Tensor,
    weight: Tensor | None,
    mean: Tensor,
    rstd: Tensor,
    resolution: Sequence[int],
    window_size: int,
    shift_size: int,
) -> None:
    check_geometry(resolution, window_size, shift_size)
    _check_tokens("summed", summed, resolution)
    expect_floats(windows_shape(summed, window_size), summed.device, grad_windows=grad_windows)
    expect_floats(summed.shape, summed.device, grad_summed=grad_summed)
    expect_floats((summed.shape[2],), summed.device, weight=weight)
    expect_floats((summed.shape[0] * summed.shape[1],), summed.device, mean=mean, rstd=rstd)


def allocate_preln_layernorm_shift_partition_grad(
    grad_windows: object, grad_summed: object, summed: Tensor, *_: object
) -> Gradients:
    grad_weight = summed.new_empty(summed.shape[2], dtype=wide_dtype(summed))
    return (
        torch.empty_like(summed, memory_format=torch.contiguous_format),
        grad_weight,
        torch.empty_like(grad_weight),
    )
