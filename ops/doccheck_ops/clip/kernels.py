"""Clipping in three Triton launches for any number of tensors, decided on the device.

The host sends a table with a row for each tensor. Each program finds its tensor there and takes one
block of it.
"""

import functools
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from doccheck_ops.clip import torch_calls
from doccheck_ops.clip.contract import norm_dtype
from doccheck_ops.clip.rules import TORCH_EPSILON
from doccheck_ops.clip.values import DenseValues, distinct, may_share_memory, overlap
from doccheck_ops.launch import ceil_div, launch, streams

BLOCK = 8192
_DTYPE_CODES = {torch.float32: 0, torch.float16: 1, torch.bfloat16: 2}
_TORCH_EPSILON = tl.constexpr(TORCH_EPSILON)
# A captured graph copies its table again at each replay, so that table may never be freed.
_captured_tables: list[Tensor] = []


@triton.jit
def _find_block(table, rows, BLOCK: tl.constexpr):
    """Return this program's block: its address, its number of elements and its dtype code."""
    program = tl.program_id(0)
    low = program * 0
    high = low + rows
    while high - low > 1:
        middle = (low + high) // 2
        reached = tl.load(table + 4 * middle) <= program
        low = tl.where(reached, middle, low)
        high = tl.where(reached, high, middle)
    row = table + 4 * low
    start = (program - tl.load(row)) * BLOCK
    code = tl.load(row + 3)
    address = tl.load(row + 1) + start * tl.where(code == 0, 4, 2)
    return address, tl.minimum(tl.load(row + 2) - start, BLOCK).to(tl.int32), code


@triton.jit
def _visit(pointers, mask, scale, out):
    """Scale the elements in place, or without a scale store the sum of their squares."""
    values = tl.load(pointers, mask=mask).to(tl.float32)
    if scale is None:
        if mask is not None:
            values = tl.where(mask, values, 0.0)
        # Squares can overflow or vanish in float32, and float64 is slow on most GPUs. So the block
        # is brought near 1 first, and only its sum is scaled back in float64.
        shrink = 1.0 / tl.minimum(tl.maximum(tl.max(tl.abs(values)), 1e-30), 1e30)
        values *= shrink
        tl.store(
            out,
            tl.sum(values * values).to(tl.float64)
            / (shrink.to(tl.float64) * shrink.to(tl.float64)),
        )
    else:
        tl.store(pointers, values * scale, mask=mask)


