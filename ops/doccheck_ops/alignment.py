"""Lets Triton load whole vectors from rows of any length.

The compiler vectorises an access only if it knows that the address and the end of the mask are
multiples of the vector. So a row is split into such a body, and a head and a tail of under eight
elements that share one small tile.
"""

import triton
import triton.language as tl

# Eight half-precision elements fill the widest load.
VECTOR = tl.constexpr(8)


def common_factor(size: int) -> int:
    """Return the widest vector, in elements, that divides a row that cannot be split."""
    return 8 if size % 8 == 0 else 4 if size % 4 == 0 else 1


@triton.jit
def multiple(value, FACTOR: tl.constexpr):
    """Round down. For a value that already is a multiple, this only tells the compiler so."""
    return value // FACTOR * FACTOR


@triton.jit
def split_rows(origin, size):
    """Take the offsets of rows as a column.

    Return the offsets and the lengths of their bodies, and the positions and the mask of their
    heads and tails.
    """
    body_origin = multiple(origin + (VECTOR - 1), VECTOR)
    head = tl.minimum(body_origin - origin, size)
    body = multiple(size - head, VECTOR)
    lane = tl.arange(0, 2 * VECTOR)[None, :]
    position = tl.where(lane < head, lane, lane + body)
    return body_origin, body, position, position < size
