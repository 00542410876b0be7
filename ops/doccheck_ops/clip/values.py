"""The strided tensors behind a list of dense and sparse gradients."""

import itertools

import torch
from torch import Tensor

from doccheck_ops.precision import widen


def has_repeats(tensors: list[Tensor]) -> bool:
    return len({id(tensor) for tensor in tensors}) < len(tensors)


def distinct(tensors: list[Tensor]) -> list[Tensor]:
    """Drop repeats: a tied parameter must be counted once and scaled once."""
    return (
        list({id(tensor): tensor for tensor in tensors}.values())
        if has_repeats(tensors)
        else tensors
    )


def may_share_memory(tensors: list[Tensor]) -> bool:
    """Whether two elements may lie at one address, as in gradients from ``torch.autograd.grad``.

    Tensors whose elements only interleave also count, which costs them nothing but speed.
    """
    extents = []
    for values in map(stored_values, tensors):
        reach = values.numel()
        if reach and not values.is_contiguous():
            reach = 1
            for stride, size in sorted(zip(values.stride(), values.shape, strict=True)):
                if size > 1 and stride < reach:
                    return True
                reach += (size - 1) * stride
        if reach:
            start = values.data_ptr()
            extents.append((start, start + reach * values.element_size()))
    return overlap(extents)


def overlap(extents: list[tuple[int, int]]) -> bool:
    """Whether two of these ranges of addresses, none of them empty, have one in common."""
    return any(start < end for (_, end), (start, _) in itertools.pairwise(sorted(extents)))


def unexpanded(values: Tensor) -> Tensor:
    """Return a view that holds each element of an expanded tensor once, and so can be written."""
    for axis, stride in enumerate(values.stride()):
        if stride == 0 and values.shape[axis] > 1:
            values = values.narrow(axis, 0, 1)
    return values


def scale_once(tensors: list[Tensor], scale: Tensor) -> None:
    """Scale tensors that may share memory: all are read before any is written."""
    views = [unexpanded(stored_values(tensor)) for tensor in tensors]
    scaled = [(values.double() * scale).to(values.dtype) for values in views]
    for values, result in zip(views, scaled, strict=True):
        values.copy_(result)


def summed_values(tensor: Tensor) -> Tensor:
    """Return the values that count in the norm. Sparse entries with one index add up first."""
    if tensor.layout is torch.strided:
        return tensor
    if tensor.is_sparse and not tensor.is_coalesced():
        return widen(tensor).coalesce().values()
    return tensor.values()


def stored_values(tensor: Tensor) -> Tensor:
    """Return the values that scale the tensor when they are scaled in place."""
    if tensor.layout is torch.strided:
        return tensor
    return tensor._values() if tensor.is_sparse else tensor.values()


class DenseValues:
    """What a Triton kernel sums and scales: for each tensor, values in one run of memory.

    The two lists are one object, unless some tensor is sparse. A tensor with gaps is worked on
    through a copy.
    """

    def __init__(self, tensors: list[Tensor]) -> None:
        self.tensors = self.summed = self.scaled = tensors
        for tensor in tensors:
            if tensor.layout is not torch.strided:
                self.summed = [_without_gaps(summed_values(tensor)) for tensor in self.tensors]
                self.scaled = [_without_gaps(stored_values(tensor)) for tensor in self.tensors]
                return
        if not all(map(Tensor.is_contiguous, tensors)):
            self.summed = self.scaled = [_without_gaps(tensor) for tensor in self.tensors]

    def write_back(self) -> None:
        """Finish a kernel's write to the scaled values."""
        if self.scaled is not self.tensors:
            for tensor, values in zip(self.tensors, self.scaled, strict=True):
                if (
                    values is not tensor
                    and (stored := stored_values(tensor)).data_ptr() != values.data_ptr()
                ):
                    stored.copy_(values)
        torch.autograd.graph.increment_version(self.tensors)


def _without_gaps(values: Tensor) -> Tensor:
    if values.is_contiguous() or values.is_contiguous(memory_format=torch.channels_last):
        return values
    filled = 1
    for stride, size in sorted(zip(values.stride(), values.shape, strict=True)):
        if size > 1 and stride != filled:
            return values.clone()
        filled *= size
    return values