@triton.jit
def _visit_as(address, count, scale, out, DTYPE: tl.constexpr, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    # The compiler knows nothing of an address from a table, and vectorises only what it is told is
    # aligned.
    if (count == BLOCK) & (address % 16 == 0):
        _visit(tl.multiple_of(address.to(tl.pointer_type(DTYPE)), 16) + lanes, None, scale, out)
    else:
        _visit(address.to(tl.pointer_type(DTYPE)) + lanes, lanes < count, scale, out)


@triton.jit
def _visit_block(table, rows, scale, out, BLOCK: tl.constexpr):
    address, count, code = _find_block(table, rows, BLOCK)
    if code == 0:
        _visit_as(address, count, scale, out, tl.float32, BLOCK)
    elif code == 1:
        _visit_as(address, count, scale, out, tl.float16, BLOCK)
    else:
        _visit_as(address, count, scale, out, tl.bfloat16, BLOCK)


@streams()
def squares_kernel(table, rows, squares, BLOCK: tl.constexpr):
    _visit_block(table, rows, None, squares + tl.program_id(0), BLOCK)


@streams()
def norm_kernel(squares, count, norm, wide_norm, BLOCK: tl.constexpr):
    """The scale comes from the float64 norm, which is finite for any finite gradients."""
    total = tl.zeros([BLOCK], tl.float64)
    start = tl.program_id(0) * 0
    while start < count:
        lanes = start + tl.arange(0, BLOCK)
        total += tl.load(squares + lanes, mask=lanes < count, other=0.0)
        start += BLOCK
    root = tl.sqrt(tl.sum(total))
    tl.store(wide_norm, root)
    tl.store(norm, root.to(tl.float32))


@streams()
def scale_kernel(table, rows, wide_norm, clip_norm, torch_rule, BLOCK: tl.constexpr):
    """Applies the same rules as ``rules.scale_for``."""
    total = tl.load(wide_norm) + (torch_rule * _TORCH_EPSILON).to(tl.float64)
    limit = tl.cast(clip_norm, tl.float64)
    too_large = ~(total <= limit) | (total == float("inf"))
    if too_large & ((torch_rule != 0) | (total < float("inf"))):
        _visit_block(table, rows, (limit / total).to(tl.float32), None, BLOCK)


class _Table(NamedTuple):
    """Rows of (first program, address, elements, dtype code), and what follows from them."""

    cells: Tensor
    programs: int
    rows_overlap: bool

    def copy_to(self, device: torch.device) -> Tensor:
        if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            _captured_tables.append(self.cells)
        # Each call makes its own copy, which is ordered on its own stream.
        return self.cells.to(device, non_blocking=True)


def _table_of(tensors: list[Tensor]) -> _Table:
    addresses, sizes = tuple(map(Tensor.data_ptr, tensors)), tuple(map(Tensor.numel, tensors))
    dtypes = tuple([tensor.dtype for tensor in tensors])
    return _table(addresses, sizes, dtypes, tensors[0].is_cuda)


# From one training step to the next, the gradients usually come back at the same addresses.
@functools.lru_cache(maxsize=32)
def _table(
    addresses: tuple[int, ...],
    sizes: tuple[int, ...],
    dtypes: tuple[torch.dtype, ...],
    pinned: bool,
) -> _Table:
    cells: list[int] = []
    extents = []
    programs = 0
    for address, size, dtype in zip(addresses, sizes, dtypes, strict=True):
        cells += (programs, address, size, _DTYPE_CODES[dtype])
        programs += ceil_div(size, BLOCK)
        if size:
            extents.append((address, address + size * dtype.itemsize))
    # A copy from pageable memory could make the host wait for the stream.
    on_host = torch.tensor(cells, dtype=torch.int64, device="cpu", pin_memory=pinned)
    return _Table(on_host, programs, overlap(extents))


def clip_by_global_norm_(
    tensors: list[Tensor], clip_norm: float, auto_skip_clip: bool | None, torch_rule: bool
) -> Tensor:
    tensors = distinct(tensors)
    values = DenseValues(tensors)
    table = _table_of(values.summed)
    # Looking at each tensor takes longer than the kernels, so the cached table answers if it can.
    shares_memory = table.rows_overlap if values.summed is tensors else may_share_memory(tensors)
    if shares_memory:
        return torch_calls.clip_by_global_norm_(tensors, clip_norm, auto_skip_clip, torch_rule)
    device, rows = tensors[0].device, len(tensors)
    norm = torch.empty((), dtype=norm_dtype(tensors, torch_rule), device=device)
    if table.programs == 0:
        return norm.zero_()
    cells = table.copy_to(device)
    squares = norm.new_empty(table.programs, dtype=torch.float64)
    wide_norm = squares.new_empty(())
    launch(squares_kernel, table.programs, cells, rows, squares, BLOCK=BLOCK, num_warps=8)
    launch(norm_kernel, 1, squares, table.programs, norm, wide_norm, BLOCK=2048, num_warps=8)
    if auto_skip_clip and wide_norm.item() + torch_rule * TORCH_EPSILON <= clip_norm:
        return norm
    if values.scaled is not values.summed:
        table = _table_of(values.scaled)
        cells = table.copy_to(device)
    rule = float(clip_norm), int(torch_rule)
    launch(scale_kernel, table.programs, cells, rows, wide_norm, *rule, BLOCK=BLOCK, num_warps=8)
    values.write_back()
    return norm
