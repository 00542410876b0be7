"""The two memory layouts of an ``(N, C, ...)`` tensor. Outputs take the layout of ``x``."""

import math

import torch
from torch import Tensor


def is_channels_last(x: Tensor) -> bool:
    return not x.is_contiguous() and x.dim() > 2 and x.stride(1) == 1


def empty_in_layout(x: Tensor, like: Tensor) -> Tensor:
    """Allocate a tensor of the layout of ``x``, and the shape and dtype of ``like``."""
    if not is_channels_last(x):
        return torch.empty_like(like, memory_format=torch.contiguous_format)
    if x.dim() == 3:
        batch, channels, length = x.shape
        return like.new_empty_strided((batch, channels, length), (length * channels, 1, channels))
    return torch.empty_like(
        like, memory_format=torch.channels_last if x.dim() == 4 else torch.channels_last_3d
    )


def in_layout(tensor: Tensor, output: Tensor) -> Tensor:
    """Return a tensor whose memory is laid out as that of an output. Copies only if it must."""
    return tensor if tensor.stride() == output.stride() else as_planes(tensor, output)


def as_planes(tensor: Tensor, x: Tensor) -> Tensor:
    """Return a tensor as ``(N, C, plane)``, packed in the layout of ``x``. It may be a copy."""
    planes = tensor.reshape(*x.shape[:2], math.prod(x.shape[2:]))
    return planes.mT.contiguous().mT if is_channels_last(x) else planes.contiguous()
