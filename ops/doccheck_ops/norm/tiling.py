"""How the instance norm kernels divide a tensor among programs, for both memory layouts.

A tile is ``BLOCK_PLANES`` planes by ``BLOCK_SIZE`` positions. A program walks one span of the positions of its
planes. If a plane is one span, a single launch reduces it and applies the result. Otherwise one launch writes
a partial result for each span, and a second merges them and applies: no program ever waits for another.
"""

from dataclasses import dataclass
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from doccheck_ops.launch import block_size, ceil_div, launch
from doccheck_ops.norm.layout import is_channels_last

TILE = 2048
MOST_SPLITS = tl.constexpr(128)
_ENOUGH_PROGRAMS = 1024
_LEAST_TILES_PER_SPAN = 4


@dataclass(frozen=True)
class Tiling:
    batch: int
    channels: int
    size: int
    channels_last: bool
    block_planes: int
    block_size: int
    plane_blocks: int
    span: int

    @classmethod
    def of(cls, x: Tensor) -> "Tiling":
        batch, channels = x.shape[:2]
        size = x.numel() // (batch * channels)
        channels_last = is_channels_last(x)
        if channels_last:
            planes = block_size(channels, 1, 32)
            positions, plane_blocks = TILE // planes, batch * ceil_div(channels, planes)
        else:
            positions = block_size(size, 16, TILE)
            planes = TILE // positions
            plane_blocks = ceil_div(batch * channels, planes)
        splits = min(MOST_SPLITS.value, ceil_div(_ENOUGH_PROGRAMS, plane_blocks))
        span = positions * max(_LEAST_TILES_PER_SPAN, ceil_div(size, splits * positions))
        return cls(batch, channels, size, channels_last, planes, positions, plane_blocks, span)

    def run(self, kernel: Any, sums: int, *args: Any) -> None:
        """Run a kernel that reduces each plane to ``sums`` numbers."""
        splits = ceil_div(self.size, self.span)
        partials = args[0].new_empty(sums, splits, self.batch, self.channels, dtype=torch.float32)
        shape = (self.batch * self.channels, self.channels, self.size, self.span, splits)
        for reduce, apply in [(True, True)] if splits == 1 else [(True, False), (False, True)]:
            launch(
                kernel,
                self.plane_blocks * splits,
                *args,
                partials,
                *shape,
                REDUCE=reduce,
                APPLY=apply,
                CHANNELS_LAST=self.channels_last,
                BLOCK_PLANES=self.block_planes,
                BLOCK_SIZE=self.block_size,
                num_warps=8,
            )


@triton.jit
def locate(planes, channels, size, span, splits, CHANNELS_LAST: tl.constexpr, BLOCK_PLANES: tl.constexpr):
    """Return this program's planes, which of them exist, their offsets, and its span: index, start and stop."""
    program = tl.program_id(0).to(tl.int64)
    split = program % splits
    block = program // splits
    if CHANNELS_LAST:
        blocks_per_sample = tl.cdiv(channels, BLOCK_PLANES)
        sample = block // blocks_per_sample
        channel = block % blocks_per_sample * BLOCK_PLANES + tl.arange(0, BLOCK_PLANES)[:, None]
        plane = sample * channels + channel
        live = channel < channels
        origin = sample * size * channels + channel
    else:
        plane = block * BLOCK_PLANES + tl.arange(0, BLOCK_PLANES)[:, None]
        live = plane < planes
        origin = plane * size
    return plane, live, origin, split, split * span, tl.minimum(split * span + span, size)


@triton.jit
def tile_at(origin, live, start, stop, channels, CHANNELS_LAST: tl.constexpr, BLOCK_SIZE: tl.constexpr):
    """Return the offsets and the mask of the tile that begins at position ``start``."""
    position = tl.multiple_of(start, BLOCK_SIZE) + tl.arange(0, BLOCK_SIZE)[None, :]
    return origin + (position * channels if CHANNELS_LAST else position), live & (position < stop)


@triton.jit
def first_span(live, split):
    """Mask a store of per-plane results, so that one program makes it."""
    return tl.where(live, split, 1) == 0


@triton.jit
def load_tile(pointer, offsets, mask):
    return tl.load(pointer + offsets, mask=mask, other=0.0).to(tl.float32)


@triton.jit
def load_parameter(pointer, channel, live, default):
    return default if pointer is None else load_tile(pointer, channel, live)


@triton.jit
def row_sums(tile):
    return tl.sum(tile, axis=1)[:, None]


@triton.jit
def store_partial(partials, index, value, plane, live, split, planes, splits):
    tl.store(partials + (index * splits + split) * planes + plane, value, mask=live)


@triton.jit
def load_partials(partials, index, plane, live, planes, splits):
    split = tl.arange(0, MOST_SPLITS)[None, :].to(tl.int64)
    return load_tile(partials, (index * splits + split) * planes + plane, live & (split < splits))


@triton.jit
def plane_mean(lanes, partials, index, plane, live, split, planes, size, splits, REDUCE: tl.constexpr):
    """Store the sum of a span's accumulators, or merge the stored sums. Return the mean over a whole plane."""
    if REDUCE:
        total = row_sums(lanes)
        store_partial(partials, index, total, plane, live, split, planes, splits)
    else:
        total = row_sums(load_partials(partials, index, plane, live, planes, splits))
    return total / size
