"""Clipping in three Triton launches, whatever the number of tensors, with the decision made on the device.

The host sends a table with a row for each tensor. Each program finds its tensor there and takes one block of it.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from doccheck_ops.clip.contract import allocate_clip_by_global_norm_
from doccheck_ops.clip.values import distinct, is_dense, stored_values, summed_values
from doccheck_ops.launch import ceil_div, launch

BLOCK = 8192
_DTYPE_CODES = {torch.float32: 0, torch.float16: 1, torch.bfloat16: 2}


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
        # The square of a finite float32 can overflow or vanish in float32.
        wide = values.to(tl.float64)
        tl.store(out, tl.sum(wide * wide))
    else:
        tl.store(pointers, values * scale, mask=mask)


@triton.jit
def _visit_as(address, count, scale, out, DTYPE: tl.constexpr, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    # The compiler knows nothing of an address from a table, and vectorises only what it is told is aligned.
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


@triton.jit(do_not_specialize=["rows"])
def squares_kernel(table, rows, squares, BLOCK: tl.constexpr):
    _visit_block(table, rows, None, squares + tl.program_id(0), BLOCK)


@triton.jit(do_not_specialize=["count"])
def norm_kernel(squares, count, norm, BLOCK: tl.constexpr):
    total = tl.zeros([BLOCK], tl.float64)
    start = tl.program_id(0) * 0
    while start < count:
        lanes = start + tl.arange(0, BLOCK)
        total += tl.load(squares + lanes, mask=lanes < count, other=0.0)
        start += BLOCK
    tl.store(norm, tl.sqrt(tl.sum(total)).to(tl.float32))


@triton.jit(do_not_specialize=["rows"])
def scale_kernel(table, rows, norm, clip_norm, BLOCK: tl.constexpr):
    total = tl.load(norm)
    if (total > clip_norm) & (total < float("inf")):
        _visit_block(table, rows, (clip_norm / total.to(tl.float64)).to(tl.float32), None, BLOCK)


def _table(tensors: list[Tensor], device: torch.device) -> tuple[Tensor, int]:
    """Return rows of (first program, address, elements, dtype code), and the number of programs."""
    cells: list[int] = []
    programs = 0
    for tensor in tensors:
        count = tensor.numel()
        cells += (programs, tensor.data_ptr(), count, _DTYPE_CODES[tensor.dtype])
        programs += ceil_div(count, BLOCK)
    # A copy from pageable memory could make the host wait for the stream.
    host = torch.tensor(cells, dtype=torch.int64, device="cpu")
    return (host if device.type == "cpu" else host.pin_memory().to(device, non_blocking=True)), programs


def _dense(values: Tensor) -> Tensor:
    return values if is_dense(values) else values.contiguous()


def clip_by_global_norm_(tensors: list[Tensor], clip_norm: float, auto_skip_clip: bool | None) -> Tensor:
    norm = allocate_clip_by_global_norm_(tensors, clip_norm, auto_skip_clip)
    tensors = distinct(tensors)
    summed = [_dense(summed_values(tensor)) for tensor in tensors]
    table, programs = _table(summed, norm.device)
    if programs == 0:
        return norm.zero_()
    squares = norm.new_empty(programs, dtype=torch.float64)
    launch(squares_kernel, programs, table, len(tensors), squares, BLOCK=BLOCK, num_warps=8)
    launch(norm_kernel, 1, squares, programs, norm, BLOCK=2048, num_warps=8)
    if auto_skip_clip and not norm.item() > clip_norm:
        return norm

    # Sparse tensors are scaled through other values than were summed, and tensors with gaps through a copy.
    pairs = list(zip(tensors, summed, strict=True))
    scaled = summed
    if any(tensor is not values for tensor, values in pairs):
        scaled = [
            values if tensor.layout is torch.strided else _dense(stored_values(tensor)) for tensor, values in pairs
        ]
        table, programs = _table(scaled, norm.device)
    launch(scale_kernel, programs, table, len(tensors), norm, float(clip_norm), BLOCK=BLOCK, num_warps=8)
    if scaled is not summed:
        for stored, values in zip(map(stored_values, tensors), scaled, strict=True):
            if stored.data_ptr() != values.data_ptr():
                stored.copy_(values)
    torch.autograd.graph.increment_version(tensors)
    return norm
