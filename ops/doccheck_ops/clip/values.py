"""The strided tensors behind a list of dense and sparse gradients."""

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


def summed_values(tensor: Tensor) -> Tensor:
    """Return the values that count in the norm. Entries of a sparse tensor that share an index add up first."""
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
    """What a Triton kernel sums and what it scales: for each distinct tensor, values that fill one run of memory.

    The two lists are one object, unless some tensor is sparse. A tensor with gaps is worked on through a copy.
    """

    def __init__(self, tensors: list[Tensor]) -> None:
        self.tensors = self.summed = self.scaled = distinct(tensors)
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
