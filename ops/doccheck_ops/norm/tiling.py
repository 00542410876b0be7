# Triton builds a tuple by adding to an empty one, which mypy takes for a change of type.
# mypy: disable-error-code="assignment"
"""How the instance norm kernels divide a tensor among programs, for both memory layouts.

A tile is ``BLOCK_PLANES`` planes by ``BLOCK_SIZE`` positions. A program walks one span of the
positions of its planes. If a plane is one span, a single launch reduces it and applies the result.
Otherwise one launch writes sums for each span, torch adds those up, and a second launch applies
them: no program ever waits for another.
"""

import functools
from dataclasses import dataclass
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from doccheck_ops.alignment import common_factor, multiple, split_rows
from doccheck_ops.launch import block_size, ceil_div, launch
from doccheck_ops.norm.layout import is_channels_last

TILE = 2048
# Small planes take a smaller tile and two warps. With eight, most time goes to sums across warps.
_SMALL_TILE = 1024
# Several programs for each processor of the largest GPUs.
_ENOUGH_PROGRAMS = 1024
# Spans are multiples of this many tiles, so that no unrolled step reaches into the next span.
_TILES_PER_STEP = 4


@dataclass(frozen=True)
class Tiling:
    planes: int
    channels: int
    size: int
    # For channels-last input, the elements that a load may take at once. Zero for contiguous input.
    channel_vector: int
    block_planes: int
    plane_blocks: int
    span: int
    tile: int

    def run(self, kernel: Any, sums: int, unroll: int, *args: Any, **flags: bool) -> None:
        """Run a kernel that reduces each plane to ``sums`` numbers, ``unroll`` tiles a step."""
        splits = ceil_div(self.size, self.span)
        shape = self.planes, self.channels, self.size, self.span, splits
        options = {
            "CHANNEL_VECTOR": self.channel_vector,
            "BLOCK_PLANES": self.block_planes,
            "num_warps": 8 if self.tile == TILE else 2,
            **flags,
        }
        start = functools.partial(launch, kernel, self.plane_blocks * splits, *args, **options)
        positions = self.tile // self.block_planes
        if splits == 1:
            start(None, *shape, REDUCE=True, APPLY=True, BLOCK_SIZE=positions, UNROLL=1)
            return
        # Scalar loads each hold an address, so more of them at once would use up the registers.
        unroll = 1 if self.channel_vector == 1 else unroll
        partials = args[0].new_empty(sums, self.planes, splits, dtype=torch.float32)
        start(partials, *shape, REDUCE=True, APPLY=False, BLOCK_SIZE=positions, UNROLL=unroll)
        # A load cannot move ahead of a store, so this launch takes larger tiles and does not
        # unroll.
        start(
            partials.sum(2),
            *shape,
            REDUCE=False,
            APPLY=True,
            BLOCK_SIZE=positions * unroll,
            UNROLL=1,
        )


def tiling_of(x: Tensor) -> Tiling:
    return _plan(x.shape, is_channels_last(x))


@functools.lru_cache(maxsize=1024)
def _plan(shape: torch.Size, channels_last: bool) -> Tiling:
    batch, channels, size = shape[0], shape[1], shape[2:].numel()
    tile = _SMALL_TILE if size <= _SMALL_TILE and not channels_last else TILE
    if channels_last:
        planes = block_size(channels, 8, 32)
        plane_blocks = batch * ceil_div(channels, planes)
    else:
        planes = tile // block_size(size, 64, 256, tile)
        plane_blocks = ceil_div(batch * channels, planes)
    step = _TILES_PER_STEP * tile // planes
    span = step * ceil_div(size, step * ceil_div(_ENOUGH_PROGRAMS, plane_blocks))
    vector = common_factor(channels) if channels_last else 0
    return Tiling(batch * channels, channels, size, vector, planes, plane_blocks, span, tile)


@triton.jit
def locate(
    planes, channels, size, span, splits, CHANNEL_VECTOR: tl.constexpr, BLOCK_PLANES: tl.constexpr
):
    """Return this program's planes, which of them exist, the index of its span, and two tuples.

    ``body`` is what the tiles walk: origins, their mask, lengths, the distance between positions,
    start and stop. ``edge`` is the offsets and the mask of the heads and tails of contiguous
    planes.
    """
    program = tl.program_id(0).to(tl.int64)
    split, block = program % splits, program // splits
    start = split * span
    stop = tl.minimum(start + span, size)
    lane = tl.arange(0, BLOCK_PLANES)[:, None]
    if CHANNEL_VECTOR:
        channels = multiple(channels, CHANNEL_VECTOR)
        blocks_per_sample = tl.cdiv(channels, BLOCK_PLANES)
        sample, channel = (
            block // blocks_per_sample,
            block % blocks_per_sample * BLOCK_PLANES + lane,
        )
        plane, live = sample * channels + channel, channel < channels
        body = sample * size * channels + channel, live, size, channels, start, stop
        edge = plane, live  # Never read: channels-last planes have no edge.
    else:
        plane = block * BLOCK_PLANES + lane
        live = plane < planes
        origin, length, position, inside = split_rows(plane * size, size)
        body = origin, live, length, size, start, stop
        edge = plane * size + position, live & inside
    return plane, live, split, body, edge


