"""The two memory layouts of an ``(N, C, ...)`` tensor. Every output takes the layout of ``x``."""

import math

from torch import Tensor


def is_channels_last(x: Tensor) -> bool:
    return x.dim() > 2 and x.stride(1) == 1 and not x.is_contiguous()


def empty_in_layout(x: Tensor, like: Tensor) -> Tensor:
    """Allocate a tensor of the shape and layout of ``x`` and the dtype of ``like``."""
    if is_channels_last(x):
        strides = [math.prod(x.shape[dim + 1 :]) * x.shape[1] for dim in range(1, x.dim())]
        return like.new_empty_strided(x.shape, (strides[0], 1, *strides[1:]))
    return like.new_empty(x.shape)


def as_planes(tensor: Tensor, x: Tensor) -> Tensor:
    """Return a tensor as ``(N, C, plane)``, without gaps and in the layout of ``x``. Copies only if it must."""
    planes = tensor.reshape(*x.shape[:2], math.prod(x.shape[2:]))
    return planes.mT.contiguous().mT if is_channels_last(x) else planes.contiguous()
