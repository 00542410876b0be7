"""Instance norm, its backward and its double backward in Triton. ``tiling`` explains REDUCE and APPLY."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from doccheck_ops.launch import packed
from doccheck_ops.norm import contract
from doccheck_ops.norm.contract import Outputs
from doccheck_ops.norm.layout import as_planes, empty_in_layout
from doccheck_ops.norm.tiling import (
    MOST_SPLITS,
    Tiling,
    first_span,
    load_parameter,
    load_partials,
    load_tile,
    locate,
    plane_mean,
    row_sums,
    store_partial,
    tile_at,
)


@triton.jit
def _merge(counts, means, spreads):
    """Combine the means and the sums of squared deviations of the columns."""
    mean = row_sums(counts * means) / tl.maximum(row_sums(counts), 1.0)
    gaps = tl.where(counts > 0, means - mean, 0.0)
    return mean, row_sums(spreads + counts * gaps * gaps)


@triton.jit
def forward_kernel(
    x, weight, bias, y, saved_mean, saved_rstd, eps,
    partials, planes, channels, size, span, splits,
    REDUCE: tl.constexpr, APPLY: tl.constexpr, CHANNELS_LAST: tl.constexpr,
    BLOCK_PLANES: tl.constexpr, BLOCK_SIZE: tl.constexpr,
):  # fmt: skip
    plane, live, origin, split, first, stop = locate(planes, channels, size, span, splits, CHANNELS_LAST, BLOCK_PLANES)
    # Everything is measured from the plane's first value, so that a large mean costs no precision.
    pivot = load_tile(x, origin, live)
    if REDUCE:
        # Welford's update, in each lane on its own.
        counts = tl.zeros([BLOCK_PLANES, BLOCK_SIZE], tl.float32)
        means, spreads, seen, start = counts, counts, 0.0, first
        while start < stop:
            offsets, mask = tile_at(origin, live, start, stop, channels, CHANNELS_LAST, BLOCK_SIZE)
            gaps = tl.where(mask, load_tile(x, offsets, mask) - pivot - means, 0.0)
            seen += 1.0
            counts = tl.where(mask, seen, counts)
            means += gaps * (1.0 / seen)
            spreads += gaps * gaps * (1.0 - 1.0 / seen)
            start += BLOCK_SIZE
        mean, spread = _merge(counts, means, spreads)
        if not APPLY:
            store_partial(partials, 0, mean, plane, live, split, planes, splits)
            store_partial(partials, 1, spread, plane, live, split, planes, splits)
    else:
        starts = tl.arange(0, MOST_SPLITS)[None, :].to(tl.int64) * span
        mean, spread = _merge(
            tl.minimum(tl.maximum(size - starts, 0), span).to(tl.float32),
            load_partials(partials, 0, plane, live, planes, splits),
            load_partials(partials, 1, plane, live, planes, splits),
        )
    if APPLY:
        rstd = 1.0 / tl.sqrt_rn((spread / size + eps).to(tl.float32))
        tl.store(saved_mean + plane, pivot + mean, mask=first_span(live, split))
        tl.store(saved_rstd + plane, rstd, mask=first_span(live, split))
        scale = rstd * load_parameter(weight, plane % channels, live, 1.0)
        shift = load_parameter(bias, plane % channels, live, 0.0)
        start = first
        while start < stop:
            offsets, mask = tile_at(origin, live, start, stop, channels, CHANNELS_LAST, BLOCK_SIZE)
            tl.store(y + offsets, (load_tile(x, offsets, mask) - pivot - mean) * scale + shift, mask=mask)
            start += BLOCK_SIZE


@triton.jit
def backward_kernel(
    grad_y, x, weight, saved_mean, saved_rstd, grad_x, grad_weight_by_plane, grad_bias_by_plane,
    partials, planes, channels, size, span, splits,
    REDUCE: tl.constexpr, APPLY: tl.constexpr, CHANNELS_LAST: tl.constexpr,
    BLOCK_PLANES: tl.constexpr, BLOCK_SIZE: tl.constexpr,
):  # fmt: skip
    """``drift`` is the mean of ``normed``: zero, but for the rounding of a large saved mean."""
    plane, live, origin, split, first, stop = locate(planes, channels, size, span, splits, CHANNELS_LAST, BLOCK_PLANES)
    mean, rstd = load_tile(saved_mean, plane, live), load_tile(saved_rstd, plane, live)
    alongs = tl.zeros([BLOCK_PLANES, BLOCK_SIZE], tl.float32)
    levels, drifts, start = alongs, alongs, first
    if REDUCE:
        while start < stop:
            offsets, mask = tile_at(origin, live, start, stop, channels, CHANNELS_LAST, BLOCK_SIZE)
            grad = load_tile(grad_y, offsets, mask)
            normed = tl.where(mask, (load_tile(x, offsets, mask) - mean) * rstd, 0.0)
            alongs += grad * normed
            levels += grad
            drifts += normed
            start += BLOCK_SIZE
    along = plane_mean(alongs, partials, 0, plane, live, split, planes, size, splits, REDUCE)
    level = plane_mean(levels, partials, 1, plane, live, split, planes, size, splits, REDUCE)
    drift = plane_mean(drifts, partials, 2, plane, live, split, planes, size, splits, REDUCE)
    if APPLY:
        along -= level * drift
        tl.store(grad_weight_by_plane + plane, along * size, mask=first_span(live, split))
        tl.store(grad_bias_by_plane + plane, level * size, mask=first_span(live, split))
        scale = rstd * load_parameter(weight, plane % channels, live, 1.0)
        start = first
        while start < stop:
            offsets, mask = tile_at(origin, live, start, stop, channels, CHANNELS_LAST, BLOCK_SIZE)
            normed = (load_tile(x, offsets, mask) - mean) * rstd - drift
            tl.store(grad_x + offsets, scale * (load_tile(grad_y, offsets, mask) - level - normed * along), mask=mask)
            start += BLOCK_SIZE


@triton.jit
def double_backward_kernel(
    grad_grad_x, grad_grad_weight, grad_grad_bias, grad_y, x, weight, saved_mean, saved_rstd,
    grad_grad_y, grad_x, grad_weight_by_plane,
    partials, planes, channels, size, span, splits,
    REDUCE: tl.constexpr, APPLY: tl.constexpr, CHANNELS_LAST: tl.constexpr,
    BLOCK_PLANES: tl.constexpr, BLOCK_SIZE: tl.constexpr,
):  # fmt: skip
    """``inner`` is the gradient that the backward took, and ``outer`` the gradient of what it returned."""
    plane, live, origin, split, first, stop = locate(planes, channels, size, span, splits, CHANNELS_LAST, BLOCK_PLANES)
    mean, rstd = load_tile(saved_mean, plane, live), load_tile(saved_rstd, plane, live)
    products = tl.zeros([BLOCK_PLANES, BLOCK_SIZE], tl.float32)
    inner_levels, inner_alongs, outer_levels, outer_alongs = products, products, products, products
    drifts, start = products, first
    if REDUCE:
        while start < stop:
            offsets, mask = tile_at(origin, live, start, stop, channels, CHANNELS_LAST, BLOCK_SIZE)
            normed = tl.where(mask, (load_tile(x, offsets, mask) - mean) * rstd, 0.0)
            inner, outer = load_tile(grad_y, offsets, mask), load_tile(grad_grad_x, offsets, mask)
            products += inner * outer
            inner_levels += inner
            inner_alongs += inner * normed
            outer_levels += outer
            outer_alongs += outer * normed
            drifts += normed
            start += BLOCK_SIZE
    product = plane_mean(products, partials, 0, plane, live, split, planes, size, splits, REDUCE)
    inner_level = plane_mean(inner_levels, partials, 1, plane, live, split, planes, size, splits, REDUCE)
    inner_along = plane_mean(inner_alongs, partials, 2, plane, live, split, planes, size, splits, REDUCE)
    outer_level = plane_mean(outer_levels, partials, 3, plane, live, split, planes, size, splits, REDUCE)
    outer_along = plane_mean(outer_alongs, partials, 4, plane, live, split, planes, size, splits, REDUCE)
    drift = plane_mean(drifts, partials, 5, plane, live, split, planes, size, splits, REDUCE)
    if APPLY:
        inner_along -= inner_level * drift
        outer_along -= outer_level * drift
        overlap = product - inner_level * outer_level - inner_along * outer_along
        tl.store(grad_weight_by_plane + plane, rstd * overlap * size, mask=first_span(live, split))
        scale = rstd * load_parameter(weight, plane % channels, live, 1.0)
        outer_weight = load_tile(grad_grad_weight, plane % channels, live)
        outer_bias = load_tile(grad_grad_bias, plane % channels, live)
        start = first
        while start < stop:
            offsets, mask = tile_at(origin, live, start, stop, channels, CHANNELS_LAST, BLOCK_SIZE)
            normed = (load_tile(x, offsets, mask) - mean) * rstd - drift
            inner = load_tile(grad_y, offsets, mask) - inner_level - normed * inner_along
            outer = load_tile(grad_grad_x, offsets, mask) - outer_level - normed * outer_along
            tl.store(grad_grad_y + offsets, scale * outer + outer_weight * normed + outer_bias, mask=mask)
            bend = inner * outer_along + outer * inner_along + normed * overlap
            tl.store(grad_x + offsets, rstd * (outer_weight * inner - scale * bend), mask=mask)
            start += BLOCK_SIZE


def instance_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> Outputs:
    y, mean, rstd = contract.allocate_instance_norm(x)
    Tiling.of(x).run(forward_kernel, 2, as_planes(x, x), packed(weight), packed(bias), y, mean, rstd, eps)
    return y, mean, rstd


def instance_norm_grad(grad_y: Tensor, x: Tensor, weight: Tensor | None, mean: Tensor, rstd: Tensor) -> Outputs:
    grad_x = empty_in_layout(x, x)
    inputs = as_planes(grad_y, x), as_planes(x, x), *map(packed, (weight, mean, rstd))
    by_plane = x.new_empty(2, *x.shape[:2], dtype=torch.float32).unbind()
    Tiling.of(x).run(backward_kernel, 3, *inputs, grad_x, *by_plane)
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
    outer = as_planes(grad_grad_x, x), packed(grad_grad_weight), packed(grad_grad_bias)
    inner = as_planes(grad_y, x), as_planes(x, x), *map(packed, (weight, mean, rstd))
    Tiling.of(x).run(double_backward_kernel, 6, *outer, *inner, grad_grad_y, grad_x, by_plane)
    return grad_grad_y, grad_x, by_plane.sum(0)
