"""The CTC recursion in Triton: a program for each sample and direction, held in registers.

Lane ``i`` holds label ``i`` and the blank in front of it. A step needs one value from the lane to
its left, which ``tl.gather`` brings, so the compiler places the barriers. Beta is the alpha of the
mirrored problem. The states are float64, because they grow with the loss while the gradient depends
on their small differences.
"""

import triton
import triton.language as tl

from doccheck_ops.launch import streams


@triton.jit
def load_length(lengths, sample, limit):
    """Clamped, so that no length can lead a kernel out of bounds."""
    return tl.minimum(tl.maximum(tl.load(lengths + sample), 0), limit)


@triton.jit
def _log_add(a, b):
    gap = tl.where(a == b, 0.0, tl.abs(a - b)).to(tl.float32)  # the difference of two -inf is NaN
    return tl.maximum(a, b) + tl.log(1.0 + tl.exp(-gap)).to(tl.float64)


@triton.jit
def _from_left(on_label, edge, BLOCK: tl.constexpr):
    lane = tl.arange(0, BLOCK)
    return tl.where(lane == 0, edge, tl.gather(on_label, tl.maximum(lane - 1, 0), 0))


@streams()
def lattice_kernel(
    emissions, classes, input_lengths, target_lengths, lattice, likelihoods, losses,
    frames, batch, slots, BLOCK: tl.constexpr,
):  # fmt: skip
    """Fill ``lattice``, ``(directions, B, T, S + 1)``, whose columns are those of ``emissions``."""
    program = tl.program_id(0).to(tl.int64)
    sample, mirrored = program % batch, program >= batch
    steps = load_length(input_lengths, sample, frames)
    size = load_length(target_lengths, sample, slots - 1)
    toward = tl.where(mirrored, -1, 1).to(tl.int64)
    first_row = tl.where(mirrored, steps - 1, 0) * slots
    row_step = toward * slots
    emissions += sample * frames * slots
    lattice += program * frames * slots
    classes += sample * slots

    # A target longer than a block is done a block at a time, each through all the frames.
    first = size * 0
    while first <= size:
        index = first + tl.arange(0, BLOCK)
        is_label = index < size
        slot = tl.where(mirrored, size - index, index + 1)
        edge_slot = tl.where(mirrored, size - first, first + 1) - toward
        left_class = tl.load(classes + slot - toward, mask=is_label & (index > 0), other=-1)
        needs_blank = tl.load(classes + slot, mask=is_label, other=-2) == left_class
        on_label = tl.full([BLOCK], float("-inf"), tl.float64)
        on_blank = tl.where(index == 0, 0.0, on_label)
        edge = tl.full([], float("-inf"), tl.float64)

        row, step = first_row, size * 0
        label = tl.load(
            emissions + row + slot, mask=index < tl.where(steps > 0, size, 0), other=float("-inf")
        )
        blank = tl.load(emissions + row, mask=steps > 0, other=0.0)
        while step < steps:
            # What the next step needs is asked for now, to arrive while this one computes.
            more = step + 1 < steps
            wanted = index < tl.where(more, size, 0)
            next_label = tl.load(
                emissions + row + row_step + slot, mask=wanted, other=float("-inf")
            )
            next_blank = tl.load(emissions + row + row_step, mask=more, other=0.0)
            next_edge = tl.load(lattice + row + edge_slot, mask=first > 0, other=float("-inf"))
            ready = _log_add(on_blank, _from_left(on_label, edge, BLOCK))
            on_label = _log_add(on_label, tl.where(needs_blank, on_blank, ready)) + label.to(
                tl.float64
            )
            on_blank = ready + blank.to(tl.float64)
            tl.store(lattice + row + slot, on_label, mask=is_label)
            label, blank, edge = next_label, next_blank, next_edge
            row += row_step
            step += 1

        likelihood = _log_add(on_blank, _from_left(on_label, edge, BLOCK))
        is_end = index == tl.where(mirrored, -1, size)
        tl.store(likelihoods + sample + index * 0, likelihood, mask=is_end)
        tl.store(losses + sample + index * 0, (0.0 - likelihood).to(tl.float32), mask=is_end)
        # The next block reads, as its edge, what other threads of this program have just stored.
        tl.debug_barrier()
        first += BLOCK
