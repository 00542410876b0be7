"""The strided tensors behind a list of dense and sparse gradients."""

import torch
from torch import Tensor

from doccheck_ops.precision import widen


def distinct(tensors: list[Tensor]) -> list[Tensor]:
    """Drop repeats: a tied parameter must be counted once and scaled once."""
    by_identity = {id(tensor): tensor for tensor in tensors}
    return tensors if len(by_identity) == len(tensors) else list(by_identity.values())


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


def is_dense(tensor: Tensor) -> bool:
    """Whether the elements fill one run of memory, in any order."""
    return tensor.is_contiguous() or in_memory_order(tensor).is_contiguous()


def in_memory_order(tensor: Tensor) -> Tensor:
    return tensor.permute(sorted(range(tensor.dim()), key=tensor.stride, reverse=True))
