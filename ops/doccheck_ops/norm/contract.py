"""What instance norm and its two derivatives accept and return."""

import math

import torch
from torch import Tensor

from doccheck_ops.arguments import expect_eps, expect_float, expect_floats
from doccheck_ops.norm.layout import empty_in_layout
from doccheck_ops.precision import wide_dtype

Outputs = tuple[Tensor, Tensor, Tensor]


def _check_input(x: Tensor, **per_channel: Tensor | None) -> None:
    expect_float("x", x)
    if not 2 <= x.dim() <= 5:
        raise ValueError(f"x: expected shape (N, C, ...) of rank 2 to 5, got {tuple(x.shape)}")
    expect_floats((x.shape[1],), x.device, **per_channel)


def _vectors(x: Tensor, size: int) -> tuple[Tensor, Tensor]:
    first = x.new_empty(size, dtype=wide_dtype(x))
    return first, torch.empty_like(first)


def check_positions(x: Tensor) -> None:
    """Refuse planes of one position, as torch does: they would all become the bias."""
    if math.prod(x.shape[2:]) == 1:
        raise ValueError(
            f"x: expected more than one position in each channel, got shape {tuple(x.shape)}"
        )


def check_instance_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, contiguous: bool
) -> None:
    _check_input(x, weight=weight, bias=bias)
    if x.dim() > 2:
        check_positions(x)
    expect_eps(eps)


def allocate_instance_norm(
    x: Tensor, weight: object, bias: object, eps: object, contiguous: bool
) -> Outputs:
    y = x.new_empty(x.shape) if contiguous else empty_in_layout(x, x)
    return y, *_vectors(x, x.shape[0] * x.shape[1])


def check_instance_norm_grad(
    grad_y: Tensor, x: Tensor, weight: Tensor | None, mean: Tensor, rstd: Tensor
) -> None:
    _check_input(x, weight=weight)
    expect_floats(x.shape, x.device, grad_y=grad_y)
    expect_floats((x.shape[0] * x.shape[1],), x.device, saved_mean=mean, saved_variance=rstd)


def allocate_instance_norm_grad(grad_y: Tensor, x: Tensor, *_: object) -> Outputs:
    return empty_in_layout(x, x), *_vectors(x, x.shape[1])


def check_instance_norm_double_grad(
    grad_grad_x: Tensor,
    grad_grad_weight: Tensor,
    grad_grad_bias: Tensor,
    grad_y: Tensor,
    x: Tensor,
    weight: Tensor | None,
    mean: Tensor,
    rstd: Tensor,
) -> None:
    check_instance_norm_grad(grad_y, x, weight, mean, rstd)
    expect_floats(x.shape, x.device, grad_grad_x=grad_grad_x)
    expect_floats(
        x.shape[1:2], x.device, grad_grad_weight=grad_grad_weight, grad_grad_bias=grad_grad_bias
    )


def allocate_instance_norm_double_grad(
    grad_grad_x: Tensor,
    grad_grad_weight: Tensor,
    grad_grad_bias: Tensor,
    grad_y: Tensor,
    x: Tensor,
    *_: object,
) -> Outputs:
    return (
        empty_in_layout(x, grad_y),
        empty_in_layout(x, x),
        x.new_empty(x.shape[1], dtype=wide_dtype(x)),
    )