@triton.jit
def _tile_at(body, start, CHANNEL_VECTOR: tl.constexpr, BLOCK_SIZE: tl.constexpr):
    position = multiple(start, BLOCK_SIZE) + tl.arange(0, BLOCK_SIZE)[None, :]
    return body[0] + (position * body[3] if CHANNEL_VECTOR else position), body[1] & (
        position < body[2]
    )


@triton.jit
def _added(first, second):
    sums = ()
    for index in tl.static_range(len(first)):
        sums += (first[index] + second[index],)
    return sums


@triton.jit
def _row_sums(tiles):
    sums = ()
    for index in tl.static_range(len(tiles)):
        sums += (tl.sum(tiles[index], axis=1)[:, None],)
    return sums


@triton.jit
def span_sums(
    terms: tl.constexpr, inputs, body, edge, split,
    COUNT: tl.constexpr, CHANNEL_VECTOR: tl.constexpr, BLOCK_SIZE: tl.constexpr,
    UNROLL: tl.constexpr,
):  # fmt: skip
    """Add up the ``COUNT`` tiles that ``terms(inputs, offsets, mask)`` returns, for each plane."""
    tiles = ()
    for _ in tl.static_range(COUNT):
        tiles += (tl.zeros([body[0].shape[0], BLOCK_SIZE], tl.float32),)
    start = body[4]
    while start < body[5]:
        for _ in tl.static_range(UNROLL):
            offsets, mask = _tile_at(body, start, CHANNEL_VECTOR, BLOCK_SIZE)
            tiles = _added(tiles, terms(inputs, offsets, mask))
            start += BLOCK_SIZE
    sums = _row_sums(tiles)
    if not CHANNEL_VECTOR:
        sums = _added(sums, _row_sums(terms(inputs, edge[0], first_span(edge[1], split))))
    return sums


@triton.jit
def write_span(
    write: tl.constexpr,
    inputs,
    body,
    edge,
    split,
    CHANNEL_VECTOR: tl.constexpr,
    BLOCK_SIZE: tl.constexpr,
):
    """Call ``write(inputs, offsets, mask)`` on each tile.

    It starts with the last, since the sums have just read that one and the cache still holds it.
    """
    start = multiple(body[5] - 1, BLOCK_SIZE)
    while start >= body[4]:
        offsets, mask = _tile_at(body, start, CHANNEL_VECTOR, BLOCK_SIZE)
        write(inputs, offsets, mask)
        start -= BLOCK_SIZE
    if not CHANNEL_VECTOR:
        write(inputs, edge[0], first_span(edge[1], split))


@triton.jit
def write_planes(
    values: tl.constexpr,
    inputs,
    planes,
    body,
    CHANNEL_VECTOR: tl.constexpr,
    BLOCK_SIZE: tl.constexpr,
):
    """Store ``values(inputs, offsets, mask)`` of each channels-last tile in contiguous planes."""
    start = body[4]
    while start < body[5]:
        offsets, mask = _tile_at(body, start, CHANNEL_VECTOR, BLOCK_SIZE)
        position = multiple(start, BLOCK_SIZE) + tl.arange(0, BLOCK_SIZE)[None, :]
        tl.store(planes + position, values(inputs, offsets, mask), mask=mask)
        start += BLOCK_SIZE


@triton.jit
def store_partials(partials, sums, plane, live, split, planes, splits):
    for index in tl.static_range(len(sums)):
        tl.store(partials + (plane + index * planes) * splits + split, sums[index], mask=live)


@triton.jit
def load_totals(totals, plane, live, planes, COUNT: tl.constexpr):
    sums = ()
    for index in tl.static_range(COUNT):
        sums += (load_tile(totals, plane + index * planes, live),)
    return sums


@triton.jit
def first_span(live, split):
    """Mask what only one program of a plane may do."""
    return tl.where(live, split, 1) == 0


@triton.jit
def load_tile(pointer, offsets, mask):
    return tl.load(pointer + offsets, mask=mask, other=0.0).to(tl.float32)


@triton.jit
def reload_tile(pointer, offsets, mask):
    """Load a tile for the last time, so that the cache keeps those that are still to come."""
    tile = tl.load(pointer + offsets, mask=mask, other=0.0, eviction_policy="evict_first")
    return tile.to(tl.float32)


@triton.jit
def load_parameter(pointer, channel, live, default):
    return default if pointer is None else load_tile(pointer, channel, live)
