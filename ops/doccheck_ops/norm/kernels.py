"""Instance norm and its two derivatives in Triton. ``tiling`` explains REDUCE and APPLY."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from doccheck_ops.launch import packed, streams
from doccheck_ops.norm import contract
from doccheck_ops.norm.contract import Outputs
from doccheck_ops.norm.layout import as_planes, empty_in_layout, in_layout, is_channels_last
from doccheck_ops.norm.tiling import (
    first_span,
    load_parameter,
    load_tile,
    load_totals,
    locate,
    reload_tile,
    span_sums,
    store_partials,
    tiling_of,
    write_planes,
    write_span,
)


@triton.jit
def _sample_terms(x, offsets, mask):
    return load_tile(x, offsets, mask), mask.to(tl.float32)


@triton.jit
def _forward_terms(inputs, offsets, mask):
    x, pivot = inputs
    gaps = tl.where(mask, load_tile(x, offsets, mask) - pivot, 0.0)
    return gaps, gaps * gaps


@triton.jit
def _forward_values(inputs, offsets, mask):
    x, pivot, mean, scale, shift = inputs
    return (reload_tile(x, offsets, mask) - pivot - mean) * scale + shift


@triton.jit
def _forward_write(inputs, offsets, mask):
    values = _forward_values(inputs[1], offsets, mask)
    tl.store(inputs[0] + offsets, values, mask=mask, eviction_policy="evict_first")


@streams("x", "y")
def forward_kernel(
    x, weight, bias, y, saved_mean, saved_rstd, eps,
    partials, planes, channels, size, span, splits,
    REDUCE: tl.constexpr, APPLY: tl.constexpr, CHANNEL_VECTOR: tl.constexpr,
    BLOCK_PLANES: tl.constexpr, BLOCK_SIZE: tl.constexpr, UNROLL: tl.constexpr,
    TRANSPOSE: tl.constexpr,
):  # fmt: skip
    """With ``TRANSPOSE``, ``x`` is channels-last and ``y`` is contiguous.

    Values are measured from a pivot, the mean of the plane's first tile, so a large mean costs no
    precision.
    """
    plane, live, split, body, edge = locate(
        planes, channels, size, span, splits, CHANNEL_VECTOR, BLOCK_PLANES
    )
    if REDUCE:
        first_tile = body[0], body[1], body[2], body[3], split * 0, split * 0 + 1
        sample, count = span_sums(
            _sample_terms, x, first_tile, edge, split * 0, 2, CHANNEL_VECTOR, BLOCK_SIZE, 1
        )
        pivot = sample / tl.maximum(count, 1.0)
        total, squares = span_sums(
            _forward_terms, (x, pivot), body, edge, split, 2, CHANNEL_VECTOR, BLOCK_SIZE, UNROLL
        )
    else:
        total, squares, pivot = load_totals(partials, plane, live, planes, 3)
    if APPLY:
        mean = total / size
        variance = squares / size - mean * mean
        rstd = 1.0 / tl.sqrt_rn((tl.where(variance < 0.0, 0.0, variance) + eps).to(tl.float32))
        tl.store(saved_mean + plane, pivot + mean, mask=first_span(live, split))
        tl.store(saved_rstd + plane, rstd, mask=first_span(live, split))
        scale = rstd * load_parameter(weight, plane % channels, live, 1.0)
        shift = tl.zeros_like(scale) + load_parameter(bias, plane % channels, live, 0.0)
        inputs = x, pivot, mean, scale, shift
        if TRANSPOSE:
            write_planes(
                _forward_values, inputs, y + plane * size, body, CHANNEL_VECTOR, BLOCK_SIZE
            )
        else:
            write_span(_forward_write, (y, inputs), body, edge, split, CHANNEL_VECTOR, BLOCK_SIZE)
    else:
        # The second launch could round the pivot differently, so it is handed on as a sum with one
        # term.
        store_partials(
            partials,
            (total, squares, tl.where(split == 0, pivot, 0.0)),
            plane,
            live,
            split,
            planes,
            splits,
        )


@triton.jit
def _backward_terms(inputs, offsets, mask):
    grad_y, x, mean, rstd = inputs
    grad = load_tile(grad_y, offsets, mask)
    normed = tl.where(mask, (load_tile(x, offsets, mask) - mean) * rstd, 0.0)
    return grad * normed, grad, normed


@triton.jit
def _backward_write(inputs, offsets, mask):
    grad_y, x, grad_x, mean, rstd, scale, along, level, drift = inputs
    normed = (reload_tile(x, offsets, mask) - mean) * rstd - drift
    tl.store(
        grad_x + offsets,
        scale * (reload_tile(grad_y, offsets, mask) - level - normed * along),
        eviction_policy="evict_first",
        mask=mask,
    )


@streams("grad_y", "x", "grad_x")
def backward_kernel(
    grad_y, x, weight, saved_mean, saved_rstd, grad_x, grad_weight_by_plane, grad_bias_by_plane,
    partials, planes, channels, size, span, splits,
    REDUCE: tl.constexpr, APPLY: tl.constexpr, CHANNEL_VECTOR: tl.constexpr,
    BLOCK_PLANES: tl.constexpr, BLOCK_SIZE: tl.constexpr, UNROLL: tl.constexpr,
):  # fmt: skip
    """``drift`` is the mean of ``normed``: zero, but for the rounding of a large saved mean."""
    plane, live, split, body, edge = locate(
        planes, channels, size, span, splits, CHANNEL_VECTOR, BLOCK_PLANES
    )
    mean, rstd = load_tile(saved_mean, plane, live), load_tile(saved_rstd, plane, live)
    if REDUCE:
        inputs = grad_y, x, mean, rstd
        sums = span_sums(
            _backward_terms, inputs, body, edge, split, 3, CHANNEL_VECTOR, BLOCK_SIZE, UNROLL
        )
    else:
        sums = load_totals(partials, plane, live, planes, 3)
    if APPLY:
        level, drift = sums[1] / size, sums[2] / size
        along = sums[0] / size - level * drift
        tl.store(grad_weight_by_plane + plane, along * size, mask=first_span(live, split))
        tl.store(grad_bias_by_plane + plane, sums[1], mask=first_span(live, split))
        scale = rstd * load_parameter(weight, plane % channels, live, 1.0)
        operands = grad_y, x, grad_x, mean, rstd, scale, along, level, drift
        write_span(_backward_write, operands, body, edge, split, CHANNEL_VECTOR, BLOCK_SIZE)
    else:
        store_partials(partials, sums, plane, live, split, planes, splits)


@triton.jit
def _double_backward_terms(inputs, offsets, mask):
    grad_grad_x, grad_y, x, mean, rstd = inputs
    normed = tl.where(mask, (load_tile(x, offsets, mask) - mean) * rstd, 0.0)
    inner, outer = load_tile(grad_y, offsets, mask), load_tile(grad_grad_x, offsets, mask)
    return inner * outer, inner, inner * normed, outer, outer * normed, normed


@triton.jit
def _double_backward_write(inputs, offsets, mask):
    grad_grad_x, grad_y, x, mean, rstd = inputs[0]
    inner_level, inner_along, outer_level, outer_along, drift, overlap = inputs[1]
    grad_grad_y, grad_x, scale, outer_weight, outer_bias = inputs[2]
    normed = (reload_tile(x, offsets, mask) - mean) * rstd - drift
    inner = load_tile(grad_y, offsets, mask) - inner_level - normed * inner_along
    outer = load_tile(grad_grad_x, offsets, mask) - outer_level - normed * outer_along
    tl.store(grad_grad_y + offsets, scale * outer + outer_weight * normed + outer_bias, mask=mask)
    bend = inner * outer_along + outer * inner_along + normed * overlap
    tl.store(grad_x + offsets, rstd * (outer_weight * inner - scale * bend), mask=mask)


@streams("grad_grad_x", "grad_y", "x", "grad_grad_y", "grad_x")
def double_backward_kernel(
    grad_grad_x, grad_grad_weight, grad_grad_bias, grad_y, x, weight, saved_mean, saved_rstd,
    grad_grad_y, grad_x, grad_weight_by_plane,
    partials, planes, channels, size, span, splits,
    REDUCE: tl.constexpr, APPLY: tl.constexpr, CHANNEL_VECTOR: tl.constexpr,
    BLOCK_PLANES: tl.constexpr, BLOCK_SIZE: tl.constexpr, UNROLL: tl.constexpr,
):  # fmt: skip
    """``inner`` is the gradient that the backward took, and ``outer`` that of its result."""
    plane, live, split, body, edge = locate(
        planes, channels, size, span, splits, CHANNEL_VECTOR, BLOCK_PLANES
    )
    rstd = load_tile(saved_rstd, plane, live)
    inputs = grad_grad_x, grad_y, x, load_tile(saved_mean, plane, live), rstd
    if REDUCE:
        sums = span_sums(
            _double_backward_terms, inputs, body, edge, split, 6, CHANNEL_VECTOR, BLOCK_SIZE, UNROLL
        )
    else:
        sums = load_totals(partials, plane, live, planes, 6)
    if APPLY:
        inner_level, outer_level, drift = sums[1] / size, sums[3] / size, sums[5] / size
        inner_along, outer_along = (
            sums[2] / size - inner_level * drift,
            sums[4] / size - outer_level * drift,
        )
        overlap = sums[0] / size - inner_level * outer_level - inner_along * outer_along
        tl.store(grad_weight_by_plane + plane, rstd * overlap * size, mask=first_span(live, split))
        scale = rstd * load_parameter(weight, plane % channels, live, 1.0)
        outer_weight = load_tile(grad_grad_weight, plane % channels, live)
        outer_bias = load_tile(grad_grad_bias, plane % channels, live)
        means = inner_level, inner_along, outer_level, outer_along, drift, overlap
        outputs = grad_grad_y, grad_x, scale, outer_weight, outer_bias
        write_span(
            _double_backward_write,
            (inputs, means, outputs),
            body,
            edge,
            split,
            CHANNEL_VECTOR,
            BLOCK_SIZE,
        )
    else:
        store_partials(partials, sums, plane, live, split, planes, splits)


def instance_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, contiguous: bool
) -> Outputs:
    y, mean, rstd = contract.allocate_instance_norm(x, weight, bias, eps, contiguous)
    transposes = contiguous and is_channels_last(x)
    inputs = as_planes(x, x) if transposes else in_layout(x, y), packed(weight), packed(bias)
    tiling_of(x).run(forward_kernel, 3, 4, *inputs, y, mean, rstd, eps, TRANSPOSE=transposes)
    return y, mean, rstd


def instance_norm_grad(
    grad_y: Tensor, x: Tensor, weight: Tensor | None, mean: Tensor, rstd: Tensor
) -> Outputs:
    grad_x = empty_in_layout(x, x)
    inputs = in_layout(grad_y, grad_x), in_layout(x, grad_x), *map(packed, (weight, mean, rstd))
    by_plane = x.new_empty(2, *x.shape[:2], dtype=torch.float32).unbind()
    tiling_of(x).run(backward_kernel, 3, 2, *inputs, grad_x, *by_plane)
    return grad_x, by_plane[0].sum(0), by_plane[1].sum(0)


def instance_norm_double_grad(
    grad_grad_x: Tensor,
    grad_grad_weight: Tensor,
    grad_grad_bias: Tensor,
    grad_y: Tensor,
    x: Tensor,
    weight: Tensor | None,
    mean: Tensor,
    rstd: Tensor,
) -> Outputs:
    grad_grad_y, grad_x = empty_in_layout(x, grad_y), empty_in_layout(x, x)
    by_plane = x.new_empty(x.shape[:2], dtype=torch.float32)
    outer = in_layout(grad_grad_x, grad_x), packed(grad_grad_weight), packed(grad_grad_bias)
    inner = in_layout(grad_y, grad_x), in_layout(x, grad_x), *map(packed, (weight, mean, rstd))
    tiling_of(x).run(double_backward_kernel, 6, 1, *outer, *inner, grad_grad_y, grad_x, by_plane)
    return grad_grad_y, grad_x, by_plane.sum(0)
